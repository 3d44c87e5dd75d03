"""One small GINE with each encoding, on three sets of graphs. docs/figures.md has the protocol.

The folder has zinc12k, peptides-func and TU. RDKit reads the molecules.
"""

import ast
import copy
import shutil
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import torch.nn.functional as F
from common import arguments, best_time, print_tables
from rdkit import Chem
from sklearn.metrics import average_precision_score
from torch import nn
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import GINEConv, GPSConv, global_add_pool, global_mean_pool
from torch_geometric.transforms import AddLaplacianEigenvectorPE, AddRandomWalkPE

import pyg_gmembed as gm
from pyg_gmembed.nn import DistanceBias, ShortestPathBias
from pyg_gmembed.transforms import AddDistanceProfile, AddLandmarkCoordinates, AddLandmarkDistances

WIDTH, HEADS = 64, 4
BOND_TYPES = 8


def molecules(smiles, targets):
    """An atom's type is its element, charge and number of hydrogens."""
    types, graphs = {}, []
    for text, y in zip(smiles, targets, strict=True):
        molecule = Chem.MolFromSmiles(text)
        kinds = [
            (a.GetSymbol(), a.GetFormalCharge(), a.GetTotalNumHs()) for a in molecule.GetAtoms()
        ]
        x = torch.tensor([types.setdefault(kind, len(types)) for kind in kinds])
        bonds = [
            (b.GetBeginAtomIdx(), b.GetEndAtomIdx(), int(2 * b.GetBondTypeAsDouble()))
            for b in molecule.GetBonds()
        ]
        bonds = torch.tensor(bonds).T
        bonds = torch.cat([bonds, bonds[[1, 0, 2]]], 1)
        graphs.append(Data(x, bonds[:2], bonds[2], torch.tensor([y])))
    return graphs


def zinc(folder):
    table = pd.read_csv(folder / "zinc12k/smiles_score.csv")
    graphs = molecules(table.SMILES, table[["score"]].values.tolist())
    rows = pd.read_csv(folder / "zinc12k/indexes_train_val_test.csv")
    return [[graphs[int(k)] for k in rows[part].dropna()] for part in ("train", "val", "test")]


def peptides(folder):
    """A fixed sample, as each graph has six times the nodes of one of ZINC's."""
    table = pd.read_csv(next((folder / "peptides-func").glob("*.gz"))).sample(4000, random_state=0)
    graphs = molecules(table.smiles, [[*map(float, ast.literal_eval(y))] for y in table.labels])
    return graphs[:2400], graphs[2400:2800], graphs[2800:]


def enzymes(folder):
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside the raw files
        shutil.copytree(folder / "TU", f"{root}/TU", copy_function=shutil.copyfile)
        given = TUDataset(f"{root}/TU", "ENZYMES")
    order = torch.randperm(len(given), generator=torch.Generator().manual_seed(0))
    graphs = [Data(g.x.argmax(1), g.edge_index, g.edge_index[0] * 0, g.y) for g in given[order]]
    return graphs[:400], graphs[400:480], graphs[480:]


def mean_precision(out, y):
    has_positives = y.any(0)
    return average_precision_score(y[:, has_positives], out[:, has_positives])


# The graphs, outputs, pooling, batch size, epochs and loss, and a score to maximise
TASKS = {
    "zinc": (zinc, 1, global_add_pool, 128, 25, F.l1_loss, lambda out, y: -F.l1_loss(out, y)),
    "peptides": (
        peptides,
        10,
        global_mean_pool,
        32,
        10,
        F.binary_cross_entropy_with_logits,
        mean_precision,
    ),
    "enzymes": (
        enzymes,
        6,
        global_mean_pool,
        32,
        40,
        F.cross_entropy,
        lambda out, y: (out.argmax(1) == y).float().mean(),
    ),
}


class Network(nn.Module):
    def __init__(self, num_columns, num_outputs, pool):
        super().__init__()
        self.atom = nn.Embedding(64, WIDTH)
        self.encoding = nn.Sequential(nn.BatchNorm1d(num_columns), nn.Linear(num_columns, WIDTH))
        self.bonds = nn.ModuleList(nn.Embedding(BOND_TYPES, WIDTH) for _ in range(4))
        self.convs = nn.ModuleList(GINEConv(mlp(WIDTH)) for _ in range(4))
        self.norms = nn.ModuleList(nn.BatchNorm1d(WIDTH) for _ in range(4))
        self.pool, self.output = pool, mlp(num_outputs)

    def forward(self, batch):
        x = self.atom(batch.x) + self.encoding(batch.pe)
        for bond, conv, norm in zip(self.bonds, self.convs, self.norms, strict=True):
            x = x + norm(conv(x, batch.edge_index, bond(batch.edge_attr))).relu()
        return self.output(self.pool(x, batch.batch))


class Transformer(nn.Module):
    """As Graphormer, without bonds: it knows of the edges only by degrees and by its bias."""

    def __init__(self, bias, points_of):
        super().__init__()
        self.atom, self.degree = nn.Embedding(64, WIDTH), nn.Embedding(8, WIDTH)
        self.layers = nn.ModuleList(GPSConv(WIDTH, None, HEADS) for _ in range(3))
        self.bias, self.points_of, self.output = bias, points_of, mlp(1)

    def forward(self, batch):
        x = self.atom(batch.x) + self.degree(batch.edge_index[0].bincount(minlength=len(batch.x)))
        with (
            self.bias.applied(self.layers, *self.points_of(batch), batch)
            if self.bias
            else nullcontext()
        ):
            for layer in self.layers:
                x = layer(x, batch.edge_index, batch.batch)
        return self.output(global_add_pool(x, batch.batch))


def mlp(num_outputs):
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, num_outputs))


def laplacian(data, k=6):
    """Padded for the few graphs that have too few nodes."""
    own = min(k, data.num_nodes - 2)
    pe = AddLaplacianEigenvectorPE(own, "pe", is_undirected=True)(data).pe if own > 0 else None
    return F.pad(torch.empty(data.num_nodes, 0) if pe is None else pe, (0, k - max(own, 0)))


def encoded(splits, label, seed):
    """Graphs with the encoding in ``pe``."""
    one_by_one = {
        "None": lambda data: torch.zeros(data.num_nodes, 1),
        "Laplacian": laplacian,
        "Random walks": lambda data: AddRandomWalkPE(20, "pe")(data).pe,
    }
    if label in one_by_one:
        return [
            [copy.copy(g).update({"pe": one_by_one[label](g)}) for g in part] for part in splits
        ]
    if label == "Profile":
        transform = AddDistanceProfile(attr_name="pe")
    else:
        num_hops = 8 if label == "Encoder" else 0
        encoder = gm.pretrain_encoder(splits[0], num_hops=num_hops, seed=seed)
        transform = gm.AddMixtureEmbedding(encoder, "pe")
    return [
        [g for batch in batches(part, 128) for g in transform(batch).to_data_list()]
        for part in splits
    ]


def batches(graphs, size):
    return [Batch.from_data_list(graphs[k : k + size]) for k in range(0, len(graphs), size)]


def trained_scores(splits, task, label, model=None):
    """On validation and test graphs, at the epoch with the best of the first."""
    _, num_outputs, pool, size, epochs, loss, score = task
    train = batches([splits[0][k] for k in torch.randperm(len(splits[0]))], size)
    held_out = [batches(part, 256) for part in splits[1:]]
    model = model or Network(train[0].pe.size(1), num_outputs, pool)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, epochs * len(train))
    history = []
    for epoch in range(epochs):
        for k in torch.randperm(len(train)):
            batch = copy.copy(train[k])
            if label == "Laplacian":  # as an eigenvector's sign is arbitrary
                batch.pe = batch.pe * torch.randn(batch.num_graphs, 6).sign()[batch.batch]
            optimizer.zero_grad()
            loss(model.train()(batch), batch.y).backward()
            optimizer.step()
            schedule.step()
        if epoch >= 0.7 * epochs:
            with torch.no_grad():
                parts = [
                    zip(*[(model.eval()(b), b.y) for b in part], strict=True) for part in held_out
                ]
                history.append([float(score(*map(torch.cat, part))) for part in parts])
    return max(history, key=lambda scores: scores[0])


def accuracy(name, args):
    splits = TASKS[name][0](Path(args.data))
    for label in args.encodings:
        graphs = None
        for seed in range(args.seeds):
            seed_everything(seed)
            graphs = graphs or encoded(splits, label, seed)  # an encoder is pretrained once
            scores = trained_scores(graphs, TASKS[name], label)
            for column, value in zip(("Validation", "Test"), scores, strict=True):
                yield name, label, column, abs(value)


def biases(args):
    splits = zinc(Path(args.data))
    encoder = gm.pretrain_encoder(splits[0], seed=0)

    def with_points(batch):
        with torch.no_grad():
            z = encoder(encoder.add_landmarks(batch).landmark_dist, batch.batch)
        parts = (part.split(batch.ptr.diff().tolist()) for part in (z.weight, z.mean, z.std))
        return [
            g.update({"w": w, "m": m, "s": s})
            for g, w, m, s in zip(batch.to_data_list(), *parts, strict=True)
        ]

    splits = [[g for batch in batches(part, 128) for g in with_points(batch)] for part in splits]
    models = {
        "None": lambda: Transformer(None, None),
        "`DistanceBias`": lambda: Transformer(
            DistanceBias(encoder.space, HEADS), lambda b: [gm.GaussianMixture(b.w, b.m, b.s)]
        ),
        "`ShortestPathBias`": lambda: Transformer(ShortestPathBias(HEADS), lambda b: []),
    }
    task = (*TASKS["zinc"][:4], 12, *TASKS["zinc"][5:])
    for seed in range(args.seeds):
        for label, model in models.items():
            seed_everything(seed)
            scores = trained_scores(splits, task, label, model())
            for column, value in zip(("Validation", "Test"), scores, strict=True):
                yield "Bias", label, column, abs(value)


def speed(args):
    graphs = zinc(Path(args.data))[1]
    batch = Batch.from_data_list(graphs)
    walks = AddRandomWalkPE(20)
    peer = best_time(lambda: list(map(walks, graphs)), 3)
    for transform in (AddDistanceProfile(), AddLandmarkDistances(16)):
        label = type(transform).__name__
        own = best_time(lambda: list(map(transform, graphs)), 3)  # noqa: B023
        yield "Times as fast", label, "Graph by graph", peer / own
        yield "Times as fast", label, "One batch", peer / best_time(partial(transform, batch), 3)
        on_batch = best_time(partial(walks, batch), 3) / best_time(partial(transform, batch), 3)
        yield "Times as fast", label, "Both on one batch", on_batch


def labelled(data, name):
    """Up to numbering: the edges, each with its bond and its two ends' atoms and rows."""
    rows = torch.cat([data.x[:, None], data[name]], 1)
    edges = torch.cat([*rows[data.edge_index], data.edge_attr[:, None]], 1).double()
    return (edges @ torch.arange(1.0, 1 + edges.size(1)).double().sin()).sort().values


def renumbering(args):
    train, graphs, _ = zinc(Path(args.data))
    transforms = {
        "AddLandmarkDistances": AddLandmarkDistances(16, attr_name="pe"),
        'With ties="index"': AddLandmarkDistances(16, attr_name="pe", ties="index"),
        "AddLandmarkCoordinates": AddLandmarkCoordinates(attr_name="pe"),
        "A pretrained encoder": gm.AddMixtureEmbedding(gm.pretrain_encoder(train, steps=100), "pe"),
    }
    for label, transform in transforms.items():
        for data in graphs:
            renumbered = data.subgraph(torch.randperm(data.num_nodes))
            first, second = (labelled(transform(own), "pe") for own in (data, renumbered))
            yield "Renumbering", label, "Share unchanged", torch.allclose(first, second, atol=1e-3)


if __name__ == "__main__":
    sections = {name: partial(accuracy, name) for name in TASKS}
    sections |= {"biases": biases, "speed": speed, "renumbering": renumbering}
    labels = ["None", "Laplacian", "Random walks", "Profile", "Encoder", "Its mixtures alone"]
    args = arguments(__doc__, sections, seeds=3, encodings=labels)
    for name in args.only:
        print_tables(sections[name](args))
