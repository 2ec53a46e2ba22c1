"""U-Net on a timm backbone.

Ronneberger et al., "U-Net: convolutional networks for biomedical image segmentation", 2015.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from acinus.errors import ModelError
from acinus.nets.backbones import Pretrained
from acinus.nets.pixels import TEXTURE_STAGES, Shape, ShapedNetwork

TRANSFORMER_MAPS = 3


class UNet(ShapedNetwork):
    """Tiles -> (N, classes, h, w) logits.

    Each of the decoder's widths doubles the resolution, so fewer of them give a coarser map for
    less work. A ViT or an XCiT has one resolution and so no skips: the decoder reads the tokens of
    its last blocks.
    """

    def __init__(
        self, shape: Shape, classes: int, decoder: Sequence[int], pretrained: Pretrained = False
    ) -> None:
        cut: dict[str, object] = {}
        if shape.stages is not None:
            cut["out_indices"] = tuple(range(shape.stages + 1))
        elif shape.depth:
            cut["out_indices"] = min(shape.depth, TRANSFORMER_MAPS)
        super().__init__(shape, pretrained, features_only=True, **cut)
        *skips, width = self.backbone.feature_info.channels()
        *finer, coarsest = self.backbone.feature_info.reduction()
        doubling = finer[::-1] == [coarsest >> step for step in range(1, len(finer) + 1)]
        self._flat = set(finer) <= {coarsest}
        if self._flat:
            width, skips = width + sum(skips), []
        # Patches of 14 px are resampled to 16, so that the map's cells are whole pixels.
        self._resampled = math.log2(coarsest) % 1 != 0
        self._reduction = 2 ** round(math.log2(coarsest)) * self.haar.shrink
        if not (doubling or self._flat) or 2 ** len(decoder) > self._reduction:
            raise ModelError(
                f"{shape.backbone} has no stages for a decoder of {len(decoder)} widths."
            )
        self.blocks = nn.ModuleList()
        for out in decoder:
            joined = width + (skips.pop() if skips else 0)
            self.blocks.append(nn.Sequential(*_convolution(joined, out), *_convolution(out, out)))
            width = out
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        return self._decoded(self.backbone(self.images(tiles, stain)), tiles)

    def logits_and_means(self, tiles: Tensor, stain: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        maps = self.backbone(self.images(tiles, stain))
        return self._decoded(maps, tiles), [own.mean(dim=(2, 3)) for own in maps[-TEXTURE_STAGES:]]

    def _decoded(self, maps: Sequence[Tensor], tiles: Tensor) -> Tensor:
        *skips, features = maps
        if self._flat:
            features, skips = torch.cat([*skips, features], dim=1), []
        if self._resampled:
            size = [side // self._reduction for side in tiles.shape[1:3]]
            features = interpolate(features, size, mode="bilinear")
        for block in self.blocks:
            features = interpolate(features, scale_factor=2.0)
            features = block(torch.cat([features, skips.pop()], dim=1) if skips else features)
        return self.head(features)


def _convolution(given: int, width: int) -> list[nn.Module]:
    return [nn.Conv2d(given, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
