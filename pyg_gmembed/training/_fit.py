"""`fit`: from a graph to an embedding in one call."""

import math
import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._kernels import hashing
from pyg_gmembed._support.checks import Nodes, as_seed
from pyg_gmembed._support.devices import seeded_globally, training_settings
from pyg_gmembed._support.feedback import progress_bar
from pyg_gmembed.distances import Distances, GraphLike, as_distances
from pyg_gmembed.distances.ladder import PairSource
from pyg_gmembed.distances.levels import Pairs, picked
from pyg_gmembed.embedding import Embedding
from pyg_gmembed.embedding.calibration import calibrated_rule
from pyg_gmembed.embedding.features import with_features_of
from pyg_gmembed.embedding.state import EmbeddingState, GraphRecord, History, exact_of
from pyg_gmembed.embedding.warm_start import place
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import _checkpoint
from pyg_gmembed.training._config import FitConfig
from pyg_gmembed.training._distributed import ProcessGroup
from pyg_gmembed.training._encoded import EncodedPoints
from pyg_gmembed.training._free import FreePoints
from pyg_gmembed.training._objective import Loss
from pyg_gmembed.training._problem import Problem, representatives, warn_of_lost_scales
from pyg_gmembed.training._recipes import Model, build_training, imitation_steps, plan_stages
from pyg_gmembed.training._stages import Training

_TRIAL_SHARE = 0.2  # of a fit's steps
_DRAWN = 1 << 20  # uniform pairs, of which one in 64 validates

_SAMPLE = 4096  # pairs


def fit(
    graph: GraphLike,
    space: Space | str | None = None,
    *,
    floats: int | None = None,
    num_landmarks: int | None = None,
    landmarks: str | Nodes = "auto",
    encoder: LandmarkEncoder | None = None,
    init: Embedding | None = None,
    objective: Literal["balanced", "uniform", "worst"] = "balanced",
    pairs: Nodes | None = None,
    loss: str | Loss = "relative",
    alpha: float | Literal["learn"] = "learn",
    refine: bool = True,
    near: float | None = None,
    train_nodes: Nodes | None = None,
    length_attr: str | None = LENGTH_ATTR,
    directed: bool | None = None,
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
    pairs at every scale. `pyg_gmembed.training` has the parts. One pair in 64, but never an edge,
    is kept out of training for `Embedding.evaluate`. A small or dense graph keeps none out, nor
    does the worst-case objective.

    Args:
        graph: What `read_graph` returns, a PyG ``Data``, a networkx graph, or any `Distances`.
        space: Where the points live. By default ``Mixture(5)``, which is 15 floats a node, or
            for a directed graph ``Mixture(7, directed=True)``, which is 14. Or
            a name that the command takes, such as ``"linf"``. ``"auto"`` tries mixtures of several
            orders and weights, and keeps the best on validation pairs.
        floats: The budget for a node, which a named space fills as far as it can. By default 15.
        num_landmarks: How many each component gets. By default 64, but 128 on a graph with hubs
            that counts hops and has over 10,000 nodes.
        landmarks: ``"farthest"``, ``"degree"``, ``"random"``, or node indices. ``"auto"`` takes
            those whose bounds are tight for the most pairs. A component without any of the given
            nodes chooses its own.
        encoder: An encoder to train a copy of. It brings its own space and number of landmarks.
        init: An embedding of an earlier form of the graph, to go on from. Nodes are matched by
            name, or by index if there are none. It brings its space, landmarks, decoder and
            ``length_attr``. The less the graph has changed, the shorter and gentler the training.
        objective: ``"balanced"`` serves near and far pairs. ``"uniform"`` minimises the mean over
            all pairs alone, at the cost of the edges, and trains small graphs for longer.
            ``"worst"`` minimises the worst-case distortion, at α = 1 unless ``alpha`` is a number.
        pairs: ``[2, P]`` node indices: the pairs that matter most, such as trips. Training gives
            them, and pairs like them, more weight. One that is listed twice counts twice.
        loss: A kind of `DistortionLoss` that is a mean, or a function of estimates and truths.
        alpha: The exponent of `DistanceDecoder`, or ``"learn"``. The paper's losses need a number.
        refine: Whether each node's own point is refined. False gives the paper's pure encoder.
        near: How much pairs that are close together count, from 0 to 1. It also weighs a term
            that ranks neighbours first. More gives better edges and neighbours, and a higher mean
            error. By default 0.05, but 0 for a pure encoder or a loss other than the relative.
        train_nodes: A mask or the indices of the nodes that training and landmarks may use. The
            others are placed from their landmark distances alone.
        length_attr: The edge attribute with lengths. Hops count if it is None, or if the graph
            lacks the default one.
        directed: Whether distances follow the edges' direction. By default, if the graph has one,
            as docs/directed.md explains. Each landmark then counts twice: from it, and to it.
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
    config = FitConfig.checked(**{k: value for k, value in locals().items() if k != "graph"})
    # The user's code may draw from torch's own generator, as dropout does.
    randomness = seeded_globally(seed) if config.runs_users_code else nullcontext()
    with training_settings(), randomness, progress_bar(progress) as bar:
        read = as_distances if config.init is None else config.init.state.graph.later_distances
        return _fit(read(graph, config.length_attr, config.directed), config, bar)


def _fit(distances: Distances, config: FitConfig, bar: tqdm) -> Embedding:
    problem = Problem.of(distances, config, _checkpoint.searching_group(distances, config))
    group = _checkpoint.agreeing_group(problem)
    checkpoint = _checkpoint.Checkpoint(config.checkpoint, group)
    if choice := checkpoint.earlier_landmarks:
        problem = Problem.of(distances, config, ProcessGroup(), *choice)

    space, *rivals = checkpoint.spaces_among(problem.spaces)
    if rivals:
        bar.set_description("choosing the space")
        space = min(space, *rivals, key=partial(_trial_error, problem, group))
    model = Model.initial(problem, space)
    plans = checkpoint.plans(_checkpoint.identity_of(problem, model), plan_stages(problem, space))
    training = build_training(problem, model, plans, group)
    checkpoint.restore(training)
    _train(training, checkpoint, bar)
    outcome = _Outcome.of(training, group)
    del training
    problem = replace(problem)  # which frees its searched distances
    state = _finished_state(problem, model, outcome, group)
    del outcome
    if not config.is_worst_case:  # there, clamping alone makes no pair worse
        shared = group.sharing_searches(distances)
        state = replace(state, rule=calibrated_rule(state, shared, problem.allowed, problem.pairs))
    if config.init is not None:
        state = with_features_of(config.init.state, state, distances, keeps_rows=False)
    return Embedding(state)


def _train(training: Training, checkpoint: _checkpoint.Checkpoint, bar: tqdm) -> None:
    bar.reset(training.steps)
    bar.set_description("training")
    bar.update(training.step)
    while training.step < training.steps:
        training.advance()
        if training.step % 20 == 1 and not bar.disable:
            bar.set_postfix(loss=f"{training.losses[training.step - 1]:.4f}", refresh=False)
        bar.update()
        checkpoint.save_if_due(training)


def _trial_error(problem: Problem, group: ProcessGroup, space: Space) -> float:
    """The error with which a short fit ends."""
    plans = [
        plan._replace(steps=math.ceil(_TRIAL_SHARE * plan.steps), ranks=False)
        for plan in plan_stages(problem, space)
    ]
    # Where the fit keeps no pair out, it is judged on the pairs that it trains on. So are trials.
    seed = -1 if problem.holdout is None else as_seed(problem.holdout + 1)
    model = Model.initial(problem, space)
    training = build_training(problem, model, plans, group, partial(_Without, seed=seed))
    training.run()

    raw = training.stages[-1].points.raw()
    batches = problem.ladder.draw(0, _DRAWN, group.rank, group.size)
    if problem.config.is_worst_case:
        ratio = torch.cat([_ratios(model.decoder, raw, batch) for batch in batches])
        error = ratio.max() / ratio.min()
    else:
        # Near pairs are left out, as the few that training does not see say little of the rest.
        judged = batches[:1] if problem.pairs is None else [batches[0], batches[-1]]
        error = _mean_error(model.decoder, raw, judged, seed)
    group.average([error])
    return float(error.nan_to_num(math.inf))


def _mean_error(decoder: DistanceDecoder, raw: Tensor, batches: list[Pairs], seed: int) -> Tensor:
    """The mean error on the validation pairs, each weighed as in training."""
    total = torch.zeros(())
    weight = 0.0
    for batch in batches:
        if seed >= 0:
            batch = picked(batch, hashing.reserved(*batch.pair_index.numpy(), seed))
        total += batch.weight * (_ratios(decoder, raw, batch) - 1).abs().sum()
        weight += batch.weight * len(batch.pair_dist)
    return total / weight


@torch.no_grad()
def _ratios(decoder: DistanceDecoder, raw: Tensor, pairs: Pairs) -> Tensor:
    decoder = decoder.cpu()
    return decoder(decoder.space.project(raw), pairs.pair_index) / pairs.pair_dist


class _Without(PairSource):
    """A source's pairs, less the validation pairs that a hash with ``seed`` picks."""

    def __init__(self, source: PairSource, seed: int) -> None:
        self._source = source
        self._seed = seed

    def draw(self, step: int, size: int, rank: int = 0, world_size: int = 1) -> list[Pairs]:
        batches = self._source.draw(step, size, rank, world_size)
        return [
            picked(pairs, ~hashing.reserved(*pairs.pair_index.numpy(), self._seed))
            for pairs in batches
        ]


class _Outcome(NamedTuple):
    """What is kept of a training, so that its searched distances can be freed."""

    points: EncodedPoints | FreePoints
    losses: torch.Tensor
    rounds: int  # of refinement
    sample: list[Pairs]

    @classmethod
    def of(cls, training: Training, group: ProcessGroup) -> Self:
        last = training.stages[-1]
        refining = [stage for stage in training.stages if isinstance(stage.points, FreePoints)]
        assert isinstance(last.points, EncodedPoints | FreePoints)
        size = math.ceil(last.batch_size / group.size)  # the last step's pairs need no new search
        drawn = last.pairs.draw(last.steps - 1, size, group.rank, group.size)
        spaced = [torch.arange(0, len(b.pair_dist), 1 + len(b.pair_dist) // _SAMPLE) for b in drawn]
        sample = list(map(picked, drawn, spaced))
        return cls(last.points, training.losses, sum(stage.steps for stage in refining), sample)


def _finished_state(
    problem: Problem, model: Model, outcome: _Outcome, group: ProcessGroup
) -> EmbeddingState:
    """Bring the encoder to the points, and place the nodes that were left out."""
    encoder, decoder = model
    distances, encoder_input = problem.distances, problem.encoder_input
    raw, losses, rounds = outcome.points.raw(), outcome.losses, outcome.rounds
    trained = torch.ones(len(raw), dtype=torch.bool) if problem.allowed is None else problem.allowed
    steps = imitation_steps(problem, rounds)
    EncodedPoints(encoder, encoder_input).imitate(
        raw, trained.nonzero().view(-1), steps, problem.config.seed
    )
    encoder.load_state_dict(group.broadcast(encoder.cpu().state_dict()))

    state = EmbeddingState(
        raw=raw,
        decoder=decoder.cpu().eval(),
        landmarks=problem.landmarks,
        graph=GraphRecord.of(distances, problem.landmarks),
        history=History(problem.holdout, trained & (rounds > 0), losses, len(losses) - rounds),
        encoder=encoder.eval(),
        exact=exact_of(distances),
    )
    if rounds:
        raw[~trained] = place(state, encoder_input[~trained], state.component[~trained])
        chosen = representatives(distances, encoder_input, trained)
        is_other = chosen != torch.arange(len(raw))
        raw[is_other] = raw[chosen[is_other]]
        state = replace(state)  # without the points that placing has projected
    warn_of_lost_scales(state, outcome.sample)
    return state
