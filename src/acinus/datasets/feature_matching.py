"""Finding each slide's feature file in the folders that the user named."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from acinus.datasets.contents import file_digest
from acinus.datasets.faults import MISSING
from acinus.datasets.feature_files import SUFFIXES, describe
from acinus.datasets.layouts.places import files_under
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import SlideError
from acinus.slides.discover import SLIDE_SUFFIXES, signature_of
from acinus.threads import in_order
from acinus.wording import count

UNCLEAR = "Unclear features"
_TIES = ("patient", "specimen", "centre", "duplicate_group", "slide")
_PLACES = ("split", "fold")


def place_of(slide: Path) -> str:
    return hashlib.sha256(os.fsencode(slide.absolute())).hexdigest()[:10]


def bare_name(name: str) -> str:
    """Only a known extension is dropped, since ids hold full stops too."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (an id is no path)
    return stem if suffix.lower() in (*SLIDE_SUFFIXES, *SUFFIXES) else name


def matched(manifest: Manifest, folders: Sequence[Path], tables: Sequence[Manifest]) -> Manifest:
    """`tables` are the folders' own. They give the ids that `manifest` lacks."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    by_place: dict[str, list[Path]] = defaultdict(list)
    digests: dict[Path, str] = {}
    files = {file.resolve() for own in folders for file in files_under(own) if _is_features(file)}
    for file in sorted(files):
        name = file.stem
        with suppress(SlideError):  # reported if a row needs it
            if origin := describe(file).origin:
                name, digests[file] = origin.name, origin.digest
                by_place[origin.place].append(file)
        by_name[normalize("NFC", name)].append(file)

    def find(sample: Sample) -> tuple[Sample, Fault | None]:
        stated = [*filter(None, [sample.features]), *(folder / sample.path for folder in folders)]
        exact = [file.resolve() for file in stated if file.resolve() in files][:1]
        named = (
            by_name.get(normalize("NFC", name))
            for name in (bare_name(sample.file.name), sample.slide)
            if name
        )
        own = exact or by_place.get(place_of(sample.file)) or next(filter(None, named), [])
        found = replace(sample, features=own[0] if own else None)
        if not own:
            return found, Fault(MISSING, sample, f"no feature file is named after {sample.path}")
        if len(own) > 1:
            cause = f"{own[0]} and {own[1]} could both be its features: add a features column"
            return found, Fault(UNCLEAR, sample, cause)
        if not exact and own[0] in digests and _differs(sample.file, digests[own[0]]):
            cause = f"{own[0].name} was made from another file than {sample.path}: embed it"
            return found, Fault("Another slide's features", sample, cause)
        return found, None

    samples, faults = zip(*in_order(find, manifest.samples), strict=True)
    spare = len(files - {sample.features for sample in samples})
    notes = [f"Not used: {count(spare, 'feature file')} that no row names."] * bool(spare)
    every = [*filter(None, faults), *_shared(samples)]
    return manifest.changed(_with_ids(samples, tables), every, notes)


def _is_features(file: Path) -> bool:
    """TRIDENT also keeps the tiles' coordinates by themselves."""
    return file.suffix.lower() in SUFFIXES and not file.stem.endswith("_patches")


def _differs(slide: Path, digest: str) -> bool:
    return bool(signature_of(slide)) and file_digest(slide) != digest


def _with_ids(samples: Sequence[Sample], tables: Sequence[Manifest]) -> list[Sample]:
    known = {s.features.resolve(): s for table in tables for s in table.samples if s.features}
    placed = any(getattr(sample, name) is not None for sample in samples for name in _PLACES)
    found = []
    for sample in samples:
        theirs = known.get(sample.features or Path(), sample)
        lacking = (n for n in (*_TIES, *_PLACES * (not placed)) if getattr(sample, n) is None)
        found.append(replace(sample, **{name: getattr(theirs, name) for name in lacking}))
    return found


def _shared(samples: Sequence[Sample]) -> list[Fault]:
    """Namesakes in two folders would else both be given the one file that has their name."""
    owners: dict[Path, Sample] = {}
    return [
        Fault(UNCLEAR, own, f"{first.path} and {sample.path} both match {file.name}")
        for sample in samples
        if (file := sample.features)
        and (first := owners.setdefault(file, sample)).key != sample.key
        for own in (first, sample)
    ]
