"""Random graphs, written by pandas, networkx and igraph, come back whole."""

import csv
import json

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import edges_of
from hypothesis import given, settings, strategies as st

from pyg_gmembed import read_graph, read_matrix
from pyg_gmembed.io import ReadError

pytestmark = pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning")
quick = settings(max_examples=25)

WORDS = ["{}", "{:03}", "stop{}"]  # NCOL allows neither spaces nor accents
PHRASES = [*WORDS, "Zürich-{}", "Main St {}", "a, b; {}", 'the "{}" <&>']


@st.composite
def graphs(draw, patterns=WORDS, directed=(False, True)):
    """Sparse and connected, with a weight on each edge."""
    size = draw(st.integers(8, 20))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    pattern = draw(st.sampled_from(patterns))
    names = [pattern.format(k) for k in rng.permutation(size)]
    pairs = [(k, rng.integers(k)) for k in range(1, size)]
    pairs += [rng.choice(size, 2, replace=False) for _ in range(3)]
    graph = nx.DiGraph() if draw(st.sampled_from(directed)) else nx.Graph()
    graph.add_nodes_from(names)
    graph.add_weighted_edges_from(
        (names[u], names[v], int(rng.integers(9, 900)) / 8) for u, v in pairs
    )
    return graph


def arcs_of(found):
    data, names = found
    arcs = [(names[u], names[v]) for u, v in data.edge_index.T.tolist()]
    return dict(zip(arcs, data.edge_length.tolist(), strict=True))


def assert_same(found, graph):
    assert sorted(found.names) == sorted(graph)
    assert found.data.directed == graph.is_directed()
    assert arcs_of(found) == nx.get_edge_attributes(graph.to_directed(), "weight")


@given(
    graphs(PHRASES, directed=[False]),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", "."), (" ", ".")]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([["source", "target"], ["caller", "callee"]]),
    st.booleans(),
)
def test_edge_lists_from_pandas(file, graph, marks, quoting, headings, index):
    delimiter, decimal = marks
    table = nx.to_pandas_edgelist(graph, *headings)
    index_label = "Unnamed: 0" if delimiter == " " else None
    text = table.to_csv(
        sep=delimiter, decimal=decimal, quoting=quoting, index=index, index_label=index_label
    )
    assert_same(read_graph(file(text), length="weight"), graph)


@given(graphs(), st.booleans(), st.booleans(), st.sampled_from(",;\t"))
def test_adjacency_matrices_from_pandas(file, graph, header, index, delimiter):
    table = nx.to_pandas_adjacency(graph)
    if not (header or index):
        graph = nx.relabel_nodes(graph, {node: str(k) for k, node in enumerate(graph)})
    path = file(table.to_csv(sep=delimiter, header=header, index=index))
    assert_same(read_graph(path, length="weight"), graph)
    with pytest.raises(ReadError, match="adjacency"):
        read_matrix(path)

    plain = read_graph(file((table > 0).astype(int).to_csv(header=header, index=index)))
    assert "edge_weight" not in plain.data and plain.names == list(graph)
    expected = np.nonzero(nx.to_numpy_array(graph))
    assert np.array_equal(plain.data.edge_index, expected)


@quick
@given(graphs(PHRASES, directed=[False]), st.booleans())
def test_distance_matrices_from_pandas(file, graph, triangle):
    distances = nx.floyd_warshall_numpy(graph)
    table = pd.DataFrame(distances, list(graph), list(graph))
    if triangle:
        table = table.where(np.tri(len(graph), dtype=bool))
    found = read_matrix(file(table.to_csv()))
    assert found.names == list(graph) and np.array_equal(found.matrix, distances)
    assert read_graph(file(table.to_csv())).data.num_edges == len(graph) * (len(graph) - 1)


def write_json(graph, path):
    path.write_text(json.dumps(nx.node_link_data(graph, edges="edges")))


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml, nx.write_gexf, write_json])
@quick
@given(graph=graphs(PHRASES))
def test_documents_from_networkx(file, write, graph):
    graph.add_node("alone")
    write(graph, path := file(""))
    found = read_graph(path, length="weight")
    assert_same(found, graph)
    assert found.names == list(graph)


@quick
@given(graphs(directed=[False]), st.sampled_from([True, ["weight"]]), st.sampled_from(" \t"))
def test_edge_lists_from_networkx(file, graph, data, delimiter):
    nx.write_edgelist(graph, path := file(""), data=data, delimiter=delimiter)
    assert_same(read_graph(path, length="weight" if data is True else 3), graph)


@pytest.mark.parametrize("data", [False, True])
def test_tuples_from_networkx(file, data):
    grid = nx.grid_2d_graph(3, 4)
    nx.set_edge_attributes(grid, 1, "length")
    nx.write_edgelist(grid, path := file(""), data=data)
    assert edges_of(read_graph(path)) == {(str(u), str(v)): 1 for u, v in grid.edges}


@pytest.mark.parametrize("format", ["graphml", "gml", "pajek", "ncol"])
@quick
@given(graph=graphs())
def test_what_igraph_writes(file, format, graph):
    graph = graph.to_undirected() if format == "ncol" else graph
    edges = graph.edges(data="weight")
    written = igraph.Graph.TupleList(edges, directed=graph.is_directed(), weights=True)
    written.write(str(path := file("")), format=format)
    assert_same(read_graph(path, length=3 if format == "ncol" else "weight"), graph)
