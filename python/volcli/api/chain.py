"""`chain`: one expiry's quotes, beside their fair values and Greeks."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.marks import GREEKS, exercise_notes, listed_expiry, marked_chain, surface_notes, terms_of
from volcli.api.data import open_dataset
from volcli.api.result import FromExpiry, expiry_fields, snapshot_fields, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, counted
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.training.retraining import day_and_model

_COLUMNS = [
    "symbol", "date", "expiry", "root", "strike", "right", "bid", "ask", "mid", "price", "inside", "iv", "iv_bid",
    "iv_ask", "model_iv", *GREEKS, "volume", "open_interest", "status", "spot", "forward", "tau", "rate",
    "contradicted",
]  # fmt: skip


@dataclass(frozen=True)
class Chain(FromExpiry):
    """The calls and puts of one expiry. Prices and Greeks are for one unit of the underlying, as in `Price`."""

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
    table = marked_chain(day, surface, quotes, thread_count(threads))
    table = table.with_columns(symbol=pl.lit(day.symbol, pl.String), root=pl.lit(terms.root, pl.String))
    notes = [*dataset.stale_notes(date), *terms.notes, *day.carry.notes(terms.tau), *surface_notes(surface)]
    notes += exercise_notes(day, table)
    if terms.tau not in day.quotes["tau"]:
        notes.append(Note("No quote of this expiry was fitted, so fair values come from the others.", "not fitted"))
    if outside := int((~table["inside"]).sum()):
        notes.append(Note(f"Fair value lies outside the market for {counted(outside, 'quote')}.", "outside the spread"))
    return Chain(
        **snapshot_fields(dataset, day, trained),
        **expiry_fields(day, ends, terms),
        atm=float(surface.iv(0, terms.tau)),
        expiries=expiries.to_list(),
        table=table.select(_COLUMNS),
        notes=notes,
        day=day,
        surface=surface,
    )
