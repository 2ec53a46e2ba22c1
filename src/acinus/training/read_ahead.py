"""Slides' tiles from the reading process, some way ahead of the network and across slides."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from typing import Any

from acinus.batch.isolation import Worker
from acinus.datasets.whole_slides import WholeSlide
from acinus.errors import SlideError
from acinus.models.embedder import Embedder
from acinus.progress import silent

AHEAD_BYTES = 2**26
Reply = dict[str, Any]


@contextmanager
def reading(
    slides: Sequence[WholeSlide], embedder: Embedder
) -> Iterator[Iterator[Iterator[Reply]]]:
    """For each slide, its plan and then its batches. One that fails raises SlideError there."""
    batch_bytes = 3 * embedder.batch_size * embedder.embedding.encoder.input_px**2
    replies: Queue[Reply | Exception] = Queue(max(4, AHEAD_BYTES // batch_bytes))
    worker, stopped = Worker("acinus.training.tile_reader"), threading.Event()
    common = {"embedding": embedder.embedding.model_dump(), "batch_size": embedder.batch_size}

    def read() -> None:
        for slide in slides:
            files = {"file": str(slide.sample.file), "tiles": list(map(str, slide.tiles))}
            request, reply = common | files | {"mpp": slide.sample.mpp}, None
            while reply != {} and not stopped.is_set():
                try:
                    replies.put(reply := worker.ask(request, silent))
                except Exception as error:
                    replies.put(error)
                    reply = {}
                request = {}

    def of_one_slide() -> Iterator[Reply]:
        while reply := replies.get():
            if isinstance(reply, Exception):
                raise reply
            yield reply

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        yield (of_one_slide() for _ in slides)
    finally:
        stopped.set()
        worker.interrupt()
        while thread.is_alive():
            with suppress(Empty):
                replies.get(timeout=0.02)
        worker.close()


def first_tiles(slides: Sequence[WholeSlide], embedder: Embedder) -> Iterator[bytes]:
    """The pixels of those slides that can be read."""
    with reading(slides, embedder) as streams:
        for stream in streams:
            with suppress(SlideError):
                yield from (reply["data"] for reply in stream if "data" in reply)
