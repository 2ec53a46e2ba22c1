"""The training set as a zip file that is sent while it is written."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from acinus.workstation.quality.training_set import Item, write_export
from acinus.workstation.store.station import Station


class _Outlet(io.BytesIO):
    """A zip file that cannot go back is written so that it can be sent as it grows."""

    def tell(self) -> int:
        raise OSError

    def drain(self) -> bytes:
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def zipped(station: Station, items: list[Item]) -> Iterator[bytes]:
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
