"""The mixtures behind pretrained features, which keep hub-averse distances."""

from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from pyg_gmembed._landmarks.choice import suited_strategy
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed._sampling.holdout import holdout_for
from pyg_gmembed._storage.state import EmbeddingState, GraphRecord, History
from pyg_gmembed._warm_start.features import filled
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.pretraining._input import Prepared, hub_averse
from pyg_gmembed.spaces import Space
from pyg_gmembed.training import FreePoints, Ladder, Objective, Stage, Training, separate

_NUM_LANDMARKS = 4
_NUM_SOURCES = 16
_ALPHA = 1.2
_NEAR = 0.4
_NOISE = 0.1
_PAIRS_PER_NODE = 4  # of the top level, in each round
_RATE = 0.3
_FINAL_RATE = 0.003


def embed(given: Prepared, space: Space, steps: int, seed: int, bar: tqdm) -> EmbeddingState:
    distances, landmarks, record = _measured(given)
    count = distances.num_nodes
    decoder = DistanceDecoder(space, _ALPHA).calibrate(landmarks.encoder_input()).float()
    separate(decoder, landmarks.encoder_input())

    holdout = holdout_for(distances, seed)
    largest = int(distances.components().bincount().max())
    num_sources = _NUM_SOURCES * count // largest  # small components cost less
    ladder = Ladder(distances, _NEAR, holdout=holdout, num_sources=num_sources, seed=seed)
    generator = torch.Generator().manual_seed(seed)
    points = FreePoints(_NOISE * torch.randn(count, space.num_floats, generator=generator))
    objective = Objective(decoder, trains_decoder=False)
    size = max(_PAIRS_PER_NODE * count, 256)
    training = Training([Stage(points, objective, ladder, steps, size, _RATE, _FINAL_RATE)])
    bar.reset(steps)
    bar.set_description("mixtures")
    for _ in range(steps):
        training.advance()
        bar.update()

    history = History(holdout, torch.ones(count, dtype=torch.bool), training.losses)
    return EmbeddingState(points.raw(), decoder.eval(), landmarks, record, history)


def with_new_points(old: EmbeddingState, old_index: Tensor, new: Prepared) -> EmbeddingState:
    """New nodes lie at the mean of their neighbours, and the bounds hold for the new graph."""
    _, landmarks, record = _measured(new)
    history = old.history._replace(holdout=None, refined=old_index >= 0)
    raw = filled(old.raw, old_index, new.network.positive, old.raw.mean(0))
    return replace(old, raw=raw, landmarks=landmarks, graph=record, history=history, features=None)


def _measured(given: Prepared) -> tuple[GraphDistances, LandmarkTable, GraphRecord]:
    distances = hub_averse(given.graph, given.network)
    landmarks = LandmarkTable.choose(distances, _NUM_LANDMARKS, suited_strategy(distances))
    return distances, landmarks, GraphRecord.of(given.plain, landmarks)
