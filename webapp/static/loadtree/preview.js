// The import page: its chart of the first curves, and its questions.

import { drawCurves } from "../datasets/curves.js";
import * as charts from "./charts.js";

function draw() {
  if (!document.getElementById("preview")) return;
  const { slots, curves } = charts.readData("preview");
  const oneMeter = curves.every(({ meter }) => meter === curves[0].meter);
  const labelled = curves.map(({ meter, date, kw }, index) => ({
    label: [!oneMeter && meter, date ?? `curve ${index + 1}`].filter(Boolean).join(", "),
    kw,
  }));
  drawCurves("preview-chart", slots, labelled);
}

charts.drawThemed(draw);
document.addEventListener("htmx:afterSettle", draw);

// An answer of several ticks is sent by its button, or the first tick would close the question.
document.addEventListener(
  "change",
  (event) => event.target.closest(".question fieldset") && event.stopPropagation(),
  { capture: true },
);
