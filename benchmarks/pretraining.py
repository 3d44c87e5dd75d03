"""Node features from `pretrain` beside their peers. docs/figures.md has the protocols.

The folder has what labelled.py reads. ``--peer`` is a checkout of another version, for `large`.
"""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers
import torch
from common import arguments, best_time, print_tables
from labelled import attribute_probe, classifier, load, micro_f1, structure_probe
from threadpoolctl import threadpool_limits
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.pretraining import _recipe
from pyg_gmembed.spaces import Normed

PLAIN = ["Cora", "lastfm", "ppi", "blogcatalog", "wikipedia-pos", "Airports"]
ATTRIBUTED = ["Cora", "amazon-photo", "coauthor-cs", "actor"]
OTHERS = ["wiki2405", "email-eu-core", *ATTRIBUTED[1:], "minesweeper", "tolokers"]


def ours(data, seed=0, **options):
    return gm.pretrain(data, seed=seed, **options).features().numpy()


def structure(args):
    """DeepWalk embeds each graph once, and the others for each split."""
    methods = {"FastRP": peers.fastrp, "ProNE": peers.prone}
    methods["`pretrain`"] = partial(ours, attributes=False)
    for name in PLAIN + OTHERS:
        data = load(args.data, name)
        walked = peers.deepwalk(data)
        tasks = {"20 a class": 20} | ({"A tenth": 0.1, "Half": 0.5} if name in PLAIN else {})
        for seed in range(args.seeds):
            rows = {"DeepWalk": walked} | {label: f(data, seed) for label, f in methods.items()}
            for title, task in tasks.items():
                for label, x in rows.items():
                    yield title, name, label, structure_probe(x, data, task, seed)


def long_walk(args):
    """The features with and without that block, on the same splits."""
    for name in PLAIN + OTHERS:
        data = load(args.data, name)
        tasks = {"20 a class": 20} | ({"A tenth": 0.1, "Half": 0.5} if name in PLAIN else {})
        for seed, (label, weight) in product(
            range(args.seeds), {"Without": 0, "With": _recipe._BROAD}.items()
        ):
            with patch.object(_recipe, "_BROAD", weight):
                x = ours(data, seed, attributes=False)
                if name in ATTRIBUTED:
                    yield "Attributes", name, label, attribute_probe(ours(data, seed), data, seed)
            for title, task in tasks.items():
                yield title, name, label, structure_probe(x, data, task, seed)


def attributes(args):
    methods = {
        "Attributes alone": peers.attributes_alone,
        "Diffused": peers.diffused_attributes,
        "`pretrain`": ours,
    }
    for name in ATTRIBUTED:
        data = load(args.data, name)
        for seed in range(args.seeds):
            for label, method in methods.items():
                yield "Attributes", name, label, attribute_probe(method(data, seed), data, seed)


def noise(args):
    kinds = {
        "None": lambda count: None,
        "One-hot ids": lambda count: torch.eye(count).to_sparse(),
        "16 Gaussians": lambda count: torch.randn(count, 16),
        "300 Gaussians": lambda count: torch.randn(count, 300),
        "Random words": lambda count: torch.rand(count, 1000) < 0.02,
        "Another graph's words": lambda count: words[torch.randint(len(words), [count])],
    }
    words = load(args.data, "Cora").x
    for name in ("Cora", "Airports", "wikipedia-pos"):
        data = load(args.data, name)
        for seed in range(args.seeds):
            torch.manual_seed(seed)
            for label, kind in kinds.items():
                data.x = kind(data.num_nodes)
                yield "Noise", label, name, structure_probe(ours(data, seed), data, 0.1, seed)


def blocks(args):
    """Each row sets one block's weight to 0, or changes the space."""
    own, one_hop, two_hops, far = _recipe._SPECTRAL
    of_edges = {
        "Without the factorisation's first three": {"_SPECTRAL": (0, 0, 0, far)},
        "Without the far block": {"_SPECTRAL": (own, one_hop, two_hops, 1e-4)},
        "Without the long walk": {"_BROAD": 0},
        "Without roles": {"_ROLES": 0},
        "Without mixtures": {"_MIXTURES": 0},
        "The mixtures alone": {"_SPECTRAL": (0, 0, 0, 0), "_ROLES": 0, "_BROAD": 0},
    }
    of_attributes = {
        "Without the edges' blocks": {"_LEAST_STRUCTURE": 0},
        "Without undiffused attributes": {"_UNDIFFUSED": 0},
        "Without similar nodes": {"_SIMILAR": 0},
    }
    for title, names, changes in (
        ("Edges", PLAIN, of_edges),
        ("Words", ATTRIBUTED[:3], of_attributes),
    ):
        probe = attribute_probe if title == "Words" else partial(structure_probe, task=0.1)
        for name in names:
            data = load(args.data, name)
            for seed in range(args.seeds):
                features = partial(ours, data, seed, attributes=title == "Words")
                for label, change in ({"All": {}} | changes).items():
                    with patch.multiple(_recipe, **change) if change else nullcontext():
                        yield title, label, name, probe(features(), data, seed=seed)
                if title == "Edges":
                    x = features(space=Normed(62))
                    yield title, "Euclidean points instead", name, probe(x, data, seed=seed)


def tomorrow(args):
    """The graph gains 5% more nodes. A classifier was trained on half of the old ones."""
    cases = [(name, False) for name in PLAIN] + [("Cora", True), ("amazon-photo", True)]
    for name, has_attributes in cases:
        whole, label = load(args.data, name), name + ", with words" * has_attributes
        for seed in range(args.seeds):
            order = torch.randperm(whole.num_nodes, generator=torch.Generator().manual_seed(seed))
            x = whole.x[order] if has_attributes else None
            grown = Data(x, order.argsort()[whole.edge_index], num_nodes=whole.num_nodes)
            count, y = int(whole.num_nodes / 1.05), whole.y[order].numpy()
            old = gm.pretrain(grown.subgraph(torch.arange(count)), seed=seed)
            fresh = ours(grown, seed + 1)
            train, known, new = np.split(np.arange(len(y)), [count // 2, count])
            saved, retrained = (
                classifier(own[train], y[train]) for own in (old.features().numpy(), fresh)
            )
            refreshed = ours(grown, seed + 1, init=old)
            columns = {
                "Old nodes": (saved, old.features(), known),
                "After `init=`": (saved, refreshed, known),
                "New nodes, fresh run": (retrained, fresh, new),
                "After `extend`": (saved, old.extend(grown).features(), new),
            }
            for column, (model, rows, nodes) in columns.items():
                scores = model.predict_proba(np.asarray(rows)[nodes])
                yield "Tomorrow", label, column, micro_f1(scores, y[nodes])


def speed(args):
    for name in PLAIN:
        data = load(args.data, name)
        own = best_time(partial(ours, data, attributes=False))
        peer = best_time(partial(peers.prone, data))
        for label, value in {"`pretrain`": own, "ProNE": peer, "Ratio": own / peer}.items():
            yield "Seconds", label, name, value


def large(args):
    script = Path(__file__).with_name("run_pretrain.py")
    checkouts = {"Ours": script.parents[1]} | ({"Peer": args.peer} if args.peer else {})
    for count in (10_000, 100_000, 1_000_000):
        for label, checkout in checkouts.items():
            command = [sys.executable, script, str(count), str(args.threads)]
            out = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)})
            for column, value in json.loads(out).items():
                yield "Generated", f"{label}, {count:,} nodes", column, value


if __name__ == "__main__":
    sections = (structure, long_walk, attributes, noise, blocks, tomorrow, speed, large)
    sections = {section.__name__: section for section in sections}
    args = arguments(__doc__, sections, seeds=3, peer="")
    with threadpool_limits(args.threads):
        for name in args.only:
            print_tables(sections[name](args))
