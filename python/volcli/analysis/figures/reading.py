"""The stored quotes that the figures rest on. Of a dense chain that is a sixth, so they are chosen while packed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.rows import rows_between
from volcli.core.units import DAYS_PER_YEAR, Floats, Ints
from volcli.market.pricing import borrow_rate, escrowed_forwards
from volcli.market.quotes import SNAPSHOT_KEY, PackedQuotes, Verdicts, stored_columns
from volcli.store.universe import Universe

QUOTED = ["strike", "right", "bid", "ask", "mid", "iv", "iv_bid", "iv_ask"]
"""What is read of each quote."""
_PRICED_FORWARDS = ["parity", "file"]
_STRIKES_A_SIDE = 8
_TAU, _MONTH, _IS_DENSE = pl.col("tau"), 30 / DAYS_PER_YEAR, pl.col("sound") >= 4 * _STRIKES_A_SIDE
_IS_WHOLE = (
    ~_IS_DENSE
    | _TAU.eq_missing(pl.when(_IS_DENSE, _TAU <= _MONTH).then(_TAU).max().over("snapshot"))
    | _TAU.eq_missing(pl.when(_IS_DENSE, _TAU > _MONTH).then(_TAU).min().over("snapshot"))
)
"""Whether all of an expiry's quotes are read. Wings count only at 30 days, so of a dense expiry that is not next to
those only the vol at the money is wanted, which `_STRIKES_A_SIDE` give."""


@dataclass(frozen=True)
class Reading:
    """The quotes of some snapshots that are read."""

    expiries: pl.DataFrame
    """Every expiry, with its `snapshot`'s number and carry, its `borrow`, and whether it `is_whole`."""
    sound: PackedQuotes
    """The sound quotes: all of an expiry that is whole, and those nearest the money of another."""
    whole: PackedQuotes
    """Every quote of the expiries that are whole, with its `status` under the filters."""


def read_for_figures(universe: Universe, snapshots: pl.DataFrame) -> Reading:
    """The quotes that the figures of some snapshots rest on."""
    contents = universe.catalogue.contents(snapshots, stored_columns([*QUOTED, "status"]))
    files = contents.kept, contents.rest
    verdicts = [file.sifted(universe.filters, is_grid=universe.settings.is_grid) for file in files]
    expiries = _with_carry(contents.kept.expiries, snapshots)
    expiries = expiries.with_columns(sound=sum(one.expiries["kept"] for one in verdicts))
    expiries = expiries.with_columns(is_whole=_IS_WHOLE)
    judged = [
        PackedQuotes(expiries.with_columns(file.expiries["size"]), file.quotes.with_columns(status=one.verdicts))
        for file, one in zip(files, verdicts, strict=True)
    ]
    sound = PackedQuotes.joined([file.at(_sound_rows(file, one)) for file, one in zip(judged, verdicts, strict=True)])
    return Reading(expiries, sound, _whole(*judged))


def _sound_rows(file: PackedQuotes, verdicts: Verdicts) -> Ints:
    """The positions of the sound quotes that are read. An expiry's are in order of strike."""
    rows, counts = np.flatnonzero(verdicts.verdicts == 0), verdicts.expiries["kept"].to_numpy().astype(np.int64)
    ends, strikes = counts.cumsum(), file.quotes["strike"].to_numpy()
    is_above = strikes[rows] > np.repeat(file.expiries["forward"].to_numpy(), counts)
    above = np.append(np.flatnonzero(is_above), len(rows))
    middles = np.minimum(above[np.searchsorted(above, ends - counts)], ends)
    reach = np.where(file.expiries["is_whole"].to_numpy(), counts, _STRIKES_A_SIDE)
    return rows[rows_between(np.maximum(middles - reach, ends - counts), np.minimum(middles + reach, ends))]


def _whole(kept: PackedQuotes, rest: PackedQuotes) -> PackedQuotes:
    """The expiries that are read whole, each with its quotes from both files."""
    is_whole = kept.expiries["is_whole"].to_numpy()
    sizes = np.column_stack([file.expiries["size"].to_numpy() for file in (kept, rest)]).astype(np.int64)
    ends = sizes.cumsum(axis=0) + np.array([0, len(kept.quotes)])
    rows = rows_between((ends - sizes)[is_whole].ravel(), ends[is_whole].ravel())
    expiries = kept.expiries.with_columns(pl.col("size") + rest.expiries["size"]).filter(is_whole)
    return PackedQuotes(expiries, pl.concat([kept.quotes, rest.quotes], how="diagonal")[rows])


def _with_carry(expiries: pl.DataFrame, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The expiries with their snapshots' carry, and where prices gave the forward, its yield beyond the dividends."""
    carries = snapshots.select(*SNAPSHOT_KEY, "implied_spot", "is_american", "on_futures").with_row_index("snapshot")
    expiries = expiries.join(carries, on=SNAPSHOT_KEY, maintain_order="left")
    is_priced = pl.col("forward_source").is_in(_PRICED_FORWARDS) & ~pl.col("on_futures")
    return expiries.with_columns(borrow=pl.when(is_priced).then(_borrow_rates(expiries, snapshots)))


def _borrow_rates(expiries: pl.DataFrame, snapshots: pl.DataFrame) -> Floats:
    listed = zip(snapshots["dividend_times"].to_list(), snapshots["dividend_amounts"].to_list(), strict=True)
    schedules = [list(zip(times, amounts, strict=True)) for times, amounts in listed]
    spot, tau, rate, owner, forward = (
        expiries[name].to_numpy() for name in ("implied_spot", "tau", "rate", "snapshot", "forward")
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # An expiry may have settled already.
        return borrow_rate(forward, escrowed_forwards(spot, tau, rate, schedules, owner), tau)
