"""Drawing labelled tiles."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.training.augment import augment
from acinus.training.pixel_batches import PixelBatches
from acinus.training.recipe import TileRecipe
from acinus.units import Floats, Ints, Rgb

UNKNOWN_SLIDE_TILES = 10
"""A tile without ids is weighed as one of a slide with this many."""


def draw_chances(samples: Sequence[Sample], balance: float) -> Floats:
    """Lift rare classes, and keep a few large slides from standing for a whole class."""
    labels = np.array([sample.label for sample in samples])
    sources = [(sample.label, sample.slide or sample.patient) for sample in samples]
    tiles_from = Counter(sources)
    sizes = [tiles_from[source] if source[1] else UNKNOWN_SLIDE_TILES for source in sources]
    chances = np.array(sizes, float) ** -balance
    for label in set(labels):
        members = labels == label
        chances[members] *= members.sum() ** (1 - balance) / chances[members].sum()
    return chances / chances.sum()


class TileBatches(PixelBatches):
    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], images: Images, recipe: TileRecipe
    ) -> None:
        super().__init__(images, recipe, len(samples), images.fit_stains(samples))
        self._samples, self._augmentation = samples, recipe.augmentation
        self._labels = np.array([classes.index(str(sample.label)) for sample in samples])
        self._chances = draw_chances(samples, recipe.balance) if recipe.balance else None

    def _choose(self, rng: Generator, shape: tuple[int, int]) -> list[Ints]:
        if self._chances is None:
            return [np.resize(rng.permutation(len(self._samples)), shape)]
        return [rng.choice(len(self._samples), shape, p=self._chances)]

    def _view(self, draw: Ints) -> tuple[Ints, Rgb]:
        image, size = self._images.load(self._samples[draw[0]]), self._images.network.window_px
        rng = np.random.default_rng(draw[-1])
        return self._labels[draw[0]], augment(image, size, self._augmentation, rng)
