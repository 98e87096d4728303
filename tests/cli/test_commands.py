"""`truemeans fit`, `predict` and `choose-k`."""

import csv
import io
import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import polars as pl
import pytest
from helpers import blobs, run_python
from PIL import Image

import truemeans
from truemeans.cli import main

PENGUINS = Path(__file__).parents[2] / "examples/penguins.csv"
HOSTILE = ["=1+1", "<script>alert(1)</script>", "$\\frac{$", "\x1b[31mred", "<r>x</r>", "^.*$"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("penguins.csv").write_bytes(PENGUINS.read_bytes())


@pytest.fixture
def run(capsys):
    def output_of(command, status=0):
        assert main(command.split()) == status
        out, err = capsys.readouterr()
        if status:
            assert (out, err.count("\n")) == ("", 1)
            return err
        return json.loads(out) if "--json" in command else out

    return output_of


def rows_in(path, **dialect):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, **dialect))


def process(command, **options):
    words = [sys.executable, "-m", "truemeans", *command.split()]
    return subprocess.run(
        words, **{"capture_output": "stdout" not in options, **options}, check=False
    )


def test_penguins(run):
    said = run("fit penguins.csv -k 3")
    assert said == run("fit penguins.csv -k 3")
    for fact in ("342 of 344 rows and 4 columns", "year (dates)", "Standardised", "5076", "0.7227"):
        assert fact in said


def test_a_small_table_loads_no_library_that_it_does_not_need():
    script = """
        import sys
        from truemeans.cli import main
        main(["fit", "penguins.csv", "-k", "3", "-o", "out.csv", "--model", "model"])
        print({"sklearn", "matplotlib", "pandas"} & set(sys.modules))
    """
    assert run_python(script).endswith("set()\n")


def test_output_keeps_every_row_and_cell(run):
    found = run("fit penguins.csv -k 3 -o out.csv --json")
    given, written = rows_in("penguins.csv"), rows_in("out.csv")
    assert [row[:-2] for row in written] == given
    assert (written[0][-2:], written[4][-2:]) == (["cluster", "distance"], ["", ""])
    used = np.array([[*row[2:6], *row[-2:]] for row in written[1:] if row[-1]], float)
    assert np.bincount(used[:, 4].astype(int)).tolist() == found["sizes"]
    assert (used[:, 5] ** 2).sum() == pytest.approx(found["inertia"])
    np.testing.assert_allclose(used[used[:, 4] == 1, :4].mean(axis=0), found["centers"][1])
    again = run("fit out.csv -k 3 -o again.csv --json")
    assert (again["sizes"], rows_in("again.csv")[0][-2:]) == (
        found["sizes"],
        ["cluster_2", "distance_2"],
    )


def test_output_keeps_the_separator_and_the_decimal_mark(run):
    Path("in.csv").write_text('a;b\n0,5;"x;y"\n1,5;007\n9,0;\n')
    run("fit in.csv -k 2 --columns a -o out.csv")
    assert [[*row[:2], row[3]] for row in rows_in("out.csv", delimiter=";")[1:]] == [
        ["0,5", "x;y", "0,5"],
        ["1,5", "007", "0,5"],
        ["9,0", "", "0,0"],
    ]


@pytest.mark.parametrize("suffix", ["tsv", "xlsx", "parquet"])
def test_other_outputs_read_back_to_the_same_fit(run, suffix):
    first = run(f"fit penguins.csv -k 3 -o out.{suffix} --json")
    second = run(f"fit out.{suffix} -k 3 -o back.{suffix} --json")
    assert [second[key] for key in ("centers", "rows")] == [first["centers"], 344]
    assert run(f"fit back.{suffix} -k 3 --columns 3,4,5,6 --json")["centers"] == first["centers"]


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 3, "effort": "fast"},
        {"metric": "cosine"},
        {"min-size": 900, "max-size": 1100, "init": "random"},
        {
            "init": "k-means++",
            "max-iter": 2,
            "tol": 0.0,
            "empty": "keep",
            "threads": 1,
            "memory": "1MB",
        },
    ],
)
def test_the_librarys_options(run, options):
    X, weights = blobs(np.random.default_rng(0), 4000, 5), np.arange(4000) % 3
    np.savetxt("X.txt", np.column_stack([X, weights]))
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    found = run(f"fit X.txt -k 4 --weights 6 {flags} --json -o out.txt")
    named = {name.replace("-", "_"): value for name, value in options.items()}
    result = truemeans.kmeans(X, 4, weights=weights, **named)
    written, centers = np.loadtxt("out.txt"), np.array(found["centers"])
    np.testing.assert_array_equal(centers[written[:, 6].astype(int)], result.centers[result.labels])
    assert found["sizes"] == sorted(result.sizes, reverse=True)
    assert weights @ written[:, 7] ** 2 == pytest.approx(result.inertia)


def test_scaling_is_by_default_only_for_named_columns_and_a_search(run):
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1, 50]
    np.savetxt("plain.csv", X, delimiter=",")
    np.savetxt("named.csv", X, delimiter=",", header="a,b", comments="")
    np.save("X.npy", X)
    Path("start.csv").write_text("0,-9\n0,9\n")
    for command, expected in {
        "named.csv": True,
        "named.csv --no-standardize": False,
        "named.csv --init start.csv": False,
        "named.csv --init start.csv --standardize": True,
        "plain.csv": False,
        "X.npy": False,
        "X.npy --standardize": True,
    }.items():
        assert run(f"fit {command} -k 2 --json")["standardized"] == expected, command
    np.testing.assert_array_equal(np.load("X.npy"), X)


@pytest.mark.parametrize("start", ["-2 2\n3 0\n", "name,y,x\nA,2,-2\nB,0,3\n"])
def test_given_centres_are_plain_lloyd(run, start):
    Path("points.csv").write_text("id,x,y\n1,-1,1\n2,-1,2\n3,-2,1\n4,1,0\n5,2,0\n")
    Path("start.txt").write_text(start)
    assert run("fit points.csv --init start.txt --json")["centers"] == [[-4 / 3, 4 / 3], [1.5, 0]]


def test_predict_matches_columns_by_name_and_applies_the_scaling(run):
    run("fit penguins.csv -k 3 --model model -o fitted.csv --missing 3750")
    pl.read_csv("penguins.csv", infer_schema=False)[:, ::-1].rename(str.upper).write_csv("new.csv")
    printed = list(csv.reader(io.StringIO(run("predict model new.csv"))))
    assert [row[-3:] for row in printed] == [row[-3:] for row in rows_in("fitted.csv")]
    labels = run("predict model new.csv --json")["labels"]
    assert ["" if label is None else str(label) for label in labels] == [
        row[-3] for row in printed[1:]
    ]
    Path("one.csv").write_text("50,15,220,5000\n")
    assert run("predict model one.csv --json")["labels"] == [int(printed[200][-3])]
    Path("few.csv").write_text("bill_length_mm,sex\n40,male\n")
    assert "no column 'bill_depth_mm'" in run("predict model few.csv", 1)


def test_predict_with_a_model_from_python(run):
    truemeans.kmeans([[0, 0], [9, 9]], init=[[0, 0], [9, 9]]).save("model")
    Path("new.csv").write_text("name,u,v\na,8,7\nb,1,7\n")
    assert run("predict model new.csv --json")["labels"] == [1, 0]


def test_a_small_table_gets_the_librarys_bits():
    np.save("X.npy", X := np.random.default_rng(0).standard_t(2, (500, 2)))
    centers = json.loads(process("fit X.npy -k 30 --json").stdout)["centers"]
    assert sorted(centers) == sorted(truemeans.kmeans(X, 30).centers.tolist())


def test_the_penguins_have_two_levels(run):
    assert [each["k"] for each in run("choose-k penguins.csv --json")["candidates"]] == [2, 3]


def test_choose_k(run):
    np.save("X.npy", blobs(np.random.default_rng(0), 500, 4, count=5, spread=20))
    assert run("choose-k X.npy --plot curves.png").endswith("Suggested k: 5\n")
    assert run("choose-k X.npy --min-k 1 --max-k 3 --json")["ks"] == [1, 2, 3]
    with Image.open("curves.png") as picture:
        assert picture.width > picture.height > 300


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit penguins.csv", "pass -k"),
        ("fit absent.csv -k 2", "absent.csv: No such file"),
        ("fit . -k 2", "must hold .npy files or Parquet files"),
        ("fit penguins.csv -k 400", "only 342 rows"),
        ("fit penguins.csv -k 3 --max-size 100", "must average at least 114"),
        ("fit penguins.csv -k 3 -o ./penguins.csv", "would replace the input"),
        ("fit penguins.csv -k 3 --model link", "would replace the input"),
        ("fit penguins.csv -k 3 -o a --model a", "both name a"),
        ("fit penguins.csv -k 3 -o no/a.csv", "folder does not exist"),
        ("fit penguins.csv -k 3 -o a.csv --plot a.jpg", "must end in .png or .svg"),
        ("fit penguins.csv -k 3 --weights sex", "'sex' holds no numbers"),
        ("fit penguins.csv --init penguins.csv", "line 5 lacks a number"),
        ("predict penguins.csv link", "is not a truemeans model"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run, command, message):
    Path("link").symlink_to("penguins.csv")
    assert message in run(command, 1)
    assert sorted(path.name for path in Path().iterdir()) == ["link", "penguins.csv"]
    assert Path("penguins.csv").read_bytes() == PENGUINS.read_bytes()


def test_a_failed_write_leaves_the_old_output(run):
    Path("in.csv").write_text("a,b\n1,x\n2," + "y" * 40_000 + "\n7,z\n")
    Path("out.xlsx").write_text("old")
    assert "holds up to 32,767 characters" in run("fit in.csv -k 2 -o out.xlsx", 1)
    assert (Path("out.xlsx").read_text(), len(list(Path().iterdir()))) == ("old", 3)


def test_pipes():
    done = process("fit -k 3 -o -", input=PENGUINS.read_bytes())
    assert (len(done.stdout.splitlines()), b"Score" in done.stderr) == (345, True)
    with Path("penguins.csv").open() as file:
        assert b"would replace the input" in process("fit -k 3 -o penguins.csv", stdin=file).stderr
    reader, writer = os.pipe()
    os.close(reader)
    done = process("fit penguins.csv -k 3 -o -", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    done = process("fit penguins.csv -k three")
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(run):
    numbers = blobs(np.random.default_rng(0), 6, 6)
    frame = pl.DataFrame(numbers, HOSTILE).hstack([pl.Series("note", HOSTILE)])
    frame.write_parquet("in.parquet")
    said = run("fit in.parquet -k 2 -o out.xlsx --plot p.svg --steps s.svg --report r.html")
    assert "\x1b" not in said
    assert "\\x1b[31mred" in said
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for cell in [*sheet[1], *sheet["G"]]} == {"s"}
    assert [sheet["G2"].value, sheet["G6"].value] == ["=1+1", "<r>x</r>"]
    page = Page(Path("r.html").read_text())
    assert "script" not in page.tags
    assert "<script>alert(1)</script>" in page.text
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for picture in ("p.svg", "s.svg"):
        assert not any("script" in node.tag for node in ElementTree.parse(picture).iter())
    run("fit in.parquet -k 2 -o out.csv")
    assert rows_in("out.csv")[0][0] == rows_in("out.csv")[1][6] == "'=1+1"


def test_the_report_names_traits_and_rows(run):
    run("fit penguins.csv -k 3 --report r.html")
    text = Page(Path("r.html").read_text()).text
    assert "High body_mass_g: 5076 against 4202 overall" in text
    assert (text.count("typical"), text.count("unusual")) == (9, 9)


def test_contest_draws_its_steps(run):
    Path("in.txt").write_text("3\n0 0\n1 0\n9 9\n2\n0 0\n1 0\n")
    assert run("contest in.txt --steps steps.png") == "0.5 0.0\n9.0 9.0\n"
    with Image.open("steps.png") as picture:
        assert picture.size == (1170, 897)


def test_predict_repeats_the_columns_and_the_decimal_mark_of_the_fit(run):
    Path("plain.csv").write_text("1,10\n2,10\n8,1\n9,1\n")
    fitted = run("fit plain.csv -k 2 --columns 2,1 --model model -o -")
    assert run("predict model plain.csv") == fitted
    Path("towns.tsv").write_text("n\tage\n950\t41,5\n12.400\t43,1\n870\t39,2\n15.300\t44,0\n")
    Path("one.tsv").write_text("n\tage\n15.300\t44\n")
    last = run("fit towns.tsv -k 2 --model model -o -").split()[-2]
    assert run("predict model one.tsv --json")["labels"] == [int(last)]


def test_identifiers_stay_as_they_were_written(run):
    Path("in.csv").write_text("zip,phone,x\n02134,+4915112345678,1.5\n12345,12345678901235563,2\n")
    run("fit in.csv -k 1 -o out.parquet")
    assert pl.read_parquet("out.parquet").row(0)[:3] == ("02134", "+4915112345678", 1.5)
    run("fit in.csv -k 1 -o out.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[3]]
    assert cells[:3] == [12345, "12345678901235563", 2]


def test_centres_with_a_column_that_the_data_lacks_are_refused(run):
    Path("start.csv").write_text("bill_length_mm,bill_dept\n40,15\n50,18\n")
    assert "'bill_dept', which the data lacks" in run("fit penguins.csv --init start.csv", 1)


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_a_folder_within_a_budget_with_a_checkpoint(run, suffix):
    X = blobs(np.random.default_rng(0), 30_000, 10).astype(np.float32)
    Path("parts").mkdir()
    for number, part in enumerate(np.split(X, 12)):
        path = f"parts/{number}.{suffix}"
        np.save(path, part) if suffix == "npy" else pl.from_numpy(part).write_parquet(path)
    np.save("start.npy", X[:9])
    command = "fit parts --init start.npy --memory 1MB --checkpoint state --model model --json"
    expected = truemeans.kmeans(X, init=X[:9])
    assert run(f"{command} -o labels.npy")["centers"] == expected.centers.tolist()
    np.testing.assert_array_equal(np.load("labels.npy"), expected.labels)
    assert "other settings (max_iter)" in run(f"{command} --max-iter 9", 1)
    assert "part of the input folder" in run(f"{command} -o parts/labels.npy", 1)
    assert run("predict model parts --memory 1MB --json")["labels"] == expected.labels.tolist()


def test_outputs_appear_together_or_not_at_all(run, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    for name in ("model", "out.csv"):
        Path(name).write_text("old")
    monkeypatch.setattr("truemeans.tables.explaining.report.page", fail)
    assert "r.html: No space" in run(
        "fit penguins.csv -k 3 -o out.csv --model model --report r.html", 1
    )
    assert sorted(path.name for path in Path().iterdir()) == ["model", "out.csv", "penguins.csv"]
    assert Path("model").read_text() == Path("out.csv").read_text() == "old"


def test_a_killed_runs_drafts_go_with_the_next(run):
    script = """
        import os
        from truemeans.io.formats.files import replacing
        with replacing("other.csv"):
            os._exit(0)
    """
    run_python(script)
    assert len(list(Path().glob(".*.part"))) == 1
    run("fit penguins.csv -k 3 -o out.csv")
    assert not list(Path().glob(".*"))


def test_the_recipes_options(run):
    found = run(
        "fit penguins.csv -k 3 --json --exclude bill_depth_mm,year --recipe no-scale --recipe"
        " body_mass_g:log"
    )
    assert (found["left_out"]["bill_depth_mm"], found["standardized"]) == ("excluded", False)
    assert "logarithm of body_mass_g," in found["recipe"][0]
    assert "no step 'lgo'" in run("fit penguins.csv -k 3 --recipe lgo", 1)


def test_predict_compares_with_the_model_and_can_write_a_report(run):
    run("fit penguins.csv -k 3 --model model")
    pl.read_csv("penguins.csv", infer_schema=False).head(100).write_csv("new.csv")
    said = run("predict model new.csv --report r.html")
    assert "model's share" in said
    assert "(5076)" in said
    assert "Adelie" in Page(Path("r.html").read_text()).text


def test_choose_k_shows_stability_and_defines_its_columns(run):
    said = run("choose-k penguins.csv --max-k 3")
    assert all(f"\n{name}: " in said for name in ("inertia", "score", "silhouette", "stability"))
    assert run("choose-k penguins.csv --max-k 3 --json")["stabilities"][0] > 0.95


def test_a_photograph_comes_back_the_right_way_up(run):
    pixels = np.zeros((20, 30, 4), np.uint8)
    pixels[:5], pixels[5:, :20] = [250, 10, 10, 255], [0, 0, 200, 128]
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    Image.fromarray(pixels).save("photo.png", exif=exif)
    said = run("fit photo.png -k 2 -o out.png")
    assert said.index("#0000c8") < said.index("#fa0a0a")
    with Image.open("out.png") as picture:
        written, expected = np.asarray(picture), np.rot90(pixels, -1)
    np.testing.assert_array_equal(written[expected[..., 3] > 0], expected[expected[..., 3] > 0])
    np.testing.assert_array_equal(written[..., 3], expected[..., 3])
    assert "rows can be written as" in run("fit penguins.csv -k 2 -o out.png", 1)
