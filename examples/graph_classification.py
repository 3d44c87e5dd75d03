"""Pretrain one encoder on many small graphs' distances, then fine-tune it to classify them."""

import argparse
import copy

import torch
import torch.nn.functional as F
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_mean_pool

from pyg_gmembed.datasets import RandomRegularGraph, RandomTree
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkSetEncoder, MixtureReadout
from pyg_gmembed.spaces import Mixture
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

add_landmarks = AddLandmarkDistances(16)


def load(name, root):
    """Shuffled graphs with landmark distances, split 70:15:15."""
    if name == "Toy":
        pairs = [(RandomTree(12, seed=k), RandomRegularGraph(12, 3, seed=k)) for k in range(20)]
        graphs = [
            dataset[0].update({"x": torch.ones(12, 1), "y": torch.tensor([label])})
            for pair in pairs
            for label, dataset in enumerate(pair)
        ]
    else:
        graphs = TUDataset(f"{root}/TU", name)
    graphs = [add_landmarks(graphs[int(k)]) for k in torch.randperm(len(graphs))]
    held = round(0.15 * len(graphs))
    return graphs[2 * held :], graphs[:held], graphs[held : 2 * held]


def pretrain(graphs, epochs=20):
    sample = torch.cat([graph.landmark_dist for graph in graphs])
    encoder = LandmarkSetEncoder(Mixture(5)).calibrate(sample)
    decoder = DistanceDecoder(encoder.space).calibrate(sample)
    redraw = AddLandmarkDistances(16, "random", seed=None)  # new landmarks in every epoch
    add_pairs, criterion = AddDistancePairs(2048), DistortionLoss()
    loader = DataLoader(graphs, batch_size=16, shuffle=True)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            batch = add_pairs(redraw(batch))
            estimate = decoder(encoder(batch.landmark_dist, batch.batch), batch.pair_index)
            optimizer.zero_grad()
            criterion(estimate, batch.pair_dist).backward()
            optimizer.step()
            schedule.step()
    return encoder, decoder


class Classifier(torch.nn.Module):
    """A GIN on the nodes' features and, with an encoder, on a readout of their mixtures."""

    def __init__(self, in_channels, num_classes, encoder=None):
        super().__init__()
        self.encoder, self.readout = copy.deepcopy(encoder), MixtureReadout(16)
        in_channels += 16 * (encoder is not None)
        self.norm = torch.nn.BatchNorm1d(in_channels)
        self.gnn = GIN(in_channels, 32, 3, norm="batch_norm")
        self.output = torch.nn.Linear(32, num_classes)

    def forward(self, batch):
        x = batch.x
        if self.encoder is not None:
            x = torch.cat([x, self.readout(self.encoder(batch.landmark_dist, batch.batch))], 1)
        return self.output(global_mean_pool(self.gnn(self.norm(x), batch.edge_index), batch.batch))


def accuracy(splits, encoder=None, epochs=40):
    """The test accuracy at the epoch with the best validation accuracy."""
    train, *held_out = splits
    held_out = [next(iter(DataLoader(graphs, len(graphs)))) for graphs in held_out]
    model = Classifier(train[0].x.size(1), 1 + max(int(graph.y) for graph in train), encoder)
    optimizer, history = torch.optim.Adam(model.parameters(), lr=0.005), []
    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=64, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(batch), batch.y).backward()
            optimizer.step()
        with torch.no_grad():
            history.append([(model.eval()(b).argmax(1) == b.y).float().mean() for b in held_out])
    return float(max(reversed(history), key=lambda scores: scores[0])[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=["MUTAG", "ENZYMES", "Toy"], default="MUTAG")
    parser.add_argument("--root", default="datasets/cache")
    parser.add_argument("--epochs", type=int, default=40)
    args = parser.parse_args()

    torch.manual_seed(0)
    splits = load(args.dataset, args.root)
    for label, encoder in [
        ("plain", None),
        ("pretrained", pretrain(splits[0], args.epochs // 2)[0]),
    ]:
        print(f"{label}: accuracy {accuracy(splits, encoder, args.epochs):.3f}")
