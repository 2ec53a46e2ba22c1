"""ICIAR2018 (BACH): `Photos/{Normal,Benign,InSitu,Invasive}/`."""

from pathlib import Path

from acinus.datasets.layouts.places import child, images_under, relative
from acinus.datasets.manifest import Manifest, Sample
from acinus.units import Mpp

MPP = Mpp(0.42)
_CLASSES = ("Normal", "Benign", "InSitu", "Invasive")


def matches(folder: Path) -> bool:
    return all(child(_photos(folder), name).is_dir() for name in _CLASSES)


def read(folder: Path) -> Manifest:
    """Each image counts as a slide, so that its tiles stay together."""
    samples = (
        Sample(relative(file, folder), file, MPP, name, slide=file.stem, origin=str(file))
        for name in _CLASSES
        for file in images_under(child(_photos(folder), name))
    )
    return Manifest(tuple(samples), layout="ICIAR2018")


def _photos(folder: Path) -> Path:
    return folder if folder.name.casefold() == "photos" else child(folder, "Photos")
