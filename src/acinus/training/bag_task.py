"""What the shared loop needs to train one member of a grader."""

from collections.abc import Generator, Iterator
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from acinus.datasets.bags import Bags
from acinus.datasets.graded_slides import specimens
from acinus.datasets.splits import Split
from acinus.evaluation.slide_scores import grade_bags, scored_bags
from acinus.models.bag import laid_out, reading_order
from acinus.models.grader import Grader, GraderPart, Loss
from acinus.models.networks import build_grader
from acinus.models.torch_runner import torch_runner
from acinus.models.weights import load_weights
from acinus.nets.feature_heads import BagGrader
from acinus.threads import in_order
from acinus.training.recipe import GraderRecipe
from acinus.training.step import Batch, Task
from acinus.training.validation import validation_figures
from acinus.units import Ints

FOCAL_GAMMA = 2
STANDARDISING_BAGS, STANDARDISING_TILES = 200, 128


class BagTask(Task):
    """A batch is several bags, each through the network by itself, with the gradients summed."""

    network: BagGrader

    def __init__(
        self, bags: Bags, split: Split, recipe: GraderRecipe, part: GraderPart, start: bytes | None
    ) -> None:
        """`part` has the settings and no weights yet. `start` are weights to go on from."""
        self._bags, self._recipe, self._part = bags, recipe, part
        self._train, self._validation = specimens(split.train), split.validation
        self.batches_per_epoch = -(-len(self._train) // recipe.schedule.batch_size)
        torch.manual_seed(recipe.schedule.seed)
        self.network = build_grader(part.features.width, part.aggregator, part.loss, recipe.dropout)
        if start:
            load_weights(self.network, start)
            return
        sample = []
        for own in self._train[:: -(-len(self._train) // STANDARDISING_BAGS)]:
            features, order = reading_order(bags.load(own), part.gate)
            sample.append(features[order[:: -(-len(order) // STANDARDISING_TILES)]])
        self.network.standardise.fit(torch.from_numpy(np.concatenate(sample)))

    def draws(self, rng: np.random.Generator, batches: int) -> list[Ints]:
        """Rows of (bag, seed)."""
        order = np.resize(rng.permutation(len(self._train)), max(len(self._train), batches))
        return np.array_split(
            np.column_stack([order, rng.integers(2**62, size=len(order))]), batches
        )

    def batches(self, draws: Iterator[Ints]) -> Generator[Batch]:
        yield from in_order(self._batch, draws)

    def loss(self, *batch: Tensor) -> Tensor:
        groups, *inputs = batch
        pairs = zip(inputs[::2], inputs[1::2], strict=True)
        logits = torch.stack([self.network.logits(own.float(), order)[0] for own, order in pairs])
        return grading_loss(logits, groups, self._part.loss)

    def validate(self) -> dict[str, float | None]:
        if not self._validation:
            return {}
        part, run = self._part, torch_runner(self.network, self.network.standardise.mean.device)
        found = grade_bags(Grader(part.aggregator, part.gate, [run]), self._bags, self._validation)
        return validation_figures(scored_bags(part, *found), "qwk")

    def _batch(self, draws: Ints) -> list[Tensor]:
        groups = torch.tensor([self._train[index][0].grade_group for index, _ in draws])
        return [groups, *chain.from_iterable(self._view(*draw) for draw in draws)]

    def _view(self, index: int, seed: int) -> tuple[Tensor, Tensor]:
        features, order = reading_order(self._bags.load(self._train[index]), self._part.gate)
        size = min(
            self._recipe.max_tiles, max(1, round(len(order) * (1 - self._recipe.tile_dropout)))
        )
        kept = np.sort(np.random.default_rng(seed).choice(len(order), size, replace=False))
        grid = laid_out(np.arange(size), self._part.aggregator.kind)
        return torch.from_numpy(features[order[kept]]), torch.from_numpy(grid)


def grading_loss(logits: Tensor, groups: Tensor, kind: Loss) -> Tensor:
    if kind == "coral":
        above = groups[:, None] > torch.arange(logits.shape[1], device=groups.device)
        return binary_cross_entropy_with_logits(logits, above.float(), reduction="sum") / len(
            groups
        )
    given = logits.log_softmax(dim=1).gather(1, groups[:, None])
    return -(given * (1 - given.exp()) ** FOCAL_GAMMA if kind == "focal" else given).mean()
