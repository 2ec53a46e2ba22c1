"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from acinus.errors import UsageError

ModelOption = Annotated[
    str, typer.Option(help="A shipped model's name, a model folder, or a Hugging Face id.")
]
RunnerOption = Annotated[
    Literal["onnx", "torch"],
    typer.Option(help="torch needs the train extra, and uses any GPUs."),
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Slides at once; by default as suits the cores and GPUs.")
]
RayOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on a running Ray cluster: HOST:PORT, or auto."),
]
TileMppOption = Annotated[
    float | None, typer.Option(help="µm per pixel of the files whose row gives none.")
]
DataArgument = Annotated[
    list[Path],
    typer.Argument(help="Tables, public data sets, class folders, or folders of slides."),
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="NAME=CLASS",
        help="The class that a label or an annotation's name stands for, or ignore. Repeatable.",
    ),
]
ExhaustiveOption = Annotated[
    bool | None,
    typer.Option(
        "--exhaustive/--not-exhaustive",
        help="Whether all cancer in annotated slides is marked, so that the rest is benign.",
        show_default=False,
    ),
]
SkipFaultyOption = Annotated[
    bool, typer.Option("--skip-faulty", help="Leave out faulty samples, and say so in the figures.")
]
SeedOption = Annotated[int, typer.Option(min=0, help="For whatever is drawn at random.")]
ScaleOption = Annotated[
    Literal["patterns", "groups", "scores", "cancer"] | None,
    typer.Option(help="Score as Gleason patterns, grade groups, summed scores, or cancer or not."),
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
HalfOption = Annotated[
    bool | None, typer.Option(help="Half precision; by default on CUDA alone.", show_default=False)
]
WeightsOption = Annotated[
    Path | None, typer.Option(help="The encoder's folder or checkpoint, in place of a download.")
]
PretrainedOption = Annotated[
    bool,
    typer.Option(
        "--allow-pretrained",
        help="Also score slides that the encoder was pretrained on, and mark the figures.",
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option(
        help="official, shares such as 80:20, folds such as 5-fold, or a run to share its."
    ),
]
FeaturesOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FOLDER", help="A folder of feature files for the table's slides. Repeatable."
    ),
]
DEFAULT_DATA = Path("acinus-data")
StationOption = Annotated[Path, typer.Option("--data", help="The workstation's data folder.")]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        envvar="ACINUS_DATABASE_URL",
        metavar="URL",
        help="PostgreSQL, in place of SQLite in the data folder.",
    ),
]


def pairs(given: Sequence[str] | None, option: str = "--map") -> dict[str, str]:
    """Repeated NAME=VALUE options. A name may hold = itself, as 3+4=7 does."""
    found: dict[str, str] = {}
    for text in given or ():
        name, _, value = text.rpartition("=") if option == "--map" else text.partition("=")
        if not name.strip() or "=" not in text:
            raise UsageError(f"{option} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name.strip(), value.strip()) != value.strip():
            raise UsageError(f"{option} gives {name!r} two values.")
    return found
