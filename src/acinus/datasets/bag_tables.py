"""From tables of grades and folders of feature files to a manifest in which each slide has one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from acinus.datasets.feature_files import SUFFIXES
from acinus.datasets.feature_matching import bare_name, matched
from acinus.datasets.layouts import panda
from acinus.datasets.layouts.table import manifest_of
from acinus.datasets.manifest import BAG_TABLE, Manifest
from acinus.datasets.read import Data, joined_manifests, read_source
from acinus.datasets.tiling import named_slides
from acinus.datasets.whole_slides import whole_slides
from acinus.errors import TableError, UsageError
from acinus.slides.discover import signature_of
from acinus.tables import Row, read_table
from acinus.wording import some

_FILES, _IDS = ("path", "filename", "wsi"), ("slide_id", "slide", "image_id")
_LAYOUTS = (BAG_TABLE, "*.h5", "*.hdf5", "h5_files/*.h5", "*px_overlap/features_*/*.h5")
"""Our own folders and STAMP's, CLAM's, and TRIDENT's."""


def holds_features(source: Path) -> bool:
    return source.is_dir() and any(next(source.glob(own), None) for own in _LAYOUTS)


def read_bag_manifest(
    data: Data, features: Sequence[str | Path] = (), class_map: Mapping[str, str] | None = None
) -> Manifest:
    """A folder of features among `data` brings its own table, unless another one is given."""
    sources = list(map(Path, [data] if isinstance(data, str | Path) else data))
    folders = [*map(Path, features), *filter(holds_features, sources)]
    tables = [source for source in sources if source not in folders]
    for folder in (*folders, *filter(Path.is_dir, tables)):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder of features.")
        if not holds_features(folder) and next(folder.glob("*.pt"), None):
            raise UsageError(f"{folder} holds .pt files, which are pickles: name the HDF5 ones.")
        if not tables and not (folder / BAG_TABLE).exists():
            raise UsageError(f"{folder} has no {BAG_TABLE}: also name a table of grades.")
    clinical = {table: rows for table in tables if len(tables) > 1 and (rows := _patients(table))}
    by_patient = {row.cells["patient"]: row for rows in clinical.values() for row in rows}
    if len(by_patient) < sum(map(len, clinical.values())):
        raise TableError(f"A patient has several rows in {some(clinical)}.")
    listed = [table for table in tables if table not in clinical] or folders
    manifest = joined_manifests(listed, [_read(own, by_patient) for own in listed], None, class_map)
    if (tables and folders) or any(sample.features is None for sample in manifest.samples):
        if not folders:
            raise UsageError(
                f"{manifest.name} names no features. Make them with acinus embed, and name its "
                "folder."
            )
        own = [_read(folder, {}) for folder in folders if tables and (folder / BAG_TABLE).exists()]
        manifest = matched(manifest if not tables else whole_slides(manifest)[1], folders, own)
    return manifest.changed(named_slides(manifest.samples))


def _patients(table: Path) -> list[Row]:
    """The rows of a table that grades patients and names no slides, as STAMP's clinical one."""
    with suppress(TableError):
        rows = read_table(table, "patient")
        return rows if set(rows[0].cells).isdisjoint((*_FILES, *_IDS)) else []
    return []


def _read(source: Path, by_patient: Mapping[str, Row]) -> Manifest:
    """Other tools' tables name slides by id, and a table may name the feature files themselves."""
    if (source / BAG_TABLE).exists():
        source /= BAG_TABLE
    if source.is_dir() or signature_of(source) or panda.is_its_table(source):
        return read_source(source)
    rows = read_table(source, (*_FILES, *_IDS, "patient", "case_id"))
    if not (key := next((name for name in (*_FILES, *_IDS) if name in rows[0].cells), None)):
        raise TableError(f"{source} names no slides: give it a column {some((*_FILES, *_IDS))}.")

    def as_ours(row: Row) -> Row:
        cells = dict(row.cells)
        if not (name := cells.pop(key)):
            raise row.error(f"{key} is empty")
        if key in _IDS:
            cells["slide"] = bare_name(name)
        if name.lower().endswith(SUFFIXES) and row.file(key).is_file():
            cells.setdefault("features", name)
        if graded := by_patient.get(cells.get("patient", "")):
            cells = {"specimen": cells["patient"], **graded.cells, **cells}
        return Row(row.table, row.line, cells | {"path": name})

    return manifest_of(list(map(as_ours, rows)))
