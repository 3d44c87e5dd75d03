import json

import networkx as nx
import numpy as np
import pytest
from helpers import cycle, graph, path

from pyg_gmembed.benchmark import _trials, compare, describe
from pyg_gmembed.spaces import Normed


@pytest.fixture
def fits(monkeypatch):
    """The settings of each real fit that a comparison makes."""
    calls, fit = [], _trials.fit

    def spy(distances, space, **settings):
        calls.extend([settings] * (settings["steps"] > 1))
        return fit(distances, space, **settings)

    monkeypatch.setattr(_trials, "fit", spy)
    return calls


def test_every_space_gets_the_same_settings_and_search(fits):
    results = compare([cycle(8)], ["mixture", "hyperbolic"], floats=6, seeds=[3], steps=10)
    assert len(fits) == 8 and fits[:4] == fits[4:]
    assert [row["bytes_per_node"] for row in results.rows] == [24, 24, 0, 24]
    with pytest.raises(ValueError, match="budget is 6"):
        compare([cycle(8)], [Normed(7)], floats=6)


def test_the_search_keeps_the_best_on_validation_pairs(town, tmp_path):
    row = compare([town], ["l1"], seeds=[0], steps=20, output=tmp_path).rows[0]
    tried = [json.loads(file.read_text()) for file in (tmp_path / "rows").iterdir()]
    assert row["validation"] == min(trial.get("validation", 9) for trial in tried)
    assert row["pairs"] == "held out" and row["validation"] != row["mean_distortion"]


def test_the_untrained_rows():
    rows = compare(["friendship:5"], [Normed(2)], seeds=[0], steps=2, search=False).rows
    constant, bounds = (row["mean_distortion"] for row in rows[1:])
    assert constant == pytest.approx(15 / 55)  # 2 is right for all but the 15 edges
    assert bounds == 0


def test_a_run_resumes_and_reuses_no_row_whose_settings_changed(fits, tmp_path):
    options = {"seeds": [0], "steps": 5, "search": False, "output": tmp_path, "spaces": ["l1"]}
    first = compare({"g": path(6)}, **options)
    assert compare({"g": path(6)}, **options) == first and len(fits) == 1
    changes = [{"seeds": [0, 1]}, {"steps": 6}, {"alpha": 1.0}, {"floats": 4}, {"near": 0.5}]
    for count, change in enumerate(changes, 2):
        compare({"g": path(6)}, **options | change)
        assert len(fits) == count
    compare({"g": cycle(6)}, **options)
    assert len(fits) == 7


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


def test_a_space_that_behaves_differently_gets_fresh_rows(fits, tmp_path):
    power = 1.0

    class Own(Normed):
        def project(self, raw):
            return raw * power

    for power, count in ((1.0, 1), (1.0, 1), (2.0, 2)):  # noqa: B007
        compare([path(6)], [Own(2)], seeds=[0], steps=2, search=False, output=tmp_path)
        assert len(fits) == count


def test_changed_code_of_the_package_gets_fresh_rows(fits, tmp_path, monkeypatch):
    for _ in range(2):
        compare([path(6)], ["l1"], seeds=[0], steps=2, search=False, output=tmp_path)
        monkeypatch.setattr(_trials, "_package_hash", lambda: "edited")
    assert len(fits) == 2
