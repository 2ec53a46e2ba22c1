"""The manifest: the one description of labelled or unlabelled tiles and slides."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from acinus.clinical.gleason import Score, group_of
from acinus.units import Mpp

type Side = Literal["train", "validation", "test"]

FOLDER_TABLE, BAG_TABLE = "tiles.csv", "bags.csv"
SIDE_NAMES: dict[str, Side] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


class Square(NamedTuple):
    """A tile's place in a slide, in pixels of the finest level."""

    x: int
    y: int
    side: int


type Key = tuple[Path, Square | None]


@dataclass(frozen=True, slots=True)
class Sample:
    """An image, a slide, or a square of either."""

    path: str
    """As the table wrote it: with the square, the key that joins predictions to labels."""
    file: Path
    mpp: Mpp | None = None
    """Of the file."""
    label: str | None = None
    slide: str | None = None
    patient: str | None = None
    centre: str | None = None
    split: Side | None = None
    fold: int | None = None
    duplicate_group: str | None = None
    """Shared by samples that show the same tissue under different ids."""
    square: Square | None = None
    annotations: Path | None = None
    mask: Path | None = None
    exhaustive: bool | None = None
    """Whether all the cancer in the slide is marked."""
    gleason_score: str | None = None
    """Of the slide: `3+4` or `benign`."""
    grade_group: int | None = None
    cribriform: bool | None = None
    basis: str | None = None
    """What the label or grade rests on, where that is not simply the data's own word."""
    source_digest: str | None = None
    """Of the slide that this image was cut from."""
    specimen: str | None = None
    features: Path | None = None
    """The slide's HDF5 file of tile features."""
    stratum: str | None = field(default=None, compare=False)
    """What a split shares out evenly, where that is not the label or grade."""
    digest: str | None = field(default=None, compare=False)
    """Of the file's content, once that has been read."""
    origin: str = field(default="", compare=False)
    """The table and row, or the file, for messages."""

    @property
    def key(self) -> Key:
        return self.file, self.square

    @property
    def known_benign(self) -> bool:
        """By its label, or without one by its grade."""
        return self.label == "benign" if self.label else self.grade_group == 0

    def with_score(self, score: Score | None) -> Self:
        return replace(self, gleason_score=str(score or "benign"), grade_group=group_of(score))

    @property
    def ids(self) -> list[str]:
        """What ties this sample to others, the widest first."""
        named = (("patient", self.patient), ("slide", self.slide))
        return [f"{kind} {value}" for kind, value in named if value]


@dataclass(frozen=True)
class Fault:
    kind: str
    sample: Sample
    cause: str
    serious: bool = True
    """A serious fault stops the work, unless the user asks for its sample to be left out."""

    def __str__(self) -> str:
        return f"{self.sample.origin}: {self.cause.removesuffix('.')}."


@dataclass(frozen=True)
class Manifest:
    samples: tuple[Sample, ...]
    table_hashes: tuple[str, ...] = ()
    """SHA-256 of each file that the labels came from."""
    layout: str = "table"
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    """What a reader of any figure from this data should know."""
    name: str = ""
    """Of the files or folders that it was read from."""

    @property
    def sound(self) -> list[Sample]:
        """The samples without a serious fault."""
        faulty = {fault.sample.key for fault in self.faults if fault.serious}
        return [sample for sample in self.samples if sample.key not in faulty]

    def changed(
        self,
        samples: Iterable[Sample] | None = None,
        faults: Iterable[Fault] = (),
        notes: Iterable[str] = (),
    ) -> Self:
        """With other samples, and with more faults and notes."""
        return replace(
            self,
            samples=self.samples if samples is None else tuple(samples),
            faults=(*self.faults, *faults),
            notes=tuple(dict.fromkeys((*self.notes, *notes))),
        )
