"""Structured formats, as other libraries write them."""

import contextlib
import json

import networkx as nx
import pytest
import scipy.io
from helpers import edges_of, run_python, true_distances
from hypothesis import given, settings, strategies as st

from pyg_gmembed import read_graph
from pyg_gmembed.io import ReadError, ReadWarning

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
    "gexf": "\n".join(nx.generate_gexf(nx.path_graph(3))),
    "json": json.dumps(nx.node_link_data(nx.path_graph(3), edges="links")),
    "tntp": "<NUMBER OF NODES> 4\n<NUMBER OF LINKS> 2\n<END OF METADATA>\n1 2 7 1.5 ;\n2 3 8 2;\n",
    "adjacency": "0 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n",
    "matrix": ",a,b\na,0,2\nb,2,0\n",
}


def graphml(items, keys=""):
    return f'<graphml>{keys}<graph edgedefault="undirected">{items}</graph></graphml>'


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


def test_a_negative_branch_becomes_zero(file):
    with pytest.warns(ReadWarning, match="1 negative branch"):
        graph = read_graph(file("(a:3,b:-0.02)r;"))
    assert edges_of(graph) == {("a", "r"): 3, ("b", "r"): 0}


LENGTH_KEY = '<key id="k" for="all" attr.name="length"><default>5</default></key>'
NODES = '<node id="p"/><node id="q"/><node id="r"/>'
PAJEK = '*Network roads\n*Vertices 2\n1 "p"\n2 "q"\n*Edges\n1 2\n'
PARTITION = "*Partition sides\n*Vertices 2\n1\n2\n"
EDGES = {
    "a nested graph": (
        graphml(
            '<node id="p"><graph><node id="q"/><node id="r"/><edge source="q" target="r"/>'
            '</graph></node><edge source="p" target="r"/>'
        ),
        {("p", "r"): 1, ("q", "r"): 1},
    ),
    "a repeated edge id, and a default": (
        graphml(
            NODES + '<edge id="e" source="p" target="q"><data key="k">2</data></edge>'
            '<edge id="e" source="p" target="q"/><edge source="q" target="r"/>',
            LENGTH_KEY,
        ),
        {("p", "q"): 2, ("q", "r"): 5},
    ),
    "yEd's labels": (
        graphml(
            "".join(
                f'<node id="n{k}"><data key="d"><y:ShapeNode xmlns:y="yed"><y:NodeLabel>{name}'
                "</y:NodeLabel></y:ShapeNode></data></node>"
                for k, name in enumerate("pq")
            )
            + '<edge source="n0" target="n1"/>'
        ),
        {("p", "q"): 1},
    ),
    "an exponent in GML": (
        'graph [ node [ id 0 label "a 1e3" ] node [ id 1 label "b" ] '
        "edge [ source 0 target 1 length 3e-02 ] ]",
        {("a 1e3", "b"): 0.03},
    ),
    "D3's positions": (
        '{"nodes": [{"name": "p"}, {"name": "q"}], "links": [{"source": 1, "target": 0}]}',
        {("p", "q"): 1},
    ),
    "a partition first": (PARTITION + PAJEK, {("p", "q"): 1}),
    "a partition last": (PAJEK + PARTITION, {("p", "q"): 1}),
    "two modes": ("*Vertices 3 1\n*Matrix\n1 1\n", {("1", "2"): 1, ("1", "3"): 1}),
    "TNTP": (SAMPLES["tntp"], {("1", "2"): 1.5, ("2", "3"): 2}),
    "TNTP's headings": (
        SAMPLES["tntp"].replace("DATA>\n", "DATA>\n~\tInit node\tTerm node\tLength\tToll\t;\n"),
        {("1", "2"): 7, ("2", "3"): 8},
    ),
    "DIMACS with node lines": (
        "p edge 3 2\nn 1 9\nn 2 4\ne 1 2\ne 2 3\n",
        {("1", "2"): 1, ("2", "3"): 1},
    ),
    "DIMACS that counts both ways": ("p edge 3 2\ne 1 2\n", {("1", "2"): 1}),
    "a declared encoding": (
        (
            '<?xml version="1.0" encoding="windows-1250"?>'
            + graphml('<node id="Ťava"/><node id="Łąka"/><edge source="Ťava" target="Łąka"/>')
        ).encode("cp1250"),
        {("Łąka", "Ťava"): 1},
    ),
    "an adjacency list": (
        "7 1 2 3\n1 2 4\n4\n",
        dict.fromkeys([("1", "7"), ("2", "7"), ("3", "7"), ("1", "2"), ("1", "4")], 1),
    ),
    "one with colons": ("a: b c\nb: a\nc: a\n", {("a", "b"): 1, ("a", "c"): 1}),
    "a removal in KONECT": (
        "% sym dynamic\n2 1 -1 7\n1 2 +1 5\n2 3 +1 5\n2 3 -1 6\n2 3 +1 8\n",
        {("2", "3"): 1},
    ),
    "Neo4j's id spaces": (":START_ID(A),:END_ID(B)\n1,1\n", {("A:1", "B:1"): 1}),
    "id spaces that share no id": (":START_ID(A),:END_ID(B)\n1,2\n", {("A:1", "B:2"): 1}),
    "keys that are known by their names, and Boost's floats": (
        graphml(
            '<node id="n0"><data key="k0">p</data></node><node id="n1"><data key="k0">q</data>'
            '</node><edge source="n0" target="n1"><data key="k1">0x1.4p+2</data></edge>',
            '<key id="k0" for="node" attr.name="name"/><key id="k1" attr.name="length"/>',
        ),
        {("p", "q"): 5},
    ),
    "keywords in a GML text, and NaN": (
        'graph [ node [ id 0 label "a label 7 b" size NaN ] node [ id 1 label 007 size -inf ] '
        "edge [ source 0 target 1 ] ]",
        {("007", "a label 7 b"): 1},
    ),
}


@pytest.mark.parametrize("case", EDGES)
def test_the_corners_of_each_format(file, case):
    text, expected = EDGES[case]
    assert edges_of(read_graph(file(text))) == expected


def test_an_undirected_edge_among_arcs_goes_both_ways(file):
    edges = '<edge source="q" target="p" directed="true"/><edge source="q" target="r"/>'
    data = read_graph(file(graphml(NODES + edges))).data
    assert data.directed and data.edge_index.T.tolist() == [[1, 0], [1, 2], [2, 1]]


def test_an_attribute_renames_only_nodes_whose_ids_are_generated(tmp_path):
    for ids, names in ((["n0", "n1"], ["p", "q"]), (["a", "b"], ["a", "b"])):
        graph = nx.Graph([ids])
        nx.set_node_attributes(graph, dict(zip(ids, "pq", strict=True)), "name")
        nx.write_graphml(graph, tmp_path / "graph")
        assert read_graph(tmp_path / "graph").names == names


def test_pajeks_relations_and_times_are_no_weights(file):
    text = '*Vertices 4\n1 "1" [1-5]\n*Edges\n1: 1 2 7\n2 3 [2-*]\n3 4 2 [1, 3-4]\n'
    assert edges_of(read_graph(file(text), length=3)) == {
        ("1", "2"): 7,
        ("2", "3"): 1,
        ("3", "4"): 2,
    }


def test_gexfs_weights_default_to_one_and_the_latest_counts(file):
    values = (
        '<attvalue for="weight" value="7" start="10"/><attvalue for="weight" value="3" start="9"/>'
    )
    edges = f'<edge source="p" target="q"><attvalues>{values}</attvalues></edge>'
    edges += '<edge source="q" target="r"/>'
    text = (
        f'<gexf><graph mode="dynamic"><nodes>{NODES}</nodes><edges>{edges}</edges></graph></gexf>'
    )
    assert read_graph(file(text)).data.edge_weight.tolist() == [7, 7, 1, 1]


def test_pajeks_default_weight_is_one(file):
    graph = read_graph(file("*Vertices 4\n*Edges\n1 2\n2 3 7\n3 4 c Blue\n"), length=3)
    assert edges_of(graph) == {("1", "2"): 1, ("2", "3"): 7, ("3", "4"): 1}


def test_a_skew_symmetric_matrix_has_scipys_signs(file):
    path = file(SAMPLES["mtx"].replace("symmetric", "skew-symmetric"))
    data = read_graph(path).data
    with path.open("rb") as stream:
        expected = scipy.io.mmread(stream).toarray()[tuple(data.edge_index.numpy())]
    assert data.edge_weight.tolist() == expected.tolist() == [-1.5, 1.5, -2, 2]


@pytest.mark.parametrize("delimiter", [" ", "\t"])
def test_sif(tmp_path, delimiter):
    (tmp_path / "g.sif").write_text("# by hand\np,pp,q,r\nalone\nq,pd,r\n".replace(",", delimiter))
    graph = read_graph(tmp_path / "g.sif")
    assert graph.names == ["p", "q", "r", "alone"]
    assert set(edges_of(graph)) == {("p", "q"), ("p", "r"), ("q", "r")}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("p hs 4 2\n1 2 4\n2 3 4\n", "hypergraph"),
        (graphml("<hyperedge/>"), "hypergraph"),
        ("\n".join(nx.generate_multiline_adjlist(nx.path_graph(3))), "adjacency list"),
        ("/* roads */\ngraph {\n a -- b\n}\n", "DOT"),
        ("<urn:a> <urn:r> <urn:b> .\n", "RDF"),
        ("| a | b |\n| --- | --- |\n| 1 | 2 |\n", "Markdown"),
        ("[[1, 2], [2, 3]]", "JSON"),
        ("3 3 010 2\n5 1 2 3\n5 1 1 3\n5 1 1 2\n", "METIS"),
        (b"MATLAB 5.0 MAT-file\0", "MATLAB"),
        (b"\x93NUMPY\x01\0", "NumPy"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_other_formats_are_refused_by_name(file, text, name):
    with pytest.raises(ReadError, match=name):
        read_graph(file(text))


@pytest.mark.parametrize(
    ("text", "name"), [("# p\nq 1.5\n# q\nr 2\n", "LGL"), ("7 Bern\n8 Thun\n#\n7 8\n", "TGF")]
)
def test_formats_that_look_like_edge_lists_are_refused_by_their_suffix(tmp_path, text, name):
    (path := tmp_path / f"graph.{name.lower()}").write_text(text)
    with pytest.raises(ReadError, match=f"looks like {name}"):
        read_graph(path)


@pytest.mark.parametrize("text", ["1 2\n2 3\n#\n3 4\n", "# old\n1 2\n2 3\n# new\n3 4\n"])
def test_comments_do_not_make_an_edge_list_another_format(file, text):
    assert set(edges_of(read_graph(file(text)))) == {("1", "2"), ("2", "3"), ("3", "4")}


def test_only_tables_need_pyarrow(file):
    code = f"""
import sys
sys.modules["pyarrow"] = None
import pyg_gmembed as gm
print(gm.read_graph({str(file(SAMPLES["gml"]))!r}).names)
"""
    assert run_python(code).strip() == "['1', '2']"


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
        (
            graphml(NODES + '<edge source="p" target="q"/>', LENGTH_KEY.replace("5", "far")),
            "no num",
        ),
        ("((a:1,b:2):1,c", "does not close"),
        ("(a:1,a:2);", "2 leaves are called 'a'"),
        ('<?xml version="1.0"?><!DOCTYPE g [<!ENTITY a "b">]><graphml/>', "entity"),
        ("graph [ " + "a [ " * 5000, "nested too deeply"),
        ('{"a": ' * 100_000, "nested too deeply"),
        (graphml('<node id="a"><graph>' * 5000 + "</graph></node>" * 5000), "nested too deeply"),
        (graphml('<node id="a"/><edge source="a" target=""/>'), "blank"),
        (SAMPLES["tntp"].replace("NODES> 4", f"NODES> {10**12}"), "claims"),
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
