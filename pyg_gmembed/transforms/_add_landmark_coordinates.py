"""Node features that mean the same in graphs of any size."""

import operator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from pyg_gmembed._graphs.attach import attach, check_attr_name, device_of
from pyg_gmembed._graphs.edges import from_data
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._landmarks.choice import choose_landmarks
from pyg_gmembed._landmarks.scaling import classical_scaling
from pyg_gmembed._support.checks import as_count
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.transforms._add_landmark_distances import by_direction, structural_order
from pyg_gmembed.transforms._whole_graphs import require_whole

_POWER = 1.5  # of distances: between what suits flat graphs and what suits trees


@functional_transform("add_landmark_coordinates")
class AddLandmarkCoordinates(BaseTransform):
    """Add ``[N, num_axes]`` coordinates for a model of many graphs, and ``distance_unit`` ``[N]``.

    A column of landmark distances means nothing from one graph to the next, and grows with the
    graph. These coordinates come from classical scaling on each component's landmarks, longest axis
    first. They are measured in the graph's own unit, its mean distance to a landmark, and
    `pyg_gmembed.nn.DistanceDecoder` turns estimates back with that. Renumbering a graph changes
    them only by one of its symmetries, as in `AddLandmarkDistances`. In a directed graph, the axes
    come by turns from the distances from the landmarks, and from those to them.

    Args:
        num_axes: The number of coordinates. Those that a small component lacks are 0.
        num_landmarks: How many each component gets. They are spread out.
        attr_name: Where the coordinates go. None appends them to ``x``.
        length_attr: The edges' lengths, as in `GraphDistances`.
        directed: Whether paths follow the edges' direction, as in `GraphDistances`.

    >>> path = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    >>> path = AddLandmarkCoordinates(num_axes=1)(path)
    >>> (path.landmark_pos * path.distance_unit[:, None]).abs().round().tolist()
    [[1.0], [0.0], [1.0]]
    """

    def __init__(
        self,
        num_axes: int = 16,
        num_landmarks: int = 32,
        attr_name: str | None = "landmark_pos",
        *,
        length_attr: str | None = "edge_length",
        directed: bool | None = None,
    ) -> None:
        check_attr_name(attr_name)
        if as_count(num_axes, "num_axes") >= as_count(num_landmarks, "num_landmarks"):
            raise ValueError(
                "'num_axes' must be a whole number above 0 and below 'num_landmarks', "
                f"{num_landmarks}, not {num_axes!r}."
            )
        self.num_axes = operator.index(num_axes)
        self.num_landmarks = operator.index(num_landmarks)
        self.attr_name = attr_name
        self.length_attr = length_attr
        self.directed = directed

    def forward(self, data: Data) -> Data:
        require_whole(data, self)
        graph = from_data(data, self.length_attr)
        rows = by_direction(graph, self.directed, partial(self._rows, data, graph))
        rows = rows.float().to(device_of(data))
        attach(data, rows[:, 1:].contiguous(), self.attr_name)
        return attach(data, rows[:, 0].contiguous(), "distance_unit")

    def _rows(self, data: Data, graph: InputGraph, distances: GraphDistances) -> Tensor:
        """Each node's unit, and then its coordinates."""
        order = structural_order(data, graph, distances)
        found = choose_landmarks(distances, self.num_landmarks, "farthest", order=order)
        table = found.table.numpy()

        unit = np.ones(len(table))
        for start, stop in pairwise(data.ptr.tolist() if isinstance(data, Batch) else [0, None]):
            rows = table[start:stop]
            if (rows > 0).any():
                unit[start:stop] = rows[rows > 0].mean(dtype=np.float64)

        sides = 1 + distances.directed
        coordinates = np.zeros((len(table), self.num_axes))
        for nodes in np.split(order.members, order.starts[1:]):
            for side in range(sides):
                rows = table[nodes, side::sides][:, : len(nodes)]  # further columns are padding
                rows = np.where(rows < 0, rows.max(initial=0), rows) / unit[nodes, None]
                num_axes = len(range(side, self.num_axes, sides))
                if rows.any() and num_axes:
                    coordinates[nodes, side::sides] = _scaled_coordinates(rows, num_axes)
        return torch.from_numpy(np.column_stack([unit, coordinates]))

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(settings)})"


def _scaled_coordinates(table: np.ndarray, num_axes: int) -> np.ndarray:
    """Nodes lie as far from the landmarks as in the table, on average.

    The axes hold less of a large graph than of a small one, and this makes up for it.
    """
    coordinates = classical_scaling(torch.from_numpy(table)[None], num_axes, _POWER)[0][0].numpy()
    landmarks = coordinates[table.argmin(0)]
    return coordinates * table.sum() / (cdist(coordinates, landmarks).sum() or 1)
