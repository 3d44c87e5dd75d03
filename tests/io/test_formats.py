"""Structured formats, as other libraries write them."""

import contextlib

import networkx as nx
import pytest
import scipy.io
from helpers import edges_of, true_distances
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_gmembed import read_graph
from pyg_gmembed.io import ReadError

pytestmark = pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning")

SAMPLES = {
    "mtx": "%%MatrixMarket matrix coordinate real symmetric\n% c\n4 4 2\n2 1 1.5\n3 2 2\n",
    "dimacs": "c roads\np sp 4 2\na 1 2 1.5\na 2 3 2\n",
    "pajek": '*Vertices 4\n1 "1"\n*Edges\n1 2 1.5\n*Arcs\n2 3 2\n',
    "pace": "p tw 4 2\n1 2\n2 3\n",
    "gml": "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ] ]",
    "graphml": "\n".join(nx.generate_graphml(nx.path_graph(3))),
    "newick": "((a:1,'b c':2)x:0.5,d:3);",
    "csv": 'from,to,length\n"a",b,1.5\nb,c,2\n',
    "matrix": ",a,b\na,0,2\nb,2,0\n",
}


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml, nx.write_pajek])
def test_what_networkx_writes(write, tmp_path):
    graph = nx.relabel_nodes(nx.gnm_random_graph(30, 40, seed=0), lambda k: f"stop {k:03}")
    for k, edge in enumerate(graph.edges.values()):
        edge["weight"] = k / 4
    write(graph, tmp_path / "graph")
    found = read_graph(tmp_path / "graph", length="weight")
    assert found.names == list(graph)
    assert edges_of(found) == {(u, v): w for u, v, w in graph.edges(data="weight")}


def test_what_scipy_writes(tmp_path):
    graph = nx.gnm_random_graph(30, 25, seed=0)
    scipy.io.mmwrite(tmp_path / "g.mtx", nx.to_scipy_sparse_array(graph))
    found = read_graph(tmp_path / "g.mtx").data
    assert found.num_nodes == 30
    assert set(map(tuple, found.edge_index.T.tolist())) == set(graph.to_directed().edges)


@pytest.mark.parametrize("kind", ["mtx", "dimacs", "pajek"])
def test_declared_nodes_are_kept_and_only_dimacs_values_are_lengths(file, kind):
    graph = read_graph(file(SAMPLES[kind]), length=3)
    assert graph.names == ["1", "2", "3", "4"]
    assert edges_of(graph) == {("1", "2"): 1.5, ("2", "3"): 2}
    assert ("edge_length" in read_graph(file(SAMPLES[kind])).data) == (kind == "dimacs")


def test_pace(file):
    assert edges_of(read_graph(file(SAMPLES["pace"]))) == {("1", "2"): 1, ("2", "3"): 1}


@given(st.integers(3, 40), st.integers(0, 10**6), st.sampled_from(["", "\n  ", " [a, remark] "]))
def test_newick_trees_keep_their_distances(file, size, seed, filler):
    tree = nx.random_labeled_tree(size, seed=seed)
    for u, v in tree.edges:
        tree[u][v]["weight"] = (u + v) / 8

    def newick(node, parent=None):
        below = [newick(child, node) for child in tree[node] if child != parent]
        length = "" if parent is None else f":{tree[node][parent]['weight']}"
        return f"({f',{filler}'.join(below)})" * bool(below) + f"'it''s ({node})'{length}"

    graph = read_graph(file(newick(0) + ";"))
    order = [graph.names.index(f"it's ({node})") for node in tree]
    assert (
        true_distances(graph.data)[order][:, order].tolist()
        == nx.floyd_warshall_numpy(tree).tolist()
    )


def test_a_newick_tree_may_be_deeper_than_pythons_stack(file):
    text = "(" * 20_000 + "a" + "".join(f",t{k})" for k in range(20_000)) + ";"
    assert read_graph(file(text)).data.num_nodes == 40_001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"p sp {10**12} 1\na 1 2 1\n", "1,000,000,000,000 nodes"),
        (f"*Vertices {10**12}\n", "1,000,000,000,000 nodes"),
        (f"%%MatrixMarket matrix coordinate pattern general\n{10**12} {10**12} 1\n1 2\n", "claims"),
        ("p sp 3 2\na 1 2 1\n", "promises 2 entries, but 1"),
        ("p sp 3 1\na 1 4 1\n", "line 2: .*from 1 to 3"),
        ("%%MatrixMarket matrix coordinate real general\n2 3 0\n", "square"),
        ("((a:1,b:2):1,c", "does not close"),
        ("(a:1,a:2);", "2 leaves are called 'a'"),
        ('<?xml version="1.0"?><!DOCTYPE g [<!ENTITY a "b">]><graphml/>', "entity"),
        ("graph [ " + "a [ " * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_faults_and_limits_are_named(file, text, message):
    with pytest.raises(ReadError, match=message):
        read_graph(file(text))


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(SAMPLES)),
    st.floats(0, 1),
    st.integers(0, 12),
    st.text("0129 \t\n,;:.\"'()[]*%#-eé", max_size=4),
)
def test_a_damaged_file_gives_a_sound_graph_or_a_read_error(file, kind, place, cut, insert):
    text, at = SAMPLES[kind], int(place * len(SAMPLES[kind]))
    with contextlib.suppress(ReadError):
        data, names = read_graph(file(text[:at] + insert + text[at + cut :]))
        assert data.validate() and len(set(names)) == data.num_nodes
