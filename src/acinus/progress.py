"""How long jobs report their progress to whoever runs them."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float, float], None]
"""Called with the stage's name, the work done and the stage's total."""


def silent(stage: str, done: float, total: float) -> None:
    """Report nothing."""
