// What every Plotly chart shares: the page's colours, safe labels and a quiet configuration.

const SERIES = 8;

// Left alone, Plotly shows a button that offers to upload the chart's data.
export const config = { displayModeBar: false, showSendToCloud: false, responsive: true };

export const dark = matchMedia("(prefers-color-scheme: dark)");

export const token = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const seriesColour = (index) => token(`series-${index % SERIES}`);

// Plotly renders some HTML in labels, so users' text goes through this.
export const plainText = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const readData = (id) => JSON.parse(document.getElementById(id).textContent);

export const layout = (overrides) => ({
  paper_bgcolor: "transparent",
  plot_bgcolor: "transparent",
  font: { family: token("font"), size: 11, color: token("muted") },
  showlegend: false,
  dragmode: false,
  ...overrides,
});

// Draw now, and again whenever the system changes between light and dark.
export function drawThemed(draw) {
  dark.addEventListener("change", draw);
  return draw();
}

// An x axis over a curve's slots, with a tick every six hours, or every day of a weekly curve.
export function slotAxis(slots) {
  const ticks = slots[0].includes(" ") ? 7 : 4;
  const stride = Math.max(1, Math.round(slots.length / ticks));
  const tickvals = slots.filter((_, slot) => slot % stride === 0);
  return {
    type: "category",
    tickvals,
    ticktext: tickvals.map((label) => label.split(" ")[0]),
    tickangle: 0,
    ticklabelstandoff: 4,
    showgrid: false,
    fixedrange: true,
  };
}

export const valueAxis = (overrides) => ({
  gridcolor: token("border"),
  zerolinecolor: token("border-strong"),
  ticklabelstandoff: 4,
  rangemode: "tozero",
  fixedrange: true,
  ...overrides,
});
