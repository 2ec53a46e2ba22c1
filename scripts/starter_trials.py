"""The figures on `starter`'s card that its training run does not give."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import binomtest
from starter_data import TEST_FOLD, data_folder, mosaics, panda, zurich
from starter_shifts import Shift, ShiftedImages, shifts

import acinus
from acinus.datasets.manifest import Sample
from acinus.evaluation.intervals import estimate, estimates, resample
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.scales import CLINICAL
from acinus.evaluation.scored import Scored
from acinus.evaluation.titles import title
from acinus.files import write_text
from acinus.models.card import Figure, Measurement
from acinus.models.folder import CARD_FILE, Model, load_model
from acinus.units import Mpp

PATTERNS, GROUPS = CLINICAL["patterns"], CLINICAL["groups"]
METRICS = ("cancer_auc", "sensitivity_at_90", "qwk", "calibration_error")
CASE_SLIDES = 12
MOSAICS = {
    "3 to 7 mm": "--count 36 --seed 81",
    "1 mm": "--count 36 --seed 84 --extent 4 4",
    "0.25 mm": "--count 90 --seed 85 --extent 1 1",
}
OSTEOSARCOMA_MPP = 2.0
"""Scanned at 10x, and then halved."""
Sides = Sequence[tuple[Model, Sequence[Sample]]]


def add_to_card(run: Path, without_zurich: Path, kept: Path) -> None:
    model, twin = load_model(run), load_model(without_zurich)
    tiles, others = (acinus.read_manifest(own).samples for own in (panda(), zurich()))
    folds = [
        (
            model if fold == TEST_FOLD else load_model(run / f"fold-{fold}"),
            [sample for sample in tiles if sample.fold == fold],
        )
        for fold in range(5)
    ]
    shifted = shifts([*tiles, *others])
    pooled = (
        f"All five folds pooled: {len(tiles):,} PANDA tiles, each scored by a model that never saw "
        "its slide: fold 2 by these weights, and the rest by uncalibrated models of three folds. "
        "The recipe was chosen on fold 3. 95% intervals by bootstrap over slides"
    )
    abroad = (
        f"Another centre: {len(others)} Zurich tiles, by the same recipe trained without them. 95% "
        "intervals by bootstrap over tiles, which have no ids, so they are too narrow"
    )
    found = [
        *model.card.measurements,
        Measurement(protocol=pooled, figures=tuple(_on_tiles(folds, shifted))),
        Measurement(protocol=abroad, figures=tuple(_on_tiles([(twin, others)], shifted))),
        _on_mosaics(model, kept),
        _on_other_tissue(model, twin, folds[TEST_FOLD][1], others),
    ]
    card = model.changed(measurements=tuple(found)).card
    write_text(run / CARD_FILE, card.model_dump_json(indent=2) + "\n")


def _scored(sides: Sides, shift: Shift | None = None) -> Scored:
    parts = []
    for model, samples in sides:
        images = shift and ShiftedImages(model.patterns.network, shift)
        found = classify_samples(samples, model.classifier, images=images)
        parts.append(Scored.of(samples, PATTERNS, found.classes, found.probabilities))
    return Scored.joined(parts)


def _on_tiles(sides: Sides, shifted: dict[str, Shift]) -> Iterator[Figure]:
    plain = _scored(sides)
    karolinska = np.array([sample.centre == "karolinska" for sample in plain.samples])
    parts = {"": np.ones_like(karolinska), ", karolinska alone": karolinska}
    parts = {name: rows for name, rows in parts.items() if rows.any()}
    recalls = [f"recall[{name}]" for name in PATTERNS.classes]
    for name, rows in parts.items():
        found = estimates(plain.among(rows))
        for metric in (*METRICS, *recalls * (not name)):
            yield Figure(name=title(metric, PATTERNS) + name, **dict(found[metric]))
    for how, shift in shifted.items():
        moved = _scored(sides, shift)
        for name, rows in parts.items():
            before, after = resample([own := plain.among(rows), moved.among(rows)], seed=0)
            fall = estimate(before["cancer_auc"] - after["cancer_auc"], own.group_count)
            yield Figure(name=f"fall in cancer AUC, {how}{name}", **dict(fall))


def _share(name: str, outcomes: Sequence[object]) -> Figure:
    hits, total = sum(map(bool, outcomes)), len(outcomes)
    low, high = binomtest(hits, total).proportion_ci(method="wilson")
    bounds = {"value": hits / total, "low": low, "high": high}
    return Figure(name=f"{name} ({hits} of {total})", **{k: round(v, 6) for k, v in bounds.items()})


def _on_mosaics(model: Model, kept: Path) -> Measurement:
    calls = {
        size: [
            (row, acinus.analyse(row["path"], model))
            for row in mosaics(kept / f"test-{size.replace(' ', '-')}", TEST_FOLD, options)
        ]
        for size, options in MOSAICS.items()
    }
    benign = [own for pairs in calls.values() for row, own in pairs if row["isup_grade"] == "0"]
    alarms = _share("benign, called cancer or suspicious", [own.grade_group != 0 for own in benign])
    of_case = {k: round(1 - (1 - v) ** CASE_SLIDES, 6) for k, v in alarms if k != "name"}
    figures = [
        alarms,
        _share("benign, called cancer", [own.tumour for own in benign]),
        Figure(name=f"a false alarm in a benign case of {CASE_SLIDES} such slides", **of_case),
    ]
    for size, pairs in calls.items():
        cancer = [(_tumour_mm(row), own) for row, own in pairs if row["isup_grade"] != "0"]
        found = [own.tumour or own.spots for _, own in cancer]
        close = [abs((own.tumour_mm or 0) / true - 1) <= 0.2 for true, own in cancer]
        figures += [
            _share(f"{size} of cancer, called cancer or suspicious", found),
            _share(f"{size} of cancer, called cancer", [own.tumour for _, own in cancer]),
            _share(f"{size} of cancer, length within 20%", close),
        ]
    rows, analyses = zip(*calls["3 to 7 mm"], strict=True)
    graded = Scored(
        [Sample(row["path"], Path(row["path"])) for row in rows],
        GROUPS,
        np.array([int(row["isup_grade"]) for row in rows]),
        np.array([own.grade_group or 0 for own in analyses]),
    )
    name = "benign or 3 to 7 mm of cancer, quadratic weighted kappa of the group"
    protocol = (
        "Mosaics of the test side's tiles, laid out as cores. They prove plumbing, never accuracy. "
        "95% intervals over mosaics, which share tiles, so they are too narrow. A case's slides "
        "are taken as independent. They were scored twice: the first minimum focus left no room "
        "for doubt and called 13 of the 42 benign ones cancer, so it was fitted again with some, "
        "on the other folds. The figures for benign mosaics are therefore not fully independent"
    )
    kappa = Figure(name=name, **dict(estimates(graded)["qwk"]))
    return Measurement(protocol=protocol, figures=(*figures, kappa))


def _tumour_mm(row: dict[str, str]) -> float:
    return sum(float(row[f"pattern{pattern}_mm"]) for pattern in (3, 4, 5))


def _on_other_tissue(
    model: Model, twin: Model, test: Sequence[Sample], abroad: Sequence[Sample]
) -> Measurement:
    def images(folder: str, mpp: float) -> list[Sample]:
        files = sorted((data_folder() / folder).rglob("*.jpg"))
        return [Sample(file.name, file, Mpp(mpp)) for file in files]

    tiles = {
        "osteosarcoma tiles": (model, images("osteosarcoma", OSTEOSARCOMA_MPP)),
        "prostate tiles of the test side": (model, test),
        "prostate tiles of SICAPv2": (model, images("sicapv2/images", 1)),
        "prostate tiles of Zurich, trained without them": (twin, abroad),
    }
    figures = [
        _share(name, classify_samples(samples, by.classifier).unfamiliar)
        for name, (by, samples) in tiles.items()
    ]
    slides = {
        "a slide of skin": (data_folder() / "formats/cmu-1-small-region.svs", None),
        "a prostate biopsy of SICAPv2": (data_folder() / "biopsies/17B0031061.png", 1),
        "a prostate biopsy of Radboud": (
            next((data_folder() / "panda/train_images").iterdir()),
            None,
        ),
    }
    for name, (file, mpp) in slides.items():
        share = acinus.analyse(file, model, mpp=mpp).unfamiliar.share
        figures.append(Figure(name=f"the tissue in {name}", value=share))
    protocol = (
        "The share that is unfamiliar; a slide is flagged above half. The method was chosen with "
        "all these in view but the test side, Zurich and two of the osteosarcoma patients, and "
        "its limit fitted on training tiles alone. 95% intervals over tiles"
    )
    return Measurement(protocol=protocol, figures=tuple(figures))
