// Other ways to split the selected node, best first, each with a preview.

import { byId, html } from "./dom.js";
import { extent, percent } from "./format.js";
import { ask, edit, refusal } from "./server.js";
import { line, rescale, sparkline } from "./sparkline.js";
import { isFork, selected, state } from "./state.js";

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

function offer({ split, labels, shares, means, explains, merit }, best, range) {
  const size = range[1] - range[0];
  const paths = means.map((mean, child) => line(mean, size, child ? "line other" : "line")).reverse();
  const byChance = merit < 0.9 * explains;
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("b", { title: labels.join("\n") }, labels[0]),
      html(
        "div",
        { class: "gain" },
        html("span", { class: "bar" }, html("span", { style: `width: ${(100 * merit) / best}%` })),
        html("span", { title: "The share of this node’s variation that it explains" }, percent(explains, 1)),
      ),
      html(
        "p",
        { class: "hint" },
        `${shares.map((share) => percent(share)).join(" against ")} of curves`,
        byChance && `. With so many levels, only ${percent(merit, 1)} holds on unseen curves`,
      ),
    ),
    rescale(sparkline(paths), range, size),
    html("button", { class: "button small", "aria-label": `Use: ${labels[0]}`, onclick: () => edit({ action: "split", split }) }, "Use"),
  );
}

function list(node, { others }, howMany) {
  const offered = others.filter((other) => !other.isCurrent);
  if (!offered.length) {
    return [html("p", { class: "hint" }, "No other split explains anything here while leaving enough meters on each side.")];
  }
  const best = Math.max(others[0].merit, isFork(node) ? node.explains : 0);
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
  const wait = () => place.replaceChildren(html("progress", { "aria-label": "Looking for other splits" }));
  const find = async () => {
    wait();
    const waiting = place.firstChild;
    const answer = await waysToSplit(node);
    if (waiting.isConnected) place.replaceChildren(...(answer.refused ? [refusal(answer)] : list(node, answer, FIRST)));
  };
  byId("others-title").textContent = isFork(node) ? "Other ways to split" : "Ways to split";
  clearTimeout(timer);
  if (state.tree.isLarge && !answers.has(node)) {
    place.replaceChildren(html("button", { class: "button small", onclick: find }, "Read the dataset to find them"));
  } else {
    wait();
    timer = setTimeout(find, answers.has(node) ? 0 : PAUSE_MS);
  }
}
