"""The arguments that several commands share. This is read for `--help`, so it imports little."""

import argparse
import csv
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
        help="CSV, TSV, text, xlsx, Parquet, .npy or a folder of those two;"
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
        help="names, or numbers from 1; by default, all measurements",
    )
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="give all columns the same spread; by default, if named columns differ over tenfold",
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


def column_names(given: list[str] | None, known: list[str]) -> list[str] | None:
    """Each `--columns` is one name, or else a list of them."""
    if given is None:
        return None
    lists = (
        [text]
        if text in known
        else next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
        for text in given
    )
    if not (names := [name for listed in lists for name in listed if name]):
        raise ValueError("--columns names no column")
    return names
