import numpy as np
import pytest
import torch
from helpers import graph, path, random_graph, true_distances
from scipy.spatial.distance import pdist
from torch_geometric.data import Batch, HeteroData

from pyg_gmembed.distances.landmarks import classical_scaling
from pyg_gmembed.transforms import AddLandmarkCoordinates, AddLandmarkDistances


@pytest.mark.parametrize("power", [1.5, 2])
def test_scaling_recovers_euclidean_points(power):
    points = np.random.default_rng(0).normal(size=(20, 3)) * [5, 2, 1]
    table = np.linalg.norm(points[:, None] - points, axis=-1) ** (2 / power)
    found = classical_scaling(torch.from_numpy(table)[None], 5, power)[0][0].numpy()
    ratio = pdist(found) / pdist(points)
    assert np.ptp(ratio) < 1e-6 * ratio.mean()
    assert (np.diff(found.std(0)[:4]) < 0).all() and not found[:, 3:].any()


def test_only_the_unit_depends_on_the_scale_of_lengths():
    small = random_graph(0, lengths=True)
    large = small.clone()
    large.edge_length *= 1024
    small, large = map(AddLandmarkCoordinates(), (small, large))
    torch.testing.assert_close(small.landmark_pos, large.landmark_pos)
    torch.testing.assert_close(1024 * small.distance_unit, large.distance_unit)


def test_landmarks_lie_as_far_away_as_they_truly_do_on_average():
    data = AddLandmarkCoordinates(3, 8)(AddLandmarkDistances(8)(path(50)))
    landmarks = data.landmark_dist.argmin(0)
    true = true_distances(data)[:, landmarks]
    found = torch.cdist(data.landmark_pos, data.landmark_pos[landmarks]) * data.distance_unit[0]
    assert float(found.sum()) == pytest.approx(float(true.sum()), 1e-3)
    assert float(data.distance_unit[0]) == pytest.approx(float(true[true > 0].mean()))


def test_a_batch_gives_what_its_graphs_would():
    graphs = [path(1), random_graph(1, 30, 25), path(3), graph([], 2), random_graph(2)]
    transform = AddLandmarkCoordinates(4, 8)
    together = transform(Batch.from_data_list(graphs)).to_data_list()
    for part, alone in zip(together, map(transform, graphs), strict=True):
        assert alone.landmark_pos.isfinite().all() and (alone.distance_unit > 0).all()
        torch.testing.assert_close(part.landmark_pos, alone.landmark_pos)
        torch.testing.assert_close(part.distance_unit, alone.distance_unit)
    assert "landmark_pos" not in graphs[0]


def test_settings():
    data = path(5)
    data.x = torch.ones(5, 2)
    assert AddLandmarkCoordinates(3, attr_name=None)(data).x.shape == (5, 5)
    assert "num_axes=3, num_landmarks=32" in repr(AddLandmarkCoordinates(3))
    with pytest.raises(ValueError, match="below .num_landmarks., 32"):
        AddLandmarkCoordinates(32)
    with pytest.raises(ValueError, match="'num_axes' must be a whole number"):
        AddLandmarkCoordinates(2.5)
    with pytest.raises(ValueError, match="add offsets"):
        AddLandmarkCoordinates(attr_name="pos_index")


def test_several_node_types_are_refused_with_the_remedy():
    data = HeteroData(paper={"num_nodes": 2}, author={"num_nodes": 1})
    with pytest.raises(TypeError, match="to_homogeneous"):
        AddLandmarkCoordinates(2)(data)
