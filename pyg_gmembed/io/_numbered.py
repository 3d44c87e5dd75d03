"""Formats that declare their nodes, numbered from 1: Matrix Market, DIMACS, TNTP and Pajek."""

import re
from collections.abc import Sequence

import numpy as np

from pyg_gmembed.io._matrices import with_sides
from pyg_gmembed.io._records import Column, Records, sole_column
from pyg_gmembed.io.headings import length_rank
from pyg_gmembed.io.table import Table, is_number, to_number
from pyg_gmembed.io.text import Delimited, Source

_TNTP_COLUMNS = "init_node term_node capacity length free_flow_time b power speed toll link_type"
# Neither a relation's number, as in "1: 2 3", nor a span of time, as in "[2-*]", is a token.
_PAJEK_TOKEN = re.compile(r'^\s*\d+:(?!\S)|\[[-\d*, ]+\]|"([^"]*)"|(\S+)')
_PAJEK_EXTRAS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")


def _find(source: Source, pattern: bytes, what: str) -> tuple[re.Match[bytes], int]:
    """The first line that starts with a pattern, and its number."""
    if not (found := re.search(rb"(?m)^[ \t]*" + pattern, source.data)):
        source.fail(f"the line {what} is missing")
    return found, source.data.count(b"\n", 0, found.start()) + 1


def _read_entries(
    source: Source, line: int, counts: Sequence[bytes], comments: str, tag: str = "", value: int = 2
) -> tuple[list[str], np.ndarray, Column]:
    """The names, ends and values of the rows ``[tag] u v [value]`` below ``line``."""
    names = source.numbered_names(int(counts[0]), 1, line)
    text = Delimited(source, " ", comments, line + 1)
    text.start = next((row.line for row in text.rows()), text.start)
    skip = len(tag)
    table = Table(source, None, text.columns([skip, skip + 1, skip + value, 0]), text.line_of, " ")
    ends = np.stack([table.numbers(side, strict=True) for side in (0, 1)])
    good = ((ends >= 1) & (ends <= len(names)) & (ends == ends.round())).all(0)
    if tag and table.columns[3].unique().to_pylist() != [tag]:
        good &= np.array(table.columns[3]) == tag
    if not good.all():
        fault = f"expected '{f'{tag} u v'.strip()}', with nodes from 1 to {len(names)}"
        source.fail(fault, table.line_of(int(good.argmin())))
    promised = int(counts[1])
    is_doubled = tag == "e" and 2 * min(promised, len(good)) == max(promised, len(good))
    if len(good) != promised and not is_doubled:  # colouring files may count each edge both ways
        source.fail(f"it promises {promised} entries, but {len(good)} follow", line)
    column = Column("", table.numbers(2, strict=True), False, table.line_of)
    return names, ends.astype(np.int32) - 1, column


def read_matrix_market(source: Source) -> Records:
    """SciPy's reader refuses the common banner with one %, and reports no lines."""
    banner = source.head.lstrip().split("\n", 1)[0].lower().split()
    if "coordinate" not in banner or "complex" in banner:
        source.fail("only real or pattern Matrix Market files in coordinate form hold a graph", 1)
    found, line = _find(source, rb"[^%\s].*", "of rows, columns and entries")
    if not re.fullmatch(rb"(\s*\b\d{1,30}\b){3}\s*", found[0]):
        source.fail("the line of rows, columns and entries is missing", line)
    height, width, entries = found[0].split()
    names, ends, column = _read_entries(source, line, [max(height, width, key=int), entries], "%")
    if "skew-symmetric" in banner:
        ends = np.hstack([ends, ends[::-1]])
        column = Column("", np.concatenate([column.values, -column.values]), False)
    directed = "general" in banner or "skew-symmetric" in banner
    records = Records(names, ends, sole_column(source, column), directed)
    return with_sides(source, records, (int(height), int(width)))


def read_dimacs(source: Source) -> Records:
    """Shortest-path and colouring files of the DIMACS challenges, and PACE's."""
    pattern = rb"p[ \t]+(\S+)[ \t]+(\d{1,30})[ \t]+(\d{1,30})[ \t]*\n"
    problem, line = _find(source, pattern, "'p KIND NODES EDGES'")
    kind = problem[1].decode()
    if kind in ("hs", "htd"):
        source.fail("this is a hypergraph, which is not read", line)
    if kind in ("max", "min", "asn", "cnf"):
        source.fail(f"a DIMACS '{kind}' problem gives no lengths", line)
    tag = {"sp": "a", "edge": "e", "edges": "e", "col": "e"}.get(kind, "")
    names, ends, column = _read_entries(
        source, line, problem.groups()[1:], "cndvx", tag
    )  # these describe nodes
    return Records(names, ends, sole_column(source, column._replace(is_length=True)), kind == "sp")


def read_tntp(source: Source) -> Records:
    """A road network of the Transportation Networks collection."""
    nodes, _ = _find(source, rb"<NUMBER OF NODES>\s*(\d{1,30})", "<NUMBER OF NODES>")
    links, _ = _find(source, rb"<NUMBER OF LINKS>\s*(\d{1,30})", "<NUMBER OF LINKS>")
    end, line = _find(source, rb"<END OF METADATA>.*(?:\s*~(.*))*", "<END OF METADATA>")
    heading = (end[1] or b"").decode().lower().strip(" \t;")
    labels = re.split(r" *\t\s*" if "\t" in heading else " +", heading)
    if not any(map(length_rank, labels)) or ("\t" not in heading and "node" in labels):
        labels = _TNTP_COLUMNS.split()
    label = str(source.options.length or max(labels, key=length_rank)).lower()
    label = {str(k): name for k, name in enumerate(labels, 1)}.get(label, label)
    if label not in labels[2:]:
        source.fail(f"--length {label} is no column; there are {', '.join(labels[2:])}")
    source.data = source.data.replace(b";", b"")
    counts = [nodes[1], links[1]]
    names, ends, column = _read_entries(source, line, counts, "~", value=labels.index(label))
    first = re.search(rb"<FIRST THRU NODE>\s*(\d{1,18})", source.data)
    is_zone = np.arange(1, len(names) + 1) < int(first[1]) if first and int(first[1]) > 1 else None
    return Records(names, ends, [column._replace(label=label, is_length=True)], True, is_zone)


def read_pajek(source: Source) -> Records:
    """networkx's reader loses the second of *Arcs and *Edges, and needs every vertex listed."""
    network = _PajekNetwork(source)
    for line, text in enumerate(source.data.decode().split("\n"), 1):
        tokens = [
            found[found.lastindex] for found in _PAJEK_TOKEN.finditer(text) if found.lastindex
        ]
        if not tokens or text.lstrip().startswith("%"):
            continue
        keyword = tokens[0].lower() if text.lstrip().startswith("*") else ""
        if keyword == "*network" and network.names:
            source.note("there are several networks, and only the first is read", line)
            break
        if network.section in _PAJEK_EXTRAS and keyword in ("", "*vertices"):
            continue
        if keyword:
            network.start_section(keyword, text, line)
        else:
            network.add_row(tokens, line)

    names = network.names
    if not names:
        source.fail("there is no Pajek network with '*Vertices N'")
    if len(set(names)) < len(names):
        source.note("labels repeat, so nodes are named by their numbers")
        names = source.numbered_names(len(names), 1)
    fields = np.array(network.edges, np.float64).reshape(-1, 5).T
    values, lines, one_way = fields[2:]
    if not network.has_values:
        values[:] = np.nan
    column = Column("", values, False, lambda edge: int(lines[edge]))
    return Records(names, fields[:2], sole_column(source, column), one_way > 0)


class _PajekNetwork:
    def __init__(self, source: Source) -> None:
        self.names: list[str] = []
        self.edges: list[tuple[int, int, float, int, bool]] = []  # the last: whether it is an arc
        self.section = ""
        self.has_values = False
        self._source = source
        self._first_mode = 0  # a two-mode matrix has rows for this, and columns for the rest
        self._row = 0

    def start_section(self, keyword: str, text: str, line: int) -> None:
        self.section = keyword
        self._row = 0
        if keyword == "*vertices":
            sizes = re.match(r"\s*\S+\s+(\d{1,30})\b(?:\s+(\d{1,30}))?", text, re.ASCII)
            if self.names or not sizes:
                self._source.fail("expected one '*Vertices N' in a network", line)
            self.names = self._source.numbered_names(int(sizes[1]), 1, line)
            self._first_mode = int(sizes[2] or 0)

    def add_row(self, tokens: list[str], line: int) -> None:
        section, names, fail = self.section, self.names, self._source.fail

        def node(token: str) -> int:
            if not (token.isdecimal() and len(token) < 30 and 1 <= int(token) <= len(names)):
                fail(f"{token!r} is not a vertex from 1 to {len(names)}", line)
            return int(token) - 1

        if section == "*vertices":
            names[node(tokens[0])] = "".join(tokens[1:2]) or names[node(tokens[0])]
        elif section in ("*edges", "*arcs") and len(tokens) > 1:
            is_given = len(tokens) == 3 or (len(tokens) > 3 and not tokens[2].isalpha())
            value = to_number(tokens[2].replace(",", ".")) if is_given else 1  # Pajek's default
            self.has_values |= is_given
            self.edges.append((node(tokens[0]), node(tokens[1]), value, line, section == "*arcs"))
        elif section in ("*edgeslist", "*arcslist"):
            is_arc = section == "*arcslist"
            self.edges += [(node(tokens[0]), node(token), 1, line, is_arc) for token in tokens[1:]]
        elif section == "*matrix" and all(map(is_number, tokens)):
            shift = len(names) - len(tokens)
            if shift not in (0, self._first_mode) or self._row >= (shift or len(names)):
                fail("this row does not fit the size of the *Matrix", line)
            cells = enumerate((to_number(token.replace(",", ".")) for token in tokens), shift)
            self.edges += [(self._row, k, value, line, not shift) for k, value in cells if value]
            self.has_values = True
            self._row += 1
        else:
            fail(f"this line does not fit the Pajek section {section or 'at the top'}", line)
