"""The Haar wavelet transform, as a network's first layer. It has no weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d


class Haar(nn.Module):
    """(N, C, H, W) -> (N, C × `gain`, H / 2^levels, W / 2^levels).

    The coefficients are the orthonormal ones over 2^level, so that the approximation is the mean
    of each block and keeps the image's range. With `details`, the horizontal, vertical and diagonal
    bands follow it, from the coarsest level, each finer level folded into channels.
    """

    def __init__(self, levels: int = 0, details: bool = False) -> None:
        super().__init__()
        self.levels, self.details = levels, details
        self.shrink = 2**levels
        self.gain = self.shrink**2 if details else 1

    def forward(self, images: Tensor) -> Tensor:
        if not self.details:
            return avg_pool2d(images, self.shrink) if self.levels else images
        bands: list[Tensor] = []
        for _ in range(self.levels):
            a, b, c, d = _corners(images / 4)
            finer = [corner for band in bands for corner in _corners(band)]
            images, bands = a + b + c + d, [a + b - c - d, a - b + c - d, a - b - c + d, *finer]
        return torch.cat([images, *bands], dim=1)


def _corners(images: Tensor) -> list[Tensor]:
    """Of each block of 2 × 2, in reading order."""
    return [images[..., row::2, column::2] for row in (0, 1) for column in (0, 1)]
