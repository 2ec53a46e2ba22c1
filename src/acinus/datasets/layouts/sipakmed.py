"""SIPaKMeD: `im_<Class>/`, often twice over, with single cells in `CROPPED/`."""

from pathlib import Path

from acinus.datasets.layouts.places import child, entries, images_under, relative
from acinus.datasets.manifest import Manifest, Sample

LAYOUT = "SIPaKMeD"


def matches(folder: Path) -> bool:
    return bool(_cell_folders(folder))


def read(folder: Path) -> Manifest:
    """The cluster that a cell was cut from counts as its slide. Whole clusters are not samples."""
    samples = []
    for label, cells in _cell_folders(folder).items():
        for file in images_under(cells):
            slide = f"{label}/{file.stem.partition('_')[0]}"
            path = relative(file, folder)
            samples.append(Sample(path, file, label=label, slide=slide, origin=str(file)))
    return Manifest(tuple(samples), layout=LAYOUT)


def _cell_folders(folder: Path) -> dict[str, Path]:
    found = {}
    for outer in entries(folder):
        if outer.name.casefold().startswith("im_"):
            for cells in (child(outer, "CROPPED"), child(outer, outer.name, "CROPPED")):
                if cells.is_dir():
                    found[outer.name[3:]] = cells
    return found
