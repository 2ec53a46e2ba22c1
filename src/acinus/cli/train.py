"""`acinus train`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import TileMppOption

app = typer.Typer(help="Train a model. Needs the train extra.", no_args_is_help=True)


@app.command()
def tiles(
    data: Annotated[
        list[Path], typer.Argument(help="Tables with path, label and mpp, or their folders.")
    ],
    out: Annotated[Path, typer.Option(help="The run's folder; it becomes a model. Reruns resume.")],
    recipe: Annotated[str, typer.Option(help="A shipped recipe's name, or a file.")] = "default",
    epochs: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    mpp: TileMppOption = None,
    focus_slides: Annotated[
        Path | None, typer.Option(help="A table of graded slides to fit the minimum focus on.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Train a classifier of benign tissue and Gleason patterns on labelled tiles.

    Unless the recipe says otherwise, the backbone's weights are downloaded from huggingface.co.
    """
    from acinus.cli.card import print_card
    from acinus.cli.terminal import progress_bar
    from acinus.training.tiles import train_tiles

    with progress_bar() as progress:
        model = train_tiles(
            data,
            out,
            recipe,
            epochs=epochs,
            seed=seed,
            mpp=mpp,
            focus_slides=focus_slides,
            device=device,
            progress=progress,
        )
    print_card(model)
