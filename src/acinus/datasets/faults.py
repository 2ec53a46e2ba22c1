"""What can be wrong with a manifest before any pixel is read, and how all of it is reported."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from acinus.datasets.manifest import Fault, Key, Manifest, Sample
from acinus.errors import DataError
from acinus.wording import count

EXAMPLES = 3
MISSING, DUPLICATE, CONFLICT = "Missing file", "Duplicate id", "Label conflict"
UNUSABLE, BAD_ANNOTATIONS = "Unusable file", "Unusable annotations"
log = logging.getLogger("acinus")


def check_files(manifest: Manifest) -> Manifest:
    exists: dict[object, bool] = {}
    faults = []
    for sample in manifest.samples:
        # A tile's label is what counts; its mask is needed only where it has none.
        for file in (sample.file, sample.annotations, None if sample.label else sample.mask):
            if file and file not in exists:
                exists[file] = file.exists()
            if file and not exists[file]:
                faults.append(Fault(MISSING, sample, f"{file.name} does not exist"))
    return manifest.changed(faults=faults)


def check_repeats(manifest: Manifest) -> Manifest:
    """A row that only repeats another is used once. Rows that disagree are faults."""
    first: dict[Key, Sample] = {}
    faults = []
    for sample in manifest.samples:
        earlier = first.setdefault(sample.key, sample)
        if earlier is sample:
            continue
        again = f"{sample.path} is also in {earlier.origin}"
        if _verdict(sample) != _verdict(earlier):
            labels = f"as {_verdict(earlier)}, and here as {_verdict(sample)}"
            faults.append(Fault(CONFLICT, sample, f"{again}, {labels}"))
        elif replace(sample, path=earlier.path) != earlier:
            faults.append(Fault(DUPLICATE, sample, f"{again}, with other details"))
        else:
            faults.append(Fault(f"{DUPLICATE}, used once", sample, again, serious=False))
    return manifest.changed(first.values(), [*faults, *_shared_slides(first.values())])


def check_labelled(manifest: Manifest) -> Manifest:
    unlabelled = (sample for sample in manifest.sound if not sample.label)
    cause = "there is no label; a slide needs a gleason_score or annotations"
    return manifest.changed(faults=(Fault("No label", s, cause) for s in unlabelled))


def refuse_serious(manifest: Manifest, skip_faulty: bool) -> None:
    serious = [fault for fault in manifest.faults if fault.serious]
    lesser = [fault for fault in manifest.faults if not fault.serious]
    sound = manifest.sound
    if serious and not (skip_faulty and sound):
        way_out = ", or add --skip-faulty to leave them out" if sound else ""
        heading = f"The data has {count(len(serious), 'fault')}. Put them right{way_out}."
        raise DataError(heading, *summarise([*serious, *lesser]))
    if not sound:
        raise DataError("The data gives no tile that can be used.", *summarise(lesser))


def settle(manifest: Manifest, skip_faulty: bool) -> Manifest:
    """Report every fault, then stop, or go on without the samples that have a serious one."""
    refuse_serious(manifest, skip_faulty)
    for line in [*summarise(manifest.faults), *manifest.notes]:
        log.warning(line)
    notes = []
    for kind, faults in _by_kind(manifest.faults).items():
        rows = count(len({fault.sample.key for fault in faults}), "sample")
        notes.append(f"{kind}: {rows}{' left out' * faults[0].serious}.")
    return manifest.changed(manifest.sound, notes=notes)


def summarise(faults: Iterable[Fault]) -> Iterator[str]:
    for kind, found in _by_kind(faults).items():
        yield f"{kind} ({len(found):,}):"
        yield from (f"  {fault}" for fault in found[:EXAMPLES])
        if len(found) > EXAMPLES:
            yield f"  and {len(found) - EXAMPLES:,} more."


def _by_kind(faults: Iterable[Fault]) -> dict[str, list[Fault]]:
    kinds = defaultdict(list)
    for fault in faults:
        kinds[fault.kind].append(fault)
    return kinds


def _verdict(sample: Sample) -> str:
    grade = "no label" if sample.grade_group is None else f"group {sample.grade_group}"
    return sample.label or sample.gleason_score or grade


def _shared_slides(samples: Iterable[Sample]) -> Iterator[Fault]:
    patients: dict[str, list[str]] = defaultdict(list)
    for sample in samples:
        if sample.slide and sample.patient and sample.patient not in patients[sample.slide]:
            patients[sample.slide].append(sample.patient)
            if len(both := patients[sample.slide]) == 2:
                cause = f"slide {sample.slide} is under patients {both[0]} and {both[1]}"
                kind = f"{DUPLICATE}, so its patients stay together"
                yield Fault(kind, sample, cause, serious=False)
