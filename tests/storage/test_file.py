import json
import os
import pickle
import subprocess
import sys

import pytest
import torch
from helpers import RELEASED, graph, path
from safetensors.torch import load_file, save_file

import pyg_gmembed as gm
from pyg_gmembed._support import container
from pyg_gmembed._support.files import replacing
from pyg_gmembed.io import Graph
from pyg_gmembed.spaces import Space


class Stretched(Space):
    def __init__(self, dim):
        super().__init__(dim)
        self.stretch = torch.nn.Parameter(torch.ones(dim))

    def distance(self, z, pair_index):
        return ((z[pair_index[0]] - z[pair_index[1]]) * self.stretch).abs().sum(-1)

    def config(self):
        return {"dim": self.num_floats}


@pytest.fixture
def saved(fitted, tmp_path):
    fitted.save(tmp_path / "town.gmembed")
    return tmp_path / "town.gmembed"


def test_a_loaded_embedding_is_the_same(fitted, town, saved):
    loaded = gm.load(saved)
    assert loaded.names == fitted.names and torch.equal(loaded.losses, fitted.losses)
    assert loaded.evaluate(town) == fitted.evaluate(town)


def test_without_bounds_it_estimates_and_says_what_is_missing(fitted, town, saved):
    fitted.save(saved, bounds=False)
    loaded = gm.load(saved)
    assert loaded.distance(0, 99) == fitted.distance(0, 99, clamp=False)
    assert loaded.evaluate(town)["clamped_distortion"] is None
    with pytest.raises(ValueError, match="bounds=True"):
        loaded.bounds(0, 99)


def test_names_stay_as_typed(tmp_path):
    names = ["007", "", "Zürich 東京", "a\nb\0", "=1+1"]
    gm.fit(Graph(path(5), names), steps=1).save(tmp_path / "e")
    assert gm.load(tmp_path / "e").names == names


def test_a_space_of_ones_own_is_saved_with_its_parameters(tmp_path):
    embedding = gm.fit(path(8), Stretched(3), steps=50)
    embedding.save(tmp_path / "e")
    with pytest.raises(ValueError, match=r"load\(path, space=Stretched\)"):
        gm.load(tmp_path / "e")
    with pytest.raises(ValueError, match="not in Stretched"):
        gm.load(tmp_path / "e", space=Stretched(4))
    for space in (Stretched, Stretched(3)):
        assert gm.load(tmp_path / "e", space=space).distance(0, 5) == embedding.distance(0, 5)


def test_bad_files_name_their_fault_and_run_nothing(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    whole, tensors = saved.read_bytes(), {k: v.clone() for k, v in load_file(saved).items()}
    header = container.read(saved, "embedding")[0]
    newer = {"format": "pyg_gmembed embedding", "version": "99"}
    damage = [
        (lambda: saved.write_bytes(whole[:-10]), "cut off"),
        (lambda: saved.write_bytes(b""), "cut off"),
        (lambda: saved.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1])), "checksum"),
        (lambda: saved.write_bytes(pickle.dumps(Trap())), "not a pyg_gmembed file"),
        (lambda: save_file(tensors, saved), "another safetensors file"),
        (lambda: save_file(tensors, saved, newer), "version 99.*Upgrade"),
        (lambda: container.write(saved, "embedding", header, {}), "whole embedding"),
    ]
    for spoil, message in damage:
        spoil()
        with pytest.raises(ValueError, match=message):
            gm.load(saved)
    assert not (tmp_path / "sprung").exists()


def test_a_failed_save_leaves_the_old_file_alone(fitted, saved, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        fitted.save(saved, bounds=False)
    assert list(saved.parent.iterdir()) == [saved] and saved.read_bytes() == before


def test_a_file_that_is_being_replaced_opens_as_the_old_or_the_new(fitted, saved):
    small = gm.fit(path(5), steps=1)
    small.save(saved.with_name("small"))
    code = """
import os, shutil, sys
path, *versions = sys.argv[1:]
while True:
    for version in versions:
        os.replace(shutil.copy(version, path + ".new"), path)
"""
    fitted.save(saved.with_name("large"))
    command = [
        sys.executable,
        "-c",
        code,
        saved,
        saved.with_name("small"),
        saved.with_name("large"),
    ]
    with subprocess.Popen(command) as writer:
        try:
            sizes = [gm.load(saved).num_nodes for _ in range(400)]
        finally:
            writer.kill()
    assert set(sizes) == {5, 180}


@pytest.mark.skipif(os.name != "posix", reason="needs umask")
def test_a_new_file_has_the_usual_rights_and_an_old_one_keeps_its_own(fitted, tmp_path):
    (tmp_path / "plain").touch()
    fitted.save(tmp_path / "e")
    assert (tmp_path / "e").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "e").chmod(0o640)
    fitted.save(tmp_path / "e")
    assert (tmp_path / "e").stat().st_mode & 0o777 == 0o640


def test_a_folder_that_refuses_writing_gives_an_error_at_once(fitted, tmp_path, monkeypatch):
    """On Windows, ``os.access`` calls such a folder writable."""
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise PermissionError("Access is denied")

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(PermissionError):
        fitted.save(tmp_path / "e")
    assert len(attempts) == 1


def test_a_killed_save_leaves_the_old_file_whole_and_the_next_clears_its_draft(fitted, saved):
    code = """
import os, sys
from pyg_gmembed._support.files import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_bytes(b"half")
    os._exit(9)
"""
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == 9
    assert saved.read_bytes() == before and len(list(saved.parent.iterdir())) == 2
    with replacing(saved) as in_progress:
        fitted.save(saved)
        assert in_progress.exists()
    assert list(saved.parent.iterdir()) == [saved]


def edit_layout(source, target, name, **changes):
    """Change what a safetensors file says about one tensor, and none of its bytes."""
    whole = source.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    layout = json.loads(whole[8:end])
    new_name = changes.pop("rename", name)
    layout[new_name] = layout.pop(name) | changes
    text = json.dumps(layout).encode()
    target.write_bytes(len(text).to_bytes(8, "little") + text + whole[end:])


@pytest.mark.parametrize(("version", "message"), [(1, "whole embedding"), (2, "checksum")])
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("name_bytes", {"rename": "name_bytez"}),
        ("table", {"rename": "tablf"}),
        ("table", {"dtype": "I32"}),
        ("raw", {"dtype": "I32"}),
        ("decoder.unit", {"dtype": "I32"}),
        ("decoder.unit", {"shape": [1, 1]}),
    ],
)
def test_an_edited_name_type_or_shape_is_refused(version, message, name, changes, tmp_path):
    source = RELEASED / f"v{version}-mixture.gmembed"
    edit_layout(source, tmp_path / "e", name)
    assert gm.load(tmp_path / "e").names == gm.load(source).names
    edit_layout(source, tmp_path / "e", name, **changes)
    with pytest.raises(ValueError, match=message):
        gm.load(tmp_path / "e")


@pytest.fixture
def float64_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_a_file_opens_the_same_under_a_float64_default(fitted, town, saved, request):
    def use():
        loaded = gm.load(saved)
        return loaded.nearest(0), loaded.encoder.raw(fitted.landmark_dist), loaded.bounds(0, 9)

    expected, report = use(), fitted.evaluate(town)
    request.getfixturevalue("float64_default")
    torch.testing.assert_close(use(), expected)
    error = gm.load(saved).evaluate(town)["mean_distortion"]
    assert error == pytest.approx(report["mean_distortion"], 1e-4)


def test_new_nodes_are_placed_the_same_under_a_float64_default(fitted, town, request):
    grown = Graph(graph([*town.data.edge_index.T.tolist(), (7, 180)]), [*town.names, "leaf"])

    def use():
        return fitted.extend(grown).points.mean, fitted.encode(fitted.landmark_dist[:3] + 1).mean

    expected = use()
    request.getfixturevalue("float64_default")
    torch.testing.assert_close(use(), expected)
