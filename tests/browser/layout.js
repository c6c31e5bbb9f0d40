// Text that overlaps other text, is cut off, or widens the page. Text shortened with an ellipsis
// passes only if the whole of it is in a title. What scrolls out of a box is not cut off.
() => {
  const faults = [], boxes = [];
  const lazy = document.head.appendChild(Object.assign(document.createElement("style"), { textContent: "* { content-visibility: visible !important }" }));
  for (const box of document.querySelectorAll("html, .panel, .series, .frame, th, td, h2, h3")) {
    if (box.clientWidth && box.scrollWidth > box.clientWidth + 1) faults.push(`too wide: ${box.innerText.slice(0, 40)}`);
  }
  const styles = new Map(), style = (e) => styles.get(e) ?? styles.set(e, getComputedStyle(e)).get(e);
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const text = node.data.trim().slice(0, 40), parent = node.parentElement;
    if (!text || parent.closest("script, style, option, textarea, .visually-hidden, #js-plotly-tester") || !parent.checkVisibility({ visibilityProperty: true, opacityProperty: true })) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    for (const r of range.getClientRects()) {
      if (r.width < 1) continue;
      // Letters do not fill their line.
      const box = { l: r.left, r: r.right, t: r.top + 0.2 * r.height, b: r.bottom - 0.2 * r.height, text, node, layer: null };
      for (let e = parent; e !== document.body; e = e.parentElement) {
        const s = style(e);
        if (s.position === "sticky") box.layer ??= e.closest("thead, tfoot") ?? e;
        if (s.overflowX === "visible" && s.overflowY === "visible") continue;
        if (/auto|scroll/.test(s.overflowX + s.overflowY)) { box.layer ??= e; break; }
        const c = e.getBoundingClientRect();
        if (box.l < c.left - 1 || box.r > c.right + 1 || box.t < c.top - 1 || box.b > c.bottom + 1) {
          const dots = s.textOverflow === "ellipsis" || s.webkitLineClamp !== "none";
          if (!dots) faults.push(`clipped: ${text}`);
          else if (!e.closest("[title]")) faults.push(`shortened with no title: ${text}`);
          else if (node.data.length < 25) faults.push(`short text shortened: ${text}`);
          Object.assign(box, { l: Math.max(box.l, c.left), r: Math.min(box.r, c.right), t: Math.max(box.t, c.top), b: Math.min(box.b, c.bottom) });
        }
      }
      const frame = parent.closest(".segment > button, .card, .condition, .button");
      const f = !frame?.contains(box.layer) && frame?.getBoundingClientRect();
      if (f && box.r > box.l && box.b > box.t && (box.l < f.left - 1 || box.r > f.right + 1 || box.b > f.bottom + 1)) faults.push(`outside its box: ${text}`);
      if (box.r > box.l && box.b > box.t) boxes.push(box);
    }
  }
  // The tree's labels and handles are boxes that must keep clear of each other and of other text.
  for (const e of document.querySelectorAll(".condition, .fork")) {
    const r = e.getBoundingClientRect();
    boxes.push({ l: r.left, r: r.right, t: r.top, b: r.bottom, text: `[${e.title.slice(0, 30)}]`, node: e, layer: e.closest(".viewport") });
  }
  boxes.sort((a, b) => a.t - b.t);
  boxes.forEach((a, at) => {
    for (let n = at + 1; n < boxes.length && boxes[n].t < a.b - 0.5; n++) {
      const b = boxes[n];
      if (a.layer === b.layer && !a.node.contains(b.node) && !b.node.contains(a.node) && Math.min(a.r, b.r) - Math.max(a.l, b.l) > 1) faults.push(`overlap: ${a.text} | ${b.text}`);
    }
  });
  lazy.remove();
  return [...new Set(faults)];
}
