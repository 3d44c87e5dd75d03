"""`pretrain`: from a graph and its attributes to features for its nodes."""

import copy
from dataclasses import replace
from typing import Any

import torch

from pyg_gmembed._support.checks import as_count, as_seed
from pyg_gmembed._support.devices import training_settings
from pyg_gmembed._support.feedback import progress_bar, require_memory
from pyg_gmembed.distances import GraphLike
from pyg_gmembed.embedding.features import aligned, inverted, warn_of_lost_nodes
from pyg_gmembed.io.graph import LENGTH_ATTR, WEIGHT_ATTR
from pyg_gmembed.pretraining import _recipe
from pyg_gmembed.pretraining._input import prepare, prepare_like
from pyg_gmembed.pretraining._result import Pretrained
from pyg_gmembed.spaces import Mixture, Space

_DIM = 128
_SPACE = Mixture(3, dim=10)  # more learned weights pull close nodes apart at this α
_FLOATS_PER_NODE = 600  # that the blocks take while they are joined


def pretrain(
    graph: GraphLike,
    space: Space | None = None,
    *,
    dim: int | None = None,
    attributes: Any = True,
    weight_attr: str | None = WEIGHT_ATTR,
    length_attr: str | None = LENGTH_ATTR,
    directed: bool | None = None,
    init: Pretrained | None = None,
    append: bool | None = None,
    steps: int = 20,
    seed: int = 0,
    progress: bool | None = None,
) -> Pretrained:
    """Learn features for a graph's nodes from its edges and attributes, without labels.

    For the graph's own distances, use `fit`.

    Args:
        graph: A table of edges, what `read_graph` returns, a PyG ``Data`` or ``HeteroData``, a
            networkx graph or a sparse matrix. For link prediction, split the edges first.
        space: Where the points of the mixtures' block live. By default ``Mixture(3, dim=10)``.
        dim: The number of features. By default 128, or that of ``init``.
        attributes: Whether to use ``x``: words, numbers or categories, dense or sparse. Or an
            ``[N, A]`` matrix to use instead, or a DataFrame with the nodes' ids in a column or its
            index, where what is missing counts as the mean. For two sides or a ``HeteroData``, a
            dict of them, as in ``{"user": users, "item": items}``.
        weight_attr: The edge attribute with strengths, which may be negative. Without the default
            one, ``weight`` or a sparse matrix's values count. None takes those values as lengths.
        length_attr: The edge attribute with lengths, as in `fit`.
        directed: By default a graph is directed if it says so, or if it lists some edges both
            ways, and others one way or with another weight.
        init: The result for an earlier form of the graph. All rows are refreshed, and the columns
            keep their meaning. The graph is read as it was then.
        append: True if ``graph`` has only new rows, which join the edges that ``init`` keeps. False
            if it is the whole graph. By default it must have most of the old nodes and edges.
        steps: The rounds of the mixtures' training. In each, every node meets a few others.
        seed: Fixes the result, on a given machine and number of threads.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> import networkx as nx
    >>> pretrain(nx.barbell_graph(10, 2)).features().shape
    torch.Size([22, 128])
    """
    steps, dim = as_count(steps, "steps"), _checked_dim(dim, init)
    if append and init is None:
        raise ValueError("'append' adds rows to an earlier result, so it needs 'init'.")
    if not isinstance(space, Space | None):
        raise TypeError(f"'space' must be a Space, such as Mixture(5), not {space!r}.")
    space = copy.deepcopy(_SPACE if space is None else space).cpu()
    generator = torch.Generator().manual_seed(as_seed(seed))
    with training_settings(), progress_bar(progress) as bar:
        if init is None:
            given = prepare(graph, attributes, weight_attr, length_attr, directed, generator)
        else:
            _check_as_before(
                init, weight_attr=weight_attr, length_attr=length_attr, directed=directed
            )
            old = init.embedding.state
            given, new_index = prepare_like(old, init._record, graph, attributes, append, generator)
            if append is None:
                warn_of_lost_nodes(old, new_index)
        needed = 4 * given.graph.num_nodes * (_FLOATS_PER_NODE + 2 * dim + 4 * space.num_floats)
        require_memory(needed, "Pretraining", "Choose a smaller 'dim' or 'space'.")
        state = _recipe.trained_mixtures(
            given.graph, given.network, space, steps, as_seed(seed), bar
        )
        bar.set_description("features")
        x = _recipe.all_features(state, given.network, given.blocks, dim, generator)
        if init is not None:
            old_index = inverted(new_index, len(x))
            x = aligned(x, init._features, old_index, given.network.positive)
        return Pretrained(replace(state, features=x), given.record)


def _check_as_before(init: Pretrained, **given: Any) -> None:
    before = init._record._asdict() | init.embedding.state.graph._asdict()
    defaults = {"weight_attr": WEIGHT_ATTR, "length_attr": LENGTH_ATTR, "directed": None}
    for name, value in given.items():
        if value not in (defaults[name], before[name]):
            raise ValueError(f"'init' was made with {name}={before[name]!r}, so leave that out.")


def _checked_dim(dim: int | None, init: Pretrained | None) -> int:
    if init is None:
        return _DIM if dim is None else as_count(dim, "dim")
    if not isinstance(init, Pretrained):
        raise TypeError(f"'init' must be a result of pretrain, not a {type(init).__name__}.")
    own = init._features.size(1)
    if dim not in (None, own):
        raise ValueError(f"'init' has {own} columns, which keep their meaning, so leave 'dim' out.")
    return own
