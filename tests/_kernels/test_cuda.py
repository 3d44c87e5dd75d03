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
    _operator._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="no kernel for 'mps'") as caught:
        assert [_operator._gpu_kernels(atom, atom) for _ in range(2)] == [None, None]
    assert len(caught) == 1


@needs_gpu
@pytest.mark.filterwarnings("error:.*computed on the CPU")
@pytest.mark.parametrize("kind", [{}, {"dim": 3, "full": True}])
def test_a_real_gpu_agrees_with_the_cpu(kind):
    results = []
    for device in ("cpu", "cuda"):
        p, q = (mixtures(seed, (300,), 5, **kind).to(device) for seed in (0, 1))
        leaves = [p.weight.requires_grad_(), q.mean.requires_grad_()]
        value = gm.mw2_matrix(p, q)
        results.append([value, *torch.autograd.grad(value.sum(), leaves)])
    torch.testing.assert_close(*results, check_device=False)


@needs_gpu
def test_fit_on_a_real_gpu():
    assert gm.fit(path(10), device="cuda").evaluate(path(10))["mean_distortion"] < 0.01
