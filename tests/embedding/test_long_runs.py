"""Checkpoints, and two ranks on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
import torch
from helpers import all_pairs, path

import pyg_gmembed as gm
from pyg_gmembed.embedding import _checkpoint
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed
from pyg_gmembed.training import Training

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize(
    ("options", "stop"),
    [
        *[({"space": Mixture(5)}, stop) for stop in (7, 17, 43)],
        ({"space": Normed(4)}, 12),
        ({"space": Hyperbolic(3)}, 32),
        ({"space": Normed(4), "objective": "worst"}, 32),
        ({"space": Normed(4), "pairs": [[0, 5], [90, 170]]}, 12),
    ],
)
def test_a_resumed_run_ends_where_an_unbroken_one_does(town, tmp_path, monkeypatch, options, stop):
    options = options | {"num_landmarks": 8, "steps": 55}  # an encoder takes 15 of them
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
    for parameter in encoder.parameters():  # the same with any version of torch
        parameter.detach().view(-1).copy_(torch.arange(parameter.numel()) * 7 % 11 - 5).div_(16)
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
    options, step = expected.get("options", {}), expected["step"]
    finished = finish(file.name, tmp_path, **options)
    assert first[0] == step
    torch.testing.assert_close(first[1], torch.tensor(expected["estimate"]), rtol=1e-3, atol=1e-2)
    assert finished.losses[:step].tolist() == pytest.approx(expected["losses"], rel=1e-4)
    enough = {"mean": 0.02, "worst": 0.03}[options.get("objective", "mean")]  # different losses
    assert len(finished.losses) == 100 and finished.losses[-1] < min(enough, finished.losses[step])

    # By now the file is one of this version, from step 90.
    assert torch.equal(finish(file.name, tmp_path, **options).points.mean, finished.points.mean)


def test_there_is_a_released_checkpoint_of_this_version():
    assert list(RELEASED.glob(f"v{_checkpoint.VERSION}-*.state"))


@pytest.mark.parametrize(
    "change",
    [{"steps": 99}, {"near": 0.3}, {"lr_scale": 2.0}, {"refine": False}, {"pairs": [[0], [1]]}],
)
@pytest.mark.parametrize("name", ["v1-refining.state", "v2-refining.state"])
def test_a_checkpoint_of_other_settings_is_refused_and_left_alone(name, change, tmp_path):
    with pytest.raises(ValueError, match=f"differs in {next(iter(change))}[.]"):
        finish(name, tmp_path, **change)
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


def test_a_checkpoint_knows_a_loss_by_its_values_and_an_encoder_by_its_weights(tmp_path):
    def run(power, encoder):
        def loss(estimate, true):
            return (estimate - true).abs().pow(power).mean()

        return gm.fit(path(6), loss=loss, encoder=encoder, steps=200, checkpoint=tmp_path / "state")

    encoder, other = (LandmarkEncoder(3, Normed(2), 8, 1) for _ in range(2))
    assert torch.equal(run(1, encoder).points, run(1, encoder).points)
    with pytest.raises(ValueError, match=r"differs in loss_values\."):
        run(2, encoder)
    with pytest.raises(ValueError, match=r"differs in initial_weights\."):
        run(1, other)


@pytest.fixture
def tree_file(tmp_path):
    """Its error is set by the space. A grid's is so small that chance changes it by half."""
    nx.write_edgelist(nx.random_labeled_tree(180, seed=0), tmp_path / "tree.txt", data=False)
    return tmp_path / "tree.txt"


def on_loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    settings = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
    return os.environ | settings | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}


def test_two_ranks_under_torchrun_write_one_file_as_good_as_one_ranks(tree_file):
    env, output = on_loopback(), tree_file.with_suffix(".gmembed")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={env['MASTER_PORT']}"]
    command = ["-m", "pyg_gmembed", "fit", tree_file, "-o", output, "--json"]
    command += ["--steps=400", "--num-landmarks=8"]
    done = subprocess.run([*torchrun, *command], env=env, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["pairs"] == "held out"
    tree = gm.read_graph(tree_file)
    one = gm.fit(tree, steps=400, num_landmarks=8).evaluate(tree, "all")
    two = gm.load(output).evaluate(tree, "all")
    assert two["mean_distortion"] < 1.25 * one["mean_distortion"]


def on_two_ranks(code, *arguments):
    """Each rank's exit status, stdout and stderr."""
    env, command = on_loopback() | {"WORLD_SIZE": "2"}, [sys.executable, "-c", code, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen(command, env=env | {"RANK": rank}, **pipes) for rank in "01"]
    try:
        outputs = [rank.communicate(timeout=400) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    return [(rank.returncode, *output) for rank, output in zip(ranks, outputs, strict=True)]


def test_a_rank_that_dies_ends_the_other_with_an_error(tree_file):
    code = """
import os, sys
import pyg_gmembed as gm

def loss(estimate, true):
    if os.environ["RANK"] == "1" and estimate.requires_grad:
        os._exit(3)
    return (estimate - true).abs().mean()

gm.fit(gm.read_graph(sys.argv[1]), loss=loss)
"""
    first, second = on_two_ranks(code, tree_file)
    assert first[0] != 0 and second[0] == 3
    assert "Rank 0 lost another rank" in first[2]


def test_ranks_train_together_only_on_one_job_and_never_unasked_in_a_foreign_group(tmp_path):
    code = """
import os, sys
import networkx as nx, pytest, torch, torch.distributed as dist
import pyg_gmembed as gm

rank = int(os.environ["RANK"])
own, common = nx.path_graph(8 + rank), nx.cycle_graph(9)

def means(graph, **options):
    return gm.fit(graph, steps=6, **options).points.mean

alone = means(own, distributed=False), means(common, distributed=False)
assert not dist.is_initialized()
with pytest.warns(UserWarning, match="differ in graph.*trains alone"):
    assert torch.equal(means(own), alone[0])
with pytest.raises(ValueError, match="differ in near[.]"):
    means(common, near=0.1 + rank / 10, distributed=True)
together = means(common)
assert not torch.equal(together, alone[1])

dist.barrier()
dist.destroy_process_group()
dist.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
if rank == 0:  # joining would hang
    assert torch.equal(means(common), alone[1])
assert torch.equal(means(common, distributed=True), together)
print(together.tolist())
"""
    first, second = on_two_ranks(code, tmp_path / "store")
    assert first[0] == second[0] == 0, first[2] + second[2]
    assert first[1].splitlines()[-1] == second[1].splitlines()[-1]
