import re
import shutil
import tomllib
from pathlib import Path

from acinus.training.recipe import TileRecipe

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


def test_the_documented_recipe_is_the_defaults():
    [recipe] = blocks("docs/recipes.md", "toml")
    assert TileRecipe(**tomllib.loads(recipe)) == TileRecipe()


def test_every_reason_for_review_is_documented():
    source = (ROOT / "src/acinus/analysis/review.py").read_text("utf-8")
    codes = re.findall(r'yield \(?\s*"(\w+)"', source)
    manual = (ROOT / "docs/grading.md").read_text("utf-8")
    assert len(codes) > 10
    assert [code for code in codes if f"`{code}`" not in manual] == []
