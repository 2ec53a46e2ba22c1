"""What an epoch's line of history says of the validation side."""

import numpy as np

from acinus.evaluation.intervals import estimates
from acinus.evaluation.scored import Scored


def validation_figures(scored: Scored, *names: str) -> dict[str, float | None]:
    figures, found = estimates(scored, draws=0), {}
    if scored.probabilities is not None:
        given = scored.probabilities[range(len(scored.truth)), scored.truth]
        found["validation_loss"] = float(-np.log(given + 1e-9).mean())
    return found | {f"validation_{name}": figures[name].value for name in names if name in figures}
