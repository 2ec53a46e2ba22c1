"""Time the intervals and the test against chance, beside a loop over scikit-learn's metrics."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn import metrics
from timing import command, finish, row, seconds, table

from acinus.datasets.manifest import Sample
from acinus.evaluation.chance import against_chance
from acinus.evaluation.intervals import DRAWS, estimates
from acinus.evaluation.scales import CLINICAL
from acinus.evaluation.scored import Scored

LOOPED_DRAWS = 20


def made_up(tiles: int, groups: int) -> Scored:
    """Four classes, and probabilities that are all different: the slowest case."""
    rng, scale = np.random.default_rng(0), CLINICAL["patterns"]
    truth = rng.integers(4, size=tiles)
    odds = np.exp(rng.normal(size=(tiles, 4)) + 1.5 * np.eye(4)[truth])
    samples = [
        Sample(f"{n}.png", Path(f"{n}.png"), label=scale.classes[label], patient=str(n % groups))
        for n, label in enumerate(truth)
    ]
    return Scored.of(samples, scale, scale.classes, odds / odds.sum(axis=1, keepdims=True))


def with_scikit_learn(scored: Scored) -> None:
    """Fewer metrics than Acinus gives, and no shuffles."""
    rng, found = np.random.default_rng(0), scored.probabilities
    for _ in range(LOOPED_DRAWS):
        drawn = rng.integers(scored.group_count, size=scored.group_count)
        weights = {"sample_weight": np.bincount(drawn, minlength=len(drawn))[scored.groups]}
        metrics.cohen_kappa_score(scored.truth, scored.called, weights="quadratic", **weights)
        metrics.precision_recall_fscore_support(scored.truth, scored.called, **weights)
        metrics.roc_auc_score(scored.truth, found, multi_class="ovr", **weights)
        metrics.average_precision_score(scored.truth, found, **weights)


def time_figures(tiles: int, groups: int, folder: Path) -> None:
    scored = made_up(tiles, groups)
    ours = seconds(lambda: (estimates(scored), against_chance(scored)))
    looped = seconds(lambda: with_scikit_learn(scored)) * DRAWS / LOOPED_DRAWS
    scored.write(folder / "table.csv")
    whole = seconds(
        lambda: finish(command("evaluate", folder / "table.csv", "--out", folder / "e"))
    )
    times = f"{ours:.2f} s", f"{looped:.0f} s", f"{looped / ours:.0f}", f"{whole:.1f} s"
    row(f"{tiles:,}", f"{groups:,}", *times)


def main() -> None:
    table("Tiles", "Groups", "Draws and shuffles", "scikit-learn loop", "Times as fast", "Command")
    with tempfile.TemporaryDirectory() as folder:
        for tiles, groups in [(15_000, 150), (15_000, 5_000), (15_000, 15_000), (150_000, 1_500)]:
            time_figures(tiles, groups, Path(folder))


if __name__ == "__main__":
    main()
