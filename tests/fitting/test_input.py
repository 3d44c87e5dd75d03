"""Lengths, names and node order are never dropped or changed in silence."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import all_pairs, graph, grid, path, random_graph, true_distances
from scipy.sparse.csgraph import shortest_path
from torch_geometric import transforms
from torch_geometric.data import Batch, Data

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances, MatrixDistances
from pyg_gmembed.io import Graph

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "ignore:Sparse",
    "ignore:Unable to accurately",
    "ignore:The landmark distances",
)


def quick_fit(data, **options):
    return gm.fit(data, steps=2, refine=False, **options)


def test_weights_that_may_be_lengths_are_named(name="weight"):
    known = nx.path_graph(4)
    nx.set_edge_attributes(known, 5.0, name)
    data = path(4).update({name: torch.full((3,), 5.0)})
    for given in (known, data):
        with pytest.warns(UserWarning, match=f"count hops.*length_attr='{name}'"):
            assert quick_fit(given).bounds(0, 3)[1] == 3
        assert quick_fit(given, length_attr=None).bounds(0, 3)[1] == 3
        assert quick_fit(given, length_attr=name).bounds(0, 3)[1] == pytest.approx(15, 1e-5)


def test_integer_labels_are_ids():
    embedding = quick_fit(nx.Graph([(3, 0), (0, 2), (2, 4), (4, 1)]))
    assert (
        embedding.bounds(3, 1) == embedding.bounds(*embedding.index(torch.tensor([3, 1]))) == (4, 4)
    )


def test_a_tuple_is_one_name_if_a_node_has_it(fitted):
    embedding = quick_fit(nx.grid_2d_graph(2, 4))
    assert embedding.index((0, 3)).tolist() == 3
    assert embedding.index(((1, 0), (0, 3))).tolist() == [4, 3]
    assert fitted.index(("n1", "n2")).tolist() == [1, 2]


def test_repeated_names_get_a_warning():
    with pytest.warns(UserWarning, match="'a' repeat"):
        quick_fit(Graph(path(3), ["a", "b", "a"])).index("b")


def test_other_forms_of_data_are_read_or_refused():
    data = graph([(0, 1), (1, 2)], lengths=[2, 3])
    with pytest.raises(ValueError, match="before ToDense"):
        GraphDistances(transforms.ToDense()(data))
    with pytest.raises(ValueError, match="FaceToEdge"):
        GraphDistances(Data(face=torch.tensor([[0], [1], [2]]), num_nodes=3))


def test_lengths_inside_a_sparse_tensor_are_named():
    data = transforms.ToSparseTensor(attr="edge_length")(graph([(0, 1), (1, 2)], lengths=[2, 3]))
    with pytest.warns(UserWarning, match="length_attr='adj_t'"):
        GraphDistances(data)
    assert GraphDistances(data, "adj_t").between([0]).tolist() == [[0, 2, 5]]
    assert GraphDistances(transforms.ToSparseTensor()(path(3))).between([0], [2]) == 2


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_a_sparse_matrix_means_what_it_does_to_scipy(kind):
    data = random_graph(0, 30, 80, lengths=True)
    matrix = kind((data.edge_length.numpy(), tuple(data.edge_index.numpy())), (30, 30))
    matrix = kind(matrix + matrix.T)
    for attr, hops in (("edge_length", False), (None, True)):
        true = torch.from_numpy(shortest_path(matrix.tocsr(), directed=False, unweighted=hops))
        embedding = quick_fit(matrix, length_attr=attr)
        torch.testing.assert_close(embedding.bounds(*all_pairs(30))[1], true.flatten().float())
        assert embedding.evaluate(matrix)["num_pairs"] == true.isfinite().triu(1).sum()
    with pytest.warns(UserWarning, match="1 stored zeros"):
        GraphDistances(kind(([0.0], ([0], [1])), (2, 2)))
    sides = GraphDistances(kind(([2.0, 3.0], ([0, 1], [2, 2])), (2, 3)))
    assert sides.between("row:0", ["row:1", "column:2", "column:0"]).tolist() == [[5, 2, np.inf]]


@pytest.mark.parametrize("num_nodes", [None, 3])
def test_edges_and_lengths_may_be_numpy_arrays(num_nodes):
    data = Data(edge_index=np.array([[0, 1], [1, 2]]), edge_length=np.array([2.0, 3.0]))
    data.num_nodes = num_nodes
    assert quick_fit(data).bounds(0, 2)[1] == pytest.approx(5, 1e-5)


@pytest.mark.parametrize(("dim", "offset"), [(2, 0), (50, 0), (3, 3)])
def test_rounding_in_a_matrix_is_forgiven(dim, offset):
    x = torch.rand(200, dim) + offset
    found = MatrixDistances(torch.cdist(x, x)).matrix
    assert torch.equal(found, found.T) and not found.diagonal().any()
    torch.testing.assert_close(found, (x[:, None] - x).double().norm(dim=-1), rtol=0, atol=0.01)
    assert MatrixDistances([[0, -1e-7, 1], [-1e-7, 0, 1], [1, 1, 0]]).matrix.min() == 0
    assert MatrixDistances(torch.tensor([[0, 1], [1.001, 0]])).directed


def test_names_may_be_numbers():
    true = true_distances(graph([(0, 1), (1, 2)], lengths=[1, 5]))
    embedding = quick_fit(MatrixDistances(true, names=[10, 20, 30]))
    report = embedding.evaluate(MatrixDistances(true, names=[10, 20, 30]))
    assert embedding.evaluate(MatrixDistances(true.flip(0, 1), names=[30, 20, 10])) == report
    assert embedding.extend(MatrixDistances(true, names=[10, 20, 30])).index(30) == 2


@pytest.mark.parametrize("convert", [torch.Tensor.long, torch.Tensor.tolist, torch.Tensor.byte])
def test_a_mask_may_be_zeros_and_ones_or_a_list(convert):
    embedding = quick_fit(path(8), train_nodes=convert(torch.arange(8) >= 3))
    assert set(embedding.landmarks.flatten().tolist()) == {-1, 3, 4, 5, 6, 7}


def test_directed_and_undirected_files_share_a_batch(file):
    undirected = gm.read_graph(file("1 2\n2 3\n")).data
    directed = gm.read_graph(
        file("graph [ directed 1 node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 ] ]")
    ).data
    assert Batch.from_data_list([directed, undirected]).directed.tolist() == [True, False]


def test_the_lengths_of_given_distances_are_used_again():
    data = path(5).update({"km": torch.full((4,), 7.0)})
    grown = quick_fit(GraphDistances(data, "km")).extend(data)
    assert grown.bounds(0, 4)[1] == pytest.approx(28, 1e-5)


@pytest.mark.parametrize("go_on", [gm.Embedding.extend, lambda old, new: gm.fit(new, init=old)])
def test_hops_are_never_mixed_with_lengths(go_on):
    in_lengths = graph([(0, 1), (1, 2)], lengths=[7, 7])
    with pytest.raises(ValueError, match="are lengths, but this graph's are hops"):
        go_on(quick_fit(in_lengths), path(3))
    with pytest.raises(ValueError, match="are hops, but this graph's are lengths"):
        go_on(quick_fit(path(3)), in_lengths)
    assert go_on(quick_fit(path(3)), GraphDistances(in_lengths, None)).distance(0, 2) == 2


def test_extending_says_when_a_component_is_new():
    embedding, edges = quick_fit(path(3)), path(3).edge_index.T.tolist()
    embedding.extend(graph(edges, 4))  # an isolated node has no estimates
    with pytest.warns(UserWarning, match="36 new nodes lie in components"):
        embedding.extend(graph(edges + (grid(6, 6).edge_index.T + 3).tolist()))
