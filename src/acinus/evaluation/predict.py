"""Class probabilities for the images of a manifest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from acinus.datasets.images import fit_stains, load_sample
from acinus.datasets.manifest import Sample, read_manifest, refuse_any
from acinus.errors import SlideError
from acinus.models.card import Network
from acinus.models.classifier import Classifier
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
from acinus.progress import Progress, silent
from acinus.slides.scale import HOW_TO_STATE, stated_mpp
from acinus.tables import check_replaceable, write_table
from acinus.units import Floats, Mpp, Rgb


@dataclass(frozen=True)
class Predictions:
    samples: Sequence[Sample]
    classes: Sequence[str]
    probabilities: Floats
    """Samples × classes; NaN in the rows that failed."""
    failures: dict[int, str]
    """Why an image could not be used, by its position in `samples`."""

    def write(self, path: str | Path) -> None:
        """A failed image keeps its row, with empty cells."""
        columns = [f"p_{name}" for name in self.classes]
        rows: list[dict[str, object]] = [{"path": sample.path} for sample in self.samples]
        for index, found in enumerate(self.probabilities):
            if index not in self.failures:
                rows[index]["prediction"] = self.classes[found.argmax()]
                rows[index].update(zip(columns, (f"{p:.7g}" for p in found), strict=True))
        write_table(Path(path), ["path", "prediction", *columns], rows)


def predict(
    data: str | Path,
    model: str | Path | Model = DEFAULT_MODEL,
    *,
    out: str | Path | None = None,
    mpp: float | None = None,
    progress: Progress = silent,
) -> Predictions:
    """Classify each image of a manifest, and write `out`. `mpp` serves the rows that give none."""
    samples = read_manifest(data, mpp=stated_mpp(mpp)).samples
    refuse_any((s for s in samples if s.mpp is None), f"there is no pixel size; {HOW_TO_STATE}")
    if out:
        check_replaceable(Path(out), ["path", "prediction"])
    predictions = classify_samples(samples, load_model(model).classifier, progress)
    if out:
        predictions.write(out)
    return predictions


def classify_samples(
    samples: Sequence[Sample], classifier: Classifier, progress: Progress = silent
) -> Predictions:
    """An image's probabilities are the mean over the windows that cover it."""
    network, failures = classifier.network, {}
    mpp = Mpp(network.mpp)
    stains = fit_stains(samples, mpp) if network.stain == "macenko" else None

    def windows() -> Iterator[tuple[int, Rgb]]:
        for index, sample in enumerate(samples):
            try:
                yield from ((index, w) for w in covering_windows(load_sample(sample, mpp), network))
            except SlideError as error:
                failures[index] = str(error)
            progress("Classifying", index + 1, len(samples))

    sums, stream = np.zeros((len(samples), len(classifier.classes))), windows()
    while batch := list(islice(stream, classifier.batch_size)):
        owners, pixels = zip(*batch, strict=True)
        found = classifier(pixels, [stains[owner] if stains else None for owner in owners])
        np.add.at(sums, list(owners), found)
    sums[list(failures)] = np.nan
    return Predictions(samples, classifier.classes, sums / sums.sum(axis=1)[:, None], failures)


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
