"""Classify graphs with GPS layers that see no edges, only a bias from hops or from mixtures."""

from contextlib import nullcontext
from functools import partial

import torch
from graph_classification import accuracy, arguments, load, transformed
from torch_geometric.nn import GPSConv, global_mean_pool

import pyg_gmembed as gm
from pyg_gmembed.nn import DistanceBias, ShortestPathBias

CHANNELS, HEADS = 32, 4


class Transformer(torch.nn.Module):
    """Without hops or an encoder, it sees only the set of the nodes' features."""

    def __init__(self, in_channels, num_classes, encoder=None, hops=False):
        super().__init__()
        self.encoder = encoder
        self.bias = ShortestPathBias(HEADS) if hops else None
        if encoder is not None:
            self.bias = DistanceBias(encoder.space, HEADS)
        self.input = torch.nn.Linear(in_channels, CHANNELS)
        self.layers = torch.nn.ModuleList(
            GPSConv(CHANNELS, None, HEADS, norm=None) for _ in range(2)
        )
        self.output = torch.nn.Linear(CHANNELS, num_classes)

    def forward(self, batch):
        attention = nullcontext()
        if self.encoder is not None:
            with torch.no_grad():  # leave this out to fine-tune the encoder
                mixtures = self.encoder(batch.landmark_dist, batch.batch)
            attention = self.bias.applied(self.layers, mixtures, batch)
        elif self.bias is not None:
            attention = self.bias.applied(self.layers, batch)
        x = self.input(batch.x)
        with attention:
            for layer in self.layers:
                x = layer(x, batch.edge_index, batch.batch)
        return self.output(global_mean_pool(x, batch.batch))


def biased_accuracy(splits, encoder, epochs=40):
    model = partial(Transformer, encoder=encoder)
    return accuracy(transformed(splits, encoder.add_landmarks), model, epochs)


if __name__ == "__main__":
    args = arguments(__doc__)
    torch.manual_seed(0)
    splits = load(args.dataset, args.root)
    print(f"plain: accuracy {accuracy(splits, Transformer, args.epochs):.3f}")
    print(f"hops: accuracy {accuracy(splits, partial(Transformer, hops=True), args.epochs):.3f}")
    encoder = gm.pretrain_encoder(splits[0], steps=args.steps)
    print(f"pretrained: accuracy {biased_accuracy(splits, encoder, args.epochs):.3f}")
