"""A full disk, a closed stream or a signal loses no file and leaves none behind."""

import contextlib
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and ulimit")
PENGUINS = Path(__file__).parents[2] / "examples/penguins.csv"
COMMAND = [sys.executable, "-m", "truemeans"]
FIT = f"fit '{PENGUINS}' -k 3"
OUTPUTS = ["-o out.csv", "-o out.npy", "-o out.xlsx", "-o out.parquet", "--report out.html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def shell(words, first=":"):
    line = f"{first}; '{sys.executable}' -m truemeans {words}"
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=False)


def files():
    return {path.name: path.is_file() and path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_disk_that_fills_keeps_the_old_file(output):
    Path(name := output.split()[1]).write_text("old")
    done = shell(f"{FIT} {output}", "ulimit -f 1")
    assert (done.returncode, done.stderr.count("\n"), files()) == (1, 1, {name: "old"})
    assert "File too large" in done.stderr


@pytest.mark.parametrize("output", [*OUTPUTS, "--model out"])
def test_a_full_disk_is_named(output):
    Path(name := output.split()[1]).symlink_to("/dev/full")
    assert shell(f"{FIT} {output}").stderr == f"truemeans: error: {name}: No space left on device\n"
    assert list(files()) == [name]


def test_a_labels_file_that_does_not_fit():
    Path("out.npy").write_text("old")
    script = """
        import resource, truemeans
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))
        try:
            truemeans.assign(range(300), [0, 9], labels_file="out.npy")
        except OSError as error:
            print(error.filename)
    """
    assert (run_python(script), files()) == ("out.npy\n", {"out.npy": "old"})


@pytest.mark.parametrize("words", [f"{FIT} >&-", "contest <&-", "--help >/dev/full"])
def test_a_stream_that_cannot_be_used(words):
    done = shell(words)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Error" not in done.stderr


def test_the_summary_never_joins_the_rows():
    assert len(shell(f"{FIT} -o - 2>&-").stdout.splitlines()) == 345


def signalled(words, is_ready, number, **streams):
    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    options = {"stderr": subprocess.PIPE, "preexec_fn": hear_ctrl_c, **streams}
    with subprocess.Popen([*COMMAND, *words.split()], **options) as process:
        while process.poll() is None and not is_ready(process):
            time.sleep(0.005)
        process.send_signal(number)
        try:
            return process.wait(60), process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_output(number):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(30_000, 5)))
    Path("out.xlsx").write_text("old")
    words = "fit rows.npy -k 2 --init random -o out.xlsx"
    assert signalled(words, lambda _: any(Path().glob(".truemeans*/*")), number) == (
        128 + number,
        b"",
    )
    Path("rows.npy").unlink()
    assert files() == {"out.xlsx": "old"}


def test_ctrl_c_while_a_pipe_is_silent():
    def is_waiting(process):
        with contextlib.suppress(FileNotFoundError):  # It has just closed a file.
            paths = [each.readlink() for each in Path(f"/proc/{process.pid}/fd").iterdir()]
            has_scratch = any(path.is_relative_to(Path.cwd()) for path in paths)
            return has_scratch and psutil.Process(process.pid).status() == "sleeping"

    assert signalled("fit -k 3", is_waiting, signal.SIGINT, stdin=subprocess.PIPE) == (130, b"")
