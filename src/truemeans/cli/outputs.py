"""A command's outputs: refused before any work if they cannot be written, and written together."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from truemeans.core import paging
from truemeans.core.choices import PICTURES
from truemeans.fit.options import memory
from truemeans.io.formats.files import together
from truemeans.io.formats.outputs import check_apart

if TYPE_CHECKING:
    from truemeans.tables.result import TableResult

STANDARD_INPUT = 0
# The endings that each output's name may have; for a table, those that it may not.
SUFFIXES = {"plot": PICTURES, "steps": PICTURES, "report": (".html", ".htm")}
NOT_TABLES = (".npz", ".xls", ".ods", ".json", ".gz", ".zip", ".html", ".svg")


def check_outputs(options: argparse.Namespace, inputs: list[str], outputs: list[str]) -> None:
    """Refuse before any work. `inputs` are paths, and `outputs` the names of options."""
    if inputs.count("-") > 1:
        raise ValueError("only one file can come from standard input")
    sources = [STANDARD_INPUT if path == "-" else path for path in inputs]
    taken: dict[Path, str] = {}
    for name in outputs:
        given = getattr(options, name)
        if given is None or (name, given) == ("output", "-"):
            continue
        path, suffix = Path(given), Path(given).suffix.lower()
        if suffix not in SUFFIXES.get(name, [suffix]):
            raise ValueError(
                f"--{name} {given}: the name must end in {' or '.join(SUFFIXES[name])}"
            )
        if name == "output" and suffix in NOT_TABLES:
            raise ValueError(f"-o {given}: rows can be written as .csv, .tsv, .xlsx or .parquet")
        check_apart(given, f"--{name}", *sources)
        if taken.setdefault(path.resolve(), name) != name:
            raise ValueError(f"--{name} and --{taken[path.resolve()]} both name {given}")


def write_outputs(options: argparse.Namespace, result: "TableResult") -> None:
    writers = {
        "model": result.save,
        "plot": result.plot,
        "steps": result.plot_steps,
        "report": result.report,
        "output": result.write,  # Last, as what goes to a pipe cannot be taken back.
    }
    with together(), paging.kept_within(memory(vars(options).get("memory"))):
        for name, write in writers.items():
            if path := vars(options).get(name):
                write(path)
