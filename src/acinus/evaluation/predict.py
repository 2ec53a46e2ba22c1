"""Class probabilities for the tiles of a manifest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from acinus.datasets.images import Images
from acinus.datasets.layouts.table import cells_of
from acinus.datasets.manifest import Sample
from acinus.datasets.read import Data, read_manifest
from acinus.errors import SlideError, TableError
from acinus.models.classifier import Classifier
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.models.patterns_part import Network
from acinus.progress import Progress, silent
from acinus.slides.formats import is_whole_slide
from acinus.slides.scale import HOW_TO_STATE
from acinus.tables import check_replaceable, write_table
from acinus.units import Floats, Mask, Rgb
from acinus.wording import count

NOTABLE_UNFAMILIAR_SHARE = 0.25


@dataclass(frozen=True)
class Predictions:
    samples: Sequence[Sample]
    classes: Sequence[str]
    probabilities: Floats
    """Samples × classes; NaN in the rows that failed."""
    failures: Mapping[int, str]
    """Why an image could not be used, by its position in `samples`."""
    unfamiliar: Mask | None = None
    """Whether each image is unlike the model's training tissue. None where it has no such check."""

    @property
    def cautions(self) -> list[str]:
        """Where more images are unfamiliar than chance explains."""
        if self.unfamiliar is None or self.unfamiliar.mean() <= NOTABLE_UNFAMILIAR_SHARE:
            return []
        some = f"{self.unfamiliar.sum():,} of {count(len(self.samples), 'image')}"
        return [f"Unfamiliar tissue: the model learnt from nothing like {some}."]

    def write(self, path: str | Path) -> None:
        """A failed image keeps its row, with empty cells."""
        columns = [f"p_{name}" for name in self.classes]
        rows = list(map(cells_of, self.samples))
        for index, found in enumerate(self.probabilities):
            if index not in self.failures:
                rows[index]["prediction"] = self.classes[found.argmax()]
                rows[index].update(zip(columns, (f"{p:.7g}" for p in found), strict=True))
        place = ["x", "y", "side_px"] * any(sample.square for sample in self.samples)
        write_table(Path(path), ["path", "prediction", *columns, *place], rows)


def predict(
    data: Data,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    out: str | Path | None = None,
    mpp: float | None = None,
    progress: Progress = silent,
) -> Predictions:
    """Classify each tile of a manifest, and write `out`. `mpp` serves the rows that give none."""
    samples, model = read_manifest(data, mpp=mpp).samples, load_model(model)
    for sample in samples:
        if sample.square is None and sample.mpp is None and model.patterns.network.mpp:
            cause = f"there is no pixel size; {HOW_TO_STATE}"
            if is_whole_slide(sample.file):
                cause = "this is a whole slide; grade it, or cut it with acinus tiles first"
            raise TableError(f"{sample.origin}: {cause}.")
    if out:
        check_replaceable(Path(out), ["path", "prediction"], rb'(,p_[^,]*|,"p_.*")*(,x,y,side_px)?')
    predictions = classify_samples(samples, model.classifier, progress)
    if out:
        predictions.write(out)
    return predictions


def classify_samples(
    samples: Sequence[Sample],
    classifier: Classifier,
    progress: Progress = silent,
    images: Images | None = None,
) -> Predictions:
    """An image's probabilities are the mean over the windows that cover it."""
    images, classes = images or Images(classifier.network), classifier.classes

    def outputs(windows: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
        maps, distances = classifier.maps_and_distances(windows, stains, 1)
        return np.column_stack([maps[:, 0, 0], distances])

    found, failures = window_means(
        samples, images, outputs, classifier.batch_size, len(classes) + 1, progress
    )
    means, unfamiliar = found[:, :-1], found[:, -1] > 1 if classifier.spread else None
    return Predictions(samples, classes, means / means.sum(axis=1)[:, None], failures, unfamiliar)


def window_means(
    samples: Sequence[Sample],
    images: Images,
    network: Callable[[Sequence[Rgb], Sequence[Floats | None]], Floats],
    batch_size: int,
    width: int,
    progress: Progress = silent,
    dtype: type = np.float64,
    grid: Network | None = None,
) -> tuple[Floats, dict[int, str]]:
    """Each sample's mean output, or NaN and the cause where it cannot be read.

    `grid` gives the windows, where those are not the ones that `images` reads for.
    """
    failures, stains, loaded = {}, images.fit_stains(samples), images.stream(samples)

    def windows() -> Iterator[tuple[int, Rgb]]:
        for done, (index, found) in enumerate(loaded, 1):
            if isinstance(found, SlideError):
                failures[index] = str(found)
            else:
                yield from ((index, w) for w in covering_windows(found, grid or images.network))
            progress("Classifying", done, len(samples))

    sums: Floats = np.zeros((len(samples), width), dtype)
    counts, stream = np.zeros(len(samples)), windows()
    while batch := list(islice(stream, batch_size)):
        owners, pixels = zip(*batch, strict=True)
        found = network(pixels, [stains[owner] if stains else None for owner in owners])
        np.add.at(sums, list(owners), found)
        np.add.at(counts, list(owners), 1)
    sums /= np.where(counts, counts, np.nan)[:, None]
    return sums, dict(sorted(failures.items()))


def covering_windows(image: Rgb, network: Network) -> Iterator[Rgb]:
    """Evenly spread windows from edge to edge. A small image is mirrored, as in training."""
    size = network.window_px
    missing = [max(0, size - side) for side in image.shape[:2]]
    if any(missing):
        image = np.pad(image, [*((m // 2, m - m // 2) for m in missing), (0, 0)], "symmetric")
    tops, lefts = (
        np.linspace(0, side - size, 1 - (size - side) // network.stride_px).round().astype(int)
        for side in image.shape[:2]
    )
    return (image[top : top + size, left : left + size] for top in tops for left in lefts)
