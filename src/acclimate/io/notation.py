"""How people write numbers, dates and gaps in a cell."""

import re
import unicodedata
from typing import NamedTuple

GAP_WORDS = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None", "<NA>", "\\N", ".", "-", "--")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_GAPS = frozenset(word.casefold() for word in (*GAP_WORDS, *_SPREADSHEET_ERRORS, "n.a.", "missing", "\u2013", "\u2014"))

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("day-first", "month-first")

_CURRENCY = "[$€£¥₹₩₽₺₪]"
_NUMBER = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[+-]?)(?:(?P<currency>{_CURRENCY}) ?(?P<inner_sign>-?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d))*+)(?P<exponent>[eE][+-]?\d+)?(?P<last_sign>-?)"
    rf"(?P<unit> ?(?:{_CURRENCY}|%|°[CF]?)| [^\W\d_][\w/]{{0,9}})?(?(bracket)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?P<group>[{other} '])(?:\d{{2,3}}(?P=group))*\d{{3}})(?:[{mark}](?P<part>\d*))?"
    )
    for mark, other in (".,", ",.")
}

_METRIC = "[kMGhdcmnµμu]?(?:m|g|s|l|L|mol|Hz|Pa|W|Wh|J|V|A|N|B|cal|bar|IU|U|Eq)"
_SIGNS = f"[KCFht%‰]|(?:[°º]|deg) ?[CF]?|mmHg|bpm|rpm|pp[mb]|dB|psi|mph|lbs?|oz|ft|in|mi|ha|USD|EUR|GBP|{_CURRENCY}"
_WORDS = "(?i:(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|unit|count|point|degree|percent|date)s?)"
_UNIT = rf"(?:{_METRIC}|{_SIGNS}|{_WORDS})(?:\^?-?\d|[²³])?"
_UNITS = re.compile(rf"[(\[]?(?:1?/)?{_UNIT}(?:[/·* ]{_UNIT})*[)\]]?")

#: A shortcut for the commonest case.
_SHOWS_POINT = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<clock>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = tuple(
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        # With a short year, only the padded form is a date: 1.2.10 is a version.
        rf"(?=\d\d\.\d\d\.|\d+\.\d+\.\d{{4}})(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?P<day>\d\d?)[- ]?(?P<month>[a-z]{{3,9}})\.?,?[- ]?{_YEAR}",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
)


def is_gap(text: str) -> bool:
    """Whether this marks a gap in a column of numbers or dates."""
    return text.strip().casefold() in _GAPS


class Number(NamedTuple):
    """A written number whose decimal mark is not yet known."""

    sign: str
    digits: str
    exponent: str
    unit: str

    def value(self, mark: str) -> float | None:
        if not (parts := _DIGITS[mark].fullmatch(self.digits)):
            return None
        whole = parts["whole"].replace(parts["group"] or " ", "")
        value = float(f"{self.sign}{whole}.{parts['part'] or 0}{self.exponent}")
        return value / 100 if self.unit == "%" else value


def written_number(text: str) -> Number | None:
    text = text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
    if not (parts := _NUMBER.fullmatch(text)) or not any(form.fullmatch(parts["digits"]) for form in _DIGITS.values()):
        return None
    negative = parts["bracket"] or "-" in (parts["sign"], parts["inner_sign"], parts["last_sign"])
    unit = (parts["currency"] or "") + (parts["unit"] or "").strip()
    return Number("-" if negative else "", parts["digits"], parts["exponent"] or "", unit)


def decimal_mark_shown(text: str) -> str | None:
    """The only decimal mark under which this is a number: 12,5 shows one and 1,234 does not."""
    if _SHOWS_POINT.fullmatch(text):
        return "."
    if not (number := not text.isdigit() and written_number(text)):
        return None
    marks = [mark for mark in DECIMAL_MARKS if number.value(mark) is not None]
    return marks[0] if len(marks) == 1 else None


def iso_date(text: str, order: str) -> str | None:
    """A written date in ISO 8601, or None if it is not one."""
    text = text.strip()
    if not (match := next(filter(None, (form.fullmatch(text) for form in _DATES)), None)):
        return None
    parts = match.groupdict()
    if "first" in parts:
        pair = parts["first"], parts["second"]
        parts["day"], parts["month"] = pair if order == "day-first" else pair[::-1]
    year, day, hour = int(parts["year"]), int(parts["day"]), int(parts["hour"] or 0)
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"].lower(), 0)
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    zone = (parts["zone"] or "").upper().replace("UTC", "Z")
    return f"{year:04}-{month:02}-{day:02}T{hour:02}{parts['clock'] or ':00'}{zone}"


def date_order_shown(text: str) -> str | None:
    """The only order under which this is a date: 31/01/2024 shows one and 01/02/2024 does not."""
    if not _DATES[1].match(text.strip()):
        return None
    orders = [order for order in DATE_ORDERS if iso_date(text, order)]
    return orders[0] if len(orders) == 1 else None


def is_date(text: str) -> bool:
    return any(iso_date(text, order) for order in DATE_ORDERS)


def is_unit(text: str) -> bool:
    return bool(_UNITS.fullmatch(text.strip()))


def is_value(text: str) -> bool:
    """Whether this is a number or a date."""
    return written_number(text) is not None or is_date(text)
