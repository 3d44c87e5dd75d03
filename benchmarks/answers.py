"""The default `fit`: its answers beside its points and bounds, its nearest nodes, and the cost."""

import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from common import arguments, best_time, heading, real_graph, row, side_by_side

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances

GRAPHS = ["phylo_tree", "diseasome", "csphd", "wla6", "facebook", "grqc", "power", "lastfm"]
GRAPHS += ["jinan", "road-california", "github-social", "wordnet"]
DIRECTED = ["manhattan", "berlin", "wikispeedia", "cit-hepth", "email-eu-core"]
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


def exact_within_two_hops(embedding, distances):
    """The share of right answers, on pairs that one or two random steps join."""
    tails, heads = distances.edges()
    first = torch.randint(len(tails), (NUM_PAIRS // 10,))
    degree = tails.bincount(minlength=distances.num_nodes)[heads[first]]
    order = tails.argsort(stable=True)
    places = (
        torch.searchsorted(tails[order], heads[first]) + (torch.rand(len(first)) * degree).long()
    )
    ends = torch.stack([tails[first], heads[order[places.clamp(max=len(order) - 1)]]])
    if distances.is_zone is not None:  # no path goes on from one
        degree[torch.from_numpy(distances.is_zone)[heads[first]]] = 0
    ends = torch.cat([ends[:, degree > 0], torch.stack([tails, heads])[:, first]], 1)
    is_right = torch.isclose(embedding.distance(*ends).double(), distances.paired(ends), 1e-6, 0)
    return float(is_right.double().mean())


def scores(folder, name, seed):
    torch.manual_seed(seed)
    distances = GraphDistances(load(folder, name))
    embedding = gm.fit(distances, seed=seed)
    report = embedding.evaluate(distances, ranking=False)
    names = ("mean", "points", "clamped", "lower_bound", "upper_bound", "edge")
    return [
        *(report[f"{name}_distortion"] for name in names),
        exact_within_two_hops(embedding, distances),
        *uniform_errors(embedding, distances),
        recall(embedding, distances, True),
        recall(embedding, distances, False),
        report["bytes_per_node"],
    ]


def errors(args):
    columns = "Answer, Points, Clamped, Lower, Upper, Edges, Exact within two hops, Uniform pairs"
    heading("Graph", *columns.split(", "), "The best plain", "Nearest", "By points", "Bytes")
    tasks = [(args.data, name, seed) for name in args.graphs for seed in range(args.seeds)]
    found = side_by_side(scores, tasks, args.threads)
    for name in args.graphs:
        means = map(statistics.fmean, zip(*(next(found) for _ in range(args.seeds)), strict=True))
        row(
            name,
            *map(format, means, [*[".4f"] * 5, ".2f", ".4f", ".4f", ".4f", ".2f", ".2f", ".0f"]),
        )


def cost(args):
    """The speed of answers does not depend on the steps of training, so these fits are short."""
    heading(
        "Graph", "Answers a second", "As a share of those without arcs", "`nearest`, times as fast"
    )
    for name in [*args.graphs, *DIRECTED]:
        embedding = gm.fit(load(args.data, name), steps=40)
        both = embedding, gm.Embedding(replace(embedding.state, exact=None))
        pairs = torch.randint(embedding.num_nodes, (2, NUM_PAIRS))
        own, plain = (best_time(partial(e.distance, *pairs), 3) for e in both)
        nearest, by_points = (best_time(partial(e.nearest, pairs[0, :100]), 2) for e in both)
        row(name, f"{NUM_PAIRS / own:,.0f}", f"{plain / own:.2f}", f"{by_points / nearest:.0f}")


if __name__ == "__main__":
    sections = {"errors": errors, "cost": cost}
    args = arguments(__doc__, sections, graphs=GRAPHS, seeds=3)
    for name in args.only:
        sections[name](args)
