"""What the shared loop needs to train the cribriform MLP."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from acinus.clinical.patterns import CRIBRIFORM
from acinus.datasets.manifest import Sample
from acinus.evaluation.cribriform_scores import scored_chances
from acinus.models.cribriform import cribriform_chances
from acinus.models.torch_runner import torch_runner
from acinus.models.weights import load_weights
from acinus.nets.feature_heads import CribriformMlp
from acinus.training.recipe import CribriformRecipe
from acinus.training.step import Batch, Task
from acinus.training.validation import validation_figures
from acinus.units import Floats, Ints, Mask


@dataclass(frozen=True)
class Embedded:
    samples: list[Sample]
    features: Floats

    @property
    def truth(self) -> Mask:
        return np.array([sample.label == CRIBRIFORM for sample in self.samples], bool)


class CribriformTask(Task):
    network: CribriformMlp

    def __init__(
        self, train: Embedded, validation: Embedded, recipe: CribriformRecipe, start: bytes | None
    ) -> None:
        torch.manual_seed(recipe.schedule.seed)
        self._features, self._truth = torch.from_numpy(train.features), torch.tensor(train.truth)
        self.network = CribriformMlp(train.features.shape[1], recipe.hidden, recipe.dropout)
        if start:
            load_weights(self.network, start)
        else:
            self.network.standardise.fit(self._features)
        self._validation = validation
        self.batches_per_epoch = -(-len(self._truth) // recipe.schedule.batch_size)

    def draws(self, rng: np.random.Generator, batches: int) -> list[Ints]:
        order = rng.permutation(len(self._truth))
        return np.array_split(np.resize(order, max(len(order), batches)), batches)

    def batches(self, draws: Iterator[Ints]) -> Generator[Batch]:
        for rows in draws:
            yield self._features[rows], self._truth[rows].float()

    def loss(self, *batch: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(self.network.logits(batch[0]), batch[1])

    def validate(self) -> dict[str, float | None]:
        if not self._validation.samples:
            return {}
        run = torch_runner(self.network, self.network.standardise.mean.device)
        chances = cribriform_chances(run, self._validation.features)
        return validation_figures(scored_chances(self._validation.samples, chances, 0.5), "auc")
