"""What only the files themselves can tell: that they decode, and that some are the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from acinus.datasets.faults import CONFLICT, UNUSABLE
from acinus.datasets.images import Images
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.datasets.witness import reading
from acinus.errors import SlideError
from acinus.files import sampled_sha256
from acinus.models.card import DIGEST_CHARS
from acinus.progress import Progress, silent
from acinus.units import Rgb

_BLANK_RANGE = 8


def file_digest(file: Path) -> str:
    return sampled_sha256(file)[:DIGEST_CHARS]


def with_digests(samples: Iterable[Sample]) -> list[Sample]:
    samples, digests = list(samples), {}
    for file in {sample.file for sample in samples}:
        with suppress(OSError):  # reported when the pixels are read
            digests[file] = file_digest(file)
    return [replace(sample, digest=digests.get(sample.file)) for sample in samples]


def first_reading(
    images: Images, samples: Sequence[Sample]
) -> Iterator[tuple[int, Rgb | SlideError]]:
    """As `images.stream`, but a slide that crashes its decoder is named."""
    by_slide: dict[Path | None, list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        by_slide[sample.file if sample.square else None].append(index)
    for slide, indices in by_slide.items():
        with reading(slide) if slide else nullcontext():
            for position, found in images.stream([samples[index] for index in indices]):
                yield indices[position], found


def check_contents(manifest: Manifest, images: Images, progress: Progress = silent) -> Manifest:
    """Read every sample once, so that a bad one shows now."""
    samples, faults = with_digests(manifest.sound), []
    for done, (index, found) in enumerate(first_reading(images, samples), 1):
        sample = samples[index]
        if isinstance(found, SlideError):
            faults.append(Fault(UNUSABLE, sample, str(found)))
        elif not sample.square and np.ptp(found[::4, ::4], axis=(0, 1)).max() < _BLANK_RANGE:
            samples[index] = replace(sample, digest=None)  # glass is nobody's in particular
        progress("Checking tiles", done, len(samples))
    samples, copies = join_copies(samples)
    return manifest.changed(samples, [*faults, *copies])


def join_copies(samples: list[Sample]) -> tuple[list[Sample], list[Fault]]:
    """Copies of one file under other names must agree, and must stay on one side of a split."""
    files: dict[str, set[Path]] = defaultdict(set)
    first: dict[object, Sample] = {}
    faults = []
    for sample in samples:
        if sample.digest:
            earlier = first.setdefault((sample.digest, sample.square), sample)
            same = f"{sample.path} is a copy of {earlier.path}"
            first_said, said = (s.label or f"group {s.grade_group}" for s in (earlier, sample))
            if first_said != said:
                cause = f"{same}, which is {first_said} and not {said}"
                faults += [Fault(CONFLICT, sample, cause), Fault(CONFLICT, earlier, cause)]
            elif earlier is not sample and sample.file not in files[sample.digest]:
                faults.append(Fault("Copied file, kept with its twin", sample, same, serious=False))
            files[sample.digest].add(sample.file)
    joined = [
        replace(s, duplicate_group=s.duplicate_group or f"copies {s.digest}")
        if s.digest and len(files[s.digest]) > 1
        else s
        for s in samples
    ]
    return joined, faults
