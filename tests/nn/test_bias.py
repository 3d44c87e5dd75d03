from copy import deepcopy

import pytest
import torch
from helpers import graph, pot_mw2_squared, random_graph, true_distances
from torch_geometric.data import Batch
from torch_geometric.nn import GPSConv
from torch_geometric.utils import to_dense_batch

from pyg_gmembed.nn import DistanceBias, ShortestPathBias
from pyg_gmembed.spaces import Mixture, Normed


def test_each_entry_follows_pots_distance_and_padding_is_masked():
    space = Mixture(3)
    module = DistanceBias(space, num_heads=2)
    with torch.no_grad():
        module.output.weight.zero_()
    z = space.project(torch.randn(5, 9, dtype=torch.float64))
    bias = module(z, torch.tensor([0, 0, 2, 2, 2]))
    assert bias.shape == (3, 2, 3, 3)
    for k, nodes in {0: [0, 1], 2: [2, 3, 4]}.items():
        squares = torch.tensor([[pot_mw2_squared(z[u], z[v]) for v in nodes] for u in nodes])
        expected = torch.tensor([-4.0, -2.0])[:, None, None] * squares.abs().sqrt().log1p()
        own = bias[k, :, : len(nodes), : len(nodes)]
        torch.testing.assert_close(own, expected, atol=1e-5, rtol=1e-5)
    attention = bias.softmax(-1)
    assert attention.isfinite().all() and not attention[0, :, :2, 2].any()


@pytest.mark.parametrize("autocast", [False, True])
def test_gradients_reach_the_points_even_where_two_coincide(autocast):
    space = Mixture(3)
    module, raw = DistanceBias(space, 2), torch.randn(3, 9)[[0, 0, 1, 2]].requires_grad_()
    with torch.autocast("cpu", enabled=autocast):
        bias = module(space.project(raw), torch.tensor([0, 0, 0, 1]))
    bias.softmax(-1).square().sum().backward()
    assert raw.grad.isfinite().all() and raw.grad[:3].any(1).all() and not raw.grad[3].any()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in module.parameters())


def test_one_graph_needs_no_batch_and_a_bad_batch_is_refused():
    module = DistanceBias(Mixture(2), 3)
    z = module.space.project(torch.randn(3, 6))
    assert torch.equal(module(z), module(z, torch.zeros(3, dtype=torch.long)))
    assert module(z, torch.arange(3)).shape == (3, 3, 1, 1)
    for batch in ([1, 0, 0], [0, 0]):
        with pytest.raises(ValueError, match="ascending"):
            module(z, torch.tensor(batch))


@pytest.fixture
def fragments():
    """Two graphs, of which the first has two components, and an empty one."""
    graphs = [graph([(0, 1), (2, 3), (3, 4)], 5), graph([(0, 1), (1, 2)], 3), graph([], 0)]
    return Batch.from_data_list(graphs)


@pytest.mark.parametrize("directed", [False, True])
def test_exact_hops_pick_their_own_numbers(directed):
    graphs = [random_graph(0, 30, 35, lengths=True), random_graph(1, 9, 20, lengths=True)]
    module = ShortestPathBias(3, max_hops=4, directed=directed)
    torch.nn.init.normal_(module.weight)
    bias = module(Batch.from_data_list(graphs))
    for data, own in zip(graphs, bias, strict=True):
        del data.edge_length
        hops, n = true_distances(data, directed), data.num_nodes
        rows = hops.clamp(max=4).masked_fill(hops.isinf(), 5).long()
        assert torch.equal(own[:, :n, :n], module.weight[rows].permute(2, 0, 1))
        assert torch.equal(module(data)[0], own[:, :n, :n]) and own[:, :n, n:].isneginf().all()


def test_exact_hops_enter_a_layer_and_learn(fragments):
    module, conv, x = ShortestPathBias(2), GPSConv(8, None, heads=2), torch.randn(8, 8)
    assert module(fragments).shape == (3, 2, 5, 5)
    batch = Batch.from_data_list(fragments[:2])
    with module.applied(conv, batch):
        out = conv(x, batch.edge_index, batch.batch)
    (out * x).sum().backward()
    assert module.weight.grad.any(1).nonzero().view(-1).tolist() == [0, 1, 2, 21]
    with pytest.raises(TypeError, match="Data or a Batch"):
        module(batch.batch)


def test_pairs_without_a_path_get_one_learned_constant(fragments):
    bias, z = DistanceBias(Normed(2), 3), torch.randn(8, 2)
    found, plain = bias(z, fragments), bias(z, fragments.batch, batch_size=3)
    assert found.shape == plain.shape == (3, 3, 5, 5)
    across = found[0, :, :2, 2:].flatten(1)
    assert (across == across[:, :1]).all() and (plain[0, :, :2, 2:].flatten(1).diff() != 0).all()
    assert torch.equal(found[1:], plain[1:]) and torch.equal(
        found[0, :, 2:, 2:], plain[0, :, 2:, 2:]
    )
    assert torch.autograd.grad(across.sum(), bias.output.weight)[0].any()


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_torchs_encoder_layer_gives_the_same_in_evaluation(options):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True, **options)
    model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    bias, z, batch = DistanceBias(Normed(2), 2), torch.randn(7, 2), torch.tensor([0] * 4 + [1] * 3)
    x, is_node = to_dense_batch(torch.randn(7, 8), batch)
    expected = model(x, bias(z, batch).flatten(0, 1))[is_node]
    padding = torch.zeros(is_node.shape).masked_fill(~is_node, -1e9)
    with torch.no_grad():
        for own in (None, padding):
            found = model.eval()(x, bias(z, batch).flatten(0, 1), own)
            assert type(found) is torch.Tensor
            torch.testing.assert_close(found[is_node], expected)
        with bias.applied(model, z, batch):
            torch.testing.assert_close(model(x)[is_node], expected)


def test_gps_attends_by_the_bias_in_training_and_evaluation():
    conv, bias = GPSConv(8, None, heads=2, norm=None), DistanceBias(Normed(1), 2)
    batch = Batch.from_data_list([graph([(0, 1), (1, 2), (2, 3)]), graph([(0, 1)])])
    x, z = torch.randn(6, 8), torch.tensor([0.0, 0, 1e6, 1e6, 0, 1])[:, None]
    torch.nn.init.zeros_(bias.output.weight)

    def run(x):
        with bias.applied(conv, z, batch):
            return conv(x, batch.edge_index, batch.batch)

    out = run(x)
    assert torch.autograd.grad(out.square().sum(), bias.slope)[0].all()
    torch.testing.assert_close(out[:2], conv(x[:2], None))  # far nodes might as well be absent
    assert not torch.allclose(out, conv(x, batch.edge_index, batch.batch), atol=1e-3)
    with torch.no_grad():
        conv.eval()
        torch.testing.assert_close(run(x), out)
    with (
        pytest.raises(ValueError, match="shape"),
        DistanceBias(Normed(1), 4).applied(conv, z, batch),
    ):
        conv(x, batch.edge_index, batch.batch)


def test_the_bias_survives_ordinary_operations_and_padding_masks_count(tmp_path):
    wide = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    model, x, z = torch.nn.TransformerEncoder(wide, 1), torch.randn(1, 4, 8), torch.randn(4, 2)
    bias = DistanceBias(Normed(2), 2).eval()
    mask = bias(z).detach()
    torch.save(mask, tmp_path / "mask")
    assert torch.equal(torch.load(tmp_path / "mask"), mask)
    for own in (
        mask.squeeze(0),
        mask[0] / 2 - 1,
        torch.cat([*mask[0].split(1)]),
        deepcopy(mask)[0],
    ):
        expected = wide.train()(x, own)
        with torch.no_grad():
            torch.testing.assert_close(wide.eval()(x, own), expected)
    with torch.no_grad():
        with bias.applied(model.eval(), z):
            found = model(x, src_key_padding_mask=torch.tensor([[False, False, False, True]]))
        with bias.applied(model, z[:3]):
            torch.testing.assert_close(found[:, :3], model(x[:, :3]))
    assert model.use_nested_tensor
