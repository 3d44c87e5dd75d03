"""Reading graphs and distance matrices from the files that people have."""

from pyg_gmembed.io._graph import Graph
from pyg_gmembed.io._read import read_graph, read_matrix
from pyg_gmembed.io._source import ReadError, ReadWarning

__all__ = ["Graph", "ReadError", "ReadWarning", "read_graph", "read_matrix"]
