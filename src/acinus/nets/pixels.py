"""What the networks that read pixels share: all that happens to a tile before the backbone."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from acinus.nets.backbones import COLOURS, Pretrained, create_backbone, scaling_of
from acinus.nets.haar import Haar
from acinus.nets.stain import restain

TEXTURE_STAGES = 3


class PixelNetwork(nn.Module):
    """Takes (N, H, W, 3) bytes, and (N, 3, 3) stain matrices if it normalises the stain."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: Any, mean: Sequence[float], std: Sequence[float], standardises: bool = False
    ) -> None:
        super().__init__()
        self.backbone, self.standardises = backbone, standardises
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("std", 255 * torch.tensor(std))

    def images(self, tiles: Tensor, stain: Tensor | None) -> Tensor:
        """(N, C, H, W), as the backbone wants them."""
        pixels = tiles.float() if stain is None else restain(tiles.float(), stain)
        # By whole rows: along a last axis of 3, both runners scale many times as slowly.
        mean, std = (own.repeat(pixels.shape[2]) for own in (self.mean, self.std))
        images = (pixels.flatten(2) - mean).div_(std).view_as(pixels)
        return (_standardised(images) if self.standardises else images).permute(0, 3, 1, 2)

    def logits_and_means(self, tiles: Tensor, stain: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """Of a classifier, with the (N, C) means of its last stages' maps."""
        raise NotImplementedError


class Shape(Protocol):
    """The settings of a network on a timm backbone."""

    backbone: str
    depth: int | None
    stages: int | None
    window_px: int
    haar_levels: int

    @property
    def haar_bands(self) -> str: ...

    @property
    def normalise(self) -> str: ...


class ShapedNetwork(PixelNetwork):
    """One that Acinus builds from settings, and so can train and store."""

    def __init__(self, shape: Shape, pretrained: Pretrained, **options: Any) -> None:
        haar = Haar(shape.haar_levels, shape.haar_bands == "all")
        side, channels = shape.window_px // haar.shrink, COLOURS * haar.gain
        options |= {"depth": shape.depth} if shape.depth else {}
        built = create_backbone(shape.backbone, side, pretrained, channels, **options)
        super().__init__(built, *scaling_of(built, shape.normalise))
        self.haar, self._frozen = haar, False

    def images(self, tiles: Tensor, stain: Tensor | None) -> Tensor:
        return self.haar(super().images(tiles, stain))

    def freeze_backbone(self) -> None:
        """Its batch norms' statistics too."""
        self.backbone.requires_grad_(False).eval()
        self._frozen = True

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self._frozen)
        return self


class Probabilities(nn.Module):
    """A classifier of tiles or of pixels, as runners see it."""

    def __init__(self, classifier: PixelNetwork) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> dict[str, Tensor]:
        logits, means = self.classifier.logits_and_means(tiles, stain)
        # The last stage has learnt to ignore all but the classes, so it serves only where alone.
        textures = torch.cat(means[:-1] or means, dim=1).float()
        return {"probabilities": logits.float().softmax(dim=1), "textures": textures}


def _standardised(images: Tensor) -> Tensor:
    """Over all of a tile's pixels and colours. The floor keeps glass from becoming noise."""
    centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
    return centred / centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=0.01)
