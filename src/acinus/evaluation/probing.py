"""`probe.json`: several encoders' figures under each probe, averaged over seeds."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal

import numpy as np

from acinus.evaluation.comparison import Difference, paired_difference
from acinus.evaluation.intervals import DRAWS, Estimate, estimate, resample
from acinus.evaluation.scales import Kind, Scale
from acinus.evaluation.scored import Scored
from acinus.records import Record
from acinus.units import Floats
from acinus.version import __version__

type ProbeName = Literal["linear", "knn"]
PROBE_TITLES: dict[ProbeName, str] = {"linear": "linear", "knn": "k-NN"}


class ProbeRow(Record):
    encoder: str
    probe: ProbeName
    metrics: dict[str, Estimate]
    """Each is the mean over the seeds, in every draw of the bootstrap too."""
    spread: dict[str, float | None]
    """The standard deviation over the seeds."""
    differences: dict[str, Difference]
    """This encoder minus the first, under the same probe."""


class Probes(Record):
    format_version: int = 1
    scale_kind: Kind
    classes: tuple[str, ...]
    data: str
    label_hashes: tuple[str, ...]
    samples: int
    groups: int
    split: str
    seed: int
    seeds: int
    bootstrap_draws: int = DRAWS
    acinus_version: str = __version__
    encoders: dict[str, str]
    """What each is, and how it saw the tiles."""
    cautions: tuple[str, ...]
    rows: tuple[ProbeRow, ...]

    @property
    def scale(self) -> Scale:
        return Scale(self.scale_kind, self.classes)

    @property
    def shown(self) -> list[str]:
        """The figures of the one table."""
        areas = [own for own in ("cancer_auc", "auc", "macro_auc") if own in self.rows[0].metrics]
        return ["accuracy", "balanced_accuracy", *areas[:1]]


def probe_rows(
    found: Mapping[tuple[str, ProbeName], Sequence[Scored]], seed: int
) -> Iterator[ProbeRow]:
    """`found` has each encoder's and probe's predictions for the same samples, one set a seed."""
    sets = [scored for own in found.values() for scored in own]
    groups, drawn = sets[0].group_count, iter(resample(sets, seed))
    firsts: dict[ProbeName, dict[str, Floats]] = {}
    for (encoder, probe), own in found.items():
        seeds = list(islice(drawn, len(own)))
        values = {name: np.array([draws[name] for draws in seeds]) for name in seeds[0]}
        means = {name: draws.mean(axis=0) for name, draws in values.items()}
        first = firsts.setdefault(probe, means)
        yield ProbeRow(
            encoder=encoder,
            probe=probe,
            metrics={name: estimate(mean, groups) for name, mean in means.items()},
            spread={
                name: round(float(draws[:, 0].std(ddof=1)), 6)
                if len(draws) > 1 and np.isfinite(draws[:, 0]).all()
                else None
                for name, draws in values.items()
            },
            differences={
                name: paired_difference(mean - first[name], groups)
                for name, mean in means.items()
                if means is not first
            },
        )
