"""How long a user waits: for the command to start, and for the distance of one pair."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import networkit
import numpy as np
import pandana
import pandas
import torch
from common import arguments, best_time, heading, real_graph, row, timed
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances

TREE = Path(__file__).parents[1] / "datasets/tree.edges"
NUM_PAIRS = 500


def start_up(args):
    """Each command runs in turn with its peer, and the best time of each counts."""

    def seconds(*words, cache):
        threads = {"OMP_NUM_THREADS": str(args.threads)}
        environment = os.environ | threads | {"NUMBA_CACHE_DIR": str(cache)}
        options = {"env": environment, "check": True, "capture_output": True}
        return timed(lambda: subprocess.run([sys.executable, *words], **options))[0]

    heading("Command", "Seconds", "Peer", "Its seconds", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tree.gmembed")
        caches = [Path(folder, f"cache-{k}") for k in range(args.repeats)]
        fit = ("fit", TREE, "-o", file)
        for label, words, peer in [
            ("`fit`, with no kernel cache", fit, "torch_geometric"),
            ("`fit`, with the cache", fit, "torch_geometric"),
            ("`query`", ("query", file, "12", "40"), "torch"),
            ("`--help`", ("--help",), "torch"),
        ]:
            own, theirs = [], []
            for cache in caches:
                own.append(seconds("-m", "pyg_gmembed", *words, cache=cache))
                theirs.append(seconds("-c", f"import {peer}", cache=cache))
            ratio = f"{min(own) / min(theirs):.2f}"
            row(label, f"{min(own):.2f}", f"`import {peer}`", f"{min(theirs):.2f}", ratio)


def exact_methods(data):
    """Searches, which but for SciPy's stop at their target, and two indexes."""
    count = data.num_nodes
    tails, heads = data.edge_index.numpy()
    lengths = data.edge_length.numpy()
    ours = GraphDistances(data)
    matrix = csr_array((lengths, (tails, heads)), (count, count))
    graph = networkit.Graph(count, weighted=True)
    for edge in zip(tails.tolist(), heads.tolist(), lengths.tolist(), strict=True):
        graph.addEdge(*edge, checkMultiEdge=True)
    nowhere = pandas.Series(np.zeros(count))
    edges = pandas.Series(tails), pandas.Series(heads), pandas.DataFrame({"length": lengths})
    index = pandana.Network(nowhere, nowhere, *edges, twoway=False)

    def bidirectional(u, v):
        return networkit.distance.BidirectionalDijkstra(graph, u, v).run().getDistance()

    return {
        "Our exact search": lambda u, v: ours.between([u], [v]),
        "Our index": GraphDistances(data).build_index().distance,
        "SciPy's Dijkstra": lambda u, v: dijkstra(matrix, indices=u)[v],
        "NetworKit's bidirectional Dijkstra": bidirectional,
        "Pandana's contraction hierarchies": index.shortest_path_length,
        "The same, without its look-up of names": index.net.shortest_path_distance,
    }


def one_pair(args):
    data = real_graph(args.data, "jinan")
    pairs = np.random.default_rng(0).integers(data.num_nodes, size=(NUM_PAIRS, 2)).tolist()
    true = GraphDistances(data).paired(torch.tensor(pairs).T)
    methods, sizes = exact_methods(data), {}
    for space in ("mixture", "mixtureinf", "linf"):
        embedding = gm.fit(data, space, progress=False)
        label = f"`emb.distance`, {space}"
        methods[label] = embedding.distance
        sizes[label] = embedding.evaluate(data, ranking=False)["bytes_per_node"]

    heading("Method", "µs a pair", "Times our search's speed", "Error", "Bytes a node")
    search_time = None
    for label, method in methods.items():
        seconds = best_time(lambda method=method: [method(u, v) for u, v in pairs]) / NUM_PAIRS
        search_time = search_time or seconds
        found = torch.tensor([float(method(u, v)) for u, v in pairs])
        error = (found / true - 1).abs().nanmean()
        speed = f"{search_time / seconds:.1f}"
        row(label, f"{1e6 * seconds:.1f}", speed, f"{error:.4f}", sizes.get(label, ""))

    exact, ends = GraphDistances(data), torch.tensor(pairs).T
    seconds = best_time(lambda: exact.between(*ends))
    print(f"\nAn exact matrix of {NUM_PAIRS} × {NUM_PAIRS} takes {seconds:.2f} s.")


if __name__ == "__main__":
    sections = {"start-up": start_up, "one-pair": one_pair}
    args = arguments(__doc__, sections, repeats=3)
    for name in args.only:
        sections[name](args)
