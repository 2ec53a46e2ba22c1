"""`acinus check`: what a data set holds, and all that is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from acinus.datasets.contents import check_contents
from acinus.datasets.faults import check_files, check_repeats
from acinus.datasets.groups import grouping, groups_of
from acinus.datasets.images import Images
from acinus.datasets.layouts.table import COLUMNS, write_manifest
from acinus.datasets.manifest import Manifest
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.splits import assign_folds
from acinus.datasets.tiling import is_slide
from acinus.models.card import Network
from acinus.progress import Progress, silent
from acinus.tables import check_replaceable, write_table
from acinus.wording import count, some

MANIFEST_FILE, FAULTS_FILE = "manifest.csv", "faults.csv"
_FAULT_COLUMNS = ("kind", "serious", "path", "where", "cause")


def check_data(
    data: Data,
    out: str | Path | None = None,
    *,
    folds: int | None = None,
    seed: int = 0,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Manifest:
    """Read the data and every tile of it. Faulty samples stay, beside their faults."""
    if out:
        check_replaceable(Path(out, MANIFEST_FILE), COLUMNS)
        check_replaceable(Path(out, FAULTS_FILE), _FAULT_COLUMNS)
    manifest = check_files(check_repeats(read_manifest(data, mpp=mpp, class_map=class_map)))
    tiles = Manifest(tuple(sample for sample in manifest.sound if not is_slide(sample)))
    tiles = check_contents(tiles, Images(Network(mpp=None)), progress)
    read = {sample.key: sample for sample in tiles.samples}
    manifest = manifest.changed((read.get(s.key, s) for s in manifest.samples), tiles.faults)
    if folds is not None:
        manifest = manifest.changed(assign_folds(manifest.samples, folds, seed))
    if out:
        write_manifest(Path(out, MANIFEST_FILE), manifest.samples)
        rows = (
            (f.kind, f.serious, f.sample.path, f.sample.origin, f.cause) for f in manifest.faults
        )
        faults = (dict(zip(_FAULT_COLUMNS, row, strict=True)) for row in rows)
        write_table(Path(out, FAULTS_FILE), _FAULT_COLUMNS, faults)
    return manifest


def describe(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Topics and their counts, for people to read."""
    samples = manifest.samples
    distinct = {noun: {getattr(s, noun) for s in samples} - {None} for noun in ("slide", "patient")}
    sizes = [count(len(samples), "sample"), *(count(len(v), k) for k, v in distinct.items() if v)]
    yield "Layout", manifest.layout
    yield "Holds", ", ".join(sizes)
    yield "Groups", f"{len(set(groups_of(samples))):,}; {grouping(samples)}"
    topics = {"label": "Labels", "split": "Split", "fold": "Folds", "centre": "Centres"}
    for column, topic in topics.items():
        yield from _tally(topic, [getattr(sample, column) for sample in samples])
    grades = {sample.slide or sample.file: sample.grade_group for sample in samples}
    yield from _tally("Slides by grade group", list(grades.values()))
    if candidates := [sample for sample in samples if sample.cribriform is not None]:
        positive = sum(bool(sample.cribriform) for sample in candidates)
        slides = count(len({sample.slide for sample in candidates}), "slide")
        yield (
            "Cribriform",
            f"{count(len(candidates), 'candidate')} in {slides}, {positive:,} positive",
        )


def _tally(topic: str, values: list[object]) -> Iterator[tuple[str, str]]:
    counts = Counter("none" if value is None else str(value) for value in values)
    if set(counts) != {"none"}:
        yield topic, some((f"{name}: {n:,}" for name, n in sorted(counts.items())), 30)
