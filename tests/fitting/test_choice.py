"""Spaces by name, the choice among mixtures, and pairs that matter to a user."""

import math

import networkx as nx
import pytest
import torch
from helpers import (
    Seen,
    all_pairs,
    graph,
    grid,
    mean_error,
    path,
    true_distances,
    watching_steps,
    with_telling_lengths,
)

import pyg_gmembed as gm
from pyg_gmembed._kernels import hashing
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import SPACES, Mixture, Normed
from pyg_gmembed.training import Ladder


def hypercube(dim):
    return graph(nx.convert_node_labels_to_integers(nx.hypercube_graph(dim)).edges)


@pytest.mark.parametrize("name", SPACES)
def test_every_named_space_fits_saves_extends_and_finds_its_nearest(name, tmp_path):
    fitted = gm.fit(path(12), name, floats=9, steps=100)
    assert 8 <= fitted.space.num_floats <= 9
    fitted.save(tmp_path / "file")
    loaded = gm.load(tmp_path / "file")
    table = loaded.distance(*all_pairs(12), clamp=False).view(12, 12)
    assert torch.equal(table.view(-1), fitted.distance(*all_pairs(12), clamp=False))
    assert loaded.evaluate(path(12), clamp=False)["mean_distortion"] < 0.1
    torch.testing.assert_close(
        loaded.nearest(range(12), 3, clamp=False)[0], table.sort().values[:, 1:4]
    )
    assert loaded.extend(path(13)).distance(0, 12, clamp=False) == pytest.approx(12, rel=0.2)


@pytest.mark.parametrize(
    ("data", "order"),
    [(hypercube(7), 1), (graph(nx.balanced_tree(2, 7).edges), math.inf)],
    ids=["a hypercube is an ℓ1 metric", "a tree is an ℓ∞ metric"],
)
def test_auto_finds_the_order_that_suits_and_then_fits_as_usual(data, order):
    options = {"floats": 14, "alpha": 1.0, "seed": 3}
    chosen = gm.fit(data, "auto", **options)
    assert chosen.space.order == order
    plain = {
        p: gm.fit(data, Mixture(7, order=p, weights="uniform"), **options) for p in (1, 2, math.inf)
    }
    assert torch.equal(chosen.points.mean, plain.pop(order).points.mean)
    nodes, true = torch.arange(data.num_nodes), true_distances(data)
    own, *others = (
        mean_error(fit.distance(nodes[:, None], nodes, clamp=False), true)
        for fit in (chosen, *plain.values())
    )
    assert own < min(others) / 2


def test_trials_never_see_the_holdout():
    data = with_telling_lengths(grid(12, 15))
    loss = Seen(data)
    gm.fit(data, "auto", steps=20, pairs=all_pairs(20), loss=loss)
    ends = loss.pairs()
    ends = ends[:, true_distances(grid(12, 15))[tuple(ends)] > 1]
    assert ends.size(1) > 10_000 and not hashing.reserved(*ends.numpy(), 0).any()


def test_favoured_pairs_are_exact_allowed_and_near_the_given_ones():
    data = grid(20, 20)
    true, allowed = true_distances(data), torch.arange(400) % 7 != 3
    given = torch.tensor([[0, 399, 45, 45], [210, 150, 45, 3]])
    ladder = Ladder(GraphDistances(data), nodes=allowed, pairs=given, holdout=1)
    batches = ladder.draw(0, 4000)
    u, v = batches[-1].pair_index
    assert torch.equal(batches[-1].pair_dist.double(), true[u, v]) and (true[u, v] > 0).all()
    assert allowed[u].all() and allowed[v].all()
    assert (true[u, v][hashing.reserved(u.numpy(), v.numpy(), 1)] == 1).all()
    partner = {0: 210, 210: 0, 399: 150, 150: 399, 45: 3}
    moved = true[[partner[source] for source in u.tolist()], v]
    assert moved.min() == 0 and 0 < moved.max() <= 5


@pytest.mark.parametrize("refine", [True, False])
def test_training_gives_more_weight_to_pairs_like_the_given_ones(refine):
    """A plane cannot hold a whole tree, but it can hold the trips between two parts of it."""
    tree = graph(nx.balanced_tree(3, 4).edges)
    trips = torch.cartesian_prod(torch.arange(40, 49), torch.arange(49, 67)).T
    options = {"steps": 100, "refine": refine, "alpha": 1.0}
    errors = [
        gm.fit(tree, Normed(2), pairs=pairs, **options).evaluate(tree, trips[:, 1::2], clamp=False)
        for pairs in (None, trips[:, 0::2])
    ]
    assert errors[1]["mean_distortion"] < errors[0]["mean_distortion"] / 2


@pytest.mark.parametrize(("count", "share"), [(4, 0.01), (40, 0.1), (300, 0.5)])
def test_a_few_given_pairs_do_not_outweigh_the_graph(count, share):
    given = torch.stack([torch.arange(count), torch.arange(count) + 50])
    repeated = torch.cat([given, given, given.flip(0)], 1)
    batches = Ladder(GraphDistances(grid(20, 20)), near=0, pairs=repeated).draw(0, 4000)
    uniform, favoured = (batch.weight * len(batch.pair_dist) for batch in batches)
    assert favoured / (uniform + favoured) == pytest.approx(share, rel=0.02)


def test_a_resumed_run_keeps_its_space_without_new_trials(tmp_path):
    options = {"steps": 220, "num_landmarks": 8, "checkpoint": tmp_path / "run"}
    whole = gm.fit(grid(6, 6), "auto", **options)
    with watching_steps() as steps:
        resumed = gm.fit(grid(6, 6), "auto", **options)
    assert steps == list(range(200, 220)) and torch.equal(resumed.state.raw, whole.state.raw)
