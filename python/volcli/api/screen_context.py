"""The context of a screen: its expiries and surfaces, and the evidence of the days before it.

Each day's gaps are judged once and stored in a file of their own, so a new day costs only itself.
"""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from volcli.analysis.evidence import HORIZONS, cases_of, evidence_of, gaps_of
from volcli.analysis.figures.table import Figures
from volcli.analysis.levels import CLOSES_RECALLED, FIGURES, expiry_gaps, next_events, surface_gaps
from volcli.analysis.screen import CONTEXT_FORMAT, Context, with_gain
from volcli.api.screen_universe import judged_alone
from volcli.core.errors import StoreError
from volcli.core.rows import in_blocks
from volcli.core.watch import Watch
from volcli.market.events import EVENT_SCHEMA
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue
from volcli.store.catalogue import Catalogue
from volcli.store.events import events_for, loaded_events
from volcli.store.figures import digest_of

_SNAPSHOTS_RECALLED, _QUOTES_RECALLED = 60, 500_000
"""The most snapshots of an underlying, and sound quotes of all, that evidence is drawn from."""
_LONGEST_RECALL = dt.timedelta(days=365)
_QUOTES_AT_ONCE = 500_000
_IDENTITY = ["symbol", "time", "read", "sound", "digest", "spot", "implied_spot"]
"""The columns of a snapshot's row that change when its quotes do."""


def context_of(
    catalogue: Catalogue,
    key: str | None,
    snapshots: pl.DataFrame,
    judged: pl.DataFrame | None,
    folder: Path,
    threads: int,
    watch: Watch,
) -> Context:
    """The context of stored snapshots, whose quotes may have been `judged` without a model already."""
    judged = judged_alone(catalogue, snapshots, threads) if judged is None else judged
    expiries = expiry_gaps(judged, catalogue.venues)
    first, last = snapshots.select(pl.min("date").alias("first"), pl.max("date")).row(0)
    index = catalogue.snapshots(key, first - _LONGEST_RECALL, last).filter(pl.col("sound") > 0)
    figures, cases = _no_figures(snapshots), None
    if len(earlier := _recalled(index.filter(pl.col("date") < first))):
        if first == last and len(index.filter(date=last)) == len(snapshots):
            _store(folder, snapshots.sort(SNAPSHOT_KEY), gaps_of(judged, expiries))
        since = earlier.select(pl.min("date")).item() - dt.timedelta(days=2 * CLOSES_RECALLED)
        wanted = pl.col("date").is_between(since, last)
        figures = Figures(catalogue, key, threads, watch, (since, last)).rows(wanted, [*SNAPSHOT_KEY, *FIGURES])
    surfaces = surface_gaps(figures)
    if len(earlier):
        cases = cases_of(stored_gaps(catalogue, earlier, folder, threads, watch), surfaces)
    return _assembled(snapshots, expiries, surfaces, evidence_of(cases), events_for(catalogue), catalogue.venues)


def context_alone(judged: pl.DataFrame, venue: Venue, evidence: pl.DataFrame | None, *, simulated: bool) -> Context:
    """The context of one snapshot that is not stored."""
    snapshots = judged.head(1).select(SNAPSHOT_KEY).cast({"symbol": pl.String})
    venues = dict.fromkeys(snapshots["symbol"], venue)
    calendar = EVENT_SCHEMA.to_frame() if simulated else loaded_events()
    surfaces = surface_gaps(_no_figures(snapshots))
    evidence = evidence_of(None) if evidence is None else evidence
    return _assembled(snapshots, expiry_gaps(judged, venues), surfaces, evidence, calendar, venues)


def stored_gaps(
    catalogue: Catalogue, snapshots: pl.DataFrame, folder: Path, threads: int, watch: Watch
) -> pl.DataFrame:
    """The gaps of some whole days, of which those that are not in the folder yet are judged and stored."""
    days, found = snapshots.sort("date", "symbol", "time").partition_by("date", as_dict=True), {}
    for (date,), rows in days.items():
        with suppress(StoreError):
            found[date] = CONTEXT_FORMAT.read_table(_path(folder, rows))
    missing = snapshots.filter(~pl.col("date").is_in(list(found))).sort("date", "symbol", "time")
    for first, last in in_blocks(missing["date"], missing["read"], _QUOTES_AT_ONCE) if len(missing) else ():
        watch.report("Judging earlier days", len(found), len(days))
        judged = judged_alone(catalogue, missing.filter(pl.col("date").is_between(first, last)), threads)
        for (date,), gaps in gaps_of(judged, expiry_gaps(judged, catalogue.venues)).group_by("date"):
            _store(folder, days[date,], gaps)
            found[date] = gaps
    return pl.concat(found[date] for date in sorted(found))


def _path(folder: Path, day: pl.DataFrame) -> Path:
    """The file for the gaps of a day's snapshots, which are in order."""
    return folder / f"gaps-{day['date'][0]}-{digest_of(day[_IDENTITY].rows())}.parquet"


def _store(folder: Path, day: pl.DataFrame, gaps: pl.DataFrame) -> None:
    with suppress(StoreError):
        CONTEXT_FORMAT.write_table(_path(folder, day), gaps)


def _recalled(earlier: pl.DataFrame) -> pl.DataFrame:
    """The latest whole days among some snapshots: as many as the limits allow, and enough for the longest horizon."""
    days = (
        earlier.group_by("date")
        .agg(pl.sum("sound"), steps=pl.len() / pl.n_unique("symbol"))
        .sort("date", descending=True)
    )
    steps, quotes = (pl.col(name).cum_sum().shift(fill_value=0) for name in ("steps", "sound"))
    is_needed = steps <= max(HORIZONS.values())
    chosen = days.filter(is_needed | ((steps < _SNAPSHOTS_RECALLED) & (quotes < _QUOTES_RECALLED)))
    return earlier.join(chosen, on="date", how="semi", maintain_order="left")


def _no_figures(snapshots: pl.DataFrame) -> pl.DataFrame:
    unknown = dict.fromkeys(FIGURES, pl.lit(None, pl.Float64))
    return snapshots.select(SNAPSHOT_KEY).with_columns(**unknown | {"is_close": False})


def _assembled(
    snapshots: pl.DataFrame,
    expiries: pl.DataFrame,
    surfaces: pl.DataFrame,
    evidence: pl.DataFrame,
    calendar: pl.DataFrame,
    venues: Mapping[str, Venue],
) -> Context:
    """The context with its expiries in order of `worth`, and its surfaces in order of size."""
    expiries = with_gain(expiries.drop_nulls("side"), pl.col("gap"), evidence, "expiry")
    expiries = expiries.sort(pl.col("verdict") != "in line", "worth", descending=True, maintain_order=True)
    surfaces = next_events(snapshots.select(SNAPSHOT_KEY), calendar, venues).join(
        surfaces, on=SNAPSHOT_KEY, how="left", maintain_order="left"
    )
    surfaces = surfaces.sort("size", descending=True, nulls_last=True, maintain_order=True)
    return Context(expiries.drop("date", "time"), surfaces.drop("date", "time"), evidence)
