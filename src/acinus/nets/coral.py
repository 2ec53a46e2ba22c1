"""The CORAL head: one weight vector, and a bias for each question "is the group above k?".

Cao et al., "Rank consistent ordinal regression for neural networks", 2020.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

START_GAP = 3.0
"""Biases hardly move at a small learning rate, and close ones leave a middle group no room."""


class CoralHead(nn.Module):
    """(width,) -> (classes - 1,) logits. They fall in order whatever the weights are."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1)
        self.gaps = nn.Parameter(torch.full((classes - 2,), math.log(math.expm1(START_GAP))))

    def forward(self, summary: Tensor) -> Tensor:
        steps = pad(softplus(self.gaps).cumsum(dim=0), (1, 0))
        return self.score(summary).float() + steps.mean() - steps


def class_probabilities(logits: Tensor) -> Tensor:
    above = torch.cat([logits.new_ones(1), logits.sigmoid(), logits.new_zeros(1)])
    return (above[:-1] - above[1:]).clamp(min=0)  # a fast sigmoid may err in its last digit
