"""Finding hidden links: `recommend` and `pair_features` beside their peers.

The folder has what labelled.py reads, links/USAir.mat and so on, and bitcoin-otc.
"""

from pathlib import Path

import numpy as np
import peers
import torch
from common import arguments, print_tables, timed
from labelled import load
from scipy.io import loadmat
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from torch_geometric.data import Data
from torch_geometric.metrics import LinkPredMRR, LinkPredRecall
from torch_geometric.utils import to_undirected

import pyg_gmembed as gm

K = 20
GRAPHS = ["Cora", "lastfm", "Yeast", "Power", "USAir", "ppi"]


def whole_graph(folder, name):
    if name in ("Cora", "lastfm", "ppi"):
        return load(folder, name)
    matrix = loadmat(Path(folder, "links", f"{name}.mat"))["net"]
    return Data(
        edge_index=torch.tensor(np.stack(matrix.nonzero())).long(), num_nodes=matrix.shape[0]
    )


def hide_a_tenth(data, seed):
    """The graph without those edges, and both ways those of them whose ends keep an edge."""
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    edges = edges[:, np.random.default_rng(seed).permutation(edges.size(1))]
    hidden, kept = (to_undirected(part) for part in edges.tensor_split([edges.size(1) // 10], 1))
    hidden = hidden[:, torch.isin(hidden, kept).all(0)]
    return Data(x=data.x, edge_index=kept, num_nodes=data.num_nodes), hidden


def best_strangers(scores, sources, known):
    scores = np.array(scores, np.float64)
    scores[peers.adjacency(known)[sources.numpy()].nonzero()] = -np.inf
    scores[np.arange(len(sources)), sources] = -np.inf
    return torch.from_numpy(scores).topk(K).indices


def pagerank(data, sources, restart=0.15):
    walk = normalize(peers.adjacency(data), "l1").T.tocsr()
    mass = start = np.eye(data.num_nodes, dtype=np.float32)[:, sources]
    for _ in range(30):
        mass = (1 - restart) * (walk @ mass) + restart * start
    return mass.T


def cosines(x, sources):
    x = normalize(np.asarray(x))
    return x[sources] @ x.T


def scored(metric, found, sources, links):
    """PyG's metrics want each link's source as its row in ``found``."""
    metric.update(
        found, torch.stack([torch.searchsorted(sources, links[0].contiguous()), links[1]])
    )
    return float(metric.compute())


def hidden_edges(args):
    for name in GRAPHS:
        whole = whole_graph(args.data, name)
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            known, hidden = hide_a_tenth(whole, seed)
            sources = hidden[0].unique()
            result = gm.pretrain(known, attributes=False, seed=seed)
            scores = {
                "ProNE's cosine": cosines(peers.prone(known, seed), sources),
                "Our features' cosine": cosines(result.features(), sources),
                "Personalised PageRank": pagerank(known, sources),
            }
            found = {label: best_strangers(own, sources, known) for label, own in scores.items()}
            seconds, (_, found["`recommend`"]) = timed(lambda: result.recommend(sources, K))  # noqa: B023
            if known.x is not None:
                found["With attributes"] = gm.pretrain(known, seed=seed).recommend(sources, K)[1]
            for label, own in found.items():
                yield "Recall at 20", label, name, scored(LinkPredRecall(K), own, sources, hidden)
            yield "Seconds", "The first `recommend`", name, seconds


def ratings(rows, count):
    ends, weight = torch.tensor(rows[:, :2].T).long(), torch.tensor(rows[:, 2])
    return Data(edge_index=ends, edge_weight=weight, num_nodes=count, directed=True)


def against_others(links, count, rng):
    """``[2, P, 101]``: each link, and then 100 pairs from its source to random nodes."""
    targets = np.hstack([links[1, :, None], rng.integers(count, size=(links.size(1), 100))])
    return torch.stack([links[0, :, None].expand(-1, 101), torch.from_numpy(targets)])


def reciprocal_rank(scores):
    """Of each row's first, with ties counted as half."""
    ahead = (scores[:, 1:] > scores[:, :1]).sum(1) + (scores[:, 1:] == scores[:, :1]).sum(1) / 2
    return float((1 / (1 + ahead)).mean())


def by_time(args):
    """Who rates whom next on bitcoin-otc, among the users who were there by then."""
    rows = np.loadtxt(next(Path(args.data, "bitcoin-otc").glob("*.csv")), delimiter=",", skiprows=1)
    rows = rows[rows[:, 3].argsort(kind="stable")]

    def stage(start, stop):
        """The graph of the earlier ratings, and the later ones between its users."""
        earlier, later = (
            rows[: int(start * len(rows))],
            rows[int(start * len(rows)) : int(stop * len(rows))],
        )
        users = np.unique(earlier[:, :2])
        later = later[np.isin(later[:, :2], users).all(1)]
        earlier, later = (
            np.c_[np.searchsorted(users, r[:, :2]), r[:, 2]] for r in (earlier, later)
        )
        return ratings(earlier, len(users)), ratings(later, len(users)).edge_index

    for seed in range(args.seeds):
        rng = np.random.default_rng(seed)
        columns = []
        for known, links in (stage(0.7, 0.85), stage(0.85, 1.0)):
            result = gm.pretrain(known, seed=seed)
            pairs = against_others(links, known.num_nodes, rng)
            columns.append(result.pair_features(pairs.flatten(1)).numpy())
        is_link = np.arange(len(columns[0])) % 101 == 0
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
        learned = model.fit(columns[0], is_link).decision_function(columns[1]).reshape(-1, 101)

        sources = links[0].unique()
        degree = known.edge_index[1].bincount(minlength=known.num_nodes).numpy()
        popular = best_strangers(np.tile(degree, (len(sources), 1)), sources, known)
        methods = {
            "The target's degree": (popular, degree[pairs[1]]),
            "`recommend`, and `pair_features`": (result.recommend(sources, K)[1], learned),
        }
        for label, (found, scores) in methods.items():
            for column, metric in {
                "Recall at 20": LinkPredRecall,
                "MRR at 20": LinkPredMRR,
            }.items():
                yield "bitcoin-otc", label, column, scored(metric(K), found, sources, links)
            yield "bitcoin-otc", label, "MRR against 100 others", reciprocal_rank(scores)


if __name__ == "__main__":
    sections = {"hidden": hidden_edges, "time": by_time}
    args = arguments(__doc__, sections, seeds=3, first_seed=0)
    for name in args.only:
        print_tables(sections[name](args))
