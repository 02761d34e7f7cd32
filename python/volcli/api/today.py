"""`today`: a day's figures with their changes, as a page for one underlying or a watch list for many."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.conditions import check_column, condition
from volcli.analysis.figures.columns import COLUMNS, unnested
from volcli.analysis.figures.earlier import CONE_TENORS, CONE_YEARS, vol_cone
from volcli.api.events import coming_events
from volcli.api.history import NAMED, Moment
from volcli.api.result import FromData
from volcli.core.checks import DateLike
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.quotes import SNAPSHOT_KEY

_CHANGING = [
    "spot", "atm_30", "atm_60", "atm_90", "ex_events_30", "risk_reversal_30", "butterfly_30", "variance_swap_30",
    "forward_30_60", "realized_20", "realized_forecast_30", "variance_premium_30", "borrow_30", "iv_rank",
    "iv_percentile",
]  # fmt: skip
_RECENT = dt.timedelta(days=10)
"""How old a close may be for changes to be counted from it."""


@dataclass(frozen=True)
class Today(FromData):
    """A day's figures. Vols are decimals. `term`, `cone` and `events` are None where there are several underlyings."""

    date: dt.date
    symbols: int
    """The number of underlyings that have quotes then."""
    sort: str | None
    when: str | None
    matched: int | None
    """The number of them that meet the condition `when`."""
    underlyings: pl.DataFrame
    """Their rows of `history`, with a figure's `_change` since the close of the day `previous`."""
    term: pl.DataFrame | None
    """The `date`, `expiry`, `days` and `atm` vol of each expiry, on this day and on the previous one."""
    cone: pl.DataFrame | None
    """For each `window` of returns: the range of its realized vol over two years, and the vols now."""
    events: pl.DataFrame | None
    """The coming events, as `events` gives them."""
    notes: list[Note]


def today(
    date: DateLike = "latest",
    *,
    sort: str | None = None,
    ascending: bool = False,
    when: str | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Today:
    """The figures of a day, or of a day and time, with their changes since the close before.

    `when` keeps the rows that meet a condition, such as `iv_rank > 80`. `sort` names a column, whose greatest values
    come first unless `ascending`. Symbols and dates always run upward.
    """
    moment = Moment.at(date, data, symbol, threads, watch)
    before = moment.earlier([*SNAPSHOT_KEY, *_CHANGING], _RECENT).unique("symbol", keep="last")
    rows = _with_changes(moment.now(COLUMNS), before).with_columns(NAMED)
    shown, notes = rows, list(moment.notes)
    if when is not None:
        test = condition(when, rows)
        shown = rows.filter(test)
        if untold := len(rows.filter(test.is_null())):
            words = f"The condition cannot be told for {untold:,} of {len(rows):,}, for want of quotes or history."
            notes.append(Note(words, "condition untold", count=untold))
    if sort is not None:
        check_column(sort, rows)
        falls = rows.schema[sort].is_numeric() and not ascending
        shown = shown.sort(sort, descending=falls, nulls_last=True, maintain_order=True)
    term = cone = events = None
    if moment.is_single:
        realized = [f"realized_{window}" for window in CONE_TENORS]
        closes = moment.earlier([*SNAPSHOT_KEY, *realized], dt.timedelta(days=CONE_YEARS * DAYS_PER_YEAR))
        term, cone, events = _term_structures(moment), vol_cone(closes, rows), coming_events(moment)
    return Today(
        moment.catalogue.name,
        moment.catalogue.settings.simulated,
        date=moment.date,
        symbols=len(rows),
        sort=sort,
        when=when,
        matched=None if when is None else len(shown),
        underlyings=shown,
        term=term,
        cone=cone,
        events=events,
        notes=notes,
    )


def _with_changes(rows: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """The rows with each figure less its earlier value."""
    earlier = before.select("symbol", pl.col("date").alias("previous"), pl.col(_CHANGING).name.suffix("_change"))
    rows = rows.join(earlier, on="symbol", how="left", maintain_order="left")
    changes = {f"{name}_change": pl.col(name) - pl.col(f"{name}_change") for name in _CHANGING}
    # The return is net of any split, which is no change in value.
    in_new_shares = (pl.col("spot") * (1 - (-pl.col("return")).exp())).round(8)
    return rows.with_columns(**changes | {"spot_change": pl.when(pl.col("previous").is_not_null()).then(in_new_shares)})


def _term_structures(moment: Moment) -> pl.DataFrame:
    columns = [*SNAPSHOT_KEY, "smiles"]
    smiles = unnested(pl.concat([moment.now(columns), moment.earlier(columns, _RECENT).tail(1)]), "smiles")
    return smiles.select("date", "expiry", days=pl.col("tau") * DAYS_PER_YEAR, atm="atm")
