// The segments' cards, in a column and on one scale. A card is built once and then reused.

import { likeliest, mixBar } from "./classes.js";
import { byId, colourOf, html } from "./dom.js";
import { count, countOf, extent, load, percent, rounded, unbroken } from "./format.js";
import { bandAndMean, rescale, sparkline } from "./sparkline.js";
import { curvesOf, hasClasses, hasCurves, isFork, leavesBelow, numberOf, ROOT, sketchOf, state } from "./state.js";

const built = new Map();

const sizeOfCurves = () => extent([sketchOf(state.nodes.get(ROOT)).mean.map(Math.abs)])[1];

function figures(node) {
  const { byCustomer, curveNoun, hasMeters } = state.tree;
  const root = state.nodes.get(ROOT);
  const share = byCustomer
    ? [percent(node.meters / root.meters, 1), "of meters"]
    : [percent(node.curves / root.curves, 1), `of ${curveNoun}s`];
  const [number, noun] = hasMeters && root.meters > 1 ? [node.meters, "meter"] : [node.curves, curveNoun];
  return [share, [count(number), number === 1 ? noun : `${noun}s`]].map(([value, label]) =>
    html("span", {}, html("b", {}, value), ` ${label}`),
  );
}

function ticks() {
  const { slots } = state.tree;
  const parts = slots[0].includes(" ") ? 7 : 4;
  const marks = new Set(Array.from({ length: parts }, (_, part) => Math.floor((part * slots.length) / parts)));
  // The first would run into the scale's zero.
  return [...marks].slice(1).map((slot) => {
    const label = parts === 7 ? slots[slot].slice(0, 2) : slots[slot];
    return html("span", { style: `left: ${(100 * slot) / (slots.length - 1 || 1)}%` }, label);
  });
}

function build(node) {
  const card = {
    picture: hasCurves() && sparkline(bandAndMean(sketchOf(node), sizeOfCurves())),
    number: html("span"),
    high: html("span"),
    low: html("span"),
    folded: html("span", { class: "badge" }),
  };
  card.element = html(
    "li",
    { class: "segment", style: `--colour: ${colourOf(node)}` },
    html(
      "button",
      { "data-node": node.id, title: `${node.name}\n${node.rule}` },
      html("span", { class: "name" }, html("span", { class: "swatch" }), html("span", {}, card.number, unbroken(node.name))),
      html("span", { class: "numbers" }, figures(node)),
      hasCurves() && [
        html("span", { class: "range", "aria-hidden": "true" }, card.high, card.low),
        html("span", { class: "plot", "aria-hidden": "true" }, card.picture, html("span", { class: "ticks" }, ticks())),
      ],
      hasClasses() && html("span", { class: "mix" }, mixBar(node.mix), likeliest(node.mix), node.classBase && html("span", { class: "base" }, node.classBase)),
      card.folded,
    ),
  );
  return card;
}

// All that a card is built from. An edit leaves most segments as they were, and so their cards.
const factsOf = (node) =>
  JSON.stringify([node.name, node.rule, node.colour, node.curves, node.meters, node.mix, node.classBase, hasCurves() && sizeOfCurves(), ...curvesOf(node)]);

function cardOf(node) {
  const card = built.get(node.id);
  if (card?.node === node && card.unit === state.unit) return card;
  const facts = factsOf(node);
  built.set(node.id, Object.assign(card?.facts === facts ? card : build(node), { node, facts, unit: state.unit }));
  return built.get(node.id);
}

export function drawCards(ends) {
  const range = extent(ends.flatMap(curvesOf)).map(rounded);
  const largest = Math.max(-range[0], range[1]);
  const [low, high] = range.map((value) => (value ? load(value, state.unit, largest) : "0"));
  const size = hasCurves() && sizeOfCurves();
  const elements = ends.map((node) => {
    const card = cardOf(node);
    const folded = isFork(node) ? `${countOf(leavesBelow(node).length, "segment")} folded` : "";
    const shown = [range, state.unit, folded, numberOf(node)].join();
    if (card.shown !== shown) {
      card.shown = shown;
      if (card.picture) rescale(card.picture, range, size);
      card.number.textContent = numberOf(node);
      card.low.textContent = low;
      card.high.textContent = high;
      card.folded.textContent = folded;
      card.element.classList.toggle("folded", isFork(node));
    }
    return card.element;
  });

  // Cards that stay are left in place, which spares the browser from styling them again.
  const list = byId("segments");
  const wanted = new Set(elements);
  for (const element of [...list.children]) if (!wanted.has(element)) element.remove();
  let next = list.firstChild;
  for (const element of elements) {
    if (element === next) next = next.nextSibling;
    else list.insertBefore(element, next);
  }
  const unit = state.unit === "shape" ? `${state.tree.shapeUnit} (1× is the mean)` : "Mean load";
  byId("scale-note").textContent = `${unit}. All cards share one scale.`;
}
