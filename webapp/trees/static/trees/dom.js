// Building elements. Text only ever goes in as text, so users' words cannot become markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const write = (id, ...content) => byId(id).replaceChildren(...content);

export const colourOf = ({ colour }) => `light-dark(${colour.light}, ${colour.dark})`;

// A bar, and words that the style sheet shows beside it if the wait lasts.
export function showWaiting(place, words) {
  const bar = html("progress", { "aria-label": words });
  place.dataset.waiting = `${words}…`;
  place.replaceChildren(bar);
  return bar;
}

// Mark the one button of a switch whose `data-<key>` has this value.
export function press(key, value) {
  for (const button of document.querySelectorAll(`button[data-${key}]`)) {
    button.setAttribute("aria-pressed", button.dataset[key] === value);
  }
}
