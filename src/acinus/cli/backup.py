"""`acinus backup` and `acinus restore`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, StationOption
from acinus.wording import count, some


def backup(
    out: Annotated[Path, typer.Option(help="A new folder for the backup.")],
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Back up a workstation's database and uploaded slides, also while it runs."""
    from acinus.cli.terminal import plain, progress_bar
    from acinus.workstation.backup import back_up
    from acinus.workstation.store.station import open_workstation

    with open_workstation(data, database) as station, progress_bar() as progress:
        made = back_up(station, out, progress)
    typer.echo(f"Backed up to {plain(out)}. Audit entry {made.audit_entries}: {made.audit_head}")
    if made.slides_elsewhere:
        slides = count(made.slides_elsewhere, "slide")
        typer.echo(f"Not copied: {slides} in the folders that they were imported from.")
    if made.damaged:
        typer.echo(
            f"Error: uploaded slides are missing or damaged: {some(made.damaged)}.", err=True
        )
        raise typer.Exit(1)


def restore(
    backup: Annotated[Path, typer.Argument(help="A folder that acinus backup made.")],
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Make a new data folder from a backup, on SQLite or on an empty PostgreSQL database."""
    from acinus.cli import audit
    from acinus.cli.terminal import plain, progress_bar
    from acinus.workstation.backup import restore as restore_backup

    with progress_bar() as progress:
        facts = restore_backup(backup, data, database, progress)
    typer.echo(f"Restored the state of {facts.made.astimezone():%Y-%m-%d %H:%M} to {plain(data)}.")
    typer.echo("Passwords are as they were then. API tokens must be made again.")
    if absent := facts.slides_elsewhere + len(facts.damaged):
        slides = count(absent, "slide")
        typer.echo(f"Not in the backup: {slides}. acinus relink lists any that are out of reach.")
    audit.verify(data, None, [backup], database)
