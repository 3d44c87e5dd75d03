import numpy as np
import pytest
import torch
from helpers import planted, probe
from scipy.sparse import csr_array
from torch.nn.functional import one_hot
from torch_geometric.data import HeteroData
from torch_geometric.utils import to_networkx

import pyg_gmembed as gm

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Sparse")


def features(data, x, **options):
    return gm.pretrain(data.clone().update({"x": x}), steps=4, **options).features()


def words(y, rate=0.15, width=200):
    """Each class has words of its own, among others."""
    is_own = torch.arange(width) % (2 * (y.max() + 1)) == y[:, None]
    return (torch.rand(is_own.shape) < torch.where(is_own, rate, 0.02)).float()


KINDS = {
    "words": lambda y: words(y, 0.4),
    "dense": lambda y: torch.randn(4, 100)[y] + torch.randn(len(y), 100),
    "one category": lambda y: torch.tensor([7, 2, 40, 3])[y],
    "one-hot": lambda y: one_hot(y).bool(),
    "units and outliers": lambda y: (
        (torch.randn(len(y), 4) + 5 * one_hot(y)).exp() * torch.tensor([1e-9, 1, 1e4, 1e12])
    ),
    "words beside numbers": lambda y: torch.cat([words(y, 0.4), 1e6 * torch.randn(len(y), 2)], 1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_attributes_count_where_edges_say_nothing(kind):
    data = planted(size=150, inside=0.02, across=0.02)
    assert probe(features(data, None), data.y)() < 0.4
    assert probe(features(data, KINDS[kind](data.y)), data.y, ridge=0.1)() > 0.9


def test_weak_attributes_and_weak_communities_beat_either():
    data = planted(size=150, inside=0.024, across=0.005)
    x = words(data.y, 0.11)
    apart = probe(x, data.y, 30)(), probe(features(data, x, attributes=False), data.y)()
    assert probe(features(data, x), data.y)() > max(apart) + 0.05


@pytest.mark.parametrize(
    "noise",
    [
        lambda n: torch.ones(n, 3),
        lambda n: torch.empty(n, 0),
        lambda n: torch.eye(n),
        lambda n: torch.eye(n).to_sparse(),
        lambda n: torch.randn(n, 8),
        lambda n: torch.randn(n, 300),
        lambda n: torch.rand(n, 500) < 0.05,
        lambda n: torch.randint(5, (n, 2)),
    ],
)
def test_attributes_that_say_nothing_hardly_change_which_nodes_are_alike(noise):
    data = planted(size=100, inside=0.05)
    plain, noisy = features(data, None), features(data, noise(400))
    assert (
        torch.cosine_similarity((plain @ plain.T).flatten(), (noisy @ noisy.T).flatten(), 0) > 0.97
    )


def test_every_container_gives_the_same_features():
    data = planted()
    x = words(data.y)
    expected = features(data, x)
    for same in (x.to_sparse(), x.to_sparse_csr(), x.bool(), x.long(), x.bfloat16(), x.numpy()):
        torch.testing.assert_close(features(data, same), expected)
    for same in (csr_array(x.numpy()), x.tolist()):
        torch.testing.assert_close(features(data, None, attributes=same), expected)
    network = to_networkx(data.update({"x": x}), ["x"], to_undirected=True)
    torch.testing.assert_close(gm.pretrain(network, steps=4).features(), expected)
    assert torch.equal(x, data.x)


def test_each_node_type_has_attributes_of_its_own():
    data, y = HeteroData(), torch.arange(200) // 50
    data["user"].x, data["tag"].num_nodes, data["item"].x = words(y, 0.4), 10, y.flip(0)
    data["user", "buys", "item"].edge_index = torch.randint(200, (2, 600))
    data["item", "has", "tag"].edge_index = torch.stack([torch.arange(200), torch.arange(200) % 10])
    x = gm.pretrain(data, steps=4).features()
    assert probe(x["user"], y, 0.1)() > 0.9 and probe(x["item"], y, 0.01)() > 0.9
    x = gm.pretrain(data, attributes={"item": y}, steps=4).features()
    assert probe(x["user"], y, 0.1)() < 0.5 < probe(x["item"], y, 0.01)()

    data["item"].x = data["user"].x.flip(0)
    assert probe(gm.pretrain(data.to_homogeneous(), steps=4).features()[:200], y, 0.1)() > 0.9
    data["item"].x = y.float().index_fill(0, torch.tensor(7), torch.inf)
    with pytest.raises(ValueError, match="Node 'item:7' has inf in column 0"):
        gm.pretrain(data)
    with pytest.raises(ValueError, match="a dict with a matrix"):
        gm.pretrain(data, attributes=y)


def test_bad_attributes_name_their_fault():
    data, x = planted(), torch.ones(240, 3)
    x[17, 2] = torch.nan
    for given in (x, x.to_sparse()):
        with pytest.raises(ValueError, match="Node 17 has nan in column 2"):
            features(data, given)
    assert features(data, x, attributes=False).isfinite().all()
    with pytest.raises(ValueError, match="5 rows for 240 nodes"):
        features(data, torch.ones(5, 2))
    with pytest.raises(ValueError, match="equally many numbers"):
        features(data, None, attributes=np.array(["a"] * 240))


def test_appended_features_are_not_drowned_by_x():
    data = planted(size=100, inside=0.05, across=0.008)
    data.x = words(data.y, 0.05, width=600)
    result = gm.pretrain(data)
    both = gm.AddMixtureEmbedding(result, attr_name=None)(data).x
    assert torch.equal(both[:, :600], data.x)
    best_part = max(probe(x, data.y, 30)() for x in (data.x, result.features()))
    assert probe(both, data.y, 30)() >= best_part - 0.02
    assert probe(torch.cat([data.x, result.features()], 1), data.y, 30)() < best_part - 0.1


def test_smoothing_among_similar_nodes_serves_a_graph_of_several_leaves():
    count = 5000
    y = torch.arange(count) // 250
    tails = torch.arange(count).repeat(2)
    heads = torch.where(torch.rand(2 * count) < 0.7, y[tails], y[tails.flip(0)]) * 250
    data = planted().update({"num_nodes": count, "y": y})
    data.edge_index = torch.stack([tails, heads + torch.randint(250, heads.shape)])
    x = torch.randn(20, 64)[y] + 3 * torch.randn(count, 64)
    assert probe(features(data, x), y)() > probe(x, y)() + 0.2


def test_one_column_of_ages_counts_although_nothing_tells_it_from_noise():
    data, age = planted(size=150), torch.randint(18, 78, [600])
    assert probe(features(data, age), (age > 47).long(), 0.01)() > 0.9


def test_sparse_attributes_of_any_shape():
    data, x = planted(), torch.randn(240, 2, 3)
    for own, sparse_dim in ((x, 3), (x[:, 0], 1), (x[:, 0, 0], 1)):
        assert torch.equal(features(data, own.to_sparse(sparse_dim)), features(data, own))
