"""Refuses, before any work, outputs that could not be written or would spoil an input."""

import argparse
from pathlib import Path

from truemeans.core.choices import PICTURES
from truemeans.io.formats.outputs import check_apart

STANDARD_INPUT = 0
# The endings that each output's name may have; for a table, those that it may not.
SUFFIXES = {"plot": PICTURES, "steps": PICTURES, "report": (".html", ".htm")}
NOT_TABLES = (".npz", ".xls", ".ods", ".json", ".gz", ".zip", ".html", *PICTURES)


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
