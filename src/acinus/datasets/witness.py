"""Naming the slides that were being read when the process died.

Training reads slides in its own process, for speed, and a decoder's crash ends that without a word.
So a second process, which is this file run by itself, is told what is open, and speaks for it.
"""

import atexit
import signal
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

_BEGUN, _DONE, _END = b"+", b"-", b"."
_TELLING = threading.Lock()


@contextmanager
def reading(file: Path) -> Iterator[None]:
    name = "".join(letter if letter.isprintable() else "?" for letter in str(file)).encode()
    _tell(_BEGUN + name)
    try:
        yield
    finally:
        _tell(_DONE + name)


def _tell(line: bytes) -> None:
    with _TELLING, suppress(OSError, ValueError):  # the witness has gone, and the work goes on
        _witness().write(line + b"\n")


@cache
def _witness() -> IO[bytes]:
    command = [sys.executable, "-I", "-S", __file__]
    process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    atexit.register(process.communicate, _END + b"\n")
    assert process.stdin
    return process.stdin


def _listen() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reads = Counter[bytes]()
    for line in sys.stdin.buffer:
        if line.startswith(_END):
            return
        reads[line[1:-1]] += 1 if line.startswith(_BEGUN) else -1
    if names := [name.decode() for name in +reads]:
        sys.exit(
            f"Error: The process died while it read {' and '.join(names)}. Unless it was stopped "
            "or ran out of memory, a decoder crashed. acinus grade tells which file does that: "
            "leave it out, and run the command again."
        )


if __name__ == "__main__":
    _listen()
