// Draws the figures that the server has built, and sorts tables.

import { config, dark, readData } from "../loadtree/charts.js";

const darkColours = readData("dark-colours");
const sources = new Map();

function themed(key, value) {
  const isColour = typeof value === "string" && /^#([0-9a-f]{2}){3,4}$/.test(value);
  const other = isColour && dark.matches && darkColours[value.slice(0, 7)];
  return other ? other + value.slice(7) : value;
}

async function draw(chart) {
  const { data, layout } = JSON.parse(sources.get(chart), themed);
  const { tickvals = [], ticktext } = layout.xaxis;
  if (chart.clientWidth < 400 && tickvals.length > 6) {
    const everyOther = (_, index) => index % 2 === 0;
    layout.xaxis.tickvals = tickvals.filter(everyOther);
    layout.xaxis.ticktext = ticktext.filter(everyOther);
  }
  await Plotly.react(chart, data, layout, config);
  if (layout.meta) addSlider(chart, layout.meta, layout.xaxis.title.text.split(",")[0]);
  chart.dataset.drawn = "";
}

// A figure may carry its lines' values for each step of a slider, so that moving it asks nobody.
function addSlider(chart, { label, steps, start, y }, axisTitle) {
  chart.parentElement.querySelector(".chart-slider")?.remove();
  const input = Object.assign(document.createElement("input"), { type: "range", max: steps.length - 1 });
  const holder = Object.assign(document.createElement("label"), { className: "chart-slider" });
  const shown = document.createElement("output");
  input.oninput = () => {
    shown.value = input.ariaValueText = steps[input.value];
    Plotly.update(chart, { y: y[input.value] }, { "xaxis.title.text": axisTitle });
  };
  input.value = start;
  input.oninput();
  holder.append(label, input, shown);
  chart.before(holder);
}

// A page may hold hundreds of charts, so each waits until it is nearly in view.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      setTimeout(draw, 0, target);
    }
  },
  { rootMargin: "300px" },
);

for (const chart of document.querySelectorAll(".chart")) {
  sources.set(chart, chart.textContent);
  chart.replaceChildren();
  watcher.observe(chart);
}
dark.addEventListener("change", () => document.querySelectorAll("[data-drawn]").forEach(draw));

// Pointing at a name in a legend picks out its line.
for (const legend of document.querySelectorAll(".series")) {
  const highlight = (item) => {
    const chart = legend.parentElement.querySelector(".chart");
    // Only a chart with one plain line for each name can pick one out.
    if (chart.data?.length !== legend.children.length || chart.data.some((trace) => !trace.y || trace.stackgroup)) return;
    const chosen = [...legend.children].indexOf(item);
    chart.querySelectorAll(".scatterlayer .trace").forEach((line, index) => {
      line.style.opacity = chosen < 0 || index === chosen ? 1 : 0.12;
    });
  };
  for (const type of ["pointerover", "focusin"]) {
    legend.addEventListener(type, ({ target }) => highlight(target.closest("li")));
  }
  for (const type of ["pointerleave", "focusout"]) {
    legend.addEventListener(type, () => highlight(null));
  }
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const first = heading.cellIndex ? "descending" : "ascending";
  const flipped = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = flipped ?? first;
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const key = (row) => {
    const text = row.cells[heading.cellIndex].dataset.key;
    return text ? sign * Number(text) : Number.MAX_VALUE;
  };
  body.append(...[...body.rows].sort((a, b) => key(a) - key(b)));
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("[data-sortable] thead th");
  if (heading) sortBy(heading);
});

// Another attribute has other levels, so the form is fetched again without the old ones.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset.clears) return;
  const query = new URLSearchParams(new FormData(target.form));
  for (const name of target.dataset.clears.split(" ")) query.delete(name);
  location.search = query;
});
