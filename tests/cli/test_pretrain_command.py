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
    assert "For distances, query the graph" in capsys.readouterr().err
    assert main(["plot", "e", "friends.csv", "-o", "e.svg"]) == 0


def test_it_spares_its_input(capsys):
    assert main(["pretrain", "friends.csv", "-o", "friends.csv"]) == 1
    assert "would overwrite" in capsys.readouterr().err
    assert gm.read_graph("friends.csv").data.num_nodes == 14


def exported(file):
    assert main(["export", file, "--features", "-o", "x.npz"]) == 0
    arrays = np.load("x.npz")
    return dict(zip(arrays["name"], arrays["features"], strict=True))


@pytest.mark.parametrize("command", [["pretrain"], ["fit", "--steps=50"]])
def test_a_grown_graph_is_extended_or_refreshed(command, tmp_path):
    (tmp_path / "more.csv").write_text((tmp_path / "friends.csv").read_text() + "new,p1\nnew,p2\n")
    assert main([*command, "friends.csv", "-o", "old"]) == 0
    assert main(["extend", "old", "more.csv", "-o", "extended"]) == 0
    assert main([*command, "more.csv", "--init", "old", "--seed=1", "-o", "refreshed"]) == 0
    old, extended, refreshed = map(exported, ("old", "extended", "refreshed"))
    assert all(np.array_equal(extended[name], row) for name, row in old.items())
    for new in (extended, refreshed):
        assert np.linalg.norm(new["new"] - old["p3"]) < np.linalg.norm(new["new"] - old["p9"])


def test_it_lists_new_links_and_similar_nodes(capsys):
    assert main(["pretrain", "friends.csv", "-o", "e"]) == 0
    result = gm.load("e")
    for flag, ask in {"--recommend": result.recommend, "--nearest": result.nearest}.items():
        capsys.readouterr()
        assert main(["query", "e", "p0", flag, "3", "--csv"]) == 0
        _, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
        values, found = ask(result.index("p0"), 3)
        assert [row[1] for row in rows] == [result.names[k] for k in found]
        assert np.array_equal(np.float32([row[2] for row in rows]), values)


NAMES = [*(f"p{k}" for k in range(12)), "far", "away", "alone"]
AGES = [20.5 + 3 * k for k in range(15)]
TOWNS = ["Bern", "Thun", "Biel"] * 5


@pytest.mark.parametrize(
    ("header", "line", "encoding"),
    [
        ("id,age,town\n", "{name},{age},{town}\n", "utf-8"),
        ("who,2019,2020\n", "{name},{age},{town}\n", "utf-8"),
        ("", "{name} {age} {town}\n", "utf-8"),
        (",age,who,town\r\n", "{k},{age},{name},{town}\r\n", "utf-8-sig"),
        ("Person;Alter;Ort\n", '"{name}";{comma};{town}\n', "utf-16"),
    ],
)
def test_a_table_of_attributes_is_joined_by_its_ids(header, line, encoding, tmp_path, capsys):
    rows = [
        line.format(k=k, name=name, age=age, comma=str(age).replace(".", ","), town=town)
        for k, (name, age, town) in enumerate(zip(NAMES, AGES, TOWNS, strict=True))
    ]
    (tmp_path / "people.csv").write_bytes(
        (header + "".join(rows[-2::-1] + rows[-1:])).encode(encoding)
    )
    assert main(["pretrain", "friends.csv", "--attributes", "people.csv", "-o", "e"]) == 0
    assert "1 of its nodes have no edges" in capsys.readouterr().err

    data, names = gm.read_graph("friends.csv")
    data.num_nodes, names = 15, [*names, "alone"]
    x = [[AGES[k], *(TOWNS[k] == town for town in TOWNS[:3])] for k in map(NAMES.index, names)]
    expected = gm.pretrain(data, attributes=x).features().numpy()
    found = np.stack([exported("e")[name] for name in names])
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)
    assert main(["extend", "e", "friends.csv", "-o", "f"]) == 1
    assert "--attributes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("p3,3", "p3,old"), "line 5: node 'p3' has 'old' in column 'age'"),
        (("p3,3", ",3"), "a row has no id"),
        (("p3,3", "p3,3\np3,4"), "'p3' has 2 rows"),
    ],
)
def test_a_bad_table_names_the_node(change, message, tmp_path, capsys):
    text = "id,age\n" + "".join(f"{name},{k}\n" for k, name in enumerate(NAMES))
    (tmp_path / "people.csv").write_text(text.replace(*change))
    assert main(["pretrain", "friends.csv", "--attributes", "people.csv", "-o", "e"]) == 1
    assert message in capsys.readouterr().err


def test_two_spellings_of_an_accent_are_one_id_and_one_category(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,town\nZoe\u0308,Gene\u0300ve\na,Genève\nb,Bern\nc,Bern\n", "utf-8"
    )
    table = gm.pretraining.read_attributes(tmp_path / "t.csv", ["a", "b", "c", "Zoë"])
    assert table.x.toarray().tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]
