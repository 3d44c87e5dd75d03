"""Classify graphs with a transformer that sees no edges, only a bias from its nodes' mixtures."""

from functools import partial

import torch
from graph_classification import accuracy, arguments, load, transformed
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import to_dense_batch

import pyg_gmembed as gm
from pyg_gmembed.nn import DistanceBias

CHANNELS, HEADS = 32, 4


class Block(torch.nn.Module):
    """torch's own layer will not do: in evaluation, its fast path takes any bias for a mask."""

    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(CHANNELS, 3 * CHANNELS)
        self.mlp = torch.nn.Sequential(
            torch.nn.Linear(CHANNELS, CHANNELS), torch.nn.ReLU(), torch.nn.LayerNorm(CHANNELS)
        )

    def forward(self, x, bias):
        query, key, value = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        seen = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return x + self.mlp(x + seen.transpose(1, 2).flatten(2))


class Transformer(torch.nn.Module):
    """Without an encoder, it sees only the set of the nodes' features."""

    def __init__(self, in_channels, num_classes, encoder=None):
        super().__init__()
        self.encoder = encoder
        self.bias = None if encoder is None else DistanceBias(encoder.space, HEADS)
        self.input = torch.nn.Linear(in_channels, CHANNELS)
        self.blocks = torch.nn.ModuleList([Block(), Block()])
        self.output = torch.nn.Linear(CHANNELS, num_classes)

    def forward(self, batch):
        x, is_node = to_dense_batch(self.input(batch.x), batch.batch)
        if self.encoder is None:
            bias = is_node[:, None, None]
        else:
            with torch.no_grad():  # leave this out to fine-tune the encoder
                mixtures = self.encoder(batch.landmark_dist, batch.batch)
            bias = self.bias(mixtures, batch.batch)  # [B, heads, N, N], which also masks padding
        for block in self.blocks:
            x = block(x, bias)
        return self.output(global_mean_pool(x[is_node], batch.batch))


def biased_accuracy(splits, encoder, epochs=40):
    model = partial(Transformer, encoder=encoder)
    return accuracy(transformed(splits, encoder.add_landmarks), model, epochs)


if __name__ == "__main__":
    args = arguments(__doc__)
    torch.manual_seed(0)
    splits = load(args.dataset, args.root)
    print(f"plain: accuracy {accuracy(splits, Transformer, args.epochs):.3f}")
    encoder = gm.pretrain_encoder(splits[0], steps=args.steps)
    print(f"pretrained: accuracy {biased_accuracy(splits, encoder, args.epochs):.3f}")
