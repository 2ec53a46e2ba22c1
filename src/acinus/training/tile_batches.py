"""Drawing labelled tiles."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.training.augment import augment, joined
from acinus.training.palettes import palette_of
from acinus.training.pixel_batches import PixelBatches
from acinus.training.recipe import Mixing, TileRecipe
from acinus.units import Floats, Ints, Rgb

LEAST_SLIDE_TILES = 10
"""A smaller slide, and a tile without ids, is weighed as if it had this many. Otherwise a lone tile
with a wrong label would be drawn several times as often as any other."""
PALETTES = 256


def draw_chances(samples: Sequence[Sample], balance: float) -> Floats:
    """Lift rare classes, and keep a few large slides from standing for a whole class."""
    labels = np.array([sample.label for sample in samples])
    sources = [(sample.label, sample.slide or sample.patient) for sample in samples]
    tiles_from = Counter(sources)
    sizes = [tiles_from[source] if source[1] else 0 for source in sources]
    chances = np.maximum(sizes, LEAST_SLIDE_TILES, dtype=float) ** -balance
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
        self._mixing = recipe.mixing if recipe.classes == "prostate" else Mixing()
        self._benign = np.flatnonzero([sample.label == "benign" for sample in samples])
        self._palettes: list[Floats] = []
        if self._mixing.colours and self._stains is None:  # Macenko undoes a tile's own stain alone
            rng = np.random.default_rng(recipe.schedule.seed)
            lenders = rng.choice(len(samples), PALETTES, p=self._chances).tolist()
            self._palettes = [palette_of(images.load(samples[index])) for index in lenders]

    def _choose(self, rng: Generator, shape: tuple[int, int]) -> list[Ints]:
        if self._chances is None:
            return [np.resize(rng.permutation(len(self._samples)), shape)]
        return [rng.choice(len(self._samples), shape, p=self._chances)]

    def _view(self, draw: Ints) -> tuple[Ints, Rgb]:
        rng, chance = np.random.default_rng(draw[-1]), self._mixing.benign
        view = self._augmented(int(draw[0]), rng)
        if chance and len(self._benign) and rng.random() < chance:
            view = joined(view, self._augmented(int(rng.choice(self._benign)), rng), rng)
        return self._labels[draw[0]], view

    def _augmented(self, index: int, rng: Generator) -> Rgb:
        image, size = self._images.load(self._samples[index]), self._images.network.window_px
        borrows = self._palettes and rng.random() < self._mixing.colours
        palette = self._palettes[rng.integers(PALETTES)] if borrows else None
        return augment(image, size, self._augmentation, rng, palette)
