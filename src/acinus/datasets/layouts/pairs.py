"""Image and mask pairs: `images/` beside `masks/`, alone or in `train/`, `val/` and `test/`."""

from pathlib import Path

from acinus.datasets.faults import MISSING
from acinus.datasets.layouts.places import child, entries, images_by_stem, relative
from acinus.datasets.manifest import SIDE_NAMES, Fault, Manifest, Sample


def matches(folder: Path) -> bool:
    return bool(_parts(folder))


def read(folder: Path) -> Manifest:
    """A mask has its image's name, with or without `_mask`."""
    samples, faults = [], []
    for part in _parts(folder):
        masks = images_by_stem(child(part, "masks"))
        for stem, files in images_by_stem(child(part, "images")).items():
            own = [*masks.get(stem, []), *masks.get(f"{stem}_mask", [])]
            for file in files:
                sample = Sample(
                    path=relative(file, folder),
                    file=file,
                    mask=own[0] if own else None,
                    split=SIDE_NAMES[part.name.casefold()] if part != folder else None,
                    origin=str(file),
                )
                samples.append(sample)
                if not own:
                    faults.append(Fault(MISSING, sample, "no mask has its name"))
                elif len(own) + len(files) > 2:
                    faults.append(Fault("Unclear pair", sample, "several files have its name"))
    return Manifest(tuple(samples), layout="image and mask pairs", faults=tuple(faults))


def _parts(folder: Path) -> list[Path]:
    sides = [entry for entry in entries(folder) if entry.name.casefold() in SIDE_NAMES]
    return [
        part
        for part in (folder, *sides)
        if child(part, "images").is_dir() and child(part, "masks").is_dir()
    ]
