"""What the columns of a table mean."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import edges_of
from hypothesis import given, strategies as st

from pyg_gmembed import read_graph, read_matrix
from pyg_gmembed.io import ReadError

pytestmark = pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning")

PATH = {("p", "q"): 1, ("q", "r"): 1, ("r", "s"): 1}


@pytest.mark.parametrize(
    "text",
    [
        ",left,right\n0,p,q\n1,q,r\n2,r,s\n",
        "Unnamed: 0,left,right\n4,p,q\n9,q,r\n2,r,s\n",
        '"V1" "V2"\n"1" "p" "q"\n"2" "q" "r"\n"3" "r" "s"\n',
        "from to\n1 p q\n2 q r\n3 r s\n",
        "X,from,to\n1,p,q\n2,q,r\n3,r,s\n",
        "subject,verb,object\np,has,q\nq,has,r\nr,is,s\n",
        "drug,relation,disease\np,has,q\nq,has,r\nr,is,s\n",
        "idx,node1,node2\n0,p,q\n1,q,r\n2,r,s\n",
        "protein_x,protein_y\np,q\nq,r\nr,s\n",
        "p,q,road\nq,r,rail\nr,s,road\n",
        "from,to,edge_id\np,q,71\nq,r,72\nr,s,75\n",
        "from,to,EdgeID,grade,chance\np,q,71,1990,.5\nq,r,72,1991,.5\nr,s,75,1992,.5\n",
    ],
)
def test_row_numbers_relations_and_ids_are_neither_ends_nor_weights(file, text):
    graph = read_graph(file(text))
    assert edges_of(graph) == PATH and "edge_weight" not in graph.data


def test_the_weights_may_follow_an_id(file):
    data = read_graph(file("from,to,pmid,score\np,q,811,0.5\n")).data
    assert data.edge_weight.tolist() == [0.5, 0.5]


def test_an_index_is_an_end_if_only_one_other_column_can_be(file):
    graph = read_graph(file(",boss,length\n1,0,5\n2,0,6\n3,1,7\n"))
    assert edges_of(graph) == {("0", "1"): 5, ("0", "2"): 6, ("1", "3"): 7}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,p,q\n1,q,r\n2,r,s\n", "pqrs"),
        ("1 5 6\n2 6 7\n3 7 8\n", "5678"),
        ("0,0,1\n1,1,2\n2,2,3\n", "0123"),
        ("0 5 6 0.5\n1 6 7 1.5\n2 7 8 2\n", "5678"),
        ("1 2 4\n2 3 3\n3 4 9\n", "1234"),
    ],
)
def test_without_headings_only_a_column_that_counts_the_rows_is_passed_over(file, text, names):
    assert set(edges_of(read_graph(file(text)))) == {(names[k], names[k + 1]) for k in range(3)}


@pytest.mark.parametrize(
    ("text", "source", "target", "names"),
    [
        ("p has q\nq has r\nr is s\n", 1, 3, "pqrs"),
        ("5 has 6\n6 has 7\n7 is 8\n", 1, 3, "5678"),
        ("14,p,q\n3,q,r\n9,r,s\n", 2, 3, "pqrs"),
        ("who,whom,tag 1,tag 2\np,q,r,s\nq,r,s,p\nr,s,p,q\n", "who", "whom", "pqrs"),
    ],
)
def test_where_two_readings_remain_the_error_names_both(file, text, source, target, names):
    with pytest.raises(ReadError, match="may be the columns .*, or .*--source") as caught:
        read_graph(file(text))
    assert f"{source} and {target}" in str(caught.value)
    found = read_graph(file(text), source=source, target=target)
    assert set(edges_of(found)) == {(names[k], names[k + 1]) for k in range(3)}


@pytest.mark.parametrize(
    "text",
    [
        "from,to,tags\np,q,a|b|c\nq,r,d|e|f\nr,s,g|h|i\n",
        "p,q,a;b;c\nq,r,d;e;f\nr,s,g;h;i\n",
        "p;q;a,b,c\nq;r;d,e,f\nr;s;g,h,i\n",
        "p|q|a,b\nq|r|d,e\nr|s|g,h\n",
        "Pupil,Mate,Remark 1,Remark 2\np,q,good,old\nq,r,fair,new\nr,s,good,new\n",
        "Pupil,Mate,from_class,to_class\np,q,one,five\nq,r,two,six\nr,s,one,six\n",
        "town,to\np,q\nq,r\nr,s\n",
        "source,other\np,q\nq,r\nr,s\n",
        "n,street,from_node_,to_node_id\n1,Elm,p,q\n2,Oak,q,r\n3,Elm,r,s\n",
        "n,street,start_stat,end_statio\n1,Elm,p,q\n2,Oak,q,r\n3,Elm,r,s\n",
        "from,to,kind,length\np,q,2,1\nq,q,1,\nq,r,2,1\nr,s,2,1\n",
    ],
)
def test_the_plain_reading_comes_first(file, text):
    assert edges_of(read_graph(file(text))) == PATH


@pytest.mark.parametrize("heading", ["distance", "weight"])
@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_a_mark_that_may_group_thousands_is_not_guessed(file, heading, mark, other):
    path = file(f"from;to;{heading}\na;b;1{mark}200\nb;c;800\n")
    with pytest.raises(ReadError, match=f"line 2: .*1{mark}200 may mark decimals or thousands"):
        read_graph(path)
    for decimal, value in ((mark, 1.2), (other, 1200)):
        data = read_graph(path, decimal=decimal).data
        assert data.get("edge_length", data.get("edge_weight"))[0] == pytest.approx(value)


@pytest.mark.parametrize(
    ("header", "row", "sides"),
    [
        ("rating_id,user_id,movie_id,rating", "9{k},{u},{v},4", ("user", "movie")),
        ("id,userId,movieId", "{k},{u},{v}", ("user", "movie")),
        ("review_id,user_id,business_id,stars", "r{k},{u},{v},4", ("user", "business")),
        ("user_id,item_id,start,end", "{u},{v},2020-01-0{k},2021-01-0{k}", ("user", "item")),
        ("buyer_id,product_id", "{u},{v}", ("buyer", "product")),
        ("user_id:token,item_id:token", "{u},{v}", ("user", "item")),
    ],
)
def test_users_and_items_are_found_among_other_columns(file, header, row, sides):
    links = [(1, 1), (1, 2), (2, 2)]
    rows = (row.format(k=k + 1, u=u, v=v) for k, (u, v) in enumerate(links))
    expected = {tuple(sorted([f"{sides[0]}:{u}", f"{sides[1]}:{v}"])) for u, v in links}
    assert set(edges_of(read_graph(file("\n".join([header, *rows]))))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Person,Friend,from,to\np,q,2001,2003\nq,r,2003,2009\n",
        "Person,Friend,from_city,to_city\np,q,Bern,Thun\nq,r,Thun,Biel\n",
        "user_id,item_id,source,destination\n1,1,web,cart\n1,2,cart,shop\n",
        "visitorid,event,itemid\n1,view,7\n2,view,8\n",
    ],
)
def test_two_pairs_of_headings_that_both_fit_are_named(file, text):
    with pytest.raises(ReadError, match="the ends may be the columns .*, or "):
        read_graph(file(text))


def test_two_delimiters_that_both_fit_are_named(file):
    with pytest.raises(ReadError, match="may be ';' or ','; say which with --delimiter"):
        read_graph(file("a,b;c\nd,e;f\ng,h;i\n"))


@given(st.integers(0, 10**6), st.sampled_from([12, 60, 400]), st.integers(0, 1), st.booleans())
def test_a_tree_that_counts_up_and_a_list_with_row_numbers_are_told_apart(
    file, seed, n, first, is_tree
):
    rng = np.random.default_rng(seed)
    if is_tree:
        edges = [(first + k, first + rng.integers(k)) for k in range(1, n)]
        rows = [(*edge, rng.integers(1, 10)) for edge in edges]
    else:
        network = nx.connected_watts_strogatz_graph(n, 4, 0.3, seed=seed)
        edges = sorted((first + u, first + v) for u, v in network.edges)
        rows = [(first + k, *edge) for k, edge in enumerate(edges)]
    found = read_graph(file("".join(f"{a},{b},{c}\n" for a, b, c in rows)))
    assert set(edges_of(found)) == {tuple(sorted(map(str, edge))) for edge in edges}


# A header, a row with {} for its ends, and the length and the weight that it gives.
HEADERS = [
    ("segment,tail_junction,head_junction", "9,{},{}", None, None),
    ("from_stop_id,to_stop_id,transfer_type,min_transfer_time", "{},{},2,90", 90, None),
    ("airport1,airport2,carrier,minutes", "{},{},7,50", 50, None),
    ("u,v,length,name", "{},{},4.5,", 4.5, None),
    ("u,v,key,osmid,length,speed_kph,travel_time", "{},{},0,811,30.5,50,2.2", 30.5, None),
    (
        "tripduration,starttime,stoptime,start station id,start station latitude,"
        "end station id,end station latitude",
        "61,2019-01-01,2019-01-02,{},40.7,{},40.8",
        61,
        None,
    ),
    ("start_time,end_time,start_station_id,end_station_id,duration_sec", "1,2,{},{},61", 61, None),
    ("YEAR,ORIGIN,DEST,AIR_TIME,DISTANCE", "2020,{},{},55,300", 300, None),
    ("X1,Y1,X2,Y2,FNODE_ID,START_NODE,END_NODE,Length_m", "1,2,3,4,5,{},{},8", 8, None),
    ("source,target,timestamp", "{},{},1300000000", None, None),
    ("source,target,time", "{},{},1300000000", None, None),
    ("source,target,arrival_time,rating", "{},{},830,4", None, 4),
    ("source,target,travel time", "{},{},0:01:30", 90, None),
    ("Source,Target,Type,Id,Weight", "{},{},Undirected,7,2.5", None, 2.5),
    ("date,sender,recipient,amount", "2020-01-01,{},{},12", None, 12),
    ("protein1,protein2,neighborhood,combined_score", "{},{},0,900", None, 900),
    ("weight,node_a,node_b,cost", "3,{},{},5", 5, 3),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("header", "row", "length", "weight"), HEADERS)
def test_headings_say_what_columns_hold_in_files_and_frames_alike(
    file, header, row, length, weight
):
    path = file("\n".join([header, *(row.format(k, k + 1) for k in (10, 11, 12))]))
    for graph in (read_graph(path), read_graph(pd.read_csv(path))):
        assert edges_of(graph) == {(str(k), str(k + 1)): length or 1 for k in (10, 11, 12)}
        assert ("edge_length" in graph.data) == (length is not None)
        assert graph.data.get("edge_weight", torch.empty(0)).tolist() == [weight] * 6 * bool(weight)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("header", "sides"),
    [
        ("user,item,rating", ["user", "item"]),
        ("userId,movieId,rating", ["user", "movie"]),
        ("customer_id,recipe_id,score", ["customer", "recipe"]),
        ("user_id,friend_id,weight", None),
        ("buyer_id,seller_id,amount", None),
        ("paper,cited_paper,weight", None),
        ("employee_id,manager_id,weight", None),
        ("user1,user2,weight", None),
    ],
)
def test_two_kinds_of_node_keep_their_ids_apart(file, header, sides):
    path = file(header + "\n1,2,4\n2,3,5\n")
    names = (
        [f"{sides[0]}:1", f"{sides[0]}:2", f"{sides[1]}:2", f"{sides[1]}:3"]
        if sides
        else ["1", "2", "3"]
    )
    assert read_graph(path).names == names
    assert [len(read_graph(path, bipartite=choice).names) for choice in (True, False)] == [4, 3]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("7,8.0\n8,9.0\n", ["7", "8", "9"]),
        ("5,2e+06\n2000000,6\n", ["5", "6", "2000000"]),
        ("007,7.0\n7,8\n", ["007", "7", "8"]),
        ("7.0,8.0\n8.0,9.0\n", ["7.0", "8.0", "9.0"]),
        ("1.1,1.10\n1.10,1.2\n", ["1.1", "1.10", "1.2"]),
    ],
)
def test_two_spellings_of_a_whole_number_are_one_node(file, text, names):
    graph = read_graph(file("from,to\n" + text))
    assert graph.names == names and graph.data.num_edges == 4


@pytest.mark.parametrize(
    "text", [",p,q,r\np,0,2,0\nq,2,0,3\nr,0,3,0\n", "0,1,2,3\n1,0,2,0\n2,2,0,3\n3,0,3,0\n"]
)
def test_a_matrix_that_could_mean_two_things_needs_a_format(file, text):
    with pytest.raises(ReadError, match="--format matrix for distances, or --format adjacency"):
        read_graph(file(text))
    assert read_graph(file(text), format="adjacency").data.edge_weight.tolist() == [2, 2, 3, 3]
    assert list(edges_of(read_graph(file(text), format="matrix")).values()) == [2, 0, 3]


def test_points_that_coincide_leave_a_matrix_distances(file):
    graph = read_graph(file(",p,q,r\np,0,0,4\nq,0,0,4.1\nr,4,4.1,0\n"))
    assert edges_of(graph) == {("p", "q"): 0, ("p", "r"): 4, ("q", "r"): 4.1}


def test_blanks_in_an_adjacency_matrix_keep_its_direction(file):
    data = read_graph(file(",p,q,r\np,,1,\nq,,,1\nr,1,,\n")).data
    assert data.directed and data.edge_index.T.tolist() == [[0, 1], [1, 2], [2, 0]]


@pytest.mark.parametrize("read", [read_graph, read_matrix])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",p,q,r\np,0,1,2\nq,1,0,?\nr,2,1,0\n", r"line 3: .*'q' to 'r', but '\?'"),
        ("0 1 0 0\n1 0 x 0\n0 1 0 1\n0 0 1 0\n", "line 2: .*but 'x'"),
        ("x 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n", "line 1: .*but 'x'"),
        (",p,q,r\np,0,1,2\nq,1,0,3\nr,2,3,0\nTotal,3,4,5\n", "line 5: the label 'Total'"),
        (",p,q,r\np,0,,2\nq,,0,3\nr,2,3,0\n", "'p' to 'q' is missing"),
        (",p,q,r\np,0,1,2\nq,1,0,3\nt,2,3,0\n", "line 4: the label 't'"),
        (",p,q,r\np,0,1,2\nq,1,0,3\n", "more labels"),
        ("p q r s\np 4 5 6\nq 7 8\nr 9\ns\n", "must be 0|missing"),
    ],
)
def test_a_fault_in_a_matrix_is_named(file, read, text, message):
    with pytest.raises(ReadError, match=message):
        read(file(text))


@pytest.mark.parametrize("text", ["1 2 3\n2 3 4\n3 1 5\n", "p q 1\np s 2\nq r 3\nr s 4\n"])
def test_a_short_edge_list_is_no_matrix(file, text):
    rows = [line.split() for line in text.splitlines()]
    expected = {tuple(sorted(row[:2])): float(row[2]) for row in rows}
    assert edges_of(read_graph(file(text), length=3)) == expected
