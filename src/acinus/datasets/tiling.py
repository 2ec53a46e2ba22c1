"""From a manifest that may hold slides and large images to one that holds only tiles."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, filterfalse
from pathlib import Path

import numpy as np

from acinus.datasets.faults import BAD_ANNOTATIONS, UNUSABLE
from acinus.datasets.manifest import Fault, Manifest, Sample, Square
from acinus.datasets.remembered import remembered
from acinus.datasets.slide_labels import UNMARKED, SlideTiles, TileRule, label_slide
from acinus.datasets.witness import reading
from acinus.errors import SlideError
from acinus.progress import Progress, silent
from acinus.slides.annotations.outlines import annotations_beside
from acinus.slides.formats import is_whole_slide
from acinus.slides.plain_image import image_size
from acinus.threads import in_order
from acinus.units import Mask
from acinus.wording import count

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
    faults, notes = list[Fault](), []
    for sample in manifest.sound:
        (slides if is_slide(sample) else images).append(sample)
    if or_unlabelled and not any(map(can_give_labels, slides)):
        slides += [sample for sample in images if not sample.square and not sample.label]
        images = [sample for sample in images if sample.square or sample.label]
        notes += ["No slide has annotations or a mask, so the tiles have no labels."] * bool(slides)
        unlabelled = True
    if not unlabelled:
        faults += map(nothing_marked, filterfalse(can_give_labels, slides))
        slides = list(filter(can_give_labels, slides))

    def work(sample: Sample) -> SlideTiles:
        make = partial(label_slide, sample, rule)
        return remembered(SlideTiles, sample, rule, out, make, lambda found: found.faults)

    found = []
    for sample, own in zip(slides, in_order(work, slides), strict=True):
        faults += [Fault(kind, sample, cause, serious) for kind, cause, serious in own.faults]
        wanted = [tile for tile in own.tiles if unlabelled or tile[2]]
        found.append(own.model_copy(update={"tiles": wanted}))
        progress("Cutting slides", len(found), len(slides))
    benign = [np.array([tile[2] == "benign" for tile in own.tiles], bool) for own in found]
    kept = _balanced(benign, 0 if unlabelled else rule.tiling.benign_ratio, seed)
    tiles = chain.from_iterable(map(_tiles, named_slides(slides), found, kept, strict=True))
    return manifest.changed([*images, *tiles], faults, notes)


def find_annotations(manifest: Manifest) -> Manifest:
    """Give each slide or unlabelled image without marks the annotation file beside it."""
    samples, faults = [], []
    for sample in manifest.samples:
        bare = not (sample.square or sample.annotations or sample.mask)
        bare = bare and (not sample.label or opens_as_slide(sample.file))
        beside = annotations_beside(sample.file) if bare else []
        if len(beside) > 1:
            cause = f"{beside[0].name} and {beside[1].name} both lie beside it: keep one"
            faults.append(Fault(BAD_ANNOTATIONS, sample, cause))
        samples.append(replace(sample, annotations=beside[0]) if beside else sample)
    return manifest.changed(samples, faults)


def basis_notes(samples: Sequence[Sample]) -> list[str]:
    if unmarked := sum(sample.basis == UNMARKED for sample in samples):
        return [
            "Slides were taken as exhaustively annotated: unmarked tissue gave "
            f"{count(unmarked, 'benign tile')}, with any cancer that was not outlined."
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
    note = f"Tiles were cut from {count(cut, 'large image')}. They stay together, and are scored."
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
    return opens_as_slide(sample.file)


def opens_as_slide(file: Path) -> bool:
    with reading(file):
        return is_whole_slide(file)


def can_give_labels(sample: Sample) -> bool:
    return bool(sample.known_benign or sample.annotations or sample.mask)


def nothing_marked(sample: Sample) -> Fault:
    cause = "has no annotations or mask; if it is benign, give it the gleason_score 0+0 in a table"
    return Fault(NOTHING_MARKED, sample, f"{sample.path} {cause}", serious=False)


def named_slides(slides: Sequence[Sample]) -> Iterator[Sample]:
    """A slide without an id goes by its file's name, and by its folder's if it has namesakes."""
    stems = Counter(slide.file.stem for slide in slides)
    for slide in slides:
        folder = f"{slide.file.parent.name}/" * (stems[slide.file.stem] > 1)
        yield replace(slide, slide=slide.slide or folder + slide.file.stem)


def _tiles(slide: Sample, found: SlideTiles, kept: Mask) -> Iterator[Sample]:
    slide = replace(slide, mpp=found.mpp, annotations=None, mask=None, exhaustive=None)
    for x, y, label, basis in compress(found.tiles, kept):
        yield replace(slide, square=Square(x, y, found.side_px), label=label, basis=basis)


def _balanced(benign: Sequence[Mask], ratio: float, seed: int) -> list[Mask]:
    """Which of each slide's tiles to keep, so that it gives about `ratio` benign for each other.

    A slide with benign tiles alone counts as an average one. Drawing both kinds from one slide
    keeps its stain from telling the class.
    """
    others = np.array([np.count_nonzero(~own) for own in benign])
    if not ratio or not others.any():
        return [np.ones_like(own) for own in benign]
    rng, turns = np.random.default_rng(seed), [np.full(len(own), -1.0) for own in benign]
    for own, turn, weight in zip(
        benign, turns, np.where(others, others, others[others > 0].mean()), strict=True
    ):
        turn[own] = (rng.permutation(own.sum()) + 0.5) / weight
    ranks = np.concatenate(turns).argsort(kind="stable").argsort()
    return np.split(
        ranks < round(others.sum() * (1 + ratio)), np.cumsum(list(map(len, turns)))[:-1]
    )
