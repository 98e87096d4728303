"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import datetime
import io
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans.tables.preparing.features import features_of
from truemeans.tables.preparing.request import Request
from truemeans.tables.reading import text
from truemeans.tables.reading.opening import table_from
from truemeans.tables.reading.table import Reading

SHARED = Path(__file__).parents[3] / "shared/data/tables"
ROWS = [[f"item {i}", 10 + i * 7 % 13 + 0.5, 1000 + i * i * 37 % 900] for i in range(30)]
NUMBERS = [row[1:] for row in ROWS]


def joined(separator=",", header=("name", "length", "mass"), write=lambda *row: row):
    rows = [header] * bool(header) + [write(*row) for row in ROWS]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def european(name, length, mass):
    return name, str(length).replace(".", ","), mass


def summed(rows):
    return ",".join(str(sum(row[column] for row in rows)) for column in (1, 2))


CLEAN = joined()


@pytest.fixture
def read(tmp_path):
    def features(content, reading=Reading(), **request):  # noqa: B008
        path = tmp_path / "table [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return features_of(table_from(path, reading), Request(decimal=reading.decimal, **request))

    return features


SAME = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank and empty rows": "\n" + CLEAN.replace("\nitem 5,", "\n\n  \n,,\nitem 5,") + ",,\n\n",
    "tabs": joined("\t"),
    "bars": joined("|"),
    "spaces after commas": joined(
        ", ",
        write=lambda name, *rest: (rest[0], f'"{name}, x"', rest[1]),
        header=("length", "name", "mass"),
    ),
    "aligned": joined("   ", write=lambda name, *rest: (f'  "{name}"', *rest)),
    "savetxt": "# made by a script\n# " + joined(" ", ("length", "mass"), lambda _, *rest: rest),
    "decimal commas": joined(";", write=european),
    "quoted decimal commas": joined(write=lambda *row: [f'"{x}"' for x in european(*row)]),
    "decimal commas and spaces": joined(" ", ("length", "mass"), lambda *row: european(*row)[1:]),
    "thousands commas": joined(write=lambda *row: (*row[:2], f'"{row[2]:,}"')),
    "thousands points": joined(
        ";", write=lambda *row: (*european(*row)[:2], f"{row[2] / 1000:.3f}")
    ),
    "thousands spaces": joined(write=lambda *row: (*row[:2], f"{row[2]:,}".replace(",", "\u00a0"))),
    "units": joined(write=lambda name, length, mass: (name, f"{length} mm", f"${mass}")),
    "title": "Parts, by size\n\n" + CLEAN,
    "padded title": "Parts,,\nExported,2024-01-02,\nRows,30,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + joined(";"),
    "group names": ",size,size\n" + CLEAN,
    "row of units": CLEAN.replace("mass\n", "mass\n,mm,g\n"),
    "totals": CLEAN + f"Total,{sum(row[1] for row in ROWS)},\n",
    "unnamed totals": CLEAN + f",{sum(row[1] for row in ROWS)},{sum(row[2] for row in ROWS)}\n",
    "trailing separators": joined(write=lambda *row: (*row, "")),
    "row names from R": joined("\t", ("length", "mass")),
    "line break in a cell": CLEAN.replace("item 3,", '"item\n""3""",'),
    "inch mark": CLEAN.replace("item 3,", 'item 3" long,'),
    "saved again with commas": joined(";", write=european).replace("\n", ";,,\n") + ";;;,,,\n",
    "totals and a footnote": CLEAN + "Total,1,1\nMean,16.4,1300\nSource: the stores\n",
    "rule under the header": CLEAN.replace("mass\n", "mass\n----,------,----\n"),
    "row of long units": CLEAN.replace("mass\n", "mass\ntext,metres,grams\n"),
    "title and author": "Made by,the stores,last week\n\n" + CLEAN,
    "ditto marks": joined("\t").replace("item 3\t", '"\t').replace("item 4\t", '"\t'),
    "stray quote": CLEAN.replace("item 7,", '"item 7,').replace("item 9,", '"item 9",'),
    "totals on top": CLEAN.replace("mass\n", f"mass\nTotal 2024,{summed(ROWS)}\n"),
    "statistics at the end": CLEAN + f"Total,{summed(ROWS)}\nMin,10.5,1000\nMax,22.5,1880\n",
    "subtotals": CLEAN.replace("item 9,", f"Subtotal,{summed(ROWS[:9])}\nitem 9,"),
    "subtotals in another language": CLEAN.replace("item 9,", f"小計,{summed(ROWS[:9])}\nitem 9,")
    + f"小計,{summed(ROWS[9:])}\n合計,{summed(ROWS)}\n",
    "a person called Max": CLEAN.replace("item 3,", "Max,").replace("item 8,", "Total SA,"),
    "thousands as K": joined(
        write=lambda *row: (*row[:2], f"{row[2] / 1000}K" if row[2] % 8 == 0 else row[2])
    ),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("block", [text.BYTES_IN_A_BLOCK, 50])
def test_each_form_gives_the_clean_numbers(read, monkeypatch, form, block):
    monkeypatch.setattr(text, "BYTES_IN_A_BLOCK", block)
    monkeypatch.setattr(text, "BYTES_IN_THE_FIRST", min(block, text.BYTES_IN_THE_FIRST))
    features = read(SAME[form])
    assert (features.names, features.X.tolist()) == (["length", "mass"], NUMBERS)


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(
            st.sampled_from(
                ["1", "", " ", "a b", '"x,y"', '""', '"a""b"', 'a"b', '"p\nq"', "é", "\0", "#"]
            ),
            min_size=2,
            max_size=4,
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_polars_splits_only_what_the_csv_module_would_split_alike(rows, end):
    block, dialect = (
        "".join(",".join(row) + end for row in rows).encode(),
        text._Dialect(",", False),
    )
    if piece := text._split_quickly(block, text._Lines(io.BytesIO()), dialect, 3):
        records = text._Lines(io.BytesIO()).records(block, dialect)
        expected = text.piece_from(records, 3, short := [])
        assert piece.cells.fill_null("").rows() == expected.cells.rows()
        assert (piece.lines.tolist(), short) == (expected.lines.tolist(), [])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2\n3,4\n5,7\n", [[1, 2], [3, 4], [5, 7]]),
        ("0 1\n3 4\n5 7\n", [[0, 1], [3, 4], [5, 7]]),
        ("a,1.5,2\nb,3,4\n", [[1.5, 2], [3, 4]]),
        ("My numbers\n1.5;2\n3;4\n", [[1.5, 2], [3, 4]]),
        ("1,2\n(3),4-\n5,\u22126\n7,8\n9,9\n", [[1, 2], [-3, -4], [5, -6], [7, 8], [9, 9]]),
        ("5\n1\n9\n", [[5], [1], [9]]),
        ("1.5,2", [[1.5, 2]]),
    ],
)
def test_a_file_without_a_header_loses_no_row(read, content, expected):
    features = read(content)
    assert (features.table.header, features.X.tolist()) == (None, expected)


def test_a_first_row_with_gaps_is_not_taken_for_a_header(read):
    assert read("a,NA,NA\nb,1,2\nc,3,5\nd,4,9\n").is_used.tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0,1,2\n.5,1.5,2\n3.5,1,9\n", ["0", "1", "2"]),
        ("land,2000,1990\nA,5,7\nB,3,4\nC,9,1.5\n", ["2000", "1990"]),
        ("Title\nx,y\n1,5\n2,25\n7,5\n", ["x", "y"]),
        ("size\n1,5\n2,25\n7,5\n", ["size"]),
        (
            ",Sales,Sales,Cost\nname,2022,2023,2022\nA,5,7,3\nB,3,4,8\nC,9,1,6\n",
            ["Sales 2022", "Sales 2023", "Cost 2022"],
        ),
        ("1,2,3,4\n.5,3,9,1\n7,7.5,2,8\n4,1,6,6\n", ["1", "2", "3", "4"]),
        (
            "400.5,402.1,403.7,405.3,406.9\n.5,.3,.9,.1,.2\n.7,.8,.2,.6,.1\n",
            ["400.5", "402.1", "403.7", "405.3", "406.9"],
        ),
        ("x,x,\n1.5,2,3.5\n4,5,1\n", ["x", "x_2", "column 3"]),
    ],
)
def test_unusual_headers(read, content, names):
    assert read(content).names == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\nx,y\nz,w\n", "no column of measurements"),
        (CLEAN.replace("item 7,", "item, 7,"), "line 9 has 4 cells, but the table has 3 columns"),
        (joined(write=european), "line 2 has 4 cells"),
        ("x,y\n1,5,2,5\n3,5,4,25\n", "line 2 has 4 cells"),
        (CLEAN.replace("item 7,", '"item 7,'), "line 9 opens a quote"),
        ("a;b\n1,360;2,6\n939;2,25\n", "'1,360' may be for decimals or for thousands"),
        ("a;b\n1.234;5\n2.345;7\n", "'1.234' may be for decimals or for thousands.*--decimal"),
        ('a,b\n"1,234",5\n"2,345",7\n', "--decimal"),
        ("sample,400,450,500\nA,.1,.3,.2\nB,.2,.1,.7\n", "line 1 may be a header"),
        ("1,oops,3\n4,5,6\n7,8,9.5\n", "line 1 may be a header.*--no-header"),
        (CLEAN.replace("item 2,", "größe,").encode("cp1252"), "line 4 is not UTF-8.*--encoding"),
        ("a,b\n50.7%,1\n0.46,2\n12%,3\n", "'a' has numbers with '%' and without, such as '0.46'"),
        ("a\tb\n51.101\t1\n903\t2\n", "'51.101' may be for decimals or for thousands"),
        ("a  b  c  note\n1  2  3\n4     6  7\n7  8  9\n", "line 2 has 3 of the 4 cells"),
        ("1,2,3,4\n5,3,9,1\n7,7,2,8\n4,1,6,6\n", "line 1 may be a header"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        (b"PK\x03\x04 and no more", "not an Excel workbook"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
    ],
)
def test_the_cause_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("a;b\n1.234;5\n2.345;7\n", Reading(decimal=",")).X[0, 0] == 1234
    assert read("a;b\n1.234;5\n2.345;7\n", Reading(decimal=".")).X[0, 0] == 1.234
    assert read("1,oops,3\n4,5,6\n7,8,9.5\n", Reading(header=True)).names == ["1", "oops", "3"]
    assert read("9,9\n1:2\n3:5\n", Reading(separator=":", skip=1)).X.tolist() == [[1, 2], [3, 5]]
    assert read(CLEAN.encode("utf-16"), Reading(encoding="utf-16")).X.tolist() == NUMBERS
    with pytest.raises(ValueError, match="--sheet does not apply"):
        read(CLEAN, Reading(sheet="a"))


@pytest.mark.parametrize("cell", ["n/a", "#DIV/0!", "about 12", "inf", "1e200", "", '"1,2,3"'])
def test_a_stray_cell_costs_its_row_and_is_reported(read, cell):
    features = read(CLEAN.replace("item 2,11.5", f"\nitem 2,{cell}"))
    assert (features.names, np.flatnonzero(~features.is_used).tolist()) == (["length", "mass"], [2])
    assert f"line 5, column 'length': '{cell.strip(chr(34))}'" in str(
        features.notes + features.warnings
    ).replace("\\", "")


@pytest.mark.parametrize(("separator", "cell"), [("\t", "1,234"), (";", "1.234"), ("\t", "1.200")])
def test_a_mark_far_down_is_not_guessed_at(read, separator, cell):
    content = ("a b\n" + "1 2\n5 3\n" * 3000 + f"{cell} 9\n").replace(" ", separator)
    with pytest.raises(ValueError, match=f"the mark in '{cell}' may be"):
        read(content)
    assert read(content + "2,5 1\n".replace(" ", separator)).X[-1, 0] == 2.5


@pytest.mark.parametrize(
    "content",
    [
        "sample,x,y\nA,<0.5,<0.1\nB,1.2,3.4\nC,1.4,3.1\nD,8.2,9.4\nE,8.6,9.9\n",
        ",x,y,note\n0,1.2,3.4,\n1,1.4,3.1,\n2,ND,ND,broken sensor\n3,8.2,9.4,\n4,8.6,9.9,\n",
        "x,y\n1,1\n2,3\n5,4\n8,8\n",
        "x,y,rating\n1,3,Good\n2,5,Poor\n9,4,Good\n8,7,Average\n",
    ],
)
def test_rows_are_not_taken_for_a_header_or_for_totals(read, content):
    features = read(content)
    assert (features.names, len(features.X)) == (["x", "y"], 4)


def test_a_worksheets_own_numbers_are_not_read_again(read):
    book = openpyxl.Workbook()
    for row in [["len", "other"], [1.125, "1,2"], [2, "3"], [8.375, "2,4"]]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert read(file.getvalue()).X.tolist() == [[1.125, 1.2], [2, 3], [8.375, 2.4]]


def test_a_quotation_inside_a_cell_is_kept(tmp_path):
    (tmp_path / "t").write_text('song\tx\n"Heroes" live\t1\nother\t2\n')
    table = table_from(tmp_path / "t", Reading())
    assert next(table.pieces()).cells[0, 0] == '"Heroes" live'


def test_what_is_left_out_and_why(read):
    random = np.random.default_rng(0)
    columns = {
        "": np.arange(40) * 2,
        "CustomerID": random.integers(9, size=40),
        "n": random.permutation(40) + 100,
        "area": [f"0{i % 7}123" for i in range(40)],
        "Year": 2000 + random.integers(9, size=40),
        "when": ["2024-01-02"] * 40,
        "sparse": ["1", "", "", ""] * 10,
        "same": [3] * 40,
        "ticket": ["12", "A/5"] * 20,
        "years at work": random.integers(30, size=40),
        "paid": random.permutation(900)[:40],
        "phone calls": random.integers(9, size=40),
        "rent per year": random.integers(1200, 2400, 40),
        "time": random.random(40),
    }
    features = read(pl.DataFrame(columns).write_csv())
    assert features.names == ["years at work", "paid", "phone calls", "rent per year", "time"]
    assert list(features.left_out.values()) == [
        *["identifier"] * 4,
        *["dates"] * 2,
        "75% empty",
        "constant",
        "numbers and text, such as 'A/5' in line 3",
    ]


def test_columns_are_found_by_loose_name_or_number(read):
    assert read(CLEAN, columns=["MASS ", "2"]).X.tolist() == [row[::-1] for row in NUMBERS]
    with pytest.raises(ValueError, match="no column 'lenght'; did you mean 'length'"):
        read(CLEAN, columns=["lenght"])
    with pytest.raises(ValueError, match="'name' holds no numbers, only text such as 'item 0'"):
        read(CLEAN, columns=["name"])


def test_a_code_for_missing_is_found_and_can_be_declared_or_denied(read):
    content = CLEAN.replace(",11.5,", ",-200.0,")
    found, declared = read(content), read(content, missing=["-200"])
    assert "-200 stands far from the other values of length" in found.warnings[0]
    assert (len(found.X), len(declared.X), declared.warnings) == (27, 27, [])
    assert read(content, overrides="no-codes").X.min() == -200


def test_a_workbook_with_notes_first_and_an_offset_table(read):
    book = openpyxl.Workbook()
    book.active.append(["Read me, version", 2])
    sheet = book.create_sheet("data")
    for row in [[], [None, "Parts"], [None, "day", "name", "length", "mass"]]:
        sheet.append(row)
    for row in ROWS:
        sheet.append([None, datetime.date(2024, 1, 2), *row])
    sheet["D6"] = "?!"
    book.save(file := io.BytesIO())
    features = read(file.getvalue())
    assert features.X.tolist() == NUMBERS[:2] + NUMBERS[3:]
    assert features.left_out == {"day": "dates", "name": "text"}
    assert "row 6, column 'length'" in features.warnings[0]
    with pytest.raises(ValueError, match="no sheet 'x', only 'Sheet', 'data'"):
        read(file.getvalue(), Reading(sheet="x"))


def test_parquet_keeps_its_types(read):
    frame = pl.read_csv(CLEAN.encode()).with_columns(
        pl.col("mass").cast(pl.Decimal(9, 2)), day=datetime.date(2024, 1, 2), tags=pl.lit([1, 2])
    )
    frame.write_parquet(file := io.BytesIO())
    features = read(file.getvalue())
    assert (features.X.tolist(), list(features.left_out)) == (NUMBERS, ["name", "day", "tags"])


@pytest.mark.parametrize("dtype", ["f2", ">f8", "u1"])
def test_all_columns_of_an_array_are_used(read, dtype):
    X = np.asfortranarray(np.column_stack([np.arange(40), np.ones(40)]).astype(dtype))
    np.save(file := io.BytesIO(), X)
    np.testing.assert_array_equal(read(file.getvalue()).X, X)


def test_an_array_with_gaps_or_pickles(read):
    np.save(file := io.BytesIO(), [[1, 2], [np.nan, 3], [4, 5]])
    assert read(file.getvalue()).is_used.tolist() == [True, False, True]
    np.save(file := io.BytesIO(), np.array([{}, {}]))
    with pytest.raises(ValueError, match="holds object"):
        read(file.getvalue())


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public tables")
@pytest.mark.parametrize(
    ("name", "shape", "left_out"),
    [
        ("AirQualityUCI", (8991, 12), ["Date", "Time", "NMHC(GT)"]),
        ("Country-data", (167, 9), ["1", "country"]),
        ("Mall_Customers", (200, 3), ["CustomerID", "Genre"]),
        ("Wholesale-customers-data", (440, 8), ["Customer ID"]),
        ("iris", (150, 4), ["species"]),
        ("penguins", (342, 4), ["species", "island", "sex", "year"]),
        ("winequality-red", (1599, 12), []),
    ],
)
def test_public_tables(read, name, shape, left_out):
    features = read((SHARED / f"{name}.csv").read_bytes())
    assert (features.X.shape, list(features.left_out)) == (shape, left_out)
    assert ["-200" in warning for warning in features.warnings] == [True] * (shape[0] == 8991)


@pytest.mark.parametrize("block", [b" 77\n1 2\n", b"1 2\n77 \r\n", "1 2\u00a0\n\x0c3 4\n".encode()])
def test_white_space_is_split_alike_either_way(block):
    dialect = text._Dialect(" ", True)
    expected = text.piece_from(text._Lines(io.BytesIO()).records(block, dialect), 2, [])
    piece = text._split_quickly(block, text._Lines(io.BytesIO()), dialect, 2)
    assert piece is None or piece.cells.rows() == expected.cells.rows()


def test_a_short_first_line_with_one_word(read):
    with pytest.raises(ValueError, match="line 2 has 4 cells"):
        read("1,a,2\n1,2,3,x\n5,6,7,y\n9,1,2,z\n")


def test_a_small_file_cannot_imply_a_vast_table(read):
    with pytest.raises(ValueError, match="nearly all its cells are left out: line 2 has 2"):
        read(",".join(f"c{i}" for i in range(2000)) + "\n" + "1,2\n" * 5000)
    for row, message in ((5000, "out to row 5,000 and column 1,000"), (10**6, "stray ones")):
        book = openpyxl.Workbook()
        book.active["A1"] = book.active.cell(row, 1000).value = 1
        book.save(content := io.BytesIO())
        with pytest.raises(ValueError, match=message):
            read(content.getvalue())


def test_a_quoted_cell_before_white_space(read):
    assert read('a b\n"1.5" 2\n"3.5" 4\n"5" 7\n').X.tolist() == [[1.5, 2], [3.5, 4], [5, 7]]


def test_identifiers_and_dates_are_told_from_amounts(read):
    random = np.random.default_rng(0)
    left_out = {
        **{name: random.integers(500, 9000, 40) for name in ("InvoiceNo", "StockCode", "CUSTID")},
        "customer_number": random.integers(90, size=40),
        "SSN": random.integers(10**7, 10**9, 40),
        "barcode": random.integers(10**12, 10**13, 40),
        "dob": 19800101 + 10_000 * random.integers(20, size=40) + random.integers(28, size=40),
        "one": np.nextafter(np.float32(1), random.choice(np.float32([0, 1, 2]), 40)),
    }
    used = {
        "rent_year": random.integers(120_000, 210_000, 40) / 100,
        "sales_to_date": random.integers(20_000, 60_000, 40),
        "number_of_rooms": random.integers(9, size=40),
        "amount_paid": random.integers(1000, 9000, 40),
        "population": random.integers(10**6, 10**9, 40),
    }
    assert read(pl.DataFrame(left_out | used).write_csv()).names == list(used)


@pytest.mark.parametrize("mark", ["#NULL!", ".a", "refused"])
def test_a_column_stays_though_a_sixth_of_it_is_one_mark(read, mark):
    rows = [f"{mark if i % 6 == 0 else i * 7 % 13},{i % 5},{i % 3}" for i in range(120)]
    features = read("a,b,c\n" + "\n".join(rows))
    assert (features.names, features.filled.sum()) == (["a", "b", "c"], 20)
