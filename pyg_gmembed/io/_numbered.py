"""Formats that declare their nodes, numbered from 1: Matrix Market, DIMACS, PACE and Pajek."""

import re

import numpy as np

from pyg_gmembed._kernels.text import plain_numbers
from pyg_gmembed.io._graph import Records, third_column
from pyg_gmembed.io._rows import Numbers, Rows, is_number
from pyg_gmembed.io._source import Options, Source

_PROBLEM_LINE = re.compile(rb"(?m)^[ \t]*p[ \t]+(\S+)[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t]*\n")
_PAJEK_TOKEN = re.compile(r'"([^"]*)"|(\S+)')


def _line_of(source: Source, offset: int) -> int:
    return source.data.count(b"\n", 0, offset) + 1


def _read_entries(
    source: Source, options: Options, after: int, counts: tuple[int, int], tag: str, comments: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ends ``[2, E]``, values and lines of the rows ``[tag] u v [value]`` from offset ``after``."""
    (num_nodes, num_entries), line, skip = counts, _line_of(source, after), len(tag)
    source.check_node_count(num_nodes, line - 1)
    rows, ends = Rows(source.data, " ", comments), [np.empty((2, 0), np.int32)]
    numbers = Numbers(rows, source, options.decimal, " ")
    for chunk in rows.chunks(skip + 3, after, line):
        pair = np.stack([plain_numbers(rows.text, chunk.spans[:, skip + k].copy()) for k in (0, 1)])
        good = ((pair >= 1) & (pair <= num_nodes) & (pair == pair.round())).all(0)
        good &= rows.text[chunk.offsets] == ord(tag) if tag else True
        if not good.all():
            form = f"{tag} u v".strip()
            source.fail(
                f"expected '{form}', with nodes from 1 to {num_nodes}", chunk.lines[good.argmin()]
            )
        ends.append(pair.astype(np.int32) - 1)
        if (chunk.widths > skip + 2).any():
            numbers.add(chunk.spans[:, skip + 2], chunk.lines)
        else:
            numbers.add_blanks(chunk.lines)
    values, lines = numbers.finish(strict=True)
    if len(values) != num_entries:
        source.fail(f"it promises {num_entries} entries, but {len(values)} follow", line - 1)
    return np.concatenate(ends, 1), values, lines


def _counted_names(count: int) -> list[str]:
    return list(map(str, range(1, count + 1)))


def read_matrix_market(source: Source, options: Options) -> Records:
    """SciPy's reader refuses the common banner with one %, and reports no lines."""
    banner = source.head.lstrip().split(b"\n", 1)[0].decode().lower().split()
    if "coordinate" not in banner or "complex" in banner:
        source.fail("only real or pattern Matrix Market files in coordinate form hold a graph", 1)
    size = re.search(rb"(?m)^[ \t]*([^%\s].*)\n", source.data)
    fields = size[1].split() if size else []
    if size is None or len(fields) != 3 or not all(f.isdigit() and len(f) < 30 for f in fields):
        source.fail("the line of rows, columns and entries is missing")
    height, width, entries = map(int, fields)
    if height != width:
        line = _line_of(source, size.start())
        source.fail(f"a graph's matrix is square, not {height} by {width}", line)
    ends, values, lines = _read_entries(source, options, size.end(), (height, entries), "", "%")
    columns = third_column(source, options, values, lines)
    return Records(_counted_names(height), ends[0], ends[1], columns, "general" in banner)


def read_dimacs(source: Source, options: Options) -> Records:
    """Shortest-path and colouring files of the DIMACS challenges, and PACE's."""
    problem = _PROBLEM_LINE.search(source.data)
    if problem is None:
        source.fail("the line 'p KIND NODES EDGES' is missing")
    kind, counts = problem[1].decode(), (int(problem[2]), int(problem[3]))
    if kind in ("max", "min", "asn", "cnf"):
        line = _line_of(source, problem.start())
        source.fail(f"a DIMACS '{kind}' problem gives no lengths", line)
    tag = {"sp": "a", "edge": "e", "edges": "e", "col": "e"}.get(kind, "")
    ends, values, lines = _read_entries(source, options, problem.end(), counts, tag, "c")
    columns = third_column(source, options, values, lines, is_length=True)
    return Records(_counted_names(counts[0]), ends[0], ends[1], columns, directed=kind == "sp")


def read_pajek(source: Source, options: Options) -> Records:
    """networkx's reader loses the second of *Arcs and *Edges, and needs every vertex listed."""
    names: list[str] = []
    edges: list[tuple[int, int, float, int]] = []
    section, one_way, row = "", [], 0

    def node(token: str, line: int) -> int:
        if not (token.isdecimal() and len(token) < 30 and 1 <= int(token) <= len(names)):
            source.fail(f"{token!r} is not a vertex from 1 to {len(names)}", line)
        return int(token) - 1

    for line, text in enumerate(source.data.decode().split("\n"), 1):
        tokens = [quoted or bare for quoted, bare in _PAJEK_TOKEN.findall(text)]
        if not tokens or text.lstrip().startswith("%"):
            continue
        count = len(edges)
        if text.lstrip().startswith("*"):
            section, row = tokens[0].lower(), 0
            if section == "*vertices":
                if names or not re.fullmatch(r"\d{1,30}", "".join(tokens[1:2]), re.ASCII):
                    source.fail("expected one '*Vertices N' in the file", line)
                source.check_node_count(int(tokens[1]), line)
                names = _counted_names(int(tokens[1]))
        elif section == "*vertices":
            k = node(tokens[0], line)
            names[k] = "".join(tokens[1:2]) or names[k]
        elif section in ("*edges", "*arcs") and len(tokens) > 1:
            value = _float("".join(tokens[2:3]))
            edges.append((node(tokens[0], line), node(tokens[1], line), value, line))
        elif section in ("*edgeslist", "*arcslist"):
            edges += [(node(tokens[0], line), node(t, line), np.nan, line) for t in tokens[1:]]
        elif (
            section == "*matrix" and len(tokens) == len(names) > row and all(map(is_number, tokens))
        ):
            edges += [(row, k, _float(t), line) for k, t in enumerate(tokens) if _float(t)]
            row += 1
        else:
            source.fail(f"this line does not fit the Pajek section {section or 'at the top'}", line)
        one_way += [not section.startswith("*edges")] * (len(edges) - count)

    if len(set(names)) < len(names):
        source.note("labels repeat, so nodes are named by their numbers")
        names = _counted_names(len(names))
    if any(one_way):
        two_way = [edge for edge, arc in zip(edges, one_way, strict=True) if not arc]
        edges += [(v, u, value, line) for u, v, value, line in two_way]
    tails, heads, values, lines = np.array(edges).reshape(-1, 4).T
    return Records(names, tails, heads, third_column(source, options, values, lines), any(one_way))


def _float(token: str) -> float:
    try:
        return float(token.replace(",", "."))
    except ValueError:
        return np.nan
