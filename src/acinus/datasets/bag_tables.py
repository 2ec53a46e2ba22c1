"""From tables of grades and folders of feature files to a manifest in which each slide has one."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from acinus.datasets.faults import MISSING
from acinus.datasets.feature_files import SUFFIXES, describe
from acinus.datasets.layouts import panda
from acinus.datasets.layouts.places import files_under
from acinus.datasets.layouts.table import manifest_of
from acinus.datasets.manifest import BAG_TABLE, Fault, Manifest, Sample
from acinus.datasets.read import Data, joined_manifests, read_source
from acinus.datasets.tiling import named_slides
from acinus.datasets.whole_slides import whole_slides
from acinus.errors import SlideError, UsageError
from acinus.slides.discover import signature_of
from acinus.tables import Row, read_table
from acinus.wording import count

_KEYS = ("path", "slide_id", "slide", "image_id", "filename")
_PATIENTS = ("case_id", "case")
"""CLAM's name for a patient."""


def holds_features(source: Path) -> bool:
    return source.is_dir() and any(file.suffix.lower() in SUFFIXES for file in source.iterdir())


def read_bag_manifest(
    data: Data, features: Sequence[str | Path] = (), class_map: Mapping[str, str] | None = None
) -> Manifest:
    """A folder of features among `data` brings its own table, unless another one is given."""
    sources = list(map(Path, [data] if isinstance(data, str | Path) else data))
    folders = [*map(Path, features), *filter(holds_features, sources)]
    tables = [source for source in sources if source not in folders]
    for folder in (folder for folder in folders if not folder.is_dir()):
        raise UsageError(f"{folder} is not a folder of features.")
    for folder in (f for f in folders if not tables and not (f / BAG_TABLE).exists()):
        raise UsageError(
            f"{folder} holds features and no {BAG_TABLE}: also name a table of grades."
        )
    tables = tables or folders
    manifest = joined_manifests(tables, list(map(_read, tables)), None, class_map)
    if any(sample.features is None for sample in manifest.samples):
        manifest = _matched(whole_slides(manifest)[1], folders)
    return manifest.changed(named_slides(manifest.samples))


def place_of(slide: Path) -> str:
    return hashlib.sha256(os.fsencode(slide.absolute())).hexdigest()[:10]


def _read(source: Path) -> Manifest:
    """Other tools' tables name slides by id, and a table may name the feature files themselves."""
    if (source / BAG_TABLE).exists():
        source /= BAG_TABLE
    if source.is_dir() or signature_of(source) or panda.is_its_table(source):
        return read_source(source)
    rows = read_table(source, _KEYS)
    key = next(name for name in _KEYS if name in rows[0].cells)

    def as_ours(row: Row) -> Row:
        cells = dict(row.cells)
        if not (name := cells[key] if key in ("slide", "slide_id") else cells.pop(key)):
            raise row.error(f"{key} is empty")
        if key != "path" and (case := next(filter(cells.__contains__, _PATIENTS), None)):
            cells.setdefault("patient", cells.pop(case))
        if name.lower().endswith(SUFFIXES) and row.file(key).is_file():
            cells.setdefault("features", name)
        return Row(row.table, row.line, cells | {"path": name})

    return manifest_of(list(map(as_ours, rows)))


def _matched(manifest: Manifest, folders: Sequence[Path]) -> Manifest:
    if not folders:
        raise UsageError(
            f"{manifest.name} names no features. Make them with acinus embed, and name its folder."
        )
    by_name: dict[str, list[Path]] = defaultdict(list)
    by_place: dict[str, list[Path]] = defaultdict(list)
    files = {file for folder in folders for file in files_under(folder)}
    for file in sorted(file for file in files if file.suffix.lower() in SUFFIXES):
        name = file.stem
        with suppress(SlideError):  # reported if a row needs it
            if origin := describe(file).origin:
                name = origin.name
                by_place[origin.place].append(file)
        by_name[name].append(file)
    samples, faults = [], []
    for sample in manifest.samples:
        named = (
            by_name.get(str(name)) for name in (sample.file.name, sample.file.stem, sample.slide)
        )
        own = [sample.features] if sample.features else by_place.get(place_of(sample.file))
        own = own or next(filter(None, named), [])
        samples.append(replace(sample, features=own[0] if own else None))
        if not own:
            faults.append(Fault(MISSING, sample, f"no feature file is named after {sample.path}"))
        elif len(own) > 1:
            cause = f"{own[0]} and {own[1]} could both be its features: add a features column"
            faults.append(Fault("Unclear features", sample, cause))
    spare = sum(map(len, by_name.values())) - len({s.features for s in samples} - {None})
    notes = [f"Not used: {count(spare, 'feature file')} that no row names."] * bool(spare)
    return manifest.changed(samples, [*faults, *_shared(samples)], notes)


def _shared(samples: Sequence[Sample]) -> list[Fault]:
    """Namesakes in two folders would else both be given the one file that has their name."""
    owners: dict[Path, Sample] = {}
    return [
        Fault("Unclear features", own, f"{first.path} and {sample.path} both match {file.name}")
        for sample in samples
        if (file := sample.features) and (first := owners.setdefault(file, sample)) is not sample
        for own in (first, sample)
    ]
