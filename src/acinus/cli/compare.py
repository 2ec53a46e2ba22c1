"""`acinus compare`."""

from pathlib import Path
from typing import Annotated

import typer

from acinus.cli.options import MapOption, ScaleOption, SeedOption, pairs


def compare(
    runs: Annotated[
        list[Path], typer.Argument(help="Training runs, evaluations, or tables of predictions.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A folder for comparison.json and comparison.html.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The labels, for tables without any.")] = None,
    class_map: MapOption = None,
    scale: ScaleOption = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Use only the samples that every run scored.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Give each run's paired differences from the first, with intervals."""
    from acinus.cli.figures import print_comparison
    from acinus.cli.terminal import progress_bar
    from acinus.evaluation.compare import compare as compare_runs

    with progress_bar():
        comparison = compare_runs(
            runs, out, data=data, class_map=pairs(class_map), scale=scale, shared=shared, seed=seed
        )
    print_comparison(comparison)
