"""The pattern map as a pyramidal OME-TIFF of class numbers, with their colours as its palette."""

import math
from typing import IO, Any
from uuid import uuid4

import numpy as np
import tifffile

from acinus.analysis.result import Analysis, SlideFacts
from acinus.export.label_map import LEGEND, label_map
from acinus.export.outlines import source_of

TILE_PX = 256


def write_ome_tiff(analysis: Analysis, slide: SlideFacts, file: IO[bytes]) -> None:
    drawn = label_map(analysis, slide)
    mpp, source = slide.mpp * drawn.factor, source_of(analysis)
    legend = {"0": "Glass"} | {str(value): style.name for value, style in LEGEND.items()}
    metadata: dict[str, Any] = {
        "axes": "YX",
        "Name": f"Patterns ({source})",
        "Description": "For research only: a pathologist decides.",
        "Creator": f"Acinus {analysis.acinus_version}",
        "UUID": uuid4().urn,  # by default it holds the network address of this computer
        "Channel": {"Name": "Class"},
        "MapAnnotation": legend | {"downsample": str(drawn.factor), "model": analysis.model.sha256},
        "Plane": {},
    }
    for axis, origin in zip("XY", slide.origin, strict=True):
        metadata |= {f"PhysicalSize{axis}": mpp, f"PhysicalSize{axis}Unit": "µm"}
        metadata["Plane"] |= {f"Position{axis}": origin * slide.mpp, f"Position{axis}Unit": "µm"}
    palette = np.full((256, 3), 255, np.uint16)
    palette[list(LEGEND)] = [style.colour for style in LEGEND.values()]
    smaller = max(1, math.ceil(math.log2(max(drawn.values.shape) / TILE_PX)))
    with tifffile.TiffWriter(file, ome=True) as tiff:
        for level in range(1 + smaller):
            step = 2**level  # a mean of class numbers would be another class
            own: dict[str, Any] = {"subifds": smaller, "metadata": metadata}
            tiff.write(
                drawn.values[::step, ::step],
                photometric="palette",
                colormap=palette.T * 257,
                tile=(TILE_PX, TILE_PX),
                compression="zlib",
                compressionargs={"level": 1},
                resolution=(1e4 / (mpp * step),) * 2,
                resolutionunit="CENTIMETER",
                **({"subfiletype": 1} if level else own),
            )
