"""What the shared loop needs to pretrain an encoder with DINO."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from acinus.datasets.faults import log
from acinus.datasets.images import STAIN_SAMPLE_TILES, Images
from acinus.datasets.unlabelled import TileList
from acinus.errors import SlideError, TrainingError, UnreadableError
from acinus.nets.backbones import Pretrained, options_taken
from acinus.nets.dino import Dino, Head
from acinus.nets.stain import restain
from acinus.nets.tile_classifier import TileEncoder
from acinus.training.augment import STILL, augment
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.multicrop import DICE, GLOBAL_VIEWS, make_views
from acinus.training.pattern_start import try_out
from acinus.training.pixel_batches import PixelBatches, PixelTask
from acinus.training.schedule import Clock
from acinus.training.step import Figures
from acinus.units import Floats, Ints, Rgb

MAX_REDRAWS = 20


class DinoBatches(PixelBatches):
    """Each tile once an epoch, with the dice for its views."""

    def __init__(self, tiles: TileList, images: Images, recipe: DinoRecipe) -> None:
        self._tiles, self._views = tiles, GLOBAL_VIEWS + recipe.crops.local_count
        super().__init__(images, recipe, len(tiles), _stains_by_source(tiles, images))

    def _choose(self, rng: np.random.Generator, shape: tuple[int, int]) -> list[Ints]:
        return [np.resize(rng.permutation(len(self._tiles)), shape)]

    def _view(self, draw: Ints) -> tuple[Floats, Rgb]:
        """A tile that cannot be decoded gives way to another of its slide, whose stain fits."""
        (index, seed), owners = draw, self._tiles.rows[:, 0]
        rng, size = np.random.default_rng(seed), self._images.network.window_px
        for _ in range(MAX_REDRAWS):
            tile = self._tiles[index]
            try:
                pixels = augment(self._images.load(tile), size, STILL, rng)
                return rng.random((self._views, DICE), np.float32), pixels
            except UnreadableError:
                _warn_of_damage(tile.file)
                index = rng.integers(*np.searchsorted(owners, [owners[index], owners[index] + 1]))
            except SlideError as error:
                raise TrainingError(f"{tile.origin} changed during the run: {error}") from error
        raise TrainingError(f"{tile.origin} is too damaged to train on: leave it out.")

    def _owners(self, indices: Ints) -> Ints:
        return self._tiles.rows[indices, 0]


@cache
def _warn_of_damage(file: Path) -> None:
    log.warning(f"{file} has tiles that cannot be decoded. Others are drawn in their place.")


def _stains_by_source(tiles: TileList, images: Images) -> list[Floats] | None:
    if images.network.stain == "none":
        return None
    starts = np.searchsorted(tiles.rows[:, 0], np.arange(len(tiles.sources) + 1))
    spread = [
        range(start, end, -((start - end) // STAIN_SAMPLE_TILES)) for start, end in pairwise(starts)
    ]
    stains = images.fit_stains([tiles[index] for own in spread for index in own])
    assert stains
    return [stains[end - 1] for end in np.cumsum(list(map(len, spread)))]


def build_dino(recipe: DinoRecipe, pretrained: Pretrained) -> Dino:
    shape, head = recipe.network, recipe.dino
    any_size = options_taken(shape.backbone, dynamic_img_size=True)
    drops = options_taken(shape.backbone, drop_path_rate=head.drop_path)
    torch.manual_seed(recipe.schedule.seed)
    student = TileEncoder(shape, pretrained, **any_size, **drops)
    teacher = TileEncoder(shape, **any_size)
    try_out(teacher, shape)
    return Dino(student, teacher, Head(student.width, head.hidden, head.bottleneck, head.outputs))


class DinoTask(PixelTask):
    network: Dino

    def __init__(
        self,
        network: Dino,
        batches: DinoBatches,
        recipe: DinoRecipe,
        monitor: Callable[[TileEncoder], Figures] | None,
        watch: Callable[[Sequence[Figures], Clock], None],
    ) -> None:
        super().__init__(batches)
        self.network, self._recipe, self._monitor, self._watch = network, recipe, monitor, watch
        self._clock, self._local_px = Clock(0, 1), recipe.crops.local_px
        try:
            with torch.no_grad():
                network.teacher.encoder.eval()(torch.zeros(1, self._local_px, self._local_px, 3))
        except Exception:  # timm's models check their input in many ways
            self._local_px = recipe.network.window_px
            log.warning(
                f"{recipe.network.backbone} cannot take {recipe.crops.local_px} px, so the local "
                f"crops are enlarged to {self._local_px}."
            )

    def before_step(self, clock: Clock) -> None:
        self._clock = clock

    def loss(self, *batch: Tensor) -> Tensor:
        (dice, tiles, *stains), recipe = batch, self._recipe
        tiles = restain(tiles.float(), *stains) if stains else tiles
        views = make_views(tiles, dice, recipe.crops, self._local_px)
        targets = self.network.targets(views[0], recipe.schedule.temperature_at(self._clock))
        return dino_loss(self.network.student(views) / recipe.dino.student_temperature, targets)

    def clip(self, parameters: Sequence[Tensor]) -> None:
        schedule = self._recipe.schedule
        if self._clock.epoch < schedule.frozen_epochs:
            self.network.student.head.last.weight.grad = None
        gradients = [own.grad for own in parameters if own.grad is not None]
        norms = torch.stack(torch._foreach_norm(gradients))
        torch._foreach_mul_(gradients, (schedule.clip / (norms + 1e-6)).clamp(max=1).unbind())

    def after_step(self, clock: Clock) -> None:
        schedule, centre_momentum = self._recipe.schedule, self._recipe.dino.centre_momentum
        momentum = schedule.momentum_at(clock)
        self.network.update_teacher(momentum, centre_momentum, schedule.accumulation)

    def tallies(self) -> Figures:
        entropy, information = self.network.take_tallies()
        return {"teacher_entropy": entropy, "teacher_information": information}

    def validate(self) -> Figures:
        return self._monitor(self.network.teacher.encoder) if self._monitor else {}

    def review(self, history: Sequence[Figures], clock: Clock) -> None:
        if history:
            self._watch(history, clock)


def dino_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of each view's logits with the targets of each other global view."""
    logs = logits.log_softmax(dim=2)
    others = logs.sum(dim=0) - logs[: len(targets)]
    return -(targets * others).sum(dim=2).mean() / (len(logits) - 1)
