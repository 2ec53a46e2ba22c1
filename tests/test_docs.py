import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from acinus.training.recipe import GraderRecipe, TileRecipe

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_python_examples_run(tmp_path, monkeypatch, cancer_slide, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(cancer_slide, "biopsy.svs")
    for page in ("README.md", "docs/python.md"):
        exec("\n".join(blocks(page, "python")), {})
    assert (tmp_path / "one-slide/overlay.jpg").exists()
    assert "4+4 1.5" in capsys.readouterr().out


@pytest.mark.parametrize(("page", "kind"), [("recipes", TileRecipe), ("grader", GraderRecipe)])
def test_the_documented_recipe_is_the_defaults(page, kind):
    [recipe] = blocks(f"docs/{page}.md", "toml")
    assert kind(**tomllib.loads(recipe)) == kind()


def test_every_reason_for_review_is_documented():
    source = (ROOT / "src/acinus/analysis/review.py").read_text("utf-8")
    codes = re.findall(r'yield \(?\s*"(\w+)"', source)
    manual = (ROOT / "docs/grading.md").read_text("utf-8")
    assert len(codes) > 10
    assert [code for code in codes if f"`{code}`" not in manual] == []


def test_every_route_of_the_api_is_documented(shared_app):
    paths = shared_app[1].get("/api/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path[4:]}" for path, own in paths.items() for method in own}
    manual = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"`([A-Z]+ /\S+)`", manual)) == routes


@pytest.mark.parametrize("database", [None])
def test_the_api_example_runs(lab, start, tmp_path, cancer_slide):
    shutil.copy(cancer_slide, tmp_path / "biopsy.svs")
    server = start("serve", "--data", "data", "--port", 0, "--no-worker")
    env = os.environ | {"ACINUS": server.address, "TOKEN": lab.tokens["technician"]}
    subprocess.run(["bash", "-ec", *blocks("docs/api.md", "sh")], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "draft.pdf").read_bytes().startswith(b"%PDF")
    assert lab.reader.get("/cases/1")["record_number"] == "00123"
