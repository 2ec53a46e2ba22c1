"""Tiles that have a class for every pixel, and how those classes map to a model's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import ConfigDict

from acinus.clinical.patterns import CANCER, CANCERS, CLASSES, FINER, STROMA
from acinus.datasets.label_maps import UNKNOWN, LabelMap
from acinus.datasets.manifest import Sample
from acinus.records import Record
from acinus.units import Bytes


class Labels(Record):
    """One tile's label map."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    png: bytes
    shares: dict[str, float]
    """Of the tile, in the order of the map's values."""

    @classmethod
    def of(cls, found: LabelMap) -> Labels:
        counts = cv2.calcHist([found.values], [0], None, [256], [0, 256]).ravel().tolist()
        shares = {name: n / found.values.size for name, n in zip(found.names, counts, strict=False)}
        return cls(png=cv2.imencode(".png", found.values)[1].tobytes(), shares=shares)

    def values(self, codes: Mapping[str, int], shape: tuple[int, ...]) -> Bytes:
        """At this height and width, with each class as its code, and any other UNKNOWN."""
        table = np.full(256, UNKNOWN, np.uint8)
        table[: len(self.shares)] = [codes.get(name, UNKNOWN) for name in self.shares]
        stored = cv2.LUT(cv2.imdecode(np.frombuffer(self.png, np.uint8), 0), table)
        return cv2.resize(stored, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


@dataclass(frozen=True)
class MaskTile:
    sample: Sample
    """An image, or a cell of a slide. A cell's labels cover its whole window."""
    labels: Labels
    windows: float = 1.0
    """Its area, in windows."""


def marked_classes(tiles: Iterable[MaskTile]) -> set[str]:
    return {name for tile in tiles for name, share in tile.labels.shares.items() if share}


def in_order_of_grade(names: Iterable[str]) -> tuple[str, ...]:
    usual = (STROMA, *CLASSES, CANCER)
    return tuple(sorted(set(names), key=lambda n: (usual.index(n) if n in usual else -1, n)))


def codes_of(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Each name's position in `classes`, or that of the wider class that holds it."""
    codes: dict[str, int] = {}
    for name in names:
        wider = FINER.get(name, name)
        for own in (name, wider, CANCER if wider in CANCERS else wider):
            if own in classes:
                codes.setdefault(name, classes.index(own))
    return codes
