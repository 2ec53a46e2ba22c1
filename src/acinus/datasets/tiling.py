"""From a manifest that may hold slides and large images to one that holds only tiles."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import numpy as np

from acinus.datasets.faults import BAD_ANNOTATIONS, UNUSABLE
from acinus.datasets.manifest import Fault, Manifest, Sample, Square
from acinus.datasets.slide_labels import UNMARKED, SlideTiles, TileRule, label_slide
from acinus.errors import SlideError
from acinus.files import write_text
from acinus.progress import Progress, silent
from acinus.slides.annotations.outlines import annotations_beside
from acinus.slides.formats import is_whole_slide
from acinus.slides.plain_image import image_size
from acinus.threads import in_order
from acinus.version import __version__
from acinus.wording import count

WORK_FOLDER = ".slides"
NOTHING_MARKED = "Nothing marked, so no tiles"


def cut_slides(
    manifest: Manifest,
    rule: TileRule,
    *,
    unlabelled: bool = False,
    or_unlabelled: bool = False,
    seed: int = 0,
    out: Path | None = None,
    progress: Progress = silent,
) -> Manifest:
    """Replace each slide by its labelled tiles, or with `unlabelled` by all of them.

    `or_unlabelled` does the latter where no slide could give a label.
    Each slide's result is kept under `out`, so that a rerun does only what is left or changed.
    """
    manifest = find_annotations(manifest)
    slides: list[Sample] = []
    images: list[Sample] = []
    faults, notes = [], []
    for sample in manifest.sound:
        (slides if is_slide(sample) else images).append(sample)
    if or_unlabelled and not any(map(_can_give_labels, slides)):
        slides += [sample for sample in images if not sample.square and not sample.label]
        images = [sample for sample in images if sample.square or sample.label]
        notes += ["No slide has annotations or a mask, so the tiles have no labels."] * bool(slides)
        unlabelled = True
    if not unlabelled:
        for sample in filterfalse(_can_give_labels, slides):
            cause = f"{sample.path} has no annotations or mask, and is not known to be benign"
            faults.append(Fault(NOTHING_MARKED, sample, cause, serious=False))
        slides = list(filter(_can_give_labels, slides))

    def work(sample: Sample) -> SlideTiles:
        return _remembered(sample, rule, out / WORK_FOLDER) if out else label_slide(sample, rule)

    stems = Counter(sample.file.stem for sample in slides)
    by_slide = []
    for done, (sample, found) in enumerate(zip(slides, in_order(work, slides), strict=True), 1):
        faults += [Fault(kind, sample, cause, serious) for kind, cause, serious in found.faults]
        name = sample.file.stem
        name = sample.slide or (name if stems[name] == 1 else f"{sample.file.parent.name}/{name}")
        by_slide.append([tile for tile in _tiles(sample, name, found) if unlabelled or tile.label])
        progress("Cutting slides", done, len(slides))
    tiles = _balanced(by_slide, 0 if unlabelled else rule.tiling.benign_ratio, seed)
    return manifest.changed([*images, *tiles], faults, notes)


def find_annotations(manifest: Manifest) -> Manifest:
    """Give each sample that has no label or marks the annotation file beside it."""
    samples, faults = [], []
    for sample in manifest.samples:
        bare = not (sample.square or sample.annotations or sample.mask or sample.label)
        beside = annotations_beside(sample.file) if bare else []
        if len(beside) > 1:
            cause = f"{beside[0].name} and {beside[1].name} both lie beside it: keep one"
            faults.append(Fault(BAD_ANNOTATIONS, sample, cause))
        samples.append(replace(sample, annotations=beside[0]) if beside else sample)
    return manifest.changed(samples, faults)


def basis_notes(samples: Sequence[Sample]) -> list[str]:
    if unmarked := sum(sample.basis == UNMARKED for sample in samples):
        return [
            f"Slides were taken as exhaustively annotated: {count(unmarked, 'benign tile')} "
            "are unmarked tissue, so any cancer that was not outlined is among them."
        ]
    return []


def cut_images(manifest: Manifest, cut_px: int) -> Manifest:
    """Replace each large image by squares that carry its label."""
    samples, faults, cut = [], [], 0
    for sample in manifest.sound:
        try:
            squares = [] if sample.square else squares_in(*image_size(sample.file), cut_px)
        except SlideError as error:
            faults.append(Fault(UNUSABLE, sample, str(error)))
            continue
        samples += [replace(sample, square=square) for square in squares] or [sample]
        cut += bool(squares)
    note = f"{count(cut, 'large image')} were cut into tiles, which stay together and are scored."
    return manifest.changed(samples, faults, [note] if cut else [])


def squares_in(width: int, height: int, cut_px: int) -> list[Square]:
    """As many equal squares of at least `cut_px` as fit, evenly spread; none if that is one."""
    across, down = max(1, width // cut_px), max(1, height // cut_px)
    side = min(width // across, height // down)
    lefts = np.linspace(0, width - side, across).round().astype(int).tolist()
    tops = np.linspace(0, height - side, down).round().astype(int).tolist()
    return [Square(x, y, side) for y in tops for x in lefts] if across * down > 1 else []


def is_slide(sample: Sample) -> bool:
    if sample.square:
        return False
    if sample.annotations or (not sample.label and (sample.mask or sample.grade_group is not None)):
        return True
    return is_whole_slide(sample.file)


def _can_give_labels(sample: Sample) -> bool:
    benign = sample.label == "benign" if sample.label else sample.grade_group == 0
    return bool(benign or sample.annotations or sample.mask)


def _remembered(sample: Sample, rule: TileRule, folder: Path) -> SlideTiles:
    files = [file.stat() for file in (sample.file, sample.annotations, sample.mask) if file]
    stamps = [(file.st_size, file.st_mtime_ns) for file in files]
    facts = ascii((__version__, replace(sample, origin=""), rule, stamps))
    store = folder / f"{hashlib.sha256(facts.encode()).hexdigest()[:24]}.json"
    with suppress(OSError, ValueError):
        return SlideTiles.model_validate_json(store.read_bytes())
    found = label_slide(sample, rule)
    if not found.faults:
        write_text(store, found.model_dump_json())
    return found


def _tiles(slide: Sample, name: str, found: SlideTiles) -> Iterator[Sample]:
    slide = replace(slide, slide=name, mpp=found.mpp, annotations=None, mask=None, exhaustive=None)
    for x, y, label, basis in found.tiles:
        yield replace(slide, square=Square(x, y, found.side_px), label=label, basis=basis)


def _balanced(by_slide: Sequence[Sequence[Sample]], ratio: float, seed: int) -> list[Sample]:
    """Thin the benign tiles, so that each slide gives about `ratio` for each of its others.

    A slide with benign tiles alone counts as an average one. Drawing both kinds from one slide
    keeps its stain from telling the class.
    """
    tiles = [tile for slide in by_slide for tile in slide]
    others = Counter(tile.file for tile in tiles if tile.label != "benign")
    if not ratio or not others:
        return tiles
    rng, turns = np.random.default_rng(seed), []
    for slide in filter(None, by_slide):
        benign = np.array([tile.label == "benign" for tile in slide])
        turn = np.full(len(slide), -1.0)
        weight = others[slide[0].file] or others.total() / len(others)
        turn[benign] = (rng.permutation(benign.sum()) + 0.5) / weight
        turns.append(turn)
    kept = np.argsort(np.concatenate(turns), kind="stable")[: round(others.total() * (1 + ratio))]
    return [tiles[index] for index in np.sort(kept)]
