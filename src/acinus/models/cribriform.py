"""The cribriform part: its settings, and the whitening that training and grading share."""

import numpy as np
from pydantic import Field

from acinus.models.features import Embedding
from acinus.models.runner import Runner, run_checked
from acinus.records import Record
from acinus.units import Floats, Mask, Rgb

CRIBRIFORM_FILE = "cribriform.onnx"
MIN_FOCUS_MM2 = 0.03
"""About one gland of 0.2 mm."""


class CribriformPart(Record):
    embedding: Embedding
    hidden: int = Field(ge=1, le=8192)
    min_share: float = Field(gt=0, le=1)
    """A tile is judged when this much of it is pattern 4."""
    threshold: float = Field(gt=0, lt=1)
    min_focus_mm2: float = Field(default=MIN_FOCUS_MM2, ge=0, le=1)
    """A smaller focus is not reported, so that one wrong tile cannot make the finding."""
    weights_sha256: str


def whitened(tile: Rgb, pattern4: Mask) -> Rgb:
    return np.where(pattern4[..., None], tile, np.uint8(255))


def cribriform_chances(head: Runner, features: Floats) -> Floats:
    found = run_checked(head, {"features": features}, probabilities=(len(features),))
    return found["probabilities"].astype(float)
