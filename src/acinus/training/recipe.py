"""Recipes: small TOML files of settings over the shared training code."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, Field, model_validator

from acinus.datasets.slide_labels import Tiling
from acinus.datasets.splits import SplitSettings
from acinus.errors import UsageError
from acinus.files import read_text
from acinus.models.card import About, Card
from acinus.models.cribriform import MIN_FOCUS_MM2
from acinus.models.grader import Aggregator, Loss
from acinus.models.patterns_part import Network
from acinus.records import Record, explain
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.training.schedule import DinoSchedule, Schedule, Steps

RECIPES = Path(__file__).with_name("recipes")
Fields: TypeAlias = dict[str, Any]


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


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[0] <= bounds[1] <= 1:
        raise ValueError("these are the least and the largest share of a tile's area, up to 1")
    return bounds


class Crops(Record):
    """The two global views of a tile fill the window."""

    global_scale: Annotated[tuple[float, float], AfterValidator(_in_order)] = (0.25, 1.0)
    local_count: int = Field(default=5, ge=0, le=16)
    local_scale: Annotated[tuple[float, float], AfterValidator(_in_order)] = (0.05, 0.25)
    local_px: int = Field(default=96, ge=16, le=1024)
    turns: bool = True
    """Beside DINO's mirroring."""
    colour: float = Field(default=1.0, ge=0, le=2)
    """The strength of DINO's colour jitter, and of its chances to grey and to solarise."""
    blur: bool = True


class Distillation(Record):
    outputs: int = Field(default=4096, ge=2, le=262_144)
    hidden: int = Field(default=2048, ge=1, le=16_384)
    bottleneck: int = Field(default=256, ge=2, le=4096)
    student_temperature: float = Field(default=0.1, gt=0)
    centre_momentum: float = Field(default=0.9, ge=0, le=1)
    drop_path: float = Field(default=0.1, ge=0, lt=1)
    """In the student, where the backbone has it."""


class DinoRecipe(NetworkRecipe):
    FOLDER, PART, DEFAULT = "dino", "encoder", "bony-small"
    pretrained: bool = False
    schedule: DinoSchedule = DinoSchedule()
    crops: Crops = Crops()
    dino: Distillation = Distillation()
    min_tissue: float = Field(default=0.5, ge=0, lt=1)
    """The share of a slide's tile that must be tissue."""
    collapse_steps: int = Field(default=2000, ge=0)
    """Stop once the teacher has told no tiles apart for this long. 0 never stops."""

    @model_validator(mode="before")
    @classmethod
    def _with_its_own_defaults(cls, fields: Any) -> Any:
        """Less is held out than for other runs, and an encoder has no grid to run on."""
        if isinstance(split := fields.get("split", {}), dict):
            fields = fields | {"split": {"validation_share": 0.1, "test_share": 0.1} | split}
        if isinstance(network := fields.get("network", {}), dict):
            side = network.get("window_px", Network().window_px)
            fields = fields | {"network": network | {"window_px": side, "stride_px": side}}
        return fields

    @model_validator(mode="after")
    def _fits_an_encoder(self) -> Self:
        if self.network.stages or self.network.cut_px:
            raise ValueError("network: an encoder takes neither stages nor cut_px")
        if self.crops.local_px % 2**self.network.haar_levels:
            raise ValueError("crops.local_px: the Haar transform must be able to halve it")
        return self

    @classmethod
    def kept_from(cls, card: Card) -> Fields:
        assert card.encoder and card.encoder.network
        return {f"network.{name}": value for name, value in card.encoder.network}


R = TypeVar("R", bound=Recipe)


def read_recipe(recipe: str | Path, folder: str = "") -> Fields:
    """What a shipped recipe of this name, or a file, states."""
    names = sorted(path.stem for path in (RECIPES / folder).glob("*.toml"))
    path = RECIPES / folder / f"{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise UsageError(f"{recipe} is neither a shipped recipe ({', '.join(names)}) nor a file.")
    try:
        return tomllib.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"The recipe {recipe} is not valid TOML: {error}.") from error


def overlaid(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> Fields:
    """With settings replaced by their dotted names."""
    fields = dict(fields)
    for name, value in changes.items():
        section, dot, setting = name.partition(".")
        stated = fields.get(section)
        fields[section] = (
            {**(stated if isinstance(stated, dict) else {}), setting: value} if dot else value
        )
    return fields


def checked(kind: type[R], fields: Fields, recipe: object = None) -> R:
    try:
        return kind.model_validate(fields)
    except ValueError as error:
        where = f"The recipe {recipe}, with the options given," if recipe else "The recipe"
        raise UsageError(f"{where} is wrong at {explain(error)}.") from error
