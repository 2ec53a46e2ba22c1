"""`model.json`: what a model is, how to run it, what it learnt from and how well it does."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from acinus.clinical.patterns import PATTERNS
from acinus.errors import ModelError
from acinus.records import Record
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.units import Mpp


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
    mpp: Annotated[
        Annotated[float, Field(ge=FINEST_MPP, le=COARSEST_MPP)] | None,
        BeforeValidator(lambda value: None if value == "fit" else value),
    ] = 1.5
    """None, written "fit" in a recipe, resizes each image to the window whatever its scale."""
    cut_px: int | None = Field(default=None, ge=32)
    """An image that holds several squares of this size is cut into them."""
    window_px: int = Field(default=128, ge=32, le=1024)
    stride_px: int = Field(default=112, ge=16)
    stain: Literal["none", "macenko"] = "none"
    normalise: Literal["backbone", "unit", "tile"] = "backbone"
    """As the backbone was trained; to between 0 and 1; or each tile to mean 0 and variance 1."""

    @property
    def scale(self) -> Mpp:
        if self.mpp is None:
            raise ModelError(
                "The model learnt from images of unknown pixel size, so it cannot be run on a "
                "slide: train it again with --mpp."
            )
        return Mpp(self.mpp)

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

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.name}: not defined"
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.name}: {self.value:.3f}{interval}"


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

    @property
    def cautions(self) -> list[str]:
        synthetic = "The model is synthetic: its figures prove plumbing, and never accuracy."
        return [synthetic] * self.synthetic


class Ancestor(Record):
    name: str
    sha256: str


class Training(Record):
    acinus_version: str
    settings: dict[str, Any]
    table_hashes: tuple[str, ...]
    split: str
    tiles: dict[str, dict[str, int]]
    """Counts by side of the split, then by class."""
    seen_ids: tuple[str, ...]
    """Hashed patient and slide ids of the training and validation sides, and the ancestors'."""
    seen_files: str = ""
    """Likewise the digests of the files' content, joined end to end."""
    ancestors: tuple[Ancestor, ...] = ()
    """The models that this one was adapted from, the oldest first."""
    cautions: tuple[str, ...] = ()
    """What was left out of the data, and what its labels rest on."""


class Card(Record):
    format_version: int = 2
    about: About
    patterns: PatternsPart | None = None
    training: Training | None = None
    measurements: tuple[Measurement, ...] = ()
