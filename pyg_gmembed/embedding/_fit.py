"""`fit`: from a graph to an embedding in one call."""

import math
import operator
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from pyg_gmembed._precision import float32_arithmetic
from pyg_gmembed.distances._distances import as_mask
from pyg_gmembed.distances._edges import LENGTH_ATTR
from pyg_gmembed.distances._landmarks import suited_strategy
from pyg_gmembed.distances._triangles import triangle_slack
from pyg_gmembed.embedding import _arguments, _extremes
from pyg_gmembed.embedding._checkpoint import Checkpoint
from pyg_gmembed.embedding._contents import Contents, fingerprint, graph_fields
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._file import describe_model
from pyg_gmembed.embedding._identity import agreeing_team, checksum, probe_loss
from pyg_gmembed.embedding._input import as_distances, length_attr_of
from pyg_gmembed.embedding._placing import place
from pyg_gmembed.embedding._recipe import Recipe, Settings, choose_recipe
from pyg_gmembed.embedding._start import Start, cold_start, warm_start
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import (
    EncodedPoints,
    FreePoints,
    Ladder,
    Objective,
    Ranking,
    Stage,
    Training,
    separate,
)
from pyg_gmembed.training._objective import Loss


def fit(
    graph: Any,
    space: Space | None = None,
    *,
    num_landmarks: int | None = None,
    landmarks: str | Sequence[int] | Tensor = "auto",
    encoder: LandmarkEncoder | None = None,
    init: Embedding | None = None,
    objective: str = "balanced",
    loss: str | Loss = "relative",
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
    distributed: bool | str = "auto",
    progress: bool | None = None,
) -> Embedding:
    """Embed a graph's nodes so that distances between their points reproduce the graph's.

    It trains an encoder from landmark distances to points, then refines each node's own point on
    pairs at every scale. `pyg_gmembed.training` has the parts. One pair in 64 is kept out of
    training for `Embedding.evaluate`, unless there are under 10,000.

    Args:
        graph: What `read_graph` returns, a PyG ``Data``, a networkx graph, or any `Distances`.
            Direction is ignored.
        space: Where the points live. By default ``Mixture(5)``, which is 15 floats a node.
        num_landmarks: How many each component gets. By default 64.
        landmarks: ``"farthest"``, ``"degree"``, ``"random"``, or node indices. ``"auto"`` takes
            the hubs of a graph that has them, and otherwise spreads landmarks out. A component
            without any of the given nodes chooses its own.
        encoder: An encoder to train a copy of. It brings its own space and number of landmarks.
        init: An embedding of an earlier form of the graph, to go on from. Nodes are matched by
            name, or by index if there are none. It brings its space, landmarks, decoder and
            ``length_attr``. The less the graph has changed, the shorter and gentler the training.
        objective: ``"balanced"`` serves near and far pairs. ``"uniform"`` minimises the mean over
            all pairs alone, at the cost of the edges, and trains small graphs for longer.
        loss: A kind of `DistortionLoss`, or a function of estimates and true distances.
        alpha: The exponent of `DistanceDecoder`, or ``"learn"``. The paper's losses need a number.
        refine: False gives the paper's pure encoder. ``"auto"`` refines if memory allows.
        near: How much pairs that are close together count, from 0 to 1. It also weighs a term
            that ranks neighbours first. More gives better edges and neighbours, and a higher mean
            error. By default 0.05, but 0 for a pure encoder or a loss other than the relative.
        train_nodes: A mask or the indices of the nodes that training and landmarks may use. The
            others are placed from their landmark distances alone.
        length_attr: The edge attribute with lengths. Hops count if it is None, or if the graph
            lacks the default one.
        steps: The encoder's steps and the rounds of refinement together. By default 400 to 3,000.
        lr_scale: A factor on every learning rate.
        init_scale: How far apart points start out, in the space's own unit.
        checkpoint: A file for the state of training. If it exists, training goes on from there,
            and ends where an unbroken run would.
        seed: Fixes the result, on a given machine and number of threads.
        device: Where to train. Searches and the result stay on the CPU.
        distributed: Whether all ranks share the searches and the pairs, and return one result.
            ``"auto"`` does so under ``torchrun``, unless other code has started the process group,
            or the ranks' graphs or settings differ. True joins any group, and refuses to differ.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> import networkx as nx
    >>> fit(nx.path_graph(10), steps=400).distance(0, 9).round()
    tensor(9.)
    """
    _arguments.check_arguments(refine, near, steps, lr_scale, init_scale, checkpoint, distributed)
    near = _arguments.near_for(objective, near)
    seed = operator.index(seed)
    steps = None if steps is None else int(steps)
    device = _arguments.usable_device(device)
    if init is not None:
        _arguments.check_init(init, space, encoder, num_landmarks, landmarks, alpha)
        length_attr = init._contents.length_attr if length_attr == LENGTH_ATTR else length_attr
    distances = as_distances(graph, length_attr, warn=True)
    count = distances.num_nodes
    if count == 0:
        raise ValueError("The graph has no nodes.")
    allowed = None if train_nodes is None else as_mask(train_nodes, count, "train_nodes")
    usable = torch.ones(count, dtype=torch.bool) if allowed is None else allowed

    with _isolated(seed), _progress_bar(progress) as bar:
        if init is None:
            network = _arguments.new_encoder(space, encoder, num_landmarks, landmarks, init_scale)
            refines = _arguments.will_refine(refine, count, network)
            start = cold_start(distances, network, alpha, landmarks, allowed, seed)
        else:
            refines = _arguments.will_refine(refine, count, init.encoder)
            start = warm_start(init._contents, distances, allowed, seed)
        network, decoder, table = start.encoder, start.decoder, start.table
        seen = table if allowed is None else table[allowed]
        criterion = _arguments.loss_function(loss, alpha, diameter=float(seen.max()) or 1.0)

        # A new encoder's weights follow from the seed, so only given ones tell runs apart.
        is_given = encoder is not None or init is not None
        identity = {
            "graph": fingerprint(distances, start.landmarks),
            "landmarks": checksum([start.landmarks]),
            "train_nodes": checksum([usable]),
            "loss": _arguments.describe_loss(criterion),
            "loss_values": probe_loss(criterion, float(decoder.unit), device),
            "initial_weights": checksum((network if is_given else network.space).parameters()),
            "init": None if init is None else checksum([init._contents.raw]),
            "alpha": alpha,
            "seed": seed,
            "init_scale": init_scale,
            "refine": refine,
            "near": near,
            "steps": steps,
            "lr_scale": lr_scale,
            **describe_model(network, decoder),
        }
        shared = {"device": device.type, "checkpoint": checkpoint is not None}
        team = agreeing_team(distributed, identity | shared)
        settings = Settings(
            refine=all(team.gather(refines)),
            near=near,
            steps=steps,
            lr_scale=lr_scale,
            init_scale=init_scale,
            has_own_encoder=encoder is not None,
            has_hubs=suited_strategy(distances) == "degree",
            is_relative=criterion is None,
            is_on_cpu=device.type == "cpu",
            change=start.change,
        )
        saved = Checkpoint(
            checkpoint, identity, choose_recipe(table, network.space, settings), team
        )
        recipe = saved.recipe

        if recipe.separates:  # the gap fixes the space's size
            separate(decoder, seen)
        elif init is None:
            nn.init.constant_(decoder.log_scale, math.log(init_scale))
        decoder.to(device).train()
        encoded = EncodedPoints(network.to(device).train(), table)
        ladder = Ladder(
            distances,
            recipe.near,
            nodes=allowed,
            holdout=start.holdout,
            num_sources=recipe.num_sources,
            seed=seed,
        )
        training = Training(_stages(recipe, start, encoded, criterion, ladder, seed), team.size > 1)
        _train(training, saved, bar)

        last = training.stages[-1]
        raw = last.points.raw()
        if recipe.rounds:
            encoded.imitate(raw, usable.nonzero().view(-1), recipe.imitation_steps, seed)
        network.load_state_dict(team.broadcast(network.cpu().state_dict()))
        contents = Contents(
            raw=raw,
            encoder=network.eval(),
            decoder=decoder.cpu().eval(),
            refined=usable & (recipe.rounds > 0),
            slack=triangle_slack(distances, table),
            reserve=-1 if start.holdout is None else start.holdout,
            losses=training.losses,
            encoder_steps=recipe.encoder_steps,
            **graph_fields(distances, start.landmarks, table, length_attr_of(graph, length_attr)),
        )
        if recipe.rounds:
            raw[~usable] = place(contents, table[~usable], contents.component[~usable])
            contents = replace(
                contents, raw=raw[_extremes.representatives(distances, table, usable)]
            )
        _extremes.warn_of_lost_scales(contents, last._draw(last.steps - 1, team))
    return Embedding(contents)


@contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Neither depend on the caller's global state of torch, nor change it."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        float32_arithmetic(),
    ):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def _stages(
    recipe: Recipe,
    start: Start,
    encoded: EncodedPoints,
    loss: Loss | None,
    ladder: Ladder,
    seed: int,
) -> list[Stage]:
    decoder = start.decoder
    stages = []
    if recipe.encoder_steps:
        objective = Objective(decoder, loss, trains_decoder=recipe.encoder_trains_decoder)
        pairs = ladder.gathered(recipe.encoder_near)
        schedule = recipe.encoder_steps, recipe.encoder_batch, recipe.encoder_rate
        stages.append(Stage(encoded, objective, pairs, *schedule))
    if recipe.rounds:
        if recipe.encoder_steps:
            free = FreePoints(encoded)
        elif start.raw is not None:
            free = FreePoints(start.raw)
        else:
            free = FreePoints.from_landmarks(start.table, decoder, recipe.noise, seed)
        ranking = Ranking(ladder) if recipe.ranks and ladder.has_edges else None
        objective = Objective(decoder, loss, ranking, recipe.rounds_train_decoder)
        rounds = recipe.rounds, recipe.round_size, recipe.rate, recipe.final_rate
        stages.append(Stage(free, objective, ladder, *rounds))
    return stages


def _train(training: Training, checkpoint: Checkpoint, bar: tqdm) -> None:
    recipe = checkpoint.recipe
    checkpoint.restore(training)
    bar.reset(recipe.steps)
    bar.update(training.step)
    while training.step < recipe.steps:
        training.advance()
        if training.step % 20 == 1:
            stage = "encoder" if training.step <= recipe.encoder_steps else "refining"
            bar.set_description(stage, refresh=False)
            bar.set_postfix(loss=f"{training.losses[training.step - 1]:.4f}", refresh=False)
        bar.update()
        checkpoint.save_if_due(training)


def _progress_bar(progress: bool | None) -> tqdm:
    is_wanted = sys.stderr.isatty() if progress is None else progress
    is_first_rank = os.environ.get("RANK", "0") == "0"
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc="landmarks", disable=not (is_wanted and is_first_rank), mininterval=interval)
