"""`acinus evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from acinus.cli.options import (
    FeaturesOption,
    MapOption,
    RunnerOption,
    ScaleOption,
    SeedOption,
    SkipFaultyOption,
    TileMppOption,
    pairs,
)

_COLUMN = "Two columns of Gleason patterns go as A+B."


def evaluate(
    source: Annotated[
        str, typer.Argument(metavar="MODEL|PREDICTIONS", help="A model, a run, or a table.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for metrics.json and report.html.")],
    data: Annotated[
        Path | None,
        typer.Argument(help="The labelled data. Without it, the table or run has its own labels."),
    ] = None,
    on: Annotated[
        Literal["tiles", "masks", "slides", "grader", "cribriform"] | None,
        typer.Option(help="What to score a model on, where its parts and the data allow several."),
    ] = None,
    features: FeaturesOption = None,
    label: Annotated[str | None, typer.Option(help=f"The labels' column. {_COLUMN}")] = None,
    prediction: Annotated[
        str | None, typer.Option(help=f"The predictions' column. {_COLUMN}")
    ] = None,
    key: Annotated[str | None, typer.Option(help="The column that joins two tables.")] = None,
    class_map: MapOption = None,
    scale: ScaleOption = None,
    classes: Annotated[
        str | None, typer.Option(help="Your own classes in order, as in low,middle,high.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="Score only this side, such as test.")] = None,
    fold: Annotated[int | None, typer.Option(help="Score only this fold.")] = None,
    skip_seen: Annotated[
        bool, typer.Option("--skip-seen", help="Leave out what the model learnt from.")
    ] = False,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Score that too, and mark the leak.")
    ] = False,
    skip_faulty: SkipFaultyOption = False,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Unmarked tissue of annotated slides is benign.")
    ] = False,
    shuffle: Annotated[
        Literal["groups", "tiles"], typer.Option(help="What the test against chance shuffles.")
    ] = "groups",
    mpp: TileMppOption = None,
    seed: SeedOption = 0,
    runner: RunnerOption = "onnx",
) -> None:
    """Score a model, another tool's predictions, or one rater against another."""
    from acinus.cli.figures import print_evaluation
    from acinus.cli.terminal import plain, progress_bar
    from acinus.errors import TableError
    from acinus.evaluation.evaluate import evaluate as evaluate_source
    from acinus.evaluation.outputs import GRADER_FOLDER
    from acinus.evaluation.report.page import REPORT_FILE
    from acinus.evaluation.result import Evaluation
    from acinus.models.folder import load_model

    with progress_bar() as progress:
        evaluation = evaluate_source(
            source if runner == "onnx" else load_model(source, runner),
            data,
            out,
            on=on,
            features=features or (),
            label=label,
            prediction=prediction,
            key=key,
            class_map=pairs(class_map),
            scale=scale,
            classes=[name.strip() for name in classes.split(",")] if classes else (),
            split=split,
            fold=fold,
            mpp=mpp,
            exhaustive=exhaustive,
            allow_overlap=allow_overlap,
            skip_seen=skip_seen,
            skip_faulty=skip_faulty,
            shuffle=shuffle,
            seed=seed,
            progress=progress,
        )
    print_evaluation(evaluation)
    typer.echo(f"The report is {plain(out / REPORT_FILE)}.")
    with suppress(TableError):
        second = Evaluation.load(out / GRADER_FOLDER)
        if second.protocol.predictions == f"{evaluation.protocol.predictions}, its grader":
            typer.echo()
            print_evaluation(second)
            typer.echo(f"The report is {plain(out / GRADER_FOLDER / REPORT_FILE)}.")
