"""The transport kernels as `torch.library` operators, so that autograd and the compiler see them.

Mixtures arrive as tables, weights ``[N, K]`` and atoms ``[N, K, F]``, and ``index`` pairs their
rows. ``factor_dim`` is D where atoms hold covariance factors, and 0 otherwise.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor

from pyg_gmembed._kernels import bottleneck as bottleneck_kernels, transport as cpu_kernels
from pyg_gmembed._kernels.simplex import MAX_NODES
from pyg_gmembed._support.checks import check_devices
from pyg_gmembed._support.devices import runs_triton

_MAX_COMPONENTS = torch.iinfo(torch.int16).max

_failed_shapes: set[tuple[int, int, int]] = set()  # for which the GPU's kernel did not run
# Checking the pairs waits for the device, which a CUDA graph cannot record. Older torch has no tag.
_TAGS = [
    getattr(torch.Tag, tag)
    for tag in ("pt2_compliant_tag", "cudagraph_unsafe")
    if hasattr(torch.Tag, tag)
]

Four = tuple[Tensor, Tensor, Tensor, Tensor]


def _operator(function: Callable[..., Any]) -> Any:
    """Register an operator. `torch.library.custom_op` would take a second to import dynamo."""
    name = f"pyg_gmembed::{function.__name__}"
    schema = torch.library.infer_schema(function, mutates_args=())
    torch.library.define(name, schema, tags=_TAGS)
    torch.library.impl(name, "default", function)
    return getattr(torch.ops.pyg_gmembed, function.__name__).default


def kernel_settings(
    order: float, take_root: bool, noise: float, dtype: torch.dtype
) -> tuple[float, bool, float, float]:
    accuracy = 1e-11 if dtype == torch.float64 else 1e-7
    return float(order), take_root, noise, accuracy


def _empty_outputs(p_atom: Tensor, q_atom: Tensor, index: Tensor, keep_derivatives: bool) -> Four:
    pairs = index.size(1)
    nodes = p_atom.size(1) + q_atom.size(1)
    cells, nodes = (nodes - 1, nodes) if keep_derivatives else (0, 0)
    return (
        p_atom.new_empty(pairs),
        p_atom.new_empty(pairs, 2, cells, dtype=torch.int16),
        p_atom.new_empty(pairs, cells),
        p_atom.new_empty(pairs, nodes),
    )


def _empty_gradients(p_atom: Tensor, q_atom: Tensor) -> Four:
    p_shape, q_shape = p_atom.shape, q_atom.shape
    zeros = p_atom.new_zeros
    return zeros(p_shape[:2]), zeros(p_shape), zeros(q_shape[:2]), zeros(q_shape)


def _host(*tensors: Tensor) -> Any:
    arrays = (t.detach().cpu().contiguous().numpy() for t in tensors)
    return tuple(a.view("uint16") if a.dtype == "int16" else a for a in arrays)


@cache
def warn_once(reason: str) -> None:
    warnings.warn(f"{reason}, so transport distances are computed on the CPU.", stacklevel=2)


def _check_rows(index: Tensor, *sizes: int) -> None:
    """Check that each side of the pairs lies within its table, which kernels do not."""
    if index.numel() == 0:
        return
    for low, high, size in zip(index.amin(1).tolist(), index.amax(1).tolist(), sizes, strict=True):
        if low < 0 or high >= size:
            culprit = low if low < 0 else high
            raise IndexError(f"A pair names point {culprit}, but there are {size} points.")


def _ran_on_gpu(p_atom: Tensor, q_atom: Tensor, launch: Callable[[Any], None]) -> bool:
    """Call ``launch(kernels)`` if Triton can serve these mixtures, or else warn why not."""
    device, shape = p_atom.device, (p_atom.size(1), q_atom.size(1), p_atom.size(2))
    if not runs_triton(device):
        if device.type != "cpu":
            warn_once(f"There is no kernel for '{device.type}' without Triton and a C compiler")
        return False
    if shape[0] + shape[1] > MAX_NODES:
        warn_once(f"The GPU's kernel takes at most {MAX_NODES} components in a pair")
        return False
    if shape in _failed_shapes:
        return False
    try:
        from pyg_gmembed._kernels import triton_transport as gpu_kernels

        launch(gpu_kernels)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a shape may be too large for a GPU, or a compiler missing
        _failed_shapes.add(shape)
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        warn_once(f"Triton failed for {shape[0]} and {shape[1]} components ({cause})")
    return shape not in _failed_shapes


def _on_gpu(*tensors: Tensor) -> list[Tensor]:
    return [tensor.detach().contiguous() for tensor in tensors]


@_operator
def transport(
    p_weight: Tensor,
    p_atom: Tensor,
    q_weight: Tensor,
    q_atom: Tensor,
    index: Tensor,
    factor_dim: int,
    order: float,
    take_root: bool,
    noise: float,
    keep_derivatives: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each pair's distance, its plan's cells, and its derivatives in those and in the weights."""
    check_devices(p_weight, p_atom, q_weight, q_atom, index)
    _check_rows(index, len(p_atom), len(q_atom))
    if max(p_atom.size(1), q_atom.size(1)) > _MAX_COMPONENTS:
        raise ValueError(f"A mixture may have at most {_MAX_COMPONENTS} components.")
    settings = kernel_settings(order, take_root, noise, p_atom.dtype)

    out = _empty_outputs(p_atom, q_atom, index, keep_derivatives)

    def launch(gpu: Any) -> None:
        *tables, pairs = _on_gpu(p_weight, p_atom, q_weight, q_atom, index)
        gpu.forward(tables, pairs, factor_dim, settings, out)

    if _ran_on_gpu(p_atom, q_atom, launch):
        return out

    out = _moved(out, torch.device("cpu"))
    p = _host(p_weight, p_atom)
    q = _host(q_weight, q_atom)
    (pairs,) = _host(index)
    cpu_kernels.forward(p, q, pairs, factor_dim, settings, _host(*out), torch.get_num_threads())
    return _moved(out, p_atom.device)


@_operator
def transport_backward(
    upstream: Tensor,
    p_atom: Tensor,
    q_atom: Tensor,
    index: Tensor,
    cells: Tensor,
    cell_derivative: Tensor,
    weight_derivative: Tensor,
    factor_dim: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients in the four tables of `transport`."""
    inputs = (p_atom, q_atom, index, cells, cell_derivative, weight_derivative, upstream)
    check_devices(*inputs)
    out = _empty_gradients(p_atom, q_atom)

    def launch(gpu: Any) -> None:
        p, q, pairs, *derivatives = _on_gpu(*inputs)
        gpu.backward([p, q], pairs, factor_dim, derivatives, out)

    if _ran_on_gpu(p_atom, q_atom, launch):
        return out

    out = _empty_gradients(p_atom.cpu(), q_atom.cpu())
    p, q, pairs, *derivatives, outer = _host(*inputs)
    sides = (_host(*out[:2]), _host(*out[2:]))
    threads = torch.get_num_threads()
    cpu_kernels.backward((p, q), pairs, factor_dim, tuple(derivatives), outer, sides, threads)
    return _moved(out, p_atom.device)


def _moved(tensors: Four, device: torch.device) -> Four:
    a, b, c, d = (t.to(device) for t in tensors)
    return a, b, c, d


@torch.library.register_fake(transport)
def _(p_weight: Tensor, p_atom: Tensor, q_weight: Tensor, q_atom: Tensor, *rest: Any) -> Four:
    return _empty_outputs(p_atom, q_atom, index=rest[0], keep_derivatives=rest[-1])


@torch.library.register_fake(transport_backward)
def _(upstream: Tensor, p_atom: Tensor, q_atom: Tensor, *rest: Any) -> Four:
    return _empty_gradients(p_atom, q_atom)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Four) -> None:
    _, p_atom, _, q_atom, index, ctx.factor_dim, *_, keep_derivatives = inputs
    ctx.has_derivatives = keep_derivatives
    ctx.save_for_backward(p_atom, q_atom, index, *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, upstream: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if upstream is None:
        return (None,) * 10
    if not ctx.has_derivatives:
        raise RuntimeError("The gradient of 'transport' needs keep_derivatives=True.")
    return (*transport_backward(upstream, *ctx.saved_tensors, ctx.factor_dim), *(None,) * 6)


torch.library.register_autograd(transport, _differentiate, setup_context=_remember)


def bottleneck(tables: tuple[Tensor, ...], index: Tensor, noise: float, directed: bool) -> Tensor:
    """The distances ``[P]`` of order ∞, each of which is the cost of one pair of components."""
    p_weight, p_atom, q_weight, q_atom = tables
    cells = critical_cells(*(table.detach() for table in tables), index, noise, directed)
    row, column = cells.clamp(min=0).unbind(1)
    first = p_atom.flatten(0, 1).index_select(0, index[0] * p_atom.size(1) + row)
    second = q_atom.flatten(0, 1).index_select(0, index[1] * q_atom.size(1) + column)
    moves = (second - first).unflatten(1, (2, -1))
    if directed:
        cost = (moves[:, 0].abs() + moves[:, 1]).max(1).values.relu()
    else:
        cost = moves.norm(dim=2).sum(1)
    flat = 0 * (p_weight[index[0], 0] + q_weight[index[1], 0])  # the weights' gradient is 0
    return (cost + flat).masked_fill(cells[:, 0] < 0, torch.nan)


@_operator
def critical_cells(
    p_weight: Tensor,
    p_atom: Tensor,
    q_weight: Tensor,
    q_atom: Tensor,
    index: Tensor,
    noise: float,
    directed: bool,
) -> Tensor:
    """``[P, 2]``: the components that decide each pair at order ∞, or −1 for unsound mixtures."""
    check_devices(p_weight, p_atom, q_weight, q_atom, index)
    _check_rows(index, len(p_atom), len(q_atom))
    if not index.is_cpu:
        warn_once("Order ∞ has no kernel for other devices")
    p = _host(p_weight.cpu().double(), p_atom.cpu().double())
    q = _host(q_weight.cpu().double(), q_atom.cpu().double())
    (pairs,) = _host(index)
    cells = bottleneck_kernels.critical_cells(
        p, q, pairs, (noise, directed), torch.get_num_threads()
    )
    return torch.from_numpy(cells).to(index.device)


@torch.library.register_fake(critical_cells)
def _(p_weight: Tensor, p_atom: Tensor, q_weight: Tensor, q_atom: Tensor, *rest: Any) -> Tensor:
    index = rest[0]
    return index.new_empty(index.size(1), 2)


def transformed_transport(tables: tuple[Tensor, ...], index: Tensor, *settings: Any) -> Four:
    """Run `transport` under `torch.func` or forward-mode autograd, which operators lack.

    Each pair gets its own copy of its mixtures. Its distance then has one gradient in each input,
    which serves both modes, and `vmap` only makes the list of pairs longer.
    """
    sides = (index[0], index[0], index[1], index[1])
    paired = [table.index_select(0, side) for table, side in zip(tables, sides, strict=True)]
    return _PairedTransport.apply(settings, *paired)[:4]


class _PairedTransport(torch.autograd.Function):
    """Gives the outputs of `transport`, and then the distances' gradient in each input."""

    @staticmethod
    def forward(settings: tuple[Any, ...], *tables: Tensor) -> tuple[Tensor, ...]:
        index = torch.arange(len(tables[0]), device=tables[0].device).expand(2, -1)
        value, *derivatives = transport(*tables, index, *settings, True)
        ones = torch.ones_like(value)
        gradients = transport_backward(ones, tables[1], tables[3], index, *derivatives, settings[0])
        return value, *derivatives, *gradients

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[1:])
        ctx.save_for_backward(output[0], *output[4:])
        ctx.save_for_forward(output[0], *output[4:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(torch.einsum("p,p...->p...", upstream, g) for g in _gradients(ctx))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor) -> tuple[Any, ...]:
        pairs = zip(_gradients(ctx), tangents, strict=True)
        return sum((g * tangent).flatten(1).sum(1) for g, tangent in pairs), *[None] * 7

    @staticmethod
    def vmap(info: Any, in_dims: Any, settings: tuple[Any, ...], *tables: Tensor) -> Any:
        stacked = [
            table.expand(info.batch_size, *table.shape) if dim is None else table.movedim(dim, 0)
            for table, dim in zip(tables, in_dims[1:], strict=True)
        ]
        outputs = _PairedTransport.apply(settings, *(table.flatten(0, 1) for table in stacked))
        return tuple(out.unflatten(0, stacked[0].shape[:2]) for out in outputs), (0,) * 8


def _gradients(ctx: Any) -> list[Tensor]:
    value, *gradients = ctx.saved_tensors
    return [_FirstDerivative.apply(gradient, value) for gradient in gradients]


class _FirstDerivative(torch.autograd.Function):
    """Ties a gradient to its value, so that its own derivative is an error and not 0."""

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, value: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        """There is nothing to save."""

    @staticmethod
    def backward(ctx: Any, *_: Any) -> NoReturn:
        raise RuntimeError("Transport distances can be differentiated only once.")

    jvp = backward
