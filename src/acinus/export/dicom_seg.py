"""The pattern map as a DICOM segmentation, in the study and frame of reference of its slide."""

import re
import warnings
from pathlib import Path
from typing import IO

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from acinus.analysis.result import Analysis, SlideFacts
from acinus.errors import SlideError
from acinus.export.label_map import LEGEND, label_map
from acinus.slides.discover import slides_named, slides_under

TILE_PX = 256
SCHEME = "99ACINUS"
"""A private one: the standard's codes for tissue are SNOMED's, which needs a licence."""
_BY_AI = Code("123110", "DCM", "Artificial Intelligence")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_NEEDED = (
    *("StudyInstanceUID", "FrameOfReferenceUID", "ImageOrientationSlide"),
    "TotalPixelMatrixOriginSequence",
)


def write_dicom_seg(analysis: Analysis, slide: SlideFacts, path: Path, file: IO[bytes]) -> None:
    """`path` is the slide. Its patient's identity is copied, as an archive needs it to be."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of liberties that the scanner took
            segmentation = _segmentation(analysis, slide, _finest_level(path, slide))
    except SlideError:
        raise
    except Exception as error:  # an odd header can make either library raise anything
        cause = str(error).rstrip(".")
        raise SlideError(f"No DICOM segmentation can be made of this slide: {cause}.") from error
    segmentation.PatientOrientation = ""  # the standard wants it, and highdicom leaves it out
    segmentation.save_as(file, enforce_file_format=True)


def _finest_level(path: Path, slide: SlideFacts) -> pydicom.Dataset:
    found = slides_under(path) if path.is_dir() else slides_named([path])
    for file in (file for own in found for file in own.files):
        header = pydicom.dcmread(file, stop_before_pixels=True)
        size = header.get("TotalPixelMatrixColumns"), header.get("TotalPixelMatrixRows")
        if size == (slide.width, slide.height) and "VOLUME" in header.ImageType:
            break
    else:
        raise SlideError(f"{path} is no longer the slide that was analysed.")
    for name in _NEEDED:
        if not header.get(name):
            raise SlideError(f"The slide has no {name}, which a DICOM segmentation needs.")
    for name in _MAY_BE_EMPTY:
        header.setdefault(name, "")
    return header


def _segmentation(
    analysis: Analysis, slide: SlideFacts, source: pydicom.Dataset
) -> hd.seg.Segmentation:
    drawn = label_map(analysis, slide)
    present = [value for value in LEGEND if (drawn.values == value).any()] or [1]
    numbers = np.zeros(256, np.uint8)
    numbers[present] = range(1, len(present) + 1)
    measures = source.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    # A position is that of a pixel's centre, so the first of the larger pixels has another.
    [first] = hd.spatial.ImageToReferenceTransformer.for_image(source, for_total_pixel_matrix=True)(
        np.full((1, 2), drawn.factor / 2)
    )
    name = re.sub(r"[^\w .-]", "_", analysis.model.name, flags=re.ASCII)[:50].strip() or "model"
    name += " (synthetic)" * analysis.model.synthetic
    algorithm = hd.AlgorithmIdentificationSequence(name, _BY_AI, analysis.model.sha256, "Acinus")
    return hd.seg.Segmentation(
        [source],
        numbers[drawn.values],
        "BINARY",
        [_segment(number, value, algorithm) for number, value in enumerate(present, 1)],
        series_instance_uid=generate_uid(None),
        series_number=900,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer="Acinus",
        manufacturer_model_name=name,
        software_versions=analysis.acinus_version,
        device_serial_number=analysis.model.sha256[:12],
        series_description="Suggested Gleason patterns, for research only",
        content_label="PATTERNS",
        pixel_measures=hd.PixelMeasuresSequence(
            [float(spacing) * drawn.factor for spacing in measures.PixelSpacing],
            measures.get("SliceThickness") or 0,
        ),
        plane_positions=[hd.PlanePositionSequence("SLIDE", first.tolist(), (1, 1))],
        tile_pixel_array=True,
        tile_size=(TILE_PX, TILE_PX),
    )


def _segment(
    number: int, value: int, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    style = LEGEND[value]
    return hd.seg.SegmentDescription(
        number,
        style.name,
        Code("suggestion", SCHEME, "A model's suggestion"),
        Code(str(value), SCHEME, style.name),
        "AUTOMATIC",
        algorithm,
        display_color=hd.color.CIELabColor.from_rgb(*style.colour),
    )
