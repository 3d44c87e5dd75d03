"""Which geometry suits which graph: every space under the same budget, beside untrained rivals."""

from pyg_gmembed.benchmark._compare import compare
from pyg_gmembed.benchmark._results import Results
from pyg_gmembed.embedding._input import describe

__all__ = ["Results", "compare", "describe"]
