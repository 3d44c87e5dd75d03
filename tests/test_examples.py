"""Every example in a short form, and the guard against leakage."""

import runpy
import sys
from pathlib import Path

import pytest
import torch
from helpers import cycle, graph, path
from torch_geometric.data import Data

from pyg_gmembed.nn import DistortionLoss

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT = {
    "clustering": ("--steps 100", "cluster 1: {"),
    "graph_classification": ("--dataset Toy --epochs 4", "pretrained: accuracy"),
    "link_prediction": ("--dataset Karate --steps 20", "pretrained: AUC"),
    "node_classification": ("--dataset Karate --steps 20", "pretrained: accuracy"),
    "paper_sphere": ("--points 200 --dims 15 --steps 10", "| H¹⁵ | 0."),
    "paper_tree": ("--seeds 1 --steps 10", "| R¹⁵ | 0."),
    "sweeps": ("--steps 3", "landmarks, refined: 4: 0."),
}


@pytest.fixture(autouse=True)
def among_the_examples(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.stem)
def test_it_runs(script, monkeypatch, capsys):
    flags, expected = SHORT[script.stem]
    monkeypatch.setattr(sys, "argv", [script.name, *flags.split()])
    runpy.run_path(str(script), run_name="__main__")
    out = capsys.readouterr().out
    assert expected in out and "nan" not in out


def test_a_held_out_edge_reaches_neither_targets_nor_features(monkeypatch):
    from link_prediction import features, split
    from node_classification import mixture_features

    targets, forward = [], DistortionLoss.forward

    def spy(self, estimate, target):
        targets.append(target)
        return forward(self, estimate, target)

    def pretrain(data):
        return mixture_features(data, steps=10)

    monkeypatch.setattr(DistortionLoss, "forward", spy)
    train = graph([(1, 2), (2, 3), (3, 4), (4, 5), (5, 0)])  # a 6-cycle without its edge 0–1
    bare = features(train, pretrain)
    train.edge_label_index = torch.tensor([[0], [1]])
    assert torch.equal(features(train, pretrain), bare)
    assert torch.cat(targets).max() == 5  # d(0, 1); no pair of the whole cycle is beyond 3
    assert not torch.equal(features(cycle(6), pretrain), bare)

    ends, seen = path(200).edge_index, []
    splits = split(Data(edge_index=torch.cat([ends, ends.flip(0)], 1), num_nodes=200))
    features(splits[0], seen.append)
    visible = set(map(tuple, seen[0].edge_index.T.tolist()))
    for part in splits:
        labelled = part.edge_label_index[:, part.edge_label == 1].T.tolist()
        assert labelled and not visible & {e for u, v in labelled for e in ((u, v), (v, u))}
