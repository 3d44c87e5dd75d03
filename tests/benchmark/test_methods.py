import json
import math
import sys
from functools import partial

import pytest
import torch
from helpers import cycle, graph, grid, one_way_town, path, with_telling_lengths

import pyg_gmembed as gm
from pyg_gmembed.benchmark import compare
from pyg_gmembed.cli import main
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.metrics import NeighborMAP
from pyg_gmembed.spaces import Normed

QUICK = {"seeds": [0], "steps": 2, "search": False}


def exact(data, floats, seed, factor=1.0):
    table = GraphDistances(data).between(torch.arange(data.num_nodes)).numpy() * factor
    return lambda u, v: table[u.numpy(), v.numpy()]


GRAPHS = {
    "a path": lambda: graph([(0, 1), (1, 2), (2, 3)], lengths=[1, 1, 10]),
    "streets": lambda: grid(13, 13).update({"travel_time": torch.rand(312) ** 3}),
    "ties and zeros": lambda: grid(6, 6).update({"edge_length": torch.randint(3, [60])}),
    "one-way streets": lambda: one_way_town(8),
    "hops in two components": lambda: graph([(0, 1), (1, 2), (3, 4)]),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_exact_distances_are_perfect_on_every_measure(name):
    row = compare([GRAPHS[name]()], [], methods={"exact": exact}, **QUICK).rows[0]
    assert (row["mean_distortion"], row["edge_distortion"]) == (0, 0)
    assert (row["worst_case_distortion"], row["map"]) == (1, 1)
    assert row["by_distance"] and not any(own["mean_distortion"] for own in row["by_distance"])


def test_a_node_that_is_truly_farther_still_costs_precision():
    estimate, is_neighbor = torch.tensor([[math.inf, 3, 1, 2]]), torch.tensor([[0, 1, 0, 0]])
    found = NeighborMAP()(estimate, is_neighbor, torch.tensor([[0.0, 5, 4, 6]]))
    assert float(found) == pytest.approx(2 / 3)


def test_a_method_that_is_one_of_our_fits_gets_that_fits_scores():
    def ours(data, floats, seed):
        embedding = gm.fit(data, "l1", floats=floats, seed=seed, steps=30, num_landmarks=64)
        return partial(embedding.distance, clamp=False)

    data = with_telling_lengths(grid(13, 14))
    options = {"seeds": [3], "steps": 30, "search": False, "floats": 4}
    space, method = compare([data], ["l1"], methods={"same": ours}, **options).rows[:2]
    assert method["pairs"] == "held out"
    for measure in ("mean_distortion", "worst_case_distortion", "edge_distortion", "map"):
        assert method[measure] == pytest.approx(space[measure], 1e-4)


def test_a_method_gets_its_own_copy_with_the_nodes_attributes():
    seen = []

    def greedy(data, floats, seed):
        seen.append((data.pos.sum().item(), floats, seed))
        data.pos.zero_()
        return lambda u, v: u.fill_(1)

    data = cycle(5).update({"pos": torch.ones(5, 2)})
    rows = compare([data], [], methods={"a": greedy, "b": exact}, floats=[2, 4], **QUICK).rows
    assert seen == [(10, 2, 0), (10, 4, 0)] and rows[1]["mean_distortion"] == 0


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError"),
        (lambda *_: torch.ones(3), "must return a function"),
        (lambda *_: lambda u, v: torch.ones(len(u), 1), "shape"),
        (lambda *_: lambda u, v: u * math.nan, "NaN"),
        (lambda *_: lambda u, v: -torch.ones(len(u)), "negative"),
    ],
)
def test_a_method_that_fails_costs_only_its_own_row(method, cause, tmp_path):
    methods = {"broken": method, "exact": exact}
    with pytest.warns(UserWarning, match=f"'broken' failed.*{cause}"):
        results = compare([path(6), path(9)], ["l1"], methods=methods, output=tmp_path, **QUICK)
    rows = json.loads((tmp_path / "results.json").read_text())["summary"]
    assert [row["space"] for row in rows if row["mean_distortion"] is None] == ["broken"] * 2
    assert cause in str(results) and "exact" in results.to_latex() and results.figures()


def test_a_method_is_run_again_in_a_run_that_resumes(tmp_path):
    factors = [2, 2, 3]

    def scaled(data, floats, seed):
        return exact(data, floats, seed, factors.pop(0))

    options = {"methods": {"m": scaled}, "output": tmp_path, **QUICK}
    runs = [compare([path(6)], [], **options) for _ in range(3)]
    assert [results.rows[0]["mean_distortion"] for results in runs] == [1, 1, 2] and not factors


def test_a_score_from_only_some_seeds_says_so():
    methods = {"m": lambda data, floats, seed: exact(data, floats, seed, 1 / seed)}
    with pytest.warns(UserWarning, match="failed with seed 0"):
        results = compare([path(6)], [], methods=methods, **QUICK | {"seeds": [0, 1]})
    assert "0.0000 (some seeds failed)" in results.to_markdown()


@pytest.mark.parametrize("spaces", [{"linf": exact}, ["linf", exact], exact, [Normed(2), object()]])
def test_a_method_among_the_spaces_is_sent_to_its_own_argument(spaces):
    with pytest.raises(TypeError, match="methods="):
        compare([path(4)], spaces)


def test_a_method_cannot_share_a_label():
    with pytest.raises(ValueError, match="label 'linf'"):
        compare([path(4)], ["linf"], methods={"linf": exact})


def test_the_command_imports_methods_from_its_folder_and_reports_failures(
    tmp_path, monkeypatch, capsys
):
    code = "def two(*_): return lambda u, v: 0 * u + 2\ndef broken(*_): return 1 / 0\n"
    (tmp_path / "my_method.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    command = ["bench", "friendship:5", "--spaces", "--seeds", "1", "--json", "--methods"]
    assert main([*command, "my_method:two"]) == 0
    row = json.loads(capsys.readouterr().out)[0]
    assert row["space"] == "my_method:two" and row["mean_distortion"] == pytest.approx(15 / 55)
    assert main([*command, "my_method:three"]) == 1 and "three" in capsys.readouterr().err

    assert main([*command, "my_method:broken"]) == 1  # but only after its table
    out, err = capsys.readouterr()
    assert {"constant", "bounds"} <= {row["space"] for row in json.loads(out)}
    assert "failed, so their scores are missing: my_method:broken" in err
