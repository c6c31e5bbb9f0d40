// Requests about the tree. None of them throws: a failure comes back as `refused`, with its cause.

import { byId, html, showWaiting } from "./dom.js";
import { load, query, search, selected, state } from "./state.js";

const NO_ANSWER = "The server did not answer. Check the connection, then reload the page.";
const DOING = { grow: "Growing the tree", collapse: "Merging the segments", split: "Splitting, and growing what lies below", annotate: "Saving" };

const csrfToken = () => document.querySelector("[name=csrfmiddlewaretoken]").value;

function leaveFor(url) {
  location.assign(url);
  return {};
}

async function request(url, options) {
  const response = await fetch(url, options);
  // After signing in again, the user comes back here.
  if (new URL(response.url).pathname === document.body.dataset.signIn) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

export const ask = (node, what, options, more = "") =>
  request(`nodes/${node.id}/${what}/?${query()}${more}`, options)
    .then((response) => response.json())
    .catch(() => ({ refused: NO_ANSWER }));

// The server's card for a job that must read the dataset first. It reloads the page at the end.
function pendingCard(markup) {
  const card = new DOMParser().parseFromString(markup, "text/html").body.firstElementChild;
  requestAnimationFrame(() => htmx.process(card));
  return card;
}

export function refusal({ refused, conflict, pending }) {
  if (pending) return pendingCard(pending);
  const latest = html("a", { class: "button small", href: location.pathname }, "Open the latest version");
  const restore = html("button", { class: "button small", type: "button", onclick: carryOn }, "Carry on from this one");
  return html("div", { class: "alert error", role: "alert" }, html("p", {}, refused), conflict && html("div", { class: "row" }, latest, restore));
}

function carryOn({ target }) {
  const body = new URLSearchParams({ direction: "restore", csrfmiddlewaretoken: csrfToken() });
  attempt("Opening that version", () => show(`go/?${query()}`, { method: "POST", body }), target.closest(".notices"));
}

// Take another revision's head and tree from its page, keeping the selection and the scroll.
async function show(url, options) {
  const response = await request(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("drawing")) return leaveFor(options ? location.pathname : response.url);
  for (const id of ["frame", "drawing"]) byId(id).replaceWith(page.getElementById(id));
  load(search(new URL(response.url).search));
  const message = page.querySelector(".page-body > .alert.error");
  return message ? { refused: message.textContent, conflict: true } : {};
}

// One task at a time. Resolves to whether it was done; if not, `notices` says why.
export async function attempt(words, work, notices = byId("notices")) {
  if (document.body.ariaBusy === "true") return false;
  document.body.ariaBusy = true;
  showWaiting(notices, words);
  const answer = await work().catch(() => ({ refused: NO_ANSWER }));
  notices.replaceChildren(...(answer.refused ? [refusal(answer)] : []));
  document.body.ariaBusy = false;
  return !answer.refused;
}

export const edit = (asked, notices) =>
  attempt(DOING[asked.action], async () => {
    const options = { method: "POST", headers: { "X-CSRFToken": csrfToken() }, body: JSON.stringify(asked) };
    const answer = await ask(selected(), "edit", options, `&latest=${state.tree.latest}`);
    if (answer.job) return leaveFor(answer.job);
    return answer.refused ? answer : show(`?${answer.query}`);
  }, notices);

document.addEventListener("submit", async (event) => {
  if (!event.target.matches("[data-history]")) return;
  event.preventDefault();
  const body = new FormData(event.target, event.submitter);
  await attempt("Opening that version", () => show(event.target.action, { method: "POST", body }));
  document.querySelector(`[data-history] [value=${event.submitter.value}]:enabled`)?.focus();
});
