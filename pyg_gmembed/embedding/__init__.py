"""What `fit` gives: a point for each node, with its queries and its report."""

from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._features import (
    as_frame as as_frame,
    by_node_type as by_node_type,
    node_features as node_features,
    pair_features as pair_features,
    pairs_of_type as pairs_of_type,
    with_features_of as with_features_of,
)

__all__ = ["Embedding"]
