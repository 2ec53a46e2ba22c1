"""Which exports can be had. It loads none of their libraries."""

from collections.abc import Iterable
from typing import Literal

from acinus.analysis.result import Analysis
from acinus.errors import UsageError
from acinus.extras import require_extra
from acinus.result_files import EXPORT_FILES

type Format = Literal["qupath", "imagescope", "asap", "ome-tiff", "dicom"]
MAPS = ("ome-tiff", "dicom")
"""Without a pattern part these would show all tissue as free of tumour."""


def formats_for(analysis: Analysis) -> list[str]:
    if analysis.slide is None:
        return []
    lacking = set() if analysis.patterns_assessed else {*MAPS}
    lacking |= {"dicom"} if analysis.slide.format != "dicom" else set()
    return [name for name in EXPORT_FILES if name not in lacking]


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
