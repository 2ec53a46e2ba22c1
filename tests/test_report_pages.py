"""The pages, in real Chromium."""

import shutil

import numpy as np
import pytest
from made_data import noise, scored, table

import acinus as api
from acinus.evaluation.report.gallery import worst_rows

HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}'


@pytest.fixture
def show(browser, tmp_path):
    """Open a page away from its folder, and fail on any request or error."""
    page, trouble = browser.new_page(), []
    page.on("request", lambda asked: asked.url.endswith("alone.html") or trouble.append(asked.url))
    page.on("console", lambda message: trouble.append(message.text))

    def visit(file):
        page.goto(shutil.copy(file, tmp_path / "alone.html").as_uri())
        return page

    yield visit
    page.close()
    assert trouble == []


@pytest.fixture
def predictions(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(120):
        noise(tmp_path / f"{number}.png")
        found = rng.dirichlet(1 + 2 * np.eye(3)[number % 3])
        ids = {"patient": number // 6, "centre": [HOSTILE, "Uppsala"][number // 60]}
        rows.append({"path": f"{number}.png", "label": ["NC", "G3", "G4"][number % 3], **ids})
        rows[-1] |= dict(zip(("p_benign", "p_gleason3", "p_gleason4"), found.tolist(), strict=True))
    return table(tmp_path / "p.csv", rows)


def test_the_report_is_whole_by_itself_and_shows_the_figures(show, tmp_path, predictions):
    found = api.evaluate(predictions, out=tmp_path / "e")
    page = show(tmp_path / "e/report.html")
    qwk = found.metrics["qwk"]
    assert f"{qwk.value:.3f} ({qwk.low:.3f} to {qwk.high:.3f})" in page.inner_text("body")
    charts = page.locator("svg[role=img]").evaluate_all("all => all.map(s => s.ariaLabel)")
    assert charts == ["ROC", "Precision and recall", "Calibration"]
    cells = page.locator(".confusion td").evaluate_all("all => all.map(c => +c.firstChild.data)")
    assert cells == np.ravel(found.confusion).tolist()
    widths = page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)")
    assert widths == [40] * 24
    assert page.get_by_role("columnheader", name=HOSTILE).count() == 1
    assert str(tmp_path) not in page.content()
    assert "too narrow" not in page.content()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_drawn_roc_curve_has_the_stated_area(show, tmp_path, predictions):
    found = api.evaluate(predictions, out=tmp_path / "e")
    line = show(tmp_path / "e/report.html").locator("svg[aria-label=ROC] polyline").last
    x, y = np.array(line.evaluate("l => [...l.points].map(p => [p.x, p.y])")).T / 300
    assert np.trapezoid(1 - y, x) == pytest.approx(found.metrics["cancer_auc"].value, abs=0.003)


def test_the_comparison_page(show, tmp_path, predictions):
    other = shutil.copy(predictions, tmp_path / "<b>other.csv")
    api.compare([predictions, other], tmp_path / "c")
    page = show(tmp_path / "c/comparison.html")
    assert page.locator("h2").first.inner_text() == "<b>other.csv"
    assert "+0.000 (+0.000 to +0.000), p = 1.000" in page.inner_text("table")


def test_the_gallery_starts_with_the_worst_and_no_slide_fills_it():
    truth = [3] * 50 + [1] * 20
    sure = np.linspace(0.6, 0.9, 70)[:, None]
    found = sure * np.eye(4)[0] + (1 - sure) * np.eye(4)[truth]
    rows = worst_rows(scored(truth, probabilities=found, groups=[0] * 50 + list(range(1, 21))))
    assert rows == [49, 48, 47, *range(69, 49, -1)]
