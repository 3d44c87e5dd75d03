"""An embedding of a graph is exact for near pairs and nearest nodes, whatever its points are."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import all_pairs, directed_truth, graph, grid, random_graph, true_distances

import pyg_gmembed as gm
from pyg_gmembed._support import container
from pyg_gmembed.distances import GraphDistances


def awkward(lengths, directed, zones):
    """With hubs, a long chain, loops, repeats and lone nodes."""
    rng = np.random.default_rng(0)
    edges = (300 * rng.random((500, 2)) ** [1, 3]).astype(int).tolist()
    edges += [(k, k + 1) for k in range(299, 395)]
    data = graph(edges, 400, rng.random(596) * rng.integers(9, size=596) if lengths else None)
    if zones:
        data.is_zone = torch.from_numpy(rng.random(400) < 0.1)
    hops = directed_truth(data.clone().update({"edge_length": torch.ones(596)}), directed)
    embedding = gm.Embedding.from_points(torch.randn(400, 3), data, directed=directed)
    return embedding, directed_truth(data, directed), hops


@pytest.mark.parametrize("zones", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("lengths", [False, True])
def test_near_pairs_and_nearest_nodes_are_exact(lengths, directed, zones, tmp_path):
    embedding, true, hops = awkward(lengths, directed, zones)
    embedding.save(tmp_path / "e")
    nodes, is_near = torch.arange(400), hops <= 2
    for own in (embedding, gm.load(tmp_path / "e")):
        answer, (lower, upper) = (
            own.distance(nodes[:, None], nodes),
            own.bounds(nodes[:, None], nodes),
        )
        torch.testing.assert_close(answer[is_near], true[is_near].float(), rtol=2e-7, atol=0)
        assert (lower <= true * (1 + 1e-14)).all() and (true <= upper.double() * (1 + 1e-14)).all()
        assert ((lower <= answer) & (answer <= upper)).all()
        assert (upper - lower <= 2e-7 * lengths * upper)[is_near].all()
        assert lengths or (lower[~is_near] > 2).all()
        for u, v in [*is_near.nonzero()[::97].tolist(), *all_pairs(400).T[::1999].tolist()]:
            torch.testing.assert_close(own.distance(u, v), answer[u, v])

        for incoming, rows in ((False, true), (True, true.T)):
            rows = rows.clone().fill_diagonal_(torch.inf)
            dist, index = own.nearest(nodes, 20, incoming=incoming)
            torch.testing.assert_close(dist, rows.sort().values[:, :20].float())
            torch.testing.assert_close(
                dist[index >= 0], rows.gather(1, index % 400)[index >= 0].float()
            )


def test_a_small_world_with_lengths_is_exact_within_two_hops_too():
    data = random_graph(0, 500, 6000, lengths=True)
    embedding, nodes = gm.Embedding.from_points(torch.randn(500, 3), data), torch.arange(500)
    is_near = true_distances(graph(data.edge_index.T.tolist())) <= 2
    found = embedding.distance(nodes[:, None], nodes)
    torch.testing.assert_close(found[is_near], true_distances(data)[is_near].float())


def test_the_points_alone_know_nothing_of_the_arcs(tmp_path):
    z, data = torch.randn(100, 2), grid(10, 10)
    embedding = gm.Embedding.from_points(z, data)
    ratio = embedding.distance(*data.edge_index, clamp=False) / torch.sub(*z[data.edge_index]).norm(
        dim=1
    )
    torch.testing.assert_close(ratio, ratio[0].expand(180))
    closest = torch.cdist(z, z).topk(4, largest=False).indices[:, 1:]
    assert torch.equal(embedding.nearest(torch.arange(100), 3, clamp=False)[1], closest)

    embedding.save(tmp_path / "e", bounds=False)
    assert not any("graph" in name for name in container.read(tmp_path / "e", "embedding")[1])
    assert torch.equal(gm.load(tmp_path / "e").nearest(torch.arange(100), 3)[1], closest)


def test_an_embedding_keeps_no_index():
    exact = GraphDistances(grid(10, 10)).build_index()
    assert not gm.Embedding.from_points(torch.randn(100, 2), exact).state.exact.has_index
    assert exact.has_index


@pytest.mark.filterwarnings("ignore:The landmark distances")
def test_extend_and_init_keep_the_arcs_current(fitted, town):
    edges = [*town.data.edge_index.T.tolist(), (20, 160), (180, 77)]
    grown = gm.io.Graph(graph(edges), [*town.names, "new"])
    assert fitted.distance("n20", "n160") > 5
    for own in (fitted.extend(grown), gm.fit(grown, init=fitted, steps=20)):
        assert own.distance(["n20", "n20", "new"], ["n160", "n161", "n78"]).tolist() == [1, 2, 2]
        assert own.nearest("new", 1)[1].tolist() == [77]
    cut = gm.io.Graph(graph(edges[1:-2]), town.names)
    ends = torch.tensor(edges[0])
    assert (
        gm.fit(cut, init=fitted, steps=20).bounds(*ends)[0] == true_distances(cut.data)[*ends] == 3
    )


def test_pair_features_name_their_columns_and_keep_a_tables_index():
    club = nx.relabel_nodes(nx.karate_club_graph(), lambda k: 100 - k)
    club = nx.Graph(list(club.edges))
    pairs = pd.DataFrame({"source": [100, 67], "target": [67, 99]}, index=["x", "y"])
    for result in (gm.Embedding.from_points(torch.randn(34, 2), club), gm.pretrain(club, steps=4)):
        frame = result.pair_features(pairs, as_frame=True)
        assert frame.index.tolist() == ["x", "y"] and frame.columns.is_unique
        assert np.array_equal(frame.to_numpy(), result.pair_features(pairs))
    assert np.expm1(frame.higher_degree).round().tolist() == [17, 17]
    assert np.expm1(frame.lower_degree).round().tolist() == [16, 9]
