"""Whether pretraining helps: each task's example, with one encoding after another.

Node2Vec needs pyg-lib, and runs with three seeds. Without pyg-lib its row is left out.
"""

import shutil
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import torch
from common import arguments, heading, row, spread, timed
from sklearn.linear_model import LogisticRegression
from torch_geometric import seed_everything, typing
from torch_geometric.data import Batch, Data
from torch_geometric.nn import Node2Vec
from torch_geometric.transforms import AddRandomWalkPE
from torch_geometric.utils import get_laplacian, to_dense_adj, to_undirected

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.transforms import AddLandmarkDistances

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import graph_classification as graph_task
import link_prediction as link_task
import node_classification as node_task


def laplacian(data, count):
    """The lowest eigenvectors that do not merely mark a component. Zeros pad a small graph."""
    index, weight = get_laplacian(data.edge_index, normalization="sym", num_nodes=data.num_nodes)
    values, vectors = torch.linalg.eigh(to_dense_adj(index, edge_attr=weight.double())[0])
    vectors = vectors[:, values > 1e-6][:, :count].float()
    return torch.nn.functional.pad(vectors, (0, count - vectors.size(1)))


def node2vec(data):
    """PyG's example, with the faster dense Adam, until five epochs lower the loss by under 1%."""
    model = Node2Vec(data.edge_index, 128, 20, 10, 10, num_nodes=data.num_nodes)
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
    while len(losses) < 6 or losses[-1] < 0.99 * losses[-6]:
        losses.append(0.0)
        for walks in model.loader(batch_size=128, shuffle=True):
            optimizer.zero_grad()
            (loss := model.loss(*walks)).backward()
            optimizer.step()
            losses[-1] += loss.item()
    return model().detach()


def encodings(count, seed):
    found = {
        "none": lambda data: None,
        "Laplacian": lambda data: laplacian(data, count),
        "random walk": lambda data: AddRandomWalkPE(16)(data).random_walk_pe,
        "landmarks": lambda data: AddLandmarkDistances(count, "degree")(data).landmark_dist,
    }
    if count == 128:
        found["mixtures"] = lambda data: node_task.mixture_features(data, seed=seed)
        found |= {"Node2Vec": node2vec} if seed < 3 and typing.WITH_PYG_LIB else {}
    return found


def logistic(data, encoding):
    """The test accuracy with the penalty and the scaling that do best on validation nodes."""
    x, trials = node_task.with_encoding(Data(num_nodes=data.num_nodes), encoding), []
    for scaled in (x, torch.nn.functional.normalize(x[:, 1:]) if x.size(1) > 1 else x):
        for penalty in (0.1, 1, 10, 100, 1000):
            model = LogisticRegression(C=penalty, max_iter=500)
            model.fit(scaled[data.train_mask], data.y[data.train_mask])
            trials.append(
                [model.score(scaled[m], data.y[m]) for m in (data.val_mask, data.test_mask)]
            )
    return max(trials, key=lambda scores: scores[0])[1]


def nodes(root, seed):
    node_task.mixture_features(node_task.load("Karate", root), steps=5)  # compiles
    for name in ("Cora", "Airports"):
        data = node_task.load(name, root)
        data.edge_index = to_undirected(data.edge_index)
        for label, encode in encodings(128, seed).items():
            seconds, encoding = timed(lambda: encode(data))  # noqa: B023
            yield label, f"{name}, structure alone", logistic(data, encoding)
            if name == "Cora":
                x = node_task.with_encoding(data, encoding)
                yield label, "Cora with words", node_task.accuracy(data, x)
                yield label, "Seconds on Cora", seconds


def links(root, seed):
    splits = link_task.split(node_task.load("Cora", root))
    for label, encode in encodings(128, seed).items():
        yield label, "Cora links, AUC", link_task.auc(splits, link_task.features(splits[0], encode))


def graphs(root, seed):
    for name in ("MUTAG", "ENZYMES"):
        splits = graph_task.load(name, root)
        seconds, (encoder, decoder) = timed(lambda: graph_task.pretrain(splits[0]))  # noqa: B023
        frozen = gm.AddMixtureEmbedding(encoder, num_quantiles=16)
        rows = encodings(16, seed) | {"mixtures": lambda data, f=frozen: f(data).mixture_pe}
        for label, encode in rows.items():
            took, extended = timed(lambda: [[appended(g, encode) for g in s] for s in splits])  # noqa: B023
            yield label, name, graph_task.accuracy(extended)
            yield label, f"Seconds on {name}", took + seconds * (label == "mixtures")
        yield "mixtures, fine-tuned", name, graph_task.accuracy(splits, encoder)
        for label, value in unseen_distances(encoder, decoder, splits).items():
            yield label, f"{name}, distances", value


def appended(graph, encode):
    encoding = encode(graph.clone())
    if encoding is None:
        return graph
    return graph.clone().update({"x": torch.cat([graph.x, encoding], 1)})


@torch.no_grad()
def unseen_distances(encoder, decoder, splits):
    """Errors over all pairs of the graphs that pretraining did not see, and after renumbering."""
    batch = Batch.from_data_list([*splits[1], *splits[2]])
    true = GraphDistances(batch).between(torch.arange(batch.num_nodes))
    pairs = ((true > 0) & true.isfinite()).triu().nonzero().T
    true = true[pairs[0], pairs[1]]
    place = (batch.batch + torch.rand(batch.num_nodes).double()).argsort().argsort()
    renumbered = Data(edge_index=place[batch.edge_index], num_nodes=batch.num_nodes)
    estimate = decoder(encoder(batch.landmark_dist, batch.batch), pairs)
    again = decoder(
        encoder(graph_task.add_landmarks(renumbered).landmark_dist, batch.batch), place[pairs]
    )
    return {
        "encoder's error": float((estimate / true - 1).abs().mean()),
        "best constant's": min(float((c / true - 1).abs().mean()) for c in true.unique()),
        "change on renumbering": float(((again - estimate) / true).abs().mean()),
    }


if __name__ == "__main__":
    sections = {"nodes": nodes, "links": links, "graphs": graphs}
    args = arguments(__doc__, sections, seeds=5)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside the raw files
        for folder in ("Planetoid", "Airports", "TU"):
            shutil.copytree(
                Path(args.data) / folder, f"{root}/{folder}", copy_function=shutil.copyfile
            )
        for section in args.only:
            table = defaultdict(lambda: defaultdict(list))
            for seed in range(args.seeds):
                seed_everything(seed)
                for label, column, value in sections[section](root, seed):
                    table[label][column].append(value)
            columns = list({column: None for cells in table.values() for column in cells})
            heading("Encoding", *columns)
            for label, cells in table.items():
                row(label, *(spread(cells[c], 3) if cells[c] else "" for c in columns))
