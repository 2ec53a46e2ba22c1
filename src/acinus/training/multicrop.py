"""DINO's views of a batch of tiles, made all at once on the device.

The views are a pure function of the tiles and of dice that the loader throws. DINO's colour
changes are all linear, so each view's come to one matrix, and its blur to two more.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from acinus.training.dino_recipe import Crops

GLOBAL_VIEWS = 2
DICE = 18
"""Uniform numbers for each view: 8 for its place, 7 for its colour, 2 for blur, 1 to solarise."""
MAX_ASPECT = 4 / 3
JITTER_CHANCE, GREY_CHANCE = 0.8, 0.2
JITTER = (0.4, 0.4, 0.2, 0.1)
"""Brightness, contrast, saturation, and hue in turns."""
GLOBAL_BLUR, LOCAL_BLUR, SOLARISING = (1.0, 0.1), 0.5, (0.0, 0.2)
"""Chances."""
BLUR_SIGMAS, BLUR_AT_PX = (0.1, 2.0), 224
_LUMA = (0.299, 0.587, 0.114)


def make_views(tiles: Tensor, dice: Tensor, crops: Crops, local_px: int) -> list[Tensor]:
    """(N, S, S, 3) and (N, views, DICE) -> global and local (views, N, s, s, 3), in 0 to 255."""
    with torch.autocast(tiles.device.type, enabled=False):
        images, side = tiles.permute(0, 3, 1, 2).float(), tiles.shape[1]
        own, others = dice[:, :GLOBAL_VIEWS], dice[:, GLOBAL_VIEWS:]
        wide = _views(images, own, side, crops.global_scale, GLOBAL_BLUR, crops)
        solarised = own[..., -1] < crops.colour * own.new_tensor(SOLARISING)
        groups = [wide.where(~solarised[..., None, None, None] | (wide < 128), 255 - wide)]
        if crops.local_count:
            groups.append(_views(images, others, local_px, crops.local_scale, [LOCAL_BLUR], crops))
        return [views.permute(1, 0, 3, 4, 2).contiguous() for views in groups]


def _views(
    images: Tensor,
    dice: Tensor,
    side: int,
    scale: Sequence[float],
    blur: Sequence[float],
    crops: Crops,
) -> Tensor:
    """(N, views, 3, side, side)."""
    views = _recoloured(_cropped(images, dice[..., :8], side, scale, crops), dice[..., 8:15], crops)
    low, high = (sigma * images.shape[-1] / BLUR_AT_PX for sigma in BLUR_SIGMAS)
    blurred = dice[..., 15] < dice.new_tensor(blur) * crops.blur
    sigmas = torch.where(blurred, low + (high - low) * dice[..., 16], 0.01)
    places = torch.arange(side, device=images.device)
    distances = (places[:, None] - places) / sigmas[..., None, None, None]
    # Far weights are cut to zero, since denormal numbers slow a CPU tenfold.
    weights = (-distances.square().clamp(max=25) / 2).exp() * (distances.abs() < 4)
    weights /= weights.sum(dim=-1, keepdim=True)
    return weights @ views @ weights.mT


def _cropped(
    images: Tensor, dice: Tensor, side: int, scale: Sequence[float], crops: Crops
) -> Tensor:
    """Half the turns are by right angles. The others mirror the tile where they leave it."""
    area, aspect, left, top, flip, quarters, odd, angle = dice.unbind(dim=2)
    area, aspect = scale[0] + (scale[1] - scale[0]) * area, MAX_ASPECT ** (2 * aspect - 1)
    aspect = aspect.clamp(area, 1 / area)
    width, height = (area * aspect).sqrt(), (area / aspect).sqrt()
    angle = math.pi / 2 * ((4 * quarters).floor() + (angle - 0.5) * (odd < 0.5)) * crops.turns
    steps = (2 * torch.arange(side, device=images.device) + 1) / side - 1

    def wide(values: Tensor) -> Tensor:
        return values[..., None, None]

    across, down = wide(width * (1 - 2 * (flip < 0.5))) * steps, wide(height) * steps[:, None]
    cos, sin = wide(angle.cos()), wide(angle.sin())
    turned = sin.abs() > cos.abs()
    room_x = 1 - torch.where(turned, wide(height), wide(width))
    room_y = 1 - torch.where(turned, wide(width), wide(height))
    x = cos * across + (room_x * wide(2 * left - 1) - sin * down)
    y = sin * across + (room_y * wide(2 * top - 1) + cos * down)
    # A tile's views lie under each other in one grid, so that the tile is not copied for each.
    grid = torch.stack([x, y], dim=-1).flatten(1, 2)
    found = grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return found.unflatten(2, (-1, side)).transpose(1, 2)


def _recoloured(views: Tensor, dice: Tensor, crops: Crops) -> Tensor:
    jittered = (dice[..., :1] < JITTER_CHANCE) * crops.colour
    changes = (2 * dice[..., 1:5] - 1) * dice.new_tensor(JITTER) * jittered
    brightness, contrast, saturation, hue = changes[..., None, None].unbind(dim=2)
    eye, luma = torch.eye(3, device=dice.device), dice.new_tensor(_LUMA).expand(3, 3)
    cos, sin = (2 * math.pi * hue).cos(), (2 * math.pi * hue).sin()
    about_grey = cos * eye + (1 - cos) / 3 + sin * (eye.roll(1, 0) - eye.roll(1, 1)) / math.sqrt(3)
    mix = about_grey @ (eye + saturation * (eye - luma))
    mix = torch.where((dice[..., 5] < GREY_CHANCE * crops.colour)[..., None, None], luma, mix)
    pixels = (views.flatten(3) * (1 + brightness)).clamp_(max=255)
    middle = luma @ pixels.mean(dim=3, keepdim=True)
    found = (mix * (1 + contrast)) @ pixels - contrast * middle
    return found.clamp_(0, 255).view(views.shape)
