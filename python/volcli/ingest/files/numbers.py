"""Numbers as people write them: 1,234.5 and 1.234,5 and $1 234.50 and 12%."""

import math
from collections.abc import Iterable

import polars as pl

from volcli.core.errors import DataError

_DECORATION = "[\\s\u00a0\u202f'\u2019\"=$\u20ac\u00a3\u00a5\u20b9%\ufffd]|USD|EUR"
_MAY_BE_A_COMMA = r"[,[:^ascii:]]"
_FRACTION = "\\d['\u2019]\\d\\d?(\\D|$)"
"""Chicago's way to write a price. In Switzerland the same mark comes before three digits."""
_BLANKS = ["", *"- -- --- . na n/a #n/a nan nc nd null none nil \u2014 \u2013 \\n".split()]  # noqa: SIM905
"""The ways to write that a value is missing."""


def _proves(mark: str, other: str) -> str:
    """A pattern for numbers in which `mark` can only be the decimal mark."""
    not_three_decimals = rf"\d*[{mark}](\d{{1,2}}|\d{{4,}})(e[-+]?\d+)?"
    not_a_group = rf"(0?|\d{{4,}})[{mark}]\d+"
    after_groups = rf"\d+([{other}]\d{{3}})+[{mark}]\d+"
    return f"^[-+]?({not_three_decimals}|{not_a_group}|{after_groups})$"


def _undecorated(cells: pl.Series) -> pl.Series:
    bare = (
        cells.str.normalize("NFKC")
        .str.replace_all(_DECORATION, "")
        .str.to_lowercase()
        .str.replace("\u2212", "-", literal=True)
    )
    return bare.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")


def decimal_mark(columns: Iterable[pl.Series], file: str) -> str:
    """The decimal mark that the cells prove."""
    cells = pl.concat([pl.Series(dtype=pl.String), *(column for column in columns if column.dtype == pl.String)])
    if not cells.str.contains(_MAY_BE_A_COMMA).any():
        return "."
    cells = _undecorated(cells)
    points, commas = (cells.filter(cells.str.contains(_proves(*marks))) for marks in (".,", ",."))
    if len(points) and len(commas):
        raise DataError(
            f"{file} writes numbers both like {points[0]} and like {commas[0]}.", "Save it with one decimal mark."
        )
    doubtful = cells.filter(cells.str.contains(r"^[-+]?\d+,\d{3}$"))
    if len(doubtful) and not len(points) and not len(commas):
        raise DataError(
            f"In {file}, the comma in {doubtful[0]} could mark thousands or decimals.",
            "Save it with decimal points and without thousands separators.",
        )
    return "," if len(commas) else "."


def to_numbers(cells: pl.Series, mark: str, where: str) -> pl.Series:
    """Floats, with null for blanks, words and infinities."""
    if cells.dtype == pl.Float32:
        # By way of text, so that 1.1 does not become 1.10000002.
        cells, mark = cells.cast(pl.String), "."
    if cells.dtype.is_numeric() or cells.dtype == pl.Null:
        return _finite(cells.cast(pl.Float64))
    cells = cells.cast(pl.String).str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False)
    unread = cells != "" if mark == "," else numbers.is_null() & (cells != "")
    if unread.any():
        numbers = numbers.scatter(unread.arg_true(), _read_decorated(cells.filter(unread), mark, where))
    return _finite(numbers)


def _read_decorated(cells: pl.Series, mark: str, where: str) -> pl.Series:
    if len(fractions := cells.filter(cells.str.contains(_FRACTION))):
        raise DataError(
            f"{where} holds {fractions[0]!r}, a price in fractions, which may be 8ths, 32nds or 64ths.",
            "Save it with prices as decimals.",
        )
    bare, group = _undecorated(cells), "," if mark == "." else "."
    sound = bare.str.contains(rf"^[-+]?(\d*|\d{{1,3}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?(e[-+]?\d+)?$")
    # A word is a gap or a stray heading. Digits that do not make a number are a mistake that must not pass as a gap.
    wrong = cells.filter(~sound & bare.str.contains(r"^[-+.,\d]*\d[-+.,\d]*$") & ~bare.str.contains(r"\d-\d"))
    if len(wrong):
        raise DataError(f"{where} holds {wrong[0]!r}, but the file's decimal mark is {mark!r}.", "Correct that number.")
    digits = bare.str.replace_all(group, "", literal=True).str.replace(mark, ".", literal=True)
    return digits.cast(pl.Float64, strict=False)


def _finite(numbers: pl.Series) -> pl.Series:
    return numbers if math.isfinite(numbers.sum()) else numbers.set(~numbers.is_finite().fill_null(True), None)


def unreadable(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The cells that gave no value, though they do not mark a gap."""
    unread = cells.filter(values.is_null()).drop_nulls().cast(pl.String).str.strip_chars()
    return unread.filter(~unread.str.to_lowercase().is_in(_BLANKS))


def require_readable(cells: pl.Series, values: pl.Series, where: str, kind: str, *, can_map: bool = True) -> None:
    """Refuses a column in which most of what is written is not a `kind`."""
    if 2 * values.null_count() <= len(values):
        return
    unread = unreadable(cells, values)
    if len(unread) > len(values) - values.null_count():
        step = "Correct the column, or name another with `mapping`." if can_map else "Correct the column."
        raise DataError(f"{where} holds {unread[0]!r}, which is not a {kind}.", step)
