"""Turning a file of any earlier release into today's. No other module knows a format's version."""

from collections.abc import Callable
from typing import Any

import torch

from pyg_gmembed._support.state import State, prefixed, under

Header = dict[str, Any]
File = tuple[Header, State]


def current_version(kind: str) -> int:
    return len(_STEPS[kind]) + 1


def checksum_covers_layout(kind: str, version: int) -> bool:
    return version > 1 or kind in ("index", "graphs")


def upgraded(kind: str, version: int, header: Header, tensors: State) -> File:
    for step in _STEPS[kind][version - 1 :]:
        header, tensors = step(header, tensors)
    return header, tensors


def _unchanged(header: Header, tensors: State) -> File:
    """The next version only added entries, which are optional or which a later step fills in."""
    return header, tensors


def _embedding_3_to_4(header: Header, tensors: State) -> File:
    """An embedding's answers before version 4 are clamped to the bounds."""
    header = {"point_shapes": None, "node_types": None} | header
    counts_hops = "table" in tensors and not tensors["table"].is_floating_point()
    numbers = {"least": float(counts_hops), "slack": 0.0, "rule": [1.0, 1.0, 0.0, 0.0]}
    new = {name: torch.tensor(value, dtype=torch.float64) for name, value in numbers.items()}
    new["scale"] = torch.ones(len(tensors["landmarks"]))
    if "edges" in tensors:
        new["pretrained.edges"] = tensors.pop("edges")
        absent = dict.fromkeys(
            ["weights", "weight_attr", "attributes", "edge_types", "typed_edges"]
        )
        plain = {"directed": False, "has_attributes": False, "appended_scale": 1.0}
        header |= prefixed("pretrained", absent | plain)
    encoder, tensors = _with_one_network(header["encoder"], header, tensors, "encoder.network")
    holdout = header.pop("reserve")
    header |= {"encoder": encoder, "holdout": None if holdout < 0 else holdout}
    return header | {"has_lengths": not counts_hops if "table" in tensors else None}, new | tensors


def _embedding_4_to_5(header: Header, tensors: State) -> File:
    """Version 4 ignored direction, and counted hops unless the lengths had one name."""
    id_types = {f"{kind}:": "int64" for kind in header["node_types"] or ()} or None
    if header["has_lengths"] is False:
        header["length_attr"] = None
    return header | {"directed": False, "id_types": id_types}, tensors | {
        "directed_table": torch.tensor(False)
    }


def _embedding_5_to_6(header: Header, tensors: State) -> File:
    """Version 5's pretrained weights already account for any lengths, and have no known unit."""
    if header["node_types"]:
        header["id_types"] = dict.fromkeys(header["id_types"], "index")
    if "pretrained.edges" in tensors:
        header |= prefixed("pretrained", dict.fromkeys(["lengths", "weight_unit", "ranker"]))
    return header | {"headings": None}, tensors


def _checkpoint_1_to_2(header: Header, old: State) -> File:
    """The run keeps its points and its number of steps, and refines by today's method."""
    alpha, seed, init_scale, _ = header.pop("run")  # any number of ranks can go on from it
    rounds = header.pop("refine_steps")
    near = header["refine_near"] if rounds else header["encoder_near"]
    lr_scale = round(header["encoder_rate"] / 0.015, 12)
    recipe = {name: header[name] for name in header if name.startswith("encoder_")} | {
        "encoder_trains_decoder": True,
        "rounds": rounds,
        "round_size": header["refine_batch"],
        "rate": 3e-2 * lr_scale,
        "final_rate": 3e-4 * lr_scale,
        "rounds_train_decoder": True,
        "ranks": near > 0,
    }
    # It recorded only what followed from some arguments, so their defaults are accepted too.
    arguments = {"steps": header["encoder_steps"] + rounds, "near": near, "refine": rounds > 0}
    arguments |= {"alpha": alpha, "seed": seed, "init_scale": init_scale, "lr_scale": lr_scale}
    defaults = {"steps": None, "near": None, "refine": True}
    header |= arguments | {"init": None, "recipe": recipe, "also_accepts": defaults}

    state = {"step": old["step"], "losses": old["losses"]}
    state |= prefixed("0.points", under("model.0", old))
    for stage in ("0", "1"):
        state |= prefixed(f"{stage}.decoder", under("model.1", old))
    if "free" in old:  # its optimizer has no counterpart
        return header, state | {"1.points.raw": old["free"] * old["stride"]}
    return header, state | prefixed("learner.optimizer", under("optimizer", old))


def _checkpoint_3_to_4(header: Header, tensors: State) -> File:
    """One record of settings becomes a list of stages."""
    header = {"pairs": None, "objective": None} | header
    recipe = {"band_rounds": 0, "band_round_size": 0} | header.pop("recipe")
    also_accepts = header.pop("also_accepts", {})
    encoder = {
        "kind": "encoder",
        "steps": recipe["encoder_steps"],
        "batch_size": recipe["encoder_batch"],
        "rate": recipe["encoder_rate"],
        "trains_decoder": recipe["encoder_trains_decoder"],
        "near": recipe["encoder_near"],
        "is_worst_case": header["objective"] == "worst" and not recipe["rounds"],
    }
    refinement = {name: recipe[name] for name in ("rate", "final_rate", "ranks")} | {
        "kind": "refinement",
        "steps": recipe["rounds"] - recipe["band_rounds"],
        "batch_size": recipe["round_size"],
        "trains_decoder": recipe["rounds_train_decoder"],
    }
    band = {"kind": "refinement", "is_worst_case": True, "rate": 1.9, "final_rate": 1.0}
    band |= {"steps": recipe["band_rounds"], "batch_size": recipe["band_round_size"]}
    stages = [stage for stage in (encoder, refinement, band) if stage["steps"]]

    if not header["encoder"]["shared"]:
        header.pop("initial_weights", None)
        if tensors["step"] <= encoder["steps"]:
            tensors = {k: v for k, v in tensors.items() if not k.startswith("learner.")}
    model, tensors = _with_one_network(header["encoder"], header, tensors, "0.points.network")
    identity = header | {"encoder": model, "refine": bool(header["refine"])}
    also_accepts["loss_values"] = []  # the default loss, given as an object
    new = {"identity": identity, "also_accepts": also_accepts, "stages": stages}
    return new | {"tailors_landmarks": False}, tensors


def _checkpoint_4_to_5(header: Header, tensors: State) -> File:
    return header | {"few_landmarks": 0}, tensors


def _encoder_1_to_2(header: Header, tensors: State) -> File:
    return header | {"num_hops": 0, "ties": "index"}, tensors


def _with_one_network(
    encoder: Header | None, header: Header, tensors: State, prefix: str
) -> tuple[Header | None, State]:
    """An encoder with a network for each component becomes a wider one that computes the same."""
    if encoder is None or encoder.pop("shared"):
        return encoder, tensors
    count = header["space_config"]["num_components"]
    encoder["hidden_channels"] *= count + 1
    if not under(prefix, tensors):
        return encoder, tensors
    parts = [*(f"{prefix}.components.{k}" for k in range(count)), f"{prefix}.weights"]
    for layer in range(0, 2 * encoder["num_layers"] + 1, 2):
        weights = [tensors.pop(f"{part}.{layer}.weight") for part in parts]
        weight = torch.block_diag(*weights) if layer else torch.cat(weights)
        bias = torch.cat([tensors.pop(f"{part}.{layer}.bias") for part in parts])
        if layer == 2 * encoder["num_layers"]:  # all means come first, then spreads and weights
            order = [*range(0, 2 * count, 2), *range(1, 2 * count, 2), *range(2 * count, 3 * count)]
            weight, bias = weight[order], bias[order]
        tensors |= {f"{prefix}.{layer}.weight": weight, f"{prefix}.{layer}.bias": bias}
    return encoder, tensors


_STEPS: dict[str, list[Callable[[Header, State], File]]] = {
    "embedding": [
        _unchanged,
        _unchanged,
        _embedding_3_to_4,
        _embedding_4_to_5,
        _embedding_5_to_6,
        _unchanged,
    ],
    "checkpoint": [_checkpoint_1_to_2, _unchanged, _checkpoint_3_to_4, _checkpoint_4_to_5],
    "encoder": [_encoder_1_to_2],
    "index": [],
    "graphs": [],
}
