"""Where to draw the nodes of a graph that is not a tree."""

from typing import Any

import numpy as np

from pyg_gmembed._graphs.groups import Groups
from pyg_gmembed._landmarks.choice import choose_landmarks
from pyg_gmembed._landmarks.scaling import classical_scaling
from pyg_gmembed.distances import Distances
from pyg_gmembed.fitting import fit
from pyg_gmembed.spaces import Normed

_MAX_FITTED = 15_000  # nodes; beyond this, the finer detail of a fit would not show
_NUM_LANDMARKS = 32


def layout(distances: Distances) -> np.ndarray:
    """``[N, 2]``: each component embedded in the plane, in rows from the largest."""
    groups = Groups.of(distances.components().numpy())
    members = np.split(groups.members, groups.starts[1:-1])
    members.sort(key=len, reverse=True)
    row_width = 1.2 * distances.num_nodes**0.5

    xy = np.zeros((distances.num_nodes, 2))
    left = top = bottom = 0.0
    for nodes, own in zip(members, _in_the_plane(distances, members), strict=True):
        own = own * len(nodes) ** 0.5 / (np.ptp(own, axis=0).max() or 1)
        if left > row_width:
            left = 0.0
            top = bottom
        xy[nodes] = own + np.array([left - own[:, 0].min(), top - own[:, 1].max()])
        left = xy[nodes, 0].max() + 1
        bottom = min(bottom, xy[nodes, 1].min() - 1)
    return xy


def _in_the_plane(distances: Distances, members: list[np.ndarray]) -> list[np.ndarray]:
    """Classical scaling is quick, but folds the branches of a graph onto each other."""
    if distances.num_nodes > _MAX_FITTED:
        table = choose_landmarks(distances, _NUM_LANDMARKS, "farthest").table.double()
        return [classical_scaling(table[None, nodes], 2)[0][0].numpy() for nodes in members]
    options: dict[str, Any] = {"alpha": 1.0, "steps": 100, "distributed": False}
    plane = fit(distances, Normed(2), num_landmarks=_NUM_LANDMARKS, **options)
    xy = np.asarray(plane.points, float)
    return [xy[nodes] for nodes in members]
