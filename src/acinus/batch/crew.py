"""Many slides at once: one function for each slide, on several workers of this machine."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from acinus.batch.isolation import Worker
from acinus.errors import SlideError, UsageError
from acinus.threads import CORES

CORES_EACH = 4
"""With more, a worker's single-threaded steps would leave most of them idle."""
MOST_ON_A_GPU = 4
type Share = Callable[[float], None]
"""Takes how much is done, in slides."""
type Outcomes[R] = Generator[tuple[int, R | SlideError]]
"""Each job's position and what came of it, in the order in which they finish."""


@dataclass(frozen=True)
class Seat:
    """What one worker has to itself."""

    worker: Worker
    device: str


@dataclass(frozen=True)
class Work[J, R]:
    """It is sent to the nodes of a cluster as it is."""

    do: Callable[[J, Seat, Share], R]
    """One slide. A SlideError costs that slide, and any other error ends the batch."""
    module: str
    """What the seat's process runs."""
    device: str
    """As `--device` names it."""
    large: bool = False
    """Its network may be too large for a device to hold twice."""


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise UsageError("The number of workers must be 1 or more.")


def usual_workers(devices: Sequence[str], *, large: bool = False) -> int:
    fitting = CORES // CORES_EACH
    most_each = 1 if large else fitting if devices[0] == "cpu" else MOST_ON_A_GPU
    return len(devices) * max(1, min(most_each, fitting // len(devices)))


def on_this_machine[J, R](
    work: Work[J, R], jobs: Sequence[J], done: Share, devices: Sequence[str], workers: int
) -> Outcomes[R]:
    """`done` is called in the caller's thread, and may call the batch off by raising."""
    count, stopped = min(workers, len(jobs)), threading.Event()
    cores = max(1, CORES // count) if count > 1 else None
    seats = [Seat(Worker(work.module, cores), devices[n % len(devices)]) for n in range(count)]
    waiting = deque(enumerate(jobs))
    news: SimpleQueue[tuple[int, float | None, R | BaseException | None]] = SimpleQueue()

    def report(index: int, share: float) -> None:
        if stopped.is_set():
            raise CancelledError
        news.put((index, share, None))

    def attend(seat: Seat) -> None:
        with suppress(IndexError):  # none are left
            while not stopped.is_set():
                index, job = waiting.popleft()
                try:
                    news.put((index, None, work.do(job, seat, partial(report, index))))
                except BaseException as error:
                    news.put((index, None, error))

    threads = [threading.Thread(target=attend, args=(seat,), daemon=True) for seat in seats]
    shares: dict[int, float] = {}
    finished = 0
    try:
        for thread in threads:
            thread.start()
        while finished < len(jobs):
            index, share, outcome = news.get()
            if share is not None:
                shares[index] = share
            elif isinstance(outcome, BaseException) and not isinstance(outcome, SlideError):
                raise outcome
            else:
                shares.pop(index, None)
                finished += 1
                yield index, outcome  # type: ignore[misc]
            done(finished + sum(shares.values()))
    finally:
        stopped.set()
        for seat, thread in zip(seats, threads, strict=True):
            while thread.is_alive():
                seat.worker.interrupt()
                thread.join(0.05)
            seat.worker.close()
