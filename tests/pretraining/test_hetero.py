"""PyG's own ``to_homogeneous`` is the oracle."""

from functools import partial

import pytest
import torch
from torch_geometric.data import Batch, HeteroData
from torch_geometric.transforms import ToSparseTensor

import pyg_gmembed as gm
from pyg_gmembed.pretraining import PretrainedEncoder
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.transforms import AddLandmarkDistances

WRITES, CITES = ("author", "writes", "paper"), ("paper", "cites", "paper")


def library(authors=3, has_lengths=False):
    data = HeteroData()
    data["author"].x = torch.ones(authors, 2)
    data["paper"].num_nodes = 5
    data[WRITES].edge_index = torch.tensor([[0, 1, 2, authors - 1], [0, 2, 3, 4]])
    data[CITES].edge_index = torch.tensor([[0, 1, 2], [1, 2, 3]])
    for store in data.edge_stores if has_lengths else []:
        store.edge_length = torch.rand(store.num_edges) + 1
    return data


def joined(data, name):
    return torch.cat([data["author"][name], data["paper"][name]])


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("options", [{"num_landmarks": 3}, {"landmarks": [0, 4], "directed": True}])
def test_landmark_distances_come_back_by_type_also_in_a_batch(options, has_lengths):
    transform = AddLandmarkDistances(**options, ties="index")
    graphs = [library(3, has_lengths), library(4, has_lengths)]
    batch = transform(Batch.from_data_list(graphs))
    for data, in_batch in zip(graphs, batch.to_data_list(), strict=True):
        expected = transform(data.to_homogeneous()).landmark_dist
        assert torch.equal(joined(transform(data), "landmark_dist"), expected)
        assert torch.equal(joined(in_batch, "landmark_dist"), expected)
        assert "landmark_dist" not in data


def test_sparse_edges_and_appending_to_x():
    transform = AddLandmarkDistances(3, attr_name=None)
    dense = transform(library())
    sparse = transform(ToSparseTensor(layout=torch.sparse_csr)(library()))
    assert dense["author"].x.shape == (3, 5) and torch.equal(dense["paper"].x, sparse["paper"].x)


@pytest.mark.parametrize("train", [gm.fit, partial(gm.pretrain, attributes=False)])
def test_features_come_back_by_type_after_loading_too(train, tmp_path):
    data = library()
    train(data, Normed(4), steps=8).save(tmp_path / "e")
    typed, plain = gm.load(tmp_path / "e"), train(data.to_homogeneous(), Normed(4), steps=8)
    x = typed.features()
    assert torch.equal(x["author"], plain.features()[:3])
    assert torch.equal(x["paper"], plain.features()[3:])
    assert torch.equal(typed.pair_features([[0], [4]], WRITES), plain.pair_features([[0], [7]]))
    assert typed.index("paper:1") == 4
    typed, plain = (getattr(result, "embedding", result) for result in (typed, plain))
    assert typed.evaluate(data) == plain.evaluate(data.to_homogeneous())
    with pytest.raises(ValueError, match="'edge_type'"):
        typed.pair_features([[0], [4]])
    with pytest.raises(IndexError, match="author' names node 4"):
        typed.pair_features([[4], [0]], WRITES)


def test_a_type_that_grows_shifts_no_other_types_points():
    before, grown = gm.fit(library(), Normed(4), steps=8), library()
    grown["author"].x = torch.ones(4, 2)
    after = before.extend(grown)
    assert torch.equal(after.points[4:], before.points[3:]) and len(after.features()["author"]) == 4


@pytest.mark.filterwarnings("error::UserWarning")
def test_mixture_features_are_attached_by_type():
    data = library()
    embedding = gm.pretrain(data, steps=4)
    transform, x = gm.AddMixtureEmbedding(embedding), embedding.features()
    assert torch.equal(transform(data)["paper"].mixture_pe, x["paper"])
    with pytest.raises(ValueError, match="3 nodes of type 'author'"):
        transform(library(4))
    data["paper"].n_id = torch.arange(5)
    sampled = transform(data.subgraph({"paper": torch.tensor([1, 4])}))
    assert torch.equal(sampled["paper"].mixture_pe, x["paper"][[1, 4]])

    encode = gm.AddMixtureEmbedding(PretrainedEncoder(Mixture(2), 16, None, ties="index"))
    batch = encode(Batch.from_data_list([library(4), library()]))
    expected = encode(library().to_homogeneous()).mixture_pe
    torch.testing.assert_close(joined(batch[1], "mixture_pe"), expected)


def test_bad_input_names_its_type():
    partly, outside, uncounted = library(), library(), library()
    partly[WRITES].edge_length = torch.ones(4)
    outside[WRITES].edge_index[0, 0] = 3
    uncounted["paper", "in", "venue"].edge_index = torch.tensor([[0], [0]])
    for data, error, message in [
        (partly, ValueError, "'cites'.*no 'edge_length'"),
        (outside, IndexError, "author' names node 3"),
        (uncounted, ValueError, r"data\['venue'\].num_nodes"),
    ]:
        with pytest.raises(error, match=message):
            AddLandmarkDistances(2)(data)
