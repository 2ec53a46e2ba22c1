"""How Acinus's own processes treat memory."""

import ctypes
import gc
import platform
import sys


def skip_last_collection() -> None:
    """Taking the libraries' objects apart as Python exits is up to a third of a short command."""
    if "torch" not in sys.modules:  # its Triton would print them as leaks
        gc.freeze()


def keep_freed_memory() -> None:
    """glibc hands large tensors' memory back to the system, and each step then waits to get it
    again. The setting is for the whole process, so only Acinus's own processes make it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)
