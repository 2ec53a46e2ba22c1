"""A tile encoder or classifier on any timm backbone, whole or cut after one of its stages."""

from typing import Any

from torch import Tensor, nn

from acinus.errors import ModelError
from acinus.nets.backbones import Pretrained
from acinus.nets.pixels import TEXTURE_STAGES, Shape, ShapedNetwork


class TileEncoder(ShapedNetwork):
    """Tiles -> (N, width) features."""

    def __init__(self, shape: Shape, pretrained: Pretrained = False, **options: Any) -> None:
        super().__init__(shape, pretrained, num_classes=0, **options)
        self.stages = stages = shape.stages
        if stages is None:
            self.width: int = self.backbone.head_hidden_size
            return
        try:
            self.width = self.backbone.feature_info[stages]["num_chs"]
            self.backbone.prune_intermediate_layers([stages], prune_norm=True)
        except (AttributeError, IndexError) as error:
            raise ModelError(f"{shape.backbone} cannot be cut after stage {stages}.") from error

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        return self._means(tiles, stain, 1)[-1]

    def _means(self, tiles: Tensor, stain: Tensor | None, most: int) -> list[Tensor]:
        """Of the last stages' maps. A whole backbone gives only its own features."""
        images = self.images(tiles, stain)
        if self.stages is None:
            return [self.backbone(images)]
        stages = list(range(1, self.stages + 1))[-most:]
        maps = self.backbone.forward_intermediates(
            images, indices=stages, stop_early=True, intermediates_only=True
        )
        return [own.mean(dim=(2, 3)) for own in maps]


class TileClassifier(TileEncoder):
    """Tiles -> (N, classes) logits."""

    def __init__(self, shape: Shape, classes: int, pretrained: Pretrained = False) -> None:
        super().__init__(shape, pretrained)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.width, classes))

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        return self.head(super().forward(tiles, stain))

    def logits_and_means(self, tiles: Tensor, stain: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        means = self._means(tiles, stain, TEXTURE_STAGES)
        return self.head(means[-1]), means


class Features(nn.Module):
    """An encoder as runners see it. Its tensors are named as a classifier's, whose file so fits."""

    def __init__(self, encoder: TileEncoder) -> None:
        super().__init__()
        self.classifier = encoder

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> dict[str, Tensor]:
        return {"features": self.classifier(tiles, stain).float()}
