"""A batch's results, for the terminal."""

from typing import Any

from rich import box
from rich.table import Column, Table

from acinus.batch.grade import Batch
from acinus.cli.terminal import console, plain
from acinus.files import printable
from acinus.models.folder import Model
from acinus.result_files import CASES_FILE, OVERLAY_FILE, RESULTS_FILE

MAX_ROWS = 60
MAX_OVERLAYS = 6


def print_results(batch: Batch, model: Model) -> None:
    """A long batch shows its failures first."""
    numbered = list(enumerate(batch.rows, 1))
    if len(numbered) > MAX_ROWS:
        numbered.sort(key=lambda item: item[1]["status"] != "failed")
    numbers = [Column(name, justify="right") for name in ("Group", "Tumour mm", "Tissue mm")]
    slide, suggestion = Column("Slide", overflow="fold"), Column("Suggestion", no_wrap=True)
    table = Table("#", slide, suggestion, *numbers, "Review", box=box.SIMPLE_HEAD, pad_edge=False)
    for number, row in numbered[:MAX_ROWS]:
        table.add_row(str(number), *_cells(row))
    out = console()
    out.print(table)
    for number, row in numbered[:MAX_ROWS]:
        if row["message"]:
            out.print(f" {number}: {plain(row['message'])}")
    for slide_name, cause in list(batch.unexported.items())[:MAX_ROWS]:
        out.print(f" {plain(slide_name)}: {plain(cause)}")
    notes = {
        "more in the table's file": max(0, len(batch) - MAX_ROWS),
        "failed": batch.failed,
        "lacking an export": len(batch.unexported),
        "reused from an earlier run": batch.reused,
        "passed over as label masks": len(batch.masks),
    }
    counts = "".join(f"; {count} {what}" for what, count in notes.items() if count)
    about = model.card.about
    name = plain(about.name) + " (synthetic)" * about.synthetic
    out.print(f"\n{len(batch)} slide{'s' * (len(batch) != 1)}{counts}.")
    out.print(f"Suggestions of the model {name}, for research only: a pathologist decides.")
    out.print(f"Table: {plain(printable(batch.out / RESULTS_FILE))}", soft_wrap=True)
    if batch.cases:
        out.print(f"Cases: {plain(printable(batch.out / CASES_FILE))}", soft_wrap=True)
    if batch.why_no_cases:
        out.print(f"No {CASES_FILE} was written. {plain(batch.why_no_cases)}", soft_wrap=True)
    drawn = [row["folder"] for row in batch.rows if row["status"] != "failed"]
    for folder in drawn if len(drawn) <= MAX_OVERLAYS else ["*"]:
        out.print(f"Overlay: {plain(printable(batch.out / folder / OVERLAY_FILE))}", soft_wrap=True)


def _cells(row: dict[str, Any]) -> list[str]:
    lengths = ["" if row[key] is None else f"{row[key]:.1f}" for key in ("tumour_mm", "tissue_mm")]
    return [
        plain(row["path"]),
        row["gleason_score"]
        or ("cancer" if row["grade_group"] else row["status"].replace("_", " ")),
        str(row["grade_group"] or ""),
        *lengths,
        "yes" if row["needs_review"] else "no",
    ]
