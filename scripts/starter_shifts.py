"""Tiles as another lab might make them. Training uses none of these methods of recolouring."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.models.patterns_part import Network
from acinus.slides.pixels import resize
from acinus.slides.plain_image import read_image
from acinus.units import Floats, Rgb

Shift = Callable[[Sample, Rgb], Rgb]
OTHER_CENTRE = {"karolinska": "radboud", "radboud": "karolinska", "zurich": "karolinska"}
GLASS_LIGHTNESS = 225


class ShiftedImages(Images):
    """A shift that resizes a tile leaves its stated pixel size wrong."""

    def __init__(self, network: Network, shift: Shift) -> None:
        super().__init__(network)
        self._shift = shift

    def load(self, sample: Sample) -> Rgb:
        image = self._shift(sample, read_image(sample.file))
        side = round(len(image) * (sample.mpp or 0) / self.network.scale)
        return resize(image, side, side)


def shifts(samples: Sequence[Sample]) -> dict[str, Shift]:
    return {
        "in another centre's stain": _reinhard(samples),
        "at JPEG 60": _jpeg,
        "15% too small": _zoomed(0.85),
        "15% too large": _zoomed(1.15),
        "pale": lambda _, image: (255 * (image / 255) ** 0.5).astype(np.uint8),
    }


def _reinhard(samples: Sequence[Sample]) -> Shift:
    """Each centre's mean and deviation in Lab become another's (Reinhard et al., 2001)."""
    tissue: dict[str | None, list[Floats]] = defaultdict(list)
    for sample in samples:
        lab = cv2.cvtColor(read_image(sample.file)[::16, ::16], cv2.COLOR_RGB2LAB)
        tissue[sample.centre].append(lab[lab[..., 0] < GLASS_LIGHTNESS])
    pooled = {centre: np.concatenate(own) for centre, own in tissue.items()}
    moments = {centre: (own.mean(axis=0), own.std(axis=0)) for centre, own in pooled.items()}

    def shift(sample: Sample, image: Rgb) -> Rgb:
        mean, deviation = moments[sample.centre]
        new_mean, new_deviation = moments[OTHER_CENTRE[str(sample.centre)]]
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
        moved = (lab - mean) * (new_deviation / deviation) + new_mean
        stained = ((GLASS_LIGHTNESS - lab[..., :1].astype(float)) / 20).clip(0, 1)
        lab = (lab + stained * (moved - lab)).round().clip(0, 255).astype(np.uint8)
        return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)

    return shift


def _jpeg(sample: Sample, image: Rgb) -> Rgb:
    stored = cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 60))[1]
    return cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB)


def _zoomed(factor: float) -> Shift:
    return lambda _, image: resize(image, *[round(factor * len(image))] * 2)
