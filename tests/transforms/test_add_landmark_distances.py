import tracemalloc

import pytest
import torch
import torch_geometric.transforms as T
from helpers import cycle, graph, grid, path, random_graph, true_distances
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset
from torch_geometric.loader import DataLoader

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances, MatrixDistances
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

STRATEGIES = ["farthest", "degree", "random"]


def table(data, *args, **options):
    return AddLandmarkDistances(*args, **options)(data).landmark_dist


@pytest.mark.parametrize("lengths", [False, True])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_component_has_its_own_landmarks_at_scipys_distances(strategy, lengths):
    data = random_graph(0, 120, 100, lengths)
    found, true = table(data, 8, strategy), true_distances(data).float()
    for members in true.isfinite().unique(dim=0):
        rows, count = found[members], min(8, int(members.sum()))
        landmarks = rows[:, :count].argmin(0)
        assert len(landmarks.unique()) == count and (rows[:, count:] == -1).all()
        assert torch.equal(rows[:, :count], true[members][:, members][landmarks].T)


@pytest.mark.parametrize("step", [None, 0.5])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_large_component_beside_a_small_one_has_exact_distances(strategy, step):
    """Threads share the searches of a component of thousands of nodes."""
    edges = [(k, k + 1) for k in range(5002) if k != 2]
    found = table(graph(edges, lengths=step and [step] * len(edges)), 8, strategy)
    for rows, count in ((found[:3], 3), (found[3:], 8)):
        landmarks = rows[:, :count].argmin(0)
        assert len(landmarks.unique()) == count and (rows[:, count:] == -1).all()
        hops = (torch.arange(len(rows))[:, None] - landmarks).abs()
        assert torch.equal(rows[:, :count], hops * (step or 1.0))


def test_the_strategies_choose_what_they_say():
    data = random_graph(3, 80, 400, lengths=True)
    true, degree = true_distances(data), GraphDistances(data).edges()[0].bincount()
    spread, hubs = (table(data, 6, strategy).argmin(0) for strategy in ("farthest", "degree"))
    assert [int(true[spread[:k]].amin(0).argmax()) for k in range(1, 6)] == spread[1:].tolist()
    assert torch.equal(degree[hubs], degree.topk(6).values)
    first_hubs = table(data, 6, "degree", ties="index").argmin(0)
    assert first_hubs.tolist() == degree.argsort(descending=True, stable=True)[:6].tolist()
    generic = gm.fit(MatrixDistances(true), landmarks="farthest", steps=1).landmarks[0, :6]
    assert [int(true[generic[:k]].amin(0).argmax()) for k in range(1, 6)] == generic[1:].tolist()


def test_a_seed_fixes_random_landmarks_and_none_redraws_them():
    draws = [table(path(50), 4, "random", seed=seed) for seed in (1, 1, 2, None, None)]
    assert [torch.equal(draws[k], draws[k + 1]) for k in range(4)] == [True, False, False, False]


def test_small_graphs_are_padded_in_one_batch():
    batch = next(
        iter(DataLoader([AddLandmarkDistances(8)(path(n)) for n in (1, 3, 20)], batch_size=3))
    )
    assert (batch.landmark_dist == -1).sum(1).tolist() == [7] + [5] * 3 + [0] * 20
    assert batch.landmark_dist.shape == (24, 8) and batch.landmark_dist.dtype == torch.float32


def test_isolated_nodes_are_their_own_landmarks():
    assert table(graph([(0, 1)], 5), 2, ties="index").tolist() == [[1, 0], [0, 1], *[[0, -1]] * 3]
    assert table(Data(num_nodes=66), 3).tolist() == [[0, -1, -1]] * 66
    assert table(Data(num_nodes=0), 3).shape == (0, 3)
    many = Batch.from_data_list([grid(10, 10), *[path(2)] * 400])
    assert (table(many, 8).amax(1) > 0).all()


def test_direction():
    assert table(path(3), landmarks=[0, 2]).tolist() == [[0, 2], [1, 1], [2, 0]]
    assert table(path(3), landmarks=[0, 2], directed=True).tolist() == [[0, -1], [1, -1], [2, 0]]


@pytest.mark.parametrize(
    ("n", "fits", "too_small"),
    [(600, torch.int16, torch.uint8), (40_000, torch.int32, torch.float16)],
)
def test_long_paths(n, fits, too_small):
    assert table(path(n), 2).max() == table(path(n), 2, dtype=fits).max() == n - 1
    with pytest.raises(ValueError, match="cannot hold"):
        table(path(n), 2, dtype=too_small)


@pytest.mark.parametrize(
    "options", [*({"num_landmarks": 5, "strategy": s} for s in STRATEGIES), {"landmarks": [2, 0]}]
)
def test_a_batch_gives_what_its_graphs_do(options):
    graphs, transform = (
        [cycle(5), random_graph(0, 30, 25), path(3)],
        AddLandmarkDistances(**options),
    )
    for own, together in zip(
        graphs, transform(Batch.from_data_list(graphs)).to_data_list(), strict=True
    ):
        assert torch.equal(transform(own).landmark_dist, together.landmark_dist)


def test_other_forms_of_edges():
    data = path(4)
    expected = table(data, landmarks=[1], directed=True)
    for other in (
        T.ToSparseTensor(layout=torch.sparse_csr)(data),
        Data(edge_index=EdgeIndex(data.edge_index.contiguous()), num_nodes=4),
    ):
        assert torch.equal(table(other, landmarks=[1], directed=True), expected)
    with pytest.raises(TypeError, match="to_homogeneous"):
        AddDistancePairs(1)(HeteroData())


def test_appending_to_whole_number_features_keeps_fractions_and_the_input():
    data = graph([(0, 1)], lengths=[0.5])
    data.x = torch.tensor([7, 8])
    composed = T.Compose(
        [T.ToUndirected(reduce="min"), AddLandmarkDistances(landmarks=[0], attr_name=None)]
    )
    assert composed(data).x.tolist() == [[7, 0], [8, 0.5]]
    assert data.x.tolist() == [7, 8]


def test_a_cached_pre_transform_is_noticed_when_stale(tmp_path):
    class Paths(InMemoryDataset):
        processed_file_names = ("data.pt",)

        def __init__(self, pre_transform):
            super().__init__(tmp_path, pre_transform=pre_transform, log=False)
            self.load(self.processed_paths[0])

        def process(self):
            self.save([self.pre_transform(path(n)) for n in (3, 5)], self.processed_paths[0])

    assert torch.equal(Paths(AddLandmarkDistances(2))[1].landmark_dist, table(path(5), 2))
    with pytest.warns(UserWarning, match="pre_transform"):
        Paths(AddLandmarkDistances(2, "degree"))


def test_threads_change_nothing():
    data, found = Batch.from_data_list([grid(30, 30), grid(20, 40), grid(70, 70)]), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        found.append([table(data, 16, strategy) for strategy in STRATEGIES])
    assert all(map(torch.equal, *found))


def test_memory_stays_flat():
    data = grid(40, 40)
    table(data, 8)
    tracemalloc.start()
    for _ in range(100):
        table(data, 8)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 10 * data.num_nodes * 8 * 4
