// A few named curves of load, as the import page and a dataset's page draw them.

import * as charts from "../loadtree/charts.js";
import { powerUnit } from "../trees/format.js";

const LONGEST_LABEL = 28;
const COLOURS = 8;

export const withLegend = (overrides) =>
  charts.layout({
    margin: { l: 8, r: 8, t: 8, b: 24 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.02, yanchor: "bottom" },
    ...overrides,
  });

const shortened = (label) =>
  label.length > LONGEST_LABEL ? `${label.slice(0, 12)}…${label.slice(13 - LONGEST_LABEL)}` : label;

export function drawCurves(id, slots, curves) {
  const largest = Math.max(0, ...curves.flatMap(({ kw }) => kw.map(Math.abs)));
  const [factor, unit] = powerUnit(largest);
  const traces = curves.map(({ label, note = "", kw }, index) => ({
    x: slots,
    y: kw.map((value) => (value === null ? null : value / factor)),
    mode: "lines",
    name: charts.plainText(shortened(label)),
    line: { color: charts.seriesColour(index), width: 1.8, dash: index < COLOURS ? "solid" : "dot" },
    hovertemplate: `%{x}: %{y:,.3~r} ${unit}<br>%{fullData.name}${note}<extra></extra>`,
  }));
  const layout = withLegend({
    xaxis: charts.slotAxis(slots),
    yaxis: charts.valueAxis({ ticksuffix: ` ${unit}`, tickformat: ",~r", automargin: true }),
  });
  Plotly.react(id, traces, layout, charts.config);
}
