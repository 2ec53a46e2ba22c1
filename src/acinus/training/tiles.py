"""`acinus train tiles`: from labelled tiles to a model folder."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from acinus.clinical.patterns import CLASSES
from acinus.datasets.images import load_sample
from acinus.datasets.manifest import Sample, read_manifest, refuse_any
from acinus.datasets.splits import Split, groups_of, hashed_ids, split_samples
from acinus.errors import LeakError, SlideError, TableError, UsageError
from acinus.evaluation.predict import classify_samples
from acinus.evaluation.tile_figures import tile_figures
from acinus.extras import require_train_extra
from acinus.models.card import Card, Measurement, MinimumFocus, PatternsPart, Training
from acinus.models.classifier import Classifier
from acinus.models.folder import CARD_FILE, Model, save_model
from acinus.models.onnx_runner import onnx_runner
from acinus.progress import Progress, silent
from acinus.slides.scale import stated_mpp
from acinus.training.focus import fit_minimum_focus, read_graded_slides
from acinus.training.recipe import DEFAULT_RECIPE, load_recipe
from acinus.units import Mpp
from acinus.version import __version__


def train_tiles(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    recipe: str | Path = DEFAULT_RECIPE,
    *,
    epochs: int | None = None,
    seed: int | None = None,
    mpp: float | None = None,
    focus_slides: str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train a tile classifier into `out`, or go on with the run that is there."""
    require_train_extra("Training")
    from acinus.models.weights import export_classifier
    from acinus.nets.device import choose_device
    from acinus.training.checkpoint import CHECKPOINT_FILE
    from acinus.training.loop import fit
    from acinus.training.tile_task import TileTask

    out, chosen = Path(out), choose_device(device)
    if (out / CARD_FILE).exists() and not (out / CHECKPOINT_FILE).exists():
        raise UsageError(f"{out} already holds a model: choose another --out.")
    plan = load_recipe(recipe, epochs=epochs, seed=seed)
    sources = [data] if isinstance(data, str | Path) else data
    manifest = read_manifest(*sources, mpp=stated_mpp(mpp))
    split = split_samples(manifest.samples, plan.split, plan.schedule.seed)
    classes = _classes(manifest.samples, split)
    slides = read_graded_slides(Path(focus_slides)) if focus_slides else []
    seen = [*split.train, *split.validation, *(slide.sample for slide in slides)]
    if set(hashed_ids(seen)) & set(hashed_ids(split.test)):
        raise LeakError(f"{focus_slides} holds patients or slides of the test side.")
    out.mkdir(parents=True, exist_ok=True)

    # The card's wording and the stride do not shape the weights, so they may change on resuming.
    settings = plan.model_dump(mode="json", exclude={"about": True, "network": {"stride_px"}})
    tiles = _check_images(split, Mpp(plan.network.mpp), progress)
    task = TileTask(split, classes, plan, chosen)
    fit(task, plan.schedule, out, settings | {"the tiles' checksum": tiles}, chosen, progress)

    # Everything from here on measures the weights as they are stored.
    weights = export_classifier(task.network, plan.network)
    classifier = Classifier(plan.network, classes, onnx_runner(weights))
    card = Card(
        about=plan.about.model_copy(update={"name": plan.about.name or out.resolve().name}),
        patterns=PatternsPart(
            network=plan.network,
            classes=classes,
            minimum_focus=(
                fit_minimum_focus(slides, classifier, progress) if slides else MinimumFocus()
            ),
            weights_sha256=hashlib.sha256(weights).hexdigest(),
        ),
        training=Training(
            acinus_version=__version__,
            settings=settings,
            table_hashes=manifest.table_hashes,
            split=split.method,
            tiles={side: _counts(samples) for side, samples in split.sides.items() if samples},
            seen_ids=tuple(hashed_ids(seen)),
        ),
        measurements=tuple(
            _measure(side, split.sides[side], classifier, progress)
            for side in ("test", "validation")
            if split.sides[side]
        ),
    )
    return save_model(out, card, weights)


def _classes(samples: Sequence[Sample], split: Split) -> tuple[str, ...]:
    refuse_any((s for s in samples if s.label is None), "there is no label")
    unknown = f"the label {{0.label!r}} is not one of {', '.join(CLASSES)}"
    refuse_any((s for s in samples if s.label not in CLASSES), unknown)
    learnt = {sample.label for sample in split.train}
    unseen = "no training tile has the label {0.label}"
    refuse_any((s for s in samples if s.label not in learnt), unseen)
    if "benign" not in learnt or len(learnt) < 2:
        raise TableError("Training needs both benign tiles and tiles of a Gleason pattern.")
    return tuple(name for name in CLASSES if name in learnt)


def _check_images(split: Split, mpp: Mpp, progress: Progress) -> str:
    """Read every image once, so that a bad one stops the run now. Returns a checksum of all."""
    samples = [(side, sample) for side, members in split.sides.items() for sample in members]
    checksum, faults = 0, []
    for done, (side, sample) in enumerate(samples, 1):
        try:
            facts = f"{side} {sample.label} {sample.ids}".encode()
            checksum = zlib.crc32(load_sample(sample, mpp).tobytes() + facts, checksum)
        except SlideError as error:
            faults.append(f"{sample.origin}: {error}")
        progress("Checking tiles", done, len(samples))
    if faults:
        more = f" {len(faults) - 1} more images cannot be used either." if len(faults) > 1 else ""
        raise TableError(faults[0] + more)
    return f"{checksum:08x}"


def _counts(samples: Sequence[Sample]) -> dict[str, int]:
    return dict(sorted(Counter(str(sample.label) for sample in samples).items()))


def _measure(
    side: str, samples: Sequence[Sample], classifier: Classifier, progress: Progress
) -> Measurement:
    found = classify_samples(samples, classifier, progress).probabilities
    protocol = (
        f"{side.capitalize()} side: {len(samples)} tiles in {len(set(groups_of(samples)))} groups, "
        "each tile the mean of its windows; 95% intervals by bootstrap over groups"
    )
    return Measurement(protocol=protocol, figures=tile_figures(samples, found, classifier.classes))
