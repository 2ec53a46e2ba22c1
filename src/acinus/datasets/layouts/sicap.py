"""SICAPv2: `images/`, `masks/`, `wsi_labels.xlsx` and the workbooks in `partition/`."""

from dataclasses import replace
from pathlib import Path

from acinus.clinical.gleason import parse_score
from acinus.datasets.faults import CONFLICT
from acinus.datasets.layouts.places import child, entries, images_by_stem
from acinus.datasets.manifest import Fault, Manifest, Sample, Side
from acinus.files import sha256_of
from acinus.tables import Row, read_table
from acinus.units import Mpp

SLIDES = "wsi_labels.xlsx"
MPP = Mpp(1.0)
_LABELS = {"nc": "benign", "g3": "gleason3", "g4": "gleason4", "g5": "gleason5"}
_SIDES: dict[Side, str] = {"train": "Train", "test": "Test"}


def matches(folder: Path) -> bool:
    return child(folder, SLIDES).is_file()


def read(folder: Path) -> Manifest:
    """The official split. Its training side carries the four official folds, numbered 1 to 4."""
    tables: list[Path] = []

    def rows(key: str, *place: str) -> list[Row]:
        tables.append(child(folder, *place))
        return read_table(tables[-1], key)

    slides = {row.cells["slide_id"]: row for row in rows("slide_id", SLIDES)}
    folds: dict[str, tuple[int, Row]] = {}
    for part in entries(child(folder, "partition", "Validation")):
        if part.name[3:].isdecimal():
            for row in rows("image_name", "partition", "Validation", part.name, "Test.xlsx"):
                folds[row.cells["image_name"]] = int(part.name[3:]), row
    images, masks = child(folder, "images"), images_by_stem(child(folder, "masks"))
    samples, faults = [], []
    for side, book in _SIDES.items():
        candidates = rows("image_name", "partition", "Test", f"{book}Cribfriform.xlsx")  # so spelt
        cribriform = {row.cells["image_name"]: row.flag("g4c") for row in candidates}
        for row in rows("image_name", "partition", "Test", f"{book}.xlsx"):
            name = row.cells["image_name"]
            labels, (fold, fold_row) = _labels(row), folds.get(name, (None, row))
            sample = Sample(
                path=f"images/{name}",
                file=images / name,
                mpp=MPP,
                label=labels[0] if labels else None,
                slide=name.partition("_")[0],
                split=side,
                fold=fold,
                mask=masks.get(name.rpartition(".")[0], [None])[-1],  # PNG sorts after JPEG
                exhaustive=True,
                cribriform=cribriform.get(name),
                origin=row.origin,
            )
            if slide := slides.get(str(sample.slide)):
                sample = _with_slide(sample, slide)
            else:
                faults.append(Fault("Unknown slide", sample, f"{sample.slide} is not in {SLIDES}"))
            if cause := _conflict(sample, row, fold_row):
                faults.append(Fault(CONFLICT, sample, cause))
            samples.append(sample)
    return Manifest(tuple(samples), tuple(map(sha256_of, tables)), "SICAPv2", tuple(faults))


def _labels(row: Row) -> list[str]:
    return [label for column, label in _LABELS.items() if row.flag(column)]


def _with_slide(sample: Sample, slide: Row) -> Sample:
    patterns = (slide.whole_number(f"gleason_{part}") for part in ("primary", "secondary"))
    try:
        score = parse_score("+".join(map(str, patterns)))
    except ValueError as error:
        raise slide.error(str(error)) from error
    return replace(sample.with_score(score), patient=slide.text("patient_id"))


def _conflict(sample: Sample, row: Row, fold_row: Row) -> str | None:
    if len(_labels(row)) > 1:
        return f"it is marked as {' and '.join(_labels(row))}"
    if _labels(row) != _labels(fold_row):
        return f"it has another label in {fold_row.origin}"
    if row.flag("g4c") and sample.label != "gleason4":
        return "it is marked as cribriform and not as pattern 4"
    if sample.cribriform not in (None, row.flag("g4c")):
        return "the cribriform workbook disagrees on G4C"
    return None
