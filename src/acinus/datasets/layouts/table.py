"""A user's own table: reading one, and writing any manifest as one."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from acinus.clinical.class_map import MISSING_VALUES
from acinus.clinical.gleason import group_of, parse_score
from acinus.datasets.faults import CONFLICT, log
from acinus.datasets.manifest import SIDE_NAMES, Fault, Manifest, Sample, Square
from acinus.errors import TableError
from acinus.files import sha256_of
from acinus.slides.scale import row_mpp
from acinus.slides.source import MAX_COORDINATE
from acinus.tables import Row, check_replaceable, read_table, write_table
from acinus.wording import some

GROUP_COLUMNS = ("grade_group", "isup_grade")
COLUMNS = (
    *("path", "label", "mpp", "x", "y", "side_px", "slide", "patient", "centre", "split", "fold"),
    *("duplicate_group", "annotations", "mask", "exhaustive", "gleason_score", "grade_group"),
    *("cribriform", "basis", "source_digest", "specimen", "features"),
)
_OTHER_NAMES = {
    *("slide_id", "slideid", "patient_id", "patientid", "data_provider", "kfold", "annotation"),
    *("isup_grade", "specimen_id", "case", "case_id"),
}


def read_user_table(table: Path) -> Manifest:
    return manifest_of(read_table(table))


def manifest_of(rows: Sequence[Row]) -> Manifest:
    samples, faults = [], []
    mention_unused(rows[0])
    for row, sample in zip(rows, samples_of(rows), strict=True):
        try:
            sample, conflict = graded(sample, row)
            faults += [Fault(CONFLICT, sample, conflict)] if conflict else []
        except TableError as error:
            # Beside a tile's own label, its slide's grade is only a remark.
            if not sample.label:
                cause = str(error).removeprefix(f"{row.origin}: ")
                faults.append(Fault("Unclear grade", sample, cause))
        samples.append(sample)
    faults = [replace(fault, serious=not fault.sample.label) for fault in faults]
    return Manifest(tuple(samples), (sha256_of(rows[0].table),), "table", tuple(faults))


def unused_columns(row: Row) -> list[str]:
    return [name for name in row.cells if name and name not in (*COLUMNS, *_OTHER_NAMES)]


def mention_unused(row: Row, used: Collection[str] = ()) -> None:
    """A column of patients under another name would else be passed over in silence."""
    if unused := [name for name in unused_columns(row) if name not in used]:
        log.warning(f"Columns of {row.table} that are not used: {some(unused, 20)}.")


def samples_of(rows: Iterable[Row]) -> list[Sample]:
    """Where most slide ids recur under several patients, as A1 does, each is a patient's own."""
    samples = list(map(sample_of, rows))
    owners = Counter(
        slide for slide, _ in {(s.slide, s.patient) for s in samples if len(s.ids) > 1}
    )
    if sum(count > 1 for count in owners.values()) <= len(owners) / 2:
        return samples
    return [replace(s, slide=f"{s.patient}/{s.slide}") if len(s.ids) > 1 else s for s in samples]


def sample_of(row: Row) -> Sample:
    split = row.text("split")
    if split and split.casefold() not in SIDE_NAMES:
        raise row.error(f"split is {split!r}; use train, validation or test")
    annotations = "annotation" if "annotation" in row.cells else "annotations"
    cribriform = None
    with suppress(TableError):  # other tables hold findings such as "not assessed" here
        cribriform = row.flag("cribriform")
    return Sample(
        file=row.file("path"),
        path=row.cells["path"],
        mpp=row_mpp(row),
        label=row.text("label"),
        slide=_id(row, "slide"),
        patient=_id(row, "patient") or _id(row, "case"),
        centre=row.first("centre", "data_provider"),
        split=SIDE_NAMES[split.casefold()] if split else None,
        fold=row.whole_number("kfold" if "fold" not in row.cells else "fold"),
        duplicate_group=_id(row, "duplicate_group"),
        square=square_of(row),
        annotations=row.file(annotations) if row.text(annotations) else None,
        mask=row.file("mask") if row.text("mask") else None,
        exhaustive=row.flag("exhaustive"),
        cribriform=cribriform,
        basis=row.text("basis"),
        source_digest=row.text("source_digest"),
        specimen=_id(row, "specimen"),
        features=row.file("features") if row.text("features") else None,
        origin=row.origin,
    )


def _id(row: Row, column: str) -> str | None:
    text = row.cells.get(column) or row.first(f"{column}_id", f"{column}id")
    return None if text in MISSING_VALUES else text


def square_of(row: Row) -> Square | None:
    """Without `side_px`, x and y only tell where an image was cut from."""
    if not row.text("side_px"):
        return None
    for name in ("x", "y", "side_px"):
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", row.cells.get(name, "")):
            raise row.error(f"{name} is {row.cells[name]!r}: write it without a thousands mark")
    x, y, side = map(row.whole_number, ("x", "y", "side_px"))
    if x is None or y is None or not side or not all(0 <= n < MAX_COORDINATE for n in (x, y, side)):
        raise row.error("a tile of a slide needs x and y from 0, and side_px from 1")
    return Square(x, y, side)


def graded(sample: Sample, row: Row) -> tuple[Sample, str | None]:
    """The sample with its slide's grade, and the conflict if score and group disagree."""
    group = row.whole_number(next((name for name in GROUP_COLUMNS if row.text(name)), ""))
    if group is not None and not 0 <= group <= 5:
        raise row.error(f"the grade group is {group}, and groups run from 0 to 5")
    if not (text := row.text("gleason_score")):
        return (sample if group is None else replace(sample, grade_group=group)), None
    try:
        score = parse_score(text)
    except ValueError as error:
        raise row.error(str(error)) from error
    sample = sample.with_score(score)
    if group in (None, sample.grade_group):
        return sample, None
    conflict = f"the score {text} is group {sample.grade_group}, and the table says {group}"
    return replace(sample, grade_group=group), conflict


def check_own_manifest(table: Path) -> None:
    """Only what `write_manifest` wrote may be written over. Its last columns have grown."""
    check_replaceable(table, COLUMNS[: COLUMNS.index("specimen")], rb"(,specimen,features)?")


def write_manifest(table: Path, samples: Iterable[Sample]) -> None:
    """Files are named from the table's folder, so that the two can be moved together."""
    home = table.parent.resolve()

    @cache
    def named(file: Path | None) -> str | None:
        if file is None:
            return None
        full = file.parent.resolve() / file.name
        same_drive = full.anchor == home.anchor
        return Path(os.path.relpath(full, home) if same_drive else full).as_posix()

    rows = []
    for s in samples:
        files = {"path": named(s.file), "annotations": named(s.annotations), "mask": named(s.mask)}
        cells = cells_of(s) | files | {"features": named(s.features)}
        # Where the two disagree the group has been kept, and the table must be free of faults.
        if s.gleason_score and group_of(parse_score(s.gleason_score)) != s.grade_group:
            cells["gleason_score"] = None
        rows.append(cells)
    write_table(table, COLUMNS, rows)


def cells_of(sample: Sample) -> dict[str, object]:
    cells = {name: getattr(sample, name, None) for name in COLUMNS}
    return cells | dict(zip(("x", "y", "side_px"), sample.square or (), strict=False))
