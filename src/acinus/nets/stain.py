"""Stain normalisation inside the network, so that both runners share it."""

import torch
from torch import Tensor

from acinus.units import LIGHT


def restain(pixels: Tensor, matrices: Tensor) -> Tensor:
    """Apply (N, 3, 3) optical-density matrices to (N, H, W, 3) pixels in 0 to 255."""
    with torch.autocast(pixels.device.type, enabled=False):
        # Minus the density, in place: fresh memory for each step would take longer than the step.
        lightness = (pixels + 1).div_(LIGHT).log_()
        return (lightness @ matrices[:, None]).exp_().mul_(LIGHT).sub_(1).clamp_(0, 255)
