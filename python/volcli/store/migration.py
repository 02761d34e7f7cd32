"""The migration of a data set from format 1, which held one underlying under US terms and vols for kept quotes only.

The manifest is replaced last, so a migration that is killed changes nothing.
"""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.market.filters import Filters, Settings
from volcli.market.pricing import American, Options, european_options
from volcli.market.quotes import IS_CALL, SNAPSHOT_KEY, PackedQuotes
from volcli.market.venue import Venue
from volcli.market.venue_files import shipped_exchanges
from volcli.store.catalogue import MANIFEST, lock_of, read_manifest
from volcli.store.home import locked
from volcli.store.parts import QUOTE_FILES, Part, with_positions, write_quotes
from volcli.store.transaction import Transaction, delete_unused, spans_of

_LATTICE_STEPS = 96
_STATUS = {name: pl.lit(number, pl.UInt8) for number, name in enumerate(_core.VERDICTS)}


def migrate(name: str) -> None:
    """Brings a data set up to format 2, unless another process has done so by the time that its lock is free."""
    with locked(lock_of(name)):
        if "parts" in (manifest := read_manifest(name)):
            return
        change = Transaction(name, None)
        with change.format.reading(change.folder / MANIFEST):
            old: dict[str, Any] = dict(manifest["settings"])
            symbol = old.pop("symbol") or ""
            venue = _venue(symbol, old.pop("exercise"), old.pop("calendar"))
            settings = Settings(filters=Filters(**old.pop("filters")), **old)
            tables: dict[str, str] = manifest["tables"]
            change.imported_at, change.notes = manifest["imported_at"], list(map(Note, manifest["assumptions"]))
            days = _with_key(change.format.read_table(change.folder / tables.pop("days")), symbol, venue)
        change.parts = [_part(change, rows, settings, venue) for rows in days.partition_by("part")]
        for kind, file in tables.items():
            if kind != "series":
                table = change.format.read_table(change.folder / file)
                file = change.write_table(kind, table.select(pl.lit(symbol).alias("symbol"), pl.all()))
            change.tables[kind] = file
        words = f"Days imported in format 1 lack their expiries beyond {settings.filters.max_days} days."
        change.notes.append(Note(f"{words} Import them again with `replace=True` to have those.", "format 1"))
        snapshots = pl.concat(
            (change.format.read_table(change.folder / part.snapshots) for part in change.parts), how="diagonal"
        )
        change.commit(settings, spans_of(snapshots), {symbol: venue})
        delete_unused(name, None)


def _venue(symbol: str, exercise: str, calendar: str) -> Venue:
    """The symbol's own terms, with the style and the calendar under which its vols were computed."""
    exchanges = shipped_exchanges()
    listing = (one for one in exchanges.values() if one.product_of(symbol) and not one.shares_symbols)
    exchange = next(listing, exchanges["us"])
    return replace(exchange.venue(exchange.product_of(symbol)), exercise=exercise, calendar=calendar)


def _with_key(rows: pl.DataFrame, symbol: str, venue: Venue) -> pl.DataFrame:
    """Rows with a date, keyed as that day's close."""
    time = pl.Series(venue.close_of(rows["date"].to_numpy()), dtype=pl.Datetime("ms"))
    return rows.with_columns(symbol=pl.lit(symbol), time=time)


def _part(change: Transaction, days: pl.DataFrame, settings: Settings, venue: Venue) -> Part:
    """One part, with the `days` of it that were not replaced."""
    stem, symbol = days["part"][0], days["symbol"][0]
    expiries, kept, rest = (
        change.format.read_table(change.folder / f"{stem}.{kind}.parquet") for kind in ("expiries", *QUOTE_FILES)
    )
    expiries = _with_key(expiries, symbol, venue).select(
        *SNAPSHOT_KEY,
        "expiry",
        pl.col("root").cast(pl.String).replace("", symbol),
        "spot",
        "forward",
        pl.lit(0.0).alias("forward_error"),
        "tau",
        "rate",
        pl.lit(venue.multiplier, pl.Float64).alias("multiplier"),
        pl.col("forward_source").cast(pl.String),
        pl.col("kept", "rest").cast(pl.UInt32),
    )
    packed = _with_vols(PackedQuotes(expiries.with_columns(size="rest"), rest), days, settings, venue)
    sound = expiries.with_columns(packed.sifted(settings.filters, is_grid=settings.is_grid).expiries["sound"])
    sound = sound.group_by("date").agg(sound=pl.sum("sound") + pl.sum("kept"))
    dropped = days.select("date", "dropped").explode("dropped", empty_as_null=False).unnest("dropped").drop_nulls()
    snapshots = (
        days.drop("dropped", "part")
        .join(sound, on="date", how="left", maintain_order="left")
        .join(dropped.pivot("reason", index="date", values="count"), on="date", how="left", maintain_order="left")
        .with_columns(
            pl.col(pl.Int64, pl.UInt32).fill_null(0).cast(pl.UInt32),
            is_american=venue.is_american,
            on_futures=venue.on_futures,
        )
    )
    return Part(
        snapshots=change.write_table("snapshots", with_positions(snapshots, expiries)),
        expiries=change.write_table("expiries", expiries),
        kept=write_quotes(change.folder, "kept", kept),
        rest=write_quotes(change.folder, "rest", packed.quotes),
        first=str(days["date"][0]),
        last=str(days["date"][-1]),
        quotes=int((expiries["kept"] + expiries["rest"]).sum()),
    )


def _with_vols(rest: PackedQuotes, days: pl.DataFrame, settings: Settings, venue: Venue) -> PackedQuotes:
    """The quotes that format 1 kept as prices alone, with a status, and a vol from their stored forward."""
    quotes = rest.unpacked(["date", "expiry", "strike", "right", "bid", "ask", "mid", "spot", "forward", "tau", "rate"])
    bid, ask = pl.coalesce("bid", pl.when(pl.col("ask").is_null()).then("mid"), 0), pl.coalesce("ask", "mid")
    is_outside = pl.any_horizontal((pl.col("strike") >= pl.col(price)).eq(IS_CALL) for price in ("forward", "spot"))
    # A vendor's vols are gone. Own ones may stand in only where no kept quote of the vendor's is beside them.
    is_near = pl.col("expiry") - pl.col("date") < dt.timedelta(days=settings.filters.min_days)
    tests = {
        "no price": (ask.is_null() | (bid < 0) | (bid + ask <= 0)),
        "crossed": bid > ask,
        "zero bid": bid == 0,
        "in the money": ~is_outside,
        "vol missing": ~is_near if settings.iv == "vendor" else pl.lit(False),
    }
    status = pl.coalesce(*(pl.when(test).then(_STATUS[name]) for name, test in tests.items()), _STATUS["kept"])
    quotes = quotes.with_columns(status=status).with_row_index()
    statuses, vols = quotes["status"].to_numpy().copy(), np.full(len(quotes), np.nan)
    carries = days.rows_by_key("date", named=True, unique=True)

    def solve(day: pl.DataFrame) -> None:
        rows = day["index"].to_numpy()
        vols[rows], statuses[rows] = _options(day, carries[day["date"][0]], venue).implied_vols(day["mid"].to_numpy())

    wanted = quotes.filter(pl.col("date").is_in(days["date"].implode()), status=0)
    statuses[statuses == 0] = _core.VERDICTS.index("no vol found")
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(solve, wanted.partition_by("date")))
    return PackedQuotes(rest.expiries, rest.quotes.with_columns(iv=vols, status=statuses))


def _options(quotes: pl.DataFrame, carry: dict[str, Any], venue: Venue) -> Options:
    # A hair earlier, so that rounding does not move a dividend past an expiry on its own day.
    times = (time - 1e-6 / DAYS_PER_YEAR for time in carry["dividend_times"])
    early = American(
        carry["implied_spot"], list(zip(times, carry["dividend_amounts"], strict=True)), steps=_LATTICE_STEPS
    )
    return replace(european_options(quotes), american=early if venue.is_american else None)
