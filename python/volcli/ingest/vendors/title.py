"""What a file says about its quotes outside the table: in the lines around it, and in its name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from volcli.ingest.files.numbers import decimal_mark, to_numbers
from volcli.ingest.files.table import Table, plain
from volcli.market.venue import clean_symbol

_DATE = r".*\d.*\d.*\d.*"
_LABELS = {
    "stamp": (r"(quote|trade|valuation|pricing|data|asof)?date|asof", _DATE),
    "expiry": (r"exp(iry|iration|ires)?(date)?", _DATE),
    "spot": (r"last|(spot|underlying|stock)(price|last)?", r"\D{0,4}\d[\d\s.,'\u2019]*\D{0,4}"),
    "symbol": (r"symbol|ticker|underlying", r"[$^]?[A-Z][A-Z0-9.]{0,9}"),
}
"""The plain labels that announce each fact, and the form of its value."""

_VENDORS_LINES = (
    # Cboe's quote table before 2020.
    r"(?P<symbol>\^?[A-Z.]{1,6}) \(.*\),(?P<spot>[\d.]+)\b.*",
    r"(?P<stamp>[^,]+@[^,]+ ET)\b.*",
    # thinkorswim's title and Barchart's footer.
    r"Stock quote and option quote for (?P<symbol>\S+) on (?P<stamp>[^,]+).*",
    r"Downloaded from Barchart\.com as of (?P<stamp>[^,\"]+).*",
)
"""Lines that US vendors write, with the month before the day."""
_SECTION = r"^\d\d? [A-Z]{3} \d\d +\(-?\d+\) +(?P<terms>.+)"
"""The line above each expiry in thinkorswim, such as "8 NOV 23  (1)  100 (Weeklys)"."""
_BARCHART_NAME = r"(?P<symbol>[$^]?[a-z0-9.]+)-(options|volatility-greeks)-.*exp-.*"
_NSE_NAME = r"option-chain-ed-(?P<symbol>[a-z&]+)-"
_TICKER = r"(?!(CALLS?|PUTS?|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)(?![A-Z]))[A-Z]{1,5}(\.[A-C])?(?![A-Za-z])"
"""A word in capitals, but for those by which the files of one chain are told apart."""

_DATE_IN_NAME = re.compile(
    r"(?P<label>(?<![a-z])(exp|expiry|expiration|expires|ed-[a-z&]+)[-_ =]*)?(?<!\d)"
    r"(?P<date>(19|20)\d\d[-_. ]?[01]\d[-_. ]?[0-3]\d|"
    r"\d\d?[-_.]\d\d?[-_.](19|20)\d\d|\d\d?[-_ ]?[a-z]{3}[-_ ]?(20)?\d\d)"
    r"([t_ -](?P<hour>[01]\d|2[0-3])[-_:.h]?(?P<minute>[0-5]\d)([-_:.]?[0-5]\d)?"
    r"(?P<zone>z|[-_ ]?utc)?(?![-_.]\d))?(?!\d)"
)


@dataclass(frozen=True)
class Title:
    """The facts in a file's title and name. The dates are text as written, since the table may prove their order."""

    stamp: str | None = None
    expiry: str | None = None
    spot: float | None = None
    symbol: str | None = None
    date_order: str | None = None
    """The order of day and month that the file's vendor writes."""
    is_call: bool | None = None
    """The right that the name gives, as `spy_puts` does."""
    stamps_in_name: tuple[str, ...] = ()
    """The dates in the name, or else in the folder's, that say nothing of what they are."""
    is_weekly: bool | None = None
    """Whether the name says that these are weeklies, which may share an expiry with the monthly options."""
    first_section: str | None = None
    """The line above the first expiry, in a file that heads each with one."""
    ticker_in_name: str | None = None
    """The word in capitals that the name starts with, or that is the folder's name, if it could be a ticker."""


def read_title(table: Table) -> Title:
    """The title's facts. Only what is labelled counts: the date in a report's heading need not be the quotes'."""
    name, facts, date_order = table.stem.lower(), dict[str, str](), None
    if named := re.fullmatch(_BARCHART_NAME, name):
        facts["symbol"], date_order = named["symbol"], "mdy"
    elif of_nse := re.match(_NSE_NAME, name):
        facts["symbol"] = of_nse["symbol"]
    stamps = []
    for match in _DATE_IN_NAME.finditer(name):
        if match["label"]:
            facts["expiry"] = match["date"].replace("_", "-")
        else:
            stamps.append(_as_stamp(match))
    if folder := _DATE_IN_NAME.fullmatch(table.folder.lower()):
        if folder["label"]:
            facts.setdefault("expiry", folder["date"].replace("_", "-"))
        else:
            stamps.append(_as_stamp(folder))
    for line in (*(",".join(filter(None, row)) for row in table.preamble), table.last_line.strip('"')):
        for match in filter(None, (re.fullmatch(pattern, line) for pattern in _VENDORS_LINES)):
            facts, date_order = facts | match.groupdict(), "mdy"
    facts |= dict(reversed(list(_labelled(table.preamble))))
    rights = {word.rstrip("s") for word in re.findall(r"[a-z]+", name)} & {"call", "put"}
    tickers = re.match(_TICKER, table.stem), re.fullmatch(_TICKER, table.folder)
    return Title(
        facts.get("stamp"),
        facts.get("expiry"),
        _number(facts["spot"], table.name) if "spot" in facts else None,
        clean_symbol(facts["symbol"]) if "symbol" in facts else None,
        date_order,
        rights == {"call"} if len(rights) == 1 else None,
        tuple(stamps),
        True if named and "-weekly" in name else None,
        next((row[0] for row in table.preamble[-1:] if row and re.match(_SECTION, row[0])), None),
        next((match[0] for match in tickers if match), None),
    )


def _as_stamp(match: re.Match[str]) -> str:
    date = match["date"].replace("_", "-")
    if not match["hour"]:
        return date
    return f"{date} {match['hour']}:{match['minute']}{'Z' if match['zone'] else ''}"


def _labelled(rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """Each fact whose label has its value after a colon, in the next cell, or in the cell below."""
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for at, cell in enumerate(row):
            label, _, after = cell.lstrip("# ").partition(":")
            places = [after.strip()] if after.strip() else [*row[at + 1 : at + 2], *below[at : at + 1]]
            for fact, (labels, form) in _LABELS.items():
                values = [value for value in places if re.fullmatch(form, value) and not _is_label(value)]
                if values and re.fullmatch(labels, plain(label)):
                    yield fact, values[0]


def _is_label(cell: str) -> bool:
    return any(re.fullmatch(labels, plain(cell)) for labels, _ in _LABELS.values())


def _number(cell: str, file: str) -> float | None:
    written = pl.Series([cell])
    return to_numbers(written, decimal_mark([written], file), f"The title of {file}")[0]


def terms_by_section(first_cells: pl.Series, first_section: str) -> dict[str, pl.Series]:
    """The `is_weekly` and `is_adjusted` of each row, from the last section line among the rows' first cells."""
    lines = pl.concat([pl.Series([first_section]), first_cells])
    terms = lines.str.extract(_SECTION).forward_fill().slice(1)
    # An adjusted contract lists what it delivers, as in "100 (US$ 12.5; XYZ 100)" or "25/100".
    return {
        "is_weekly": terms.str.contains("Weeklys|Quarterlys"),
        "is_adjusted": terms.str.contains(r"^\d+/\d+|\([^)]*\d"),
    }


def spot_from_moneyness(strikes: pl.Series, is_call: pl.Series, in_the_money: pl.Series) -> float | None:
    """The spot by which each strike is so far in the money, as a share of it, if all the rows agree on one."""
    spots = (strikes / (1 - in_the_money * (2 * is_call.cast(pl.Float64) - 1))).drop_nulls().to_numpy()
    if len(spots) < 4 or not 0 < spots.max() < 1.0005 * spots.min():
        return None
    return float(f"{spots.mean():.6g}")
