"""`acinus embed`: slides and tile sets to one file of features each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from acinus.datasets.faults import check_repeats, log, summarise
from acinus.datasets.feature_files import Origin, write_features
from acinus.datasets.feature_matching import place_of
from acinus.datasets.graded_slides import whole_specimens
from acinus.datasets.licences import data_licences
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.whole_slides import WholeSlide, whole_slides
from acinus.errors import SlideError, UsageError
from acinus.extras import require_train_extra
from acinus.models.bag import Bag
from acinus.models.embedder import Embedder
from acinus.models.features import Embedding, Pooling
from acinus.models.folder import Model
from acinus.models.licences import strictest
from acinus.progress import Progress, silent
from acinus.training.encoders import Tiles, choose_encoder, measured_scaling
from acinus.training.feature_folder import FeatureFolder, name_of
from acinus.training.read_ahead import Reply, first_tiles, reading

PATHOS_TILES = Tiles(256, 0.5, "macenko")
SCALING_SLIDES = 8


@dataclass(frozen=True)
class Embedded:
    embedding: Embedding
    slides: list[Sample]
    """Each with its file under `features`, unless it failed."""
    failures: Mapping[str, str]
    """Why a slide has no features, by its file, or by its id in a tile set."""
    tiles: int
    reused: int


def embed(
    slides: Data,
    out: str | Path,
    encoder: str | Path | Model,
    *,
    weights: str | Path | None = None,
    pooling: Pooling | None = None,
    size: int | None = None,
    tile_mpp: float | None = None,
    macenko: bool | None = None,
    mpp: float | None = None,
    device: str = "auto",
    half: bool | None = None,
    batch_size: int | None = None,
    progress: Progress = silent,
) -> Embedded:
    """Write each slide's features to `out`, with `bags.csv`. A failure never stops the rest."""
    require_train_extra("Embedding")
    if batch_size is not None and batch_size < 1:
        raise UsageError("The batch size must be 1 or more.")
    out, folder = Path(out), FeatureFolder(Path(out))
    whole, manifest = whole_slides(check_repeats(read_manifest(slides, mpp=mpp)))
    for line in (*summarise(manifest.faults), *manifest.notes):
        log.warning(line)
    asked = Tiles(size, tile_mpp, None if macenko is None else "macenko" if macenko else "none")
    options = {"weights": weights, "pooling": pooling, "half": half, "device": device}
    choose = partial(choose_encoder, encoder, asked, PATHOS_TILES, part="grader", **options)  # type: ignore[arg-type]
    if (chosen := choose()).needs_scaling:
        chosen = choose(scaling=_scaling(folder.embedding, whole, chosen.embedder))
    embedder = chosen.embedder
    if batch_size:
        embedder = replace(
            embedder, batch_pixels=batch_size * embedder.embedding.encoder.input_px**2
        )
    folder.check_holds_only(embedder.embedding)
    chosen.keep_in(out)

    plan = folder.plan(whole, progress)
    jobs, failures, reused = plan.jobs, plan.failures, len(plan.reused)
    files = {key: file.path for key, file in plan.reused.items()}
    tiles, licences = sum(f.tiles for f in plan.reused.values()), data_licences(manifest).values()
    with reading([job.slide for job in jobs], embedder) as streams:
        for done, (job, stream) in enumerate(zip(jobs, streams, strict=True)):
            sample = job.slide.sample

            def report(share: float, done: int = done) -> None:
                progress("Embedding", reused + done + share, reused + len(jobs))

            try:
                bag, facts = _bag(stream, embedder, report)
            except SlideError as error:
                failures[sample.key] = str(error)
                continue
            origin = Origin(
                name=name_of(sample),
                place=place_of(sample.file),
                digest=job.digest,
                stamp=job.stamp,
                licence=strictest(licences) if licences else None,
                **facts,
            )
            write_features(job.path, bag, embedder.embedding, origin)
            files[sample.key], tiles = job.path, tiles + len(bag.features)
            if origin.unread_mm2 or not len(bag.features):
                unread = f"{origin.unread_mm2:.2g} mm² could not be decoded"
                log.warning(f"{sample.path}: {unread if origin.unread_mm2 else 'no tissue'}.")
    samples = [replace(s, features=files.get(s.key)) for s in _without_faulty_grades(manifest)]
    folder.write_table(samples, plan.unchanged)
    named = {
        s.path if s.slide == s.path else str(s.file): failures[s.key]
        for s in samples
        if s.key in failures
    }
    return Embedded(embedder.embedding, samples, named, tiles, reused)


def _without_faulty_grades(manifest: Manifest) -> list[Sample]:
    """A faulty row and its specimen keep no grade, so training names them and cannot use them."""
    sound = {sample.key for sample in whole_specimens(manifest).sound}
    return [
        s if s.key in sound else replace(s, grade_group=None, gleason_score=None, label=None)
        for s in manifest.samples
    ]


def _bag(
    stream: Iterator[Reply], embedder: Embedder, report: Callable[[float], None]
) -> tuple[Bag, Reply]:
    plan, side = next(stream), embedder.embedding.encoder.input_px
    corners = np.array(plan["corners"], np.int64).reshape(-1, 2)
    features = np.empty((len(corners), embedder.embedding.width), np.float32)
    sharpness, done = np.full(len(corners), np.nan, np.float32), 0
    for batch in stream:
        rows, tiles = batch["indices"], np.frombuffer(batch["data"], np.uint8)
        features[rows] = embedder(
            list(tiles.reshape(-1, side, side, 3)), [plan["stain"]] * len(rows)
        )
        sharpness[rows], done = batch["sharpness"], done + len(rows)
        report(done / len(corners))
    read = np.isfinite(sharpness)
    bag = Bag(features if read.all() else features[read], corners[read], sharpness[read])
    unread = plan["unread_mm2"] + (~read).sum() * (side * embedder.embedding.read_mpp / 1000) ** 2
    if unread and not read.any():
        raise SlideError("None of its tissue can be decoded.")
    return bag, plan["facts"] | {"unread_mm2": round(unread, 5)}


def _scaling(
    earlier: Embedding | None, slides: Sequence[WholeSlide], embedder: Embedder
) -> dict[str, object]:
    """The mean and std of some slides' tiles, or those of the folder's earlier features."""
    if earlier and earlier.encoder.mean:
        return {"mean": earlier.encoder.mean, "std": earlier.encoder.std}
    spread = slides[:: -(-len(slides) // SCALING_SLIDES)]
    return measured_scaling(np.frombuffer(own, np.uint8) for own in first_tiles(spread, embedder))
