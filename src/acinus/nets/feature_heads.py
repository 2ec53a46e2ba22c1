"""The networks that read an encoder's features: the slide grader, and the cribriform MLP."""

import torch
from torch import Tensor, nn

from acinus.nets.attention import in_parts
from acinus.nets.coral import CoralHead, class_probabilities


class Standardise(nn.Module):
    """Each feature is centred, and all share one scale, so that a rare one is not blown up."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(1))

    def fit(self, features: Tensor) -> None:
        self.mean.copy_(features.float().mean(dim=0))
        self.scale.fill_(float((features - self.mean).square().mean().sqrt()) or 1.0)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale


class BagGrader(nn.Module):
    """One bag at a time, so that no slide's result depends on another's.

    `features` are (N, D), and `order` is a (rows, columns) grid of the tiles to use.
    """

    def __init__(
        self,
        features: int,
        width: int,
        aggregator: nn.Module,
        dropout: float,
        classes: int,
        *,
        ordinal: bool,
    ) -> None:
        super().__init__()
        self.standardise = Standardise(features)
        self.project = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.aggregator, self.ordinal = aggregator, ordinal
        head = CoralHead(width, classes) if ordinal else nn.Linear(width, classes)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Dropout(dropout), head)

    def logits(self, features: Tensor, order: Tensor) -> tuple[Tensor, Tensor]:
        summary, attention = self.aggregator(self._tokens(features, order))
        return self.head(summary).float(), attention

    def forward(self, features: Tensor, order: Tensor) -> dict[str, Tensor]:
        logits, attention = self.logits(features, order)
        found = class_probabilities(logits) if self.ordinal else logits.softmax(dim=0)
        return {"probabilities": found, "attention": attention.float()}

    def _tokens(self, features: Tensor, order: Tensor) -> Tensor:
        def project(rows: Tensor) -> Tensor:
            return self.project(self.standardise(features.index_select(0, rows)))

        return in_parts(project, order.flatten()).unflatten(0, order.shape)


class CribriformMlp(nn.Module):
    """(N, D) features -> (N,) probabilities."""

    def __init__(self, features: int, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.standardise = Standardise(features)
        self.layers = nn.Sequential(
            nn.Linear(features, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, 1)
        )

    def logits(self, features: Tensor) -> Tensor:
        return self.layers(self.standardise(features))[:, 0].float()

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {"probabilities": self.logits(features).sigmoid()}
