"""`acinus tiles`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import (
    DataArgument,
    ExhaustiveOption,
    MapOption,
    SeedOption,
    TileMppOption,
    pairs,
)


def tiles(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="The folder for tiles.csv. A rerun resumes.")],
    recipe: Annotated[
        str | None, typer.Option(help="Cut the tiles that this training recipe would.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="A tile's side in pixels. [default: 256]")
    ] = None,
    tile_mpp: Annotated[
        float | None, typer.Option(help="µm per pixel of the tiles. [default: 0.5]")
    ] = None,
    class_map: MapOption = None,
    exhaustive: ExhaustiveOption = None,
    all_benign: Annotated[
        bool, typer.Option("--all-benign", help="Keep every benign tile, as a test set should.")
    ] = False,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Keep every tile of tissue, with a label or not.")
    ] = False,
    images: Annotated[bool, typer.Option("--images", help="Also save each tile as a PNG.")] = False,
    mpp: TileMppOption = None,
    seed: SeedOption = 0,
) -> None:
    """List the tiles of slides by coordinate, with labels from their annotations or masks."""
    from acinus.cli.terminal import plain, print_topics, progress_bar
    from acinus.datasets.check import describe
    from acinus.datasets.manifest import FOLDER_TABLE
    from acinus.training.tile_sets import make_tiles

    with progress_bar() as progress:
        manifest = make_tiles(
            data,
            out,
            recipe,
            size=size,
            tile_mpp=tile_mpp,
            exhaustive=exhaustive,
            all_benign=all_benign,
            unlabelled=unlabelled,
            images=images,
            mpp=mpp,
            class_map=pairs(class_map),
            seed=seed,
            progress=progress,
        )
    print_topics(describe(manifest))
    typer.echo(f"The tiles are listed in {plain(out / FOLDER_TABLE)}.")
    raise typer.Exit(1 if any(fault.serious for fault in manifest.faults) else 0)
