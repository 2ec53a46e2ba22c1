"""`acinus embed`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from acinus.allocator import keep_freed_memory
from acinus.cli.options import (
    DeviceOption,
    HalfOption,
    RayOption,
    TileMppOption,
    WeightsOption,
    WorkersOption,
)

MAX_FAILURES_SHOWN = 40


def embed(
    slides: Annotated[
        list[Path], typer.Argument(help="Slides, folders, tables, or data sets of slides or tiles.")
    ],
    encoder: Annotated[
        str,
        typer.Option(
            help="A name such as virchow2, timm:NAME, hf:ID, a folder or file of weights, or a run."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the features. A rerun resumes.")],
    weights: WeightsOption = None,
    pooling: Annotated[
        Literal["own", "class", "class+mean"] | None,
        typer.Option(help="In place of the encoder's."),
    ] = None,
    size: Annotated[int | None, typer.Option(help="A tile's side in pixels: 256.")] = None,
    tile_mpp: Annotated[float | None, typer.Option(help="A tile's µm per pixel: 0.5.")] = None,
    macenko: Annotated[
        bool | None, typer.Option(help="Normalise the stain, as by default.", show_default=False)
    ] = None,
    mpp: TileMppOption = None,
    device: DeviceOption = "auto",
    half: HalfOption = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Tiles at once.")] = None,
    workers: WorkersOption = None,
    ray: RayOption = None,
) -> None:
    """Turn each slide into one HDF5 file of tile features. Needs the train extra.

    An encoder that is not on this computer is downloaded from huggingface.co.
    """
    from acinus.cli.terminal import plain, progress_bar
    from acinus.training.embed import embed as embed_slides
    from acinus.wording import count

    keep_freed_memory()
    with progress_bar() as progress:
        found = embed_slides(
            slides,
            out,
            encoder,
            weights=weights,
            pooling=pooling,
            size=size,
            tile_mpp=tile_mpp,
            macenko=macenko,
            mpp=mpp,
            device=device,
            half=half,
            batch_size=batch_size,
            workers=workers,
            ray=ray,
            progress=progress,
        )
    for name, cause in list(found.failures.items())[:MAX_FAILURES_SHOWN]:
        typer.echo(plain(f"{name}: {cause}"), err=True)
    done = count(len(found.slides) - len(found.failures), "slide")
    notes = {"failed": len(found.failures), "reused from an earlier run": found.reused}
    more = "".join(f"; {number:,} {what}" for what, number in notes.items() if number)
    typer.echo(plain(f"{done} with {count(found.tiles, 'tile')} in {out}{more}."))
    typer.echo(plain(f"Features: {found.embedding}."))
    raise typer.Exit(1 if found.failures else 0)
