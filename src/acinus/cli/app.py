"""The `acinus` command. It exits with 0 when done, 1 if an input failed, and 2 on wrong usage."""

import sys
from typing import Annotated

import typer

from acinus.allocator import skip_last_collection
from acinus.cli import (
    audit,
    backup,
    check,
    compare,
    demo,
    embed,
    evaluate,
    export,
    grade,
    model,
    predict,
    probe,
    relink,
    serve,
    tiles,
    train,
    users,
)
from acinus.errors import AcinusError, DataError, UsageError
from acinus.version import __version__

app = typer.Typer(
    help="Grade prostate biopsies, and train the models that do it. Research software only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(grade.grade)
app.command()(demo.demo)
app.command()(check.check)
app.command()(tiles.tiles)
app.command()(embed.embed)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command(cls=probe.SeveralEncoders)(probe.probe)
app.command()(serve.serve)
app.command()(serve.worker)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(export.export)
app.command()(relink.relink)
app.add_typer(users.app, name="users")
app.add_typer(audit.app, name="audit")
app.add_typer(train.app, name="train")
app.add_typer(model.app, name="model")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"acinus {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # A terminal that cannot show a slide's name must not stop the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="acinus")
    except (AcinusError, OSError) as error:
        from acinus.cli.terminal import plain
        from acinus.threads import launched

        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}: {error.filename}." if error.filename else error.strerror
        lines = error.lines if isinstance(error, DataError) else [cause]
        if rank := launched()[0]:  # the first process gives the details
            lines = [f"In process {rank}: {lines[0]}"]
        typer.echo("Error: " + "\n".join(map(plain, lines)), err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        skip_last_collection()
