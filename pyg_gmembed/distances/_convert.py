"""The distances of whatever `fit` takes."""

from typing import Any, Protocol, TypeAlias, runtime_checkable

import networkx as nx
import torch
from scipy.sparse import sparray, spmatrix
from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_gmembed._graphs.convert import as_graph
from pyg_gmembed._graphs.direction import with_direction
from pyg_gmembed._graphs.graph import Graph, places
from pyg_gmembed._graphs.names import Names
from pyg_gmembed.distances._distances import Distances
from pyg_gmembed.distances._graph import GraphDistances
from pyg_gmembed.distances._metric import MatrixDistances


@runtime_checkable
class EdgeTable(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


GraphLike: TypeAlias = (
    Graph | Data | HeteroData | TemporalData | nx.Graph | sparray | spmatrix | EdgeTable | Distances
)


def as_distances(
    given: GraphLike,
    length_attr: str | None,
    directed: bool | None = None,
    order: Names | None = None,
) -> Distances:
    """The true distances of whatever `fit` takes.

    ``order`` has the names under which this same graph was embedded. The nodes then get that order.
    """
    if not isinstance(given, Distances):
        graph = as_graph(given, length_attr, None, bool(directed) if order else directed, order)
        return GraphDistances(graph.in_order(order), directed=directed)
    is_other_way = directed not in (None, given.directed)
    if isinstance(given, MatrixDistances):
        if (place := places(given.names, order)) is not None:
            nodes = torch.from_numpy(place.argsort())
            return MatrixDistances(given.between(nodes, nodes), order, directed)
        return MatrixDistances(given.matrix, given.names, directed) if is_other_way else given
    if is_other_way and isinstance(given, GraphDistances) and given.directed:
        return given.undirected()
    if is_other_way:
        raise ValueError(f"This needs distances with directed={directed}, unlike {given}.")
    return given


def later_distances(
    given: GraphLike, length_attr: str | None, directed: bool | None, names: Names | None
) -> Distances:
    """The distances of a changed graph, with the direction, sides and ids' types that it had.

    ``directed`` is None if it was found to be undirected. It is then directed only if it says so.
    """
    if isinstance(given, Distances):
        return as_distances(given, length_attr, directed)
    graph = as_graph(given, length_attr, None, bool(directed), names)
    return GraphDistances(with_direction(graph) if directed else graph, directed=directed)
