"""TransMIL, with exact attention in place of the Nyström approximation.

Shao et al., "TransMIL: transformer based correlated multiple instance learning for whole slide
image classification", NeurIPS 2021.
"""

import torch
from torch import Tensor, nn

from acinus.nets.attention import AttentionLayer


class TransMil(nn.Module):
    """(side, side, width) tokens -> the (width,) class token, and its attention to each."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.first, self.second = AttentionLayer(width, heads), AttentionLayer(width, heads)
        self.positions = nn.ModuleList(
            nn.Conv2d(width, width, size, padding=size // 2, groups=width) for size in (7, 5, 3)
        )

    def forward(self, square: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.first(torch.cat([self.class_token[None], square.flatten(0, 1)]))
        grid = tokens[1:].reshape(square.shape).permute(2, 0, 1)[None]
        placed = sum((convolution(grid) for convolution in self.positions), grid)
        tokens = torch.cat([tokens[:1], placed[0].permute(1, 2, 0).flatten(0, 1)])
        summary, weights = self.second.first_row(tokens)
        return summary, weights[1:]
