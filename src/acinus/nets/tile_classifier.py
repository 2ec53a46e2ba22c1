"""A tile classifier on any timm backbone, whole or cut after one of its stages."""

import os
from contextlib import suppress

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from torch import Tensor, nn

from acinus.errors import ModelError
from acinus.nets.stain import restain

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class TileClassifier(nn.Module):
    """(N, H, W, 3) bytes, and (N, 3, 3) stain matrices if it normalises -> (N, classes) logits."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: str,
        stages: int | None,
        window_px: int,
        normalise: str,
        classes: int,
        *,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        if not timm.is_model(backbone):
            raise ModelError(f"timm has no backbone named {backbone!r}.")
        try:
            self.backbone = timm.create_model(
                backbone, pretrained, num_classes=0, **_size(backbone, window_px)
            )
        except Exception as error:  # from timm, the hub client or its HTTP library
            hint = " Its weights come from huggingface.co." if pretrained else ""
            raise ModelError(f"The backbone {backbone} cannot be built ({error}).{hint}") from error
        self.stages, self.standardises = stages, normalise == "tile"
        if stages is None:
            width = self.backbone.head_hidden_size
        else:
            try:
                width = self.backbone.feature_info[stages]["num_chs"]
                self.backbone.prune_intermediate_layers([stages], prune_norm=True)
            except (AttributeError, IndexError) as error:
                raise ModelError(f"{backbone} cannot be cut after stage {stages}.") from error
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(width, classes))
        unit = {"mean": (0.0,) * 3, "std": (1.0,) * 3}
        config = self.backbone.pretrained_cfg if normalise == "backbone" else unit
        self.register_buffer("mean", 255 * torch.tensor(config.get("mean", _IMAGENET_MEAN)))
        self.register_buffer("std", 255 * torch.tensor(config.get("std", _IMAGENET_STD)))

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        pixels = tiles.float() if stain is None else restain(tiles.float(), stain)
        images = (pixels - self.mean) / self.std
        images = (_standardised(images) if self.standardises else images).permute(0, 3, 1, 2)
        if self.stages is None:
            return self.head(self.backbone(images))
        [features] = self.backbone.forward_intermediates(
            images, indices=[self.stages], stop_early=True, intermediates_only=True
        )
        return self.head(features.mean(dim=(2, 3)))


def has_layer_norm(backbone: str) -> bool:
    """Told from the bare architecture, without memory for its weights."""
    with suppress(Exception), torch.device("meta"):  # a wrong name is reported on building
        return any(isinstance(m, nn.LayerNorm) for m in timm.create_model(backbone).modules())
    return False


def _size(backbone: str, window_px: int) -> dict[str, int]:
    """A ViT is built for one size of input, and timm resamples its position embedding to it."""
    config = timm.models.get_pretrained_cfg(backbone)
    other = config and config.fixed_input_size and config.input_size[-1] != window_px
    return {"img_size": window_px} if other else {}


def _standardised(images: Tensor) -> Tensor:
    """Over all of a tile's pixels and colours. The floor keeps glass from becoming noise."""
    centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
    return centred / centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=0.01)


class Probabilities(nn.Module):
    """The classifier as runners see it."""

    def __init__(self, classifier: TileClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        return self.classifier(tiles, stain).float().softmax(dim=1)
