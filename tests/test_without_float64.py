"""Nothing needs float64 on a device like Apple's MPS. A stand-in plays that device."""

import pytest
import torch
from helpers import all_pairs, mixtures
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from pyg_gmembed import mw2
from pyg_gmembed._support import devices
from pyg_gmembed.mixture import barycenter, kmeans, quantile_features, w2
from pyg_gmembed.nn import DistanceDecoder, LandmarkEncoder, LandmarkSetEncoder
from pyg_gmembed.spaces import Hyperbolic, Mixture

DEVICE = torch.device("meta")
pytestmark = pytest.mark.filterwarnings("ignore:There is no kernel")


class OnDevice(torch.Tensor):
    """A CPU tensor that claims to be on the device."""

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        layout = {"strides": values.stride(), "dtype": values.dtype, "device": DEVICE}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, **layout)
        tensor.held = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return NotImplemented


class StandIn(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
        stays = any(isinstance(t, OnDevice) for t in tensors)
        strays = [t for t in tensors if not isinstance(t, OnDevice) and t.dim()]
        if stays and strays and not func.__name__.startswith(("copy_", "index.")):
            raise RuntimeError(f"{func} got tensors on two devices.")
        if kwargs.get("device") is not None:
            stays, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        args, kwargs = tree_map_only(OnDevice, lambda t: t.held, (args, kwargs))
        result = func(*args, **kwargs)
        return tree_map_only(torch.Tensor, OnDevice, result) if stays else result


def table(device):
    return (5 * torch.rand(6, 3)).to(device)


def points(device):
    return mixtures(0, (4,), 3, dtype=torch.float32).to(device)


def encoded(encoder, device):
    rows, decoder = table(device), DistanceDecoder(encoder.space)
    encoder.to(device).calibrate(rows)
    estimate = decoder.to(device).calibrate(rows)(encoder(rows), all_pairs(6).to(device))
    return estimate, torch.autograd.grad(estimate.sum(), encoder.network[0].weight)[0]


USES = {
    "mixtures": lambda device: encoded(LandmarkEncoder(3, Mixture(2)), device),
    "hyperbolic": lambda device: encoded(LandmarkEncoder(3, Hyperbolic(2)), device),
    "set encoder": lambda device: encoded(LandmarkSetEncoder(Mixture(2)), device),
    "mw2": lambda device: mw2(points(device), points(device)[0]),
    "w2": lambda device: w2(points(device), points(device)[0]),
    "icdf": lambda device: points(device).icdf(0.3),
    "features": lambda device: quantile_features(points(device)),
    "barycenter": lambda device: barycenter(points(device), restarts=1).mean,
    "kmeans": lambda device: kmeans(points(device), 2)[1],
    "sample": lambda device: points(device).sample([3]).isfinite(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_result_is_the_cpus_and_lies_on_the_device(use, monkeypatch):
    monkeypatch.setattr(devices, "_WITHOUT_FLOAT64", (DEVICE.type,))
    expected = use("cpu")
    torch.manual_seed(0)
    with StandIn():
        found = use(DEVICE)
    torch.testing.assert_close(tree_map(lambda t: t.held, found), expected, rtol=1e-4, atol=1e-4)
