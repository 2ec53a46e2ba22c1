"""`acinus predict`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import ModelOption, RunnerOption, TileMppOption

MAX_FAILURES_SHOWN = 20


def predict(
    data: Annotated[Path, typer.Argument(help="A table, a data set, or a folder of images.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    model: ModelOption = "starter",
    mpp: TileMppOption = None,
    runner: RunnerOption = "onnx",
) -> None:
    """Give class probabilities for tiles or other small images."""
    from acinus.cli.terminal import plain, progress_bar
    from acinus.evaluation.predict import predict as predict_tiles
    from acinus.models.folder import load_model
    from acinus.wording import count

    with progress_bar() as progress:
        found = predict_tiles(data, load_model(model, runner), out=out, mpp=mpp, progress=progress)
    for index, cause in list(found.failures.items())[:MAX_FAILURES_SHOWN]:
        typer.echo(plain(f"{found.samples[index].origin}: {cause}"), err=True)
    done = len(found.samples) - len(found.failures)
    typer.echo(f"Classified {done} of {count(len(found.samples), 'image')} into {plain(out)}.")
    for caution in found.cautions:
        typer.echo(caution, err=True)
    raise typer.Exit(1 if found.failures else 0)
