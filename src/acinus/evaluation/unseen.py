"""Keeping what a model learnt from out of its scores."""

from acinus.datasets.manifest import Manifest
from acinus.datasets.seen import Seen
from acinus.errors import LeakError
from acinus.evaluation.choices import Choices
from acinus.models.folder import Model
from acinus.wording import count


def unseen_by(manifest: Manifest, model: Model, choices: Choices) -> Manifest:
    """The samples must have their digests."""
    samples = manifest.samples
    met = Seen.by_model(model.card, manifest).among(samples)
    if not any(met):
        return manifest
    share = f"{sum(met):,} of {count(len(samples), 'sample')}"
    overlap = (
        f"{share} shared a patient, slide or file with the training data of {model.card.about.name}"
    )
    if choices.allow_overlap:
        return manifest.changed(notes=[f"LEAK: {overlap}, so the figures are inflated."])
    if choices.skip_seen and not all(met):
        unseen = (sample for sample, seen in zip(samples, met, strict=True) if not seen)
        return manifest.changed(unseen, notes=[f"Left out: {overlap}."])
    rest = "" if all(met) else "Score only the others with --skip-seen, --split or --fold. "
    raise LeakError(
        f"{overlap}, the first in {samples[met.index(True)].origin}. {rest}"
        "If two cohorts only share ids or file names, give one its own in the table. "
        "--allow-overlap scores them all, and marks the figures as leaking."
    )
