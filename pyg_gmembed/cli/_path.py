"""A path for a picture to follow."""

from collections.abc import Sequence

import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from pyg_gmembed.distances import Distances, GraphDistances


def shortest_path(distances: Distances, ends: Sequence[int] | None = None) -> list[int]:
    """The nodes of one shortest path, by default a long one. Without edges, those nearly on it."""

    def farthest(side: Distances, node: int) -> int:
        return int(side.between(torch.tensor([node]))[0].nan_to_num(posinf=-1).argmax())

    if ends is None:
        component = distances.components()
        member = int((component == component.bincount().argmax()).byte().argmax())
        start = farthest(distances.reversed(), member)
        ends = start, farthest(distances, start)
    if isinstance(distances, GraphDistances):
        return _path_along_edges(distances, *ends)
    sides = zip((distances, distances.reversed()), ends, strict=True)
    first, last = (side.between(torch.tensor([end]))[0].double() for side, end in sides)
    limit = first[ends[1]] * (1.02 if distances.edges() is None else 1 + 1e-9)
    if not limit.isfinite():
        raise ValueError("No path joins those two nodes.")
    ahead = (first + last <= limit).nonzero().view(-1)
    ahead = ahead[first[ahead].argsort(stable=True)]
    path = [ends[0]]
    while path[-1] != ends[1]:
        ahead = ahead[ahead != path[-1]]
        hop = distances.between(torch.tensor(path[-1:]), ahead[:256])[0]
        fits = first[path[-1]] + hop + last[ahead[:256]] <= limit
        skipped = int(fits.byte().argmax()) if fits.any() else len(fits)
        ahead = ahead[skipped:]
        if fits.any():
            path.append(int(ahead[0]))
        elif len(ahead) == 0:
            path.append(ends[1])
    return path


def _path_along_edges(graph: GraphDistances, source: int, target: int) -> list[int]:
    """Distances alone cannot tell the path from the nodes at distance 0 beside it."""
    arcs = graph.edge_lengths().numpy(), tuple(graph.edges().int().numpy())
    adjacency = csr_array(arcs, (graph.num_nodes,) * 2)
    before = dijkstra(adjacency, indices=source, return_predecessors=True)[1]
    path = [target]
    while path[-1] != source:
        if before[path[-1]] < 0:
            raise ValueError("No path joins those two nodes.")
        path.append(int(before[path[-1]]))
    return path[::-1]
