"""Which samples belong together, and how well that rules out a leak."""

from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from acinus.datasets.manifest import Sample


def ties_of(sample: Sample) -> list[str]:
    duplicates = [f"duplicate group {sample.duplicate_group}"] if sample.duplicate_group else []
    # Under a patient a specimen adds nothing, and its name may be just a letter.
    in_bag = sample.specimen and sample.features and not sample.patient
    return [*sample.ids, *duplicates, *[f"specimen {sample.specimen}"] * bool(in_bag)]


def groups_of(samples: Sequence[Sample]) -> list[str]:
    """Each sample's group: its patient, else its slide, else its file. Shared ids join groups.

    Ids that differ only in letter case are taken as one.
    """
    ties = [list(map(str.casefold, ties_of(s))) or [f"image {s.file}"] for s in samples]
    distinct = dict.fromkeys(map(tuple, ties))
    joined = DisjointSet(name for names in distinct for name in names)
    for first, *others in distinct:
        for other in others:
            joined.merge(first, other)
    roots = {names[0]: joined[names[0]] for names in distinct}
    return [roots[names[0]] for names in ties]


def grouping(samples: Sequence[Sample]) -> str:
    """How the samples are grouped, and what may leak all the same."""
    identified = [sample for sample in samples if sample.ids]
    if not identified:
        return "no patient or slide ids, so patients and slides may leak"
    if all(sample.patient for sample in identified):
        return "grouped by patient"
    if any(sample.duplicate_group for sample in identified):
        return "duplicate-grouped: by slide and its near-duplicates, so patients may leak"
    return "grouped by slide, so patients may leak"
