"""From what the user brought to a graph, its `Record` and its blocks of attributes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_gmembed._support.feedback import warn
from pyg_gmembed.distances import GraphLike
from pyg_gmembed.distances.lookup import NodeLookup
from pyg_gmembed.embedding.features import lacking, new_indices
from pyg_gmembed.embedding.state import EmbeddingState
from pyg_gmembed.io.graph import InputGraph, one_way_arcs, with_direction
from pyg_gmembed.io.names import Names
from pyg_gmembed.io.table import is_table
from pyg_gmembed.pretraining._attributes import Block, reduced_attributes
from pyg_gmembed.pretraining._network import Network, distinct_links, input_graph
from pyg_gmembed.pretraining._recipe import AttributeBlocks, attribute_blocks
from pyg_gmembed.pretraining._record import Record
from pyg_gmembed.pretraining._tables import NodeTable, read_attributes

_MAX_SCALE = 100.0  # an `x` that spreads further needs standardising anyway
_MOST_LOST_NODES, _MOST_LOST_EDGES = 0.25, 0.5  # beyond these shares, a graph may be only new rows


class Prepared(NamedTuple):
    graph: InputGraph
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
) -> tuple[Prepared, Tensor]:
    """A changed graph, read as the old one was, and the old nodes' `new_indices` in it.

    If it ``keeps_rows``, old attributes may serve.
    """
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
    return new._replace(record=new.record._replace(**kept)), new_index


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
    return Prepared(graph, network, blocks, record)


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
    is_labelled = hasattr(values, "to_frame") and list(getattr(values, "index", ())) not in (
        [],
        list(range(len(values))),
    )
    return is_frame or is_labelled or isinstance(values, NodeTable)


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
