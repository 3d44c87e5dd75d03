"""Directed graphs: the error of the default fit, and its cost beside an undirected one."""

import resource
import statistics

import torch
from answers import exact_within_two_hops
from common import arguments, heading, real_graph, row, side_by_side, timed

import pyg_gmembed as gm
from pyg_gmembed.datasets import RandomAcyclicGraph
from pyg_gmembed.distances import GraphDistances

ERRORS = ("mean", "points", "lower_bound", "upper_bound", "edge")


def exact_but_undirected(data):
    sources = torch.randperm(data.num_nodes, generator=torch.Generator().manual_seed(0))[:500]
    true, both_ways = (GraphDistances(data, directed=d).between(sources) for d in (True, False))
    return float((both_ways / true - 1)[(true > 0) & true.isfinite()].abs().mean())


def errors(args):
    heading(
        "Graph",
        "Reachable",
        "Exact, undirected",
        "Answer",
        "Points",
        "Lower",
        "Upper",
        "Arcs",
        "Two hops",
    )
    for name in args.graphs:
        data = real_graph(args.data, name)
        fits = [gm.fit(data, seed=seed) for seed in range(args.seeds)]
        reports = [embedding.evaluate(data, ranking=False) for embedding in fits]
        means = [statistics.fmean(r[f"{kind}_distortion"] for r in reports) for kind in ERRORS]
        cells = (f"{error:.3f}" for error in (exact_but_undirected(data), *means))
        near = exact_within_two_hops(fits[0], GraphDistances(data))
        row(name, f"{reports[0]['reachable_share']:.0%}", *cells, f"{near:.4f}")


def one_fit(folder, name, directed, threads):
    """Seconds, peak memory, the report, and answers a second."""
    torch.set_num_threads(threads)
    gm.fit(RandomAcyclicGraph(300)[0], directed=directed, steps=4)  # compiles
    kind, _, sizes = name.partition(":")
    if kind == "acyclic":
        data = RandomAcyclicGraph(*map(int, sizes.split(",")))[0]
    else:
        data = real_graph(folder, name)
    seconds, embedding = timed(lambda: gm.fit(data, directed=directed))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    pairs = torch.randint(data.num_nodes, (2, 10**5))
    rate = 10**5 / timed(lambda: embedding.distance(*pairs))[0]
    return seconds, peak, embedding.evaluate(data, ranking=False), rate


def cost(args):
    columns = "Graph, Reachable, Error, Seconds, Times undirected, GB, Times undirected"
    heading(*columns.split(", "), "Answers a second")
    for name in [*args.graphs, *args.generated]:
        (seconds, peak, report, rate), peer = (
            next(side_by_side(one_fit, [(args.data, name, directed, args.threads)], 1))
            for directed in (True, False)
        )
        cells = f"{seconds:.0f}", f"{seconds / peer[0]:.2f}", f"{peak:.1f}", f"{peak / peer[1]:.2f}"
        found = f"{report['reachable_share']:.2%}", f"{report['mean_distortion']:.3f}"
        row(name, *found, *cells, f"{rate:,.0f}")


if __name__ == "__main__":
    sections = {"errors": errors, "cost": cost}
    graphs = ["manhattan", "berlin", "wikispeedia", "cit-hepth", "email-eu-core"]
    generated = ["acyclic:1000000,4", "acyclic:1000000,4,10000"]
    args = arguments(__doc__, sections, graphs=graphs, generated=generated, seeds=3)
    for name in args.only:
        sections[name](args)
