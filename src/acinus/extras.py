"""Checks for optional parts of the installation."""

from importlib.util import find_spec

from acinus.errors import UsageError


def require_train_extra(job: str) -> None:
    if not all(map(find_spec, ("torch", "timm", "onnx", "onnxscript", "safetensors", "sklearn"))):
        raise UsageError(
            f'{job} needs PyTorch: run pip install ".[train]" in your clone of Acinus.'
        )


def require_ray_extra() -> None:
    if not find_spec("ray"):
        raise UsageError('A cluster needs Ray: run pip install ".[ray]" in your clone of Acinus.')
