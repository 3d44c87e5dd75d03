"""The one rule for which graphs are directed. docs/directed.md states it for users."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.groups import Groups

_STRAY_SHARE = 0.01  # of edges that come both ways, in a list that meant to have each once
_SURE_SHARE = 0.5  # from which the edges that come once are surely one-way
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
        is_directed, doubt = judge_direction(graph, graph.declared[0])
        if doubt and graph.is_table:
            raise ValueError(
                f"The table may be directed or not, as {doubt}. Say which with directed=True or "
                "directed=False, or with --directed or --undirected."
            )
        return np.array(is_directed)
    if not judge_direction(graph, True)[0]:  # as in most batches
        return np.array(False)
    groups = Groups.of(graph.part)
    parts = zip(np.split(groups.members, groups.starts[1:-1]), graph.declared, strict=False)
    verdicts = [judge_direction(graph, declared, arcs)[0] for arcs, declared in parts]
    return np.array(verdicts)[graph.part]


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


def with_direction(graph: InputGraph) -> InputGraph:
    """The arcs of a later form of a directed graph. One that says it has none goes both ways."""
    is_two_way = graph.part is None and graph.declared[0] is False
    return with_return_arcs(graph, np.array(False)) if is_two_way else graph


def judge_direction(
    graph: InputGraph, declared: bool | None, arcs: slice | np.ndarray = slice(None)
) -> tuple[bool, str | None]:
    """Whether some ``arcs`` are directed, and the reason if that is no more than a guess.

    Whatever it declares, a graph that is the same both ways has no direction.
    """
    if declared is False:
        return False, None
    tails, heads = graph.tails[arcs], graph.heads[arcs]
    is_proper = tails != heads
    keys = _keys(tails, heads)[is_proper]
    gaps = np.diff(np.sort(keys), prepend=np.uint64(0))
    two_way = int(np.count_nonzero(gaps == 1))
    num_edges = int(np.count_nonzero(gaps > 1))

    def differ(values: np.ndarray | None) -> bool:
        """Whether any edge has another value on its way back."""
        if values is None or two_way == 0:
            return False
        least = np.minimum.reduceat(values[arcs][is_proper][keys.argsort()], gaps.nonzero()[0])
        back = np.flatnonzero(gaps[gaps > 0] == 1)
        return not np.allclose(least[back - 1], least[back], _ROUNDING, 0, equal_nan=True)

    if two_way == num_edges:
        return differ(graph.lengths) or differ(graph.weights), None
    if declared or two_way >= _SURE_SHARE * num_edges:
        return True, None
    doubt = f"it lists {two_way:,} of its {num_edges:,} edges both ways"
    if two_way >= _STRAY_SHARE * num_edges:
        return True, doubt
    return False, f"{doubt}, with different lengths" if differ(graph.lengths) else None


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
