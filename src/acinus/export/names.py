"""The files that are written for a batch, and for each of its slides."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from acinus.errors import UsageError
from acinus.extras import require_extra

RESULTS_FILE, CASES_FILE = "results.csv", "cases.csv"
ANALYSIS_FILE = "analysis.json"
OVERLAY_FILE = "overlay.jpg"
REGIONS_FILE = "regions.geojson"
OUTPUT_FILES = (ANALYSIS_FILE, OVERLAY_FILE, REGIONS_FILE)
"""These are always written."""

Format: TypeAlias = Literal["qupath", "imagescope", "asap", "ome-tiff", "dicom"]
EXPORT_FILES: dict[str, str] = {
    "qupath": REGIONS_FILE,
    "imagescope": "imagescope.xml",
    "asap": "asap.xml",
    "ome-tiff": "patterns.ome.tif",
    "dicom": "patterns.dcm",
}
MAPS = ("ome-tiff", "dicom")
"""Without a pattern part these would show all tissue as free of tumour."""
ALL_FILES = tuple(dict.fromkeys([*OUTPUT_FILES, *EXPORT_FILES.values()]))


def formats_named(names: str | Iterable[str], *, patterns: bool) -> list[str]:
    """Checked against what is installed, and against whether the model has a pattern part."""
    text = names if isinstance(names, str) else ",".join(names)
    formats = list(dict.fromkeys(text.casefold().replace(",", " ").split()))
    for name in formats:
        if name not in EXPORT_FILES:
            raise UsageError(f"There is no export {name!r}: use {', '.join(EXPORT_FILES)}.")
        if name in MAPS and not patterns:
            raise UsageError(f"The model has no pattern part, so there is no map for {name}.")
    if "dicom" in formats:
        require_extra("dicom", "A DICOM segmentation")
    return formats
