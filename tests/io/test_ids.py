"""An integer is the user's id unless it is in a tensor, and ids come back as they came."""

import csv
import datetime
import io

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, strategies as st

import pyg_gmembed as gm
from pyg_gmembed.cli import main
from pyg_gmembed.distances import GraphDistances, MatrixDistances

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LENGTHS = [1.0, 10, 100, 1000]


def chain(ids, dtype=None):
    ids = pd.Series(ids, dtype=dtype)
    ends = {"source": ids[:-1], "target": ids[1:].set_axis(range(4))}
    return pd.DataFrame(ends | {"length": LENGTHS})


def embedded(graph):
    """Every node is a landmark, so its answers are exact."""
    return gm.Embedding.from_points(torch.rand(5, 2), graph)


@pytest.fixture(scope="module", params=["pandas", "polars", "networkx", "file", "saved"])
def graph_and_embedding(request, tmp_path_factory):
    frame, path = chain([3, 1, 4, 2, 0]), tmp_path_factory.mktemp("ids") / "chain"
    frame.to_csv(path, index=False)
    graph = {
        "polars": pl.from_pandas(frame),
        "networkx": nx.from_pandas_edgelist(frame, edge_attr="length"),
        "file": gm.read_graph(path),
    }.get(request.param, frame)
    embedding = embedded(graph)
    embedding.save(path)
    return graph, gm.load(path) if request.param == "saved" else embedding


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pd.Index, pl.Series, pa.array])
def test_integers_are_ids_in_any_container(graph_and_embedding, kind):
    graph, embedding = graph_and_embedding
    u, v = kind([3, 1, 4, 2]), kind([1, 4, 2, 0])
    exact = GraphDistances(graph)
    found = embedding.distance(u, v), *embedding.bounds(u, v), exact.between(u, v).diagonal()
    for values in (*found, exact.paired([u, v])):
        assert values.tolist() == pytest.approx(LENGTHS, 1e-3)
    for index in (embedding.nearest(u, 1)[1], exact.nearest(u, 1)[1]):
        assert [embedding.names[k] for k in index.flatten()] == ["1", "3", "1", "4"]
    assert embedding.names[embedding.nearest(3, 1, among=kind([2, 0]))[1]] == "2"


def test_single_ids_tables_and_tensors(graph_and_embedding):
    graph, embedding = graph_and_embedding
    frame = chain([3, 1, 4, 2, 0])
    assert embedding.distance(frame.source[0], frame.target[0]) == pytest.approx(1, 1e-2)
    assert embedding.distance(4, 2.0) == embedding.distance("4", "2") == pytest.approx(100, 1e-3)
    u, v = embedding.index([4, 2])
    assert embedding.distance(u, v) == embedding.distance([u], [v]) == embedding.distance(4, 2)
    assert GraphDistances(graph).paired(frame).tolist() == LENGTHS
    indices = torch.stack([embedding.index(frame.source), embedding.index(frame.target)])
    assert torch.equal(embedding.pair_features(frame), embedding.pair_features(indices))
    assert embedding.evaluate(graph, frame, among=[3, 1, 4], ranking=False)["num_pairs"] == 2
    for unknown in (5, [1, 5], np.array([1, 5]), -1):
        with pytest.raises(KeyError, match=r"no node -?[15]\. .*For indices, pass a torch tensor"):
            embedding.distance(unknown, 1)


def test_the_options_of_fit_take_ids():
    frame = chain([50, 40, 30, 20, 10])
    embedding = gm.fit(frame, landmarks=[40], train_nodes=[50, 40, 30], pairs=frame[:2], steps=2)
    assert embedding.names[embedding.landmarks[0, 0]] == "40"


def test_a_mask_goes_by_position_unless_its_index_has_the_ids():
    embedding = embedded(chain([50, 40, 30, 20, 10]))
    by_position = np.array([True, False, False, False, False])  # the names are sorted
    by_id = pd.Series([False, False, False, False, True], [50, 40, 30, 20, 10])
    for mask in (by_position, by_position.astype(int), list(by_position), by_id):
        assert embedding.names[embedding.nearest(50, 1, among=mask)[1]] == "10"


def test_integers_stay_indices_where_the_ids_are_text():
    embedding = embedded(nx.path_graph(["3", "1", "4", "2", "0"]))
    assert embedding.distance(0, 1) == embedding.distance("3", "1") == 1
    assert MatrixDistances([[0, 2], [3, 0]], names=[1, 0]).between([0], [1]) == 3


IDS = {
    "int32": ([5, 3, 9, 1, 7], "int32"),
    "nullable": ([5, 3, 9, 1, 7], "Int64"),
    "extremes": ([2**63 - 1, -(2**63), 0, 2**63 - 2, 1], "int64"),
    "unsigned": ([2**64 - 1, 2**64 - 2, 0, 2**63, 1], "uint64"),
    "huge": ([10**30, 10**30 + 1, 0, -(10**30), 1], object),
    "whole floats": ([5.0, 3.0, 9.0, 1.0, 7.0], float),
    "fractions": ([0.1, 1e-9, 4.0, 1.5, 7.25], float),
    "float32": ([0.1, 1e-9, 4.0, 1.5, 7.25], "float32"),
    "tuples": ([(0, 1), (1, 0), (2, 3), (0, 0), (4, 4)], object),
    "dates": ([datetime.date(2020, 1, day) for day in (5, 3, 9, 1, 7)], object),
    "times": (pd.date_range("2020-01-01", periods=5, freq="5h"), None),
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_work_and_come_back_in_their_own_type(kind, tmp_path):
    frame = chain(*IDS[kind])
    embedded(frame).save(tmp_path / "saved")
    embedding = gm.load(tmp_path / "saved")
    assert embedding.distance(frame.source, frame.target).tolist() == pytest.approx(LENGTHS, 1e-3)
    assert embedding.distance(frame.source[2], frame.target[2]) == pytest.approx(100, 1e-3)
    found = embedding.nearest(frame.target, 1, as_frame=True)
    assert list(found) == ["source", "target", "rank", "distance"]
    assert found.source.tolist() == frame.target.tolist()
    assert found.target.tolist() == frame.source.tolist()
    assert set(embedding.to_frame().index) == {*frame.source, *frame.target}
    assert found.target.dtype.kind == frame.source.dtype.kind


def test_the_types_of_numpy_and_bytes():
    for labels in (
        np.float32([3, 1, 2, 0, 4]),
        list(map(tuple, np.eye(5, dtype=int))),
        [bytes([k]) for k in range(5, 0, -1)],
    ):
        embedding = embedded(nx.path_graph(list(labels)))
        assert embedding.distance(labels[0], labels[1]) == 1
    assert (
        embedded(nx.path_graph(list(map(tuple, np.eye(5, dtype=int))))).index((0, 1, 0, 0, 0)) == 1
    )
    times = chain(*IDS["times"]).astype({"source": "M8[ns]", "target": "M8[ns]"})
    assert embedded(times).index(times.target.to_numpy()).tolist() == [1, 2, 3, 4]


def test_two_widths_of_integer_are_integers():
    frame = chain([5, 3, 9, 1, 7]).astype({"source": "int32"})
    assert embedded(frame).to_frame().index.tolist() == [1, 3, 5, 7, 9]


@pytest.mark.parametrize("labels", [IDS["tuples"][0], IDS["huge"][0], [4, "hub", 0, (1, 2), 2]])
def test_the_labels_of_networkx(labels):
    embedding = embedded(nx.path_graph(labels))
    assert embedding.to_frame().index.tolist() == labels
    assert embedding.distance(labels[0], labels).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(KeyError):
        embedding.distance(labels[0], (3, 3))


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=9, unique=True), st.data())
def test_any_integers_find_their_nodes(ids, data):
    places = data.draw(st.lists(st.integers(0, len(ids) - 1), min_size=1, max_size=9))
    found = GraphDistances(nx.path_graph(ids)).between(ids[:1], np.array(ids)[places])
    assert found.tolist() == [places]


def test_a_read_only_array_makes_no_noise():
    nodes = np.arange(5)
    nodes.flags.writeable = False
    assert embedded(nx.path_graph("abcde")).distance(nodes, 0).tolist() == [0, 1, 2, 3, 4]


def test_a_phone_number_stays_text_in_a_spreadsheet(tmp_path, capsys):
    names = ["+41791234567", "+1", "-7", "a", "b"]
    embedded(nx.path_graph(names)).save(saved := str(tmp_path / "saved"))
    assert main(["export", saved]) == 0
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))[1:]
    assert [row[0] for row in rows] == ["'+41791234567", "'+1", "-7", "a", "b"]


@pytest.mark.parametrize("kind", IDS)
def test_every_kind_of_id_can_be_exported(kind, tmp_path):
    embedding = embedded(chain(*IDS[kind]))
    embedding.save(saved := str(tmp_path / "saved"))
    assert main(["export", saved, "-o", str(tmp_path / "x.parquet")]) == 0
    names = pd.read_parquet(tmp_path / "x.parquet")["name"]
    assert embedding.index(names).tolist() == list(range(5))


def test_a_later_graph_keeps_the_type_of_the_ids(file):
    def grown(old, new):
        return gm.fit(gm.read_graph(file(old)), steps=2).extend(gm.read_graph(file(old + new)))

    embedding = grown("from,to\n3,2\n2,1\n", "1,guest\nguest,a\na,b\n")
    assert embedding.to_frame().index.tolist() == [3, 2, 1, "guest", "a", "b"]
    assert embedding.distance(3, "guest") == 3
    as_text = gm.fit(pd.DataFrame({"from": ["3", "2"], "to": ["2", "1"]}), steps=2)
    later = as_text.extend(pd.DataFrame({"from": [3, 2], "to": [2, 1]}))
    assert later.to_frame().index.tolist() == ["1", "2", "3"]
