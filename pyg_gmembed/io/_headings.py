"""What a column's heading, or an attribute's name, says that it holds."""

import re

from pyg_gmembed.io._source import Source

LENGTH_WORDS = ("length", "distance", "cost", "dist", "len")
WEIGHT_WORDS = ("weight", "value")
_ENDS = (
    "source/target source/destination src/dst src/dest from/to start/end origin/destination "
    "origin/dest parent/child tail/head subject/object"
)
_LETTERS = " u/v i/j"  # headings or names, so they need other evidence
_PAIRED = (
    r"(node|id|vertex|name|protein|gene|user|person|city)(id)?[12ab]",
    r"(node|id|vertex|name|protein|gene|user|person|city)(id)?[xy]|entity[12]",
)
_ID = (
    r"(^|[\W_]|osm|pm|su|uu|edge|link|node|gene|user|row|object)(id|index|key)$|^(edge|row|no\.?)$"
)


def end_columns(labels: list[str], letters: bool = True) -> tuple[int, int] | None:
    """The columns whose headings name the two ends of an edge."""
    words = [re.sub(r"(?<=id)\(.*\)|[^a-z0-9]", "", label.lower()) for label in labels]
    stems = [re.sub("^node|(node)?(id|name)?$", "", word) for word in words]
    for pair in (_ENDS + _LETTERS * letters).split():
        tail, head = pair.split("/")
        for known in (words, stems):
            if tail in known and head in known:
                return known.index(tail), known.index(head)
    for pattern in _PAIRED:
        paired = [k for k, word in enumerate(words) if re.fullmatch(pattern, word)]
        if len(paired) == 2:
            return paired[0], paired[1]
    return None


def is_row_names(label: str) -> bool:
    """Whether this is what pandas or R writes above a table's own row names."""
    return bool(re.fullmatch(r"|#|Unnamed: \d+|\.\.\.1", label))


def is_id(label: str) -> bool:
    return is_row_names(label) or bool(
        re.search(_ID, label.lower()) or re.search("[a-z]I[dD]$", label)
    )


def is_length(label: str) -> bool:
    """Whether a heading such as 'Length', 'edge_length' or 'Distance (km)' names lengths."""
    return not is_id(label) and bool({*re.findall("[a-z]+", label.lower())} & {*LENGTH_WORDS})


def is_measure(label: str) -> bool:
    return is_length(label) or label.lower() in WEIGHT_WORDS


def is_relation(label: str) -> bool:
    return bool(
        re.fullmatch(r"(predicate|rel|relation(ship)?|interaction)(.?type)?", label.lower())
    )


def choose_length(source: Source, labels: list[str]) -> str | None:
    lengths = [] if source.options.hops else list(filter(is_length, labels))
    lengths = [label for label in lengths if label.lower() in LENGTH_WORDS[:3]] or lengths
    if len(lengths) > 1:
        listed = " and ".join(map(repr, lengths))
        source.fail(f"{listed} could each be the lengths; choose with --length, or use --hops")
    return lengths[0] if lengths else None


def choose_weight(source: Source, labels: list[str]) -> str | None:
    """Of the headings of numbers: the one that says so, or else the first. Never an id."""
    labels = [label for label in labels if not is_length(label)]
    named = [label for label in labels if label.lower() in WEIGHT_WORDS]
    others = [label for label in labels if not is_id(label)]
    if not named and len(others) > 1 and is_id(labels[0]):
        source.note(f"no heading says which of {', '.join(others)} is a weight, so none is read")
        return None
    return next(iter(named + others), None)
