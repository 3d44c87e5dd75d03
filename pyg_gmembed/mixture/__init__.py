"""Batches of Gaussian mixtures, the distances between them, and tools that work on them."""

from pyg_gmembed.mixture._barycenter import barycenter, kmeans
from pyg_gmembed.mixture._gaussian_mixture import GaussianMixture
from pyg_gmembed.mixture._transport import (
    check_diagonal as check_diagonal,
    check_order as check_order,
    interpolate,
    mw2,
    mw2_matrix,
    pair_solver as pair_solver,
    paired_distances as paired_distances,
    quantile_features,
    transport_plan,
    w2,
)

__all__ = [
    "GaussianMixture",
    "barycenter",
    "interpolate",
    "kmeans",
    "mw2",
    "mw2_matrix",
    "quantile_features",
    "transport_plan",
    "w2",
]
