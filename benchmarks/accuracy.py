"""The error of `fit` over all pairs of the literature's graphs, unclamped."""

import math
import statistics

import torch
from common import arguments, heading, real_graph, row, side_by_side, spread, timed

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture, Normed

TEN_FLOATS = Mixture(5, order=8, weights="uniform")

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


def score(folder, name, seed, settings):
    data, settings = real_graph(folder, name), dict(settings)
    nodes = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    if share := settings.pop("unseen", 0):
        nodes, settings["train_nodes"] = nodes.tensor_split([round(share * len(nodes))])
    seconds, embedding = timed(lambda: gm.fit(data, **settings, seed=seed, progress=False))
    ranks = settings.get("near") != 0 and not share
    return {
        "mean_distortion": all_pairs_error(embedding, data, nodes),
        "map": embedding.evaluate(data)["map"] if ranks else None,
        "seconds": seconds,
    }


def table(args, names, columns, published=None):
    """For each graph and each column of settings: the error, the mAP where it counts, and time."""
    heading("Graph", *["Published"] * bool(published), *columns)
    seeds = range(args.seeds)
    tasks = [(args.data, name, s, c) for name in names for c in columns.values() for s in seeds]
    reports = side_by_side(score, tasks, args.threads)
    for name in names:
        cells = []
        for _ in columns:
            runs = [next(reports) for _ in seeds]
            cell = spread((run["mean_distortion"] for run in runs), 4)
            if runs[0]["map"] is not None:
                cell += f", mAP {statistics.fmean(run['map'] for run in runs):.3f}"
            cells.append(f"{cell}, {statistics.fmean(run['seconds'] for run in runs):.0f} s")
        row(name, *[published[name]] if published else [], *cells)


def defaults(args):
    names = ["phylo_tree", "csphd", "diseasome", "power", "facebook", "grqc"]
    table(args, names, {"Mixture(5)": {}, "Euclidean, 15": {"space": Normed(15)}})


def records(args):
    table(args, RECORDS, {"α = 1": {"space": TEN_FLOATS, "near": 0, "alpha": 1.0}}, RECORDS)


def learned(args):
    table(args, RECORDS, {"α learned": {"space": TEN_FLOATS, "near": 0}})


def baselines(args):
    spaces = {"Euclidean, 10": Normed(10), "ℓ∞, 10": Normed(10, math.inf)}
    columns = {label: {"space": s, "near": 0, "alpha": 1.0} for label, s in spaces.items()}
    table(args, EUCLIDEAN, columns, EUCLIDEAN)


def neighbours(args):
    table(args, MAP, {"near = 0.2": {"space": TEN_FLOATS, "near": 0.2}}, MAP)


def new_nodes(args):
    kinds = {"Default": {}, "near = 0": {"near": 0}, "Encoder alone": {"refine": False}}
    table(args, ["csphd", "power"], {label: s | {"unseen": 0.1} for label, s in kinds.items()})


if __name__ == "__main__":
    tables = (defaults, records, learned, baselines, neighbours, new_nodes)
    sections = {f.__name__.replace("_", "-"): f for f in tables}
    args = arguments(__doc__, sections, seeds=3)
    for name in args.only:
        sections[name](args)
