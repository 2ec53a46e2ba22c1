"""From what the user named (files, folders, tables) to one job for each slide."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from acinus import tables
from acinus.batch.cases import names_cases
from acinus.errors import UsageError
from acinus.files import printable
from acinus.slides.discover import (
    SlideFiles,
    is_label_mask,
    signature_of,
    slides_named,
    slides_under,
)
from acinus.tables import Row
from acinus.units import Mpp


@dataclass(frozen=True)
class Job:
    given: str
    """The slide as the user wrote it."""
    slide: SlideFiles
    mpp: Mpp | None
    stain: str | None

    @property
    def folder_name(self) -> str:
        """The hash of the full path keeps namesakes apart, whichever batch they come in."""
        full = os.path.abspath(self.slide.path)  # noqa: PTH100 (a link keeps its own name)
        name = re.sub(r"[^\w.-]+", "_", printable(Path(full).name)).strip(".-")[:48]
        return f"{name}-{hashlib.sha256(os.fsencode(full)).hexdigest()[:10]}"


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    masks: list[str] = field(default_factory=list)
    """Label masks that were passed over."""
    tables: list[Path] = field(default_factory=list)
    filed: list[tuple[Row, Job]] = field(default_factory=list)
    """The rows that name a case, with each of their slides."""


def plan_jobs(inputs: Iterable[str | Path], mpp: Mpp | None, stain: str | None) -> Plan:
    """A table's `mpp` and `stain` cells come before the values given here."""
    plan = Plan()
    named: list[tuple[Path, Row | None, str, Mpp | None, str | None]] = []
    for given in map(str, inputs):
        path = Path(given)
        if path.suffix.lower() in tables.SUFFIXES and not path.is_dir() and not signature_of(path):
            plan.tables.append(path)
            for row in tables.read_table(path):
                settings = (
                    mpp if (own := row.number("mpp")) is None else Mpp(own),
                    row.text("stain") or stain,
                )
                named.append((row.file("path"), row, row.cells["path"], *settings))
        else:
            named.append((path, None, given, mpp, stain))

    jobs: dict[frozenset[str], Job] = {}
    slides = slides_named(path for path, *_ in named)
    for slide, (_, listed, given, own_mpp, own_stain) in zip(slides, named, strict=True):
        for job in _expanded(Job(given, slide, own_mpp, own_stain)):
            if is_label_mask(job.slide.path):
                plan.masks.append(job.given)
                continue
            first = jobs.setdefault(frozenset(map(os.path.abspath, job.slide.files)), job)
            if (first.mpp, first.stain) != (job.mpp, job.stain):
                raise UsageError(f"{job.given} is listed twice, with different mpp or stain.")
            if listed and names_cases(listed):
                plan.filed.append((listed, first))
    if not jobs:
        masks = ", only label masks" if plan.masks else ""
        raise UsageError(f"No slides were found{masks}.")
    plan.jobs = list(jobs.values())
    return plan


def _expanded(job: Job) -> Iterator[Job]:
    """A folder stands for the slides in it."""
    path = job.slide.path
    if not path.is_dir():
        yield job
        return
    for slide in slides_under(path):
        below = slide.path.relative_to(path)
        given = str(Path(job.given, below)) if below.parts else job.given
        yield replace(job, given=given, slide=slide)
