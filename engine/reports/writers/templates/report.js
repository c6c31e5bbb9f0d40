// Charts are drawn as they come into view, and tables sort by any column.
"use strict";

// Left alone, Plotly shows a button that offers to upload the chart's data.
const config = { displaylogo: false, showSendToCloud: false, responsive: true };
const waiting = new Set(document.querySelectorAll("[data-figure]"));

function draw(plot) {
  if (!waiting.delete(plot)) return;
  const { data, layout } = JSON.parse(plot.dataset.figure);
  Plotly.newPlot(plot, data, layout, config);
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
  { rootMargin: "600px" },
);
waiting.forEach((plot) => watcher.observe(plot));

function compare(one, other) {
  if (one.classList.contains("text")) return one.textContent.localeCompare(other.textContent);
  return (one.dataset.value ?? -Infinity) - (other.dataset.value ?? -Infinity) || 0;
}

for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const sign = header.ariaSort === "descending" ? 1 : -1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const cell = (row) => row.cells[header.cellIndex];
    body.append(...[...body.rows].sort((one, other) => sign * compare(cell(one), cell(other))));
  });
}
