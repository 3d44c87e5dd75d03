"""The user's tables and ids, in and out."""

import datetime
import io
import json
import struct
import warnings
import zlib

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import torch
from helpers import edges_of, path as path_graph, run_python
from hypothesis import given, strategies as st
from scipy import sparse
from torch_geometric.data import HeteroData, TemporalData

import pyg_gmembed as gm
from pyg_gmembed.cli import main
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.io import ReadError

AWKWARD = [
    "007",
    "7",
    "NA",
    "a,b",
    'a"b',
    "#tag",
    "=1+1",
    "東京",
    "source",
    "a;b",
    "1e3",
    "x y",
    "%25",
]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def as_workbook(rows, **other_sheets):
    book = openpyxl.Workbook()
    for title, own in {**other_sheets, "Edges": rows}.items():
        sheet = book.create_sheet(title)
        for row in own:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    return written(book.save)


TABLES = {
    "pandas": lambda frame: frame,
    "filtered": lambda frame: pd.concat([frame, frame], ignore_index=True)[len(frame) :][::-1],
    "categories": lambda frame: frame.astype({"from": "category", "to": "category"}),
    "polars": pl.from_pandas,
    "polars with categories": lambda frame: pl.from_pandas(frame).cast({"from": pl.Categorical}),
    "arrow": pa.table,
    "parquet": lambda frame: written(frame.to_parquet),
    "xlsx": lambda frame: as_workbook([list(frame), *frame.values.tolist()]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", TABLES)
@given(st.permutations(AWKWARD), st.integers(0, 10**6))
def test_a_random_graph_with_awkward_names_comes_back(file, kind, names, seed):
    network = nx.gnm_random_graph(len(names), 20, seed)
    expected = {tuple(sorted([names[u], names[v]])): (u + v) / 4 for u, v in network.edges}
    frame = pd.DataFrame([(*e, d) for e, d in expected.items()], columns=["from", "to", "cost"])
    table = TABLES[kind](frame)
    assert edges_of(gm.read_graph(file(table) if isinstance(table, bytes) else table)) == expected


@pytest.mark.filterwarnings("error")
@given(
    st.permutations([name for name in AWKWARD if name not in ("#tag", "x y", 'a"b')]),
    st.integers(0, 99),
    st.booleans(),
)
def test_so_does_an_adjacency_list_of_networkx(tmp_path_factory, names, seed, directed):
    network = nx.relabel_nodes(nx.gnm_random_graph(10, 12, seed, directed), dict(enumerate(names)))
    path = tmp_path_factory.getbasetemp() / "graph.adjlist"
    nx.write_adjlist(network, path)
    data, found = gm.read_graph(path, directed=directed)
    arcs = {(found[u], found[v]) for u, v in data.edge_index.T.tolist()}
    assert set(found) == set(names) and arcs == set(network.to_directed().edges)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["npz", "mat"])
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["csr", "csc", "coo"]))
def test_so_does_a_sparse_matrix(file, kind, seed, is_symmetric, layout):
    dense = np.random.default_rng(seed).choice([0, 0, 2, 5.0], (9, 9)) * (1 - np.eye(9))
    matrix = sparse.coo_array(dense := dense + dense.T * is_symmetric).asformat(layout)
    variables = {"network": matrix, "group": sparse.eye_array(9, 3).tocsc()}
    save = {
        "npz": lambda f: sparse.save_npz(f, matrix),
        "mat": lambda f: scipy.io.savemat(f, variables, do_compression=True),
    }
    data = gm.read_graph(file(written(save[kind]))).data
    found = sparse.coo_array((data.edge_weight, data.edge_index.numpy()), (9, 9))
    assert np.array_equal(found.toarray(), dense) and data.directed != is_symmetric


def test_a_workbook_may_have_a_title_and_other_sheets(file):
    rows = [["Roads"], [], ["from", "to", "km"], [1, 2, 1.5], [2, 3, 4]]
    with pytest.warns(match="taken as a title"):
        graph = gm.read_graph(file(as_workbook(rows, Nodes=[["id"], [1]])))
    assert edges_of(graph) == {("1", "2"): 1.5, ("2", "3"): 4}


def test_a_cover_page_is_passed_over_and_two_tables_are_named(file):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            for row, sheet in zip(rows, [book.create_sheet(title)] * len(rows), strict=True):
                sheet.append(row)
        return file(written(book.save))

    roads, cover = [["from", "to"], [1, 2]], [["Survey"], ["Author", "Ann"], ["Year", 2020]]
    for first in (cover[:1], cover):
        assert edges_of(gm.read_graph(workbook(Cover=first, Data=roads))) == {("1", "2"): 1}
    with pytest.raises(ReadError, match="sheets 'North', 'South' may hold the edges"):
        gm.read_graph(workbook(North=roads, South=roads))


def test_other_containers_of_a_table(tmp_path):
    frame = pd.DataFrame({"who": list("abc"), "whom": list("bcd"), "length": [1.0, 2, 3]})
    frame.assign(day=[1, 1, 2]).to_parquet(tmp_path / "parts", partition_cols="day")
    frame.to_parquet(tmp_path / "by_end", partition_cols="who")
    by_ends = frame.set_index(["who", "whom"])
    extras = {"osmid": [1, [2, 3], 4], "geometry": [object()] * 3, "lanes": [["2"], None, ["1"]]}
    for table in (
        tmp_path / "parts",
        pl.from_pandas(frame).lazy(),
        by_ends,
        by_ends["length"],
        frame.set_index("who"),
        tmp_path / "by_end",
        frame.rename(columns={"who": "u", "whom": "v"}).assign(**extras),
    ):
        graph = gm.read_graph(table)
        assert graph.names == list("abcd")
        assert edges_of(graph) == {("a", "b"): 1, ("b", "c"): 2, ("c", "d"): 3}


def test_named_axes_do_not_make_a_list_of_edges_a_pivot():
    frame = pd.DataFrame({"from": [1, 2], "to": [2, 3]}).rename_axis(index="id", columns="field")
    assert gm.read_graph(frame).names == ["1", "2", "3"]


@pytest.mark.parametrize("cells", [("[2 3]", "[3]"), ("{2,3}", "{3}"), ((2, 3), (3,))])
def test_other_collections_of_neighbours_are_no_names(cells):
    with pytest.raises(ReadError, match="holds lists"):
        gm.read_graph(pd.DataFrame({"node": [1, 2], "neighbors": cells}))


def test_lists_of_neighbours_are_no_names(file):
    frame = pd.DataFrame({"node": ["a", "b"], "neighbours": [["b", "c"], ["c"]]})
    for table in (
        frame,
        pl.from_pandas(frame),
        frame.to_csv(index=False),
        written(frame.to_parquet),
    ):
        with pytest.raises(ReadError, match="'neighbours' holds lists; .*explode"):
            gm.read_graph(file(table) if isinstance(table, str | bytes) else table)


@pytest.mark.parametrize("labels", [range(6), list("abcdef"), [30, 10, 20, 7, 8, 9]])
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_a_frame_that_is_an_adjacency_matrix(labels, kind):
    network = nx.path_graph(labels, kind)
    frame = nx.to_pandas_adjacency(network)
    named = frame.rename(columns=str)
    pivot = pd.crosstab(
        *nx.to_pandas_edgelist(network).T.to_numpy(), rownames=["from"], colnames=["to"]
    )
    forms = [frame, frame.astype(bool), frame.iloc[::-1], pl.from_pandas(named)]
    for table in [*forms, pivot][: 5 if kind is nx.Graph else 4]:
        data, names = gm.read_graph(table)
        arcs = {(names[u], names[v]) for u, v in data.edge_index.T.tolist()}
        assert arcs == {(str(u), str(v)) for u, v in network.to_directed().edges}


def test_a_frame_of_numbers_without_headings_is_read_plainly():
    for rows in ([[0, 1, 5], [1, 2, 6], [2, 3, 7]], [[0, 1, 5], [1, 2, 6], [2, 0, 7], [0, 3, 1]]):
        expected = {(str(min(u, v)), str(max(u, v))): length for u, v, length in rows}
        assert edges_of(gm.read_graph(pd.DataFrame(rows), length=2)) == expected


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("index", [None, [7, 8, 9, 6], list("abcd")])
def test_a_wide_frame_with_many_gaps_has_two_sides(blank, index):
    entries = np.array([[5, 0, 1], [0, 3, 0], [1, 1, 0], [0, 0, 2]])
    frame = pd.DataFrame(np.where(entries > 0, entries, blank), index, list("xyz"))
    ends = zip(*entries.nonzero(), strict=True)
    expected = {(f"column:{'xyz'[j]}", f"row:{frame.index[i]}") for i, j in ends}
    assert set(edges_of(gm.read_graph(frame))) == expected


def test_a_frame_that_is_a_matrix_of_distances():
    frame = pd.DataFrame([[0, 3, 4], [3, 0, 5], [4, 5, 0]], list("abc"), list("abc"))
    assert GraphDistances(frame).between("b").tolist() == [[3, 0, 5]]


def test_weights_that_may_be_lengths_are_named_as_for_networkx(file):
    path = file("source,target,weight\na,b,3\nb,c,4\n")
    for table in (gm.read_graph(path), pd.read_csv(path)):
        with pytest.warns(
            match="Distances count hops, although the edges have numbers in 'weight'"
        ):
            assert GraphDistances(table).between("a", "c") == 2
    with warnings.catch_warnings(action="error"):
        assert GraphDistances(gm.read_graph(path, length="weight")).between("a", "c") == 7
        GraphDistances(gm.read_graph(path), None), GraphDistances(gm.read_graph(path, hops=True))


def test_a_workbook_names_its_library(file):
    path = file(as_workbook([["from", "to"], [1, 2]]))
    code = f"""
import sys
sys.modules["openpyxl"] = None
from pyg_gmembed.cli import main
sys.stderr = sys.stdout
main(["info", {str(path)!r}])"""
    assert "needs openpyxl" in run_python(code)


def compressed_matlab(size):
    packed = zlib.compress(bytes(size))
    return b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed


def one_long_name():
    name = pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int32), ["x" * 10**6])
    return written(
        lambda f: pq.write_table(pa.table({"from": name, "to": name}), f, store_schema=False)
    )


def npz(**changes):
    arrays = {"format": "csr", "shape": [2, 2], "indptr": [0, 1, 1], "indices": [1], "data": [1.0]}
    return written(lambda f: np.savez_compressed(f, **arrays | changes))


FAULTS = {
    "expands": lambda: compressed_matlab(10**8),
    "expands more": one_long_name,
    "expands more than": lambda: npz(data=np.zeros(10**7)),
    "claims": lambda: npz(format="coo", shape=[10**9] * 2, row=[0], col=[1]),
    "whole SciPy matrix": lambda: npz(indices=[7]),
    "allow_pickle": lambda: npz(data=np.array([{}])),
    "not a matrix from scipy": lambda: written(lambda f: np.savez(f, edges=[1])),
    "whole Parquet": lambda: written(pd.DataFrame({"a": [1]}).to_parquet)[:-9],
    "0 sparse matrices": lambda: written(lambda f: scipy.io.savemat(f, {"x": [1]})),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_and_limits_of_binary_files_are_named(file, message):
    with pytest.raises(ReadError, match=message):
        gm.read_graph(file(FAULTS[message]()))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"from": [1, 2], "to": [2, None]}, "row 1: an edge needs two names"),
        ({"from": [1, "a"], "to": [2, 3]}, "one type .*from"),
        ({"from": [1, 2], "to": [2, 3], "length": [1, None]}, "row 1: .*no number for a length"),
        ({"from": [1], "to": [2], "length": [1], "cost": [2]}, "--length.*arguments of read_graph"),
        ({"from": [], "to": []}, "no edges"),
    ],
)
def test_faults_of_a_frame_are_named(columns, message):
    with pytest.raises(ReadError, match=message):
        gm.fit(pd.DataFrame(columns))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["length", "distance", "cost", "travel_time", "Distance (km)"])
def test_lengths_have_the_same_names_in_python_as_in_a_file(name):
    frame = pd.DataFrame({"from": [0, 1], "to": [1, 2], name: [2.0, 3.0]})
    network = nx.from_pandas_edgelist(frame, "from", "to", name)
    flat, tall = (path_graph(3).update({name: torch.tensor(x)}) for x in ([2, 3], [[2], [3]]))
    for graph in (frame, network, flat, tall):
        assert GraphDistances(graph).between([0]).tolist() == [[0, 2, 5]]
        assert GraphDistances(graph, None).between([0]).tolist() == [[0, 1, 2]]


def test_events_in_time_are_edges():
    events = TemporalData(
        src=torch.tensor([0, 1, 0]), dst=torch.tensor([1, 2, 1]), t=torch.arange(3)
    )
    assert gm.fit(events, steps=2).distance(2, 0) == 2
    with pytest.warns(match="1 repeated"):
        assert edges_of(gm.read_graph(events)) == {("0", "1"): 1, ("1", "2"): 1}


IDS = {
    "integers": [30, 10, 2**60, -4],
    "digits as text": ["30", "10", "7", "4"],
    "words": ["b", " pad ", "007", "a\nb"],
    "whole floats": [30.0, 1e15, 7.0, 4.0],
    "fractions": [0.5, 1.25, 1e-9, 4.0],
    "dates": [datetime.date(2020, 1, day) for day in (9, 1, 2, 3)],
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("function", [gm.fit, gm.pretrain])
def test_features_join_onto_the_users_table_also_after_loading(kind, function, tmp_path):
    frame = pd.DataFrame({"from": IDS[kind][:-1], "to": IDS[kind][1:]})
    result = function(frame, steps=2)
    result.save(tmp_path / "saved")
    for features in (result.to_frame(), gm.load(tmp_path / "saved").to_frame()):
        joined = frame.join(features, on="to", how="inner")[features.columns]
        rows = [result.to_frame().index.get_loc(node) for node in frame["to"]]
        assert len(features) == 4 and np.array_equal(joined, result.features()[rows])


def test_ids_from_files_networkx_and_node_types(file):
    def index(graph):
        return gm.fit(graph, steps=2).to_frame().index.tolist()

    assert index(gm.read_graph(file("5 3\n3 9\n"))) == [3, 5, 9]
    assert index(gm.read_graph(file("5 3\n3 09\n"))) == ["3", "5", "09"]
    assert index(nx.path_graph(["5", "3"])) == ["5", "3"] and index(path_graph(2)) == [0, 1]
    assert index(pd.DataFrame({"user": [7, 8], "item": ["7", "x"]})) == [
        ("user", 7),
        ("user", 8),
        ("item", "7"),
        ("item", "x"),
    ]
    data = HeteroData(
        {
            "a": {"num_nodes": 1},
            "b": {"num_nodes": 1},
            ("a", "to", "b"): {"edge_index": torch.zeros(2, 1).long()},
        }
    )
    assert index(data) == [("a", 0), ("b", 0)]


def test_a_string_is_a_name_wherever_a_node_is_asked_for(town, fitted):
    frame = pd.DataFrame({"u": ["n0", "n5", "n9"], "v": ["n7", "n8", "n3"], "k": [7, 8, 3]})[1:]
    expected = fitted.distance([5, 9], [8, 3])
    for u, v in [(frame.u, frame.v), (pl.Series(frame.u), frame.k), (["n5", 9], pa.array(frame.v))]:
        assert torch.equal(fitted.distance(u, v), expected)
    assert fitted.bounds("n5", "n8") == fitted.bounds(5, 8)
    assert fitted.nearest("n0", 1, among={"n2", "n90"})[1].tolist() == [2]
    pairs = [["n5", "n9"], ["n8", "n3"]]
    assert fitted.evaluate(town, pairs, nodes=["n5"], ranking=False)["num_pairs"] == 1
    assert torch.equal(fitted.pair_features(pairs), fitted.pair_features([[5, 9], [8, 3]]))
    assert GraphDistances(town).between(["n0"], ["n3"]) == 3
    refitted = gm.fit(town, landmarks=["n4"], pairs=pairs, train_nodes=town.names[:99], steps=2)
    assert refitted.landmarks.tolist() == [[4]]
    features = gm.pretrain(town, steps=1)
    assert (
        features.recommend("n0", 1, among=["n2"])[1]
        == features.nearest("n0", 1, among=["n2"])[1]
        == 2
    )
    with pytest.raises(KeyError, match="no node 'm5'. Did you mean 'n5'"):
        fitted.distance("m5", 0)


@pytest.mark.parametrize("items", [[10, 10, 11], ["a", "a", "b"]])
@pytest.mark.parametrize("labels", [("user_id", "item_id"), ("uid", "iid")])
def test_integer_ids_keep_their_sides_before_they_overlap(items, labels):
    frame = pd.DataFrame(dict(zip(labels, [[1, 2, 2], items], strict=True)))
    before = gm.pretrain(frame, dim=4, steps=2)
    assert len(frame.join(before.to_frame().loc["user"], on=labels[0], how="inner")) == 3
    frame.loc[3] = 10, items[0]
    assert before.extend(frame).to_frame().loc["user"].index.tolist() == [1, 2, 10]


def test_a_column_of_durations_gives_lengths_unless_it_dates_the_edges():
    def lengths(heading):
        frame = {"from": ["a", "b"], "to": ["b", "c"], heading: pd.to_timedelta([1, 2], "min")}
        return gm.read_graph(pd.DataFrame(frame)).data.get("edge_length")

    assert lengths("wait").tolist() == [60, 60, 120, 120] and lengths("timestamp") is None


def test_a_frame_of_attributes_is_matched_by_id():
    edges = pd.DataFrame({"from": [1, 2, 3, 4], "to": [2, 3, 4, 5]})
    table = pd.DataFrame({"age": [10.5, 20, 35, 40, 90]}, index=range(1, 6))

    def features(attributes):
        return gm.pretrain(edges, attributes=attributes, dim=4, steps=2).features()

    expected, shuffled = features(table.to_numpy()), table.iloc[[2, 0, 4, 1, 3]]
    assert not torch.allclose(features(shuffled.to_numpy()), expected, atol=0.01)
    with_column = shuffled.reset_index(names="person")
    for same in (table, shuffled, with_column, pl.from_pandas(with_column)):
        torch.testing.assert_close(features(same), expected)
    with pytest.raises(ReadError, match="no column has the ids of the graph's nodes"):
        features(table.reset_index(drop=True))


def test_padding_has_no_name(fitted):
    index = fitted.nearest(0, 2, among=[5])[1]
    assert (
        [fitted.names[k] for k in index]
        == [fitted.names[k] for k in index.tolist()]
        == ["n5", None]
    )


def test_exports_keep_ids_and_numbers(tmp_path):
    result = gm.pretrain(pd.DataFrame({"from": [30, 10], "to": [10, 20]}), dim=4)
    result.save(saved := str(tmp_path / "saved"))
    assert main(["export", saved, "--features", "-o", str(tmp_path / "x.parquet")]) == 0
    table = pd.read_parquet(tmp_path / "x.parquet").set_index("name").drop(columns="component")
    pd.testing.assert_frame_equal(table, result.to_frame(), check_names=False)
    assert main(["export", saved, "-o", str(tmp_path / "x.emb")]) == 0
    sizes, *rows = (line.split(" ") for line in (tmp_path / "x.emb").read_text().splitlines())
    assert sizes == ["3", "4"] and [row[0] for row in rows] == ["10", "20", "30"]
    assert np.array_equal(np.array(rows, np.float32)[:, 1:], result.features())


def test_word2vec_never_merges_two_names(tmp_path, capsys):
    gm.fit(nx.path_graph(["a b", "a_b"]), steps=2).save(saved := str(tmp_path / "saved"))
    assert main(["export", saved, "-o", str(tmp_path / "x.emb")]) == 1
    assert "2 would be 'a_b'" in capsys.readouterr().err and not (tmp_path / "x.emb").exists()


def test_what_query_writes_it_reads(tmp_path, capsys):
    names = [*AWKWARD, "target", " pad ", "pad", "a\r\nb", "-x"]
    gm.fit(nx.path_graph(names), steps=2).save(saved := str(tmp_path / "saved"))
    assert main(["query", saved, "--csv", "--", *names]) == 0
    (tmp_path / "pairs.csv").write_bytes(capsys.readouterr().out.encode())
    assert main(["query", saved, "--pairs", str(tmp_path / "pairs.csv"), "--json", "7", "NA"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row[end] for row in rows for end in ("source", "target")] == ["7", "NA", *names]
