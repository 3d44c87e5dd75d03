import math
import signal
import threading

import networkx as nx
import pytest
import torch
from helpers import all_pairs, cycle, graph, grid, path, random_graph, true_distances

from pyg_gmembed._kernels import search
from pyg_gmembed.cli._inspect import shortest_path
from pyg_gmembed.distances import (
    Distances,
    GraphDistances,
    MatrixDistances,
    SphereDistances,
    _compressed,
    _searches,
)
from pyg_gmembed.distances.landmarks import choose_landmarks


@pytest.fixture
def bit_search_at_any_size(monkeypatch):
    monkeypatch.setattr(_searches, "_MIN_BIT_TIME", 0)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("lengths", [False, True])
@pytest.mark.parametrize(("n", "m"), [(1, 0), (40, 25), (150, 170), (300, 2000), (1100, 2000)])
def test_searches_equal_scipy(n, m, lengths, directed, bit_search_at_any_size):
    data = random_graph(n, n, m, lengths)
    true, distances = true_distances(data, directed), GraphDistances(data, directed=directed)
    for threads, count in ((1, 1), (2, 5), (1, 64), (3, 200)):
        torch.set_num_threads(threads)
        sources, targets = torch.randint(n, (count,)), torch.randint(n, (7,))
        assert torch.equal(distances.between(sources).double(), true[sources])
        assert torch.equal(distances.between(sources, targets).double(), true[sources][:, targets])
    pairs = torch.randint(n, (2, 500))
    for index in (pairs, torch.cat([pairs, pairs * torch.tensor([[0], [1]])], 1), pairs[:, :0]):
        rounding = 1e-14 * lengths  # two sides add a path's lengths up in another order
        torch.testing.assert_close(distances.paired(index), true[*index], rtol=rounding, atol=0)


def test_wide_levels_of_nodes_with_few_and_many_arcs():
    tree = [(k, (k - 1) // 3) for k in range(1, 1093)]  # its last level has 729 nodes
    data = graph([*tree, *((400, k) for k in range(500, 1093, 50))])
    distances, true = GraphDistances(data), true_distances(data)
    for source in (0, 400, 1092):
        assert torch.equal(distances.between([source])[0].double(), true[source])


@pytest.mark.parametrize("directed", [False, True])
def test_chains_and_rings_with_lengths(directed):
    for seed in range(20):
        edges = [
            *cycle(30).edge_index.T.tolist(),
            *random_graph(seed, 30, seed).edge_index.T.tolist(),
        ]
        edges += [(v, u) for u, v in edges[::3]]
        data = graph(edges, lengths=torch.randint(4, (len(edges),)) / 4)
        found = GraphDistances(data, directed=directed).between(torch.arange(30))
        assert torch.equal(found, true_distances(data, directed))


@pytest.mark.parametrize("n", [126, 127, 128, 129, 130, 256])
def test_depths_at_the_limit_of_the_bit_search(n, bit_search_at_any_size):
    for data in (
        cycle(n),
        path(n),
        graph([(0, 1), (0, 2), *((k, k + 2) for k in range(1, n - 2))]),
    ):
        assert torch.equal(
            GraphDistances(data).between(torch.arange(n)).double(), true_distances(data)
        )


def test_the_shortest_repeat_counts():
    triangle = [(0, 1), (1, 2), (0, 2)]
    assert GraphDistances(graph(triangle, lengths=[1, 1, 5])).between([0], [2]) == 2
    repeated = graph([*triangle, (1, 0), (0, 1), (2, 2), (2, 0)], lengths=[1, 1, 5, 3, 1, 0.1, 7])
    assert GraphDistances(repeated).between([0]).tolist() == [[0, 1, 2]]
    assert GraphDistances(repeated, directed=False).num_edges == 3
    assert GraphDistances(repeated, length_attr=None).between([0], [2]) == 1


@pytest.mark.parametrize("bad", [-1.0, math.nan, math.inf])
def test_a_bad_length_names_its_edge(bad):
    with pytest.raises(ValueError, match="Edge 1, from node 1 to node 2"):
        GraphDistances(graph([(0, 1), (1, 2)], lengths=[0, bad]))


def test_other_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="1 lengths for 2 edges"):
        GraphDistances(graph([(0, 1), (1, 2)], lengths=[1]))
    with pytest.raises(ValueError, match="Edge 1, from node 1 to node 7"):
        GraphDistances(graph([(0, 1), (1, 7)], num_nodes=3))
    with pytest.raises(ValueError, match="no attribute 'metres'"):
        GraphDistances(path(3), "metres")
    with pytest.raises(IndexError, match="node 3"):
        GraphDistances(path(3)).between([3])


def test_edge_weight_is_not_a_length():
    data = path(3)
    data.edge_weight = torch.tensor([5.0, 5.0])
    assert [
        GraphDistances(data, *attr).between([0], [2]).item() for attr in ([], ["edge_weight"])
    ] == [2, 10]


def test_components_and_edges_equal_networkx():
    data = random_graph(0, 50, 40)
    expected = nx.Graph((u, v) for u, v in data.edge_index.T.tolist() if u != v)
    expected.add_nodes_from(range(50))
    parts = sorted(map(sorted, nx.connected_components(expected)))
    for distances in (GraphDistances(data), MatrixDistances(true_distances(data))):
        assert [
            (distances.components() == c).nonzero().view(-1).tolist() for c in range(len(parts))
        ] == parts
    assert sorted(map(tuple, GraphDistances(data).edges().T.tolist())) == sorted(
        expected.to_directed().edges
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1]], "square"),
        ([[1, 1], [1, 0]], "must be 0"),
        ([[0, -1], [-1, 0]], "not a distance"),
        ([[0, 1, math.inf], [1, 0, 1], [math.inf, 1, 0]], "contradicts"),
    ],
)
def test_a_matrix_that_is_no_metric_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        MatrixDistances(matrix)


def test_sphere_angles_stay_exact_near_and_opposite():
    angle = torch.tensor([0, 1e-9, 1, math.pi - 1e-9], dtype=torch.float64)
    sphere = SphereDistances(3 * torch.stack([angle.cos(), angle.sin()], 1))
    torch.testing.assert_close(sphere.between([0])[0], angle, rtol=1e-12, atol=0)
    assert sphere.from_points([[0.0, 1.0]], [0]).item() == pytest.approx(math.pi / 2)


def test_a_subclass_needs_only_between():
    class Line(Distances):
        num_nodes = 6

        def between(self, sources, targets=None):
            return (
                (sources[:, None] - (torch.arange(6) if targets is None else targets)).abs().float()
            )

    assert torch.equal(Line().paired(all_pairs(6)).view(6, 6), true_distances(path(6)))
    assert Line().components().tolist() == [0] * 6


@pytest.mark.parametrize("lengths", [False, True])
def test_a_drawn_path_is_a_shortest_one(lengths):
    data = random_graph(1, 400, 900, lengths)
    nodes, true = shortest_path(GraphDistances(data)), true_distances(data)
    edges = set(map(frozenset, data.edge_index.T.tolist()))
    assert len(nodes) > 5 and all({*nodes[k : k + 2]} in edges for k in range(len(nodes) - 1))
    assert float(true[nodes[:-1], nodes[1:]].sum()) == pytest.approx(
        float(true[nodes[0], nodes[-1]])
    )


def test_a_drawn_path_passes_by_edges_of_length_0():
    data = graph([(0, 1), (1, 2), (1, 3), (3, 4), (4, 5), (0, 6)], lengths=[1, 0, 0, 0, 1, 0])
    assert shortest_path(GraphDistances(data), [0, 5]) == [0, 1, 3, 4, 5]


@pytest.fixture
def entries(monkeypatch):
    """How many distances each call of the search kernel looks up."""
    counts, search_rows = [], search.search_rows

    def spy(*arguments):
        done = search_rows(*arguments)
        counts.append(int((arguments[4][:done] @ [-1, 1]).sum()))
        return done

    monkeypatch.setattr(search, "search_rows", spy)
    return counts


def test_one_hub_does_not_widen_every_search(entries):
    edges = grid(30, 30).edge_index.T.tolist() + [(0, k) for k in range(100, 900, 8)]
    data = graph(edges, lengths=1 + torch.rand(len(edges)))
    ends = GraphDistances(data).edges()
    assert torch.equal(GraphDistances(data).paired(ends), true_distances(data)[*ends])
    assert sum(entries) <= 4 * ends.size(1)


@pytest.mark.parametrize("lengths", [False, True])
def test_results_do_not_depend_on_the_length_of_a_round(lengths, monkeypatch):
    distances, nodes = GraphDistances(random_graph(0, 300, 400, lengths)), torch.arange(300)

    def use():
        return (
            distances.between(nodes),
            distances.between(nodes[:5], nodes[-9:]),
            distances.paired(torch.stack([nodes, nodes.flip(0)])),
            distances.nearest(nodes, 3),
            tuple(choose_landmarks(distances, 5, "farthest")),
        )

    torch.set_num_threads(2)
    expected = use()
    for module in (_searches, _compressed):
        monkeypatch.setattr(module, "ROUND_TIME", 1)
    torch.testing.assert_close(use(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_waits_for_one_round_of_searches(threads, entries, monkeypatch, request):
    # A program that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupted(*arguments):
        done = spy(*arguments)
        if len(entries) == 1 or threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        return done

    torch.set_num_threads(threads)
    spy, distances = search.search_rows, GraphDistances(path(100_000))
    monkeypatch.setattr(search, "search_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        distances.between(torch.arange(2000), [99_999])
    assert 0 < sum(entries) < 100
