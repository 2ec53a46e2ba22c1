// Lays out `wording.Worded`.
#let report = json(bytes(sys.inputs.report))
#let accent = rgb("#5b2a78")
#let muted = luma(95)

// A long word, such as a file's name, may break anywhere rather than leave the page.
#show regex("\S{36,}"): word => word.text.clusters().map(box).join()
#set document(title: report.title)
#set text(font: "Libertinus Serif", size: 10.5pt, hyphenate: false, ligatures: false)
#let running = grid(
  columns: (1fr, auto),
  column-gutter: 1em,
  text(weight: "bold", report.patient), report.state,
)
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 25mm + 4mm * calc.floor(report.patient.len() / 90), bottom: 26mm),
  header: {
    set text(size: 9pt)
    running
    v(-4pt)
    line(length: 100%, stroke: 0.4pt + muted)
  },
  footer: context {
    set text(size: 8pt, fill: muted)
    grid(
      columns: (1fr, auto),
      column-gutter: 2em,
      (..report.warnings, report.notice).join(" "),
      [Page #counter(page).display("1 of 1", both: true)],
    )
  },
)
#show heading: set text(size: 11.5pt, fill: accent)
#show heading: set block(above: 1.3em, below: 0.65em)

#let rows(lines) = grid(
  columns: (44mm, 1fr),
  column-gutter: 3mm,
  row-gutter: 0.6em,
  ..lines.map(((name, value)) => (text(fill: muted, name), value)).flatten(),
)

#text(size: 19pt, weight: "bold", fill: accent, report.title)
#if report.laboratory != "" { linebreak(); text(size: 12pt, report.laboratory) }

#for warning in report.warnings {
  block(width: 100%, inset: 7pt, fill: rgb("#fdf1d6"), text(weight: "bold", warning))
}

#for section in report.sections {
  let short = section.lines.map(line => line.at(1).len() + 90).sum(default: 0) < 2200
  let plain = section.lines.all(line => line.at(1).split("\n").len() < 6)
  block(breakable: not (short and plain), above: 1.4em, {
    heading(section.title)
    if section.headline != "" {
      block(sticky: true, below: 0.8em, text(weight: "bold", size: 11.5pt, section.headline))
    }
    rows(section.lines)
    if section.title == "Signature" and report.seal.len() > 0 {
      v(-0.4em)
      rows(report.seal.map(((name, hash)) => (
        name,
        text(font: "DejaVu Sans Mono", size: 8pt, hash),
      )))
    }
  })
}
