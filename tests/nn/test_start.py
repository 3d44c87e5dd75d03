"""A calibrated encoder starts from its landmarks."""

import math

import pytest
import torch
from helpers import all_pairs, grid, mean_error, true_distances

import pyg_gmembed as gm
from pyg_gmembed.loader import DistancePairLoader
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.transforms import AddLandmarkDistances


@pytest.fixture(scope="module")
def town():
    data = grid(20, 20)
    generator = torch.Generator().manual_seed(0)
    data.edge_length = 1 + 2 * torch.rand(data.num_edges, generator=generator).double()
    return AddLandmarkDistances(8)(data)


def estimates(encoder, decoder, data, pairs):
    return decoder(encoder(data.landmark_dist), pairs).detach()


@pytest.mark.parametrize("space", [Normed(8, math.inf), Mixture(5, order=math.inf)], ids=str)
def test_in_the_maximum_norm_it_starts_as_the_lower_bound(space, town):
    table, pairs = town.landmark_dist, all_pairs(400)[:, ::37]
    encoder = LandmarkEncoder(8, space).calibrate(table)
    bound = (table[pairs[0]] - table[pairs[1]]).abs().amax(1)
    for _ in range(2):
        found = estimates(encoder, DistanceDecoder(space).calibrate(table), town, pairs)
        torch.testing.assert_close(found, bound, atol=1e-3, rtol=1e-4)
        encoder.reset_parameters()


@pytest.mark.parametrize("space", [Mixture(5), Mixture(2, 3), Normed(4), Normed(20, 1)], ids=str)
def test_elsewhere_it_starts_close_to_the_distances(space, town):
    pairs = all_pairs(400)[:, 1::37]
    encoder = LandmarkEncoder(8, space).calibrate(town.landmark_dist)
    found = estimates(encoder, DistanceDecoder(space).calibrate(town.landmark_dist), town, pairs)
    assert torch.corrcoef(torch.stack([found, true_distances(town)[tuple(pairs)]]))[0, 1] > 0.9


def test_the_manuals_loop_learns_edges_too(town):
    def errors(from_landmarks, **options):
        encoder = LandmarkEncoder(8, Mixture(5)).calibrate(town.landmark_dist, from_landmarks)
        decoder = DistanceDecoder(encoder.space)
        optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
        for batch in DistancePairLoader(town, 512, num_batches=200, **options):
            optimizer.zero_grad()
            DistortionLoss()(
                decoder(encoder(batch.landmark_dist), batch), batch.pair_dist
            ).backward()
            optimizer.step()
        true, far = true_distances(town), torch.triu_indices(400, 400, 1)
        found = (
            (estimates(encoder, decoder, town, p), true[tuple(p)]) for p in (far, town.edge_index)
        )
        return [mean_error(*both) for both in found]

    (far, near), (far_from_noise, near_from_noise) = errors(True), errors(False, near=0)
    assert far < far_from_noise and near < 0.3 < near_from_noise


def test_the_start_travels_with_the_state_and_only_the_first_call_sets_it(town, tmp_path):
    table = town.landmark_dist
    started = LandmarkEncoder(8, Normed(3)).calibrate(table)
    plain = LandmarkEncoder(8, Normed(3)).calibrate(table, from_landmarks=False)
    torch.nn.init.normal_(started.network[-1].weight)  # as if it were trained
    other = LandmarkEncoder(8, Normed(3))
    for source in (started, plain, started):
        other.load_state_dict(source.state_dict())
        assert torch.equal(other.calibrate(table)(table), source(table))
    fitted = gm.fit(town, encoder=started, steps=4)
    fitted.save(tmp_path / "e")
    assert torch.equal(gm.load(tmp_path / "e").encoder(table), fitted.encoder(table))
