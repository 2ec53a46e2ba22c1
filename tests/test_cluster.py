"""`--ray`, on a real Ray cluster of this machine."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from conftest import require
from made_slides import read_csv

import acinus as api
from acinus.batch.cluster import _Hand, places_in
from acinus.batch.crew import Work
from acinus.errors import UsageError
from acinus.result_files import OUTPUT_FILES

POISON = (
    "import os, sys\n"
    "sys.addaudithook(lambda event, args: event == 'open' and 'poison.tiff' in str(args[0]) "
    "and sys.orig_argv[-1].startswith('acinus.') and os.abort())"
)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Its address, and its head's process. Its workers crash on a slide named poison."""
    require(find_spec("ray") and sys.platform == "linux", "the ray extra, on Linux")
    (home := tmp_path / "home").mkdir()
    (home / "sitecustomize.py").write_text(POISON)
    # Without this file Ray asks the clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("PYTHONPATH", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # this machine's loopback alone
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # for its sockets' names
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--port=0"]
        start += ["--num-cpus=2", "--num-gpus=0", f"--object-store-memory={2**27}"]
        start += ["--disable-usage-stats", "--include-dashboard=false", f"--temp-dir={short}"]
        env = os.environ | {"HOME": str(home)}
        with subprocess.Popen(start, cwd=home, env=env, stdout=subprocess.DEVNULL) as head:
            try:
                written = Path(short, "ray_current_cluster")
                wait_for(lambda: written.exists() and written.read_text(), head)
                yield written.read_text(), psutil.Process(head.pid)
            finally:
                for process in [*psutil.Process(head.pid).children(recursive=True), head]:
                    with suppress(psutil.Error):
                        process.kill()


def wait_for(find, process):
    deadline = time.monotonic() + 180
    while not (found := find()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def run_and_kill_a_worker(cluster, finished, *arguments):
    """Once a slide is done, kill a worker that is in the middle of another."""
    address, head = cluster

    def at_work():
        for process in head.children(recursive=True):
            with suppress(psutil.Error):
                if any(file.path.endswith(".tiff") for file in process.open_files()):
                    return process.parent()

    line = [sys.executable, "-m", "acinus", *arguments, "--ray", address]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as command:
        wait_for(lambda: list(Path().glob(finished)), command)
        worker = wait_for(at_work, command)
        assert worker.cmdline()[0].startswith("ray::")
        worker.send_signal(signal.SIGKILL)
    return command.returncode


def test_with_a_worker_killed_midway_the_results_equal_one_processs(
    cluster, tmp_path, monkeypatch, cancer_slide, benign_slide, train_extra
):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number in range(6):
        shutil.copy((cancer_slide, benign_slide)[number % 2], f"in/{number}.tiff")
    Path("in/cut.tiff").write_bytes(cancer_slide.read_bytes()[:9000])
    shutil.copy(benign_slide, "in/poison.tiff")

    graded = "grade", "in", "--out", "spread", "--model", "phantom", "--workers", "2"
    assert run_and_kill_a_worker(cluster, "spread/*/.receipt.json", *graded) == 1
    alone = api.grade("in", "alone", "phantom", workers=1)
    assert [row["status"] for row in alone.rows] == ["graded"] * 6 + ["failed"] * 2
    assert "crashed" in alone.rows[-1]["message"]
    assert read_csv(Path("spread/results.csv")) == read_csv(Path("alone/results.csv"))
    for row in alone.rows[:6]:
        for name in OUTPUT_FILES:
            one, other = (Path(out, row["folder"], name) for out in ("alone", "spread"))
            assert one.read_bytes() == other.read_bytes()
    assert api.grade("in", "spread", "phantom").reused == 6

    Path("in/poison.tiff").unlink()
    embedded = "embed", "in", "--encoder", "phantom", "--out", "spread"
    assert run_and_kill_a_worker(cluster, "spread/*.h5", *embedded) == 1
    assert len(api.embed("in", "alone", "phantom", workers=1).failures) == 1
    assert read_csv(Path("spread/bags.csv")) == read_csv(Path("alone/bags.csv"))
    for number in range(6):
        with h5py.File(f"alone/{number}.h5") as one, h5py.File(f"spread/{number}.h5") as other:
            assert dict(one.attrs) == dict(other.attrs)
            assert np.array_equal(one["coords"], other["coords"])
            assert np.allclose(one["features"], other["features"], rtol=0, atol=1e-5)
    assert not list(Path("spread").glob(".ray-*"))


def test_a_wrong_address_is_refused_and_earlier_results_stay(tmp_path, cancer_slide):
    require(find_spec("ray"), "the ray extra")
    (tmp_path / "results.csv").write_text(earlier := "path,status,gleason_score\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match=r"No Ray cluster answers at .*refused"):
            api.grade(cancer_slide, tmp_path, ray=f"127.0.0.1:{closed.getsockname()[1]}")
    for address in ("", "local", "localhost", "ray://localhost:10001", "localhost:99999", "[:1"):
        with pytest.raises(UsageError, match="HOST:PORT"):
            api.grade(cancer_slide, tmp_path, ray=address)
    assert (tmp_path / "results.csv").read_text() == earlier


def test_a_node_with_its_own_disk_or_another_version_is_refused(tmp_path):
    work = Work(print, "module", "cpu")
    unseen = _Hand().begin(work, 1, 0, str(tmp_path / "token"), api.__version__)
    assert f"does not share the folder {tmp_path}" in str(unseen)
    assert "and not 0.0.1" in str(_Hand().begin(work, 1, 0, str(tmp_path), "0.0.1"))


HEAD, SMALL, LARGE, WITH_GPUS = {}, {"CPU": 2.0}, {"CPU": 32.0}, {"CPU": 32.0, "GPU": 4.0}


@pytest.mark.parametrize(
    ("nodes", "device", "large", "asked", "expected"),
    [
        ([HEAD, LARGE, LARGE], "cpu", False, None, (16, 4, 0)),
        ([HEAD, LARGE, LARGE], "auto", True, None, (4, 16, 0)),
        ([SMALL, LARGE], "cpu", False, None, (17, 2, 0)),
        ([LARGE], "cpu", False, 3, (3, 4, 0)),
        ([LARGE], "cpu", False, 100, (32, 1, 0)),
        ([SMALL, WITH_GPUS, WITH_GPUS], "auto", True, None, (8, 8, 1)),
        ([WITH_GPUS], "cuda", True, 12, (12, 2, 0.3333)),
        ([WITH_GPUS], "cpu", False, None, (8, 4, 0)),
        ([LARGE], "cuda", True, None, (0, 1, 1)),
        ([HEAD], "auto", False, None, (0, 1, 0)),
    ],
)
def test_workers_fill_the_nodes(nodes, device, large, asked, expected):
    assert places_in(nodes, Work(print, "module", device, large), asked) == expected
