"""What the shared loop needs to train a tile classifier."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from acinus.datasets.images import fit_stains, load_sample
from acinus.datasets.manifest import Sample
from acinus.datasets.splits import Split
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.tile_figures import cancer_auc
from acinus.models.classifier import Classifier
from acinus.models.torch_runner import module_runner
from acinus.nets.tile_classifier import Probabilities, TileClassifier
from acinus.training.augment import augment
from acinus.training.recipe import TileRecipe
from acinus.units import Floats, Mpp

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


class _Views(Dataset[tuple[Any, ...]]):
    """Indexed by (sample, seed), so that a view is the same in whichever process draws it."""

    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], recipe: TileRecipe
    ) -> None:
        self.samples, self.classes, self.recipe = samples, classes, recipe
        self.mpp = Mpp(recipe.network.mpp)
        self.stains = fit_stains(samples, self.mpp) if recipe.network.stain == "macenko" else None

    def __getitem__(self, key: Sequence[int]) -> tuple[Any, ...]:
        index, seed = key
        sample, size = self.samples[index], self.recipe.network.window_px
        rng = np.random.default_rng(seed)
        view = augment(load_sample(sample, self.mpp), size, self.recipe.augmentation, rng)
        stain = [self.stains[index]] if self.stains else []
        return self.classes.index(str(sample.label)), view, *stain


class TileTask:
    def __init__(
        self, split: Split, classes: tuple[str, ...], recipe: TileRecipe, device: torch.device
    ) -> None:
        torch.manual_seed(recipe.schedule.seed)
        self.network = TileClassifier(
            recipe.network.backbone,
            recipe.network.stages,
            len(classes),
            pretrained=recipe.pretrained,
        )
        self.steps_per_epoch = -(-len(split.train) // recipe.schedule.batch_size)
        self._recipe, self._classes, self._validation = recipe, classes, split.validation
        self._views = _Views(split.train, classes, recipe)
        self._chances = draw_chances(split.train, recipe.balance)
        # On a CPU the network already uses every core.
        self._workers = 0 if device.type == "cpu" else min(12, (os.cpu_count() or 1) - 1)

    def batches(self, epoch: int, first_step: int) -> Iterable[Sequence[Tensor]]:
        rng = np.random.default_rng([self._recipe.schedule.seed, epoch])
        shape = (self.steps_per_epoch, self._recipe.schedule.batch_size)
        drawn = rng.choice(len(self._chances), shape, p=self._chances)
        keys = np.stack([drawn, rng.integers(2**62, size=shape)], axis=2)[first_step:].tolist()
        return DataLoader(self._views, batch_sampler=keys, num_workers=self._workers)

    def loss(self, *batch: Tensor) -> Tensor:
        labels, *inputs = batch
        return torch.nn.functional.cross_entropy(
            self.network(*inputs), labels, label_smoothing=self._recipe.label_smoothing
        )

    def validate(self) -> dict[str, float | None]:
        run = module_runner(Probabilities(self.network))
        classifier = Classifier(self._recipe.network, self._classes, run)
        found = classify_samples(self._validation, classifier).probabilities
        truth = [self._classes.index(str(sample.label)) for sample in self._validation]
        return {
            "validation_loss": float(-np.log(found[range(len(truth)), truth] + 1e-9).mean()),
            "validation_cancer_auc": cancer_auc(self._validation, found),
        }
