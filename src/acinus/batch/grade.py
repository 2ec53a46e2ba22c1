"""Grading a batch of slides into a folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acinus.analysis.result import Analysis, ModelFacts, Status
from acinus.batch.isolation import Worker
from acinus.batch.jobs import Job, plan_jobs
from acinus.batch.receipt import finished_row, inputs_of, write_receipt
from acinus.errors import SlideError, UsageError
from acinus.export.names import ANALYSIS_FILE
from acinus.export.results_table import RESULTS_FILE, result_row
from acinus.files import printable
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.progress import Progress, silent
from acinus.slides.scale import stated_mpp
from acinus.tables import check_replaceable, write_table
from acinus.version import __version__


@dataclass(frozen=True)
class Batch:
    """Indexing and iterating give each slide's Analysis, read from its folder when asked for."""

    out: Path
    rows: list[dict[str, Any]]
    """As in `results.csv`."""
    reused: int
    masks: list[str]
    """Label masks that lay among the slides and were not graded."""

    @property
    def failed(self) -> int:
        return sum(row["status"] == Status.FAILED for row in self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Analysis:
        return Analysis.load(self.out / self.rows[index]["folder"] / ANALYSIS_FILE)

    def __iter__(self) -> Iterator[Analysis]:
        return (self[index] for index in range(len(self)))


def grade(
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    mpp: float | None = None,
    stain: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Grade files, folders or tables of slides. One slide's failure never stops the rest."""
    out, model = Path(out), load_model(model)
    model.check_grades_prostate()
    inputs = [slides] if isinstance(slides, str | os.PathLike) else slides
    plan, results = plan_jobs(inputs, stated_mpp(mpp), stain), out / RESULTS_FILE
    check_replaceable(results, ["path", "status", "gleason_score"], rb".*")
    if results.exists() and any(map(results.samefile, plan.tables)):
        raise UsageError(f"{results} is an input and would be overwritten: choose another --out.")
    for file in filter(Path.is_file, (out, *out.parents)):
        raise UsageError(f"{file} is a file, and --out must be a folder.")
    out.mkdir(parents=True, exist_ok=True)
    results.unlink(missing_ok=True)  # an unfinished batch must not show an earlier one's table

    rows: list[dict[str, Any]] = []
    reused = 0

    def report(stage: str, done: float, total: float) -> None:
        share = 0.1 + 0.85 * done / total if stage == "Scoring tissue" else 0
        progress("Grading", len(rows) + share, len(plan.jobs))

    with closing(Worker("acinus.batch.worker")) as worker:
        for job in plan.jobs:
            folder, decisive = out / job.folder_name, inputs_of(job, model)
            if row := finished_row(folder, decisive):
                reused += 1
            else:
                try:
                    row = worker.ask(_request(job, model, folder), report)
                    write_receipt(folder, decisive, row)
                except SlideError as error:
                    row = _record_failure(job, model, folder, error)
            rows.append(row | {"path": printable(job.given), "folder": folder.name})
            report("Done", 0, 1)
    write_table(results, [*max(rows, key=len)], rows)
    return Batch(out, rows, reused, plan.masks)


def _request(job: Job, model: Model, folder: Path) -> dict[str, Any]:
    return {
        "file": str(job.slide.files[0]),
        "path": str(job.slide.path),
        "settings": {"mpp": job.mpp, "stain": job.stain},
        "model": str(model.folder),
        "runner": model.runner,
        "folder": str(folder),
    }


def _record_failure(job: Job, model: Model, folder: Path, error: SlideError) -> dict[str, Any]:
    from acinus.export.outputs import write_outputs  # loads the drawing libraries

    analysis = Analysis(
        acinus_version=__version__,
        path=printable(job.slide.path),
        status=Status.FAILED,
        model=ModelFacts.of(model),
        error=printable(str(error)),
    )
    write_outputs(analysis, folder)
    return result_row(analysis)
