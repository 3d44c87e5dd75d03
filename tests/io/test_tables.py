"""Edge lists and matrices, as people save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import edges_of
from hypothesis import given, strategies as st

from pyg_gmembed import read_graph, read_matrix
from pyg_gmembed.io import ReadError, ReadWarning

pytestmark = pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning")

CLEAN = "source,target,length\nZürich,007,1.5\n007,7,2\n7,NA,0.25\n"
ROADS = {("007", "Zürich"): 1.5, ("007", "7"): 2, ("7", "NA"): 0.25}


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Swiss roads, second edition\n\n" + CLEAN,
    "padded title": "Swiss roads,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "comments": "# it's 5\" long\n" + CLEAN + "# the end\n",
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "capitals": CLEAN.replace("source,target,length", "FROM,To,Distance (km)"),
    "extra": 'id,Cost,note,target,source\n1,1.5,"a,\nb",007,Zürich\n2,2,,7,007\n3,.25,c,NA,7',
    "networkx": "Zürich 007 {'length': 1.5}\n007 7 {'length': 2}\n7 NA {'length': 0.25}\n",
    "R": '"from" "to" "length"\n"1" "Zürich" "007" 1.5\n"2" "007" "7" 2\n"3" "7" "NA" .25',
    "no-break spaces": CLEAN.replace(",007", ",007\u00a0"),
    "spaces around quotes": CLEAN.replace(",007,", ' , "007" , '),
    "a wrapped heading": CLEAN.replace("length", '"length\nin km"'),
    "a comment among the rows": CLEAN.replace("\n7", "\n% by road\n7"),
    "comments after the rows": CLEAN.replace(",", " ").replace("\n", " # seen\n"),
    "dicts": "Zürich\t007\t{'length': 1.5}\n007\t7\t{'length': 2}\n7\tNA\t{'length': .25}",
    "gz": gzip.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "zip": zipped({"roads.csv": CLEAN, "README": "Roads", "__MACOSX/._roads.csv": "x"}),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_graph(form, file):
    assert edges_of(read_graph(file(SAVED[form]))) == ROADS


names = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12)
names = names.filter(lambda name: name == name.strip()) | st.sampled_from(['a"b', "a,b;c", "1e3"])


@given(
    st.lists(st.tuples(names, names, st.floats(0, 1e30)), min_size=1, max_size=30),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_comes_back(file, rows, delimiter, quoting):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([("source", "target", "length"), *rows])
    expected = {}
    for u, v, length in sorted(rows, key=lambda row: -row[2]):
        if u != v:
            expected[min(u, v), max(u, v)] = length
    graph = read_graph(
        file(text.getvalue()), delimiter=delimiter, comments="", header=True, directed=False
    )
    assert edges_of(graph) == expected
    assert set(graph.names) == {name for row in rows for name in row[:2]}


@given(st.lists(st.tuples(*[st.integers(0, 10**13)] * 2), min_size=4, max_size=60))
def test_whole_numbers_of_any_size_are_just_names(file, pairs):
    graph = read_graph(file("".join(f"{u} {v}\n" for u, v in pairs)), format="edges", header=False)
    assert graph.names == [str(k) for k in sorted({k for pair in pairs for k in pair})]
    assert set(edges_of(graph)) == {tuple(sorted(map(str, p))) for p in pairs if p[0] != p[1]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("from,to\nLa\u00a0Côte,Bex\nLa Co\u0302te,Sion\n", ["La Côte", "Bex", "Sion"]),
        ("from,to\nCo\u0302te,Bex\n", ["Co\u0302te", "Bex"]),
        ("# pages\n%C3%85\tb\nb\t%25\n", ["%C3%85", "b", "%25"]),
        ("%C3%85 b\nb %C3%85x\n", ["%C3%85", "b", "%C3%85x"]),
        ("from,to\n#a,#b\nc,#a\n", ["#a", "#b", "c"]),
        ('from,to\n"a\n# b",c\nc,d\n', ["a\n# b", "c", "d"]),
        ('from,to\nc,d\n# see "e\nc,"a\n#b"\n', ["c", "d", "a\n#b"]),
        ("n1,n2\nn3,n4\n", ["n1", "n2", "n3", "n4"]),
        ("% bip unweighted\n1 1\n1 2\n", ["L1", "R1", "R2"]),
    ],
)
def test_names_that_only_look_like_something_else(file, text, names):
    assert read_graph(file(text)).names == names


def test_the_weights_of_repeated_rows_add_up(file):
    data = read_graph(file("from,to,amount\na,b,2\nb,c,1\na,b,5\n")).data
    assert data.edge_weight.tolist() == [7, 7, 1, 1]


@given(st.lists(st.text("ab\0é", min_size=1, max_size=40), min_size=2, max_size=200))
def test_names_of_any_length_are_told_apart(names):
    heads = ["a" * 14 + name for name in reversed(names)]
    graph = read_graph(pa.table({"from": names, "to": heads}), directed=True)
    assert graph.names == list(
        dict.fromkeys(name for pair in zip(names, heads, strict=True) for name in pair)
    )
    found = {(graph.names[u], graph.names[v]) for u, v in graph.data.edge_index.T.tolist()}
    assert found == {(u, v) for u, v in zip(names, heads, strict=True) if u != v}


@pytest.mark.parametrize("threads", [1, 3])
def test_a_long_list_crosses_chunks_and_threads(file, threads):
    torch.set_num_threads(threads)
    graph = read_graph(
        file("".join(f"node-number-{k} node-number-{k + 1}\n" for k in range(200_000)))
    )
    assert graph.names == [f"node-number-{k}" for k in range(200_001)]
    assert graph.data.edge_index.diff(dim=0).abs().tolist() == [[1] * 400_000]


@pytest.mark.parametrize("num_nodes", [3, 256, 5000])
def test_the_arcs_of_a_long_list_are_sorted_and_distinct(file, num_nodes):
    pairs = np.random.default_rng(0).integers(num_nodes, size=(70_000, 2))
    data, _ = read_graph(file("".join(f"{u} {v}\n" for u, v in pairs)), directed=False)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    assert np.array_equal(data.edge_index.T, np.unique([*pairs, *pairs[:, ::-1]], axis=0))


@pytest.mark.parametrize("written", ["1,234.5", "1.234,5", "1 234,5", "1\u202f234,5", "1'234.5"])
@pytest.mark.parametrize("heading", ["length", "weight"])
def test_thousands_may_be_grouped(file, written, heading):
    data = read_graph(file(f"from\tto\t{heading}\na\tb\t{written}\nb\tc\t7\n")).data
    assert data[f"edge_{heading}"].tolist() == [1234.5, 1234.5, 7, 7]


@pytest.mark.parametrize("odd", ["007", "0x7", "-7", "00", "4000000000"])
def test_one_odd_name_among_many_integers_stays_itself(file, odd):
    text = "".join(f"{k} {k + 1}\n" for k in range(3000)) + f"3 {odd}\n"
    assert set(read_graph(file(text)).names) == {*map(str, range(3001)), odd}


def test_a_fault_far_down_a_list_has_its_line(file):
    text = "# roads\nfrom,to,length\n" + "a,b,1\n\n" * 3000
    for row, message in [("a,b,-1", "length -1"), ("a,,1", "two names"), ('"a,b,1', "quote")]:
        with pytest.raises(ReadError, match=f"line 6003: .*{message}"):
            read_graph(file(text + row))


def test_other_numbers_are_weights_until_a_flag_says_otherwise(file):
    calls = file("caller,callee,gap\na,b,3\nb,c,4\n")
    with pytest.warns(ReadWarning) as caught:
        data = read_graph(calls).data
    assert any("--length gap" in str(warning.message) for warning in caught)
    assert "edge_length" not in data and data.edge_weight.tolist() == [3, 3, 4, 4]
    assert edges_of(read_graph(calls, length="gap")) == {("a", "b"): 3, ("b", "c"): 4}
    assert "edge_length" not in read_graph(file(CLEAN), hops=True).data
    numbered = file("0 5 6 0.5\n1 6 7 1.5\n")
    picked = read_graph(numbered, source=2, target=3, length=4)
    assert edges_of(picked) == {("5", "6"): 0.5, ("6", "7"): 1.5}


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("1 2\n2 2\n", "1 self-loops"),
        ("from,to\nBern,Basel\nBERN,Thun\n", "'Bern' and 'BERN' look alike"),
        ("from,to,cost\na,b,2\na,b,1\n", "keeping the shortest"),
        ("Roads\n" + CLEAN, "taken as a title"),
        ("from,to\nBern,Basel\nBern.,Thun\n", "look alike"),
        ("from,to\n1,2\n2,3\n3,n/a\n", "all names are numbers but 'n/a'"),
        ("from,to,weight\na,b,0\nb,c,1\n", "1 edges of weight 0"),
        ("from,to,weight\na,b,2\nb,c,\n", "line 3: 1 edges have no number for a weight"),
        ("from,to,weight\na,b,2\nb,c,3\nc,d,many\n", "line 4: 1 edges have no number for a weight"),
        ("0,1\n5,6\n6,7\n", "--header makes them headings"),
        ("left,right\na,b\nb,c\n", "--header makes them headings"),
    ],
)
def test_nothing_is_dropped_or_assumed_in_silence(file, text, notice):
    with pytest.warns(ReadWarning, match=notice):
        read_graph(file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("source,target\n", "no edges"),
        ("user_id,item_id,rating\n", "no edges"),
        ("1 2\n2 3\n4\n5 6\n", "line 3: an edge needs two names"),
        ("source,target\na,b\nc,d,e\n", "line 3: there are 3 fields"),
        ('source,target\na,b\n"c,d\n', "line 3: a quote"),
        ("source,target,length\na,b,1\nb,c,-2\n", "line 3: .*'b' to 'c' has length -2"),
        ("source,target,length\na,b,1\nb,c,far\n", "line 3: .*no number"),
        ('source,target,length\na,b,"1,234"\n', "line 2: .*--decimal"),
        ("source,target,length,cost\na,b,1,2\n", "--length"),
        ("4 5 6 1 1 2\n1 6 7 1 3 4\n", "--source and --target"),
        (CLEAN.encode("utf-16-be"), "--encoding"),
        ("a b\n#tag c\nc d\n", "line 2: .*--comments"),
        ("source,target\na,b\nsource,target\nb,c\n", "--header or --no-header"),
        ("4 4\n2 3\n1 3\n1 2 4\n3\n", "METIS"),
        ("  3\nAlpha 0.0 1.0 2.0\nBeta 1.0 0.0 1.0\nGamma 2.0 1.0 0.0\n", "PHYLIP"),
        ('{"nodes": []}', "JSON"),
        ("a,b,c\n0,1,2\n1,0,3\n2,3,0\n", "labels along the top and down"),
        ("0 1 2\n1 0 3\n2 3 0\n", "labels along the top and down"),
        ("town,length\na,1\nb,2\n", "column 2 holds measurements"),
        ("from,to" + ",x" * 255 + "\na,b\n", "257 columns"),
        (bytes(range(256)), "not a text file"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "2 data files"),
        (gzip.compress(b"0" * 10**7) * 1000, "expands"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"1 2")))), "nested"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_cause(file, text, message):
    with pytest.raises(ReadError, match=message):
        read_graph(file(text))


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1.5,2\nb,1.5,0,3\nc,2,3,0\n",
        "city;a;b;c\r\nc;2;3;0\r\na;0;1,5;2\r\nb;1,5;0;3\r\n",
        "Distances\n\ta\tb\tc\na\t\nb\t1.5\nc\t2\t3\n",
        ",A,B,C\na,0,1.5,2\nb,1.5,0,3\nc,2,3,0\n",
        "a b c\na 0 1.5 2\nb 1.5 0 3\nc 2 3 0\n",
    ],
)
def test_matrices(file, text):
    found = read_matrix(file(text))
    assert found.names == read_graph(file(text)).names == ["a", "b", "c"]
    assert found.matrix.tolist() == [[0, 1.5, 2], [1.5, 0, 3], [2, 3, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,0,2\nx,2,0\n", "line 3: the label 'x'"),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", "adjacency"),
    ],
)
def test_bad_matrices(file, text, message):
    with pytest.raises(ReadError, match=message):
        read_matrix(file(text))
