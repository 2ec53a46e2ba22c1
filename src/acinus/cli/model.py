"""`acinus model`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Join and inspect models.", no_args_is_help=True)
ModelArgument = Annotated[
    str, typer.Argument(help="A shipped model's name, a folder, or a Hugging Face id.")
]
PartOption = Annotated[str | None, typer.Option(help="The model to take this part from.")]


@app.command()
def show(
    model: ModelArgument = "starter",
    as_json: Annotated[bool, typer.Option("--json", help="Print model.json itself.")] = False,
) -> None:
    """Print a model's card: its data, figures, limits and licence."""
    from acinus.cli.card import print_card
    from acinus.models.folder import load_model

    loaded = load_model(model)
    if as_json:
        typer.echo(loaded.card.model_dump_json(indent=2))
    else:
        print_card(loaded)


@app.command()
def build(
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    runs: Annotated[
        list[str] | None, typer.Argument(help="Runs or models, of which every part is taken.")
    ] = None,
    patterns: PartOption = None,
    grader: PartOption = None,
    cribriform: PartOption = None,
    name: Annotated[str | None, typer.Option(help="In place of the folder's name.")] = None,
) -> None:
    """Join a pattern model, a grader and a cribriform part into one model."""
    from acinus.cli.card import print_card
    from acinus.models.build import build_model

    print_card(
        build_model(
            runs or (), out=out, patterns=patterns, grader=grader, cribriform=cribriform, name=name
        )
    )


@app.command()
def fetch(model: ModelArgument) -> None:
    """Download the newest version of a Hugging Face model, and the encoders that a model needs."""
    from acinus.cli.terminal import plain
    from acinus.extras import require_train_extra
    from acinus.models.folder import load_model
    from acinus.models.hub import locate
    from acinus.models.published import is_hub_id, published_folder

    if published := is_hub_id(model):
        typer.echo(plain(f"{model} is in {published_folder(model, update=True)}."))
    encoders = load_model(model).hub_encoders
    for encoder in encoders:
        require_train_extra(f"The encoder {encoder.name}")
        typer.echo(plain(f"{encoder.name} is in {locate(encoder, download=True)}."))
    if not (encoders or published):
        typer.echo("The model has no encoder to download.")
