// The tree from left to right: where its nodes go, its branches, and the conditions on them.

import { drawCards } from "./cards.js";
import { byId, colourOf, html, svg } from "./dom.js";
import { countOf, percent, unbroken } from "./format.js";
import { hasClasses, pathTo, ROOT, selected, shownChildren, state } from "./state.js";

const CARDS_WIDTH = 368;
const LEFT = 30;
const COLUMN = { least: 126, most: 260 };
const ROW = { least: 80, most: 150 };
const ROW_WITH_MIX = { least: 100, most: 150 };
const ROW_WITH_BASE = { least: 116, most: 150 };
const TRUNK = 42;
const READABLE_ZOOM = 0.8;
// A branch that climbs or falls this far has its condition by its fork as well, this far from it.
const LONG_BRANCH = 330;
const SIGNPOST = 66;

const clamp = (value, { least, most }) => Math.max(least, Math.min(most, value));

// By id, each shown node's place. Forks are centred on their children.
export let places = new Map();
export let snugZoom = 1;

const rowLimits = () => (state.nodes.get(ROOT).classBase ? ROW_WITH_BASE : hasClasses() ? ROW_WITH_MIX : ROW);

function layOut() {
  const viewport = byId("viewport");
  const ends = [];
  places = new Map();
  const visit = (node, depth) => {
    const place = { node, depth };
    places.set(node.id, place);
    place.children = shownChildren(node).map((child) => visit(child, depth + 1));
    const { children } = place;
    place.row = children.length ? (children[0].row + children.at(-1).row) / 2 : ends.push(node) - 1;
    return place;
  };
  visit(state.nodes.get(ROOT), 0);

  const depth = Math.max(1, ...[...places.values()].map((place) => place.depth));
  const room = viewport.offsetWidth - CARDS_WIDTH - LEFT - 16;
  const column = Math.floor(clamp(room / depth, COLUMN));
  const width = LEFT + Math.max(room, depth * column);
  // A tree that is a little too wide is drawn smaller; beyond that it scrolls.
  const fitting = (viewport.offsetWidth - 16) / (width + CARDS_WIDTH);
  const scrolls = fitting < READABLE_ZOOM;
  snugZoom = scrolls ? READABLE_ZOOM : Math.min(1, fitting);
  const row = Math.floor(clamp((viewport.offsetHeight - 4) / snugZoom / ends.length, rowLimits()));
  for (const place of places.values()) {
    place.x = place.children.length ? LEFT + place.depth * column : width;
    // In a tree that scrolls, a segment's condition stays by its fork, where it can be seen.
    place.labelEnd = scrolls || place.children.length ? LEFT + place.depth * column : width;
    place.y = (place.row + 0.5) * row;
    place.thickness = (TRUNK * place.node.curves) / state.nodes.get(ROOT).curves;
  }
  return { ends, column, row, width, height: ends.length * row };
}

function ribbons({ x, y, thickness, children }, column) {
  let top = y - thickness / 2;
  return children.map((child) => {
    const from = top + child.thickness / 2;
    top += child.thickness;
    const bend = Math.min(column / 2, 80);
    const [middle, end] = [x + bend / 2, x + bend];
    return (child.ribbon = svg("path", {
      d: `M${x},${from}C${middle},${from} ${middle},${child.y} ${end},${child.y}H${child.x}`,
      "stroke-width": Math.max(1.5, child.thickness),
      style: `--colour: ${colourOf(child.node)}`,
    }));
  });
}

function label(node, position, arrow = "") {
  const [attribute, test] = node.branch;
  return html(
    "span",
    {
      class: "condition",
      "data-selects": node.id,
      title: `${attribute}: ${test}`,
      style: position,
    },
    html("small", {}, attribute),
    html("span", {}, arrow, unbroken(test)),
  );
}

function signposts({ x, y, children }) {
  const post = (child, side, arrow) =>
    side * (child.y - y) > LONG_BRANCH ? [label(child.node, `left: ${x + 14}px; top: ${y + side * SIGNPOST}px`, arrow)] : [];
  return children.length > 2 ? [] : [...post(children[0], -1, "↑\u00a0"), ...post(children[1], 1, "↓\u00a0")];
}

function handle({ node, x, y, thickness }) {
  const share = percent(node.curves / state.nodes.get(ROOT).curves);
  const { byCustomer, rowNoun } = state.tree;
  const count = byCustomer ? countOf(node.meters, "meter") : countOf(node.curves, rowNoun);
  // The spoken name holds the words on the screen, since people who use voice control say those.
  const [caption, size] =
    node.id === ROOT
      ? [html("span", { class: "root-name" }, html("b", {}, node.name), ` ${count}`), count]
      : [html("span", { class: "share" }, share), `${share} of ${rowNoun}s`];
  return html(
    "button",
    {
      class: "fork",
      "data-node": node.id,
      "aria-label": `${node.name}, ${size}, split by ${node.splitBy}`,
      title: `${node.name}: ${share} of ${rowNoun}s`,
      style: `left: ${x}px; top: ${y}px; height: ${Math.max(16, thickness + 6) + 12}px`,
    },
    caption,
  );
}

export function drawTree() {
  const { ends, column, row, width, height } = layOut();
  const all = [...places.values()];
  const forks = all.filter((place) => place.children.length);
  const root = places.get(ROOT);
  root.ribbon = svg("path", { d: `M${LEFT - 16},${root.y}H${root.x}`, "stroke-width": TRUNK });
  const paths = [root.ribbon, ...forks.flatMap((fork) => ribbons(fork, column))];
  byId("forks").style.setProperty("--label", `${Math.min(column - 30, 190)}px`);
  byId("forks").replaceChildren(
    svg("svg", { width, height, "aria-hidden": "true" }, paths),
    ...all.slice(1).map((place) => (place.label = label(place.node, `right: ${width - place.labelEnd + 14}px; top: ${place.y}px`))),
    ...forks.flatMap(signposts),
    ...forks.map(handle),
  );
  byId("world").style.setProperty("--row", `${row}px`);
  drawCards(ends);
}

// The path to the selected node is dark, what lies below it is in colour, and the rest is faint.
export function drawSelection() {
  const path = new Set(pathTo(selected()));
  const mark = (place, isBelow) => {
    const role = isBelow ? "below" : path.has(place.node) ? "on-path" : "";
    if (place.role !== role) {
      place.role = role;
      place.ribbon.setAttribute("class", role);
      place.label?.classList.toggle("on-path", role === "on-path");
    }
    for (const child of place.children) mark(child, isBelow || place.node.id === state.node);
  };
  mark(places.get(ROOT), false);
  for (const button of byId("world").querySelectorAll("[data-node]")) {
    const isSelected = Number(button.dataset.node) === state.node;
    if (button.ariaPressed !== String(isSelected)) {
      button.ariaPressed = isSelected;
      button.tabIndex = isSelected ? 0 : -1;
    }
  }
}
