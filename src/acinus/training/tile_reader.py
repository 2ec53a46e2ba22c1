"""The process that reads slides for `acinus embed`, so that a decoder's crash costs one slide."""

from collections.abc import Generator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from acinus.analysis.slide_grade import plan_bag
from acinus.analysis.windows import fit_stain
from acinus.batch.replies import answer_requests
from acinus.datasets.whole_slides import open_whole
from acinus.models.features import Embedding
from acinus.progress import Progress
from acinus.slides.quality import laplacian_variance
from acinus.slides.scale import upsampling
from acinus.slides.tissue import Kind, find_tissue, read_overview
from acinus.units import area_mm2


class Reader:
    """A request that names a file gets the slide's plan, and each empty one its next tiles."""

    def __init__(self) -> None:
        self._replies: Generator[dict[str, Any]] | None = None

    def __call__(self, request: dict[str, Any], progress: Progress) -> dict[str, Any]:
        if request:
            self._replies = _replies(request, progress)
        assert self._replies
        return next(self._replies, {})


def _replies(request: dict[str, Any], progress: Progress) -> Generator[dict[str, Any]]:
    embedding = Embedding.model_validate(request["embedding"])
    tiles = list(map(Path, request["tiles"]))
    with open_whole(Path(request["file"]), request["mpp"], tiles) as slide:
        upsampling(slide.mpp, embedding.read_mpp)
        tissue = find_tissue(slide, read_overview(slide, progress))
        windows = plan_bag(slide, tissue, embedding)
        stain = fit_stain(slide, windows, embedding.stain)
        yield {
            "facts": {"mpp": slide.mpp, "width": slide.width, "height": slide.height},
            "unread_mm2": area_mm2(tissue.kinds == Kind.UNREAD, tissue.mpp),
            "corners": np.rint(windows.corners + slide.origin).tolist(),
            "stain": None if stain is None else stain.tolist(),
        }
        regions = slide.read_tiles(windows.corners, windows.size, windows.mpp)
        read = ((index, region.pixels) for index, region in regions if region.unread is None)
        for batch in map(dict, batched(read, request["batch_size"], strict=False)):
            yield {
                "indices": list(batch),
                "sharpness": list(map(laplacian_variance, batch.values())),
                "data": np.stack(list(batch.values())).tobytes(),
            }


if __name__ == "__main__":
    answer_requests(Reader())
