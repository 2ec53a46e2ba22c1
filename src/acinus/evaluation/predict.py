"""Class probabilities for the tiles of a manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acinus.datasets.images import Images
from acinus.datasets.layouts.table import cells_of
from acinus.datasets.manifest import Sample
from acinus.datasets.read import Data, read_manifest
from acinus.errors import TableError
from acinus.evaluation.windows import window_means
from acinus.models.classifier import Classifier
from acinus.models.folder import DEFAULT_MODEL, Model, load_model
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
