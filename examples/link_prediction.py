"""Pretrain after the split, so that no labelled edge reaches the features, and predict links."""

import argparse

import torch
import torch.nn.functional as F
from node_classification import load
from scipy.stats import mannwhitneyu
from torch_geometric.transforms import RandomLinkSplit

import pyg_gmembed as gm

# Edges that supervise training stay out of its graph too, or the features would give them away.
split = RandomLinkSplit(0.0, 0.1, is_undirected=True, disjoint_train_ratio=0.2)


def features(train, test):
    """Only the training graph is embedded. That of ``test`` has the supervising edges again."""
    embedding = gm.pretrain(train)
    return [embedding.pair_features(part.edge_label_index) for part in (train, test)]


def auc(train_x, train_label, test_x, test_label):
    """That of a logistic regression."""
    model = torch.nn.Linear(train_x.size(1), 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(train_x).view(-1), train_label).backward()
        optimizer.step()
    score = model(test_x).detach().view(-1)
    real, fake = score[test_label == 1], score[test_label == 0]
    return mannwhitneyu(real, fake).statistic / (len(real) * len(fake))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", choices=["Cora", "Karate"], default="Cora")
    parser.add_argument("--root", default="datasets/cache")
    args = parser.parse_args()

    torch.manual_seed(0)
    train, _, test = split(load(args.dataset, args.root))
    train_x, test_x = features(train, test)
    for label, columns in [("degrees and Adamic–Adar", slice(5, 8)), ("pretrained", slice(None))]:
        area = auc(train_x[:, columns], train.edge_label, test_x[:, columns], test.edge_label)
        print(f"{label}: AUC {area:.3f}")
