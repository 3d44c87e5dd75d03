import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import mixtures, path

import pyg_gmembed as gm
from pyg_gmembed.mixture import _operator
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_kernels_agree_with_the_cpu_in_the_simulator():
    here = Path(__file__).parent
    env = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(here.parent)}
    done = subprocess.run(
        [sys.executable, here / "simulate_cuda.py"], env=env, capture_output=True, text=True
    )
    assert done.stdout == "agrees\n", done.stderr


def test_a_device_without_a_kernel_is_warned_about_once():
    atom = SimpleNamespace(is_cpu=False, is_cuda=False, device=torch.device("mps"))
    _operator.warn_once.cache_clear()
    with pytest.warns(UserWarning, match="no kernel for 'mps'") as caught:
        assert not any(_operator._ran_on_gpu(atom, atom, None) for _ in range(2))
    assert len(caught) == 1


def test_inputs_on_two_devices_reach_no_kernel():
    here, pairs = mixtures(0, (3,), 2), torch.tensor([[0], [1]])
    for call in (
        lambda: gm.mw2(here, here.to("meta")),
        lambda: Mixture(2).distance(here.to("meta"), pairs),
        lambda: Mixture(2).distance(here, pairs.to("meta")),
    ):
        with pytest.raises(ValueError, match="one device, not on cpu and meta"):
            call()


@needs_gpu
def test_a_failure_to_compile_falls_back_with_one_warning(monkeypatch):
    def broken(*arguments):
        raise AttributeError("no row_stack")

    monkeypatch.setattr("pyg_gmembed._kernels.transport_cuda._prepare_kernel", broken)
    monkeypatch.setattr(_operator, "_cuda_failures", [])
    p, q = (mixtures(seed, (30,), 4).to("cuda") for seed in (0, 1))
    with pytest.warns(UserWarning, match="no row_stack.*computed on the CPU") as caught:
        q.mean.requires_grad_()
        value = gm.mw2(p, q)
        (gradient,) = torch.autograd.grad(value.sum(), q.mean)
    assert len(caught) == 1 and value.is_cuda and gradient.is_cuda
    torch.testing.assert_close(value.cpu(), gm.mw2(p.to("cpu"), q.to("cpu")).detach())


@needs_gpu
@pytest.mark.filterwarnings("error:.*(computed on the CPU|Grid size)")
@pytest.mark.parametrize("order", [1, 2, 8])
@pytest.mark.parametrize("kind", [{}, {"dim": 3, "full": True}])
def test_a_real_gpu_agrees_with_the_cpu(kind, order):
    results = []
    for device in ("cpu", "cuda"):
        p, q = (mixtures(seed, (300,), 5, **kind).to(device) for seed in (0, 1))
        leaves = [p.weight.requires_grad_(), q.mean.requires_grad_()]
        value = gm.mw2_matrix(p, q, order=order)
        results.append([value, *torch.autograd.grad(value.sum(), leaves)])
    torch.testing.assert_close(*results, check_device=False)


@needs_gpu
@pytest.mark.filterwarnings("error:.*computed on the CPU")
@pytest.mark.parametrize("space", [Mixture(5), Normed(4, math.inf), Hyperbolic(2)], ids=repr)
def test_fit_on_a_real_gpu_is_accurate_and_repeats(space, tmp_path):
    options = {"device": "cuda", "checkpoint": tmp_path / "state", "steps": 450}
    first, resumed = (gm.fit(path(10), space, **options) for _ in range(2))
    again = gm.fit(path(10), space, device="cuda", steps=450)
    assert first.evaluate(path(10))["mean_distortion"] < 0.01
    assert torch.equal(first.state.raw, again.state.raw)
    assert torch.equal(first.state.raw, resumed.state.raw)
