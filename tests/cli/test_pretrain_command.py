import csv
import io

import networkx as nx
import numpy as np
import pytest

import pyg_gmembed as gm
from pyg_gmembed.cli import main


@pytest.fixture(autouse=True)
def friends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = "".join(f"p{u},p{v}\n" for u, v in nx.barbell_graph(5, 2).edges)
    (tmp_path / "friends.csv").write_text(f"source,target\n{edges}far,away\n")


def test_it_exports_the_librarys_features_by_name_and_names_its_lengths(capsys):
    assert main(["pretrain", "friends.csv", "-o", "e", "--seed=3"]) == 0
    out, err = capsys.readouterr()
    assert not out and "--features" in err
    expected = gm.pretrain(gm.read_graph("friends.csv"), seed=3)

    assert main(["export", "e", "--features"]) == 0
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header[:3] == ["name", "component", "features_1"]
    assert [row[0] for row in rows] == list(expected.names)
    assert np.array_equal(np.float32([row[2:] for row in rows]), expected.features())
    assert main(["export", "e", "--features", "-o", "x.npz"]) == 0
    assert np.array_equal(np.load("x.npz")["features"], expected.features())

    assert main(["evaluate", "e", "friends.csv"]) == 0
    assert "hub-averse lengths, not in hops" in capsys.readouterr().out
    assert main(["query", "e", "p0", "p9"]) == 1
    assert "For distances, use 'gmembed fit'" in capsys.readouterr().err
    assert main(["plot", "e", "friends.csv", "-o", "e.svg"]) == 0


def test_it_spares_its_input(capsys):
    assert main(["pretrain", "friends.csv", "-o", "friends.csv"]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert gm.read_graph("friends.csv").data.num_nodes == 14
