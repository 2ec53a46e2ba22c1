"""What a tile's features are: which encoder made them, and from what."""

from typing import Annotated, Any, Literal

from pydantic import Field

from acinus.models.patterns_part import Network, PatternsPart, Stain
from acinus.records import Record, differences
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.units import Mpp

type Pooling = Literal["own", "class", "class+mean"]
type Colour = tuple[float, float, float]
type Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
UNSTATED = "not stated"


class EncoderEntry(Record):
    """How to get an encoder and run it. What is None is taken from the encoder's own files."""

    name: str
    hub_id: str | None = Field(default=None, pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    architecture: str | None = Field(default=None, pattern=r"^(xcit_|vit_|resnet)\w+$")
    """For weights that come as a bare state dict."""
    options: dict[Literal["swiglu", "init_values", "dynamic_img_size"], bool | float] = {}
    pooling: Pooling = "own"
    mean: Colour | None = None
    std: Colour | None = None
    input_px: int = Field(default=224, ge=32, le=1024)
    width: int | None = None
    licence: str = UNSTATED
    folder: str | None = None
    """Where the weights lie, if the user named a place."""


class Encoder(EncoderEntry):
    """An encoder that has been loaded, so that all about it is known."""

    width: int = Field(ge=1)
    weights_sha256: Sha256
    classifier: PatternsPart | None = None
    """Where it is a model's tile classifier."""
    network: Network | None = None
    """Where `train dino` made it."""

    @property
    def shape(self) -> Network | None:
        """Of an encoder that Acinus trained. Such a one is stored, and needs no PyTorch."""
        return self.classifier.network if self.classifier else self.network

    @property
    def file(self) -> str | None:
        return f"encoder-{self.weights_sha256[:12]}.onnx" if self.shape else None


class Embedding(Record):
    """Features that Acinus makes, and so can make again from a slide."""

    encoder: Encoder
    tile_px: int = Field(ge=16, le=8192)
    mpp: float = Field(ge=FINEST_MPP, le=COARSEST_MPP)
    stain: Stain

    @property
    def width(self) -> int:
        return self.encoder.width

    @property
    def read_mpp(self) -> Mpp:
        """The scale at which a tile fills the encoder's input."""
        return Mpp(self.mpp * self.tile_px / self.encoder.input_px)

    def __str__(self) -> str:
        tiles = f"{self.tile_px} px at {self.mpp:g} µm/px, stain normalisation: {self.stain}"
        return f"{self.encoder.name} ({self.width:,} wide) on {tiles}"


class ForeignFeatures(Record):
    """What another tool's file tells of its features."""

    tool: str
    encoder: str | None = None
    width: int = Field(ge=1)
    tile_um: float | None = None

    def __str__(self) -> str:
        return f"{self.encoder or 'an unnamed encoder'} ({self.width:,} wide) from {self.tool}"


type FeatureKind = Embedding | ForeignFeatures


def mismatch(wanted: FeatureKind, found: FeatureKind) -> str | None:
    """How two kinds of features differ. An encoder goes by its weights, and not by its name."""
    if type(wanted) is not type(found):
        return f"they were {wanted}, and are now {found}"
    changes = differences(_identity(wanted), _identity(found))
    if any(change.startswith("encoder.weights_sha256") for change in changes):
        return f"they were {wanted}, and are now {found}, with other weights"
    return "; ".join(changes) or None


def _identity(kind: FeatureKind) -> dict[str, Any]:
    if isinstance(kind, ForeignFeatures):
        return kind.model_dump()
    unsaid = {"name", "hub_id", "revision", "licence", "folder", "classifier", "network"}
    return kind.model_dump(exclude={"encoder": unsaid})
