"""Each exact method against SciPy, the choice among them, and the saved index."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import all_pairs, directed_truth, graph, grid, path, run_python
from hypothesis import given, strategies as st
from torch.utils.data import DataLoader

import pyg_gmembed as gm
from pyg_gmembed._kernels import labels
from pyg_gmembed._support import container
from pyg_gmembed.distances import GraphDistances, _graph, _labels, _methods, _searches

LENGTHS = {
    "hops": None,
    "ties": lambda rng, m: rng.integers(1, 4, m) / 10,
    "zeros": lambda rng, m: rng.integers(3, size=m) * rng.random(m),
    "wide": lambda rng, m: 10.0 ** rng.uniform(-9, 9, m),
}


@st.composite
def awkward(draw):
    """With loops, repeats, several components, and perhaps hubs, direction and zones."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 2, 7, 30, 90]))
    m = int(n * draw(st.sampled_from([0, 0.7, 1.5, 6])))
    edges = (n * rng.random((m, 2)) ** [1, draw(st.sampled_from([1, 4]))]).astype(int)
    lengths = LENGTHS[draw(st.sampled_from(list(LENGTHS)))]
    data = graph(edges.tolist(), n, lengths and lengths(rng, m))
    if draw(st.booleans()):
        data.is_zone = torch.from_numpy(rng.random(n) < 0.2)
    directed = draw(st.booleans())
    return data, GraphDistances(data, directed=directed), directed_truth(data, directed), directed


def assert_close(found, true):
    torch.testing.assert_close(found.double(), true, rtol=1e-12, atol=0)


@given(awkward())
def test_each_method_equals_scipy(case):
    _, exact, true, _ = case
    ends = all_pairs(len(true))
    first, second = ends[:, ends[0] != ends[1]].contiguous().numpy()
    searched = exact.compressed
    for found in (
        _searches.from_both_ends(searched, first, second)[0],
        _searches.by_rows(searched, first, second),
        _searches.by_rows(searched.reversed, second, first),
    ):
        assert_close(torch.from_numpy(found), true[first, second])
    assert_close(exact.paired(ends), true[*ends])

    assert exact.build_index().has_index
    assert_close(exact.paired(ends), true[*ends])
    assert_close(exact.between(ends[1, :9], ends[1, :1]), true[:9, :1][ends[1, :9]])
    for u, v in ends[:, ::37].T.tolist():
        assert_close(exact.distance(u, v), true[u, v])


@given(awkward())
def test_a_path_is_a_shortest_one_and_passes_no_zone(case):
    data, exact, true, directed = case
    lengths = data.get("edge_length", torch.ones(data.num_edges)).tolist()
    arcs = {}
    for (u, v), length in zip(data.edge_index.T.tolist(), lengths, strict=True):
        for arc in [(u, v)] if directed else [(u, v), (v, u)]:
            arcs[arc] = min(length, arcs.get(arc, np.inf))
    for u, v in all_pairs(len(true))[:, :: 1 + len(true) // 2].T.tolist():
        route = exact.path(u, v).tolist()
        assert bool(route) == bool(true[u, v].isfinite())
        if route:
            assert (route[0], route[-1]) == (u, v) and len(set(route)) == len(route)
            assert np.isclose(sum(arcs[arc] for arc in pairwise(route)), true[u, v], 1e-12, 0)
            assert "is_zone" not in data or not data.is_zone[route[1:-1]].any()


@given(awkward(), st.booleans(), st.booleans(), st.sampled_from([None, 0.05, 0.6]))
def test_nearest_and_within_equal_a_scan(case, incoming, include_self, share):
    _, exact, true, _ = case
    n, k = len(true), 4
    among = None if share is None else (torch.arange(n) * 0.618 % 1 < share)
    true = true.T.clone() if incoming else true.clone()
    if not include_self:
        true.fill_diagonal_(torch.inf)
    if among is not None:
        true[:, ~among] = torch.inf
    options = {"among": among, "incoming": incoming, "include_self": include_self}

    padded = torch.nn.functional.pad(true, (0, k), value=torch.inf)
    for nodes in (torch.arange(n).repeat(9), torch.tensor([n - 1])):
        dist, index = exact.nearest(nodes, k, **options)
        assert_close(dist, padded[nodes].sort().values[:, :k])
        assert_close(dist, padded[nodes[:, None], index])
        assert torch.equal(index < 0, dist.isinf())
        assert all(len(set(row) - {-1}) == sum(v >= 0 for v in row) for row in index.tolist())

    for u in range(0, n, 11):
        finite = true[u][true[u].isfinite()]
        for radius in (0, float(finite.median().nan_to_num()), np.inf):
            dist, index = exact.within(u, radius, **options)
            assert_close(dist, finite[finite <= radius * (1 + 1e-12)].sort().values)
            assert_close(dist, true[u, index])
            assert len(index.unique()) == len(index)


@pytest.mark.parametrize("lengths", [False, True])
def test_labels_that_outgrow_their_room_in_short_rounds(lengths, monkeypatch):
    monkeypatch.setattr(_labels, "ROUND_TIME", 5000)
    data = grid(18, 18, both_ways=True)
    data.edge_length = 1 + torch.rand(data.num_edges).double() if lengths else None
    exact = GraphDistances(data).build_index()
    assert exact.has_index and exact.directed == lengths
    assert_close(exact.paired(all_pairs(324)), directed_truth(data).flatten())


def test_ties_by_rounding_do_not_lengthen_the_labels():
    sizes = []
    for length in (1.0, 0.1):
        data = grid(25, 25)
        data.edge_length = torch.tensor([length, 3 * length], dtype=torch.float64).repeat(600)
        sizes.append(GraphDistances(data).build_index().pair_cost())
    assert sizes[1] < 1.15 * sizes[0]


def test_nodes_broadcast_and_large_tables_come_from_their_shorter_side(monkeypatch):
    data = graph([(k, (k + 1) % 9) for k in range(9)])
    exact, nodes = GraphDistances(data, directed=True), torch.arange(9)
    for many in (1 << 22, 4):
        monkeypatch.setattr(_graph, "_MANY_PAIRS", many)
        for u, v in [
            (nodes[:, None], nodes[:2]),
            (nodes[:2], nodes[:, None]),
            (nodes[:6].view(2, 1, 3), nodes[4:8].view(4, 1)),
            (nodes, nodes.flip(0)),
            (nodes[3], nodes[1]),
            (nodes[3], nodes[:0]),
        ]:
            assert torch.equal(exact.distance(u, v), ((v - u) % 9).double())


def test_ids_name_the_nodes_of_every_query():
    exact = GraphDistances(
        pd.DataFrame({"from": [30, 10, 2], "to": [10, 2, 0], "length": [1, 5, 9]})
    )
    ids = exact.lookup.names.ids[""]
    for _ in range(2):
        assert exact.distance(2, 0) == 9 and exact.distance(np.int64(30), [2, 0]).tolist() == [
            6,
            15,
        ]
        assert ids[exact.path(30, 0)].tolist() == [30, 10, 2, 0]
        assert ids[exact.within(2, 6)[1]].tolist() == [10, 30]
        frame = exact.nearest(0, 1, among=[30, 10], as_frame=True)
        assert frame.to_numpy().tolist() == [[0, 10, 1, 14]]
        with pytest.raises(KeyError, match="no node 1"):
            exact.distance(1, 0)
        exact.build_index()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda exact: exact.distance(0, 5), "names node 5"),
        (lambda exact: exact.distance(-1, 0), "names node -1"),
        (lambda exact: exact.distance([0, 1], [0, 1, 2]), "do not broadcast"),
        (lambda exact: exact.path([0, 1], 2), "one node"),
        (lambda exact: exact.within(0, -1), "radius"),
        (lambda exact: exact.within(0, float("nan")), "radius"),
        (lambda exact: exact.nearest(0, 0), "'k'"),
        (lambda exact: exact.nearest(0, 1, among=[]), "no node"),
        (lambda exact: exact.build_index(0), "seconds"),
    ],
)
def test_bad_questions_name_their_fault(ask, message):
    with pytest.raises((ValueError, IndexError), match=message):
        ask(GraphDistances(path(5)).build_index())


def test_the_index_is_built_once_it_pays_and_not_before():
    exact, pairs = GraphDistances(grid(70, 70)), torch.randint(4900, (2, 60_000))
    true = (pairs // 70).diff(dim=0).abs()[0] + (pairs % 70).diff(dim=0).abs()[0]
    assert torch.equal(exact.paired(pairs[:, :500]), true[:500].double())
    assert exact.paired(exact.edges()).eq(1).all() and not exact.has_index
    for part, expected in zip(pairs.split(2000, 1), true.split(2000), strict=True):
        assert torch.equal(exact.paired(part), expected.double())
    assert exact.has_index


def test_threads_that_share_a_graph_build_one_index(monkeypatch):
    builds, builder = [], _methods.LabelBuilder
    monkeypatch.setattr(_methods, "LabelBuilder", lambda own: builds.append(1) or builder(own))
    exact, pairs = GraphDistances(grid(70, 70)), torch.randint(4900, (100, 2, 600))
    with ThreadPoolExecutor(4) as pool:
        found = torch.stack(list(pool.map(exact.paired, pairs)))
    true = (pairs // 70).diff(dim=1).abs() + (pairs % 70).diff(dim=1).abs()
    assert torch.equal(found, true[:, 0].double()) and exact.has_index and len(builds) <= 2


def test_many_nodes_find_a_cluster_of_depots_in_one_search(monkeypatch):
    monkeypatch.setattr(_searches, "_fill_nearest", None)
    nodes = torch.arange(2700)
    dist, index = GraphDistances(grid(100, 30)).nearest(nodes, 1, among=range(2700, 3000))
    assert torch.equal(dist[:, 0].long(), 90 - nodes // 30)
    assert torch.equal(index[:, 0], 2700 + nodes % 30)


def test_an_expander_gets_no_index_and_loses_little_on_it(monkeypatch):
    exact, hubs, grow = GraphDistances(nx.random_regular_graph(6, 20_000, 0)), [], labels.grow_trees

    def spy(*arguments):
        result = grow(*arguments)
        hubs.append(result[0])
        return result

    monkeypatch.setattr(labels, "grow_trees", spy)
    assert not exact.build_index().has_index and 0 < sum(hubs) < 100
    monkeypatch.setattr(_searches, "by_rows", None)
    pairs = torch.randint(20_000, (2, 3000))
    assert exact.paired(pairs)[:99].tolist() == exact.between(*pairs[:, :99]).diagonal().tolist()


@pytest.mark.parametrize(("budget", "unit"), [({"seconds": 1e-3}, "sec"), ({"max_bytes": 9}, "GB")])
def test_a_build_keeps_to_its_budget(budget, unit):
    exact = GraphDistances(grid(40, 40))
    with pytest.warns(UserWarning, match=unit):
        assert not exact.build_index(**budget).has_index
    assert exact.distance(0, 1599) == 78 and exact.build_index().has_index


def test_an_interrupted_build_leaves_exact_answers(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    exact = GraphDistances(grid(20, 20))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(labels, "choose_hubs", lambda *_: signal.raise_signal(signal.SIGINT))
        exact.build_index()
    assert not exact.has_index and exact.distance(0, 399) == 38
    assert exact.build_index().distance(0, 399) == 38


def test_a_build_shows_its_progress(capsys, monkeypatch):
    bar = _methods.progress_bar
    monkeypatch.setattr(
        _methods, "progress_bar", lambda *a, **style: bar(*a, **style | {"delay": 0})
    )
    GraphDistances(path(50)).build_index(progress=True)
    assert "index" in capsys.readouterr().err


class Corners(torch.utils.data.Dataset):
    def __init__(self, exact):
        self.exact = exact

    def __len__(self):
        return 2

    def __getitem__(self, k):
        index = self.exact.methods.index
        is_shared = index.hubs.base is not None and index.hubs.base.base.is_shared()
        return float(self.exact.distance(k, 99)), is_shared


def test_spawned_workers_share_the_index():
    exact = GraphDistances(grid(10, 10)).build_index()
    loader = DataLoader(Corners(exact), None, num_workers=1, multiprocessing_context="spawn")
    assert list(loader) == [[18, True], [17, True]]
    for own in (exact, copy.deepcopy(exact), pickle.loads(pickle.dumps(exact))):
        assert own.has_index and own.distance(0, 99) == 18 and len(own.path(0, 99)) == 19


@given(awkward(), st.booleans())
def test_a_saved_index_answers_alike(tmp_path_factory, case, indexed):
    _, exact, true, _ = case
    file = tmp_path_factory.getbasetemp() / "index.gmembed"
    (exact.build_index() if indexed else exact).save(file)
    opened = gm.load(file)
    assert opened.has_index == indexed and repr(opened) == repr(exact)
    assert exact.arc_bytes == sum(array.nbytes for array in exact.arcs().values())
    assert opened.fingerprint() == exact.fingerprint()
    assert_close(opened.paired(all_pairs(len(true))), true.flatten())
    assert_close(opened.between(torch.arange(len(true))), true)


def test_a_saved_index_keeps_its_ids_and_opens_without_pyg(tmp_path):
    table = pd.DataFrame({"user": [7, 8], "item": [7, 7]})
    GraphDistances(table).build_index().save(tmp_path / "i")
    code = "import sys, pyg_gmembed as gm; print(gm.load('i').distance('user:7', 8).item())"
    assert (
        run_python(f"{code}; assert 'torch_geometric' not in sys.modules", cwd=tmp_path) == "2.0\n"
    )


def test_a_damaged_index_is_refused(tmp_path):
    file = tmp_path / "i"
    GraphDistances(nx.path_graph("abcdefgh")).build_index().save(file)
    whole, (header, tensors) = file.read_bytes(), container.read(file, "index")
    for content, message in [(whole[:-9], "cut off"), (whole[:-9] + b"?" + whole[-8:], "damaged")]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            gm.load(file)
    for name, change in [
        ("labels.starts", lambda x: x + 10**6),
        ("labels.hubs", lambda x: x.abs()),
        ("labels.dist", lambda x: x[1:]),
        ("graph.edges", lambda x: x + 1),
        ("name_lengths", lambda x: x[1:]),
    ]:
        container.write(file, "index", header, tensors | {name: change(tensors[name])})
        with pytest.raises(ValueError, match="whole index"):
            gm.load(file)
