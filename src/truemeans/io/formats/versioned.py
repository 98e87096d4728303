"""Delta Lake, Iceberg and Hudi tables. Their files keep deleted rows, and only a log says which."""

import functools
import importlib.util
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import polars as pl

Scans = Callable[[], Iterator["pl.LazyFrame"]]


def _delta(folder: Path) -> Scans:
    import deltalake
    import polars as pl

    return functools.partial(iter, [pl.scan_delta(deltalake.DeltaTable(str(folder)))])


def _iceberg(folder: Path) -> Scans:
    """Its catalogue is not at hand, so the version is the hinted one, or else the highest."""
    import polars as pl
    from pyiceberg.table import StaticTable

    versions: dict[int, list[Path]] = {}
    for file in folder.glob("metadata/*.metadata.json"):
        if number := re.match(r"v?(\d+)[-.]", file.name):
            versions.setdefault(int(number[1]), []).append(file)
    hint = folder / "metadata/version-hint.text"
    hinted = hint.read_text().strip() if hint.exists() else ""
    if hinted and not hinted.isdecimal():  # It names the file.
        current = [hint.with_name(f"{hinted.removesuffix('.metadata.json')}.metadata.json")]
    else:
        current = versions.get(int(hinted) if hinted else max(versions, default=0), [])
    if len(current) != 1:
        raise ValueError("only its catalogue knows the current version; pass a frame from that")
    return functools.partial(iter, [pl.scan_iceberg(StaticTable.from_metadata(str(current[0])))])


def _hudi(folder: Path) -> Scans:
    import hudi
    import polars as pl

    table = hudi.HudiTable(str(folder))
    reader = table.create_file_group_reader_with_options()
    slices = sorted(table.get_file_slices(), key=lambda each: (each.partition_path, each.file_id))
    return lambda: (
        pl.DataFrame(reader.read_file_slice(each)).lazy().select(pl.exclude("^_hoodie_.*$"))
        for each in slices
    )


class Format(NamedTuple):
    name: str
    mark: str  # A pattern that only its folders match.
    library: str
    opener: Callable[[Path], Scans]


FORMATS = (
    Format("a Delta Lake", "_delta_log", "deltalake", _delta),
    Format("an Iceberg", "metadata/*.metadata.json", "pyiceberg", _iceberg),
    Format("a Hudi", ".hoodie", "hudi", _hudi),
)


def format_of(folder: Path) -> Format | None:
    return next((each for each in FORMATS if any(folder.glob(each.mark))), None)


class Snapshot:
    """A table as it was when it was first read, whatever is written to it afterwards."""

    def __init__(self, folder: Path, form: Format) -> None:
        if not importlib.util.find_spec(form.library):
            raise ValueError(
                f"{folder} is {form.name} table, whose files may hold deleted rows: run"
                f" pip install {form.library} to read it"
            )
        self.folder, self.form = folder, form

    def __str__(self) -> str:
        return str(self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.folder, self.form)

    @functools.cached_property
    def _scans(self) -> Scans:
        return self.form.opener(self.folder.resolve())

    def scans(self) -> Iterator["pl.LazyFrame"]:
        """Of its parts, in order."""
        try:
            yield from self._scans()
        except Exception as error:  # Each library has errors of its own, with no common base.
            cause = f"{self.folder} is {self.form.name} table that cannot be read ({error})"
            raise ValueError(cause) from None
