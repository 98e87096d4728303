"""Every example in the README and the manual runs as it is written, and every link leads on."""

import doctest
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from helpers import run_python

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PROSE = {"benchmarks.md", "contract.md", "how-it-works.md"}
NEEDS_A_GPU = {"gpu.md"}  # The GPU's tests run it.


def run_shell(command):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    settings = {"env": {**os.environ, "PATH": path}, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-ec", command], check=False, **settings)
    assert done.returncode == 0, command + done.stderr
    return done.stdout


def run_page(name):
    """The Python blocks in order, as one script, and then the commands. Gives how many ran."""
    text = PAGES[name].read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    script = [code for kind, code in blocks if kind == "python" and not code.startswith(">>>")]
    if script:
        run_python("".join(script))
    failed, tried = doctest.testfile(str(PAGES[name]), module_relative=False)
    assert not failed
    # tasks.py and pip set up the environment that this runs in.
    commands = [
        line
        for kind, code in blocks
        for line in code.splitlines()
        if kind == "sh" and not line.startswith(("python3 tasks.py", "pip "))
    ]
    for command in commands:
        run_shell(command)
    sessions = "".join(code for kind, code in blocks if kind == "console")
    for command, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE):
        assert run_shell(command) == printed
    return len(script) + tried + len(commands)


@pytest.mark.parametrize("name", [name for name in PAGES if name not in NEEDS_A_GPU])
def test_the_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert bool(run_page(name)) != (name in PROSE)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs
