"""From the data as given to checked tiles with label maps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from acinus.clinical.patterns import CANCER, CLASSES, FINER, STROMA
from acinus.datasets.contents import first_reading
from acinus.datasets.faults import UNUSABLE, settle
from acinus.datasets.images import Images
from acinus.datasets.manifest import Fault, Key, Manifest, Sample
from acinus.datasets.mask_tiles import MaskRule, cut_masks
from acinus.datasets.pixel_labels import MaskTile, in_order_of_grade, marked_classes
from acinus.errors import SlideError, TableError
from acinus.training.recipe import SegmenterRecipe
from acinus.training.setup import Setup
from acinus.wording import some

MAX_CLASSES = 32


@dataclass(frozen=True)
class MaskData:
    manifest: Manifest
    """Of the slides and images, which are what a split deals out."""
    tiles: Mapping[Key, Sequence[MaskTile]]
    images: Images
    classes: tuple[str, ...]

    def tiles_of(self, samples: Iterable[Sample]) -> list[MaskTile]:
        return [tile for sample in samples for tile in self.tiles[sample.key]]


def prepare_masks(
    manifest: Manifest,
    setup: Setup[SegmenterRecipe],
    class_map: Mapping[str, str],
    skip_faulty: bool,
    memory: int,
) -> MaskData:
    plan, images = setup.plan, Images(setup.plan.network, memory)
    rule = MaskRule(network=plan.network, exhaustive=plan.exhaustive, class_map=dict(class_map))
    manifest, tiles = cut_masks(manifest, images, rule, setup.out, setup.progress)
    cells = [(s, t.sample) for s in manifest.sound for t in tiles[s.key] if t.sample.square]
    faults = {}
    for done, (index, found) in enumerate(first_reading(images, [cell for _, cell in cells]), 1):
        if isinstance(found, SlideError):
            faults[cells[index][0].key] = Fault(UNUSABLE, cells[index][0], str(found))
        setup.progress("Checking tiles", done, len(cells))
    manifest = settle(manifest.changed(faults=faults.values()), skip_faulty)

    marked = {sample.key: marked_classes(tiles[sample.key]) for sample in manifest.samples}
    every = set[str]().union(*marked.values())
    classes = {name if name == STROMA and plan.stroma else FINER.get(name, name) for name in every}
    notes = []
    if CANCER in classes and classes & set(CLASSES[1:]):
        classes.remove(CANCER)
        notes.append("Cancer of no stated pattern was taken as unknown.")
    _check(classes, plan)
    holders = {name: sum(name in own for own in marked.values()) for name in sorted(every)}
    samples = [
        s  # a graded slide is dealt as it is for the grader, and any other by its rarest class
        if s.label or s.grade_group is not None
        else replace(s, stratum=min(sorted(marked[s.key]), key=holders.__getitem__))
        for s in manifest.samples
    ]
    return MaskData(
        manifest.changed(samples, notes=notes), tiles, images, in_order_of_grade(classes)
    )


def _check(classes: set[str], plan: SegmenterRecipe) -> None:
    found = some(sorted(classes))
    if plan.classes == "any":
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise TableError(
                f"Training needs 2 to {MAX_CLASSES} classes, and the data has {found}."
            )
    elif strangers := classes - {*CLASSES, STROMA, CANCER}:
        raise TableError(
            f"{some(sorted(strangers))} is not one of {some(CLASSES)}: give it one with --map, or "
            "train any classes with --set classes=any."
        )
    elif "benign" not in classes or not classes - {"benign", STROMA}:
        raise TableError(
            f"Training needs both benign tissue and cancer, and the data marks only {found}. If "
            "all cancer is marked, --exhaustive takes the rest as benign."
        )
