"""Finding the slides in folders, where one slide may be several files."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from acinus.result_files import is_result

SLIDE_SUFFIXES = frozenset(
    {".svs", ".tif", ".tiff", ".btf", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".dcm", ".vms"}
    | {".vmu", ".svslide", ".qptiff", ".png", ".jpg", ".jpeg", ".bmp", ".webp", ".jp2"}
    # No reader for these, but a slide that is passed over must still get its row.
    | {".isyntax", ".vsi", ".kfb", ".sdpc"}
)
_SIGNATURES = {
    "tiff": re.compile(rb"II[*+]\x00|MM\x00[*+]"),
    "other": re.compile(rb"\x89PNG|\xff\xd8\xff|ZISRAWFILE"),
}
_WITHOUT_SIGNATURE = frozenset({".vms", ".vmu", ".svslide", ".bmp", ".webp", ".jp2"})
_MASK_NAME = re.compile(r"_mask\.tiff?$", re.IGNORECASE)


@dataclass(frozen=True)
class SlideFiles:
    path: Path
    """What to call the slide: its file, or the folder that holds only its DICOM series."""
    files: tuple[Path, ...]
    """The file to open first, then any others that hold its pixels."""


def signature_of(path: Path) -> str | None:
    """`dicom`, `tiff` or `other` where the first bytes are those of a slide or an image."""
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return None
        with path.open("rb") as file:
            start = file.read(132)
    except OSError:
        return None
    if start[128:] == b"DICM":
        return "dicom"
    return next((name for name, mark in _SIGNATURES.items() if mark.match(start)), None)


def is_plainly_no_slide(path: Path) -> bool:
    """What a failed copy or download leaves: nothing, zeros, or a page with an error."""
    if path.suffix.lower() in _WITHOUT_SIGNATURE:
        return not path.stat().st_size
    return not signature_of(path)


def is_label_mask(path: Path) -> bool:
    """PANDA keeps `<id>_mask.tiff` beside its slides."""
    return bool(_MASK_NAME.search(path.name))


def slides_named(paths: Iterable[Path]) -> Iterator[SlideFiles]:
    """The slide that each named file belongs to."""

    @cache
    def series_in(folder: Path) -> dict[Path, list[Path]]:
        series = _by_series(sorted(folder.iterdir()))
        return {path: members for members in series for path in members}

    for path in paths:
        others = _side_files(path)
        if signature_of(path) == "dicom":
            others = [other for other in series_in(path.parent).get(path, []) if other != path]
        yield SlideFiles(path, (path, *others))


def slides_under(
    folder: Path, skip: Callable[[Path], bool] = lambda path: False
) -> Iterator[SlideFiles]:
    """Every slide in a folder and below, in name order, but for results and what `skip` accepts.

    A folder that cannot be listed is yielded as a slide, so that it fails by name.
    """
    pending, seen = [folder], set()
    while pending:
        here = pending.pop()
        if here.resolve() in seen:  # links may lead in a circle
            continue
        seen.add(here.resolve())
        try:
            entries = sorted(p for p in here.iterdir() if p.name[0] != "." and not skip(p))
        except OSError:
            yield SlideFiles(here, (here,))
            continue
        files = [p for p in entries if (p.is_file() or not p.exists()) and not is_result(p)]
        yield from _slides_among(here, files)
        pending += [p for p in reversed(entries) if p.is_dir() and not _is_mirax_data(p)]


def _slides_among(folder: Path, files: Sequence[Path]) -> list[SlideFiles]:
    series = _by_series(files)
    taken = {path for members in (*series, *map(_side_files, files)) for path in members}
    slides = [
        SlideFiles(path, (path, *_side_files(path)))
        for path in files
        if path not in taken and path.name != "DICOMDIR"
        if path.suffix.lower() in SLIDE_SUFFIXES or signature_of(path)
    ]
    series = [own for own in series if _dicom_text(own[0], "Modality") != "SEG"]
    alone = len(series) == 1 and not slides
    return slides + [SlideFiles(folder if alone else s[0], tuple(s)) for s in series]


def _by_series(files: Iterable[Path]) -> list[list[Path]]:
    series = defaultdict(list)
    for path in files:
        if signature_of(path) == "dicom" and (uid := _dicom_text(path, "SeriesInstanceUID")):
            series[uid].append(path)
    return list(series.values())


def _is_mirax_data(folder: Path) -> bool:
    return (folder / "Slidedat.ini").exists()


def _side_files(path: Path) -> list[Path]:
    if path.suffix.lower() == ".mrxs" and _is_mirax_data(path.with_suffix("")):
        return sorted(path.with_suffix("").iterdir())
    if path.suffix.lower() in (".vms", ".vmu") and path.is_file():
        named = re.findall(rb"(?:File|MacroImage)[^=\n]*=([^\r\n]+)", path.read_bytes())
        return [path.parent / os.fsdecode(name) for name in named]
    return []


def _dicom_text(path: Path, name: str) -> str | None:
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=[name])
            return str(header[name].value)
    except Exception:  # a damaged file stands alone, and fails by name when it is opened
        return None
