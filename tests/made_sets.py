"""Drawn miniatures of the public data sets, feature files of other tools, and tiny encoders."""

import json

import h5py
import numpy as np
import openpyxl
import tifffile
from made_data import table
from PIL import Image

from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.datasets.phantom.painter import Painter
from acinus.datasets.phantom.slides import write_phantom

PATTERN_AT = np.array([0, 0, 3, 4, 4, 5], np.uint8)
"""For each value of a phantom's truth."""
GROWTHS = [[], ["gleason3"], ["cribriform", "gleason4"], ["gleason4", "gleason5"]]


def small_phantom(seed, length=0.9):
    growths = GROWTHS[seed % len(GROWTHS)]
    edges = np.linspace(0, length, len(growths) + 1)
    tumour = [Stretch(edges[i], edges[i + 1], growth) for i, growth in enumerate(growths)]
    return Phantom([Core(length, 0.4, tumour)], seed)


def write_panda(folder, count=12):
    rows = []
    (folder / "train_label_masks").mkdir(parents=True)
    for seed in range(count):
        phantom, name = small_phantom(seed), f"{seed:032x}"
        with tifffile.TiffFile(
            write_phantom(phantom, folder / f"train_images/{name}.tiff")
        ) as tiff:
            mask = np.zeros(tiff.pages[0].shape, np.uint8)
        truth = phantom.truth(1)
        mask[: len(truth), : truth.shape[1], 0] = np.where(truth == 1, 2, PATTERN_AT[truth])
        mask[::4, :, 0][mask[::4, :, 0] == 2] = 1
        tifffile.imwrite(
            folder / f"train_label_masks/{name}_mask.tiff",
            mask,
            tile=(512, 512),
            compression="zlib",
        )
        group, score = (phantom.score.group, phantom.score) if phantom.score else (0, "negative")
        rows.append(
            {
                "image_id": name,
                "data_provider": "radboud",
                "isup_grade": group,
                "gleason_score": str(score),
            }
        )
    rows[1]["isup_grade"] = 2  # as one published row, whose score and group disagree
    return table(folder / "train.csv", rows).parent


def tiles_of(seed, stride):
    """Row, column, pixels and truth of 512 px tiles at 1 µm/px."""
    phantom = small_phantom(seed, 1.1)
    pixels = Painter(phantom, 1).square(768, 560, 1024)[:512]
    truth = phantom.truth(1)[560 : 560 + 512, 768 : 768 + 1024]
    for column, left in enumerate(range(0, 513, stride)):
        yield 0, column, pixels[:, left : left + 512], truth[:, left : left + 512]


def label_of(truth):
    counts = np.bincount(PATTERN_AT[truth].ravel(), minlength=6)
    return 3 + int(counts[3:].argmax()) if counts[3:].any() else 0


def workbook(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    book = openpyxl.Workbook()
    for line in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(line)
    book.save(path)


def write_sicap(folder, seeds=(100, 101, 102, 103, 106, 110, 114), grey=(40, 130, 220)):
    """The last two slides are the test side. `grey` are the JPEG masks' levels; None gives PNG."""
    slides, sides = [], {"Train": [], "Test": []}
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for seed in seeds:
        score = small_phantom(seed, 1.1).score
        patterns = (score.primary, score.secondary) if score else (0, 0)
        slides.append(
            {"slide_id": f"S{seed}", "patient_id": seed}
            | dict(zip(("Gleason_primary", "Gleason_secondary"), patterns, strict=True))
        )
        for row, column, pixels, truth in tiles_of(seed, 256):
            name = f"S{seed}_Block_Region_1_{row}_{column}_xini_{6803 + 1024 * column}_yini_59786"
            Image.fromarray(pixels).save(folder / f"images/{name}.jpg", quality=95)
            values = np.array([0, 0, 0, *(grey or (3, 4, 5))], np.uint8)[PATTERN_AT[truth]]
            Image.fromarray(values).save(folder / f"masks/{name}.{'jpg' if grey else 'png'}")
            label = label_of(truth)
            flags = {"NC": label == 0, "G3": label == 3, "G4": label == 4, "G5": label == 5}
            flags["G4C"] = label == 4 and (truth == 4).mean() > 0.1
            own = {"image_name": f"{name}.jpg"} | {key: int(flag) for key, flag in flags.items()}
            sides["Test" if seed in seeds[-2:] else "Train"].append(own)
    workbook(folder / "wsi_labels.xlsx", slides)
    for side, rows in sides.items():
        workbook(folder / f"partition/Test/{side}.xlsx", rows)
        candidates = [{"image_name": r["image_name"], "G4C": r["G4C"]} for r in rows if r["G4"]]
        workbook(folder / f"partition/Test/{side}Cribfriform.xlsx", candidates)
    return folder


def write_crowdgleason(folder, seeds=(200, 201, 202)):
    rows = []
    (folder / "Patches/test").mkdir(parents=True)
    for seed in seeds:
        for row, column, pixels, truth in tiles_of(seed, 512):
            name = f"C{seed}_row_{row + 7}_column_{column + 30}"
            Image.fromarray(pixels).save(folder / f"Patches/test/{name}.jpg", quality=95)
            rows.append({"Patch filename": name, "ground truth": max(0, label_of(truth) - 2)})
    return table(folder / "Annotations/test.csv", rows).parents[1]


def made_bag(group, rng, width=12):
    """Features and coordinates, in which the share of tiles of each kind tells the group."""
    shares = [(0, 0, 0), (1, 0, 0), (0.8, 0.2, 0), (0.2, 0.8, 0), (0, 1, 0), (0, 0.5, 0.5)][group]
    size = rng.integers(30, 60)
    kinds = np.zeros(size, int)
    if group:
        kinds[: size // 2] = 1 + np.searchsorted(np.cumsum(shares), rng.random(size // 2))
    features = 3 * np.eye(width)[kinds] + rng.normal(0, 0.4, (size, width))
    return features.astype(np.float32), 256 * np.column_stack(np.divmod(np.arange(size), 7))


def write_foreign(path, features, coords, tool="CLAM"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if tool == "STAMP":
            file["feats"], file["coords"] = features.astype("f2"), coords.astype("f4") / 2
            file.attrs.update(unit="um", tile_size_um=128.0, tile_size_px=224, extractor="uni")
            return
        file["features"], file["coords"] = features, coords.astype("i4" if tool == "CLAM" else "i8")
        if tool == "TRIDENT":
            file["features"].attrs.update(encoder="uni_v1", name=path.stem)
            file["coords"].attrs.update(patch_size=256, target_magnification=20, overlap=0)


def write_cohort(folder, count=90, tool="CLAM", seed=0, width=12):
    """Returns a table in CLAM's style, for the feature files in `folder`."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        name = f"{seed}-{index:03}"
        write_foreign(folder / f"{name}.h5", *made_bag(index % 6, rng, width), tool)
        rows.append({"case_id": f"case {name}", "slide_id": name, "label": index % 6})
    return table(folder.with_suffix(".csv"), rows)


def save_timm(folder, architecture, arguments, **options):
    """As the hub holds a timm model, with random weights. Returns the network."""
    import timm
    import torch
    from safetensors.torch import save_file

    network = timm.create_model(architecture, num_classes=0, **arguments, **options).eval()
    with torch.no_grad():  # a layer scale near zero would hide the patches from the class token
        for name, values in network.named_parameters():
            if name.endswith(("gamma", "cls_token", "reg_token")):
                values.normal_(0, 0.5)
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": {}}
    config["pretrained_cfg"] = {"input_size": [3, 224, 224], "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config))
    return network


def swiglu():
    import timm
    import torch

    return {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}


def save_transformers(folder, kind, **settings):
    import transformers

    config = transformers.AutoConfig.for_model(kind, num_hidden_layers=1, **settings)
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(folder)
    return network
