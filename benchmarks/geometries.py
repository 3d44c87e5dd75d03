"""The worst case on the paper's families of graphs, and Theorem 7's question."""

from common import arguments, heading, row, spread

import pyg_gmembed as gm
from pyg_gmembed.benchmark import compare, named_graph
from pyg_gmembed.spaces import Mixture

SPACES = ["mixture", "mixture2", "mixtureinf", "euclidean", "l1", "linf", "hyperbolic"]
GRAPHS = [
    *["tree:2,9", "sextet:23", "lps:17,13"],
    *["friendship:100", "wheel:200", "cocktail:100", "bipartite:100,100"],
]


def families(args):
    options = {"objective": "worst", "output": args.output, "progress": True}
    results = compare(GRAPHS, SPACES, seeds=range(args.seeds), **options)
    print(results.to_markdown("worst_case_distortion"))


def paper(args):
    """The distortion of Theorem 4, whose lower side is the true W2."""
    columns = {
        "Equal weights": {"space": "mixture2", "objective": "worst"},
        "Learned weights": {"objective": "worst"},
        "Default fit, at α = 1": {"alpha": 1.0},
    }
    heading("Graph", *columns)
    for name in GRAPHS:
        graph, cells = named_graph(name, None), []
        for options in columns.values():
            fits = [gm.fit(graph, **options, seed=s, progress=False) for s in range(args.seeds)]
            reports = [fit.evaluate(graph, "all", ranking=False, clamp=False) for fit in fits]
            keys = ("paper_distortion", "worst_case_distortion")
            cells.append(" / ".join(spread((r[key] for r in reports), 2) for key in keys))
        row(name, *cells)


def theorem_7(args):
    counts = (1, 2, 4, 8, 16)
    heading("Graph", "D", *(f"K = {k}" for k in counts))
    for name in ("sextet:17", "friendship:30"):
        graph = named_graph(name, None)
        for dim in (1, 3):
            row(name, dim, *(at_half(graph, Mixture(k, dim), args.seeds) for k in counts))


def at_half(graph, space, seeds):
    options = {"alpha": 0.5, "objective": "worst", "progress": False}
    fits = [gm.fit(graph, space, **options, seed=seed) for seed in range(seeds)]
    return spread(
        (fit.evaluate(graph, ranking=False, clamp=False)["worst_case_distortion"] for fit in fits),
        2,
    )


if __name__ == "__main__":
    sections = {f.__name__.replace("_", "-"): f for f in (families, paper, theorem_7)}
    args = arguments(__doc__, sections, data=False, seeds=1, output="results")
    for name in args.only:
        sections[name](args)
