"""A run that pretrains an encoder."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from acinus.datasets.groups import groups_of
from acinus.datasets.images import Images
from acinus.datasets.manifest import Sample
from acinus.datasets.seen import Seen
from acinus.datasets.splits import Design, design_splits
from acinus.datasets.unlabelled import TileList, Tissue
from acinus.errors import TableError, TrainingError
from acinus.evaluation.report.page import REPORT_FILE, render_pretraining
from acinus.files import write_text
from acinus.models.card import OF_ENCODER
from acinus.models.features import Encoder
from acinus.models.folder import Model, digest_of, save_model
from acinus.models.networks import export_encoder, load_encoder
from acinus.models.onnx_runner import onnx_runner
from acinus.models.runner import run_checked, tile_inputs
from acinus.nets.tile_classifier import TileEncoder
from acinus.training.backbone_start import start_of_run
from acinus.training.collapse import check_for_collapse, is_idle
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.dino_task import DinoBatches, DinoTask, build_dino
from acinus.training.run import Run
from acinus.training.schedule import Clock
from acinus.training.setup import Setup
from acinus.training.step import Figures
from acinus.wording import count

MIN_GROUPS_TO_HOLD_OUT = 10
IDLE = OF_ENCODER + "{} has learnt little: when pretraining ended, it told no tiles apart."


class DinoRun(Run[DinoRecipe]):
    FITS_ON_VALIDATION, UNSHAPING = False, {"collapse_steps": True}

    def __init__(self, setup: Setup[DinoRecipe], tissue: Tissue, images: Images) -> None:
        self._places, self._images = tissue.places, images
        super().__init__(setup, tissue.manifest)
        self._tiles = TileList(self.design.final.train, tissue.places)
        self._limits: list[str] = []
        if len(self._tiles) < 2:
            raise TableError("Pretraining needs two tiles or more.")

    def complete(self, monitor: Callable[[TileEncoder], Figures] | None = None) -> Model:
        plan, start = self.plan, start_of_run(self.parent) if self.parent else self.start
        self.begin()
        network = build_dino(plan, start.weights if start else plan.pretrained)
        if self.team.leads:
            self._try_storing(network.teacher.encoder)
        self._keep_tiles()
        batches = DinoBatches(self._tiles, self._images, plan)
        self.fit(DinoTask(network, batches, plan, monitor, self._watch), self.out, self.progress)
        if self.team.leads:
            self._save(network.teacher.encoder)
        return self.end()

    def content(self, samples: Sequence[Sample]) -> Iterator[bytes]:
        for sample in samples:
            facts = ascii((sample.digest, sample.mpp, sample.square)).encode()
            yield facts + self._places[sample.key].tobytes()

    def counts(self, samples: Sequence[Sample]) -> dict[str, int]:
        tiles = sum(len(self._places[sample.key]) for sample in samples)
        return {"tiles": tiles, "groups": len(set(groups_of(samples)))}

    def _design(self) -> Design:
        """Sides are held out only so that models on this encoder have something to be scored on."""
        samples, settings = self.manifest.samples, self.plan.split
        if settings.folds:
            raise TableError("An encoder is not cross-validated: hold out a share or a fold.")
        folds = settings.test_fold, settings.validation_fold
        stated = folds != (None, None) or any(sample.split for sample in samples)
        # Nothing is scored here, so what an earlier run met only keeps a random side from it.
        met = Seen() if stated and settings.official is not False else self.met
        groups = groups_of(samples)
        unmet = set(groups) - set(compress(groups, met.among(samples)))
        if len(set(groups)) < MIN_GROUPS_TO_HOLD_OUT or len(unmet) < 2:
            settings = settings.model_copy(update={"test_share": 0.0, "validation_share": 0.0})
        return design_splits(samples, settings, self.plan.schedule.seed, self.known, met)

    def _try_storing(self, teacher: TileEncoder) -> None:
        """Not every timm model can be stored and run as ONNX. That must show before training."""
        shape = self.plan.network
        load_encoder(graph := export_encoder(teacher, shape), shape)
        blank = np.zeros((shape.window_px, shape.window_px, 3), np.uint8)
        inputs = tile_inputs([blank], [np.eye(3)], shape.stain)
        run_checked(onnx_runner(graph), inputs, features=(1, teacher.width))

    def _keep_tiles(self) -> None:
        """A set that fits in memory is decoded once, in the order that reads best."""
        if self._images.has_room_for(len(self._tiles)):
            squares = [tile for tile in self._tiles if tile.square]
            for done, _ in enumerate(self._images.stream(squares), 1):
                self.progress("Reading tiles", done, len(squares))

    def _watch(self, history: Sequence[Figures], clock: Clock) -> None:
        ended = len(history) == self.plan.schedule.epochs
        self._limits = [IDLE.format(self.name)] * (ended and is_idle(history[-1]))
        try:
            check_for_collapse(history, clock.steps_per_epoch, self.plan)
        except TrainingError as error:
            self._limits = [str(error)]
            raise
        finally:
            if self.team.leads:
                self._write_report(history)

    def _write_report(self, history: Sequence[Figures]) -> None:
        own, epochs = self.counts(self.design.final.train), self.plan.schedule.epochs
        summary = (
            f"{len(history)} of {count(epochs, 'epoch')} over {count(own['tiles'], 'tile')} in "
            f"{count(own['groups'], 'group')}. Split: {self.design.final.method}."
        )
        cautions = [*self.manifest.notes, *self._limits]
        page = render_pretraining(self.name, summary, cautions, history, self.settings)
        write_text(self.out / REPORT_FILE, page)

    def _save(self, teacher: TileEncoder) -> None:
        weights = export_encoder(teacher, self.plan.network)
        model = self.model(self.design.final, {})
        about, shape = model.card.about, self.plan.network
        encoder = Encoder(
            name=about.name,
            input_px=shape.window_px,
            width=teacher.width,
            licence=about.licence,
            weights_sha256=digest_of(weights),
            network=shape,
        )
        model = model.changed(encoder=encoder).described(limits=(*about.limits, *self._limits))
        save_model(self.out, model.card, {str(encoder.file): weights})
