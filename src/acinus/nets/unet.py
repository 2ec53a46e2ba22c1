"""U-Net on any convolutional timm backbone.

Ronneberger et al., "U-Net: convolutional networks for biomedical image segmentation", 2015.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from acinus.errors import ModelError
from acinus.nets.backbones import PixelNetwork, create_backbone, scaling_of


class UNet(PixelNetwork):
    """Tiles -> (N, classes, h, w) logits.

    Each of the decoder's widths doubles the resolution, so fewer of them give a coarser map for
    less work.
    """

    def __init__(
        self,
        backbone: str,
        stages: int | None,
        window_px: int,
        normalise: str,
        classes: int,
        decoder: Sequence[int],
        *,
        pretrained: bool = False,
    ) -> None:
        cut = {} if stages is None else {"out_indices": tuple(range(stages + 1))}
        built = create_backbone(backbone, window_px, pretrained, features_only=True, **cut)
        super().__init__(built, *scaling_of(built, normalise))
        *skips, width = built.feature_info.channels()
        *finer, coarsest = built.feature_info.reduction()
        doubling = finer[::-1] == [coarsest >> step for step in range(1, len(finer) + 1)]
        if not doubling or 2 ** len(decoder) > coarsest:
            raise ModelError(f"{backbone} has no stages for a decoder of {len(decoder)} widths.")
        self.blocks = nn.ModuleList()
        for out in decoder:
            joined = width + (skips.pop() if skips else 0)
            self.blocks.append(nn.Sequential(*_convolution(joined, out), *_convolution(out, out)))
            width = out
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, tiles: Tensor, stain: Tensor | None = None) -> Tensor:
        *skips, features = self.backbone(self.images(tiles, stain))
        for block in self.blocks:
            features = interpolate(features, scale_factor=2.0)
            features = block(torch.cat([features, skips.pop()], dim=1) if skips else features)
        return self.head(features)


def _convolution(given: int, width: int) -> list[nn.Module]:
    return [nn.Conv2d(given, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
