"""The distortion loss as an auxiliary term in a GCN on Cora, as in docs/gnns.md.

The term's weight and the epoch are chosen on validation nodes.
"""

import statistics
import warnings
from pathlib import Path
from shutil import copyfile, copytree
from tempfile import TemporaryDirectory

import torch
import torch.nn.functional as F
from common import arguments, heading, row, spread
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCNConv

from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, GaussianMixtureHead
from pyg_gmembed.transforms import AddDistancePairs


def accuracies(data, weight, calibrated, seed, epochs):
    """The best validation accuracy, and the test accuracy at that epoch."""
    torch.manual_seed(seed)
    first = GCNConv(data.num_features, 64, cached=True)
    last = GCNConv(64, int(data.y.max()) + 1, cached=True)
    head = GaussianMixtureHead(64)
    decoder = DistanceDecoder(head.space)
    modules = torch.nn.ModuleList([first, last, head, decoder])
    optimizer = torch.optim.Adam(modules.parameters(), lr=0.01, weight_decay=5e-4)
    add_pairs = AddDistancePairs(2048, GraphDistances(data))
    history = []
    for _ in range(epochs):
        hidden = first(data.x, data.edge_index).relu()
        with torch.no_grad():
            right = (last(hidden, data.edge_index).argmax(1) == data.y).float()
        history.append((float(right[data.val_mask].mean()), float(right[data.test_mask].mean())))

        logits = last(F.dropout(hidden), data.edge_index)
        loss = F.cross_entropy(logits[data.train_mask], data.y[data.train_mask])
        if weight:
            batch = add_pairs(data)
            estimate = decoder(head(hidden), batch if calibrated else batch.pair_index)
            loss = loss + weight * DistortionLoss()(estimate, batch.pair_dist)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return max(history, key=lambda scores: scores[0])


if __name__ == "__main__":
    args = arguments(__doc__, seeds=5, epochs=100, weights=[0.3, 1.0, 3.0])
    warnings.filterwarnings("ignore", ".*is not calibrated")
    raw = next(Path(args.data).rglob("ind.cora.x")).parent
    with TemporaryDirectory() as root:  # PyG writes beside the raw files
        copytree(raw, f"{root}/Cora/raw", copy_function=copyfile)
        cora = Planetoid(root, "Cora")[0]
    cora.x = cora.x.to_sparse_csr()
    cora.n_id = torch.arange(cora.num_nodes)

    heading("Weight", "Decoder", "Validation", "Test")
    settings = [(0, True)] + [(w, c) for c in (True, False) for w in args.weights]
    for weight, calibrated in settings:
        runs = [accuracies(cora, weight, calibrated, s, args.epochs) for s in range(args.seeds)]
        validation, test = zip(*runs, strict=True)
        state = "none" if not weight else "calibrated" if calibrated else "not calibrated"
        row(weight, state, f"{statistics.fmean(validation):.3f}", spread(test, 3))
