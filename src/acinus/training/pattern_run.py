"""What the runs of tile classifiers and of U-Nets share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from acinus.clinical.patterns import CLASSES, STROMA
from acinus.datasets.contents import with_digests
from acinus.datasets.faults import log
from acinus.datasets.images import Images
from acinus.datasets.manifest import Manifest, Sample
from acinus.datasets.seen import Seen
from acinus.datasets.splits import Split
from acinus.errors import LeakError, UsageError
from acinus.evaluation.scored import Scored
from acinus.models.classifier import Classifier
from acinus.models.folder import Model, digest_of
from acinus.models.networks import PatternNetwork, build_classifier, export_classifier
from acinus.models.onnx_runner import onnx_runner
from acinus.models.patterns_part import PATTERNS_FILE, Network, PatternsPart
from acinus.training.familiarity import sample_textures, with_familiarity
from acinus.training.focus import GradedSlide, fit_minimum_focus
from acinus.training.pattern_start import try_out
from acinus.training.recipe import PixelRecipe
from acinus.training.scored_run import ScoredRun
from acinus.training.setup import Setup
from acinus.wording import some

_KNOWN_TO_STORE = ("resnet", "vit_base_patch16_224")


class PatternRun[P: PixelRecipe](ScoredRun[P]):
    def __init__(
        self,
        setup: Setup[P],
        manifest: Manifest,
        network: Network,
        classes: tuple[str, ...],
        focus_slides: Sequence[GradedSlide],
    ) -> None:
        super().__init__(setup, manifest)
        self.network, self.classes, self._focus_slides = network, classes, focus_slides
        self._focus_samples = with_digests(slide.sample for slide in focus_slides)
        self._fitted_on = Seen.in_samples(self._focus_samples)
        if any(self._fitted_on.among(self.design.final.test)):
            raise LeakError("--focus-slides holds patients or slides of the test side.")
        self._check_judged_unseen()
        if focus_slides and (not set(classes) <= {*CLASSES, STROMA} or network.mpp is None):
            raise UsageError(
                "--focus-slides is for models of Gleason patterns with a known pixel size."
            )

    def begin(self) -> None:
        super().begin()
        known = self.parent.patterns.classes if self.parent else ()
        if lost := [name for name in known if name not in self.classes]:
            log.warning(f"The data has no {some(lost)}, so the new model will no longer find it.")

    def complete(self) -> Model:
        """Not every timm model can be stored and run as ONNX. That must show before training."""
        if not self.parent and not self.network.backbone.startswith(_KNOWN_TO_STORE):
            module, side = build_classifier(self.network, len(self.classes)), self.network.window_px
            try_out(module, self.network)
            run = onnx_runner(export_classifier(module, self.network))
            Classifier(self.network, self.classes, run)(
                [np.zeros((side, side, 3), np.uint8)], [np.eye(3)]
            )
        return super().complete()

    def finish(self, model: Model, out_of_fold: Scored | None) -> Model:
        if not self._focus_slides:
            return model
        focus = fit_minimum_focus(self._focus_slides, self._judges(model), self.progress)
        seen = Seen.by_model(model.card, self.manifest) | self._fitted_on
        assert model.card.training
        wider = {"seen_ids": tuple(sorted(seen.ids)), "seen_files": "".join(sorted(seen.files))}
        return model.changed(
            patterns=model.patterns.model_copy(update={"minimum_focus": focus}),
            training=model.card.training.model_copy(update=wider),
        )

    def _check_judged_unseen(self) -> None:
        """A model is too sure of what it learnt from, so thresholds fitted there miss cancer."""
        held_out = [sample for split in self.design.folds.values() for sample in split.test]
        learnt, judged = (
            Seen.in_samples(own).among(self._focus_samples)
            for own in (self.design.final.train, held_out)
        )
        for sample, known, by_fold in zip(self._focus_samples, learnt, judged, strict=True):
            if known and not by_fold:
                raise LeakError(
                    f"{sample.origin}: --focus-slides holds a patient or slide of the training "
                    "side. Give it others, or cross-validate, as with --split 5-fold."
                )

    def _judges(self, model: Model) -> list[Classifier]:
        """A focus slide that the run's own model learnt from goes to the fold's that did not."""
        samples = self._focus_samples
        judges, temperature = [model.classifier] * len(samples), model.patterns.temperature
        for fold, split in self.design.folds.items():
            if any(held_out := Seen.in_samples(split.test).among(samples)):
                own = replace(self.fold_model(fold).classifier, temperature=temperature)
                judges = [own if held else j for held, j in zip(held_out, judges, strict=True)]
        return judges

    def stored(
        self, split: Split, trained: PatternNetwork, images: Images, tiles: Sequence[Sample]
    ) -> Model:
        """`tiles` are those that it learnt from."""
        weights = export_classifier(trained, self.network)
        part = PatternsPart(
            mode="dense" if self.network.decoder else "windows",
            network=self.network,
            classes=self.classes,
            weights_sha256=digest_of(weights),
        )
        model = self.model(split, {PATTERNS_FILE: weights}, patterns=part)
        return with_familiarity(
            model, "patterns", *sample_textures(model.classifier, images, tiles)
        )
