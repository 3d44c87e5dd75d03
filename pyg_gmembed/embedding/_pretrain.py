"""`pretrain`: from a graph to an embedding whose points make good features."""

import copy
import operator

import torch

from pyg_gmembed._graphs import LENGTH_ATTR
from pyg_gmembed._input import GraphLike, as_distances, length_attr_of
from pyg_gmembed._landmarks.choice import choose_landmarks, suited_strategy
from pyg_gmembed._storage.contents import Contents
from pyg_gmembed._storage.graph_fields import compact_table, graph_fields
from pyg_gmembed._support.checks import check_sizes
from pyg_gmembed._support.memory import require_memory
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.embedding._embedding import Embedding
from pyg_gmembed.embedding._hub_averse import HubAverse, distinct_edges
from pyg_gmembed.embedding._session import isolated, progress_bar
from pyg_gmembed.embedding._start import MIN_PAIRS_TO_RESERVE
from pyg_gmembed.nn import DistanceDecoder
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
) -> Embedding:
    """Embed a graph for the sake of `Embedding.features` and `Embedding.pair_features`.

    It multiplies each edge's length by log(1 + √(deg u · deg v) / (1 + common neighbours)), so that
    paths avoid hubs and bridges. **The result's distances and bounds are in these hub-averse
    lengths, not in hops.** For the graph's own distances, or to place new nodes, use `fit`.

    Args:
        graph: What `read_graph` returns, a PyG ``Data`` or ``HeteroData``, a networkx graph or a
            sparse matrix. Direction is ignored. For link prediction, split the edges first.
        space: Where the points live. By default ``Mixture(3, dim=10)``, which gives 62 features.
        length_attr: The edge attribute with lengths, as in `fit`.
        steps: The number of rounds. In each, every node meets a few others.
        seed: Fixes the result, on a given machine and number of threads.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    Returns:
        The embedding, which has no encoder.

    >>> import networkx as nx
    >>> pretrain(nx.barbell_graph(10, 2)).features().shape
    torch.Size([22, 62])
    """
    check_sizes(steps=steps)
    seed = operator.index(seed) % 2**63
    if not isinstance(space, Space | None):
        raise TypeError(f"'space' must be a Space, such as Mixture(5), not {space!r}.")
    space = Mixture(_NUM_COMPONENTS, _DIM) if space is None else copy.deepcopy(space).cpu()
    given = as_distances(graph, length_attr, warn=True)
    if not isinstance(given, GraphDistances):
        raise ValueError("Pretraining needs a graph's edges. For distances alone, use fit.")
    if given.num_edges == 0:
        raise ValueError("The graph has no edges, so there is nothing to learn.")
    count = given.num_nodes
    require_memory(16 * count * space.num_floats, "Pretraining", "Choose a smaller 'space'.")

    with isolated(seed), progress_bar(progress) as bar:
        distances = HubAverse(given)
        landmarks, table = choose_landmarks(distances, _NUM_LANDMARKS, suited_strategy(distances))
        table = compact_table(table, distances)
        decoder = DistanceDecoder(space, _ALPHA).calibrate(table).float()
        separate(decoder, table)

        sizes = distances.components().bincount()
        holdout = seed if sizes @ (sizes - 1) >= 2 * MIN_PAIRS_TO_RESERVE else None
        num_sources = _NUM_SOURCES * count // int(sizes.max())  # small components cost less
        ladder = Ladder(distances, _NEAR, holdout=holdout, num_sources=num_sources, seed=seed)
        points = FreePoints(_NOISE * torch.randn(count, space.num_floats))
        objective = Objective(decoder, trains_decoder=False)
        size = max(_PAIRS_PER_NODE * count, 256)
        training = Training([Stage(points, objective, ladder, steps, size, _RATE, _FINAL_RATE)])
        bar.reset(steps)
        bar.set_description("pretraining")
        for _ in range(steps):
            training.advance()
            bar.update()

    contents = Contents(
        raw=points.raw(),
        encoder=None,
        decoder=decoder.eval(),
        refined=torch.ones(count, dtype=torch.bool),
        reserve=-1 if holdout is None else holdout,
        losses=training.losses,
        encoder_steps=0,
        edges=distinct_edges(given)[0].int(),
        **graph_fields(given, landmarks, table, length_attr_of(graph, length_attr)),
    )
    return Embedding(contents)
