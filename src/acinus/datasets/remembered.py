"""Results that are kept in a run's folder, so that a rerun does only what is left or changed."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from acinus.datasets.manifest import Sample
from acinus.files import replacing, write_text
from acinus.records import Record
from acinus.units import Floats
from acinus.version import __version__

WORK_FOLDER = ".slides"


def remembered[R: Record](
    kind: type[R],
    sample: Sample,
    rule: Record,
    out: Path | None,
    make: Callable[[], R],
    faulty: Callable[[R], object],
) -> R:
    """A slide's result, kept under `out` while the rule and the slide's files stay the same."""
    if out is None:
        return make()
    files = [file.stat() for file in (sample.file, sample.annotations, sample.mask) if file]
    stamps = [(file.st_size, file.st_mtime_ns) for file in files]
    facts = ascii((__version__, replace(sample, origin=""), rule, stamps))
    store = out / WORK_FOLDER / f"{hashlib.sha256(facts.encode()).hexdigest()[:24]}.json"
    with suppress(OSError, ValueError):
        return kind.model_validate_json(store.read_bytes())
    if not faulty(found := make()):
        write_text(store, found.model_dump_json())
    return found


def remembered_array(facts: bytes, out: Path | None, make: Callable[[], Floats]) -> Floats:
    """Features, kept under `out` while all that decides them stays the same."""
    if out is None:
        return make()
    store = out / WORK_FOLDER / f"{hashlib.sha256(facts).hexdigest()[:24]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(store)
    found = make()
    with replacing(store) as partial_file, partial_file.open("wb") as file:
        np.save(file, found)
    return found
