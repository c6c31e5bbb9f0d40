// The import page's chart of the first curves.

import * as charts from "./charts.js";

function draw() {
  if (!document.getElementById("preview")) return;
  const { slots, curves } = charts.readData("preview");
  const traces = curves.map(({ meter, date, kw }, index) => ({
    x: slots,
    y: kw,
    mode: "lines",
    name: charts.plainText([meter, date].filter(Boolean).join(", ")),
    line: { color: charts.seriesColour(index), width: 1.6 },
    hovertemplate: "%{x}: %{y:,.3~r} kW<br>%{fullData.name}<extra></extra>",
  }));
  const layout = charts.layout({
    margin: { l: 8, r: 8, t: 12, b: 24 },
    xaxis: charts.slotAxis(slots),
    yaxis: charts.valueAxis({ ticksuffix: " kW", automargin: true }),
  });
  Plotly.react("preview-chart", traces, layout, charts.config);
}

charts.drawThemed(draw);
document.addEventListener("htmx:afterSettle", draw);
