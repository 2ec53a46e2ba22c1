"""The check that tissue is like what a model learnt from."""

import numpy as np
import pytest
from made_slides import write_tiff
from scipy.spatial.distance import cdist

import acinus
from acinus.analysis.slide_grade import plan_bag
from acinus.models.familiarity import Familiarity, Spread
from acinus.slides.tissue import find_tissue
from acinus.training.familiarity import fit_spread, with_familiarity


def correlated(rng, tiles, width=24):
    mix = np.random.default_rng(0).normal(size=(5, width))
    return rng.normal(size=(tiles, 5)) @ mix + rng.normal(size=(tiles, width))


def test_distances_are_those_of_scikit_learns_probabilistic_pca(train_extra):
    from sklearn.decomposition import PCA

    rng = np.random.default_rng(1)
    tiles, others = correlated(rng, 4000), 3 * rng.normal(size=(50, 24))
    scale = tiles.std(axis=0) + 0.05 * tiles.std(axis=0).mean()
    pca = PCA(12).fit(tiles / scale)
    wanted = cdist(others / scale, [pca.mean_], "mahalanobis", VI=pca.get_precision())[:, 0]
    stored = Familiarity.of(Spread.of(tiles), "").model_dump_json()
    found = Familiarity.model_validate_json(stored).spread.distances(others)
    assert found == pytest.approx(wanted, rel=1e-3)


def test_about_one_tile_in_twenty_of_new_patients_is_unfamiliar():
    """Each patient's tiles are alike, so those of the fit would give far too tight a limit."""
    rng = np.random.default_rng(2)

    def patients(number):
        own = 2 * rng.normal(size=(number, 64)).repeat(20, axis=0)
        return own + correlated(rng, len(own), 64)

    spread = fit_spread(patients(100), np.arange(2000) // 20)
    assert 0.005 < (spread.distances(patients(300)) > 1).mean() < 0.08
    assert (spread.distances(1.6 * patients(30)) > 1).mean() > 0.9


@pytest.mark.parametrize("tiles", [2, 9])
def test_a_few_equal_tiles_of_one_patient_still_give_a_check(tiles):
    spread = fit_spread(np.ones((tiles, 6)), np.zeros(tiles, int))
    assert list(Familiarity.of(spread, "").spread.distances(np.outer([1, 2], [1] * 6)) > 1) == [
        0,
        1,
    ]


def test_the_piece_that_is_unlike_the_training_tissue_is_named_and_mapped(
    tmp_path, benign_slide, benign_pixels
):
    model = acinus.load_model("phantom").changed(cribriform=None)
    assert acinus.analyse(benign_slide, model).unfamiliar is None
    embedder = model.embedder(model.card.grader.features)
    with acinus.open_slide(benign_slide) as slide:
        windows = plan_bag(slide, find_tissue(slide), embedder.embedding)
        tiles = [
            own.pixels for _, own in slide.read_tiles(windows.corners, windows.size, windows.mpp)
        ]
    features = embedder(tiles, [None] * len(tiles))
    model = with_familiarity(model, "grader", features, ["one"] * len(tiles))
    assert "Unfamiliar" not in acinus.analyse(benign_slide, model).message

    pixels, rng = np.vstack([benign_pixels] * 2), np.random.default_rng(0)
    top = len(benign_pixels) + 600
    pixels[top - 100 :] = pixels[0, 0]
    blocks = np.array([(230, 150, 200), (120, 60, 150)])[rng.integers(2, size=(60, 150))]
    pixels[top : top + 720, 1000:2800] = blocks.repeat(12, axis=0).repeat(12, axis=1)
    found = acinus.analyse(write_tiff(tmp_path / "two.tiff", pixels), model)
    [short] = (piece.number for piece in found.pieces if piece.length_mm < 3)
    assert found.unfamiliar.pieces == (short,)
    assert found.unfamiliar.share == pytest.approx(1.8 / 5.8, abs=0.07)
    assert f"Unfamiliar tissue: piece {short} is unlike" in found.message
    rows = np.array(found.unfamiliar_map.cells)[:, 1] * found.unfamiliar_map.size_px
    assert (rows > top - 130).mean() > 0.85
