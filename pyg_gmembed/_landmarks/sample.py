"""What a sample of a table of landmark distances tells of its scale."""

from torch import Tensor

from pyg_gmembed._support.precision import to_float64

_MAX_ROWS = 1 << 16


def sample_rows(landmark_dist: Tensor) -> Tensor:
    """Evenly spaced rows in float64, so that a large or memory-mapped table is not read whole."""
    rows = to_float64(landmark_dist.detach()[:: max(1, len(landmark_dist) // _MAX_ROWS)])
    if not rows.isfinite().all():
        raise ValueError("Landmark distances must be finite, with −1 for no path.")
    return rows


def typical_distance(landmark_dist: Tensor) -> float:
    """The mean of the positive distances, or 1 if there are none."""
    rows = sample_rows(landmark_dist)
    return float(rows[rows > 0].mean()) if (rows > 0).any() else 1.0
