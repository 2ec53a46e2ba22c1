"""Pixel sizes: which are believable, and how far an image may be enlarged."""

from acinus.errors import ScaleError, UsageError
from acinus.tables import Row
from acinus.units import Mpp

FINEST_MPP, COARSEST_MPP = 0.05, 10.0
MAX_UPSAMPLING = 2.1
MAX_PIXEL_SKEW = 1.02
HOW_TO_STATE = "give it with --mpp, or in the table's mpp column"
_RANGE = f"between {FINEST_MPP:g} and {COARSEST_MPP:g} µm/px"


def believable(mpp: float) -> bool:
    return FINEST_MPP <= mpp <= COARSEST_MPP


def stated_mpp(mpp: float | None) -> Mpp | None:
    """Check a pixel size that the user gave."""
    if mpp is not None and not believable(mpp):
        raise UsageError(f"The pixel size must be {_RANGE}, not {mpp:g}: {HOW_TO_STATE}.")
    return None if mpp is None else Mpp(float(mpp))


def row_mpp(row: Row) -> Mpp | None:
    mpp = row.number("mpp")
    if mpp is not None and not believable(mpp):
        raise row.error(f"mpp must be {_RANGE}, not {mpp:g}")
    return None if mpp is None else Mpp(mpp)


def recorded_mpp(across_and_down: tuple[float, float] | None) -> Mpp:
    """The pixel size in a file's header. It is never guessed."""
    if across_and_down is None:
        raise ScaleError(f"The file records no pixel size: {HOW_TO_STATE}.")
    small, large = sorted(across_and_down)
    for mpp in (small, large):
        if not believable(mpp):
            raise ScaleError(
                f"The file's pixel size of {mpp:.4g} µm/px is not believable: {HOW_TO_STATE}."
            )
    if large > small * MAX_PIXEL_SKEW:
        raise ScaleError(
            f"The file's pixels are not square ({small:.4g} by {large:.4g} µm); "
            f"if they really are, {HOW_TO_STATE}."
        )
    return Mpp((small + large) / 2)


def upsampling(available: Mpp, wanted: Mpp) -> float:
    """How many times the image must be enlarged: 1 if it is fine enough already."""
    factor = available / wanted
    if round(factor, 9) > MAX_UPSAMPLING:
        raise ScaleError(
            f"At {available:.4g} µm/px the image is too coarse for the {wanted:.4g} µm/px needed; "
            f"the limit is {MAX_UPSAMPLING} times that."
        )
    return max(1.0, factor)
