"""`pretrain`: from a graph to an embedding whose points make good features."""

import copy

import torch
from tqdm import tqdm

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._landmarks.choice import suited_strategy
from pyg_gmembed._landmarks.table import LandmarkTable
from pyg_gmembed._sampling.holdout import holdout_for
from pyg_gmembed._storage.state import EmbeddingState, GraphRecord, History
from pyg_gmembed._support.checks import as_count, as_seed
from pyg_gmembed._support.feedback import progress_bar
from pyg_gmembed._support.isolation import training_settings
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed.distances import GraphLike, as_distances
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.pretraining._hub_averse import HubAverse, distinct_edges
from pyg_gmembed.pretraining._result import Pretrained
from pyg_gmembed.spaces import Mixture, Space
from pyg_gmembed.training import FreePoints, Ladder, Objective, Stage, Training, separate

_NUM_COMPONENTS = 3  # more learned weights tear close nodes apart at this α
_DIM = 10
_NUM_LANDMARKS = 16
_NUM_SOURCES = 128
_ALPHA = 1.2
_NEAR = 0.4
_NOISE = 0.1
_PAIRS_PER_NODE = 4  # of the top rung, in each round
_RATE = 0.3
_FINAL_RATE = 0.003


def pretrain(
    graph: GraphLike,
    space: Space | None = None,
    *,
    length_attr: str | None = LENGTH_ATTR,
    steps: int = 60,
    seed: int = 0,
    progress: bool | None = None,
) -> Pretrained:
    """Embed a graph for the sake of `Pretrained.features` and `Pretrained.pair_features`.

    It multiplies each edge's length by log(1 + √(deg u · deg v) / (1 + common neighbours)), so that
    paths avoid hubs and bridges. For the graph's own distances, or to place new nodes, use `fit`.

    Args:
        graph: What `read_graph` returns, a PyG ``Data`` or ``HeteroData``, a networkx graph or a
            sparse matrix. Direction is ignored. For link prediction, split the edges first.
        space: Where the points live. By default ``Mixture(3, dim=10)``, which gives 62 features.
        length_attr: The edge attribute with lengths, as in `fit`.
        steps: The number of rounds. In each, every node meets a few others.
        seed: Fixes the result, on a given machine and number of threads.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> import networkx as nx
    >>> pretrain(nx.barbell_graph(10, 2)).features().shape
    torch.Size([22, 62])
    """
    steps = as_count(steps, "steps")
    if not isinstance(space, Space | None):
        raise TypeError(f"'space' must be a Space, such as Mixture(5), not {space!r}.")
    with training_settings(), progress_bar(progress) as bar:
        space = Mixture(_NUM_COMPONENTS, _DIM) if space is None else copy.deepcopy(space).cpu()
        distances = HubAverse(as_distances(graph, length_attr, warns=True))
        if distances.num_edges == 0:
            raise ValueError("The graph has no edges, so there is nothing to learn.")
        needed = 16 * distances.num_nodes * space.num_floats
        require_memory(needed, "Pretraining", "Choose a smaller 'space'.")
        state = _embed(distances, space, steps, as_seed(seed), bar)
        return Pretrained(state, distinct_edges(distances.given)[0].int())


def _embed(distances: HubAverse, space: Space, steps: int, seed: int, bar: tqdm) -> EmbeddingState:
    count = distances.num_nodes
    landmarks = LandmarkTable.choose(distances, _NUM_LANDMARKS, suited_strategy(distances))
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
    bar.set_description("pretraining")
    for _ in range(steps):
        training.advance()
        bar.update()

    graph = GraphRecord.of(distances.given, landmarks)
    history = History(holdout, torch.ones(count, dtype=torch.bool), training.losses)
    return EmbeddingState(points.raw(), decoder.eval(), landmarks, graph, history)
