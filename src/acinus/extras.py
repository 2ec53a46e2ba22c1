"""Checks for optional parts of the installation."""

import sys
from importlib.util import find_spec
from typing import Literal

from acinus.errors import UsageError

_EXTRAS = {
    "train": ("PyTorch", ("torch", "timm", "onnx", "onnxscript", "safetensors", "sklearn")),
    "ray": ("Ray", ("ray",)),
    "dicom": ("highdicom", ("highdicom",)),
}


def require_extra(extra: Literal["train", "ray", "dicom"], job: str) -> None:
    """pip adds an extra to the Acinus that is installed, wherever that came from.

    The line names this interpreter: another's pip would look for the name in its index.
    """
    what, modules = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise UsageError(f'{job} needs {what}. Run: {python} -m pip install "acinus[{extra}]"')


def require_train_extra(job: str) -> None:
    require_extra("train", job)
