"""Runs that are killed, stopped, or spread over two processes."""

import json
import multiprocessing
import runpy
import signal
import socket
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from twoviews.deep import tensor_files, train
from twoviews.deep.methods import NAMES

# One server imports the libraries once, and each job is a fork of it.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["twoviews.cli", "twoviews.jobs.train", "timm", "torch._dynamo", "torch.utils.tensorboard"]
)


def start(job, *arguments):
    script = str(Path(__file__).with_name("jobs.py"))
    process = CONTEXT.Process(target=runpy.run_path, args=(script, {"JOB": job, "ARGUMENTS": arguments}), daemon=True)
    process.start()
    return process


def statuses(*processes):
    for process in processes:
        process.join(240)
        process.kill()
    return [process.exitcode for process in processes]


def two_ranks():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(listener.getsockname()[1]), "WORLD_SIZE": "2"}
    return [shared | {"RANK": str(rank)} for rank in range(2)]


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("number", "status", "saved", "settings"),
    [
        (signal.SIGKILL, -9, 6, {"method": "dino", "inject": "fog:1", "corruption": "shot_noise:2"}),
        (signal.SIGKILL, -9, 6, {"method": "byol", "optimizer": "lars"}),
        (signal.SIGTERM, 143, 8, {"method": "mae", "optimizer": "adamw"}),
        (signal.SIGINT, 130, 8, {"method": "simclr", "optimizer": "sgd"}),
    ],
)
def test_a_run_that_is_ended_resumes_bit_for_bit(photos, tmp_path, one_thread, number, status, saved, settings):
    settings |= {"steps": 12, "batch_size": 10}  # four steps an epoch
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    ended, whole = tmp_path / "ended", tmp_path / "whole"
    job = start("signalled", number, 7, ["train", str(photos), "--out", str(ended), "--device", "cpu", *flags])
    train(photos, whole, device="cpu", **settings)
    assert statuses(job) == [status]
    assert tensor_files.read(ended / "checkpoint.safetensors")[1]["step"] == saved
    assert not (ended / "summary.json").exists()

    notes = []
    train(photos, ended, device="cpu", note=notes.append, **settings)
    assert notes[0].startswith("Resuming")
    for name in ("model.safetensors", "checkpoint.safetensors"):
        torch.testing.assert_close(load_file(ended / name), load_file(whole / name), rtol=0, atol=0)
    curves = [pd.read_csv(folder / "metrics.csv").drop(columns="seconds") for folder in (ended, whole)]
    pd.testing.assert_frame_equal(*curves)


def test_two_ranks_have_the_loss_and_gradients_of_one(photos, tmp_path):
    cases = [{"method": method, "batch_size": 8, "precision": "float32"} for method in NAMES]
    cases.append(cases[0] | {"inject": "gaussian_noise:2", "views": 2})
    ranks = [start("gradients", environment, photos, cases, tmp_path / "two") for environment in two_ranks()]
    assert statuses(*ranks, start("gradients", {}, photos, cases, tmp_path / "one")) == [0, 0, 0]
    for one, two in zip(torch.load(tmp_path / "one"), torch.load(tmp_path / "two"), strict=True):
        assert len(one) > 10
        torch.testing.assert_close(two, one, rtol=1e-5, atol=1e-6)


def test_two_ranks_finish_one_run(photos, tmp_path):
    arguments = ["train", str(photos), "--out", str(tmp_path / "run"), "--epochs", "1", "--device", "cpu"]
    assert statuses(*(start("command", environment, arguments) for environment in two_ranks())) == [0, 0]
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["processes"], summary["batch_size"], summary["steps"]) == (2, 48, 1)
