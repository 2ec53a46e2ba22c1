import json
import shutil

import numpy as np
import pytest
from made_slides import read_csv
from PIL import Image

import acinus as api
from acinus.errors import ModelError, UsageError
from acinus.models.folder import SHIPPED


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "phantom-tiles", tmp_path / "model")


def edit_card(folder, change):
    card = json.loads((folder / "model.json").read_text())
    change(card)
    (folder / "model.json").write_text(json.dumps(card))


CHECK = {"fitted_on": "two zeros", "width": 1, "rows": "AAAAAAAAAAA="}


def test_shipped_models_are_small_and_hold_no_paths():
    files = [path for path in SHIPPED.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 30e6
    assert not any(b"site-packages" in path.read_bytes() for path in files)
    assert not api.load_model().card.about.synthetic


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda card: card.update(format_version=99), "upgrade Acinus"),
        (lambda card: card.update(patterns=None), "no pattern part"),
        (lambda card: card["patterns"].update(weights_sha256="0"), "missing or damaged"),
        (lambda card: card["patterns"].update(classes=["cat", "dog"]), "cannot grade prostate"),
        (lambda card: card["patterns"]["classes"].pop(), "one probability for each class"),
        (lambda card: card["patterns"]["network"].update(window_px=96), "does not fit its card"),
        (lambda card: card["patterns"]["network"].update(stride_px=96), "would skip tissue"),
        (lambda card: card["about"].update(name="\ud800"), "about.name"),
        (lambda card: card["patterns"]["network"].update(backbone="hf-hub:a/b"), "backbone"),
        (lambda card: card["patterns"]["minimum_focus"].update(area_mm2=0.2), "area_mm2"),
        (lambda card: card["patterns"].update(temperature=0), "temperature"),
        (lambda card: card["patterns"].update(familiarity=CHECK | {"width": 3}), "familiarity"),
        (lambda card: card["patterns"].update(familiarity=CHECK), "does not give its textures"),
    ],
)
def test_a_wrong_model_stops_the_batch_with_its_cause(
    tmp_path, folder, cancer_slide, change, message
):
    edit_card(folder, change)
    with pytest.raises(ModelError, match=message):
        api.grade(cancer_slide, tmp_path / "r", folder)


@pytest.mark.parametrize("name", ["phantom", "starter"])
def test_both_runners_read_one_file_and_agree(train_extra, cancer_slide, name):
    onnx, torch = (api.analyse(cancer_slide, api.load_model(name, r)) for r in ("onnx", "torch"))
    assert np.allclose(onnx.cells.scored, torch.cells.scored, atol=2e-3)
    assert onnx.gleason_score == torch.gleason_score


def test_model_show_prints_limits_licence_and_figures(acinus):
    shown = acinus("model", "show").stdout
    for text in ("starter", "CC BY-NC-SA", "cancer AUC", "PANDA", "not assessed", "Limits"):
        assert text in shown
    for text in ("Familiarity", "benign case of 12", "acinus evaluate starter", "--from starter"):
        assert text in " ".join(shown.split())
    assert "SYNTHETIC" in acinus("model", "show", "phantom").stdout


def test_predict_keeps_the_manifests_order_and_spelling(acinus, tmp_path, tile_set):
    assert acinus("predict", tile_set, "--out", "p.csv", "--model", "phantom").returncode == 0
    rows, truth = read_csv(tmp_path / "p.csv"), read_csv(tile_set)
    columns = ["p_benign", "p_gleason3", "p_gleason4", "p_gleason5"]
    assert list(rows[0]) == ["path", "prediction", *columns]
    assert [row["path"] for row in rows] == [row["path"] for row in truth]
    assert np.allclose([sum(float(row[name]) for name in columns) for row in rows], 1)
    assert np.mean([a["prediction"] == b["label"] for a, b in zip(rows, truth, strict=True)]) > 0.9


def test_predict_rescales_takes_any_size_and_survives_a_bad_image(acinus, tmp_path, cancer_pixels):
    glands = Image.fromarray(cancer_pixels[1000:1440, 2130:2570])
    glands.save(tmp_path / "1.png")
    glands.resize((1760, 1760)).save(tmp_path / "fine.tif")
    glands.reduce(2).convert("RGBA").save(tmp_path / "coarse.png")
    glands.crop((0, 0, 300, 100)).save(tmp_path / "thin.jpg")
    glands.crop((0, 0, 1, 1)).save(tmp_path / "dot.png")
    lines = [
        "path,mpp",
        "1.png,",
        "fine.tif,0.25",
        "coarse.png,2",
        "thin.jpg,",
        "no.png,",
        "dot.png,",
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert "--mpp" in acinus("predict", "t.csv", "--out", "p.csv").stderr
    done = acinus("predict", "t.csv", "--out", "p.csv", "--model", "phantom", "--mpp", 1)
    assert (done.returncode, "row 6: The file does not exist" in done.stderr) == (1, True)
    called = [row["prediction"] for row in read_csv(tmp_path / "p.csv")]
    assert called[:5] == ["gleason3"] * 4 + [""]
    assert called[5]


def test_predict_overwrites_only_its_own_results(tmp_path, tile_set):
    (tmp_path / "theirs.csv").write_text("path,prediction,p_benign,note\n")
    for out in (tile_set, tmp_path / "theirs.csv"):
        with pytest.raises(UsageError, match="not an earlier result"):
            api.predict(tile_set, "phantom", out=out)
    for _ in range(2):
        api.predict(tile_set, "phantom", out=tmp_path / "ours.csv")
