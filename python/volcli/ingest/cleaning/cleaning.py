"""A batch of quotes as read, turned into what is stored."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.errors import DataError
from volcli.ingest.cleaning.contracts import in_order
from volcli.ingest.cleaning.disagreements import implied_spots, judge_dividends, judge_given_spot
from volcli.ingest.cleaning.dividends import check_dividends
from volcli.ingest.cleaning.expiries import find_expiries
from volcli.ingest.cleaning.plausibility import find_faults
from volcli.ingest.cleaning.reasons import IMPLAUSIBLE, KEPT, NO_FORWARD, first_that_applies
from volcli.ingest.cleaning.solving import solve
from volcli.ingest.cleaning.spots import check_spots, with_spots_and_strikes
from volcli.market.quotes import SLICE_KEY
from volcli.market.series import with_rates
from volcli.store.datasets import Settings
from volcli.store.parts import EXPIRY_COLUMNS

_PRICES = {"bid and ask": ["bid", "ask"], "mid": ["mid"], "none": []}
_KEPT_AS_READ = ("iv", "volume", "open_interest")


@dataclass(frozen=True)
class Surroundings:
    """What an import knows beside the chains."""

    spot: float | pl.DataFrame | None
    rate: float | None
    series: pl.DataFrame
    dividends: pl.DataFrame | None


@dataclass(frozen=True)
class Cleaned:
    tables: dict[str, pl.DataFrame]
    """A part, by `PART_KINDS`."""
    days: pl.DataFrame
    forwards: pl.DataFrame
    """The `date` and the forward's `source` of each expiry with a kept quote."""
    assumptions: list[str]
    faults: list[DataError]
    """Why each implausible day is left out."""


def clean(quotes: pl.DataFrame, settings: Settings, around: Surroundings, threads: int) -> Cleaned:
    quotes, assumptions = with_spots_and_strikes(quotes, around.spot)
    quotes, repeats = in_order(quotes)
    expiries = with_rates(find_expiries(quotes, settings), around.rate, around.series)
    check_spots(expiries)
    check_dividends(around.dividends, expiries, settings.filters.max_days)
    solved = solve(quotes, expiries, around.dividends, settings, threads)
    doubts, faults = _judge_given(quotes, solved.expiries, settings, around)
    # Neither the spot nor the other expiries tell where a future stands.
    guessed = pl.col("live") & (pl.col("forward_source") != "parity") & ~pl.col("is_stated") & settings.on_futures
    faults |= find_faults(quotes, solved.expiries.with_columns(live=pl.col("live") & ~guessed), settings)
    late_reasons = {IMPLAUSIBLE: pl.col("date").is_in(list(faults)), NO_FORWARD: guessed}
    if (reasons := solved.expiries.select(first_that_applies(late_reasons)).to_series()).count():
        expiries = expiries.with_columns(reason=reasons.fill_null(expiries["reason"]))
        solved = solve(quotes, expiries, around.dividends, settings, threads)
    assumptions += [line for date, line in doubts if date not in faults]
    if expiries["before_the_close"].any():
        assumptions.append("Time to expiry counts from the quotes' time of day, in New York time.")
    if expiries["in_the_morning"].any():
        assumptions.append(f"Monthly {settings.symbol} options settle at the open.")

    # Quotes that the filters leave out are stored too, as a backtest must follow a contract wherever it goes.
    followed = pl.col("reason").is_null() | pl.col("reason").eq_missing("expiry too near")
    expiries = solved.expiries.with_columns(rest=pl.when(followed).then(pl.col("size") - pl.col(KEPT)).otherwise(0))
    is_rest = pl.Series(np.repeat((expiries["rest"] > 0).to_numpy(), expiries["size"].to_numpy())) & ~solved.kept
    quoted = ["strike", "is_call", *_PRICES[settings.prices]]
    kept = quotes.select(name for name in quotes.columns if name in quoted or name in _KEPT_AS_READ)
    tables = {
        "kept": kept.filter(solved.kept).with_columns(solved.vols),
        "rest": quotes.select(quoted).filter(is_rest),
        "expiries": expiries.filter("live").select(*SLICE_KEY, *EXPIRY_COLUMNS, "forward_source", KEPT, "rest"),
    }
    days = (
        _counts(expiries, repeats)
        .join(_digests(expiries), on="date", how="left")
        .join(solved.carries, on="date", how="left")
    )
    closes = (
        expiries.filter(~pl.col("reason").is_in(["market closed", IMPLAUSIBLE]).fill_null(False))
        .group_by("date")
        .agg(pl.first("spot", "rate_source"))
    )
    source = pl.when("is_stated").then(pl.lit("file")).otherwise(pl.col("forward_source").cast(pl.String))
    forwards = expiries.filter(pl.col(KEPT) > 0).select("date", source=source)
    return Cleaned(
        tables, days.join(closes, on="date", how="left").sort("date"), forwards, assumptions, list(faults.values())
    )


def _judge_given(
    quotes: pl.DataFrame, expiries: pl.DataFrame, settings: Settings, around: Surroundings
) -> tuple[list[tuple[dt.date, str]], dict[dt.date, DataError]]:
    if settings.on_futures or (around.spot is None and around.dividends is None):
        return [], {}
    paired = implied_spots(expiries, around.dividends)
    of_spot, faults = ({}, {}) if around.spot is None else judge_given_spot(quotes, expiries, paired, settings)
    of_dividends = {} if around.dividends is None else judge_dividends(paired, around.dividends)
    return [*of_spot.items(), *of_dividends.items()], faults


def _counts(expiries: pl.DataFrame, repeats: pl.DataFrame) -> pl.DataFrame:
    """`date`, `read`, `kept`, and `dropped`, a list of reasons and counts."""
    judged = (
        expiries.group_by("date")
        .agg(pl.sum(*_core.VERDICTS))
        .unpivot(index="date", variable_name="reason", value_name="count")
    )
    whole = expiries.drop_nulls("reason").group_by("date", "reason").agg(count=pl.sum("size"))
    counts = pl.concat(part.cast({"reason": pl.String, "count": pl.Int64}) for part in (judged, whole, repeats))
    is_kept = pl.col("reason") == KEPT
    dropped = pl.struct("reason", "count").filter(~is_kept, pl.col("count") > 0)
    return counts.group_by("date").agg(
        read=pl.sum("count"), kept=pl.col("count").filter(is_kept).sum(), dropped=dropped
    )


def _digests(expiries: pl.DataFrame) -> pl.DataFrame:
    """Each day's checksums, from its expiries' own. Polars' hash would not do: it may change between releases."""
    days = expiries["date"].rle().struct.unnest()
    salt = expiries.select(
        2 * (pl.col("expiry").cast(pl.Int64) + (1e4 * pl.col("spot").fill_null(0)).round().cast(pl.Int64)) + 1
    )
    starts, odd = (days["len"].cum_sum() - days["len"]).to_numpy(), salt.to_series().to_numpy().view(np.uint64)
    sums = {name: np.add.reduceat(expiries[name].to_numpy() * odd, starts) for name in ("digest", "digest_as_read")}
    return pl.DataFrame({"date": days["value"], **sums})
