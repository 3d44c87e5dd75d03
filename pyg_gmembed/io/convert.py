"""The door: every kind of graph that a user may hold in Python becomes an `InputGraph`.

The nodes of a ``HeteroData`` are numbered type by type, as in ``to_homogeneous``.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset, HeteroData, TemporalData
from torch_geometric.utils import to_edge_index

from pyg_gmembed._support.checks import as_float64, as_mask
from pyg_gmembed._support.feedback import warn
from pyg_gmembed.io._matrices import frame_records
from pyg_gmembed.io._read import Graph, ReadGraph
from pyg_gmembed.io.graph import LENGTH_ATTR, WEIGHT_ATTR, InputGraph, typed_pairs
from pyg_gmembed.io.headings import length_labels, length_rank
from pyg_gmembed.io.names import INDEX, Names
from pyg_gmembed.io.table import Options, Origin, is_table, to_number

_MAX_NODES = 2**31 - 1
_LIKELY_WEIGHTS = ("weight", "adj_t")
_NO_LENGTHS = ("time", "edge_time", "pair_dist", "landmark_dist", "distance_unit")
_CONVERSIONS = {
    "adj": "Take its distances before ToDense, or convert it with dense_to_sparse.",
    "face": "Apply FaceToEdge first.",
}


def is_two_sided(data: Any) -> bool:
    """Whether it follows PyG's recipe for bipartite graphs, whose sides are numbered apart."""
    return isinstance(data, Data) and "x_s" in data and "x_t" in data and "edge_index" in data


def from_data(data: Any, length_attr: str | None, weight_attr: str | None = None) -> InputGraph:
    """The default attributes may be absent. One that the user has named may not."""
    if isinstance(data, HeteroData):
        raise TypeError("Distances need one kind of node: call data.to_homogeneous() first.")
    if is_two_sided(data):
        raise TypeError("Distances need one kind of node: join the sides 'x_s' and 'x_t' first.")
    if not isinstance(data, Data):
        raise TypeError(f"Expected a torch_geometric Data, not a {type(data).__name__}.")
    if not isinstance(data.edge_index, Tensor | None):
        data = copy.copy(data)
        data.edge_index = torch.from_numpy(np.array(data.edge_index))
    num_nodes = data.num_nodes or 0
    index, attributes = _edges_and_attributes(data)
    weight_attr = weight_name(attributes, length_attr, weight_attr)
    for name, role in ((length_attr, "lengths"), (weight_attr, "weights")):
        if name not in (None, LENGTH_ATTR, *attributes):
            known = ", ".join(sorted(data.keys()))
            raise ValueError(f"The graph has no attribute '{name}' for {role}. It has: {known}.")
    weights = attributes.get(weight_attr)
    found = length_attr
    if length_attr == LENGTH_ATTR and length_attr not in attributes:
        found = length_name(_likely_lengths(attributes, index, num_nodes))
    lengths = None if found is None else attributes.get(found)
    if lengths is None and length_attr == LENGTH_ATTR:
        for name in set(_LIKELY_WEIGHTS) - {weight_attr}:
            if _may_be_lengths(attributes.get(name), index):
                _warn_of_hops(name)
    if num_nodes > _MAX_NODES:
        raise ValueError(f"A graph may have at most {_MAX_NODES} nodes, not {num_nodes}.")

    ends = _checked_index(index, num_nodes)
    return InputGraph(
        ends[0],
        ends[1],
        None if lengths is None else _checked_numbers(lengths, ends, found, "length"),
        num_nodes,
        length_attr,
        declared=declared_direction(data),
        part=data.batch.cpu().numpy()[ends[0]] if _is_batch(data) else None,
        is_zone=_checked_zones(data.get("is_zone"), num_nodes),
        weights=None if weights is None else _checked_numbers(weights, ends, weight_attr, "weight"),
        attributes=[data.get("x")],
    )


def declared_direction(data: Data | HeteroData) -> list[bool | None]:
    """For each graph, what its attribute ``directed`` says. Collation makes that a tensor."""
    declared = getattr(data, "directed", None)
    values = [None] if declared is None else torch.as_tensor(declared).bool().view(-1).tolist()
    return values * data.num_graphs if _is_batch(data) and len(values) == 1 else values


def _is_batch(data: Any) -> bool:
    return isinstance(data, Batch) and isinstance(data, Data) and data.batch is not None


def _checked_zones(is_zone: Any, num_nodes: int) -> np.ndarray | None:
    if is_zone is None:
        return None
    mask = as_mask(is_zone, num_nodes, "is_zone")
    return mask.numpy().copy() if mask.any() else None


def weight_name(found: Iterable[Any], length_attr: str | None, weight_attr: str | None) -> Any:
    """Without the default attribute, the weights are those that networkx or ``adj_t`` has."""
    if weight_attr != WEIGHT_ATTR:
        return weight_attr
    names = set(found) - {length_attr}
    return next((name for name in (WEIGHT_ATTR, *_LIKELY_WEIGHTS) if name in names), None)


def length_name(numbers: dict[str, np.ndarray]) -> str | None:
    """Which of the edges' attributes has their lengths, by the rule for a table's headings."""
    names = length_labels({k: x for k, x in sorted(numbers.items()) if not np.isnan(x).all()})
    if len(names) > 1:
        raise ValueError(
            f"{' and '.join(map(repr, names))} could each be the edges' lengths. Choose with "
            "length_attr, or count hops with length_attr=None."
        )
    return names[0] if names else None


def _likely_lengths(attributes: dict[Any, Any], index: Tensor, num_nodes: int) -> dict[str, Any]:
    """With as many nodes as edges, only the plainest names are surely those of edges."""
    count = index.size(-1)
    least_rank = 3 if count == num_nodes else 1
    return {
        name: as_float64(values).numpy().ravel()
        for name, values in attributes.items()
        if isinstance(values, Tensor | np.ndarray)
        and tuple(values.shape) in ((count,), (count, 1))
        and name not in _NO_LENGTHS
        and (length_rank(name) >= least_rank or name == "travel_time")
    }


def _warn_of_hops(name: str, cure: str = "length_attr={!r}") -> None:
    warn(
        f"Distances count hops, although the edges have numbers in {name!r}. Pass "
        f"{cure.format(name)} if those are lengths, and otherwise length_attr=None."
    )


def _edges_and_attributes(data: Data) -> tuple[Tensor, dict[str | None, Any]]:
    attributes = data.to_dict()
    if data.edge_index is not None:
        attributes.pop("adj_t", None)  # its values are in another order
        return data.edge_index, attributes
    if "adj_t" in data:
        transposed, attributes["adj_t"] = to_edge_index(data.adj_t)
        return transposed.flip(0), attributes
    for name, cure in _CONVERSIONS.items():
        if name in data:
            raise ValueError(f"The graph has '{name}', but no 'edge_index'. {cure}")
    return torch.empty(2, 0, dtype=torch.long), attributes


def _may_be_lengths(values: Any, index: Tensor) -> bool:
    if not isinstance(values, Tensor | np.ndarray) or values.shape != index.shape[1:]:
        return False
    return bool((values != 1).any())


def _checked_index(index: Tensor, num_nodes: int) -> np.ndarray:
    index = index.as_tensor() if hasattr(index, "as_tensor") else index
    if index.dim() != 2 or len(index) != 2 or (index.is_floating_point() and index.numel()):
        raise ValueError(
            f"'edge_index' must be whole numbers of shape [2, E], not {index.dtype} of shape "
            f"{list(index.shape)}."
        )
    array = np.ascontiguousarray(index.cpu().numpy(), np.int64)
    if array.size and (array.min() < 0 or array.max() >= num_nodes):
        e = ((array < 0) | (array >= num_nodes)).any(0).argmax()
        raise ValueError(
            f"Edge {e}, from node {array[0, e]} to node {array[1, e]}, lies outside the graph's "
            f"{num_nodes} nodes."
        )
    return array


def _checked_numbers(values: Any, ends: np.ndarray, name: str | None, role: str) -> np.ndarray:
    """The edges' lengths or weights."""
    numbers = as_float64(values).contiguous().numpy().ravel()
    if len(numbers) != ends.shape[1]:
        raise ValueError(
            f"'{name}' has {len(numbers)} {role}s for {ends.shape[1]} edges. A transform that adds "
            f"edges, such as AddSelfLoops, must add their {role}s too, or come later."
        )
    is_length = role == "length"
    if not (good := np.isfinite(numbers) & (numbers >= 0 if is_length else True)).all():
        e = good.argmin()
        raise ValueError(
            f"Edge {e}, from node {ends[0, e]} to node {ends[1, e]}, has {role} {numbers[e]:g}. "
            f"{role.title()}s must be finite{' and not negative' * is_length}."
        )
    return numbers


def node_counts(data: HeteroData) -> dict[str, int]:
    counts = {node_type: store.num_nodes for node_type, store in data.node_items()}
    for source, _, target in data.edge_types:
        counts.setdefault(source, None)
        counts.setdefault(target, None)
    for node_type, count in counts.items():
        if count is None:
            raise ValueError(f"Set data[{node_type!r}].num_nodes, as nothing else gives it.")
    return counts


def from_pyg(
    data: Data | HeteroData, length_attr: str | None, weight_attr: str | None = None
) -> InputGraph:
    """PyG's own conversion would copy every feature."""
    if is_two_sided(data):
        arcs = {
            key: value
            for key, value in data.items()
            if key.startswith(("edge", "weight")) or length_rank(key) == 3 or key == "travel_time"
        }
        arcs |= {key: data[key] for key in (length_attr, weight_attr) if key in data}
        data = HeteroData({"s": {"x": data.x_s}, "t": {"x": data.x_t}, ("s", "to", "t"): arcs})
    if not isinstance(data, HeteroData):
        return from_data(data, length_attr, weight_attr)
    counts = node_counts(data)
    ends = [torch.empty(2, 0, dtype=torch.long)]
    lengths = {}
    weights, edge_types, declared = [], [], []
    overall = declared_direction(data)[0]
    has_weights = weight_attr is not None and weight_attr in data
    for edge_type, store in data.edge_items():
        source, _, target = edge_type
        own = Data.from_dict({**store, "num_nodes": max(counts[source], counts[target])})
        try:
            lacks_weights = has_weights and weight_attr not in own
            edges = from_data(own, length_attr, None if lacks_weights else weight_attr)
        except ValueError as error:
            raise ValueError(f"In {edge_type}: {error}") from None
        edge_types.append([*edge_type, len(edges.tails)])
        # PyG lists a relation between two types one way, whether or not it has a direction.
        own_word = overall if edges.declared[0] is None else edges.declared[0]
        declared.append(own_word if source == target else bool(own_word))
        if len(edges.tails):
            ends.append(typed_pairs(edges.edge_index, edge_type, counts))
            lengths[edge_type] = edges.lengths
            weights.append(_relative_weights(edges))

    tails, heads = torch.cat(ends, 1).numpy()
    return InputGraph(
        tails,
        heads,
        _joined(lengths),
        sum(counts.values()),
        length_attr,
        node_types=counts,
        edge_types=edge_types,
        declared=declared,
        part=np.arange(len(edge_types)).repeat([own[3] for own in edge_types]),
        weights=np.concatenate(weights) if weight_attr and weights else None,
        attributes=[data[kind].get("x") if kind in data.node_types else None for kind in counts],
    )


def _joined(lengths: dict[Any, np.ndarray | None]) -> np.ndarray | None:
    given = [values for values in lengths.values() if values is not None]
    if given and len(given) < len(lengths):
        lacking = next(edge_type for edge_type, values in lengths.items() if values is None)
        raise ValueError(
            f"{lacking} has no '{LENGTH_ATTR}', unlike other edge types. Give it lengths, or "
            "count hops with length_attr=None."
        )
    return np.concatenate(given) if given else None


def _relative_weights(edges: InputGraph) -> np.ndarray:
    """Edge types have units of their own, so each type's typical weight becomes 1."""
    if edges.weights is None:
        return np.broadcast_to(1.0, len(edges.tails))
    sizes = np.abs(edges.weights[edges.weights != 0])
    return edges.weights / (np.median(sizes) if len(sizes) else 1.0)


def as_graph(
    given: Any,
    length_attr: str | None,
    weight_attr: str | None = None,
    directed: bool | None = None,
    like: Names | None = None,
) -> InputGraph:
    """Whatever `fit` takes, as checked arcs.

    Args:
        given: The graph.
        length_attr: Where its lengths are.
        weight_attr: Where its weights are, if they are wanted. A SciPy matrix then holds weights.
        directed: The direction that it has if it states none.
        like: The names of an earlier form of the graph, whose sides and types of ids it gets.
    """
    graph = _converted(given, length_attr, weight_attr, directed, like).named_like(like)
    if graph.part is not None:
        return graph
    return replace(graph, declared=[directed]) if graph.declared[0] is None else graph


def _converted(
    given: Any,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None,
    like: Names | None,
) -> InputGraph:
    attrs = length_attr, weight_attr
    if isinstance(given, InputGraph):
        return given
    if isinstance(given, HeteroData) or is_two_sided(given):
        graph = from_pyg(given, *attrs)
        return _named(graph, _numbered_sides(graph.node_types or {}, INDEX))
    if isinstance(given, TemporalData):
        values = {key: value for key, value in given.to_dict().items() if key != "t"}
        given = Data(edge_index=given.edge_index, num_nodes=given.num_nodes).update(values)
    if isinstance(given, Data):
        return from_data(given, *attrs)
    if is_table(given):
        return _from_table(given, *attrs, directed, like)
    if isinstance(given, Graph):
        graph = _named(from_data(given.data, *attrs), given.names)
        if not isinstance(given, ReadGraph):
            return graph
        _warn_of_weights(graph, given.weight_heading, weight_attr)
        return _before_guess(graph, given, directed)
    if isinstance(given, nx.Graph):
        return _from_networkx(given, *attrs)
    if issparse(given):
        return _from_scipy(given, *attrs, like is not None and like.is_two_sided)
    hint = ""
    if isinstance(given, str | PathLike):
        hint = " Read a file with read_graph(path)."
    elif isinstance(given, Dataset):
        hint = " Take one of a dataset's graphs, as dataset[0]."
    elif isinstance(given, Tensor | np.ndarray):
        hint = " Wrap it as MatrixDistances(matrix) or Data(edge_index=...)."
    raise TypeError(
        f"Expected a Graph, a Data, a networkx graph, a table of edges, a sparse matrix or a "
        f"Distances, not a {type(given).__name__}.{hint}"
    )


def _numbered_sides(counts: dict[str, int], id_type: str) -> Names:
    sides = {f"{side}:": Names(map(str, range(n)), {"": id_type}) for side, n in counts.items()}
    return Names.of_sides(sides)


def _before_guess(graph: InputGraph, given: ReadGraph, directed: bool | None) -> InputGraph:
    """The arcs as their table listed them, wherever the guess at its direction may not stand."""
    guess, data = given.guess, given.data
    if not guess or data.edge_index is not guess.edge_index or data.directed != guess.directed:
        return graph
    if not (directed or guess.directed or guess.is_doubtful):
        return graph
    arrays = {name: getattr(graph, name) for name in ("tails", "heads", "lengths", "weights")}
    listed = {name: x[guess.is_listed] for name, x in arrays.items() if x is not None}
    return replace(graph, **listed, declared=[None], is_table=True)


def _warn_of_weights(graph: InputGraph, heading: str | None, weight_attr: str | None) -> None:
    """Where distances are wanted and count hops, a table's weights may have been lengths."""
    if heading and graph.lengths is None and graph.length_attr and weight_attr is None:
        _warn_of_hops(heading, "length={!r} to read_graph")


def _named(graph: InputGraph, names: Sequence[Any]) -> InputGraph:
    if len(names) != graph.num_nodes:
        raise ValueError(f"There are {len(names)} names for {graph.num_nodes} nodes.")
    return replace(graph, names=Names.of(names))


def _from_networkx(graph: nx.Graph, length_attr: str | None, weight_attr: str | None) -> InputGraph:
    names = Names.of(list(graph))
    index = {node: k for k, node in enumerate(graph)}
    if len(set(names)) < len(names):
        raise ValueError(f"Several nodes are called {Counter(names).most_common(1)[0][0]!r}.")
    edges = list(graph.edges(data=True))
    ends = torch.tensor([(index[u], index[v]) for u, v, _ in edges], dtype=torch.long)
    data = Data(edge_index=ends.view(-1, 2).T, num_nodes=len(names), directed=graph.is_directed())
    found = {name for _, _, values in edges for name in values}
    asked_for = length_attr
    if length_attr == LENGTH_ATTR and length_attr not in found:
        likely = (name for name in found if isinstance(name, str) and length_rank(name))
        columns = {name: np.array([to_number(e[2].get(name)) for e in edges]) for name in likely}
        length_attr = length_name(columns) or length_attr
    weight_attr = weight_name(found, length_attr, weight_attr)
    if weight_attr in found:  # as in networkx, a missing weight is 1
        data[weight_attr] = np.array([float(values.get(weight_attr, 1)) for _, _, values in edges])
    if length_attr in found:
        for u, v, values in edges:
            if length_attr not in values:
                raise ValueError(f"The edge from {u!r} to {v!r} has no '{length_attr}'.")
        lengths = [float(values[length_attr]) for _, _, values in edges]
        data[length_attr] = torch.tensor(lengths, dtype=torch.float64)
    elif length_attr == LENGTH_ATTR and "weight" in found - {weight_attr}:
        _warn_of_hops("weight")
    x = [value for _, value in graph.nodes(data="x")]
    named = _named(from_data(data, length_attr, weight_attr), names)
    return replace(
        named, length_attr=asked_for, attributes=[None if all(value is None for value in x) else x]
    )


def _from_table(
    table: Any,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None,
    like: Names | None,
) -> InputGraph:
    options = Options(
        length=None if length_attr == LENGTH_ATTR else length_attr,
        weight=None if weight_attr == WEIGHT_ATTR else weight_attr,
        hops=length_attr is None,
        directed=directed,
    )
    origin = Origin(options.following(like))
    records = frame_records(origin, table)
    graph = replace(records.graph(origin), length_attr=length_attr)
    _warn_of_weights(graph, records.weight_heading(origin), weight_attr)
    if weight_attr is None or graph.weights is None:
        return replace(graph, weights=None)
    if not (is_finite := np.isfinite(graph.weights)).all():
        origin.fail("the weight is missing or infinite", int(is_finite.argmin()))
    return graph


def _from_scipy(
    matrix: Any, length_attr: str | None, weight_attr: str | None, has_sides: bool
) -> InputGraph:
    """The rows and the columns are two sides if it is not square."""
    if matrix.ndim != 2:
        raise ValueError(f"A graph's matrix must have two axes, not {list(matrix.shape)}.")
    rows = csr_array(matrix, copy=True)
    rows.sum_duplicates()
    entries = rows.tocoo()
    (height, width), ends = matrix.shape, np.stack(entries.coords).astype(np.int64)
    has_sides = has_sides or height != width
    ends[1] += height * has_sides
    if weight_attr is None and (zeros := np.sum((entries.data == 0) & (ends[0] != ends[1]))):
        warn(f"{zeros} stored zeros count as edges. If they mean no edge, call eliminate_zeros().")
    data = Data(edge_index=ends, num_nodes=height * has_sides + width, directed=not has_sides)
    if weight_attr is not None or (length_attr is not None and (entries.data != 1).any()):
        data[weight_attr or LENGTH_ATTR] = entries.data
    graph = from_data(data, length_attr, weight_attr)
    sides = {"row": height, "column": width}
    return _named(graph, _numbered_sides(sides, "int64")) if has_sides else graph
