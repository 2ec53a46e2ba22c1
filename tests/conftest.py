import gc
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pydicom
import pytest
from hypothesis import settings
from made_slides import write_dicom_series
from pydicom.uid import generate_uid

from acinus.datasets.phantom.cohort import write_slide_set, write_tile_set
from acinus.datasets.phantom.geometry import Core, Phantom, Stretch
from acinus.datasets.phantom.slides import write_phantom
from acinus.slides.slide import open_slide

pytest_plugins = ["lab"]
gc.set_threshold(50_000)  # with PyTorch loaded, the usual collections take a tenth of a second each
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def require(present, what):
    """A newcomer's machine may lack it; CI may not."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ACINUS_TEST_DATA")
    require(folder and Path(folder).is_dir(), "ACINUS_TEST_DATA, the folder of real samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def train_extra():
    require(find_spec("torch"), "the train extra")


@pytest.fixture(scope="session")
def mosaics(data, tmp_path_factory):
    """Real test-fold tiles laid out as cores: benign, 3+3 and 3+4."""
    folder = tmp_path_factory.mktemp("mosaics")
    tool = [sys.executable, data.parent / "tools/mosaic.py", data / "panda-tiles/tiles.csv", folder]
    subprocess.run([*tool, "--count", "3", "--folds", "2", "--seed", "5"], check=True)
    return folder


@pytest.fixture(scope="session")
def cancer_slide(tmp_path_factory):
    """3 mm of core at 1 µm/px, with 1.2 mm of 3+4."""
    tumour = [Stretch(1.0, 1.8, "gleason3"), Stretch(1.8, 2.2, "gleason4")]
    phantom = Phantom([Core(3, tumour=tumour, slant=10)], seed=11)
    return write_phantom(phantom, tmp_path_factory.mktemp("slides") / "cancer.tiff")


@pytest.fixture(scope="session")
def benign_slide(tmp_path_factory):
    """4 mm of level core at 1 µm/px, about x from 975 to 4975 and y from 600 to 1350."""
    return write_phantom(Phantom([Core(4)], 12), tmp_path_factory.mktemp("slides") / "benign.tiff")


def _pixels(path):
    with open_slide(path) as slide:
        pixels = slide.read(0, 0, slide.width, slide.height)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def cancer_pixels(cancer_slide):
    return _pixels(cancer_slide)


@pytest.fixture(scope="session")
def benign_pixels(benign_slide):
    return _pixels(benign_slide)


@pytest.fixture(scope="session")
def dicom_slide(tmp_path_factory, cancer_pixels):
    """`cancer_slide` as a series. Its rows run against the slide's Y axis, from (20, 40) mm."""
    folder = write_dicom_series(tmp_path_factory.mktemp("series"), cancer_pixels)
    study, frame = generate_uid(), generate_uid()
    for file in folder.iterdir():
        image, corner = pydicom.dcmread(file), pydicom.Dataset()
        corner.XOffsetInSlideCoordinateSystem, corner.YOffsetInSlideCoordinateSystem = 20, 40
        image.TotalPixelMatrixOriginSequence = [corner]
        image.ImageOrientationSlide = [0, -1, 0, -1, 0, 0]
        image.StudyInstanceUID, image.FrameOfReferenceUID, image.Modality = study, frame, "SM"
        image.SpecificCharacterSet, image.PatientName = "ISO_IR 192", "Tëst^Patient"
        image.save_as(file)
    return folder


@pytest.fixture
def dicom_extra():
    require(find_spec("highdicom"), "the dicom extra")


@pytest.fixture(scope="session")
def tile_set(tmp_path_factory):
    return write_tile_set(tmp_path_factory.mktemp("tiles"), range(12), per_slide=20)


@pytest.fixture(scope="session")
def unseen_phantoms(tmp_path_factory):
    """Graded and outlined, from seeds that no shipped model has met."""
    return write_slide_set(tmp_path_factory.mktemp("unseen"), range(7000, 7008))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    require(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def acinus(tmp_path):
    """Run the real command in the test's folder."""

    def run(*arguments, env=(), input=""):
        done = subprocess.run(
            [sys.executable, "-m", "acinus", *map(str, arguments)],
            cwd=tmp_path,
            input=input,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONUTF8": "1", **dict(env)},
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
