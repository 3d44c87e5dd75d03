"""The processes that train together under ``torchrun``."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_TORCHRUN_VARIABLES = {"RANK", "WORLD_SIZE", "MASTER_ADDR"}
_SMALL_MESSAGE = 1 << 17  # floats from all ranks: up to here, gathering is faster than reducing

_started_here: list[Any] = []  # default process groups


def has_foreign_group() -> bool:
    """Whether other code has started a process group, for a purpose that we do not know."""
    return dist.is_available() and dist.is_initialized() and dist.group.WORLD not in _started_here


class Team:
    """This process alone, or if ``distributed``, all ranks of the default process group.

    That group is started if there is none and ``torchrun`` has launched several processes.
    """

    def __init__(self, distributed: bool = False) -> None:
        self._group = _joined_group() if distributed and dist.is_available() else None
        self.rank = 0 if self._group is None else dist.get_rank()
        self.size = 1 if self._group is None else dist.get_world_size()

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the team, in one message."""
        if self.size == 1:
            return
        parts = [tensor.reshape(-1).cpu() for tensor in tensors]
        flat = parts[0] if len(parts) == 1 else torch.cat(parts)  # a large one comes alone
        with self._connected():
            if len(flat) * self.size <= _SMALL_MESSAGE:
                copies = flat.new_empty(self.size, len(flat))
                dist.all_gather(list(copies), flat, self._group)
                flat = copies.sum(0)
            else:
                dist.all_reduce(flat, group=self._group)
        means = flat.div_(self.size).split([len(part) for part in parts])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))

    def joined(self, rows: Tensor) -> Tensor:
        """Every rank's rows, in the order of the ranks. Their numbers may differ."""
        if self.size == 1:
            return rows
        counts = self.gather(len(rows))
        whole = rows.new_empty(sum(counts), *rows.shape[1:])
        parts = whole.split(counts)
        parts[self.rank].copy_(rows)
        with self._connected():
            for rank, part in enumerate(parts):
                dist.broadcast(part, rank, self._group)
        return whole

    def share_of(self, items: Tensor) -> Tensor:
        """This rank's part of some work, of which `joined` puts the results back together."""
        return items.tensor_split(self.size)[self.rank]

    @contextmanager
    def averaging_rows(self, table: Tensor, touched: Tensor) -> Iterator[None]:
        """Average a table that was equal on all ranks, by sending only the rows that change."""
        nodes = touched.unique()
        before = table[nodes]
        yield
        moves = table[nodes] - before
        table[nodes] = before
        table.index_add_(0, self.joined(nodes), self.joined(moves), alpha=1 / self.size)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            message = f"Rank {self.rank} lost another rank, so training stops."
            raise ConnectionError(message) from error

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value."""
        values = [value] * self.size
        if self.size > 1:
            with self._connected():
                dist.all_gather_object(values, value, group=self._group)
        return values

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, src=0, group=self._group)
        return values[0]

    def disagreements(self, settings: dict[str, Any]) -> list[str]:
        """The keys whose values are not the same on every rank."""
        first, *others = self.gather(settings)
        return [key for key in first if any(other[key] != first[key] for other in others)]


def _joined_group() -> Any:
    is_launched = os.environ.keys() >= _TORCHRUN_VARIABLES and int(os.environ["WORLD_SIZE"]) > 1
    if is_launched and not dist.is_initialized():
        dist.init_process_group("gloo")
        _started_here.append(dist.group.WORLD)
        atexit.register(_leave_group)
    return _cpu_group(dist.group.WORLD) if dist.is_initialized() else None


def _leave_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@cache
def _cpu_group(world: Any) -> Any:
    """Messages go through the CPU, which a foreign group's backend may not serve."""
    return world if world in _started_here else dist.new_group(backend="gloo")
