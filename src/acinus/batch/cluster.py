"""The work of `crew.py` on a Ray cluster."""

import logging
import math
import os
import socket
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from acinus.allocator import keep_freed_memory
from acinus.batch.crew import CORES_EACH, Outcomes, Seat, Share, Work
from acinus.batch.isolation import CrashError, Worker
from acinus.errors import AcinusError, SlideError, UsageError
from acinus.threads import environment_for
from acinus.version import __version__

ATTEMPTS = 3
MOST_CORES_EACH = 16
LOOK_AGAIN_S = 5
"""How soon a node that joins is noticed."""
PATIENCE_S = 60
log = logging.getLogger("acinus")


class Places(NamedTuple):
    """How many workers a cluster has room for, and what each takes."""

    workers: int
    cores: int
    gpus: float


def places_in[J, R](
    nodes: Sequence[Mapping[str, float]], work: Work[J, R], asked: int | None
) -> Places:
    """From each node's resources. Where GPUs can be used, only the nodes that have one work."""
    sizes = [(int(own.get("CPU", 0)), int(own.get("GPU", 0))) for own in nodes]
    sizes = [size for size in sizes if size[0]]
    on_gpus = [size for size in sizes if size[1] and work.device != "cpu"]
    if on_gpus:
        sharing = math.ceil((asked or 1) / sum(gpus for _, gpus in on_gpus))
        cores = max(1, min(MOST_CORES_EACH, *(cpus // gpus // sharing for cpus, gpus in on_gpus)))
        room = sum(min(gpus * sharing, cpus // cores) for cpus, gpus in on_gpus)
        return Places(min(room, asked or room), cores, (10_000 // sharing) / 10_000)
    if not sizes or work.device == "cuda":
        return Places(0, 1, float(work.device == "cuda"))
    usual = MOST_CORES_EACH if work.large else CORES_EACH
    cores = min(usual, *(cpus for cpus, _ in sizes))
    while cores > 1 and sum(cpus // cores for cpus, _ in sizes) < (asked or 1):
        cores -= 1
    room = sum(cpus // cores for cpus, _ in sizes)
    return Places(min(room, asked or room), cores, 0)


def on_cluster[J, R](
    work: Work[J, R], jobs: Sequence[J], done: Share, out: Path, workers: int | None
) -> Outcomes[R]:
    """A slide whose worker dies goes to another."""
    if work.device not in ("auto", "cpu", "cuda"):
        raise UsageError(f"On a cluster the device is auto, cpu or cuda, and not {work.device!r}.")
    out.mkdir(parents=True, exist_ok=True)
    waiting, tried, finished = deque(range(len(jobs))), Counter[int](), 0
    with (
        tempfile.NamedTemporaryFile(dir=out.absolute(), prefix=".ray-") as token,
        closing(_Team(work, token.name, workers)) as team,
    ):
        while finished < len(jobs):
            team.adjust(len(jobs) - finished)
            while waiting and team.idle:
                team.give(index := waiting.popleft(), jobs[index])
            for index, outcome in team.answers():
                tried[index] += 1
                if isinstance(outcome, CrashError) and tried[index] < ATTEMPTS:
                    waiting.appendleft(index)
                else:
                    finished += 1
                    yield index, outcome
            done(finished)


class _Member(NamedTuple):
    actor: Any
    size: tuple[int, float]
    """Its cores and GPUs."""


class _Team[J, R]:
    """Only a worker that has started gets a slide, so none waits behind a node that is gone."""

    def __init__(self, work: Work[J, R], token: str, asked: int | None) -> None:
        import ray

        self._ray, self._hand, self._stored = ray, ray.remote(_Hand), ray.put(work)
        self._work, self._token, self._asked = work, token, asked
        self.idle: list[_Member] = []
        self._starting: dict[Any, _Member] = {}
        self._busy: dict[Any, tuple[_Member, int]] = {}
        self._room = self._failed_starts = self._waited_s = 0

    def adjust(self, slides: int) -> None:
        """To the nodes that there are now. If they have no room, one worker waits for some."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        room, cores, gpus = places_in(nodes, self._work, self._asked)
        self._room, size = max(1, room), (cores, gpus)
        self._dismiss(lambda member: member.size != size)
        members = len(self.idle) + len(self._starting) + len(self._busy)
        for _ in range(min(self._room, slides) - members):
            actor = self._hand.options(num_cpus=cores, num_gpus=gpus).remote()
            call = actor.begin.remote(self._stored, cores, gpus, self._token, __version__)
            self._starting[call] = _Member(actor, size)

    def give(self, index: int, job: J) -> None:
        member = self.idle.pop()
        self._busy[member.actor.do.remote(job)] = member, index

    def answers(self) -> Iterator[tuple[int, R | SlideError]]:
        calls = [*self._starting, *self._busy]
        self._ray.wait(calls, timeout=LOOK_AGAIN_S)
        answered, _ = self._ray.wait(calls, num_returns=len(calls), timeout=0)
        self._waited_s = 0 if answered or self._busy else self._waited_s + LOOK_AGAIN_S
        if self._waited_s == PATIENCE_S:
            log.warning("Waiting for room on the Ray cluster: ray status tells what is lacking.")
        for call in answered:
            if call in self._busy:
                member, index = self._busy.pop(call)
                yield index, self._outcome(call, member)
            elif (death := self._outcome(call, self._starting.pop(call))) is None:
                self._failed_starts = 0
            else:
                self._failed_starts += 1
                if self._failed_starts >= ATTEMPTS * self._room:
                    raise AcinusError(f"The cluster's workers cannot start. {death}")

    def close(self) -> None:
        self.idle += [member for member, _ in self._busy.values()]
        self._dismiss(lambda member: True)

    def _outcome(self, call: Any, member: _Member) -> R | SlideError:
        try:
            outcome = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            self._ray.kill(member.actor)
            return CrashError(f"Ray reports: {str(error).strip().splitlines()[-1]}")
        self.idle.append(member)
        if isinstance(outcome, Exception) and not isinstance(outcome, SlideError):
            raise outcome
        return outcome

    def _dismiss(self, unwanted: Callable[[_Member], bool]) -> None:
        for member in filter(unwanted, (*self.idle, *self._starting.values())):
            self._ray.kill(member.actor)
        self.idle = [member for member in self.idle if not unwanted(member)]
        self._starting = {call: own for call, own in self._starting.items() if not unwanted(own)}


class _Hand[J, R]:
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
        keep_freed_memory()
        self._work, self._seat = work, Seat(Worker(work.module, cores), "cuda" if gpus else "cpu")
        return None

    def do(self, job: J) -> R | AcinusError | OSError:
        try:
            return self._work.do(job, self._seat, lambda share: None)
        except (AcinusError, OSError) as error:
            return error
