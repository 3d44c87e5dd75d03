"""`fit`: from a graph to an embedding in one call."""

import copy
import math
import os
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from pyg_gmembed._atomic import check_writable
from pyg_gmembed._memory import require_memory
from pyg_gmembed.distances import Distances
from pyg_gmembed.distances import _landmarks as choice
from pyg_gmembed.distances._distances import as_mask
from pyg_gmembed.distances._edges import LENGTH_ATTR
from pyg_gmembed.distances._pairs import BLOCK_ENTRIES, PairSampler, check_near
from pyg_gmembed.embedding import _container
from pyg_gmembed.embedding._contents import Contents, compact_table, fingerprint
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._file import describe_model
from pyg_gmembed.embedding._input import as_distances
from pyg_gmembed.embedding._placing import place
from pyg_gmembed.embedding._recipe import MAX_REFINED_NODES, choose_recipe
from pyg_gmembed.embedding._team import Team
from pyg_gmembed.embedding._training import Training
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkEncoder
from pyg_gmembed.spaces import Mixture, Space
from pyg_gmembed.spaces._space import check_sizes

NUM_LANDMARKS = 64
_MIN_PAIRS_TO_RESERVE = 10_000
_CHECKPOINT_STEPS = 200

Criterion = Callable[[Tensor, Tensor], Tensor]


def fit(
    graph: Any,
    space: Space | None = None,
    *,
    num_landmarks: int | None = None,
    landmarks: str | Sequence[int] | Tensor = "auto",
    encoder: LandmarkEncoder | None = None,
    loss: str | Criterion = "relative",
    alpha: float | str = "learn",
    refine: bool | str = "auto",
    near: float | None = None,
    train_nodes: Sequence[int] | Tensor | None = None,
    length_attr: str | None = LENGTH_ATTR,
    steps: int | None = None,
    lr_scale: float = 1.0,
    init_scale: float = 1.0,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool | None = None,
) -> Embedding:
    """Embed a graph's nodes so that distances between their points reproduce the graph's.

    It trains an encoder from landmark distances to points, then refines each node's own point. One
    pair in 64 is kept out of training for `Embedding.evaluate`, unless there are under 10,000.
    Under ``torchrun`` the ranks share the searches and the pairs, and all return the same result.

    Args:
        graph: What `read_graph` returns, a PyG ``Data``, a networkx graph, or any `Distances`.
            Direction is ignored.
        space: Where the points live. By default ``Mixture(5)``, which is 15 floats a node.
        num_landmarks: How many each component gets. By default 64.
        landmarks: ``"farthest"``, ``"degree"``, ``"random"``, or node indices. ``"auto"`` takes
            the hubs of a graph that has them, and otherwise spreads landmarks out.
        encoder: An encoder to train a copy of. It brings its own space and number of landmarks.
        loss: A kind of `DistortionLoss`, or a function of estimates and true distances.
        alpha: The exponent of `DistanceDecoder`, or ``"learn"``. The paper's losses need a number.
        refine: False gives the paper's pure encoder. ``"auto"`` refines up to 100,000 nodes.
        near: The share of training pairs that are close together, which also weighs a term that
            ranks neighbours first. More gives better neighbours and a higher mean error. By
            default 0.02 in refinement, but 0 for a large graph with hubs or a pure encoder.
        train_nodes: A mask or the indices of the nodes that training and landmarks may use. The
            others are placed from their landmark distances alone.
        length_attr: The edge attribute with lengths. Hops count if it is None, or if the graph
            lacks the default one.
        steps: The number of steps in all. By default 1,000 to 6,000, by the graph's size.
        lr_scale: A factor on every learning rate.
        init_scale: How far apart points start out, in the space's own unit.
        checkpoint: A file for the state of training. If it exists, training goes on from there,
            and ends where an unbroken run would.
        seed: Fixes the result, on a given machine and number of threads.
        device: Where to train. Searches and the result stay on the CPU.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> import networkx as nx
    >>> fit(nx.path_graph(10), steps=400).distance(0, 9).round()
    tensor(9.)
    """
    _check_arguments(refine, near, steps, lr_scale, init_scale, checkpoint)
    team, distances = Team(), as_distances(graph, length_attr, warn=True)
    count = distances.num_nodes
    if count == 0:
        raise ValueError("The graph has no nodes.")
    refine = count <= MAX_REFINED_NODES if refine == "auto" else bool(refine)
    suited = choice.suited_strategy(distances)
    if isinstance(landmarks, str) and landmarks == "auto":
        landmarks = suited
    recipe = choose_recipe(count, suited == "degree", refine, near, steps, lr_scale)
    allowed = None if train_nodes is None else as_mask(train_nodes, count, "train_nodes")
    device = _usable_device(device)

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed % 2**63)
        encoder = _new_encoder(space, encoder, num_landmarks, landmarks, init_scale)
        decoder = DistanceDecoder(encoder.space, alpha)
        nn.init.constant_(decoder.log_scale, math.log(init_scale))
        _check_memory(distances, encoder, refine)
        reserve = _reserving_seed(distances, seed)
        sampler = PairSampler(distances, seed, allowed, reserve, team.rank, team.size)

        shown = team.rank == 0 and (sys.stderr.isatty() if progress is None else progress)
        interval = 0.2 if sys.stderr.isatty() else 10
        with tqdm(
            total=recipe.steps, desc="landmarks", disable=not shown, mininterval=interval
        ) as bar:
            nodes, table = _landmarks(distances, landmarks, encoder.num_landmarks, seed, allowed)
            table = compact_table(table, distances)
            seen = table if allowed is None else table[allowed]
            encoder.calibrate(seen).to(device).train()
            decoder.calibrate(seen).to(device)
            criterion = _criterion(loss, alpha, diameter=float(seen.max()) or 1.0)
            training = Training(encoder, decoder, criterion, table, sampler, recipe, team)
            identity = {
                "graph": fingerprint(distances, nodes),
                "landmarks": zlib.crc32(nodes.contiguous().numpy().data),
                "train_nodes": zlib.crc32(sampler.usable.tobytes()),
                "loss": repr(criterion) if isinstance(criterion, nn.Module) else "a function",
                "run": [alpha, seed, init_scale, team.size],
                **describe_model(encoder, decoder),
                **asdict(recipe),
            }
            _train(training, bar, checkpoint, identity)

    encoder.eval()
    refined = torch.from_numpy(sampler.usable & (recipe.refine_steps > 0))
    raw = training.result()
    contents = Contents(
        raw=raw,
        encoder=encoder.cpu(),
        decoder=decoder.cpu().eval(),
        landmarks=nodes,
        table=table,
        component=distances.components().clone(),
        refined=refined,
        names=None if distances.names is None else [str(name) for name in distances.names],
        fingerprint=identity["graph"],
        length_attr=length_attr,
        reserve=reserve,
        losses=training.losses,
        encoder_steps=recipe.encoder_steps,
    )
    if refined.any() and not refined.all():
        unseen = place(contents, table[~refined], contents.component[~refined])
        contents = replace(contents, raw=raw.index_put((~refined,), unseen))
    return Embedding(contents)


def _check_arguments(
    refine: Any, near: Any, steps: Any, lr_scale: float, init_scale: float, checkpoint: Any
) -> None:
    if refine not in (True, False, "auto"):
        raise ValueError(f"'refine' must be True, False or 'auto', not {refine!r}.")
    if near is not None:
        check_near(near)
    if steps is not None:
        check_sizes(steps=steps)
    if not (0 < lr_scale < math.inf and 0 < init_scale < math.inf):
        raise ValueError("'lr_scale' and 'init_scale' must be positive and finite.")
    if checkpoint is not None:
        check_writable(checkpoint)


def _usable_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(
            f"The device '{name}' cannot be used: {str(error).splitlines()[0]}"
        ) from None


def _new_encoder(
    space: Space | None,
    given: LandmarkEncoder | None,
    count: int | None,
    landmarks: Any,
    scale: float,
) -> LandmarkEncoder:
    listed = None if isinstance(landmarks, str) else len(landmarks)
    trained = None if given is None else given.num_landmarks
    if len(counts := {n for n in (count, listed, trained) if n is not None}) > 1:
        raise ValueError(f"The arguments disagree on the number of landmarks: {sorted(counts)}.")
    if given is not None:
        if space is not None and repr(space) != repr(given.space):
            raise ValueError(f"The encoder makes points of {given.space}, not of {space}.")
        return copy.deepcopy(given)
    if not isinstance(space, Space | None):
        raise TypeError(f"'space' must be a Space, such as Mixture(5), not {space!r}.")
    space = Mixture(5) if space is None else copy.deepcopy(space)
    encoder = LandmarkEncoder(counts.pop() if counts else NUM_LANDMARKS, space)
    for parameter in list(encoder.network.children())[-1].parameters():
        parameter.detach().mul_(scale)
    return encoder


def _check_memory(distances: Distances, encoder: LandmarkEncoder, refine: bool) -> None:
    count, floats = distances.num_nodes, encoder.space.num_floats
    per_node = 100 + 13 * encoder.num_landmarks + (60 * floats + 600 if refine else 12 * floats)
    needed = count * per_node + 6 * min(BLOCK_ENTRIES, count * count)
    cure = "Use fewer landmarks or floats" + (", or refine=False." if refine else ".")
    require_memory(needed, f"Fitting {count:,} nodes", cure)


def _reserving_seed(distances: Distances, seed: int) -> int:
    sizes = distances.components().bincount()
    return seed % 2**63 if (sizes * (sizes - 1) // 2).sum() >= _MIN_PAIRS_TO_RESERVE else -1


def _landmarks(
    distances: Distances, landmarks: Any, count: int, seed: int, allowed: Tensor | None
) -> choice.Landmarks:
    if not isinstance(landmarks, str):
        return choice.given_landmarks(distances, landmarks)
    return choice.choose_landmarks(distances, count, landmarks, seed, allowed)


def _criterion(loss: str | Criterion, alpha: float | str, diameter: float) -> Criterion:
    if not isinstance(loss, str):
        return loss
    if loss == "relative":
        return DistortionLoss()
    criterion = DistortionLoss(
        loss, alpha=1.0 if isinstance(alpha, str) else alpha, diameter=diameter
    )
    if isinstance(alpha, str):
        raise ValueError(
            f"The {loss} loss needs a fixed exponent: give alpha=1.0 or another number."
        )
    return criterion


def _train(training: Training, bar: tqdm, checkpoint: Any, identity: dict[str, Any]) -> None:
    team, recipe = training.team, training.recipe
    if checkpoint is not None:
        exists = team.rank == 0 and Path(checkpoint).exists()
        if saved := team.leaders(_container.read(checkpoint, "checkpoint", 1) if exists else None):
            differing = [k for k in identity if _container.plain(identity[k]) != saved[0].get(k)]
            if differing:
                raise ValueError(
                    f"{checkpoint} is from a run that differs in {', '.join(differing)}. "
                    "Repeat that run's settings, or name another file."
                )
            training.restore(saved[1])
            bar.update(training.step)
    while training.step < recipe.steps:
        training.advance()
        if training.step % 20 == 1:
            stage = "encoder" if training.step <= recipe.encoder_steps else "refining"
            bar.set_description(stage, refresh=False)
            bar.set_postfix(loss=f"{training.losses[training.step - 1]:.4f}", refresh=False)
        bar.update()
        if checkpoint is not None and training.step % _CHECKPOINT_STEPS == 0:
            state = training.state()
            if team.rank == 0:
                _container.write(checkpoint, "checkpoint", 1, identity, state)
