"""PyG transforms that attach landmark distances, other distance features, and pairs to train on."""

from pyg_gmembed.transforms._add_distance_pairs import AddDistancePairs
from pyg_gmembed.transforms._add_distance_profile import AddDistanceProfile
from pyg_gmembed.transforms._add_landmarks import AddLandmarkCoordinates, AddLandmarkDistances
from pyg_gmembed.transforms._add_link_distances import AddLinkDistances

__all__ = [
    "AddDistancePairs",
    "AddDistanceProfile",
    "AddLandmarkCoordinates",
    "AddLandmarkDistances",
    "AddLinkDistances",
]
