"""Finding the slides in folders, where one slide may be several files."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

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


def is_label_mask(path: Path) -> bool:
    """PANDA keeps `<id>_mask.tiff` beside its slides."""
    return bool(_MASK_NAME.search(path.name))


def slide_at(path: Path) -> SlideFiles:
    """The slide that a named file belongs to."""
    if signature_of(path) == "dicom" and (series := _dicom_series(path)):
        siblings = (p for p in sorted(path.parent.iterdir()) if p != path and p.is_file())
        same = (p for p in siblings if signature_of(p) == "dicom" and _dicom_series(p) == series)
        return SlideFiles(path, (path, *same))
    return SlideFiles(path, (path, *_side_files(path)))


def slides_under(folder: Path, skip: Callable[[Path], bool]) -> Iterator[SlideFiles]:
    """Every slide in a folder and below, in name order, but for paths that `skip` accepts.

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
        files = [p for p in entries if p.is_file() or not p.exists()]
        yield from _slides_among(here, files)
        pending += [p for p in reversed(entries) if p.is_dir() and not _is_mirax_data(p)]


def _slides_among(folder: Path, files: Sequence[Path]) -> list[SlideFiles]:
    series: dict[str, list[Path]] = defaultdict(list)
    slides = []
    side_files = {side for path in files for side in _side_files(path)}
    for path in files:
        kind = signature_of(path)
        if path in side_files or path.name == "DICOMDIR":
            continue
        if kind == "dicom" and (uid := _dicom_series(path)):
            series[uid].append(path)
        elif kind or path.suffix.lower() in SLIDE_SUFFIXES:
            slides.append(SlideFiles(path, (path, *_side_files(path))))
    alone = len(series) == 1 and not slides
    return slides + [SlideFiles(folder if alone else s[0], tuple(s)) for s in series.values()]


def _is_mirax_data(folder: Path) -> bool:
    return os.path.exists(folder / "Slidedat.ini")  # noqa: PTH110 (Path.exists can raise)


def _side_files(path: Path) -> list[Path]:
    if path.suffix.lower() == ".mrxs" and _is_mirax_data(path.with_suffix("")):
        return sorted(path.with_suffix("").iterdir())
    if path.suffix.lower() in (".vms", ".vmu") and path.is_file():
        named = re.findall(rb"(?:File|MacroImage)[^=\n]*=([^\r\n]+)", path.read_bytes())
        return [path.parent / os.fsdecode(name) for name in named]
    return []


def _dicom_series(path: Path) -> str | None:
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=[0x0020000E])
            return str(header.SeriesInstanceUID)
    except Exception:  # a damaged file stands alone, and fails by name when it is opened
        return None
