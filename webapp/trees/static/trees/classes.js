// A class tree's mixes of classes: as bars, as a legend, and in the panel.

import { colourOf, html, write } from "./dom.js";
import { count, percent } from "./format.js";
import { childrenOf, state } from "./state.js";

const IN_THE_LEGEND = 12;

const swatch = (kind) => html("span", { class: "swatch", style: `--colour: ${colourOf(kind)}` });

// The classes that occur in a mix, each with its share.
const partsOf = (mix) => state.tree.classes.map((kind, at) => ({ ...kind, share: mix[at] })).filter(({ share }) => share > 0);

const inWords = ({ name, share }) => `${name}: ${percent(share)}`;

export function mixBar(mix) {
  const parts = partsOf(mix);
  const piece = (part) => html("span", { style: `flex: ${part.share}; background: ${colourOf(part)}`, title: inWords(part) });
  return html("span", { class: "mix-bar", role: "img", "aria-label": parts.map(inWords).join(", ") }, parts.map(piece));
}

export function likeliest(mix) {
  const { name, share } = partsOf(mix).reduce((best, part) => (part.share > best.share ? part : best));
  return html("span", { class: "likeliest", title: name }, html("span", {}, `${name}:`), html("b", {}, percent(share)));
}

export function drawLegend() {
  const { classes, target } = state.tree;
  const more = classes.length - IN_THE_LEGEND;
  write(
    "legend",
    html("b", {}, target),
    ...classes.slice(0, IN_THE_LEGEND).map((kind) => html("span", {}, swatch(kind), kind.name)),
    more > 0 ? `and ${more} more` : "",
  );
}

export function drawMixes(node) {
  const children = childrenOf(node);
  const row = (one, label) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", title: label }, html("div", {}, html("span", {}, label))),
      html("td", {}, one.classed === null ? "–" : count(one.classed)),
      html("td", { class: "wide" }, mixBar(one.mix)),
      html("td", {}, likeliest(one.mix)),
    );
  write("mix-title", children.length ? `Split by ${node.splitBy}` : "This segment’s classes");
  const gain = ["removes ", html("b", {}, percent(node.explains, 1)), ` of this node’s ${state.tree.impurity}`];
  write("mix-gain", ...(children.length ? gain : []));
  write(
    "mixes",
    ...children.map((child) => row(child, child.branch[1])),
    row(node, children.length ? "This node" : "This segment"),
  );
  write(
    "shares",
    ...partsOf(node.mix).map((part) => html("span", {}, swatch(part), `${part.name}:`, html("b", {}, percent(part.share, 1)))),
    node.classBase,
  );
}
