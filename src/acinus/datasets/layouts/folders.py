"""Folders without a table: images sorted by class, or slides with their annotations."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from acinus.clinical.patterns import class_named
from acinus.datasets.faults import log
from acinus.datasets.layouts.places import files_under, is_litter, relative
from acinus.datasets.manifest import FOLDER_TABLE, SIDE_NAMES, Manifest, Sample
from acinus.errors import TableError
from acinus.slides.annotations.outlines import SUFFIXES, annotations_beside
from acinus.slides.discover import is_label_mask, slides_under
from acinus.slides.formats import is_whole_slide
from acinus.wording import some

MIN_SUBFOLDERS = 3


def read_folder(folder: Path) -> Manifest:
    files = samples_under(folder)
    if not files:
        raise TableError(f"{folder} holds no images, slides or {FOLDER_TABLE}.")
    tops = {file.relative_to(folder).parts[0] for file in files if file.parent != folder}
    if len(tops) > 1 and not any(map(is_whole_slide, files)):
        return read_class_folders(folder, files)
    drawn = defaultdict(list)
    for file in files_under(folder):
        if file.suffix.lower() in SUFFIXES:
            drawn[file.stem].append(file)
    stems = defaultdict(list)
    for file in files:
        stems[file.stem].append(file)
    samples = []
    for file in files:
        # Annotations in a folder of their own are taken only where the name leaves no doubt.
        elsewhere = [*drawn[file.stem], *drawn[file.name]]
        sure = len(elsewhere) == len(stems[file.stem]) == 1 and not annotations_beside(file)
        annotations = elsewhere[0] if sure else None
        path = relative(file, folder)
        side = SIDE_NAMES.get(path.partition("/")[0].casefold())
        samples.append(Sample(path, file, split=side, annotations=annotations, origin=str(file)))
    names = {name for file in files for name in (file.stem, file.name)}
    if stray := [own[0].name for name, own in drawn.items() if name not in names]:
        log.warning(
            f"No slide has the name of {some(stray)}: join them in a table, if they belong."
        )
    return Manifest(tuple(samples), layout="folder")


def read_class_folders(folder: Path, files: list[Path]) -> Manifest:
    """`class/image`, with `train`, `val` and `test` folders above or below the classes."""
    samples = []
    for file in files:
        parts = list(file.relative_to(folder).parts[:-1])
        side = next((part for part in parts[:2] if part.casefold() in SIDE_NAMES), None)
        if side:
            parts.remove(side)
        if len(parts) > 1 and class_named(parts[1]) and not class_named(parts[0]):
            parts[:2] = parts[1::-1]  # the classes lie inside each patient's or slide's folder
        samples.append(
            Sample(
                path=relative(file, folder),
                file=file,
                label=parts[0] if parts else None,
                slide=parts[1] if len(parts) > 1 else None,
                split=SIDE_NAMES[side.casefold()] if side else None,
                origin=str(file),
            )
        )
    if len({s.label for s in samples}) > 3 * len({s.slide for s in samples}) > 3:
        raise TableError(
            f"In {folder}, the classes may be the outer folders or the inner ones: "
            "list the images in a table with path, label and patient columns."
        )
    if len({sample.slide for sample in samples} - {None}) < MIN_SUBFOLDERS:
        return Manifest(tuple(replace(s, slide=None) for s in samples), layout="class folders")
    note = "The folders beside the classes in the paths are taken as slides, and kept whole."
    return Manifest(tuple(samples), layout="class folders", notes=(note,))


def samples_under(folder: Path) -> list[Path]:
    found = (slide.files[0] for slide in slides_under(folder, skip=is_litter))
    return [file for file in found if not is_label_mask(file)]
