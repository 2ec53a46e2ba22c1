"""The manual's commands, run as written on drawn miniatures. They prove plumbing, never accuracy.

Only sizes and places differ: training is cut short, and servers take a free port.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import made_sets
import pytest
import typer
from lab import PASSWORD
from made_data import table
from made_slides import read_csv
from test_travelling_models import hub  # noqa: F401 (a fixture)
from typer.testing import CliRunner

import acinus as api
from acinus.cli.app import app
from acinus.datasets.phantom.cohort import write_phantoms, write_tile_set

ROOT = Path(__file__).parents[1]
PAGES = {"README": ROOT / "README.md"} | {page.stem: page for page in ROOT.glob("docs/*.md")}
BASE = ("README", "grading", "exports", "data", "deployment", "workstation")
TRAINING = (
    *("training", "annotations", "pretraining", "grader", "encoders", "segmenter", "probing"),
    *("models", "evaluating", "papers", "README"),
)
ELSEWHERE = ("pathos", "api", "scaling")
"""The first two have tests of their own. The last needs a cluster, like those of test_cluster."""
NOT_HERE = re.compile("^pip |^export |^acinus demo|--nnodes")
"""Installing, PostgreSQL and the demo have their own checks, and a second node is not to be had."""
NETWORK = "--set network.window_px=64 --set schedule.batch_size=4"
SMALLER = {
    "train ": "--epochs 1",
    "train grader (?!.*--from)": "--set aggregator.width=8 --set aggregator.attention_width=4",
    "train (tiles|segmenter) (?!.*--(from|backbone|recipe histovit))": "--backbone resnet10t "
    "--set pretrained=false --set network.stages=2",
    "train segmenter": "--set network.decoder=[8]",
    "recipe biopsy": "--set network.mpp=2",
    "recipe histovit": "--backbone vit_tiny_patch16_224 --set pretrained=false "
    "--set network.depth=1",
    "train dino": f"--backbone xcit_nano_12_p16_224 --set network.depth=1 {NETWORK} "
    "--set network.mpp=2 --set crops.local_px=32 --set dino.hidden=16",
    "probe ": "--seeds 1",
}


def commands(page):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.M | re.S)
    lines = (line for kind, text in fenced if kind in ("", "sh") for line in text.splitlines())
    return list(filter(None, lines))


def test_every_page_with_commands_is_run():
    assert {page for page in PAGES if commands(page)} == {*BASE, *TRAINING, *ELSEWHERE}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_command_option_and_extra_that_is_named_exists(page):
    text = PAGES[page].read_text("utf-8")
    for line in re.findall(r"(?:^|`|-m )acinus ([^`#\n]+)", text, re.M):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands") and words[0].isalpha():
            command = command.commands[words.pop(0)]
        known = {name for own in command.params for name in (*own.opts, *own.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= {*known, "--help"}, line
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for extras in re.findall(r'"\.\[(.*?)\]"', text):
        assert set(extras.split(",")) <= set(project["optional-dependencies"])


@pytest.mark.parametrize("page", sorted(PAGES))
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?(.*?)\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


class Reader:
    """Follows pages in one folder, where the files that they speak of lie ready."""

    def __init__(self, folder, start, monkeypatch):
        self.folder, self.start, self.monkeypatch, self.ran = folder, start, monkeypatch, 0
        self.before = {}
        monkeypatch.chdir(folder)
        monkeypatch.setattr("acinus.allocator.platform.libc_ver", lambda: ("", ""))

    def follow(self, page, until=None):
        for line in commands(page):
            words = shlex.split(line, comments=True)
            if until and re.search(until, line):
                return
            for start, prepare in self.before.items():
                if line.startswith(start):
                    words = prepare(words) or words
            if not NOT_HERE.search(line):
                self.run([re.sub("^/", "root/", word) for word in words], f"{page}: {line}")

    def run(self, words, line):
        words += [
            w for sign, more in SMALLER.items() if re.search(sign, line) for w in more.split()
        ]
        if "--out" in words:  # pages use the same names for different things
            shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
        self.ran += 1
        if words[0] == "torchrun":
            two = ["2" if word == "4" else word for word in words[1:]]
            launch = [sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1"]
            launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
            subprocess.run([*launch, *two], check=True)
        elif words[1] in ("serve", "worker"):
            running = self.start(*words[1:], *["--port", 0] * (words[1] != "worker"))
            running.printed("(workstation is|Waiting for slides)")
            running.stop()
        else:
            done = CliRunner().invoke(app, words[1:], f"{PASSWORD}\n", catch_exceptions=False)
            assert done.exit_code == 0, (line, done.output)


@pytest.fixture
def reader(tmp_path, start, monkeypatch, cancer_slide):
    shutil.copy(cancer_slide, tmp_path / "biopsy.svs")
    return Reader(tmp_path, start, monkeypatch)


def test_the_pages_that_need_no_training(reader, dicom_slide, dicom_extra):
    table(Path("slides.csv"), [{"path": "biopsy.svs", "case": 1, "specimen": "A"}])
    shutil.copytree(dicom_slide, "dicom-series")
    made_sets.write_panda(Path("panda"), 5)
    made_sets.write_sicap(Path("SICAPv2"))
    Path("root/mnt/slides").mkdir(parents=True)

    def with_the_backups_head(words):
        backup = json.loads(next(Path("root/backups").glob("*/backup.json")).read_bytes())
        return [*words[:-1], backup["audit_head"][:16]]

    reader.before = {"acinus audit": with_the_backups_head}
    for page in BASE:
        reader.follow(page, until="acinus (train|export)")
    assert reader.ran > 20
    assert len(list(Path("results").glob("*/patterns.dcm"))) == 1
    with api.open_workstation("root/srv/restored") as restored:
        assert api.verify_audit(restored).faults == ()


def write_cohort(folder, seeds):
    """Outlined slides, and their table beside the folder."""
    rows = read_csv(write_phantoms(Path(folder), map(made_sets.small_phantom, seeds)))
    Path(folder, "slides.csv").unlink()
    rows = [{"path": f"{folder}/{row.pop('path')}", **row} for row in rows]
    return table(Path(f"{folder}.csv"), [row | {"annotations": ""} for row in rows])


@pytest.mark.slow
def test_the_pages_on_training(train_extra, reader, hub, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ACINUS_ENCODERS", "encoders")
    sizes = {"depth": 1, "patch_size": 56, "mlp_ratio": 0.05, "reg_tokens": 4, "img_size": 224}
    virchow = Path("encoders/virchow2")
    made_sets.save_timm(virchow, "vit_huge_patch14_224", sizes, **made_sets.swiglu())
    made_sets.save_transformers(Path("encoders/phikon"), "vit", patch_size=56, intermediate_size=8)
    made_sets.save_timm(Path("encoders/resnet18"), "resnet18", {})
    made_sets.write_panda(Path("panda"), 16)
    made_sets.write_sicap(Path("SICAPv2"))
    for name, first in {"outlined": 300, "slides": 400, "others": 500, "other-lab": 600}.items():
        write_cohort(name, range(first, first + 12))
    tiles = read_csv(write_tile_set(Path("drawn"), range(20, 32), per_slide=8))
    for name in ("tiles", "labelled", "labels"):
        table(Path(f"{name}.csv"), [row | {"path": f"drawn/{row['path']}"} for row in tiles])
    masks = [
        (file, f"panda/train_label_masks/{file.stem}_mask.tiff")
        for file in Path("panda/train_images").iterdir()
    ]
    table(
        Path("masks.csv"),
        [
            {"path": file, "mask": mask, "exhaustive": True}
            for file, mask in masks
            if int(file.stem, 16) % 4
        ],
    )
    made_sets.write_cohort(Path("trident/features_uni"), tool="TRIDENT").rename("grades.csv")
    made_sets.workbook(Path("grades.xlsx"), [{"anna": n % 6, "ben": n % 5} for n in range(20)])

    def embed_locally(words):
        api.embed("others.csv", "local-features", "runs/grader")

    def have_something_to_evaluate(words):
        api.predict("labels.csv", out="predictions.csv")
        api.grade("slides.csv", "results")
        api.train_tiles(
            "tiles", "runs/other", start_from="phantom-tiles", split="runs/mine", epochs=1
        )

    reader.before = {
        "acinus train grader local-features": embed_locally,
        "acinus evaluate predictions.csv": have_something_to_evaluate,
    }
    for page in TRAINING:
        reader.follow(page)
    assert reader.ran > 45
    assert "LEAK" in Path("runs/leaking/report.html").read_text("utf-8")
    assert api.load_model("runs/bonywave").card.encoder.network.haar_levels == 1
