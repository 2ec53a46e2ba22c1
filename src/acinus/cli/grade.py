"""`acinus grade`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import ModelOption, RayOption, RunnerOption, WorkersOption


def grade(
    slides: Annotated[
        list[str], typer.Argument(help="Slide files, folders, or tables with a path column.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results. A rerun resumes.")],
    model: ModelOption = "starter",
    mpp: Annotated[
        float | None, typer.Option(help="µm per pixel, in place of what the files record.")
    ] = None,
    stain: Annotated[
        str | None, typer.Option(help="The slides' stain. Only H&E is graded.")
    ] = None,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FORMATS",
            help="Also write any of imagescope, asap, ome-tiff and dicom, with commas between.",
        ),
    ] = None,
    runner: RunnerOption = "onnx",
    workers: WorkersOption = None,
    ray: RayOption = None,
) -> None:
    """Suggest a grade, an extent and an overlay for each slide."""
    from acinus.batch.grade import grade as grade_slides
    from acinus.cli.results import print_results
    from acinus.cli.terminal import progress_bar
    from acinus.models.folder import load_model

    loaded = load_model(model, runner)
    with progress_bar() as progress:
        batch = grade_slides(
            slides,
            out,
            loaded,
            mpp=mpp,
            stain=stain,
            exports=export or (),
            workers=workers,
            ray=ray,
            progress=progress,
        )
    print_results(batch, loaded)
    raise typer.Exit(1 if batch.failed or batch.unexported else 0)
