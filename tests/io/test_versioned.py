"""Tables whose files keep rows that have been deleted."""

import importlib.util
import json

import deltalake
import numpy as np
import polars as pl
import pytest
from helpers import blobs

from truemeans import assign, fit_table, kmeans

pytestmark = pytest.mark.filterwarnings(
    "ignore::polars.exceptions.PerformanceWarning", "ignore::ResourceWarning"
)
OLD = pl.from_numpy(blobs(np.random.default_rng(0), 100, 2), ["x", "y"])
LIVE = OLD.filter(pl.col("x") > pl.col("x").median())


def delta(folder):
    deltalake.write_deltalake(folder, OLD.to_arrow())
    deltalake.DeltaTable(folder).delete(f"x < {LIVE['x'].min() - 1e-9}")
    return folder


def iceberg(folder):
    from pyiceberg.catalog.sql import SqlCatalog

    folder.mkdir()
    with SqlCatalog("own", uri="sqlite://", warehouse=folder.as_uri()) as catalog:
        catalog.create_namespace("space")
        table = catalog.create_table("space.rows", OLD.to_arrow().schema)
        table.append(OLD.to_arrow())
        table.overwrite(LIVE.to_arrow())
    return folder / table.location().removeprefix(f"{folder.as_uri()}/")


def hudi(folder):
    """Its Python library cannot write, so this lays out two commits of one group of files."""
    (folder / ".hoodie").mkdir(parents=True)
    settings = {
        "name": "rows",
        "type": "COPY_ON_WRITE",
        "version": 6,
        "base.file.format": "PARQUET",
    }
    lines = [f"hoodie.table.{name}={value}" for name, value in settings.items()]
    lines += [
        "hoodie.timeline.layout.version=1",
        "hoodie.table.keygenerator.class=NonpartitionedKeyGenerator",
    ]
    (folder / ".hoodie/hoodie.properties").write_text("\n".join(lines))
    for time, rows in (("20240101000000000", OLD), ("20240102000000000", LIVE)):
        name = f"group-0_0-1-1_{time}.parquet"
        fields = ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
        marks = (pl.lit(time).alias(f"_hoodie_{each}") for each in fields)
        rows.select(*marks, pl.all()).write_parquet(folder / name)
        commit = {"partitionToWriteStats": {"": [{"fileId": "group-0", "path": name}]}}
        (folder / f".hoodie/{time}.commit").write_text(json.dumps(commit))
    return folder


@pytest.fixture(scope="module", params=[delta, iceberg, hudi])
def table(request, tmp_path_factory):
    folder = request.param(tmp_path_factory.mktemp("lake") / "table")
    assert sum(len(pl.read_parquet(each)) for each in folder.rglob("*.parquet")) == 150
    return folder, request.param.__name__.title()


def test_only_the_live_rows_are_clustered(table):
    expected = kmeans(LIVE, 3)
    np.testing.assert_array_equal(kmeans(table[0], 3).centers, expected.centers)
    np.testing.assert_array_equal(assign(table[0], expected.centers), expected.labels)
    assert len(kmeans(table[0], 2, columns="y").labels) == 50
    assert fit_table(table[0], 3).table.equals(fit_table(LIVE, 3).table)


def test_without_its_library_it_is_refused_by_name(table, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=f"is an? {table[1]} .* pip install"):
        kmeans(table[0], 2)


def test_a_folder_above_or_within_it_is_refused(table):
    (table[0] / "part").mkdir(exist_ok=True)
    for folder in (table[0].parent, table[0] / "part"):
        with pytest.raises(ValueError, match=f"is an? {table[1]} "):
            kmeans(folder, 2)


@pytest.mark.parametrize("mark", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/0"])
def test_a_damaged_log_is_named(tmp_path, mark):
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("not a log")
    OLD.write_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="table that cannot be read"):
        kmeans(tmp_path, 2)


def test_a_result_keeps_to_the_version_that_was_fitted(tmp_path):
    result = fit_table(delta(tmp_path / "table"), 3)
    deltalake.write_deltalake(tmp_path / "table", OLD[:50].to_arrow(), mode="overwrite")
    assert result.table.select("x", "y").equals(LIVE)


def test_two_iceberg_versions_of_one_number_are_ambiguous(tmp_path):
    newest = max((folder := iceberg(tmp_path / "lake")).glob("metadata/*.json"))
    newest.with_name(f"{newest.name[:6]}rival.metadata.json").write_bytes(newest.read_bytes())
    with pytest.raises(ValueError, match="only its catalogue knows"):
        kmeans(folder, 2)


def test_an_iceberg_hint_may_name_its_file(tmp_path):
    first_rows = sorted((folder := iceberg(tmp_path / "lake")).glob("metadata/*.json"))[1]
    first_rows.with_name("version-hint.text").write_text(first_rows.name.partition(".")[0])
    assert len(kmeans(folder, 2).labels) == len(OLD)
