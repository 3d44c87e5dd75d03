"""Pretrain one encoder on many small graphs' distances, and classify them with its features."""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_mean_pool

import pyg_gmembed as gm
from pyg_gmembed.datasets import RandomRegularGraph, RandomTree


def load(name, root):
    """Shuffled graphs, split 70:15:15."""
    if name == "Toy":  # one node of each graph is marked
        pairs = [(RandomTree(12, seed=k), RandomRegularGraph(12, 3, seed=k)) for k in range(20)]
        graphs = [
            dataset[0].update({"x": torch.eye(12, 1), "y": torch.tensor([label])})
            for pair in pairs
            for label, dataset in enumerate(pair)
        ]
    else:
        graphs = TUDataset(f"{root}/TU", name)
    graphs = [graphs[int(k)] for k in torch.randperm(len(graphs))]
    held = round(0.15 * len(graphs))
    return graphs[2 * held :], graphs[:held], graphs[held : 2 * held]


class Classifier(torch.nn.Module):
    """A GIN on the nodes' features."""

    def __init__(self, in_channels, num_classes):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(in_channels)
        self.gnn = GIN(in_channels, 32, 3, norm="batch_norm")
        self.output = torch.nn.Linear(32, num_classes)

    def forward(self, batch):
        x = self.gnn(self.norm(batch.x), batch.edge_index)
        return self.output(global_mean_pool(x, batch.batch))


def transformed(splits, transform):
    return [[transform(graph) for graph in graphs] for graphs in splits]


def accuracy(splits, make_model, epochs=40):
    """The test accuracy at the epoch with the best validation accuracy."""
    train, *held_out = splits
    held_out = [next(iter(DataLoader(graphs, len(graphs)))) for graphs in held_out]
    model = make_model(train[0].x.size(1), 1 + max(int(graph.y) for graph in train))
    optimizer, history = torch.optim.Adam(model.parameters(), lr=0.005), []
    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=64, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(batch), batch.y).backward()
            optimizer.step()
        with torch.no_grad():
            history.append([(model.eval()(b).argmax(1) == b.y).float().mean() for b in held_out])
    return float(max(reversed(history), key=lambda scores: scores[0])[1])


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dataset", choices=["MUTAG", "ENZYMES", "Toy"], default="MUTAG")
    parser.add_argument("--root", default="datasets/cache")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--steps", type=int, default=600, help="of pretraining")
    return parser.parse_args()


if __name__ == "__main__":
    args = arguments(__doc__)
    torch.manual_seed(0)
    splits = load(args.dataset, args.root)
    print(f"plain: accuracy {accuracy(splits, Classifier, args.epochs):.3f}")

    encoder = gm.pretrain_encoder(splits[0], steps=args.steps)
    splits = transformed(splits, gm.AddMixtureEmbedding(encoder, attr_name=None, num_quantiles=16))
    print(f"pretrained: accuracy {accuracy(splits, Classifier, args.epochs):.3f}")
