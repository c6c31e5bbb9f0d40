// Getting about the tree: selecting, the arrow keys, dragging and zooming.

import { places, snugZoom } from "./branches.js";
import { byId } from "./dom.js";
import { isFork, selected, state, toggleFold, update } from "./state.js";

const ZOOM = { least: 0.04, most: 2, step: 1.25 };
const DRAG_FROM = 4;

const viewport = byId("viewport");
const world = byId("world");
let zoom = 1;
// Until the user zooms, the zoom follows the tree's width.
let isChosen = false;

function applyZoom() {
  if (world.style.zoom !== String(zoom)) world.style.zoom = zoom;
  viewport.classList.toggle("overflows", viewport.scrollWidth > viewport.clientWidth + 1);
}

export function adjustZoom() {
  // In steps, as every change makes the browser lay all cards out again.
  if (!isChosen) zoom = Math.floor(20 * snugZoom + 1e-6) / 20;
  applyZoom();
}

export const focusSelected = () =>
  world.querySelector(`[data-node="${state.node}"]`).focus({ preventScroll: true });

// Scroll to the selected node if it is out of sight, or under the column of cards.
export function reveal() {
  const { labelEnd: x, y } = places.get(state.node);
  const { scrollLeft, scrollTop, clientWidth, clientHeight } = viewport;
  const reach = 44 * zoom;
  if (y * zoom - reach < scrollTop - 4 || y * zoom + reach > scrollTop + clientHeight + 4) {
    viewport.scrollTop = y * zoom - clientHeight / 2;
  }
  const room = Math.max(120, clientWidth - byId("segments").getBoundingClientRect().width);
  const [left, right] = [(x - 130) * zoom, x * zoom];
  if (Math.max(0, left) < scrollLeft || right > scrollLeft + room + 1) {
    viewport.scrollLeft = x * zoom - room / 2;
  }
}

// Zoom about a point of the viewport, which stays where it is.
function zoomTo(wanted, x = 0, y = viewport.clientHeight / 2) {
  const before = zoom;
  const [left, top] = [viewport.scrollLeft + x, viewport.scrollTop + y];
  zoom = Math.max(ZOOM.least, Math.min(ZOOM.most, wanted));
  isChosen = true;
  applyZoom();
  viewport.scrollTo((left * zoom) / before - x, (top * zoom) / before - y);
}

// Show the whole tree, or go back to the usual size if that is done already.
function fit() {
  const { width, height } = world.getBoundingClientRect();
  const whole = Math.min(1, zoom * Math.min((viewport.offsetWidth - 2) / width, (viewport.offsetHeight - 2) / height));
  if (Math.abs(whole / zoom - 1) > 0.03) zoomTo(whole);
  else {
    isChosen = false;
    adjustZoom();
  }
  reveal();
}

// The nearest node above (-1) or below (1): a card from a card, else one of the same depth.
function neighbour(place, direction) {
  const isAlike = (other) =>
    place.children.length
      ? other.depth === place.depth || (!other.children.length && other.depth < place.depth)
      : !other.children.length;
  const alike = [...places.values()].filter(isAlike).sort((one, other) => one.y - other.y);
  return alike[alike.indexOf(place) + direction]?.node.id;
}

const select = (node) => node != null && update({ node });

const KEYS = {
  ArrowLeft: ({ node }) => select(node.parent),
  ArrowRight: ({ node }) => {
    if (state.folded.has(node.id)) toggleFold(node);
    else if (isFork(node)) select(node.children[0]);
  },
  ArrowUp: (place) => select(neighbour(place, -1)),
  ArrowDown: (place) => select(neighbour(place, 1)),
  f: ({ node }) => toggleFold(node),
  "+": () => zoomTo(zoom * ZOOM.step),
  "-": () => zoomTo(zoom / ZOOM.step),
  0: fit,
};

// Keys also work while nothing has the focus, as when the page has just opened.
document.addEventListener("keydown", (event) => {
  const isOurs = event.target === document.body || viewport.contains(event.target);
  if (!isOurs || !Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key](places.get(state.node));
  focusSelected();
});

viewport.addEventListener("click", ({ target }) => {
  const { node, selects } = target.closest("[data-node], [data-selects]")?.dataset ?? {};
  if (node ?? selects) {
    select(Number(node ?? selects));
    focusSelected();
  }
});

viewport.addEventListener("dblclick", ({ target }) => {
  if (target.closest("[data-node]")) toggleFold(selected());
});

viewport.addEventListener(
  "wheel",
  (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = viewport.getBoundingClientRect();
    zoomTo(zoom * 2 ** (-event.deltaY / 300), event.clientX - left, event.clientY - top);
  },
  { passive: false },
);

let grip = null;
viewport.addEventListener("pointerdown", (event) => {
  const onScrollbar = event.target === viewport && (event.offsetX >= viewport.clientWidth || event.offsetY >= viewport.clientHeight);
  if (event.pointerType !== "mouse" || event.button || onScrollbar) return;
  grip = { x: event.clientX, y: event.clientY, left: viewport.scrollLeft, top: viewport.scrollTop };
});
viewport.addEventListener("pointermove", (event) => {
  if (!event.buttons) grip = null;
  if (!grip) return;
  const [across, down] = [event.clientX - grip.x, event.clientY - grip.y];
  // Once the pointer is captured, letting go no longer clicks the node under it.
  if (Math.hypot(across, down) > DRAG_FROM) viewport.setPointerCapture(event.pointerId);
  viewport.scrollTo(grip.left - across, grip.top - down);
});
document.addEventListener("pointerup", () => (grip = null));

const ZOOMS = { in: KEYS["+"], out: KEYS["-"], fit };
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.addEventListener("click", ZOOMS[button.dataset.zoom]);
}
