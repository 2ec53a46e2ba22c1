"""A tile classifier on any timm backbone, whole or cut after one of its stages."""

from torch import Tensor, nn

from acinus.errors import ModelError
from acinus.nets.backbones import PixelNetwork, create_backbone, scaling_of


class TileClassifier(PixelNetwork):
    """Tiles -> (N, classes) logits."""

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
        built = create_backbone(backbone, window_px, pretrained, num_classes=0)
        super().__init__(built, *scaling_of(built, normalise))
        self.stages = stages
        if stages is None:
            width = built.head_hidden_size
        else:
            try:
                width = built.feature_info[stages]["num_chs"]
                built.prune_intermediate_layers([stages], prune_norm=True)
            except (AttributeError, IndexError) as error:
                raise ModelError(f"{backbone} cannot be cut after stage {stages}.") from error
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(width, classes))

    def features(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        images = self.images(tiles, stain)
        if self.stages is None:
            return self.backbone(images)
        [features] = self.backbone.forward_intermediates(
            images, indices=[self.stages], stop_early=True, intermediates_only=True
        )
        return features.mean(dim=(2, 3))

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        return self.head(self.features(tiles, stain))
