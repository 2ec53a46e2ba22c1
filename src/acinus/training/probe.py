"""`acinus probe`: how well simple classifiers do on each of several frozen encoders."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from acinus.datasets.groups import groups_of
from acinus.datasets.manifest import Manifest
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.seen import seen_and_met
from acinus.datasets.split_settings import named_split
from acinus.datasets.splits import Design, design_splits
from acinus.errors import LeakError, TableError, UsageError
from acinus.evaluation.outputs import check_only_ours
from acinus.evaluation.probing import ProbeName, Probes, probe_rows
from acinus.evaluation.report.page import render_probes
from acinus.evaluation.scored import Scored, positions
from acinus.extras import require_train_extra
from acinus.files import write_text
from acinus.models.card import Card
from acinus.models.folder import Model
from acinus.progress import Progress, silent
from acinus.training.recipe import TileRecipe
from acinus.training.recipe_files import checked
from acinus.training.setup import read_split, with_shared_sides
from acinus.training.tile_data import prepare_tiles
from acinus.wording import some

FIGURES_FILE, PAGE_FILE, PREDICTIONS_FOLDER = "probe.json", "probe.html", "predictions"
MAX_SEEDS, FOLDS = 100, 5
Found = dict[tuple[str, ProbeName], list[Scored]]


def probe(
    data: Data,
    encoders: str | Path | Model | Sequence[str | Path | Model],
    out: str | Path | None = None,
    *,
    seeds: int = 3,
    split: str | Path | None = None,
    allow_pretrained: bool = False,
    seed: int = 0,
    size: int = 256,
    tile_mpp: float = 0.5,
    exhaustive: bool | None = None,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    skip_faulty: bool = False,
    device: str = "auto",
    half: bool | None = None,
    progress: Progress = silent,
) -> Probes:
    """Score a linear and a k-NN probe on each encoder, on tiles that none of them has met.

    Each later encoder is compared with the first. `size` and `tile_mpp` are for cutting slides.
    """
    require_train_extra("Probing")
    from acinus.training.probe_features import candidate, tile_features
    from acinus.training.probes import fit_seeds

    given = [encoders] if isinstance(encoders, str | Path | Model) else encoders
    if not given or not 1 <= seeds <= MAX_SEEDS or seed < 0:
        raise UsageError(f"Probing needs an encoder, 1 to {MAX_SEEDS} seeds, and a seed from 0.")
    if folder := Path(out) if out else None:
        check_only_ours(folder, Probes, (FIGURES_FILE, PAGE_FILE, PREDICTIONS_FOLDER))
    candidates = list(map(candidate, given))
    if len({own.name for own in candidates}) < len(candidates):
        raise UsageError(f"An encoder is named twice: {some(own.name for own in candidates)}.")
    cut = {"window_px": size, "stride_px": size, "mpp": tile_mpp}
    fields = {"network": cut, "classes": "any", "tiling": {"exhaustive": bool(exhaustive)}}
    manifest = read_manifest(data, mpp=mpp, class_map=class_map)
    plan = checked(TileRecipe, fields)
    tiles = prepare_tiles(
        manifest,
        plan,
        class_map,
        any_scale=True,
        skip_faulty=skip_faulty,
        out=folder,
        progress=progress,
    )
    manifest, scale, samples = tiles.manifest, tiles.scale, tiles.manifest.samples
    cards = [card for own in candidates if (card := own.card)]
    design = _design(manifest, split, cards, allow_pretrained, seed)

    rows = {sample.key: row for row, sample in enumerate(samples)}
    truth = positions(scale, [str(sample.label) for sample in samples])
    groups = np.unique(groups_of(samples), return_inverse=True)[1]
    sides = [
        [np.array([rows[s.key] for s in side]) for side in (own.train + own.validation, own.test)]
        for own in design.scoring
    ]
    if any(len(set(truth[pool])) < 2 for pool, _ in sides):
        raise TableError("A probe would have only one class to learn from: choose another --split.")
    scored = [sample for own in design.scoring for sample in own.test]
    found, views = Found(), {}
    for own in candidates:
        unscored = design.scoring[0].train
        features, views[own.name] = tile_features(
            own, samples, unscored, device, half, folder, progress
        )
        turns = fit_seeds(
            features, truth, groups, sides, len(scale.classes), range(seed, seed + seeds)
        )
        for done, fitted in enumerate(turns, 1):
            progress(f"Probing {own.name}", done, seeds)
            for name, chances in fitted.items():
                one = Scored.of(scored, scale, scale.classes, chances)
                found.setdefault((own.name, name), []).append(one)

    foreign = [own.name for own in candidates if not (own.card or own.random)]
    unknown = f"What {some(foreign)} learnt from is not recorded. If it was this data, that leaks."
    said = [f"{card.about.name}: {line}" for card in cards for line in card.about.cautions]
    leaks = [design.final.method] * ("LEAK" in design.final.method)
    probes = Probes(
        scale_kind=scale.kind,
        classes=scale.classes,
        data=manifest.name,
        label_hashes=manifest.table_hashes,
        samples=len(scored),
        groups=len(set(groups_of(scored))),
        split=design.final.method,
        seed=seed,
        seeds=seeds,
        encoders=views,
        cautions=(*leaks, *manifest.notes, *said, *[unknown] * bool(foreign)),
        rows=tuple(sorted(probe_rows(found, seed), key=lambda row: row.probe != "linear")),
    )
    if folder:
        _write(folder, probes, found)
    return probes


def _design(
    manifest: Manifest, split: str | Path | None, cards: Sequence[Card], allowed: bool, seed: int
) -> Design:
    """By default the data's test side, or else folds of all that no encoder has met."""
    named, shared = read_split(split)
    samples, seen = with_shared_sides(manifest, shared).samples, seen_and_met(cards, manifest)

    def design(**fields: object) -> Design:
        own = {"validation_share": 0, "allow_pretrained": allowed}
        settings = checked(TileRecipe, {"split": own | fields}).split
        return design_splits(samples, settings, seed, *seen)

    if named or any(sample.split == "test" for sample in samples):
        found = design(**named_split(named or "official"))
        if not all(own.test for own in found.scoring):
            raise TableError("That split has no test side: choose another --split.")
        return found
    with suppress(LeakError, TableError):
        return design(folds=FOLDS)
    for folds in range(FOLDS, 2, -1):
        with suppress(TableError):
            return design(folds=folds, official=False)
    return design(folds=2, official=False)


def _write(folder: Path, probes: Probes, found: Found) -> None:
    """An encoder's name may be a path, so its predictions go by its place in the list."""
    write_text(folder / FIGURES_FILE, probes.model_dump_json(indent=2) + "\n")
    write_text(folder / PAGE_FILE, render_probes(probes))
    for old in (folder / PREDICTIONS_FOLDER).glob("*.csv"):
        if re.fullmatch(r"\d+-(linear|knn)-seed\d+", old.stem):
            old.unlink()
    for (encoder, name), own in found.items():
        place = list(probes.encoders).index(encoder) + 1
        for turn, scored in enumerate(own, probes.seed):
            scored.write(folder / PREDICTIONS_FOLDER / f"{place}-{name}-seed{turn}.csv")
