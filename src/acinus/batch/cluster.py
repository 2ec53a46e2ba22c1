"""The work of `crew.py` on a Ray cluster that is already running."""

import logging
import math
import os
import socket
import tempfile
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple
from urllib.parse import urlsplit

from acinus.batch.crew import CORES_EACH, J, Outcomes, R, Seat, Share, Work
from acinus.batch.isolation import CrashError, Worker
from acinus.errors import AcinusError, SlideError, UsageError
from acinus.extras import require_ray_extra
from acinus.threads import environment_for
from acinus.version import __version__

ATTEMPTS = 3
MOST_CORES_EACH = 16
CONNECT_S = 10
LOOK_AGAIN_S = 5
"""How soon a node that joins is noticed."""
PATIENCE_S = 60
log = logging.getLogger("acinus")


class Places(NamedTuple):
    """How many workers a cluster has room for, and what each takes."""

    workers: int
    cores: int
    gpus: float


def places_in(nodes: Sequence[Mapping[str, float]], work: Work[J, R], asked: int | None) -> Places:
    """From each node's resources. Where GPUs can be used, only the nodes that have one work."""
    sizes = [(int(own.get("CPU", 0)), int(own.get("GPU", 0))) for own in nodes]
    sizes = [size for size in sizes if size[0]]
    on_gpus = [size for size in sizes if size[1] and work.device != "cpu"]
    if on_gpus:
        sharing = math.ceil((asked or 1) / sum(gpus for _, gpus in on_gpus))
        cores = max(1, min(MOST_CORES_EACH, *(cpus // gpus // sharing for cpus, gpus in on_gpus)))
        room = sum(min(gpus * sharing, cpus // cores) for cpus, gpus in on_gpus)
        return Places(min(room, asked or room), cores, math.floor(100 / sharing) / 100)
    if not sizes or work.device == "cuda":
        return Places(0, 1, float(work.device == "cuda"))
    usual = MOST_CORES_EACH if work.large else CORES_EACH
    cores = min(usual, *(cpus for cpus, _ in sizes))
    while cores > 1 and sum(cpus // cores for cpus, _ in sizes) < (asked or 1):
        cores -= 1
    room = sum(cpus // cores for cpus, _ in sizes)
    return Places(min(room, asked or room), cores, 0)


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To nothing, if there is no address. A connection that the caller made stays open."""
    if address is None:
        yield
        return
    require_ray_extra()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    if ray.is_initialized():
        if address != "auto":
            raise UsageError("This process is connected to a Ray cluster already: give auto.")
        yield
        return
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes
            socket.create_connection(_host_and_port(address), CONNECT_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except UsageError:
        raise
    except Exception as error:  # Ray's errors share no base class
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UsageError(f"No Ray cluster answers at {address}: {cause.rstrip('.')}.") from error
    try:
        yield
    finally:
        ray.shutdown()


def _host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(f"//{address}")
    if parts.netloc == address and parts.hostname and address.rpartition(":")[2].isdigit():
        return parts.hostname, parts.port or 0
    raise UsageError(
        f"--ray takes auto or the head's HOST:PORT, as ray start prints it, and not {address!r}."
    )


def on_cluster(
    work: Work[J, R], jobs: Sequence[J], done: Share, out: Path, workers: int | None
) -> Outcomes[R]:
    """Workers are added as there is room. A slide whose worker dies goes to another."""
    import ray

    if work.device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"On a cluster the device is auto, cpu or cuda, and not {work.device!r}.")
    out.mkdir(parents=True, exist_ok=True)
    waiting, tried, finished, idle_s = deque(range(len(jobs))), Counter[int](), 0, 0
    asked: dict[Any, tuple[Any, int | None]] = {}  # a worker that is starting has no job yet
    ready: list[Any] = []
    stored, hand, stillborn = ray.put(work), ray.remote(_Hand), 0
    with tempfile.NamedTemporaryFile(dir=out.absolute(), prefix=".ray-") as token:
        try:
            while finished < len(jobs):
                while ready and waiting:
                    worker, index = ready.pop(), waiting.popleft()
                    asked[worker.do.remote(jobs[index])] = worker, index
                busy = sum(index is not None for _, index in asked.values())
                if waiting:
                    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
                    room, cores, gpus = places_in(nodes, work, workers)
                    for _ in range(min(max(1, room), busy + len(waiting)) - len(asked)):
                        worker = hand.options(num_cpus=cores, num_gpus=gpus).remote()
                        call = worker.begin.remote(stored, cores, gpus, token.name, __version__)
                        asked[call] = worker, None
                answered, _ = ray.wait(list(asked), timeout=LOOK_AGAIN_S)
                idle_s = 0 if answered or busy else idle_s + LOOK_AGAIN_S
                if idle_s == PATIENCE_S:
                    kind = "GPU" if gpus else "CPUs"
                    log.warning(f"Waiting for the Ray cluster to have free {kind}: see ray status.")
                for call in answered:
                    worker, job = asked.pop(call)
                    try:
                        outcome = ray.get(call)
                        ready.append(worker)
                    except ray.exceptions.RayError as error:
                        ray.kill(worker)
                        outcome = CrashError(_last_line(error))
                    if isinstance(outcome, Exception) and not isinstance(outcome, SlideError):
                        raise outcome
                    if job is None:
                        stillborn = stillborn + 1 if outcome else 0
                        if stillborn >= ATTEMPTS * max(1, room):
                            raise AcinusError(f"The cluster's workers cannot start: {outcome}")
                        continue
                    tried[job] += 1
                    if isinstance(outcome, CrashError) and tried[job] < ATTEMPTS:
                        waiting.appendleft(job)
                    else:
                        finished += 1
                        yield job, outcome
                done(finished)
        finally:
            for worker in (*ready, *(worker for worker, _ in asked.values())):
                ray.kill(worker)


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1]


class _Hand(Generic[J, R]):
    """One worker, as a Ray actor. It returns its errors, since Ray wraps those that are raised."""

    def begin(
        self, work: Work[J, R], cores: int, gpus: float, token: str, version: str
    ) -> AcinusError | None:
        node = socket.gethostname()
        if version != __version__:
            return UsageError(f"The node {node} has Acinus {__version__}, and not {version}.")
        if not Path(token).exists():  # its results would stay on its own disk
            return UsageError(f"The node {node} does not share the folder {Path(token).parent}.")
        os.environ.update(environment_for(cores))
        self._work, self._seat = work, Seat(Worker(work.module, cores), "cuda" if gpus else "cpu")
        return None

    def do(self, job: J) -> R | AcinusError | OSError:
        try:
            return self._work.do(job, self._seat, lambda share: None)
        except (AcinusError, OSError) as error:
            return error
