"""The manifest: the one description of labelled or unlabelled images."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from acinus.clinical.patterns import class_named
from acinus.errors import TableError
from acinus.files import sha256_of
from acinus.slides.discover import signature_of
from acinus.slides.scale import row_mpp
from acinus.tables import Row, read_table
from acinus.units import Mpp

Side: TypeAlias = Literal["train", "validation", "test"]

FOLDER_TABLE = "tiles.csv"
_SIDES: dict[str, Side] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}


@dataclass(frozen=True)
class Sample:
    path: str
    """As the table wrote it: the key that joins predictions to labels."""
    file: Path
    mpp: Mpp | None = None
    label: str | None = None
    slide: str | None = None
    patient: str | None = None
    centre: str | None = None
    split: Side | None = None
    fold: int | None = None
    origin: str = field(default="", compare=False)
    """The table and row, for messages."""

    @property
    def ids(self) -> list[str]:
        """What ties this sample to others, the widest first."""
        named = (("patient", self.patient), ("slide", self.slide))
        return [f"{kind} {value}" for kind, value in named if value]


@dataclass(frozen=True)
class Manifest:
    samples: tuple[Sample, ...]
    table_hashes: tuple[str, ...]


def read_manifest(*sources: str | Path, mpp: Mpp | None = None) -> Manifest:
    """Read tables, or folders that hold a `tiles.csv`. `mpp` serves rows that give none."""
    tables = [path / FOLDER_TABLE if path.is_dir() else path for path in map(Path, sources)]
    for table in tables:
        if signature_of(table) or (table.name == FOLDER_TABLE and not table.exists()):
            raise TableError(
                f"{table} is {'an image' if table.exists() else 'missing'}: list the images in a "
                "table with path and mpp columns, and give that."
            )
    samples = tuple(sample_of(row, mpp) for table in tables for row in read_table(table))
    return Manifest(samples, tuple(map(sha256_of, tables)))


def refuse_any(samples: Iterable[Sample], fault: str) -> None:
    """Raise one error that names the first faulty row and counts the others."""
    found = list(samples)
    if found:
        more = f" ({len(found) - 1} more rows have this fault)" if len(found) > 1 else ""
        raise TableError(f"{found[0].origin}: {fault.format(found[0])}{more}.")


def sample_of(row: Row, mpp: Mpp | None = None) -> Sample:
    label, split = row.text("label"), row.text("split")
    if split and split.casefold() not in _SIDES:
        raise row.error(f"split is {split!r}; use train, validation or test")
    return Sample(
        file=row.file("path"),
        path=row.cells["path"],
        mpp=row_mpp(row) or mpp,
        label=label and (class_named(label) or label),
        slide=row.text("slide"),
        patient=row.text("patient"),
        centre=row.text("centre"),
        split=_SIDES[split.casefold()] if split else None,
        fold=row.whole_number("fold"),
        origin=f"{row.table}, row {row.line}",
    )
