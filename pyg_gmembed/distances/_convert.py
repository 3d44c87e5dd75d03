"""The distances of whatever `fit` takes."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import networkx as nx
import torch
from scipy.sparse import sparray, spmatrix
from torch_geometric.data import Data, HeteroData, TemporalData

from pyg_gmembed._graphs.convert import as_graph
from pyg_gmembed._graphs.graph import Graph, places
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
    order: Sequence[str] | None = None,
) -> Distances:
    """If the nodes have the names in ``order``, they get that order."""
    if not isinstance(given, Distances):
        return GraphDistances(as_graph(given, length_attr).in_order(order), directed=directed)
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
