"""Telling a sampled batch from whole graphs."""

from typing import Any

_MARKS_OF_SAMPLING = ("input_id", "e_id", "num_sampled_nodes", "node_norm", "root_n_id")


def has_marks_of_sampling(data: Any) -> bool:
    return any(mark in store for store in data.stores for mark in _MARKS_OF_SAMPLING)


def require_whole(data: Any, transform: object) -> None:
    if has_marks_of_sampling(data):
        raise ValueError(
            "This is a sampled batch, whose own paths are not the graph's. Apply "
            f"{type(transform).__name__} to the whole graph, before making the loader."
        )
