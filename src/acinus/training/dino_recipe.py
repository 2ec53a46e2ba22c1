"""The settings of pretraining."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from acinus.models.card import Card
from acinus.models.patterns_part import Network
from acinus.records import Record
from acinus.training.recipe import Fields, NetworkRecipe
from acinus.training.schedule import DinoSchedule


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
