"""Naming what went wrong when a slide or image file is read."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from acinus.errors import SlideError
from acinus.records import explain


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
    except MemoryError as error:
        raise SlideError(f"There is not enough memory to read the {noun}.") from error
    except Exception as error:  # damage can make them raise anything
        # A damaged offset gives EINVAL. Any other number is the disk's or the network's fault.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise SlideError(f"The file cannot be read: {os.strerror(error.errno)}.") from error
        raise SlideError(f"The {noun} is damaged or cut short ({cause_of(error)}).") from error


def cause_of(error: Exception) -> str:
    """In one line."""
    if type(error) is KeyError and " " not in str(error):
        return f"{error} was not expected, or is missing"
    return " ".join(explain(error).split()) or type(error).__name__
