"""Running a network on the windows that cover samples."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

import numpy as np

from acinus.datasets.contents import first_reading
from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.errors import SlideError
from acinus.models.patterns_part import Network
from acinus.progress import Progress, silent
from acinus.units import Floats, Rgb

type OfWindows = Callable[[Sequence[Rgb], Sequence[Floats | None]], Floats]
"""Takes windows and their stain matrices, and gives a row for each."""


def window_means(
    samples: Sequence[Sample],
    images: Images,
    network: OfWindows,
    batch_size: int,
    width: int,
    progress: Progress = silent,
    dtype: type = np.float64,
    grid: Network | None = None,
) -> tuple[Floats, dict[int, str]]:
    """Each sample's mean output, or NaN and the cause where it cannot be read.

    `grid` gives the windows, where those are not the ones that `images` reads for.
    """
    failures, stains, loaded = {}, images.fit_stains(samples), first_reading(images, samples)

    def windows() -> Iterator[tuple[int, Rgb]]:
        for done, (index, found) in enumerate(loaded, 1):
            if isinstance(found, SlideError):
                failures[index] = str(found)
            else:
                yield from ((index, w) for w in covering_windows(found, grid or images.network))
            progress("Classifying", done, len(samples))

    sums: Floats = np.zeros((len(samples), width), dtype)
    counts = np.zeros(len(samples))
    for owners, found in in_batches(windows(), stains, network, batch_size):
        np.add.at(sums, owners, found)
        np.add.at(counts, owners, 1)
    sums /= np.where(counts, counts, np.nan)[:, None]
    return sums, dict(sorted(failures.items()))


def in_batches(
    windows: Iterator[tuple[int, Rgb]],
    stains: Sequence[Floats] | None,
    network: OfWindows,
    batch_size: int,
) -> Iterator[tuple[list[int], Floats]]:
    """Each batch's samples and outputs. A window comes with its sample's position in `stains`."""
    for batch in batched(windows, batch_size, strict=False):
        owners, pixels = zip(*batch, strict=True)
        yield list(owners), network(pixels, [stains[own] if stains else None for own in owners])


def covering_windows(image: Rgb, network: Network) -> Iterator[Rgb]:
    """Evenly spread windows from edge to edge. A small image is mirrored, as in training."""
    size = network.window_px
    missing = [max(0, size - side) for side in image.shape[:2]]
    if any(missing):
        image = np.pad(image, [*((m // 2, m - m // 2) for m in missing), (0, 0)], "symmetric")
    tops, lefts = (
        np.linspace(0, side - size, 1 - (size - side) // network.stride_px).round().astype(int)
        for side in image.shape[:2]
    )
    return (image[top : top + size, left : left + size] for top in tops for left in lefts)
