"""The `form` setting: a method as its paper has it, or in a form that scales to many rows."""

from typing import Literal, get_args

from acclimate.core.checks import check_choice
from acclimate.core.errors import InputError
from acclimate.core.problem import Problem

Form = Literal["auto", "exact", "scalable"]
#: The most rows, over both domains, whose every pair may be asked for.
MAX_EXACT_ROWS = 12_000


def check_form(form: Form) -> None:
    check_choice("form", form, get_args(Form))


def is_exact(problem: Problem, form: Form, most_rows: int) -> bool:
    """Whether to work on every pair of rows, as "auto" does up to `most_rows` rows over both domains."""
    rows = len(problem.y) + len(problem.X_target)
    if form == "exact" and rows > MAX_EXACT_ROWS:
        raise InputError(f'form="exact" takes at most {MAX_EXACT_ROWS:,} rows, not {rows:,}. Use form="auto".')
    return form == "exact" or (form == "auto" and rows <= most_rows)
