import hypothesis
import matplotlib
import pytest
import torch
from helpers import grid

import pyg_gmembed as gm
from pyg_gmembed.io import Graph

matplotlib.use("agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def town():
    """A named grid that is large enough for pairs to be reserved."""
    return Graph(grid(12, 15), [f"n{k}" for k in range(180)])


@pytest.fixture(scope="session")
def fitted(town):
    return gm.fit(town, num_landmarks=8, steps=400)


@pytest.fixture(scope="session")
def file(tmp_path_factory):
    """Writes text or bytes to a file, and gives its path."""
    path = tmp_path_factory.mktemp("input") / "graph"

    def write(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
