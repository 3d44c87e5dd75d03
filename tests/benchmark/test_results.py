import json
import re
from pathlib import Path

import pytest
import torch
from helpers import cycle, true_distances

import pyg_gmembed as gm
from pyg_gmembed.benchmark import Results, compare
from pyg_gmembed.spaces import Normed

QUICK = {"seeds": [0], "steps": 10, "search": False}


@pytest.fixture(scope="module")
def results():
    spaces = ["l1", Normed(4), "auto"]
    return compare(["tree:2,3", "tree:2,2"], spaces, floats=[2, 4], alpha=0.5, **QUICK)


def test_each_budget_has_the_spaces_that_it_holds(results):
    rows = [row for row in results.summary() if row["graph"] == "tree:2,2"]
    assert [(row["floats"], row["bytes_per_node"]) for row in rows if row["alpha"]] == [
        *[(2, 8)] * 2,
        *[(4, 16)] * 3,
    ]
    assert all("Mixture(" in row["choice"] for row in results.rows if row["space"] == "auto")


def test_the_worst_case_is_that_of_the_estimates_whatever_alpha_is():
    row = compare([cycle(7)], ["l1"], alpha=0.5, **QUICK).rows[0]
    embedding, nodes = gm.fit(cycle(7), "l1", alpha=0.5, steps=10), torch.arange(7)
    estimate = embedding.distance(nodes[:, None], nodes, clamp=False)
    true = true_distances(cycle(7))
    ratio = (estimate / true)[true > 0]
    assert row["worst_case_distortion"] == pytest.approx(float(ratio.max() / ratio.min()), 1e-5)


def test_figures_draw_the_rows(results):
    def curve(name, panel):
        line = results.figures()[name].axes[panel].lines[0]
        return list(line.get_xdata()), list(line.get_ydata())

    large_2, large_4, _, small_4 = (row for row in results.rows if row["space"] == "l1")
    errors = [large_2["mean_distortion"], large_4["mean_distortion"]]
    assert curve("error-by-floats", 0) == ([2, 4], errors)
    errors = [octave["mean_distortion"] for octave in small_4["by_distance"]]
    assert curve("error-by-distance", 1) == ([1, 2, 4], errors)
    worst = [small_4["worst_case_distortion"], large_4["worst_case_distortion"]]
    assert curve("worst-case-by-size", 0) == ([7, 15], worst)


def unpadded(table):
    return [" ".join(line.split()) for line in re.sub(":?-{3,}", "---", table).splitlines()]


def test_tables_mark_the_best_and_keep_labels_as_text(results, tmp_path):
    label = r"[a_b] | 5% $\x$ <i>"
    template = results.rows[0] | {"graph": label}
    scores = [("one", 0.2, 0.9), ("one", 0.4, 0.9), ("two", 0.5, 0.95), ("none", 0.6, None)]
    made = Results([template | {"space": s, "mean_distortion": e, "map": m} for s, e, m in scores])
    assert unpadded(made.to_markdown()) == [
        "| Graph | Nodes | one | two | none |",
        "|---|---|---|---|---|",
        r"| \[a\_b\] \| 5% \$\\x\$ \<i\> | 15 | **0.3000 ± 0.1414** | 0.5000 | 0.6000 |",
    ]
    assert unpadded(made.to_latex("map"))[4] == (
        r"{[}a\_b] \textbar{} 5\% \$\textbackslash{}x\$ \textless{}i\textgreater{}"
        r" & 15 & 0.900 $\pm$ 0.000 & \textbf{0.950} & \\"
    )
    rules = re.findall(r"\\(\w+rule|hline)", made.to_latex())
    assert rules == ["toprule", "midrule", "bottomrule"]
    made.save(tmp_path)
    assert made.to_latex() in (tmp_path / "results.tex").read_text("utf-8")
    assert made.to_markdown() in (tmp_path / "results.md").read_text("utf-8")
    assert [file.name for file in tmp_path.glob("*.pdf")] == ["error-by-distance.pdf"]


def test_the_rows_of_a_release_still_open(tmp_path):
    saved = json.loads((Path(__file__).parent / "released" / "results.json").read_text("utf-8"))
    old = Results(saved["rows"])
    for row, expected in zip(old.summary(), saved["summary"], strict=True):
        assert row.items() >= expected.items()
    old.save(tmp_path)
    assert re.search(r"tree:2,2 +\| 7 +\|", (tmp_path / "results.md").read_text("utf-8"))
