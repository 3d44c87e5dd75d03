"""The capped step on a table of raw numbers, on any number of threads.

With estimate e and truth d, each end of a pair descends the gradient of abs(e / d − 1), but no
farther than would change e by abs(e − d) / 2. Pairs that step at once share their nodes' caps.
For the worst case, only pairs outside an interval around the truth move, and only towards its edge.

Threads never share a node. The nodes are dealt into groups, and in phase k each thread takes the
pairs between two groups whose numbers differ by k under exclusive or.
"""

from typing import Any, NamedTuple

import numpy as np

from pyg_gmembed._kernels import geometries
from pyg_gmembed._kernels.geometries import Geometry, measure
from pyg_gmembed._kernels.jit import Array, kernel, lean_kernel, prefetch, step
from pyg_gmembed._kernels.lanes import WIDE, any_lane, scratch_like, where
from pyg_gmembed._kernels.threads import run_parts, share

_PAIRS_PER_TASK = 4000  # fewer do not pay for sorting them and waking a thread


class Settings(NamedTuple):
    """The estimate is unit · (distance / scale)^(1 / alpha)."""

    unit: float
    scale: float
    alpha: float
    rate: float  # 0 moves nothing
    steepness: float  # what the rate is divided by
    moves_sources: bool
    moves_targets: bool
    tolerance: float  # the factor by which an estimate may miss the truth, and not move
    relaxation: float  # a factor on the cap


def new_table(num_nodes: int, num_floats: int) -> np.ndarray:
    """Zeros in rows of whole tiles, each of which is one cache line."""
    width = -(-num_floats // WIDE) * WIDE
    room = np.zeros(num_nodes * width + WIDE, np.float32)
    start = -room.ctypes.data // room.itemsize % WIDE
    return room[start : start + num_nodes * width].reshape(num_nodes, width)


@step
def _appearances(node: Any, first: Array, second: Array, start: int, stop: int) -> Any:
    count = node & 0
    for k in range(start, stop):
        count += node == first[k]
        count += node == second[k]
    return count


@lean_kernel
def _step_spans(table: Array, geometry: Any, settings: Any, batch: Any, spans: Array) -> None:
    """Step on the pairs of each span, in order, and note their estimates before the step."""
    first, second, dist, estimates = batch
    width = table.shape[1]
    lane = geometries.lane_numbers()
    zero = lane * 0.0
    a, b = scratch_like(zero, width), scratch_like(zero, width)
    direction_a, direction_b = scratch_like(zero, width), scratch_like(zero, width)
    for f in range(width):
        direction_a[f] = direction_b[f] = zero

    for span in range(len(spans)):
        stop = spans[span, 1]
        for start in range(spans[span, 0], stop, WIDE):
            for ahead in range(min(start + WIDE, stop), min(start + 2 * WIDE, stop)):
                prefetch(table, first[ahead] * width)
                prefetch(table, second[ahead] * width)
            is_real = lane + start < stop
            k = where(is_real, lane + start, start)
            u = first[k]
            v = second[k]
            true = dist[k] / settings.unit
            for f in range(0, width, WIDE):
                geometries.read_tile(table, u, f, a)
                geometries.read_tile(table, v, f, b)
            distance, factor, square_a, square_b = measure(geometry, a, b, direction_a, direction_b)

            estimate = geometries.power(distance / settings.scale, 1.0 / settings.alpha)
            estimate = where(distance == 0.0, 0.0, estimate)
            estimates[k] = estimate * settings.unit
            if settings.rate == 0.0:
                continue

            goal = geometries.maximum(estimate, true / settings.tolerance)
            goal = geometries.minimum(goal, true * settings.tolerance)
            excess = where(is_real, (estimate - goal) * settings.relaxation, 0.0)
            if not any_lane(abs(excess) > 0.0):
                continue
            # The estimate's gradient is this times the direction.
            derivative = factor * estimate / (settings.alpha * distance)
            descent = derivative * (settings.rate / settings.steepness) / true
            end = min(start + WIDE, stop)
            for side in range(
                0 if settings.moves_sources else 1, 2 if settings.moves_targets else 1
            ):
                node, direction, square = (
                    (v, direction_b, square_b) if side else (u, direction_a, square_a)
                )
                sharers = _appearances(node, first, second, start, end)
                cap = abs(excess) / (2.0 * sharers * derivative * square)
                step_size = geometries.minimum(descent, cap)
                step_size = where(excess > 0.0, 0.0 - step_size, step_size)
                step_size = where((distance > 0.0) & (square > 0.0), step_size, 0.0)
                for f in range(0, width, WIDE):
                    geometries.add_to_tile(table, node, f, direction, step_size)


@kernel
def _sort_by_task(batch: Any, start: int, stop: int, groups: int, out: Any) -> Array:
    """Sort a span of pairs by phase, and then by their lower group. Returns each task's span."""
    first, second, dist, _ = batch
    task = np.empty(stop - start, np.uint16)
    own_first, own_second = first[start:stop], second[start:stop]
    for k in range(len(task)):
        one, other = own_first[k] & (groups - 1), own_second[k] & (groups - 1)
        task[k] = (one ^ other) * groups + min(one, other)
    sizes = np.zeros(groups * groups, np.int64)
    for own in task:
        sizes[own] += 1
    ends = start + np.cumsum(sizes)
    filled = (ends - sizes).astype(np.uint64)
    own_dist = dist[start:stop]
    for k in range(len(task)):
        place = filled[task[k]]
        filled[task[k]] = place + np.uint64(1)
        out[0][place] = own_first[k]
        out[1][place] = own_second[k]
        out[2][place] = own_dist[k]
    return np.stack((ends - sizes, ends), 1).reshape(groups, groups, 2)


def step_pairs(
    table: Array, geometry: Geometry, settings: Settings, ends: Array, dist: Array, threads: int
) -> tuple[Array, Array, Array]:
    """Step on checked pairs ``ends`` ``[2, P]`` with true distances ``dist``.

    Returns the ends, the distances and the estimates before each step, all in one new order.
    """
    estimates = np.empty_like(dist)
    batch = (ends[0], ends[1], dist, estimates)
    groups = 2
    while groups < 2 * threads and 2 * groups**2 * _PAIRS_PER_TASK <= len(dist):
        groups *= 2
    if groups == 2 or settings.rate == 0:  # estimates alone keep their order
        _step_spans(table, geometry, settings, batch, np.array([[0, len(dist)]]))
        return ends, dist, estimates

    parts = groups // 2
    sorted_ends = np.empty(ends.shape, ends.dtype)
    sorted_dist = np.empty_like(dist)
    ordered = (sorted_ends[0], sorted_ends[1], sorted_dist, estimates)
    spans = np.empty((groups, groups, parts, 2), np.int64)

    def sort(part: int) -> None:
        spans[:, :, part] = _sort_by_task(batch, *share(len(dist), part, parts), groups, ordered)

    run_parts(sort, parts, threads)
    for phase in range(groups):
        tasks = [spans[phase, group] for group in range(groups) if group <= group ^ phase]

        def work(task: int, tasks: list[Array] = tasks) -> None:
            _step_spans(table, geometry, settings, ordered, tasks[task])

        run_parts(work, len(tasks), threads)
    return sorted_ends, sorted_dist, estimates
