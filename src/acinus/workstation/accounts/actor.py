"""Who is acting, and what they may do."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from acinus.workstation.refusals import ForbiddenError
from acinus.workstation.store import audit
from acinus.workstation.store.schema import User


class Role(StrEnum):
    ADMINISTRATOR = "administrator"
    PATHOLOGIST = "pathologist"
    TECHNICIAN = "technician"


@dataclass(frozen=True)
class Actor:
    """Every role may import, file, assign and view. The rest is asked for with `require`."""

    id: int
    username: str
    name: str
    roles: frozenset[str]

    @classmethod
    def of(cls, user: User) -> Self:
        return cls(user.id, user.username, user.name, frozenset(user.roles))

    def require(self, *roles: Role) -> None:
        if self.roles.isdisjoint(roles):
            raise ForbiddenError(f"This needs the role of {' or '.join(roles)}.")


OPERATOR = Actor(0, audit.COMMAND_LINE, "the command line", frozenset({Role.ADMINISTRATOR}))
"""Whoever runs a command on the data folder, and so could change its files anyway."""
