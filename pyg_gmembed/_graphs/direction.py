"""The one rule for which graphs are directed. docs/directed.md states it for users."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.groups import Groups

_STRAY_SHARE = 0.01  # of edges that come both ways, in a list that meant to have each once
_ROUNDING = 1e-6  # by which an edge's two lengths may differ


def check_directed(directed: object) -> None:
    if directed not in (None, True, False):
        raise ValueError(f"'directed' must be True, False or None, not {directed!r}.")


def one_way_arcs(graph: InputGraph, directed: bool | None = None) -> np.ndarray:
    """Which arcs lead one way only: ``[E]``, or one value for all. ``directed`` insists.

    The graphs of a batch and the edge types of a ``HeteroData`` are judged one by one.
    """
    check_directed(directed)
    if directed is not None:
        return np.array(bool(directed))
    if graph.part is None:
        return np.array(_is_directed(graph, slice(None), graph.declared[0]))
    if not _is_directed(graph, slice(None), True):  # as in most batches
        return np.array(False)
    groups = Groups.of(graph.part)
    parts = zip(np.split(groups.members, groups.starts[1:-1]), graph.declared, strict=False)
    return np.array([_is_directed(graph, arcs, declared) for arcs, declared in parts])[graph.part]


def is_listed_once(two_way: int, num_edges: int) -> bool:
    """Whether the edges that come both ways are so few that they are stray repeats."""
    return two_way < _STRAY_SHARE * num_edges


def with_return_arcs(graph: InputGraph, one_way: np.ndarray) -> InputGraph:
    """The same graph, with a reversed copy of each arc that is not ``one_way``."""
    back = np.flatnonzero(np.broadcast_to(~one_way, graph.tails.shape))
    if len(back) == 0:
        return graph
    lengths, weights = (
        None if values is None else np.append(values, values[back])
        for values in (graph.lengths, graph.weights)
    )
    tails = np.append(graph.tails, graph.heads[back])
    heads = np.append(graph.heads, graph.tails[back])
    return replace(graph, tails=tails, heads=heads, lengths=lengths, weights=weights, part=None)


def _is_directed(graph: InputGraph, arcs: slice | np.ndarray, declared: bool | None) -> bool:
    """Whatever it declares, a graph that is the same both ways has no direction."""
    if declared is False:
        return False
    tails, heads = graph.tails[arcs], graph.heads[arcs]
    is_proper = tails != heads
    keys = _keys(tails, heads)[is_proper]
    gaps = np.diff(np.sort(keys), prepend=np.uint64(0))
    two_way = int(np.count_nonzero(gaps == 1))
    num_edges = int(np.count_nonzero(gaps > 1))
    if not declared and is_listed_once(two_way, num_edges):
        return False
    if two_way < num_edges:
        return True
    for values in (graph.lengths, graph.weights):
        if values is not None and num_edges:
            least = np.minimum.reduceat(values[arcs][is_proper][keys.argsort()], gaps.nonzero()[0])
            if not np.allclose(least[::2], least[1::2], _ROUNDING, 0, equal_nan=True):
                return True
    return False


def _keys(tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """A number for each arc. Only those of an edge's two directions differ by 1."""
    keys = np.minimum(tails, heads).astype(np.uint64)
    keys <<= 31
    keys |= np.maximum(tails, heads).astype(np.uint64)
    keys <<= 2
    keys |= tails > heads
    return keys


def summed_weights(graph: InputGraph, directed: bool) -> csr_array:
    """Those of repeated arcs add up. An undirected edge has the mean of its listed directions."""
    is_proper = graph.tails != graph.heads
    ends = graph.tails[is_proper].astype(np.int32), graph.heads[is_proper].astype(np.int32)
    values = np.ones(len(ends[0]), bool) if graph.weights is None else graph.weights[is_proper]
    matrix = csr_array((values, ends), (graph.num_nodes, graph.num_nodes)).astype(np.float64)
    if directed:
        return matrix
    listings = (matrix != 0).astype(np.float32)
    return (matrix + matrix.T).multiply((listings + listings.T).power(-1)).tocsr()
