"""Every example in a short form, and the guard against leakage."""

import runpy
import sys
from pathlib import Path

import pytest
import torch
from helpers import path
from torch_geometric.data import Data

import pyg_gmembed as gm

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT = {
    "clustering": ("--steps 100", "cluster 1: {"),
    "graph_classification": ("--dataset Toy --epochs 4 --steps 4", "pretrained: accuracy"),
    "graph_transformer": ("--dataset Toy --epochs 2 --steps 4", "pretrained: accuracy"),
    "link_prediction": ("--dataset Karate", "pretrained: AUC"),
    "node_classification": ("--dataset Karate", "pretrained: accuracy"),
    "paper_sphere": ("--points 200 --dims 15 --steps 10", "| H¹⁵ | 0."),
    "paper_tree": ("--seeds 1 --steps 10", "| R¹⁵ | 0."),
    "sweeps": ("--steps 3", "landmarks, refined: 4: 0."),
    "theorem_4": ("--depth 2 --steps 50", "The inequality holds on 21 of 21"),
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
    (embedding,) = embedded
    for part, x in zip((train, test), found, strict=True):
        u, v = part.edge_label_index[:, part.edge_label == 1]
        # On a path, the ends of an edge that pretraining did not see lie in two components.
        assert len(u) and (embedding.component[u] != embedding.component[v]).all()
        assert x[part.edge_label == 1, 3].all()
