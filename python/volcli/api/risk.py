"""`risk`: what a book of positions is worth, what moves it, and what did."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from volcli.analysis.book import Book, Shocks, sums_of, with_underlyings
from volcli.analysis.risk import SMILES
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of, within
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.files.sources import Source
from volcli.ingest.positions import read_positions
from volcli.market.filters import FilterOptions
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.training.retraining import day_and_model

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
    """The net exposure in units of the underlying, such as shares."""
    gamma: float | None
    """The change in `delta` when the underlying rises by one."""
    vega: float | None
    """The change in value when vol rises by a point."""
    theta: float | None
    """The change in value over a day, or until expiry if that is sooner."""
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

    Deribit's BTC-25SEP26 and BTC-PERPETUAL need a `unit` column that says `USD` or `coin`. Under its own headings,
    `instrument_name` with `size` or `amount`, they are in dollars. With `since`, what expired in between counts at its
    payoff, if the data set has a spot from the half hour after its settlement.
    """
    smile, notes = one_of("smile", smile, SMILES), list[Note]()
    moves, shifts = _shocks("spot_shocks", spot_shocks, -90, 1000), _shocks("vol_shocks", vol_shocks, -500, 500)
    positions = read_positions(source, date_order, notes, watch)
    catalogue, narrowed = open_whole(data, watch), FilterOptions(min_days=min_days, max_days=max_days)
    positions = with_underlyings(positions.with_row_index(), catalogue, symbol, notes)
    fit = partial(day_and_model, model=model, options=options, threads=threads, watch=watch, days=narrowed)
    book = Book(catalogue, fit, Shocks(moves, shifts, smile), thread_count(threads), notes)
    table = book.valued(positions, date, since, watch)
    return Risk(
        catalogue.name,
        catalogue.settings.simulated,
        model=book.model,
        smile=smile,
        scenarios=book.scenarios(),
        **sums_of(table, book.notes),
    )


def _shocks(name: str, percents: Sequence[float], low: float, high: float) -> list[float]:
    """Shocks as decimals, in order."""
    within(f"The number of `{name}`", len(percents), 1, _MOST_SHOCKS)
    for percent in percents:
        within(name, percent, low, high)
    return [percent / 100 for percent in sorted(set(percents))]
