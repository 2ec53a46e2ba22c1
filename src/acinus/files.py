"""Reading and hashing files, and writing them so that a kill never leaves half of one."""

import errno
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PART_BYTES = 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if is_disk_full(error) or error.filename == str(partial):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        partial.unlink(missing_ok=True)


def is_there(path: Path) -> bool:
    """`Path.exists` takes a forbidden folder for an empty one. This raises the cause."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def settle(path: Path) -> None:
    """Wait until a file is on the disk, where a power cut cannot take it."""
    with path.open("r+b") as file:  # Windows flushes only what is open for writing
        os.fsync(file.fileno())


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sampled_sha256(file: Path) -> str:
    """Of a small file whole, and of a slide's size, start, middle and end."""
    size = file.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with file.open("rb") as opened:
        for start in sorted({0, max(0, size - _PART_BYTES) // 2, max(0, size - _PART_BYTES)}):
            opened.seek(start)
            digest.update(opened.read(_PART_BYTES))
    return digest.hexdigest()


def printable(path: str | Path) -> str:
    """A path as valid Unicode, even where the file system holds bytes of another encoding."""
    encoded = str(path).encode("utf-8", sys.getfilesystemencodeerrors())
    return encoded.decode("utf-8", "backslashreplace")
