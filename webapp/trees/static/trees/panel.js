// The selected node in words and figures.

import { drawMixes } from "./classes.js";
import { byId, colourOf, html, press, write } from "./dom.js";
import { count, countOf, energy, extent, load, percent, unbroken } from "./format.js";
import { drawPlots, isDashed } from "./plots.js";
import { ask, refusal } from "./server.js";
import { childrenOf, hasClasses, hasCurves, isFork, lackCurves, numberOf, pathTo, ROOT, selected, state, toggleFold, update } from "./state.js";

// With more slots than this, a cell has no room for its number.
const NUMBERED_CELLS = 24;

function drawHead(node) {
  const { curveNoun, hasMeters } = state.tree;
  const root = state.nodes.get(ROOT);
  const crumb = (step) =>
    html(
      "button",
      { class: "link", title: step.rule, onclick: () => update({ node: step.id }) },
      html("span", {}, step.branch ? step.branch.join(" ") : step.name),
    );
  write("crumbs", ...pathTo(node).slice(0, -1).map(crumb));
  write("node-name", numberOf(node), unbroken(node.name));
  byId("node-swatch").style.setProperty("--colour", colourOf(node));
  byId("node-swatch").hidden = isFork(node);
  const share = (part, whole) => (node === root ? "" : ` (${percent(part / whole, 1)})`);
  const facts = [
    hasMeters && countOf(node.meters, "meter"),
    countOf(node.curves, curveNoun) + share(node.curves, root.curves),
    root.energy && energy(node.energy) + share(node.energy, root.energy),
  ];
  write("node-facts", facts.filter(Boolean).join(" · "));
  write("node-rule", node.rule);
  byId("node-rule").parentNode.hidden = node === root;
  byId("full-rule").hidden = false;
  write("node-note", node.note);
  byId("collapse").hidden = byId("fold").hidden = !isFork(node);
  write("fold", state.folded.has(node.id) ? "Unfold" : "Fold");
}

function drawHours({ hours }) {
  const { slots } = state.tree;
  const most = Math.max(...hours);
  const summary = `most at ${slots[hours.indexOf(most)]}: ${percent(most)} of the variation`;
  const cell = (share, slot) => {
    const depth = share / (most || 1);
    // Mid tones are skipped, on which neither dark nor light digits could be read.
    const tone = slots.length > NUMBERED_CELLS ? 5 + 95 * depth : depth > 0.66 ? 40 + 60 * depth : 5 + 45 * depth;
    return html(
      "span",
      { class: depth > 0.66 && "deep", style: `--tone: ${tone}%`, title: `${slots[slot]}: ${percent(share)}` },
      slots.length <= NUMBERED_CELLS && Math.round(100 * share),
    );
  };
  write("hours", ...hours.map(cell));
  byId("hours").classList.toggle("fine", slots.length > NUMBERED_CELLS);
  byId("hours").ariaLabel = `Variation explained by time of day, ${summary}`;
  write("hours-note", summary);
}

function figuresRow(node, label, key, largest) {
  const { mean } = node[state.unit];
  const known = mean.filter((value) => value !== null);
  const [peak, lowest] = [Math.max(...known), Math.min(...known)];
  const curve = [state.tree.slots[mean.indexOf(peak)], ...[peak, lowest].map((value) => load(value, state.unit, largest))];
  return html(
    "tr",
    {},
    html(
      "th",
      { scope: "row", title: label },
      html("div", {}, html("span", { class: key, style: `--colour: ${colourOf(node)}` }), html("span", {}, label)),
    ),
    [count(node.meters), ...(known.length ? curve : ["–", "–", "–"])].map((text) => html("td", {}, text)),
  );
}

export function drawPanel() {
  const node = selected();
  drawHead(node);
  if (hasClasses()) drawMixes(node);
  if (hasCurves()) drawLoad(node);
}

async function fetchCurves(node) {
  const { nodes } = state;
  const answer = await ask(node, "curves");
  for (const [id, curves] of Object.entries(answer.curves ?? {})) Object.assign(nodes.get(Number(id)), curves);
  if (node !== selected()) return;
  if (answer.refused) write("notices", refusal(answer));
  else drawLoad(node);
}

function drawLoad(node) {
  const children = childrenOf(node);
  const isWaiting = lackCurves([node, ...children]);
  for (const id of ["chart", "seasons"]) byId(id).parentNode.classList.toggle("stale", isWaiting);
  if (isWaiting) return fetchCurves(node);
  const { intervalBy, shapeUnit } = state.tree;
  const ofFork = hasClasses() ? "The branches’ load" : `Split by ${node.splitBy}`;
  write("chart-title", children.length ? ofFork : "This segment’s load");
  const gain = ["explains ", html("b", {}, percent(node.explains, 1)), " of this node’s variation"];
  write("chart-gain", ...(children.length && !hasClasses() ? gain : []));
  write("chart-unit", state.unit === "shape" ? shapeUnit : "Mean load");
  write("interval-label", `95% interval by ${intervalBy}`);
  byId("interval-label").title = `The 95% confidence interval of the mean, taking each ${intervalBy} as one observation`;
  const hasNoInterval = (children.length ? children : [node]).some((one) => one[state.unit].margin.every((value) => value === null));
  if (state.spread === "interval" && hasNoInterval) write("chart-unit", `One ${intervalBy} gives no interval`);
  press("spread", state.spread);
  byId("hours-part").hidden = !children.length;
  if (children.length) drawHours(node);
  const largest = extent([node, ...children].map((one) => one[state.unit].mean))[1];
  write(
    "figures",
    ...children.map((child) => figuresRow(child, child.branch[1], isDashed(child, children) ? "key-line second" : "key-line", largest)),
    figuresRow(node, children.length ? "This node" : "This segment", children.length ? "key-line dashed" : "key-line", largest),
  );
  byId("seasons-part").hidden = !node[state.unit].seasons.length;
  byId("panel").classList.toggle("in-kw", state.unit === "kw");
  drawPlots();
}

byId("fold").addEventListener("click", () => toggleFold(selected()));

byId("full-rule").addEventListener("click", async () => {
  const node = selected();
  const { rule, refused } = await ask(node, "rule");
  if (node !== selected()) return;
  write("node-rule", rule ?? refused);
  byId("full-rule").hidden = true;
});
