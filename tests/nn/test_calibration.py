"""The guards against a forgotten `calibrate`, and against pairs of other points."""

from functools import partial

import pytest
import torch
from helpers import path
from torch_geometric.data import Batch, Data

from pyg_gmembed import Embedding
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Normed
from pyg_gmembed.transforms import AddDistancePairs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PAIR = torch.tensor([[0], [1]])
LINE = torch.arange(10.0).view(-1, 1)


def test_an_encoder_that_trains_without_calibration_warns():
    make = partial(LandmarkEncoder, 1, Normed(1), 4)
    with pytest.warns(UserWarning, match="not calibrated") as caught:
        make()(LINE)
    assert caught[0].filename == __file__

    calibrated = make().calibrate(torch.ones(3, 1))
    loaded = make()
    loaded.load_state_dict(calibrated.state_dict())
    for module in (calibrated, loaded, make().eval()):
        module(LINE)


def test_a_decoder_without_a_unit_refuses_bare_pairs():
    decoder = DistanceDecoder(Normed(1))
    with pytest.raises(ValueError, match="calibrate"):
        decoder(LINE, PAIR)
    decoder.load_state_dict(DistanceDecoder(Normed(1)).calibrate(torch.ones(3)).state_dict())
    assert decoder(LINE, PAIR) == 1


def test_the_first_batch_with_pairs_calibrates_in_training_and_never_again():
    def batch(*dist):
        return Data(
            pair_index=PAIR.expand(2, len(dist)), pair_dist=torch.tensor(dist), num_nodes=10
        )

    decoder = DistanceDecoder(Normed(1))
    decoder.eval()(LINE, batch(5.0))
    decoder.train()(LINE, batch())
    assert decoder(LINE, batch(10.0, 30.0, torch.inf)).tolist() == [20, 20, 20]
    assert decoder(LINE, batch(7.0)).tolist() == [20]


def test_each_graph_is_estimated_in_its_own_unit():
    graphs = [
        Data(pair_index=PAIR, distance_unit=torch.full((5,), unit), num_nodes=5)
        for unit in (3.0, 40.0)
    ]
    decoder, batch = DistanceDecoder(Normed(1)), Batch.from_data_list(graphs)
    assert decoder(LINE, batch).tolist() == [3, 40]
    loaded = DistanceDecoder(Normed(1))
    loaded.load_state_dict(decoder.state_dict())
    with pytest.raises(ValueError, match=r"calibrate\(data.distance_unit\)"):
        Embedding.from_points(LINE, path(10), loaded)
    with pytest.raises(ValueError, match="pass the batch"):
        loaded(LINE, PAIR)
    with pytest.raises(ValueError, match="one graph"):
        Embedding.from_points(LINE, path(10).update({"distance_unit": batch.distance_unit}), loaded)
    for unit in (3.0, 40.0):
        data = path(10).update({"distance_unit": torch.full((10,), unit)})
        assert Embedding.from_points(LINE, data, loaded).distance(0, 1, clamp=False) == unit
    assert decoder.calibrate(graphs[1].distance_unit)(LINE, PAIR).tolist() == [40]
    assert decoder.state_dict().keys() == {"log_scale", "log_alpha", "unit"}
    assert decoder(LINE, batch).tolist() == pytest.approx([3, 40])


def test_a_batchs_pairs_on_the_whole_graphs_points_are_caught():
    decoder, batch = DistanceDecoder(Normed(1)).calibrate(LINE), AddDistancePairs(3)(path(4))
    with pytest.raises(ValueError, match=r"4 nodes, but there are 10 points.*z\[batch.n_id\]"):
        decoder(LINE, batch)
    assert torch.equal(decoder(LINE[:4], batch), decoder(LINE[:4], batch.pair_index))
    with pytest.raises(ValueError, match="apply AddDistancePairs"):
        decoder(LINE, path(10))


def test_pairs_can_be_cached_and_collated(tmp_path):
    data = AddDistancePairs(3)(path(5))
    torch.save(data.to_dict(), tmp_path / "cache.pt")
    data = Data.from_dict(torch.load(tmp_path / "cache.pt", weights_only=True))
    batch = Batch.from_data_list([data, data])
    estimate = DistanceDecoder(Normed(1)).calibrate(torch.ones(1))(LINE, batch.pair_index)
    torch.testing.assert_close(estimate, batch.pair_dist)
