"""The one-sided distance, and the parts of a training loop on a directed graph."""

import json
import math
from functools import partial

import numpy as np
import pytest
import torch
from helpers import directed_truth, graph, mean_error, mixtures, one_way_town, path
from scipy.optimize import linprog
from torch_geometric.data import Batch

import pyg_gmembed as gm
from pyg_gmembed import GaussianMixture, mw2, mw2_matrix
from pyg_gmembed.benchmark import compare
from pyg_gmembed.cli import main
from pyg_gmembed.datasets import RandomAcyclicGraph
from pyg_gmembed.loader import DistancePairLoader
from pyg_gmembed.nn import DistanceBias, DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkCoordinates, AddLandmarkDistances

one_sided = partial(mw2, order=math.inf, directed=True)


def by_linear_programmes(p, q):
    """The least cost at which a plan needs no dearer move."""
    k, n = p.num_components, q.num_components
    old, new = (torch.column_stack([m.mean + m.std, m.std - m.mean]) for m in (p, q))
    cost = (new - old[:, None]).amax(-1).clamp(min=0).flatten().numpy()
    sums = np.vstack([np.kron(np.eye(k), np.ones(n)), np.kron(np.ones(k), np.eye(n))])
    masses = np.concatenate([p.weight, q.weight])
    return next(
        c for c in np.sort(cost) if linprog(1.0 * (cost > c), A_eq=sums, b_eq=masses).fun < 1e-9
    )


@pytest.mark.parametrize(("k", "n", "dim"), [(1, 1, None), (3, 4, None), (3, 2, 2)])
def test_the_distance_is_that_of_a_linear_programme(k, n, dim):
    p, q = mixtures(0, (15,), k, dim), mixtures(1, (15,), n, dim)
    expected = [by_linear_programmes(a, b) for a, b in zip(p, q, strict=True)]
    assert one_sided(p, q).tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("dim", [None, 3])
def test_the_triangle_inequality_holds_and_symmetry_does_not(dim):
    z = mixtures(2, (60,), 4, dim)
    d = mw2_matrix(z, z, order=math.inf, directed=True)
    assert (d <= (d[:, :, None] + d).amin(1) + 1e-12).all() and not d.diagonal().any()
    assert (d - d.T).abs().mean() > 0.1


def test_its_gradient_and_its_zero():
    p, q = mixtures(3, (8,), 3), mixtures(4, (8,), 3)

    def distance(*parts):
        return one_sided(
            GaussianMixture(p.weight, *parts[:2]), GaussianMixture(q.weight, *parts[2:])
        )

    parts = [part.requires_grad_() for part in (p.mean, p.std, q.mean, q.std)]
    assert torch.autograd.gradcheck(distance, parts)
    wide, narrow = GaussianMixture([1.0], [0.0], [3.0]), GaussianMixture([1.0], [1.0], [1.0])
    assert (one_sided(wide, narrow), one_sided(narrow, wide)) == (0, 3)
    with pytest.raises(ValueError, match="needs order=math.inf"):
        Mixture(3, order=2, directed=True)


@pytest.mark.parametrize("width", [1, 5, 8])
def test_landmark_columns_run_from_and_to(width):
    data = RandomAcyclicGraph(60, 2)[0]
    true = directed_truth(data).nan_to_num(posinf=-1).float()
    for j, column in enumerate(AddLandmarkDistances(width)(data).landmark_dist.T):
        if j % 2 == 0:
            landmark = int((column == 0).nonzero())
        assert torch.equal(column, true[:, landmark] if j % 2 else true[landmark])


@pytest.mark.parametrize(
    "transform",
    [AddLandmarkDistances(4), AddLandmarkCoordinates(2, 6)],
    ids=["distances", "coordinates"],
)
def test_a_batch_of_both_kinds_gives_what_its_graphs_would(transform):
    graphs = [
        graph(one_way_town(4).edge_index.T.tolist()),
        path(7),
        graph([(0, 1), (1, 0), (1, 2)]),
    ]
    alone = torch.cat([transform(data)[transform.attr_name] for data in graphs])
    torch.testing.assert_close(transform(Batch.from_data_list(graphs))[transform.attr_name], alone)


def test_pairs_have_a_path_and_their_own_direction():
    data = RandomAcyclicGraph(300, 2)[0]
    true = directed_truth(data).float()
    found = AddDistancePairs(200)(data)
    assert torch.equal(found.pair_dist, true[tuple(found.pair_index)])
    assert found.pair_index.unique(dim=1).size(1) > 100 and found.pair_dist.isfinite().all()


def test_a_loop_of_ones_own_learns_direction():
    data = AddLandmarkDistances(16)(one_way_town(12))
    true = directed_truth(data)
    encoder = LandmarkEncoder(16, Mixture(8, directed=True)).calibrate(data.landmark_dist)
    decoder, loss = DistanceDecoder(encoder.space), DistortionLoss()
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3)
    for batch in DistancePairLoader(data, 512, num_batches=200):
        optimizer.zero_grad()
        loss(decoder(encoder(batch.landmark_dist), batch), batch.pair_dist).backward()
        optimizer.step()
    embedding = gm.Embedding.from_points(encoder(data.landmark_dist), data, decoder)
    error = embedding.evaluate(data, "all", clamp=False)["mean_distortion"]
    assert error < 0.7 * mean_error(true.minimum(true.T), true)


def test_attention_tells_the_two_directions_apart():
    data = graph([(0, 1), (1, 0), (1, 2)])
    layer = DistanceBias(Normed(1, directed=True), 1)
    near, far = (layer(torch.tensor([[0.0], [x], [x + 1]]), data)[0, 0] for x in (1, 5))
    assert near[0, 1] != far[0, 1] and near[1, 0] == far[1, 0] == near[0, 0]
    assert near[2, 0] == near[2, 1] != near[0, 0]


def test_compare_adds_one_sided_rivals():
    rows = compare([one_way_town(5)], floats=6, seeds=[0], steps=5, search=False).summary()
    assert [row["space"] for row in rows[:4]] == [
        "mixture-directed",
        "linf-directed",
        "l1-directed",
        "mixture",
    ]


def test_the_command(tmp_path, capsys):
    edges, saved = str(tmp_path / "river.csv"), str(tmp_path / "river.gmembed")
    (tmp_path / "river.csv").write_text("from,to\na,b\nb,c\nc,d\n")

    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr()

    assert "3 undirected edges" in run("info", edges).err.splitlines()[0]
    out, err = run("fit", edges, "--directed", "-o", saved, "--steps", "50")
    assert "3 directed edges" in err.splitlines()[0] and "for 50.0% of all pairs" in out
    rows = json.loads(run("query", saved, "a", "c", "c", "a", "--json").out)
    assert [row["distance"] for row in rows] == [2, None]
    rows = json.loads(run("query", saved, "b", "--nearest", "3", "--incoming", "--json").out)
    assert [(row["source"], row["target"]) for row in rows] == [("a", "b")]
    assert json.loads(run("evaluate", saved, edges, "--json").out)["directed"]
    run("plot", saved, edges, "-o", str(tmp_path / "river.png"))
    run("export", saved, "-o", str(tmp_path / "river.npz"))
    assert np.load(tmp_path / "river.npz")["directed"]
