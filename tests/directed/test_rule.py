"""Which graphs are directed."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import graph, true_distances
from scipy.sparse import coo_array
from torch_geometric.data import Batch, HeteroData, InMemoryDataset

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances, MatrixDistances

RING = [(k, (k + 1) % 200) for k in range(200)]
BACK = [(v, u) for u, v in RING]
LISTS = {
    "each edge once": (RING, None, False),
    "a stray repeat": ([*RING, BACK[0]], None, False),
    "a repeat the same way": ([*RING, *RING[:50]], None, False),
    "all both ways": (RING + BACK, [1.5] * 400, False),
    "lengths that differ by rounding": (RING + BACK, [0.1] * 200 + [np.float32(0.1)] * 200, False),
    "some both ways": (RING + BACK[:2], None, True),
    "one one-way street": (RING + BACK[1:], None, True),
    "an edge with two lengths": (RING + BACK, [2] + [1] * 399, True),
}


@pytest.mark.filterwarnings("ignore::pyg_gmembed.io.ReadWarning")
@pytest.mark.parametrize("case", LISTS)
def test_a_data_and_a_file_follow_one_rule(case, file):
    edges, lengths, expected = LISTS[case]
    data = graph(edges, lengths=lengths)
    rows = zip(edges, lengths or [1] * len(edges), strict=True)
    path = file("from,to,length\n" + "".join(f"{u},{v},{float(d)}\n" for (u, v), d in rows))
    assert gm.read_graph(path).data.directed == expected
    assert GraphDistances(data).directed == expected
    for directed in (True, False) if case == "some both ways" else (None, True, False):
        true = true_distances(data, expected if directed is None else directed)
        found = (
            GraphDistances(data, directed=directed),
            GraphDistances(gm.read_graph(path, directed=directed)),
        )
        for distances in found:
            torch.testing.assert_close(distances.between(range(200)).double(), true)
    assert gm.pretrain(data, steps=1).directed == expected


def test_types_that_say_so():
    ends = tuple(np.array(RING).T)
    matrix = coo_array((np.ones(200), ends))
    assert GraphDistances(nx.DiGraph(RING)).directed and GraphDistances(matrix).directed
    for both_ways in (nx.Graph(RING), nx.DiGraph(RING + BACK), matrix + matrix.T):
        assert not GraphDistances(both_ways).directed


def test_the_word_of_a_data_counts_also_after_collation():
    dataset = InMemoryDataset()
    graphs = [
        graph(RING).update({"directed": True}),
        graph(RING + BACK[:9]).update({"directed": False}),
    ]
    dataset.data, dataset.slices = dataset.collate(graphs)
    assert [GraphDistances(data).directed for data in dataset] == [True, False]


def test_each_graph_of_a_batch_is_judged_alone():
    graphs = [graph([(0, 1), (1, 2)]), graph([(0, 1), (1, 0), (1, 2)]), graph([(0, 1), (1, 0)])]
    found = GraphDistances(Batch.from_data_list(graphs)).paired(
        torch.tensor([[2, 5, 3], [0, 3, 5]])
    )
    assert found.tolist() == [2, math.inf, 2]


def test_a_relation_between_two_types_goes_both_ways():
    data = HeteroData()
    data["a"].num_nodes, data["b"].num_nodes = 3, 1
    data["a", "knows", "a"].edge_index = torch.tensor([[0, 1], [1, 0]])
    data["a", "likes", "b"].edge_index = torch.tensor([[1], [0]])
    assert not GraphDistances(data).directed
    data["a", "knows", "a"].edge_index = torch.tensor([[0, 1, 1], [1, 0, 2]])
    assert GraphDistances(data).between([2, 3]).tolist() == [
        [math.inf] * 2 + [0, math.inf],
        [2, 1, 2, 0],
    ]


def test_a_matrix_runs_from_row_to_column(file):
    assert MatrixDistances([[0, 2], [3, 0]]).between([0, 1]).tolist() == [[0, 2], [3, 0]]
    assert MatrixDistances([[0, 2], [3, 0]], directed=False).between([1]).tolist() == [[2, 0]]
    path = file(",a,b,c\na,0,2,4\nb,3,0,2\nc,inf,inf,0\n")
    assert gm.read_matrix(path).between([1, 2]).tolist() == [[3, 0, 2], [math.inf, math.inf, 0]]
    assert GraphDistances(gm.read_graph(path)).between([1]).tolist() == [[3, 0, 2]]
    with pytest.raises(ValueError, match="node 0 to node 2 is inf, which contradicts"):
        MatrixDistances([[0, 1, math.inf], [math.inf, 0, 1], [math.inf, math.inf, 0]])
    with pytest.raises(ValueError, match="'a' to 'c' is missing"):
        gm.read_matrix(file(",a,b,c\na,0,2,\nb,3,0,2\nc,4,2,0\n"))


def test_each_direction_keeps_its_own_weight(file):
    data = gm.read_graph(file("source,target,weight\na,b,5\nb,a,-10\n"), hops=True).data
    assert data.directed and data.edge_weight.tolist() == [5, -10]


def test_no_path_passes_through_a_zone(file):
    head = "<NUMBER OF NODES> 4\n<FIRST THRU NODE> 2\n<NUMBER OF LINKS> 4\n<END OF METADATA>\n"
    roads = gm.read_graph(file(head + "3 1 9 1 ;\n1 2 9 2 ;\n3 4 9 6 ;\n4 2 9 7 ;\n"))
    assert GraphDistances(roads).paired([[3, 3, 1], [2, 1, 2]]).tolist() == [13, 1, 2]
    assert GraphDistances(roads, directed=False).paired([[2], [3]]).tolist() == [13]


def test_distances_that_have_lost_their_direction_cannot_give_it():
    with pytest.raises(ValueError, match="directed=True"):
        gm.fit(GraphDistances(graph(RING)), directed=True)
    with pytest.raises(ValueError, match="True, False or None"):
        gm.fit(graph(RING), directed="yes")
