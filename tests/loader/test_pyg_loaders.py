"""One training loop through each of PyG's loaders. Some need pyg-lib or torch-sparse."""

import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from helpers import cycle, graph, grid, path, true_distances
from torch_geometric import loader as pyg, typing
from torch_geometric.data import Batch
from torch_geometric.nn import GraphSAGE
from torch_geometric.transforms import ToUndirected

import pyg_gmembed as gm
from pyg_gmembed._kernels.hashing import reserved
from pyg_gmembed.distances import Distances, GraphDistances
from pyg_gmembed.loader import UniformNeighborSampler
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GaussianMixtureHead
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

PLAIN = {
    "random nodes": lambda d: pyg.RandomNodeLoader(d, 2, shuffle=True),
    "node": lambda d: pyg.NodeLoader(
        d, UniformNeighborSampler(d, [2, 2]), batch_size=16, shuffle=True
    ),
    "link": lambda d: pyg.LinkLoader(
        d, UniformNeighborSampler(d, [2]), batch_size=16, neg_sampling="binary"
    ),
}
EXTENDED = {
    "neighbor": lambda d: pyg.NeighborLoader(d, [2, 2], batch_size=16, shuffle=True),
    "disjoint": lambda d: pyg.NeighborLoader(d, [2, 2], batch_size=16, disjoint=True),
    "link neighbor": lambda d: pyg.LinkNeighborLoader(
        d, [2], batch_size=16, neg_sampling_ratio=1.0
    ),
    "disjoint links": lambda d: pyg.LinkNeighborLoader(
        d, [2], batch_size=16, disjoint=True, shuffle=True
    ),
    "triplets": lambda d: pyg.LinkNeighborLoader(d, [2], batch_size=16, neg_sampling="triplet"),
    # METIS crashes on edges that go only one way.
    "cluster": lambda d: pyg.ClusterLoader(pyg.ClusterData(ToUndirected()(d), 2, log=False)),
    "saint": lambda d: pyg.GraphSAINTRandomWalkSampler(d, batch_size=8, walk_length=2, num_steps=4),
}
extensions = pytest.mark.skipif(
    not (typing.WITH_PYG_LIB and typing.WITH_TORCH_SPARSE), reason="needs pyg-lib and torch-sparse"
)
each_loader = pytest.mark.parametrize(
    "make",
    [
        pytest.param(f, id=k, marks=[extensions] * (k in EXTENDED))
        for k, f in (PLAIN | EXTENDED).items()
    ],
)


def prepared(data, num_landmarks):
    data = AddLandmarkDistances(num_landmarks)(data)
    data.n_id = torch.arange(data.num_nodes)
    return data


@each_loader
@pytest.mark.parametrize("source", ["file", "five-cycle"])
def test_batches_get_the_full_graphs_rows_and_distances(make, source, tmp_path):
    (tmp_path / "g.txt").write_text(
        "".join(f"n{u} n{v}\n" for u, v in grid(7, 8).edge_index.T.tolist())
    )
    data = prepared(
        cycle(5) if source == "five-cycle" else gm.read_graph(tmp_path / "g.txt").data, 5
    )
    true, add_pairs = true_distances(data).float(), AddDistancePairs(50, GraphDistances(data))
    for batch in map(add_pairs, make(data)):
        ends = batch.n_id[batch.pair_index]
        assert torch.equal(batch.landmark_dist, data.landmark_dist[batch.n_id])
        assert torch.equal(batch.pair_dist, true[ends[0], ends[1]]) and (ends[0] != ends[1]).all()
        assert len(batch.pair_dist) == 50
        far, near = batch.pair_index.split([48, 2], 1)  # a near pair has one seed, and one edge
        of_seeds = torch.cat([far.flatten(), near[1]])
        if "batch_size" in batch:
            assert of_seeds.max() < batch.batch_size
        elif "edge_label_index" in batch:
            assert torch.isin(of_seeds, batch.edge_label_index).all()


@each_loader
def test_a_gnn_learns_through_each(make):
    data = prepared(grid(7, 8, both_ways=True), 4)
    gnn, head = GraphSAGE(4, 32, num_layers=1), GaussianMixtureHead(32, 5)
    decoder = DistanceDecoder(head.space).calibrate(data.landmark_dist)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([gnn, head, decoder]).parameters(), 0.01)
    loader, add_pairs, losses = make(data), AddDistancePairs(200, GraphDistances(data)), []
    while len(losses) < 100:
        for batch in map(add_pairs, loader):
            z = head(gnn(batch.landmark_dist / decoder.unit, batch.edge_index))
            losses.append(DistortionLoss()(decoder(z, batch.pair_index), batch.pair_dist))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
    assert sum(losses[-10:]) / 10 < 0.2


@each_loader
def test_a_sampled_batch_without_distances_is_an_error(make):
    with pytest.raises(ValueError, match="distances=GraphDistances"):
        list(map(AddDistancePairs(10), make(prepared(grid(7, 8, both_ways=True), 4))))


def test_a_missing_n_id_says_what_to_do():
    data = AddLandmarkDistances(8)(grid(7, 8))
    batch = next(iter(pyg.RandomNodeLoader(data, 4)))
    with pytest.raises(ValueError, match="Set data.n_id"):
        AddDistancePairs(10, GraphDistances(data))(batch)
    with pytest.raises(ValueError, match="sampled batch"):
        AddDistancePairs(10)(batch)


def test_many_small_graphs_before_or_after_batching():
    graphs, add_pairs = [path(1), path(4), graph([(0, 1), (2, 3)]), cycle(9)], AddDistancePairs(30)
    before = next(iter(pyg.DataLoader(list(map(add_pairs, graphs)), batch_size=4)))
    for batch, count in ((before, 90), (add_pairs(Batch.from_data_list(graphs)), 30)):
        assert len(batch.pair_dist) == count
        assert torch.equal(batch.pair_dist.double(), true_distances(batch)[tuple(batch.pair_index)])


def test_a_batch_costs_a_bounded_number_of_searches_and_can_hold_pairs_out():
    searched = []

    class Counting(Distances):
        num_nodes = 400

        def between(self, sources, targets=None):
            searched.append(len(sources))
            return true[sources][:, slice(None) if targets is None else targets]

    data = prepared(grid(20, 20), 2)
    true, distances = true_distances(data), Counting()
    distances.components(), searched.clear()
    batch = AddDistancePairs(5000, distances, num_sources=7, near=0, holdout=3)(data)
    assert searched == [7] and not reserved(*batch.pair_index.numpy(), 3).any()
    batch = AddDistancePairs(5000, GraphDistances(data), num_sources=7, near=0.5, holdout=3)(data)
    assert batch.pair_dist[reserved(*batch.pair_index.numpy(), 3)].unique().tolist() == [1]


def test_with_an_index_pairs_have_sources_of_their_own_and_some_are_near():
    data = prepared(grid(90, 90), 2)
    add_pairs = AddDistancePairs(2048, exact := GraphDistances(data))
    assert exact.has_index
    batch = add_pairs(data)
    u, v = batch.pair_index
    assert torch.equal(batch.pair_dist.long(), (u // 90 - v // 90).abs() + (u % 90 - v % 90).abs())
    assert len(u) == 2048 and len(u.unique()) > 1800 and 100 <= (batch.pair_dist == 1).sum() < 110


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_and_epochs_give_distinct_reproducible_pairs(context):
    data = prepared(grid(30, 30), 64)  # the parent has run threaded kernels
    distances = GraphDistances(data)

    def epochs(count):
        torch.manual_seed(1)
        loader = pyg.NodeLoader(
            data,
            UniformNeighborSampler(data, [2]),
            input_nodes=torch.arange(40).repeat(2),
            batch_size=40,
            transform=AddDistancePairs(20, distances),
            num_workers=2,
            multiprocessing_context=context,
            persistent_workers=True,
        )
        return [str(batch.pair_index.tolist()) for _ in range(count) for batch in loader]

    first = epochs(2)
    assert len(set(first)) == 4
    if context == "fork":
        assert epochs(1) == first[:2]
    else:
        assert len(ForkingPickler.dumps(distances)) < len(pickle.dumps(distances)) / 10  # shared
        context = "fork"
        assert epochs(2) == first


def test_our_sampler_takes_distinct_incoming_edges_uniformly():
    data = graph([*((k, 0) for k in range(1, 7)), (7, 1), (0, 8)])
    data.edge_attr = torch.arange(8)
    loader, seen = (
        pyg.NodeLoader(data, UniformNeighborSampler(data, [3, -1]), input_nodes=torch.tensor([0])),
        [],
    )
    for _ in range(300):
        batch = next(iter(loader))
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.edge_attr])
        assert len(batch.edge_attr.unique()) == 3 + (1 in batch.n_id) == batch.num_nodes - 1
        seen.append(batch.n_id[1:4])
    assert (torch.cat(seen).bincount()[1:] - 150).abs().max() < 30
