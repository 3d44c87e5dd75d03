from ._attributes import NodeTable as NodeTable, read_attributes as read_attributes
from ._graph import Graph as Graph
from ._lists import read_names as read_names, read_pairs as read_pairs
from ._read import (
    ReadError as ReadError,
    ReadWarning as ReadWarning,
    read_either as read_either,
    read_graph as read_graph,
    read_matrix as read_matrix,
)
