import pytest
import torch
from helpers import labelled_graph, renumbered_graph
from torch_geometric.data import Batch, Data

import pyg_gmembed as gm
from pyg_gmembed.cli import main
from pyg_gmembed.distances import Distances, EditDistances, MatrixDistances

GRAPHS = [labelled_graph(seed, 3 + seed % 7) for seed in range(70)]
SEEN, UNSEEN = GRAPHS[:60], GRAPHS[60:]


@pytest.fixture(scope="module")
def true():
    return EditDistances(GRAPHS).between(torch.arange(70))


@pytest.fixture(scope="module")
def emb():
    return gm.fit_graphs(SEEN, steps=150)


def estimates(emb):
    return torch.stack([emb.distance(graph, SEEN) for graph in UNSEEN])


def test_unseen_graphs_get_their_distances_and_the_report_says_how_well(emb, true):
    error, known = estimates(emb) - true[60:, :60], true[60:, :60]
    report = emb.evaluate(UNSEEN)
    assert report == pytest.approx(emb.evaluate(UNSEEN, known))
    assert report["rmse"] == pytest.approx(float(error.square().mean().sqrt()), 1e-4)
    assert report["mae"] == pytest.approx(float(error.abs().mean()), 1e-4)
    assert report["constant_rmse"] == pytest.approx(float(known.std(correction=0)))
    found = known.gather(1, estimates(emb).topk(10, largest=False).indices)
    hits = found <= known.kthvalue(10, keepdim=True).values
    assert report["precision_at_10"] == pytest.approx(float(hits.double().mean()))
    for scores in (report, emb.evaluate()):
        assert scores["rmse"] < scores["constant_rmse"] / 2


def test_the_distance_is_a_metric_that_ignores_numbering_and_batches(emb):
    graphs = [*UNSEEN[:4], labelled_graph(0, 0), labelled_graph(0, 80, 0.05)]
    d = torch.stack([emb.distance(graph, graphs) for graph in graphs])
    close = {"rtol": 1e-4, "atol": 1e-3}
    torch.testing.assert_close(d, d.T, **close)
    assert d.diagonal().max() < 1e-3 and (d <= (d[:, :, None] + d).amin(1) + 1e-3).all()
    twins = Batch.from_data_list([renumbered_graph(graph, 1) for graph in graphs[::-1]])
    torch.testing.assert_close(emb.distance(graphs, twins), d.flip(1).diagonal(), **close)
    torch.testing.assert_close(emb.distance(graphs[0], graphs[1]), d[0, 1], **close)
    assert emb.encode(graphs).weight.sum(1).tolist() == [graph.num_nodes for graph in graphs]
    with pytest.raises(ValueError, match="6 graphs cannot be paired with 2"):
        emb.distance(graphs, graphs[:2])


def test_nearest_checks_its_candidates_unless_told_not_to(emb, true):
    dist, index = emb.nearest(UNSEEN, 3, num_candidates=30)
    assert torch.equal(dist.double(), true[60:, :60].topk(3, largest=False).values)
    assert torch.equal(dist.double(), true[60:].gather(1, index))
    dist, index = emb.nearest(UNSEEN, 3, check=False)
    torch.testing.assert_close(dist, estimates(emb).topk(3, largest=False).values)
    dist, index = emb.nearest(SEEN[20], 62)
    assert index[0] == 20 and index[60:].tolist() == [-1, -1] and dist[60:].isinf().all()


def test_a_saved_result_answers_the_same(emb, tmp_path, capsys):
    emb.save(tmp_path / "graphs.gmembed")
    loaded = gm.load(tmp_path / "graphs.gmembed")
    assert torch.equal(estimates(loaded), estimates(emb)) and loaded.evaluate() == emb.evaluate()
    assert all(map(torch.equal, loaded.nearest(UNSEEN), emb.nearest(UNSEEN)))
    assert main(["query", str(tmp_path / "graphs.gmembed"), "0", "1"]) != 0
    assert "fit_graphs" in capsys.readouterr().err


def test_a_seed_fixes_the_result_and_torchs_generator_is_left_alone(true):
    state = torch.get_rng_state()
    first, again, other = (gm.fit_graphs(SEEN, true[:60, :60], steps=3, seed=s) for s in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(estimates(first), estimates(again))
    assert not torch.equal(estimates(first), estimates(other))


def test_a_matrix_is_indexed_by_i_and_may_be_mostly_unknown(true):
    place = torch.randperm(70, generator=torch.Generator().manual_seed(0))
    graphs = [graph.clone().update({"i": int(k)}) for graph, k in zip(GRAPHS, place, strict=True)]
    ged = 1000 * true[place.argsort()][:, place.argsort()]
    draws = torch.rand(70, 70, generator=torch.Generator().manual_seed(0))
    sparse = ged.masked_fill(draws < 0.4, torch.inf).masked_fill(draws > 0.6, torch.nan)
    emb = gm.fit_graphs(graphs[:60], sparse, steps=150)
    report = emb.evaluate(graphs[60:], ged)
    assert report == emb.evaluate(graphs[60:], 1000 * true[60:, :60])
    assert report["rmse"] < report["constant_rmse"] / 2
    torch.testing.assert_close(emb.nearest(UNSEEN, 1)[0][:, 0], estimates(emb).amin(1))
    with pytest.raises(ValueError, match="order of 'i'"):
        gm.fit_graphs(graphs, ged)
    with pytest.raises(ValueError, match="pass 'distances'"):
        emb.evaluate(UNSEEN)


def test_few_pairs_are_labelled_and_held_out_graphs_come_after_training(true):
    asked = []

    class Spy(Distances):
        num_nodes = 70

        def between(self, sources, targets=None):
            asked.append((set(sources.tolist()), set(targets.tolist())))
            return true[sources][:, targets]

    report = gm.fit_graphs(GRAPHS, Spy(), num_pairs=600, steps=2).evaluate()
    *groups, (held_out, _) = asked
    assert sum(len(group) * (len(group) - 1) // 2 for group, _ in groups) == 600
    assert len(held_out) == report["num_queries"] and not any(held_out & g for g, _ in groups)


def test_continuous_attributes_serve_distances_of_your_own():
    value = torch.rand(40, generator=torch.Generator().manual_seed(0))
    edge = torch.tensor([[0, 1], [1, 0]])
    graphs = [Data(1e4 + 100 * v.expand(2, 1), edge, v.expand(2)) for v in value]
    report = gm.fit_graphs(graphs, MatrixDistances((value[:, None] - value).abs()), steps=80)
    assert report.evaluate()["rmse"] < 0.03
    with pytest.raises(ValueError, match="node_attr=None"):
        gm.fit_graphs(graphs)


def test_direction_and_unknown_labels_reach_the_model():
    graphs = [labelled_graph(seed, 5, directed=True) for seed in range(10)]
    emb = gm.fit_graphs(graphs, steps=5)
    turned = graphs[0].clone().update({"edge_index": graphs[0].edge_index.flip(0)})
    assert emb.distance(graphs[0], turned) > 0.01
    strange = graphs[0].clone().update({"x": graphs[0].x + 50})
    assert emb.nearest(strange, 1)[0] == 5 and emb.distance(graphs[0], strange) > 0.01
    with pytest.raises(ValueError, match="3 columns here, but 1"):
        emb.encode(graphs[0].clone().update({"x": torch.eye(3)[graphs[0].x]}))


@pytest.mark.parametrize(
    ("distances", "message"),
    [
        (torch.ones(4, 4), r"shape \[4, 4\]"),
        (-torch.ones(5, 5), "negative"),
        (torch.arange(25).view(5, 5), "symmetric"),
        (torch.full((5, 5), torch.inf), "nothing to learn"),
        (EditDistances(GRAPHS[:6]), "among 6 graphs"),
    ],
)
def test_bad_distances_are_named(distances, message):
    with pytest.raises(ValueError, match=message):
        gm.fit_graphs(GRAPHS[:5], distances)
