"""What an HDF5 file holds, read in a process of its own: damage can crash or hang the library."""

import atexit
import faulthandler
import json
import math
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from acinus.errors import SlideError
from acinus.slides.failures import named_failures

MAX_VALUES = 2**30
PATIENCE_S, _GRACE_S = 30, 10
NOUN = "feature file"
_OWN_FILTERS = {1, 2, 3, 32000}
"""gzip, shuffle, Fletcher's checksum and LZF. For others HDF5 would load a plugin."""
_lock = threading.Lock()
_readers: dict[int, subprocess.Popen[bytes]] = {}
"""By process, since a forked one must not share its parent's."""


@dataclass(frozen=True)
class Array:
    shape: list[int]
    kind: str
    """As NumPy's dtype has it."""
    attributes: dict[str, Any]


def read_header(path: Path, *names: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The root's attributes, and those of the named arrays that exist. They are safe to read."""
    request = json.dumps([str(path.absolute()), names, PATIENCE_S]).encode() + b"\n"
    with _lock:
        reader = _reader()
        assert reader.stdin and reader.stdout
        reply = b""
        # The reader ends itself when it hangs, but on Windows HDF5 can hold that up too.
        (deadline := threading.Timer(PATIENCE_S + _GRACE_S, reader.kill)).start()
        try:
            with suppress(OSError):  # it has died, as its silence will show
                reader.stdin.write(request)
                reader.stdin.flush()
            reply = reader.stdout.readline()
        finally:
            deadline.cancel()
            if not reply:  # also after an interrupt, or its reply would pass for the next one's
                _stop_reader()
    if not reply:
        raise SlideError(f"{path.name} is damaged: HDF5 crashed or stopped responding on it.")
    if isinstance(found := json.loads(reply), str):
        raise SlideError(found)
    return found[0], {name: Array(*fields) for name, fields in found[1].items()}


def opened(path: Path) -> Any:
    # Files are only ever replaced whole, and locks fail on many network file systems.
    return h5py.File(path, "r", locking=False)


def _reader() -> subprocess.Popen[bytes]:
    if (own := os.getpid()) not in _readers or _readers[own].poll() is not None:
        _stop_reader()
        # -P keeps the working folder, which may be a stranger's, off the import path.
        _readers[own] = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    return _readers[own]


@atexit.register
def _stop_reader() -> None:
    if reader := _readers.pop(os.getpid(), None):
        with suppress(OSError), reader:
            reader.kill()


def _header(path: Path, names: list[str]) -> Any:
    with named_failures(NOUN):
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise SlideError(f"{path.name} is not a file.")
        with opened(path) as file:
            arrays = {n: _array(file, n, path) for n in names if file.id.links.exists(n.encode())}
            return _attributes(file), arrays


def _array(file: Any, name: str, path: Path) -> Any:
    def refusal(cause: str) -> SlideError:
        return SlideError(f"{path.name} cannot be used: its {name} {cause}.")

    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        raise refusal("are a link, which could lead to another file")
    if not isinstance(array := file[name], h5py.Dataset):
        raise refusal("are not an array")
    if array.is_virtual or array.external:
        raise refusal("are stored in other files")
    settings = array.id.get_create_plist()
    if {settings.get_filter(n)[0] for n in range(settings.get_nfilters())} - _OWN_FILTERS:
        raise refusal("need an HDF5 plugin; save them plain, or with gzip")
    if array.dtype.kind not in "fiu" or array.id.get_type() != h5py.h5t.py_create(array.dtype):
        raise refusal("are not ordinary numbers")
    if max(math.prod(array.shape), math.prod(array.chunks or ())) > MAX_VALUES:
        raise refusal(f"are over the limit of {MAX_VALUES:,} values")
    if not _is_whole(array, path.stat().st_size):
        raise refusal("are damaged, or were not written to the end")
    return array.shape, array.dtype.kind, _attributes(array)


def _is_whole(array: Any, file_size: int) -> bool:
    """HDF5 gives zeros for what is missing."""
    if array.id.get_storage_size() > file_size:
        return False
    if array.chunks is None:
        return array.id.get_storage_size() == array.nbytes
    grid = (-(-side // chunk) for side, chunk in zip(array.shape, array.chunks, strict=True))
    return array.id.get_num_chunks() == math.prod(grid)


def _attributes(owner: Any) -> dict[str, Any]:
    """Those that are one number or text."""
    found = {}
    for name in owner.attrs:
        if isinstance(name, str) and owner.attrs.get_id(name).shape in ((), (1,)):
            value = np.asarray(owner.attrs[name]).item()
            found[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return {name: value for name, value in found.items() if isinstance(value, str | int | float)}


def _answer_requests() -> None:
    for line in sys.stdin.buffer:
        path, names, patience = json.loads(line)
        faulthandler.dump_traceback_later(patience, exit=True)
        try:
            reply = _header(Path(path), names)
        except SlideError as error:
            reply = str(error)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _answer_requests()
