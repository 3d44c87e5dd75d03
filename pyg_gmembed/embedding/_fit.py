"""`fit`: from a graph to an embedding in one call."""

import operator
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._input import GraphLike, as_distances, length_attr_of
from pyg_gmembed._landmarks.choice import suited_strategy
from pyg_gmembed._landmarks.triangles import triangle_slack
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.embedding_file import describe_model
from pyg_gmembed._storage.graph_fields import graph_fields
from pyg_gmembed._support.indices import Nodes, as_mask, as_pairs
from pyg_gmembed.distances import Distances
from pyg_gmembed.embedding import _arguments, _extremes
from pyg_gmembed.embedding._checkpoint import Checkpoint
from pyg_gmembed.embedding._choice import best_start
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._identity import agreeing_team, checksum, identity_of
from pyg_gmembed.embedding._placing import place
from pyg_gmembed.embedding._plan import Job, plan_training
from pyg_gmembed.embedding._recipe import Recipe, Settings, choose_recipe
from pyg_gmembed.embedding._session import isolated, progress_bar
from pyg_gmembed.embedding._start import Start, cold_start, warm_start, with_encoder
from pyg_gmembed.nn import LandmarkEncoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import EncodedPoints, Ladder, Loss, Training


def fit(
    graph: GraphLike,
    space: Space | str | None = None,
    *,
    floats: int | None = None,
    num_landmarks: int | None = None,
    landmarks: str | Sequence[int] | Tensor = "auto",
    encoder: LandmarkEncoder | None = None,
    init: Embedding | None = None,
    objective: Literal["balanced", "uniform", "worst"] = "balanced",
    pairs: Nodes | None = None,
    loss: str | Loss = "relative",
    alpha: float | Literal["learn"] = "learn",
    refine: bool | Literal["auto"] = "auto",
    near: float | None = None,
    train_nodes: Sequence[int] | Tensor | None = None,
    length_attr: str | None = LENGTH_ATTR,
    steps: int | None = None,
    lr_scale: float = 1.0,
    init_scale: float = 1.0,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    distributed: bool | Literal["auto"] = "auto",
    progress: bool | None = None,
) -> Embedding:
    """Embed a graph's nodes so that distances between their points reproduce the graph's.

    It trains an encoder from landmark distances to points, then refines each node's own point on
    pairs at every scale. `pyg_gmembed.training` has the parts. One pair in 64 is kept out of
    training for `Embedding.evaluate`, unless there are under 10,000 or the objective is the worst
    case.

    Args:
        graph: What `read_graph` returns, a PyG ``Data``, a networkx graph, or any `Distances`.
            Direction is ignored.
        space: Where the points live. By default ``Mixture(5)``, which is 15 floats a node. Or
            a name that the command takes, such as ``"linf"``. ``"auto"`` tries mixtures of several
            orders and weights, and keeps the best on validation pairs.
        floats: The budget for a node, which a named space fills as far as it can. By default 15.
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
            ``"worst"`` minimises the worst-case distortion, at α = 1 unless ``alpha`` is a number.
        pairs: ``[2, P]`` node indices: the pairs that matter most, such as trips. Training leans on
            them and on pairs like them. One that is listed twice counts twice.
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

    Returns:
        The embedding, on the CPU.

    >>> import networkx as nx
    >>> fit(nx.path_graph(10), steps=400).distance(0, 9).round()
    tensor(9.)
    """
    _arguments.check_arguments(refine, near, steps, lr_scale, init_scale, checkpoint, distributed)
    near = _arguments.near_for(objective, near)
    is_worst_case = _arguments.wants_worst_case(objective, loss, pairs is not None)
    if is_worst_case:
        loss = "relative"  # for the stages that lead up to the worst case
        alpha = 1.0 if alpha == "learn" and init is None else alpha
    space, *rivals = _arguments.spaces_for(space, floats)
    if rivals and (init is not None or encoder is not None):
        raise ValueError("'auto' has no space to choose, as 'init' or 'encoder' brings its own.")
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
    pairs = None if pairs is None else as_pairs(pairs, count, "pairs")

    def new_encoder(space: Space | None) -> LandmarkEncoder:
        torch.default_generator.manual_seed(seed % 2**63)
        return _arguments.new_encoder(space, encoder, num_landmarks, landmarks, init_scale)

    with isolated(seed), progress_bar(progress) as bar:
        if init is None:
            network = new_encoder(space)
            refines = _arguments.will_refine(refine, count, network)
            start = cold_start(distances, network, alpha, landmarks, allowed, seed)
        else:
            refines = _arguments.will_refine(refine, count, init.encoder)
            start = warm_start(init._contents, distances, allowed, seed)
        if is_worst_case:  # a pair that training never saw would be the worst
            start = replace(start, holdout=None)
        diameter = float((start.table if allowed is None else start.table[allowed]).max())
        criterion = _arguments.loss_function(loss, alpha, diameter or 1.0)

        # What a checkpoint and the other ranks must agree with.
        is_given = encoder is not None or init is not None
        identity = identity_of(distances, start, criterion, device, has_given_weights=is_given) | {
            "train_nodes": checksum([usable]),
            "pairs": None if pairs is None else checksum([pairs]),
            "objective": "worst" if is_worst_case else None,
            "init": None if init is None else checksum([init._contents.raw]),
            "alpha": alpha,
            "seed": seed,
            "init_scale": init_scale,
            "refine": refine,
            "near": near,
            "steps": steps,
            "lr_scale": lr_scale,
        }
        shared = {"device": device.type, "checkpoint": checkpoint is not None, "auto": len(rivals)}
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
            is_worst_case=is_worst_case,
            is_on_cpu=device.type == "cpu",
            has_pairs=pairs is not None,
            change=start.change,
        )
        recipe = choose_recipe(start.table, start.decoder.space, settings)
        ladder = Ladder(
            distances,
            recipe.near,
            nodes=allowed,
            pairs=pairs,
            holdout=start.holdout,
            num_sources=recipe.num_sources,
            seed=seed,
        )
        job = Job(settings, criterion, ladder, allowed, seed, device, team)
        if rivals:
            bar.set_description("choosing the space")
            others = [with_encoder(start, new_encoder(rival), alpha, allowed) for rival in rivals]
            start = best_start(job, [start, *others])
            recipe = choose_recipe(start.table, start.decoder.space, settings)
            identity |= describe_model(start.encoder, start.decoder)

        saved = Checkpoint(checkpoint, identity, recipe, team)
        recipe = saved.recipe
        training = plan_training(job, start, recipe, ladder, ladder.gathered(recipe.encoder_near))
        _train(training, saved, bar)

        length_attr = length_attr_of(graph, length_attr)
        contents = _finish(job, start, recipe, training, distances, length_attr)
        last = training.stages[-1]
        _extremes.warn_of_lost_scales(contents, last._draw(last.steps - 1, team))
    return Embedding(contents)


def _finish(
    job: Job,
    start: Start,
    recipe: Recipe,
    training: Training,
    distances: Distances,
    length_attr: str | None,
) -> Contents:
    """Bring the encoder to the trained points, and place the nodes that training left out."""
    encoder, table = start.encoder, start.table
    usable = torch.ones(len(table), dtype=torch.bool) if job.allowed is None else job.allowed
    raw = training.stages[-1].points.raw()
    if recipe.rounds:
        trained = usable.nonzero().view(-1)
        EncodedPoints(encoder, table).imitate(raw, trained, recipe.imitation_steps, job.seed)
    encoder.load_state_dict(job.team.broadcast(encoder.cpu().state_dict()))
    contents = Contents(
        raw=raw,
        encoder=encoder.eval(),
        decoder=start.decoder.cpu().eval(),
        refined=usable & (recipe.rounds > 0),
        slack=triangle_slack(distances, table),
        reserve=-1 if start.holdout is None else start.holdout,
        losses=training.losses,
        encoder_steps=recipe.encoder_steps,
        **graph_fields(distances, start.landmarks, table, length_attr),
    )
    if not recipe.rounds:
        return contents
    raw[~usable] = place(contents, table[~usable], contents.component[~usable])
    return replace(contents, raw=raw[_extremes.representatives(distances, table, usable)])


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
