"""From what the user named (tables, data sets, folders, slides) to one manifest."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol

from acinus.clinical.class_map import IGNORE, SKIP, ClassMap, spelling_key
from acinus.datasets.layouts import crowdgleason, iciar, osteosarcoma, pairs, panda, sicap, sipakmed
from acinus.datasets.layouts.folders import read_folder
from acinus.datasets.layouts.places import entries
from acinus.datasets.layouts.table import read_user_table
from acinus.datasets.manifest import FOLDER_TABLE, Manifest, Sample
from acinus.errors import TableError, UsageError
from acinus.files import printable
from acinus.slides.discover import signature_of
from acinus.slides.scale import stated_mpp
from acinus.wording import count, some

type Data = str | Path | Sequence[str | Path]
SLIDE_TABLE = "slides.csv"
MAX_WRAPPED = 20


class Layout(Protocol):
    def matches(self, folder: Path) -> bool: ...

    def read(self, folder: Path) -> Manifest: ...


PUBLIC_SETS: tuple[Layout, ...] = (panda, sicap, crowdgleason, iciar, sipakmed, osteosarcoma)


def read_manifest(
    data: Data, *, mpp: float | None = None, class_map: Mapping[str, str] | None = None
) -> Manifest:
    """Read one source or several. `mpp` serves the samples for which the data gives none."""
    sources = [data] if isinstance(data, str | Path) else data
    if not sources:
        raise UsageError("No data was given.")
    return joined_manifests(sources, [read_source(Path(s)) for s in sources], mpp, class_map)


def joined_manifests(
    sources: Sequence[str | Path],
    parts: Sequence[Manifest],
    mpp: float | None,
    class_map: Mapping[str, str] | None,
) -> Manifest:
    """What was read from each of `sources`, with one name for each file and for each label."""
    names, stated = ClassMap(class_map), stated_mpp(mpp)
    spellings: dict[str, str] = {}

    @cache
    def label_for(text: str | None) -> str | None:
        label = text and names.label(text)
        return spellings.setdefault(spelling_key(label), label) if label else None

    @cache
    def tidy(file: Path) -> Path:
        """One file has one name, however the tables spell the way to it."""
        return resolved(file.parent) / file.name

    resolved = cache(lambda folder: Path(os.path.realpath(folder)))

    def finish(sample: Sample) -> Sample:
        label, file = label_for(sample.label), tidy(sample.file)
        return replace(sample, file=file, mpp=sample.mpp or stated, label=label)

    every = [finish(sample) for part in parts for sample in part.samples]
    samples = tuple(sample for sample in every if sample.label not in (IGNORE, SKIP))
    if not samples:
        raise TableError(f"There are no samples in {some(sources)}.")
    notes = [note for part in parts for note in part.notes]
    if ignored := len(every) - len(samples):
        notes.append(f"The class map leaves out {count(ignored, 'sample')}.")
    return Manifest(
        samples,
        tuple(hashed for part in parts for hashed in part.table_hashes or [_listing_hash(part)]),
        ", ".join(dict.fromkeys(part.layout for part in parts)),
        tuple(replace(f, sample=finish(f.sample)) for part in parts for f in part.faults),
        tuple(dict.fromkeys(notes)),
        some(printable(Path(source).resolve().name) for source in sources),
    )


def read_source(path: Path) -> Manifest:
    if not path.is_dir():
        if signature_of(path):
            return Manifest((Sample(path.name, path, origin=str(path)),), layout="slide")
        if panda.is_its_table(path):
            return panda.read(path.parent)
        return read_user_table(path)
    if (path / FOLDER_TABLE).exists():
        return read_user_table(path / FOLDER_TABLE)
    if layout := _layout_of(path):
        return layout.read(path)
    if (path / SLIDE_TABLE).exists():
        return read_user_table(path / SLIDE_TABLE)
    if pairs.matches(path):
        return pairs.read(path)
    # An archive often unpacks into a folder of its own.
    inner = [entry for entry in entries(path) if entry.is_dir()]
    found = {entry: layout for entry in inner[:MAX_WRAPPED] if (layout := _layout_of(entry))}
    if len(found) > 1:
        raise TableError(
            f"{path} holds several data sets ({some(p.name for p in found)}): name one."
        )
    for entry, layout in found.items():
        return layout.read(entry)
    if len(inner) == 1 and not any(map(signature_of, entries(path))):
        return read_source(inner[0])
    return read_folder(path)


def _layout_of(folder: Path) -> Layout | None:
    return next((layout for layout in PUBLIC_SETS if layout.matches(folder)), None)


def _listing_hash(manifest: Manifest) -> str:
    """Where labels come from folders, the list of files stands for the label file."""
    listing = "\n".join(sample.path for sample in manifest.samples)
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
