"""Bounds and reachability, against SciPy."""

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import all_pairs, directed_truth, graph, mean_error, one_way_town, without_arcs
from hypothesis import given, strategies as st

import pyg_gmembed as gm
from pyg_gmembed.datasets import RandomAcyclicGraph
from pyg_gmembed.distances import Distances, GraphDistances, MatrixDistances
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.training import Ladder


@st.composite
def digraphs(draw):
    """Acyclic, or with many strong components or few. Perhaps with arcs of length 0, and zones."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n = draw(st.sampled_from([5, 40, 170]))
    ends = np.sort(rng.integers(n, size=(int(n * draw(st.sampled_from([0.8, 2.0]))), 2)))
    is_back = rng.random(len(ends)) < draw(st.sampled_from([0, 0.15, 0.5]))
    ends[is_back] = ends[is_back, ::-1]
    lengths = draw(st.sampled_from([None, rng.random(len(ends)), rng.integers(3, size=len(ends))]))
    data = graph(rng.permutation(n)[ends].tolist(), n, lengths)
    if draw(st.booleans()):
        data.is_zone = torch.from_numpy(rng.random(n) < 0.2)
    return data


def with_points(data, z=None, **options):
    z = torch.randn(data.num_nodes, 3) if z is None else z
    decoder = DistanceDecoder(Normed(z.size(1), 1, directed=True), 1.0)
    return gm.Embedding.from_points(z, data, decoder, **options)


@given(digraphs(), st.booleans())
def test_exact_distances_either_way(data, directed):
    true, nodes = directed_truth(data, directed), torch.arange(data.num_nodes)
    distances = GraphDistances(data, directed=directed)
    torch.testing.assert_close(distances.between(nodes).double(), true)
    torch.testing.assert_close(distances.reversed().between(nodes).double(), true.T)
    torch.testing.assert_close(distances.paired(all_pairs(len(nodes))), true.flatten())
    dist, index = distances.nearest(nodes, 3)
    others = true.clone().fill_diagonal_(torch.inf)
    torch.testing.assert_close(dist, others.topk(3, largest=False).values)
    torch.testing.assert_close(others.gather(1, index.clamp(min=0))[index >= 0], dist[index >= 0])


@given(digraphs(), st.sampled_from([True, True, False]), st.integers(1, 9))
def test_bounds_hold_and_infinity_means_no_path(tmp_path_factory, data, directed, width):
    true, nodes = directed_truth(data, directed), torch.arange(data.num_nodes)
    if not ((true > 0) & true.isfinite()).any():
        return
    path = tmp_path_factory.getbasetemp() / "directed.gmembed"
    gm.fit(data, directed=directed, num_landmarks=width, steps=2).save(path)
    embedding = gm.load(path)
    lower, upper = embedding.bounds(nodes[:, None], nodes)
    answer = embedding.distance(nodes[:, None], nodes)
    assert (lower <= true).all() and (true <= upper).all()
    assert (lower <= answer).all() and (answer <= upper).all()
    assert torch.equal(answer.isinf(), true.isinf())
    for u, v in torch.randint(len(nodes), (20, 2)).tolist():
        torch.testing.assert_close(embedding.distance(u, v), answer[u, v])
    report = embedding.evaluate(data, "all", ranking=False)
    share = (true.isfinite().sum() - len(nodes)) / (true.numel() - len(nodes))
    assert report["reachable_share"] == pytest.approx(float(share))
    assert report["mean_distortion"] == pytest.approx(mean_error(answer, true), 1e-3, 1e-6)


@pytest.mark.parametrize("window", [None, 300, 12])
def test_reachability_where_hubs_cannot_settle_it(window, tmp_path):
    data = RandomAcyclicGraph(9000, 2, window)[0]
    sources, nodes = torch.arange(0, 9000, 150), torch.arange(9000)
    with_points(data).save(tmp_path / "e", bounds=False)
    found = gm.load(tmp_path / "e").distance(sources[:, None], nodes).isfinite()
    network = nx.DiGraph(data.edge_index.T.tolist())
    for source, row in zip(sources.tolist(), found, strict=True):
        assert set(nodes[row].tolist()) == nx.descendants(network, source) | {source}


@given(digraphs())
def test_a_matrix_or_a_subclass_needs_no_edges(data):
    data.is_zone = None
    true, nodes = directed_truth(data), torch.arange(data.num_nodes)

    class Given(Distances):
        num_nodes, directed = data.num_nodes, True

        def between(self, sources, targets=None):
            return true[sources][:, nodes if targets is None else targets]

    for distances in (Given(), MatrixDistances(true, directed=True)):
        assert torch.equal(distances.components(), GraphDistances(data).components())
        lower, upper = with_points(distances).bounds(nodes[:, None], nodes)
        assert (lower <= true).all() and (true <= upper).all()
        assert torch.equal(lower.isinf(), true.isinf())


def test_bounds_are_widened_for_a_matrix_with_shortcuts():
    true = (1 + 9 * torch.rand(90, 90)).fill_diagonal_(0)
    with pytest.warns(UserWarning, match="triangle inequality"):
        lower, upper = with_points(MatrixDistances(true)).bounds(*all_pairs(90))
    assert (lower <= true.flatten()).all() and (true.flatten() <= upper).all()


@pytest.mark.parametrize(
    "space", [Mixture(3, directed=True), Normed(4, 2, True), Normed(4)], ids=repr
)
@pytest.mark.parametrize("incoming", [False, True])
def test_nearest_points_are_those_of_a_scan(space, incoming):
    data = RandomAcyclicGraph(300, 2, 30)[0]
    z = space.project(3 * torch.randn(300, space.num_floats))
    embedding = gm.Embedding.from_points(z, data, DistanceDecoder(space, 1.0))
    nodes, among = torch.arange(300), torch.arange(0, 300, 3)
    table = embedding.distance(nodes[:, None], nodes, clamp=False).fill_diagonal_(torch.inf)
    table = (table.T if incoming else table)[:, among]
    dist, index = embedding.nearest(nodes, 5, among=among, incoming=incoming, clamp=False)
    torch.testing.assert_close(dist, table.topk(5, largest=False).values)
    assert torch.equal(index < 0, dist.isinf())


@pytest.fixture(scope="module")
def streets():
    data = one_way_town(16)
    return data, gm.fit(data, num_landmarks=16), directed_truth(data)


def test_the_default_learns_direction_and_a_symmetric_space_is_scored_against_it(streets):
    data, embedding, true = streets
    assert embedding.directed and repr(embedding.space) == repr(Mixture(7, directed=True))
    symmetric = gm.fit(data, "linf", num_landmarks=16, steps=100)
    errors = [
        e.evaluate(data, "all", clamp=False)["mean_distortion"] for e in (embedding, symmetric)
    ]
    best_symmetric = mean_error(true.minimum(true.T), true)
    assert errors[0] < best_symmetric / 2 and errors[1] > best_symmetric


def test_which_depot_reaches_a_customer_soonest(streets):
    _, embedding, true = streets
    depots, nodes = torch.tensor([3, 60, 77, 150, 201, 250]), torch.arange(256)
    options = {"among": depots, "include_self": True, "incoming": True}
    assert torch.equal(
        embedding.nearest(nodes, 1, **options)[1][:, 0], depots[true[depots].argmin(0)]
    )
    embedding = without_arcs(embedding)
    dist, found = embedding.nearest(nodes, 1, **options)
    assert torch.equal(dist[:, 0], embedding.distance(found[:, 0], nodes))
    best, wrong_way = true[depots].amin(0), depots[true[:, depots].argmin(1)]
    delay = (true[found[:, 0], nodes] - best).mean()
    assert delay < (true[wrong_way, nodes] - best).mean() / 5


def test_pairs_with_one_chosen_end_count_in_both_directions(streets):
    data, embedding, _ = streets
    assert embedding.evaluate(data, "all", nodes=[0, 1, 2])["num_pairs"] == 256 * 255 - 253 * 252


@pytest.mark.parametrize("how", ["extend", "init"])
def test_a_new_one_way_street(streets, how):
    data, embedding, _ = streets
    grown = data.clone().update({"num_nodes": 257})
    grown.edge_index = torch.cat([data.edge_index, torch.tensor([[40, 256], [256, 41]])], 1)
    grown.edge_length = torch.cat([data.edge_length, torch.tensor([9.0, 1.0])])
    new = embedding.extend(grown) if how == "extend" else gm.fit(grown, init=embedding)
    true, old = directed_truth(grown), torch.arange(256)
    onward, back = true[256, :256], true[:256, 256]
    assert mean_error(new.distance(256, old), onward) < mean_error(back, onward) / 3
    assert mean_error(new.distance(old, 256), back) < mean_error(onward, back) / 3


def test_a_graph_that_states_a_new_direction_is_refused_unless_that_was_to_be_ignored():
    before = graph([(0, 1), (1, 0), (1, 2), (2, 1)])
    after = graph([(0, 1), (1, 0), (1, 2), (2, 1), (2, 3)])
    assert gm.fit(before, steps=2).extend(after).distance(3, 0) == 3
    after.directed = True
    with pytest.raises(ValueError, match="embedding is undirected, but this graph is directed"):
        gm.fit(before, steps=2).extend(after)
    assert gm.fit(before, directed=False, steps=2).extend(after).distance(3, 0) == 3


def test_the_reversed_graph_is_another_graph(streets):
    data, embedding, _ = streets
    with pytest.raises(ValueError, match="direction differ"):
        embedding.evaluate(data.clone().update({"edge_index": data.edge_index.flip(0)}))


def test_only_nodes_at_zero_both_ways_share_a_point():
    data = graph([(0, 1), (1, 0), (1, 2), (2, 3), (3, 0)], lengths=[0, 0, 0, 4, 4])
    embedding = gm.fit(data)
    assert embedding.distance([0, 1], [1, 0], clamp=False).tolist() == [0, 0]
    assert embedding.distance(2, 1, clamp=False) == pytest.approx(8, 0.1)


@pytest.mark.parametrize("num_sources", [None, 40])
@pytest.mark.parametrize(
    "data", [one_way_town(14), RandomAcyclicGraph(400, 2)[0]], ids=["town", "acyclic"]
)
def test_a_ladder_draws_true_pairs_uniformly_and_holds_the_searched_end(data, num_sources):
    true = directed_truth(data).float()
    ladder = Ladder(GraphDistances(data), num_sources=num_sources)
    draws = [ladder.draw(step, 20_000) for step in range(2)]
    gathered = [ladder.gathered(0.2).draw(step, 500) for step in range(2)]
    for pairs in (pairs for batches in draws + gathered for pairs in batches):
        torch.testing.assert_close(pairs.pair_dist, true[tuple(pairs.pair_index)])
    tops = [batches[0] for batches in draws]
    assert all(len(top.pair_dist) > 10_000 for top in tops)
    if num_sources is None:
        expected = true[(true > 0) & true.isfinite()].mean()
        assert float(tops[0].pair_dist.mean()) == pytest.approx(float(expected), 0.05)
        return
    assert [(top.moves_sources, top.moves_targets) for top in tops] == [
        (False, True),
        (True, False),
    ]
    assert all(len(top.pair_index[side].unique()) <= 20 for side, top in enumerate(tops))
