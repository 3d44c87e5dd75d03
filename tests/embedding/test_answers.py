"""The best answer from the points and the landmark table, and the nearest nodes by it."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import graph, grid, mean_error, path, random_graph, true_distances, without_arcs

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.distances.bounds import AnswerRule, LandmarkTable


def with_lengths(data):
    data.edge_length = torch.from_numpy(np.random.default_rng(0).uniform(1, 4, data.num_edges))
    return data


GRAPHS = {
    "hubs": lambda: graph(nx.barabasi_albert_graph(900, 3, seed=0).edges),
    "hubs with lengths": lambda: with_lengths(
        graph(nx.barabasi_albert_graph(500, 2, seed=0).edges)
    ),
    "streets": lambda: with_lengths(grid(30, 30)),
    "tree": lambda: graph(nx.random_labeled_tree(400, seed=0).edges),
    "expander": lambda: graph(nx.random_regular_graph(3, 500, seed=0).edges),
    "fragments": lambda: random_graph(0, 500, 400),
}


@pytest.fixture(scope="module", params=GRAPHS)
def case(request):
    data = GRAPHS[request.param]()
    return data, gm.fit(data, num_landmarks=16, steps=300), true_distances(data)


def table_of(embedding, **options):
    nodes = torch.arange(embedding.num_nodes)
    return embedding.distance(nodes[:, None], nodes, **options)


def findable(true, among):
    true = true.clone().fill_diagonal_(math.inf)
    if among is not None:
        true[:, ~torch.isin(torch.arange(len(true)), torch.tensor(among))] = math.inf
    return true


def test_the_answer_is_within_2_percent_of_the_best_plain_one(case):
    data, embedding, true = case
    nodes = torch.arange(data.num_nodes)
    answer, points = table_of(embedding), table_of(embedding, clamp=False)
    lower, upper = embedding.bounds(nodes[:, None], nodes)
    plain = {"points": points, "clamped": points.clamp(lower, upper)}
    errors = {
        name: mean_error(guess, true)
        for name, guess in (plain | {"lower_bound": lower, "upper_bound": upper}).items()
    }
    assert mean_error(answer, true) <= 1.02 * min(errors.values())
    assert ((lower <= answer) & (answer <= upper)).all()
    assert torch.equal(answer.isinf(), true.isinf()) and torch.equal(answer, answer.T)

    report = embedding.evaluate(data, "all", ranking=False)
    for name, error in (errors | {"mean": mean_error(answer, true)}).items():
        assert report[f"{name}_distortion"] == pytest.approx(error, rel=1e-3)
    assert report["uses_table"] and report["unseen_edges"] == 0


@pytest.mark.parametrize("among", [None, range(0, 400, 7)])
@pytest.mark.parametrize("k", [1, 10])
def test_without_arcs_nearest_gives_distances_own_numbers_in_order(case, k, among):
    data, embedding, true = case
    embedding = without_arcs(embedding)
    nodes = torch.arange(data.num_nodes)
    true = findable(true, among)
    answer, found = embedding.nearest(nodes, k, among=among)
    is_found = found >= 0
    assert torch.equal(is_found, true.sort().values[:, :k].isfinite())
    assert torch.equal(
        answer[is_found], table_of(embedding).gather(1, found.clamp(min=0))[is_found]
    )
    assert torch.equal(answer, answer.sort().values)
    assert all(len(row[row >= 0].unique()) == (row >= 0).sum() for row in found)


@pytest.mark.parametrize("among", [None, range(0, 400, 7)])
def test_nearest_finds_no_fewer_of_the_truly_nearest_than_the_points_do(case, among):
    data, embedding, true = case
    embedding, true = without_arcs(embedding), findable(true, among)

    def hits(k, clamp):
        found = embedding.nearest(range(data.num_nodes), k, among=among, clamp=clamp)[1]
        is_near = true.gather(1, found.clamp(min=0)) <= true.kthvalue(k, keepdim=True).values
        return int((is_near & (found >= 0)).sum())

    assert sum(hits(k, True) for k in (1, 3, 10)) >= sum(hits(k, False) for k in (1, 3, 10))


def test_of_two_equal_answers_the_one_with_a_known_path_is_nearer():
    """The landmark proves that node 3 is within 3 hops of node 0. Node 4 only seems to be."""
    data = path(5)
    state = gm.Embedding.from_points(torch.arange(5.0).view(5, 1), data).state
    table = LandmarkTable.choose(GraphDistances(data), 1, [1])
    raw = torch.tensor([[0.0], [1.0], [2.0], [3.1], [2.9]])
    rule = AnswerRule(rounds=True)
    embedding = gm.Embedding(replace(state, raw=raw, landmarks=table, rule=rule, exact=None))
    assert embedding.distance(0, [3, 4]).tolist() == [3, 3]
    assert embedding.nearest(0, 1, among=[3, 4])[1].tolist() == [3]


def test_a_hubs_neighbours_find_it_wherever_their_points_lie():
    stars = graph([(0, 1), *((leaf % 2, leaf) for leaf in range(2, 400))])
    embedding = without_arcs(gm.Embedding.from_points(torch.randn(400, 8), stars))
    answer, found = embedding.nearest(range(2, 400), k=1)
    assert torch.equal(found.flatten(), torch.arange(2, 400) % 2) and (answer == 1).all()


@pytest.mark.parametrize("clamp", [False, True])
def test_a_customer_who_stands_at_a_depot_finds_that_one(clamp):
    line = gm.Embedding.from_points(torch.arange(9.0).view(9, 1), path(9))
    options = {"among": [2, 7], "clamp": clamp}
    answer, found = line.nearest([2, 3], 3, include_self=True, **options)
    assert found.tolist() == [[2, 7, -1], [2, 7, -1]]
    assert answer.round().tolist() == [[0, 5, math.inf], [1, 4, math.inf]]
    assert line.nearest(2, 1, **options)[1].tolist() == [7]


@pytest.mark.parametrize("count", [4, 8])
def test_a_few_landmarks_tell_a_trees_leaves_apart_as_well_as_the_farthest(count):
    tree = nx.balanced_tree(2, 6)
    fits = (
        gm.fit(tree, num_landmarks=count, landmarks=way, steps=2) for way in ("auto", "farthest")
    )
    default, farthest = (len(own.landmark_dist.unique(dim=0)) for own in fits)
    assert default >= farthest


def test_default_landmarks_find_the_bridges_that_degree_and_spread_miss():
    """Eight tori in a row, each joined to the next by a path of two edges."""
    torus = nx.grid_2d_graph(8, 8, periodic=True)
    chain = nx.disjoint_union_all([torus] * 8)
    for k in range(7):
        nx.add_path(chain, [64 * k + 36, 512 + k, 64 * k + 64])
    data = graph(chain.edges)
    errors = {
        landmarks: gm.fit(data, landmarks=landmarks, num_landmarks=12, steps=1).evaluate(
            data, "all", ranking=False
        )["mean_distortion"]
        for landmarks in ("auto", "farthest", "random")
    }
    assert errors.pop("auto") < min(errors.values())


def test_the_worst_case_objective_only_clamps():
    tree = graph(nx.balanced_tree(2, 6).edges)
    embedding = gm.fit(tree, "l1", objective="worst", num_landmarks=4, steps=20)
    nodes = torch.arange(127)
    expected = table_of(embedding, clamp=False).clamp(*embedding.bounds(nodes[:, None], nodes))
    assert torch.equal(table_of(embedding), expected)
