"""Checkpoints, and two ranks on loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import pyg_gmembed as gm
from pyg_gmembed.embedding import _fit
from pyg_gmembed.embedding._training import Training


@pytest.mark.parametrize("stop", [7, 12, 43])
def test_a_resumed_run_ends_where_an_unbroken_one_does(town, tmp_path, monkeypatch, stop):
    options, advance, steps = {"num_landmarks": 8, "steps": 50}, Training.advance, []
    unbroken = gm.fit(town, **options)

    def interrupted(self):
        steps.append(self.step)
        if len(steps) == stop:
            raise KeyboardInterrupt
        advance(self)

    monkeypatch.setattr(_fit, "_CHECKPOINT_STEPS", 5)
    monkeypatch.setattr(Training, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gm.fit(town, checkpoint=tmp_path / "state", **options)
    resumed = gm.fit(town, checkpoint=tmp_path / "state", **options)
    assert steps[stop] == (stop - 1) // 5 * 5
    assert torch.equal(resumed.points.mean, unbroken.points.mean)
    assert torch.equal(resumed.losses, unbroken.losses)
    with pytest.raises(ValueError, match="differs in"):
        gm.fit(town, checkpoint=tmp_path / "state", seed=1, **options)


@pytest.fixture
def town_file(town, tmp_path):
    lines = (f"{u} {v}\n" for u, v in town.data.edge_index.T.tolist())
    (tmp_path / "town.txt").write_text("".join(lines))
    return tmp_path / "town.txt"


def on_loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    settings = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
    return os.environ | settings | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}


def test_two_ranks_under_torchrun_write_one_file_as_good_as_one_ranks(town_file, fitted, town):
    env, output = on_loopback(), town_file.with_suffix(".gmembed")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={env['MASTER_PORT']}"]
    command = ["-m", "pyg_gmembed", "fit", town_file, "-o", output, "--json"]
    command += ["--steps=400", "--num-landmarks=8"]
    done = subprocess.run([*torchrun, *command], env=env, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["pairs"] == "held out"
    two = gm.load(output).evaluate(gm.read_graph(town_file), "all")["mean_distortion"]
    assert two < 1.25 * fitted.evaluate(town, "all")["mean_distortion"]


def test_a_rank_that_dies_ends_the_other_with_an_error(town_file):
    code = """
import os, sys
import pyg_gmembed as gm

def loss(estimate, true):
    if os.environ["RANK"] == "1":
        os._exit(3)
    return (estimate - true).abs().mean()

gm.fit(gm.read_graph(sys.argv[1]), loss=loss)
"""
    env, command = on_loopback() | {"WORLD_SIZE": "2"}, [sys.executable, "-c", code, town_file]
    ranks = [subprocess.Popen(command, env=env | {"RANK": r}, stderr=subprocess.PIPE) for r in "01"]
    try:
        messages = [rank.communicate(timeout=200)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode != 0 for rank in ranks] == [True, True]
    assert b"Rank 0 lost another rank" in messages[0]
