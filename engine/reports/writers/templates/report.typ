#let report = json(bytes(sys.inputs.data))
#let (ink, muted, rule) = (rgb("#1a2233"), rgb("#5a657b"), 0.5pt + rgb("#e1e5eb"))

#set document(title: report.title)
#set text(font: report.fonts, size: 9.5pt, fill: ink, lang: "en")
#set par(leading: 0.6em, spacing: 1em)
#set page(
  paper: "a4",
  margin: (x: 17mm, top: 18mm, bottom: 20mm),
  footer: context grid(
    columns: (1fr, auto),
    column-gutter: 2em,
    ..(report.title, counter(page).display("1 / 1", both: true)).map(text.with(7.5pt, muted)),
  ),
)
// A long word may break anywhere.
#show regex("\\S{25,}"): word => word.text.clusters().map(box).join()
#show heading: set text(14pt)
#show heading: set block(above: 1.6em, below: 0.9em)

#let swatch(colour) = if colour != none {
  box(rect(width: 0.68em, height: 0.68em, radius: 0.15em, fill: rgb(colour))) + h(0.45em)
}
#let caption(title) = if title != "" {
  block(sticky: true, above: 1.5em, below: 0.7em, strong(title))
}

#let figures(pairs) = block(above: 1.3em, below: 1.3em, grid(
  columns: (1fr,) * 4,
  column-gutter: 1em,
  row-gutter: 1.2em,
  ..pairs.map(((name, value)) => stack(
    spacing: 0.55em,
    text(if value.len() > 12 { 11pt } else { 14pt }, weight: "bold", top-edge: 10pt, value),
    text(8pt, muted, name),
  )),
))

#let facts(pairs) = table(
  columns: (1fr, 2fr),
  stroke: (x, y) => (bottom: rule),
  inset: (x: 0pt, y: 4.5pt),
  ..pairs.map(((name, value)) => (pad(right: 1em, text(muted, name)), value)).flatten(),
)

#let listing(item) = {
  caption(item.title)
  set text(8pt)
  let widest(index) = calc.max(6, ..item.rows.map(row => calc.min(140, row.at(index).len())))
  table(
    columns: item.columns.enumerate().map(((index, (_, kind))) => {
      if kind == "text" { calc.sqrt(widest(index)) * 1fr } else { auto }
    }),
    align: item.columns.map(((_, kind)) => if kind in ("text", "id") { left } else { right }),
    stroke: (x, y) => (bottom: rule),
    inset: (x: 4pt, y: 4pt),
    table.header(..item.columns.map(((title, _)) => {
      table.cell(align: bottom, text(7.5pt, muted, title.replace(", ", ",\n").replace(" of ", " of\n")))
    })),
    ..item.rows.enumerate().map(((index, row)) => {
      (swatch(item.colours.at(index, default: none)) + row.first(), ..row.slice(1))
    }).flatten().map(table.cell.with(breakable: false)),
  )
}

#let render(item) = if item.kind == "text" {
  par(item.text)
} else if item.kind == "figures" {
  figures(item.pairs)
} else if item.kind == "facts" {
  facts(item.pairs)
} else if item.kind == "table" {
  listing(item)
} else {
  for (title, drawing) in item.pictures {
    caption(title)
    block(image(bytes(drawing), format: "svg", width: 100%, fit: "contain", alt: title))
  }
}

#text(8pt, muted, weight: "bold", tracking: 0.08em)[LOADTREE REPORT]
#block(above: 1.2em, below: 1em, text(21pt, weight: "bold", report.title))
#par(text(muted, report.subtitle))
#block(above: 1.6em, below: 1.3em, text(12pt, report.headline))
#for caution in report.cautions {
  block(width: 100%, inset: 8pt, radius: 4pt, fill: rgb("#fdf3dc"), text(rgb("#6b4400"), caution))
}

#for (index, section) in report.sections.enumerate() {
  // The last section is short enough to share a page.
  if 0 < index and index < report.sections.len() - 1 { pagebreak(weak: true) }
  heading(swatch(section.colour) + section.title)
  section.blocks.map(render).join()
}
