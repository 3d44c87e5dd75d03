import json

import pytest
import torch
from helpers import RELEASED, graph, grid, path, true_distances
from torch_geometric.data import Batch
from torch_geometric.utils import to_networkx

import pyg_gmembed as gm
from pyg_gmembed._support import container
from pyg_gmembed.datasets import RandomTree
from pyg_gmembed.io import Graph
from pyg_gmembed.mixture import quantile_features
from pyg_gmembed.transforms import AddDistanceProfile, AddLandmarkDistances


@pytest.fixture(scope="module")
def encoder():
    trees = [RandomTree(15, seed=k)[0] for k in range(12)]
    return gm.pretrain_encoder([*trees, graph([], 2)], num_landmarks=8, steps=80)


def test_it_learns_the_same_from_any_kind_of_graph():
    trees = [RandomTree(15, seed=k)[0] for k in range(4)]
    named = [Graph(tree, list("abcdefghijklmno")) for tree in trees]
    networks = [to_networkx(tree, to_undirected=True) for tree in trees]
    first, *others = (
        gm.pretrain_encoder(own, steps=3).state_dict() for own in (trees, named, networks)
    )
    for other in others:
        torch.testing.assert_close(other, first)


def estimates(encoder, data):
    pairs = torch.triu_indices(data.num_nodes, data.num_nodes, 1)
    points = encoder(encoder.add_landmarks(data).landmark_dist)
    return encoder.decoder(points, pairs).detach(), true_distances(data)[tuple(pairs)]


def test_it_halves_the_best_constants_error_on_an_unseen_graph(encoder):
    estimate, true = estimates(encoder, RandomTree(18, seed=99)[0])
    constant = min((c / true - 1).abs().mean() for c in true.unique())
    assert (estimate / true - 1).abs().mean() < constant / 2


def test_a_loaded_encoder_is_the_same_pre_transform_and_finds_its_landmarks(encoder, tmp_path):
    encoder.save(tmp_path / "e")
    loaded = gm.load_encoder(tmp_path / "e")
    transform = gm.AddMixtureEmbedding(loaded)
    assert repr(transform) == repr(gm.AddMixtureEmbedding(encoder))
    data = RandomTree(20, pre_transform=transform)[0]
    quantiles = quantile_features(encoder(AddLandmarkDistances(8)(data).landmark_dist))
    expected = torch.cat([AddDistanceProfile()(data).distance_profile, quantiles[:, 2::4]], 1)
    assert torch.equal(data.mixture_pe, expected) and "landmark_dist" not in data
    both = transform(Batch.from_data_list([path(4), RandomTree(20)[0]]))
    torch.testing.assert_close(both.get_example(1).mixture_pe, expected)

    quantile_features(loaded(AddLandmarkDistances(8)(data).landmark_dist)).sum().backward()
    assert all((p.grad is not None) == p.requires_grad for p in loaded.parameters())


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_encoder_keeps_its_answers(version, tmp_path):
    """Never regenerate these files."""
    expected = json.loads((RELEASED / f"v{version}-encoder-features.json").read_text())
    gm.load_encoder(RELEASED / f"v{version}-encoder.safetensors").save(tmp_path / "again")
    found = gm.AddMixtureEmbedding(gm.load_encoder(tmp_path / "again"), num_quantiles=8)(grid(3, 3))
    torch.testing.assert_close(found.mixture_pe, torch.tensor(expected), atol=1e-3, rtol=1e-3)


def test_a_released_encoder_still_opens():
    """Never regenerate this file."""
    expected = json.loads((RELEASED / "v1-encoder.json").read_text())
    estimate, _ = estimates(
        gm.load_encoder(RELEASED / "v1-encoder.safetensors"), graph(expected["edges"])
    )
    torch.testing.assert_close(estimate, torch.tensor(expected["distance"]), rtol=1e-3, atol=1e-4)


def test_lengths_come_from_the_named_attribute_after_loading_too(tmp_path):
    data = path(6).update({"km": torch.full((5,), 100.0)})
    gm.pretrain_encoder([data], length_attr="km", steps=2).save(tmp_path / "e")
    loaded = gm.load_encoder(tmp_path / "e")
    assert loaded.add_landmarks(data).landmark_dist.max() == 500 and loaded.unit > 100


def test_bad_input_names_its_fault(encoder, tmp_path):
    for dataset, error, message in [
        (path(4), TypeError, "use pretrain"),
        ([], ValueError, "no graphs"),
        ([graph([], 3)], ValueError, "nothing to learn"),
        ([path(3), graph([(0, 1)], lengths=[2])], ValueError, "Only some graphs"),
    ]:
        with pytest.raises(error, match=message):
            gm.pretrain_encoder(dataset, steps=2)

    with pytest.raises(ValueError, match="not a pyg_gmembed encoder"):
        gm.load_encoder(RELEASED / "v2-mixture.gmembed")
    encoder.save(tmp_path / "e")
    header, tensors = container.read(tmp_path / "e", "encoder")
    header["space_config"]["num_components"] = 10**9
    container.write(tmp_path / "e", "encoder", header, tensors)
    with pytest.raises(ValueError, match="whole encoder"):
        gm.load_encoder(tmp_path / "e")
