"""`acinus model`."""

from typing import Annotated

import typer

app = typer.Typer(help="Inspect models.", no_args_is_help=True)


@app.command()
def show(
    model: Annotated[str, typer.Argument(help="A shipped model's name, or a folder.")] = "starter",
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
