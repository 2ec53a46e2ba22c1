"""Naming what went wrong when a slide or image file is read."""

from collections.abc import Iterator
from contextlib import contextmanager

from acinus.errors import SlideError


@contextmanager
def named_failures(noun: str) -> Iterator[None]:
    """Turn what a parser or decoder raises into a SlideError about this `noun`."""
    try:
        yield
    except SlideError:
        raise
    except FileNotFoundError as error:
        raise SlideError("The file does not exist.") from error
    except PermissionError as error:
        raise SlideError("There is no permission to read the file.") from error
    except Exception as error:  # damage can make them raise anything
        raise SlideError(f"The {noun} is damaged or cut short ({error}).") from error
