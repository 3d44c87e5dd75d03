"""A classifier that was trained on yesterday's features must work on today's."""

from functools import partial

import networkx as nx
import pytest
import torch
from helpers import planted, probe
from torch_geometric.data import Batch, Data

import pyg_gmembed as gm

TRAINERS = {"pretrain": gm.pretrain, "fit": partial(gm.fit, steps=300, num_landmarks=16)}
pytestmark = pytest.mark.filterwarnings("ignore:The landmark distances", "ignore:.*new nodes lie")


def reloaded(result, folder):
    result.save(folder / "saved")
    return gm.load(folder / "saved")


@pytest.fixture(scope="module", params=TRAINERS)
def yesterday(request):
    """The trainer, today's graph, and the result for its first 300 nodes."""
    data, train = planted(size=90, inside=0.09, across=0.003), TRAINERS[request.param]
    return train, data, train(data.subgraph(torch.arange(300)))


def test_extend_keeps_old_rows_exactly_and_gives_new_ones_their_class(yesterday, tmp_path):
    _, data, old = yesterday
    once = reloaded(old, tmp_path).extend(data.subgraph(torch.arange(330)))
    x = reloaded(reloaded(once, tmp_path).extend(data), tmp_path).features()
    assert torch.equal(x[:300], old.features()) and torch.equal(x[:330], once.features())
    assert probe(old.features(), data.y[:300])(x[300:], data.y[300:]) > 0.93


def test_init_refreshes_rows_in_the_old_columns(yesterday, tmp_path):
    train, data, old = yesterday
    accuracy = probe(old.features(), data.y[:300])
    swapped = torch.arange(360)  # two nodes of different classes trade their edges
    other = int((data.y != data.y[0]).nonzero()[0])
    swapped[[0, other]] = torch.tensor([other, 0])
    changed, y = Data(edge_index=swapped[data.edge_index], num_nodes=360), data.y[swapped]
    x = reloaded(train(changed, init=reloaded(old, tmp_path), seed=1), tmp_path).features()
    assert accuracy(x, y) >= accuracy() - 0.01 > 0.93
    assert accuracy(x[[0, other]], y[[0, other]]) == 1
    assert accuracy(train(changed, seed=1).features(), y) < 0.9


@pytest.mark.parametrize("train", TRAINERS.values(), ids=TRAINERS)
def test_an_edge_that_joins_two_components_breaks_no_classifier(train):
    parts = [planted(3, 50, 0.2, 0.004, seed) for seed in range(2)]
    ends, y = Batch.from_data_list(parts).edge_index, torch.cat([parts[0].y, parts[1].y + 3])
    old = train(Data(edge_index=ends, num_nodes=300))
    bridge = torch.tensor([[0, 200], [200, 0]])
    joined = Data(edge_index=torch.cat([ends, bridge], 1), num_nodes=300)
    accuracy = probe(old.features(), y, 0.1)
    assert torch.equal(old.extend(joined).features(), old.features())
    assert accuracy(train(joined, init=old, seed=1).features()[1::2]) >= accuracy() - 0.01 > 0.9


def test_many_refreshes_keep_the_classifier_and_the_rank():
    data = planted()
    first = result = gm.pretrain(data, dim=32, steps=4)
    for seed in range(1, 9):
        result = gm.pretrain(data, init=result, steps=4, seed=seed)
    accuracy = probe(first.features(), data.y)
    assert accuracy(result.features()[1::2]) >= accuracy() - 0.01
    ratio = torch.linalg.svdvals(result.features()) / torch.linalg.svdvals(first.features())
    assert ((ratio > 0.6) & (ratio < 1.1)).all()


def test_a_new_node_without_edges_goes_by_its_attributes(tmp_path):
    data = planted(size=90)
    data.x = torch.randn(4, 50)[data.y] + torch.randn(360, 50)
    data.edge_index = data.edge_index[:, (data.edge_index < 300).all(0)]
    old = reloaded(gm.pretrain(data.subgraph(torch.arange(300))), tmp_path)
    accuracy = probe(old.features(), data.y[:300])
    assert accuracy(old.extend(data).features()[300:], data.y[300:]) > 0.95
    for use in (old.extend, partial(gm.pretrain, init=old)):
        with pytest.raises(ValueError, match="made from attributes"):
            use(Data(edge_index=data.edge_index, num_nodes=360))


def test_nodes_are_matched_by_name():
    old = gm.pretrain(nx.path_graph("abcdef"), dim=8)
    new = old.extend(nx.path_graph("zyxfedcba"))
    assert torch.equal(new.features()[new.index(list("abcdef"))], old.features())
    assert new.recommend(new.index("z"), 1)[1] == new.index("x")
    assert new.embedding.evaluate(nx.path_graph("zyxfedcba"))["num_pairs"] == 36
    with pytest.raises(ValueError, match=r"such as 'a'. Use pretrain\(graph, init="):
        old.extend(nx.path_graph("bcdefg"))
    with pytest.warns(match="lacks 1 of the 6 old nodes, such as 'a'. They are left out"):
        assert gm.pretrain(nx.path_graph("bcdefg"), init=old).features().shape == (6, 8)
    with pytest.raises(ValueError, match="No node"):
        gm.pretrain(nx.path_graph("xyz"), init=old)
    with pytest.raises(ValueError, match="leave 'dim' out"):
        gm.pretrain(nx.path_graph("abc"), init=old, dim=9)
    with pytest.raises(TypeError, match="a result of pretrain"):
        gm.pretrain(nx.path_graph("abc"), init=old.embedding)


def test_a_graph_that_would_be_read_otherwise_is_refused():
    plain = planted()
    measured = plain.clone().update({"edge_length": torch.ones(plain.num_edges)})
    for old, new in ((plain, measured), (measured, plain)):
        result = gm.pretrain(old, steps=1)
        with pytest.raises(ValueError, match="distances are (hops|lengths), but"):
            result.extend(new)
    with pytest.raises(ValueError, match="directed=False, so leave that out"):
        gm.pretrain(measured, init=result, directed=True)
