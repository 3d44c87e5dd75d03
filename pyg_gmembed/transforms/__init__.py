"""PyG transforms that attach landmark distances, and pairs to train on."""

from pyg_gmembed.transforms._add_distance_pairs import AddDistancePairs
from pyg_gmembed.transforms._add_distance_profile import AddDistanceProfile
from pyg_gmembed.transforms._add_landmarks import AddLandmarkCoordinates, AddLandmarkDistances

__all__ = [
    "AddDistancePairs",
    "AddDistanceProfile",
    "AddLandmarkCoordinates",
    "AddLandmarkDistances",
]
