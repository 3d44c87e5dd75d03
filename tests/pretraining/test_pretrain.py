import math

import networkx as nx
import pytest
import torch
from helpers import all_pairs, graph, grid, mixtures, path, true_distances
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed._support import container
from pyg_gmembed.distances import MatrixDistances
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed


@pytest.fixture(scope="module")
def network():
    """Four communities of 50, two of 20 in a component of their own, a path and two lone nodes."""
    parts = [
        nx.planted_partition_graph(4, 50, 0.12, 0.008, seed=0),
        nx.planted_partition_graph(2, 20, 0.4, 0.01, seed=0),
        nx.path_graph(3),
        nx.empty_graph(2),
    ]
    return nx.disjoint_union_all(parts)


@pytest.fixture(scope="module")
def data(network):
    return graph(network.edges, len(network))


@pytest.fixture(scope="module")
def pretrained(data):
    return gm.pretrain(data)


def test_features_find_the_communities_of_every_component(pretrained):
    x = pretrained.features()
    label = torch.arange(7).repeat_interleave(torch.tensor([50] * 4 + [20] * 2 + [3]))
    known = [(label == k).nonzero().view(-1)[: 5 if k < 6 else 1] for k in range(7)]
    guess = torch.cdist(x[:243], torch.stack([x[nodes].mean(0) for nodes in known])).argmin(1)
    assert (guess == label)[:200].float().mean() > 0.9
    assert (guess == label)[200:].float().mean() > 0.9
    assert x.mean(0).abs().max() < 1e-5 and x.square().sum(1).mean() == pytest.approx(1)
    x.zero_()
    assert pretrained.features().any()


@pytest.mark.parametrize("has_lengths", [False, True])
def test_bounds_and_report_are_in_the_documented_lengths(network, has_lengths):
    given = torch.rand(network.number_of_edges()) + 0.5 if has_lengths else None
    factors = torch.tensor(
        [
            math.sqrt(network.degree[u] * network.degree[v])
            / (1 + len(list(nx.common_neighbors(network, u, v))))
            for u, v in network.edges
        ]
    ).log1p()
    true = true_distances(graph(network.edges, 245, factors * given if has_lengths else factors))
    data = graph(network.edges, 245, given)
    pretrained = gm.pretrain(data, Normed(8), steps=20)
    assert not any(hasattr(pretrained, name) for name in ("distance", "bounds", "evaluate"))
    embedding = pretrained.embedding
    lower, upper = embedding.bounds(*all_pairs(245))
    estimate = embedding.distance(*all_pairs(245))
    true = true.flatten()
    assert (lower <= true * 1.00001).all() and (true <= upper * 1.00001).all()
    report = embedding.evaluate(data, "all", ranking=False)
    error = (estimate / true - 1)[(true > 0) & true.isfinite()].abs().mean()
    assert report["mean_distortion"] == pytest.approx(float(error), 1e-4)
    assert report["lengths"] == "hub-averse" and "HubAverse" in repr(embedding)


def test_a_loaded_result_gives_the_same_features_and_knows_its_graph(pretrained, data, tmp_path):
    pretrained.save(tmp_path / "e", bounds=False)
    loaded, pairs = gm.load(tmp_path / "e"), [[0, 240], [244, 242]]
    assert torch.equal(loaded.features(), pretrained.features())
    assert torch.equal(loaded.pair_features(pairs), pretrained.pair_features(pairs))
    report = loaded.embedding.evaluate(data, ranking=False)
    assert report["pairs"] == "held out" and report["best"] == "estimate"
    with pytest.raises(ValueError, match="not the embedding's graph"):
        loaded.embedding.evaluate(path(245))
    with pytest.raises(ValueError, match="this embedding has none"):
        pretrained.embedding.extend(data)
    with pytest.raises(TypeError, match="an Embedding from fit"):
        gm.fit(data, init=pretrained)

    header, tensors = container.read(tmp_path / "e", "embedding")
    for edges in (tensors["pretrained.edges"] + 3, tensors["pretrained.edges"][:1]):
        container.write(tmp_path / "e", "embedding", header, tensors | {"pretrained.edges": edges})
        with pytest.raises(ValueError, match="whole embedding"):
            gm.load(tmp_path / "e")


def test_only_the_seed_decides():
    def features(seed):
        return gm.pretrain(grid(5, 5), steps=4, seed=seed).features()

    state, first = torch.get_rng_state(), features(1)
    assert torch.equal(torch.get_rng_state(), state)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert torch.equal(features(1), first)
    finally:
        torch.set_default_dtype(torch.float32)
    assert not torch.equal(features(2), first)


@pytest.mark.filterwarnings("error::UserWarning")
def test_pair_features_are_the_documented_columns(pretrained, network):
    pairs = [*list(nx.non_edges(network))[::7], (0, 200), (240, 5), (243, 244), (240, 242)]
    x = pretrained.pair_features(torch.tensor(pairs).T)
    component = {u: nodes for nodes in nx.connected_components(network) for u in nodes}
    expected = []
    for u, v, adamic_adar in nx.adamic_adar_index(network, pairs):
        is_split = v not in component[u]
        smaller = min(len(component[u]), len(component[v]))
        counts = [*sorted([network.degree[u], network.degree[v]]), adamic_adar]
        expected.append([is_split, is_split * math.log(smaller), *map(math.log1p, counts)])
    torch.testing.assert_close(x[:, 3:8], torch.tensor(expected))
    assert x.isfinite().all() and (x[x[:, 3] == 1, 0].min() > x[x[:, 3] == 0, 0]).all()
    assert pretrained.pair_features([[3], [3]]).isfinite().all()
    assert pretrained.pair_features(torch.empty(2, 0, dtype=torch.long)).shape == (0, 20)
    with pytest.warns(UserWarning, match="1 of the 2 pairs are edges"):
        pretrained.pair_features([[241, 0], [240, 244]])


def test_hidden_edges_are_closer_than_other_pairs():
    whole = grid(12, 12).edge_index
    hidden, kept = whole[:, torch.randperm(264)].split([40, 224], 1)
    embedding = gm.pretrain(Data(edge_index=kept, num_nodes=144), steps=40)
    others = (true_distances(grid(12, 12)) > 1).nonzero().T
    real, fake = (embedding.pair_features(pairs)[:, :3] for pairs in (hidden, others))
    area = (real[:, None] < fake).float().mean((0, 1))
    assert area[0] > 0.85 and area[1] > 0.85 and area[2] < 0.15


@pytest.mark.parametrize(
    ("space", "width"), [(Mixture(5), 14), (Hyperbolic(3), 3), (Normed(150), 128)], ids=str
)
def test_any_space_has_features(space, width):
    embedding = gm.fit(path(30), space, num_landmarks=4, steps=20)
    x = embedding.features()
    assert x.shape == (30, width) and embedding.pair_features([[0], [1]]).shape == (1, 5)
    assert x.diff(dim=0).norm(dim=1).mean() < (x[:15] - x[15:]).norm(dim=1).mean()


def test_features_ignore_the_order_of_components_and_survive_equal_points():
    p = mixtures(0, (9,), 3)
    flipped = gm.GaussianMixture(
        *(torch.cat([t[:4].flip(1), t[4:]]) for t in (p.weight, p.mean, p.std))
    )
    first, second = (gm.Embedding.from_points(z, path(9)).features() for z in (p, flipped))
    torch.testing.assert_close(first, second)
    assert not gm.Embedding.from_points(torch.ones(9, 2), path(9)).features().any()


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_transform_attaches_the_features_to_their_own_graph_alone(pretrained, data):
    transform = gm.AddMixtureEmbedding(pretrained)
    assert torch.equal(transform(data).mixture_pe, pretrained.features())
    part = data.clone().update({"n_id": torch.arange(245)}).subgraph(torch.arange(30, 90))
    assert torch.equal(transform(part).mixture_pe, pretrained.features()[30:90])
    with pytest.raises(ValueError, match="not the embedding's graph"):
        transform(path(245))
    with pytest.warns(UserWarning, match="edges or lengths differ"):
        transform(graph([*data.edge_index.T.tolist(), *all_pairs(30).T.tolist()], 245))


@pytest.mark.parametrize("dim", [1, 16, 700])
def test_any_number_of_columns(data, dim):
    x = gm.pretrain(data, dim=dim, steps=2).features()
    assert x.shape == (245, dim) and x.square().sum(1).mean() == pytest.approx(1, 1e-4)


@pytest.mark.parametrize("include_self", [False, True])
def test_nearest_is_a_scan_of_the_features(pretrained, include_self):
    x, among = pretrained.features().double(), torch.arange(0, 245, 2)
    gaps = torch.cdist(x, x).fill_diagonal_(0 if include_self else math.inf)
    gap, found = pretrained.nearest(torch.arange(245), 5, among=among, include_self=include_self)
    expected = gaps[:, among].topk(5, largest=False).values
    torch.testing.assert_close(gap.double(), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(gaps.gather(1, found), expected, atol=1e-3, rtol=0)
    gap, found = pretrained.nearest(4, 3, among=[4, 9])
    assert found.tolist() == [9, -1, -1] and gap[1:].isinf().all()


def test_one_edge_is_enough_and_bad_input_names_its_fault():
    assert gm.pretrain(path(2), steps=4).features().isfinite().all()
    with pytest.raises(ValueError, match="no edges"):
        gm.pretrain(graph([], 3))
    with pytest.raises(ValueError, match="use fit"):
        gm.pretrain(MatrixDistances([[0, 1], [1, 0]]))
    with pytest.raises(ValueError, match="'steps'"):
        gm.pretrain(path(3), steps=0)
    with pytest.raises(TypeError, match="'space'"):
        gm.pretrain(path(3), 64)
