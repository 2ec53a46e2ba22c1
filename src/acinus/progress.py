"""How long jobs report their progress to whoever runs them."""

from collections.abc import Callable

type Progress = Callable[[str, float, float], None]
"""Called with the stage's name, the work done and the stage's total."""


def silent(stage: str, done: float, total: float) -> None:
    """Report nothing."""
