"""The embedding's file, which docs/formats.md describes."""

import copy
from dataclasses import replace
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn

from pyg_gmembed._support.container import expecting, plain, read, write
from pyg_gmembed._support.devices import on_cpu
from pyg_gmembed._support.state import State, prefixed, under
from pyg_gmembed.distances import graph_of_arcs
from pyg_gmembed.distances.bounds import AnswerRule, LandmarkTable
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, History
from pyg_gmembed.io.names import load_names, save_names
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.spaces import BUILT_IN, Space

_SPACES = {f"pyg_gmembed.{kind.__name__}": kind for kind in BUILT_IN}
_CHECKED_ON_LOADING = ("encoder.", "decoder.", "pretrained.", "graph.", "reachability.")
_ENCODERS = (LandmarkEncoder, ProbabilisticTransformer)


def describe_space(space: Space) -> dict[str, Any]:
    kind = type(space)
    name = f"pyg_gmembed.{kind.__name__}" if kind in _SPACES.values() else kind.__name__
    return {"space": name, "space_config": space.config()}


def describe_model(encoder: LandmarkEncoder | None, decoder: DistanceDecoder) -> dict[str, Any]:
    return {
        **describe_space(decoder.space),
        "encoder": None if encoder is None else _describe_encoder(encoder),
        "learns_alpha": decoder.log_alpha.requires_grad,
    }


def _describe_encoder(encoder: LandmarkEncoder) -> dict[str, Any]:
    return {
        "own_class": None if type(encoder) in _ENCODERS else type(encoder).__name__,
        "hidden_channels": encoder.hidden_channels,
        "num_layers": encoder.num_layers,
    }


@on_cpu()
def write_embedding(
    state: EmbeddingState,
    path: str | PathLike[str],
    bounds: bool,
    pretrained: dict[str, Any] | None = None,
) -> None:
    """``pretrained`` is what a result of `pretrain` keeps beside its embedding."""
    if type(state.decoder) is not DistanceDecoder:
        name = type(state.decoder).__name__
        raise TypeError(f"A file can hold a DistanceDecoder, but not its subclass {name}.")
    header = describe_model(state.encoder, state.decoder) | {"point_shapes": state.point_shapes}
    tensors = {"raw": state.raw, "rule": torch.tensor(state.rule, dtype=torch.float64)}
    parts: dict[str, Any] = (
        state.graph._asdict() | state.history._asdict() | {"features": state.features}
    )
    for name, value in (parts | prefixed("pretrained", pretrained or {})).items():
        section: dict[str, Any] = tensors if isinstance(value, Tensor) else header
        section[name] = value
    del header["names"]
    save_names(state.graph.names, header, tensors)
    tensors |= (state.landmarks if bounds else replace(state.landmarks, dist=None)).state_dict()
    tensors |= prefixed("graph", state.exact.arcs() if bounds and state.exact else {})
    tensors |= prefixed("decoder", state.decoder.state_dict())
    tensors |= prefixed("encoder", {} if state.encoder is None else state.encoder.state_dict())
    write(path, "embedding", header, tensors)


def read_embedding(
    path: str | PathLike[str], space: Space | type[Space] | None, encoder: LandmarkEncoder | None
) -> tuple[EmbeddingState, dict[str, Any]]:
    """The reverse of `write_embedding`."""
    header, tensors = read(path, "embedding")
    with expecting(path, "embedding"):
        _check_arrays(tensors)
        # Sizes from the file are tried without memory first, against the weights that it holds.
        with torch.device("meta"):
            _load_model(header, tensors, space, encoder)
        encoder, decoder = _load_model(header, tensors, space, encoder)
        count, arcs = len(tensors["raw"]), under("graph", tensors)
        found = header | tensors | {"names": load_names(header, tensors, count)}
        landmarks = LandmarkTable.from_state_dict(tensors)
        *factors, rounds = tensors["rule"].tolist()
        state = EmbeddingState(
            raw=tensors["raw"],
            decoder=decoder,
            landmarks=landmarks,
            graph=GraphRecord(*(found[name] for name in GraphRecord._fields)),
            history=History(*(found[name] for name in History._fields)),
            encoder=encoder,
            rule=AnswerRule(*factors)._replace(rounds=bool(rounds)),
            point_shapes=header["point_shapes"],
            features=tensors.get("features"),
            exact=graph_of_arcs(arcs, count, landmarks.directed) if arcs else None,
        )
        if state.graph.node_types is not None:
            state.raw.split(list(state.graph.node_types.values()))  # fails unless they add up
        if state.point_shapes is not None:
            _ = state.points  # fails unless the shapes fill a row
    return state, under("pretrained", found)


def _check_arrays(tensors: State) -> None:
    """The kernels trust these types, shapes and indices."""
    count = len(tensors["raw"])
    components, width = tensors["landmarks"].shape
    layouts: dict[str, tuple[Any, tuple[int, ...]]] = {
        "raw": ("float", (count, tensors["raw"].size(1))),
        "landmarks": ("int64", (components, width)),
        "component": ("int32", (count,)),
        "refined": ("bool", (count,)),
        "losses": ("float", (tensors["losses"].numel(),)),
        "table": (("int", "float32"), (count, width)),
        "scale": ("float32", (components,)),
        "least": ("float64", ()),
        "slack": ("float64", ()),
        "directed_table": ("bool", ()),
        "zone_slack": ("float32", (count,)),
        "rule": ("float64", (len(AnswerRule._fields),)),
    }
    if "features" in tensors:
        layouts["features"] = ("float32", (count, tensors["features"].size(1)))
    for name, tensor in tensors.items():
        if name.startswith(_CHECKED_ON_LOADING) or name in ("name_bytes", "name_lengths"):
            continue
        dtype, shape = layouts[name]
        if not str(tensor.dtype).removeprefix("torch.").startswith(dtype) or tensor.shape != shape:
            raise TypeError(f"'{name}' has the wrong type or shape")

    component = tensors["component"]
    if component.min() < 0 or component.max() >= components or tensors["landmarks"].max() >= count:
        raise IndexError("a component or a landmark is out of range")
    table = tensors.get("table", torch.empty(0))
    if table.dtype == torch.int32 and not -1 <= table.min() <= table.max() < count:
        raise TypeError("'table' does not hold hops")


def load_space(
    header: dict[str, Any], given: Space | type[Space] | None, loader: str = "load"
) -> Space:
    name, config = header["space"], header["space_config"]
    given = _SPACES.get(name) if given is None else given
    if given is None:
        raise ValueError(
            f"The points lie in a space of your own: use {loader}(path, space={name})."
        )
    space = given(**config) if isinstance(given, type) else copy.deepcopy(given)
    same_config = plain(space.config()) == config
    if type(space).__name__ != name.removeprefix("pyg_gmembed.") or not same_config:
        raise ValueError(f"The points lie in {name} with {config}, not in {space}.")
    return space


def _load_model(
    header: dict[str, Any],
    tensors: State,
    given_space: Space | type[Space] | None,
    given_encoder: LandmarkEncoder | None,
) -> tuple[LandmarkEncoder | None, DistanceDecoder]:
    encoder = None
    if header["encoder"] is not None:
        encoder = _new_encoder(header, tensors, given_space, given_encoder)
        _load_weights(encoder, under("encoder", tensors))
    space = load_space(header, given_space) if encoder is None else encoder.space
    decoder = DistanceDecoder(space, "learn" if header["learns_alpha"] else 1.0)
    _load_weights(decoder, under("decoder", tensors))
    return encoder, decoder


def _new_encoder(
    header: dict[str, Any],
    tensors: State,
    given_space: Space | type[Space] | None,
    given_encoder: LandmarkEncoder | None,
) -> LandmarkEncoder:
    if given_encoder is not None:
        return copy.deepcopy(given_encoder)
    layout = header["encoder"]
    width = tensors["landmarks"].size(1)
    if layout["own_class"]:
        raise ValueError(
            f"The encoder is your own {layout['own_class']}: use load(path, encoder=...)."
        )
    space = load_space(header, given_space)
    if space.num_floats != tensors["raw"].size(1) or layout["num_layers"] > len(tensors):
        raise TypeError("the header's sizes are not those of the tensors")
    sizes = layout["hidden_channels"], layout["num_layers"]
    return LandmarkEncoder(width, space, *sizes, generator=torch.Generator())


def _load_weights(module: nn.Module, state: State) -> None:
    for name, own in module.state_dict().items():
        if name in state and state[name].is_floating_point() != own.is_floating_point():
            raise TypeError(f"the weight '{name}' has the wrong type")
    module.load_state_dict(state, assign=True)  # the file's types, whatever the default is
    module.eval()
