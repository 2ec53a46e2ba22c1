"""What every runner offers: named arrays in, named arrays out."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Runner: TypeAlias = Callable[[Arrays], Arrays]
RunnerName: TypeAlias = Literal["onnx", "torch"]
