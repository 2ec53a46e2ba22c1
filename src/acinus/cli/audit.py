"""`acinus audit`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, StationOption

app = typer.Typer(help="Check a workstation's audit trail.", no_args_is_help=True)


@app.command()
def verify(
    data: StationOption = DEFAULT_DATA,
    head: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HASH", help="A signed report's audit hash, to show a cut tail. Repeatable."
        ),
    ] = None,
    backup: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="A backup, whose head must be in the trail."),
    ] = None,
    database: DatabaseOption = None,
) -> None:
    """Check the hash chain, and every decision and signed report against it."""
    from acinus.workstation.backup import read_backup
    from acinus.workstation.store.station import open_workstation
    from acinus.workstation.store.trail import verify_audit

    heads = [*(head or []), *(read_backup(folder).audit_head for folder in backup or [])]
    with open_workstation(data, database) as station:
        verdict = verify_audit(station, heads)
    if verdict.faults:
        typer.echo("\n".join(["The audit trail is NOT intact.", *verdict.faults]))
        raise typer.Exit(1)
    typer.echo(f"The audit trail is intact: {verdict.entries:,} entries, head {verdict.head}")
