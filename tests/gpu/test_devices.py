import math
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from helpers import mixtures, path

import pyg_gmembed as gm
from pyg_gmembed._support import devices
from pyg_gmembed.mixture import _operator
from pyg_gmembed.spaces import Hyperbolic, Mixture, Normed
from pyg_gmembed.training import has_gpu_step
from pyg_gmembed.training._config import _usable_device

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_a_device_without_a_kernel_is_warned_about_once():
    atom = SimpleNamespace(size=lambda axis: 2, device=torch.device("mps"))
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
@pytest.mark.filterwarnings("error:.*computed on the CPU")
@pytest.mark.parametrize("space", [Mixture(5), Normed(4, math.inf), Hyperbolic(2)], ids=repr)
def test_fit_on_a_real_gpu_is_accurate_and_repeats(space, tmp_path):
    options = {"device": "cuda", "checkpoint": tmp_path / "state", "steps": 450}
    first, resumed = (gm.fit(path(10), space, **options) for _ in range(2))
    again = gm.fit(path(10), space, device="cuda", steps=450)
    assert first.evaluate(path(10))["mean_distortion"] < 0.01
    assert torch.equal(first.state.raw, again.state.raw)
    assert torch.equal(first.state.raw, resumed.state.raw)


@pytest.mark.parametrize(("current", "rank", "expected"), [(0, "0", 0), (2, "0", 2), (0, "3", 3)])
def test_cuda_is_the_current_device_or_else_the_ranks_own(monkeypatch, current, rank, expected):
    monkeypatch.setenv("LOCAL_RANK", rank)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch, "zeros", lambda size, device: SimpleNamespace(device=device))
    assert _usable_device("cuda") == torch.device("cuda", expected)


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="this torch has no such tag")
def test_cuda_graphs_leave_the_operators_out():
    assert torch.Tag.cudagraph_unsafe in _operator.transport.tags


@pytest.mark.parametrize("has_compiler", [False, True])
def test_cuda_steps_in_batched_torch_where_triton_has_no_compiler(monkeypatch, has_compiler):
    triton = mock.Mock()
    if not has_compiler:
        triton.runtime.driver.active.get_current_target.side_effect = RuntimeError("No C compiler")
    monkeypatch.setitem(sys.modules, "triton", triton)
    monkeypatch.setattr(devices, "_has_triton", devices._has_triton.__wrapped__)
    assert has_gpu_step(Normed(3), torch.device("cuda")) == has_compiler
