"""One slide's features: a seat's process reads the tiles, and this one runs the encoder."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from acinus.batch.crew import Seat, Share
from acinus.batch.isolation import Worker
from acinus.datasets.feature_files import Origin, write_features
from acinus.datasets.feature_matching import place_of
from acinus.datasets.whole_slides import WholeSlide
from acinus.errors import SlideError
from acinus.models.bag import Bag
from acinus.models.embedder import Embedder
from acinus.models.features import Embedding
from acinus.progress import silent
from acinus.training.encoders import embedder_on
from acinus.training.feature_folder import Job, name_of

READER = "acinus.training.tile_reader"
BATCHES_AT_ONCE = 2
CPU_BATCHES_IN_ONE = 2
"""Each batch costs PyTorch one rearranging of the weights, which fewer cores take longer over."""
Reply = dict[str, Any]


class Made(NamedTuple):
    tiles: int
    unread_mm2: float


class Settings(NamedTuple):
    embedding: Embedding
    weights: bytes | None
    """Of an encoder that Acinus trained."""
    half: bool | None
    batch_size: int | None
    licence: str | None
    """The data's."""


class SlideEmbedder:
    """Each device holds the encoder once, for all its seats.

    It runs two batches at a time. A CPU gives each half of its cores, so that a reader holds up
    only one of them; on a GPU one is copied while the other runs.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loading, self._threads = threading.Lock(), 0
        self._devices: dict[str, tuple[Embedder, ThreadPoolExecutor]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's worker gets the settings, and loads the encoder for itself."""
        return type(self), (self._settings,)

    def place(
        self, device: str, loaded: Embedder | None = None
    ) -> tuple[Embedder, ThreadPoolExecutor]:
        import torch

        own = self._settings
        with self._loading:
            self._threads = threads = self._threads or torch.get_num_threads()
            if device not in self._devices:
                embedder = loaded or embedder_on(device, own.embedding, own.weights, own.half)
                # PyTorch cannot use Apple's GPU from two threads.
                at_once = 1 if device == "mps" else min(threads, BATCHES_AT_ONCE)
                share = partial(torch.set_num_threads, math.ceil(threads / at_once))
                turns = ThreadPoolExecutor(at_once, initializer=share)
                usual = embedder.batch_size * (CPU_BATCHES_IN_ONE if device == "cpu" else 1)
                self._devices[device] = embedder.in_batches_of(own.batch_size or usual), turns
            return self._devices[device]

    def close(self) -> None:
        import torch

        for _, turns in self._devices.values():
            turns.shutdown(cancel_futures=True)
        if self._threads:  # else the caller's later threads would start with half
            torch.set_num_threads(self._threads)

    def __call__(self, job: Job, seat: Seat, done: Share) -> Made:
        embedder, turns = self.place(seat.device)
        sample, stream = job.slide.sample, read(job.slide, embedder, seat.worker, done)
        bag, facts = _bag(stream, embedder, turns, done)
        origin = Origin(
            name=name_of(sample),
            place=place_of(sample.file),
            digest=job.digest,
            stamp=job.stamp,
            licence=self._settings.licence,
            **facts,
        )
        write_features(job.path, bag, embedder.embedding, origin)
        return Made(len(bag.features), origin.unread_mm2)


def read(slide: WholeSlide, embedder: Embedder, worker: Worker, done: Share) -> Iterator[Reply]:
    """The slide's plan, and then its batches."""
    request = {
        "embedding": embedder.embedding.model_dump(),
        "batch_size": embedder.batch_size,
        "file": str(slide.sample.file),
        "tiles": list(map(str, slide.tiles)),
        "mpp": slide.sample.mpp,
    }
    yield worker.ask(request, lambda *stage: done(0))
    yield from iter(lambda: worker.ask({}, silent), {})


def first_tiles(slides: Sequence[WholeSlide], embedder: Embedder) -> Iterator[bytes]:
    """The pixels of those slides that can be read."""
    with closing(Worker(READER)) as worker:
        for slide in slides:
            with suppress(SlideError):
                stream = read(slide, embedder, worker, lambda share: None)
                yield from (reply["data"] for reply in stream if "data" in reply)


def _bag(
    stream: Iterator[Reply], embedder: Embedder, turns: ThreadPoolExecutor, done: Share
) -> tuple[Bag, Reply]:
    plan, side = next(stream), embedder.embedding.encoder.input_px
    corners = np.array(plan["corners"], np.int64).reshape(-1, 2)
    features = np.empty((len(corners), embedder.embedding.width), np.float32)
    sharpness, taken = np.full(len(corners), np.nan, np.float32), 0
    running: deque[Future[None]] = deque()

    def run(rows: list[int], data: bytes) -> None:
        tiles = np.frombuffer(data, np.uint8).reshape(-1, side, side, 3)
        features[rows] = embedder(list(tiles), [plan["stain"]] * len(rows))

    for batch in stream:
        running.append(turns.submit(run, rows := batch["indices"], batch["data"]))
        sharpness[rows], taken = batch["sharpness"], taken + len(rows)
        done(taken / len(corners))
        if len(running) > BATCHES_AT_ONCE:
            running.popleft().result()
    for last in running:
        last.result()
    kept = np.isfinite(sharpness)
    bag = Bag(features if kept.all() else features[kept], corners[kept], sharpness[kept])
    unread = plan["unread_mm2"] + (~kept).sum() * (side * embedder.embedding.read_mpp / 1000) ** 2
    if unread and not kept.any():
        raise SlideError("None of its tissue can be decoded.")
    return bag, plan["facts"] | {"unread_mm2": round(unread, 5)}
