"""Train and score PathOS's three models on the sample data, at sizes that fit two CPU cores.

The runs go to `runs/pathos`, and resume. Together they take about 45 minutes.
"""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
from mosaics import data_folder, make_mosaics
from timing import ACINUS

import acinus
from acinus.datasets.phantom.cohort import write_phantoms, write_slide_set
from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.tables import read_table, write_table

OUT = Path("runs/pathos")
SIDES = {
    "train": "--folds 0 1 4 --count 48 --seed 1",
    "validation": "--folds 3 --count 18 --seed 2",
    "test": "--folds 2 --count 18 --seed 3",
}
GRADERS = {
    "abmil": "--seeds 1",
    "transmil": "--recipe transmil",
    "transformer": "--recipe transmil --aggregator transformer",
}


def run(line: str) -> None:
    print(f"\n$ acinus {line}", flush=True)
    subprocess.run([*ACINUS, *line.split()], cwd=OUT, check=True)


def mosaics() -> None:
    """Real tissue, with no source slide on two sides. The tiles hold detail to 1 µm/px."""
    if not (OUT / "mosaics.csv").exists():
        rows = []
        for side, options in SIDES.items():
            make_mosaics(OUT / side, options)
            for row in read_table(OUT / side / "slides.csv"):
                rows.append({**row.cells, "path": f"{side}/{row.cells['path']}", "split": side})
        write_table(OUT / "mosaics.csv", ["path", "gleason_score", "split"], rows)
    for encoder in ("resnet18", "dinov2-small"):
        run(f"embed mosaics.csv --encoder {encoder} --size 224 --tile-mpp 1 --half --out {encoder}")
        run(f"train grader {encoder} --out grader-{encoder}")
    run("compare grader-resnet18 grader-dinov2-small")
    run("train segmenter mosaics.csv --exhaustive --epochs 1 --out unet")
    if not (OUT / "model").exists():
        run("model build unet grader-dinov2-small --out model")
    run("grade test/mosaic-3-000.tiff test/mosaic-3-002.tiff --model model --out graded")
    run("evaluate model mosaics.csv --split test --out scored")


def sicap_bags() -> None:
    """30 real slides as one table of features, written here as CLAM would. Every other row and
    column of tiles is left out, which removes their overlap."""
    folder, bags, grades = OUT / "sicap-features", defaultdict(list), {}
    folder.mkdir(parents=True, exist_ok=True)
    slides = read_table(data_folder() / "sicapv2/wsi_labels.xlsx", "slide_id")
    patients = {row.cells["slide_id"]: row.cells["patient_id"] for row in slides}
    for row in read_table(data_folder() / "sicapv2-bags/features.csv", "bag_name"):
        *_, down, across, _, x, _, y = Path(row.cells["instance_name"]).stem.split("_")
        name, codes = row.cells["bag_name"], ("bag_label_primary", "bag_label_secondary")
        grades[name] = "+".join(
            str(code + 2 if (code := row.whole_number(c)) else 0) for c in codes
        )
        if int(down) % 2 == int(across) % 2 == 0:
            bags[name].append([int(x), int(y), *(row.number(f"feature_{n}") for n in range(128))])
    for name, tiles in bags.items():
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["coords"], file["features"] = np.array(tiles)[:, :2], np.array(tiles, "f4")[:, 2:]
    rows = [{"slide": n, "patient": patients.get(n), "gleason_score": s} for n, s in grades.items()]
    write_table(OUT / "sicap.csv", list(rows[0]), rows)
    for name, options in GRADERS.items():
        run(f"train grader sicap.csv sicap-features --split 5-fold {options} --out sicap-{name}")
    run("compare " + " ".join(f"sicap-{name}" for name in GRADERS))


def rings() -> None:
    classes = "--set classes=any --map black=background --map green=gland --map red=tumour"
    sizes = "--set network.mpp=fit --set schedule.batch_size=4 --epochs 25"
    run(f"train segmenter {data_folder() / 'rings'} {classes} {sizes} --split 3-fold --out rings")


def phantoms() -> None:
    if not (OUT / "phantoms/slides.csv").exists():
        write_slide_set(OUT / "phantoms", range(9000, 9100))
    for target in ("slides", "masks", "cribriform"):
        run(f"evaluate phantom phantoms/slides.csv --on {target} --out phantom-{target}")


def quota() -> None:
    """Pattern 5 is 0.3 mm of one training core in 24, and a third of each test core."""

    def core(number: int) -> Phantom:
        tumour = [Stretch(0.5, 1.5, "gleason3"), Stretch(2, 3, "gleason4")]
        if number == 0 or number >= 24:
            tumour.append(Stretch(3.2, 3.5 if number == 0 else 4.8, "gleason5"))
        return Phantom([Core(5, tumour=tumour, bend=10 * (number % 5))], 8000 + number)

    if not (OUT / "rare/split.csv").exists():
        table = write_phantoms(OUT / "rare", map(core, range(32)))
        rows = [{**r.cells, "split": "train" if r.line < 26 else "test"} for r in read_table(table)]
        write_table(OUT / "rare/split.csv", ["path", "patient", "split"], rows)
    for share in (0, 0.125):
        settings, found = {"quota": share, "split.validation_share": 0}, []
        for seed in range(3):
            model = acinus.train_segmenter(
                OUT / "rare/split.csv",
                OUT / f"quota-{share}-{seed}",
                "phantom",
                epochs=1,
                seed=seed,
                settings=settings,
            )
            metrics = acinus.Evaluation.load(model.folder).metrics
            found.append((metrics["dice[gleason5]"].value, metrics["mean_dice"].value))
        print(f"Quota {share}: Dice of pattern 5 and mean Dice, by seed: {found}", flush=True)


def main() -> None:
    jobs = {job.__name__: job for job in (mosaics, sicap_bags, rings, phantoms, quota)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(jobs), help=", ".join(jobs))
    OUT.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().names:
        jobs[name]()


if __name__ == "__main__":
    main()
