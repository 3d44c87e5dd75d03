import networkx as nx
import pytest
import torch
from helpers import planted, probe
from scipy.sparse import csr_array
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToSparseTensor

import pyg_gmembed as gm

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Sparse")

BLOCK = torch.randperm(48, generator=torch.Generator().manual_seed(0)) % 4


def complete(inside, across):
    return torch.where(BLOCK[:, None] == BLOCK, inside, across).double().fill_diagonal_(0)


def as_data(matrix, name="edge_weight"):
    ends = matrix.nonzero().T
    return Data(edge_index=ends, num_nodes=len(matrix), **{name: matrix[tuple(ends)]})


def as_hetero(matrix):
    data = HeteroData()
    data["a"].num_nodes = len(matrix)
    data["a", "to", "a"].update(as_data(matrix).to_dict())
    del data["a", "to", "a"].num_nodes
    return data


FORMS = {
    "Data": as_data,
    "from_networkx": lambda matrix: as_data(matrix, "weight"),
    "adj_t": lambda matrix: ToSparseTensor(layout=torch.sparse_csr)(as_data(matrix)),
    "HeteroData": as_hetero,
    "networkx": lambda matrix: nx.from_numpy_array(matrix.numpy()),
    "SciPy": lambda matrix: csr_array(matrix.numpy()),
}


def finds_blocks(result):
    return bool((BLOCK[result.nearest(torch.arange(48), 11)[1]] == BLOCK[:, None]).all())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weights", [(9, 1), (1, -1), (9e-30, 1e-30)])
def test_strong_and_friendly_edges_make_the_communities(form, weights):
    result = gm.pretrain(FORMS[form](complete(*weights)))
    assert finds_blocks(result)
    points = result.embedding.nearest(torch.arange(48), 5, clamp=False)[1]
    assert (BLOCK[points] == BLOCK[:, None]).all()


def test_the_user_says_which_numbers_are_weights_or_lengths():
    assert finds_blocks(gm.pretrain(as_data(complete(9, 1), "calls"), weight_attr="calls"))
    assert finds_blocks(gm.pretrain(as_data(complete(1, 9), "edge_length")))
    assert finds_blocks(gm.pretrain(as_data(complete(1, 9), "weight"), length_attr="weight"))
    assert finds_blocks(gm.pretrain(FORMS["SciPy"](complete(1, 9)), weight_attr=None))
    assert not finds_blocks(gm.pretrain(as_data(complete(9, 1)), weight_attr=None))


@pytest.mark.parametrize("closed", [1e9, 1e30, 1e38])
def test_closed_roads_part_the_communities(closed):
    assert finds_blocks(gm.pretrain(as_data(complete(1, closed), "edge_length")))


def test_bad_weights_name_their_fault():
    with pytest.raises(ValueError, match="no attribute 'calls' for weights"):
        gm.pretrain(as_data(complete(9, 1)), weight_attr="calls")
    with pytest.raises(ValueError, match="from node 0 to node 1, has weight nan"):
        gm.pretrain(as_data(complete(torch.nan, torch.nan)))
    with pytest.raises(ValueError, match="no edges of positive weight"):
        gm.pretrain(as_data(complete(-1, -1)))


def test_those_whom_many_distrust_have_a_role():
    data = planted(size=200, inside=0.015, across=0.015)
    trusted = data.edge_index
    foes = torch.stack([torch.randint(800, (1000,)), (data.y == 0).nonzero().view(-1).repeat(5)])
    data.edge_index = torch.cat([trusted, foes], 1)
    data.edge_weight = torch.cat([torch.ones(trusted.size(1)), -torch.ones(1000)])
    assert probe(gm.pretrain(data).features(), (data.y == 0).long(), 0.1)() > 0.95


@pytest.mark.parametrize("how", ["declared", "asked", "partly two-way"])
def test_senders_and_receivers_differ_only_if_direction_counts(how):
    data = planted(classes=2, size=300, inside=0.02, across=0.02)
    ends, rank = data.edge_index, data.y + torch.rand(600)
    is_kept = rank[ends[0]] < rank[ends[1]]
    if how == "partly two-way":
        is_kept |= ends.sum(0) % 10 == 0
    data.edge_index = ends[:, is_kept]
    if how == "declared":
        data.directed = True
    result = gm.pretrain(data, directed=True if how == "asked" else None)
    assert probe(result.features(), data.y)() > 0.8
    assert probe(gm.pretrain(data, directed=False).features(), data.y)() < 0.65


def test_an_edge_counts_the_same_whether_it_is_listed_once_or_both_ways():
    matrix = complete(9, 1) * (torch.arange(48)[:, None] + torch.arange(48))
    once, twice = (gm.pretrain(as_data(own), steps=2).features() for own in (matrix.triu(), matrix))
    assert torch.equal(once, twice)
