"""One sweep across a slide that feeds several networks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from acinus.analysis.windows import Windows
from acinus.progress import Progress, silent
from acinus.slides.reader import Region
from acinus.slides.slide import Slide
from acinus.threads import THREADS, in_order
from acinus.units import Rgb


class Feed(ABC):
    """What takes one network's windows, and runs it on them in batches."""

    def __init__(self, windows: Windows, batch_size: int, for_one_core: int | None) -> None:
        """Where the runner can give each core a batch of its own, `for_one_core` is its size."""
        self.windows, self.batch_size = windows, for_one_core or batch_size
        self.side_by_side = bool(for_one_core)
        self.distances = np.full(len(windows), np.nan, np.float32)
        """Of each window from the training tissue, where the part has a familiarity check."""

    @abstractmethod
    def prepare(self, index: int, region: Region) -> Rgb | None:
        """What the network is to see of a window, or None to pass it over. Runs in threads."""

    @abstractmethod
    def run(self, indices: list[int], windows: list[Rgb]) -> None: ...


def sweep(slide: Slide, feeds: Sequence[Feed], progress: Progress = silent) -> None:
    def prepared(batch: tuple[Feed, dict[int, Region]]) -> tuple[Feed, int, dict[int, Rgb]]:
        feed, regions = batch
        seen = {index: feed.prepare(index, region) for index, region in regions.items()}
        kept = {index: pixels for index, pixels in seen.items() if pixels is not None}
        if kept and feed.side_by_side:
            feed.run(list(kept), list(kept.values()))
            kept = {}
        return feed, len(regions), kept

    done, total = 0, sum(len(feed.windows) for feed in feeds)
    for feed, read, left in in_order(prepared, _batches(slide, feeds), 2 * THREADS):
        if left:
            feed.run(list(left), list(left.values()))
        progress("Scoring tissue", done := done + read, total)


def _batches(slide: Slide, feeds: Sequence[Feed]) -> Iterator[tuple[Feed, dict[int, Region]]]:
    reads = [(feed.windows.corners, feed.windows.size, feed.windows.mpp) for feed in feeds]
    waiting: list[dict[int, Region]] = [{} for _ in feeds]
    for which, index, region in slide.read_together(reads):
        waiting[which][index] = region
        if len(waiting[which]) >= feeds[which].batch_size:
            yield feeds[which], waiting[which]
            waiting[which] = {}
    yield from ((feed, rest) for feed, rest in zip(feeds, waiting, strict=True) if rest)
