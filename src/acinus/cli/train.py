"""`acinus train`."""

import ctypes
import platform
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from acinus.cli.options import (
    DataArgument,
    ExhaustiveOption,
    MapOption,
    SkipFaultyOption,
    TileMppOption,
    pairs,
)

app = typer.Typer(help="Train a model. Needs the train extra.", no_args_is_help=True)


@app.command()
def tiles(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="The run's folder; it becomes a model. Reruns resume.")],
    recipe: Annotated[
        str | None, typer.Option(help="default, biopsy-resnet18, histovit, or a TOML file.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="A model to adapt, such as starter.")
    ] = None,
    backbone: Annotated[str | None, typer.Option(help="Any timm model's name.")] = None,
    split: Annotated[
        str | None, typer.Option(help="official, shares such as 80:20, or folds such as 5-fold.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Any recipe setting, as in schedule.batch_size=64. Repeatable.",
        ),
    ] = None,
    mpp: TileMppOption = None,
    class_map: MapOption = None,
    exhaustive: ExhaustiveOption = None,
    skip_faulty: SkipFaultyOption = False,
    focus_slides: Annotated[
        Path | None, typer.Option(help="A table of graded slides to fit the minimum focus on.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    memory: Annotated[
        float, typer.Option(min=0, max=1e6, help="GB of decoded tiles to keep in memory.")
    ] = 2.0,
) -> None:
    """Train a tile classifier, and score it on patients that it has not seen.

    Unless the recipe says otherwise, the backbone's weights are downloaded from huggingface.co.
    """
    from acinus.cli.card import print_card
    from acinus.cli.terminal import plain, progress_bar
    from acinus.evaluation.report.page import REPORT_FILE
    from acinus.training.tiles import train_tiles

    _keep_freed_memory()
    with progress_bar() as progress:
        model = train_tiles(
            data,
            out,
            recipe,
            start_from=start_from,
            backbone=backbone,
            split=split,
            epochs=epochs,
            seed=seed,
            exhaustive=exhaustive,
            settings={name: _value(text) for name, text in pairs(settings, "--set").items()},
            mpp=mpp,
            class_map=pairs(class_map),
            skip_faulty=skip_faulty,
            focus_slides=focus_slides,
            device=device,
            memory_gb=memory,
            progress=progress,
        )
    print_card(model)
    if model.card.measurements:
        typer.echo(f"The report is {plain(out / REPORT_FILE)}.")


def _keep_freed_memory() -> None:
    """glibc hands large tensors' memory back to the system, and each step then waits to get it
    again. The setting is for the whole process, so only the command makes it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(trim_threshold, 2**31 - 1)


def _value(text: str) -> Any:
    """As in a recipe file, but text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
