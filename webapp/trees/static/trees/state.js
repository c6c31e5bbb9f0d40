// What is being looked at. All of it is in the URL, so that any view can be linked to.

import { readData } from "../loadtree/charts.js";

export const ROOT = 0;

export const state = {};
const listeners = [];
let addressTimer;

export const onChange = (listener) => listeners.push(listener);

export const isFork = (node) => state.forks.has(node.id);

export const childrenOf = (node) =>
  isFork(node) ? node.children.map((id) => state.nodes.get(id)) : [];

export const shownChildren = (node) => (state.folded.has(node.id) ? [] : childrenOf(node));

export const parentOf = (node) => state.nodes.get(node.parent);

export const pathTo = (node) => (node ? [...pathTo(parentOf(node)), node] : []);

export const leavesBelow = (node) => (isFork(node) ? childrenOf(node).flatMap(leavesBelow) : [node]);

// What stands before a segment's name: its place from the top at this size. A fork has none.
export const numberOf = (node) => (state.numbers.has(node.id) ? `${state.numbers.get(node.id)}. ` : "");

export const hasClasses = () => state.tree.classes.length > 0;

// A plain table has none.
export const hasCurves = () => state.tree.slots.length > 0;

// For thumbnails. Long curves come as sketches, and in full only once the panel asks for them.
export const sketchOf = (node) => (node.sketch ?? node)[state.unit];

export const lackCurves = (nodes) => nodes.some((node) => !node.kw);

// What a thumbnail of the node must have room for.
export const curvesOf = (node) => (hasCurves() ? ["mean", "p10", "p90"].map((name) => sketchOf(node)[name]) : []);

export const selected = () => state.nodes.get(state.node);

export const query = () => `rev=${state.tree.rev}&size=${state.size}`;

// Take the tree that the page holds, and the rest from the given query.
export function load(search) {
  const tree = readData("drawing");
  const asked = new URLSearchParams(search);
  update({
    tree,
    nodes: new Map(tree.nodes.map((node) => [node.id, node])),
    size: tree.size,
    node: Number(asked.get("node")),
    unit: tree.shapeUnit && asked.get("unit") !== "kw" ? "shape" : "kw",
    spread: asked.get("spread") === "interval" ? "interval" : "band",
    folded: new Set(asked.get("fold")?.split(",").map(Number)),
    // A plain address stays plain, and so keeps opening the latest version.
    pinned: asked.has("rev") || asked.has("size"),
  });
}

export function update(changes) {
  Object.assign(state, changes);
  state.forks = new Set();
  let leaves = 1;
  for (const id of state.tree.order) {
    leaves += state.nodes.get(id).children.length - 1;
    if (leaves > state.size) break;
    state.forks.add(id);
  }
  state.numbers = new Map(leavesBelow(state.nodes.get(ROOT)).map((leaf, index) => [leaf.id, index + 1]));
  state.folded = new Set([...state.folded].filter((id) => state.forks.has(id)));
  const path = pathTo(selected() ?? state.nodes.get(ROOT));
  state.node = (path.find((node) => !shownChildren(node).length) ?? path.at(-1)).id;
  for (const listener of listeners) listener(changes);
  // Browsers limit how often the address may change.
  clearTimeout(addressTimer);
  const writeAddress = () => history.replaceState(null, "", location.pathname + search());
  if ("size" in changes && !changes.tree) addressTimer = setTimeout(writeAddress, 100);
  else writeAddress();
}

export function search(version = state.pinned || state.size !== state.tree.size ? query() : "") {
  const asked = new URLSearchParams(version);
  if (state.node !== ROOT) asked.set("node", state.node);
  if (state.unit === "kw" && state.tree.shapeUnit) asked.set("unit", "kw");
  if (state.spread !== "band") asked.set("spread", state.spread);
  if (state.folded.size) asked.set("fold", [...state.folded].join(","));
  return asked.size ? `?${asked}` : "";
}

export function toggleFold(node) {
  const folded = new Set(state.folded);
  if (!folded.delete(node.id)) folded.add(node.id);
  update({ folded });
}
