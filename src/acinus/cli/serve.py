"""`acinus serve` and `acinus worker`."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, ModelOption, StationOption


def serve(
    data: StationOption = DEFAULT_DATA,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    model: ModelOption = "starter",
    import_from: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FOLDER", help="A folder that slides may be imported from. Repeatable."
        ),
    ] = None,
    database: DatabaseOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    url: Annotated[
        str | None, typer.Option(help="The address that people type, if not this computer's own.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Analyse slides in this process too.")] = True,
) -> None:
    """Start the review workstation."""
    from acinus.workstation.store.station import open_workstation
    from acinus.workstation.web.server import serve as run

    def ready(address: str, setup: str | None) -> None:
        if setup:
            typer.echo(f"To make the first account, open this link. It works once.\n  {setup}")
        typer.echo(f"The workstation is at {address} (Ctrl+C stops it).")

    stop_on_terminate()
    with open_workstation(data, database, create=True) as station:
        run(
            station,
            host=host,
            port=port,
            url=url,
            model=model,
            import_from=import_from or [],
            worker=worker,
            ready=ready,
        )


def worker(data: StationOption = DEFAULT_DATA, database: DatabaseOption = None) -> None:
    """Analyse a workstation's slides, on this computer or another."""
    from acinus.workstation.jobs.worker import run_worker
    from acinus.workstation.store.station import open_workstation

    stop = threading.Event()
    for kind in (signal.SIGINT, signal.SIGTERM):
        signal.signal(kind, lambda *_: stop.set())
    with open_workstation(data, database) as station:
        typer.echo("Waiting for slides (Ctrl+C stops the worker).")
        run_worker(station, stop)


def stop_on_terminate() -> None:
    """A service manager's request to stop is met as Ctrl+C is."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
