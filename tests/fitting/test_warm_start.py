"""`fit(changed_graph, init=embedding)`."""

import math
import random

import networkx as nx
import pytest
import torch

import pyg_gmembed as gm
from pyg_gmembed.spaces import Mixture, Normed

LINF = Normed(8, math.inf)


def streets():
    rng = random.Random(0)
    city = nx.relabel_nodes(nx.grid_2d_graph(16, 16), "{0[0]}/{0[1]}".format)
    nx.set_edge_attributes(city, {edge: rng.uniform(1, 2) for edge in city.edges}, "km")
    return city


def changed(city):
    """With a new length, street and dead end, one street and one corner less, and in new order."""
    new = nx.Graph()
    new.add_nodes_from(sorted(city, reverse=True))
    new.add_edges_from(city.edges(data=True))
    new.edges["1/1", "1/2"]["km"] = 0.2
    new.add_edge("0/1", "3/3", km=1.0)
    nx.add_path(new, ["2/0", "lane", "end"], km=1.0)
    new.remove_edge("2/2", "2/3")
    new.remove_node("0/0")
    return new


def truth(city):
    return torch.from_numpy(nx.floyd_warshall_numpy(city, weight="km"))


def error(embedding, city):
    nodes, true = embedding.index(city), truth(city)
    ratio = embedding.distance(nodes[:, None], nodes, clamp=False) / true
    return float((ratio - 1).abs()[(true > 0) & true.isfinite()].mean())


@pytest.fixture(scope="module", params=[LINF, Mixture(5)], ids=repr)
def old(request):
    return gm.fit(streets(), request.param, length_attr="km", num_landmarks=8)


@pytest.fixture(scope="module")
def fresh(old):
    return gm.fit(changed(streets()), old.space, length_attr="km", num_landmarks=8)


def test_no_uninitialised_number_reaches_a_point(old, monkeypatch):
    monkeypatch.setattr(torch, "empty", _filled_with_nan)
    assert gm.fit(changed(streets()), init=old, steps=1).state.raw.isfinite().all()


def _filled_with_nan(*shape, empty=torch.empty, **options):
    out = empty(*shape, **options)
    return out.fill_(math.nan) if out.is_floating_point() else out


@pytest.mark.parametrize("bounds", [True, False])
def test_it_nears_a_fresh_fit_in_fewer_steps_and_far_points_stay(old, fresh, bounds, tmp_path):
    old.save(tmp_path / "old", bounds=bounds)
    city, start = changed(streets()), gm.load(tmp_path / "old")
    warm = gm.fit(city, init=start)
    assert error(warm, city) < 1.2 * error(fresh, city)
    assert len(warm.losses) < len(fresh.losses) / 2
    assert float(warm.distance(*warm.index(["2/0", "end"]), clamp=False)) == pytest.approx(
        2, rel=0.2
    )

    far = [f"{x}/{y}" for x in range(8, 16) for y in range(8, 16)]
    both = torch.cat([old.points[old.index(far)], warm.points[warm.index(far)]])
    moved = old.decoder(both, torch.arange(len(both)).view(2, -1))
    assert moved.median() < 0.05 * old.decoder.unit
    assert torch.equal(start.state.raw, old.state.raw)


def test_bounds_hold_after_components_part_merge_and_appear(old):
    parted = streets()
    parted.remove_edges_from((f"5/{y}", f"6/{y}") for y in range(16))
    nx.add_cycle(parted, "abcdef", km=3.0)
    merged = streets()
    for city in (parted, merged):
        old = gm.fit(city, init=old)
        nodes, true = old.index(city), truth(city)
        lower, upper = old.bounds(nodes[:, None], nodes)
        assert (lower <= true).all() and (true <= upper).all()
        assert torch.equal(upper.isfinite(), true.isfinite())
        assert error(old, city) < 0.06


def test_pairs_stay_held_out_only_while_nodes_keep_their_indices(old):
    grown = streets()
    grown.add_edge("3/3", "new", km=1.0)
    for city, pairs in [(grown, "held out"), (changed(streets()), "all")]:
        warm = gm.fit(city, init=old, steps=2, seed=9)
        assert warm.evaluate(city, ranking=False, clamp=False)["pairs"] == pairs
    warm = gm.fit(grown, init=old, steps=2, seed=9)
    counts = [
        e.evaluate(g, among=range(256))["num_pairs"] for e, g in ((old, streets()), (warm, grown))
    ]
    assert counts[0] == counts[1]  # the same pairs, whatever the new seed


def test_a_pure_encoder_goes_on_as_one():
    options = {"refine": False, "steps": 300}
    old = gm.fit(streets(), LINF, length_attr="km", num_landmarks=8, **options)
    city = changed(streets())
    warm = gm.fit(city, init=old, **options)
    assert not warm.state.history.refined.any() and error(warm, city) < 1.2 * error(old, streets())


@pytest.mark.parametrize(
    "other", [{"space": Normed(3)}, {"num_landmarks": 9}, {"landmarks": [0]}, {"alpha": 3.0}]
)
def test_an_argument_that_contradicts_it_is_refused(old, other):
    with pytest.raises(ValueError, match=f"its own {next(iter(other))}:"):
        gm.fit(streets(), init=old, **other)


def test_a_graph_of_other_names_is_refused(old):
    with pytest.raises(ValueError, match="No node of the graph has the name"):
        gm.fit(nx.Graph([("a", "b", {"km": 1})]), init=old)


def test_a_component_keeps_its_unit_when_the_others_have_gone():
    small = nx.relabel_nodes(nx.grid_2d_graph(9, 9), "s{0[0]}/{0[1]}".format)
    both = nx.union(streets(), small)
    nx.set_edge_attributes(both, dict.fromkeys(small.edges, 1e-3), "km")
    for landmarks in ("auto", [0, 15, 256, 264]):
        old = gm.fit(both, LINF, length_attr="km", landmarks=landmarks)
        left = both.subgraph(small).copy()
        warm = gm.fit(left, init=old, steps=5)
        assert error(warm, left) < 0.03
        u, v = warm.index(["s0/0", "s0/1"]).tolist()
        assert float(warm.distance(u, v, clamp=False)) == pytest.approx(1e-3, rel=0.2)


def test_only_training_adds_landmarks_to_a_grown_component():
    old, grown = gm.fit(nx.path_graph(6), LINF, steps=20), nx.path_graph(30)
    grown.add_node(30)
    assert (old.extend(grown).landmarks >= 0).sum(1).tolist() == [6, 1]
    assert (gm.fit(grown, init=old, steps=5).landmarks >= 0).sum(1).tolist() == [30, 1]


def test_a_file_without_its_table_knows_that_it_has_lengths(old, tmp_path):
    old.save(tmp_path / "e", bounds=False)
    with pytest.raises(ValueError, match="are lengths, but this graph's are hops"):
        gm.fit(streets(), init=gm.load(tmp_path / "e"), length_attr=None)
