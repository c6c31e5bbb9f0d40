// Other ways to split the selected node, best first, each with a preview.

import { mixBar } from "./classes.js";
import { byId, html, showWaiting } from "./dom.js";
import { extent, percent } from "./format.js";
import { ask, edit, refusal } from "./server.js";
import { line, rescale, sparkline } from "./sparkline.js";
import { hasClasses, isFork, selected, state } from "./state.js";

const FIRST = 4;
// Nodes that the arrow keys only pass through are not asked about.
const PAUSE_MS = 80;

const answers = new WeakMap();
let timer;

export function waysToSplit(node) {
  // The answer names the node's split, which it has at some sizes and not at others.
  if (answers.get(node)?.isFork !== isFork(node)) {
    const promise = ask(node, "splits");
    answers.set(node, { isFork: isFork(node), promise });
    promise.then(({ refused }) => refused && answers.delete(node));
  }
  return answers.get(node).promise;
}

function preview(means, range) {
  if (hasClasses()) return html("div", { class: "mixes" }, means.map(mixBar));
  const size = range[1] - range[0];
  const paths = means.map((mean, child) => line(mean, size, child ? "line other" : "line")).reverse();
  return rescale(sparkline(paths), range, size);
}

function offer({ split, labels, shares, means, explains, merit }, best, range) {
  const { byRatio, impurity, rowNoun } = state.tree;
  const byChance = !byRatio && merit < 0.9 * explains;
  const meaning = hasClasses() ? `${impurity} that it removes` : "variation that it explains";
  const title = labels.length > 2 ? split.attribute : labels[0];
  const sizes = shares.length > 2 ? `${shares.length} branches` : `${shares.map((share) => percent(share)).join(" against ")} of ${rowNoun}s`;
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("b", { title: labels.join("\n") }, title),
      html(
        "div",
        { class: "gain" },
        html("span", { class: "bar" }, html("span", { style: `width: ${(100 * merit) / best}%` })),
        html("span", { title: `The share of this node’s ${meaning}` }, percent(explains, 1)),
      ),
      html(
        "p",
        { class: "hint" },
        sizes,
        byChance && `. With so many levels, only ${percent(merit, 1)} holds on unseen ${rowNoun}s`,
      ),
    ),
    preview(means, range),
    html("button", { class: "button small", "aria-label": `Use: ${title}`, onclick: () => edit({ action: "split", split }) }, "Use"),
  );
}

function list(node, { others }, howMany) {
  const offered = others.filter((other) => !other.isCurrent);
  if (!offered.length) {
    return [html("p", { class: "hint" }, "No other split explains anything here while leaving enough meters on each side.")];
  }
  const best = Math.max(others[0].merit, isFork(node) && !state.tree.byRatio ? node.explains : 0);
  const shown = offered.slice(0, howMany);
  const range = extent(shown.flatMap((other) => other.means));
  const showAll = () => byId("others").replaceChildren(...list(node, { others }, Infinity));
  return [
    html("ol", { class: "others" }, shown.map((other) => offer(other, best, range))),
    ...(offered.length > howMany ? [html("button", { class: "link", onclick: showAll }, `Show all ${offered.length}`)] : []),
  ];
}

export function drawOthers() {
  const node = selected();
  const place = byId("others");
  // A published copy offers no other splits.
  if (place.parentNode.hidden) return;
  const wait = () => showWaiting(place, "Trying every attribute");
  const find = async () => {
    const waiting = wait();
    const answer = await waysToSplit(node);
    if (waiting.isConnected) place.replaceChildren(...(answer.refused ? [refusal(answer)] : list(node, answer, FIRST)));
  };
  byId("others-title").textContent = `${isFork(node) ? "Other ways" : "Ways"} to split${state.tree.byRatio ? ", by gain ratio" : ""}`;
  clearTimeout(timer);
  wait();
  timer = setTimeout(find, answers.has(node) ? 0 : PAUSE_MS);
}
