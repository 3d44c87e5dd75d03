"""Every space on the paper's families of graphs, as they grow, and Theorem 7's question."""

from common import arguments, heading, row, side_by_side, spread

import pyg_gmembed as gm
from pyg_gmembed.benchmark import compare
from pyg_gmembed.datasets import FriendshipGraph, SextetGraph
from pyg_gmembed.spaces import Mixture

SPACES = ["mixture", "mixture8", "euclidean", "l1", "linf", "hyperbolic"]
FAMILIES = [
    *["tree:2,4", "tree:2,6", "tree:2,9"],
    *["sextet:7", "sextet:17", "sextet:23", "sextet:31", "sextet:47", "lps:17,13"],
    *["friendship:15", "friendship:100", "bipartite:15,15", "bipartite:100,100"],
    *["cocktail:15", "cocktail:100", "wheel:30", "wheel:200"],
]


def one_graph(name, seeds, search):
    options = {"objective": "uniform", "search": search, "pairs": "all"}
    return compare([name], SPACES, seeds=range(seeds), **options).summary()


def families(args):
    heading("Graph", "Nodes", *SPACES, "constant", "bounds")
    tasks = [(name, args.seeds, args.search) for name in args.graphs]
    for rows in side_by_side(one_graph, tasks, args.threads):
        cells = (f"{r['mean_distortion']:.3f} / {r['worst_case_distortion']:.3g}" for r in rows)
        row(rows[0]["graph"], rows[0]["nodes"], *cells)


def worst_case(graph, components, dim, seed):
    def spread_of_ratios(estimate, true):  # a smooth form of the largest log-ratio less the least
        log = 40 * (estimate.clamp(min=1e-9) / true).log()
        return (log.logsumexp(0) + (-log).logsumexp(0)) / 40

    options = {"alpha": 0.5, "loss": spread_of_ratios, "near": 0, "steps": 1000, "seed": seed}
    embedding = gm.fit(graph, Mixture(components, dim), **options)
    return embedding.evaluate(graph, "all", ranking=False)["worst_case_distortion"]


def theorem_7(args):
    graphs = {"S(17)": SextetGraph(17)[0], "friendship, 61 nodes": FriendshipGraph(30)[0]}
    counts, seeds = (1, 2, 4, 8, 16), range(args.seeds)
    heading("Graph", "D", *(f"K = {k}" for k in counts))
    tasks = [(g, k, d, s) for g in graphs.values() for d in (1, 3) for k in counts for s in seeds]
    found = side_by_side(worst_case, tasks, args.threads)
    for name in graphs:
        for dim in (1, 3):
            row(name, dim, *(spread([next(found) for _ in seeds], 2) for _ in counts))


if __name__ == "__main__":
    sections = {"families": families, "theorem-7": theorem_7}
    args = arguments(__doc__, sections, data=False, graphs=FAMILIES, seeds=1, search=0)
    for name in args.only:
        sections[name](args)
