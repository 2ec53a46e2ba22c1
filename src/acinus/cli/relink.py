"""`acinus relink`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, StationOption
from acinus.files import printable
from acinus.wording import count


def relink(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(help="Where to look. With none, the missing slides are only listed."),
    ] = None,
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Point a workstation's slides at their files, after those were moved."""
    from acinus.cli.terminal import plain, progress_bar
    from acinus.workstation.imports.relinking import relink_slides
    from acinus.workstation.store.station import open_workstation

    with open_workstation(data, database) as station, progress_bar() as progress:
        found, missing = relink_slides(station, folders or [], progress)
    for slide in missing:
        typer.echo(plain(f"Case {slide.case}: {printable(slide.file)} is gone, or has changed."))
    relinked = f"Relinked {count(len(found), 'slide')}. " * bool(folders)
    if missing:
        typer.echo(f"{relinked}Missing: {count(len(missing), 'slide')}.")
        raise typer.Exit(1)
    typer.echo(f"{relinked}Every slide is in its place.")
