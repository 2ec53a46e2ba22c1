"""Grading a batch of slides into a folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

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
from acinus.batch.summaries import clear_tables, write_cases, write_results
from acinus.errors import SlideError, UsageError
from acinus.export.choices import formats_named
from acinus.export.results_table import result_row
from acinus.files import printable
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.progress import Progress, silent
from acinus.result_files import ANALYSIS_FILE, EXPORT_FILES
from acinus.slides.discover import signature_of
from acinus.slides.scale import stated_mpp
from acinus.version import __version__

type Row = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """Indexing and iterating give each slide's Analysis, read from its folder when asked for."""

    out: Path
    rows: list[Row]
    """As in `results.csv`."""
    reused: int
    masks: list[str]
    """Label masks that lay among the slides and were not graded."""
    cases: list[Row]
    """As in `cases.csv`."""
    why_no_cases: str | None
    """Where a table has a case column, and yet there is no `cases.csv`."""
    unexported: dict[str, str]
    """The graded slides that lack an export that was asked for, and why."""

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
    graded: bool
    """Then only exports are missing."""
    exports: list[str]


def grade(
    slides: str | Path | Iterable[str | Path],
    out: str | Path,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    mpp: float | None = None,
    stain: str | None = None,
    exports: str | Iterable[str] = (),
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Batch:
    """Grade files, folders or tables of slides. One slide's failure never stops the rest."""
    out, model = Path(out), load_model(model)
    model.check_grades_prostate()
    check_workers(workers)
    inputs = [slides] if isinstance(slides, str | os.PathLike) else slides
    formats = formats_named(exports, patterns=bool(model.card.patterns))
    plan = plan_jobs(inputs, stated_mpp(mpp), stain)
    if "dicom" in formats and not any(map(_is_dicom, plan.jobs)):
        raise UsageError("Only a DICOM slide can have a DICOM segmentation, and there is none.")
    for file in filter(Path.is_file, (out, *out.parents)):
        raise UsageError(f"{file} is a file, and --out must be a folder.")
    with connected(ray):
        clear_tables(out, plan)
        out.mkdir(parents=True, exist_ok=True)
        found, tasks = _earlier_rows(plan.jobs, model, formats, out.absolute(), progress)
        reused, unexported = len(found), {}

        def done(slides: float) -> None:
            progress("Grading", len(plan.jobs) - len(tasks) + slides, len(plan.jobs))

        done(0)
        with closing(_outcomes(tasks, model, out, done, workers, ray)) as outcomes:
            for index, answer in outcomes:
                job = (task := tasks[index]).job
                if not isinstance(answer, SlideError):
                    found[job], causes = answer["row"], answer["unexported"]
                elif task.graded:
                    causes = [printable(str(answer))]
                else:
                    found[job], causes = _record_failure(task, model, answer), []
                if causes:
                    unexported[printable(job.given)] = " ".join(causes)
    rows = [
        found[job] | {"path": printable(job.given), "folder": job.folder_name} for job in plan.jobs
    ]
    write_results(out, rows)
    try:
        cases, why_no_cases = write_cases(out, plan), None
    except UsageError as error:
        cases, why_no_cases = [], str(error)
    return Batch(out, rows, reused, plan.masks, cases, why_no_cases, unexported)


def _is_dicom(job: Job) -> bool:
    return signature_of(job.slide.files[0]) == "dicom"


def _earlier_rows(
    jobs: Sequence[Job], model: Model, formats: Sequence[str], out: Path, progress: Progress
) -> tuple[dict[Job, Row], list[_Task]]:
    """Those that still stand, and what is left to do."""
    rows, tasks = {}, []
    for done, job in enumerate(jobs):
        progress("Checking slides", done, len(jobs))
        folder, inputs = out / job.folder_name, inputs_of(job, model)
        exports = [name for name in formats if name != "dicom" or _is_dicom(job)]
        if row := finished_row(folder, inputs):
            rows[job] = row
            # An export is whole or absent, and is removed with the analysis that it came from.
            exports = [name for name in exports if not (folder / EXPORT_FILES[name]).exists()]
        if exports or not row:
            file = job.slide.files[0].absolute()
            tasks.append(_Task(job, file, folder, inputs, bool(row), exports))
    return rows, tasks


def _outcomes(
    tasks: Sequence[_Task],
    model: Model,
    out: Path,
    done: Share,
    workers: int | None,
    ray: str | None,
) -> Outcomes[Row]:
    do, large = partial(_grade_slide, model.address, model.runner, model.sha256), model.is_large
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
        "graded": task.graded,
        "exports": task.exports,
    }
    answer = seat.worker.ask(request, report)
    write_receipt(task.folder, task.inputs, answer["row"])
    return answer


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
