"""Checkpoints, and two ranks on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import all_pairs

import pyg_gmembed as gm
from pyg_gmembed.embedding import _checkpoint
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed
from pyg_gmembed.training import Training

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    ("space", "stop"),
    [(Mixture(5), 7), (Mixture(5), 17), (Mixture(5), 43), (Normed(4), 12), (Hyperbolic(3), 32)],
)
def test_a_resumed_run_ends_where_an_unbroken_one_does(town, tmp_path, monkeypatch, space, stop):
    options = {"space": space, "num_landmarks": 8, "steps": 55}  # an encoder takes 15 of them
    advance, steps = Training.advance, []
    unbroken = gm.fit(town, **options)

    def interrupted(self):
        steps.append(self.step)
        if len(steps) == stop:
            raise KeyboardInterrupt
        advance(self)

    monkeypatch.setattr(_checkpoint, "_PERIOD", 5)
    monkeypatch.setattr(Training, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gm.fit(town, checkpoint=tmp_path / "state", **options)
    resumed = gm.fit(town, checkpoint=tmp_path / "state", **options)
    assert steps[stop] == (stop - 1) // 5 * 5
    assert torch.equal(resumed._contents.raw, unbroken._contents.raw)
    assert torch.equal(resumed.losses, unbroken.losses)
    with pytest.raises(ValueError, match="differs in"):
        gm.fit(town, checkpoint=tmp_path / "state", seed=1, **options)


def finish(name, tmp_path, **options):
    """Go on from a checkpoint of a release. Never regenerate those files."""
    if not (tmp_path / name).exists():
        shutil.copy(RELEASED / name, tmp_path)
    encoder = LandmarkEncoder(4, Mixture(2), hidden_channels=8, num_layers=1)
    options = {"encoder": encoder, "steps": 100, "checkpoint": tmp_path / name} | options
    return gm.fit(gm.read_graph(RELEASED / "graph.csv"), **options)


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.state")), ids=lambda file: file.stem)
def test_checkpoints_of_every_release_go_on_from_their_points(file, tmp_path, monkeypatch):
    expected = json.loads(file.with_suffix(".json").read_text())
    advance, first = Training.advance, []

    def spy(self):
        if not first:
            stage = self.stages[self._locate(self.step - 1)[0]]
            decoder = stage.objective.decoder
            points = decoder.space.project(stage.points.raw())
            first.extend([self.step, decoder(points, all_pairs(7))])
        advance(self)

    monkeypatch.setattr(Training, "advance", spy)
    monkeypatch.setattr(_checkpoint, "_PERIOD", 30)
    finished, step = finish(file.name, tmp_path), expected["step"]
    assert first[0] == step
    torch.testing.assert_close(first[1], torch.tensor(expected["estimate"]), rtol=1e-3, atol=1e-2)
    assert finished.losses[:step].tolist() == pytest.approx(expected["losses"], rel=1e-4)
    assert len(finished.losses) == 100 and finished.losses[-1] < min(0.02, finished.losses[step])

    # By now the file is one of this version, from step 90.
    assert torch.equal(finish(file.name, tmp_path).points.mean, finished.points.mean)


def test_there_is_a_released_checkpoint_of_this_version():
    assert list(RELEASED.glob(f"v{_checkpoint.VERSION}-*.state"))


@pytest.mark.parametrize(
    "change", [{"steps": 99}, {"near": 0.3}, {"lr_scale": 2.0}, {"refine": False}]
)
@pytest.mark.parametrize("name", ["v1-refining.state", "v2-refining.state"])
def test_a_checkpoint_of_other_settings_is_refused_and_left_alone(name, change, tmp_path):
    with pytest.raises(ValueError, match=f"differs in {next(iter(change))}[.]"):
        finish(name, tmp_path, **change)
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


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
