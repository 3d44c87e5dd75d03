"""Train GraphSAGE on sampled batches of a road graph, so that its mixtures keep the distances.

On several processes: torchrun --nproc-per-node 2 examples/road_graphsage.py
"""

import argparse
import os
import time
from itertools import chain, islice, repeat

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.loader import NodeLoader
from torch_geometric.nn import GraphSAGE

import pyg_gmembed as gm
from pyg_gmembed.datasets import RealGraph
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.loader import UniformNeighborSampler
from pyg_gmembed.metrics import MeanDistortion
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GaussianMixtureHead
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

NUM_LANDMARKS, PAIRS_PER_SEED = 16, 16


class Network(torch.nn.Module):
    """The decoder is part of the model, so that DistributedDataParallel shares its gradients."""

    def __init__(self, data):
        super().__init__()
        self.gnn = GraphSAGE(NUM_LANDMARKS, 64, num_layers=2)
        self.head = GaussianMixtureHead(NUM_LANDMARKS + 64, num_components=5)
        self.decoder = DistanceDecoder(self.head.space).calibrate(data.landmark_dist)

    def forward(self, batch, pair_index):
        hidden = self.gnn(batch.x, batch.edge_index)
        return self.decoder(self.head(torch.cat([batch.x, hidden], 1)), pair_index)


def with_features(data):
    """Standardised landmark distances, and the numbers by which a batch finds its distances."""
    data = AddLandmarkDistances(NUM_LANDMARKS)(data)
    centred = data.landmark_dist - data.landmark_dist.mean(0)
    data.x, data.n_id = centred / centred.std(), torch.arange(data.num_nodes)
    return data


def batches(data, exact, batch_size=128, workers=0):
    """Endless batches with their pairs. Each rank takes its share of the seed nodes."""
    rank, world_size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    torch.manual_seed(rank)  # the ranks draw different pairs
    loader = NodeLoader(
        data,
        UniformNeighborSampler(data, [5, 5]),  # as NeighborLoader samples, without pyg-lib
        input_nodes=data.n_id[rank::world_size],
        transform=AddDistancePairs(PAIRS_PER_SEED * batch_size, exact),  # builds the index
        batch_size=batch_size,
        shuffle=True,
        num_workers=workers,
    )
    return chain.from_iterable(repeat(loader))


def train(network, batches, steps):
    """Returns this rank's pairs a second."""
    model = DistributedDataParallel(network) if dist.is_initialized() else network
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    criterion, num_pairs, start = DistortionLoss(), 0, time.perf_counter()
    for batch in islice(batches, steps):
        optimizer.zero_grad()
        criterion(model(batch, batch.pair_index), batch.pair_dist).backward()
        optimizer.step()
        schedule.step()
        num_pairs += len(batch.pair_dist)
    return num_pairs / (time.perf_counter() - start)


@torch.no_grad()
def errors(network, data, exact):
    """The mean relative error on uniform pairs, and on edges."""
    uniform = torch.randint(data.num_nodes, (2, 100_000))
    return [
        float(MeanDistortion(distributed=False)(network(data, pairs), exact.paired(pairs).float()))
        for pairs in (uniform, data.edge_index)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", default="jinan", help="a file, or a real graph such as NY")
    parser.add_argument("--root", default="datasets/cache")
    parser.add_argument("--folder", help="a folder with the real graph, to spare its download")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--batch-size", type=int, default=128, help="seed nodes on each rank")
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()

    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    if os.path.exists(args.graph):
        data = gm.read_graph(args.graph).data
    else:
        data = RealGraph(args.root, args.graph, local=args.folder)[0]

    torch.manual_seed(0)
    data, exact = with_features(data), GraphDistances(data)
    network = Network(data)
    speed = train(network, batches(data, exact, args.batch_size, args.workers), args.steps)
    if os.environ.get("RANK", "0") == "0":
        uniform, edges = errors(network, data, exact)
        print(f"pairs a second on each rank: {speed:.0f}")
        print(f"error: {uniform:.4f} on uniform pairs, and {edges:.4f} on edges")
    if dist.is_initialized():
        dist.destroy_process_group()
