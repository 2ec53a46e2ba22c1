"""The two classifiers that features are judged by."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from acinus.evaluation.probing import ProbeName
from acinus.threads import in_order
from acinus.units import Floats, Ints

NEIGHBOURS, NEIGHBOUR_TEMPERATURE = 20, 0.07
"""As DINO's."""
PENALTIES = (1000.0, 100.0, 10.0, 1.0)
UNTUNED = 100.0
MAX_ITERATIONS = 300
VALIDATE_EVERY = 5


def fit_seeds(
    features: Floats,
    truth: Ints,
    groups: Ints,
    sides: Sequence[Sequence[Ints]],
    classes: int,
    seeds: range,
) -> Iterator[dict[ProbeName, Floats]]:
    """A thread for each seed. Within a fit, NumPy's and SciPy's pools slow each other tenfold."""
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        yield from in_order(partial(fit_probes, features, truth, groups, sides, classes), seeds)


def fit_probes(
    features: Floats,
    truth: Ints,
    groups: Ints,
    sides: Sequence[Sequence[Ints]],
    classes: int,
    seed: int,
) -> dict[ProbeName, Floats]:
    """`sides` are pairs of rows: those to learn from and those to score, which are then joined."""
    rng, linear, knn = np.random.default_rng(seed), [], []
    for pool, test in sides:
        train, validation = _set_aside(pool, truth, groups, rng)
        linear.append(linear_probe(features, truth, train, validation, test, classes))
        knn.append(knn_probe(features, truth, train, test, classes))
    return {"linear": np.concatenate(linear), "knn": np.concatenate(knn)}


def _set_aside(
    pool: Ints, truth: Ints, groups: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """A fifth of the groups, rounded down, among those with each class as their commonest."""
    names, owners = np.unique(groups[pool], return_inverse=True)
    tallies = np.zeros((len(names), truth.max() + 1))
    np.add.at(tallies, (owners, truth[pool]), 1)
    commonest, aside = tallies.argmax(axis=1), np.zeros(len(names), bool)
    for label in np.unique(commonest):
        own = rng.permutation(np.flatnonzero(commonest == label))
        aside[own[: len(own) // VALIDATE_EVERY]] = True
    if np.count_nonzero(tallies[~aside].any(axis=0)) < 2:
        aside[:] = False
    return pool[~aside[owners]], pool[aside[owners]]


def knn_probe(features: Floats, truth: Ints, train: Ints, test: Ints, classes: int) -> Floats:
    """Votes of the nearest tiles by cosine, once the training tiles' mean is taken off."""
    centred = features - features[train].mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)

    def votes(distances: Floats) -> Floats:
        return np.exp(-(distances**2) / 2 / NEIGHBOUR_TEMPERATURE)  # cosine = 1 - distance² / 2

    model = KNeighborsClassifier(min(NEIGHBOURS, len(train)), weights=votes, algorithm="brute")
    return _over_all(model.fit(unit[train], truth[train]), unit[test], classes)


def linear_probe(
    features: Floats, truth: Ints, train: Ints, validation: Ints, test: Ints, classes: int
) -> Floats:
    """Logistic regression on standardised features, with the penalty that validates best."""
    spread = features[train].std(axis=0)
    scaled = (features - features[train].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
    found = []
    for model.alpha in PENALTIES if len(validation) else [UNTUNED]:
        model.fit(scaled[train], truth[train])
        chances = _over_all(model, scaled[np.concatenate([validation, test])], classes)
        given = chances[np.arange(len(validation)), truth[validation]]
        found.append((-np.log(given + 1e-9).sum(), chances[len(validation) :]))
    return min(found, key=lambda own: own[0])[1]


def _over_all(
    model: LogisticRegression | KNeighborsClassifier, features: Floats, classes: int
) -> Floats:
    """A class that was not trained on has probability 0."""
    return model.predict_proba(features) @ np.eye(classes)[model.classes_]
