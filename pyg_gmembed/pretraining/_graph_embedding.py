"""What `fit_graphs` gives: distances and searches among whole graphs, their report and file."""

from collections.abc import Callable
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from pyg_gmembed._support import container
from pyg_gmembed._support.checks import Numbers, as_count, as_float64
from pyg_gmembed._support.devices import standard_settings
from pyg_gmembed._support.state import prefixed, under
from pyg_gmembed.distances import EditDistances
from pyg_gmembed.io import GraphSet
from pyg_gmembed.io.graph_set import Graphs, as_data_list
from pyg_gmembed.metrics import MeanDistortionScore
from pyg_gmembed.mixture import GaussianMixture
from pyg_gmembed.pretraining._graph_encoder import GraphEncoder

_GRAPHS_AT_ONCE = 1024
_QUERIES_AT_ONCE = 64
_MOST_SCORED = 200  # graphs that a report asks about
_TOP = 10


class Truth(NamedTuple):
    """What a model remembers of the distances that it learned."""

    search: dict[str, Any] | None  # the settings of `EditDistances`, if they were its
    rows: list[int] | None  # each graph's ``i``, if it has one


class GraphEmbedding:
    """A GNN that turns graphs into mixtures, and the dataset that it was fitted to.

    `pyg_gmembed.fit_graphs` makes one, and has an example. The methods take any graphs with the
    dataset's attributes, seen or not: a ``Data``, a list, a ``Batch`` or a dataset. One ``Data``
    gives a result without the first axis. All of it runs on the CPU.
    """

    def __init__(
        self, encoder: GraphEncoder, graphs: GraphSet, truth: Truth, report: dict[str, Any]
    ) -> None:
        """@private"""
        self._encoder = encoder.eval().requires_grad_(False)
        self._graphs = graphs
        self._truth = truth
        self._report = report

    @property
    def num_graphs(self) -> int:
        """The size of the dataset."""
        return len(self._graphs)

    @standard_settings()
    def encode(self, graphs: Graphs) -> GaussianMixture:
        """One mixture for each graph, as `pyg_gmembed.nn.GraphMixtureHead` makes and compares."""
        z = self._encoder(self._graphs.read_alike(graphs))
        return z[0] if _is_single(graphs) else z

    @standard_settings()
    def distance(self, a: Graphs, b: Graphs) -> Tensor:
        """The estimated distances ``[P]`` of paired graphs. One graph pairs with all the others.

        The estimates are a metric, under which graphs that the GNN cannot tell apart coincide.
        """
        p, q = self.encode(a), self.encode(b)
        if p.shape != q.shape and 1 not in (p.shape.numel(), q.shape.numel()):
            raise ValueError(f"{len(p)} graphs cannot be paired with {len(q)}.")
        return self._encoder.head.distance(p, q)

    @standard_settings()
    def nearest(
        self, query: Graphs, k: int = 10, *, check: bool = True, num_candidates: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The k graphs of the dataset that lie closest to each query, which may be one of them.

        Args:
            query: Q graphs.
            k: How many to find for each.
            check: Whether a model of edit distance has `EditDistances` measure its best candidates.
                The distances are then the search's. Otherwise they are estimates.
            num_candidates: How many are checked. By default 10 · k, and at least 50.

        Returns:
            Distances and places in the dataset, both ``[Q, k]`` and closest first. A dataset with
            too few graphs pads them with infinity and −1.
        """
        k = as_count(k, "k")
        count = max(10 * k, 50) if num_candidates is None else num_candidates
        count = as_count(count, "num_candidates", least=k)
        queries = self._graphs.read_alike(query)
        dist, index = torch.full((len(queries), k), torch.inf), torch.full((len(queries), k), -1)
        for rows in torch.arange(len(queries)).split(_QUERIES_AT_ONCE):
            asking = queries[rows]
            z = self._encoder(asking)[:, None]
            scan = torch.cat([self._encoder.head.distance(z, own) for own in self._encoded], 1)
            found, places = scan.topk(min(count, self.num_graphs), largest=False)
            if check and self._truth.search is not None:
                found = self._search(asking, places).float()
            order = found.argsort(stable=True)[:, :k]  # a tie goes to the lower estimate
            dist[rows, : order.size(1)] = found.gather(1, order)
            index[rows, : order.size(1)] = places.gather(1, order)
        return (dist[0], index[0]) if _is_single(query) else (dist, index)

    @standard_settings()
    def evaluate(
        self,
        graphs: Graphs | None = None,
        distances: Numbers | None = None,
        *,
        num_pairs: int | None = None,
    ) -> dict[str, Any]:
        """Score the estimates from some graphs to those of the dataset.

        Args:
            graphs: Q other graphs. By default, the report is that on the graphs that training
                held out.
            distances: The true ones: ``[Q, num_graphs]``, or a matrix that each graph's ``i``
                indexes, such as ``GEDDataset.ged``. A model of edit distance can search for them.
            num_pairs: The most pairs to score, as a sample of both sides. By default 5,000 that
                are searched for, or a million that are given.

        Returns:
            ``rmse``, ``mae`` and the relative ``mean_distortion``; ``constant_rmse``, which the
            mean distance would give; ``precision_at_10`` of the estimates alone, with ties as hits;
            and the sample's ``num_queries``, ``num_targets`` and ``num_pairs``.
        """
        if graphs is None:
            if distances is not None:
                raise ValueError("'distances' needs the 'graphs' that they start from.")
            return dict(self._report)
        listed = as_data_list(graphs)
        queries = self._graphs.read_alike(listed)
        if distances is None and self._truth.search is None:
            raise ValueError("This model learned distances of your own, so pass 'distances' too.")
        matrix = None if distances is None else self._rows_of(as_matrix(distances), listed)

        def between(rows: Tensor, columns: Tensor) -> Tensor:
            if matrix is None:
                return self._search(queries[rows], columns.expand(len(rows), -1))
            return matrix[rows[:, None], columns]

        budget = (5000 if matrix is None else 10**6) if num_pairs is None else num_pairs
        return report(self._encoder, queries, self._graphs, between, as_count(budget, "num_pairs"))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the GNN and the dataset's graphs for `pyg_gmembed.load`."""
        fields = {name: getattr(self._graphs, name) for name in GraphSet.__dataclass_fields__}
        arrays = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
        header = {
            "graphs": {name: value for name, value in fields.items() if name not in arrays},
            "truth": self._truth._asdict(),
            "report": self._report,
        }
        tensors = prefixed("graphs", arrays) | prefixed("encoder", self._encoder.state_dict())
        container.write(path, "graphs", header, tensors)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """@private"""
        header, tensors = container.read(path, "graphs")
        with container.expecting(path, "graphs"):
            graphs = GraphSet(**header["graphs"] | under("graphs", tensors))
            graphs.check()
            encoder = GraphEncoder.from_state(under("encoder", tensors), graphs.directed)
            return cls(encoder, graphs, Truth(**header["truth"]), header["report"])

    def __repr__(self) -> str:
        return f"GraphEmbedding(num_graphs={self.num_graphs}, rmse={self._report['rmse']:.3g})"

    @cached_property
    def _encoded(self) -> list[GaussianMixture]:
        chunks = torch.arange(self.num_graphs).split(_GRAPHS_AT_ONCE)
        return [self._encoder(self._graphs[chunk]) for chunk in chunks]

    def _search(self, queries: GraphSet, places: Tensor) -> Tensor:
        """``[Q, C]``: the edit distances from each query to the graphs in its row of ``places``."""
        used, column = places.unique(return_inverse=True)
        search = EditDistances(self._graphs[used] + queries, **self._truth.search or {})
        row = len(used) + torch.arange(len(queries))[:, None].expand_as(column)
        return search.paired(torch.stack([row, column]).flatten(1)).view(places.shape)

    def _rows_of(self, matrix: Tensor, listed: list[Data]) -> Tensor:
        if matrix.shape == (len(listed), self.num_graphs):
            return matrix
        rows, columns = matrix_rows(listed), self._truth.rows
        if rows is None or columns is None or max(rows + columns) >= min(matrix.shape):
            raise ValueError(
                f"'distances' has shape {list(matrix.shape)}, but must have "
                f"{[len(listed), self.num_graphs]}, or a row for each graph's 'i'."
            )
        return matrix[rows][:, columns]


def _is_single(graphs: Graphs) -> bool:
    return isinstance(graphs, Data) and not isinstance(graphs, Batch)


def as_matrix(distances: Numbers) -> Tensor:
    """Given distances, with NaN for the unknown ones."""
    matrix = as_float64(distances)
    if matrix.dim() != 2:
        raise ValueError(f"'distances' must be a matrix, not of shape {list(matrix.shape)}.")
    if (matrix < 0).any():
        raise ValueError("'distances' has negative entries. Mark unknown ones with inf or NaN.")
    return matrix.masked_fill(matrix.isinf(), torch.nan)


def matrix_rows(graphs: list[Data]) -> list[int] | None:
    """Each graph's ``i``, by which ``GEDDataset`` indexes its matrix."""
    if not all("i" in graph and torch.as_tensor(graph.i).numel() == 1 for graph in graphs):
        return None
    return [int(graph.i) for graph in graphs]


@torch.no_grad()
def report(
    encoder: GraphEncoder,
    queries: GraphSet,
    targets: GraphSet,
    between: Callable[[Tensor, Tensor], Tensor],
    num_pairs: int,
) -> dict[str, Any]:
    """Score a sample of the queries against one of the targets, given their true distances."""
    generator = torch.Generator().manual_seed(0)
    num_queries = max(int(num_pairs**0.5) // 2, num_pairs // len(targets), 1)
    rows = torch.randperm(len(queries), generator=generator)[: min(num_queries, _MOST_SCORED)]
    columns = torch.randperm(len(targets), generator=generator)[: num_pairs // len(rows)]
    true = between(rows, columns).double()
    is_known = true.isfinite()
    estimate = encoder.head.distance(encoder(queries[rows])[:, None], encoder(targets[columns]))
    known = true[is_known]
    error = estimate[is_known] - known
    distortion = MeanDistortionScore()
    distortion.update(estimate[is_known], known)

    ranked = is_known.sum(1) > _TOP
    true, estimate = (d.masked_fill(~is_known, torch.inf)[ranked] for d in (true, estimate))
    found = true.gather(1, estimate.argsort(1)[:, :_TOP])
    radius = true.sort(1).values[:, :_TOP][:, -1:]
    return {
        "rmse": float(error.square().mean().sqrt()),
        "mae": float(error.abs().mean()),
        "mean_distortion": float(distortion.compute()),
        "constant_rmse": float((known - known.mean()).square().mean().sqrt()),
        "precision_at_10": float((found <= radius).double().mean()),
        "num_queries": len(rows),
        "num_targets": len(columns),
        "num_pairs": len(error),
    }
