"""Bringing the table of figures up to date, with as little as possible done again.

A snapshot is fitted once. Its events are implied again when the calendar changes, and the figures that look back
are always made again, as they cost little.
"""

import datetime as dt
import math
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from volcli.analysis.figures.columns import COLUMNS, unnested
from volcli.analysis.figures.smiles import measure_smiles
from volcli.analysis.figures.tenors import event_figures, smile_figures
from volcli.analysis.figures.trailing import TRAILING, trailing_figures
from volcli.core.machine import side_by_side
from volcli.core.watch import Watch
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.venue import symbols_by_venue
from volcli.store.catalogue import Catalogue
from volcli.store.home import checksum
from volcli.store.pool import splits_among, with_moves
from volcli.store.universe import Universe

_FEWEST_QUOTES, _MOST_QUOTES = 200_000, 1_000_000
"""The quotes of a block. Its queries cost as much as reading a hundred thousand, and the most bound its memory."""
_MOST_BLOCKS_AT_ONCE = 4
_SNAPSHOTS_AT_ONCE = 1000
_DAY = ["symbol", "date"]


def updated(
    catalogue: Catalogue,
    symbol: str | Collection[str] | None,
    stored: pl.DataFrame | None,
    calendar: pl.DataFrame,
    threads: int,
    watch: Watch,
    span: tuple[dt.date, dt.date],
    *,
    with_events: bool,
) -> pl.DataFrame:
    """The up-to-date rows of one underlying or of all in a span of days, given those that were `stored` for them.

    Unless it is `with_events`, the columns that rest on those are left for a later update.
    """
    universe = Universe(catalogue, catalogue.settings.filters.every_sound_quote())
    listed = catalogue.snapshots(symbol, *span)
    snapshots = _fingerprinted(universe, listed.filter(IS_USABLE))
    closing = universe.nearest_the_close(listed).join(snapshots, on="symbol", how="semi")
    identity, parts, new = [*SNAPSHOT_KEY, "fingerprint"], [], snapshots
    if stored is not None:
        parts.append(stored.drop(TRAILING).join(snapshots, on=identity, how="semi"))
        new = snapshots.join(stored, on=identity, how="anti")
    if len(new):
        parts.append(_measured(new, _smiles_of(universe, new, threads, watch)))
    watch.check()
    rows = _with_events(pl.concat(parts, how="diagonal_relaxed"), catalogue, calendar, threads, implied=with_events)
    closes = closing.select(*SNAPSHOT_KEY, is_close=True)
    rows = rows.drop("is_close", strict=False).join(closes, on=SNAPSHOT_KEY, how="left").sort(SNAPSHOT_KEY)
    rows = _with_splits(rows.with_columns(pl.col("is_close").fill_null(False)), catalogue)
    rolls = universe.rolls_among(snapshots, closing).rename({"roll": "split"})
    rows = rows.update(rolls, on=SNAPSHOT_KEY, maintain_order="left")
    rows = _with_trailing(rows, catalogue, closing, calendar)
    kept = ["smiles", "events", "fingerprint", "calendar", "split", "split_basis"]
    return rows.select(*COLUMNS, *kept).sort(SNAPSHOT_KEY)


def _fingerprinted(universe: Universe, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The snapshots with a `fingerprint`, which changes with their quotes, their carry or the filters."""
    carries = universe.catalogue.expiries(snapshots.sort("part", *SNAPSHOT_KEY))
    carries = carries.group_by(SNAPSHOT_KEY).agg(pl.max("forward", "rate", "tau"))
    terms = ["digest", "digest_as_read", "sound", "spot", "implied_spot", "is_american", "forward", "rate", "tau"]
    fingerprint = pl.concat_str(pl.lit(checksum(universe.filters)), *terms, separator=" ", ignore_nulls=True)
    return snapshots.join(carries, on=SNAPSHOT_KEY, maintain_order="left").with_columns(fingerprint=fingerprint)


def _smiles_of(universe: Universe, snapshots: pl.DataFrame, threads: int, watch: Watch) -> pl.DataFrame:
    """The smiles of some snapshots, in blocks that are worked on side by side."""
    read, workers = pl.col("read").cast(pl.Int64), min(threads, _MOST_BLOCKS_AT_ONCE)
    total = snapshots.select(read.sum()).item()
    # Every worker gets as many blocks, so that none is left to finish alone.
    size = max(total / (workers * math.ceil(total / (workers * _MOST_QUOTES))), _FEWEST_QUOTES)
    numbered = snapshots.sort("part", *SNAPSHOT_KEY).with_columns(block=(read.cum_sum() - read) // size)
    blocks = numbered.partition_by("block")
    workers = min(workers, len(blocks))
    pool, done, smiles = ThreadPoolExecutor(workers), 0, []
    try:
        jobs = [pool.submit(measure_smiles, universe, block, threads // workers) for block in blocks]
        for block, job in zip(blocks, jobs, strict=True):
            watch.report("Fitting each new snapshot, once", done, len(snapshots))
            smiles.append(job.result())
            done += len(block)
    finally:
        pool.shutdown(cancel_futures=True)
    return pl.concat(smiles)


def _measured(snapshots: pl.DataFrame, smiles: pl.DataFrame) -> pl.DataFrame:
    """The rows of snapshots that have none yet. One that cannot be fitted has a row too, with no smiles."""
    lists = smiles.group_by(SNAPSHOT_KEY).agg(smiles=pl.struct(pl.exclude(SNAPSHOT_KEY)))
    unknown = {"calendar": pl.String, "split": pl.Float64, "split_basis": pl.String}
    rows = snapshots.select(*SNAPSHOT_KEY, "spot", "fingerprint", quotes="sound")
    rows = rows.with_columns(pl.lit(None, kind).alias(name) for name, kind in unknown.items())
    return smile_figures(rows.join(lists, on=SNAPSHOT_KEY, how="left"), smiles)


def _with_events(
    rows: pl.DataFrame, catalogue: Catalogue, calendar: pl.DataFrame, threads: int, *, implied: bool
) -> pl.DataFrame:
    """The rows with the events of this calendar. Unless they are to be `implied`, rows that lack them get none."""
    digest = checksum(calendar)
    is_current = pl.col("calendar").eq_missing(digest)
    if (stale := rows.filter(~is_current)).is_empty():
        return rows
    stale = stale.drop("^(ex_events_|event).*$").with_columns(calendar=pl.lit(digest if implied else None, pl.String))

    def with_own(block: pl.DataFrame, _threads: int) -> pl.DataFrame:
        venues = {symbol: catalogue.venues[symbol] for symbol in block["symbol"].unique()}
        return event_figures(block, unnested(block if implied else block.clear(), "smiles"), calendar, venues)

    blocks = list(stale.iter_slices(_SNAPSHOTS_AT_ONCE)) if implied else [stale]
    fresh = side_by_side(with_own, blocks, threads, _MOST_BLOCKS_AT_ONCE)
    return pl.concat([rows.filter(is_current), *fresh], how="diagonal_relaxed")


def _with_splits(rows: pl.DataFrame, catalogue: Catalogue) -> pl.DataFrame:
    """The rows with `split`. The verdict on a day stands while `split_basis`, the days that it rests on, stays."""
    basis = pl.concat_str([pl.col("fingerprint").shift(days).over("symbol") for days in range(3)], ignore_nulls=True)
    days = with_moves(rows.filter("is_close").select(*_DAY, "spot", "split", "split_basis", basis=basis))
    is_judged = pl.col("basis").eq_missing(pl.col("split_basis"))
    splits = splits_among(Universe(catalogue), days.filter(~is_judged))
    verdicts = days.join(splits, on=_DAY, how="left").select(
        *_DAY, split=pl.when(is_judged).then("split").otherwise(pl.col("log_ratio").fill_null(0)), split_basis="basis"
    )
    return rows.drop("split", "split_basis").join(verdicts, on=_DAY, how="left", maintain_order="left")


def _with_trailing(
    rows: pl.DataFrame, catalogue: Catalogue, closing: pl.DataFrame, calendar: pl.DataFrame
) -> pl.DataFrame:
    """The rows with the figures that look back, over their own spots and any closes that were given with them."""
    closes = closing.select(*_DAY, "spot").drop_nulls()
    if (given := catalogue.table("closes")) is not None:
        closes = pl.concat([given.select(*_DAY, "spot"), closes]).unique(_DAY, keep="last")
    return pl.concat(
        trailing_figures(rows.filter(is_on_it), closes.filter(is_on_it), venue, calendar)
        for venue, is_on_it in symbols_by_venue(rows["symbol"], catalogue.venues).items()
    )
