"""Files that releases wrote. Never regenerate them. A new format version adds its own."""

import json
import shutil

import networkx as nx
import pandas as pd
import pytest
import torch
from helpers import RELEASED, all_pairs, edges_of, labelled_graph, true_distances, watching_steps
from safetensors import safe_open
from torch_geometric.data import Data

import pyg_gmembed as gm
from pyg_gmembed.distances import GraphDistances
from pyg_gmembed.nn import LandmarkEncoder, ProbabilisticTransformer
from pyg_gmembed.spaces import Mixture

PAIRS = all_pairs(7)


@pytest.fixture(scope="module")
def graph():
    return gm.read_graph(RELEASED / "graph.csv")


def version_of(file):
    with safe_open(file, "pt") as opened:
        return int(opened.metadata()["version"])


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.gmembed")), ids=lambda file: file.stem)
def test_an_embedding_opens_whole_and_stays_so_in_todays_format(file, graph, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    gm.load(file).save(tmp_path / "again")
    for loaded in (gm.load(file), gm.load(tmp_path / "again")):
        assert isinstance(loaded, gm.Pretrained) == ("features" in expected)
        embedding = getattr(loaded, "embedding", loaded)
        assert embedding.names == expected["names"]
        found = {
            "distance": embedding.distance(*PAIRS, clamp=False),
            "answer": embedding.distance(*PAIRS),
            "upper": embedding.bounds(*PAIRS)[1],
            "features": loaded.features(),
        }
        if "recommended" in expected:
            users = pd.Series(expected["recommended"]["user"], name="user")
            found_links = loaded.recommend(users, 2, as_frame=True)
            pd.testing.assert_frame_equal(
                found_links, pd.DataFrame(expected["recommended"]), False, rtol=1e-3
            )
        elif "features" in expected:
            grown = nx.Graph([("Bern", "Thun"), *(edge[:2] for edge in edges_of(graph))])
            nx.set_edge_attributes(grown, 50.0, "edge_length")
            extended = loaded.extend(grown, torch.rand(8, 2))
            assert torch.equal(extended.features()[extended.index(loaded.names)], loaded.features())
        if "encoded" in expected:
            z = embedding.encoder(embedding.landmark_dist)
            found["encoded"] = embedding.decoder(z, PAIRS).detach()
        for name in found.keys() & expected.keys():
            margin = (
                {"rtol": 0, "atol": 1e-3} if name == "features" else {"rtol": 1e-3, "atol": 1e-4}
            )
            torch.testing.assert_close(found[name], torch.tensor(expected[name]), **margin)
        if "answer" not in expected:
            assert torch.equal(found["answer"], found["distance"].clamp(*embedding.bounds(*PAIRS)))
        graph = gm.read_graph(RELEASED / expected["graph"]) if "graph" in expected else graph
        error = embedding.evaluate(graph)["points_distortion"]
        assert error == pytest.approx(expected["error"], 1e-3)


def test_users_and_items_of_an_earlier_release_get_their_sides_and_take_new_rows():
    ratings = pd.read_csv(RELEASED / "ratings.csv").drop(columns="length")
    old = gm.load(RELEASED / "v5-sides.pretrained")
    assert old.names[0] == "user:1" and old.index(ratings.item)[0] >= 40
    new = old.extend(pd.DataFrame({"user": [41], "item": [2], "rating": [4]}), append=True)
    found = new.recommend(41, 99, as_frame=True)
    assert sorted(found.item) == sorted(set(ratings.item) - {2})
    assert torch.equal(new.features()[new.index(old.names)], old.features())


def finish(name, graph, tmp_path, **options):
    if not (tmp_path / name).exists():
        shutil.copy(RELEASED / name, tmp_path)
    encoder = LandmarkEncoder(4, Mixture(2), hidden_channels=8, num_layers=1)
    for parameter in encoder.parameters():  # the same with any version of torch
        parameter.detach().view(-1).copy_(torch.arange(parameter.numel()) * 7 % 11 - 5).div_(16)
    return gm.fit(
        graph, **{"encoder": encoder, "steps": 100, "checkpoint": tmp_path / name} | options
    )


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.state")), ids=lambda file: file.stem)
def test_a_checkpoint_goes_on_from_its_points(file, graph, tmp_path):
    expected = json.loads(file.with_suffix(".json").read_text())
    options, step = expected.get("options", {}), expected["step"]

    def check_points(training):
        ends = torch.tensor([stage.steps for stage in training.stages]).cumsum(0)
        stage = training.stages[int((ends < step).sum())]
        decoder = stage.objective.decoder
        estimate = decoder(decoder.space.project(stage.points.raw()), PAIRS)
        torch.testing.assert_close(
            estimate, torch.tensor(expected["estimate"]), rtol=1e-3, atol=1e-2
        )

    with watching_steps(on_first=check_points) as steps:
        finished = finish(file.name, graph, tmp_path, **options)
    assert steps == list(range(step, 100))
    assert finished.losses[:step].tolist() == pytest.approx(expected["losses"], rel=1e-4)
    enough = {"mean": 0.02, "worst": 0.03}[options.get("objective", "mean")]  # different losses
    assert finished.losses[-1] < min(enough, finished.losses[step])


@pytest.mark.parametrize(
    "change",
    [{"steps": 99}, {"near": 0.3}, {"lr_scale": 2.0}, {"refine": False}, {"pairs": [[0], [1]]}],
)
@pytest.mark.parametrize("name", ["v1-refining.state", "v2-refining.state", "v4-refining.state"])
def test_a_checkpoint_of_other_settings_is_refused_and_left_alone(name, change, graph, tmp_path):
    with pytest.raises(ValueError, match=f"differs in {next(iter(change))}[.]"):
        finish(name, graph, tmp_path, **change)
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


def test_a_checkpoint_keeps_the_landmarks_that_its_release_chose_by_default(tmp_path):
    tree, options = nx.balanced_tree(3, 3), {"floats": 4, "num_landmarks": 8, "steps": 100}
    file = shutil.copy(RELEASED / "v3-default.checkpoint", tmp_path)
    with watching_steps() as steps:
        resumed = gm.fit(tree, "linf", checkpoint=file, **options)
    assert steps[0] == 60
    assert torch.equal(resumed.landmarks, gm.fit(tree, landmarks="farthest", **options).landmarks)
    assert 0 not in resumed.landmarks  # which the next release chose, as below


def test_a_checkpoint_keeps_the_few_central_landmarks_of_its_release(tmp_path):
    tree, options = nx.balanced_tree(3, 3), {"floats": 4, "num_landmarks": 8, "steps": 210}
    file = shutil.copy(RELEASED / "v4-central.checkpoint", tmp_path)
    with watching_steps() as steps:
        resumed = gm.fit(tree, "linf", checkpoint=file, **options)
    assert steps[0] == 200 and 0 in resumed.landmarks
    assert 0 not in gm.fit(tree, "linf", **options).landmarks


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.index")), ids=lambda file: file.stem)
def test_an_index_opens_whole(file, graph):
    exact = gm.load(file)
    assert exact.has_index and exact.names == graph.names
    assert torch.equal(exact.paired(PAIRS), true_distances(graph.data).flatten())
    assert [exact.names[k] for k in exact.path("007", "Bern")] == ["007", "Basel", "Zürich", "Bern"]


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*.graphs")), ids=lambda file: file.stem)
def test_a_result_of_fit_graphs_opens_whole(file):
    expected = json.loads(file.with_suffix(".json").read_text())
    emb = gm.load(file)
    query = Data(**{name: torch.tensor(value) for name, value in expected["query"].items()})
    estimates, index = emb.nearest(query, 3, check=False)
    assert estimates.tolist() == pytest.approx(expected["estimates"], 1e-3)
    assert index.tolist() == expected["index"]
    assert emb.nearest(query, 3)[0].tolist() == expected["edits"]
    assert emb.evaluate()["rmse"] == expected["rmse"]


def test_a_checkpoint_with_a_network_for_each_component_goes_on_as_one_network(graph, tmp_path):
    wide = ProbabilisticTransformer(4, num_components=2, hidden_channels=3 * 4)
    with watching_steps() as steps:
        resumed = finish("v3-separate.checkpoint", graph, tmp_path, encoder=wide)
    assert steps[0] == 20 and 0.9 < resumed.losses[20] / resumed.losses[19] < 1.1
    estimate = resumed.distance(*PAIRS, clamp=False).double()
    torch.testing.assert_close(estimate, true_distances(graph.data).flatten(), rtol=0.15, atol=0)


def test_every_version_has_a_file(graph, tmp_path):
    gm.fit(graph, steps=200, checkpoint=tmp_path / "new.state").save(tmp_path / "new.gmembed")
    GraphDistances(graph).save(tmp_path / "new.index")
    gm.fit_graphs([labelled_graph(0, size) for size in (2, 3, 4)], steps=1).save(
        tmp_path / "new.graphs"
    )
    for new in tmp_path.glob("new.*"):
        versions = {version_of(file) for file in RELEASED.glob(f"*{new.suffix}")}
        assert versions == set(range(1, version_of(new) + 1))
