"""`acinus tiles`: slides and data sets as one table of tiles. Needs no PyTorch."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import cv2

from acinus.datasets.contents import first_reading, with_digests
from acinus.datasets.faults import UNUSABLE, check_files, check_repeats, settle
from acinus.datasets.images import Images, rule_for
from acinus.datasets.layouts.table import check_own_manifest, write_manifest
from acinus.datasets.manifest import FOLDER_TABLE, Fault, Manifest, Sample
from acinus.datasets.read import Data, read_manifest
from acinus.datasets.tiling import basis_notes, cut_images, cut_slides
from acinus.errors import SlideError, UsageError
from acinus.files import replacing
from acinus.models.patterns_part import Network
from acinus.progress import Progress, silent
from acinus.threads import in_order
from acinus.training.recipe import TileRecipe
from acinus.training.recipe_files import checked, overlaid, read_recipe
from acinus.units import Mpp, Rgb

IMAGE_FOLDER = "images"
_WITHOUT_RECIPE = {"network": {"window_px": 256, "mpp": 0.5}}


def make_tiles(
    data: Data,
    out: str | Path,
    recipe: str | Path | None = None,
    *,
    size: int | None = None,
    tile_mpp: float | None = None,
    exhaustive: bool | None = None,
    all_benign: bool = False,
    unlabelled: bool = False,
    images: bool = False,
    mpp: float | None = None,
    class_map: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Manifest:
    """Write `out/tiles.csv`. A slide that fails is left out, and is among the result's faults."""
    out, sources = Path(out), [data] if isinstance(data, str | Path) else data
    table = out / FOLDER_TABLE
    if any(Path(source).resolve() in (out.resolve(), table.resolve()) for source in sources):
        raise UsageError(f"A {FOLDER_TABLE} in {out} would take the data's place: change --out.")
    check_own_manifest(table)
    options = {
        "network.window_px": size,
        "network.stride_px": 16,
        "network.mpp": tile_mpp,
        "tiling.exhaustive": exhaustive,
        "tiling.benign_ratio": 0 if all_benign else None,
        "schedule.seed": seed,
    }
    changes = {name: value for name, value in options.items() if value is not None}
    plan = checked(
        TileRecipe, overlaid(read_recipe(recipe) if recipe else _WITHOUT_RECIPE, changes), recipe
    )
    rule = rule_for(plan.network, plan.tiling, class_map)

    manifest = check_files(check_repeats(read_manifest(data, mpp=mpp, class_map=class_map)))
    manifest = cut_slides(
        manifest,
        rule,
        unlabelled=unlabelled,
        or_unlabelled=True,
        seed=seed,
        out=out,
        progress=progress,
    )
    if plan.network.cut_px:
        manifest = cut_images(manifest, plan.network.cut_px)
    if images:
        manifest = _with_images(manifest, plan.network, out / IMAGE_FOLDER, progress)
    manifest = settle(manifest.changed(notes=basis_notes(manifest.sound)), skip_faulty=True)
    write_manifest(table, manifest.samples)
    return manifest


def _with_images(
    manifest: Manifest, network: Network, folder: Path, progress: Progress
) -> Manifest:
    """Save each square as a PNG, and name that in its place."""
    samples, faults = manifest.sound, []
    places = [index for index, sample in enumerate(samples) if sample.square]
    squares = with_digests(samples[index] for index in places)

    def save(item: tuple[int, Rgb | SlideError]) -> tuple[int, Sample | Fault]:
        tile, found = squares[item[0]], item[1]
        if isinstance(found, SlideError):
            return item[0], Fault(UNUSABLE, tile, str(found))
        assert tile.square
        source = hashlib.sha256(os.fsencode(tile.file)).hexdigest()[:6]
        name = f"{_safe(tile.file.stem)}-{source}_{tile.square.x}_{tile.square.y}.png"
        file = folder / _safe(tile.label or "unlabelled") / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as partial:
            partial.write_bytes(cv2.imencode(".png", found[..., ::-1])[1])
        own = tile.mpp and Mpp(tile.mpp * tile.square.side / len(found))
        mpp = network.scale if network.mpp else own
        slide = tile.slide or tile.file.stem
        return item[0], replace(
            tile, file=file, square=None, mpp=mpp, slide=slide, source_digest=tile.digest
        )

    for done, (index, saved) in enumerate(
        in_order(save, first_reading(Images(network), squares)), 1
    ):
        if isinstance(saved, Fault):
            faults.append(saved)
        else:
            samples[places[index]] = saved
        progress("Writing images", done, len(squares))
    return manifest.changed(samples, faults)


def _safe(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).strip("_-")[:48] or "_"
