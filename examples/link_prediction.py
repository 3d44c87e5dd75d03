"""Pretrain after the split, so that no held-out edge reaches the features, and predict links."""

import argparse
from functools import partial

import torch
import torch.nn.functional as F
from node_classification import load, mixture_features, with_encoding
from scipy.stats import mannwhitneyu
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomLinkSplit

# Edges that supervise training stay out of its graph too, or the features would give them away.
split = RandomLinkSplit(0.05, 0.1, is_undirected=True, disjoint_train_ratio=0.3)


def features(train, encode=None):
    """Only the training graph comes in: a held-out edge is a path of length 1 in the whole one."""
    visible = Data(edge_index=train.edge_index, num_nodes=train.num_nodes)
    return with_encoding(train, encode and encode(visible))


def auc(splits, x, epochs=60):
    """The test AUC at the epoch with the best validation AUC."""
    train, *held_out = splits
    model = GCN(x.size(1), 64, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def scores(part):
        z = model(x, part.edge_index)
        return (z[part.edge_label_index[0]] * z[part.edge_label_index[1]]).sum(1)

    @torch.no_grad()
    def area(part):
        score = scores(part)
        real, fake = score[part.edge_label == 1], score[part.edge_label == 0]
        return mannwhitneyu(real, fake).statistic / (len(real) * len(fake))

    history = []
    for _ in range(epochs):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(scores(train), train.edge_label).backward()
        optimizer.step()
        history.append([area(part) for part in held_out])
    return float(max(history, key=lambda areas: areas[0])[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=["Cora", "Karate"], default="Cora")
    parser.add_argument("--root", default="datasets/cache")
    parser.add_argument("--steps", type=int, default=800)
    args = parser.parse_args()

    torch.manual_seed(0)
    splits = split(load(args.dataset, args.root))
    pretrain = partial(mixture_features, steps=args.steps)
    for label, encode in [("plain", None), ("pretrained", pretrain)]:
        print(f"{label}: AUC {auc(splits, features(splits[0], encode)):.3f}")
