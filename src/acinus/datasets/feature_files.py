"""One slide's tile features in HDF5: written as TRIDENT does, and read from CLAM and STAMP too."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from acinus.datasets.hdf5_header import NOUN, Array, opened, read_header
from acinus.errors import SlideError
from acinus.files import replacing
from acinus.models.bag import Bag
from acinus.models.features import Embedding, FeatureKind, ForeignFeatures
from acinus.records import Record
from acinus.slides.failures import named_failures

SUFFIXES = (".h5", ".hdf5")
FORMAT_VERSION = 3
_CHECKSUMMED = {"compression": "gzip", "compression_opts": 0}
"""Not compressed. HDF5's own checksum cannot tell two bytes of 0 from two of 255."""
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
    # From version 1.10 the file's own structure has checksums too.
    with replacing(path) as partial, h5py.File(partial, "w", libver=("v110", "v110")) as file:

        def store(name: str, values: Any, dtype: str) -> Any:
            return file.create_dataset(name, data=values, dtype=dtype, **_CHECKSUMMED)

        features = store("features", bag.features, "float32")
        features.attrs.update(encoder=encoder.name, name=origin.name)
        store("coords", bag.coords, "int64").attrs.update(
            patch_size=embedding.tile_px,
            patch_size_level0=side,
            level0_magnification=_UM_AT_1X / origin.mpp,
            target_magnification=_UM_AT_1X / embedding.mpp,
            overlap=0,
            name=origin.name,
            level0_width=origin.width,
            level0_height=origin.height,
        )
        store("sharpness", bag.sharpness, "float32")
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
    root, arrays = read_header(path, "features", "feats", "coords", "sharpness")
    with named_failures(NOUN):
        if "acinus_embedding" in root and root["format_version"] > FORMAT_VERSION:
            raise SlideError(f"{path.name} is from a later release: upgrade Acinus.")
        features = arrays.get("features", arrays.get("feats"))
        if features is None or features.kind != "f":
            raise SlideError(f"{path.name} holds no numbers named features or feats.")
        shape = tuple(features.shape)
        if shape[:1] == (0,) and "acinus_embedding" not in root:
            return FeatureFile(path, 0, None)
        if len(shape) != 2:
            raise SlideError(f"{path.name} holds features of shape {shape}, not per tile.")
        tiles, width = shape
        for name, expected in (("coords", [tiles, 2]), ("sharpness", [tiles])):
            if name in arrays and arrays[name].shape != expected:
                raise SlideError(f"{path.name} has {name} that do not fit its {tiles:,} tiles.")
        if "acinus_embedding" not in root:
            return FeatureFile(path, tiles, _foreign(root, arrays, width))
        embedding = Embedding.model_validate_json(root["acinus_embedding"])
        if width != embedding.width:
            raise SlideError(f"{path.name} has features of another width than it states.")
        origin = Origin.model_validate_json(root["acinus_slide"])
        return FeatureFile(path, tiles, embedding, "sharpness" in arrays, origin)


def read_bag(path: Path) -> Bag:
    tiles = describe(path).tiles
    with named_failures(NOUN), opened(path) as file, np.errstate(all="ignore"):
        features = file["features" if "features" in file else "feats"][()]
        if features.dtype != np.float16:
            features = features.astype(np.float32, copy=False)
        coords = file["coords"][()] if tiles and "coords" in file else np.zeros((tiles, 2))
        sharpness = file["sharpness"][()] if "sharpness" in file else None
    if not np.isfinite(coords).all():
        raise SlideError(f"{path.name} holds coords that are not numbers.")
    return Bag(features, coords, sharpness)


def _foreign(root: dict[str, Any], arrays: dict[str, Array], width: int) -> ForeignFeatures:
    placed = arrays["coords"].attributes if "coords" in arrays else {}
    tool, encoder, tile_um = "CLAM", None, None
    if "features" not in arrays:
        tool, encoder, tile_um = "STAMP", root.get("extractor"), root.get("tile_size_um")
    elif "encoder" in arrays["features"].attributes or "target_magnification" in placed:
        tool, encoder = "TRIDENT", arrays["features"].attributes.get("encoder")
        if {"patch_size", "target_magnification"} <= set(placed):
            mpp = _UM_AT_1X / float(placed["target_magnification"])
            tile_um = float(placed["patch_size"]) * mpp
    rounded = None if tile_um is None else round(float(tile_um), 1)
    return ForeignFeatures(tool=tool, encoder=encoder, width=width, tile_um=rounded)
