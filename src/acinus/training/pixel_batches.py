"""Making batches of augmented tiles beside the network's work."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, islice

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from acinus.datasets.images import Images
from acinus.threads import CORES, THREADS
from acinus.training.recipe import NetworkRecipe
from acinus.training.step import Batch, Task
from acinus.units import Floats, Ints, Rgb

MAX_WORKERS = 12
BURST_PIXELS = 2**22


def burst_size(recipe: NetworkRecipe) -> int:
    """How many batches a CPU makes at once."""
    return max(1, BURST_PIXELS // recipe.schedule.batch_size // recipe.network.window_px**2)


class PixelBatches(Dataset[list[Tensor]], ABC):
    """Indexed by rows of (sample, ..., seed), so that a batch is the same in whichever process."""

    def __init__(
        self,
        images: Images,
        recipe: NetworkRecipe,
        epoch_size: int,
        stains: Sequence[Floats] | None,
    ) -> None:
        self.per_epoch = -(-epoch_size // recipe.schedule.batch_size)
        self._images, self._recipe = images, recipe
        self._stains = None if stains is None else np.array(stains)

    def __getitem__(self, draws: Ints) -> list[Tensor]:
        return self._batch(draws, map(self._view, draws))

    def draws(self, rng: np.random.Generator, batches: int) -> Ints:
        shape = batches, self._recipe.schedule.batch_size
        return np.stack([*self._choose(rng, shape), rng.integers(2**62, size=shape)], axis=2)

    def stream(self, draws: Iterator[Ints], device: torch.device) -> Iterator[list[Tensor]]:
        cores = CORES // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = max(0, min(MAX_WORKERS, cores - 1))
        if device.type == "cuda" and workers:
            yield from DataLoader(
                self,
                batch_size=None,
                sampler=draws,
                num_workers=workers,
                pin_memory=True,
                # Only forked workers share the kept tiles, and do not run the user's script again.
                multiprocessing_context="fork" if sys.platform == "linux" else None,
                worker_init_fn=_one_thread,
            )
            return
        # The network uses every core, so loading beside it would only slow it. Its threads spin for
        # a while after each step, so the two take turns in bursts of several batches.
        with ThreadPoolExecutor(THREADS) as pool:
            for burst in batched(draws, burst_size(self._recipe), strict=False):
                parts = np.array_split(np.concatenate(burst), 2 * THREADS)
                made = list(pool.map(lambda part: list(map(self._view, part)), parts))
                views = chain.from_iterable(made)
                yield from (self._batch(step, islice(views, len(step))) for step in burst)

    @abstractmethod
    def _choose(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Ints]:
        """An epoch's samples as steps × batch, and whatever else a view needs to know."""

    @abstractmethod
    def _view(self, draw: Ints) -> tuple[Ints | Floats, Rgb]:
        """The target and the pixels."""

    def _owners(self, indices: Ints) -> Ints:
        """The rows of these samples' stains."""
        return indices

    def _batch(self, draws: Ints, views: Iterable[tuple[Ints | Floats, Rgb]]) -> list[Tensor]:
        """Targets, pixels and, under Macenko, stain matrices."""
        stains = [] if self._stains is None else [self._stains[self._owners(draws[:, 0])]]
        return list(map(torch.from_numpy, [*map(np.stack, zip(*views, strict=True)), *stains]))


class PixelTask(Task):
    def __init__(self, batches: PixelBatches) -> None:
        self._batches, self.batches_per_epoch = batches, batches.per_epoch

    def draws(self, rng: np.random.Generator, batches: int) -> Ints:
        return self._batches.draws(rng, batches)

    def batches(self, draws: Iterator[Ints]) -> Generator[Batch]:
        yield from self._batches.stream(draws, next(self.network.parameters()).device)


def _one_thread(worker: int) -> None:
    cv2.setNumThreads(0)
