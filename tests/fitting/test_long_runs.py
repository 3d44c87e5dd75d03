"""Checkpoints, and two ranks on loopback."""

import json
import os
import socket
import subprocess
import sys

import networkx as nx
import pytest
import torch
from helpers import all_pairs, path, watching_steps

import pyg_gmembed as gm
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed


@pytest.mark.parametrize(
    ("options", "stop"),
    [
        ({"space": Mixture(5), "steps": 800}, 210),  # while the encoder trains
        ({"space": Mixture(5)}, 230),
        ({"space": Mixture(5), "refine": False}, 230),
        ({"space": Normed(4)}, 230),
        ({"space": Hyperbolic(3)}, 230),
        ({"space": Normed(4), "objective": "worst"}, 230),
        ({"space": Normed(4), "pairs": [[0, 5], [90, 170]]}, 230),
    ],
)
def test_a_resumed_run_ends_where_an_unbroken_one_does(town, tmp_path, options, stop):
    options = {"num_landmarks": 8, "steps": 250} | options
    unbroken = gm.fit(town, **options)
    with watching_steps(stop), pytest.raises(KeyboardInterrupt):
        gm.fit(town, checkpoint=tmp_path / "state", **options)
    with watching_steps() as steps:
        resumed = gm.fit(town, checkpoint=tmp_path / "state", **options)
    assert steps == list(range(200, options["steps"]))
    assert torch.equal(
        resumed.distance(*all_pairs(180), clamp=False),
        unbroken.distance(*all_pairs(180), clamp=False),
    )
    assert torch.equal(resumed.losses, unbroken.losses)
    with pytest.raises(ValueError, match="differs in"):
        gm.fit(town, checkpoint=tmp_path / "state", seed=1, **options)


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


def under_torchrun(*command):
    """The stdout of two ranks that succeed."""
    env = on_loopback()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={env['MASTER_PORT']}"]
    done = subprocess.run([*torchrun, *command], env=env, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def test_two_ranks_under_torchrun_write_one_file_as_good_as_one_ranks(tree_file):
    output = tree_file.with_suffix(".gmembed")
    command = ["-m", "pyg_gmembed", "fit", tree_file, "-o", output, "--json"]
    command += ["--steps=400", "--num-landmarks=8"]
    assert json.loads(under_torchrun(*command))["pairs"] == "held out"
    tree = gm.read_graph(tree_file)
    one = gm.fit(tree, steps=400, num_landmarks=8).evaluate(tree, "all", clamp=False)
    two = gm.load(output).evaluate(tree, "all", clamp=False)
    assert two["mean_distortion"] < 1.25 * one["mean_distortion"]


START_BY_HAND = """
dist.init_process_group("cpu:gloo")
assert dist.get_backend() == "cpu:gloo"
"""
START_BY_LIGHTNING = """
import lightning
from lightning.pytorch.demos.boring_classes import BoringModel
from lightning.pytorch.strategies import DDPStrategy

strategy = DDPStrategy(process_group_backend="cpu:gloo")
quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_steps=2, **quiet)
trainer.fit(BoringModel())
assert dist.get_backend() == "cpu:gloo"
"""


@pytest.mark.parametrize("start", [START_BY_HAND, START_BY_LIGHTNING], ids=["hand", "lightning"])
def test_after_a_fit_the_default_group_starts_on_the_users_back_end(start, tmp_path):
    code = f"""
import networkx as nx, torch, torch.distributed as dist
import pyg_gmembed as gm

def means(**options):
    return gm.fit(nx.cycle_graph(9), steps=6, **options).points.mean

together = means()
assert not torch.equal(together, means(distributed=False))
{start}
total = together.clone()
dist.all_reduce(total)
assert torch.equal(total, 2 * together) and torch.equal(means(distributed=True), together)
dist.destroy_process_group()
"""
    (tmp_path / "program.py").write_text(code)
    under_torchrun(tmp_path / "program.py")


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


def test_ranks_train_together_only_on_one_job_and_never_unasked_in_a_foreign_group():
    code = """
import os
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

assert not dist.is_initialized()
dist.init_process_group("gloo")
if rank == 0:  # joining would hang
    assert torch.equal(means(common), alone[1])
assert torch.equal(means(common, distributed=True), together)
print(together.tolist())
"""
    first, second = on_two_ranks(code)
    assert first[0] == second[0] == 0, first[2] + second[2]
    assert first[1].splitlines()[-1] == second[1].splitlines()[-1]


def test_ranks_share_searches_and_send_only_the_rows_that_moved():
    code = """
import networkx as nx, torch
import pyg_gmembed as gm
from pyg_gmembed import training
from pyg_gmembed.datasets import RandomAcyclicGraph
from pyg_gmembed.distances import GraphDistances

searched, search = [], GraphDistances.between
GraphDistances.between = lambda *given: searched.append(len(given[1])) or search(*given)
for graph in (nx.grid_2d_graph(20, 20), RandomAcyclicGraph(300, 3, 9)[0]):
    counts, tables = [], []
    for distributed in (False, True):
        searched.clear()
        tables.append(gm.fit(graph, steps=4, distributed=distributed).landmark_dist)
        counts.append(sum(searched))
    assert torch.equal(*tables) and counts[1] < 0.6 * counts[0], counts

group = training.ProcessGroup(True)
sparse, dense = (torch.arange(40.0).view(10, 4) for _ in range(2))
touched = torch.tensor([[1, 5, 5], [5, 7, 8]])[group.rank]
with group.averaging_rows(sparse, touched):
    for table in (sparse, dense):
        table[touched] += 1 + group.rank
group.average([dense])
assert torch.equal(sparse, dense)

from pyg_gmembed.nn import DistanceDecoder
points = training.FreePoints(torch.rand(400, 2, generator=torch.Generator().manual_seed(0)))
before, ladder = points.raw(), training.Ladder(GraphDistances(nx.grid_2d_graph(20, 20)))
objective = training.Objective(DistanceDecoder(gm.spaces.Normed(2)))
training.Training([training.Stage(points, objective, ladder, 3, 40, 0.1)], True).run()
assert torch.equal(*group.gather(points.raw())) and not torch.equal(before, points.raw())
"""
    first, second = on_two_ranks(code)
    assert first[0] == second[0] == 0, first[2] + second[2]
