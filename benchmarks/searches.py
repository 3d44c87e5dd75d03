"""Searches against SciPy, igraph and NetworKit, and the transform on small graphs."""

import igraph
import networkit
import numpy as np
import torch
from common import arguments, best_time, heading, real_graph, row, timed
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_gmembed.distances import GraphDistances


def preferential_attachment(num_nodes):
    networkit.setSeed(0, False)
    graph = networkit.generators.BarabasiAlbertGenerator(5, num_nodes).generate()
    edges = torch.from_numpy(np.array(list(graph.iterEdges())).T)
    return Data(edge_index=to_undirected(edges), num_nodes=num_nodes)


def peers(data, sources):
    """For each peer, a search on a graph that is built already, as ours is."""
    count, (u, v) = data.num_nodes, data.edge_index.numpy()
    weighted, once = "edge_length" in data, u < v
    lengths = data.edge_length.numpy() if weighted else np.ones(len(u))
    matrix = csr_array((lengths, (u, v)), (count, count))
    yield "SciPy", lambda: dijkstra(matrix, indices=sources, unweighted=not weighted)

    graph = igraph.Graph(count, np.column_stack([u[once], v[once]]))
    yield "igraph", lambda: graph.distances(sources, weights=lengths[once] if weighted else None)

    other = networkit.GraphFromCoo((lengths[once], (u[once], v[once])), count, weighted=weighted)
    yield "NetworKit", lambda: networkit.distance.SPSP(other, sources).run()


def landmarks(args):
    networkit.setNumberOfThreads(args.threads)
    heading("Graph", "Ours", "SciPy", "igraph", "NetworKit", "Ratio to the fastest", "Our set-up")
    for name in ("github-social", "attachment", "NY", "FLA", "road-california"):
        data = (
            preferential_attachment(10**6) if name == "attachment" else real_graph(args.data, name)
        )
        sources = np.random.default_rng(0).choice(data.num_nodes, 64, replace=False).tolist()
        distances, indices, times = GraphDistances(data), torch.tensor(sources), []
        own = best_time(lambda: distances.between(indices))  # noqa: B023
        for peer, search in peers(data, sources):
            seconds, found = timed(search)
            times.append(seconds if seconds > 2 else best_time(search, 3))
            if peer == "SciPy":
                np.testing.assert_allclose(distances.between(indices), found, rtol=1e-12)
        set_up = best_time(lambda: GraphDistances(data), 2)  # noqa: B023
        seconds = (f"{t:.3g} s" for t in (own, *times))
        row(name, *seconds, f"{min(times) / own:.1f}", f"{set_up:.2g} s")


if __name__ == "__main__":
    sections = {"landmarks": landmarks}
    args = arguments(__doc__, sections)
    for name in args.only:
        sections[name](args)
