from ._read import (
    Graph as Graph,
    ReadError as ReadError,
    ReadWarning as ReadWarning,
    read_either as read_either,
    read_graph as read_graph,
    read_matrix as read_matrix,
)
from .convert import as_graph as as_graph
from .graph_set import GraphSet as GraphSet, labels_of as labels_of, read_graphs as read_graphs
