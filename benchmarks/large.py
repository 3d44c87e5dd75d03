"""Default fits of large graphs, each in a process of its own: error, time, memory and queries."""

import resource
import tempfile

import numpy as np
import torch
from common import arguments, best_time, heading, real_graph, row, side_by_side, timed
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.spaces import Mixture

SPACES = {"default": Mixture(5), "order-1": Mixture(7, order=1, weights="uniform")}


def peak_memory():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def real(folder, name, space, threads):
    torch.set_num_threads(threads)
    data = real_graph(folder, name)
    seconds, embedding = timed(lambda: gm.fit(data, SPACES[space]))
    report = embedding.evaluate(data, ranking=False)
    low, high = report["confidence_interval"]
    cells = [name, f"{data.num_nodes:,}", f"{report['mean_distortion']:.4f} ({low:.4f}–{high:.4f})"]
    cells += [f"{report[f'{k}_distortion']:.4f}" for k in ("points", "lower_bound", "upper_bound")]
    cells += [f"{report['edge_distortion']:.2f}", report["bytes_per_node"]]
    cells += [f"{seconds:.0f} s", peak_memory()]

    pairs = torch.randint(data.num_nodes, (2, 10**6))
    estimates = 10**6 / best_time(lambda: embedding.distance(*pairs), 2)
    cells += [f"{estimates:,.0f}"]
    extra = {"FLA": against_scipy, "NY": nearest}.get(name)
    return cells, extra and f"{name}: {extra(data, embedding, seconds)}"


def against_scipy(data, embedding, seconds):
    shape, sources = (data.num_nodes,) * 2, torch.randint(data.num_nodes, (30, 10)).numpy()
    matrix = csr_array((np.ones(data.num_edges), data.edge_index.int().numpy()), shape)
    peer = sum(timed(lambda s=s: dijkstra(matrix, indices=s, unweighted=True))[0] for s in sources)
    return f"the fit takes as long as {300 * seconds / peer:.0f} SciPy searches."


def nearest(data, embedding, seconds):
    nodes, everyone = torch.randint(data.num_nodes, (100,)), torch.arange(data.num_nodes)

    def scan(node):
        estimates = embedding.distance(node, everyone, clamp=False).index_fill_(0, node, torch.inf)
        return estimates.topk(10, largest=False).values

    building = timed(lambda: embedding.nearest(nodes[0], clamp=False))[0]
    own = best_time(lambda: embedding.nearest(nodes, clamp=False), 3)
    peer, expected = timed(lambda: torch.stack([scan(node) for node in nodes]))
    torch.testing.assert_close(embedding.nearest(nodes, clamp=False)[0], expected)
    return f"nearest points: {peer / own:.0f} times a full scan, after {building:.1f} s to index."


def generated(count, threads):
    """A square grid that has lost 30% of its edges, through `save`, `load` and a query."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    nodes = torch.arange(round(count**0.5) ** 2).view(round(count**0.5), -1)
    ends = torch.cat([torch.stack([n[:-1], n[1:]]).flatten(1) for n in (nodes, nodes.T)], 1)
    data = Data(edge_index=ends[:, torch.rand(ends.size(1)) < 0.7], num_nodes=nodes.numel())
    del ends
    seconds, embedding = timed(lambda: gm.fit(data))
    error = embedding.evaluate(data, ranking=False)["mean_distortion"]
    pairs = torch.randint(data.num_nodes, (2, 1000))
    expected = embedding.distance(*pairs)
    with tempfile.TemporaryDirectory() as scratch:
        embedding.save(f"{scratch}/grid")
        del embedding
        assert torch.equal(gm.load(f"{scratch}/grid").distance(*pairs), expected)
    return f"{data.num_nodes:,}", f"{error:.4f}", f"{seconds:.0f} s", peak_memory()


if __name__ == "__main__":
    graphs = ["road-california", "NY", "FLA", "wordnet", "github-social"]
    sizes = [10**5, 10**6, 10**7]
    args = arguments(__doc__, ["real", "scaling"], graphs=graphs, space="default", sizes=sizes)
    if "real" in args.only:
        columns = "Graph, Nodes, Answer, Points, Lower bound, Upper bound, Edges, Bytes, Fit"
        heading(*columns.split(", "), "Peak", "Answers a second")
        notes = []
        for name in args.graphs:
            ((cells, note),) = side_by_side(real, [(args.data, name, args.space, args.threads)], 1)
            row(*cells)
            notes.append(note)
        print("", *filter(None, notes), sep="\n")
    if "scaling" in args.only:
        heading("Nodes", "Held-out error", "Fit", "Peak")
        for count in args.sizes:
            row(*next(side_by_side(generated, [(count, args.threads)], 1)))
