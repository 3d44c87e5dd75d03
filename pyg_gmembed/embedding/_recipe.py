"""How long and how hard `fit` trains. It follows from the graph and the kind of space."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from pyg_gmembed._landmarks.sample import sample_rows
from pyg_gmembed._sampling import DEFAULT_NEAR, MAX_SIDE
from pyg_gmembed.spaces import Mixture, Normed, Space
from pyg_gmembed.training import geometry_of, is_separable

LARGE = 100_000
"""Above this many nodes, each meets too few pairs to find its place without the encoder."""

ENCODER_RATE = 1.5e-2

_ENCODER_BATCH = 4096
_MOST_RANKED = 20_000  # nodes of a graph with hubs
_MOST_PAIRS = 200_000_000  # of the top rung, in all rounds
_REFINING_RATE = 3e-2  # for points that are about in their place

_BAND_ROUNDS = 400
_LEADING_SHARE = 0.25  # of a usual fit, which runs on the mean loss before the worst case
_TRIAL_SHARE = 0.2  # of a fit, for a trial

_LARGE_CHANGE = 0.1  # from here on, a warm start trains for as long as a cold one
_LEAST_EFFORT = 0.15
_SOURCES_AT_FULL_EFFORT = 3000


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that shape its recipe."""

    refine: bool
    near: float | None
    steps: int | None
    lr_scale: float
    init_scale: float
    has_own_encoder: bool
    has_hubs: bool
    is_relative: bool  # whether the loss is the default one
    is_worst_case: bool
    is_on_cpu: bool
    has_pairs: bool  # whether some pairs are favoured
    change: float | None = None  # of the graph's distances, in a warm start


@dataclass(frozen=True)
class Recipe:
    """First the encoder is trained, and then each node's own point. Either may have no steps."""

    separates: bool  # whether a mixture's components are set apart

    encoder_steps: int
    encoder_batch: int
    encoder_near: float
    encoder_rate: float
    encoder_trains_decoder: bool

    rounds: int
    round_size: int
    near: float
    rate: float
    final_rate: float
    rounds_train_decoder: bool
    noise: float  # added to landmark distances, where refinement starts from those
    ranks: bool  # whether neighbours are ranked

    imitation_steps: int  # which bring the encoder to the refined points
    num_sources: int | None = None  # a limit on the ladder's whole searches

    band_rounds: int = 0  # the last of the rounds, which are on the worst case
    band_round_size: int = 0

    @property
    def steps(self) -> int:
        return self.encoder_steps + self.rounds


def choose_recipe(landmark_dist: Tensor, space: Space, settings: Settings) -> Recipe:
    recipe = _from_scratch(landmark_dist, space, settings)
    if settings.change is not None:
        recipe = _from_old_points(recipe, settings.change, settings)
    if settings.is_worst_case:
        recipe = _for_the_worst_case(recipe, len(landmark_dist), space, settings)
    return recipe


def shortened(recipe: Recipe) -> Recipe:
    """For a trial, which needs only to tell the better space from the worse."""
    return replace(
        recipe,
        encoder_steps=math.ceil(_TRIAL_SHARE * recipe.encoder_steps),
        rounds=math.ceil(_TRIAL_SHARE * recipe.rounds),
        band_rounds=math.ceil(_TRIAL_SHARE * recipe.band_rounds),
        ranks=False,
    )


def _for_the_worst_case(usual: Recipe, num_nodes: int, space: Space, settings: Settings) -> Recipe:
    """A short fit for the mean finds the arrangement, and the band then mends its worst pairs."""
    if not usual.rounds:  # the worst pairs are mostly near ones
        return replace(usual, encoder_near=0.5 if settings.near is None else settings.near)
    if settings.steps is None:
        band_rounds = _BAND_ROUNDS
        rounds = band_rounds + math.ceil(_LEADING_SHARE * usual.rounds)
    else:
        rounds = usual.rounds
        band_rounds = math.ceil(rounds / (1 + _LEADING_SHARE))

    # A pair that is never drawn may be the worst, so each should be drawn often.
    num_pairs = num_nodes**2 // 2
    draws = min(1000 * num_pairs, max(60_000_000, 30 * num_pairs), 2 * _MOST_PAIRS)
    if not _is_compiled(space, settings):
        draws //= 20
    size = max(256, draws // _BAND_ROUNDS)
    return replace(usual, rounds=rounds, band_rounds=band_rounds, band_round_size=size, ranks=False)


def _from_old_points(full: Recipe, change: float, settings: Settings) -> Recipe:
    """A part of the last stage alone. The decoder is held, so that points keep their meaning."""
    effort = min(max(change / _LARGE_CHANGE, _LEAST_EFFORT), 1.0)
    recipe = replace(
        full,
        separates=False,
        encoder_trains_decoder=False,
        rounds_train_decoder=False,
        num_sources=None if effort == 1 else round(effort * _SOURCES_AT_FULL_EFFORT),
    )
    if not settings.refine:
        steps = settings.steps or round(effort * full.encoder_steps)
        return replace(recipe, encoder_steps=steps, encoder_rate=effort * full.encoder_rate)
    return replace(
        recipe,
        encoder_steps=0,
        rounds=settings.steps or round(effort * full.rounds),
        rate=max(min(change, _REFINING_RATE) * settings.lr_scale, full.final_rate),
        imitation_steps=0 if effort == _LEAST_EFFORT else full.imitation_steps,
    )


def _from_scratch(landmark_dist: Tensor, space: Space, settings: Settings) -> Recipe:
    num_nodes = len(landmark_dist)
    is_large = num_nodes > LARGE
    near = settings.near
    if near is None:
        near = DEFAULT_NEAR if settings.is_relative else 0.0

    # A step shrinks as 1 / d, so a node that lies far out must start in about its place. One that
    # lies very far out could not even follow a change in α.
    rows = sample_rows(landmark_dist)
    outlying = float(landmark_dist.max() / rows[rows > 0].median())
    has_outliers = outlying > 8
    holds_decoder = outlying > 30

    is_like_a_norm = type(space) is Normed or (is_separable(space) and not _learns_weights(space))
    needs_encoder = is_large or has_outliers or settings.has_own_encoder or not is_like_a_norm
    if not settings.refine:
        encoder_steps = _clip(int(48 * num_nodes**0.5), 1000, 3000)
        rounds = 0
        rate, final_rate = 0.0, 0.0
    elif is_large:
        encoder_steps, rounds = 2000, 200
        rate, final_rate = 3e-3, 3e-5
    elif needs_encoder:
        encoder_steps = _clip(num_nodes // 20, 600 if has_outliers else 150, 1500)
        rounds = 400
        rate, final_rate = _REFINING_RATE, 3e-4
    else:
        encoder_steps, rounds = 0, 400
        rate, final_rate = 0.3, 2e-4
    num_pairs = min(num_nodes * _pairs_per_node(num_nodes, space, near, settings), _MOST_PAIRS)
    round_size = max(256, num_pairs // max(rounds, 1))

    if settings.steps is not None:
        share = encoder_steps / (encoder_steps + rounds)
        encoder_steps = max(round(share * settings.steps), 1) if share else 0
        rounds = settings.steps - encoder_steps
    # A hub's neighbours cannot all come first, and trying raises the mean error by a quarter.
    is_hard_to_rank = settings.has_hubs and num_nodes > _MOST_RANKED and settings.near is None
    separates = is_separable(space) and rounds > 0
    return Recipe(
        separates=separates,
        encoder_steps=encoder_steps,
        encoder_batch=_clip(num_nodes * (num_nodes - 1), 256, _ENCODER_BATCH),
        # An encoder cannot resolve near pairs, and their large errors would swamp the rest.
        encoder_near=0.0 if settings.refine else settings.near or 0.0,
        encoder_rate=ENCODER_RATE * settings.lr_scale,
        encoder_trains_decoder=holds_decoder or not separates,
        rounds=rounds,
        round_size=round_size,
        near=near,
        rate=rate * settings.lr_scale,
        final_rate=final_rate * settings.lr_scale,
        rounds_train_decoder=not holds_decoder,
        noise=0.05 * settings.init_scale,
        ranks=near > 0 and not is_large and not is_hard_to_rank,
        imitation_steps=min(_clip(num_nodes // 50, 60, 400), 3 * rounds),
    )


def _pairs_per_node(num_nodes: int, space: Space, near: float, settings: Settings) -> int:
    """Of the top rung, in all rounds together."""
    if not _is_compiled(space, settings):
        return 1500
    if num_nodes <= MAX_SIDE and near == 0:
        return 24_000
    if num_nodes <= MAX_SIDE and _learns_weights(space):
        return _clip(20_000_000 // num_nodes, 10_000, 20_000)
    return 4000


def _is_compiled(space: Space, settings: Settings) -> bool:
    has_kernel = is_separable(space) or geometry_of(space) is not None
    return has_kernel and settings.is_relative and settings.is_on_cpu


def _learns_weights(space: Space) -> bool:
    return isinstance(space, Mixture) and space.weights == "learned"


def _clip(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
