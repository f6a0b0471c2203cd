"""Formulas stay text, and results replace nothing and appear all at once."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import InputError
from acclimate.io.csv_lines import defused, join_rows
from acclimate.io.results import writing_results


def written(*cells):
    return next(csv.reader(defused(join_rows([cells]))))


@pytest.mark.parametrize("cell", ["=1+1", "=1", "@SUM(A1)", "+A1", "-2+3", "-2,cmd|x", " =1", "\t=1", '="a"', "-1-1"])
def test_formulas_get_an_apostrophe(cell):
    assert written("-1", cell, "x") == ["-1", f"'{cell}", "x"]


@pytest.mark.parametrize("cell", ["-2", "-2.5e-3", "+1", "-2,25", "-$3", "-5%", "-", "a=b", "a@b.org", "<script>"])
def test_other_cells_stay_as_typed(cell):
    assert written(cell, cell) == [cell, cell]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.text('=@+-1.,e" \n\xa0', max_size=5), min_size=2, max_size=3))
def test_a_cell_is_treated_the_same_beside_a_formula(cells):
    """A formula makes every cell of its row be examined, so the shortcuts must agree with that."""
    assert written(*cells) == written(*cells, "=x")[:-1]


def test_each_formula_is_found_among_many_lines(monkeypatch):
    monkeypatch.setattr("acclimate.io.csv_lines.SCREENED_CHARACTERS", 50)
    lines = ["-1.5,é,-2e-3", "-1,=a", "7,-2", "-1-1,é", "x,-"] * 40
    assert defused(lines) == ["-1.5,é,-2e-3", "-1,'=a", "7,-2", "'-1-1,é", "x,-"] * 40


def write(folder, text, **options):
    with writing_results(folder, ["a", "b"], **options) as results:
        for name in "ab":
            (results.scratch / name).write_text(text)
    return results


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_each_earlier_run_is_kept(tmp_path):
    (tmp_path / "mine").write_text("mine")
    assert [write(tmp_path, text).previous for text in "123"] == [
        None,
        tmp_path / "previous/1",
        tmp_path / "previous/2",
    ]
    files = {name: text for name, text in contents(tmp_path).items() if text and not name.endswith("b")}
    assert files == {"mine": "mine", "a": "3", "previous/1/a": "1", "previous/2/a": "2"}


def test_private_results_stay_private(tmp_path):
    write(tmp_path, "1")
    (tmp_path / "a").chmod(0o600)
    write(tmp_path, "2")
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "previous/1/a").stat().st_mode


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("after", [False, True])
def test_an_interruption_around_any_move_changes_nothing(tmp_path, monkeypatch, step, after):
    write(tmp_path, "old")
    before, rename, steps = contents(tmp_path), Path.rename, iter(range(99))

    def interrupted(origin, destination):
        stop = next(steps) == step
        if after or not stop:
            rename(origin, destination)
        if stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    assert contents(tmp_path) == before


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), writing_results(tmp_path / "new/run", ["a"]):
        raise ZeroDivisionError
    assert contents(tmp_path) == {}


def test_an_input_is_never_replaced_even_through_a_link(tmp_path):
    write(tmp_path, "input")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, "result", inputs=[tmp_path / "link"])


@pytest.mark.parametrize("folder", ["file", "file/run", "."])
def test_an_unusable_folder_is_refused_at_once(tmp_path, folder):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "a").mkdir()
    with pytest.raises(InputError, match="--out"), writing_results(tmp_path / folder, ["a"]):
        pytest.fail("the work began")
