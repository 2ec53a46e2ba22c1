"""The settings of a model's pattern part: a tile classifier or a U-Net."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from acinus.clinical.patterns import PATTERNS
from acinus.errors import ModelError
from acinus.models.familiarity import Familiarity
from acinus.records import Record
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.units import Mpp

PATTERNS_FILE = "patterns.onnx"
type Stain = Literal["none", "macenko", "macenko-dense"]
"""The last takes the stains' strengths from dense pixels alone. Models of formats 1 and 2 do."""


class MinimumFocus(Record):
    """What separates tumour that is scored from the model's noise."""

    outline_confidence: float = Field(default=0.5, gt=0, lt=1)
    """Tissue at or above this cancer probability is outlined, as a focus or a suspicious spot."""
    merge_um: float = Field(default=100, ge=0, le=1000)
    """Outlines this close together are one focus."""
    spot_area_mm2: float = Field(default=0, ge=0, le=0.1)
    """A focus that is not scored is a suspicious spot from this size, and noise below it."""
    confidence: float = Field(default=0.8, gt=0, lt=1)
    area_mm2: float = Field(default=0.04, gt=0, le=0.1)
    """A focus is scored when this much of it reaches `confidence`."""
    upgrade_confidence: float = Field(default=0.7, gt=0, lt=1)
    upgrade_area_mm2: float = Field(default=0.04, gt=0, le=0.1)
    """The same for a higher pattern in a focus that is mostly of a lower one."""
    fitted_on: str | None = None
    """None where these are the defaults."""


class Network(Record):
    """A tile classifier, a U-Net or an encoder, and the scale and grid that it is run on."""

    backbone: str = Field(default="resnet18.a1_in1k", pattern=r"^[A-Za-z0-9_.]+$")
    depth: int | None = Field(default=None, ge=1, le=64)
    """The blocks of a ViT or an XCiT, in place of its own number."""
    stages: int | None = Field(default=None, ge=1, le=8)
    """Cut the backbone after this many stages; None keeps it whole."""
    decoder: tuple[Annotated[int, Field(ge=1, le=2048)], ...] | None = None
    """A U-Net's widths, from the coarsest. None is a tile classifier."""
    mpp: Annotated[
        Annotated[float, Field(ge=FINEST_MPP, le=COARSEST_MPP)] | None,
        BeforeValidator(lambda value: None if value == "fit" else value),
    ] = 1.5
    """None, written "fit" in a recipe, resizes each image to the window whatever its scale."""
    cut_px: int | None = Field(default=None, ge=32)
    """An image that holds several squares of this size is cut into them."""
    window_px: int = Field(default=128, ge=32, le=1024)
    stride_px: int = Field(default=112, ge=16)
    stain: Stain = "none"
    normalise: Literal["backbone", "unit", "tile"] = "backbone"
    """As the backbone was trained; to between 0 and 1; or each tile to mean 0 and variance 1."""
    haar_levels: int = Field(default=0, ge=0, le=3)
    """Of a Haar transform before the backbone. Each halves the sides of what that reads."""
    haar_bands: Literal["approximation", "all"] = "approximation"

    @property
    def halo_px(self) -> int:
        """The context on each side of a window's own cell."""
        return (self.window_px - self.stride_px) // 2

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
        if self.window_px % 2**self.haar_levels:
            raise ValueError(f"window_px must be a multiple of {2**self.haar_levels} for Haar")
        if self.haar_bands == "all" and not self.haar_levels:
            raise ValueError("haar_bands needs haar_levels of 1 or more")
        if self.decoder and (self.window_px % 32 or self.stride_px % 32):
            raise ValueError("a U-Net's window_px and stride_px must be multiples of 32")
        return self


class PatternsPart(Record):
    mode: Literal["windows", "dense"] = "windows"
    network: Network
    classes: tuple[str, ...] = Field(min_length=2)
    temperature: float | None = Field(default=None, ge=0.1, le=10)
    """Divides the logits. None is not calibrated."""
    minimum_focus: MinimumFocus = MinimumFocus()
    familiarity: Familiarity | None = None
    weights_sha256: str

    @property
    def known_patterns(self) -> list[int]:
        return [pattern for pattern in PATTERNS if f"gleason{pattern}" in self.classes]
