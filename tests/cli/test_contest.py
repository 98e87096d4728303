import io
import subprocess
import sys

import pytest

from truemeans.cli import main

PROBLEM = "5\n-1 1\n-1 2\n-2 1\n1 0\n2 0\n2\n-2 2\n3 0\n"
ANSWER = "-1.3333333333333333 1.3333333333333333\n1.5 0.0\n"


@pytest.fixture
def contest(monkeypatch, capsys):
    def run(text, *arguments):
        content = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return main(["contest", *map(str, arguments)]), *capsys.readouterr()

    return run


def test_as_a_process(tmp_path):
    (tmp_path / "problem").write_text(PROBLEM)
    command = [sys.executable, "-m", "truemeans", "contest", tmp_path / "problem"]
    assert subprocess.check_output(command, text=True) == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        PROBLEM,
        "\ufeff" + PROBLEM.replace("\n", "\r\n"),
        "\n" + PROBLEM.replace("\n", " \n\n").replace(" ", "\t ").rstrip(),
        PROBLEM.replace("3 0", "+3e0 .0"),
    ],
)
def test_files_as_people_save_them(contest, text):
    assert contest(text) == (0, ANSWER, "")


def test_other_dimensions(contest):
    assert contest("3\n1\n2\n900\n2\n0\n99\n")[1] == "1.5\n900.0\n"
    assert contest("2\n1 2 3\n3 2 1\n1\n0 0 0\n")[1] == "2.0 2.0 2.0\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the input is empty"),
        ("6" + PROBLEM[1:], "line 7: expected 2 coordinate(s) for one of the 6 points that line 1"),
        (
            "4" + PROBLEM[1:],
            "line 6: expected the number of centres (1 or more) after the 4 points",
        ),
        ("0" + PROBLEM[1:], "line 1: expected the number of points"),
        ("9" * 17 + "\n1 1\n", "line 1: expected at most 100,000,000 points"),
        ("99999999\n1 1\n", "line 1 announces 99999999 points"),
        ("1\n1 1\n", "line 2: the input ends"),
        (PROBLEM + "4 4\n", "line 10: expected the end after the 2 centres"),
        (PROBLEM[:-4], "line 7 announces 2 centres, but the input ends after 1"),
        (
            PROBLEM.replace("-1 2", "\n-1 2,5"),
            "line 4: expected a number such as -1.5, but found '2,5'",
        ),
        (PROBLEM.replace("-1 2", "nan 2"), "line 3: expected a number"),
        (PROBLEM.replace("-1 2", "1e999 2"), "line 3: expected a magnitude"),
        (PROBLEM.replace("3 0", "3 0 1"), "line 9: expected 2 coordinate(s)"),
        (PROBLEM.encode("utf-16"), "line 1: this is not UTF-8"),
    ],
)
def test_errors_name_the_line(contest, text, message):
    status, printed, error = contest(text)
    assert (status, printed, error.count("\n")) == (1, "", 1)
    assert message in error


def test_a_missing_file(contest, tmp_path):
    status, _, error = contest("", tmp_path / "absent")
    assert (status, "absent" in error) == (1, True)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("1.5 0\n-1.5 1.3\n", "answer score: 0.858824\npoints: 100\n"),
        ("1.5 0\n-1.8 1.3\n", "answer score: 0.816912\npoints: 0\n"),
    ],
)
def test_judging(contest, tmp_path, answer, verdict):
    (tmp_path / "answer").write_text(answer)
    assert (
        contest(PROBLEM, "--judge", tmp_path / "answer")[1]
        == "reference score: 0.865196\n" + verdict
    )


@pytest.mark.parametrize(
    ("answer", "message"), [("1 1\n", "after 1 of its 2"), ("1 1\n" * 3, "line 3")]
)
def test_an_answer_with_the_wrong_count(contest, tmp_path, answer, message):
    (tmp_path / "answer").write_text(answer)
    assert message in contest(PROBLEM, "--judge", tmp_path / "answer")[2]
