"""The parent's side of `process.py`."""

from contextlib import suppress
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any

from acinus.batch.isolation import Worker
from acinus.errors import SlideError
from acinus.progress import Progress, silent
from acinus.workstation.refusals import NotFoundError

TILE_PX = 512
_WAIT_S = 60


class Readers:
    """Processes that read slides. Each starts when it is first needed."""

    def __init__(self, count: int = 1) -> None:
        self._all = [Worker("acinus.workstation.viewer.process") for _ in range(count)]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._all:
            self._idle.put(worker)

    def warm_up(self) -> None:
        """Start them now, so that the first slide does not wait for it."""
        idle = []
        try:
            with suppress(Empty):
                while True:
                    idle.append(self._idle.get_nowait())
                    idle[-1].started()
        finally:
            for worker in reversed(idle):
                self._idle.put(worker)

    def ask(
        self, task: str, file: Path, digest: str, progress: Progress = silent, **settings: Any
    ) -> dict[str, Any]:
        try:
            worker = self._idle.get(timeout=_WAIT_S)
        except Empty:
            raise SlideError("The slide store is not answering: try again later.") from None
        try:
            request = {"task": task, "file": str(file), "digest": digest, **settings}
            return worker.ask(request, progress)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._all:
            worker.close()


def jpeg_in(answer: dict[str, Any]) -> bytes:
    if "data" not in answer:
        raise NotFoundError("The slide has no such picture.")
    return answer["data"]
