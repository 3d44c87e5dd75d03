"""From what the user brought to a graph, its `Record` and its blocks of attributes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, triu
from torch import Tensor
from torch_geometric.data import Data

from pyg_gmembed._graphs.convert import as_graph
from pyg_gmembed._graphs.direction import one_way_arcs, summed_weights, with_direction
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._graphs.lookup import NodeLookup
from pyg_gmembed._graphs.names import Names
from pyg_gmembed._graphs.table import is_table
from pyg_gmembed._kernels.graph import to_csr
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed._support.feedback import warn
from pyg_gmembed._warm_start.nodes import lacking, new_indices
from pyg_gmembed.distances import Distances, GraphDistances, GraphLike
from pyg_gmembed.io import NodeTable, read_attributes
from pyg_gmembed.pretraining._attributes import Block, reduced_attributes
from pyg_gmembed.pretraining._network import WEIGHT_RANGE, Links, Network
from pyg_gmembed.pretraining._recipe import AttributeBlocks, attribute_blocks
from pyg_gmembed.pretraining._record import Record

_MAX_SCALE = 100.0  # an `x` that spreads further needs standardising anyway
_SHORT_SHARE = 0.1  # of the edges
_MOST_LOST_NODES, _MOST_LOST_EDGES = 0.25, 0.5  # beyond these shares, a graph may be only new rows


class Prepared(NamedTuple):
    graph: InputGraph
    plain: GraphDistances  # without direction
    network: Network
    blocks: AttributeBlocks
    record: Record


def prepare(
    given: GraphLike,
    attributes: Any,
    weight_attr: str | None,
    length_attr: str | None,
    directed: bool | None,
    generator: torch.Generator,
) -> Prepared:
    """The first step of `pretrain`. A table's direction is never in doubt here."""
    graph = replace(input_graph(given, length_attr, weight_attr, directed), is_table=False)
    directed = bool(one_way_arcs(graph, directed).any())
    return _prepared(*_with_attributes(graph, attributes), weight_attr, directed, generator)


def prepare_like(
    old: EmbeddingState,
    record: Record,
    given: GraphLike,
    attributes: Any,
    append: bool | None,
    generator: torch.Generator,
    keeps_rows: bool = False,
) -> Prepared:
    """A changed graph, read as the old one was. If it ``keeps_rows``, old attributes may serve."""
    attrs = old.graph.length_attr, record.weight_attr
    graph = input_graph(given, *attrs, record.directed, old.graph.names)
    graph = with_direction(graph) if record.directed else graph
    old.graph.require_unit(graph.lengths is not None, "pretrain")
    if append:
        graph = _with_old_edges(old, record, graph)
    graph, blocks = _with_attributes(graph, record.has_attributes and attributes)
    needs_saved = record.has_attributes and not blocks
    if needs_saved and not (append and keeps_rows and record.attributes is not None):
        raise ValueError(
            "The old features were made from attributes, and this graph has none. Pass them as "
            "'attributes', or as --attributes to the command."
        )
    new_index = new_indices(old, graph.names, graph.num_nodes)
    if append is None:
        _require_most(old, record, graph, new_index)
    elif append:
        _require_old_rows(graph, blocks, new_index.numpy())
    if needs_saved:
        blocks = [Block(record.attributes, new_index.numpy())]
    new = _prepared(graph, blocks, record.weight_attr, record.directed, generator)
    kept: dict[str, Any] = {"has_attributes": record.has_attributes}
    kept["appended_scale"] = record.appended_scale
    if needs_saved and (saved := record.attributes) is not None:
        kept["attributes"] = saved.new_zeros(graph.num_nodes, saved.size(1))
        kept["attributes"][new_index] = saved
    return new._replace(record=new.record._replace(**kept))


def input_graph(
    given: GraphLike,
    length_attr: str | None,
    weight_attr: str | None,
    directed: bool | None = None,
    like: Names | None = None,
) -> InputGraph:
    """The arcs, with their weights and the nodes' ``x``."""
    if isinstance(given, GraphDistances):
        return given.as_input()
    if isinstance(given, Distances):
        raise ValueError("Pretraining needs a graph's edges. For distances alone, use fit.")
    graph = as_graph(given, length_attr, weight_attr, directed, like)
    if isinstance(given, Data) and "node_type" in given:
        return replace(graph, attributes=[_without_padding(given.x, given.node_type)])
    return graph


def _without_padding(x: Any, node_type: Any) -> Any:
    """``to_homogeneous`` gives rows of NaN to the node types that have no ``x``."""
    if not (isinstance(x, Tensor) and isinstance(node_type, Tensor) and x.layout == torch.strided):
        return x
    has_values = ~x.isnan().reshape(len(x), -1).all(1)
    return x.index_put((~torch.isin(node_type, node_type[has_values]),), x.new_zeros(()))


def _prepared(
    graph: InputGraph,
    given: list[Block],
    weight_attr: str | None,
    directed: bool,
    generator: torch.Generator,
) -> Prepared:
    links = distinct_links(graph, directed)
    network = links.network(graph.num_nodes, directed)
    if network.positive.matrix.nnz == 0:
        raise ValueError("The graph has no edges of positive weight, so there is nothing to learn.")
    reduced = reduced_attributes(graph, given, generator)
    blocks = attribute_blocks(reduced, network, generator)
    has_attributes = blocks.undiffused.size(1) > 0
    record = Record(
        *links,
        directed=directed,
        weight_attr=weight_attr,
        edge_types=graph.edge_types,
        typed_edges=None if graph.edge_types is None else graph.edge_index.int(),
        has_attributes=has_attributes,
        attributes=blocks.undiffused.half() if has_attributes else None,
        appended_scale=min(max(reduced.spread, 1.0), _MAX_SCALE),
    )
    return Prepared(graph, GraphDistances(graph, directed=False), network, blocks, record)


def distinct_links(graph: InputGraph, directed: bool) -> Links:
    """Each link once, with the sum of its weights and its least length in either direction."""
    listed = summed_weights(replace(graph, weights=None), directed)
    ends = np.stack((listed.tocoo() if directed else triu(listed)).coords)
    weights = lengths = unit = None
    if graph.weights is not None and ends.size:
        sums = summed_weights(graph, directed)[tuple(ends)]
        unit = float(np.median(np.abs(sums[sums != 0]))) if sums.any() else 1.0
        relative = np.sign(sums) * np.abs(sums / unit).clip(1 / WEIGHT_RANGE, WEIGHT_RANGE)
        weights = torch.from_numpy(relative).float() if (relative != 1).any() else None
    if graph.lengths is not None and ends.size:
        lengths = torch.from_numpy(_least_lengths(graph, *ends))
    return Links(torch.from_numpy(ends).int(), weights, unit, lengths)


def _least_lengths(graph: InputGraph, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """The least length with which each of these edges is listed, in either direction."""
    offsets, ends, lengths = to_csr(graph.tails, graph.heads, graph.lengths, graph.num_nodes, True)
    rows = lengths, ends.astype(np.int64), offsets.astype(np.int64)
    return csr_array(rows, (graph.num_nodes, graph.num_nodes))[tails, heads]


def hub_averse(graph: InputGraph, network: Network) -> GraphDistances:
    """Positive edges, with their lengths times log(1 + √(deg u · deg v) / (1 + common neighbours)).

    Hubs and bridges put nearly every pair a few hops apart. These lengths keep communities apart.
    Where the graph has no lengths, a strong edge is short.
    """
    ends, common = network.triangles
    tails, heads = ends.numpy()
    if graph.lengths is None:
        lengths = 1 / network.positive.weight(ends).double()
    else:
        lengths = torch.from_numpy(_least_lengths(graph, tails, heads))
        if lengths.any():  # a closed road's 1e30 would overflow, and is far enough at this
            lengths.clamp_(max=WEIGHT_RANGE * np.quantile(lengths[lengths > 0], _SHORT_SHARE))
    mean_degree = network.positive.degree[ends].prod(0).double().sqrt()
    lengths = lengths * (mean_degree / (1 + common)).log1p()
    edges = replace(graph, tails=tails, heads=heads, lengths=lengths.numpy(), is_zone=None)
    return GraphDistances(edges, directed=False)


def _with_attributes(graph: InputGraph, attributes: Any) -> tuple[InputGraph, list[Block]]:
    """The graph, with any nodes that only a table of ``attributes`` has, and their blocks."""
    if isinstance(attributes, bool | np.bool_):
        given = graph.attributes if attributes else ()
        attributes = dict(zip(graph.node_types or [None], given, strict=False))
    elif isinstance(attributes, list | tuple) and all(map(_has_ids, attributes)):
        attributes = dict(enumerate(attributes))
    elif not isinstance(attributes, Mapping):
        if graph.node_types:
            raise ValueError(
                f"'attributes' must be a dict with a matrix for some of {list(graph.node_types)}."
            )
        attributes = {None: attributes}

    lookup = NodeLookup(graph.names, graph.num_nodes)
    tables, blocks = [], []
    for key, values in attributes.items():
        side = lookup.side_of(key) if isinstance(key, str) else None
        if isinstance(key, str) and side is None:
            sides = [prefix.removesuffix(":") for prefix in lookup.names.id_types if prefix]
            raise ValueError(f"'attributes' has the key {key!r}, but the node types are {sides}.")
        if _has_ids(values):
            is_read = isinstance(values, NodeTable)
            tables.append(values if is_read else read_attributes(values, lookup.names, side))
        elif values is not None:
            own = np.arange(graph.num_nodes) if graph.origin is None else graph.origin
            blocks.append(Block(values, np.array(lookup.names.sides[side]) if side else own))
    return _with_tables(graph, lookup.names, tables, blocks) if tables else (graph, blocks)


def _has_ids(values: Any) -> bool:
    is_frame = is_table(values) and (hasattr(values, "columns") or hasattr(values, "collect"))
    return is_frame or isinstance(values, NodeTable)


def _with_tables(
    graph: InputGraph, names: Names, tables: list[NodeTable], blocks: list[Block]
) -> tuple[InputGraph, list[Block]]:
    known = set(names)
    others = [name for table in tables for name in table.names if name not in known]
    if others and (graph.names is None or graph.node_types):
        warn(f"{len(others):,} rows of attributes, such as {others[0]!r}, are for no node.")
    elif others:
        sides = [[own[len(p) :] for own in others if own.startswith(p)] for p in names.id_types]
        names, place, _ = _joined_names(names, sides)
        graph = graph.renumbered(place, names, len(names))
        blocks = [Block(values, place[nodes]) for values, nodes in blocks]
    index = {name: k for k, name in enumerate(names)}
    for table in tables:
        nodes = np.array([index[name] for name in table.names if name in index])
        blocks.append(Block(table.x[: len(nodes)], nodes))
    return graph, blocks


def _joined_names(names: Names, more: list[list[str]]) -> tuple[Names, np.ndarray, np.ndarray]:
    """Each side's ids and then any ``more``. Also gives the new indices of both."""
    sides = dict(zip(names.id_types, more, strict=True))
    joined = names.with_ids([list(dict.fromkeys(names.bare(p) + ids)) for p, ids in sides.items()])
    index = {name: k for k, name in enumerate(joined)}
    others = [index[prefix + own] for prefix, ids in sides.items() for own in ids]
    return joined, np.array([index[name] for name in names]), np.array(others, np.int64)


def _with_old_edges(old: EmbeddingState, record: Record, rows: InputGraph) -> InputGraph:
    """The saved graph and some new rows. The weights of a link in both add up."""
    if old.graph.node_types or rows.node_types:
        raise ValueError("'append' needs one type of edge. Pass the whole HeteroData instead.")
    if rows.lengths is not None and record.lengths is None:
        raise ValueError("An earlier release saved no lengths with these features: pass all rows.")
    count, names = max(len(old.raw), rows.num_nodes), None
    old_place, new_place = np.arange(len(old.raw)), np.arange(rows.num_nodes)
    if old.graph.names or rows.names:
        before = old.graph.names or Names(map(str, old_place))
        now = rows.names or Names(map(str, new_place))
        if len(before.id_types) != len(now.id_types):
            raise ValueError("The new rows need the sides of the old ones: pass them as a table.")
        names, old_place, new_place = _joined_names(before, list(map(now.bare, now.id_types)))
        count = len(names)

    saved, new = record.links, distinct_links(rows, record.directed)
    ends = np.hstack([old_place[saved.edges.numpy()], new_place[new.edges.numpy()]])
    tails, heads = ends if record.directed else np.sort(ends, 0)
    weights = lengths = None
    if saved.weights is not None or saved.weight_unit is not None:
        unit = saved.weight_unit or new.weight_unit or 1.0
        weights = np.append(saved.relative() * unit, new.relative() * (new.weight_unit or unit))
    if saved.lengths is not None:
        lengths = np.append(saved.lengths, () if new.lengths is None else new.lengths)
    whole = rows.renumbered(new_place, names, count)
    return replace(whole, tails=tails, heads=heads, lengths=lengths, weights=weights)


def _require_most(
    old: EmbeddingState, record: Record, graph: InputGraph, new_index: Tensor
) -> None:
    """Refuse what looks like the new rows alone, which would lose the rest."""
    count, ends = graph.num_nodes, new_index[record.edges].numpy()
    listed = graph.tails.astype(np.int64), graph.heads.astype(np.int64)
    keys = [np.minimum(*own) * count + np.maximum(*own) for own in (ends, listed)]
    lost_edges = np.count_nonzero(~np.isin(*keys))
    if (new_index < 0).float().mean() > _MOST_LOST_NODES:
        fault = lacking(old, new_index)
    elif lost_edges > _MOST_LOST_EDGES * ends.shape[1]:
        fault = f"The new graph lacks {lost_edges} of the {ends.shape[1]} old edges."
    else:
        return
    raise ValueError(
        f"{fault} If it has only the new rows, pass append=True, or --append. If the rest is gone, "
        "use pretrain(graph, init=embedding, append=False), or 'gmembed pretrain --no-append'."
    )


def _require_old_rows(graph: InputGraph, blocks: list[Block], old_nodes: np.ndarray) -> None:
    """The attributes of today's nodes alone cannot be put into the old columns."""
    sides = graph.names.sides.values() if graph.names else [range(graph.num_nodes)]
    has_row = np.zeros(graph.num_nodes, bool)
    for block in blocks:
        has_row[block.nodes] = True
    for side in sides:
        own = old_nodes[(old_nodes >= side.start) & (old_nodes < side.stop)]
        if has_row[side.start : side.stop].any() and has_row[own].mean() < 0.5:
            raise ValueError(
                f"The attributes lack {np.count_nonzero(~has_row[own]):,} of the old nodes. Pass "
                "those of all nodes. Or pass none to extend, which then keeps the saved ones."
            )
