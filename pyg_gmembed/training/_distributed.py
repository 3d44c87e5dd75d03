"""The processes that train together under ``torchrun``."""

import atexit
import copy
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_gmembed.distances import Distances

_TORCHRUN_VARIABLES = {"RANK", "WORLD_SIZE", "MASTER_ADDR"}
_SMALL_MESSAGE = 1 << 17  # floats from all ranks: up to here, gathering is faster than reducing


class ProcessGroup:
    """This process alone, or all ranks, in a gloo group that nothing else uses.

    It never starts ``torch.distributed``'s default group. That can be started only once, and the
    user or Lightning may want it later, on another back end.

    Args:
        distributed: True joins the ranks of the default group, or else those of ``torchrun``.
            ``"auto"`` stays alone if there is a default group, whose purpose it does not know.
    """

    def __init__(self, distributed: bool | str = False) -> None:
        self._gloo = _joined_group(distributed)
        self.rank = 0 if self._gloo is None else self._gloo.rank()
        self.size = 1 if self._gloo is None else self._gloo.size()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one message."""
        if self.size == 1:
            return
        parts = [tensor.reshape(-1).cpu() for tensor in tensors]
        flat = parts[0] if len(parts) == 1 else torch.cat(parts)  # a large one comes alone
        if len(flat) * self.size <= _SMALL_MESSAGE:
            flat = self._stacked(flat).sum(0)
        else:
            self._wait(self._gloo.allreduce([flat]))
        means = flat.div_(self.size).split([len(part) for part in parts])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))

    @contextmanager
    def averaging_rows(self, table: Tensor, touched: Tensor) -> Iterator[None]:
        """Average a table that was equal on all ranks, by sending only the rows that change."""
        nodes = touched.unique()
        before = table[nodes]
        yield
        moves = table[nodes] - before
        table[nodes] = before
        table.index_add_(0, self._cat(nodes)[0], self._cat(moves)[0], alpha=1 / self.size)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, which may be any object that can be pickled."""
        if self.size == 1:
            return [value]
        message = torch.frombuffer(bytearray(pickle.dumps(value)), dtype=torch.uint8)
        messages, sizes = self._cat(message)
        return [pickle.loads(part.numpy().data) for part in messages.split(sizes)]

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        return self.gather(value if self.rank == 0 else None)[0]

    def disagreements(self, settings: dict[str, Any]) -> list[str]:
        """The keys whose values are not the same on every rank."""
        first, *others = self.gather(settings)
        return [key for key in first if any(other[key] != first[key] for other in others)]

    def sharing_searches(self, distances: Distances) -> Distances:
        """A copy of a graph's distances whose ``between`` splits its searches among the ranks.

        All ranks must then make the same calls. Other kinds of `Distances` come back as they are.
        """
        if self.size == 1 or distances.compressed is None:
            return distances
        _ = distances.reachability  # found once, for both
        shared: Any = copy.copy(distances)
        shared.between = partial(self._between, distances)
        shared.reversed = lambda: self.sharing_searches(distances.reversed())
        return shared

    def _between(
        self, distances: Distances, sources: Tensor, targets: Tensor | None = None
    ) -> Tensor:
        if len(sources) < self.size:
            return distances.between(sources, targets)
        return self._cat(distances.between(sources.tensor_split(self.size)[self.rank], targets))[0]

    def _stacked(self, values: Tensor) -> Tensor:
        """``[size, V]``: every rank's ``[V]`` values."""
        copies = values.new_empty(self.size, len(values))
        self._wait(self._gloo.allgather([list(copies)], [values]))
        return copies

    def _cat(self, rows: Tensor) -> tuple[Tensor, list[int]]:
        """Every rank's rows, in the order of the ranks, and how many each gave."""
        counts = self._stacked(torch.tensor([len(rows)], device="cpu")).view(-1).tolist()
        whole = rows.new_empty(sum(counts), *rows.shape[1:])
        parts = whole.split(counts)
        parts[self.rank].copy_(rows)
        for rank, part in enumerate(parts):
            self._wait(self._gloo.broadcast(part, rank))
        return whole, counts

    def _wait(self, work: Any) -> None:
        try:
            work.wait()
        except RuntimeError as error:
            message = f"Rank {self.rank} lost another rank, so training stops."
            raise ConnectionError(message) from error


def _joined_group(distributed: bool | str) -> Any:
    if not distributed or not dist.is_available():
        return None
    if dist.is_initialized():
        return None if distributed == "auto" else _gloo_group(dist.group.WORLD)
    is_launched = os.environ.keys() >= _TORCHRUN_VARIABLES and int(os.environ["WORLD_SIZE"]) > 1
    return _gloo_group(None) if is_launched else None


@cache
def _gloo_group(default_group: Any) -> Any:
    """Messages go through the CPU, which the default group's back end may not serve."""
    atexit.register(_gloo_group.cache_clear)  # its threads must end before the interpreter does
    if default_group is not None:
        return dist.new_group(backend="gloo")
    store, rank, size = next(dist.rendezvous("env://"))
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # the store may outlive a restart
    own_keys = dist.PrefixStore(f"pyg_gmembed/{attempt}", store)
    return dist.ProcessGroupGloo(own_keys, rank, size, dist.default_pg_timeout)
