"""`acinus demo`."""

import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from acinus.batch.grade import Batch


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the slides and results.")] = Path(
        "acinus-demo"
    ),
    serve: Annotated[bool, typer.Option(help="Then open them in the workstation.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
) -> None:
    """Draw a few synthetic biopsies, grade them, and open them in the workstation."""
    from acinus.batch.grade import grade
    from acinus.cli.results import print_results
    from acinus.cli.terminal import progress_bar
    from acinus.datasets.phantom.cases import DEMO_CASES
    from acinus.datasets.phantom.slides import write_phantom
    from acinus.models.folder import load_model
    from acinus.threads import in_order

    model = load_model("phantom")
    slides: list[Path] = []

    def draw(name: str) -> Path:
        return write_phantom(DEMO_CASES[name], out / f"phantom-{name}.tiff")

    with progress_bar() as progress:
        progress("Drawing", 0, len(DEMO_CASES))
        for slide in in_order(draw, DEMO_CASES):
            slides.append(slide)
            progress("Drawing", len(slides), len(DEMO_CASES))
        batch = grade(slides, out / "phantom-results", model, progress=progress)
    print_results(batch, model)
    typer.echo("\nThese slides are drawn: they show that Acinus runs, not that it is accurate.")
    for number, phantom in enumerate(DEMO_CASES.values(), 1):
        tumour = f" with {phantom.tumour_mm:.1f} mm of tumour" if phantom.score else ""
        typer.echo(f" {number}: drawn as {phantom.score or 'benign'}{tumour}")
    if batch.failed:
        raise typer.Exit(1)
    if serve:
        _open_workstation(out / "workstation", slides, batch, port)


def _open_workstation(data: Path, slides: list[Path], batch: Batch, port: int) -> None:
    from acinus.cli.serve import stop_on_terminate
    from acinus.workstation.demo import USERNAME, prepare_demo
    from acinus.workstation.store.station import open_workstation
    from acinus.workstation.web.server import serve

    def ready(address: str, _: str | None) -> None:
        link = f"{address}/enter?link={secret}"
        typer.echo(f"\nThe workstation is open. This link logs you in, once:\n  {link}")
        typer.echo(f"To sign, or to log in again as {USERNAME}, the password is {password}")
        typer.echo("Slides that you add are graded by the starter model. Ctrl+C stops the demo.")
        # Without a screen, a browser in the terminal would use up the link.
        screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if screen and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    stop_on_terminate()
    with open_workstation(data, create=True) as station:
        secret, password = prepare_demo(station, slides, batch)
        serve(station, port=port, ready=ready)
