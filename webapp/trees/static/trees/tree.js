// Draws each segment's curve on its card, and the branches that lead to the cards.

import * as charts from "../loadtree/charts.js";

const { slots, suffix, nodes } = charts.readData("drawing");
const byId = new Map(nodes.map((node) => [node.id, node]));
const root = nodes[0];
const leaves = nodes.filter((node) => !node.children.length);
const branches = document.getElementById("branches");
const cardOf = (leaf) => document.querySelector(`.segment[data-node="${leaf.id}"]`);
const depthBelow = (node) => Math.max(0, ...node.children.map((id) => 1 + depthBelow(byId.get(id))));

const WIDEST_BRANCH = 34;
const LINE_CHARACTERS = 17;
const MOST_LINES = 3;

function drawCurves() {
  const values = leaves.flatMap((leaf) => leaf.curve);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  leaves.forEach((leaf, index) => {
    const color = charts.seriesColour(index);
    const trace = {
      x: slots,
      y: leaf.curve,
      mode: "lines",
      line: { color, width: 2 },
      fill: "tozeroy",
      fillcolor: `${color}22`,
      hovertemplate: `%{x}: %{y:,.3~r}${suffix}<extra></extra>`,
    };
    const layout = charts.layout({
      margin: { l: 54, r: 6, t: 6, b: 20 },
      xaxis: charts.slotAxis(slots),
      yaxis: charts.valueAxis({ range: [low * 1.08, high * 1.08], nticks: 4, ticksuffix: suffix }),
    });
    cardOf(leaf).querySelector(".swatch").style.background = color;
    Plotly.react(cardOf(leaf).querySelector(".curve"), [trace], layout, charts.config);
  });
}

function wrapped(label) {
  const lines = label.match(new RegExp(`\\S.{0,${LINE_CHARACTERS - 1}}(?=\\s|$)|\\S{${LINE_CHARACTERS}}`, "gu")) ?? [];
  const shown = lines.slice(0, MOST_LINES).map(charts.plainText).join("<br>");
  return lines.length > MOST_LINES ? `${shown}…` : shown;
}

// Positions are in pixels: a leaf is level with its card, a fork midway between its children.
function drawBranches() {
  const { width, height, top } = branches.getBoundingClientRect();
  if (!width) return;
  const step = (width - 16) / Math.max(1, depthBelow(root));
  const shapes = [];
  const forks = [];
  const annotations = [];
  const thickness = (node) => Math.max(1.5, WIDEST_BRANCH * node.share);

  function place(node, x) {
    if (!node.children.length) {
      const card = cardOf(node).getBoundingClientRect();
      return { x: width, y: card.top + card.height / 2 - top };
    }
    const children = node.children.map((id) => byId.get(id));
    const ends = children.map((child) => place(child, x + step));
    const y = (ends[0].y + ends.at(-1).y) / 2;
    let edge = y - thickness(node) / 2;
    children.forEach((child, position) => {
      const from = edge + thickness(child) / 2;
      const to = ends[position];
      const bend = Math.min(step * 0.5, 90);
      edge += thickness(child);
      const isLeaf = !child.children.length;
      shapes.push({
        type: "path",
        path: `M${x},${from} C${x + bend / 2},${from} ${x + bend / 2},${to.y} ${x + bend},${to.y} L${to.x},${to.y}`,
        line: {
          width: thickness(child),
          color: isLeaf ? charts.seriesColour(leaves.indexOf(child)) : charts.token("branch"),
        },
        opacity: isLeaf ? 0.45 : 1,
      });
      annotations.push({
        x: to.x - 10,
        y: to.y,
        xanchor: "right",
        text: wrapped(child.label),
        hovertext: charts.plainText(child.label),
        showarrow: false,
        font: { size: 12, color: charts.token("text") },
        bgcolor: charts.token("surface"),
        bordercolor: charts.token("border-strong"),
        borderpad: 3,
      });
    });
    const reach = thickness(node) / 2 + 4;
    const fork = { width: 6, color: charts.token("accent") };
    forks.push({ type: "line", x0: x, x1: x, y0: y - reach, y1: y + reach, line: fork });
    return { x, y };
  }

  place(root, 16);
  const hidden = { visible: false, fixedrange: true };
  const layout = charts.layout({
    width,
    height,
    margin: { l: 0, r: 0, t: 0, b: 0 },
    xaxis: { ...hidden, range: [0, width] },
    yaxis: { ...hidden, range: [height, 0] },
    shapes: [...shapes, ...forks],
    annotations,
  });
  Plotly.react(branches, [], layout, { ...charts.config, responsive: false });
}

branches.parentElement.style.setProperty("--depth", depthBelow(root));
charts.drawThemed(() => {
  drawCurves();
  drawBranches();
});
new ResizeObserver(drawBranches).observe(branches);
