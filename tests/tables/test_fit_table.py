"""The recipe, and what a table's result can do."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from truemeans import fit_table, kmeans, load


def customers(n=2000, seed=0):
    """Four segments, with skewed amounts and an optional column. Also gives the segments."""
    random = np.random.default_rng(seed)
    truth = random.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])

    def around(middles, spread):
        return np.array(middles)[truth] + spread * random.normal(size=n)

    frame = {
        "customer_id": np.arange(n),
        "age": around([25, 45, 62, 38], 5).round(),
        "spend": np.exp(around([3, 5, 4, 7.5], 0.5)).round(2),
        "income": np.exp(around([10, 11, 10.5, 11.8], 0.3)).round(),
        "rating": np.where(random.random(n) < 0.43, np.nan, around([3, 3, 3, 3], 1)),
        "plan": np.where(
            random.random(n) < np.array([0.1, 0.4, 0.2, 0.9])[truth], "premium", "basic"
        ),
        "joined": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(around([0, 300, 600, 900], 50).round(), "D"),
    }
    return pd.DataFrame(frame), truth


FRAME, TRUTH = customers()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_default_recipe_finds_the_segments_and_every_row_gets_one():
    result = fit_table(FRAME, 4)
    assert adjusted_rand_score(TRUTH, result.labels) > 0.9
    assert result.sizes.tolist() == sorted(np.bincount(result.labels), reverse=True)
    assert result.table["filled"].tolist() == FRAME["rating"].isna().astype(int).tolist()
    assert result.centers_in_units[3, :2] == pytest.approx([38, np.exp(7.5)], rel=0.1)
    assert "logarithm of spend" in str(result)
    old = fit_table(FRAME, 4, recipe="no-fill no-log no-clip")
    assert ((old.labels < 0) == FRAME["rating"].isna()).all()


def test_frames_and_files_give_the_same_bits():
    FRAME.to_csv("t.csv", index=False)
    FRAME.set_index(FRAME["age"].rename("stored") * 7).to_parquet("t.parquet")
    expected = fit_table(FRAME, 4)
    for table in (pl.from_pandas(FRAME), FRAME.convert_dtypes(), "t.csv", "t.parquet"):
        np.testing.assert_array_equal(fit_table(table, 4).centers, expected.centers)
    assert fit_table("t.parquet", 4).features.left_out["stored"] == "the index"
    shuffled = FRAME.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(fit_table(shuffled, 4).table.iloc[:, :-3], shuffled)


def test_seeds_that_find_the_same_clusters_give_the_same_numbers():
    first, second = (fit_table(FRAME, 4, seed=seed, stability=False) for seed in (1, 2))
    assert (first.labels == second.labels).mean() > 0.99


def test_only_a_row_that_lacks_half_its_cells_gets_no_cluster():
    frame = FRAME[["age", "spend", "income", "rating"]].fillna(3)
    frame.iloc[0, :1] = frame.iloc[1, :2] = np.nan
    assert (fit_table(frame, 4).labels[:3] >= 0).tolist() == [True, False, True]


@pytest.mark.parametrize("wild", [[-200, -200], [9000, 12_345.5, -777]])
def test_a_few_wild_cells_take_no_cluster(wild, recwarn):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(50 + 5 * random.normal(size=(400, 3)), columns=list("abc"))
    frame.loc[:199, "b"] += 20
    frame.loc[: len(wild) - 1, "a"] = wild
    assert fit_table(frame, 2).sizes.min() > 180


def test_columns_of_one_kind_keep_their_units():
    digits = load_digits(as_frame=True)
    result = fit_table(digits.data, 10, stability=False)
    assert not result.recipe.changes_units
    assert adjusted_rand_score(digits.target, result.labels) > 0.65
    assert "most telling columns" in str(result)


def test_an_embeddings_dead_dimension_gets_no_weight():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=600)
    X = 0.05 * (random.normal(size=(3, 32))[truth] + random.normal(size=(600, 32)))
    X[:, 7] = 1e-9 * random.choice([-1, 1], 600)
    assert adjusted_rand_score(truth, fit_table(pd.DataFrame(X).add_prefix("e"), 3).labels) > 0.98


def test_no_standardize_is_kmeans_on_the_files_own_numbers():
    frame = FRAME[["age", "spend", "income"]]
    found = fit_table(frame, 4, standardize=False).centers
    assert sorted(found.tolist()) == sorted(kmeans(frame, 4).centers.tolist())


@pytest.mark.parametrize("west", [10.0, 179.0])
def test_towns_in_a_line_are_places_with_distances_in_km(west):
    random, truth = np.random.default_rng(0), np.arange(600) % 3
    north, east = 0.05 * random.normal(size=(2, 600))
    frame = pl.DataFrame({"longitude": (west + truth + east + 180) % 360 - 180, "latitude": north})
    result = fit_table(frame, 3)
    assert adjusted_rand_score(truth, result.labels) == 1
    towns = sorted((result.centers_in_units[:, 0] - west + 0.5) % 360 - 0.5)
    assert towns == pytest.approx([0, 1, 2], abs=0.02)
    km = 111.195 * np.hypot(
        *(each - np.bincount(truth, each)[truth] / 200 for each in (north, east))
    )
    assert result.table["distance"].to_numpy() == pytest.approx(km, abs=0.01)


def test_categories_and_dates_are_used_when_named():
    FRAME.assign(joined=FRAME["joined"].dt.strftime("%d/%m/%Y")).to_csv("t.csv", index=False)
    result = fit_table(FRAME, 4, columns=["plan", "joined", "age"])
    np.testing.assert_array_equal(
        fit_table("t.csv", 4, columns=["plan", "joined", "age"]).centers, result.centers
    )
    assert "premium" in str(result)
    assert "2020-0" in str(result) or "2019-12" in str(result)
    result.save("model")
    np.testing.assert_array_equal(load("model").predict("t.csv"), result.labels)
    assert load("model").predict(FRAME[:1].assign(plan="a new one")).tolist() == [result.labels[0]]


def test_dates_that_could_be_either_way_round_are_not_guessed_at():
    frame = pl.DataFrame({"day": ["01/02/2024", "03/02/2024", "01/11/2024"]})
    with pytest.raises(ValueError, match="'day:day-first' or 'day:month-first'"):
        fit_table(frame, 2, columns=["day"])
    assert fit_table(frame, 2, columns=["day"], recipe="day-first").labels.tolist() == [0, 0, 1]


def topics():
    random, truth = np.random.default_rng(0), np.arange(90) % 3
    vectors = (np.eye(3, 8)[truth] + 0.1 * random.normal(size=(90, 8))).astype(np.float32)
    texts = [
        f"the {['cats purr', 'stocks fell', 'rain came'][t]} on day {i}"
        for i, t in enumerate(truth)
    ]
    return pl.DataFrame(
        {"id": range(90), "stars": truth % 2, "text": texts, "vector": vectors}
    ), truth


@pytest.mark.parametrize("form", ["polars", "pandas", "parquet", "csv"])
def test_a_table_with_vectors_is_about_them_and_is_named_by_its_words(form):
    frame, truth = topics()
    frame.with_columns(pl.col("vector").arr.to_list()).write_parquet("parquet")
    frame.with_columns(vector=pl.Series(map(json.dumps, frame["vector"].to_list()))).write_csv(
        "csv"
    )
    result = fit_table({"polars": frame, "pandas": frame.to_pandas()}.get(form, form), 3)
    assert (result.columns, adjusted_rand_score(truth, result.labels)) == (("vector",), 1)
    assert set(result.features.left_out) == {"id", "stars", "text"}
    assert "cats, purr\n" in str(result)
    assert "High id" not in result._repr_html_()
    result.save("model")
    np.testing.assert_array_equal(load("model").predict(frame), result.labels)


def test_vectors_in_a_frame_are_not_copied_and_a_missing_one_gets_no_cluster():
    frame, _ = topics()
    assert np.shares_memory(fit_table(frame, 3).features.X, frame["vector"].to_numpy())
    gappy = frame.with_columns(pl.when(pl.col("id") != 4).then("vector"))
    assert np.flatnonzero(fit_table(gappy, 3).labels < 0).tolist() == [4]


def test_the_profile_covers_columns_that_were_not_clustered():
    result = fit_table(FRAME, 4)
    rich = result.profile.query("cluster == 3").set_index("column")
    share, overall = (
        f"{(plans == 'premium').mean():.0%}"
        for plans in (FRAME["plan"][result.labels == 3], FRAME["plan"])
    )
    assert rich.loc["plan", "sentence"] == f"plan: {share} premium, against {overall} overall"
    assert rich.loc["joined", "sentence"].startswith("Late joined: 2022")
    assert rich["clustered"].to_dict() == {
        name: name in result.columns for name in FRAME.columns[1:]
    }


def test_stability_tells_true_clusters_from_cuts_through_one():
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 5))
    X[:100] += 30
    *cuts, apart = fit_table(pd.DataFrame(X), 5).stability
    assert (max(cuts) < 0.8, apart) == (True, 1)


def test_a_model_is_carried_on_with_its_recipe_and_its_numbers():
    first = fit_table(FRAME, 4)
    first.save("model")
    later, truth = customers(seed=1)
    kept = (truth > 0) | (np.arange(len(truth)) % 2 == 0)  # The largest is no longer so.
    result = fit_table(later[kept], init="model")
    assert result.recipe == first.recipe
    assert result.sizes[0] < result.sizes[1]
    assert (result.labels == first.predict(later[kept])).mean() > 0.97


@pytest.mark.parametrize("n", [1, 30, 2000])
def test_drift_is_named_and_its_absence_is_not(n):
    model, later = fit_table(FRAME, 4, stability=False), customers(n, seed=1)[0].fillna(3.1)
    later = later if n < 2000 else customers(n, seed=1)[0]
    model.predict(later.assign(rating=np.random.default_rng(0).normal(3, 1, n)))  # Warnings fail.
    with pytest.warns(UserWarning, match="column 'income' is unlike the model's") as caught:
        model.predict(later.assign(income=later["income"] * 100, rating=np.nan))
    assert len(caught) == 1


def test_a_change_of_units_in_some_rows_is_named():
    model, later = fit_table(FRAME, 4, stability=False), customers(seed=1)[0]
    later.loc[:150, "income"] *= 100
    with pytest.warns(UserWarning, match=r"'income' is unlike the model's: \d+% of it lies far"):
        model.predict(later)


@pytest.mark.filterwarnings("ignore:.*is unlike the model's")
def test_the_own_means_of_new_rows_are_neither_filled_nor_clipped():
    model, later = fit_table(FRAME, 4, stability=False), customers(seed=1)[0]
    later["income"], later["age"] = later["income"] * 100, later["age"].mask(later.index % 3 == 0)
    applied = model.apply(later)
    means = pd.DataFrame(applied.own_means, columns=model.columns).dropna()
    groups, offset = later.groupby(applied.labels), model.recipe.treatments[2].offset
    geometric = groups["income"].agg(lambda cells: np.exp(np.log(cells + offset).mean()) - offset)
    np.testing.assert_allclose(means["age"], groups["age"].mean()[means.index])
    np.testing.assert_allclose(means["income"], geometric[means.index])


def test_dates_that_the_model_does_not_use_are_profiled():
    FRAME.to_csv("t.csv", index=False)
    assert "joined" in fit_table("t.csv", 4).apply("t.csv").profile["column"]


def test_zones_are_carried_on_with_their_weights_and_never_without_limits():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(300, 2)), columns=["x", "y"])
    frame["parcels"] = random.integers(1, 9, 300)
    most = frame["parcels"].sum() / 3
    with pytest.raises(ValueError, match="limits on weight need a column of weights"):
        fit_table(frame, 3, max_weight=most)
    fit_table(frame, 3, weights="parcels", max_weight=most).save("zones")
    with pytest.raises(ValueError, match="fitted under limits"):
        fit_table(frame, init="zones")
    again = fit_table(frame, init="zones", max_weight=most)
    loads = np.bincount(again.labels, frame["parcels"])
    assert loads.max() <= most + 8
    assert "parcels" not in again.profile["column"].tolist()
    applied = load("zones").apply(frame, weights="parcels")
    assert f" {np.bincount(applied.labels, frame['parcels'])[0]:.0f}" in str(applied)
    assert fit_table(frame, init="zones", min_size=0).weight_column == "parcels"


def test_vectors_that_have_drifted_are_named():
    frame, _ = topics()
    with pytest.warns(UserWarning, match="the rows of vector lie"):
        fit_table(frame, 3).predict(frame.with_columns(pl.col("vector") * 5))


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_long_whole_numbers_reach_the_output_unchanged(suffix):
    numbers = [123456789012345678, 123456789012345679, 923456789012345671]
    pl.DataFrame({"n": numbers}).write_csv("t.csv")
    fit_table("t.csv", 2, columns=["n"]).write(f"out.{suffix}")
    read = (
        pd.read_parquet("out.parquet")
        if suffix == "parquet"
        else pd.read_excel("out.xlsx", dtype=str, engine="openpyxl")
    )
    assert list(map(int, read["n"])) == numbers


@pytest.mark.filterwarnings("ignore:1 cell could not be read")
def test_a_worksheets_cells_reach_the_output_as_they_are_shown():
    book = openpyxl.Workbook()
    book.active.append(["area", "born", "x", "y", "z"])
    for i in range(8):
        book.active.append([501 + i % 2, datetime.date(1850 + 20 * i, 3, 4), i / 4, i % 3, i % 2])
        book.active.cell(i + 2, 1).number_format, book.active.cell(i + 2, 3).number_format = (
            "00000",
            "0%",
        )
    book.active["D2"] = "#DIV/0!"
    book.save("t.xlsx")
    result = fit_table("t.xlsx", 2)
    result.write("out.xlsx")
    result.write("out.csv")
    first = openpyxl.load_workbook("out.xlsx", data_only=True).active[2]
    assert [cell.value for cell in first[:4]] == ["00501", "1850-03-04", 0, "#DIV/0!"]
    assert (first[2].number_format, result.columns) == ("0%", ("x", "y", "z"))
    assert pl.read_csv("out.csv", infer_schema=False).row(0)[:4] == (
        "00501",
        "1850-03-04",
        "0",
        "#DIV/0!",
    )


def test_columns_in_the_names_of_folders_reach_the_output():
    pl.from_pandas(FRAME).write_parquet("parts", partition_by="plan")
    FRAME.assign(year=2023 + TRUTH % 2).to_parquet("hive", partition_cols=["year"])
    assert sorted(fit_table("hive", 4).table["year"].unique()) == ["2023", "2024"]
    assert fit_table("parts", 4).table.width == FRAME.shape[1] + 3


def test_a_result_does_not_write_over_its_table():
    FRAME.to_csv("t.csv")
    result = fit_table("t.csv", 4)
    for write in (result.write, result.save, result.report):
        with pytest.raises(ValueError, match="would replace the input"):
            write("t.csv")
