"""Stain normalisation inside the network, so that both runners share it."""

import torch
from torch import Tensor

from acinus.units import LIGHT


def restain(pixels: Tensor, matrices: Tensor) -> Tensor:
    """Apply (N, 3, 3) optical-density matrices to (N, H, W, 3) pixels in 0 to 255."""
    with torch.autocast(pixels.device.type, enabled=False):
        density = -torch.log((pixels + 1) / LIGHT)
        return (LIGHT * torch.exp(-(density @ matrices[:, None])) - 1).clamp(0, 255)
