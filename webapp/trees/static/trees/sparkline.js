// Thumbnails of curves. A hundred Plotly charts would take seconds to draw, so these are plain SVG.
// Paths run from 0 to 1 across and are in the curve's own unit upwards: `rescale` sets the range.

import { svg } from "./dom.js";

// Runs of [x, y] without gaps. Values are divided by `size`, as SVG is not precise with large ones.
function runs(curve, size) {
  const found = [[]];
  curve.forEach((value, slot) => {
    if (value === null) found.push([]);
    else found.at(-1).push(`${((100 * slot) / (curve.length - 1 || 1)).toFixed(2)},${((-100 * value) / size).toFixed(2)}`);
  });
  return found.filter((run) => run.length);
}

export const line = (curve, size, className = "line") =>
  svg("path", { class: className, d: runs(curve, size).map((run) => `M${run.join(" ")}h0`).join("") });

function band(low, high, size) {
  const tops = runs(high, size);
  const outlines = runs(low, size).map((run, at) => `M${[...run, ...tops[at].reverse()].join(" ")}Z`);
  return svg("path", { class: "band", d: outlines.join("") });
}

export const bandAndMean = ({ mean, p10, p90 }, size) => [band(p10, p90, size), line(mean, size)];

export const sparkline = (...paths) =>
  svg(
    "svg",
    { class: "sparkline", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "zero", d: "M0,0H100" }),
    paths,
  );

export function rescale(picture, [low, high], size) {
  picture.setAttribute("viewBox", `0 ${(-100 * high) / size} 100 ${(100 * (high - low)) / size}`);
  return picture;
}
