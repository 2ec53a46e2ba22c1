"""Phantoms as pyramidal TIFF slides."""

from pathlib import Path

from acinus.datasets.phantom.geometry import Phantom
from acinus.datasets.phantom.painter import Painter
from acinus.slides.pyramid import write_pyramid

DESCRIPTION = "Acinus phantom: synthetic tissue"


def write_phantom(phantom: Phantom, path: str | Path, mpp: float = 1.0) -> Path:
    """The same phantom and pixel size always give the same file."""
    write_pyramid(Path(path), phantom.size_px(mpp), mpp, Painter(phantom, mpp).square, DESCRIPTION)
    return Path(path)
