"""An evaluation's folder: `metrics.json`, `predictions.csv` and `report.html`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from acinus.errors import TableError, UsageError
from acinus.evaluation.choices import Choices
from acinus.evaluation.report.page import REPORT_FILE, render_report
from acinus.evaluation.result import METRICS_FILE, Evaluation
from acinus.evaluation.scored import PREDICTIONS_FILE, Scored
from acinus.evaluation.table_scores import score_table
from acinus.files import write_text
from acinus.models.folder import CARD_FILE
from acinus.records import Record, read_versioned

GRADER_FOLDER = "grader"
FILES = (METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE)


def check_folder(out: Path, inputs: Sequence[Path]) -> None:
    """Only an earlier evaluation may be written over, and never one that is being read."""
    if (out / CARD_FILE).exists():
        raise UsageError(f"{out} holds a model and its own figures: choose another --out.")
    if (out / PREDICTIONS_FILE).resolve() in (path.resolve() for path in inputs):
        raise UsageError(f"{out / PREDICTIONS_FILE} would be written over: choose another --out.")
    check_only_ours(out)


def check_only_ours(
    out: Path, kind: type[Record] = Evaluation, names: Sequence[str] = FILES
) -> None:
    """The first of `names` holds a record of this kind, if the others are an earlier result's."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file, and --out names a folder.")
    with suppress(TableError):
        read_versioned(out / names[0], kind, TableError)
        return
    for name in names:
        if (out / name).exists():
            raise UsageError(f"{out / name} is not an earlier result: move it, or change --out.")


def write_evaluation(out: Path, evaluation: Evaluation, scored: Scored, run: Path | None) -> None:
    """`run` is the training run whose learning curves the report shows."""
    page = render_report(evaluation, scored, run)
    write_text(out / METRICS_FILE, evaluation.model_dump_json(indent=2) + "\n")
    scored.write(out / PREDICTIONS_FILE)
    write_text(out / REPORT_FILE, page)


def remove_evaluation(out: Path) -> None:
    """An earlier one that would pass for part of a new result. A run's own is left alone."""
    with suppress(TableError):
        if Evaluation.load(out).protocol.predictions.endswith(", its grader"):
            for name in FILES:
                (out / name).unlink(missing_ok=True)


def load_scored(folder: Path, scale: str | None = None) -> tuple[Scored, Evaluation]:
    """What a run or an earlier evaluation scored, on its own scale or on a coarser one."""
    stored = Evaluation.load(folder)
    own = {"ordered": Choices(classes=stored.classes), "unordered": Choices()}
    choices = (
        Choices(scale=scale)
        if scale
        else own.get(stored.scale_kind, Choices(scale=stored.scale_kind))
    )
    return score_table(folder / PREDICTIONS_FILE, None, choices)[0], stored
