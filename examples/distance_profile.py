"""From a PyG dataset to a trained GIN, with and without `AddDistanceProfile`."""

import argparse

import torch
import torch.nn.functional as F
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_mean_pool

from pyg_gmembed.transforms import AddDistanceProfile


def accuracy(train, test, epochs=40):
    gnn = GIN(train[0].num_features, 32, num_layers=3, norm="batch_norm")
    output = torch.nn.Linear(32, 1 + max(int(graph.y) for graph in train))
    model = torch.nn.ModuleList([gnn, output])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

    def logits(batch):
        return output(global_mean_pool(gnn(batch.x, batch.edge_index), batch.batch))

    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(logits(batch), batch.y).backward()
            optimizer.step()
    model.eval()
    (batch,) = DataLoader(test, batch_size=len(test))
    return float((logits(batch).argmax(1) == batch.y).float().mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="ENZYMES", help="a name that TUDataset knows")
    parser.add_argument("--root", default="datasets/cache")
    args = parser.parse_args()

    for label, transform in {"plain": None, "profile": AddDistanceProfile(attr_name=None)}.items():
        torch.manual_seed(0)
        dataset = TUDataset(f"{args.root}/TU", args.dataset, transform=transform).shuffle()
        print(f"{label}: accuracy {accuracy(list(dataset[:0.8]), list(dataset[0.8:])):.3f}")
