"""Time probes, U-Nets and graders against bare networks. Leave the machine idle."""

import subprocess
import sys
import tempfile
from pathlib import Path

from floors import network_seconds, resnet_seconds
from mosaics import data_folder, ten_slides
from timing import command, report, row, seconds, table, time_once

import acinus
from acinus.models.card import About, Card
from acinus.models.features import ForeignFeatures
from acinus.models.folder import digest_of, save_model
from acinus.models.grader import Aggregator, GraderPart
from acinus.models.networks import build_classifier, build_grader, export_classifier, export_grader
from acinus.models.patterns_part import PATTERNS_FILE, PatternsPart
from acinus.training.plan import plan_run
from acinus.training.recipe import GraderRecipe, SegmenterRecipe

FEATURES = 1280


def time_probing(name: str) -> None:
    tiles = data_folder() / name
    count = len(acinus.read_manifest(tiles).samples)
    taken, memory = time_once(command("probe", tiles, "--encoder", "resnet18"))
    report(f"`acinus probe`: {count:,} tiles", taken, resnet_seconds(count), memory)


def time_unet(slide: Path, out: Path) -> None:
    """With random weights, which take as long."""
    network, classes = plan_run(SegmenterRecipe, None).network, ("benign", "gleason3", "gleason4")
    weights = export_classifier(build_classifier(network, len(classes)), network)
    part = PatternsPart(
        mode="dense", network=network, classes=classes, weights_sha256=digest_of(weights)
    )
    model, windows = (
        save_model(out, Card(about=About(), patterns=part), {PATTERNS_FILE: weights}),
        [],
    )
    acinus.analyse(slide, model, progress=lambda stage, done, total: windows.append(total))
    floor = network_seconds(model.classifier, windows[-1])
    report(
        "`analyse`: one core, default U-Net", seconds(lambda: acinus.analyse(slide, model)), floor
    )


def time_large_bags(out: Path) -> None:
    for recipe in ("default", "transmil", "pathos-grader"):
        settings = plan_run(GraderRecipe, recipe).aggregator
        store_grader(settings, out)
        for runner in ("onnx", "torch"):
            line = [sys.executable, "-c", _ONE_GRADER, out, runner]
            found = subprocess.run(line, capture_output=True, text=True, check=True).stdout
            row(f"{settings.kind}, {settings.width:,} wide", runner, *found.splitlines())


def store_grader(settings: Aggregator, out: Path) -> None:
    weights = export_grader(build_grader(FEATURES, settings, "coral"), settings, "coral")
    features, sha256 = ForeignFeatures(tool="CLAM", width=FEATURES), (digest_of(weights),)
    part = GraderPart(features=features, aggregator=settings, loss="coral", weights_sha256=sha256)
    save_model(out, Card(about=About(), grader=part), dict.fromkeys(part.files, weights))


_ONE_GRADER = """
import sys, time, numpy as np, acinus
from acinus.models.bag import Bag
grader, times = acinus.load_model(*sys.argv[1:]).grader, []
for size in (500, 500, 50_000):
    features = np.random.default_rng(0).random((size, 1280), np.float32)
    start = time.perf_counter()
    grader([Bag(features, np.column_stack(np.divmod(np.arange(size), 300)))])
    times.append(time.perf_counter() - start)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6
print(f"{1000 * times[1]:.0f} ms", f"{times[2]:.1f} s", f"{peak:.2f} GB", sep="\\n")
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        table("Work", "Time", "Network alone", "Ratio", "Peak memory")
        time_probing("zurich-tiles")
        time_probing("panda-tiles")
        time_unet(ten_slides()[0], work / "unet")
        table("One member", "Runner", "500 tiles", "50,000 tiles", "Peak memory")
        time_large_bags(work / "grader")


if __name__ == "__main__":
    main()
