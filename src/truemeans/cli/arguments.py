"""The arguments that several commands share. This is read for `--help`, so it imports little."""

import argparse
import sys
from typing import Any

from truemeans.core.choices import EFFORTS, METRICS

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def at_least(least: int) -> Any:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def one_or_several(parse: Any) -> Any:
    def numbers(text: str) -> Any:
        values = [parse(each.strip()) for each in text.split(",")]
        return values if len(values) > 1 else values[0]

    return numbers


def _separator(text: str) -> str:
    separator = SEPARATORS.get(text, text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError("give one ASCII character, 'tab' or 'space'")
    return separator


def _decimal(text: str) -> str:
    if text not in DECIMALS:
        raise argparse.ArgumentTypeError("give 'point' or 'comma'")
    return DECIMALS[text]


def add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="CSV, TSV, text, xlsx, Parquet, .npy, a folder of those two, or a photograph;"
        " by default, standard input",
    )
    add = parser.add_argument_group("reading (each is worked out if left out)").add_argument
    add(
        "--missing",
        action="append",
        default=[],
        metavar="VALUE",
        help="also means a missing value, as blanks and NA do; may be repeated",
    )
    add("--separator", type=_separator, help="one character, 'tab', or 'space' for any white space")
    add("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--skip", type=at_least(0), default=0, metavar="N", help="ignore the first N lines")
    add("--memory", metavar="SIZE", help="such as 2GB; what does not fit goes to scratch files")
    add("--sheet", metavar="NAME", help="the worksheet to read")
    add("--encoding", help="of text that is not UTF-8, such as cp1252 or utf-16")


def add_clustering(parser: argparse.ArgumentParser) -> Any:
    """Gives the function that adds to the same group."""
    add = parser.add_argument_group("clustering").add_argument
    add(
        "--columns",
        action="append",
        metavar="A,B,...",
        help="names, or numbers from 1; by default, all measurements. Categories and dates may"
        " be named",
    )
    add("--exclude", action="append", default=[], metavar="A,B,...", help="columns to leave out")
    add(
        "--recipe",
        action="append",
        default=[],
        metavar="[COLUMN:]STEPS",
        help="switch steps on or off, as in income:no-log; they are fill, codes, log, clip,"
        " scale, sphere and category",
    )
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="give all columns the same spread; by default, if named columns are of different"
        " kinds",
    )
    add("--metric", choices=METRICS, default="euclidean")
    add(
        "--effort",
        choices=EFFORTS,
        default="balanced",
        help="how hard to search",
    )
    add("--seed", type=at_least(0), default=0, help="0 by default")
    add("--threads", type=at_least(1), metavar="N", help="by default, all cores")
    return add


def add_outputs(parser: argparse.ArgumentParser, writes_rows: bool) -> Any:
    add = parser.add_argument_group("output").add_argument
    if writes_rows:
        add(
            "-o",
            "--output",
            metavar="FILE",
            help="the rows with their cluster and distance, as .csv, .tsv, .xlsx or .parquet;"
            " the labels alone as .npy; - for standard output",
        )
    add("--json", action="store_true", help="print JSON instead of the summary")
    return add


def table_options(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `fit_table` that say how to read a table, and which columns to use."""
    from truemeans.cli import process
    from truemeans.tables.reading.table import Reading

    if options.file == "-" and sys.stdin.isatty():
        raise ValueError("name a FILE, or pipe one in")
    process.let_ctrl_c_end_a_read()
    passed = {name: getattr(options, name) for name in (*Reading._fields, "missing", "memory")}
    passed["columns"] = options.columns and _names(options.columns, "--columns")
    if "recipe" in options:
        passed["exclude"], passed["recipe"] = _names(options.exclude, "--exclude"), {}
        for column, _, steps in (text.rpartition(":") for text in options.recipe):
            passed["recipe"][column or "*"] = f"{passed['recipe'].get(column or '*', '')} {steps}"
    return passed


def _names(given: list[str], option: str) -> list[str]:
    """Each is a list of names, unless the table turns out to have a column of just that name."""
    from truemeans.tables.preparing.request import Listed

    names = [Listed(text) for text in given]
    if given and not any(each.parts() for each in names):
        raise ValueError(f"{option} names no column")
    return list(names)
