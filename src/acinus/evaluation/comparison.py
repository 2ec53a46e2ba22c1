"""`comparison.json`: several runs' figures, and their paired differences from the first."""

import numpy as np

from acinus.evaluation.intervals import DRAWS, Estimate, estimate
from acinus.evaluation.scales import Kind, Scale
from acinus.records import Record
from acinus.units import Floats
from acinus.version import __version__


class Difference(Estimate):
    p_value: float | None = None
    """Two-sided, from the paired bootstrap, and not corrected for the number of figures."""

    def __str__(self) -> str:
        return self.brief + ("" if self.low is None else f", p = {self.p_value:.3f}")

    @property
    def brief(self) -> str:
        if self.value is None:
            return "not defined"
        if self.low is None:
            return f"{self.value:+.3f}"
        return f"{self.value:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


def paired_difference(values: Floats, groups: int) -> Difference:
    """From the difference itself, followed by its value in each draw."""
    found = estimate(values, groups)
    if found.low is None:
        return Difference(**dict(found))
    draws = values[1:][np.isfinite(values[1:])].round(12)
    beyond = min(np.count_nonzero(draws <= 0), np.count_nonzero(draws >= 0))
    # Every draw agrees once every group does, and that happens by chance this often.
    least = 0.5 ** (groups - 1)
    p_value = max(least, 2 * (beyond + 1) / (len(draws) + 1))
    return Difference(**dict(found), p_value=min(1, p_value))


class Run(Record):
    name: str
    metrics: dict[str, Estimate]
    differences: dict[str, Difference]
    """This run minus the first."""


class Comparison(Record):
    format_version: int = 1
    scale_kind: Kind
    classes: tuple[str, ...]
    samples: int
    groups: int
    grouping: str
    seed: int
    bootstrap_draws: int = DRAWS
    acinus_version: str = __version__
    cautions: tuple[str, ...]
    runs: tuple[Run, ...]

    @property
    def scale(self) -> Scale:
        return Scale(self.scale_kind, self.classes)
