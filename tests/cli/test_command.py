import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python

import pyg_gmembed as gm
from pyg_gmembed.cli import _parser, main
from pyg_gmembed.spaces import COMPARED, SPACES

NAMES = ["Zürich", "=1+1", "$\\x$", "007", "a, b"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Five stops on a line, 2 apart, an island, and their embedding."""
    folder = tmp_path_factory.mktemp("stops")
    with (folder / "stops.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(NAMES[k], NAMES[k + 1], 2) for k in range(4)]
        csv.writer(file).writerows([("from", "to", "length"), *rows, ("far", "away", 1)])
    arguments = ["fit", folder / "stops.csv", "-o", folder / "stops.gmembed", "--steps=300", "-q"]
    assert main(list(map(str, arguments))) == 0
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    monkeypatch.chdir(folder)
    return run


def test_help_loads_no_heavy_package():
    code = """
import contextlib, sys
from pyg_gmembed.cli import main
with contextlib.suppress(SystemExit):
    main(["fit", "--help"])
assert not {"torch", "numpy", "numba"} & set(sys.modules)
"""
    assert "--length" in run_python(code)


def test_the_choices_are_the_librarys():
    assert (*SPACES, "auto") == _parser.SPACES
    assert _parser.COMPARED == COMPARED


def test_fit_chooses_a_space_and_favours_a_file_of_pairs(run, folder):
    (folder / "trips.csv").write_text('from,to\nZürich,007\n"a, b",Zürich\n', "utf-8")
    err = run(
        "fit", "stops.csv", "-o", "auto", "--space=auto", "--pairs=trips.csv", "--steps=20"
    ).err
    chosen = gm.load(folder / "auto")
    assert f"Chose {chosen.space}." in err
    graph, trips = (
        gm.read_graph(folder / "stops.csv"),
        chosen.index(["Zürich", "007", "a, b", "Zürich"]),
    )
    same = gm.fit(
        graph, chosen.space.__class__(**chosen.space.config()), pairs=trips.view(2, 2).T, steps=20
    )
    assert np.array_equal(same.points.mean, chosen.points.mean)

    report = json.loads(run("evaluate", "auto", "stops.csv", "--pairs=trips.csv", "--json").out)
    ratio = chosen.distance(*trips.view(2, 2).T).numpy() / [6, 8]
    assert report["mean_distortion"] == pytest.approx(abs(ratio - 1).mean(), abs=1e-6)
    assert "the 2 given pairs" in run("evaluate", "auto", "stops.csv", "--pairs=trips.csv").out


def test_the_worst_case_is_reported_with_its_alpha_and_without_a_warning(run):
    out, err = run("fit", "stops.csv", "-o", "worst", "--objective=worst", "--steps=20", "-q")
    assert "Mean relative error on all 11 pairs" in out and "true W2" in out and not err
    assert re.search(r"Exponent alpha +1\n", out)


@pytest.mark.parametrize(
    "text",
    ["007\na, b\n", 'tip\r\n007\r\n"a, b"\r\n', "\ufeff# tips\n\n 007 \na, b", '007,\n"a, b",\n'],
)
def test_among_keeps_queries_and_reports_to_the_listed_nodes(run, folder, text):
    (folder / "tips.txt").write_bytes(text.encode())
    out = run("query", "stops.gmembed", "Zürich", "--nearest=3", "--among=tips.txt", "--json").out
    assert [row["target"] for row in json.loads(out)] == ["007", "a, b"]
    out = run("evaluate", "stops.gmembed", "stops.csv", "--among=tips.txt", "--json").out
    assert json.loads(out)["num_pairs"] == 1


def test_fit_takes_a_matrix_and_parts_results_from_progress(run, folder, monkeypatch):
    (folder / "m.csv").write_text(",a,b,c\na,0,3,4\nb,3,0,5\nc,4,5,0\n")
    out, err = run("fit", "m.csv", "--steps=200", "--json", "--space=euclidean", "--floats=2")
    assert json.loads(out)["points_distortion"] < 0.02
    assert "200/200" not in err and "too small or too dense to keep pairs out" in err
    assert gm.load("m.gmembed").points.shape == (3, 2)
    assert "exists already" in run("fit", "m.csv", status=1).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "200/200" in run("fit", "m.csv", "--steps=200", "-o", "m.gmembed").err


def test_the_first_command_gives_a_short_report_and_no_noise(tmp_path):
    tree = Path(__file__).parents[2] / "datasets/tree.edges"
    command = [sys.executable, "-m", "pyg_gmembed", "fit", tree, "-o", tmp_path / "e"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=400)
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Read", "Wrote"]
    assert len(done.stdout.splitlines()) <= 8 and "does better" not in done.stdout
    errors = dict(re.findall(r"the (answer|points alone) +(\S+)", done.stdout))
    assert float(errors["answer"]) < float(errors["points alone"]) / 2


def test_the_points_alone_and_a_node_itself_can_be_asked_for(run):
    saved, names = gm.load("stops.gmembed"), ["Zürich", "007"]
    for flag, clamp in (("--clamp", True), ("--no-clamp", False)):
        (row,) = json.loads(run("query", "stops.gmembed", *names, flag, "--json").out)
        assert np.float32(row["distance"]) == saved.distance(*saved.index(names), clamp).item()
    report = json.loads(run("evaluate", "stops.gmembed", "stops.csv", "--no-clamp", "--json").out)
    assert report["mean_distortion"] == report["points_distortion"] > 1e-5
    out = run("query", "stops.gmembed", "007", "--nearest=1", "--include-self", "--json").out
    assert [(row["target"], row["distance"]) for row in json.loads(out)] == [("007", 0)]


def test_queries(run, folder):
    near, far = json.loads(
        run("query", "stops.gmembed", "Zürich", "007", "007", "far", "--json").out
    )
    assert [near[key] for key in ("distance", "lower", "upper")] == pytest.approx([6] * 3, 0.03)
    assert far["distance"] is None
    (folder / "pairs.csv").write_text('one,other\n007,"a, b"\n=1+1,007\n')
    rows = list(
        csv.reader(run("query", "stops.gmembed", "--pairs=pairs.csv", "--csv").out.splitlines())
    )
    assert [row[:2] for row in rows[1:]] == [["007", "a, b"], ["'=1+1", "007"]]
    nearest = json.loads(run("query", "stops.gmembed", "Zu\u0308rich", "--nearest=9", "--json").out)
    assert [row["target"] for row in nearest] == NAMES[1:]


def test_evaluate_and_info(run):
    out = run("evaluate", "stops.gmembed", "stops.csv").out
    assert "all 11 pairs" in out and "upper bound alone" in out
    facts = json.loads(run("info", "stops.csv", "--json").out)
    assert (facts["components"], facts["diameter"], facts["aspect_ratio"]) == (2, 8, 8)
    assert "Spectral radius" in run("info", "stops.csv").out


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (
            "from,to,cost\na,b,2\nb,c,3\n",
            [],
            "'from' and 'to'. Distances add up the lengths in 'cost'.",
        ),
        ("from,to,cost\na,b,2\nb,c,3\n", ["--hops"], "'from' and 'to'. Distances count hops."),
        (
            "1 2\n2 3\n",
            [],
            "3 nodes and 2 undirected edges, between the columns 1 and 2. Distances count hops.",
        ),
        ("p sp 3 1\na 1 2 5\n", [], "3 nodes and 1 directed edges. Distances add up the lengths."),
        (",a,b\na,0,2\nb,2,0\n", [], "a matrix of undirected distances among 2 nodes."),
    ],
)
def test_the_command_says_what_it_read(run, folder, text, flags, said):
    (folder / "said.txt").write_text(text)
    out, err = run("info", "said.txt", "--json", *flags)
    assert err.startswith("Read said.txt: ") and err.splitlines()[0].endswith(said)
    assert json.loads(out)["components"] >= 1


def test_a_quiet_fit_does_not_say_what_it_read(run):
    assert "Read" not in run("fit", "stops.csv", "-o", "quiet.gmembed", "--steps=5", "-q").err


def test_exports_hold_the_points_and_keep_names_as_text(run, folder):
    points = gm.load("stops.gmembed").points
    run("export", "stops.gmembed", "-o", "points.csv")
    rows = list(csv.DictReader((folder / "points.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows[:4]] == ["Zürich", "'=1+1", "$\\x$", "007"]
    assert np.float32([row["mean_2"] for row in rows]).tolist() == points.mean[:, 1].tolist()
    run("export", "stops.gmembed", "-o", "points.npz")
    with np.load("points.npz") as arrays:
        assert arrays["name"][:5].tolist() == NAMES
        assert arrays["std"].tolist() == points.std.tolist()


def test_plots_keep_names_as_text(run, folder):
    run("plot", "stops.gmembed", "stops.csv", "-o", "all.svg", "--path", "Zürich", "007")
    picture = (folder / "all.svg").read_text("utf-8")
    assert "$\\x$" in picture and "Error by node" in picture


def test_bench(run, folder):
    options = ["--spaces", "l1", "--seeds=2", "--steps=20", "--no-search", "-o", "bench"]
    out = run("bench", "wheel:6", "stops.csv", *options).out
    assert len(out.splitlines()) == 1 + 2 * 3 and "±" in out
    assert len(json.loads((folder / "bench/results.json").read_text())["rows"]) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit nowhere.csv", "nowhere.csv: No such file"),
        ("fit stops.csv -o stops.csv", "would overwrite"),
        ("fit stops.csv -o nowhere/e", "does not exist"),
        ("fit stops.csv -o e --length km", "headings are from, to, length"),
        ("fit stops.csv -o e --floats 2", "too few"),
        ("fit stops.gmembed -o e", "is a saved result"),
        ("query stops.gmembed far away --hops", "'hops' cannot change"),
        ("query stops.gmembed far away --undirected", "'directed' cannot change"),
        ("query stops.gmembed zurich 007", "Did you mean 'Zürich'"),
        ("query stops.gmembed 007", "two nodes"),
        ("query stops.csv a b", "no node 'a'"),
        ("query stops.csv far away --incoming", "go with --nearest or --within"),
        ("query stops.csv far --recommend 2", "gmembed pretrain"),
        ("index stops.csv -o stops.csv", "would overwrite"),
        ("export stops.csv", "not a pyg_gmembed file"),
        ("evaluate stops.gmembed stops.csv --hops", "not the embedding's graph"),
        ("export stops.gmembed -o points.xlsx", ".csv, .parquet, .npz"),
        ("plot stops.gmembed stops.csv -o p.png --path far 007", "path"),
        ("bench sextet:9", "odd prime"),
        ("bench tree", "tree:2,6"),
        ("info .", "directory"),
    ],
)
def test_bad_input_gets_one_line_and_status_1(run, arguments, message):
    out, err = run(*arguments.split(), status=1)
    assert out == "" and message in err.splitlines()[-1]


@pytest.mark.parametrize("arguments", ["", "fit", "fit g --near 2", "fit g --alpha x"])
def test_bad_usage_gets_status_2(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert stop.value.code == 2


@pytest.mark.parametrize("file", ["stops.csv", "saved", "stops.gmembed"])
def test_a_graph_or_its_index_gives_exact_answers(run, file):
    def rows(*arguments):
        found = json.loads(run("query", file, *arguments, "--json").out)
        return [[row[key] for key in row if key not in ("lower", "upper")] for row in found]

    assert "and its index" in run("index", "stops.csv", "-o", "saved").err
    assert rows("=1+1", "007", "007", "far") == [["=1+1", "007", 4], ["007", "far", None]]
    assert rows("007", "=1+1", "far", "007", "--path") == [
        *(["007", "=1+1", NAMES[3 - k], 2 * k] for k in range(3)),
        ["far", "007", None, None],
    ]
    assert rows("Zürich", "far", "--within=4") == [
        ["Zürich", "=1+1", 2],
        ["Zürich", NAMES[2], 4],
        ["far", "away", 1],
    ]
    assert rows("far", "--within=0") == []
    assert rows("far", "--nearest=3", "--include-self") == [["far", "far", 0], ["far", "away", 1]]
    assert "only 'query' takes" in run("export", "saved", status=1).err


def test_exact_answers_follow_direction_and_keep_their_digits(run, folder):
    (folder / "long.csv").write_text("from,to,length\n1,2,1234567.25\n2,3,1\n")
    assert run("query", "long.csv", "1", "3").out.split()[-1] == "1234568.25"
    assert run("query", "long.csv", "3", "2", "--directed").out.split()[-1] == "inf"
    out = run("query", "long.csv", "2", "--within=inf", "--directed", "--incoming").out
    assert out.split()[3:] == ["1", "2", "1234567.25"]


def test_a_querys_csv_serves_as_its_pairs(run, folder):
    out = run("query", "stops.gmembed", "=1+1", "007", "far", "=1+1", "--csv").out
    (folder / "again.csv").write_text(out, newline="")
    assert run("query", "stops.gmembed", "--pairs=again.csv", "--csv").out == out


def test_csv_has_no_blank_rows_where_stdout_translates_line_ends(folder, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\r\n"))
    assert main(["export", str(folder / "stops.gmembed")]) == 0
    written = sys.stdout.buffer.getvalue()
    assert written.count(b"\r") == written.count(b"\r\n") == 8


def test_control_characters_do_not_reach_the_terminal(run, folder):
    (folder / "escape.csv").write_text("from,to,x\x1b[2J\na,b,2\nb,c,3\n")
    for flags, status in ((), 0), (("--length=km",), 1):
        err = run("info", "escape.csv", *flags, status=status).err
        assert "\x1b" not in err and "x\\x1b[2J" in err


def test_init_goes_on_in_the_old_embeddings_space(run, folder):
    (folder / "old.csv").write_text("from,to,length\na,b,2\nb,c,2\nc,d,2\n")
    (folder / "new.csv").write_text("from,to,length\nd,e,1\nb,c,5\nc,d,2\n")
    run("fit", "old.csv", "-o", "line.gmembed", "--space=l1", "--floats=3", "--num-landmarks=2")
    run("fit", "new.csv", "-o", "line.gmembed", "--init", "line.gmembed")
    line = gm.load(folder / "line.gmembed")
    assert line.points.shape == (4, 3)
    assert float(line.distance(*line.index(["b", "e"]), clamp=False)) == pytest.approx(8, rel=0.02)
    refused = run("fit", "new.csv", "--init", "line.gmembed", "--space=linf", status=1)
    assert "its own space" in refused.err
