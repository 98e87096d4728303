"""Each example runs, and shows what it says."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    def output_of(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out

    return output_of


def test_penguins(run):
    assert "123 Gentoo\n" in run("penguins.py")


def test_colours(run):
    assert "keep 98." in run("colours.py")
    with Image.open("sixteen-colours.png") as picture:
        assert len(picture.convert("RGB").getcolors()) == 16


def test_topics(run):
    assert any(line.count("NB") == 3 for line in run("topics.py").splitlines())


def test_anomalies(run):
    assert run("anomalies.py").count("(on its side)") == 5


def test_ivf_index(run):
    assert int(re.search(r"(\d+)%", run("ivf_index.py"))[1]) >= 90
