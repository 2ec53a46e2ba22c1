"""Tiles of pattern 4, each labelled as cribriform or not."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from acinus.clinical.patterns import CLASSES as PATTERN_CLASSES
from acinus.clinical.patterns import CRIBRIFORM, STROMA, names_cribriform
from acinus.datasets.contents import check_contents
from acinus.datasets.faults import CONFLICT, check_files, check_repeats
from acinus.datasets.images import Images
from acinus.datasets.label_maps import LabelMap
from acinus.datasets.manifest import Fault, Key, Manifest, Sample
from acinus.datasets.mask_tiles import MaskRule, cut_masks
from acinus.datasets.pixel_labels import Labels, MaskTile, marked_classes
from acinus.datasets.tiling import find_annotations, is_slide
from acinus.errors import TableError
from acinus.models.features import Embedding
from acinus.models.patterns_part import Network
from acinus.progress import Progress
from acinus.wording import count

CLASSES = ("not_cribriform", CRIBRIFORM)
PATTERN_4 = {"gleason4": 1, CRIBRIFORM: 1}
MAX_SIZE_RATIO = 1.25
_NEGATIVE = re.compile(r"no[nt]?[\W_]*cribriform", re.IGNORECASE)


def images_for(embedding: Embedding) -> Images:
    size, mpp = embedding.encoder.input_px, embedding.read_mpp
    return Images(Network(mpp=mpp, window_px=size, stride_px=size, stain=embedding.stain))


def cribriform_tiles(
    manifest: Manifest,
    embedding: Embedding,
    min_share: float,
    class_map: Mapping[str, str],
    out: Path | None,
    progress: Progress,
) -> tuple[Manifest, dict[Key, list[MaskTile]]]:
    """The images and slides that give tiles, with every fault; and the labelled tiles of each."""
    images, candidates = images_for(embedding), _candidates(find_annotations(manifest))
    bare = [s for s in candidates.samples if not (s.mask or s.annotations)]
    marked = candidates.changed(s for s in candidates.samples if s.mask or s.annotations)
    rule = MaskRule(network=images.network, exhaustive=False, class_map=dict(class_map))
    found, cut = cut_masks(marked, images, rule, out, progress)
    if bare:
        own = check_files(check_repeats(replace(candidates, samples=tuple(bare), faults=())))
        own = check_contents(own, images, progress)
        note = f"Taken as pattern 4 throughout, for lack of a mask: {count(len(bare), 'tile')}."
        found = found.changed([*found.samples, *own.samples], own.faults, [note])
        whole = Labels.of(LabelMap(np.zeros((1, 1), np.uint8), ("gleason4",)))
        for sample in own.sound:
            area = images.load(sample).size / 3 / images.network.window_px**2
            cut[sample.key] = [MaskTile(sample, whole, area)]

    tiles, faults = {}, []
    for sample in found.samples:
        own_tiles = cut.get(sample.key, [])
        if any(abs(np.log(tile.windows)) > 2 * np.log(MAX_SIZE_RATIO) for tile in own_tiles):
            side = embedding.tile_px * embedding.mpp
            cause = (
                f"it is {own_tiles[0].windows ** 0.5 * side:.0f} µm across, and the model's tiles "
                f"are {side:.0f}; a new model's are set by tile_px and mpp"
            )
            faults.append(Fault("Another size", sample, cause))
        elif sample.cribriform is False and CRIBRIFORM in marked_classes(own_tiles):
            faults.append(Fault(CONFLICT, sample, "it is not cribriform, and some is marked in it"))
        elif labelled := _labelled(sample, own_tiles, min_share):
            tiles[sample.key] = labelled
        elif sample.cribriform or (marked_classes(own_tiles) - {STROMA, *PATTERN_CLASSES}):
            faults.append(Fault("No tile of known pattern 4", sample, sample.path, serious=False))
    samples = [
        replace(s, stratum=min(str(tile.sample.label) for tile in tiles[s.key]))
        for s in found.samples
        if s.key in tiles
    ]
    return found.changed(samples, faults), tiles


def _candidates(manifest: Manifest) -> Manifest:
    """Images that are known to be cribriform or not, and slides with something marked."""
    by_label = any(names_cribriform(sample.label or "") for sample in manifest.samples)
    samples, faults, others = [], list(manifest.faults), 0
    for sample in manifest.samples:
        label = sample.label or ""
        if names_cribriform(label):
            sample = replace(sample, label="gleason4", cribriform=True)
        elif _NEGATIVE.fullmatch(label) or (
            by_label and label == "gleason4" and not sample.cribriform
        ):
            sample = replace(sample, label="gleason4", cribriform=False)
        marked = sample.annotations or sample.mask
        if sample.square or is_slide(sample):  # a flag is then about the whole slide
            samples += [sample] * bool(marked and not sample.square and not sample.known_benign)
        elif sample.label in (None, "gleason4") and sample.cribriform is not None:
            samples.append(sample)
        elif sample.cribriform:
            samples.append(sample)
            faults.append(Fault(CONFLICT, sample, f"it is cribriform, and labelled {label}"))
        else:
            others += 1
    if not samples:
        raise TableError(
            f"{manifest.name} says nothing of cribriform glands. Give tiles a cribriform column, "
            "or outline them in slides under that name."
        )
    keys = {sample.key for sample in samples}
    own = tuple(fault for fault in faults if fault.sample.key in keys)
    note = f"Not used: {count(others, 'image')} not of pattern 4, or with no word on cribriform."
    return replace(manifest, samples=tuple(samples), faults=own).changed(
        notes=[note] * bool(others)
    )


def _labelled(source: Sample, tiles: list[MaskTile], min_share: float) -> list[MaskTile]:
    """By the image's flag, else by the outlines. A tile that they only graze is left out."""
    outlined = any(tile.labels.shares.get(CRIBRIFORM) for tile in tiles)
    found = []
    for tile in tiles:
        own, other = (tile.labels.shares.get(name, 0) for name in (CRIBRIFORM, "gleason4"))
        flag = source.cribriform
        if tile.sample.square or flag is None:
            unsure = 0 < own < min(min_share, other) or (flag and not outlined)
            flag = None if unsure or own + other < min_share else own > 0
        if flag is not None and own + other > 0:
            found.append(replace(tile, sample=replace(tile.sample, label=CLASSES[flag])))
    return found
