"""`model.json`: what a model is, how to run it, what it learnt from and how well it does."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from acinus.clinical.patterns import PATTERNS
from acinus.records import Record
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP


class MinimumFocus(Record):
    """What separates tumour that is scored from the model's noise."""

    outline_confidence: float = Field(default=0.5, gt=0, lt=1)
    """Tissue at or above this cancer probability is outlined, as a focus or a suspicious spot."""
    merge_um: float = Field(default=100, ge=0, le=1000)
    """Outlines this close together are one focus."""
    confidence: float = Field(default=0.8, gt=0, lt=1)
    area_mm2: float = Field(default=0.04, gt=0, le=0.1)
    """A focus is scored when this much of it reaches `confidence`."""
    upgrade_confidence: float = Field(default=0.7, gt=0, lt=1)
    upgrade_area_mm2: float = Field(default=0.04, gt=0, le=0.1)
    """The same for a higher pattern in a focus that is mostly of a lower one."""
    fitted_on: str | None = None
    """None where these are the defaults."""


class Network(Record):
    """A tile classifier, and the scale and grid that it is run on."""

    backbone: str = Field(default="resnet18.a1_in1k", pattern=r"^[A-Za-z0-9_.]+$")
    stages: int | None = Field(default=None, ge=1, le=8)
    """Cut the backbone after this many stages; None keeps it whole."""
    mpp: float = Field(default=1.5, ge=FINEST_MPP, le=COARSEST_MPP)
    window_px: int = Field(default=128, ge=32, le=1024)
    stride_px: int = Field(default=112, ge=16)
    stain: Literal["none", "macenko"] = "none"

    @model_validator(mode="after")
    def _windows_leave_no_gaps(self) -> Self:
        if self.stride_px > self.window_px:
            raise ValueError("stride_px is larger than window_px, which would skip tissue")
        return self


class PatternsPart(Record):
    mode: Literal["windows"] = "windows"
    network: Network
    classes: tuple[str, ...] = Field(min_length=2)
    minimum_focus: MinimumFocus = MinimumFocus()
    weights_sha256: str

    @property
    def known_patterns(self) -> list[int]:
        return [pattern for pattern in PATTERNS if f"gleason{pattern}" in self.classes]


class Figure(Record):
    """One measured number, with its 95% interval where it has one."""

    name: str
    value: float | None
    """None is "not defined", as for a class that the data lacks."""
    low: float | None = None
    high: float | None = None


class Measurement(Record):
    protocol: str
    figures: tuple[Figure, ...]


class About(Record):
    """What only the person who trains a model can say of it."""

    name: str = ""
    description: str = ""
    licence: str = "not stated"
    synthetic: bool = False
    credits: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()


class Training(Record):
    acinus_version: str
    settings: dict[str, Any]
    table_hashes: tuple[str, ...]
    split: str
    tiles: dict[str, dict[str, int]]
    """Counts by side of the split, then by class."""
    seen_ids: tuple[str, ...]
    """Hashed patient and slide ids of the training and validation sides."""


class Card(Record):
    format_version: int = 1
    about: About
    patterns: PatternsPart | None = None
    training: Training | None = None
    measurements: tuple[Measurement, ...] = ()
