"""Building a timm backbone: bare, with its published weights, or with weights that are given."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from acinus.errors import ModelError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
COLOURS = 3


@dataclass(frozen=True)
class Weights:
    """A backbone's, without a classifier, and the input that they expect."""

    state: Mapping[str, Tensor]
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD
    channels: int = COLOURS


type Pretrained = bool | Weights
"""True is the backbone's published weights, and False random ones."""


def create_backbone(
    name: str, input_px: int, pretrained: Pretrained, channels: int = COLOURS, **options: Any
) -> Any:
    import timm  # 200 MB, which a grader that reads features does without

    if not timm.is_model(name):
        raise ModelError(f"timm has no backbone named {name!r}.")
    given = pretrained if isinstance(pretrained, Weights) else None
    try:
        options |= size_option(name, input_px)
        if channels != COLOURS:
            options["in_chans"] = channels
        if given:
            options["pretrained_cfg_overlay"] = _overlay(name, given)
        backbone = timm.create_model(name, bool(pretrained), **options)
    except Exception as error:  # from timm, the hub client or its HTTP library
        hint = " Its weights come from huggingface.co." * (pretrained is True)
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"The backbone {name} cannot be built ({cause}).{hint}") from error
    for module in backbone.modules():
        getattr(module, "pretrained_cfg", {}).pop("state_dict", None)
    if pretrained and channels != (given.channels if given else COLOURS):
        _read_colours_alone(backbone, channels)
    return backbone


def scaling_of(backbone: Any, normalise: str) -> tuple[Sequence[float], Sequence[float], bool]:
    """The arguments of `PixelNetwork` that follow the backbone."""
    if normalise != "backbone":
        return (0.0,) * 3, (1.0,) * 3, normalise == "tile"
    config = backbone.pretrained_cfg
    return config.get("mean", IMAGENET_MEAN), config.get("std", IMAGENET_STD), False


def size_option(backbone: str, input_px: int) -> dict[str, int]:
    """A ViT is built for one size of input, and timm resamples its position embedding to it."""
    import timm

    config = timm.models.get_pretrained_cfg(backbone)
    other = config and config.fixed_input_size and config.input_size[-1] != input_px
    return {"img_size": input_px} if other else {}


def has_layer_norm(backbone: str) -> bool:
    """Told from the bare architecture, without memory for its weights."""
    import timm

    with suppress(Exception), torch.device("meta"):  # a wrong name is reported on building
        return any(isinstance(m, nn.LayerNorm) for m in timm.create_model(backbone).modules())
    return False


def options_taken(backbone: str, **options: Any) -> dict[str, Any]:
    """Those that the architecture can be built with."""
    import timm

    taken = {}
    for name, value in options.items():
        with suppress(Exception), torch.device("meta"):
            timm.create_model(backbone, **{name: value})
            taken[name] = value
    return taken


def _overlay(name: str, given: Weights) -> dict[str, Any]:
    """timm loads the weights as if they were the published ones, so it fits them to any size."""
    import timm

    size = timm.models.get_pretrained_cfg(name).input_size[1:]
    own: dict[str, Any] = {"state_dict": dict(given.state), "mean": given.mean, "std": given.std}
    own |= {"num_classes": 0, "label_offset": 0, "input_size": (given.channels, *size)}
    return own | ({} if given.channels == COLOURS else {"first_conv": None})


@torch.no_grad()
def _read_colours_alone(backbone: nn.Module, channels: int) -> None:
    """timm spreads the first layer over all channels. The further ones should start unread."""
    first = next(m for m in backbone.modules() if getattr(m, "in_channels", None) == channels)
    weight = first.get_parameter("weight")
    weight[:, :COLOURS] *= channels / COLOURS
    weight[:, COLOURS:] = 0
