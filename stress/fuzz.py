"""Fuzzes our parsers with atheris: `python -m stress.fuzz TARGET [libFuzzer flags]`.

A run goes on past a fault. Each distinct one is printed, and its shortest input is kept in
FUZZ_FOLDER, by default a temporary one. Name that file in place of the flags to run it again.
"""

import argparse
import contextlib
import io
import os
import random
import re
import sys
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np

ROOT = Path(__file__).parents[1]
FOLDER = Path(os.environ.get("FUZZ_FOLDER", Path(tempfile.gettempdir(), "truemeans-fuzz")))
INPUT = FOLDER / f"input-{os.getpid()}"
# Numba cannot compile instrumented code, so the parsers are named one by one.
PARSERS = """
    tables.reading tables.preparing tables.writing io.formats.contest io.formats.archive
    io.formats.models fit.checkpoints fit.options olympiad cli.arguments
""".split()  # noqa: SIM905

with atheris.instrument_imports(include=[f"truemeans.{name}" for name in PARSERS]):
    from truemeans import kmeans, load, olympiad
    from truemeans.cli import arguments
    from truemeans.fit import options
    from truemeans.fit.checkpoints import FORMAT
    from truemeans.io.formats import contest, models
    from truemeans.tables.preparing.features import features_of
    from truemeans.tables.preparing.learning import learn
    from truemeans.tables.preparing.request import Listed, Overrides, Request
    from truemeans.tables.reading import records, text
    from truemeans.tables.reading.opening import table_from
    from truemeans.tables.reading.table import Reading
    from truemeans.tables.writing import rows as writing

PACKAGE = str(Path(options.__file__).parent)
ODD_WORDS = b"""
    0 -1 2.5 1e99 1e999 1e-320 NaN Infinity null true [] {} [[1]] "" "x" " 1,5 1.234,5 $1 5% NA
    Total year 2024-01-02 007 99999999999999999999999 \xc2\xb2 \xd9\xa3 \xc4\xb0 \xef\xbb\xbf \x00
""".split()
READINGS = [Reading(), Reading(header=True), Reading(header=False), Reading(skip=1), Reading(" ")]
REQUESTS = [
    Request(),
    Request(["1", "2"]),
    Request(weights="2"),
    Request(missing=["0"], decimal=","),
]


@contextlib.contextmanager
def refusing():
    """The command line prints any ValueError as it stands, but only ours are written for users."""
    try:
        yield
    except (ValueError, argparse.ArgumentTypeError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if not (last.filename.startswith(PACKAGE) and last.line.startswith("raise")):
            raise


def tables(data):
    """The first byte picks the options."""
    choice = sum(data[:1])
    INPUT.write_bytes(data[1:])
    with refusing():
        table = table_from(INPUT, READINGS[choice % len(READINGS)])
        found = features_of(table, REQUESTS[choice % len(REQUESTS)])
        recipe = learn(found, Overrides(None, table.names), None, True)
        assert np.isfinite(recipe.apply(found.X.copy())).all()
        assert len(found.X) == found.is_used.sum()
        zeros = np.zeros(len(found.X))
        writing.write(io.BytesIO(), ".csv", found, zeros.astype(np.int32), zeros)


def splitting(data):
    """Polars only sees files beyond 64 kB, so its blocks are tried directly."""
    separator, width = ",;\t| "[sum(data[:1]) % 5], sum(data[:1]) % 3 + 1
    block, dialect = data[1:], text._Dialect(separator, separator == text.WHITE_SPACE)
    if quick := text._split_quickly(block, text._Lines(io.BytesIO()), dialect, width):
        slow = records.piece_from(text._Lines(io.BytesIO()).records(block, dialect), width, [])
        assert quick.lines.tolist() == slow.lines.tolist()
        assert quick.cells.fill_null("").rows() == slow.cells.rows()


def problems(data):
    """The file that is handed in must solve whatever the command line takes."""
    given, problem = data.decode(errors="replace"), None
    with refusing():
        problem = contest.read_problem(given)
    if problem is not None:
        answer = contest.read_answer(olympiad.solve_problem_d(given), problem)
        assert answer.shape == problem.centers.shape


def pack(data, kind):
    """The members are mutated, and not the archive, lest its checksums refuse every input."""
    header, _, centers = data.partition(b"\xff\xff")
    with zipfile.ZipFile(INPUT, "w") as archive:
        archive.writestr(f"{kind}.json", header)
        archive.writestr("centers.f64", centers)


def unpacked(pattern, kind):
    for path in sorted(ROOT.glob(pattern)):
        with zipfile.ZipFile(path) as archive:
            yield archive.read(f"{kind}.json") + b"\xff\xff" + archive.read("centers.f64")


def saved_models(data):
    pack(data, models.FORMAT.kind)
    with refusing():
        model = load(INPUT)
        model.save(INPUT)
        assert np.array_equal(load(INPUT).centers, model.centers)
        assert 0 <= model.predict(np.ones_like(model.centers)).max() < len(model.centers)


def checkpoints(data):
    pack(data, FORMAT.kind)
    rows = np.arange(40.0)[:, None] ** 2  # Those that the kept checkpoints belong to.
    with refusing():
        result = kmeans(rows, init=rows[:3], checkpoint=INPUT, threads=1)
        assert result.centers.shape == (3, 1)
        assert result.n_iter >= 0


def texts(data):
    given = data.decode(errors="surrogateescape")  # As in sys.argv.
    with refusing():
        assert options.memory(given) >= 0
    with refusing():
        assert arguments.at_least(1)(given) >= 1
    with refusing():
        assert all(Listed(given).parts())


PENGUINS = b"".join((ROOT / "examples/penguins.csv").read_bytes().splitlines(True)[:12])
TABLES = [
    PENGUINS,
    b"Sales\n\nid;price;share\n1;1.234,5 kr;5%\n2;7,25 kr;NA\n3;9 kr;7%\nTotal;1.250,75 kr;12%\n",
    b'# x y\r\n1 2\r\n3e4\t-5\r\n"6" 7\r\n',
    b'a,"b\nc",year\n"1,000",2,2020\n"x""y",4,2021\n5,6,2022\n',
]
BLOCKS = [b"\x051,2,3\n4,,6\n", b'\x01"a;""b";2\r\n3;\r\n', b'\x041 2\n"3 4" 5\n', b"\x001\n2\n"]
TARGETS = {
    "tables": (tables, [bytes([choice]) + each for each in TABLES for choice in range(5)]),
    "splitting": (splitting, BLOCKS),
    "contest": (problems, [b"5\n-1 1\n-1 2\n-2 1\n1 0\n2 0\n2\n-2 2\n3 0\n", b"1\n.5\n1\n1e3"]),
    "models": (saved_models, unpacked("tests/models/*.model", "model")),
    "checkpoints": (checkpoints, unpacked("tests/checkpoints/*.checkpoint", "checkpoint")),
    "texts": (texts, [b"2GB", b" 1.5 MiB", b"12", b'a,"b,c", 3']),
}


def mutate(data, most, seed):
    """Swapping a whole word keeps the syntax, which changing bytes seldom does."""
    chance, words = random.Random(seed), list(re.finditer(rb'"\w*"|[\w.+-]+', data))
    if not words or chance.random() < 0.5:
        return atheris.Mutate(data, most)
    word = chance.choice(words)
    return (data[: word.start()] + chance.choice(ODD_WORDS) + data[word.end() :])[:most]


def collecting(name, target):
    shortest = {}

    def run(data):
        try:
            target(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust is not an Exception.
            frames = traceback.extract_tb(error.__traceback__)
            ours = [each for each in frames if each.filename.startswith((PACKAGE, __file__))]
            place = f"{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
            path = FOLDER / f"fault-{name}-{type(error).__name__}-{place}"
            if path not in shortest:
                print(f"FAULT {path}\n{traceback.format_exc()}", file=sys.stderr)
            if len(data) < shortest.get(path, sys.maxsize):
                shortest[path] = path.write_bytes(data)
        finally:
            INPUT.unlink(missing_ok=True)

    return run


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: python -m stress.fuzz {'|'.join(TARGETS)} [libFuzzer flags]")
    name, flags = sys.argv[1], sys.argv[2:]
    target, seeds = TARGETS[name]
    (corpus := FOLDER / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    if all(flag.startswith("-") for flag in flags):
        flags.append(str(corpus))
    warnings.simplefilter("ignore")
    atheris.Setup([sys.argv[0], *flags], collecting(name, target), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
