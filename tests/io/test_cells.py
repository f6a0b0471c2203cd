"""Numbers, dates, categories and labels, as they are written and as estimators get them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import InputError
from acclimate.io.files import open_data
from acclimate.io.notation import written_number
from acclimate.io.streaming import stream_rows
from acclimate.io.table import Reading


def column(*cells, separator=";"):
    return f"x{separator}other\n" + "".join(f'"{cell}"{separator}w\n' for cell in cells)


def values(side):
    return [None if pd.isna(value) else value for value in side.X["x"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "?", "NA", "n/a", "", "NULL", "-"], [1.5, *[None] * 6]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["\u22122.5", "(3.5)", "4.5-", "+1e3", "\uff11\uff12"], [-2.5, -3.5, -4.5, 1000, 12]),
        (["$1,200.50", "-$3", "$-4"], [1200.5, -3, -4]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["71.5 kg", "80 kg", "64"], [71.5, 80, 64]),
        (["007.5", "012.0"], [7.5, 12]),
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890", "5"], ["12345678901234567890", "5"]),
        (["NA", "EU", "?", " EU ", "None"], ["NA", "EU", None, "EU", "None"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["now", "today"], ["now", "today"]),
    ],
)
def test_numbers_and_categories(read, cells, expected):
    assert values(read(column(*cells))[0]) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.integers(0, 6), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", ".")]))
def test_a_formatted_number_reads_back(number, places, marks):
    text = f"{number:,.{places}f}".translate(str.maketrans({",": marks[0], ".": marks[1]}))
    assert written_number(text).value(marks[1]) == float(f"{number:.{places}f}")


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["2024/01/31", "2024/2/1"],
        ["31 Jan 2024", "01-FEB-24"],
        ["January 31, 2024", "Feb 1 2024"],
        ["1/31/2024 12:00 AM", "2/1/2024 0:00"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01 00:00:00 UTC"],
    ],
)
def test_dates(read, cells):
    assert values(read(column(*cells, "NA"))[0]) == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1), None]


def test_what_the_file_leaves_open_takes_a_flag(read):
    with pytest.raises(InputError, match=r"line 3: '1\.234' in column 'x'.*--decimal"):
        read(column("7", "1.234"))
    assert values(read(column("7", "1.234"), decimal=",")[0]) == [7, 1234]
    with pytest.raises(InputError, match=r"line 3: '01/02/2024' in column 'x'.*--dates"):
        read(column("01/01/2024", "01/02/2024"))
    assert values(read(column("01/02/2024"), dates="month-first")[0]) == [pd.Timestamp(2024, 1, 2)]


def test_the_rest_of_the_file_settles_it(read):
    assert values(read("x;z\n1.234;0,5\n")[0]) == [1234]
    assert values(read("x,z\n1.234,5\n")[0]) == [1.234]
    assert values(read("x;z\n01/02/2024;25/12/2024\n")[0]) == [pd.Timestamp(2024, 2, 1)]


def test_each_file_has_its_own_notation_whatever_the_flag(read):
    source, target = read(column("1.234", "2.5"), column("1.234"), decimal=",")
    assert (values(source), values(target)) == ([1.234, 2.5], [1234])


def streamed(path, text, schema):
    path.write_text(text)
    parts = stream_rows(open_data(path, Reading()), schema, list(schema), [len(schema)], Reading())
    return [rows for _, rows, _ in parts]


def test_a_late_row_settles_the_first_block(tmp_path, small_blocks):
    text = "x;day\n" + "1.234;01/02/2024\n" * 170 + "0,5;13/02/2024\n"
    first, *rest = streamed(tmp_path / "rows.csv", text, {"x": ("number", ()), "day": ("date", ())})
    assert len(rest) == 2
    assert first.iloc[0].tolist() == [1234, pd.Timestamp(2024, 2, 1)]


def test_blocks_keep_the_models_kinds(tmp_path, small_blocks):
    blocks = streamed(tmp_path / "rows.csv", "x,z\n" + "1,0\n" * 60 + "3+,0\n", {"x": ("category", ("1", "3+"))})
    assert pd.concat(blocks)["x"].tolist() == ["1"] * 60 + ["3+"]


@pytest.mark.parametrize("stray", ["about 5", "inf", "5 lb", "True", "2,5"])
def test_a_stray_cell_among_numbers_is_named(read, small_blocks, stray):
    text = column(*np.arange(120) + 0.5, stray, separator=",")
    with pytest.raises(InputError, match=f"line 122: column 'x' should hold numbers, but holds '{stray}'"):
        read(text)
    assert values(read(text, missing=(stray,))[0])[-2:] == [119.5, None]
    assert values(read(text, categories=["X"])[0])[-2:] == ["119.5", stray]
    assert read(text, ignore=["X"])[0].ignore == ["x"]


def test_a_frequent_word_among_measurements_is_named(read):
    with pytest.raises(InputError, match="holds 'unknown'"):
        read(column(*range(30), *["unknown"] * 40))


def test_an_impossible_date_is_named(read):
    with pytest.raises(InputError, match="line 3: column 'x' should hold dates, but holds '2024-02-30'"):
        read(column("2024-02-28", "2024-02-30", "2024-03-01"))


def test_a_spreadsheets_day_count_is_named(read):
    for pair in ((column("2024-01-15"), column(45306)), (column(45306), column("2024-01-15"))):
        with pytest.raises(InputError, match="count of days"):
            read(*pair)


def test_notes_quote_no_ids(read):
    notes = read(column("00417", "00982"))[0].notes
    assert "'x' is read as codes" in notes
    assert "00417" not in notes


def test_counts_with_an_open_top_are_categories_and_said_to_be(read):
    source, _ = read(column(*["0", "1", "2", "3+"] * 5))
    assert values(source)[:4] == ["0", "1", "2", "3+"]
    assert "'x' mixes numbers with other text" in source.notes


def test_a_number_that_marks_gaps(read):
    assert values(read(column("1.5", "-999", "-999.0"), missing=("-999",))[0]) == [1.5, None, None]


def test_a_column_with_one_value_in_thousands(read):
    assert values(read(column(*[""] * 3001, "2.5", *[""] * 10))[0])[3001] == 2.5


def test_the_target_is_read_as_the_source_was(read):
    source = column(*["01", "02", "Male"] * 2)
    assert values(read(source, column("1", "2.0", "MALE", "NA", "3"))[1]) == ["01", "02", "Male", "NA", "3"]
    with pytest.raises(InputError, match=r"target\.csv, line 2: column 'x' should hold numbers"):
        read(column("1", "2"), column("one", "two"))


@pytest.mark.parametrize(
    ("typed", "in_target", "expected"),
    [
        (["1", "0", "1.0"], ["1.0", "0,0", ""], [1, 0, 1]),
        (["1.0", "0.0", "1"], ["1", "0", "NA"], [1.0, 0.0, 1.0]),
        (["+1", "-1", "+1"], ["1", "-1", "?"], ["+1", "-1", "+1"]),
        (["01", "02", "01"], ["1", "2", "n/a"], ["01", "02", "01"]),
        (["True", "False", "TRUE"], ["true", "FALSE", ""], [True, False, True]),
        (["NA", "EU", "NA"], ["NA", "eu", ""], ["NA", "EU", "NA"]),
    ],
)
def test_labels_are_as_typed_and_match_across_files(read, typed, in_target, expected):
    source, target = read(column(*typed), column(*in_target), label="x")
    assert source.task == "classification"
    assert repr(source.y.tolist()) == repr(expected)
    assert repr(target.y.tolist()) == repr([*expected[:2], None])


def test_labels_unlike_the_sources(read):
    with pytest.raises(InputError, match="line 2: the label 'yes' is unlike the source's, which are '0', '1'"):
        read(column(0, 1), column("yes", "no"), label="x")
    source, target = read(column(0, 1), column(1, 2), label="x")
    assert target.y.tolist() == [1, 2]
    assert "source lacks: '2'" in source.notes


def test_a_fill_value_past_the_limit_is_named_and_can_be_a_gap(read):
    text = column(1.5, 2.5, "9.96921e+36", separator=",")
    with pytest.raises(InputError, match=r"line 4: column 'x' .* The limit is 1e\+35"):
        read(text)
    assert values(read(text, missing=("9.96921e+36",))[0]) == [1.5, 2.5, None]


def test_the_task_is_inferred_or_stated(read):
    source, _ = read(column("1,5", "-1", "?"), label="x")
    assert source.task == "regression"
    np.testing.assert_array_equal(source.y, [1.5, -1, np.nan])
    assert read(column("1,5", "-1"), label="x", task="classification")[0].y.tolist() == ["1,5", "-1"]
    with pytest.raises(InputError, match="should hold numbers, but holds 'low'"):
        read(column("low", "high"), label="x", task="regression")
