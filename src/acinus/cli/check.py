"""`acinus check`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DataArgument, MapOption, SeedOption, TileMppOption, pairs


def check(
    data: DataArgument,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for manifest.csv, and faults.csv with every fault."),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(help="Deal the data into this many grouped, stratified folds.")
    ] = None,
    class_map: MapOption = None,
    mpp: TileMppOption = None,
    seed: SeedOption = 0,
) -> None:
    """Count what data holds, and list its missing files, duplicate ids and label conflicts."""
    from acinus.cli.terminal import plain, print_topics, progress_bar
    from acinus.datasets.check import check_data, describe
    from acinus.datasets.faults import summarise

    with progress_bar() as progress:
        manifest = check_data(
            data,
            out,
            folds=folds,
            seed=seed,
            mpp=mpp,
            class_map=pairs(class_map),
            progress=progress,
        )
    print_topics([*describe(manifest), *(("Notes", note) for note in manifest.notes)])
    for line in list(summarise(manifest.faults)) or ["No faults were found."]:
        typer.echo(plain(line))
    raise typer.Exit(1 if any(fault.serious for fault in manifest.faults) else 0)
