"""Grading a batch of slides into a folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from acinus.analysis.result import Analysis, ModelFacts, Status
from acinus.batch.cluster import on_cluster
from acinus.batch.connection import connected
from acinus.batch.crew import (
    Outcomes,
    Seat,
    Share,
    Work,
    check_workers,
    on_this_machine,
    usual_workers,
)
from acinus.batch.jobs import Job, plan_jobs
from acinus.batch.receipt import finished_row, inputs_of, write_receipt
from acinus.errors import SlideError, UsageError
from acinus.export.names import ANALYSIS_FILE
from acinus.export.results_table import RESULTS_FILE, result_row
from acinus.files import printable
from acinus.models.folder import DEFAULT_MODEL, SHIPPED, Model, load_model
from acinus.progress import Progress, silent
from acinus.slides.scale import stated_mpp
from acinus.tables import check_replaceable, write_table
from acinus.version import __version__

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """Indexing and iterating give each slide's Analysis, read from its folder when asked for."""

    out: Path
    rows: list[Row]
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


@dataclass(frozen=True)
class _Task:
    """Its paths are absolute, since a cluster's workers start in another folder."""

    job: Job
    file: Path
    folder: Path
    inputs: list[Any] | None


def grade(
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    mpp: float | None = None,
    stain: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Grade files, folders or tables of slides. One slide's failure never stops the rest."""
    out, model = Path(out), load_model(model)
    model.check_grades_prostate()
    check_workers(workers)
    inputs = [slides] if isinstance(slides, str | os.PathLike) else slides
    plan, results = plan_jobs(inputs, stated_mpp(mpp), stain), out / RESULTS_FILE
    check_replaceable(results, ["path", "status", "gleason_score"], rb".*")
    if results.exists() and any(map(results.samefile, plan.tables)):
        raise UsageError(f"{results} is an input and would be overwritten: choose another --out.")
    for file in filter(Path.is_file, (out, *out.parents)):
        raise UsageError(f"{file} is a file, and --out must be a folder.")
    with connected(ray):
        out.mkdir(parents=True, exist_ok=True)
        results.unlink(missing_ok=True)  # an unfinished batch must not show an earlier one's table
        found, tasks = _earlier_rows(plan.jobs, model, out.absolute(), progress)
        reused = len(found)

        def done(slides: float) -> None:
            progress("Grading", reused + slides, len(plan.jobs))

        done(0)
        with closing(_outcomes(tasks, model, out, done, workers, ray)) as outcomes:
            for index, row in outcomes:
                if isinstance(row, SlideError):
                    row = _record_failure(tasks[index], model, row)
                found[tasks[index].job] = row
    rows = [
        found[job] | {"path": printable(job.given), "folder": job.folder_name} for job in plan.jobs
    ]
    write_table(results, [*max(rows, key=len)], rows)
    return Batch(out, rows, reused, plan.masks)


def _earlier_rows(
    jobs: Sequence[Job], model: Model, out: Path, progress: Progress
) -> tuple[dict[Job, Row], list[_Task]]:
    """Those that still stand, and what is left to do."""
    rows, tasks = {}, []
    for done, job in enumerate(jobs):
        progress("Checking slides", done, len(jobs))
        folder, inputs = out / job.folder_name, inputs_of(job, model)
        if row := finished_row(folder, inputs):
            rows[job] = row
        else:
            tasks.append(_Task(job, job.slide.files[0].absolute(), folder, inputs))
    return rows, tasks


def _outcomes(
    tasks: Sequence[_Task],
    model: Model,
    out: Path,
    done: Share,
    workers: int | None,
    ray: str | None,
) -> Outcomes[Row]:
    # A node may have Acinus, and so the shipped models, in another place.
    shipped = model.folder.parent == SHIPPED.resolve()
    name = model.folder.name if shipped else str(model.folder)
    do, large = partial(_grade_slide, name, model.runner, model.sha256), model.is_large
    work = Work(do, "acinus.batch.worker", model.device if model.uses_torch else "cpu", large)
    if ray:
        return on_cluster(work, tasks, done, out, workers)
    devices = model.devices() if len(tasks) > 1 else [work.device]  # asking loads PyTorch
    workers = workers or usual_workers(devices, large=large)
    return on_this_machine(work, tasks, done, devices, workers)


def _grade_slide(model: str, runner: str, sha256: str, task: _Task, seat: Seat, done: Share) -> Row:
    def report(stage: str, windows: float, total: float) -> None:
        done(0.1 + 0.85 * windows / total if stage == "Scoring tissue" else 0)

    request = {
        "file": str(task.file),
        "path": str(task.job.slide.path),
        "settings": {"mpp": task.job.mpp, "stain": task.job.stain},
        "model": (model, runner, seat.device, sha256),
        "folder": str(task.folder),
    }
    row = seat.worker.ask(request, report)
    write_receipt(task.folder, task.inputs, row)
    return row


def _record_failure(task: _Task, model: Model, error: SlideError) -> Row:
    from acinus.export.outputs import write_outputs  # loads the drawing libraries

    analysis = Analysis(
        acinus_version=__version__,
        path=printable(task.job.slide.path),
        status=Status.FAILED,
        model=ModelFacts.of(model),
        error=printable(str(error)),
    )
    write_outputs(analysis, task.folder)
    return result_row(analysis)
