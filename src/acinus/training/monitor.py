"""A k-NN classifier's score on labelled tiles, to watch an encoder learn. It decides nothing."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.model_selection import GroupKFold

from acinus.datasets.groups import groups_of
from acinus.datasets.images import Images
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.seen import Seen
from acinus.errors import TableError
from acinus.evaluation.intervals import estimates
from acinus.evaluation.scored import Scored, positions
from acinus.evaluation.windows import window_means
from acinus.models.runner import tile_inputs
from acinus.models.torch_runner import batch_pixels, torch_runner
from acinus.nets.tile_classifier import Features, TileEncoder
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.probes import knn_probe
from acinus.training.recipe import TileRecipe
from acinus.training.setup import Setup
from acinus.training.step import Figures
from acinus.training.tile_data import prepare_tiles
from acinus.units import Floats, Rgb

MAX_TILES, FOLDS = 2000, 5
KEPT_BYTES = 2**29


class Monitor:
    """Each tile is classified by tiles of other patients or slides."""

    def __init__(
        self,
        manifest: Manifest,
        setup: Setup[DinoRecipe],
        test_side: Sequence[Sample],
        class_map: Mapping[str, str] | None,
        skip_faulty: bool,
    ) -> None:
        network = setup.plan.network
        data = prepare_tiles(
            manifest,
            TileRecipe(network=network, classes="any"),
            class_map,
            skip_faulty=skip_faulty,
            out=setup.out,
            progress=setup.progress,
        )
        samples = data.manifest.samples
        tested = Seen.in_samples(test_side).among(samples)
        free = [sample for sample, own in zip(samples, tested, strict=True) if not own]
        drawn = np.random.default_rng(0).permutation(len(free))[:MAX_TILES]
        self._samples = [free[row] for row in sorted(drawn)]
        self._scale, self._images = data.scale, Images(network, KEPT_BYTES)
        groups = groups_of(self._samples)
        if len(set(groups)) < 2:
            raise TableError("They need two patients or slides that are not on the test side.")
        self._folds = list(GroupKFold(min(FOLDS, len(set(groups)))).split(groups, groups=groups))

    def __call__(self, encoder: TileEncoder) -> Figures:
        device, network, scale = encoder.mean.device, self._images.network, self._scale
        run = torch_runner(Features(encoder), device)

        def embed(tiles: Sequence[Rgb], stains: Sequence[Floats | None]) -> Floats:
            return run(tile_inputs(tiles, stains, network.stain))["features"]

        batch = max(1, batch_pixels(device) // network.window_px**2)
        features, failures = window_means(self._samples, self._images, embed, batch, encoder.width)
        if failures or not np.isfinite(features).all():
            return dict.fromkeys(("knn_accuracy", "knn_balanced_accuracy"))
        truth = positions(scale, [str(sample.label) for sample in self._samples])
        found = np.empty((len(truth), len(scale.classes)))
        for train, test in self._folds:
            found[test] = knn_probe(features, truth, train, test, len(scale.classes))
        figures = estimates(Scored.of(self._samples, scale, scale.classes, found), draws=0)
        return {f"knn_{name}": figures[name].value for name in ("accuracy", "balanced_accuracy")}
