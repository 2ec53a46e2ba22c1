"""`acinus check`: what a data set holds, and all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from acinus.datasets.contents import check_contents
from acinus.datasets.faults import BAD_ANNOTATIONS, check_files, check_repeats
from acinus.datasets.groups import grouping, groups_of
from acinus.datasets.images import Images
from acinus.datasets.layouts.table import COLUMNS, write_manifest
from acinus.datasets.manifest import Fault, Manifest
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.splits import assign_folds
from acinus.datasets.tiling import (
    can_give_labels,
    find_annotations,
    is_slide,
    nothing_marked,
)
from acinus.errors import AnnotationError
from acinus.models.patterns_part import Network
from acinus.progress import Progress, silent
from acinus.slides.annotations.outlines import UNNAMED, read_annotations, read_drawing
from acinus.slides.scale import HOW_TO_STATE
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
    manifest = find_annotations(manifest)
    manifest = manifest.changed(faults=_annotation_faults(manifest, class_map))
    manifest = manifest.changed(faults=_unmarked(manifest))
    tiles = Manifest(tuple(sample for sample in manifest.sound if not is_slide(sample)))
    tiles = check_contents(tiles, Images(Network(mpp=None)), progress)
    read = {sample.key: sample for sample in tiles.samples}
    manifest = manifest.changed((read.get(s.key, s) for s in manifest.samples), tiles.faults)
    manifest = manifest.changed(faults=_leaks(manifest), notes=[*_names(manifest), *_lacks(tiles)])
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


def _annotation_faults(manifest: Manifest, class_map: Mapping[str, str] | None) -> Iterator[Fault]:
    for sample in manifest.sound:
        try:
            if sample.annotations:
                read_annotations(sample.annotations, class_map)
        except AnnotationError as error:
            yield Fault(BAD_ANNOTATIONS, sample, str(error))


def _names(manifest: Manifest) -> Iterator[str]:
    """Only a few faults are shown, and `--map` needs the names in all of them."""
    names = Counter[str]()
    for fault in manifest.faults:
        if fault.kind == BAD_ANNOTATIONS and fault.sample.annotations:
            with suppress(AnnotationError):
                shapes = read_drawing(fault.sample.annotations).shapes
                names.update(next(iter(shape.names), UNNAMED) for shape in shapes)
    if names:
        listed = (f"{name!r} ({number:,})" for name, number in names.most_common())
        yield f"The shapes in the unusable annotations are named {some(listed, 30)}."


def _unmarked(manifest: Manifest) -> Iterator[Fault]:
    """Among outlined slides, one without outlines is easily believed to count as benign."""
    if any(sample.annotations for sample in manifest.samples):
        for sample in manifest.sound:
            if not can_give_labels(sample) and is_slide(sample):
                yield nothing_marked(sample)


def _leaks(manifest: Manifest) -> Iterator[Fault]:
    groups = groups_of(manifest.samples)
    for column in ("split", "fold"):
        places: dict[str, list[object]] = defaultdict(list)
        for sample, group in zip(manifest.samples, groups, strict=True):
            if (place := getattr(sample, column)) not in (None, *places[group]):
                places[group].append(place)
                if len(places[group]) == 2:
                    yield Fault("Leak", sample, f"{group} has the {column}s {some(places[group])}")


def _lacks(tiles: Manifest) -> Iterator[str]:
    if unlabelled := sum(not sample.label for sample in tiles.samples):
        yield f"There is no label for {count(unlabelled, 'image')}."
    if unscaled := sum(not sample.mpp and not sample.square for sample in tiles.samples):
        yield (
            f"There is no pixel size for {count(unscaled, 'image')}, which all recipes but "
            f"histovit need: {HOW_TO_STATE}."
        )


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
    for noun in ("annotations", "mask"):
        if marked := sum(bool(getattr(sample, noun)) for sample in samples):
            yield f"With {noun}", f"{marked:,}"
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
