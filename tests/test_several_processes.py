"""Two real CPU processes under torchrun."""

import json
import subprocess
import sys
from pathlib import Path

import made_sets
import numpy as np
import pytest
from made_slides import read_csv
from test_pretrained_encoders import TINY as ANY_TINY

import acinus as api
from acinus.errors import UsageError

pytestmark = pytest.mark.usefixtures("train_extra")
TINY = {name: value for name, value in ANY_TINY.items() if name != "network.depth"}
GRADER = {"aggregator.width": 8, "aggregator.attention_width": 4, "schedule.batch_size": 4}
GRADER |= {"schedule.mixed_precision": False}


def torchrun(folder, *words):
    start = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    start += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    options = {"cwd": folder, "capture_output": True, "encoding": "utf-8", "timeout": 300}
    return subprocess.run([*start, *map(str, words)], **options)


def test_two_processes_stay_identical_and_a_killed_run_resumes(tmp_path, tile_set):
    from safetensors.numpy import load_file

    bags = [str(made_sets.write_cohort(tmp_path / "f", 30)), str(tmp_path / "f")]
    grader = {"epochs": 2, "seeds": 1, "aggregator": "abmil", "split": "2-fold", "settings": GRADER}
    dino = "train_dino", str(tile_set), {"epochs": 2, "backbone": "test_resnet", "settings": TINY}
    jobs = {"grader": ("train_grader", bags, grader), "whole": dino, "killed": dino}
    done = torchrun(tmp_path, Path(__file__).with_name("two_processes.py"), json.dumps(jobs))
    assert "SIGKILL" in done.stderr, done.stderr
    assert not (tmp_path / "killed/model.json").exists()

    # After every step the weights, the centre and all statistics are the same, from other tiles.
    first, second = (np.loadtxt(tmp_path / f"steps-{rank}.log", str) for rank in (0, 1))
    assert set(first[:, 0]) == set(jobs)
    assert (first[:, 2] == second[:, 2]).all()
    assert (first[:, 1] != second[:, 1]).all()

    settings = [f"--set={name}={json.dumps(value)}" for name, value in TINY.items()]
    settings += ["--backbone", "test_resnet"]
    words = "train", "dino", tile_set, "--out", "killed", "--epochs", 2, "--device", "cpu"
    done = torchrun(tmp_path, "-m", "acinus", *words, *settings)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The report is") == done.stderr.count("2 batches of 16") == 1
    whole, resumed = (
        load_file(tmp_path / n / "checkpoint.safetensors") for n in ("whole", "killed")
    )
    assert whole["network/centre"].any()
    assert all(np.array_equal(own, resumed[name]) for name, own in whole.items())
    assert read_csv(tmp_path / "whole/history.csv") == read_csv(tmp_path / "killed/history.csv")
    with pytest.raises(UsageError, match="batches a step was 2, and is now 1"):
        api.train_dino(tile_set, tmp_path / "killed", **dino[2])

    # One process that accumulates two batches does the same sums.
    grader["settings"] = GRADER | {"schedule.accumulation": 2}
    api.train_grader(bags, tmp_path / "alone", **grader)
    alone, shared = (
        load_file(tmp_path / n / "checkpoint.safetensors") for n in ("alone", "grader")
    )
    assert all(np.allclose(own, shared[name], atol=1e-4) for name, own in alone.items())
    assert api.Evaluation.load(tmp_path / "grader").samples == 30


def test_torchrun_takes_no_option_of_train_for_its_own():
    """Its parser refuses a word that is the start of several of its options, wherever it stands."""
    import typer
    from torch.distributed.run import get_args_parser

    from acinus.cli.train import app

    commands = typer.main.get_command(app).commands.values()
    words = [word for own in commands for option in own.params for word in option.opts]
    assert "--knn" in words
    assert get_args_parser().parse_args(["-m", "acinus", *words]).training_script_args == words
