"""`acinus demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the slides and results.")] = Path(
        "acinus-demo"
    ),
) -> None:
    """Draw a few synthetic biopsies and grade them."""
    from acinus.batch.grade import grade
    from acinus.cli.results import print_results
    from acinus.cli.terminal import progress_bar
    from acinus.datasets.phantom.cases import DEMO_CASES
    from acinus.datasets.phantom.slides import write_phantom
    from acinus.models.folder import load_model

    model = load_model("phantom")
    slides: list[Path] = []
    with progress_bar() as progress:
        for name, phantom in DEMO_CASES.items():
            progress("Drawing", len(slides), len(DEMO_CASES))
            slides.append(write_phantom(phantom, out / f"phantom-{name}.tiff"))
        batch = grade(slides, out / "phantom-results", model, progress=progress)
    print_results(batch, model)
    typer.echo("\nThese slides are drawn: they show that Acinus runs, not that it is accurate.")
    for number, phantom in enumerate(DEMO_CASES.values(), 1):
        tumour = f" with {phantom.tumour_mm:.1f} mm of tumour" if phantom.score else ""
        typer.echo(f" {number}: drawn as {phantom.score or 'benign'}{tumour}")
    raise typer.Exit(1 if batch.failed else 0)
