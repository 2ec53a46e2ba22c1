"""`acinus export`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, StationOption
from acinus.wording import count


def export(
    out: Annotated[
        Path, typer.Option(help="The folder for the set. A rerun brings it up to date.")
    ],
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Export a workstation's signed grades and drawn regions, for acinus train."""
    from acinus.cli.terminal import plain, progress_bar
    from acinus.workstation.quality.training_set import export_training_set
    from acinus.workstation.store.station import open_workstation

    with open_workstation(data, database) as station, progress_bar() as progress:
        left_out = export_training_set(station, out, progress)
    but = f", but for {count(left_out, 'slide')}" * bool(left_out)
    typer.echo(f"Exported to {plain(out)}{but}.")
    raise typer.Exit(1 if left_out else 0)
