import json
from itertools import product

import networkx as nx
import numpy as np
import pytest
from helpers import cycle, graph, path, run_python

import pyg_gmembed as gm
from pyg_gmembed.benchmark import compare, describe
from pyg_gmembed.spaces import Normed

QUICK = {"seeds": [0], "steps": 5, "search": False}


def stored_fits(folder):
    """The rows that training has left in an output folder."""
    rows = (json.loads(file.read_text()) for file in (folder / "rows").iterdir())
    return [row for row in rows if "validation" in row]


def test_every_space_gets_the_same_settings_and_search(tmp_path):
    spaces, settings = ["mixture", "hyperbolic"], {"floats": 6, "steps": 10, "alpha": 1.0}
    results = compare([cycle(8)], spaces, seeds=[3], output=tmp_path, **settings)
    expected = []
    for space, rate, scale in product(spaces, (1.0, 3.0), (1.0, 4.0)):
        embedding = gm.fit(cycle(8), space, seed=3, lr_scale=rate, init_scale=scale, **settings)
        expected.append(embedding.evaluate(cycle(8), clamp=False)["mean_distortion"])
    found = [row["mean_distortion"] for row in stored_fits(tmp_path)]
    assert sorted(found) == pytest.approx(sorted(expected), 1e-5)
    assert [row["bytes_per_node"] for row in results.rows] == [24, 24, 0, 24]
    with pytest.raises(ValueError, match="budget is 6"):
        compare([cycle(8)], [Normed(7)], floats=6)


def test_the_search_keeps_the_best_on_validation_pairs(town, tmp_path):
    row = compare([town], ["l1"], seeds=[0], steps=20, output=tmp_path).rows[0]
    assert row["validation"] == min(trial["validation"] for trial in stored_fits(tmp_path))
    assert row["pairs"] == "held out" and row["validation"] != row["mean_distortion"]


def test_the_baselines():
    rows = compare(["friendship:5"], [Normed(2)], seeds=[0], steps=2, search=False).rows
    constant, bounds = (row["mean_distortion"] for row in rows[1:])
    assert constant == pytest.approx(15 / 55)  # 2 is right for all but the 15 edges
    assert bounds == 0


def test_a_run_resumes_and_reuses_no_row_whose_settings_changed(tmp_path):
    options = QUICK | {"output": tmp_path, "spaces": ["l1"]}
    first = compare({"g": path(6)}, **options)
    assert compare({"g": path(6)}, **options) == first  # to the last digit of "seconds"
    assert len(stored_fits(tmp_path)) == 1
    changes = [{"seeds": [0, 1]}, {"steps": 6}, {"alpha": 1.0}, {"floats": 4}, {"near": 0.5}]
    for count, change in enumerate(changes, 2):
        compare({"g": path(6)}, **options | change)
        assert len(stored_fits(tmp_path)) == count
    compare({"g": cycle(6)}, **options)
    assert len(stored_fits(tmp_path)) == 7


@pytest.mark.parametrize(
    "known",
    [nx.petersen_graph(), nx.balanced_tree(2, 4), nx.cycle_graph(12), nx.karate_club_graph()],
)
def test_descriptions_equal_networkx(known):
    facts, d = describe(known), nx.floyd_warshall_numpy(known, weight=None)
    sums = np.add.outer(d, d)
    sums = np.sort([sums, sums.transpose(0, 2, 1, 3), sums.transpose(0, 2, 3, 1)], 0)
    assert facts["hyperbolicity"] == (sums[2] - sums[1]).max() / 2
    assert facts["diameter"] == nx.diameter(known)
    assert (facts["is_tree"], facts["is_two_hop"]) == (nx.is_tree(known), d.max() == 2)
    radius = nx.adjacency_spectrum(known, weight=None).real.max()
    assert facts["spectral_radius"] == pytest.approx(radius, 1e-5)


def test_estimates_are_marked_and_twins_counted():
    assert describe(path(200))["estimates"] == ["hyperbolicity"]
    star = graph([(0, k) for k in range(1, 10)])
    assert describe(star, num_landmarks=3)["indistinguishable"] == pytest.approx(0.7)


def test_a_space_that_behaves_differently_gets_fresh_rows(tmp_path):
    power = 1.0

    class Own(Normed):
        def project(self, raw):
            return raw * power

    errors = []
    for power in (1.0, 1.0, 2.0):  # noqa: B007
        errors.append(compare([path(6)], [Own(2)], output=tmp_path, **QUICK).rows[0]["validation"])
    assert errors[0] == errors[1] != errors[2] and not stored_fits(tmp_path)


def test_changed_code_of_the_package_gets_fresh_rows(tmp_path):
    as_if_edited = f"""
from pathlib import Path
from pyg_gmembed.benchmark import compare

read = Path.read_bytes
Path.read_bytes = lambda file: read(file) + b"#" * file.match("plot/*.py")
compare(["tree:1,5"], ["l1"], output={str(tmp_path)!r}, **{QUICK})
"""
    compare(["tree:1,5"], ["l1"], output=tmp_path, **QUICK)
    run_python(as_if_edited)
    assert len(stored_fits(tmp_path)) == 2
