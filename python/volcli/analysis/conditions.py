"""Users' conditions on the rows of a table, such as `iv_rank > 80 and event_days < 10`. They are never run as code."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Literal

import polars as pl

from volcli.core.errors import UsageError

_EXAMPLE = 'Write it as in SQL, such as "iv_rank > 80 and atm_30 < 0.5".'
_NUMBER = r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?"
_PERCENTAGE = re.compile(r"(?<![\w.])(\d*\.?\d+)\s*%(?=\s*(?:$|[-+*/<>=!),]|and\b|or\b))", re.IGNORECASE)
_BETWEEN = re.compile(rf"\bbetween\s+({_NUMBER})\s+and\s+({_NUMBER})")
_LEVEL = re.compile(r"(atm|ex_events|variance_swap|realized|realized_forecast|put|call|cboe|borrow|forward_\d+)_\d+")
"""The columns that are vols or rates."""
_DIFFERENCE = re.compile(r"(risk_reversal|butterfly|variance_premium|atm_error)_\d+|event_move|return")
"""The other columns that are decimals. Like the changes of all these, they are far below one."""
_RANK = re.compile(r"\w+_(rank|percentile)")
_LEAST_SHOWN = 0.1
"""The least percentage that someone would set an alert at."""
_HIGHEST_LEVEL, _MOST_SUGGESTED = 5, 6
HEADINGS = {
    "move": "return",
    "30d": "atm_30",
    "change": "atm_30_change",
    "rank": "iv_rank",
    "skew": "risk_reversal_30",
    "realized": "realized_20",
    "premium": "variance_premium_30",
    "event in": "event_days",
    "priced": "event_move",
    "ex events": "ex_events_30",
    "90d": "atm_90",
    "fly": "butterfly_30",
    "forecast": "realized_forecast_30",
    "event": "event_name",
    "borrow": "borrow_30",
}
"""The watch list's headings, which may stand for their columns."""
_AS_SHOWN = HEADINGS | {"move": "(exp(return) - 1)"}
_OUTSIDE_TEXT = r"(?=[^']*(?:'[^']*'[^']*)*$)"
_HEADING = re.compile(rf'(?<![\w.])"?({"|".join(HEADINGS)})\b"?{_OUTSIDE_TEXT}', re.IGNORECASE)
_EVENT_DAYS = re.compile(rf'"?\bevent_days\b"?{_OUTSIDE_TEXT}')
_NEVER = 10**6


def column_named(name: str, table: pl.DataFrame) -> str:
    """The table's column that has this name, or this heading in the watch list."""
    spelt = name.strip().lower()
    if (column := HEADINGS.get(spelt, spelt)) in table.columns:
        return column
    near = [column for column in table.columns if spelt in column][:_MOST_SUGGESTED]
    if near := near or get_close_matches(spelt, [*table.columns, *HEADINGS], cutoff=0.7):
        raise UsageError(f"There is no column {name!r}.", f"Choose from {', '.join(near)}.")
    step = "Choose a heading of the watch list, such as 30d, rank or premium, or a column of `history()`."
    raise UsageError(f"There is no column {name!r}.", step)


def condition(text: str, table: pl.DataFrame) -> pl.Expr:
    """The test that the text describes, checked against the table. It is null in a row where it cannot be told.

    Vols are decimals, and may be written as `30%`. A number in other units than its column's is refused.
    """
    in_decimals = _PERCENTAGE.sub(lambda found: f"{float(found[1]) / 100:.12f}", text)
    try:
        # Without brackets, a stray word at the end would pass for an alias.
        sql = f"({_HEADING.sub(lambda found: _AS_SHOWN[found[1].lower()], in_decimals)})"
        names = pl.sql_expr(sql).meta.root_names()
        if stray := [name for name in names if column_named(name, table) != name]:
            raise UsageError(f"There is no column {stray[0]!r}.", f"Write {column_named(stray[0], table)}.")
        test = _over_possible_events(sql) if "event_days" in names else pl.sql_expr(sql)
        kind = table.select(test).dtypes
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"`when` cannot be {text!r}: {str(error).splitlines()[0].rstrip('.')}.", _EXAMPLE) from None
    if kind != [pl.Boolean]:
        raise UsageError(f"`when` cannot be {text!r}, which is neither true nor false.", _EXAMPLE)
    _check_headings(text)
    for quantity, number in _comparisons(_as_columns(in_decimals.lower())):
        _check_units(quantity, number, text)
    return test


def unknown_figures(test: pl.Expr, table: pl.DataFrame) -> str:
    """In words, the columns for want of which a condition cannot be told in some rows."""
    untold = table.filter(test.is_null())
    names = [name for name in dict.fromkeys(test.meta.root_names()) if untold[name].has_nulls()]
    # No event in sight counts as a far one. It is an unlisted event's span that leaves a condition untold.
    return " or ".join(name for name in names if not name.startswith("event_days")) or "an event's date"


def _over_possible_events(sql: str) -> pl.Expr:
    """A test of `event_days`, which must hold alike at both ends of an unlisted event's span.

    Where neither the calendar nor a term structure has an event, it is further off than any number of days.
    """
    soonest, never = (pl.sql_expr(_EVENT_DAYS.sub(days, sql)) for days in ("event_days_least", str(_NEVER)))
    latest = pl.sql_expr(sql)
    return pl.when(latest.is_null() & pl.col("atm_30").is_not_null()).then(never).when(latest == soonest).then(latest)


def _comparisons(text: str) -> Iterator[tuple[str, float]]:
    """The text of each quantity that is compared with a plain number, and that number."""
    text = re.sub(r"\b(not|abs)\b|[()\"]", " ", _BETWEEN.sub(r"= \1 = \2", text))
    for comparison in re.split(r"\b(?:and|or)\b", text):
        sides = [side.strip() for side in re.split(r"[<>=!]+", comparison)]
        numbers = [side for side in sides if re.fullmatch(_NUMBER, side)]
        yield from ((side, float(number)) for side in sides if side not in numbers for number in numbers)


def _as_columns(text: str) -> str:
    """Text in lower case, with each heading replaced by its column."""
    return _HEADING.sub(lambda found: HEADINGS[found[1]], text)


def _check_headings(text: str) -> None:
    """Refuses a bare number that headings could reach both as a decimal and in percent, as they are shown."""
    for quantity, number in _comparisons(text.lower()):
        columns = _as_columns(quantity)
        if columns != quantity and _kind_of(columns) == "difference" and _LEAST_SHOWN <= abs(number) < 1:
            raise UsageError(
                f"`when` cannot be {text!r}: {quantity} is shown in percent, so {number:g} could be read two ways.",
                f"Write {number:g}%, or {100 * number:g}%.",
            )


def _kind_of(quantity: str) -> Literal["level", "difference"] | None:
    """The kind of decimal that a column is, or a sum or difference of columns. None for anything else."""
    names = re.split(r"\s*[-+]\s*", quantity.lstrip("-+ "))
    columns = [name.removesuffix("_change") for name in names]
    if not all(_LEVEL.fullmatch(name) or _DIFFERENCE.fullmatch(name) for name in columns):
        return None
    return "level" if all(map(_LEVEL.fullmatch, names)) and "-" not in quantity else "difference"


def _check_units(quantity: str, number: float, text: str) -> None:
    """Refuses a number that a column, or a sum or difference of columns, could reach only in other units."""
    if _RANK.fullmatch(name := quantity.lstrip("-+ ")) and 0 < number < 1:
        raise UsageError(f"`when` cannot be {text!r}: {name} runs from 0 to 100.", f"Write {100 * number:g}.")
    kind = _kind_of(quantity)
    if (kind == "level" and abs(number) > _HIGHEST_LEVEL) or (kind == "difference" and abs(number) >= 1):
        raise UsageError(
            f"`when` cannot be {text!r}: {quantity} is a decimal, so {number:g} means {number:.0%}.",
            f"Write {number / 100:g}, or {number:g}%.",
        )
