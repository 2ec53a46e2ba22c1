"""Deciding whether a slide's earlier results may be reused."""

import json
import sys
from pathlib import Path
from typing import Any

from acinus.batch.jobs import Job
from acinus.files import sampled_sha256, sha256_of, write_text
from acinus.models.folder import Model
from acinus.result_files import OUTPUT_FILES
from acinus.version import __version__

RECEIPT_FILE = ".receipt.json"


def inputs_of(job: Job, model: Model) -> list[Any] | None:
    """All that decides a slide's result, or None where its files cannot be seen."""
    try:
        files = list(map(_state, sorted(job.slide.files)))
    except OSError, ValueError:
        return None
    return [__version__, model.sha256, model.runner, job.mpp, job.stain, files]


def _state(file: Path) -> list[str | int]:
    """The time of the last change catches a file that was replaced with its dates kept.

    Windows gives the time of creation in its place, so there the content is sampled.
    """
    stat = file.stat()
    changed = sampled_sha256(file) if sys.platform == "win32" else stat.st_ctime_ns
    return [file.name, stat.st_size, stat.st_mtime_ns, changed]


def write_receipt(folder: Path, inputs: list[Any] | None, row: dict[str, Any]) -> None:
    receipt = {"inputs": inputs, "outputs": _digests(folder), "row": row}
    write_text(folder / RECEIPT_FILE, json.dumps(receipt))


def finished_row(folder: Path, inputs: list[Any] | None) -> dict[str, Any] | None:
    """The stored row, if it came from these inputs and every output is still as it was written."""
    try:
        receipt = json.loads((folder / RECEIPT_FILE).read_bytes())
        if inputs and receipt["inputs"] == inputs and receipt["outputs"] == _digests(folder):
            return dict(receipt["row"])
    except OSError, ValueError, KeyError, TypeError:
        pass
    return None


def _digests(folder: Path) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in OUTPUT_FILES}
