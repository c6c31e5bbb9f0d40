#let report = json(bytes(sys.inputs.data))
#let (ink, muted, rule) = (rgb("#1a2233"), rgb("#5a657b"), 0.5pt + rgb("#e1e5eb"))
// A table is divided between pages only if it is higher than this, and then leaves at least this
// many rows on either side.
#let (highest-whole, rows-together) = (300pt, 4)

#set document(title: report.title)
#set text(font: report.fonts, size: 9pt, fill: ink, lang: "en")
#set par(leading: 0.6em, spacing: 0.9em)
#set page(
  paper: "a4",
  margin: (x: 17mm, top: 16mm, bottom: 18mm),
  footer: context grid(
    columns: (1fr, auto),
    column-gutter: 2em,
    ..(report.title, counter(page).display("1 / 1", both: true)).map(text.with(7.5pt, muted)),
  ),
)
// A word that might not fit a column may break anywhere.
#show regex("\\S{30,}"): word => word.text.clusters().map(box).join()
#show heading.where(level: 1): set text(14pt)
#show heading.where(level: 2): set text(10.5pt)
#show heading: set block(above: 1.5em, below: 0.8em)

#let swatch(colour) = if colour != none {
  box(rect(width: 0.68em, height: 0.68em, radius: 0.15em, fill: rgb(colour))) + h(0.45em)
}
#let caption(title) = if title != "" {
  block(sticky: true, above: 1.4em, below: 0.7em, strong(title))
}
#let caution(words) = block(
  width: 100%, inset: 7pt, radius: 4pt, fill: rgb("#fdf3dc"), text(rgb("#6b4400"), words),
)
#let whole-if-low(body) = layout(area => block(
  width: 100%, breakable: measure(body, width: area.width).height > highest-whole, body,
))
#let picture(drawing, title) = image(bytes(drawing), format: "svg", width: 100%, alt: title)

#let figures(cells, size) = grid(
  columns: (auto,) * calc.min(cells.len(), 8),
  column-gutter: 1.7 * size,
  row-gutter: 1em,
  ..cells.map(((name, value, note)) => stack(
    spacing: 0.5em,
    text(7pt, muted, name),
    text(size, weight: "bold", value) + if note != "" { h(0.6em) + text(7pt, muted, note) },
  )),
)

#let facts(cells) = whole-if-low(table(
  columns: (1fr, 1fr),
  stroke: (x, y) => (bottom: rule),
  inset: (x: 4pt, y: 3.5pt),
  ..cells.map(((name, value, note)) => {
    (text(8pt, muted, name), text(8pt, value + if note != "" { " (" + note + ")" }))
  }).flatten(),
))

#let listing(item) = whole-if-low({
  caption(item.title)
  set text(8pt)
  let count = item.rows.len()
  let widest(index) = calc.max(6, ..item.rows.map(row => calc.min(140, row.at(index).len())))
  // A first column of no width ties the first rows together, and the last.
  let tie(index) = {
    let starts = if count < 2 * rows-together { () } else { (0, count - rows-together) }
    if index in starts {
      (table.cell(rowspan: rows-together, inset: 0pt, breakable: false)[],)
    } else if starts.any(start => start < index and index < start + rows-together) {
      ()
    } else {
      (table.cell(inset: 0pt)[],)
    }
  }
  table(
    columns: (0pt, ..item.columns.enumerate().map(((index, (_, kind))) => {
      if kind == "text" { calc.sqrt(widest(index)) * 1fr } else { auto }
    })),
    align: (left, ..item.columns.map(((_, kind)) => if kind in ("text", "id") { left } else { right })),
    stroke: (x, y) => (bottom: rule),
    inset: (x: 3.5pt, y: 3.5pt),
    table.header([], ..item.columns.map(((title, kind)) => {
      let lines = if kind == "text" { title } else {
        title.replace(", ", ",\n").replace(" of ", " of\n").replace("Predicted ", "Predicted\n")
      }
      table.cell(align: bottom, text(7pt, muted, lines))
    })),
    ..item.rows.enumerate().map(((index, row)) => {
      let cells = (swatch(item.colours.at(index, default: none)) + row.first(), ..row.slice(1))
      tie(index) + cells.map(table.cell.with(breakable: false))
    }).flatten(),
  )
})

#let charts(pairs) = block(breakable: false, grid(
  columns: (1fr,) * pairs.len(),
  row-gutter: 0.5em,
  ..pairs.map(((title, _)) => text(if pairs.len() > 1 { 7.5pt } else { 9pt }, strong(title))),
  ..pairs.map(((title, drawing)) => picture(drawing, title)),
))

#let words(item) = if item.tone == "warning" {
  caution(item.text)
} else if item.tone == "small" {
  par(text(7.5pt, muted, item.text))
} else {
  par(if item.tone == "note" { emph(item.text) } else { item.text })
}

#let render(item, size) = if item.kind == "text" {
  words(item)
} else if item.kind == "figures" {
  figures(item.cells, size)
} else if item.kind == "facts" {
  facts(item.cells)
} else if item.kind == "table" {
  listing(item)
} else if item.kind == "charts" {
  charts(item.charts)
} else {
  block(sticky: true, text(7.5pt, muted, item.key))
  for drawing in item.pages { block(picture(drawing, "The tree")) }
}

#let rows(items, size) = for (index, item) in items.enumerate() {
  // Words and figures lead in to what follows them. Small print stays with what it follows,
  // unless that is a table which may be divided.
  let next = items.at(index + 1, default: none)
  let is-small(other) = other.kind == "text" and other.tone == "small"
  let is-long = item.kind == "table" and item.rows.len() > 16
  let leads = item.kind in ("text", "figures") and not is-small(item)
  block(
    above: if item.kind in ("text", "tree") { 0.9em } else { 1.6em },
    sticky: next != none and (leads or is-small(next) and not is-long),
    render(item, size),
  )
}

#text(8pt, muted, weight: "bold", tracking: 0.08em)[LOADTREE REPORT]
#block(above: 1.2em, below: 1.2em, text(20pt, weight: "bold", report.title))
#par(text(8.5pt, muted, report.byline.join(linebreak())))
#heading[Findings]
#block(below: 1.5em, text(10.5pt, list(spacing: 0.95em, ..report.findings)))
#report.cautions.map(caution).join()

#for (index, section) in report.sections.enumerate() {
  if section.colour == none {
    // The first section goes on from the findings.
    if index > 0 { heading(section.title) }
    rows(section.rows, 14pt)
  } else {
    let is-first = report.sections.at(index - 1).colour == none
    if is-first { heading[Each segment] }
    block(above: if is-first { 1em } else { 2em }, whole-if-low({
      heading(level: 2, swatch(section.colour) + section.title)
      text(8.5pt, rows(section.rows, 9.5pt))
    }))
  }
}
