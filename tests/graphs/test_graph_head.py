import numpy as np
import torch
from helpers import labelled_graph
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN

from pyg_gmembed.distances import EditDistances
from pyg_gmembed.metrics import MeanDistortion
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GraphMixtureHead

SIZES = torch.tensor([3, 0, 9, 1, 70, 12, 0])


def pooled(dtype=torch.float64):
    torch.manual_seed(0)
    head = GraphMixtureHead(5).to(dtype)
    x, batch = torch.randn(int(SIZES.sum()), 5, dtype=dtype), torch.repeat_interleave(SIZES)
    return head, x, batch


def test_the_distance_is_the_cheapest_matching_with_spare_nodes_at_the_origin():
    head, x, batch = pooled()
    points = [own.detach().numpy() for own in head.linear(x).split(SIZES.tolist())]

    def matched(a, b):
        size = max(len(a), len(b))
        cost = cdist(*(np.pad(own, ((0, size - len(own)), (0, 0))) for own in (a, b)))
        return cost[linear_sum_assignment(cost)].sum()

    z = head(x, batch, len(SIZES))
    found = head.distance(z[:, None], z)
    torch.testing.assert_close(
        found, torch.tensor([[matched(a, b) for b in points] for a in points])
    )
    assert (found <= (found[:, :, None] + found).amin(1) + 1e-9).all()
    pairs = torch.cartesian_prod(torch.arange(7), torch.arange(7)).T
    torch.testing.assert_close(head.space.distance(z, pairs), found.flatten())


def test_neither_the_nodes_order_nor_the_batch_matters():
    head, x, batch = pooled()
    order = torch.randperm(len(x))
    z, shuffled = head(x, batch), head(x[order], batch[order])
    assert head.distance(z, shuffled).max() < 1e-12
    alone = head.distance(head(x[batch == 0]), head(x[batch == 2]))
    torch.testing.assert_close(alone[0], head.distance(z[0], z[2]))
    torch.testing.assert_close(z[0].moments()[0], head.linear(x[:3]).mean(0))


def test_gradients():
    head, x, batch = pooled()
    pairs = torch.tensor([[0, 0, 1, 2], [2, 3, 2, 5]])
    x, batch = x[batch != 4].requires_grad_(), batch[batch != 4]
    assert torch.autograd.gradcheck(lambda x: head.space.distance(head(x, batch), pairs), x)


def test_a_gnn_learns_edit_distances_under_a_data_loader():
    torch.manual_seed(0)
    graphs = [labelled_graph(seed, 4 + seed % 6) for seed in range(24)]
    true = EditDistances(graphs).between(torch.arange(24)).float()
    for k, graph in enumerate(graphs):
        graph.x, graph.i = torch.eye(3)[graph.x], k
    gnn, head = GIN(3, 16, 2), GraphMixtureHead(16)
    decoder = DistanceDecoder(head.space, alpha=1.0).calibrate(torch.ones(1))
    optimizer = torch.optim.Adam([*gnn.parameters(), *head.parameters()], 0.01)
    pairs, metric = torch.triu_indices(12, 12, 1), MeanDistortion()
    for _ in range(60):
        metric.reset()
        for batch in DataLoader(graphs, 12, shuffle=True):
            estimate = decoder(head(gnn(batch.x, batch.edge_index), batch.batch), pairs)
            target = true[tuple(batch.i[pairs])]
            optimizer.zero_grad()
            DistortionLoss()(estimate, target).backward()
            optimizer.step()
            metric.update(estimate, target)
    constant = (true[true > 0].median() / true[true > 0] - 1).abs().mean()
    assert metric.compute() < constant / 2
