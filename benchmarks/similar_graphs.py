"""Edit distances, `fit_graphs` beside a vector from the same GNN, and search among molecules.

The folder has edit-distance, zinc12k and TU. RDKit reads ZINC's molecules.
"""

import json
import shutil
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import networkx as nx
import numpy as np
import torch
from common import arguments, best_time, heading, print_tables, row, timed
from graph_encodings import zinc
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics.pairwise import manhattan_distances
from torch import nn
from torch_geometric.data import Data
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import global_add_pool

import pyg_gmembed as gm
from pyg_gmembed.distances import EditDistances
from pyg_gmembed.nn import GraphMixtureHead
from pyg_gmembed.pretraining import _fit_graphs, _graph_encoder
from pyg_gmembed.spaces import Normed


class VectorHead(GraphMixtureHead):
    """A sum over the nodes and an MLP, as a mixture of one point mass: a Euclidean vector."""

    def __init__(self, in_channels, dim):
        super().__init__(in_channels, dim)
        self.linear = nn.Sequential(nn.Linear(in_channels, dim), nn.SiLU(), nn.Linear(dim, dim))
        self.space = Vectors(dim)

    def forward(self, x, batch, batch_size):
        mean = self.linear(global_add_pool(x, batch, batch_size))[:, None]
        return gm.GaussianMixture(torch.ones(batch_size, 1), mean, torch.zeros_like(mean))

    @staticmethod
    def distance(p, q):
        return (p.mean - q.mean).norm(dim=-1)[..., 0]


class Vectors(Normed):
    def distance(self, z, pair_index):
        return super().distance(z.mean[:, 0], pair_index)


def fit_vectors(graphs, distances, seed, decay):
    head = patch.object(_graph_encoder, "GraphMixtureHead", VectorHead)
    with head, patch.object(_fit_graphs, "_WEIGHT_DECAY", decay):
        return gm.fit_graphs(graphs, distances, dim=128, seed=seed)


class Remembered(EditDistances):
    """Lets the vector learn from the mixture's labels, without searching for them again."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.search = cache(lambda *ends: EditDistances.between(self, *map(torch.tensor, ends)))

    def between(self, sources, targets):
        return self.search(tuple(sources.tolist()), tuple(targets.tolist()))


def both_models(graphs, distances_for, seeds):
    """Each seed's mixture and vector. The first seed's report chooses the vector's weight decay."""
    decays = [1.0, 0.1]
    for seed in range(seeds):
        distances = distances_for(seed)
        yield "Mixture", *timed(lambda d=distances, s=seed: gm.fit_graphs(graphs, d, seed=s))
        fits = {
            decay: timed(lambda d=distances, s=seed, w=decay: fit_vectors(graphs, d, s, w))
            for decay in decays
        }
        decays = [min(fits, key=lambda decay: fits[decay][1].evaluate()["rmse"])]
        yield "Vector", *fits[decays[0]]


def aids_graphs(folder):
    records = map(json.loads, (folder / "edit-distance/AIDS.jsonl").read_text().splitlines())
    types, graphs = {}, []
    for record in records:
        x = torch.tensor([types.setdefault(label, len(types)) for label in record["labels"]])
        edges = torch.tensor(record["graph"]).T
        graphs.append(Data(x, torch.cat([edges, edges.flip(0)], 1)))
    return graphs, torch.tensor(np.load(folder / "edit-distance/AIDS.npz")["distances"]).double()


def histogram_distances(queries, graphs, rounds):
    """The ℓ1 distances of Weisfeiler-Lehman histograms, with the labels of nodes and edges."""

    def counts(data):
        graph = nx.Graph()
        graph.add_nodes_from((k, {"x": str(x)}) for k, x in enumerate(data.x.tolist()))
        edges = zip(*data.edge_index.tolist(), data.edge_attr.tolist(), strict=True)
        graph.add_edges_from((u, v, {"e": str(label)}) for u, v, label in edges)
        hashes = nx.weisfeiler_lehman_subgraph_hashes(
            graph, "e", "x", rounds, include_initial_labels=True
        )
        return Counter(colour for colours in hashes.values() for colour in colours)

    table = DictVectorizer().fit_transform(map(counts, [*queries, *graphs]))
    table.indices, table.indptr = table.indices.astype(np.int32), table.indptr.astype(np.int32)
    return torch.tensor(manhattan_distances(table[: len(queries)], table[len(queries) :]))


def solver(args):
    heading("Equal weights", "Our µs a pair", "SciPy's", "Ratio")
    for count, pairs in [(32, 1000), (128, 100), (512, 5)]:
        atoms = torch.rand(2, pairs, count, 16, dtype=torch.float64)
        p, q = (gm.GaussianMixture(torch.ones(pairs, count), *a.chunk(2, -1)) for a in atoms)

        def loop(atoms=atoms):
            costs = (cdist(x, y, "sqeuclidean") for x, y in zip(*atoms.numpy(), strict=True))
            return [cost[linear_sum_assignment(cost)].mean() for cost in costs]

        assert np.allclose(gm.mw2(p, q, squared=True), loop())
        own, theirs = (1e6 * best_time(f) / pairs for f in (lambda p=p, q=q: gm.mw2(p, q), loop))
        row(f"K = {count}", f"{own:,.0f}", f"{theirs:,.0f}", f"{theirs / own:.1f}")


def search(args):
    generator = torch.Generator().manual_seed(0)
    graphs, exact = aids_graphs(Path(args.data))
    molecules = zinc(Path(args.data))[2]
    heading("Edit distance", "ms a pair", "Equal to the reference", "Edits above it")
    for name, dataset, count in [("AIDS", graphs, 20_000), ("ZINC", molecules, 300)]:
        pairs = torch.randint(len(dataset), (2, count), generator=generator)
        distances = EditDistances(dataset)
        longer = EditDistances(dataset, effort=100, seed=1)
        reference = exact[tuple(pairs)] if name == "AIDS" else longer.paired(pairs)
        distances.paired(pairs[:, :1])
        seconds, found = timed(lambda d=distances, p=pairs: d.paired(p))
        gap = found - reference
        figures = 1e3 * seconds / count, gap.eq(0).double().mean(), gap.mean()
        row(name, *(f"{figure:.3f}" for figure in figures))


def aids(args):
    graphs, exact = aids_graphs(Path(args.data))
    results = []
    for name, seconds, emb in both_models(graphs[:560], lambda _: exact[:560, :560], args.seeds):
        report = emb.evaluate(graphs[560:], exact[560:, :560])
        results += [("AIDS", name, key, report[key]) for key in ("rmse", "precision_at_10")]
        results.append(("AIDS", name, "seconds", seconds))
    print_tables(results)


def molecules(args):
    train, _, test = zinc(Path(args.data))
    exact, queries, count = EditDistances(train + test), test[:20], len(train)
    among = torch.arange(count, count + 100), torch.arange(200)
    sample = torch.full((100, count), torch.nan).double()
    sample[:, :200] = exact.between(*among)
    scan, rows = timed(lambda: exact.between(count + torch.arange(20), torch.arange(count)))
    radius = rows.topk(10, largest=False).values[:, -1:]
    y, wanted = (torch.cat([graph.y for graph in part]).view(-1) for part in (train, test[:300]))

    results = []
    for name, seconds, emb in both_models(train, lambda s: Remembered(train, seed=s), args.seeds):
        emb.nearest(test[-1])
        searching, found = timed(lambda emb=emb: [emb.nearest(query)[1] for query in queries])
        neighbours = emb.nearest(test[:300], 5, check=False)[1]
        scores = {
            "rmse": emb.evaluate(test[:100], sample)["rmse"],
            "precision at 10": (rows.gather(1, torch.stack(found)) <= radius).double().mean(),
            "times as fast": scan / searching,
            "5-NN error": (y[neighbours].mean(1) - wanted).abs().mean(),
            "seconds": seconds,
        }
        results += [("ZINC", name, *score) for score in scores.items()]
    for rounds in (1, 2, 3):
        neighbours = histogram_distances(test[:300], train, rounds).topk(5, largest=False).indices
        error = (y[neighbours].mean(1) - wanted).abs().mean()
        results.append(("ZINC", f"WL, {rounds} rounds", "5-NN error", error))
    print_tables(results)


def mutag(args):
    """Each graph gets the class of most of its 5 nearest others. No class reaches training."""
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside the raw files
        shutil.copytree(Path(args.data) / "TU", f"{root}/TU", copy_function=shutil.copyfile)
        graphs = list(TUDataset(f"{root}/TU", "MUTAG"))
    y = torch.cat([graph.y for graph in graphs])
    matrices = [("Edit distance", EditDistances(graphs).between(torch.arange(len(y))))]
    matrices += [(f"WL, {r} rounds", histogram_distances(graphs, graphs, r)) for r in (1, 2, 3)]
    for seed in range(args.seeds):
        z = gm.fit_graphs(graphs, seed=seed).encode(graphs)
        matrices.append(("Mixture", GraphMixtureHead.distance(z[:, None], z)))
    results = []
    for name, matrix in matrices:
        votes = y[matrix.fill_diagonal_(torch.inf).topk(5, largest=False).indices].sum(1)
        results.append(("MUTAG", name, "5-NN accuracy", ((votes >= 3) == y).double().mean()))
    print_tables(results)


if __name__ == "__main__":
    sections = {f.__name__: f for f in (solver, search, aids, molecules, mutag)}
    args = arguments(__doc__, sections, seeds=3, threads=1)
    for section in args.only:
        sections[section](args)
