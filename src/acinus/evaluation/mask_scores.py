"""A U-Net's maps beside the labels, pixel by pixel. It is run as in grading, cell by cell."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

import numpy as np

from acinus.clinical.patterns import CANCER, CANCERS, FINER, STROMA
from acinus.datasets.contents import first_reading
from acinus.datasets.faults import settle
from acinus.datasets.images import Images
from acinus.datasets.label_maps import UNKNOWN
from acinus.datasets.manifest import Key, Manifest, Sample
from acinus.datasets.mask_tiles import MaskRule, cut_masks
from acinus.datasets.pixel_labels import MaskTile, codes_of, in_order_of_grade, marked_classes
from acinus.errors import DataError, ModelError, SlideError
from acinus.evaluation.choices import Choices
from acinus.evaluation.scales import Scale
from acinus.evaluation.scored import Scored
from acinus.evaluation.unseen import unseen_by
from acinus.models.classifier import Classifier
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.slides.pixels import resize
from acinus.units import Bytes, Floats, Rgb
from acinus.wording import some

MOST_PICTURES = 12
PICTURE_PX = 192
_TINTS = {"gleason3": (250, 228, 50), "gleason4": (222, 96, 0), "gleason5": (10, 50, 170)}
_OTHER_TINTS = ((0, 158, 115), (213, 40, 40), (86, 180, 233), (120, 60, 160), (230, 159, 0))


def score_masks(
    model: Model, manifest: Manifest, choices: Choices, progress: Progress
) -> tuple[Scored, Manifest]:
    network = model.patterns.network
    if not network.decoder:
        raise ModelError(f"{model.card.about.name} classifies tiles, and draws no masks.")
    images = Images(network)
    rule = MaskRule(
        network=network, exhaustive=choices.exhaustive, class_map=dict(choices.class_map)
    )
    manifest, tiles = cut_masks(manifest, images, rule, None, progress)
    manifest = settle(manifest, choices.skip_faulty)
    manifest = unseen_by(manifest, model, choices)
    marked = marked_classes(tile for sample in manifest.samples for tile in tiles[sample.key])
    classes = shared_classes(marked, model.patterns.classes)
    if "benign" in classes and not marked & {"benign", STROMA}:
        raise DataError(
            "The labels mark no benign tissue, so no false alarm could count. If all cancer is "
            "marked, --exhaustive takes the rest as benign."
        )
    return scored_masks(
        model.classifier, images, manifest.samples, tiles, classes, progress
    ), manifest


def shared_classes(marked: set[str], learnt: Sequence[str]) -> tuple[str, ...]:
    """No finer than both the labels and the model are."""
    both, either = marked & set(learnt), marked | set(learnt)
    names = {name if name in both else FINER.get(name, name) for name in either}
    if CANCER in either:
        names = {CANCER if name in CANCERS else name for name in names}
    known = {STROMA, "benign", *CANCERS} if "benign" in learnt else {CANCER} & names
    if strangers := names - set(learnt) - known:
        raise DataError(
            f"The model knows {some(learnt)}, and the masks also hold {some(sorted(strangers))}: "
            "give each a class with --map, or ignore."
        )
    return in_order_of_grade(names)


def scored_masks(
    classifier: Classifier,
    images: Images,
    samples: Sequence[Sample],
    tiles: Mapping[Key, Sequence[MaskTile]],
    classes: tuple[str, ...],
    progress: Progress = silent,
) -> Scored:
    """One row for each slide or image in `samples`."""
    size, stride = len(classes), classifier.network.stride_px
    channels = codes_of(classifier.classes, classes)
    onto = np.eye(size, dtype=np.float32)[[channels[name] for name in classifier.classes]]
    pixels, errors = np.zeros((len(samples), size * size)), np.zeros(len(samples))
    worst: dict[int, tuple[float, Rgb]] = {}
    stream = _cells(images, [tiles[sample.key] for sample in samples], classes, progress)
    for batch in batched(stream, classifier.batch_size, strict=False):
        _, windows, stains, _ = zip(*batch, strict=True)
        maps = classifier.maps(windows, stains, stride) @ onto
        for (row, window, _, labels), found in zip(batch, maps, strict=True):
            known, calls = labels != UNKNOWN, found.argmax(axis=2)
            truth, given = labels[known].astype(int), found[known]
            pixels[row] += np.bincount(truth * size + calls[known], minlength=size * size)
            hits = given[np.arange(len(truth)), truth].sum(dtype=float)
            errors[row] += (np.square(given).sum(dtype=float) - 2 * hits + len(truth)) / size
            wrong = float(np.count_nonzero(truth != calls[known]))
            least = min(own for own, _ in worst.values()) if len(worst) >= MOST_PICTURES else 0
            if wrong > max(least, worst.get(row, (0,))[0]):
                worst[row] = (
                    wrong,
                    _picture(window, labels, np.where(known, calls, UNKNOWN), classes),
                )
                worst = dict(sorted(worst.items(), key=lambda item: -item[1][0])[:MOST_PICTURES])
    cells = pixels.reshape(-1, size, size)
    tallies = {f"pixels_{i}_{j}": cells[:, i, j] for i, j in np.ndindex(size, size)}
    return Scored(
        samples,
        Scale("ordered", classes),
        cells.sum(axis=2).argmax(axis=1),
        cells.sum(axis=1).argmax(axis=1),
        tallies=tallies | {"squared_error": errors},
        pictures={row: picture for row, (_, picture) in worst.items()},
    )


def _cells(
    images: Images, owned: Sequence[Sequence[MaskTile]], classes: Sequence[str], progress: Progress
) -> Iterator[tuple[int, Rgb, Floats | None, Bytes]]:
    """Each cell's sample, window, stain matrix and labels."""
    network = images.network
    side, stride, halo = network.window_px, network.stride_px, network.halo_px
    every = [(row, tile) for row, own in enumerate(owned) for tile in own]
    samples = [tile.sample for _, tile in every]
    stains = images.fit_stains(samples)
    for done, (index, image) in enumerate(first_reading(images, samples), 1):
        row, tile = every[index]
        if isinstance(image, SlideError):
            raise DataError(f"{tile.sample.origin}: {image}")
        labels = tile.labels.values(codes_of(tile.labels.shares, classes), image.shape)
        if tile.sample.square and len(image) == side:
            labels = labels[halo : halo + stride, halo : halo + stride]
        else:  # an image has no surroundings, so it is mirrored
            rest = [-length % stride for length in labels.shape]
            labels = np.pad(labels, [(0, own) for own in rest], constant_values=UNKNOWN)
            image = np.pad(image, [*((halo, halo + own) for own in rest), (0, 0)], "symmetric")
        for top, left in (
            np.mgrid[: len(labels) : stride, : labels.shape[1] : stride].reshape(2, -1).T
        ):
            own = labels[top : top + stride, left : left + stride]
            if (own != UNKNOWN).any():
                window = image[top : top + side, left : left + side]
                yield row, window, stains[index] if stains else None, own
        progress("Segmenting", done, len(every))


def _picture(window: Rgb, labels: Bytes, calls: Bytes, classes: Sequence[str]) -> Rgb:
    halo = (len(window) - len(labels)) // 2
    tissue = window[halo : halo + len(labels), halo : halo + len(labels)]
    panels = [tissue]
    for values in (labels, calls):
        panels.append(tissue.copy())
        for code, name in enumerate(classes):
            if FINER.get(name, name) != "benign":
                tint = np.array(_TINTS.get(name, _OTHER_TINTS[code % len(_OTHER_TINTS)]))
                panels[-1][values == code] = 0.45 * tissue[values == code] + 0.55 * tint
    return np.hstack([resize(np.ascontiguousarray(own), PICTURE_PX, PICTURE_PX) for own in panels])
