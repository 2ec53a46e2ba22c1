"""Which pages of a TIFF are the slide, and what pixel size it records."""

import math
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from acinus.errors import SlideError
from acinus.slides.xml_text import parse_xml

type Planes = Sequence[Any]
"""The pages of one level: one, or one for each of red, green and blue."""
type PixelSize = tuple[float, float] | None

MAX_PAGES = 1000
_SEVERAL_FILES = "The OME-TIFF is spread over several files: export it as one."
_SIDE_IMAGE = re.compile(r"\b(label|macro|overview)\b", re.IGNORECASE)
_UM_PER = {"µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "\\u00B5m": 1.0, "nm": 1e-3}
_UM_PER |= {"mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25_400.0}
_TAG_UNITS: dict[int, str] = {RESUNIT.INCH: "in", RESUNIT.CENTIMETER: "cm"}
_TAG_UNITS |= {RESUNIT.MILLIMETER: "mm", RESUNIT.MICROMETER: "um"}


def read_layout(tiff: TiffFile) -> tuple[list[Planes], PixelSize]:
    """The levels, finest first. Label and macro images are never among them."""
    if not tiff.pages:
        raise SlideError("The file is damaged or cut short: it holds no image.")
    return _ome_layout(tiff) if tiff.is_ome else _plain_layout(tiff)


def _plain_layout(tiff: TiffFile) -> tuple[list[Planes], PixelSize]:
    base = tiff.pages.first
    others = [page.aspage() for page in tiff.pages[1:MAX_PAGES]]
    if not tiff.is_svs and base.samplesperpixel >= 3:
        _refuse_several(1 + sum(_is_another_scan(tiff, base, page) for page in others))
    candidates = [p for p in others if p.is_tiled and (p.is_reduced or tiff.is_svs)]
    candidates += [page.aspage() for page in base.pages or []]
    reduced = {page.imagewidth: page for page in candidates if _is_level_of(base, page)}
    levels = [base, *(reduced[width] for width in sorted(reduced, reverse=True))]
    aperio = re.search(r"\|\s*MPP\s*=\s*(\d+(?:[.,]\d+)?)", base.description)
    if aperio:
        mpp = float(aperio[1].replace(",", "."))
        return [[page] for page in levels], (mpp, mpp)
    return [[page] for page in levels], _tag_mpp(tiff, base)


def _is_another_scan(tiff: TiffFile, base: TiffPage, page: TiffPage) -> bool:
    if page.is_reduced or _is_level_of(base, page) or _SIDE_IMAGE.search(page.description):
        return False
    return 2 * page.size >= base.size or _tag_mpp(tiff, page) == _tag_mpp(tiff, base)


def _is_level_of(base: TiffPage, page: TiffPage) -> bool:
    aspect = base.imagelength / base.imagewidth
    return (
        page.imagewidth < base.imagewidth
        and abs(page.imagelength - page.imagewidth * aspect) <= 1 + aspect
        and page.samplesperpixel == base.samplesperpixel
        and not _SIDE_IMAGE.search(page.description)
    )


def _ome_layout(tiff: TiffFile) -> tuple[list[Planes], PixelSize]:
    root = parse_xml(tiff.ome_metadata or "")
    images = root.findall("{*}Image/{*}Pixels")
    # Before tifffile makes its series, for which it opens the named files and lists every plane.
    files = {root.get("UUID"), *(uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID"))}
    if len(files - {None}) > 1:
        raise SlideError(_SEVERAL_FILES)
    stated = [math.prod(int(image.get(f"Size{axis}", 1)) for axis in "ZCT") for image in images]
    counts = [data.get(name, 0) for data in root.iter() for name in ("PlaneCount", "NumPlanes")]
    if (planes := max(sum(stated), sum(map(int, counts)))) > MAX_PAGES:
        _refuse_several(planes)
    scans = [(series, _ome_mpp(image)) for series, image in zip(tiff.series, images, strict=False)]
    main, mpp = max(scans, key=lambda scan: scan[0].keyframe.size)
    _refuse_several(
        sum(size == mpp if mpp else 2 * other.size >= main.size for other, size in scans)
    )
    if main.is_multifile:
        raise SlideError(_SEVERAL_FILES)
    if main.keyframe.samplesperpixel >= 3:
        _refuse_several(len(main))
    elif len(tiff.pages) > 1 and (
        main.kind != "ome" or len(main) * main.keyframe.samplesperpixel not in stated
    ):  # tifffile only logs a header that it cannot follow
        raise SlideError("The OME header does not say what the file's planes are: export it again.")
    planes = 3 if main.sizes.get("C") == len(main) == 3 else 1
    levels: list[Planes] = [[level[index] for index in range(planes)] for level in main.levels]
    return levels, mpp or _tag_mpp(tiff, main.keyframe)


def _refuse_several(scans: int) -> None:
    """Grading only the first would leave tissue out in silence."""
    if scans > 1:
        raise SlideError(f"The file holds {scans:,} scans or planes: export each as its own file.")


def _ome_mpp(pixels: ElementTree.Element) -> PixelSize:
    across, down = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _UM_PER.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return (across, down) if across and down else None


def _tag_mpp(tiff: TiffFile, page: TiffPage) -> PixelSize:
    unit = _TAG_UNITS.get(page.resolutionunit) or (tiff.imagej_metadata or {}).get("unit")
    across, down = (page.tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution"))
    if unit not in _UM_PER or not across[0] or not down[0]:
        return None
    return _UM_PER[unit] * across[1] / across[0], _UM_PER[unit] * down[1] / down[0]
