"""Small graphs and mixtures, and oracles that share no code with the package."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import torch
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from torch_geometric.data import Data

from pyg_gmembed import Embedding, GaussianMixture
from pyg_gmembed.embedding.calibration import calibrated_rule
from pyg_gmembed.training import Training

RELEASED = Path(__file__).parent / "storage" / "released"


def graph(edges, num_nodes=None, lengths=None):
    index = torch.tensor(list(edges), dtype=torch.long).view(-1, 2).T.contiguous()
    data = Data(
        edge_index=index, num_nodes=int(index.max()) + 1 if num_nodes is None else num_nodes
    )
    if lengths is not None:
        data.edge_length = torch.as_tensor(lengths, dtype=torch.float64)
    return data


def path(n):
    return graph([(k, k + 1) for k in range(n - 1)], n)


def cycle(n):
    return graph([(k, (k + 1) % n) for k in range(n)])


def grid(rows, columns, both_ways=False):
    lattice = nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, columns))
    return graph((lattice.to_directed() if both_ways else lattice).edges)


def random_graph(seed, n=60, m=90, lengths=False):
    """It may have loops, repeats and several components."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(n, size=(m, 2)).tolist()
    edges = [sorted(edge) if edge[::-1] in edges else edge for edge in edges]  # or it is directed
    return graph(edges, n, rng.random(m) * 3 if lengths else None)


def one_way_town(side):
    """A grid whose inner streets run one way by turns, inside a two-way ring road."""
    rng, edges = np.random.default_rng(0), []
    for nodes in (np.arange(side**2).reshape(side, side), np.arange(side**2).reshape(side, side).T):
        for k, street in enumerate(nodes.tolist()):
            ways = (1, -1) if k in (0, side - 1) else ((-1) ** k,)
            edges += [edge for way in ways for edge in pairwise(street[::way])]
    return graph(edges, lengths=rng.uniform(1, 3, len(edges)))


def true_distances(data, directed=False):
    dense = np.full((data.num_nodes, data.num_nodes), np.inf)
    lengths = data.edge_length.numpy() if "edge_length" in data else 1
    np.minimum.at(dense, tuple(data.edge_index.numpy()), lengths)
    return torch.from_numpy(shortest_path(csgraph_from_dense(dense, np.inf), "D", directed))


def directed_truth(data, directed=True):
    """With a search of its own for each zone, from which alone that zone's arcs may be taken."""
    arcs = data.edge_index if directed else torch.cat([data.edge_index, data.edge_index.flip(0)], 1)
    lengths = data.get("edge_length", torch.ones(data.num_edges)).repeat(1 if directed else 2)
    is_zone = data.get("is_zone", torch.zeros(data.num_nodes, dtype=torch.bool))

    def search(kept):
        return true_distances(graph(arcs[:, kept].T.tolist(), len(is_zone), lengths[kept]), True)

    true = search(~is_zone[arcs[0]])
    for zone in is_zone.nonzero().view(-1):
        true[zone] = search(~is_zone[arcs[0]] | (arcs[0] == zone))[zone]
    return true


def all_pairs(n):
    return torch.cartesian_prod(torch.arange(n), torch.arange(n)).T


def mixtures(seed, shape, k, dim=None, full=False, dtype=torch.float64):
    rng = np.random.default_rng(seed)
    event = (*shape, k) if dim is None else (*shape, k, dim)
    weight, mean = rng.dirichlet(np.ones(k), shape), rng.normal(size=event)
    if full:
        return GaussianMixture(weight, mean, scale=rng.normal(size=(*event, dim))).to(dtype)
    return GaussianMixture(weight, mean, rng.uniform(0.1, 2, event)).to(dtype)


def pot_mw2_squared(p, q):
    import ot

    (m1, c1, w1), (m2, c2, w2) = p.to_pot(), q.to_pot()
    return float(ot.gmm.gmm_ot_loss(m1, m2, c1, c2, w1, w2))


def run_python(code, **options):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def edges_of(named):
    """Each edge of a named graph once, with its length."""
    data, names = named
    lengths = data.edge_length.tolist() if "edge_length" in data else [1] * data.num_edges
    ends = (tuple(sorted(names[k] for k in edge)) for edge in data.edge_index.T.tolist())
    return dict(zip(ends, lengths, strict=True))


def without_arcs(embedding):
    """As a matrix gives one, or a file of an earlier release."""
    state = replace(embedding.state, exact=None)
    return Embedding(replace(state, rule=calibrated_rule(state, embedding.state.exact)))


def mean_error(estimate, true):
    """Over the pairs at a positive, finite distance."""
    return float((estimate / true - 1)[(true > 0) & true.isfinite()].abs().mean())


class Seen:
    """A loss that notes which pairs it meets, on a graph from `with_telling_lengths`."""

    def __init__(self, data):
        true = true_distances(data).float()
        self._pairs = torch.triu_indices(data.num_nodes, data.num_nodes, 1)
        self._sorted, self._order = true[tuple(self._pairs)].sort()
        self._met = []

    def __call__(self, estimate, true):
        self._met.append(true.detach())
        return (estimate / true - 1).abs().mean()

    def pairs(self):
        """``[2, P]``: those met whose distance no other pair has."""
        is_unique = self._sorted.diff(prepend=torch.zeros(1)) > 0
        is_unique &= is_unique.roll(-1)
        is_met = torch.isin(self._sorted, torch.cat(self._met))
        return self._pairs[:, self._order[is_met & is_unique]]


def with_telling_lengths(data):
    """Random lengths, so that nearly every distance belongs to one pair."""
    data.edge_length = 1 + torch.rand(data.num_edges, dtype=torch.float64)
    return data


@contextmanager
def watching_steps(stop=None, on_first=lambda training: None):
    """Lists the steps that `Training` takes, and interrupts it before step ``stop``."""
    advance, steps = Training.advance, []

    def watched(training):
        if not steps:
            on_first(training)
        if training.step == stop:
            raise KeyboardInterrupt
        steps.append(training.step)
        advance(training)

    with mock.patch.object(Training, "advance", watched):
        yield steps


def planted(classes=4, size=60, inside=0.1, across=0.01, seed=0):
    """Communities in ``y``, with each edge both ways and the nodes in random order."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.randperm(classes * size, generator=generator) % classes
    chance = torch.where(y[:, None] == y, inside, across)
    is_edge = (torch.rand(chance.shape, generator=generator) < chance).triu(1)
    return Data(edge_index=(is_edge | is_edge.T).nonzero().T, y=y, num_nodes=len(y))


def probe(x, y, ridge=1.0):
    """A ridge classifier on the even nodes. The result scores other rows, by default odd nodes'."""
    train, targets = x[::2].double(), torch.nn.functional.one_hot(y[::2]).double()
    centre, prior = train.mean(0), targets.mean(0)
    train = train - centre
    gram = train.T @ train + ridge * torch.eye(x.size(1))
    weights = torch.linalg.solve(gram, train.T @ (targets - prior))

    def accuracy(rows=x[1::2], labels=y[1::2]):
        return float((((rows - centre) @ weights + prior).argmax(1) == labels).float().mean())

    return accuracy


def labelled_graph(seed, size, density=0.4, directed=False, loops=False):
    """A random graph with one of three labels on each node and of two on each edge."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(1, 3, (size, size), generator=generator)
    labels *= torch.rand(size, size, generator=generator) < density
    labels = labels if directed else labels.triu() + labels.triu(1).T
    labels.diagonal().mul_(loops)
    x = torch.randint(3, (size,), generator=generator)
    return Data(x, labels.nonzero().T, labels[labels > 0], num_nodes=size)


def renumbered_graph(graph, seed):
    new = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(seed))
    edges = new[graph.edge_index].flip(1)
    return Data(graph.x[new.argsort()], edges, graph.edge_attr.flip(0), num_nodes=len(new))
