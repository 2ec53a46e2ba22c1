"""Several workers, and several devices, on one machine."""

import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import psutil
import pytest

import acinus as api
from acinus.batch import crew
from acinus.batch.crew import Work, on_this_machine, usual_workers
from acinus.datasets.feature_files import read_bag
from acinus.errors import ModelError, SlideError, UsageError

GPUS = ["cuda:0", "cuda:1", "cuda:2"]


def test_each_device_works_at_the_same_time_and_each_job_is_done_once():
    together, shown = threading.Barrier(3, timeout=30), []

    def do(job, seat, done):
        done(0.5)
        together.wait()
        if job == 4:
            raise SlideError("damaged")
        return seat.device

    def show(slides):
        assert threading.current_thread() is caller
        shown.append(slides)

    caller = threading.current_thread()
    found = list(on_this_machine(Work(do, "unused", "auto"), range(9), show, GPUS, 3))
    assert sorted(index for index, _ in found) == list(range(9))
    assert {dict(found)[job] for job in range(3)} == set(GPUS)
    assert isinstance(dict(found)[4], SlideError)
    assert (shown, shown[-1]) == (sorted(shown), 9)


@pytest.mark.parametrize(
    ("cores", "devices", "large", "expected"),
    [
        (2, ["cpu"], False, 1),
        (64, ["cpu"], False, 16),
        (64, ["cpu"], True, 1),
        (2, GPUS, False, 3),
        (128, GPUS, False, 12),
        (128, GPUS, True, 3),
    ],
)
def test_the_usual_workers_suit_the_machine(monkeypatch, cores, devices, large, expected):
    monkeypatch.setattr(crew, "CORES", cores)
    assert usual_workers(devices, large=large) == expected


def test_a_model_with_many_weights_is_large(monkeypatch):
    assert not api.load_model().is_large
    monkeypatch.setattr("acinus.models.folder.LARGE_BYTES", 10**6)
    assert api.load_model().is_large


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_only_the_cores_that_a_scheduler_gave_are_used():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from acinus.threads import CORES; assert CORES == 1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_workers_give_the_same_table_and_stop_when_called_off(tmp_path, cancer_slide, benign_slide):
    slides = [cancer_slide, tmp_path / "missing.svs", benign_slide]
    one, three = (api.grade(slides, tmp_path / str(n), "phantom", workers=n) for n in (1, 3))
    assert (three.rows, list(three)) == (one.rows, list(one))

    def call_off(stage, done, total):
        if stage == "Grading" and done:
            raise KeyboardInterrupt

    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        api.grade(slides[::2], tmp_path / "off", "phantom", workers=2, progress=call_off)
    assert set(psutil.Process().children()) <= before
    with pytest.raises(UsageError, match="1 or more"):
        api.grade(slides, tmp_path / "off", workers=0)


def test_a_model_that_is_replaced_during_a_batch_ends_it(tmp_path, cancer_slide):
    model = replace(api.load_model("phantom"), sha256="0" * 64)
    with pytest.raises(ModelError, match="that the batch began with"):
        api.grade(cancer_slide, tmp_path, model)


def test_embed_loads_the_encoder_once_on_each_gpu(tmp_path, monkeypatch, cancer_slide, train_extra):
    """The GPUs are pretended: each stands for the CPU."""
    import torch

    from acinus.nets import device

    threads, asked = torch.get_num_threads(), []
    slides = [shutil.copy(cancer_slide, tmp_path / f"{number}.tiff") for number in range(3)]
    [alone] = api.embed(slides[0], tmp_path / "alone", "phantom").slides
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "device_count", lambda: 3)
        assert device.devices_for("auto") == device.devices_for("cuda") == GPUS
        assert (device.devices_for("cuda:1"), device.devices_for("cpu")) == (["cuda:1"], ["cpu"])
        assert api.load_model("phantom", "torch").devices() == GPUS
    monkeypatch.setattr(device, "devices_for", lambda name: GPUS)
    monkeypatch.setattr(device, "choose_device", lambda n: asked.append(n) or torch.device("cpu"))
    for slide in api.embed(slides, tmp_path / "spread", "phantom").slides:
        assert np.allclose(*(read_bag(own.features).features for own in (slide, alone)), atol=1e-5)
    assert sorted(name for name in asked if name != "auto") == GPUS[1:]
    assert torch.get_num_threads() == threads
