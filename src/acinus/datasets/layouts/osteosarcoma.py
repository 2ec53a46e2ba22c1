"""UT-Osteosarcoma: tiles of four patients, with a table or sorted into class folders."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from acinus.datasets.layouts.folders import read_class_folders, samples_under
from acinus.datasets.layouts.places import entries, files_under, images_under, relative
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import TableError
from acinus.files import sha256_of
from acinus.tables import SUFFIXES, Row, read_table

LAYOUT = "UT-Osteosarcoma"
_NAME = re.compile(r"((Case-\d+|P9)-(?:P\d+-)?[A-Z]\d+)-\d+-\d+", re.IGNORECASE)


def matches(folder: Path) -> bool:
    if _rows(folder):
        return True
    firsts = [
        next(files_under(part), part) for part in islice(filter(Path.is_dir, entries(folder)), 9)
    ]
    return len(firsts) > 1 and all(_NAME.fullmatch(_hyphenated(file.stem)) for file in firsts)


def read(folder: Path) -> Manifest:
    rows = _rows(folder)
    manifest = (
        _from_rows(folder, rows) if rows else read_class_folders(folder, samples_under(folder))
    )
    samples, faults = [], []
    for sample in manifest.samples:
        if not (name := _NAME.fullmatch(_hyphenated(sample.file.stem))):
            samples.append(sample)
            faults.append(Fault("Unknown patient", sample, "the name does not start with one"))
        elif re.fullmatch(r"viable\W+non\W*viable", str(sample.label), re.IGNORECASE):
            faults.append(Fault("Two classes, so not used", sample, str(sample.label), False))
        else:
            samples.append(replace(sample, slide=name[1], patient=name[2].capitalize()))
    return replace(manifest.changed(samples, faults), layout=LAYOUT)


def _rows(folder: Path) -> list[Row]:
    for table in entries(folder):
        if table.suffix.lower() in SUFFIXES:
            with suppress(TableError):
                return read_table(table, "image.name")
    return []


def _from_rows(folder: Path, rows: list[Row]) -> Manifest:
    files = {_hyphenated(file.stem): file for file in images_under(folder)}
    samples = []
    for row in rows:
        name = _hyphenated(row.cells["image.name"].removesuffix(".jpg"))
        file, label = files.get(name, folder / f"{name}.jpg"), row.text("classification")
        samples.append(Sample(relative(file, folder), file, label=label, origin=row.origin))
    return Manifest(tuple(samples), (sha256_of(rows[0].table),))


def _hyphenated(name: str) -> str:
    """The table has spaces where the files have hyphens."""
    return re.sub(r"[\s-]+", "-", name.strip())
