"""What `fit` gives: a point for each node, with its queries and its report."""

from pyg_gmembed.embedding._embedding import Embedding

__all__ = ["Embedding"]
