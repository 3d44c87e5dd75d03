"""Renumbering a graph may change its features only by one of its symmetries."""

from itertools import permutations

import networkx as nx
import pytest
import torch
from helpers import graph, grid
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NodeLoader
from torch_geometric.utils import to_undirected

import pyg_gmembed as gm
from pyg_gmembed.loader import UniformNeighborSampler
from pyg_gmembed.pretraining import PretrainedEncoder
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.transforms import (
    AddDistancePairs,
    AddDistanceProfile,
    AddLandmarkCoordinates,
    AddLandmarkDistances,
)

TRANSFORMS = {
    "farthest": lambda: AddLandmarkDistances(4, attr_name="pe"),
    "degree": lambda: AddLandmarkDistances(4, "degree", "pe"),
    "random": lambda: AddLandmarkDistances(4, "random", "pe"),
    "coordinates": lambda: AddLandmarkCoordinates(3, 6, "pe"),
    "encoder": lambda: gm.AddMixtureEmbedding(
        PretrainedEncoder(Mixture(3), 6, "edge_length"), "pe"
    ),
}
SHAPES = [
    nx.cycle_graph(6),
    nx.petersen_graph(),
    nx.balanced_tree(2, 3),
    nx.circular_ladder_graph(5),
    nx.disjoint_union(nx.path_graph(7), nx.star_graph(5)),
    nx.gnm_random_graph(15, 18, seed=0),
]


def as_network(data):
    network = nx.Graph()
    network.add_nodes_from(
        (k, {"row": row}) for k, row in enumerate(torch.cat([data.x, data.pe], 1))
    )
    edges = zip(data.edge_index.T.tolist(), data.edge_attr.tolist(), strict=True)
    network.add_edges_from((u, v, {"bond": bond}) for (u, v), bond in edges)
    return network


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("kinds", [1, 2])
def test_the_results_are_isomorphic(name, kinds):
    transform = TRANSFORMS[name]()
    for shape in SHAPES:
        ends = torch.tensor(list(shape.edges)).T
        ends, bonds = to_undirected(ends, torch.randint(kinds, [ends.size(1)]))
        data = Data(torch.randint(kinds, (len(shape), 1)), ends, bonds)
        for _ in range(3):
            renumbered = data.subgraph(torch.randperm(len(shape)))
            assert nx.is_isomorphic(
                *(as_network(transform(own)) for own in (data, renumbered)),
                node_match=lambda u, v: torch.allclose(u["row"], v["row"], atol=1e-3),
                edge_match=dict.__eq__,
            )


def test_lengths_break_ties_and_attributes_break_only_ties():
    ring = graph([(k, (k + 1) % 6) for k in range(6)], 6, [1, 2, 1, 3, 1, 5])
    transform, order = AddLandmarkDistances(2, "degree"), torch.randperm(6)
    assert torch.equal(
        transform(ring).landmark_dist[order], transform(ring.subgraph(order)).landmark_dist
    )
    rigid = graph([(0, 1), (0, 2), (2, 3), (0, 4), (4, 5), (5, 6)])
    plain = AddLandmarkDistances(4)(rigid).landmark_dist
    for x in (torch.randn(7, 3), torch.eye(7).to_sparse()):
        assert torch.equal(AddLandmarkDistances(4)(rigid.update({"x": x})).landmark_dist, plain)


@pytest.mark.parametrize("strategy", ["degree", "farthest"])
@pytest.mark.parametrize("count", [400, 20_000])
def test_among_equal_nodes_the_first_are_not_preferred(strategy, count):
    star = graph([(0, leaf) for leaf in range(1, count)])
    landmarks = AddLandmarkDistances(64, strategy)(star).landmark_dist.argmin(0)
    assert 0.35 < landmarks.float().mean() / count < 0.65


@pytest.mark.parametrize("make", [*TRANSFORMS.values(), AddDistanceProfile])
def test_a_sampled_batch_is_refused(make):
    data = grid(4, 4, both_ways=True)
    loader = NodeLoader(data, UniformNeighborSampler(data, [2]), transform=make())
    with pytest.raises(ValueError, match="sampled batch.*before making the loader"):
        next(iter(loader))


class TwoSided(Data):
    def __inc__(self, key, value, *args, **kwargs):
        return torch.tensor([[len(self.x_s)], [len(self.x_t)]]) if key == "edge_index" else 0


@pytest.mark.filterwarnings("ignore:Unable to accurately infer")
def test_the_sides_of_a_bipartite_graph_stay_apart():
    data = TwoSided(x_s=torch.ones(2, 1), x_t=torch.ones(3, 2))
    data.edge_index = torch.tensor([[0, 0, 1, 1], [0, 1, 1, 2]])  # a path t0 s0 t1 s1 t2
    transform = AddLandmarkDistances(landmarks=[2])
    for found in (transform(data), transform(Batch.from_data_list([data, data]))[1]):
        assert found.landmark_dist_s.tolist() == [[1], [3]]
        assert found.landmark_dist_t.tolist() == [[0], [2], [4]]
    assert AddDistanceProfile(1, None)(data).x_t[:, 2].expm1().round().tolist() == [1, 2, 1]
    assert {side: len(x) for side, x in gm.pretrain(data).features().items()} == {"s": 2, "t": 3}
    assert gm.AddMixtureEmbedding(gm.pretrain(data))(data).mixture_pe_t.shape == (3, 128)
    with pytest.raises(TypeError, match="'x_s' and 'x_t'"):
        AddDistancePairs(4)(data)


@pytest.mark.parametrize("strategy", ["farthest", "degree", "random"])
def test_direction_breaks_ties_where_it_counts(strategy):
    data, transform = (
        graph([(0, 1), (1, 2), (2, 3)]),
        AddLandmarkDistances(2, strategy, directed=True),
    )
    for order in map(torch.tensor, permutations(range(4))):
        found = transform(data.subgraph(order)).landmark_dist
        assert torch.equal(found, transform(data).landmark_dist[order])
