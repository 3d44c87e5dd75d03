"""Every example in a short form, and the guard against leakage."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import grid, path
from torch_geometric.data import Data

import pyg_gmembed as gm

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def among_the_examples(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(script, flags):
        monkeypatch.setattr(sys, "argv", [script, *flags.split()])
        runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(out, label):
    """The decimals on the line that starts with a label."""
    (line,) = (line for line in out.splitlines() if line.startswith(label))
    return [float(number) for number in re.findall(r"\d+\.\d+", line)]


def write_rings(ring, graph, labels):
    """A TU dataset of rings, from each node's ring size, graph and label. Classes alternate."""
    raw = Path("TU/Rings/raw")
    raw.mkdir(parents=True)
    nodes = np.arange(len(graph))
    ends = np.stack([nodes, nodes - nodes % ring + (nodes + 1) % ring], 1) + 1
    tables = {"A": np.vstack([ends, ends[:, ::-1]]), "graph_indicator": graph + 1}
    tables |= {"node_labels": labels, "graph_labels": np.unique(graph) % 2}
    for name, table in tables.items():
        np.savetxt(raw / f"Rings_{name}.txt", table, "%d", ",")


def test_every_example_has_a_test():
    tests = Path(__file__).read_text("utf-8")
    assert all(f'run("{script.stem}"' in tests for script in EXAMPLES.glob("*.py"))


def test_clusters_are_the_clubs_two_sides(run):
    out = run("clustering", "--steps 100")
    clusters = [ast.literal_eval(line.split(": ", 1)[1]) for line in out.splitlines()]
    assert sum(max(sides.values()) for sides in clusters) >= 30  # of 34
    assert Path("clustering.png").stat().st_size > 10_000


def test_mixtures_tell_trees_from_regular_graphs(run):
    out = run("graph_classification", "--dataset Toy --epochs 60 --steps 20")
    assert numbers(out, "pretrained")[0] > 0.8


def test_only_the_profile_tells_a_gin_one_ring_from_two(run):
    nodes = np.arange(60 * 12)
    write_rings(np.where(nodes // 12 % 2, 6, 12), nodes // 12, nodes % 2)
    out = run("distance_profile", "--dataset Rings --root .")
    assert numbers(out, "plain")[0] < 0.8 and numbers(out, "profile")[0] == 1


def test_only_the_bias_shows_a_transformer_the_edges(run):
    out = run("graph_transformer", "--dataset Toy --epochs 100 --steps 20")
    assert numbers(out, "plain")[0] < 0.8 < min(numbers(out, "pretrained") + numbers(out, "hops"))


def test_graphsage_learns_a_road_graph_alone_and_on_two_ranks(run):
    Path("roads.txt").write_text(
        "".join(f"{u} {v}\n" for u, v in grid(20, 20).edge_index.T.tolist())
    )
    assert numbers(run("road_graphsage", "--graph roads.txt --steps 150"), "error")[0] < 0.15
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launcher, EXAMPLES / "road_graphsage.py", "--graph=roads.txt", "--steps=150"]
    assert numbers(subprocess.check_output(command, text=True, timeout=300), "error")[0] < 0.15


def test_pretraining_classifies_nodes_that_have_no_features(run):
    out = run("node_classification", "--dataset Karate")
    assert numbers(out, "pretrained")[0] > max(0.7, numbers(out, "plain")[0])


def test_pretraining_predicts_links_that_common_neighbours_miss(run):
    from link_prediction import auc, features, split

    assert numbers(run("link_prediction", "--dataset Karate"), "degrees")[0] > 0.6
    train, _, test = split(grid(25, 25, both_ways=True))  # the club has only 7 edges to test on
    train_x, test_x = features(train, test)
    counts, pretrained = (
        auc(train_x[:, columns], train.edge_label, test_x[:, columns], test.edge_label)
        for columns in (slice(5, 8), slice(8))
    )
    assert pretrained > 0.9 > counts


def test_every_space_beats_a_constant_on_the_sphere(run):
    out = run("paper_sphere", "--points 200 --dims 15 --steps 60")
    errors = [numbers(out, f"| {space} |")[0] for space in ("mixtures", "R¹⁵", "H¹⁵")]
    assert max(errors) < numbers(out, "| always")[0] and numbers(out, "S²")[0] < 0.12


def test_mixtures_beat_the_hyperbolic_plane_on_the_papers_tree(run):
    out = run("paper_tree", "--seeds 1 --steps 100")
    mixtures, plane = (numbers(out, f"| {space} |") for space in ("mixtures", "H²"))
    assert mixtures[0] < plane[0] / 2 and mixtures[2] < min(0.05, plane[2] / 2)


def test_more_components_and_more_landmarks_lower_the_error(run):
    out = run("sweeps", "--steps 40")
    by_components = numbers(out, "components, refined")
    by_landmarks = numbers(out, "landmarks, encoder alone")
    assert by_components == sorted(by_components, reverse=True)
    assert by_landmarks[-1] < 0.8 * by_landmarks[0]


def test_theorem_4_holds_with_a_small_distortion(run):
    out = run("theorem_4", "--depth 2 --steps 50")
    assert 1 <= numbers(out, "The inequality holds on 21 of 21 pairs")[0] < 1.1


def test_a_labelled_edge_reaches_neither_targets_nor_features(monkeypatch):
    from link_prediction import features, split

    embedded = []

    def pretrain(data, original=gm.pretrain):
        embedded.append(original(data, steps=4))
        return embedded[-1]

    monkeypatch.setattr(gm, "pretrain", pretrain)
    ends = path(200).edge_index
    train, _, test = split(Data(edge_index=torch.cat([ends, ends.flip(0)], 1), num_nodes=200))
    found = features(train, test)
    (embedding,) = (result.embedding for result in embedded)
    for part, x in zip((train, test), found, strict=True):
        u, v = part.edge_label_index[:, part.edge_label == 1]
        # On a path, the ends of an edge that pretraining did not see lie in two components.
        assert len(u) and (embedding.component[u] != embedding.component[v]).all()
        assert x[part.edge_label == 1, 3].all()


def test_landmark_mds_is_exact_in_euclidean_space_and_joins_a_comparison(run):
    from landmark_mds import landmark_mds

    points = torch.rand(80, 3, dtype=torch.float64)
    ends = torch.combinations(torch.arange(80)).T
    lengths = (points[ends[0]] - points[ends[1]]).norm(dim=1)
    estimate = landmark_mds(Data(edge_index=ends, edge_length=lengths, num_nodes=81), 5, 0)
    torch.testing.assert_close(estimate(*ends), lengths)
    assert "MDS" in run("landmark_mds", "tree:2,3 --steps 5")


def test_the_nearest_rings_differ_by_one_label_after_another(run):
    nodes = np.arange(9 * 8)
    write_rings(8, nodes // 8, nodes % 8 < nodes // 8)
    out = run("similar_molecules", "--dataset Rings --root . --steps 20")
    assert numbers(out, "edits") == [1, 2, 3, 4]
    assert Path("molecules.png").stat().st_size > 10_000
