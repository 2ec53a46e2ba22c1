"""`acinus train`."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from acinus.allocator import keep_freed_memory
from acinus.cli.options import (
    DataArgument,
    DeviceOption,
    ExhaustiveOption,
    FeaturesOption,
    MapOption,
    PretrainedOption,
    SkipFaultyOption,
    SplitOption,
    TileMppOption,
    WeightsOption,
    pairs,
)

app = typer.Typer(
    help="Train a model, on several GPUs under torchrun. Needs the train extra.",
    no_args_is_help=True,
)

Out = Annotated[Path, typer.Option(help="The run's folder; it becomes a model. Reruns resume.")]
From = Annotated[str | None, typer.Option("--from", help="A model to adapt.")]
Backbone = Annotated[
    str | None,
    typer.Option(
        "--backbone",
        "--encoder",
        help="Any timm model's name, a run of train dino, or a DINO checkpoint.",
    ),
]
Number = Annotated[int | None, typer.Option(help="In place of the recipe's.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Any recipe setting, as in schedule.batch_size=64. Repeatable.",
    ),
]
FocusSlides = Annotated[
    Path | None, typer.Option(help="A table of graded slides to fit the minimum focus on.")
]
Memory = Annotated[
    float,
    typer.Option("--memory", min=0, max=1e6, help="GB of tiles or features to keep in memory."),
]


def _recipes(names: str) -> Any:
    return typer.Option(help=f"default, {names}, or a TOML file.")


def _pattern_command(name: str, call: str, recipes: str, what: str) -> None:
    """Tile classifiers and U-Nets take the same options."""
    summary = (
        f"Train {what}, and score it on patients that it has not seen.\n\n"
        "Unless the recipe says otherwise, the backbone's weights are downloaded from "
        "huggingface.co."
    )

    def command(
        data: DataArgument,
        out: Out,
        recipe: Annotated[str | None, _recipes(recipes)] = None,
        start_from: From = None,
        backbone: Backbone = None,
        weights: WeightsOption = None,
        split: SplitOption = None,
        allow_pretrained: PretrainedOption = False,
        epochs: Number = None,
        seed: Number = None,
        settings: Settings = None,
        mpp: TileMppOption = None,
        class_map: MapOption = None,
        exhaustive: ExhaustiveOption = None,
        skip_faulty: SkipFaultyOption = False,
        focus_slides: FocusSlides = None,
        device: DeviceOption = "auto",
        memory_gb: Memory = 2.0,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "call"}
        _run(call, **options)

    app.command(name, help=summary)(command)


_pattern_command("tiles", "train_tiles", "biopsy-resnet18, histovit", "a tile classifier")
_pattern_command(
    "segmenter", "train_segmenter", "pathos-unet, frozen", "a U-Net on masks or annotations"
)


@app.command()
def grader(
    data: Annotated[
        list[Path], typer.Argument(help="Folders of features, and tables or data sets of grades.")
    ],
    out: Out,
    recipe: Annotated[str | None, _recipes("transmil, pathos-grader")] = None,
    features: FeaturesOption = None,
    start_from: From = None,
    aggregator: Annotated[
        Literal["abmil", "transmil", "transformer"] | None,
        typer.Option(help="In place of the recipe's."),
    ] = None,
    loss: Annotated[
        Literal["coral", "cross-entropy", "focal"] | None,
        typer.Option(help="In place of the recipe's."),
    ] = None,
    gate: Annotated[
        bool | None, typer.Option(help="Mask blurred tiles with odd features.", show_default=False)
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="The members of the ensemble.")] = None,
    split: SplitOption = None,
    allow_pretrained: PretrainedOption = False,
    epochs: Number = None,
    seed: Number = None,
    settings: Settings = None,
    class_map: MapOption = None,
    skip_faulty: SkipFaultyOption = False,
    device: DeviceOption = "auto",
    memory_gb: Memory = 2.0,
) -> None:
    """Train a slide-level ISUP grader on tile features, calibrate it, and score it."""
    features = features or []
    _run("train_grader", **locals())


@app.command()
def cribriform(
    data: DataArgument,
    out: Out,
    recipe: Annotated[str | None, _recipes("cribrinet")] = None,
    encoder: Annotated[str | None, typer.Option(help="As for embed. By default phikon.")] = None,
    weights: WeightsOption = None,
    start_from: From = None,
    split: SplitOption = None,
    allow_pretrained: PretrainedOption = False,
    epochs: Number = None,
    seed: Number = None,
    settings: Settings = None,
    mpp: TileMppOption = None,
    class_map: MapOption = None,
    skip_faulty: SkipFaultyOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Train the detector of cribriform glands in pattern 4, with an SVM as its control.

    An encoder that is not on this computer is downloaded from huggingface.co.
    """
    _run("train_cribriform", **locals())


@app.command()
def dino(
    data: Annotated[
        list[Path], typer.Argument(help="Slides, folders, tables, or data sets. Labels are unused.")
    ],
    out: Out,
    recipe: Annotated[
        str | None, typer.Option(help="bony-small (the default), bony, bonywave, or a TOML file.")
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="An earlier run's encoder to go on from.")
    ] = None,
    backbone: Backbone = None,
    weights: WeightsOption = None,
    pretrained: Annotated[
        bool | None,
        typer.Option(
            "--pretrained/--scratch",
            help="Start from the backbone's published weights, downloaded from huggingface.co.",
            show_default=False,
        ),
    ] = None,
    knn: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DATA", help="Labelled tiles to score a k-NN classifier on after each epoch."
        ),
    ] = None,
    knn_mpp: Annotated[float | None, typer.Option(help="As --mpp, for those tiles.")] = None,
    split: Annotated[
        str | None, typer.Option(help="official, shares such as 90:10, or a run to share its.")
    ] = None,
    epochs: Number = None,
    seed: Number = None,
    settings: Settings = None,
    mpp: TileMppOption = None,
    class_map: MapOption = None,
    skip_faulty: SkipFaultyOption = False,
    device: DeviceOption = "auto",
    memory_gb: Memory = 2.0,
) -> None:
    """Pretrain an encoder on slides or tiles without labels.

    A fifth of the patients is held out, so that models on the encoder can be scored.
    """
    _run("train_dino", **locals())


def _run(
    call: str, settings: list[str] | None, class_map: list[str] | None, **options: Any
) -> None:
    """The commands' options have the names of the Python calls' arguments."""
    import acinus
    from acinus.cli.card import print_card
    from acinus.cli.terminal import plain, progress_bar
    from acinus.evaluation.report.page import REPORT_FILE
    from acinus.threads import launched

    train: Callable[..., Any] = getattr(acinus, call)
    changes = {name: _value(text) for name, text in pairs(settings, "--set").items()}
    keep_freed_memory()
    with progress_bar() as progress:
        model = train(**options, settings=changes, class_map=pairs(class_map), progress=progress)
    if launched()[0]:
        return
    print_card(model)
    if model.card.measurements or model.card.encoder:
        typer.echo(f"The report is {plain(options['out'] / REPORT_FILE)}.")


def _value(text: str) -> Any:
    """As in a recipe file, but text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError, RecursionError:
        return text
