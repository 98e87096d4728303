"""Estimators that a release pickled still open, whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import reference

import truemeans

KEPT = sorted(Path(__file__).with_name("pickles").iterdir())
X = (np.arange(120.0).reshape(60, 2) ** 2 % 97).astype(np.float32)  # What they were fitted to.
# The files name the version of scikit-learn that wrote them.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def test_each_estimator_is_kept():
    assert {path.stem.partition("-")[2] for path in KEPT} == {
        name for name in truemeans.__all__ if name.endswith("KMeans")
    }


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_it_predicts_as_it_did(path):
    model = pickle.loads(path.read_bytes())
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    squares = reference.distances(X, model.cluster_centers_.astype(float))
    np.testing.assert_allclose(model.transform(X) ** 2, squares, rtol=1e-5)
    assert squares[np.arange(len(X)), model.labels_].sum() == pytest.approx(model.inertia_)
    assert len(set(model.fit(X).labels_)) == 4


def test_a_stream_goes_on_from_where_it_was():
    model = pickle.loads(KEPT[0].with_name("0.3.0-MiniBatchKMeans.pickle").read_bytes())
    steps, mass = model.n_steps_, model._stream.mass.sum()
    model.partial_fit(X)
    assert (model.n_steps_, model._stream.mass.sum()) == (steps + 1, mass + len(X))


def test_the_names_in_lazy_labels_from_a_dask_cluster():
    """Dask's own pickles change with its version, so this holds only our part of one."""
    truemeans.KMeans()  # A pickle names the estimator's class first.
    names = b"(ctruemeans.on_dask.lazy\n_call\nctruemeans.labelling\nassign\nt."
    call, assign = pickle.loads(names)
    assert call([lambda chunk: assign(chunk, centers=X[:2], threads=1)], X[:2]).tolist() == [0, 1]
