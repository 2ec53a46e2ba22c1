"""What the workflows do. Either step may run twice, or in two workers at once.

A step's result is stored only if its job is still the slide's, and still at that step.
"""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from acinus.analysis.result import Analysis
from acinus.batch.isolation import Worker
from acinus.errors import AcinusError
from acinus.files import printable
from acinus.progress import Progress
from acinus.slides.scale import HOW_TO_STATE
from acinus.slides.stain import is_other_stain
from acinus.workstation.cases.state import refresh
from acinus.workstation.store import audit
from acinus.workstation.store.schema import Slide, SlideState, StoredAnalysis
from acinus.workstation.store.station import Station
from acinus.workstation.viewer.pixels import Readers

STATES = {
    "prepare": (SlideState.PREPARING,),
    "analyse": (SlideState.QUEUED, SlideState.ANALYSING),
}
"""The states in which a slide wants each step."""
MODEL_PROCESS = "acinus.workstation.jobs.process"
PROGRESS_EVERY_S = 0.5


class CalledOffError(Exception):
    pass


class Steps:
    def __init__(self, station: Station, reader: Readers, model: Worker) -> None:
        self._station, self._reader, self._model, self._closed = station, reader, model, False

    def prepare(self, job: str) -> None:
        """Open the file and draw its thumbnail. From then on it can be viewed."""
        with self._failures(job, "prepare"):
            with self._changing(job, "prepare", quietly=True) as (_, slide):
                file = self._station.locate(slide.location)
            facts = self._reader.ask("prepare", file, slide.digest)
            with self._changing(job, "prepare") as (_, slide):
                slide.thumbnail = facts.pop("data")
                audit.apply(slide, facts)
                slide.state = (
                    SlideState.NOT_HE if is_other_stain(slide.stain) else SlideState.QUEUED
                )

    def analyse(self, job: str, known: str | None = None) -> None:
        """`known` is the analysis as JSON, where the caller has just made it."""
        with self._failures(job, "analyse"):
            with self._changing(job, "analyse", quietly=True) as (_, slide):
                slide.state = SlideState.ANALYSING
                request = {
                    "file": str(self._station.locate(slide.location)),
                    "mpp": slide.stated_mpp,
                }
                request |= {"digest": slide.digest, "name": slide.name, "model": slide.model}
            answer = {"analysis": known} if known else self._model.ask(request, self._progress(job))
            self._store(job, answer)

    def _store(self, job: str, answer: dict[str, Any]) -> None:
        stored = _stored(job, answer["analysis"]) if "analysis" in answer else None
        with self._changing(job, "analyse") as (db, slide):
            if stored is None:
                # Where the stain is stated as H&E, the slide is not set aside on colour alone.
                slide.other_colours = not slide.stain
                state = SlideState.FAILED if slide.counted else SlideState.NOT_HE
                _stop(db, slide, answer["not_he"], state)
                return
            if slide.analysis:
                slide.analysis.standing = False
            slide.analyses.append(stored)
            slide.state, slide.progress, slide.other_colours = SlideState.ANALYSED, 1, False
            _note(db, slide, "analysis.finished", model=slide.model)

    def fail(self, job: str, step: str, cause: str) -> None:
        with self._station.writing() as db:
            if slide := _wanting(db, job, step):
                _stop(db, slide, cause, SlideState.FAILED)
                refresh(slide.specimen.case)

    def close(self) -> None:
        self._closed = True
        self._reader.close()
        self._model.close()

    @contextmanager
    def _failures(self, job: str, step: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._closed:  # no fault of the slide's, and the workflow must stay unfinished
                raise SystemExit from error
            if isinstance(error, AcinusError):
                self.fail(job, step, str(error))
            elif not isinstance(error, CalledOffError):
                raise

    @contextmanager
    def _changing(
        self, job: str, step: str, *, quietly: bool = False
    ) -> Iterator[tuple[Session, Slide]]:
        with self._station.writing() as db:
            if self._closed or (slide := _wanting(db, job, step)) is None:
                raise CalledOffError
            yield db, slide
            if not quietly:
                db.flush()
                refresh(slide.specimen.case)

    def _progress(self, job: str) -> Progress:
        due = time.monotonic() + PROGRESS_EVERY_S

        def report(stage: str, done: float, total: float) -> None:
            nonlocal due
            if time.monotonic() > due:
                share = done / max(total, 1)
                with self._changing(job, "analyse", quietly=True) as (_, slide):
                    slide.progress = (
                        0.1 + 0.85 * share if stage == "Scoring tissue" else 0.1 * share
                    )
                due = time.monotonic() + PROGRESS_EVERY_S

        return report


def _wanting(db: Session, job: str, step: str) -> Slide | None:
    return db.scalar(
        select(Slide).where(Slide.job == job, Slide.state.in_(STATES[step]), ~Slide.removed)
    )


def _stored(job: str, text: str) -> StoredAnalysis:
    analysis = Analysis.model_validate_json(text)
    cells = analysis.cells.scored if analysis.cells else ()
    return StoredAnalysis(
        job=job,
        standing=True,
        summary=analysis.model_dump_json(
            exclude={"regions", "cells", "spots", "attention", "cribriform_map", "unfamiliar_map"}
        ),
        peaks=[round(max((cell[at] for cell in cells), default=0), 3) for at in (3, 4, 5)],
        whole=zlib.compress(text.encode()),
    )


def _stop(db: Session, slide: Slide, cause: str, state: SlideState) -> None:
    cause = printable(cause).replace(HOW_TO_STATE, "enter it in the slide's details")
    slide.state, slide.message = state, cause.replace("\0", "")
    _note(db, slide, "analysis.failed", cause=slide.message)


def _note(db: Session, slide: Slide, action: str, **details: str) -> None:
    audit.record(db, audit.WORKER, action, f"slide {slide.id}", slide.specimen.case_id, **details)
