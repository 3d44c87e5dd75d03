"""One encoder for many graphs: its training, and its file."""

import copy
from collections.abc import Sequence
from os import PathLike
from typing import Any

import networkx as nx
import torch
from scipy.sparse import sparray, spmatrix
from torch_geometric.data import Batch, Data, HeteroData, TemporalData

from pyg_gmembed._support import container
from pyg_gmembed._support.checks import as_count, as_seed
from pyg_gmembed._support.devices import standard_settings, training_settings
from pyg_gmembed._support.feedback import progress_bar
from pyg_gmembed.distances import GraphLike
from pyg_gmembed.embedding.files import describe_space, load_space
from pyg_gmembed.io import Graph
from pyg_gmembed.io.graph import LENGTH_ATTR
from pyg_gmembed.io.table import is_table
from pyg_gmembed.nn import DistanceDecoder, DistortionLoss, LandmarkSetEncoder
from pyg_gmembed.pretraining._network import input_graph
from pyg_gmembed.spaces import Mixture, Space
from pyg_gmembed.transforms import AddDistancePairs, AddLandmarkDistances

_SINGLE_GRAPHS = Data | HeteroData | TemporalData | Graph | nx.Graph | sparray | spmatrix
_GRAPHS_PER_STEP = 16
_PAIRS_PER_STEP = 2048
_CALIBRATION_GRAPHS = 256
_LEARNING_RATE = 5e-3


class PretrainedEncoder(LandmarkSetEncoder):
    """What `pretrain_encoder` and `load_encoder` give. It is a module that can be fine-tuned.

    Args:
        space: Where the points live.
        num_landmarks: How many `add_landmarks` gives each component.
        length_attr: The edge attribute with lengths, or None for hops.
        num_hops: The most shells of the distance profile that its features include, or 0.
        ties: As in `AddLandmarkDistances`.
        generator: What the first weights are drawn from. By default, torch's own.
    """

    def __init__(
        self,
        space: Space,
        num_landmarks: int,
        length_attr: str | None,
        *,
        num_hops: int = 8,
        ties: str = "structure",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(space, ties=ties, generator=generator)
        self.num_hops = as_count(num_hops, "num_hops", least=0)
        self.add_landmarks = AddLandmarkDistances(
            num_landmarks, length_attr=length_attr, directed=False, ties=ties
        )
        """The transform that gives a graph the ``landmark_dist`` that the encoder reads."""

        self.decoder = DistanceDecoder(space)
        """What turns pairs of points into estimates. Its own parameters are frozen."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file for `load_encoder`, which replaces an old one only once it is whole."""
        header = describe_space(self.space) | {
            "num_landmarks": self.add_landmarks.num_landmarks,
            "length_attr": self.add_landmarks.length_attr,
            "num_hops": self.num_hops,
            "ties": self.ties,
        }
        container.write(path, "encoder", header, self.state_dict())

    def extra_repr(self) -> str:
        return f"add_landmarks={self.add_landmarks}, num_hops={self.num_hops}"

    def _finished(self) -> "PretrainedEncoder":
        """DDP refuses parameters that get no gradient, as the decoder's do not in fine-tuning."""
        self.zero_grad()
        for parameter in self.decoder.parameters(recurse=False):
            parameter.requires_grad_(False)
        return self.eval()


def pretrain_encoder(
    dataset: Sequence[GraphLike],
    space: Space | None = None,
    *,
    num_landmarks: int = 16,
    num_hops: int = 8,
    length_attr: str | None = LENGTH_ATTR,
    steps: int = 600,
    seed: int = 0,
    progress: bool | None = None,
) -> PretrainedEncoder:
    """Train one encoder to reproduce the distances within many graphs, and within others like them.

    It sees only edges and lengths. `AddMixtureEmbedding` turns it into a ``pre_transform``.

    Args:
        dataset: A PyG dataset, or a list of graphs of any kind that `pretrain` takes.
            Each step reads 16 of them.
        space: Where the points live. By default ``Mixture(5)``.
        num_landmarks: How many each component gets.
        num_hops: How far the profile among its features looks, as in `AddDistanceProfile`, or 0.
        length_attr: The edge attribute with lengths, as in `fit`.
        steps: The number of steps.
        seed: Fixes the result, on a given machine and number of threads.
        progress: Whether to show a bar on stderr. By default, if that is a terminal.

    >>> from pyg_gmembed.datasets import RandomTree
    >>> encoder = pretrain_encoder([RandomTree(20, seed=k)[0] for k in range(8)], steps=5)
    >>> encoder(encoder.add_landmarks(RandomTree(30)[0]).landmark_dist)
    GaussianMixture(shape=[30], num_components=5, dim=1)
    """
    steps = as_count(steps, "steps")
    if (
        isinstance(dataset, _SINGLE_GRAPHS)
        or is_table(dataset)
        or not hasattr(dataset, "__getitem__")
    ):
        raise TypeError(
            f"Expected a dataset or a list of graphs, not a {type(dataset).__name__}. "
            "For one graph, use pretrain."
        )
    if len(dataset) == 0:
        raise ValueError("The dataset has no graphs.")

    generator = torch.Generator().manual_seed(as_seed(seed))
    with training_settings(), progress_bar(progress) as bar:
        space = Mixture(5) if space is None else copy.deepcopy(space)
        encoder = PretrainedEncoder(
            space, num_landmarks, length_attr, num_hops=num_hops, generator=generator
        )
        table = _draw(dataset, _CALIBRATION_GRAPHS, encoder, generator).landmark_dist
        if not (table > 0).any():
            raise ValueError("No two nodes are joined by a path, so there is nothing to learn.")
        encoder.calibrate(table)
        encoder.decoder.calibrate(table)

        add_pairs = AddDistancePairs(_PAIRS_PER_STEP, directed=False, generator=generator)
        criterion = DistortionLoss()
        optimizer = torch.optim.Adam(encoder.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, steps)
        bar.reset(steps)
        bar.set_description("encoder")
        for _ in range(steps):
            batch = add_pairs(_draw(dataset, _GRAPHS_PER_STEP, encoder, generator))
            points = encoder(batch.landmark_dist, batch.batch)
            optimizer.zero_grad()
            criterion(encoder.decoder(points, batch.pair_index), batch.pair_dist).backward()
            optimizer.step()
            schedule.step()
            bar.update()
    return encoder._finished()


def _draw(
    dataset: Sequence[Any], count: int, encoder: PretrainedEncoder, generator: torch.Generator
) -> Batch:
    """Random graphs, with only their edges, their lengths and distances to random landmarks."""
    length_attr = encoder.add_landmarks.length_attr
    graphs = []
    for k in torch.randint(len(dataset), (count,), generator=generator).unique().tolist():
        graph = input_graph(dataset[k], length_attr, None)
        if len(graph.tails):
            lengths = None if graph.lengths is None else torch.from_numpy(graph.lengths)
            graphs.append(
                Data(edge_index=graph.edge_index, edge_length=lengths, num_nodes=graph.num_nodes)
            )
    if len({LENGTH_ATTR in data for data in graphs}) > 1:
        raise ValueError(
            f"Only some graphs have '{length_attr}'. Give it to all, or count hops with "
            "length_attr=None."
        )
    edgeless = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=1)
    seed = int(torch.randint(2**62, (), generator=generator))
    add_landmarks = AddLandmarkDistances(
        encoder.add_landmarks.num_landmarks, "random", seed=seed, ties="index"
    )
    return add_landmarks(Batch.from_data_list(graphs or [edgeless]))


@standard_settings()
def load_encoder(
    path: str | PathLike[str], space: Space | type[Space] | None = None
) -> PretrainedEncoder:
    """Open what `PretrainedEncoder.save` wrote. No code in the file is run.

    Args:
        path: The file.
        space: A space of your own, which a file cannot build, as its class or an instance.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     PretrainedEncoder(Mixture(3), 16, None).save(f"{folder}/encoder.safetensors")
    ...     load_encoder(f"{folder}/encoder.safetensors").space.num_components
    3
    """
    header, tensors = container.read(path, "encoder")
    with container.expecting(path, "encoder"):
        # Sizes from the file are tried without memory, against the weights that it holds.
        with torch.device("meta"):
            settings = header["num_landmarks"], header["length_attr"]
            options = {name: header[name] for name in ("num_hops", "ties")}
            encoder = PretrainedEncoder(
                load_space(header, space, "load_encoder"), *settings, **options
            )
        encoder.load_state_dict(tensors, assign=True)
    return encoder._finished()
