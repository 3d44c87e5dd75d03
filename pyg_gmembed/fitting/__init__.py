"""One call from a graph to an embedding."""

from pyg_gmembed.fitting._fit import fit

__all__ = ["fit"]
