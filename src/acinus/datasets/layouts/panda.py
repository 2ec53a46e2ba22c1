"""PANDA: `train.csv`, `train_images/` and `train_label_masks/`."""

from contextlib import suppress
from pathlib import Path

from acinus.datasets.faults import CONFLICT
from acinus.datasets.layouts.places import child, entries
from acinus.datasets.layouts.table import graded
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import TableError
from acinus.files import sha256_of
from acinus.tables import read_table

TABLE = "train.csv"
NO_DUPLICATES = (
    "PANDA holds near-duplicate slides, and there is no duplicates.csv (image_id, group_id) "
    "beside train.csv to keep them together."
)


def matches(folder: Path) -> bool:
    with suppress(TableError):
        columns = read_table(child(folder, TABLE), "image_id")[0].cells
        return "data_provider" in columns and "path" not in columns
    return False


def is_its_table(path: Path) -> bool:
    return path.name == TABLE and matches(path.parent)


def read(folder: Path) -> Manifest:
    tables, groups = [child(folder, TABLE)], {}
    if (duplicates := child(folder, "duplicates.csv")).exists():
        tables.append(duplicates)
        groups = {
            r.cells["image_id"]: r.text("group_id") for r in read_table(duplicates, "image_id")
        }
    images = child(folder, "train_images")
    masks = {path.name: path for path in entries(child(folder, "train_label_masks"))}
    samples, faults = [], []
    for row in read_table(tables[0], "image_id"):
        name = row.cells["image_id"]
        plain = Sample(
            path=f"train_images/{name}.tiff",
            file=images / f"{name}.tiff",
            slide=name,
            centre=row.text("data_provider"),
            duplicate_group=groups.get(name),
            mask=masks.get(f"{name}_mask.tiff"),
            origin=row.origin,
        )
        sample, conflict = graded(plain, row)
        samples.append(sample)
        if conflict:  # the published set has one, and the challenge was scored on the group
            faults.append(Fault(f"{CONFLICT}, group kept", sample, conflict, serious=False))
    notes = () if groups else (NO_DUPLICATES,)
    return Manifest(tuple(samples), tuple(map(sha256_of, tables)), "PANDA", tuple(faults), notes)
