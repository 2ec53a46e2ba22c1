"""How the benchmarks take times and memory."""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

REPEATS = 3
ACINUS = sys.executable, "-m", "acinus"


def in_turns(*works: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """The median seconds of each. They take turns, so that a slow spell falls on all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def seconds(work: Callable[[], object]) -> float:
    return in_turns(work)[0]


def command(*arguments: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen([*ACINUS, *map(str, arguments)], stdout=subprocess.DEVNULL)


def finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        sys.exit(f"{process.args} failed")


def time_once(process: subprocess.Popen[bytes], every_s: float = 0.02) -> tuple[float, float]:
    """The seconds of a command that has just been started, and its and its workers' peak MB."""
    start, peak, parent = time.perf_counter(), 0, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [parent, *parent.children()]))
        time.sleep(every_s)
    finish(process)
    return time.perf_counter() - start, peak / 1e6


def afresh(out: Path, *arguments: object) -> tuple[float, float]:
    """As `time_once`, for a command that would otherwise resume from `out`."""
    shutil.rmtree(out, ignore_errors=True)
    return time_once(command(*arguments, "--out", out))


def table(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def report(work: str, taken: float, floor: float, memory: float | None = None) -> None:
    peak = f"{memory:,.0f} MB" if memory else ""
    row(work, f"{taken:.2f} s", f"{floor:.2f} s", f"{taken / floor:.1f}", peak)
