"""Quality, the training export and the audit trail."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from acinus.workstation.accounts.actor import Role
from acinus.workstation.quality.agreement import Quality, quality_of
from acinus.workstation.quality.training_set import Item, plan_export, write_export
from acinus.workstation.store.station import Station
from acinus.workstation.store.trail import Entry, TrailQuery, Verdict, read_trail, verify_audit
from acinus.workstation.web.site import Caller, TheStation

router = APIRouter(tags=["Oversight"])


@router.get("/quality")
def quality(station: TheStation, me: Caller) -> Quality:
    return quality_of(station, me)


@router.get("/training-set.zip")
def training_set(station: TheStation, me: Caller) -> StreamingResponse:
    headers = {"content-disposition": 'attachment; filename="training-set.zip"'}
    parts = _zipped(station, plan_export(station, me))
    return StreamingResponse(parts, headers=headers, media_type="application/zip")


@router.get("/audit")
def trail(station: TheStation, me: Caller, query: Annotated[TrailQuery, Query()]) -> list[Entry]:
    if not query.case:  # one case's history is open to all who may see the case
        me.require(Role.ADMINISTRATOR)
    station.note_view(me.username, "audit.viewed", f"case {query.case}" if query.case else "audit")
    with station.reading() as db:
        return read_trail(db, query)


@router.get("/audit/verify")
def verify(station: TheStation, me: Caller, head: Annotated[list[str], Query()] = []) -> Verdict:  # noqa: B006
    me.require(Role.ADMINISTRATOR)
    return verify_audit(station, head)


class _Outlet(io.BytesIO):
    """A zip file that cannot go back is written so that it can be sent as it grows."""

    def tell(self) -> int:
        raise OSError

    def drain(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def _zipped(station: Station, items: list[Item]) -> Iterator[bytes]:
    outlet = _Outlet()
    with tempfile.TemporaryDirectory(dir=station.incoming) as folder:
        with zipfile.ZipFile(outlet, "w") as archive:
            for file in write_export(station, items, Path(folder)):
                member = zipfile.ZipInfo.from_file(file, file.relative_to(folder))
                with file.open("rb") as source, archive.open(member, "w") as target:
                    while block := source.read(2**20):
                        target.write(block)
                        yield outlet.drain()
                file.unlink()
        yield outlet.drain()
