"""Formats whose nodes and edges have attributes: GraphML, GEXF, GML and node-link JSON.

networkx parses GML. Its XML readers lose nested edges, edges that share an id, and some defaults.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import networkx as nx
import numpy as np

from pyg_gmembed.io._records import Records, attribute_columns
from pyg_gmembed.io.table import to_number
from pyg_gmembed.io.text import Source

Attributes = dict[Any, Any]
Edge = tuple[Any, Any, Attributes, bool]  # its ends' ids, and whether it has a direction

_GML_TOKEN = re.compile(
    r'"[^"]*"|#.*'  # texts and comments stay as they are
    r"|(?P<key>\blabel[ \t]+(?=[-+\d.])|\b\w+[ \t]+(?=(?i:[-+]?(?:nan|inf)\b)))(?P<text>[^\s\]]+)"
    r"|(?P<mantissa>\s[-+]?\d+)(?=[eE][-+]?\d)"
)


def read_graphml(source: Source) -> Records:
    root, graph = _parse_xml(source, "GraphML")
    if graph.find(".//{*}hyperedge") is not None:
        source.fail("this is a hypergraph, which is not read")
    keys = [key for key in root.iterfind("{*}key") if key.get("attr.type") != "boolean"]
    titles = {key.get("id"): key.get("attr.name", key.get("id")) for key in keys}
    defaults = _defaults([key for key in keys if key.get("for", "all") in ("edge", "all")], titles)

    nodes: dict[Any, Attributes] = {}
    edges: list[Edge] = []

    def collect(part: Any, usual: str) -> None:
        usual = part.get("edgedefault", usual)
        for item in part:
            given = {data.get("key"): data.text for data in item.iterfind("{*}data")}
            values = {titles[key]: text for key, text in given.items() if key in titles}
            drawn = item.findtext("{*}data//{*}NodeLabel") or item.findtext("{*}data//{*}EdgeLabel")
            if item.tag.endswith("node"):  # yEd draws its labels
                name = values.get("name")
                label = drawn.strip() if drawn else values.get("label")
                nodes[item.get("id")] = {"name": name, "label": label}
            elif item.tag.endswith("edge"):
                values = defaults | values
                one_way = item.get("directed", usual) in ("true", "1", "directed")
                labelled = values | {"label": drawn} if drawn else values
                edges.append((item.get("source"), item.get("target"), labelled, one_way))
            for inner in item.iterfind("{*}graph"):
                collect(inner, usual)

    with _parsing(source, "GraphML"):
        collect(graph, "undirected")
    is_generated = all(re.fullmatch(r"n\d+(::n\d+)*", str(node)) for node in nodes)
    return _records(source, nodes, edges, ["name", "label"] if is_generated else [])


def read_gexf(source: Source) -> Records:
    _, graph = _parse_xml(source, "GEXF")
    keys = graph.findall("{*}attributes[@class='edge']/{*}attribute")
    keys = [key for key in keys if key.get("type") != "boolean"]
    titles = {key.get("id"): key.get("title") for key in keys if key.get("title") != "networkx_key"}
    titles["weight"] = "weight"  # the id of an edge's own weight, where that changes with time
    defaults = _defaults(keys, titles)
    edges = []
    for edge in graph.iterfind(".//{*}edge"):
        found = sorted(edge.iterfind("*/{*}attvalue"), key=_start_of)  # the latest value counts
        named = ((titles.get(item.get("for", item.get("id"))), item.get("value")) for item in found)
        values = defaults | {title: value for title, value in named if title}
        if "weight" in edge.attrib:
            values["weight"] = edge.get("weight")
        one_way = edge.get("type", graph.get("defaultedgetype")) == "directed"
        edges.append((edge.get("source"), edge.get("target"), values, one_way))
    if source.options.length == "weight" or any("weight" in edge[2] for edge in edges):
        for edge in edges:
            edge[2].setdefault("weight", 1)
    nodes = {node.get("id"): node.attrib for node in graph.iterfind(".//{*}node")}
    return _records(source, nodes, edges, ["label"])


def _start_of(value: Any) -> tuple[float, str]:
    """Times are numbers, or dates that sort as text."""
    start = value.get("start", value.get("timestamp", ""))
    return float(np.nan_to_num(to_number(start), nan=-np.inf)), start


def read_gml(source: Source) -> Records:
    text = source.data.decode()
    if not re.search(r"\bmultigraph\s+1", text):  # or a repeated edge would be refused
        text = re.sub(r"\bmultigraph\s+0", "", text)
        text = re.sub(r"\bgraph(\s*)\[", r"graph\1[ multigraph 1 ", text, count=1)
    text = _GML_TOKEN.sub(_for_networkx, text)
    with _parsing(source, "GML"):
        graph = nx.parse_gml(text, label=None)
    edges = [(*edge, graph.is_directed()) for edge in graph.edges(data=True)]
    return _records(source, dict(graph.nodes), edges, ["label", "name"])


def _for_networkx(token: re.Match[str]) -> str:
    """networkx would take the label 007 for 7, refuse NaN, and read 1e-05 as 1."""
    if token["key"]:
        return f'{token["key"]}"{token["text"]}"'
    return token[0] + ".0" * bool(token["mantissa"])


def read_node_link(source: Source) -> Records:
    """As networkx and D3 write it. D3's links may give the nodes' positions in the list."""
    with _parsing(source, "node-link JSON"):
        document = json.loads(source.data)
        links = document["links" if "links" in document else "edges"]
        listed = [node if isinstance(node, dict) else {"id": node} for node in document["nodes"]]
        ids = [_json_id(node.get("id", node.get("name", k))) for k, node in enumerate(listed)]
        ends = [link.pop(key) for link in links for key in ("source", "target")]
        are_positions = all(type(end) is int and 0 <= end < len(ids) for end in ends)
        has_ids = all("id" in node for node in listed)
        if are_positions and not (has_ids and {*map(str, ends)} <= {*ids}):
            ends = [ids[end] for end in ends]
        ends = list(map(_json_id, ends))
        directed = document.get("directed")
    if len(set(ids)) < len(ids):
        source.fail("two nodes have the same id or name")
    edges = list(zip(ends[::2], ends[1::2], links, [directed is True] * len(links), strict=True))
    records = _records(source, {node: {} for node in ids}, edges, [])
    return replace(records, directed=None) if directed is None else records


def _json_id(value: Any) -> str:
    value = value["id"] if isinstance(value, dict) else value
    return "" if value is None else str(tuple(value) if isinstance(value, list) else value)


@contextmanager
def _parsing(source: Source, name: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        source.fail(f"the {name} is nested too deeply")
    except KeyError as key:
        source.fail(f"this is not valid {name}, as {key} is missing")
    except (nx.NetworkXError, SyntaxError, ValueError, IndexError, TypeError, AttributeError) as e:
        source.fail(f"this is not valid {name} ({e})")


def _parse_xml(source: Source, name: str) -> tuple[Any, Any]:
    """The document's root, and its first graph."""
    if b"<!ENTITY" in source.data:
        source.fail("XML entity definitions are not read, as they can expand without end")
    with _parsing(source, name):
        root = ElementTree.fromstring(
            (source.data.decode() if source.options.encoding else source.raw).lstrip()
        )
    graphs = root.findall("{*}graph")
    if not graphs:
        source.fail(f"this is not valid {name}, as it holds no graph")
    if len(graphs) > 1:
        source.note("there are several graphs, and only the first is read")
    return root, graphs[0]


def _defaults(keys: list[Any], titles: dict[str, str]) -> Attributes:
    found = {titles.get(key.get("id")): key.findtext("{*}default") for key in keys}
    return {title: text for title, text in found.items() if title and text}


def _records(
    source: Source, nodes: dict[Any, Attributes], edges: list[Edge], naming: list[str]
) -> Records:
    """Nodes are named by the first attribute in ``naming`` that tells them apart, or by id."""
    unlisted = {end: None for edge in edges for end in edge[:2] if end not in nodes}
    nodes = nodes | {end: {} for end in unlisted}
    if None in nodes or "" in nodes:
        source.fail("a node's id, or an edge's source or target, is blank")
    if 0 < len(unlisted) < len(nodes):
        source.note(f"edges lead to nodes that are not listed, such as {next(iter(unlisted))!r}")
    labels = [
        [str(n[key]) for n in nodes.values() if n.get(key) not in (None, "")] for key in naming
    ]
    distinct = [names for names in labels if len(set(names)) == len(nodes)]
    if any(labels) and not distinct:
        source.note("labels repeat or are missing, so nodes are named by their ids")
    index = {node: k for k, node in enumerate(nodes)}
    ends = np.array([[index[edge[side]] for edge in edges] for side in (0, 1)])
    columns = attribute_columns(source, [edge[2] for edge in edges])
    names = distinct[0] if distinct else list(map(str, nodes))
    return Records(names, ends, columns, np.array([edge[3] for edge in edges]))
