"""What people state about a case, a specimen and a slide."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from acinus.records import Record
from acinus.slides.scale import COARSEST_MPP, FINEST_MPP
from acinus.workstation.fields import DECIMAL_COMMA, Id, Line

Sampling = Literal["", "systematic", "targeted"]


def _birth_date(value: object) -> date:
    """A number is refused, where it would be taken as seconds since 1970."""
    try:
        day = date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write it as 1950-03-28") from None
    if not date(1880, 1, 1) <= day <= date.today() + timedelta(days=1):
        raise ValueError(f"{day} cannot be a birth date")
    return day


class Identity(Record):
    accession: Line = ""
    patient_name: Line = ""
    birth_date: Annotated[date, BeforeValidator(_birth_date)] | None = None
    record_number: Line = ""


class SlideDetails(Record):
    stain: Line = ""
    """Left empty, it is told by colour."""
    mpp: Annotated[float, Field(ge=FINEST_MPP, le=COARSEST_MPP), DECIMAL_COMMA] | None = None
    """µm per pixel, in place of what the file records."""


class Placement(Identity, SlideDetails):
    """Where a slide belongs. Without an accession number it makes a case of its own."""

    specimen: Line = ""
    site: Line = ""
    sampling: Sampling = ""


class Change(Record):
    revision: Id
    """The case's, as the sender last saw it."""

    def stated(self) -> dict[str, Any]:
        """The values that the request names. What it leaves out stays as it is."""
        return self.model_dump(exclude_unset=True, exclude={"revision"})
