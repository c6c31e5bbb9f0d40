// The Tree page: draws what a change of state calls for, and connects the controls.

import { drawSelection, drawTree } from "./branches.js";
import "./by_hand.js";
import { drawLegend } from "./classes.js";
import { byId, press } from "./dom.js";
import { adjustZoom, reveal } from "./moving.js";
import { drawOthers } from "./others.js";
import { drawPanel } from "./panel.js";
import { loadPlotly } from "./plots.js";
import { edit } from "./server.js";
import { hasClasses, hasCurves, isFork, load, onChange, selected, state, update } from "./state.js";

let shown = {};

function redraw() {
  drawTree();
  adjustZoom();
}

function keepUnitInTabs() {
  for (const link of document.querySelectorAll(".frame-tabs nav a")) {
    const url = new URL(link.href);
    if (state.unit === "kw" && state.tree.shapeUnit) url.searchParams.set("unit", "kw");
    else url.searchParams.delete("unit");
    link.href = url;
  }
}

onChange((changes) => {
  const node = selected();
  const isAnother = node !== shown.node || isFork(node) !== shown.isFork;
  shown = { node, isFork: isFork(node) };
  if (changes.tree && hasClasses()) drawLegend();
  if (changes.size || changes.folded || changes.unit) redraw();
  drawSelection();
  press("unit", state.unit);
  if (changes.unit) keepUnitInTabs();
  if (isAnother || changes.unit || changes.spread || changes.folded) drawPanel();
  if (isAnother) drawOthers();
  if (isAnother && !changes.tree) byId("notices").querySelector(".alert")?.remove();
  if (!changes.unit || changes.tree) reveal();
});

load(location.search);
if (hasCurves()) requestAnimationFrame(() => setTimeout(loadPlotly));

window.addEventListener("resize", () => {
  redraw();
  drawSelection();
});

document.addEventListener("loadtree:size", (event) => {
  event.preventDefault();
  if (event.detail !== state.size) update({ size: event.detail });
});

for (const key of ["unit", "spread"]) {
  byId(key).addEventListener("click", ({ target }) => {
    if (target.dataset[key]) update({ [key]: target.dataset[key] });
  });
}

for (const action of ["grow", "collapse"]) {
  byId(action).addEventListener("click", () => edit({ action }));
}

const naming = byId("name-dialog");
byId("rename").addEventListener("click", () => {
  const { name, ownName, note } = selected();
  Object.assign(byId("name-field"), { value: ownName, placeholder: ownName ? "" : name });
  byId("note-field").value = note;
  naming.querySelector(".notices").replaceChildren();
  naming.showModal();
});
naming.addEventListener("submit", async (event) => {
  event.preventDefault();
  const asked = { action: "annotate", name: byId("name-field").value, note: byId("note-field").value };
  if (await edit(asked, naming.querySelector(".notices"))) naming.close();
});

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("dialog, input[type=number]");
  if (event.key.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey) || isTyping) return;
  event.preventDefault();
  document.querySelector(`[data-history] [value=${event.shiftKey ? "redo" : "undo"}]`)?.click();
});
