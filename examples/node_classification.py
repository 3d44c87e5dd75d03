"""Pretrain on a graph's own distances, and see whether that helps a GCN to classify its nodes."""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Airports, KarateClub, Planetoid
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomNodeSplit

import pyg_gmembed as gm


def load(name, root):
    if name == "Cora":
        return Planetoid(f"{root}/Planetoid", "Cora")[0]
    data = KarateClub()[0] if name == "Karate" else Airports(f"{root}/Airports", "usa")[0]
    data.num_nodes, data.x = data.num_nodes, None  # x only numbers the nodes
    return RandomNodeSplit(num_val=0.2, num_test=0.2)(data)


def with_encoding(data, encoding):
    """The graph's own features, if it has any, beside an encoding."""
    x = torch.ones(data.num_nodes, 1) if data.x is None else data.x
    return x if encoding is None else torch.cat([x, encoding], 1)


def accuracy(data, x, epochs=100):
    """The test accuracy at the epoch with the best validation accuracy."""
    model = GCN(x.size(1), 32, 2, int(data.y.max()) + 1, dropout=0.5, cached=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    history = []
    for _ in range(epochs):
        optimizer.zero_grad()
        out = model.train()(x, data.edge_index)
        F.cross_entropy(out[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(x, data.edge_index).argmax(1) == data.y).float()
        history.append((right[data.val_mask].mean(), right[data.test_mask].mean()))
    return float(max(history, key=lambda scores: scores[0])[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=["Cora", "Airports", "Karate"], default="Cora")
    parser.add_argument("--root", default="datasets/cache")
    parser.add_argument("--no-words", action="store_true", help="use Cora's structure alone")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = load(args.dataset, args.root)
    if args.no_words:
        data.num_nodes, data.x = data.num_nodes, None
    for label, encoding in [("plain", None), ("pretrained", gm.pretrain(data).features())]:
        print(f"{label}: accuracy {accuracy(data, with_encoding(data, encoding)):.3f}")
