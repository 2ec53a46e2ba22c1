"""The commands of docs/pathos.md on drawn miniatures, which prove plumbing and never accuracy."""

import json
import shlex
import shutil

import made_sets
import pytest
from made_slides import read_csv
from test_docs import blocks
from typer.testing import CliRunner

import acinus as api
from acinus.cli.app import app

SMALLER = {
    "train grader": "--epochs 1 --set aggregator.width=8 --set aggregator.attention_width=4",
    "train segmenter": "--epochs 1 --backbone resnet10t --set pretrained=false "
    "--set network.stages=2 --set network.decoder=[8] --set schedule.batch_size=4",
    "train cribriform": "--epochs 2",
}


@pytest.mark.slow
def test_the_commands_run_on_miniatures_of_the_three_sets(train_extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACINUS_ENCODERS", "encoders")
    monkeypatch.setattr("acinus.allocator.platform.libc_ver", lambda: ("", ""))
    sizes = {"depth": 1, "patch_size": 56, "mlp_ratio": 0.05, "reg_tokens": 4, "img_size": 224}
    made_sets.save_timm(
        tmp_path / "encoders/virchow2", "vit_huge_patch14_224", sizes, **made_sets.swiglu()
    )
    made_sets.save_transformers(
        tmp_path / "encoders/phikon", "vit", patch_size=56, intermediate_size=8
    )
    made_sets.write_panda(tmp_path / "panda")
    made_sets.write_sicap(tmp_path / "SICAPv2")
    made_sets.write_crowdgleason(tmp_path / "CrowdGleason")
    shutil.copy(max((tmp_path / "panda/train_images").iterdir()), "biopsy.svs")

    for line in filter(None, "\n".join(blocks("docs/pathos.md", "sh")).splitlines()):
        words = shlex.split(line)[1:]
        more = SMALLER.get(" ".join(words[:2]), "").split()
        done = CliRunner().invoke(app, [*words, *more], catch_exceptions=False)
        assert done.exit_code == 0, (line, done.output)

    sicap, crowd, masks, whole = (
        api.Evaluation.load(f"scored/{name}") for name in ("sicap", "crowd", "sicap-masks", "whole")
    )
    assert (sicap.samples, crowd.samples, masks.samples, whole.samples) == (7, 3, 6, 3)
    assert any("derived from those patch labels" in note for note in crowd.protocol.cautions)
    assert masks.classes[0] == "benign"  # SICAPv2 does not tell stroma apart
    # The grader says the same of stored features as of the tiles themselves.
    stored, direct = (
        read_csv(tmp_path / f"scored/{name}/predictions.csv") for name in ("crowd", "whole/grader")
    )
    assert [round(float(row["p_0"]), 3) for row in stored] == [
        round(float(r["p_0"]), 3) for r in direct
    ]
    card = api.load_model("pathos").card
    assert (len(card.grader.files), card.patterns.classes[0]) == (5, "stroma")
    assert "non-commercial" in card.about.licence
    assert "CC BY-NC-SA 4.0" in card.licences.values()
    assert not any("test side" in caution for caution in card.training.cautions)
    [row] = read_csv(tmp_path / "results/results.csv")
    assert row["grader_group"] in set("012345")
    assert row["cribriform"] != "not assessed"
    compared = json.loads((tmp_path / "compared/comparison.json").read_text())
    assert compared["samples"] == 12
    assert all("qwk" in run["differences"] for run in compared["runs"][1:])
