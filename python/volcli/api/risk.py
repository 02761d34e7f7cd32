"""`risk`: what a book of positions is worth, what moves it, and what did."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.marks import GREEKS
from volcli.analysis.risk import PARTS, SMILES, Valuation, mark_notes
from volcli.api.data import open_whole
from volcli.api.fit import day_and_model
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of, within
from volcli.core.errors import DataError, FitError, UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import jumps
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.sources import Source
from volcli.ingest.positions import read_positions
from volcli.market.contradictions import on_contradictions
from volcli.market.filters import FilterOptions
from volcli.market.pricing import FUTURES_NOTE
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset, stored_symbol

_MONEY = ["value", "cash_delta", "cash_gamma", "vega", "theta", "rho"]
"""The columns that add up within a currency."""
_PROFITS = ["profit", *(f"{part}_profit" for part in PARTS)]
_COLUMNS = [
    "position", "symbol", "kind", "root", "expiry", "strike", "right", "quantity", "multiplier", "currency", "bid",
    "ask", "price", "model_iv", "value", *GREEKS, "cash_delta", "cash_gamma", *(f"unit_{name}" for name in GREEKS),
    "spot", "forward", "tau", "inside", "extrapolated",
]  # fmt: skip
_MOST_SHOCKS = 201


@dataclass(frozen=True)
class Risk(FromData):
    """A book's value and Greeks. Vega is for a vol point, theta for a day, and rho for 1%.

    A sum is None where it would add up two currencies, or for `delta` and `gamma` two underlyings.
    """

    date: dt.date
    """The trading day."""
    positions: int
    """The number of positions."""
    complete: bool
    """Whether every position is in the sums. The others are `unpriced`."""
    currency: str | None
    """The currency of the sums."""
    value: float | None
    """The value of all positions."""
    delta: float | None
    """In units of the underlying, such as shares."""
    gamma: float | None
    """The change in `delta` when the underlying rises by one."""
    vega: float | None
    """The change in value when vol rises by a point."""
    theta: float | None
    """The change in value over a day."""
    rho: float | None
    """The change in value when the rate rises by 1%."""
    cash_delta: float | None
    """Delta times the underlying's price."""
    cash_gamma: float | None
    """The change in delta when the underlying rises by 1%, times its price."""
    model: str
    """The model's name."""
    smile: str
    """What each vol sticks to in the `scenarios`: `strike` or `moneyness`."""
    scenarios: pl.DataFrame
    """The `profit` of each `currency`, `spot_shock` and `vol_shock`. Shocks are decimals."""
    since: dt.date | None
    """The earlier day that `explained` starts from."""
    explained: dict[str, float] | None
    """The `profit` since then, and its parts. Options are priced again after each change, so the parts add up.

    - `theta`: time passes.
    - `delta`, `gamma`: the underlying moves. These are the earlier delta times the move, and all the remainder.
    - `vega`: every vol of an expiry moves as its vol at the earlier forward did.
    - `smile`: each strike moves on to its own new vol.
    - `rest`: rates, borrow and dividends change.
    """
    totals: pl.DataFrame
    """The sums of each currency."""
    underlyings: pl.DataFrame
    """The sums of each underlying."""
    expiries: pl.DataFrame
    """The sums of each underlying and expiry."""
    unpriced: pl.DataFrame
    """Each `position` that is left out of a sum, with its `quantity` and its `problem`."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """The positions in their order. `price` and the `unit_` Greeks are of one option, and the others of all held."""


def risk(
    source: Source,
    date: DateLike = "latest",
    *,
    since: DateLike | None = None,
    spot_shocks: Sequence[float] = defaults.SPOT_SHOCKS,
    vol_shocks: Sequence[float] = defaults.VOL_SHOCKS,
    smile: str = defaults.SMILE,
    date_order: str | None = None,
    model: ModelLike = defaults.MODEL,
    options: ModelOptions | None = None,
    data: str | None = None,
    symbol: str | None = None,
    min_days: int | None = None,
    max_days: int | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Risk:
    """The risk of the positions in a file or a frame, which has `quantity`, and `contract` or `expiry strike right`.

    `spot_shocks` are in percent, and `vol_shocks` in points. `symbol` picks one underlying, and names the rows that
    name none. With `since`, the same positions are valued then too.

    A position has a `quantity`, which is negative if short or has a `side` beside it. An option has `expiry`, `strike`
    and `right`, or a `contract` such as SPY231117P00420000, .SPY231117P420, SPY 17NOV23 420 P or BTC-25SEP26-80000-C.
    Shares and coins have none of these. A future has `future` as its `type`, the `expiry` of the options on it, and no
    `value`. A `multiplier` column gives another size.
    """
    smile, notes = one_of("smile", smile, SMILES), list[Note]()
    moves, shifts = _shocks("spot_shocks", spot_shocks, -90, 1000), _shocks("vol_shocks", vol_shocks, -500, 500)
    positions = read_positions(source, date_order and one_of("date_order", date_order, DATE_ORDERS), notes, watch)
    catalogue, narrowed = open_whole(data, watch), FilterOptions(min_days=min_days, max_days=max_days)
    positions = with_underlyings(positions.with_row_index(), catalogue, symbol, notes)
    books = positions.drop_nulls("underlying").partition_by("underlying", maintain_order=True)
    runs, names = [], []

    def valued(dataset: Dataset, when: DateLike, rows: pl.DataFrame) -> Valuation:
        day, trained = day_and_model(dataset, when, model, options, threads, watch, narrowed)
        runs.append(trained.run)
        names.append(trained.name)
        return Valuation.of(day, trained.calibrate(day), rows, thread_count(threads))

    tables, grids = [positions.filter(pl.col("underlying").is_null())], []
    for done, rows in enumerate(books):
        if len(books) > 1:
            watch.report("Valuing underlyings", done, len(books))
        dataset = Dataset(catalogue, rows["underlying"][0])
        try:
            now = valued(dataset, date, rows)
        except (DataError, FitError) as error:
            if len(books) == 1:
                raise
            tables.append(rows.with_columns(pl.col("problem").fill_null(error.cause)))
            continue
        table = _sized(now)
        if since is not None:
            table = _with_profits(table, now, dataset, since, valued, notes, alone=len(books) == 1)
        tables.append(table)
        grid = {"spot_shock": np.tile(moves, len(shifts)), "vol_shock": np.repeat(shifts, len(moves))}
        profits = now.shocked(moves, shifts, smile).ravel()
        grids.append(pl.DataFrame({"currency": now.day.venue.currency, **grid, "profit": profits}))
        notes += [*dataset.stale_notes(date), *now.notes, *now.day.carry.notes(), *on_contradictions(now.surface.notes)]
        notes += [FUTURES_NOTE] if now.day.carry.on_futures else []
    table = pl.concat(tables, how="diagonal_relaxed").sort("index")
    if "price" not in table or not table["price"].count():
        name, problem = table.select("position", "problem").row(0)
        raise DataError(
            f"No position can be priced. {name}: {problem.rstrip('.')}.", "Check the file, the date and `data`."
        )
    scenarios = pl.concat(grids).group_by("currency", "vol_shock", "spot_shock", maintain_order=True).sum()
    simulated = catalogue.settings.simulated or any(run and run.record.simulated for run in runs)
    return Risk(catalogue.name, simulated, model=names[0], smile=smile, scenarios=scenarios, **_sums(table, notes))


def _shocks(name: str, percents: Sequence[float], low: float, high: float) -> list[float]:
    """Shocks as decimals, in order."""
    within(f"The number of `{name}`", len(percents), 1, _MOST_SHOCKS)
    for percent in percents:
        within(name, percent, low, high)
    return [percent / 100 for percent in sorted(set(percents))]


def with_underlyings(
    positions: pl.DataFrame, catalogue: Catalogue, symbol: str | None, notes: list[Note]
) -> pl.DataFrame:
    """The positions that are asked for, with the stored symbol of each one's `underlying`, or else a `problem`."""
    names = positions["symbol"].unique(maintain_order=True).drop_nulls()
    known = {name: stored_symbol(catalogue, name.lstrip("/")) for name in names}
    roots = [name for name, stored in known.items() if stored and name in catalogue.venues[stored].roots]
    if list(catalogue.venues) == [""] and len(names) == 1:
        known[names[0]] = ""
        notes.append(Note(f"The data set names no underlying, and is taken to hold {names[0]}.", "unnamed underlying"))
    default = None
    if symbol is not None or len(catalogue.venues) == 1 or not len(names):
        default = Dataset(catalogue, symbol).symbol or ""
    name = pl.col("symbol")
    stored = name.replace_strict(known, default=None, return_dtype=pl.String)
    positions = positions.with_columns(
        underlying=pl.when(name.is_null()).then(pl.lit(default, pl.String)).otherwise(stored),
        root=pl.coalesce("root", pl.when(name.is_in(roots)).then(name)),
    )
    if symbol is not None:
        # What cannot be read, or has a root like SPY1, may be of this underlying, and so stays to be named.
        may_belong = pl.col("underlying").is_null() & name.str.contains(
            rf"^\W*{pl.escape_regex(default or '')}([^A-Z.]|$)"
        )
        if (positions := positions.filter((pl.col("underlying") == default) | may_belong)).is_empty():
            raise DataError(f"No position is in {default}.", "Check `symbol`, or leave it out.")
    missing = (
        pl.when(name.is_null())
        .then(pl.lit("it names no underlying"))
        .otherwise(pl.lit(f"data set {catalogue.name!r} has no such underlying"))
    )
    return positions.with_columns(problem=pl.coalesce("problem", pl.when(pl.col("underlying").is_null()).then(missing)))


def _sized(now: Valuation) -> pl.DataFrame:
    """The positions with the value and Greeks of all that is held. A future is settled daily, and worth nothing."""
    units, day = pl.col("units"), now.day
    level = pl.when((pl.col("kind") == "future") | day.carry.on_futures).then("level").otherwise(day.spot)
    return now.positions.with_columns(
        pl.col(GREEKS).name.prefix("unit_"),
        pl.col(GREEKS) * units,
        value=units * pl.col("price") * (pl.col("kind") != "future"),
        cash_delta=units * pl.col("delta") * level,
        cash_gamma=units * pl.col("gamma") * level**2 / 100,
        symbol=pl.lit(day.symbol, pl.String),
        currency=pl.lit(day.venue.currency),
        spot=day.spot,
        date=day.date,
    )


def _with_profits(
    table: pl.DataFrame,
    now: Valuation,
    dataset: Dataset,
    since: DateLike,
    valued: Callable[[Dataset, DateLike, pl.DataFrame], Valuation],
    notes: list[Note],
    *,
    alone: bool,
) -> pl.DataFrame:
    """The table with each position's profit and its parts, or else the reason why it has none."""
    held = now.positions.select("kind", "root", "expiry", "strike", "right", "quantity", "multiplier", "problem")
    try:
        before = valued(dataset, since, held)
        first = before.day.date
        if before.day.instant >= now.day.instant:
            raise UsageError(f"`since={since}` is not before the quotes of {now.day.date}.", "Give an earlier day.")
        for jump in jumps(dataset, first, now.day.date):
            if jump.is_split and jump.after > first:
                raise DataError(f"The underlying splits on {jump.after}.", f"Give `since={jump.after}` or later.")
    except (DataError, FitError) as error:
        if alone:
            raise
        return table.with_columns(pl.col("problem").fill_null(f"no profit: {error.cause}"))
    if (paid := before.dividends_until(now.day)) and "underlying" in held["kind"]:
        words = f"{now.day.symbol} went ex a dividend of {paid:.2f}. That cash is not in the profit on its shares."
        notes.append(Note(words, "dividend paid", amount=paid))
    problem = pl.coalesce("problem", f"no profit, as on {first} " + before.positions["problem"])
    return table.hstack(now.explained(before)).with_columns(problem=problem, since=first)


def _sums(table: pl.DataFrame, notes: list[Note]) -> dict[str, Any]:
    """The fields of `Risk` that follow from its table."""
    priced, profits = table.drop_nulls("price"), [name for name in _PROFITS if name in table]

    def summed(*key: str, also: Sequence[str] = ()) -> pl.DataFrame:
        sums = [pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in (*also, *_MONEY, *profits)]
        return priced.group_by(key).agg(pl.len().alias("positions"), *sums).sort(key)

    totals, underlyings = summed("currency"), summed("symbol", "currency", "date", "spot", also=GREEKS[:2])
    total = totals.row(0, named=True) if len(totals) == 1 else {}
    one = underlyings.row(0, named=True) if len(underlyings) == 1 else {}
    unpriced = table.drop_nulls("problem").select("position", "quantity", "problem")
    explained = None
    if total.get("profit") is not None:
        explained = {"profit": total["profit"]} | {part: total[f"{part}_profit"] for part in PARTS}
    return {
        **{name: total.get(name) for name in ("currency", *_MONEY)},
        **{name: one.get(name) for name in GREEKS[:2]},
        "date": priced["date"].max(),
        "positions": len(table),
        "complete": unpriced.is_empty(),
        "since": priced["since"].min() if "since" in priced else None,
        "explained": explained,
        "totals": totals,
        "underlyings": underlyings,
        "expiries": summed("symbol", "expiry", "currency", also=GREEKS[:2]),
        "unpriced": unpriced,
        "notes": one_of_each_kind([*mark_notes(priced), *notes]),
        "table": table.select(*_COLUMNS, *profits, "problem"),
    }
