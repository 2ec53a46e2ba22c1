"""`acinus users`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acinus.cli.options import DEFAULT_DATA, DatabaseOption, StationOption
from acinus.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

app = typer.Typer(help="Manage a workstation's accounts.", no_args_is_help=True)
Username = Annotated[str, typer.Argument(help="What the person types to log in.")]
_ROLES = "administrator, pathologist or technician. Repeatable."


@app.command("list")
def list_(data: StationOption = DEFAULT_DATA, database: DatabaseOption = None) -> None:
    """Print every account."""
    from acinus.cli.terminal import print_topics
    from acinus.workstation.accounts.users import list_users

    with _writing(data, database) as db:
        accounts = list_users(db)
    print_topics(
        (one.username, f"{one.name}: {', '.join(one.roles)}{' (disabled)' * one.disabled}")
        for one in accounts
    )


@app.command()
def add(
    username: Username,
    role: Annotated[list[str], typer.Option("--role", metavar="ROLE", help=_ROLES)],
    name: Annotated[str | None, typer.Option(help="As it is printed under a signature.")] = None,
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    from acinus.records import checked
    from acinus.workstation.accounts.actor import OPERATOR
    from acinus.workstation.accounts.users import NewUser, add_user

    new = checked(NewUser, username=username, name=name or username, roles=role)
    digest = _new_password()
    with _writing(data, database, create=True) as db:
        add_user(db, OPERATOR, new, digest)
    typer.echo(f"Added {new.username}.")


@app.command()
def change(
    username: Username,
    role: Annotated[
        list[str] | None, typer.Option("--role", metavar="ROLE", help=f"All the roles: {_ROLES}")
    ] = None,
    name: Annotated[str | None, typer.Option(help="As it is printed under a signature.")] = None,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable", show_default=False)] = None,
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Change an account's name or roles, or disable it. None is ever deleted."""
    from acinus.records import checked
    from acinus.workstation.accounts.actor import OPERATOR
    from acinus.workstation.accounts.users import UserChange, change_user, user_named

    wanted = checked(UserChange, name=name, roles=role or None, disabled=disabled)
    if wanted == UserChange():
        raise UsageError("Say what to change: --name, --role, --disable or --enable.")
    with _writing(data, database) as db:
        change_user(db, OPERATOR, user_named(db, username), wanted)


@app.command()
def password(
    username: Username, data: StationOption = DEFAULT_DATA, database: DatabaseOption = None
) -> None:
    """Set a new password, which ends the account's logins and tokens."""
    from acinus.workstation.accounts.actor import OPERATOR
    from acinus.workstation.accounts.users import set_password, user_named

    digest = _new_password()
    with _writing(data, database) as db:
        set_password(db, OPERATOR, user_named(db, username), digest)


@app.command()
def token(
    username: Username,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "command line",
    data: StationOption = DEFAULT_DATA,
    database: DatabaseOption = None,
) -> None:
    """Print a new API token, which acts as this account for a year."""
    from acinus.workstation.accounts.actor import OPERATOR
    from acinus.workstation.accounts.credentials import add_token
    from acinus.workstation.accounts.users import user_named
    from acinus.workstation.fields import as_line

    with _writing(data, database) as db:
        secret = add_token(db, OPERATOR, user_named(db, username).id, as_line(label))
    typer.echo(secret)


@contextmanager
def _writing(data: Path, database: str | None, *, create: bool = False) -> Iterator[Session]:
    from acinus.workstation.store.station import open_workstation

    with open_workstation(data, database, create=create) as station, station.writing() as db:
        yield db


def _new_password() -> str:
    from acinus.workstation.accounts.passwords import hashed

    if sys.stdin.isatty():
        return hashed(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return hashed(sys.stdin.readline().rstrip("\r\n"))
