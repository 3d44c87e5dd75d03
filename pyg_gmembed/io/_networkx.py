"""GraphML and GML, which networkx parses."""

import re
from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from pyg_gmembed.io._graph import Column, Records, is_length_label
from pyg_gmembed.io._source import Options, Source


def read_graphml(source: Source, options: Options) -> Records:
    if b"<!ENTITY" in source.data:
        source.fail("XML entity definitions are not read, as they can expand without end")
    text = re.sub(r"^\s*<\?xml[^>]*\?>", "", source.data.decode())  # its encoding is settled
    graph = _parsed(source, "GraphML", lambda: nx.parse_graphml(text, force_multigraph=True))
    if text.count("<graph ") + text.count("<graph>") > 1:
        source.note("there are several graphs, and only the first is read")
    return _records(source, graph, [str(node) for node in graph], options)


def read_gml(source: Source, options: Options) -> Records:
    text = source.data.decode()
    if not re.search(r"\bmultigraph\s+1", text):  # or a repeated edge would be refused
        text = re.sub(r"\bmultigraph\s+0", "", text)
        text = re.sub(r"\bgraph(\s*)\[", r"graph\1[ multigraph 1 ", text, count=1)
    text = re.sub(r"\blabel([ \t]+)([-+\d.]+)(?=[\s\]])", r'label\1"\2"', text)  # 007 is not 7
    graph = _parsed(source, "GML", lambda: nx.parse_gml(text, label=None))
    labels = [str(label) for _, label in graph.nodes(data="label") if label is not None]
    if len(set(labels)) < len(graph):
        if labels:
            source.note("labels repeat or are missing, so nodes are named by their ids")
        labels = [str(node) for node in graph]
    return _records(source, graph, labels, options)


def _parsed(source: Source, name: str, parse: Callable[[], Any]) -> Any:
    try:
        return parse()
    except RecursionError:
        source.fail(f"the {name} is nested too deeply")
    except (nx.NetworkXError, ParseError, ValueError, LookupError, TypeError, AttributeError) as e:
        source.fail(f"this is not valid {name} ({e})")


def _records(source: Source, graph: Any, names: list[str], options: Options) -> Records:
    index = {node: k for k, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    tails, heads = (np.array([index[edge[side]] for edge in edges]) for side in range(2))
    defaults = graph.graph.get("edge_default", {})
    columns = attribute_columns(source, [{**defaults, **edge[2]} for edge in edges], options)
    return Records(names, tails, heads, columns, graph.is_directed())


def attribute_columns(
    source: Source, edges: list[dict[Any, Any]], options: Options
) -> list[Column]:
    """The edges' attributes that hold lengths or other numbers."""
    keys = [key for key in {key: None for edge in edges for key in edge} if key != "id"]
    if options.length is None:
        lengths = [key for key in keys if is_length_label(str(key))]
    else:
        lengths = [key for key in keys if str(key).casefold() == str(options.length).casefold()]
        if not lengths:
            known = ", ".join(map(str, keys)) or "none"
            source.fail(f"--length {options.length} is no attribute; the edges have {known}")
    keys.sort(key=lambda key: key not in ("weight", "value"))
    columns = [
        Column(str(key), np.array([_number(edge.get(key)) for edge in edges]), key in lengths)
        for key in keys
    ]
    return [c for c in columns if c.is_length or not np.isnan(c.values).all()]


def _number(value: Any) -> float:
    try:
        return np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
