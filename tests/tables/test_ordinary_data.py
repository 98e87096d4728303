"""Ordinary rows and columns must not be taken for totals, codes, identifiers or embeddings."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from truemeans import fit_table, load

RANDOM = np.random.default_rng(0)
BASE = pd.DataFrame({"a": RANDOM.normal(10, 2, 100), "b": RANDOM.normal(500, 100, 100)})
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(table, **options):
    return fit_table(table, 3, stability=False, **options)


@pytest.mark.parametrize(
    "texts",
    [
        RANDOM.choice(["Good", "Average", "Poor"], 100),
        RANDOM.choice(["Basic", "Total Care"], 100),
        ["Basic"] * 85 + ["Total Care"] * 15,
        ["Alien"] * 99 + ["Total Recall"],
        ["Ann"] * 99 + ["Max"],
    ],
)
@pytest.mark.parametrize("offset", [0, 100_000])
def test_the_name_of_a_statistic_does_not_make_a_total(texts, offset):
    assert fit((BASE + offset).assign(text=texts)).labels.min() == 0


def test_small_counts_that_add_up_are_no_total():
    counts = pd.DataFrame({"a": [1, 0, 1, 0, 2.0], "b": [1, 1, 0, 1, 3.0]})
    assert fit(counts).labels.min() == 0


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("dose", np.resize([0.01, 0.1, 1, 10, 100, 1000], 100)),
        ("price", np.where(np.arange(100) < 40, 200, RANDOM.integers(5, 25, 100))),
        ("price", np.where(np.arange(100) < 5, 99.99, RANDOM.integers(5, 25, 100) + 0.99)),
        ("revenue", RANDOM.integers(10**7, 10**8, 100)),
        ("bedroom_number", RANDOM.integers(1, 6, 100)),
        ("jobs_created", RANDOM.integers(10_000, 70_000, 100)),
        ("age", np.arange(100)),
    ],
)
def test_true_values_are_clustered(name, cells):
    result = fit(BASE.assign(**{name: cells}))
    assert result.columns == ("a", "b", name)
    assert "filled" not in result.table


@pytest.mark.parametrize("cells", [pd.cut(BASE.a, 4), [f"({a:.2f}, -74.5)" for a in BASE.a]])
def test_a_pair_of_numbers_does_not_displace_the_measurements(cells):
    assert fit(BASE.assign(pair=cells)).columns == ("a", "b")


def test_broken_embeddings_are_named():
    vectors = list(RANDOM.normal(size=(100, 1200)))
    BASE.assign(emb=vectors).to_csv("short.csv", index=False)
    with pytest.raises(ValueError, match="'emb' were cut short"):
        fit("short.csv")
    with pytest.raises(ValueError, match="'emb' are not all of one length"):
        fit(BASE.assign(emb=[*vectors[1:], vectors[0][:7]]))


def test_a_model_keeps_its_columns_units():
    followers = ["455", "800", "120", "51.3K", "48K", "55K", "1.2M", "1.1M", "1.3M"]
    result = fit(pd.DataFrame({"followers": followers}))
    result.save("model")
    for row in (3, 6):
        one = pd.DataFrame({"followers": [followers[row]]})
        assert load("model").predict(one) == result.labels[row]
    weighed = fit(pd.DataFrame({"mass": [f"{mass} kg" for mass in range(60, 90, 3)]}))
    with pytest.raises(ValueError, match="is in 'lb', but the model's is in 'kg'"):
        weighed.predict(pd.DataFrame({"mass": ["70 lb", "80 lb"]}))


@pytest.mark.parametrize(
    ("cells", "recipe"),
    [
        (RANDOM.choice([1.0, 2.0, 3.0, np.nan], 100), {"c": "category"}),
        (RANDOM.random(100) < 0.5, {"c": "category"}),
        (RANDOM.random(100) < 0.5, None),
        (pd.array(RANDOM.random(100) < 0.5), None),
        (RANDOM.choice(["None", "Low", "High"], 100), None),
        (pd.date_range("2024-01-01", periods=100, freq="h", tz="Asia/Kolkata"), None),
    ],
)
def test_a_frame_and_its_file_share_a_model(cells, recipe):
    frame = BASE.assign(c=cells)
    frame.to_csv("frame.csv", index=False)
    options = {"columns": ["a", "b", "c"], "recipe": recipe}
    of_frame, of_file = fit(frame, **options), fit("frame.csv", **options)
    np.testing.assert_allclose(of_file.centers, of_frame.centers, atol=1e-6)
    np.testing.assert_array_equal(of_frame.predict("frame.csv"), of_frame.labels)
    np.testing.assert_array_equal(of_file.predict(frame), of_file.labels)


def test_none_is_a_category():
    result = fit(BASE.assign(c=np.resize(["None", "Low", "High"], 100)), columns=["a", "c"])
    assert set(result.recipe.treatments[1].categories) == {"None", "Low", "High"}


def test_named_dates_and_durations_are_measured_in_time():
    days = pd.date_range("2023-11-20", periods=100)
    packed = fit(BASE.assign(day=days.strftime("%Y%m%d").astype(int)), columns=["day"])
    assert np.array_equal(packed.centers, fit(BASE.assign(day=days), columns=["day"]).centers)
    waits = fit(BASE.assign(wait=pd.to_timedelta(BASE.b, "s")), columns=["wait"])
    np.testing.assert_allclose(waits.centers_in_units, fit(BASE[["b"]]).centers_in_units, 1e-6)


def test_a_frames_index_is_written_and_its_labels_are_names():
    fit(BASE.set_axis(pd.Index(np.arange(100) ** 2, name="shop"))).write("out.csv")
    assert pd.read_csv("out.csv").shop.tolist() == [i * i for i in range(100)]
    unnamed = pd.DataFrame(RANDOM.normal([0, 100, 200], size=(100, 3)))
    for options in ({"columns": [1, 2]}, {"exclude": [0]}):
        assert fit(unnamed, **options).centers_in_units.min() > 90


def test_options_that_cannot_apply_are_refused():
    with pytest.raises(ValueError, match="names 'c', which is not clustered"):
        fit(BASE.assign(c="text"), recipe={"c": "category"})
    with pytest.raises(ValueError, match="metric is euclidean"):
        fit(BASE, init=fit(BASE), metric="cosine")


def test_a_lone_row_with_too_many_gaps_gets_no_cluster():
    assert fit(BASE).predict(pd.DataFrame({"a": [np.nan], "b": [1.0]})).tolist() == [-1]


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"columns": ["blue", "red"]}, {"exclude": ["red"]}]
)
def test_a_picture_of_three_colours_comes_back_whole(options):
    pixels = np.resize(np.uint8([[200, 10, 10], [10, 200, 30], [20, 20, 180]]), (6, 5, 3))
    Image.fromarray(pixels).save("in.bmp")
    fit("in.bmp", **options).write("out.png")
    assert np.array_equal(Image.open("out.png"), pixels)


def test_pixels_of_no_known_range_are_refused():
    Image.fromarray(RANDOM.random((6, 5), np.float32)).save("in.tiff")
    with pytest.raises(ValueError, match="32 bits"):
        fit("in.tiff")


def test_formulas_without_values_are_refused():
    book = openpyxl.Workbook()
    for row in [["a", "b", "twice"], *([a, b, "=A2*2"] for a, b in BASE.to_numpy())]:
        book.active.append(row)
    book.save("in.xlsx")
    with pytest.raises(ValueError, match="C2 has never been calculated"):
        fit("in.xlsx")
