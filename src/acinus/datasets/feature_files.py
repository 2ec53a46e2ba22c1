"""One slide's tile features in HDF5: written as TRIDENT does, and read from CLAM and STAMP too."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from acinus.errors import SlideError
from acinus.files import replacing
from acinus.models.bag import Bag
from acinus.models.features import Embedding, FeatureKind, ForeignFeatures
from acinus.records import Record
from acinus.slides.failures import named_failures

SUFFIXES = (".h5", ".hdf5")
FORMAT_VERSION = 3
MAX_VALUES = 2**30
_UM_AT_1X = 10
"""TRIDENT states scale as magnification, with 20x for 0.5 µm/px."""


class Origin(Record):
    """What `acinus embed` knows of the slide behind a file."""

    name: str
    place: str
    """A hash of its full path, which tells namesakes apart."""
    digest: str
    stamp: str
    """Changes whenever the features might."""
    mpp: float
    width: int
    height: int
    unread_mm2: float = 0
    """What could not be decoded, and so is missing from the bag."""
    licence: str | None = None
    """Of the public data set that it is from."""


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    tiles: int
    kind: FeatureKind | None
    """None where another tool found no tissue, and so wrote no width."""
    has_sharpness: bool = False
    origin: Origin | None = None


def write_features(path: Path, bag: Bag, embedding: Embedding, origin: Origin) -> None:
    """`bag.coords` are in pixels of level 0."""
    encoder, side = embedding.encoder, round(embedding.tile_px * embedding.mpp / origin.mpp)
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        features = file.create_dataset("features", data=bag.features, dtype=np.float32)
        features.attrs.update(encoder=encoder.name, name=origin.name)
        file.create_dataset("coords", data=bag.coords, dtype=np.int64).attrs.update(
            patch_size=embedding.tile_px,
            patch_size_level0=side,
            level0_magnification=_UM_AT_1X / origin.mpp,
            target_magnification=_UM_AT_1X / embedding.mpp,
            overlap=0,
            name=origin.name,
            level0_width=origin.width,
            level0_height=origin.height,
        )
        file.create_dataset("sharpness", data=bag.sharpness, dtype=np.float32)
        file.attrs.update(
            format_version=FORMAT_VERSION,
            mpp=origin.mpp,
            tile_mpp=embedding.mpp,
            encoder=encoder.name,
            revision=encoder.revision or encoder.weights_sha256,
            pooling=encoder.pooling,
            stain=embedding.stain,
            acinus_embedding=embedding.model_dump_json(),
            acinus_slide=origin.model_dump_json(),
        )


def describe(path: Path) -> FeatureFile:
    """From the header alone."""
    with _opened(path) as (file, features):
        if "acinus_embedding" not in file.attrs:
            return FeatureFile(path, len(features), _foreign(file, features))
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise SlideError(f"{path.name} is from a later release: upgrade Acinus.")
        embedding = Embedding.model_validate_json(file.attrs["acinus_embedding"])
        if features.shape[1] != embedding.width:
            raise SlideError(f"{path.name} has features of another width than it states.")
        origin = Origin.model_validate_json(file.attrs["acinus_slide"])
        return FeatureFile(path, len(features), embedding, "sharpness" in file, origin)


def read_bag(path: Path) -> Bag:
    with _opened(path) as (file, stored):
        features = stored[()]
        if features.dtype != np.float16:
            features = features.astype(np.float32, copy=False)
        coords = file["coords"][()] if "coords" in file else np.zeros((len(features), 2))
        sharpness = file["sharpness"][()] if "sharpness" in file else None
    if coords.shape != (len(features), 2) or not (
        sharpness is None or len(sharpness) == len(coords)
    ):
        raise SlideError(f"{path.name} does not have one pair of coordinates for each tile.")
    return Bag(features, coords, sharpness)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    # Files are only ever replaced whole, and locks fail on many network file systems.
    with named_failures("feature file"), h5py.File(path, "r", locking=False) as file:
        features = file.get("features", file.get("feats"))
        if not isinstance(features, h5py.Dataset) or features.dtype.kind != "f":
            raise SlideError(f"{path.name} holds no numbers named features or feats.")
        if features.size and features.ndim != 2:
            raise SlideError(f"{path.name} holds features of shape {features.shape}, not per tile.")
        if features.size > MAX_VALUES:
            raise SlideError(f"{path.name} is over the limit of {MAX_VALUES:,} values.")
        yield file, features


def _foreign(file: Any, features: Any) -> ForeignFeatures | None:
    if not features.size:
        return None
    placed = file["coords"].attrs if "coords" in file else {}
    tool, encoder, tile_um = "CLAM", None, None
    if "feats" in file:
        tool, encoder, tile_um = (
            "STAMP",
            file.attrs.get("extractor"),
            file.attrs.get("tile_size_um"),
        )
    elif "encoder" in features.attrs or "target_magnification" in placed:
        tool, encoder = "TRIDENT", features.attrs.get("encoder")
        if {"patch_size", "target_magnification"} <= set(placed):
            tile_um = (
                float(placed["patch_size"]) * _UM_AT_1X / float(placed["target_magnification"])
            )
    rounded = None if tile_um is None else round(float(tile_um), 1)
    return ForeignFeatures(tool=tool, encoder=encoder, width=features.shape[1], tile_um=rounded)
