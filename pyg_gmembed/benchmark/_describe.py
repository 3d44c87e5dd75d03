"""The properties of a graph on which the paper's guarantees depend."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh
from torch import Tensor

from pyg_gmembed._support.checks import as_count, as_seed
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike, as_distances
from pyg_gmembed.distances.landmarks import choose_landmarks, suited_strategy
from pyg_gmembed.io.graph import LENGTH_ATTR

_EXACT_TIME = 5 * 10**9  # in the unit of `Distances.row_cost`
_SAMPLED_NODES = 128
_BLOCK = 1 << 24  # distances asked for at once


def describe(
    graph: GraphLike,
    *,
    num_landmarks: int = 64,
    length_attr: str | None = LENGTH_ATTR,
    seed: int = 0,
) -> dict[str, Any]:
    """The properties of a graph on which the paper's guarantees depend, as ``gmembed info`` prints.

    ``indistinguishable`` is the share of nodes whose landmark distances equal another's, which no
    encoder can tell apart. ``estimates`` lists the entries that are sampled lower bounds. A
    directed graph has no hyperbolicity, and its shape is judged without direction.

    Args:
        graph: Whatever `fit` takes.
        num_landmarks: How many each component gets, for ``indistinguishable``.
        length_attr: As in `fit`.
        seed: Fixes the samples.

    >>> import networkx as nx
    >>> facts = describe(nx.cycle_graph(8))
    >>> facts["diameter"], facts["hyperbolicity"], facts["is_tree"], facts["estimates"]
    (4.0, 2.0, False, [])
    """
    distances = as_distances(graph, length_attr)
    num_landmarks, seed = as_count(num_landmarks, "num_landmarks"), as_seed(seed)
    n = distances.num_nodes
    if n == 0:
        raise ValueError("The graph has no nodes.")
    component = distances.components()
    sizes = component.bincount()
    strategy = suited_strategy(distances)
    table = choose_landmarks(distances, num_landmarks, strategy, seed).table
    rows = np.column_stack([component.numpy().astype(np.int32).view(np.float32), table.numpy()])
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * 4}")
    twins = np.unique(whole_rows, return_counts=True)[1]

    diameter, shortest, is_exact = _extent(distances)
    largest = (component == sizes.argmax()).nonzero().view(-1)
    is_metric = not distances.directed and distances.is_zone is None
    facts: dict[str, Any] = {
        "nodes": n,
        "directed": distances.directed,
        "reachable_share": distances.num_pairs() / max(n * (n - 1), 1),
        "components": len(sizes),
        "largest_component": len(largest),
        "diameter": diameter,
        "aspect_ratio": diameter / shortest if diameter else None,
        "hyperbolicity": _hyperbolicity(distances, largest, seed) if is_metric else None,
        "landmarks": num_landmarks,
        "landmark_strategy": strategy,
        "indistinguishable": float(twins[twins > 1].sum() / n),
    }
    estimates = [] if is_exact else ["diameter", "aspect_ratio"]
    if len(largest) > _SAMPLED_NODES or (sizes > 3).sum() > 1:
        estimates.append("hyperbolicity")
    if isinstance(distances, GraphDistances):
        facts |= {"edges": distances.num_edges, **_shape(distances.undirected(), len(sizes) == 1)}
    return {**facts, "estimates": estimates}


def _extent(distances: Distances) -> tuple[float, float, bool]:
    """The longest and the shortest positive distance, and whether they are exact.

    Where searching from every node takes too long, each search starts from the last one's far end.
    """
    n = distances.num_nodes
    longest = 0.0
    shortest = np.inf
    is_exact = n * distances.row_cost() <= _EXACT_TIME
    blocks: Iterable[Tensor]
    if is_exact:
        blocks = map(distances.between, torch.arange(n).split(max(1, _BLOCK // n)))
    else:
        blocks = [choose_landmarks(distances, 8, "farthest").table]
    for block in blocks:
        known = block[block.isfinite() & (block > 0)]
        if len(known):
            longest, shortest = max(longest, float(known.max())), min(shortest, float(known.min()))
    if isinstance(distances, GraphDistances):
        lengths = distances.edge_lengths().numpy()
        shortest = min(shortest, float(lengths[lengths > 0].min(initial=np.inf)))
    return longest, shortest, is_exact


def _hyperbolicity(distances: Distances, nodes: Tensor, seed: int) -> float:
    """Gromov's four-point δ over a sample of nodes, which is a lower bound on the graph's."""
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))
    sample = nodes[order[:_SAMPLED_NODES]]
    d = distances.between(sample, sample).double()
    worst = 0.0
    for base in d:
        product = (base[:, None] + base - d) / 2
        worst = max(worst, float((product[:, :, None].minimum(product).amax(1) - product).max()))
    return worst if worst > 1e-12 * float(d.max()) else 0.0


def _shape(graph: GraphDistances, is_connected: bool) -> dict[str, Any]:
    n = graph.num_nodes
    adjacency = graph.neighborhoods.matrix.astype(np.float64)
    radius = float(graph.num_edges)
    if graph.num_edges > 1:
        radius = float(eigsh(adjacency, 1, which="LA", v0=np.ones(n), tol=1e-6)[0][0])
    return {
        "spectral_radius": radius,
        "is_tree": is_connected and graph.num_edges == n - 1,
        "is_two_hop": is_connected and _within_two_hops(adjacency),
    }


def _within_two_hops(adjacency: csr_array) -> bool:
    n = adjacency.shape[0]
    degree = np.diff(adjacency.indptr)
    if degree.max() == n - 1:
        return True
    if (adjacency @ degree).min() < n - 1:  # too few walks leave some node
        return False
    rows = max(1, (1 << 22) // n)
    blocks = (adjacency[k : k + rows] for k in range(0, n, rows))
    return all((block @ adjacency + block).nnz == block.shape[0] * n for block in blocks)
