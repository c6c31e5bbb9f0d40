// The slider that every tab shares. A tab that can resize in place cancels `loadtree:size`;
// any other is loaded again when the slider is let go.

import { readData } from "../loadtree/charts.js";
import { byId } from "./dom.js";

function withSize(address, size) {
  const url = new URL(address);
  url.searchParams.set("size", size);
  return url.href;
}

function resize({ target, type }) {
  const typing = target.id === "size-number" && type === "input";
  if (!["size", "size-number"].includes(target.id) || typing) return;
  const wanted = Math.max(1, Number(target.value));
  const sizes = readData("sizes");
  // Multiway forks skip sizes, and one step up must not fall back to where it started.
  const isStepUp = target.id === "size-number" && wanted === Number(target.defaultValue) + 1;
  const { leaves, score } = (isStepUp && sizes.find((size) => size.leaves >= wanted)) || sizes.findLast((size) => size.leaves <= wanted);
  byId("score").textContent = `${Math.round(100 * score) || 0}%`;
  byId("size-number").value = byId("size-number").defaultValue = leaves;
  if (target.id !== "size") byId("size").value = leaves;
  for (const link of document.querySelectorAll("[data-keeps-size]")) {
    link.href = withSize(link.href, leaves);
  }
  for (const form of document.querySelectorAll("[data-history]")) {
    form.action = withSize(form.action, leaves);
  }
  const event = new CustomEvent("loadtree:size", { detail: leaves, cancelable: true });
  if (document.dispatchEvent(event) && type === "change") {
    location.assign(withSize(location.href, leaves));
  }
}

document.addEventListener("input", resize);
document.addEventListener("change", resize);
