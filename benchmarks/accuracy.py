"""The error of the points alone on the literature's graphs: for all pairs, edges and trips."""

import statistics
import time
from pathlib import Path

import numpy as np
import torch
from common import arguments, heading, real_graph, row, side_by_side, spread

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.spaces import Mixture

TEN_FLOATS = Mixture(5, order=8, weights="uniform")
UNIFORM = {"objective": "uniform"}
MOST_NODES_FOR_ALL_PAIRS = 5000

# Shevkunov and Prokhorenkova (2021): the best error. Gu et al. (2019): mAP.
RECORDS = {"csphd": 0.0300, "power": 0.0231, "facebook": 0.0318, "wla6": 0.0272, "usca312": 0.00318}
MAP = {"csphd": 0.969, "power": 0.886, "facebook": 0.782}


def all_pairs_error(embedding, data, nodes):
    """Over each pair with an end among ``nodes``, once."""
    distances, everyone = GraphDistances(data), torch.arange(data.num_nodes)
    chosen, total, count = torch.isin(everyone, nodes), 0.0, 0
    for sources in nodes.split(256):
        i, j = ((everyone > sources[:, None]) | ~chosen).nonzero().T
        ratio = embedding.distance(sources[i], j, clamp=False) / distances.between(sources)[i, j]
        total, count = total + float((ratio - 1).abs().sum()), count + len(ratio)
    return total / count


def trips(folder):
    """The test workload that comes with Jinan's streets, whose nodes count from 1."""
    (file,) = Path(folder).rglob("W_Jinan_test.queries")
    table = torch.from_numpy(np.loadtxt(file, delimiter=",")).T
    table = table[:, table[2] > 0]
    return table[:2].long() - 1, table[2]


def trip_error(embedding, pairs, metres):
    return float((embedding.distance(*pairs, clamp=False) / metres - 1).abs().mean())


def score(folder, name, seed, settings):
    data, settings = real_graph(folder, name), dict(settings)
    nodes = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(seed))
    if share := settings.pop("unseen", 0):
        nodes, settings["train_nodes"] = nodes.tensor_split([round(share * len(nodes))])
    embedding = gm.fit(data, **settings, seed=seed, progress=False)
    is_balanced = settings.get("objective") != "uniform" and not share
    report = embedding.evaluate(data, ranking=is_balanced, clamp=False)
    scores = {"error": report["mean_distortion"]}
    if data.num_nodes <= MOST_NODES_FOR_ALL_PAIRS:
        scores["error"] = all_pairs_error(embedding, data, nodes)
    if is_balanced:
        scores |= {"edges": report["edge_distortion"], "mAP": report["map"]}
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


def records(args):
    spaces = {"auto": "auto", "ℓ∞": "linf", "Euclidean": "euclidean"}
    protocol = {"floats": 10, "alpha": 1.0} | UNIFORM
    table(args, RECORDS, {label: {"space": s} | protocol for label, s in spaces.items()}, RECORDS)


def spaces(args):
    """Each space's error over that of the default mixtures, and what "auto" chooses."""
    others = ["auto", "mixture1", "mixture2", "linf", "l1", "euclidean", "hyperbolic"]
    heading("Graph", *others, "Order chosen", "Its time over the default's")
    gm.fit(real_graph(args.data, "phylo_tree"), "auto", steps=10, progress=False)  # compiles

    def fitted(data, space):
        start = time.process_time()
        embedding = gm.fit(data, space, progress=False)
        seconds = time.process_time() - start
        report = embedding.evaluate(data, ranking=False, clamp=False)
        return report["mean_distortion"], seconds, embedding.space

    for name in ["csphd", "power", "facebook", "grqc", "jinan", "road-california"]:
        data = real_graph(args.data, name)
        default, *found = (fitted(data, space) for space in ["mixture", *others])
        _, seconds, chosen = found[0]
        ratios = (f"{error / default[0]:.2f}" for error, _, _ in found)
        row(name, *ratios, chosen.order, f"{seconds / default[1]:.1f}")


def given_pairs(args):
    """Every other trip is given to `fit`, and the rest are scored."""
    data = real_graph(args.data, "jinan")
    pairs, metres = trips(args.data)
    given, other, metres = pairs[:, 0::2], pairs[:, 1::2], metres[1::2]
    keys = [ends.amin(0) * data.num_nodes + ends.amax(0) for ends in (other, given)]
    is_new = ~torch.isin(*keys)
    heading("Space", "Trips given", "The other trips", "Those that repeat none", "Held-out pairs")
    for space, count in (("auto", 0), ("auto", 50_000)):
        errors = []
        for seed in range(args.seeds):
            favoured = given[:, :: max(1, given.size(1) // count)] if count else None
            embedding = gm.fit(data, space, pairs=favoured, seed=seed, progress=False)
            on_new = trip_error(embedding, other[:, is_new], metres[is_new])
            uniform = embedding.evaluate(data, ranking=False, clamp=False)["mean_distortion"]
            errors.append([trip_error(embedding, other, metres), on_new, uniform])
        row(space, f"{count:,}", *map(spread, zip(*errors, strict=True)))


def neighbours(args):
    table(args, MAP, {"near = 0.2": {"space": TEN_FLOATS, "near": 0.2}}, MAP)


def new_nodes(args):
    table(args, ["csphd", "power"], {"A tenth of the nodes, unseen in training": {"unseen": 0.1}})


if __name__ == "__main__":
    tables = (records, spaces, given_pairs, neighbours, new_nodes)
    sections = {f.__name__.replace("_", "-"): f for f in tables}
    args = arguments(__doc__, sections, seeds=3)
    for name in args.only:
        sections[name](args)
