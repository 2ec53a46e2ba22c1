"""`acinus embed`: slides and tile sets to one file of features each."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from acinus.batch.cluster import on_cluster
from acinus.batch.connection import connected
from acinus.batch.crew import Work, check_workers, on_this_machine, usual_workers
from acinus.datasets.faults import check_repeats, log, summarise
from acinus.datasets.graded_slides import whole_specimens
from acinus.datasets.licences import data_licences
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.whole_slides import WholeSlide, whole_slides
from acinus.errors import SlideError, UsageError
from acinus.extras import require_train_extra
from acinus.models.embedder import Embedder
from acinus.models.features import Embedding, Pooling
from acinus.models.folder import Model
from acinus.models.licences import strictest
from acinus.progress import Progress, silent
from acinus.training.embed_slide import READER, Settings, SlideEmbedder, first_tiles
from acinus.training.encoders import Tiles, choose_encoder, measured_scaling
from acinus.training.feature_folder import FeatureFolder, Job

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
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> Embedded:
    """Write each slide's features to `out`, with `bags.csv`. A failure never stops the rest."""
    require_train_extra("Embedding")
    from acinus.nets.device import devices_for

    check_workers(workers)
    if batch_size is not None and batch_size < 1:
        raise UsageError("The batch size must be 1 or more.")
    out, folder = Path(out), FeatureFolder(Path(out))
    whole, manifest = whole_slides(check_repeats(read_manifest(slides, mpp=mpp)))
    for line in (*summarise(manifest.faults), *manifest.notes):
        log.warning(line)
    asked = Tiles(size, tile_mpp, None if macenko is None else "macenko" if macenko else "none")
    here = device if ray is None else "cpu"  # a cluster's head need have no GPU
    options = {"weights": weights, "pooling": pooling, "half": half, "device": here}
    choose = partial(choose_encoder, encoder, asked, PATHOS_TILES, part="grader", **options)  # type: ignore[arg-type]
    with connected(ray):
        if (chosen := choose()).needs_scaling:
            chosen = choose(scaling=_scaling(folder.embedding, whole, chosen.embedder))
        embedding, licences = chosen.embedder.embedding, data_licences(manifest).values()
        folder.check_holds_only(embedding)
        chosen.keep_in(out)
        plan = folder.plan(whole, progress)
        jobs, failures, reused = plan.jobs, plan.failures, len(plan.reused)
        files = {key: file.path for key, file in plan.reused.items()}
        tiles = sum(file.tiles for file in plan.reused.values())

        def done(slides: float) -> None:
            progress("Embedding", reused + slides, reused + len(jobs))

        stored, licence = next(iter(chosen.files.values()), None), licences and strictest(licences)
        do = SlideEmbedder(Settings(embedding, stored, half, batch_size, licence or None))
        work, tasks = Work(do, READER, device, large=True), list(map(_anywhere, jobs))
        if ray:
            outcomes = on_cluster(work, tasks, done, out, workers)
        else:
            do.place((devices := devices_for(device))[0], chosen.embedder)
            outcomes = on_this_machine(work, tasks, done, devices, workers or _readers(devices))
        with closing(do), closing(outcomes):
            for index, made in outcomes:
                sample = jobs[index].slide.sample
                if isinstance(made, SlideError):
                    failures[sample.key] = str(made)
                    continue
                files[sample.key], tiles = jobs[index].path, tiles + made.tiles
                if made.unread_mm2 or not made.tiles:
                    unread = f"{made.unread_mm2:.2g} mm² could not be decoded"
                    log.warning(f"{sample.path}: {unread if made.unread_mm2 else 'no tissue'}.")
    samples = [replace(s, features=files.get(s.key)) for s in _without_faulty_grades(manifest)]
    folder.write_table(samples, plan.unchanged)
    named = {
        s.path if s.slide == s.path else str(s.file): failures[s.key]
        for s in samples
        if s.key in failures
    }
    return Embedded(embedding, samples, named, tiles, reused)


def _without_faulty_grades(manifest: Manifest) -> list[Sample]:
    """A faulty row and its specimen keep no grade, so training names them and cannot use them."""
    sound = {sample.key for sample in whole_specimens(manifest).sound}
    return [
        s if s.key in sound else replace(s, grade_group=None, gleason_score=None, label=None)
        for s in manifest.samples
    ]


def _readers(devices: Sequence[str]) -> int:
    """While one looks for a slide's tissue, a second keeps the device busy."""
    return max(2 * len(devices), 0 if devices[0] == "cpu" else usual_workers(devices))


def _anywhere(job: Job) -> Job:
    """With absolute paths, since a cluster's workers start in another folder."""
    sample = replace(job.slide.sample, file=job.slide.sample.file.absolute())
    slide = WholeSlide(sample, tuple(tile.absolute() for tile in job.slide.tiles))
    return replace(job, slide=slide, path=job.path.absolute())


def _scaling(
    earlier: Embedding | None, slides: Sequence[WholeSlide], embedder: Embedder
) -> dict[str, object]:
    """The mean and std of some slides' tiles, or those of the folder's earlier features."""
    if earlier and earlier.encoder.mean:
        return {"mean": earlier.encoder.mean, "std": earlier.encoder.std}
    spread = slides[:: -(-len(slides) // SCALING_SLIDES)]
    return measured_scaling(np.frombuffer(own, np.uint8) for own in first_tiles(spread, embedder))
