"""Which geometry suits which graph: every space under the same budget, beside untrained rivals."""

from pyg_gmembed.benchmark._compare import compare, named_graph as named_graph
from pyg_gmembed.benchmark._describe import describe
from pyg_gmembed.benchmark._results import Results

__all__ = ["Results", "compare", "describe"]
