"""What an administrator sets for the whole workstation."""

from pydantic import Field
from sqlalchemy.orm import Session

from acinus.records import Record
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.fields import Line
from acinus.workstation.store import audit
from acinus.workstation.store.database import settings_of


class Preferences(Record):
    """What a request leaves out stays as it is."""

    laboratory: Line = ""
    second_read: bool = False
    idle_minutes: int = Field(default=30, ge=1, le=480)


def preferences_of(db: Session) -> Preferences:
    return Preferences.model_validate(settings_of(db), from_attributes=True)


def set_preferences(db: Session, actor: Actor, wanted: Preferences) -> None:
    actor.require(Role.ADMINISTRATOR)
    if changes := audit.apply(settings_of(db), wanted.model_dump(exclude_unset=True)):
        audit.record(db, actor.username, "settings.changed", "workstation", **changes)
