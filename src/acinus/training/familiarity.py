"""Fitting a part's familiarity check on its training side."""

from collections.abc import Iterator, Sequence

import numpy as np

from acinus.datasets.bags import Bags
from acinus.datasets.groups import groups_of
from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.errors import SlideError
from acinus.evaluation.windows import covering_windows, in_batches
from acinus.models.classifier import Classifier
from acinus.models.familiarity import FAMILIAR_SHARE, Familiarity, Spread
from acinus.models.folder import Model
from acinus.threads import in_order
from acinus.units import Floats, Ints, Rgb
from acinus.wording import count

MOST_TILES = 2000
TURNS = 4


def fit_spread(features: Floats, groups: Ints) -> Spread:
    """The limit comes from groups that are left out in turn: those in a fit lie too close."""
    turns = (groups if groups.any() else np.arange(len(groups))) % TURNS
    left_out = [
        Spread.of(features[turns != turn]).distances(features[turns == turn])
        for turn in np.unique(turns)
    ]
    limit = float(np.quantile(np.concatenate(left_out), FAMILIAR_SHARE))
    return Spread.of(features).in_units_of(limit or 1)


def with_familiarity(model: Model, part: str, features: Floats, groups: Sequence[str]) -> Model:
    """`groups` name each tile's patient or slide. One tile alone gives no check."""
    if len(features) < 2:
        return model
    names, numbers = np.unique(groups, return_inverse=True)
    fitted_on = f"{count(len(features), 'training tile')} in {count(len(names), 'group')}"
    check = Familiarity.of(fit_spread(features, numbers), fitted_on)
    own = getattr(model.card, part).model_copy(update={"familiarity": check})
    return model.changed(**{part: own})


def sample_textures(
    classifier: Classifier, images: Images, samples: Sequence[Sample]
) -> tuple[Floats, list[str]]:
    """Of single windows as they are, since that is what grading compares with them."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(samples))[:MOST_TILES])
    chosen, groups = [samples[row] for row in rows.tolist()], np.array(groups_of(samples))[rows]
    stains, each = images.fit_stains(chosen), MOST_TILES // len(chosen)

    def windows() -> Iterator[tuple[int, Rgb]]:
        for index, image in images.stream(chosen):
            if isinstance(image, SlideError):
                raise image
            own = list(covering_windows(image, classifier.network))
            yield from ((index, own[at]) for at in rng.permutation(len(own))[:each])

    batches = in_batches(windows(), stains, classifier.textures, classifier.batch_size)
    owners, found = zip(*batches, strict=True)
    return np.concatenate(found), groups[np.concatenate(owners)].tolist()


def sample_features(bags: Bags, samples: Sequence[Sample]) -> tuple[Floats, list[str]]:
    """Equally many of each slide's tiles."""
    rows = range(0, len(samples), -(-len(samples) // MOST_TILES))
    groups, each = groups_of(samples), MOST_TILES // len(rows)

    def drawn(row: int) -> Floats:
        features = bags.load([samples[row]])[0].features
        return features[np.random.default_rng(row).permutation(len(features))[:each]]

    found = list(in_order(drawn, rows))
    owners = [groups[row] for row, own in zip(rows, found, strict=True) for _ in own]
    return np.concatenate(found, dtype=np.float32), owners
