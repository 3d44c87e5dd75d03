"""The Triton kernels against the CPU's: on a GPU if there is one, and else in the interpreter.

Triton settles that when it is imported. So without a GPU, one test runs the others in a subprocess.
"""

import math
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from unittest import mock

import pytest
import torch
from helpers import all_pairs, grid, mixtures, one_way_town
from torch.utils._python_dispatch import TorchDispatchMode

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.mixture import _operator
from pyg_gmembed.nn import DistanceDecoder
from pyg_gmembed.spaces import Mixture, Normed
from pyg_gmembed.training import (
    FreePoints,
    Ladder,
    Objective,
    Pairs,
    Ranking,
    Stage,
    Training,
    separate,
)
from pyg_gmembed.training._steps import StepSettings, compiled_step

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CAN_RUN = DEVICE == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"

pytestmark = [
    pytest.mark.skipif(find_spec("triton") is None, reason="this build of torch has no Triton"),
    pytest.mark.filterwarnings("error:.*computed on the CPU", "ignore::RuntimeWarning"),
]
kernel_test = pytest.mark.skipif(not CAN_RUN, reason="another process runs it in the interpreter")


@pytest.mark.skipif(CAN_RUN, reason="they run in this process")
def test_the_others_pass_in_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    env = os.environ | {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


@contextmanager
def on_the_cpus_kernels():
    with mock.patch.dict(os.environ, TRITON_INTERPRET="0"):
        yield


def value_and_gradients(p, q, order, device):
    p, q = (z.to(device).detach() for z in (p, q))
    leaves = [t.requires_grad_() for z in (p, q) for t in (z.weight, z.mean)]
    leaves += [(z.std if z.scale is None else z.scale).requires_grad_() for z in (p, q)]
    value = gm.mw2_matrix(p, q, order=order)
    return value, *torch.autograd.grad(value.square().sum(), leaves)


@kernel_test
@pytest.mark.parametrize(
    ("m", "n", "order", "kind"),
    [
        (5, 5, 2, {}),
        (1, 1, 2, {}),
        (2, 7, 8, {"dtype": torch.float32}),
        (3, 3, 1.5, {"dim": 2}),
        (9, 4, 1, {}),
        (2, 3, 2, {"dim": 3, "full": True}),
    ],
)
def test_distances_and_gradients_are_the_cpus(m, n, order, kind):
    p, q = mixtures(0, (9,), m, **kind), mixtures(1, (7,), n, **kind)
    with on_the_cpus_kernels():
        expected = value_and_gradients(p, q, order, "cpu")
    with mock.patch.object(_operator, "cpu_kernels", None):
        found = value_and_gradients(p, q, order, DEVICE)
    margin = {"rtol": 1e-4, "atol": 1e-4} if "dtype" in kind else {"rtol": 1e-9, "atol": 1e-9}
    torch.testing.assert_close(found, expected, check_device=False, **margin)


@kernel_test
def test_ties_far_components_and_what_is_no_mixture():
    weight = torch.tensor([[1, 1, 1], [1, 0, 2], [1, 1, 1 + 1e-9], [1, 1, 1], [0, 0, 0]]).double()
    mean = torch.tensor([[0, 0, 1e6], [1e6, 1, 1], [1e-3, 0, 1e6], [0, math.nan, 1], [0, 1, 2]])
    z = gm.GaussianMixture(weight, mean.double(), torch.ones_like(weight))
    with on_the_cpus_kernels():
        expected = gm.mw2_matrix(z, z)
    found = gm.mw2_matrix(z.to(DEVICE), z.to(DEVICE)).cpu()
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=0, equal_nan=True)
    assert found[3:].isnan().all() and not found.diagonal()[:3].any()


@kernel_test
def test_only_the_shape_that_fails_falls_back(monkeypatch):
    from pyg_gmembed._kernels import triton_transport

    def launch(*arguments, real=triton_transport.launch, **constants):
        launched.append(constants["m"])
        if constants["m"] == 4:
            raise MemoryError("out of resource: shared memory")
        real(*arguments, **constants)

    launched, (large, small) = [], (mixtures(0, (2,), k).to(DEVICE) for k in (4, 2))
    monkeypatch.setattr(triton_transport, "launch", launch)
    monkeypatch.setattr(_operator, "_failed_shapes", set())
    with pytest.warns(UserWarning, match="4 and 4 components.*shared memory"):
        assert all(gm.mw2(z, z).tolist() == [0, 0] for z in (large, large, small))
    assert launched == [4, 2]


SPACES = [
    *(Normed(dim, p) for dim, p in [(3, 1), (15, 2), (20, 3.5), (14, math.inf)]),
    Normed(6, 2, directed=True),
    Mixture(7, directed=True),
    Mixture(1),
    Mixture(5),
    Mixture(4, order=1),
    Mixture(7, order=1, weights="uniform"),
    Mixture(5, order=8, weights="uniform"),
]


def separated(space):
    decoder = DistanceDecoder(space, 0.7).calibrate(torch.tensor([[30.0]]))
    separate(decoder, torch.tensor([[30.0]]))
    return decoder


@kernel_test
@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.parametrize(("rate", "moving"), [(0.02, (True, True)), (100.0, (False, True))])
def test_a_step_is_the_cpus(space, rate, moving):
    from pyg_gmembed._kernels.triton_step import step_pairs

    decoder, ends = separated(space), torch.randperm(100).view(2, 50)
    start = FreePoints(0.5 * torch.randn(100, space.num_floats))._padded()
    pairs = Pairs(ends, 10 + 30 * torch.rand(50), 1.0, *moving)
    expected, table = start.clone(), start.to(DEVICE, copy=True)
    _, estimate = compiled_step(expected, Objective(decoder), pairs, StepSettings(rate, 1.5, 0.4))
    numbers = torch.tensor([30, 1, 0.7, rate / 1.5], device=DEVICE)
    arrays = numbers, ends.to(DEVICE), pairs.pair_dist.to(DEVICE)
    found = step_pairs(table, decoder.space.compiled_geometry(0.4), *arrays, moving)
    torch.testing.assert_close(found[0].cpu(), estimate, rtol=1e-3, atol=1e-3)
    size = (expected - start).norm(dim=1)
    assert size.count_nonzero() >= 45
    assert ((table.cpu() - expected).norm(dim=1) <= 0.01 * size + 1e-4).all()


def training_on(data, space, device, steps):
    distances = GraphDistances(data)
    ladder, table = Ladder(distances), distances.between(range(0, data.num_nodes, 3)).T
    decoder = DistanceDecoder(space).calibrate(table)
    separate(decoder, table)
    points = FreePoints.from_landmarks(table, decoder)
    objective = Objective(decoder.to(device), ranking=Ranking(ladder))
    return Training([Stage(points, objective, ladder, steps, 4 * data.num_nodes, 0.3, 1e-3)])


def final_error(training, data):
    training.run()
    (stage,), pairs = training.stages, all_pairs(data.num_nodes)
    decoder, true = stage.objective.decoder.cpu(), GraphDistances(data).paired(pairs)
    with on_the_cpus_kernels(), torch.no_grad():
        estimate = decoder(decoder.space.project(stage.points.raw()), pairs)
    return float((estimate / true - 1)[true > 0].abs().mean())


@kernel_test
@pytest.mark.parametrize(
    ("data", "space"),
    [(grid(8, 8), Mixture(3)), (one_way_town(8), Mixture(4, directed=True))],
    ids=["grid", "town"],
)
def test_training_is_as_accurate_as_on_the_cpu(data, space):
    with on_the_cpus_kernels():
        expected = final_error(training_on(data, space, "cpu", 40), data)
    assert final_error(training_on(data, space, DEVICE, 40), data) < 1.15 * expected


class NoWaiting(TorchDispatchMode):
    """Refuses the operations whose result the host needs, as a number or as a shape."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        is_masked = (
            "index" in str(function)
            and isinstance(args[1], list)
            and any(index is not None and index.dtype == torch.bool for index in args[1])
        )
        is_counter = (
            str(function) == "aten._local_scalar_dense.default" and float(args[0]).is_integer()
        )
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*function.tags}
        assert not is_masked and (is_counter or not waits or "aten.index." in str(function)), (
            function
        )
        return function(*args, **kwargs or {})


@kernel_test
def test_a_round_never_waits_and_resumes_bit_for_bit():
    first, second = (training_on(grid(6, 6), Mixture(3), DEVICE, 7) for _ in range(2))
    first.advance()
    second.load_state_dict(first.state_dict())
    with NoWaiting():
        for _ in range(5):
            first.advance()
    assert torch.equal(first.run(), second.run())
    assert torch.equal(*(training.stages[0].points.raw() for training in (first, second)))


@pytest.mark.skipif(
    os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter compiles nothing"
)
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile_for_real_gpus_without_spills(capability, monkeypatch, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget

    from pyg_gmembed._kernels import triton_step, triton_transport

    types = {
        torch.float32: "*fp32",
        torch.float64: "*fp64",
        torch.int16: "*i16",
        torch.int32: "*i32",
        torch.int64: "*i64",
        int: "i32",
        float: "fp32",
    }
    binaries = []

    def compile_only(kernel, count, *arguments, **constants):
        options = {"num_warps": constants.pop("num_warps", 4)}
        given = dict(zip(kernel.arg_names, arguments, strict=False))
        constants |= {name: None for name, value in given.items() if value is None}
        signature = {
            name: "constexpr"
            if name in constants
            else types[getattr(given[name], "dtype", type(given[name]))]
            for name in kernel.arg_names
        }
        source = triton.compiler.ASTSource(kernel, signature, constants)
        target = GPUTarget("cuda", capability, 32)
        binaries.append(triton.compile(source, target, options).asm["cubin"])

    for module in (triton_step, triton_transport):
        monkeypatch.setattr(module, "launch", compile_only)
    ends = all_pairs(2)
    for z, order, keeps in [
        (mixtures(0, (2,), 5, dtype=torch.float32), 2, True),
        (mixtures(0, (2,), 3, 2, True), 8, False),
    ]:
        tables, is_full = [z.weight, z.atoms(z.scale is not None)] * 2, z.scale is not None
        out = _operator._empty_outputs(tables[1], tables[3], ends, keeps)
        triton_transport.forward(tables, ends, 2 * is_full, (float(order), True, 1e-7, 1e-7), out)
    for space in (
        Mixture(5),
        Mixture(5, order=8, weights="uniform"),
        Mixture(7, directed=True),
        Normed(9),
    ):
        geometry = separated(space).space.compiled_geometry()
        triton_step.step_pairs(
            torch.zeros(2, 16), geometry, torch.ones(4), ends, torch.ones(4), (True, True)
        )
    assert len(binaries) == 10 and all(binary.startswith(b"\x7fELF") for binary in binaries)
    for binary in binaries:
        (tmp_path / "kernel").write_bytes(binary)
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "kernel"]
        assert " STACK:0 " in subprocess.check_output(command, text=True)
