"""The GPU targets. `--rehearse` runs the same code, much smaller, on a machine without a GPU."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import openslide
import timm
import torch
from mosaics import repeated, ten_slides
from timing import afresh, in_turns, row, table
from torch.utils.data import DataLoader, Dataset

import acinus
from acinus.tables import write_table
from acinus.threads import CORES

VIT = "vit_base_patch16_224"
BAG = 500, 1280


class Patches(Dataset):
    """The usual loop's reading: OpenSlide, and timm's transform, in a DataLoader's workers."""

    def __init__(self, path: Path, features: Path) -> None:
        with h5py.File(features) as file:
            self.corners, self.side = file["coords"][()], file["coords"].attrs["patch_size_level0"]
        self.path, self.slide = path, None
        self.transform = timm.data.create_transform(224, crop_pct=1)

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: int) -> torch.Tensor:
        self.slide = self.slide or openslide.OpenSlide(self.path)
        region = self.slide.read_region(tuple(self.corners[index]), 0, (self.side,) * 2)
        return self.transform(region.convert("RGB"))


def time_embedding(slides: list[Path], tile_mpp: float, device: str, scratch: Path) -> None:
    """With random weights. The loop is in float32, and is handed Acinus's coordinates."""
    network, out = timm.create_model(VIT, num_classes=0).eval(), scratch / "features"
    timm.models.save_for_hf(network, str(scratch / VIT), safe_serialization=True)
    network.to(device)

    def embed() -> int:
        shutil.rmtree(out, ignore_errors=True)
        return acinus.embed(slides, out, scratch / VIT, tile_mpp=tile_mpp, macenko=False).tiles

    @torch.inference_mode()
    def loop() -> None:
        for slide in slides:
            patches = Patches(slide, out / f"{slide.stem}.h5")
            batches = DataLoader(
                patches, 128, num_workers=min(8, CORES), pin_memory=device != "cpu"
            )
            torch.cat([network(own.to(device, non_blocking=True)).cpu() for own in batches])

    tiles, (ours, theirs) = embed(), in_turns(embed, loop)
    found = f"{ours:.1f} s, and the loop {theirs:.1f} s: {theirs / ours:.1f} times as fast"
    row(f"`embed` with ViT-B, {tiles:,} tiles", found, "2 times")


def time_grading(slides: list[Path], scratch: Path) -> None:
    """One at a time in a running process, and then as the command spreads them."""
    model = acinus.load_model("starter", "torch")
    acinus.analyse(slides[0], model)
    [each] = in_turns(lambda: [acinus.analyse(slide, model) for slide in slides])
    whole, _ = afresh(scratch / "graded", "grade", *slides, "--runner", "torch")
    row("`analyse`, a core", f"{each / len(slides):.2f} s", "0.5 s")
    row(f"`acinus grade --runner torch`, {len(slides)} cores", f"{whole:.1f} s", "")


def time_grader_epoch(bags: int, scratch: Path) -> None:
    """The second epoch of one member, its validation included, with the bags in memory."""
    rng, rows, ends = np.random.default_rng(0), [], {}
    (folder := scratch / "bags").mkdir()
    for number in range(bags):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"] = rng.random(BAG, np.float32)
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(BAG[0]), 25))
        rows.append({"slide_id": number, "grade_group": number % 6})
    write_table(scratch / "grades.csv", list(rows[0]), rows)

    def note(stage: str, done: float, total: float) -> None:
        if stage.endswith("Training") and (3 * done) % total == 0:
            ends[3 * done // total] = time.perf_counter()

    options = {"features": folder, "epochs": 3, "seeds": 1, "memory_gb": 26, "progress": note}
    acinus.train_grader(scratch / "grades.csv", scratch / "grader", **options)
    row(f"A grader's epoch over {bags:,} bags", f"{ends[2] - ends[1]:.1f} s", "30 s for 10,000")


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    small, device = parser.parse_args().rehearse, "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and not small:
        print("There is no CUDA GPU, so the GPU targets are not measured.")
        return
    print(torch.cuda.get_device_name() if device == "cuda" else "A rehearsal on the CPU.")
    table("Work", "Measured", "Target")
    slides = ten_slides()[: 2 if small else 10]
    copies = slides if small else repeated(slides, 3, scratch / "thirty")
    time_embedding(copies, 4 if small else 0.5, device, scratch)
    time_grading(slides, scratch)
    time_grader_epoch(200 if small else 10_000, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
