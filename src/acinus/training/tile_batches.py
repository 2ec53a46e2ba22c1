"""Drawing tiles, and making their batches beside the network's work."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.threads import THREADS
from acinus.training.augment import augment
from acinus.training.recipe import TileRecipe
from acinus.units import Floats, Ints, Rgb

UNKNOWN_SLIDE_TILES = 10
"""A tile without ids is weighed as one of a slide with this many."""
MAX_WORKERS = 12
BURST_PIXELS = 2**22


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


def burst_size(recipe: TileRecipe) -> int:
    """How many batches a CPU makes at once."""
    return max(1, BURST_PIXELS // recipe.schedule.batch_size // recipe.network.window_px**2)


class TileBatches(Dataset[list[Tensor]]):
    """Indexed by rows of (sample, seed), so that a batch is the same in whichever process."""

    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], images: Images, recipe: TileRecipe
    ) -> None:
        self.steps_per_epoch = -(-len(samples) // recipe.schedule.batch_size)
        self._samples, self._images, self._recipe = samples, images, recipe
        self._labels = np.array([classes.index(str(sample.label)) for sample in samples])
        stains = images.fit_stains(samples)
        self._stains = None if stains is None else np.array(stains)

    def __getitem__(self, draws: Ints) -> list[Tensor]:
        return self._batch(draws, map(self._view, draws))

    def stream(self, first_step: int, device: torch.device) -> Iterator[list[Tensor]]:
        """The rest of the run."""
        draws = islice(
            self._draws(first_step // self.steps_per_epoch), first_step % self.steps_per_epoch, None
        )
        workers = min(MAX_WORKERS, (os.cpu_count() or 1) - 1)
        if device.type == "cuda" and workers:
            yield from DataLoader(
                self,
                batch_size=None,
                sampler=draws,
                num_workers=workers,
                pin_memory=True,
                worker_init_fn=_one_thread,
            )
            return
        # The network uses every core, so loading beside it would only slow it. Its threads spin for
        # a while after each step, so the two take turns in bursts of several batches.
        with ThreadPoolExecutor(THREADS) as pool:
            while burst := list(islice(draws, burst_size(self._recipe))):
                parts = np.array_split(np.concatenate(burst), 2 * THREADS)
                made = list(pool.map(lambda part: list(map(self._view, part)), parts))
                views = chain.from_iterable(made)
                yield from (self._batch(step, islice(views, len(step))) for step in burst)

    def _draws(self, first_epoch: int) -> Iterator[Ints]:
        schedule, balance = self._recipe.schedule, self._recipe.balance
        chances, shape = (
            draw_chances(self._samples, balance),
            (self.steps_per_epoch, schedule.batch_size),
        )
        for epoch in range(first_epoch, schedule.epochs):
            rng = np.random.default_rng([schedule.seed, epoch])
            if balance:
                drawn = rng.choice(len(chances), shape, p=chances)
            else:
                drawn = np.resize(rng.permutation(len(chances)), shape)
            yield from np.stack([drawn, rng.integers(2**62, size=shape)], axis=2)

    def _view(self, draw: Ints) -> Rgb:
        image, size = self._images.load(self._samples[draw[0]]), self._images.network.window_px
        return augment(image, size, self._recipe.augmentation, np.random.default_rng(draw[1]))

    def _batch(self, draws: Ints, views: Iterable[Rgb]) -> list[Tensor]:
        """Labels, pixels and, under Macenko, stain matrices."""
        stains = [] if self._stains is None else [self._stains[draws[:, 0]]]
        return list(
            map(torch.from_numpy, [self._labels[draws[:, 0]], np.stack(list(views)), *stains])
        )


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
