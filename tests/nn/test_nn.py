import math

import pytest
import torch
from helpers import all_pairs, cycle, grid, mixtures, path, random_graph, true_distances
from torch_geometric.data import Batch

from pyg_gmembed import GaussianMixture, mw2
from pyg_gmembed.loader import DistancePairLoader
from pyg_gmembed.metrics import MeanDistortion
from pyg_gmembed.nn import (
    DistanceDecoder,
    DistortionLoss,
    LandmarkSetEncoder,
    MixtureReadout,
    ProbabilisticTransformer,
)
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.transforms import AddLandmarkDistances


@pytest.mark.parametrize("unit", [1e-4, 1e4, 1])
def test_the_loop_trains_on_raw_distances_in_any_unit(unit):
    data = Batch.from_data_list([grid(8, 8), path(3)])
    data.edge_length = torch.full((data.num_edges,), unit)
    data = AddLandmarkDistances(8)(data)
    model = ProbabilisticTransformer(8, hidden_channels=32)
    model.calibrate(data.landmark_dist)
    decoder = DistanceDecoder(model.space).calibrate(data.landmark_dist)
    optimizer = torch.optim.Adam([*model.parameters(), *decoder.parameters()], lr=3e-3)
    metric = MeanDistortion()
    for step, batch in enumerate(DistancePairLoader(data, 512, num_batches=500)):
        estimate = decoder(model(batch.landmark_dist), batch.pair_index)
        optimizer.zero_grad()
        DistortionLoss()(estimate, batch.pair_dist).backward()
        optimizer.step()
        if step >= 480:
            metric.update(estimate, batch.pair_dist)
    assert metric.compute() < 0.07


@pytest.mark.parametrize("alpha", [0.5, 2.0, "learn"])
def test_the_decoder_inverts_the_power_law_and_is_finite_at_zero(alpha):
    decoder = DistanceDecoder(Normed(1), alpha).calibrate(torch.tensor([[10.0, -1.0], [0.0, 30.0]]))
    torch.nn.init.constant_(decoder.log_scale, math.log(2))
    z = torch.tensor([[0.0], [8.0]], requires_grad=True)
    estimate = decoder(z, torch.tensor([[0, 0], [1, 0]]))
    estimate.sum().backward()
    assert estimate.tolist() == pytest.approx(
        [20 * 4 ** (1 / (1 if alpha == "learn" else alpha)), 0]
    )
    assert all(t.grad.isfinite().all() for t in (z, *decoder.parameters()))
    assert len(list(decoder.parameters())) == 1 + (alpha == "learn")


def test_the_losses_are_their_formulas():
    estimate = torch.tensor([4.0, 1.0, 9.0, math.inf], requires_grad=True)
    target = torch.tensor([1.0, 4.0, 0.0, math.inf])
    expected = {
        DistortionLoss(smoothing=0): (3 + 0.75) / 2,
        DistortionLoss("squared", alpha=0.5, diameter=2): (1.5**2 + 1.5**2 + 4.5**2) / 3,
        DistortionLoss("absolute", alpha=0.5): (1 + 1 + 3) / 3,
    }
    for criterion, value in expected.items():
        loss = criterion(estimate, target)
        assert loss.item() == pytest.approx(value)
        assert torch.autograd.grad(loss, estimate)[0].isfinite().all()
    assert DistortionLoss()(torch.ones(0), torch.ones(0)) == 0
    assert DistortionLoss()(torch.tensor([math.nan]), torch.ones(1)).isnan()
    with pytest.raises(ValueError, match="estimates for"):
        DistortionLoss()(torch.ones(3, 1), torch.ones(3))


def test_the_readout_ignores_order_and_splitting():
    p, readout = mixtures(0, (6,), 3, dtype=torch.float32), MixtureReadout(4)
    split = GaussianMixture(*(t.flip(-1).repeat(1, 2) for t in (p.weight, p.mean, p.std)))
    torch.testing.assert_close(readout(p), readout(split))
    assert torch.pdist(readout(p)).min() > 1e-3


@pytest.mark.parametrize("data", [path(10), cycle(6)], ids=["P10", "C6"])
def test_the_set_encoder_learns_symmetric_graphs_in_any_column_order(data):
    rows, pairs = AddLandmarkDistances(8)(data).landmark_dist, all_pairs(data.num_nodes)
    encoder = LandmarkSetEncoder(Mixture(5), 16).calibrate(rows)
    decoder = DistanceDecoder(encoder.space).calibrate(rows)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 0.005)
    for _ in range(200):
        loss = DistortionLoss()(
            decoder(encoder(rows), pairs), true_distances(data).flatten().float()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.05
    for _ in range(5):
        assert mw2(encoder(rows), encoder(rows[:, torch.randperm(8)])).max() < 0.01


def test_the_set_encoder_takes_batches_padding_and_any_width():
    graphs, encoder = [path(1), cycle(5), random_graph(0, 30, 80)], LandmarkSetEncoder(Normed(4))
    batch = AddLandmarkDistances(12)(Batch.from_data_list(graphs))
    alone = [encoder(AddLandmarkDistances(min(12, g.num_nodes))(g).landmark_dist) for g in graphs]
    torch.testing.assert_close(
        encoder(batch.landmark_dist, batch.batch), torch.cat(alone), atol=1e-4, rtol=0
    )


def test_the_set_encoder_takes_graphs_whose_rows_are_interleaved():
    encoder, table = LandmarkSetEncoder(Mixture(2)), torch.rand(12, 4)
    batch = torch.arange(12) % 2
    together = encoder(table, batch).mean
    for k in (0, 1):
        torch.testing.assert_close(together[k::2], encoder(table[k::2]).mean)
