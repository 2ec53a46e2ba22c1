"""LazySlide's half of `peers.py`, run in LazySlide's own environment.

Each line of input names a work, and the answer gives its tiles. The caller keeps the time.
"""

import json
import sys

import lazyslide
import torch
from lazyslide_models import TimmModel
from wsidata import WSIData, open_wsi

BACKGROUND = 0.85
"""Acinus keeps a tile with 15% tissue. LazySlide's own limit would leave it fewer tiles."""
RESNET = TimmModel("resnet18.a1_in1k")


def tiled(path: str, mpp: float, level: int | str) -> WSIData:
    slide = open_wsi(path, store=None)
    lazyslide.pp.find_tissues(slide, level=level)
    lazyslide.pp.tile_tissues(slide, 256, mpp=mpp, background_fraction=BACKGROUND)
    return slide


def tiles(slide: WSIData) -> int:
    return sum(tile.image.shape[:2] == (256, 256) for tile in slide.iter.tile_images("tiles"))


def embed(slide: WSIData) -> int:
    options = {"pbar": False, "return_features": True, "device": "cpu"}
    return len(lazyslide.tl.feature_extraction(slide, RESNET, **options))


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    versions = f"LazySlide {lazyslide.__version__} on PyTorch {torch.__version__}"
    print(versions, file=answers, flush=True)
    for name, paths, *settings in map(json.loads, sys.stdin):
        work = {"tiles": tiles, "embed": embed}[name]
        print(sum(work(tiled(path, *settings)) for path in paths), file=answers, flush=True)
