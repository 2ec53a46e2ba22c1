"""The child process that opens a workstation's slides. A request's `task` names what to do."""

import math
import threading
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg

from acinus.batch.replies import answer_requests
from acinus.errors import SlideError
from acinus.progress import Progress
from acinus.slides.identity import identity_images
from acinus.slides.pixels import resize
from acinus.slides.pyramid import write_pyramid
from acinus.slides.reader import Region
from acinus.slides.scale import FINEST_MPP
from acinus.slides.slide import open_slide
from acinus.units import Mpp, Rgb
from acinus.workstation.viewer.files import check_unchanged
from acinus.workstation.viewer.pixels import TILE_PX

THUMBNAIL_PX, PICTURE_PX, OVERVIEW_PX = 400, 192, 4096
IDLE_S = 30
_asked = threading.Event()
_UNIT = Mpp(FINEST_MPP)
"""Viewing is all in pixels, so a slide is opened with a stand-in for its pixel size."""


class Opened:
    def __init__(self, file: Path, digest: str) -> None:
        check_unchanged(file, digest)
        self.file, self.slide = file, open_slide(file, _UNIT)
        self.longest = max(self.slide.width, self.slide.height)

    def __del__(self) -> None:
        if hasattr(self, "slide"):
            self.slide.close()

    def prepare(self) -> dict[str, Any]:
        slide = self.slide
        whole = slide.read_whole(Mpp(_UNIT * max(1, self.longest / THUMBNAIL_PX)))
        try:
            labels = list(identity_images(self.file))
        except SlideError:
            labels = ["label"]  # whoever asks for it is told what is wrong
        facts = {"width": slide.width, "height": slide.height, "file_mpp": slide.file_mpp}
        return facts | {"labels": labels} | _jpeg(_shown(whole))

    def tile(self, level: int, column: int, row: int) -> dict[str, Any]:
        """Level 0 is the finest, and each is half of the one before."""
        scale, left, top = 2**level, column * TILE_PX, row * TILE_PX
        width = min(TILE_PX, math.ceil(self.slide.width / scale) - left)
        height = min(TILE_PX, math.ceil(self.slide.height / scale) - top)
        if min(width, height) <= 0:
            return {}
        coarsest = max(self.slide.source.levels[-1].downsample)
        if scale >= self._overview_scale and scale > 4 * coarsest:
            ratio = scale // self._overview_scale
            part = self._overview[top * ratio :, left * ratio :][: height * ratio, : width * ratio]
            return _jpeg(resize(part, width, height))
        region = self.slide.read_region(left * scale, top * scale, width, height, _UNIT * scale)
        return _jpeg(_shown(region))

    def picture(self, x: int, y: int, side: int) -> dict[str, Any]:
        """A small one, of the square around a point."""
        corner, mpp = (x - side // 2, y - side // 2), _UNIT * max(1, side / PICTURE_PX)
        return _jpeg(_shown(self.slide.read_region(*corner, PICTURE_PX, PICTURE_PX, mpp)))

    def label(self, name: str) -> dict[str, Any]:
        image = identity_images(self.file).get(name)
        return {} if image is None else _jpeg(image)

    def copy(self, out: str, scale: int, mpp: float, progress: Progress) -> dict[str, Any]:
        """Only the tissue's pixels: no label, no macro image and no header."""

        def square(left: int, top: int, side: int) -> Rgb:
            if not left:
                progress("Copying", top * scale, self.slide.height)
            return self.slide.read(left * scale, top * scale, side, side, _UNIT * scale)

        size = math.ceil(self.slide.width / scale), math.ceil(self.slide.height / scale)
        write_pyramid(Path(out), size, mpp * scale, square, "Acinus training export")
        return {}

    @cached_property
    def _overview_scale(self) -> int:
        return 2 ** max(0, math.ceil(math.log2(self.longest / OVERVIEW_PX)))

    @cached_property
    def _overview(self) -> Rgb:
        """Stands in for the coarse levels that a file lacks."""
        return _shown(self.slide.read_whole(Mpp(_UNIT * self._overview_scale)))


def _shown(region: Region) -> Rgb:
    """What cannot be decoded is striped, so that it passes for neither glass nor tissue."""
    if region.unread is not None:
        rows, columns = np.indices(region.unread.shape)
        region.pixels[region.unread & ((rows + columns) % 16 < 4)] = 40
    return region.pixels


def _jpeg(pixels: Rgb) -> dict[str, Any]:
    """With colour at half the resolution, as scanners store it: that halves the time to encode."""
    pixels = np.ascontiguousarray(pixels)
    return {"data": simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420", fastdct=True)}


@lru_cache(16)
def _opened(file: Path, digest: str, stamp: object) -> Opened:
    return Opened(file, digest)


def work(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    _asked.set()
    file, digest, task = Path(request.pop("file")), request.pop("digest"), request.pop("task")
    try:
        stat = file.stat()
    except OSError:
        stamp = None
    else:
        stamp = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    method: Callable[..., dict[str, Any]] = getattr(_opened(file, digest, stamp), task)
    return method(**request, progress=progress) if task == "copy" else method(**request)


def close_when_idle() -> None:
    """Windows moves no open file, and other systems unmount no share that has one."""
    while _asked.wait():
        _asked.clear()
        time.sleep(IDLE_S)
        if not _asked.is_set():
            _opened.cache_clear()


if __name__ == "__main__":
    cv2.setNumThreads(0)  # there is a process for each core
    threading.Thread(target=close_when_idle, daemon=True).start()
    answer_requests(work)
