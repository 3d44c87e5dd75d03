"""The loops of docs/gnns.md on real graphs: errors on uniform pairs and on edges, by the points."""

import math
from itertools import chain, islice, repeat

import torch
from common import arguments, print_tables, real_graph
from torch_geometric.loader import NodeLoader
from torch_geometric.nn import GraphSAGE

from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import DistancePairLoader, UniformNeighborSampler
from pyg_gmembed.metrics import MeanDistortion
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GaussianMixtureHead, LandmarkEncoder
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

STEPS = 1000


def train(points_of, modules, decoder, batches, final_share=1.0):
    optimizer = torch.optim.Adam(torch.nn.ModuleList([*modules, decoder]).parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, final_share, STEPS)
    for batch in batches:
        optimizer.zero_grad()
        DistortionLoss()(decoder(points_of(batch), batch), batch.pair_dist).backward()
        optimizer.step()
        schedule.step()
    return lambda data, pairs: decoder(points_of(data), pairs)


def encoder_loop(data, space, from_landmarks=True, **options):
    model = LandmarkEncoder(16, space).calibrate(data.landmark_dist, from_landmarks)
    batches = DistancePairLoader(data, num_batches=STEPS, **options)
    return train(lambda batch: model(batch.landmark_dist), [model], DistanceDecoder(space), batches)


def sampling_loop(data, **options):
    centred = data.landmark_dist - data.landmark_dist.mean(0)
    data.x = centred / centred.std()
    add_pairs = AddDistancePairs(2048, GraphDistances(data), **options)
    loader = NodeLoader(data, UniformNeighborSampler(data, [5, 5]), batch_size=128, shuffle=True)
    gnn, head = GraphSAGE(16, 64, num_layers=2), GaussianMixtureHead(16 + 64)
    decoder = DistanceDecoder(head.space).calibrate(data.landmark_dist)
    batches = map(add_pairs, islice(chain.from_iterable(repeat(loader)), STEPS))

    def points_of(batch):
        return head(torch.cat([batch.x, gnn(batch.x, batch.edge_index)], 1))

    return train(points_of, [gnn, head], decoder, batches, final_share=0.0)


def lower_bound(data, pairs):
    return (data.landmark_dist[pairs[0]] - data.landmark_dist[pairs[1]]).abs().amax(1)


LOOPS = {
    "default": lambda data: encoder_loop(data, Mixture(5)),
    "noise": lambda data: encoder_loop(data, Mixture(5), False, near=0.002),
    "bound": lambda data: lower_bound,
    "order-inf": lambda data: encoder_loop(data, Mixture(8, order=math.inf)),
    "sampling": sampling_loop,
    "sampling-far": lambda data: sampling_loop(data, near=0),
}


def errors(args):
    for name in args.graphs:
        data = AddLandmarkDistances(16)(real_graph(args.data, name))
        generator = torch.Generator().manual_seed(0)
        sides = torch.randint(data.num_nodes, (2, 300), generator=generator)
        scored = {"uniform": torch.cartesian_prod(*sides).T, "edges": data.edge_index}
        true = {kind: GraphDistances(data).paired(pairs) for kind, pairs in scored.items()}
        for label in args.only:
            for seed in range(args.seeds):
                torch.manual_seed(seed)
                estimate = LOOPS[label](data)
                for kind, pairs in scored.items():
                    error = MeanDistortion()(estimate(data, pairs), true[kind])
                    yield "Loop", label, f"{name}, {kind}", error


if __name__ == "__main__":
    print_tables(errors(arguments(__doc__, LOOPS, seeds=3, graphs=["jinan", "power"])))
