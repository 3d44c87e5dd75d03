"""Pretraining against gensim's DeepWalk. docs/figures.md has the protocol.

The folder has Planetoid, Airports and TU as PyG lays them out, lastfm/edges.csv with target.csv,
and links/USAir.mat and so on.
"""

import resource
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from common import arguments, heading, row, spread
from gensim.models import Word2Vec
from scipy.io import loadmat
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import AddRandomWalkPE

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.mixture import quantile_features
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.transforms import AddLandmarkDistances

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import graph_classification as graph_task
import graph_transformer as transformer_task
import node_classification as node_task

SPACES = {"Our recipe, Euclidean": Normed(62), "`pretrain`": None}
CANDIDATES = {
    "`Mixture(3, dim=10)`": Mixture(3, 10),
    "`Mixture(9, dim=3)`": Mixture(9, 3),
    "`Mixture(21)`": Mixture(21),
    "`Mixture(5)`": Mixture(5),
    "`Mixture(3, dim=21)`": Mixture(3, 21),
    '`Mixture(8, dim=4, order=1, weights="uniform")`': Mixture(8, 4, 1, "uniform"),
    "`Normed(62)`": Normed(62),
}
LABELLED = ("Cora", "LastFM", "Airports")
VALIDATION = 0.3  # of the largest component's nodes, on which the recipe was chosen


def cpu_timed(function, *args):
    start = time.process_time()
    result = function(*args)
    return time.process_time() - start, result


def adjacency(edges, num_nodes):
    ends = np.hstack([edges, edges[::-1]])
    ends = ends[:, ends[0] != ends[1]]
    return csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (num_nodes, num_nodes))


def as_data(matrix):
    return Data(edge_index=torch.tensor(np.stack(matrix.nonzero())), num_nodes=matrix.shape[0])


def in_largest(matrix):
    component = connected_components(matrix)[1]
    return component == np.bincount(component).argmax()


def deepwalk(matrix, seed):
    """128 columns from 10 walks of 80 nodes, a window of 10 and one epoch. Lone nodes get 0."""
    rng, degree = np.random.default_rng(seed), np.diff(matrix.indptr)
    nodes = np.flatnonzero(degree)
    walks = [np.concatenate([rng.permutation(nodes) for _ in range(10)])]
    for _ in range(79):
        walks.append(matrix.indices[matrix.indptr[walks[-1]] + rng.integers(degree[walks[-1]])])
    sentences = np.stack(walks, 1).tolist()
    settings = {"vector_size": 128, "window": 10, "epochs": 1, "min_count": 0, "seed": seed}
    vectors = Word2Vec(sentences, sg=1, workers=torch.get_num_threads(), **settings).wv
    x = np.zeros((len(degree), 128), np.float32)
    x[vectors.index_to_key] = vectors.vectors
    return x


def with_means(matrix, x):
    """The sum of neighbourhood means that `Embedding.features` takes."""
    total = mean = x - x.mean(0)
    for _ in range(8):
        mean = matrix @ mean / np.diff(matrix.indptr).clip(1)[:, None]
        total = total + mean
    return total


def whitened(data, x):
    """The rest of that read-out."""
    return gm.Embedding.from_points(torch.tensor(x).float(), data).features().numpy()


def our_features(data, space, seed):
    return gm.pretrain(data, space, seed=seed).features().numpy()


def our_pair_features(matrix, space, seed, pairs):
    return gm.pretrain(as_data(matrix), space, seed=seed).pair_features(pairs).numpy()


def labelled_graph(root, name):
    if name == "LastFM":
        edges, labels = (
            np.loadtxt(f"{root}/lastfm/{file}.csv", int, delimiter=",", skiprows=1).T
            for file in ("edges", "target")
        )
        return adjacency(edges, labels.shape[1]), labels[1]
    data = node_task.load(name, root)
    return adjacency(data.edge_index.numpy(), data.num_nodes), data.y.numpy()


def split_nodes(y, is_inside, seed):
    """The validation nodes, which no seed changes, and each task's training and test nodes."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_inside))
    validation, rest = np.split(order, [int(VALIDATION * len(order))])
    rng = np.random.default_rng(seed)
    rest = rng.permutation(rest)
    few = np.concatenate([rest[y[rest] == label][:20] for label in np.unique(y)])
    tenth = rest[: len(order) // 10]
    tasks = {"20 a class": (few, rest), "a tenth": (tenth, rest)}
    outside = rng.permutation(np.flatnonzero(~is_inside))
    if len(outside) > 100:
        tasks["other components"] = np.hstack([tenth, outside[: len(outside) // 10]]), outside
    for task, (train, scored) in tasks.items():
        tasks[task] = train, np.setdiff1d(scored, train)
    return validation, tasks


def accuracies(x, y, is_inside, seed):
    """Logistic regression on centred unit rows, with C = 1 and with the best C on validation."""
    x = normalize(x - x[is_inside].mean(0))
    validation, tasks = split_nodes(y, is_inside, seed)
    for task, (train, test) in tasks.items():
        models = [
            LogisticRegression(C=c, max_iter=500).fit(x[train], y[train]) for c in (1, 10, 100)
        ]
        best = max(models, key=lambda model: model.score(x[validation], y[validation]))
        yield "C = 1", task, models[0].score(x[test], y[test])
        yield "C from validation", task, best.score(x[test], y[test])


def candidates(matrix, seed):
    """The features in each space, and other read-outs of the default's points."""
    data = as_data(matrix)
    for label, space in CANDIDATES.items():
        yield label, our_features(data, space, seed)
    points = gm.pretrain(data, seed=seed).embedding.points
    is_inside = in_largest(matrix)
    plain = torch.cat([points.mean, points.std], -1).flatten(1).numpy()
    quantiles = quantile_features(points, 12).numpy()
    for x in (plain, quantiles):
        x[~is_inside] = x[is_inside].mean(0)
    yield "Means and deviations alone", plain
    yield "Those, with neighbourhood means", with_means(matrix, plain)
    yield "Those, whitened instead", whitened(data, plain)
    yield "Quantiles, with both", whitened(data, with_means(matrix, quantiles))


def choice(root, seeds):
    """Only validation nodes are scored, and links on a graph that `links` does not use."""
    for name in ("Cora", "LastFM"):
        matrix, y = labelled_graph(root, name)
        is_inside = in_largest(matrix)
        for seed in seeds:
            validation, tasks = split_nodes(y, is_inside, seed)
            for label, x in candidates(matrix, seed):
                x = normalize(x - x[is_inside].mean(0))
                for task in ("20 a class", "a tenth"):
                    train, _ = tasks[task]
                    model = LogisticRegression(max_iter=500).fit(x[train], y[train])
                    score = model.score(x[validation], y[validation])
                    yield "Validation", label, f"{name}, {task}", score
    whole, _ = labelled_graph(root, "Cora")
    for seed in seeds:
        matrix, pairs, is_edge = hide_edges(whole, seed)
        for label, space in CANDIDATES.items():
            columns = our_pair_features(matrix, space, seed, pairs)
            yield "Validation", label, "Cora's links", auc(columns, is_edge)


def nodes(root, seeds):
    """DeepWalk and the landmarks embed each graph once, and we do for each split."""
    for name in LABELLED:
        matrix, y = labelled_graph(root, name)
        data = as_data(matrix)
        peer_seconds, walked = cpu_timed(deepwalk, matrix, 0)
        yield "CPU time", "DeepWalk", f"{name}, seconds", peer_seconds
        landmarks = AddLandmarkDistances(128, "degree")(data).landmark_dist
        rows = {
            "128 landmark distances": landmarks.numpy(),
            "DeepWalk": walked,
            "DeepWalk with neighbourhood means": with_means(matrix, walked),
            "DeepWalk with means, whitened": whitened(data, with_means(matrix, walked)),
        }
        for seed in seeds:
            for label, space in SPACES.items():
                seconds, rows[label] = cpu_timed(our_features, data, space, seed)
                yield "CPU time", label, f"{name}, seconds", seconds
                yield "CPU time", label, f"{name}, times faster", peer_seconds / seconds
            for label, x in rows.items():
                for table, task, score in accuracies(x, y, in_largest(matrix), seed):
                    yield table, label, f"{name}, {task}", score


def hide_edges(matrix, seed):
    """The graph without a fifth of its edges, and those with as many non-edges, labelled."""
    rng, count = np.random.default_rng(seed), matrix.shape[0]
    edges = rng.permutation(np.stack(triu(matrix).nonzero()), axis=1)
    hidden, kept = np.split(edges, [edges.shape[1] // 5], axis=1)
    others = rng.integers(count, size=(2, edges.shape[1]))
    others = others[:, ~matrix[tuple(others)] & (others[0] != others[1])][:, : hidden.shape[1]]
    pairs = np.hstack([hidden, others])
    return adjacency(kept, count), pairs, np.arange(pairs.shape[1]) < hidden.shape[1]


def compared(x, pairs):
    """The columns that `Embedding.pair_features` takes from vectors."""
    first, second = x[pairs] / np.linalg.norm(x, axis=1).mean()
    cosine = (normalize(first) * normalize(second)).sum(1)
    return np.stack([np.log(np.linalg.norm(first - second, axis=1) + 0.01), cosine], 1)


def auc(columns, is_edge):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(model, columns, is_edge, scoring="roc_auc", cv=folds).mean()


def links(root, seeds):
    for name in ("USAir", "Yeast", "Power", "Router"):
        whole = loadmat(f"{root}/links/{name}.mat")["net"]
        whole = adjacency(np.stack(whole.nonzero()), whole.shape[0])
        for seed in seeds:
            matrix, pairs, is_edge = hide_edges(whole, seed)
            walked = deepwalk(matrix, seed)
            rows = {
                "No embedding": np.empty((len(is_edge), 0)),
                "DeepWalk": compared(walked, pairs),
                "DeepWalk with neighbourhood means": compared(with_means(matrix, walked), pairs),
            }
            ours = {
                label: our_pair_features(matrix, space, seed, pairs)
                for label, space in SPACES.items()
            }
            rows |= {label: columns[:, :3] for label, columns in ours.items()}
            structure = ours["`pretrain`"][:, 3:]  # these columns do not depend on the points
            degrees = structure[:, 2:4]
            inside = in_largest(matrix)[pairs].all(0)
            for label, own in rows.items():
                with_degrees = np.hstack([own, degrees])
                yield "Largest component", label, name, auc(with_degrees[inside], is_edge[inside])
                yield "All pairs", label, name, auc(np.hstack([own, structure]), is_edge)


def graphs(root, seeds):
    for name in ("MUTAG", "ENZYMES"):
        for seed in seeds:
            seed_everything(seed)
            splits = graph_task.load(name, root)
            encoder = gm.pretrain_encoder(splits[0], seed=seed)
            encodings = {
                "GIN": lambda graph: graph,
                "GIN with the random-walk encoding": AddRandomWalkPE(16, attr_name=None),
                "GIN with mixtures": gm.AddMixtureEmbedding(encoder, None, num_quantiles=16),
            }
            scores = {
                label: graph_task.accuracy(
                    graph_task.transformed(splits, add), graph_task.Classifier
                )
                for label, add in encodings.items()
            }
            scores["Transformer"] = graph_task.accuracy(splits, transformer_task.Transformer)
            scores["Transformer with the bias"] = transformer_task.biased_accuracy(splits, encoder)
            scores |= distance_errors(encoder, Batch.from_data_list([*splits[1], *splits[2]]))
            yield from (("Graphs", label, name, score) for label, score in scores.items())


@torch.no_grad()
def distance_errors(encoder, batch):
    """Over all pairs of graphs that pretraining did not see."""
    true = GraphDistances(batch).between(torch.arange(batch.num_nodes))
    pairs = ((true > 0) & true.isfinite()).triu().nonzero().T
    true = true[pairs[0], pairs[1]]
    points = encoder(encoder.add_landmarks(batch).landmark_dist, batch.batch)
    return {
        "The encoder's error": float((encoder.decoder(points, pairs) / true - 1).abs().mean()),
        "The best constant's": min(float((c / true - 1).abs().mean()) for c in true.unique()),
    }


def large(root, seeds, count=1_000_000, classes=20):
    """Five edges a node, of which four stay in its class. It runs first, for the peak's sake."""
    rng = np.random.default_rng(0)
    tails = rng.integers(count, size=5 * count)
    heads = (count * rng.random(len(tails)) ** 2).astype(np.int64)  # low numbers are hubs
    heads[count:] += tails[count:] % classes - heads[count:] % classes
    data = as_data(adjacency(np.stack([tails, heads]), count))
    del tails, heads
    seconds, x = cpu_timed(our_features, data, None, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    train, test = np.split(rng.choice(count, 20_000, replace=False), [2000])
    model = LogisticRegression(max_iter=500).fit(normalize(x[train]), train % classes)
    accuracy = model.score(normalize(x[test]), test % classes)
    for column, value in {"CPU seconds": seconds, "Peak GB": peak, "Accuracy": accuracy}.items():
        yield "A million nodes", "`pretrain`", column, value


if __name__ == "__main__":
    sections = {"large": large, "choice": choice, "nodes": nodes, "links": links, "graphs": graphs}
    args = arguments(__doc__, sections, seeds=5)
    with tempfile.TemporaryDirectory() as root:  # PyG writes beside the raw files
        for folder in ("Planetoid", "Airports", "TU", "lastfm", "links"):
            source = Path(args.data) / folder
            shutil.copytree(source, f"{root}/{folder}", copy_function=shutil.copyfile)
        for space in SPACES.values():  # compiles
            our_features(node_task.load("Karate", root), space, 0)
        for section in args.only:
            tables = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
            for title, label, column, value in sections[section](root, range(args.seeds)):
                tables[title][label][column].append(value)
            for title, table in tables.items():
                columns = list({column: None for cells in table.values() for column in cells})
                heading(title, *columns)
                for label, cells in table.items():
                    row(label, *(spread(cells[c], 3) if cells[c] else "" for c in columns))
