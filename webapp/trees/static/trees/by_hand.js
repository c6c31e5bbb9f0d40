// The dialog in which a threshold is typed, or levels are moved between branches.

import { byId, html } from "./dom.js";
import { waysToSplit } from "./others.js";
import { attempt, edit } from "./server.js";
import { selected } from "./state.js";

// Longer lists of levels get a box to find them by.
const FEW_LEVELS = 12;

const dialog = byId("split-dialog");
const notices = dialog.querySelector(".notices");
let ways;
// Gives the split that the fields describe.
let readSplit;

const field = (label, control, hint) =>
  html("div", { class: "field" }, html("label", { for: control.id }, label), control, hint && html("p", { class: "hint" }, hint));

const branchName = (child) => `Branch ${child + 1}`;

function missingField(names, chosen) {
  const options = names.map((name, child) => html("option", { value: child, selected: child === chosen }, name));
  return field("Unknown values go with", html("select", { id: "split-missing" }, options));
}

const readMissing = (start) => Number(byId("split-missing")?.value ?? start?.missing_child ?? 0);

function thresholdFields({ name, hasMissing }, start) {
  const input = html("input", { id: "split-threshold", type: "number", step: "any", required: true, value: start?.threshold });
  readSplit = () => ({ attribute: name, threshold: input.valueAsNumber, missing_child: readMissing(start) });
  return [
    field("Threshold", input, "Values up to and including it take the upper branch."),
    hasMissing && missingField(["Values up to the threshold", "Values above it"], start?.missing_child),
  ];
}

function levelFields({ name, levels, hasMissing }, start) {
  const branches = (start?.groups ?? [[], []]).map((_, child) => child);
  const listed = new Map(start?.groups.flatMap((group, child) => group.map((level) => [level, child])));
  const childOf = new Map(levels.map((level) => [level, listed.get(level) ?? start?.default_child ?? 0]));
  const group = (child) => levels.filter((level) => childOf.get(level) === child);
  const columns = html("div", { class: "level-columns" });
  const finder = html("input", { id: "split-find", type: "search", autocomplete: "off", oninput: () => draw() });

  const move = (moved, child, focus) => {
    for (const level of moved) childOf.set(level, (child + 1) % branches.length);
    draw();
    const buttons = columns.children[child].querySelectorAll(".levels button");
    (buttons[Math.min(focus, buttons.length - 1)] ?? columns.querySelector(".levels button"))?.focus();
  };
  const column = (child) => {
    const found = group(child).filter((level) => level.toLowerCase().includes(finder.value.toLowerCase()));
    const chip = (level, at) => html("button", { type: "button", onclick: () => move([level], child, at) }, level);
    return html(
      "div",
      { role: "group", "aria-label": branchName(child) },
      html(
        "div",
        { class: "heading" },
        html("h3", {}, `${branchName(child)} (${group(child).length})`),
        found.length > 1 && html("button", { type: "button", class: "link", onclick: () => move(found, child, 0) }, `Move these ${found.length}`),
      ),
      html("div", { class: "levels" }, found.map(chip)),
    );
  };
  const draw = () => columns.replaceChildren(...branches.map(column));
  draw();
  readSplit = () => ({
    attribute: name,
    groups: branches.map(group),
    missing_child: readMissing(start),
    default_child: start?.default_child ?? 0,
  });
  return [
    levels.length > FEW_LEVELS && field("Find levels", finder),
    html("p", { class: "hint" }, "Click a level to move it to the next branch."),
    columns,
    hasMissing && missingField(branches.map(branchName), start?.missing_child),
  ];
}

// Start from the node's own split if it is on this attribute, or else from the best one on it.
function drawFields() {
  const attribute = ways.attributes[byId("split-attribute").selectedIndex];
  const splits = [ways.current, ...ways.others.map((other) => other.split)];
  const start = splits.find((split) => split?.attribute === attribute.name);
  const fields = (attribute.numeric ? thresholdFields : levelFields)(attribute, start);
  byId("split-fields").replaceChildren(...fields.filter(Boolean));
  const below = start === ways.current ? "stay as they are" : "are grown afresh, to as many segments";
  byId("split-effect").textContent = ways.current ? `Any splits below ${below}.` : "";
  notices.replaceChildren();
}

byId("by-hand").addEventListener("click", async () => {
  const node = selected();
  const isFound = await attempt("Reading this node’s attributes", async () => (ways = await waysToSplit(node)));
  if (!isFound || node !== selected()) return;
  const first = (ways.current ?? ways.others[0]?.split)?.attribute;
  byId("split-attribute").replaceChildren(...ways.attributes.map(({ name }) => html("option", { selected: name === first }, name)));
  byId("split-title").textContent = `Split “${node.name}” by hand`;
  drawFields();
  dialog.showModal();
});

byId("split-attribute").addEventListener("change", drawFields);

dialog.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await edit({ action: "split", split: readSplit() }, notices)) dialog.close();
});
