"""Train a GNN on graphs of 20 to 60 nodes, and score all pairs of unseen ones ten times as large.

Each model's α is chosen on validation graphs. The recipe is that of docs/gnns.md.
"""

import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, repeat
from typing import NamedTuple

import torch
from common import arguments, heading, row, side_by_side, spread
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphSAGE

from pyg_gmembed.datasets import GraphFamily
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GaussianMixtureHead
from pyg_gmembed.spaces import Normed
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkCoordinates, AddLandmarkDistances

FAMILIES = ["trees", "expanders", "two-hop"]
ALPHAS = ["learn", 1.0, 16.0]
SPLITS = {
    "training": {"num_nodes": (20, 60), "num_graphs": 500, "seed": 0},
    "validation": {"num_nodes": (200, 500), "num_graphs": 10, "seed": 1},  # S(23) has 506
    "test": {"num_nodes": (200, 600), "num_graphs": 20, "seed": 2},
}


@dataclass(frozen=True)
class Model:
    euclidean: bool = False
    coordinates: bool = True  # or else raw landmark distances, and one unit for all graphs
    num_random: int = 16


MODELS = {
    "The recipe": Model(),
    "with a Euclidean head": Model(euclidean=True),
    "without random features": Model(num_random=0),
    "GraphSAGE on landmark distances": Model(coordinates=False, num_random=0),
}


class Scores(NamedTuple):
    errors: list[float]  # each graph's mean
    least_ratio: float  # of an estimate to its true distance
    coincident: int  # nodes with an estimate below a hundredth of its true distance


class Network(torch.nn.Module):
    def __init__(self, model, alpha):
        super().__init__()
        self.model = model
        width = 16 + model.num_random
        self.gnn = GraphSAGE(width, 64, num_layers=2)
        if model.euclidean:
            self.head = torch.nn.Linear(width + 64, 15)
        else:
            self.head = GaussianMixtureHead(width + 64, num_components=5)
        self.decoder = DistanceDecoder(Normed(15) if model.euclidean else self.head.space, alpha)

    def forward(self, data):
        x = data.landmark_pos if self.model.coordinates else data.landmark_dist / self.decoder.unit
        x = torch.cat([x, 0.25 * torch.randn(len(x), self.model.num_random)], 1)
        z = self.head(torch.cat([x, self.gnn(x, data.edge_index)], 1))
        return self.decoder(z, data)


def add_all_pairs(data):
    data.pair_index = torch.triu_indices(data.num_nodes, data.num_nodes, 1)
    data.pair_dist = GraphDistances(data).paired(data.pair_index).float()
    return data


@cache
def plain_graphs(family, split):
    pre_transform = None if split == "training" else add_all_pairs
    return GraphFamily(family, **SPLITS[split], pre_transform=pre_transform)


@cache
def graphs(family, split, coordinates):
    add_features = AddLandmarkCoordinates() if coordinates else AddLandmarkDistances(16)
    return [add_features(data) for data in plain_graphs(family, split)]


def train(family, model, alpha, seed, steps):
    torch.manual_seed(seed)
    dataset = graphs(family, "training", model.coordinates)
    network = Network(model, alpha)
    if not model.coordinates:
        network.decoder.calibrate(torch.cat([data.landmark_dist for data in dataset]))
    add_pairs = AddDistancePairs(128, num_sources=16, per_graph=True)
    loader = DataLoader(dataset, batch_size=16, shuffle=True)
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, steps, pct_start=0.1)
    for batch in map(add_pairs, islice(chain.from_iterable(repeat(loader)), steps)):
        optimizer.zero_grad()
        DistortionLoss()(network(batch), batch.pair_dist).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


@torch.no_grad()
def score(estimator, dataset):
    errors, least_ratios, coincident = [], [], 0
    for data in dataset:
        ratio = estimator(data) / data.pair_dist
        errors.append(float((ratio - 1).abs().mean()))
        least_ratios.append(float(ratio.min()))
        coincident += len(data.pair_index[:, ratio < 0.01].unique())
    return Scores(errors, min(least_ratios), coincident)


def constant(data):
    """The best one for this graph, which takes knowing all its distances."""
    true = data.pair_dist
    return min(true.unique(), key=lambda value: (value / true - 1).abs().mean())


def coordinates_alone(data):
    return torch.pdist(data.landmark_pos[:, :15]) * data.distance_unit[0]


def landmark_bound(count, side):
    def estimator(data):
        first, second = AddLandmarkDistances(count)(data).landmark_dist[data.pair_index]
        if side == "lower":
            return (first - second).abs().amax(1).clamp(min=1)
        return (first + second).amin(1)

    return estimator


def run_family(family, seeds, steps):
    """For each row, what was chosen and each seed's scores. Also the seconds that it all took."""
    start = time.process_time()

    def choose(estimators, coordinates=True):
        dataset = graphs(family, "validation", coordinates)
        return min(estimators, key=lambda key: sum(score(estimators[key], dataset).errors))

    rows = {}
    for name, model in MODELS.items():
        networks = {alpha: train(family, model, alpha, 0, steps) for alpha in ALPHAS}
        alpha = choose(networks, model.coordinates)
        runs = [networks[alpha]]
        if model.num_random:  # the two ablations have one seed
            runs += [train(family, model, alpha, seed, steps) for seed in range(1, seeds)]
        test = graphs(family, "test", model.coordinates)
        rows[name] = f"α = {alpha}", [score(network, test) for network in runs]

    test = graphs(family, "test", True)
    rows["15 coordinates, untrained"] = "", [score(coordinates_alone, test)]
    rows["Each graph's best constant"] = "", [score(constant, test)]
    for count in (15, 32):
        bounds = {side: landmark_bound(count, side) for side in ("lower", "upper")}
        side = choose(bounds)
        rows[f"Bound from {count} landmarks"] = side, [score(bounds[side], test)]

    dataset = plain_graphs(family, "test")
    kinds = [dataset.kinds[data.y] for data in dataset]
    return rows, kinds, sum(data.num_nodes for data in dataset), time.process_time() - start


def print_table(family, rows, kinds, num_nodes, seconds):
    collapse = "Least estimate / d", f"Coincident nodes, of {num_nodes}"
    heading(family, "Chosen", "Error", *dict.fromkeys(kinds), *collapse)
    for name, (choice, runs) in rows.items():
        by_kind = defaultdict(list)
        for run in runs:
            for kind, error in zip(kinds, run.errors, strict=True):
                by_kind[kind].append(error)
        row(
            name,
            choice,
            spread((statistics.fmean(run.errors) for run in runs), 3),
            *(f"{statistics.fmean(errors):.3f}" for errors in by_kind.values()),
            f"{min(run.least_ratio for run in runs):.2f}",
            max(run.coincident for run in runs),
        )
    print(f"\n{seconds:.0f} CPU-seconds", flush=True)


if __name__ == "__main__":
    args = arguments(__doc__, FAMILIES, data=False, seeds=3, steps=500, jobs=2)
    tasks = [(family, args.seeds, args.steps) for family in args.only]
    for family, result in zip(args.only, side_by_side(run_family, tasks, args.jobs), strict=True):
        print_table(family, *result)
