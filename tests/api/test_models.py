"""Saved models."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from truemeans import Model, kmeans, load
from truemeans.io.formats import models

KEPT = Path(__file__).with_name("models")


@pytest.fixture
def saved(tmp_path):
    kmeans([[0.1, -0.0], [5e-324, 3], [9, 9]], init=[[0, 0], [9, 8]]).save(tmp_path / "m.model")
    return tmp_path / "m.model"


def rewrite(path, compression=zipfile.ZIP_STORED, **changes):
    with zipfile.ZipFile(path) as archive:
        header, centers = json.loads(archive.read("model.json")), archive.read("centers.f64")
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("model.json", json.dumps({**header, **changes}))
        archive.writestr("centers.f64", centers)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_same_bits_come_back(tmp_path, metric):
    X = blobs(np.random.default_rng(0), 300, 5)
    result = kmeans(X, init=X[:6], metric=metric)
    result.save(str(tmp_path / "model"))
    model = load(tmp_path / "model")
    assert model.centers.tobytes() == result.centers.tobytes()
    assert (model.inertia, model.score, model.n_iter) == (
        result.inertia,
        result.score,
        result.n_iter,
    )
    np.testing.assert_array_equal(model.predict(X), result.labels)
    model.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_a_file_of_each_version_is_kept():
    assert {path.stem for path in KEPT.iterdir()} == {
        f"v{i + 1}" for i in range(models.FORMAT.version)
    }


def test_version_1_opens_whole():
    model = load(KEPT / "v1.model")
    assert model.centers.tolist() == [[0.6, 0.8], [-1, 5e-324]]
    assert (model.metric, model.columns, model.missing) == ("cosine", ("größe", "b"), ("-200",))
    assert model.decimal == ","
    assert (model.shift.tolist(), model.scale.tolist()) == ([10, 0.1], [2, 1 / 3])
    assert (model.sizes.tolist(), model.inertia, model.score) == ([3, 4], 0.1, 0.75)
    assert (model.n_iter, model.stopped_by) == (7, "tol")


def test_version_2_opens_whole():
    model = load(KEPT / "v2.model")
    frame = pd.DataFrame({"spend": [12, 900, None], "plan": ["a", "b", "b"], "age": [20, 61, 60]})
    assert model.predict(frame).tolist() == [0, 1, 1]
    assert model.centers_in_units.round().tolist() == [[20, 0, 22], [1000, 1, 60]]
    assert (model.columns, model.sizes.tolist()) == (("spend", "plan", "age"), [3, 2])


def test_a_model_applies_its_scaling_and_matches_columns_by_name():
    model = load(KEPT / "v1.model")
    frame = pd.DataFrame({"b": [1.0, 0.1], "text": ["x", "y"], "größe": [11, 9]})
    assert model.predict(frame).tolist() == model.predict([[11, 1], [9, 0.1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(frame[["größe"]])


def test_damage_anywhere_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), load(saved)
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            try:
                outcome = load(saved)
            except ValueError as error:
                outcome = str(error)
            if isinstance(outcome, str):
                assert "is not a truemeans model, or is damaged" in outcome
            else:
                assert repr(outcome) == repr(expected)
                assert outcome.centers.tobytes() == expected.centers.tobytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": models.FORMAT.version + 1}, "upgrade truemeans"),
        ({"shape": [10**9, 10**9]}, "damaged"),
        ({"metric": "manhattan"}, "its metric is not valid"),
        ({"columns": ["a", "b", "c"]}, "its columns is not valid"),
        ({"recipe": [{"name": "a"}]}, "its recipe does not fit its centres"),
        ({"recipe": [{"name": "a", "scale": 0}, {"name": "b"}]}, "its recipe is not valid"),
        ({"shift": [0.0, 0.0], "scale": [1.0, 0.0]}, "its scale is not valid"),
        ({"shift": [0.0, 0.0]}, "only one of shift and scale"),
        ({"compression": zipfile.ZIP_DEFLATED}, "is compressed"),
    ],
)
def test_a_wrong_header_is_named(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(ValueError, match=message):
        load(saved)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        Model(centers=np.eye(2)).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_saving_over_a_private_file_keeps_it_private(saved):
    saved.chmod(0o600)
    Model(centers=np.eye(2)).save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_named_by_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/m\.model"):
        Model(centers=np.eye(2)).save(tmp_path / "absent/m.model")


def test_a_fit_to_a_frame_remembers_its_columns(tmp_path):
    frame = pd.DataFrame(blobs(np.random.default_rng(0), 200, 3), columns=list("abc"))
    result = kmeans(frame, 4)
    result.save(tmp_path / "model")
    for same in (frame[list("cab")], frame.rename(columns=str.upper), frame.to_numpy()):
        np.testing.assert_array_equal(load(tmp_path / "model").predict(same), result.labels)
    with pytest.raises(ValueError, match="X has no column 'a'"):
        result.predict(frame.add_prefix("other "))


def test_a_model_that_was_built_by_hand_applies_its_shift_and_scale():
    model = Model(centers=np.eye(2), shift=np.array([100, 0]), scale=np.array([10, 1]))
    assert model.predict([[110, 0], [100, 1]]).tolist() == [0, 1]
