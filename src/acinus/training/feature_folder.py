"""A folder of feature files: which file is whose, what can be reused, and its table."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from acinus.datasets.faults import log
from acinus.datasets.feature_files import FeatureFile, describe
from acinus.datasets.feature_matching import place_of
from acinus.datasets.layouts.table import check_own_manifest, read_user_table, write_manifest
from acinus.datasets.manifest import BAG_TABLE, Key, Sample
from acinus.datasets.whole_slides import WholeSlide
from acinus.errors import SlideError, UsageError
from acinus.files import printable
from acinus.models.features import Embedding, mismatch
from acinus.progress import Progress
from acinus.slides.discover import slides_named
from acinus.slides.failures import named_failures

MAX_NAME_BYTES = 150
_COLUMNS = [
    ("gleason_score", "grade_group", "label", "basis"),
    *((name,) for name in ("patient", "specimen", "centre", "duplicate_group", "split", "fold")),
]
"""Those of one tuple go together."""


@dataclass(frozen=True)
class Job:
    slide: WholeSlide
    path: Path
    digest: str
    stamp: str


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    reused: dict[Key, FeatureFile] = field(default_factory=dict)
    unchanged: set[Key] = field(default_factory=set)
    """The slides that the folder knows as they are, even if their features must be made again."""
    failures: dict[Key, str] = field(default_factory=dict)


class FeatureFolder:
    def __init__(self, folder: Path) -> None:
        for file in filter(Path.is_file, (folder, *folder.parents)):
            raise UsageError(f"{file} is a file, and --out must be a folder.")
        check_own_manifest(folder / BAG_TABLE)
        self._folder, self._taken = folder, {path.name.casefold() for path in folder.glob("*.h5")}
        table = folder / BAG_TABLE
        self._table = read_user_table(table).samples if table.exists() else ()
        self._rows = {_resolved(row.features): row for row in self._table if row.features}
        self._files: list[FeatureFile] = []
        for path in sorted(folder.glob("*.h5")):
            with suppress(SlideError):  # not known to be ours, so it is left alone
                self._files.append(describe(path))
        self._by_place = {own.origin.place: own for own in self._files if own.origin}
        self._by_content = {(o.name, o.digest): own for own in self._files if (o := own.origin)}

    @property
    def embedding(self) -> Embedding | None:
        return next((own.kind for own in self._files if isinstance(own.kind, Embedding)), None)

    def check_holds_only(self, embedding: Embedding) -> None:
        for file in self._files:
            if file.kind and (cause := mismatch(file.kind, embedding)):
                raise UsageError(
                    f"{self._folder} holds other features ({cause}): restore the settings to "
                    "resume, or choose another --out."
                )

    def plan(self, slides: Sequence[WholeSlide], progress: Progress) -> Plan:
        """Which slides have their features already, and which file each of the others gets."""
        plan, known = Plan(), []
        for done, slide in enumerate(slides):
            progress("Checking slides", done, len(slides))
            try:
                known.append((slide, digest := slide.digest(), stamp_of(slide, digest)))
            except SlideError as error:
                plan.failures[slide.sample.key] = str(error)
        wanted = {(name_of(slide.sample), digest) for slide, digest, _ in known}
        for slide, digest, stamp in known:
            sample = slide.sample
            here = self._by_place.get(place_of(sample.file))
            same = here and here.origin and here.origin.digest == digest
            if own := here if same else self._by_content.get((name_of(sample), digest)):
                plan.unchanged.add(sample.key)
            elif here and not self._has_moved(here, sample, wanted):
                row, own = self._rows.get(here.path.resolve()), here
                if row and row.patient and sample.patient not in (None, row.patient):
                    plan.failures[sample.key] = (
                        f"{here.path.name} is from this path and from another patient: move the "
                        "slide, or choose another --out."
                    )
                    continue
                log.warning(f"{sample.path} has changed, so {here.path.name} is made again.")
            if own and own.origin and own.origin.stamp == stamp:
                plan.reused[sample.key] = own
            else:
                plan.jobs.append(
                    Job(slide, own.path if own else self._new_path(sample), digest, stamp)
                )
        return plan

    def _has_moved(self, file: FeatureFile, place: Sample, wanted: set[tuple[str, str]]) -> bool:
        """Whether the slide that it was made from is known to lie somewhere else now."""
        row = self._rows.get(file.path.resolve())
        elsewhere = row is not None and row.file.resolve() != place.file.resolve()
        return elsewhere or bool(file.origin and (file.origin.name, file.origin.digest) in wanted)

    def _new_path(self, slide: Sample) -> Path:
        """Named after the slide. A namesake's also gets a hash of its place."""
        stem = name_of(slide).encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip(".")
        hashed = f"{stem}-{place_of(slide.file)}"
        stems = chain([stem] * bool(stem), [hashed], (f"{hashed}-{n}" for n in count(2)))
        name = next(f"{own}.h5" for own in stems if f"{own}.h5".casefold() not in self._taken)
        self._taken.add(name.casefold())
        return self._folder / name

    def write_table(self, samples: Sequence[Sample], unchanged: Collection[Key]) -> None:
        """Rows of earlier batches stay, unless this one has embedded their slides.

        An unchanged slide keeps its earlier cells in the columns that this batch leaves empty.
        """
        empty = [
            own for own in _COLUMNS if all(getattr(s, n) is None for s in samples for n in own)
        ]
        listed, rows = {_resolved(row.file) for row in self._table}, []
        samples = [s for s in samples if s.features or _resolved(s.file) not in listed]
        for sample in samples:
            if sample.key in unchanged and (old := self._rows.get(_resolved(sample.features))):
                sample = replace(sample, **{n: getattr(old, n) for own in empty for n in own})
            rows.append(replace(sample, annotations=None, mask=None))
        taken = {_resolved(path) for s in samples for path in (s.file, s.features) if path}
        kept = [s for s in self._table if taken.isdisjoint(map(_resolved, (s.file, s.features)))]
        write_manifest(self._folder / BAG_TABLE, [*kept, *rows])


def _resolved(path: Path | None) -> Path | None:
    return path and path.resolve()


def name_of(slide: Sample) -> str:
    """A stitched slide has no extension to lose."""
    file = slide.file
    return printable(file.name if slide.path == slide.slide and not file.exists() else file.stem)


def stamp_of(slide: WholeSlide, digest: str) -> str:
    """All that decides a slide's features, beside the embedding."""
    files = slide.tiles or next(slides_named([slide.sample.file])).files
    with named_failures("file"):
        stats = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns // 10**9) for f in files)
    return hashlib.sha256(ascii((digest, slide.sample.mpp, stats)).encode()).hexdigest()[:24]
