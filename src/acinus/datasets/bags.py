"""Checked bags of features, kept in memory as far as they fit."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acinus.datasets.contents import join_copies
from acinus.datasets.faults import MISSING, UNUSABLE, check_repeats, settle
from acinus.datasets.feature_files import FeatureFile, describe, read_bag
from acinus.datasets.graded_slides import whole_specimens, with_grades
from acinus.datasets.manifest import Fault, Manifest, Sample
from acinus.errors import DataError, SlideError
from acinus.models.bag import Bag
from acinus.models.card import DIGEST_CHARS
from acinus.models.features import FeatureKind, mismatch
from acinus.progress import Progress
from acinus.threads import in_order


class Bags:
    """`manifest` holds the slides that can be used, each with its grade and features' digest."""

    def __init__(
        self,
        manifest: Manifest,
        *,
        by_specimen: bool,
        skip_faulty: bool,
        memory: int,
        progress: Progress,
    ) -> None:
        self.files: dict[Path | None, FeatureFile] = {}
        self._kept: dict[Path | None, Bag] = {}
        manifest = with_grades(check_repeats(manifest), by_specimen)
        sound, checked, faults, empty = manifest.sound, {}, [], set()
        for done, (sample, found) in enumerate(zip(sound, in_order(_read, sound), strict=True), 1):
            progress("Checking features", done, len(sound))
            if isinstance(found, Fault):
                faults.append(found)
                empty |= set() if found.serious else {sample.key}
                continue
            file, bag, digest = found
            self.files[sample.features] = file
            source = file.origin.digest if file.origin else None
            checked[sample.key] = replace(sample, digest=digest, source_digest=source)
            if file.origin and (unread := file.origin.unread_mm2):
                cause = f"{unread:.2g} mm² of {sample.path} could not be decoded"
                faults.append(Fault("Damaged slide, used in part", sample, cause, serious=False))
            if (memory := memory - bag.features.nbytes) >= 0:
                self._kept[sample.features] = bag
        samples = [checked.get(s.key, s) for s in manifest.samples if s.key not in empty]
        samples, copies = join_copies(samples)
        self.manifest = settle(
            whole_specimens(manifest.changed(samples, [*faults, *copies])), skip_faulty
        )
        self.kind = self._one_kind()

    def load(self, slides: Sequence[Sample]) -> list[Bag]:
        return [self._kept.get(s.features) or read_bag(self.files[s.features].path) for s in slides]

    @property
    def used(self) -> list[FeatureFile]:
        return [self.files[sample.features] for sample in self.manifest.samples]

    def _one_kind(self) -> FeatureKind:
        kinds = {file.kind.model_dump_json(): (file, file.kind) for file in self.used if file.kind}
        (first, kind), *others = kinds.values()
        for file, other in others:
            if cause := mismatch(kind, other):
                raise DataError(f"The features differ from {first.path} to {file.path}: {cause}.")
        return kind


def _read(sample: Sample) -> tuple[FeatureFile, Bag, str] | Fault:
    if not (sample.features and sample.features.is_file()):
        return Fault(MISSING, sample, f"{sample.path} has no feature file")
    try:
        file = describe(sample.features)
        if not file.tiles or not file.kind:
            return Fault("No tissue, so not used", sample, sample.path, serious=False)
        bag = read_bag(sample.features)
    except SlideError as error:
        return Fault(UNUSABLE, sample, str(error))
    if not np.isfinite(bag.features).all():
        return Fault(UNUSABLE, sample, f"{file.path.name} holds features that are not numbers")
    return file, bag, hashlib.sha256(bag.features.data).hexdigest()[:DIGEST_CHARS]
