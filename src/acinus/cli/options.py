"""Options that several commands share."""

from typing import Annotated, Literal

import typer

ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model folder.")]
RunnerOption = Annotated[
    Literal["onnx", "torch"],
    typer.Option(help="torch needs the train extra, and uses a GPU if there is one."),
]
TileMppOption = Annotated[
    float | None, typer.Option(help="µm per pixel of the images whose row gives none.")
]
