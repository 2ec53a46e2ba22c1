"""What every runner offers: named arrays in, named arrays out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acinus.errors import ModelError
from acinus.units import Floats, Rgb

type Arrays = Mapping[str, NDArray[Any]]
type Runner = Callable[[Arrays], Arrays]
type RunnerName = Literal["onnx", "torch"]
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 2**18, 2**22


class Ready(NamedTuple):
    """A runner, with the sizes of batch that `Classifier` and `Embedder` take from it."""

    run: Runner
    batch_pixels: int = CPU_BATCH_PIXELS
    for_one_core: int | None = None


def tile_inputs(tiles: Sequence[Rgb], stains: Sequence[Floats | None], stain: str) -> Arrays:
    """`stains` hold the Macenko matrix of each tile's slide."""
    matrices = {} if stain == "none" else {"stain": np.array(stains, np.float32)}
    return {"tiles": np.stack(tiles), **matrices}


def run_checked(run: Runner, inputs: Arrays, **shapes: tuple[int, ...]) -> Arrays:
    """Each named output must be finite, and its shape must start as given."""
    try:
        found = run(inputs)
    except Exception as error:  # the runners' errors share no base class
        raise ModelError(f"The model's network does not fit its card: {error}") from error
    for name, shape in shapes.items():
        if name not in found or found[name].shape[: len(shape)] != shape:
            wanted = "one probability for each class" if name == "probabilities" else f"its {name}"
            raise ModelError(f"The model's network does not give {wanted}.")
        if not np.isfinite(found[name]).all():
            raise ModelError(f"The model's network gives {name} that are not numbers.")
    return found
