"""Snapshots that a data set has already: which of an import's are new, which are the same, and which conflict."""

import datetime as dt
import math
from dataclasses import dataclass, replace

import polars as pl

from volcli.core.errors import DataError
from volcli.core.rows import first_and_last
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.cleaning.reasons import REASONS
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.store.catalogue import Catalogue
from volcli.store.parts import Contents

_COUNTS = ("read", "kept", "sound", "digest", "digest_as_read", *REASONS)
"""What adds up when two sets of expiries make one snapshot."""
_MOST_JUMP, _SUDDEN = 1.8, dt.timedelta(days=10)
"""The factor by which a spot may move within so many days. A two-for-one split is just beyond it."""
_MOST_DEVIATIONS, _USUAL_LIMITS = 6, (0.2, 1.0)
"""The standard deviations by which it may move where its vol is known, and the log moves that this is held between."""


@dataclass(frozen=True)
class Overlap:
    """What a batch changes in a data set."""

    contents: Contents
    """What is to be written."""
    superseded: pl.DataFrame
    """The stored rows that this takes the place of."""


def against_stored(contents: Contents, stored: Catalogue, *, keep_all: bool, replacing: bool) -> Overlap:
    """A batch without the snapshots whose stored copy stays. One that is stored with other quotes is refused.

    Where one snapshot a day is kept, the day is what identifies it.
    """
    new, key = contents.snapshots, SNAPSHOT_KEY if keep_all else ["symbol", "date"]
    first, last = first_and_last(new)
    old = stored.snapshots(None, first, last).join(new, on=key, how="semi", maintain_order="left")
    usable = old.filter(IS_USABLE)
    if replacing:
        # Files in which a day is unusable never push out a usable copy of it.
        settled = new.filter(sound=0).join(usable, on=key, how="semi")
    else:
        settled = new.join(usable, on=[*key, "digest_as_read"], how="semi")
    if len(settled):
        contents, old = contents.only(new.join(settled, on=key, how="anti")), old.join(settled, on=key, how="anti")
    if len(conflicts := old.filter(IS_USABLE)) and not replacing:
        contents = _with_stored_expiries(contents, stored.contents(conflicts), key, stored.name)
    return Overlap(contents, old)


def _with_stored_expiries(new: Contents, old: Contents, key: list[str], name: str) -> Contents:
    """The batch joined with the stored snapshots to which it only adds expiries, as a file for each expiry does."""
    both = new.snapshots.join(old.snapshots, on=key, suffix="_stored")
    is_other = (pl.col("spot") != pl.col("spot_stored")) & ~pl.col("on_futures")
    is_other |= (pl.col("time") != pl.col("time_stored")) | (pl.col("sound") == 0)
    repeated = new.kept.expiries.join(old.kept.expiries, on=[*key, "expiry", "root"], how="semi")
    conflicts = pl.concat([both.filter(is_other).select("symbol", "date"), repeated.select("symbol", "date")])
    if len(conflicts := conflicts.unique().sort("date", "symbol")):
        symbol, date = conflicts.row(0)
        what = f"{symbol} on {date}" if new.snapshots["symbol"].n_unique() > 1 else date
        more = f" and at least {len(conflicts) - 1:,} more" if len(conflicts) > 1 else ""
        is_later = both.select((pl.col("time") != pl.col("time_stored")).any()).item()
        raise DataError(
            f"Data set {name!r} already has other quotes for {what}{more}.",
            "Add `replace=True` to overwrite them with these files, "
            + ("`snapshots='all'` to keep both times of day, " if is_later else "")
            + "or give another `name`. Nothing was changed.",
        )
    merged = Contents.merged([old, new])
    reaches = (part.kept.expiries.group_by(SNAPSHOT_KEY).agg(pl.max("tau")) for part in (old, new))
    rows = pl.concat(
        (
            part.snapshots.join(reach, on=SNAPSHOT_KEY, how="left")
            for part, reach in zip((old, new), reaches, strict=True)
        ),
        how="diagonal_relaxed",
    )
    counts = [column for column in _COUNTS if column in rows]
    # The carry to the last expiry holds all the dividends.
    snapshots = rows.sort("tau").group_by(SNAPSHOT_KEY).agg(pl.sum(*counts), pl.exclude(*counts, "tau").last())
    return replace(merged, snapshots=snapshots.sort(SNAPSHOT_KEY))


def is_a_break(ratio: pl.Expr, elapsed: pl.Expr, vol: float | None = None) -> pl.Expr:
    """Whether a spot is too far from an earlier one to be the same underlying, short of a split or a crash.

    No chain can tell this, as another underlying's quotes agree with their own spot.
    """
    limit = pl.when(elapsed <= _SUDDEN).then(math.log(_MOST_JUMP)).otherwise(math.inf)
    if vol is not None:
        deviation = vol * (elapsed.dt.total_days() / DAYS_PER_YEAR).sqrt()
        limit = pl.min_horizontal(limit, (_MOST_DEVIATIONS * deviation).clip(*_USUAL_LIMITS))
    return ratio.log().abs() > limit


def check_joins_up(added: pl.DataFrame, stored: pl.DataFrame) -> None:
    """Refuses new days whose spot jumps from that of the stored days beside them."""
    parts = stored.select("date", "spot", new=False), added.select("date", "spot", new=True)
    days = pl.concat(parts).drop_nulls().unique("date", keep="last").sort("date")
    jumps = days.with_columns(pl.all().shift().name.suffix("_before")).filter(
        pl.col("new") != pl.col("new_before"),
        is_a_break(pl.col("spot") / pl.col("spot_before"), pl.col("date") - pl.col("date_before")),
    )
    if len(jumps):
        date, spot, _, date_before, spot_before, _ = jumps.row(0)
        raise DataError(
            f"The spot goes from {spot_before:g} on {date_before} to {spot:g} on {date}, "
            "so these files look like another underlying.",
            "Give another `name`. If it is a split or a crash, add `replace=True`.",
        )
