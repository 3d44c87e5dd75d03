"""The error of `fit` on the literature's graphs, unclamped: for all pairs, edges and trips."""

import math
import statistics
from pathlib import Path

import numpy as np
import torch
from common import arguments, heading, real_graph, row, side_by_side, spread

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture, Normed

TEN_FLOATS = Mixture(5, order=8, weights="uniform")
UNIFORM = {"objective": "uniform"}
MOST_NODES_FOR_ALL_PAIRS = 5000

# Shevkunov and Prokhorenkova (2021): the best error and the Euclidean one. Gu et al. (2019): mAP.
RECORDS = {"csphd": 0.0300, "power": 0.0231, "facebook": 0.0318, "wla6": 0.0272, "usca312": 0.00318}
EUCLIDEAN = {"csphd": 0.0475, "power": 0.0408, "facebook": 0.0487}
MAP = {"csphd": 0.969, "power": 0.886, "facebook": 0.782}


def all_pairs_error(embedding, data, nodes):
    """Over each pair with an end among ``nodes``, once."""
    distances, everyone = GraphDistances(data), torch.arange(data.num_nodes)
    chosen, total, count = torch.isin(everyone, nodes), 0.0, 0
    for sources in nodes.split(256):
        i, j = ((everyone > sources[:, None]) | ~chosen).nonzero().T
        ratio = embedding.distance(sources[i], j) / distances.between(sources)[i, j]
        total, count = total + float((ratio - 1).abs().sum()), count + len(ratio)
    return total / count


def trip_error(embedding, folder):
    """On the test workload that comes with Jinan's streets, whose nodes count from 1."""
    (file,) = Path(folder).rglob("W_Jinan_test.queries")
    u, v, metres = torch.from_numpy(np.loadtxt(file, delimiter=",")).T
    ratio = embedding.distance(u.long() - 1, v.long() - 1) / metres
    return float((ratio - 1)[metres > 0].abs().mean())


def score(folder, name, seed, settings):
    data, settings = real_graph(folder, name), dict(settings)
    nodes = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    if share := settings.pop("unseen", 0):
        nodes, settings["train_nodes"] = nodes.tensor_split([round(share * len(nodes))])
    embedding = gm.fit(data, **settings, seed=seed, progress=False)
    is_balanced = settings.get("objective") != "uniform" and not share
    report = embedding.evaluate(data, ranking=is_balanced)
    scores = {"error": report["mean_distortion"]}
    if data.num_nodes <= MOST_NODES_FOR_ALL_PAIRS:
        scores["error"] = all_pairs_error(embedding, data, nodes)
    if is_balanced:
        scores |= {"edges": report["edge_distortion"], "mAP": report["map"]}
    if name == "jinan":
        scores["trips"] = trip_error(embedding, folder)
    return scores


def table(args, names, columns, published=None):
    """For each graph and each column of settings: the error, and the other scores that count."""
    heading("Graph", *["Published"] * bool(published), *columns)
    seeds = range(args.seeds)
    tasks = [(args.data, name, s, c) for name in names for c in columns.values() for s in seeds]
    reports = side_by_side(score, tasks, args.threads)
    for name in names:
        cells = []
        for _ in columns:
            runs = [next(reports) for _ in seeds]
            error = spread((run.pop("error") for run in runs), 4)
            others = [f"{key} {statistics.fmean(run[key] for run in runs):.4f}" for key in runs[0]]
            cells.append(", ".join([error, *others]))
        row(name, *[published[name]] if published else [], *cells)


def defaults(args):
    names = ["phylo_tree", "csphd", "diseasome", "power", "facebook", "grqc"]
    table(args, names, {"Mixture(5)": {}, "Euclidean, 15": {"space": Normed(15)}})


def every_distance(args):
    linf = {"ℓ∞, 14": {"space": Normed(14, math.inf)}}
    planes = {"Order 1, 14": {"space": Mixture(7, order=1, weights="uniform")}}
    table(args, ["jinan", "road-california"], {"Mixture(5)": {}} | planes | linf)
    table(args, ["wordnet"], linf)


def records(args):
    table(args, RECORDS, {"α = 1": {"space": TEN_FLOATS, "alpha": 1.0} | UNIFORM}, RECORDS)


def learned(args):
    table(args, RECORDS, {"α learned": {"space": TEN_FLOATS} | UNIFORM})


def baselines(args):
    spaces = {"Euclidean, 10": Normed(10), "ℓ∞, 10": Normed(10, math.inf)}
    columns = {label: {"space": s, "alpha": 1.0} | UNIFORM for label, s in spaces.items()}
    table(args, EUCLIDEAN, columns, EUCLIDEAN)


def neighbours(args):
    table(args, MAP, {"near = 0.2": {"space": TEN_FLOATS, "near": 0.2}}, MAP)


def new_nodes(args):
    kinds = {"Default": {}, "Uniform": UNIFORM, "Encoder alone": {"refine": False}}
    table(args, ["csphd", "power"], {label: s | {"unseen": 0.1} for label, s in kinds.items()})


if __name__ == "__main__":
    tables = (defaults, every_distance, records, learned, baselines, neighbours, new_nodes)
    sections = {f.__name__.replace("_", "-"): f for f in tables}
    args = arguments(__doc__, sections, seeds=3)
    for name in args.only:
        sections[name](args)
