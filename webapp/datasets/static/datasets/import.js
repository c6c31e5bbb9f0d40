// The import page: it saves each choice, shows what follows from it, and draws the first curves.

import * as charts from "../loadtree/charts.js";
import { drawCurves } from "./curves.js";

// A list jumps to what is typed, and forgets the first letters if it is replaced in between.
const TYPING_PAUSE_MS = 500;
const PATIENCE_MS = 120_000;

const byId = (id) => document.getElementById(id);
const page = byId("mapping");
const start = byId("start");
const isControl = (element) => element.matches("[name]:is(input, select):not(form *)");
const isQuestion = (control) => Boolean(control.closest(".question"));
const named = (name) => [...page.querySelectorAll(`[name="${CSS.escape(name)}"]`)];
const isTicked = (control) => "checked" in control && control.type !== "text";

// Values by field name. Drafts are still being typed or ticked; the others wait for the server.
const drafts = new Map();
const unsaved = new Map();
let saving = Promise.resolve(true);
let keyIsDown = false;
let lastKey = 0;

function draw() {
  if (!byId("preview")) return;
  const { slots, curves } = charts.readData("preview");
  const oneMeter = curves.every(({ meter }) => meter === curves[0].meter);
  const labelled = curves.map(({ meter, date, kw }, index) => ({
    label: [!oneMeter && meter, date ?? `curve ${index + 1}`].filter(Boolean).join(", "),
    kw,
  }));
  drawCurves("preview-chart", slots, labelled);
}

function draft({ name }) {
  const chosen = named(name).filter((control) => !isTicked(control) || control.checked);
  drafts.set(name, chosen.map(({ value }) => value));
}

// Changes are sent one request at a time, so that none overtakes another.
function send(names = [...drafts.keys()]) {
  for (const name of names.filter((name) => drafts.has(name))) {
    unsaved.set(name, drafts.get(name));
    drafts.delete(name);
  }
  saving = saving.then(save);
  return saving;
}

// Resolves to whether the server has taken every change.
async function save() {
  if (!unsaved.size) return true;
  const sent = new Map(unsaved);
  const body = new URLSearchParams({ csrfmiddlewaretoken: start.csrfmiddlewaretoken.value });
  sent.forEach((values, name) => values.forEach((value) => body.append(name, value)));
  page.ariaBusy = true;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(location.href, { method: "POST", body, signal });
    if (!response.ok) return showUnsaved("The server could not take it.");
    const html = await response.text();
    sent.forEach((values, name) => unsaved.get(name) === values && unsaved.delete(name));
    // The session has ended, or another window has imported the files.
    if (new URL(response.url).pathname !== location.pathname) return location.reload();
    while (performance.now() - lastKey < TYPING_PAUSE_MS) await new Promise((go) => setTimeout(go, 50));
    show(new DOMParser().parseFromString(html, "text/html"));
    // The server redirects to the page once it has saved, and answers directly if it refuses.
    return response.redirected;
  } catch {
    return showUnsaved("The server cannot be reached.");
  } finally {
    page.ariaBusy = false;
  }
}

function showUnsaved(cause) {
  byId("unsaved").querySelector("span").textContent = cause;
  byId("unsaved").hidden = false;
  byId("outcome").hidden = true;
  return false;
}

// Take over the new page's parts, and leave the user where they were.
function show(fresh) {
  const focused = document.activeElement;
  const wasAnswering = isQuestion(focused) || byId("unsaved").contains(focused);
  const scrolled = [...page.querySelectorAll(".scroll")].map((box) => [box.id, box.scrollLeft]);
  const opened = [...page.querySelectorAll("details[id][open]")].map(({ id }) => id);
  if (byId("preview-chart")) Plotly.purge("preview-chart");
  for (const part of document.querySelectorAll("[data-refreshed]")) {
    part.replaceChildren(...fresh.getElementById(part.id).childNodes);
  }
  byId("unsaved").hidden = true;
  byId("outcome").hidden = false;
  for (const [name, values] of [...unsaved, ...drafts]) {
    if (!named(name).length) drafts.delete(name);
    for (const control of named(name)) {
      if (isTicked(control)) control.checked = values.includes(control.value);
      else control.value = values[0];
    }
  }
  opened.forEach((id) => byId(id)?.setAttribute("open", ""));
  scrolled.forEach(([id, left]) => byId(id)?.scrollTo({ left }));
  const next = page.querySelector(".question :is(input, select)") ?? byId("outcome");
  if (wasAnswering) next.focus();
  else if (!focused.isConnected) (byId(focused.id) ?? next).focus({ preventScroll: true });
  draw();
}

for (const type of ["keydown", "keyup"]) {
  page.addEventListener(type, ({ key }) => {
    keyIsDown = true;
    setTimeout(() => (keyIsDown = false));
    if (!["Enter", "Tab"].includes(key)) lastKey = performance.now();
  });
}

// Every arrow or letter changes a list or a group of radio buttons. So the keyboard only drafts
// a choice, until Enter or, outside the questions, leaving the field.
page.addEventListener("input", ({ target }) => {
  if (!isControl(target)) return;
  draft(target);
  if (!keyIsDown && !["checkbox", "text"].includes(target.type)) send([target.name]);
});
page.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !isControl(event.target) || !drafts.has(event.target.name)) return;
  event.preventDefault();
  send();
});
page.addEventListener("focusout", ({ target }) => {
  if (isControl(target) && !isQuestion(target) && drafts.has(target.name)) send([target.name]);
});
page.addEventListener("click", ({ target }) => target.closest("[data-send]") && send());

// Import, Remove and Undo leave the page, so they wait until every change is saved.
for (const form of [start, byId("undo")]) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const { name, value } = event.submitter;
    if (!(await send())) return;
    if (name) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    form.submit();
  });
}
addEventListener("online", () => send([]));
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
charts.drawThemed(draw);
