"""Half precision, export and states."""

import pytest
import torch
from helpers import mixtures
from torch.export import Dim, export
from torch_geometric.data import Data

from pyg_gmembed import nn
from pyg_gmembed.pretraining import PretrainedEncoder
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed


@pytest.mark.parametrize("space", [Normed(2), Mixture(2)], ids=str)
def test_coincident_points_in_float16_have_a_finite_estimate_and_gradient(space):
    decoder = nn.DistanceDecoder(space).calibrate(torch.ones(3)).half()
    raw = torch.ones(2, space.num_floats, dtype=torch.half, requires_grad=True)
    estimate = decoder(space.project(raw), torch.tensor([[0], [1]]))
    estimate.sum().backward()
    assert estimate == 0 and raw.grad.isfinite().all() and decoder.log_alpha.grad.isfinite()


@pytest.mark.parametrize("kind", ["relative", "squared", "absolute"])
def test_the_loss_of_many_pairs_in_float16_is_their_mean(kind):
    estimate, target = torch.full([100_000], 2.0).half(), torch.ones(100_000).half()
    loss = nn.DistortionLoss(kind, smoothing=0)(estimate, target)
    assert loss == pytest.approx({"squared": 9}.get(kind, 1))


def test_a_head_under_a_readout_runs_in_float16():
    model, x = (
        torch.nn.Sequential(nn.GaussianMixtureHead(3), nn.MixtureReadout(2)),
        torch.randn(5, 3),
    )
    expected = model(x)
    torch.testing.assert_close(model.half()(x.half()).float(), expected, atol=0.02, rtol=0.02)


class Estimator(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        table = torch.rand(9, 4)
        self.encoder = nn.LandmarkEncoder(4, space).calibrate(table)
        self.decoder = nn.DistanceDecoder(space).calibrate(table)

    def forward(self, table, pairs):
        return self.decoder(self.encoder(table), pairs)


@pytest.mark.parametrize("space", [Mixture(3), Normed(3), Hyperbolic(3)], ids=str)
def test_an_exported_model_takes_any_number_of_nodes_and_pairs(space):
    model, sizes = Estimator(space).eval(), ({0: Dim("nodes")}, {1: Dim("pairs")})
    exported = export(model, (torch.rand(9, 4), torch.randint(9, (2, 5))), dynamic_shapes=sizes)
    given = torch.rand(200, 4), torch.randint(200, (2, 3))
    torch.testing.assert_close(exported.module()(*given), model(*given))


def test_a_pretrained_encoder_exports():
    class Features(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.readout = (
                PretrainedEncoder(Mixture(3), 4, None),
                nn.MixtureReadout(5),
            )

        def forward(self, table, batch):
            return self.readout(self.encoder(table, batch))

    model, sizes = Features().eval(), ({0: Dim("nodes")},) * 2
    exported = export(model, (torch.rand(9, 4), torch.arange(9) // 5), dynamic_shapes=sizes)
    given = torch.rand(21, 4), torch.arange(21) // 7
    torch.testing.assert_close(exported.module()(*given), model(*given))


def test_mixtures_move_to_the_cpu_as_tensors_do():
    z = mixtures(0, (3,), 2)
    assert torch.equal(z.detach().cpu().mean, z.mean)


def test_after_loading_an_untrained_state_the_first_batch_sets_the_unit():
    decoder, z = nn.DistanceDecoder(Normed(1)), torch.tensor([[0.0], [1.0]])
    untrained = {name: value.clone() for name, value in decoder.state_dict().items()}
    for length in (8.0, 500.0):  # one fold after another
        decoder.load_state_dict(untrained)
        batch = Data(
            num_nodes=2, pair_index=torch.tensor([[0], [1]]), pair_dist=torch.tensor([length])
        )
        with pytest.raises(ValueError, match="no unit of length yet"):
            decoder(z, batch.pair_index)
        assert decoder(z, batch) == decoder(z, batch.pair_index) == length
