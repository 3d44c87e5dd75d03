"""Users and items, from one day to the next."""

import csv
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse

import pyg_gmembed as gm
from pyg_gmembed.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*repeated edges", "ignore:.*edges of the embedded")


def ratings(seed=0, users=40, user_id=lambda k: k + 1, item_id=lambda k: k + 1):
    """Users of even and odd numbers like items of the same kind. Some ratings are 0."""
    rng = np.random.default_rng(seed)
    rows = [
        (user_id(user), item_id(2 * int(item) + user % 2), int(rng.integers(0, 6)))
        for user in range(users)
        for item in rng.choice(10, 5, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])


def pretrained(graph, **options):
    return gm.pretrain(graph, **{"steps": 2, "dim": 8} | options)


def links(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def assert_all_new_links(found, frame):
    """With a k beyond the catalogue, each user gets exactly the items that they lack."""
    everything = {(user, item) for user in frame.iloc[:, 0] for item in frame.iloc[:, 1]}
    assert links(found) == everything - links(frame) and len(found) == len(links(found))


@pytest.fixture(scope="module")
def shop():
    return ratings(), pretrained(ratings())


IDS = {
    "overlapping": {},
    "apart": {"item_id": lambda k: 100 + k},
    "words": {"user_id": "u{}".format, "item_id": "i{}".format},
    "one of each": {"item_id": "i{}".format},
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("as_file", [False, True])
def test_users_get_the_items_that_they_lack_whatever_their_ratings(kind, as_file, file):
    frame = ratings(**IDS[kind])
    frame.loc[len(frame)] = *frame.iloc[0, :2], -frame.rating[0]  # these two add up to 0
    result = pretrained(gm.read_graph(file(frame.to_csv(index=False))) if as_file else frame)
    found = result.recommend(frame.user_id, 99, as_frame=True)
    assert list(found) == ["user_id", "item_id", "rank", "score"]
    assert_all_new_links(found, frame)
    for _, own in found.groupby("user_id"):
        assert own["rank"].tolist() == list(range(1, len(own) + 1))
        assert own.score.is_monotonic_decreasing
    of_items = result.recommend(frame.item_id, 99, as_frame=True)
    assert_all_new_links(of_items[["user_id", "item_id"]], frame)
    assert of_items.columns[0] == "item_id"


def test_one_known_heading_is_enough_where_no_id_is_in_both_columns():
    frame = ratings(**IDS["words"]).set_axis(["reader", "novel", "rating"], axis=1)
    assert_all_new_links(pretrained(frame).recommend(frame.reader, 99, as_frame=True), frame)
    assert gm.read_graph(pd.DataFrame({"reader": [1, 2], "pal": [2, 3]})).names == ["1", "2", "3"]


def test_a_column_says_its_side_and_a_bare_id_is_a_user_only_in_recommend(shop):
    frame, result = shop
    names = np.array(result.names)
    assert names[result.index(frame.user_id)].tolist() == [f"user:{k}" for k in frame.user_id]
    assert names[result.index(pl.Series("item", [3, 1]))].tolist() == ["item:3", "item:1"]
    assert torch.equal(result.recommend(3)[1], result.recommend("user:3")[1])
    assert torch.equal(result.recommend(frame.user_id)[1][-1], result.recommend(40)[1])
    assert set(result.recommend(3, among=[2, 4], as_frame=True).item_id) == {2, 4}
    assert result.index(40) == 39
    assert torch.equal(
        result.recommend(frame[["item_id"]])[1][:, 0], result.recommend(frame.item_id)[1]
    )
    with pytest.raises(ValueError, match="several sides. Write 'user:3' or 'item:3'"):
        result.nearest(3)
    pairs = torch.stack([result.index(frame.user_id), result.index(frame.item_id)])
    assert torch.equal(result.pair_features(frame), result.pair_features(pairs))
    assert torch.equal(result.pair_features(frame.iloc[:, ::-1]), result.pair_features(pairs))
    similar = result.nearest(frame.item_id[:1], 3, among=frame.item_id, as_frame=True)
    assert similar.target_side.tolist() == ["item"] * 3 and similar["rank"].tolist() == [1, 2, 3]


def test_an_unknown_user_gets_popular_items_on_request(shop):
    frame, result = shop
    with pytest.raises(KeyError, match="no node 77 on the side 'user'"):
        result.recommend([1, 77])
    with pytest.raises(KeyError, match="no node 'item:77'"):
        result.recommend("item:77", unknown="popular")
    found = result.recommend([77, 1, 78, 77], 3, unknown="popular", as_frame=True)
    assert found.user_id.tolist() == [77] * 3 + [1] * 3 + [78] * 3
    counts = frame[frame.rating > 0].item_id.value_counts()
    assert counts[found.item_id[:3]].tolist() == counts.tolist()[:3]
    assert found.item_id[3:6].tolist() == result.recommend(1, 3, as_frame=True).item_id.tolist()


def test_matrices_of_users_by_items(shop, file):
    frame = shop[0].query("rating > 0")
    pivot = frame.pivot(index="user_id", columns="item_id", values="rating")
    of_all_values = frame.pivot_table(index="user_id", columns="item_id")
    forms = (
        pivot,
        of_all_values,
        pivot.fillna(0),
        pl.from_pandas(pivot.reset_index().rename(columns=str)),
    )
    saved = [
        gm.read_graph(file(own)) for own in (pivot.to_csv(), pivot.rename(columns=str).to_parquet())
    ]
    for given in (*forms, pivot.reset_index(), *saved):
        assert_all_new_links(pretrained(given).recommend(frame.user_id, 99, as_frame=True), frame)
    with_zeros = shop[0].pivot(index="user_id", columns="item_id", values="rating")
    assert_all_new_links(pretrained(with_zeros).recommend(range(1, 41), 99, as_frame=True), shop[0])

    rows = frame - 1
    matrix = sparse.csr_array((frame.rating, (rows.user_id, rows.item_id)))
    sparse.save_npz(buffer := io.BytesIO(), matrix)
    for given in (matrix, gm.read_graph(matrix), gm.read_graph(file(buffer.getvalue()))):
        found = pretrained(given).recommend(np.arange(40), 99, as_frame=True)
        assert list(found)[:2] == ["row", "column"]
        assert_all_new_links(found, rows)
    with pytest.raises(ValueError, match="40 by 20 has two sides"):
        gm.read_graph(matrix, bipartite=False)


def gram(result):
    x = result.to_frame().sort_index().to_numpy()
    return x @ x.T


def test_each_side_has_attributes_of_its_own_and_gaps_count_as_the_mean(shop, tmp_path):
    frame, rng = shop[0], np.random.default_rng(0)
    users = pd.DataFrame({"user_id": range(1, 41), "age": rng.normal(40, 9, 40)})
    vectors = rng.normal(size=(21, 3))
    items = pd.DataFrame({"item_id": range(1, 22), "text": list(vectors)})
    by_matrix = {"user": users[["age"]].to_numpy(), "item": vectors[:20]}
    expected = gram(pretrained(frame, attributes=by_matrix, dim=64))
    assert np.abs(expected - gram(pretrained(frame, dim=64))).max() > 0.05
    shuffled = users.sample(frac=1, random_state=0)
    for given in (
        {"user": shuffled, "item": items[:20]},
        {"user_id": shuffled.set_index("user_id"), "item": pl.from_pandas(items[:20])},
        [shuffled, items[:20]],
        {"user": shuffled.set_index("user_id").age, "item": items[:20]},
    ):
        np.testing.assert_allclose(
            gram(pretrained(frame, attributes=given, dim=64)), expected, atol=1e-3
        )

    blank = users.assign(age=users.age.where(users.user_id != 7))
    filled = blank.fillna(blank.age.mean())
    found = [gram(pretrained(frame, attributes=own, dim=64)) for own in (blank, filled)]
    np.testing.assert_allclose(*found, atol=1e-3)
    result = pretrained(frame, attributes={"user": blank.dropna(), "item": items})
    assert result.to_frame().loc["item"].index.tolist() == list(range(1, 22))
    assert result.features().isfinite().all()
    assert 21 in result.recommend(1, 99, as_frame=True).item_id.tolist()
    with pytest.raises(ValueError, match="on several sides; head it 'user' or 'item'"):
        pretrained(frame, attributes=users.rename(columns={"user_id": "id"}))


def test_the_column_that_is_headed_as_the_side_has_the_ids(shop):
    table = pd.DataFrame({"rank": range(20, 0, -1), "item_id": [*range(1, 19), 30, 31]})
    assert pretrained(shop[0], attributes={"item": table}).names[-2:] == ["item:30", "item:31"]


def test_new_rows_under_other_headings_keep_people_and_things_apart(shop):
    rows = pd.DataFrame({"product_id": [77], "customer_id": [1], "rating": [5]})
    assert set(shop[1].extend(rows, append=True).names) - set(shop[1].names) == {"item:77"}


def test_sides_whose_ids_first_overlap_on_the_next_day():
    frame = ratings(**IDS["words"])
    today = pd.concat([frame, pd.DataFrame([("i3", "u3", 4)], columns=list(frame))])
    for old in (pretrained(frame), gm.fit(frame, steps=2)):
        new = old.extend(today.iloc[:, ::-1])
        assert set(new.names) - set(old.names) == {"user:i3", "item:u3"}
        assert torch.equal(new.features()[new.index(old.names)], old.features())


def test_a_later_table_gets_the_saved_sides(shop):
    frame = shop[0].set_axis(["Kunde", "Artikel", "rating"], axis=1)
    apart = pretrained(gm.read_graph(frame, bipartite=True))
    assert apart.extend(frame).names == apart.names and len(apart.names) == 60
    joined = pretrained(gm.read_graph(shop[0], bipartite=False))
    assert sorted(joined.extend(shop[0]).names) == sorted(joined.names)
    with pytest.raises(ValueError, match="two sides, and this graph one"):
        apart.extend(gm.read_graph(frame))


@pytest.mark.parametrize("values", ["rating", "length", None])
def test_todays_rows_join_the_saved_edges(values, tmp_path):
    days = [ratings(), ratings(1, 44)[-40:], ratings(2, 46, item_id=lambda k: k + 3)[-40:]]
    days = [day.rename(columns={"rating": values}) if values else day.iloc[:, :2] for day in days]
    first = result = pretrained(days[0])
    for day in days[1:]:
        result.save(tmp_path / "saved")
        result = gm.load(tmp_path / "saved").extend(day, append=True)
    whole = pd.concat(days)
    assert_all_new_links(result.recommend(whole.user_id, 99, as_frame=True), whole)
    assert torch.equal(result.features()[result.index(first.names)], first.features())
    walks = [own.pair_features(whole)[:, 5:12] for own in (result, first.extend(whole))]
    torch.testing.assert_close(*walks, atol=1e-3, rtol=0)
    refreshed = pretrained(pd.concat(days[1:]), init=first, append=True)
    assert_all_new_links(refreshed.recommend(whole.user_id, 99, as_frame=True), whole)


def test_ids_that_were_saved_as_floats_are_the_same_ids(shop, file):
    frame, today = shop[0], ratings(1, 44)[-30:]
    users = pd.DataFrame({"user_id": range(1, 45), "age": np.arange(44) % 7})
    for before, after in ((int, float), (float, int)):
        old = pretrained(gm.read_graph(file(frame.astype(before).to_csv(index=False))))
        rows = gm.read_graph(file(today.astype(after).to_csv(index=False)))
        assert old.extend(rows, append=True).num_nodes == 64
        assert old.index("user:1" + ".0" * (before is float)) == old.index(
            pd.Series([1], name="user")
        )
        table = gm.pretraining.read_attributes(
            file(users.astype(after).to_csv(index=False)), old.names
        )
        assert table.names[:40] == old.names[:40] and table.names[-1] == "user:44"


def test_no_call_drops_much_of_the_graph_in_silence(shop):
    frame, old = shop
    of_everyone = ratings(5).groupby("user_id").head(3)
    assert {*of_everyone.item_id} == {*frame.item_id}
    for rows in (frame[-40:], of_everyone):
        for call in (old.extend, lambda rows: pretrained(rows, init=old)):
            with pytest.raises(ValueError, match="lacks .* old (nodes|edges).*append=True"):
                call(rows)
    assert pretrained(frame[-40:], init=old, append=False).num_nodes < 30
    with pytest.warns(match="lacks 3. of the 60 old nodes.*left out"):
        gm.fit(frame[-40:], init=gm.fit(frame, steps=2), steps=2)


def test_todays_rows_need_no_attributes_but_may_not_bring_only_their_own(shop):
    users = pd.DataFrame({"user_id": range(1, 45), "age": np.arange(44.0) % 7})
    old, today = pretrained(shop[0], attributes=users[:40]), ratings(1, 44)[-20:]
    likeness = old.pair_features([["user:1"], ["user:2"]])[0, 12]
    assert old.extend(today, append=True).pair_features([["user:1"], ["user:2"]])[0, 12] == likeness
    assert old.extend(today, users, append=True).num_nodes == 64
    with pytest.raises(ValueError, match="lack 40 of the old nodes"), pytest.warns(match="no row"):
        old.extend(today, users[40:], append=True)


def test_the_ranker_is_saved(tmp_path, monkeypatch):
    result = pretrained(ratings(users=200))
    result.save(tmp_path / "saved")
    expected = result.recommend(range(1, 9))
    monkeypatch.delattr(torch.optim, "AdamW")
    torch.testing.assert_close(gm.load(tmp_path / "saved").recommend(range(1, 9)), expected)
    with pytest.raises(AttributeError, match="AdamW"):
        pretrained(ratings(users=200)).recommend(1)


def test_the_command(tmp_path, monkeypatch, capsys):
    def query(*arguments):
        capsys.readouterr()
        assert main(["query", "new", *arguments, "--csv"]) == 0
        return [row[:2] for row in csv.reader(io.StringIO(capsys.readouterr().out))][1:]

    monkeypatch.chdir(tmp_path)
    frame, today = ratings(), ratings(1, 44)[-20:]
    tables = {
        "old": frame,
        "today": today,
        "users": pd.DataFrame({"user_id": range(1, 45), "age": np.arange(44.0) % 7}),
        "items": pd.DataFrame({"item": range(1, 21), "genre": ["a", "b"] * 10}),
        "sale": pd.DataFrame({"sale": range(1, 21)}),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    attributes = ["--attributes", "users.csv", "--attributes", "items.csv"]
    assert main(["pretrain", "old.csv", "-o", "old", "--steps=2", *attributes]) == 0
    assert main(["extend", "old", "today.csv", "-o", "new", *attributes]) == 1
    assert "--append" in capsys.readouterr().err
    assert main(["extend", "old", "today.csv", "-o", "new", "--append", *attributes]) == 0
    lacking = set(range(1, 21)) - set(today.query("user_id == 44").item_id)
    found = query("44", "--recommend", "99", "--among", "sale.csv")
    assert sorted(found) == sorted(["user:44", f"item:{k}"] for k in lacking)
    assert query("new", "--recommend", "1", "--unknown", "popular")[0][0] == "new"
