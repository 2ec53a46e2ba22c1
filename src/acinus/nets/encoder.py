"""Frozen encoders from timm, transformers or a bare state dict, behind one interface."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from acinus.nets.backbones import Weights, create_backbone, scaling_of, size_option
from acinus.nets.pixels import PixelNetwork
from acinus.nets.state_dicts import NOT_WEIGHTS, read_state

Scaling = tuple[Sequence[float], Sequence[float]]


class PooledEncoder(PixelNetwork):
    """Tiles -> (N, width) features.

    `pooling` is `class` for the class token, `class+mean` to append the mean of the patch tokens,
    or `own` for what the network was published with. Register tokens are never among those.
    """

    def __init__(self, backbone: Any, scaling: Scaling, pooling: str) -> None:
        super().__init__(backbone, *scaling)
        self.pooling = pooling

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> dict[str, Tensor]:
        images = self.images(tiles, stain)
        own = self._from_timm if hasattr(self.backbone, "pretrained_cfg") else self._from_hugging
        features, prefix = own(images)
        if features.ndim == 3:
            means = [features[:, prefix:].mean(dim=1)] if self.pooling == "class+mean" else []
            features = torch.cat([features[:, 0], *means], dim=1)
        return {"features": features.float()}

    def _from_timm(self, images: Tensor) -> tuple[Tensor, int]:
        if self.pooling == "own":
            return self.backbone(images), 1
        if getattr(self.backbone, "cls_token", None) is None:
            raise ValueError("it has no class token")
        return self.backbone.forward_features(images), getattr(
            self.backbone, "num_prefix_tokens", 1
        )

    def _from_hugging(self, images: Tensor) -> tuple[Tensor, int]:
        found = self.backbone(pixel_values=images)
        if hasattr(getattr(self.backbone, "embeddings", None), "cls_token"):
            registers = getattr(self.backbone.config, "num_register_tokens", 0)
            return found.last_hidden_state, 1 + registers
        if self.pooling != "own":
            raise ValueError("it has no class token")
        return found.pooler_output.flatten(1), 0


def from_folder(
    folder: Path, input_px: int, options: Mapping[str, Any], trust_code: bool
) -> tuple[nn.Module, Scaling]:
    """A folder as the hub holds it. Its `config.json` tells which library reads it."""
    config = json.loads((folder / "config.json").read_bytes())
    try:
        if "architecture" in config:
            return _from_timm(folder, config, input_px, options)
        return _from_transformers(folder, config, trust_code)
    except Exception as error:
        if "weights_only" in str(error):  # both libraries advise running the file's code
            raise ValueError(NOT_WEIGHTS) from error
        raise


def _from_timm(
    folder: Path, config: Mapping[str, Any], input_px: int, options: Mapping[str, Any]
) -> tuple[nn.Module, Scaling]:
    options = {**size_option(config["architecture"], input_px), **options}
    if options.pop("swiglu", False):
        options |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
    backbone = timm.create_model(f"local-dir:{folder}", True, num_classes=0, **options)
    return backbone, scaling_of(backbone, "backbone")[:2]


def from_state_dict(file: Path, architecture: str, input_px: int) -> tuple[nn.Module, Scaling]:
    """A backbone's weights alone, or a DINO checkpoint's teacher."""
    weights = Weights(read_state(file))
    if not weights.state:
        raise ValueError("it holds no weights")
    backbone = create_backbone(architecture, input_px, weights, num_classes=0)
    return backbone, (weights.mean, weights.std)


def _from_transformers(
    folder: Path, config: Mapping[str, Any], trust_code: bool
) -> tuple[nn.Module, Scaling]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if _names_code(config) and not trust_code:
        raise PermissionError("it comes with code of its own")
    backbone, loading = transformers.AutoModel.from_pretrained(
        folder, trust_remote_code=trust_code, output_loading_info=True
    )
    # A ViT's pooler is often not stored, and is never used here.
    if missing := [name for name in loading["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(f"its weights lack {min(missing)}")
    processor = folder / "preprocessor_config.json"
    stated = json.loads(processor.read_bytes()) if processor.exists() else {}
    scaling = stated.get("image_mean", ()), stated.get("image_std", ())
    return getattr(backbone, "vision_model", backbone).float(), scaling


def _names_code(config: object) -> bool:
    """Its own classes, for which a namesake would else be built; or kernels, which transformers
    fetches from the hub and runs whatever `trust_remote_code` says."""
    return isinstance(config, Mapping) and any(
        (key in ("auto_map", "quantization_config") and bool(value))
        or ("_implementation" in key and "/" in str(value))
        or _names_code(value)
        for key, value in config.items()
    )
