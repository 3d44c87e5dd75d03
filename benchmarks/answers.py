"""The default `fit`: its answers beside its points and bounds, its nearest nodes, and the cost."""

import statistics
from pathlib import Path

import torch
from common import arguments, best_time, heading, real_graph, row, side_by_side

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances

GRAPHS = ["phylo_tree", "diseasome", "csphd", "wla6", "facebook", "grqc", "power", "lastfm"]
GRAPHS += ["jinan", "road-california", "github-social", "wordnet"]
NUM_PAIRS, NUM_SOURCES, NUM_QUERIES, K = 10**6, 2000, 300, 10


def load(folder, name):
    if name != "lastfm":
        return real_graph(folder, name)
    (file,) = Path(folder).rglob("lastfm/edges.csv")
    return gm.read_graph(file, directed=False).data


def uniform_errors(embedding, distances):
    """Of the answer, and of the best plain one, on pairs that training may have seen."""
    sources, targets = (torch.randperm(distances.num_nodes)[: n * NUM_SOURCES] for n in (1, 4))
    i, j = (torch.randint(len(nodes), (NUM_PAIRS,)) for nodes in (sources, targets))
    true, ends = distances.between(sources, targets)[i, j], (sources[i], targets[j])
    points, bounds = embedding.distance(*ends, clamp=False), embedding.bounds(*ends)
    guesses = embedding.distance(*ends), points, points.clamp(*bounds), *bounds
    answer, *plain = (float((guess / true - 1)[true > 0].abs().mean()) for guess in guesses)
    return answer, min(plain)


def recall(embedding, distances, clamp):
    """The share of the nodes found that are among the K truly nearest, ties included."""
    nodes = torch.arange(0, distances.num_nodes, distances.num_nodes // NUM_QUERIES)
    limit = distances.nearest(nodes, K)[0][:, -1:]
    found = embedding.nearest(nodes, K, clamp=clamp)[1]
    return float((distances.between(nodes).gather(1, found) <= limit * (1 + 1e-9)).float().mean())


def scores(folder, name, seed):
    torch.manual_seed(seed)
    distances = GraphDistances(load(folder, name))
    embedding = gm.fit(distances, seed=seed)
    report = embedding.evaluate(distances, ranking=False)
    names = ("mean", "points", "clamped", "lower_bound", "upper_bound", "edge")
    return [
        *(report[f"{name}_distortion"] for name in names),
        *uniform_errors(embedding, distances),
        recall(embedding, distances, True),
        recall(embedding, distances, False),
        report["bytes_per_node"],
    ]


def errors(args):
    columns = "Answer, Points, Clamped, Lower bound, Upper bound, Answer on edges, Uniform pairs"
    heading("Graph", *columns.split(", "), "The best plain", "Nearest", "By points", "Bytes")
    tasks = [(args.data, name, seed) for name in args.graphs for seed in range(args.seeds)]
    found = side_by_side(scores, tasks, args.threads)
    for name in args.graphs:
        means = map(statistics.fmean, zip(*(next(found) for _ in range(args.seeds)), strict=True))
        row(name, *map(format, means, [*[".4f"] * 5, ".2f", ".4f", ".4f", ".2f", ".2f", ".0f"]))


def cost(args):
    heading("Graph", "A million answers", "A million estimates", "Ratio", "nearest over by points")
    for name in ("power", "jinan", "github-social"):
        data = load(args.data, name)
        embedding, pairs = gm.fit(data), torch.randint(data.num_nodes, (2, NUM_PAIRS))

        def seconds(method, *arguments):
            return [best_time(lambda c=c: method(*arguments, clamp=c), 3) for c in (True, False)]

        answers, estimates = seconds(embedding.distance, *pairs)
        nearest, by_points = seconds(embedding.nearest, pairs[0, :100])
        ratios = f"{answers / estimates:.2f}", f"{nearest / by_points:.1f}"
        row(name, f"{answers:.3f} s", f"{estimates:.3f} s", *ratios)


if __name__ == "__main__":
    sections = {"errors": errors, "cost": cost}
    args = arguments(__doc__, sections, graphs=GRAPHS, seeds=3)
    for name in args.only:
        sections[name](args)
