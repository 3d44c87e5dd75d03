"""Graphs with labelled nodes, and the linear probes that score their features.

A fixed quarter of each graph's nodes are *tuning nodes*. The recipe of `pretrain` was chosen by
scores on those, so no probe tests them.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from torch_geometric.data import Data
from torch_geometric.datasets import Airports, Planetoid
from torch_geometric.utils import remove_self_loops, to_undirected

_TUNING_SHARE = 0.25


def load(folder, name):
    """A simple undirected ``Data``, whose ``y`` is ``[N, classes]`` and says who has which."""
    folder = Path(folder)
    if name in ("Cora", "Airports"):
        data = _from_pyg(folder, name)
    elif name in ("ppi", "wikipedia-pos"):
        data = _with_communities(folder / name)
    elif name == "blogcatalog":
        edges = _listed(folder / name / "bc_adjlist.txt")
        data = _graph(edges, _listed(folder / name / "bc_labels.txt"))
    elif name in _TABLES:
        edges, labels, options = _TABLES[name]
        data = _graph(*(np.loadtxt(folder / name / f, int, **options).T for f in (edges, labels)))
    else:
        data = _from_npz(np.load(next((folder / name).glob("*.npz"))))
    data.edge_index = to_undirected(remove_self_loops(data.edge_index)[0], num_nodes=len(data.y))
    return data


_TABLES = {
    "lastfm": ("edges.csv", "target.csv", {"delimiter": ",", "skiprows": 1}),
    "wiki2405": ("Wiki_edgelist.txt", "wiki_labels.txt", {}),
    "email-eu-core": ("email.txt", "email_labels.txt", {}),
}


def _graph(edges, memberships, x=None):
    nodes, classes = np.asarray(memberships)
    classes = np.unique(classes, return_inverse=True)[1]
    y = torch.zeros(max(nodes.max(), np.asarray(edges).max()) + 1, classes.max() + 1, dtype=bool)
    y[nodes, classes] = True
    return Data(x=x, edge_index=torch.as_tensor(edges).long(), y=y, num_nodes=len(y))


def _numbered(classes):
    return np.stack([np.arange(len(classes)), classes])


def _listed(path):
    """Pairs of each line's first number and its others."""
    lines = [[int(word) for word in line.split()] for line in path.read_text().splitlines()]
    return np.array([(line[0], other) for line in lines for other in line[1:]]).T


def _with_communities(folder):
    lines = next(folder.glob("*.cmty")).read_text().splitlines()
    members = [(int(node), k) for k, line in enumerate(lines) for node in line.split()]
    return _graph(np.loadtxt(next(folder.glob("*.ungraph")), int).T, np.array(members).T)


def _from_pyg(folder, name):
    kind, subset = (Planetoid, "Cora") if name == "Cora" else (Airports, "usa")
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside the raw files
        shutil.copytree(folder / kind.__name__, f"{root}/copy", copy_function=shutil.copyfile)
        given = kind(f"{root}/copy", subset)[0]
    data = _graph(given.edge_index, _numbered(given.y), given.x if name == "Cora" else None)
    return data.update({key: given[key] for key in given.keys() if key.endswith("_mask")})  # noqa: SIM118


def _from_npz(arrays):
    if "edges" in arrays:
        x = torch.from_numpy(arrays["node_features"]).float()
        return _graph(arrays["edges"].T, _numbered(arrays["node_labels"]), x)
    parts = ("data", "indices", "indptr")
    adjacency, words = (
        csr_array(tuple(arrays[f"{name}_{part}"] for part in parts), tuple(arrays[f"{name}_shape"]))
        for name in ("adj", "attr")
    )
    x = torch.from_numpy(words.astype(np.float32).toarray())
    return _graph(np.stack(adjacency.nonzero()), _numbered(arrays["labels"]), x)


def is_tuning(data):
    """Where a graph has a public split, its test nodes are never among them."""
    is_chosen = np.random.default_rng(2718).random(data.num_nodes) < _TUNING_SHARE
    return is_chosen & ~data.test_mask.numpy() if "test_mask" in data else is_chosen


def split(data, task, seed):
    """The training and the test nodes, with ``task`` as a share of nodes or a count a class."""
    y = data.y.numpy()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(y.any(1)))
    if task < 1:
        train = order[: int(task * len(order))]
    else:  # a small class keeps half of its nodes back
        classes = [order[column[order]] for column in y.T]
        train = np.unique(np.hstack([own[: min(task, (len(own) + 1) // 2)] for own in classes]))
    return train, np.setdiff1d(order[~is_tuning(data)[order]], train)


def unit_rows(x):
    x = np.asarray(x, np.float64)
    return normalize(x - x.mean(0))


def classifier(x, y):
    return OneVsRestClassifier(LogisticRegression(C=3, max_iter=500)).fit(x, y)


def micro_f1(scores, y):
    """Each node gets as many labels as it has. With one label a node, this is the accuracy."""
    rank = (-scores).argsort(1).argsort(1)
    return (y & (rank < y.sum(1, keepdims=True))).sum() / y.sum()


def structure_probe(x, data, task, seed):
    x, y = unit_rows(x), data.y.numpy()
    train, test = split(data, task, seed)
    return micro_f1(classifier(x[train], y[train]).predict_proba(x[test]), y[test])


def attribute_probe(x, data, seed):
    """The accuracy with C chosen on validation nodes: on a public split, or else one of 1:1:8."""
    x, y = unit_rows(x), data.y.numpy().argmax(1)
    if "test_mask" in data:
        train, validation, test = (data[f"{part}_mask"] for part in ("train", "val", "test"))
    else:
        known, test = split(data, 0.2, seed)
        train, validation = np.array_split(known, 2)
    models = [
        LogisticRegression(C=c, max_iter=500).fit(x[train], y[train]) for c in (0.1, 1, 10, 100)
    ]
    best = max(models, key=lambda model: model.score(x[validation], y[validation]))
    return best.score(x[test], y[test])
