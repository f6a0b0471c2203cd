"""CSV as people save it gives the clean file's table."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from acclimate import InputError
from acclimate.io.files import open_data
from acclimate.io.table import Reading

CLEAN = """id,day,dose,city,outcome
007,2024-01-31,1234.5,Zürich,yes
008,2024-02-01,-2.25,NA,no
009,2024-03-15,,São Paulo,yes
010,2024-04-02,12,Köln,no
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EXPECTED = pd.DataFrame(
    {
        "id": pd.Series(["007", "008", "009", "010"], dtype=object),
        "day": np.array(["2024-01-31", "2024-02-01", "2024-03-15", "2024-04-02"], dtype="datetime64[us]"),
        "dose": [1234.5, -2.25, np.nan, 12],
        "city": pd.Series(["Zürich", "NA", "São Paulo", "Köln"], dtype=object),
    }
)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Clinic visits\n\n" + CLEAN,
    "padded title": "Clinic visits,,,,\n,,,,\n" + CLEAN,
    "title with a comma above semicolons": "Visits, 2024\n" + CLEAN.replace(",", ";"),
    "export details": "Exported,2024-05-01,09:00\nBy,lab\n" + CLEAN,
    "comments": "# Visits, doses, cities, outcomes, days\n# Clinic 2\n" + CLEAN,
    "group names": "Visit,,Treatment,,Result\n" + CLEAN,
    "units row": HEADER + ",,mg,,\n" + "".join(ROWS),
    "units in every column": HEADER + "code,date,mg/dL,name,yes/no\n" + "".join(ROWS),
    "units in brackets": HEADER + "-,(day),[tablets],(text),\n" + "".join(ROWS),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": HEADER + "\n,,,,\n  \n".join(ROWS) + "\n\n",
    "totals": CLEAN + "Total,,1244.25,,\n",
    "remark": CLEAN + "\nFigures are provisional\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "question mark": CLEAN.replace(",,", ",?,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "padding zeros": CLEAN.replace("NA", "NA\0\0"),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_either_file_gives_the_clean_table(read, saved):
    for source, target in (read(saved, CLEAN, label="outcome"), read(CLEAN, saved, label="outcome")):
        for side in (source, target):
            pd.testing.assert_frame_equal(side.X, EXPECTED)
            assert side.y.tolist() == ["yes", "no", "yes", "no"]


def test_skipped_lines_are_named(read):
    source, _ = read("Visits\n" + CLEAN + "Total,,1244.25,,\n")
    assert "starts on line 2" in source.notes
    assert "line 7: totals" in source.notes


@pytest.mark.parametrize("rows", [99, 100, 101])
def test_totals_are_skipped_wherever_a_block_ends(read, small_blocks, rows):
    source, _ = read("kind,n\n" + "a,1\n" * rows + f"Total,{rows}\n\nMade by the ward\n")
    assert source.X["n"].tolist() == [1] * rows


@pytest.mark.parametrize("chunk", [1, 9, 40])
def test_records_do_not_depend_on_how_much_is_read_at_once(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr("acclimate.io.text.CHUNK", chunk)
    (tmp_path / "rows.csv").write_text("Title\nn,note\n" + '1,a\n2,"b\n\nc"\n,\n3\n' * 3)
    (block,) = open_data(tmp_path / "rows.csv", Reading(separator=",")).blocks()
    assert block.csv_lines() == ["1,a", '2,"b\n\nc"', "3,"] * 3
    assert block.lines.tolist() == [3, 4, 8, 9, 10, 14, 15, 16, 20]


def test_rows_of_data_are_not_taken_for_totals_or_units(read):
    with pytest.raises(InputError, match="line 2: column 'a' should hold numbers"):
        read("name,a,b\nBo,absent,absent\nAl,1,2\nCy,3,4\nDi,5,6\n")
    assert len(read("kind,n\ntotal,1\npartial,2\ntotal,3\n")[0].X) == 3


@pytest.mark.parametrize("unit", ["kg", "°C", "m/s²", "years", "%", "mmol/L", "[g/cm^3]"])
@pytest.mark.parametrize("rows", [1, 5])
def test_units_above_the_only_numbers_are_skipped(read, unit, rows):
    source, _ = read(f"site,amount\nname,{unit}\n" + "north,1.5\n" * rows)
    assert source.X.to_dict("list") == {"site": ["north"] * rows, "amount": [1.5] * rows}
    assert "line 2 holds units" in source.notes


def test_a_row_that_may_be_units_is_named(read):
    with pytest.raises(InputError, match=r"line 2: column 'depth' .* 'fathoms'. If this row holds units"):
        read("site,depth\n,fathoms\nnorth,1\nsouth,2\neast,3\n")
    with pytest.raises(InputError, match="line 2: column 'b' should hold numbers"):
        read("a,b\nBo,(none)\nAl,3\nCy,5\nDi,7\n")
    assert len(read("suit,rank\nhearts,A\nhearts,2\nclubs,3\nclubs,4\nspades,A\n")[0].X) == 5


def test_names_match_in_any_case_spacing_and_order(read):
    source, target = read("blood pressure,a,A,y\n1,2,3,u\n4,5,6,v\n", "A,Blood_Pressure ,a,more\n7,8,9,0\n", label=" Y")
    assert source.label == "y"
    assert target.X.iloc[0].to_dict() == {"blood pressure": 8, "a": 9, "A": 7}


def test_repeated_and_absent_names(read):
    assert list(read(",a,a\n0,1,2\n1,3,4\n")[0].X) == ["column_1", "a", "a_2"]
    row_names = read('"a","b"\n"r1",1,2\n"r2",3,4\n')[0].X
    assert row_names.iloc[1].to_dict() == {"column_1": "r2", "a": 3, "b": 4}


def test_names_match_in_full_width_forms(read):
    assert read("dose (mg),b\n1,2\n3,4\n", "b,dose \uff08mg\uff09\n5,6\n")[1].X["dose (mg)"].tolist() == [6]


@pytest.mark.parametrize("padding", ["", ","])
def test_without_a_header_a_last_column_may_fill_late(tmp_path, padding):
    path = tmp_path / "rows.csv"
    for last, width in (("5,6,7", 3), ('5,"6,\n7",', 2), ("5,6,", 2)):
        path.write_text(f"1,2,{padding}\n" * 150 + f"{last}{padding}\n")
        table = open_data(path, Reading(header=False))
        assert len(table.columns) == width
        assert sum(len(block.lines) for block in table.blocks()) == 151


def test_no_header_needs_the_flag_that_the_message_names(read):
    source, target = "yes,63,1.5\nno,41,?\nyes,50,.7\n", "70,2\n35,1\n"
    with pytest.raises(InputError, match=r"line 1 holds 'yes', '63'.*--no-header.*column_1 to column_3"):
        read(source, target)
    source, target = read(source, target, header=False, label="column_1")
    assert source.y.tolist() == ["yes", "no", "yes"]
    assert target.X.to_dict("list") == {"column_2": [70, 35], "column_3": [2, 1]}


def test_only_one_file_lacks_its_header(read):
    _, target = read(CLEAN, "".join(ROWS), header=False, label="outcome")
    pd.testing.assert_frame_equal(target.X, EXPECTED)


def test_numbers_that_run_in_order_are_names(read):
    assert list(read("0,1,2\n.5,.1,.9\n.2,.8,.3\n")[0].X) == ["0", "1", "2"]
    assert list(read("2019,2024\n5,1\n2,8\n", header=True)[0].X) == ["2019", "2024"]


def test_more_columns_than_rows(read):
    X = read("a,b,c,d,e,f\n1.5,2,?,NA,007,x\n2.5,NA,3,EU,008,\n")[0].X
    assert X.fillna(-1).to_numpy().tolist() == [[1.5, 2, -1, "NA", "007", "x"], [2.5, -1, 3, "EU", "008", -1]]


def test_columns_set_apart_by_spaces(read):
    assert read(" 1.5  2 3\n-4.0 50 6 \n", header=False)[0].X.to_numpy().tolist() == [[1.5, 2, 3], [-4, 50, 6]]
    assert list(read("# x y z\n1 5 3\n4 2 6\n")[0].X) == ["x", "y", "z"]


@pytest.mark.parametrize(
    "texts",
    [
        ["Good, but slow", "Broke; sent it back, sadly", 'A 5" screen', '"Great" they said', "Fine"],
        ["Good, but slow", "Cheap, and it shows", "Loud, very loud"],
    ],
)
def test_one_column_of_unquoted_sentences(read, texts):
    assert read("\n".join(["review", *texts]))[0].X["review"].tolist() == texts


def test_a_quotation_mark_in_a_tsv_swallows_no_rows(read):
    texts = ["Fine", '"It opens well', "Dull", 'and so it ends"']
    source, _ = read("text\ty\n" + "".join(f"{text}\t{row % 2}\n" for row, text in enumerate(texts)), label="y")
    assert source.X["text"].tolist() == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,x\n2,y\n3,Paris, FR\n4,z\n", "line 4 has 3 cells"),
        ("city,n,y\nRome,1,\nParis, FR,2,\nOslo,3,\n", "line 3 has 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quotation mark"),
        ('a,b\n1,"two\nlines"\n\n2,y\n3,z\nlots,z\n', "line 7: column 'a'"),
        (bytes(range(256)) * 3 + b"\x81", "not text"),
    ],
)
def test_bad_files_are_refused_with_their_line(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_short_rows_are_read_as_gaps_and_named(read):
    source, _ = read("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert source.X["c"].isna().tolist() == [False, True, False]
    assert "line 3 is the first with fewer cells" in source.notes


def test_an_accent_after_a_long_ascii_start(read, monkeypatch):
    monkeypatch.setattr("acclimate.io.text.CHUNK", 64)
    source, _ = read(("n,unit\n" + "1,mg\n" * 200 + "2,°C\n").encode("cp1252"))
    assert source.X["unit"].iloc[-1] == "°C"


def test_a_named_encoding(read):
    text = "n,city\n1,Łódź\n"
    assert [side.X["city"][0] for side in read(text.encode("cp1250"), text, encoding="cp1250")] == ["Łódź", "Łódź"]
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode("cp1252"), encoding="klingon")


def test_compressed_text(read, tmp_path):
    path, packed = tmp_path / "rows.csv.gz", gzip.compress(CLEAN.encode())
    path.write_bytes(packed)
    pd.testing.assert_frame_equal(read(path, label="outcome")[0].X, EXPECTED)
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


def test_limits_are_enforced_before_any_row_is_parsed(read, monkeypatch):
    with pytest.raises(InputError, match="100,001 columns"):
        read(",".join(["a"] * 100_001) + "\n")
    monkeypatch.setattr("acclimate.core.limits.MAX_ROWS", 300)
    with pytest.raises(InputError, match="the limit is 300"):
        read("a,b\n" + "1,2\n" * 400 + "too,many,cells\n")


CELLS = st.text('ab1.,;\t"\n é=', max_size=5)
QUICK = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@QUICK
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_whatever_csv_writes_is_read_back(tmp_path, cells, separator, quote_all):
    rows = [[str(row + 7), *pair] for row, pair in enumerate(cells)]
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["n", "first", "second"], *rows])
    (tmp_path / "rows.csv").write_bytes(text.getvalue().encode())
    (block,) = open_data(tmp_path / "rows.csv", Reading()).blocks()
    tidy = [[cell.strip() for cell in row] for row in rows]
    assert [[cell.strip() for cell in row] for row in csv.reader(block.csv_lines())] == tidy
    assert [cell.strip() for cell in block.cells([0, 2], {0: "."})[2]] == [row[2] for row in tidy]


@QUICK
@given(st.text('a1.,;\t"\n\n -?/\x0b\x1f', max_size=30), st.sampled_from([None, True, False]))
def test_any_text_is_read_or_refused(read, text, header):
    try:
        source, target = read(text, header=header)
    except InputError as error:
        assert ".csv" in str(error)
    else:
        assert len(source.X) == sum(len(block.csv_lines()) for block in target.blocks) > 0
