"""What the networks that read pixels share: a timm backbone, and the scaling of its input."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from acinus.errors import ModelError
from acinus.nets.stain import restain

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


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
        """(N, 3, H, W), as the backbone wants them."""
        pixels = tiles.float() if stain is None else restain(tiles.float(), stain)
        images = (pixels - self.mean) / self.std
        return (_standardised(images) if self.standardises else images).permute(0, 3, 1, 2)


class Probabilities(nn.Module):
    """A classifier of tiles or of pixels, as runners see it."""

    def __init__(self, classifier: PixelNetwork) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> dict[str, Tensor]:
        return {"probabilities": self.classifier(tiles, stain).float().softmax(dim=1)}


def create_backbone(name: str, window_px: int, pretrained: bool, **options: Any) -> Any:
    import timm  # 200 MB, which a grader that reads features does without

    if not timm.is_model(name):
        raise ModelError(f"timm has no backbone named {name!r}.")
    try:
        return timm.create_model(name, pretrained, **size_option(name, window_px), **options)
    except Exception as error:  # from timm, the hub client or its HTTP library
        hint = " Its weights come from huggingface.co." if pretrained else ""
        raise ModelError(f"The backbone {name} cannot be built ({error}).{hint}") from error


def scaling_of(backbone: Any, normalise: str) -> tuple[Sequence[float], Sequence[float], bool]:
    """The arguments of `PixelNetwork` that follow the backbone."""
    if normalise != "backbone":
        return (0.0,) * 3, (1.0,) * 3, normalise == "tile"
    config = backbone.pretrained_cfg
    return config.get("mean", IMAGENET_MEAN), config.get("std", IMAGENET_STD), False


def size_option(backbone: str, window_px: int) -> dict[str, int]:
    """A ViT is built for one size of input, and timm resamples its position embedding to it."""
    import timm

    config = timm.models.get_pretrained_cfg(backbone)
    other = config and config.fixed_input_size and config.input_size[-1] != window_px
    return {"img_size": window_px} if other else {}


def has_layer_norm(backbone: str) -> bool:
    """Told from the bare architecture, without memory for its weights."""
    import timm

    with suppress(Exception), torch.device("meta"):  # a wrong name is reported on building
        return any(isinstance(m, nn.LayerNorm) for m in timm.create_model(backbone).modules())
    return False


def _standardised(images: Tensor) -> Tensor:
    """Over all of a tile's pixels and colours. The floor keeps glass from becoming noise."""
    centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
    return centred / centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=0.01)
