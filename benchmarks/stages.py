"""Where the cores' time goes: the profile behind the ratios of `peers.py`."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from mosaics import kinds_of_slide
from peers import count_tiles
from timing import REPEATS, row, seconds, table

import acinus
from acinus.models.features import Embedding, Encoder
from acinus.progress import silent
from acinus.training.embed import PATHOS_TILES
from acinus.training.tile_reader import Reader

STAGES = {
    "Decoding": ["slides.tiff_source.TiffSource.decode"],
    "Cutting": ["slides.reader._Cutter.cut"],
    "Tissue": [
        "slides.tiles.find_tissue",
        "analysis.analyse.find_tissue",
        "training.tile_reader.find_tissue",
    ],
    "Blur": ["analysis.verdicts.sharpness"],
    "Network": ["models.classifier.run_checked"],
    "Measuring": ["analysis.analyse.assess"],
    "Writing": ["export.outputs.write_outputs"],
}


def profile(name: str, work: Callable[[], object]) -> None:
    """Each stage by its own thread's clock. OpenCV's helper threads count under the rest."""
    spent: dict[str, list[float]] = defaultdict(list)

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            start, result = time.thread_time(), function(*arguments, **options)
            spent[stage].append(time.thread_time() - start)
            return result

        return call

    work()
    with ExitStack() as patches:
        for stage, targets in STAGES.items():
            for target in (f"acinus.{own}" for own in targets):
                patches.enter_context(patch(target, timed(stage, resolve_name(target))))
        start, elapsed = time.process_time(), seconds(work)
        total = (time.process_time() - start) / REPEATS
    stages = [sum(spent[stage]) / REPEATS for stage in STAGES]
    row(name, *(f"{own:.2f}" if own else "" for own in (*stages, total - sum(stages), elapsed)))


def read_for_embed(path: Path) -> None:
    """What the reading process does. Fitting the stain is most of the rest."""
    encoder = Encoder(name="any", width=1, weights_sha256="0" * 64)
    embedding = Embedding(encoder=encoder, **PATHOS_TILES._asdict()).model_dump()
    request = {"embedding": embedding, "batch_size": 10, "file": path, "tiles": [], "mpp": None}
    reader = Reader()
    while reader(request, silent):
        request = {}


def main(out: Path) -> None:
    kinds, model = kinds_of_slide(), acinus.load_model()

    def grade(path: Path) -> None:
        acinus.write_outputs(acinus.analyse(path, model), out)

    table("Core-seconds", *STAGES, "The rest", "Elapsed")
    for name in ("512 px JPEG", "JPEG 2000", "40x"):
        for mpp in (0.5, 1.0):
            profile(f"Tiles at {mpp}: {name}", partial(count_tiles, kinds[name], mpp))
    for name, path in kinds.items():
        profile(f"Grading: {name}", partial(grade, path))
    profile("`embed`'s reader: 512 px JPEG", partial(read_for_embed, kinds["512 px JPEG"]))
    loading = seconds(lambda: subprocess.run([sys.executable, "-c", "import timm"], check=True))
    print(f"\nA process that only imports PyTorch and timm takes {loading:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
