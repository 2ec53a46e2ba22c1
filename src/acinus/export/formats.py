"""An analysis as a file for another program."""

import io
import json
from pathlib import Path
from xml.etree import ElementTree

from acinus.analysis.result import Analysis
from acinus.errors import UsageError
from acinus.export.asap import to_asap
from acinus.export.choices import Format, formats_named
from acinus.export.geojson import to_geojson
from acinus.export.imagescope import to_imagescope
from acinus.export.ome_tiff import write_ome_tiff
from acinus.files import replacing


def exported(analysis: Analysis, format: str, slide: str | Path | None = None) -> bytes:
    """Only `dicom` reads the slide, from `slide` or else from where it was analysed."""
    if len(named := formats_named(format, patterns=analysis.patterns_assessed)) != 1:
        raise UsageError(f"One format is needed, not {format!r}.")
    if (facts := analysis.slide) is None:
        raise UsageError("The slide failed, so there is nothing to export.")
    file = io.BytesIO()
    match named[0]:
        case "qupath":
            return json.dumps(to_geojson(analysis), separators=(",", ":")).encode()
        case "imagescope" | "asap" as name:
            root = (to_asap if name == "asap" else to_imagescope)(analysis, facts)
            ElementTree.indent(root, "\t")
            return ElementTree.tostring(root, "us-ascii")  # the same in every encoding
        case "ome-tiff":
            write_ome_tiff(analysis, facts, file)
        case "dicom":
            if facts.format != "dicom":
                raise UsageError("Only a DICOM slide can have a DICOM segmentation.")
            from acinus.export.dicom_seg import write_dicom_seg

            write_dicom_seg(analysis, facts, Path(slide or analysis.path), file)
    return file.getvalue()


def write_export(
    analysis: Analysis, format: Format | str, file: str | Path, slide: str | Path | None = None
) -> None:
    """Write one export. `slide` is where a DICOM slide lies now, if it has moved."""
    data = exported(analysis, format, slide)
    with replacing(Path(file)) as partial:
        partial.write_bytes(data)
