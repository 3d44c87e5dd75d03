"""What a column's heading, or an attribute's name, says that it holds."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

LENGTH_WORDS = ("length", "distance", "cost", "dist", "len")
WEIGHT_WORDS = ("weight", "value", "rating", "score", "count", "strength", "amount", "similarity")

_JOURNEY = "travel|trip|transfer|transit|driv(e|ing)|walk(ing)?|ride|flight|air|run|flow|elapsed"
_DURATION = (
    rf"duration|latency|minutes|seconds|hours|^(min|sec)s$|({_JOURNEY})time|^time(min|sec|s|h)?$"
)
_LENGTH_UNITS = {"km", "kilometers", "kilometres", "meters", "metres", "miles"}
_MOMENTS = {"timestamp", "date", "datetime", "year", "ts", "t", "epoch", "created", "at", "since"}
_ENDS = (
    "source/target source/destination source/dest src/dst src/dest src/tgt src/trg from/to "
    "start/end origin/destination origin/dest orig/dest parent/child tail/head subject/object "
    "init/term sender/receiver sender/recipient caller/callee pickup/dropoff"
)
_ONE_WAY_ENDS = "citing/cited citer/cited follower/followee follower/followed follower/following"
_WEAK_ENDS = "u/v i/j 1/2 a/b x/y"  # headings or names, so they need other evidence
_CUT_AT = 10  # characters, as a shapefile cuts its headings
_NO_NODE = r"time|date|day|year|lat(itude)?$|lon(gitude)?$|lng|coord|^[xy]\d?$|type|^port$"
_ID = (
    r"(^|[\W_]|osm|pm|su|uu|edge|link|node|gene|user|row|object)(id|index|key)$|^(edge|row|no\.?)$"
)
_PEOPLE = (
    "user customer member person author actor student patient developer viewer reader listener "
    "client shopper visitor"
)
_THINGS = (
    "item product movie film book song track artist album paper article document term word tag "
    "business place venue course game video post group event project repo repository order "
    "drug disease gene protein compound plant pollinator company skill job category "
    "sku asin isbn store restaurant hotel playlist recipe anime"
)
_KINDS = f"{_PEOPLE} {_THINGS}"
_ROLES = (
    r"friend|follow|parent|child|manager|boss|supervisor|neighbo|other|partner|contact|next|prev"
    r"|related|similar|refer|cit|repl|mention|buyer|seller|lender|borrower|winner|loser|home|away"
    r"|left|right|first|second|target|source|node|rate[re]|trust|invit|mentor|co.?author"
)


def words(label: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", label)]


class EndPair(NamedTuple):
    """Two headings that differ only as from and to do. The best pair sorts first."""

    is_weak: bool  # as a and b are, or 1 and 2
    is_vague: bool  # whether the rest of the headings may name something other than a node
    rank: int
    columns: tuple[int, int]


def end_pairs(labels: Sequence[str], weak: bool = True) -> list[EndPair]:
    """The pairs of headings such as from_stop and to_stop, best first."""
    plain = ["".join(words(re.sub(r"(?i)(?<=id)\(.*\)", "", label))) for label in labels[:256]]

    def column_called(wanted: str, like: int) -> int | None:
        for k, label in enumerate(plain):
            is_cut = len(labels[k]) == _CUT_AT and len(label) > 5 and wanted.startswith(label)
            is_like_cut = len(labels[like]) == _CUT_AT and label.startswith(wanted)
            if k != like and (label == wanted or is_cut or is_like_cut):
                return k
        return None

    found = []
    for rank, pair in enumerate(f"{_ENDS} {_ONE_WAY_ENDS} {_WEAK_ENDS * weak}".split()):
        tail, head = pair.split("/")
        for k, label in enumerate(plain):
            for match in re.finditer(tail, label) if tail in label else ():
                before, after = label[: match.start()], label[match.end() :]
                stem, other = before + after, column_called(before + head + after, k)
                is_measure = re.search(_NO_NODE, stem) or stem in (*WEIGHT_WORDS, *LENGTH_WORDS)
                if other is not None and not is_measure and not label.isdigit():
                    is_vague = label in ("a", "x") or not re.fullmatch(r"(node)?|.*id", stem)
                    found.append(EndPair(len(tail) == 1, is_vague, rank, (k, other)))
    return sorted(found)


def are_one_way(labels: Sequence[str]) -> bool:
    """Whether the headings of the ends state a direction, as citing and cited do."""
    pairs = (pair.split("/") for pair in _ONE_WAY_ENDS.split())
    return any(tail in labels[0].lower() and head in labels[1].lower() for tail, head in pairs)


def names_an_end(label: str) -> bool:
    """Whether a column of nodes is often headed so."""
    known = re.split("[ /]", f"{_ENDS} {_ONE_WAY_ENDS} {_KINDS} node")
    return label.lower() in known or words(label)[-1:] == ["id"]


def kind_of(label: str) -> str:
    """The kind of node in a column, such as user for userId."""
    kind = {"uid": "user", "iid": "item"}.get(label.lower())
    return kind or re.sub(r"(id|idx|name|key|no)(token)?$", "", "".join(words(label)))


def is_kind(label: str, kinds: str = _KINDS) -> bool:
    """Whether a heading names a usual kind of node."""
    return kind_of(label).removesuffix("s") in kinds.split()


def is_person(label: str) -> bool:
    return is_kind(label, f"{_PEOPLE} buyer seller rater")


def side_names(labels: Sequence[str], share_no_id: bool = False) -> list[str] | None:
    """Two kinds of node, such as user and item, if the headings of the ends name such.

    Where the two columns ``share_no_id``, one known heading is enough.
    """
    if len(set(spaces := re.findall(r":(?:START|END)_ID\((.+?)\)", " ".join(labels)))) == 2:
        return spaces  # as Neo4j writes
    kinds = list(map(kind_of, labels))
    is_known = list(map(is_kind, labels))
    if any(map(is_person, labels)) and any(is_kind(label, _THINGS) for label in labels):
        return kinds
    are_kinds = all(known or is_id(label) for known, label in zip(is_known, labels, strict=True))
    are_kinds |= share_no_id and any(is_known) and all(kinds)
    is_same = any(one in other for one, other in permutations(kinds, 2)) or end_pairs(labels)
    has_role = re.search(_ROLES, " ".join(kinds))
    return kinds if len(kinds) == 2 and are_kinds and not (is_same or has_role) else None


def is_row_names(label: str) -> bool:
    """Whether this is what pandas or R writes above a table's own row names."""
    return bool(re.fullmatch(r"|#|Unnamed: \d+|\.\.\.1|__index_level_0__", label))


def is_id(label: str) -> bool:
    ends_so = words(label)[-1:] == ["id"] or (label.lower().endswith("id") and is_kind(label))
    return is_row_names(label) or bool(re.search(_ID, label.lower())) or ends_so


def is_relation(label: str) -> bool:
    return bool(
        re.fullmatch(r"(predicate|rel|relation(ship)?|interaction)(.?type)?", label.lower())
    )


def is_timestamp(label: str, values: np.ndarray) -> bool:
    """By its heading, or as seconds since 1970. A bare time is one if it is in order."""
    own = words(label)
    if len(values) and 5e8 < values.min() <= values.max() < 4 * values.min():
        return not {*own} & {*LENGTH_WORDS, *WEIGHT_WORDS}
    is_bare = own in (["time"], ["edge", "time"]) and bool((np.diff(values) >= 0).all())
    return is_bare or bool({*own} & _MOMENTS) or ("time" in own and not length_rank(label))


def length_rank(label: str) -> int:
    """How plainly a heading names lengths: 3 for 'Length', 2 for 'Distance (km)', 1 for a time."""
    own = [word for word in words(label) if word != "edge"]
    if is_id(label) or {*own} & {*_MOMENTS, "per"}:
        return 0
    if {*own} & {*LENGTH_WORDS, *_LENGTH_UNITS}:
        return 3 if own[0] in LENGTH_WORDS[:3] and len(own) == 1 else 2
    return int(bool(re.search(_DURATION, "".join(own))))


def length_labels(numbers: dict[str, np.ndarray]) -> list[str]:
    """Of some columns of numbers by their headings, those that most plainly hold lengths."""
    ranks = {k: length_rank(k) for k, values in numbers.items() if not is_timestamp(k, values)}
    return [label for label, rank in ranks.items() if 0 < rank == max(ranks.values())]


def is_weight(label: str) -> bool:
    return not (length_rank(label) or is_id(label)) and bool({*words(label)} & {*WEIGHT_WORDS})
