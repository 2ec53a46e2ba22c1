"""One sweep across a slide that feeds several networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from acinus.analysis.windows import Windows
from acinus.progress import Progress, silent
from acinus.slides.reader import Region
from acinus.slides.slide import Slide
from acinus.threads import in_order
from acinus.units import Rgb


class Feed(ABC):
    """What takes one network's windows, and runs it on them in batches."""

    def __init__(self, windows: Windows, batch_size: int) -> None:
        self.windows, self.batch_size = windows, batch_size
        self._waiting: dict[int, Rgb] = {}

    def take(self, index: int, pixels: Rgb | None) -> None:
        if pixels is not None:
            self._waiting[index] = pixels
        if len(self._waiting) >= self.batch_size:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._run(list(self._waiting), list(self._waiting.values()))
            self._waiting.clear()

    @abstractmethod
    def prepare(self, index: int, region: Region) -> Rgb | None:
        """What the network is to see of a window, or None to pass it over. Runs in threads."""

    @abstractmethod
    def _run(self, indices: list[int], windows: list[Rgb]) -> None: ...


def sweep(slide: Slide, feeds: Sequence[Feed], progress: Progress = silent) -> None:
    reads = [(feed.windows.corners, feed.windows.size, feed.windows.mpp) for feed in feeds]
    total = sum(len(feed.windows) for feed in feeds)

    def prepared(read: tuple[int, int, Region]) -> tuple[Feed, int, Rgb | None]:
        which, index, region = read
        return feeds[which], index, feeds[which].prepare(index, region)

    ready = in_order(prepared, slide.read_together(reads), sum(feed.batch_size for feed in feeds))
    for done, (feed, index, pixels) in enumerate(ready, 1):
        feed.take(index, pixels)
        progress("Scoring tissue", done, total)
    for feed in feeds:
        feed.flush()
