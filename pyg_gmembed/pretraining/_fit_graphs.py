"""Learning a distance between whole graphs: which pairs get labels, and the training on them."""

import math

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, triu
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._support.checks import Numbers, as_count, as_seed
from pyg_gmembed._support.devices import seeded_globally, training_settings
from pyg_gmembed._support.feedback import progress_bar
from pyg_gmembed.distances import Distances, EditDistances
from pyg_gmembed.io.graph_set import Graphs, GraphSet, as_data_list, read_graphs
from pyg_gmembed.pretraining._graph_embedding import (
    GraphEmbedding,
    Truth,
    as_matrix,
    matrix_rows,
    report,
)
from pyg_gmembed.pretraining._graph_encoder import GraphEncoder
from pyg_gmembed.training import Soap

_GROUP = 16  # graphs, all of whose pairs are labelled
_GROUPS_PER_STEP = 4
_CELLS_PER_STEP = 400_000  # of the pairs' cost matrices
_LABEL_TIME = 10**11  # nanoseconds
_RATE, _WARM_UP, _WEIGHT_DECAY = 2.5e-3, 0.03, 1.0


@training_settings()
def fit_graphs(
    dataset: Graphs,
    distances: Distances | Numbers | None = None,
    *,
    node_attr: str | None = "x",
    edge_attr: str | None = "edge_attr",
    directed: bool | None = None,
    dim: int = 16,
    num_pairs: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> GraphEmbedding:
    """Learn a distance between whole graphs, by default their edit distance, on the CPU.

    A GNN gives each graph a mixture with one component for each node, as in `GraphMixtureHead`.
    A twentieth of the graphs, and at most 200, is held out for the report of ``evaluate()``.

    Args:
        dataset: A PyG dataset, a list of ``Data`` or a ``Batch``.
        distances: A `Distances` among its graphs, or a symmetric matrix with infinity or NaN for
            what is unknown. A matrix of another size than the dataset, such as ``GEDDataset.ged``,
            is indexed by each graph's ``i``. By default, `EditDistances`.
        node_attr: What the GNN and the edit distance read of the nodes, or None. With distances of
            your own it may be continuous. An `EditDistances` brings its own, and the next two.
        edge_attr: The same for the edges.
        directed: As in `EditDistances`.
        dim: The dimension of a component.
        num_pairs: The most pairs that a `Distances` is asked to label. By default 100,000, or
            fewer, down to 5,000, where they would take over 100 seconds. The report adds a
            twentieth.
        steps: By default 300 and 10 for each graph, and at most 5,000.
        seed: Fixes the result, on a given machine and number of threads.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> from pyg_gmembed.datasets import RandomTree
    >>> trees = [RandomTree(6 + k % 5, seed=k)[0] for k in range(20)]
    >>> emb = fit_graphs(trees, steps=20)
    >>> emb.nearest(trees[3], k=1)[0]
    tensor([0.])
    """
    listed = as_data_list(dataset)
    if len(listed) < 3:
        raise ValueError(f"Expected 3 graphs or more, not {len(listed)}. For one graph, use fit.")
    steps = as_count(min(300 + 10 * len(listed), 5000) if steps is None else steps, "steps")
    rng, rows = np.random.default_rng(as_seed(seed)), matrix_rows(listed)
    if isinstance(distances, EditDistances) and distances.num_nodes == len(listed):
        graphs = distances.graphs
    else:
        graphs = read_graphs(listed, node_attr, edge_attr, directed)
    given = EditDistances(graphs, seed=seed) if distances is None else distances
    source = given if isinstance(given, Distances) else _KnownDistances(given, len(listed), rows)
    if source.num_nodes != len(graphs):
        raise ValueError(f"'distances' is among {source.num_nodes} graphs, not {len(graphs)}.")
    if source.directed:
        raise ValueError("The distance of two mixtures is symmetric, and 'distances' is not.")
    if num_pairs is None:
        num_pairs = int(np.clip(_LABEL_TIME / max(source.pair_cost(), 1), 5000, 100_000))
    num_pairs = as_count(num_pairs, "num_pairs")

    order = torch.from_numpy(rng.permutation(len(graphs)))
    held_out, seen = order.tensor_split([min(math.ceil(len(graphs) / 20), 200)])
    with seeded_globally(seed):
        encoder = GraphEncoder.for_graphs(graphs, as_count(dim, "dim"))
    with progress_bar(progress, "labels") as bar:
        labels = _label(source, seen, num_pairs, rng, bar)
        _train(encoder, graphs, labels, steps, rng, bar)

    def between(queries: Tensor, targets: Tensor) -> Tensor:
        return source.between(held_out[queries], seen[targets])

    num_scored = 200_000 if isinstance(source, _KnownDistances) else 1 + num_pairs // 20
    scores = report(encoder, graphs[held_out], graphs[seen], between, num_scored)
    if not bar.disable:
        bar.write(_SUMMARY.format_map(scores), file=bar.fp)
    search = None
    if isinstance(source, EditDistances):
        search = {"effort": source.effort, "seed": source.seed}
    return GraphEmbedding(encoder, graphs, Truth(search, rows), scores)


_SUMMARY = (
    "On {num_pairs:,} pairs of {num_queries} held-out graphs: an RMSE of {rmse:.3g}, where a "
    "constant has {constant_rmse:.3g}."
)


class _KnownDistances(Distances):
    """A user's matrix, in the dataset's order and with NaN for what is unknown."""

    def __init__(self, distances: Numbers, count: int, rows: list[int] | None) -> None:
        matrix = as_matrix(distances)
        if matrix.shape != (count, count):
            if rows is None or max(rows) >= len(matrix) or len(matrix) != matrix.size(1):
                raise ValueError(
                    f"'distances' has shape {list(matrix.shape)}, but must have {[count, count]}, "
                    "or a row and a column for each graph's 'i'."
                )
            matrix = matrix[rows][:, rows]
        elif rows is not None and rows != sorted(rows) == list(range(count)):
            raise ValueError(
                "'distances' may follow the dataset's order or its graphs' 'i', which differ. "
                "Pass both in the order of 'i'."
            )
        self.num_nodes = count
        self.matrix = matrix.fmin(matrix.T)
        self.directed = bool((matrix - self.matrix > 1e-3 * self.matrix.nanmean()).any())

    def between(self, sources: Tensor, targets: Tensor | None = None) -> Tensor:
        return self.matrix[sources] if targets is None else self.matrix[sources[:, None], targets]


def _label(
    source: Distances, seen: Tensor, num_pairs: int, rng: np.random.Generator, bar: tqdm
) -> csr_array:
    """The known distances among the graphs ``seen``, both ways. A stored 0 is a distance too.

    Pairs come in groups, as one pass of the GNN over a group then serves many of them.
    """
    size = min(_GROUP, int((2 * num_pairs) ** 0.5) + 1)
    if isinstance(source, _KnownDistances) or len(seen) * (len(seen) - 1) <= 2 * num_pairs:
        blocks = [(seen[k : k + 1], seen[k + 1 :]) for k in range(len(seen) - 1)]
    else:
        count = max(1, num_pairs // (size * (size - 1) // 2))
        rounds = math.ceil(count / (len(seen) // size))  # each round shares all graphs out
        places = [rng.permutation(len(seen))[len(seen) % size :] for _ in range(rounds)]
        blocks = [(group, group) for group in seen[np.concatenate(places)].view(-1, size)[:count]]
    bar.reset(len(blocks))
    keys, values = [], []
    for first, second in blocks:
        dist = source.between(first, second).double().flatten()
        low, high = torch.cartesian_prod(first, second).sort(1).values.T
        is_known = dist.isfinite() & (low < high)
        keys.append((low * source.num_nodes + high)[is_known])
        values.append(dist[is_known])
        bar.update()
    distinct, place = np.unique(torch.cat(keys).numpy(), return_index=True)
    if not (dist := torch.cat(values)[place]).any():
        raise ValueError(
            "No two graphs have a known distance above 0, so there is nothing to learn."
        )
    ends = np.stack(np.divmod(distinct, source.num_nodes))
    both_ways = tuple(np.hstack([ends, ends[::-1]]))
    return coo_array((dist.repeat(2).numpy(), both_ways), (source.num_nodes,) * 2).tocsr()


def _train(
    encoder: GraphEncoder,
    graphs: GraphSet,
    labels: csr_array,
    steps: int,
    rng: np.random.Generator,
    bar: tqdm,
) -> None:
    """Least squares on the known pairs among a few graphs and their partners at a time."""
    labelled = np.flatnonzero(np.diff(labels.indptr))
    sizes = graphs.sizes[labelled].double()
    unit = labels.data.mean() / max(float(sizes.mean()), 1)
    most_pairs = max(_CELLS_PER_STEP // int(sizes.square().mean() + 1), 128)
    optimizer = Soap([{"params": list(encoder.parameters())}])
    matrices = [weight.detach() for weight in encoder.parameters() if weight.dim() == 2]
    bar.set_description("encoder", refresh=False)
    bar.reset(steps)
    for step in range(steps):
        centres = rng.choice(labelled, _GROUPS_PER_STEP)
        partners = (labels.indices[labels.indptr[g] : labels.indptr[g + 1]] for g in centres)
        groups = [rng.permutation(own)[: _GROUP - 1] for own in partners]
        members = np.unique(np.concatenate([centres, *groups]))
        known = triu(labels[members][:, members])
        chosen = rng.permutation(known.nnz)[:most_pairs]

        z = encoder(graphs[torch.from_numpy(members)])
        pairs = torch.from_numpy(np.stack(known.coords)[:, chosen])
        error = encoder.head.space.distance(z, pairs) - torch.from_numpy(known.data[chosen] / unit)
        optimizer.zero_grad()
        error.square().mean().backward()
        rate = _RATE * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        for matrix in matrices:
            matrix.mul_(1 - rate * _WEIGHT_DECAY)
        bar.update()
    optimizer.zero_grad()
    encoder.unit.fill_(unit)
