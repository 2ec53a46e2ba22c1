"""Small turns of phrase that messages share."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[object], most: int = 8) -> str:
    """A list for a message, cut short where it is long."""
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + ", ..." * (len(listed) > most)
