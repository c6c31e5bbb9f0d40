// The panel's Plotly charts. Plotly is large, so it loads after the tree is on screen.

import { config, dark, layout, plainText, slotAxis, token, valueAxis } from "../loadtree/charts.js";
import { byId, html, svg, write } from "./dom.js";
import { extent, scaleOf } from "./format.js";
import { bandAndMean, rescale, sparkline } from "./sparkline.js";
import { childrenOf, curvesOf, lackCurves, selected, sketchOf, state } from "./state.js";

const SEASON_COLOURS = {
  ...{ Winter: 0, Spring: 2, Summer: 4, Autumn: 1 },
  ...{ "Dec–Feb": 0, "Mar–May": 2, "Jun–Aug": 4, "Sep–Nov": 1 },
};

export function loadPlotly() {
  dark.addEventListener("change", drawPlots);
  document.head.append(html("script", { src: byId("workspace").dataset.plotly, onload: drawPlots }));
}

const hexOf = (node) => node.colour[dark.matches ? "dark" : "light"];

// In a class tree, siblings with the same likeliest class have the same colour.
export const isDashed = (node, siblings) => siblings.find((one) => hexOf(one) === hexOf(node)) !== node;

const curve = (name, y, line) => ({
  name: plainText(name),
  y,
  line: { width: 2.2, ...line },
});

const shading = (low, high, fillcolor) =>
  [{ y: low }, { y: high, fill: "tonexty", fillcolor }].map((edge) => ({
    ...edge,
    line: { width: 0 },
    hoverinfo: "skip",
    showlegend: false,
  }));

function spread(node) {
  const { mean, margin, p10, p90 } = node[state.unit];
  if (state.spread === "band") return shading(p10, p90, `${hexOf(node)}2b`);
  const edge = (sign) => mean.map((value, slot) => (margin[slot] === null ? null : value + sign * margin[slot]));
  return shading(edge(-1), edge(1), `${hexOf(node)}45`);
}

function plot(id, traces, overrides = {}) {
  const { slots } = state.tree;
  const [low, high] = extent(traces.map((trace) => trace.y));
  const [factor, ticksuffix] = scaleOf(state.unit, Math.max(-low, high));
  const data = traces.map((trace) => ({
    ...trace,
    mode: slots.length > 1 ? "lines" : "markers",
    x: slots,
    y: trace.y.map((value) => (value === null ? null : value / factor)),
  }));
  const settings = layout({
    margin: { l: parseInt(getComputedStyle(byId(id)).getPropertyValue("--axis")), r: 4, t: 8, b: 24 },
    hovermode: "x unified",
    hoverlabel: { bgcolor: token("surface"), bordercolor: token("border-strong"), font: { color: token("text") }, namelength: 32 },
    xaxis: slotAxis(slots),
    yaxis: valueAxis({ ticksuffix, hoverformat: ".3~r", tickformat: ",~r", nticks: 6 }),
    ...overrides,
  });
  byId(id).querySelector(".sparkline")?.remove();
  Plotly.react(byId(id), data, settings, config);
}

// The same curves without axes, for the moment until Plotly has loaded.
function sketch(shown) {
  const range = extent(shown.flatMap(curvesOf)).map((end) => 1.05 * end);
  const size = range[1] - range[0];
  const paths = shown.map((one) => svg("g", { style: `--colour: ${hexOf(one)}` }, bandAndMean(sketchOf(one), size)));
  write("chart", rescale(sparkline(paths), range, size));
}

export function drawPlots() {
  const node = selected();
  const children = childrenOf(node);
  const shown = children.length ? children : [node];
  if (!window.Plotly) return sketch(shown);
  if (lackCurves([node, ...children])) return;
  const traces = [
    ...shown.flatMap(spread),
    ...shown.map((one) => curve(one.branch?.[1] ?? one.name, one[state.unit].mean, { color: hexOf(one), dash: isDashed(one, shown) ? "8px,4px" : "solid" })),
  ];
  if (children.length) {
    traces.push(curve("This node", node[state.unit].mean, { color: token("text"), width: 1.4, dash: "4px,3px" }));
  }
  plot("chart", traces);

  const seasons = node[state.unit].seasons.map(({ season, dayType, mean }) =>
    curve(`${season} ${dayType}`.trim(), mean, {
      color: token(`series-${SEASON_COLOURS[season] ?? 6}`),
      width: 1.8,
      dash: dayType.startsWith("Sat") ? "3px,3px" : "solid",
    }),
  );
  if (seasons.length) {
    plot("seasons", seasons, { showlegend: true, legend: { orientation: "h", y: -0.16, yanchor: "top" } });
  }
}
