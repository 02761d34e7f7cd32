"""`chain`: one expiry's quotes, beside their fair values and Greeks."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.marks import GREEKS, is_inside_market, listed_expiry, marked, pricer_of, terms_of
from volcli.api.data import open_dataset
from volcli.api.fit import day_and_model
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, counted
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.contradictions import on_contradictions
from volcli.market.filters import FilterOptions
from volcli.market.pricing import FUTURES_NOTE
from volcli.market.quotes import CONTRACT, checked_root
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mixture import contradicted_quotes
from volcli.models.protocol import ModelLike, ModelOptions

_COLUMNS = [
    "symbol", "date", "expiry", "root", "strike", "right", "bid", "ask", "mid", "price", "inside", "iv", "iv_bid",
    "iv_ask", "model_iv", *GREEKS, "volume", "open_interest", "status", "spot", "forward", "tau", "rate",
    "contradicted",
]  # fmt: skip


@dataclass(frozen=True)
class Chain(FromData):
    """The calls and puts of one expiry. Prices and Greeks are for one unit of the underlying, as in `Price`."""

    symbol: str | None
    """The underlying, or None where nothing names it."""
    date: dt.date
    """The trading day."""
    time: dt.time
    """The snapshot's time of day, on its venue's clock."""
    model: str
    """The model's name."""
    root: str | None
    """The option root, such as SPXW."""
    expiry: dt.date
    """The day of expiry."""
    exercise: str
    """`american` or `european`."""
    currency: str
    """The currency of prices."""
    multiplier: float | None
    """Units of the underlying in a contract, where that is known."""
    spot: float
    """The underlying's price."""
    forward: float
    """The forward price at expiry."""
    tau: float
    """The time to expiry, in years."""
    rate: float
    """The continuous interest rate to expiry, as a decimal."""
    atm: float
    """The vol at the forward."""
    expiries: list[dt.date]
    """All that are listed."""
    table: pl.DataFrame
    """A row for each quote. `price` is its fair value at `model_iv`, and `iv` is the vol of its mid.

    One that is `contradicted` is in arbitrage with others, and the default fit sets it aside.
    """
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    day: Snapshot = unlisted()
    """The snapshot that was fitted."""
    surface: Surface = unlisted()
    """The surface, which gives the vols, prices and Greeks of any contracts."""


def chain(
    date: DateLike,
    *,
    expiry: DateLike = defaults.CHAIN_EXPIRY,
    root: str | None = None,
    model: ModelLike = defaults.MODEL,
    options: ModelOptions | None = None,
    data: str | None = None,
    symbol: str | None = None,
    min_days: int | None = None,
    max_days: int | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Chain:
    """Every quote of an expiry, which is a date, or a term such as `30d` for the nearest that is listed."""
    dataset, narrowed = open_dataset(data, watch, symbol=symbol), FilterOptions(min_days=min_days, max_days=max_days)
    day, trained = day_and_model(dataset, date, model, options, threads, watch, narrowed)
    root = root and checked_root(root, day.expiries["root"])
    expiries = (day.expiries.filter(root=root) if root else day.expiries)["expiry"].unique().sort()
    ends = listed_expiry(day, expiry, root)
    if ends not in expiries:
        nearest = [*expiries.filter(expiries < ends).tail(1), *expiries.filter(expiries > ends).head(1)]
        raise DataError(
            f"No options that expire on {ends} are quoted on {day.date}.", f"Try {' or '.join(map(str, nearest))}."
        )
    [terms], surface = terms_of(day, [(ends, root)]), trained.calibrate(day)
    quotes = day.chain.filter(expiry=ends, tau=terms.tau)
    if quotes["root"].n_unique() > 1:
        quotes = quotes.filter(root=terms.root)
    pricer = pricer_of(surface, quotes, thread_count(threads))
    own_vols = {
        name: pl.col(name).fill_null(pl.Series(pricer.options.implied_vols(quotes[side].to_numpy())[0]).fill_nan(None))
        for name, side in (("iv", "mid"), ("iv_bid", "bid"), ("iv_ask", "ask"))
    }
    table = marked(quotes, pricer).with_columns(**own_vols, inside=is_inside_market(day))
    marks = day.quotes.select(CONTRACT).with_columns(contradicted=contradicted_quotes(day))
    table = table.join(marks, on=CONTRACT, how="left", nulls_equal=True, maintain_order="left")
    table = table.with_columns(pl.col("contradicted").fill_null(False))
    notes = [*dataset.stale_notes(date), *terms.notes, *day.carry.notes(terms.tau), *on_contradictions(surface.notes)]
    if terms.tau not in day.quotes["tau"]:
        notes.append(Note("No quote of this expiry was fitted, so fair values come from the others.", "not fitted"))
    if outside := int((~table["inside"]).sum()):
        notes.append(Note(f"Fair value lies outside the market for {counted(outside, 'quote')}.", "outside the spread"))
    if day.carry.on_futures:
        notes.append(FUTURES_NOTE)
    return Chain(
        **origin(dataset, trained.run),
        symbol=day.symbol,
        date=day.date,
        time=day.instant.time(),
        model=trained.name,
        root=terms.root,
        expiry=ends,
        exercise=day.venue.exercise_of(terms.root),
        currency=day.venue.currency,
        multiplier=terms.multiplier,
        spot=day.spot,
        forward=float(day.carry.forward(terms.tau)),
        tau=terms.tau,
        rate=float(day.carry.rate(terms.tau)),
        atm=float(surface.iv(0, terms.tau)),
        expiries=expiries.to_list(),
        table=table.with_columns(symbol=pl.lit(day.symbol, pl.String), root=pl.lit(terms.root, pl.String)).select(
            _COLUMNS
        ),
        notes=notes,
        day=day,
        surface=surface,
    )
