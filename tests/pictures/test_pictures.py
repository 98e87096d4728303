"""The plots, from Python."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import blobs
from matplotlib.text import Text

from truemeans import KMeans, fit_table, kmeans, plot_clusters, plot_steps


def dots(axes):
    return np.asarray(axes.collections[0].get_offsets())


def test_two_columns_are_drawn_as_they_are():
    frame = pd.DataFrame(blobs(np.random.default_rng(0), 200, 2), columns=["a $x$", "b"])
    (axes,) = plot_clusters(frame, kmeans(frame, 3)).axes
    assert sorted(dots(axes).tolist()) == sorted(frame.to_numpy().tolist())
    assert (axes.get_xlabel(), axes.xaxis.label.get_parse_math()) == ("a $x$", False)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_more_columns_are_drawn_on_their_principal_components(form):
    X = blobs(np.random.default_rng(0), 300, 30)
    (axes,) = plot_clusters(form(X), kmeans(X, 3)).axes
    expected = np.linalg.eigvalsh(np.cov(X.T, bias=True))[:-3:-1]
    np.testing.assert_allclose(dots(axes).var(axis=0), expected, rtol=1e-6)


def test_a_sample_keeps_the_smallest_cluster():
    X = np.r_[np.random.default_rng(0).normal(size=(300_000, 1)), [[900.0]]]
    drawn = dots(plot_clusters(X, kmeans(X, init=[[0], [900]])).axes[0])
    assert (len(drawn) < 40_000, drawn[:, 0].max()) == (True, 900)


@pytest.mark.parametrize(("count", "panels"), [(1, 1), (5, 5), (90, 36)])
def test_a_panel_for_each_step(count, panels):
    X = blobs(np.random.default_rng(0), 100, 3)
    titles = [
        axes.get_title("left") for axes in plot_steps(X, [X[i : i + 2] for i in range(count)]).axes
    ]
    assert (len(titles), titles[0]) == (panels, "start")
    assert count == 1 or titles[-1] == f"iteration {count - 1}"


def test_the_same_picture_gives_the_same_file(tmp_path):
    X = np.ones((5, 3))
    for name in "ab":
        plot_clusters(X, kmeans(X, 1), tmp_path / f"{name}.svg")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    with pytest.raises(ValueError, match=r"must end in \.png or \.svg"):
        plot_clusters(X, kmeans(X, 1), tmp_path / "a.doc")


def test_a_notebook_shows_a_picture_of_an_estimator_and_a_table_of_a_result():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["<b>", "y"])
    figure = plot_clusters(frame, KMeans(3).fit(frame), columns=frame.columns)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_xlabel() == "<b>"
    assert "&lt;b&gt;" in kmeans(frame, 3)._repr_html_()


def test_the_numbers_of_close_clusters_do_not_overprint():
    X = np.r_[np.random.default_rng(0).normal(size=(200, 2)), [[500, 500]]]
    figure = plot_clusters(X, kmeans(X, 9))
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 9


def test_places_are_drawn_as_on_a_map():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"lat": 60 + random.random(50), "lon": random.choice([179.5, -179.5], 50)})
    axes = fit_table(frame, 2).plot().axes[0]
    assert (axes.get_xlabel(), axes.get_aspect()) == ("lon", pytest.approx(2, abs=0.1))
    assert np.ptp(axes.get_xlim()) < 10
