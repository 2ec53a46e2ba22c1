"""Feature files from strangers, and damaged ones."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from made_sets import write_foreign

from acinus.datasets import hdf5_header
from acinus.datasets.feature_files import describe, read_bag, write_features
from acinus.errors import SlideError

STORED = Path(__file__).with_name("stored") / "features-3/slide.h5"
VALUES = np.ones((2, 2), "f4")


def external_link(file, name, other):
    file[name] = h5py.ExternalLink(other, "features")


def soft_link(file, name, other):
    file["outside"], file[name] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/outside/features")


def external_storage(file, name, other):
    file.create_dataset(name, (2, 2), "f4", external=[(other, 0, 16)])


def virtual(file, name, other):
    layout = h5py.VirtualLayout((2, 2), "f4")
    layout[:] = h5py.VirtualSource(other, "features", (2, 2))
    file.create_virtual_dataset(name, layout)


def plugin(file, name, other):
    file.create_dataset(name, (2, 2), "f4", compression=32015, allow_unknown_filter=True)


def half_written(file, name, other):
    file.create_dataset(name, (2, 2), "f4", chunks=(1, 2))[0] = 1


def vast(file, name, other):
    file.create_dataset(name, (2**29 + 1, 2), "f4", chunks=(1, 2))


@pytest.mark.parametrize("name", ["features", "coords"])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (external_link, "are a link"),
        (soft_link, "are a link"),
        (external_storage, "stored in other files"),
        (virtual, "stored in other files"),
        (plugin, "need an HDF5 plugin"),
        (half_written, "not written to the end"),
        (vast, "over the limit"),
    ],
)
def test_only_what_the_file_itself_holds_is_read(tmp_path, name, write, message):
    write_foreign(tmp_path / "other.h5", VALUES, VALUES)
    with h5py.File(shutil.copy(tmp_path / "other.h5", tmp_path / "a.h5"), "r+") as file:
        del file[name]
        write(file, name, str(tmp_path / "other.h5"))
    for read in (describe, read_bag):
        with pytest.raises(SlideError, match=f"its {name} .*{message}"):
            read(tmp_path / "a.h5")


def test_damage_that_hangs_the_library_is_named_and_the_next_file_is_read(tmp_path, monkeypatch):
    write_foreign(path := tmp_path / "a.h5", VALUES, VALUES, "TRIDENT")
    data = bytearray(path.read_bytes())
    at = data.index(b"GCOL") + 16  # a heap's first object, whose number and size become 0
    data[at : at + 16] = bytes(16)
    path.write_bytes(data)
    with monkeypatch.context() as patch:
        patch.setattr(hdf5_header, "PATIENCE_S", 0.2)
        with pytest.raises(SlideError, match="damaged"):
            describe(path)
    assert describe(STORED).tiles == len(read_bag(STORED).features) > 0


def test_a_changed_value_and_a_later_format_are_named(tmp_path):
    bag, own, path = read_bag(STORED), describe(STORED), tmp_path / "a.h5"
    write_features(path, bag, own.kind, own.origin)
    with h5py.File(path) as file:
        at = file["features"].id.get_chunk_info(0).byte_offset
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    with pytest.raises(SlideError, match="damaged"):
        read_bag(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
        del file["features"]
    with pytest.raises(SlideError, match="upgrade Acinus"):
        read_bag(path)
