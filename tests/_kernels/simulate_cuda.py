"""Run the CUDA kernels in numba's simulator, through the operator, against the CPU's results."""

from types import SimpleNamespace

import torch
from helpers import mixtures

from pyg_gmembed import GaussianMixture, mw2_matrix
from pyg_gmembed._kernels import transport_cuda
from pyg_gmembed.mixture import _operator

CASES = [
    (5, 5, 2, {}),
    (2, 7, 8, {"dtype": torch.float32}),
    (3, 3, 1.5, {"dim": 2}),
    (2, 3, 2, {"dim": 3, "full": True}),
]
launches = []


def values_and_gradients(m, n, order, kind):
    p, q = mixtures(0, (3,), m, **kind), mixtures(1, (2,), n, **kind)
    leaves = [t.requires_grad_() for x in (p, q) for t in (x.weight, x.mean)]
    leaves += [(x.std if x.scale is None else x.scale).requires_grad_() for x in (p, q)]
    value = mw2_matrix(p, q, order=order)
    return value, *torch.autograd.grad(value.square().sum(), leaves)


def as_device_array(argument):
    """The simulator's device memory is numpy's."""
    if isinstance(argument, tuple):
        return tuple(map(as_device_array, argument))
    if isinstance(argument, torch.Tensor):
        launches.append(argument.shape)
        return argument.numpy()
    return argument


def ran_in_simulator(p_atom, q_atom, launch):
    launch(transport_cuda, 0)
    return True


if __name__ == "__main__":
    expected = [values_and_gradients(*case) for case in CASES]
    transport_cuda._wrapped, transport_cuda._BLOCK = as_device_array, 4
    _operator._ran_on_gpu = ran_in_simulator
    _operator.cpu_kernels = SimpleNamespace()
    torch.testing.assert_close([values_and_gradients(*case) for case in CASES], expected)
    broken = GaussianMixture([[0.5, 0.5]], [[0.0, torch.nan]], [[1.0, 1.0]])
    assert mw2_matrix(broken, broken).isnan().all()
    assert launches
    print("agrees")
