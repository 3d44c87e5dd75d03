"""The first step of both `pretrain` and `Pretrained.extend`."""

from typing import Any, NamedTuple

import torch

from pyg_gmembed._graphs.convert import warn_of_labels
from pyg_gmembed._graphs.graph import InputGraph
from pyg_gmembed._storage.state import EmbeddingState
from pyg_gmembed.distances import GraphDistances, GraphLike
from pyg_gmembed.pretraining._attributes import reduced_attributes
from pyg_gmembed.pretraining._input import input_graph, network_of
from pyg_gmembed.pretraining._network import Network
from pyg_gmembed.pretraining._recipe import AttributeBlocks, attribute_blocks
from pyg_gmembed.pretraining._record import Record

_MAX_SCALE = 100.0  # an `x` that spreads further needs standardising anyway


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
    graph = input_graph(given, length_attr, weight_attr, attributes)
    warn_of_labels(given)
    plain = GraphDistances(graph, directed=False)
    network = network_of(graph, plain, directed)
    if network.ties.matrix.nnz == 0:
        raise ValueError("The graph has no edges of positive weight, so there is nothing to learn.")
    reduced = reduced_attributes(graph, generator)
    blocks = attribute_blocks(reduced, network, generator)
    has_attributes = blocks.undiffused.size(1) > 0
    record = Record(
        *network.edges(),
        directed=network.directed,
        weight_attr=weight_attr,
        edge_types=graph.edge_types,
        typed_edges=None if graph.edge_types is None else graph.edge_index.int(),
        has_attributes=has_attributes,
        attributes=blocks.undiffused.half() if has_attributes else None,
        appended_scale=min(max(reduced.spread, 1.0), _MAX_SCALE),
    )
    return Prepared(graph, plain, network, blocks, record)


def prepare_like(
    old: EmbeddingState,
    record: Record,
    given: GraphLike,
    attributes: Any,
    generator: torch.Generator,
) -> Prepared:
    """A changed graph, read as the old one was."""
    names = record.weight_attr, old.graph.length_attr
    new = prepare(
        given, attributes if record.has_attributes else False, *names, record.directed, generator
    )
    old.graph.require_unit(new.graph.lengths is not None, "pretrain")
    if record.has_attributes and all(x is None for x in new.graph.attributes):
        raise ValueError(
            "The old features were made from attributes, and this graph has none. Pass them as "
            "'attributes', or as --attributes to the command."
        )
    kept = new.record._replace(
        has_attributes=record.has_attributes, appended_scale=record.appended_scale
    )
    return new._replace(record=kept)
