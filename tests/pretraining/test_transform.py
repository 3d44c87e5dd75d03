import pytest
import torch
from helpers import graph, path
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import Compose, ToUndirected, TwoHop

import pyg_gmembed as gm
from pyg_gmembed.datasets import RandomTree
from pyg_gmembed.mixture import quantile_features
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.pretraining import PretrainedEncoder
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.transforms import AddLandmarkDistances


def test_a_fitted_embedding_serves_its_graph_and_sampled_batches(fitted, town):
    transform, expected = gm.AddMixtureEmbedding(fitted), quantile_features(fitted.points)
    assert torch.equal(transform(town.data).mixture_pe, expected)
    assert "mixture_pe" not in town.data
    batch = Data(n_id=torch.tensor([5, 2]), x=torch.ones(2, 1))
    assert torch.equal(gm.AddMixtureEmbedding(fitted, None)(batch).x[:, 1:], expected[[5, 2]])
    with pytest.raises(ValueError, match="one encoder"):
        transform(path(4))


def test_one_encoder_serves_many_graphs_and_its_weights_show_in_the_repr():
    encoder = PretrainedEncoder(Mixture(3), 16, None)
    transform = Compose([AddLandmarkDistances(4), gm.AddMixtureEmbedding(encoder)])
    graphs = [path(5), path(9)]
    alone = torch.cat([transform(data).mixture_pe for data in graphs])
    torch.testing.assert_close(transform(Batch.from_data_list(graphs)).mixture_pe, alone)
    assert repr(gm.AddMixtureEmbedding(encoder)) in repr(transform)
    encoder.reset_parameters()
    assert repr(gm.AddMixtureEmbedding(encoder)) not in repr(transform)
    with pytest.raises(TypeError, match="pretrain_encoder"):
        gm.AddMixtureEmbedding(LandmarkEncoder(4, Mixture(3)))


def test_a_graph_without_nodes_gets_no_rows():
    """Molecule datasets have one wherever a SMILES string could not be parsed."""
    transform = gm.AddMixtureEmbedding(PretrainedEncoder(Mixture(3), 16, None))
    full = path(5)
    empty = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=0)
    assert transform(empty).mixture_pe.shape == (0, 32)
    together = transform(Batch.from_data_list([empty, full, empty])).mixture_pe
    torch.testing.assert_close(together, transform(full).mixture_pe)
    for either in (transform, AddLandmarkDistances(2)):
        assert either(HeteroData()).node_types == []


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("lengths", [None, (1, 2)])
def test_another_graph_of_the_same_size_is_refused(lengths):
    own, other = (RandomTree(40, lengths, seed)[0] for seed in (0, 1))
    transform = gm.AddMixtureEmbedding(gm.fit(own, steps=2, refine=False))
    expected = transform(own).mixture_pe
    with pytest.raises(ValueError, match="not the embedding's graph"):
        transform(other)
    other.n_id = own.n_id = torch.arange(40)  # a sampled batch cannot show what it has lost
    with pytest.warns(UserWarning, match="edges or lengths differ"):
        transform(other)
    part = own.subgraph(torch.arange(10, 40))
    assert torch.equal(transform(part).mixture_pe, expected[10:])


def test_a_transform_that_only_adds_edges_may_come_first(fitted, town):
    dense = TwoHop()(ToUndirected()(town.data))
    with pytest.warns(UserWarning, match="edges or lengths differ"):
        assert gm.AddMixtureEmbedding(fitted)(dense).mixture_pe.shape == (180, 32)


def test_a_few_more_edges_get_a_warning(fitted, town):
    data = graph([*town.data.edge_index.T.tolist(), (0, 179)])
    with pytest.warns(UserWarning, match="edges or lengths differ"):
        assert gm.AddMixtureEmbedding(fitted)(data).mixture_pe.shape == (180, 32)
