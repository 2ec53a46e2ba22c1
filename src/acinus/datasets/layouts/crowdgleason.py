"""CrowdGleason: `Annotations/{train,val,test}.csv` and `Patches/<split>/`."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from acinus.clinical.gleason import grade_tumour
from acinus.clinical.patterns import CLASSES, PATTERNS
from acinus.datasets.layouts.places import child, images_by_stem, relative
from acinus.datasets.manifest import SIDE_NAMES, Fault, Manifest, Sample
from acinus.files import sha256_of
from acinus.tables import Row, read_table

DERIVED = "slide grade derived from patch labels"
NOTE = (
    "CrowdGleason's labels are the ground truth where it gives one, else the majority vote (MV). "
    "Its slide grades are derived from those patch labels, and are no pathologist's."
)
_PARTS = ("train", "val", "test")


def matches(folder: Path) -> bool:
    return any(child(folder, "Annotations", f"{part}.csv").is_file() for part in _PARTS) and (
        child(folder, "Patches").is_dir()
    )


def read(folder: Path) -> Manifest:
    tables = {part: child(folder, "Annotations", f"{part}.csv") for part in _PARTS}
    tables = {part: table for part, table in tables.items() if table.exists()}
    samples, faults = [], []
    for part, table in tables.items():
        patches = child(folder, "Patches", part)
        files = images_by_stem(patches)
        for row in read_table(table, "Patch filename"):
            name = row.cells["patch_filename"]
            file = files.get(name, [patches / f"{name}.jpg"])[0]
            sample = Sample(
                path=relative(file, folder),
                file=file,
                label=_label(row),
                slide=name.rpartition("_row_")[0] or name,
                split=SIDE_NAMES[part],
                origin=row.origin,
            )
            if sample.label:
                samples.append(sample)
            else:
                faults.append(Fault("No vote, so not used", sample, name, serious=False))
    hashes = tuple(map(sha256_of, tables.values()))
    return Manifest(_with_grades(samples), hashes, "CrowdGleason", tuple(faults), (NOTE,))


def _label(row: Row) -> str | None:
    column = "ground_truth" if "ground_truth" in row.cells else "mv"
    if column not in row.cells:
        raise row.error("there is neither a ground truth nor an MV column")
    code = row.whole_number(column)
    if code is not None and not -1 <= code <= 3:
        raise row.error(f"{column} is {code}, and labels run from 0 to 3")
    return None if code is None or code < 0 else CLASSES[code]


def _with_grades(samples: list[Sample]) -> tuple[Sample, ...]:
    labels: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    for sample in samples:
        labels[sample.slide][sample.label] += 1
    scores = {}
    for slide, counts in labels.items():
        grade = grade_tumour({pattern: counts[f"gleason{pattern}"] for pattern in PATTERNS})
        scores[slide] = grade.score if grade else None
    return tuple(replace(s.with_score(scores[s.slide]), basis=DERIVED) for s in samples)
