"""From the data as given to checked tiles, with every fault found before training starts."""

import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acinus.clinical.patterns import CANCER, CLASSES
from acinus.datasets.contents import check_contents
from acinus.datasets.faults import check_files, check_labelled, check_repeats, settle
from acinus.datasets.images import Images, rule_for
from acinus.datasets.layouts import sipakmed
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.datasets.tiling import basis_notes, cut_images, cut_slides
from acinus.errors import SlideError, TableError, UsageError
from acinus.evaluation.scales import CLINICAL, MAX_CLASSES, Scale
from acinus.models.patterns_part import Network
from acinus.progress import Progress
from acinus.slides.plain_image import image_size
from acinus.slides.scale import MAX_UPSAMPLING, believable
from acinus.training.recipe import TileRecipe
from acinus.wording import some

_SIZE_SAMPLE = 500


@dataclass(frozen=True)
class TileData:
    manifest: Manifest
    images: Images
    classes: tuple[str, ...]
    """Those that the data has, which are the model's."""
    scale: Scale


def prepare_tiles(
    manifest: Manifest,
    plan: TileRecipe,
    class_map: Mapping[str, str] | None,
    *,
    fit_scale: bool = False,
    any_scale: bool = False,
    skip_faulty: bool,
    memory_gb: float = 0,
    out: Path | None,
    progress: Progress,
) -> TileData:
    """With `any_scale`, the network's scale serves to cut slides, and images need none."""
    network = plan.network
    if network.stain != "none" and sipakmed.LAYOUT in manifest.layout:
        raise UsageError("SIPaKMeD is Papanicolaou-stained, and Macenko is for H&E alone.")
    manifest = check_files(check_repeats(manifest))
    rule = rule_for(network, plan.tiling, class_map)
    manifest = cut_slides(manifest, rule, seed=plan.schedule.seed, out=out, progress=progress)
    if network.cut_px:
        manifest = cut_images(manifest, network.cut_px)
    if fit_scale and network.mpp is None:
        network = network.model_copy(update={"mpp": _fitted_mpp(manifest.sound, network)})
    if any_scale:
        network = network.model_copy(update={"mpp": None})
    manifest = check_labelled(manifest)
    if plan.classes == "prostate":
        manifest = _check_prostate(manifest)
    images = Images(network, int(memory_gb * 2**30))
    manifest = check_contents(manifest, images, progress)
    manifest = settle(manifest.changed(notes=basis_notes(manifest.sound)), skip_faulty)
    scale = _scale(manifest, plan)
    labels = {sample.label for sample in manifest.samples}
    return TileData(manifest, images, tuple(c for c in scale.classes if c in labels), scale)


def _fitted_mpp(samples: Sequence[Sample], network: Network) -> float | None:
    """The scale at which the middling tile fills the window, so that the model can read slides."""
    if not all(sample.mpp for sample in samples):
        return None
    scales = []
    for sample in samples[:: max(1, len(samples) // _SIZE_SAMPLE)]:
        with suppress(SlideError):  # reported when the image itself is read
            side = (
                sample.square.side if sample.square else math.prod(image_size(sample.file)) ** 0.5
            )
            scales.append(side * (sample.mpp or 0) / network.window_px)
    mpp = round(statistics.median_low(scales), 5) if scales else 0
    coarsest = max((sample.mpp or 0 for sample in samples), default=0)
    return mpp if believable(mpp) and coarsest <= MAX_UPSAMPLING * mpp else None


def _check_prostate(manifest: Manifest) -> Manifest:
    samples = manifest.sound
    patterns = any(sample.label in CLASSES[1:] for sample in samples)
    allowed = CLASSES if patterns else (*CLASSES, CANCER)
    advice = "give it one with --map, or train any classes with --set classes=any"
    return manifest.changed(
        faults=(
            Fault(
                "Unknown label", s, f"the label {s.label!r} is not one of {some(CLASSES)}; {advice}"
            )
            for s in samples
            if s.label not in allowed
        )
    )


def _scale(manifest: Manifest, plan: TileRecipe) -> Scale:
    labels = {str(sample.label) for sample in manifest.samples}
    if "benign" in labels and len(labels) > 1:
        for scale in (CLINICAL["patterns"], CLINICAL["cancer"]):
            if labels <= set(scale.classes):
                return scale
    if plan.classes == "prostate":
        hint = " If all cancer in the slides is marked, --exhaustive takes the rest as benign."
        raise TableError(
            f"Training needs both benign tiles and tiles of cancer, and the data has only "
            f"{some(sorted(labels))}."
            + hint
            * any(s.square and s.label != "benign" for s in manifest.samples)
        )
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise TableError(
            f"Training needs 2 to {MAX_CLASSES} classes, and the data has {len(labels)}."
        )
    return Scale("unordered", tuple(sorted(labels, key=str.casefold)))
