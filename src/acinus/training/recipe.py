"""Recipes: the settings of each kind of run, over the shared training code."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from acinus.datasets.slide_labels import Tiling
from acinus.datasets.split_settings import SplitSettings
from acinus.errors import UsageError
from acinus.models.card import About, Card
from acinus.models.cribriform import MIN_FOCUS_MM2
from acinus.models.grader import Aggregator, Loss
from acinus.models.patterns_part import Network
from acinus.records import Record
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.training.schedule import Schedule, Steps

type Fields = dict[str, Any]


class Augmentation(Record):
    turns: bool = True
    """Turns and flips: tissue has no "up"."""
    stain: float = Field(default=1.0, ge=0, le=2)
    """Strength of the changes in stain and scanner colour."""
    zoom: float = Field(default=0.2, ge=0, le=0.5)
    degrade: float = Field(default=0.5, ge=0, le=1)
    """The chance of softening, and the chance of JPEG loss."""
    edges: float = Field(default=0.3, ge=0, le=1)
    """The chance that glass or ink covers one side, as at the edge of a core."""


class Mixing(Record):
    """What a view of prostate tissue takes from other training tiles."""

    colours: float = Field(default=0, ge=0, le=1)
    """The chance of another's stain, so that no class keeps the colours of its slides."""
    benign: float = Field(default=0, ge=0, le=1)
    """The chance that benign tissue covers one side, as at the edge of a tumour."""


class Recipe(Record):
    FOLDER: ClassVar[str] = ""
    """Of the shipped recipes of this kind."""
    PART: ClassVar[str] = "patterns"
    DEFAULT: ClassVar[str] = "default"
    about: About = About()
    split: SplitSettings = SplitSettings()
    schedule: Steps = Schedule()

    @classmethod
    def kept_from(cls, card: Card) -> Fields:
        """The settings, by their dotted names, that adapting a model cannot change."""
        raise NotImplementedError


class NetworkRecipe(Recipe):
    DENSE: ClassVar[bool] = False
    network: Network = Network()
    pretrained: bool = True
    """Start from the backbone's published weights, downloaded from huggingface.co."""

    @model_validator(mode="after")
    def _decoder_fits_the_task(self) -> Self:
        if bool(self.network.decoder) != self.DENSE:
            raise ValueError("network.decoder: a segmenter needs one, and nothing else has one")
        return self


class PixelRecipe(NetworkRecipe):
    schedule: Schedule = Schedule()
    classes: Literal["prostate", "any"] = "prostate"
    """With prostate, a label that is not benign tissue or a Gleason pattern is a fault."""
    frozen: bool = False
    """Keep the backbone as it starts, and train only the head or the decoder."""
    augmentation: Augmentation = Augmentation()

    @classmethod
    def kept_from(cls, card: Card) -> Fields:
        assert card.patterns
        if bool(card.patterns.network.decoder) != cls.DENSE:
            kind, task = ("tile classifier", "tiles") if cls.DENSE else ("U-Net", "segmenter")
            raise UsageError(f"{card.about.name} is a {kind}: adapt it with acinus train {task}.")
        return {f"network.{name}": value for name, value in card.patterns.network}


class TileRecipe(PixelRecipe):
    balance: float = Field(default=0.5, ge=0, le=1)
    """0 draws each tile once an epoch; 1 draws each class, and each slide in it, equally often."""
    label_smoothing: float = Field(default=0.02, ge=0, lt=1)
    ordinal: float = Field(default=0, ge=0)
    """The weight of the squared errors in "at most this pattern?", beside the cross-entropy."""
    mixing: Mixing = Mixing()
    calibrate: bool = True
    """Fit a temperature out of fold, or else on the validation side."""
    tiling: Tiling = Tiling()


class SegmenterRecipe(PixelRecipe):
    FOLDER, DENSE = "segmenter", True
    quota: float = Field(default=0.125, ge=0, le=0.5)
    """The share of every batch that is kept for tiles of each class. 0 draws by area alone."""
    exhaustive: bool = False
    """Take unmarked tissue as benign, where a row does not say."""
    stroma: bool = False
    """Tell stroma from benign glands, where the masks do."""


class GraderRecipe(Recipe):
    FOLDER = PART = "grader"
    schedule: Schedule = Schedule()
    aggregator: Aggregator = Aggregator()
    loss: Loss = "coral"
    gate: bool = False
    bags: Literal["specimen", "slide"] = "specimen"
    """With specimen, slides that name the same one form one bag."""
    seeds: int = Field(default=1, ge=1, le=20)
    """The members of the ensemble."""
    dropout: float = Field(default=0.25, ge=0, lt=1)
    tile_dropout: float = Field(default=0.2, ge=0, lt=1)
    max_tiles: int = Field(default=4096, ge=1)
    """The most tiles of a bag in one step of training. Grading always takes them all."""
    coverage: float = Field(default=0.9, ge=0.5, lt=1)

    @classmethod
    def kept_from(cls, card: Card) -> Fields:
        part = card.grader
        assert part
        own = {"loss": part.loss, "gate": part.gate is not None, "seeds": len(part.files)}
        return own | {f"aggregator.{name}": value for name, value in part.aggregator}


class CribriformRecipe(Recipe):
    FOLDER = PART = "cribriform"
    schedule: Schedule = Schedule()
    encoder: str = "phikon"
    tile_px: int | None = Field(default=None, ge=16, le=8192)
    mpp: float | None = Field(default=None, ge=FINEST_MPP, le=COARSEST_MPP)
    """With `tile_px`: where None, a model as encoder has its own, and any other SICAPv2's."""
    hidden: int = Field(default=256, ge=1, le=8192)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    min_share: float = Field(default=0.1, gt=0, le=1)
    """A tile of a slide is used when this much of it is pattern 4."""
    min_focus_mm2: float = Field(default=MIN_FOCUS_MM2, ge=0, le=1)

    @classmethod
    def kept_from(cls, card: Card) -> Fields:
        part = card.cribriform
        assert part
        own = part.embedding
        sizes = {"tile_px": own.tile_px, "mpp": own.mpp, "hidden": part.hidden}
        return sizes | {"encoder": own.encoder.name}
