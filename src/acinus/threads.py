"""Work that releases the interpreter's lock, spread over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import loky

CORES: int = loky.cpu_count()
"""Those that this process may use, which under Slurm or in a container is not all of them."""
THREADS = min(8, CORES)


def launched() -> tuple[int, int]:
    """This process's rank among those that `torchrun` started, and their number."""
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def environment_for(cores: int) -> dict[str, str]:
    """What holds a new process, and the libraries in it, to its share of the cores."""
    names = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
    return dict.fromkeys(names, str(cores))


def in_order[T, R](work: Callable[[T], R], items: Iterable[T], ahead: int = THREADS) -> Iterator[R]:
    """Like `map`. Only a few results wait at any time, so memory does not follow the items."""
    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(work, items, buffersize=ahead)
