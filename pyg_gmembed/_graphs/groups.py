"""Nodes by connected component."""

from typing import NamedTuple

import numpy as np


class Groups(NamedTuple):
    """Nodes sorted by component. Component c is ``members[starts[c]:starts[c + 1]]``."""

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, component: np.ndarray) -> "Groups":
        starts = np.concatenate([[0], np.bincount(component).cumsum()])
        return cls(component.argsort(kind="stable"), starts)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)
