// A dataset's mean curves and its coverage by date.

import * as charts from "../loadtree/charts.js";
import { drawCurves, withLegend } from "./curves.js";

// Each bar is an element of the page, and thousands take a second to draw.
const MOST_BARS = 400;

const { slots, coverage, groupings } = charts.readData("overview");
const chooser = document.getElementById("grouping");

function drawMeans() {
  if (!groupings.length) return;
  const { groups } = groupings[chooser?.selectedIndex ?? 0];
  const curves = groups.map(({ label, curves, kw }) => ({
    label,
    kw,
    note: `, ${curves.toLocaleString("en")} curve${curves === 1 ? "" : "s"}`,
  }));
  drawCurves("mean-chart", slots, curves);
}

function drawCoverage() {
  if (!coverage) return;
  const bars = (y, color) => ({
    type: "bar",
    // A bar of no height would still be outlined.
    y: y.map((count) => count || null),
    marker: { color, line: { width: 0.5, color } },
  });
  const area = (y, color) => ({ y, mode: "lines", stackgroup: "dates", fillcolor: color, line: { width: 0, shape: "hvh", color } });
  const layer = (name, y, colour) => ({
    ...(y.length > MOST_BARS ? area : bars)(y, charts.token(colour)),
    x: coverage.dates,
    name,
    hovertemplate: `%{y:,} ${name.toLowerCase()}<extra></extra>`,
  });
  const traces = [
    layer("Whole", coverage.whole, "branch"),
    layer("With empty slots", coverage.with_gaps, "series-1"),
  ];
  const most = Math.max(...coverage.whole.map((whole, at) => whole + coverage.with_gaps[at]));
  const layout = withLegend({
    barmode: "stack",
    bargap: coverage.dates.length > 60 ? 0 : 0.15,
    hovermode: "x unified",
    hoverlabel: { bgcolor: charts.token("surface") },
    xaxis: {
      type: "date",
      showgrid: false,
      fixedrange: true,
      automargin: true,
      hoverformat: "%a %-d %b %Y",
      // Left alone, a few days would get ticks by the hour, and a few meters ticks by the half.
      dtick: coverage.dates.length < 7 ? 86_400_000 : undefined,
    },
    yaxis: charts.valueAxis({ automargin: true, dtick: most < 6 ? 1 : undefined }),
  });
  Plotly.react("coverage-chart", traces, layout, charts.config);
}

if (chooser) {
  const asked = new URLSearchParams(location.search).get("by");
  const position = groupings.findIndex(({ attribute }) => attribute === asked);
  chooser.selectedIndex = position < 0 ? 1 : position;
  chooser.addEventListener("change", () => {
    history.replaceState(null, "", `?${new URLSearchParams({ by: chooser.value })}`);
    drawMeans();
  });
}
charts.drawThemed(drawMeans);
charts.drawThemed(drawCoverage);
