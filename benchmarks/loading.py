"""How much of a training step the network gets, with the real loader and with none.

Steps on batches that are already in memory alternate with steps on the loader's own, so whatever
loading costs counts: waiting, and also the cores and cache that it takes from the network.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import torch
from mosaics import data_folder, make_mosaics
from timing import row, table

import acinus
from acinus.datasets.images import Images, rule_for
from acinus.datasets.slide_labels import Tiling
from acinus.datasets.splits import Split
from acinus.datasets.unlabelled import TileList, find_tiles
from acinus.nets.device import choose_device
from acinus.progress import silent
from acinus.training.dino_recipe import DinoRecipe
from acinus.training.dino_task import DinoBatches, DinoTask, build_dino
from acinus.training.loop import own_draws, starting_clock
from acinus.training.pixel_batches import burst_size
from acinus.training.plan import plan_run
from acinus.training.recipe import Recipe, TileRecipe
from acinus.training.setup import KEPT_GB
from acinus.training.step import Step, Task
from acinus.training.team import Team
from acinus.training.tile_data import prepare_tiles
from acinus.training.tile_task import TileTask

ROUNDS = 7
ROUND_S = 1.5
ENDLESS = {"pretrained": False, "schedule.epochs": 10_000}
PRETRAINING = ("bony-small", "bony", "bonywave")


def classifying(data: Path, recipe: str, out: Path, memory_gb: float) -> tuple[Task, Recipe]:
    plan = plan_run(TileRecipe, recipe, changes=ENDLESS)
    options = {"fit_scale": True, "skip_faulty": False, "out": out, "progress": silent}
    tiles = prepare_tiles(acinus.read_manifest(data), plan, None, memory_gb=memory_gb, **options)
    return TileTask(tiles, Split(list(tiles.manifest.samples), [], [], ""), plan), plan


def pretraining(data: Path, recipe: str, out: Path, memory_gb: float) -> tuple[Task, Recipe]:
    plan = plan_run(DinoRecipe, recipe, changes=ENDLESS)
    images = Images(plan.network, int(memory_gb * 2**30))
    rule = rule_for(plan.network, Tiling(min_tissue=plan.min_tissue), None)
    tissue = find_tiles(acinus.read_manifest(data), images, rule, out, silent)
    batches = DinoBatches(TileList(tissue.manifest.sound, tissue.places), images, plan)
    return DinoTask(build_dino(plan, False), batches, plan, None, print), plan


def time_loading(name: str, data: Path, recipe: str, out: Path, *, kept: bool = True) -> None:
    """Without `kept`, every tile is read from its file, as in a set too large for memory."""
    device = choose_device()
    prepare = pretraining if recipe in PRETRAINING else classifying
    task, plan = prepare(data, recipe, out, KEPT_GB * kept)
    task.network.to(device).train()
    team = Team(device)
    step, clock = Step(task, plan.schedule, team), starting_clock(task, plan.schedule, team)
    loader = task.batches(own_draws(task, plan.schedule, team, clock))
    ready = cycle([[tensor.to(device) for tensor in batch] for batch in islice(loader, 4)])

    def step_s(batches: Iterator[Sequence[torch.Tensor]], steps: int) -> float:
        start = time.perf_counter()
        losses = [step(batches, clock) for _ in range(steps)]
        losses[-1].item()
        return (time.perf_counter() - start) / steps

    step_s(ready, 2)
    # Whole bursts, so that every round pays for as many batches as it uses.
    burst = burst_size(plan)
    steps, rounds = burst * math.ceil(ROUND_S / step_s(ready, 2) / burst), []
    for _ in range(ROUNDS):
        bare = step_s(ready, steps)
        if device.type == "cuda":
            step_s(loader, 30)  # uses up what the workers made in the meantime
        rounds.append((bare, step_s(loader, steps)))
    loader.close()
    rate = plan.schedule.batch_size / statistics.median(loaded for _, loaded in rounds)
    busy = statistics.median(bare / loaded for bare, loaded in rounds)
    row(f"`{recipe}`", name, f"{rate:,.0f}", f"{busy:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["default", "biopsy-resnet18", "histovit", "bony-small"]
    parser.add_argument("recipes", nargs="*", default=usual)
    recipes, tiles = parser.parse_args().recipes, data_folder() / "panda-tiles"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        make_mosaics(scratch / "slides", "--count 6 --seed 73")
        table("Recipe", "Tiles from", f"Tiles a second on {choose_device()}", "Network busy")
        for recipe in recipes:
            time_loading("memory", tiles, recipe, scratch)
            if recipe != "histovit":
                time_loading("JPEG files", tiles, recipe, scratch, kept=False)
                time_loading("slides", scratch / "slides", recipe, scratch, kept=False)


if __name__ == "__main__":
    main()
