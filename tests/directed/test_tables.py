"""What a table says about direction, and what it leaves open."""

import math

import networkx as nx
import pandas as pd
import pytest

import pyg_gmembed as gm
from pyg_gmembed.cli import main
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.io import ReadError

pytestmark = pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning", "ignore:The landmark")


def both_forms(path):
    return GraphDistances(gm.read_graph(path)), GraphDistances(pd.read_csv(path))


@pytest.mark.parametrize(
    ("heading", "one_way", "two_way"),
    [
        ("Type", "Directed", "Undirected"),
        ("oneway", "True", "False"),
        ("oneway", "yes", ""),
        ("One Way", "1", "0"),
        ("oneway", "F", "B"),
        ("ONEWAY", "FT", ""),
        ("is_directed", "t", "f"),
        ("bidirectional", "no", "yes"),
        ("two_way", "0", "1"),
        ("direction", "forward", "both"),
        ("direction", "one-way", "both ways"),
        ("direction", "->", "<->"),
        ("edge_type", "unidirectional", "bidirectional"),
        ("undirected", "False", "True"),
    ],
)
def test_a_column_decides_row_by_row(file, heading, one_way, two_way):
    path = file(f"from,to,{heading}\na,b,{one_way}\nb,c,{two_way}\nc,a,{one_way}\n")
    for exact in both_forms(path):
        assert exact.between(list("abc")).tolist() == [[0, 1, 2], [2, 0, 1], [1, 1, 0]]
    assert "edge_weight" not in gm.read_graph(path).data
    assert not gm.read_graph(path, directed=False).data.directed


@pytest.mark.parametrize("comment", ["# Undirected graph", "# Directed graph", "% sym"])
def test_a_column_outranks_a_comment(file, comment):
    exact = GraphDistances(gm.read_graph(file(f"{comment}\nfrom,to,oneway\na,b,yes\nb,c,no\n")))
    assert exact.paired([list("abbc"), list("bacb")]).tolist() == [1, math.inf, 1, 1]


def test_a_row_may_run_backwards_and_a_street_may_be_listed_from_both_ends(file):
    text = "u,v,length,oneway\na,b,2,-1\nb,c,3,no\nc,b,3,no\nc,d,4,no\nd,c,1,no\n"
    for exact in both_forms(file(text)):
        assert exact.paired([list("abbccd"), list("bacbdc")]).tolist() == [math.inf, 2, 3, 3, 1, 1]
    data = gm.read_graph(file("u,v,weight,oneway\nb,c,3,no\nc,b,3,no\n")).data
    assert not data.directed and data.edge_weight.tolist() == [3, 3]


def test_each_way_has_its_own_cost_and_a_negative_one_is_closed(file):
    rows = "1,5,6,2,-1\n2,6,7,3,9\n3,7,5,4,-1\n4,7,8,-1,1\n"
    for exact in both_forms(file("id,source,target,cost,reverse_cost\n" + rows)):
        assert exact.paired([[7, 6, 8, 7], [6, 7, 7, 8]]).tolist() == [6, 3, 1, math.inf]


@pytest.mark.parametrize("back", ["reverse_co", "rcost", "rev_cost", "cost_reverse"])
def test_the_way_back_has_other_headings(file, back):
    for exact in both_forms(file(f"source,target,cost,{back}\n1,2,3,5\n")):
        assert exact.paired([[1, 2], [2, 1]]).tolist() == [3, 5]


def test_the_way_back_belongs_to_the_chosen_length(file):
    path = file("source,target,cost,reverse_cost,cost_s,reverse_cost_s\n1,2,1,4,9,20\n")
    assert gm.read_graph(path).data.edge_length.tolist() == [1, 4]
    assert gm.read_graph(path, length="cost_s").data.edge_length.tolist() == [9, 20]
    signs = gm.read_graph(file("from,to,dir\n1,2,1\n2,3,0\n3,4,-1\n")).data
    assert signs.edge_index.T.tolist() == [[0, 1], [1, 2], [2, 1], [3, 2]]


def test_a_value_that_is_no_direction_is_named_unless_the_column_is_about_something_else(file):
    with pytest.raises(ReadError, match="'at night' in column 'oneway' is no direction"):
        gm.read_graph(file("from,to,oneway\na,b,yes\nb,c,at night\n"))
    with pytest.raises(ReadError, match="'Mixed' in column 'Type' is no direction"):
        gm.read_graph(file("from,to,Type\na,b,Directed\nb,c,Mixed\n"))
    assert not gm.read_graph(pd.DataFrame({"u": [1], "v": [2], "type": [["a"]]})).data.directed
    assert not gm.read_graph(file("from,to,type,direction\na,b,road,N\nb,c,B,S\n")).data.directed


@pytest.mark.parametrize("header", ["citing,cited", "follower,followee", "citing_id,cited_id"])
def test_some_headings_state_a_direction(file, header):
    for exact in both_forms(file(f"{header}\na,b\nb,c\n")):
        assert exact.paired([["a", "c"], ["c", "a"]]).tolist() == [2, math.inf]


def chain(size, *extra):
    rows = [(k, k + 1, 1.0) for k in range(size)]
    return pd.DataFrame([*rows, *extra], columns=["from", "to", "length"])


@pytest.mark.parametrize(
    ("frame", "back"), [(chain(50, (8, 7, 1)), 1), (chain(300, (8, 7, 50)), 50)]
)
def test_a_table_that_could_be_either_asks(frame, back, file, capsys):
    path = file(frame.to_csv(index=False))
    for table in (frame, gm.read_graph(path)):
        for needs_distances in (gm.fit, GraphDistances):
            with pytest.raises(ValueError, match="1 of its .* both ways.*directed=True"):
                needs_distances(table)
        pairs = [[8, 9], [7, 0]]
        assert GraphDistances(table, directed=True).paired(pairs).tolist() == [back, math.inf]
        assert GraphDistances(table, directed=False).paired(pairs).tolist() == [1, 9]
        assert gm.pretrain(table, dim=2, steps=1).num_nodes == len(frame)
    assert main(["info", str(path)]) == 1 and "--undirected" in capsys.readouterr().err


def test_no_single_row_turns_one_silent_answer_into_another():
    def verdict(size, reversed_rows):
        try:
            return GraphDistances(
                chain(size, *((k + 1, k, 1) for k in range(reversed_rows)))
            ).directed
        except ValueError:
            return None

    assert [verdict(200, count) for count in (0, 1, 2, 99, 100, 199, 200)] == [
        *(False, False, None, None, True, True),
        False,
    ]


@pytest.mark.parametrize("read", [lambda frame: frame, gm.read_graph], ids=["frame", "read"])
def test_a_later_graph_follows_the_saved_one(read):
    plain, one_way = (gm.fit(chain(20), directed=way, steps=2) for way in (None, True))
    for today in (chain(21), chain(21, (8, 7, 1)), chain(21, *((k + 1, k, 1) for k in range(15)))):
        for old in (plain, one_way):
            for new in (old.extend(read(today)), gm.fit(read(today), init=old, steps=2)):
                assert new.directed == old.directed
                assert new.distance(21, 20) == (
                    math.inf if old.directed else pytest.approx(1, 1e-3)
                )
                assert new.evaluate(read(today), ranking=False)["directed"] == old.directed
    features = gm.pretrain(chain(20), directed=True, steps=1).extend(read(chain(21)))
    assert 20 in features.recommend(21, 30, as_frame=True).target.tolist()


def test_a_stated_direction_is_never_overridden():
    one_way = gm.fit(nx.path_graph(5, nx.DiGraph), steps=2)
    assert one_way.extend(nx.path_graph(6)).distance(5, 0) == 5
    with pytest.raises(ValueError, match="undirected, but this graph is directed"):
        gm.fit(chain(5), steps=2).extend(chain(6).assign(oneway=True))


def test_the_command_follows_the_saved_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chain(20).to_csv("old.csv", index=False)
    chain(21, (8, 7, 1)).to_csv("new.csv", index=False)
    for flags in ([], ["--directed"]):
        assert main(["fit", "old.csv", "-o", "old", "--steps=2", *flags]) == 0
        assert main(["extend", "old", "new.csv", "-o", "new"]) == 0
        assert gm.load("new").distance(21, 20).isinf() == bool(flags)
