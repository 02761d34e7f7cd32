"""A batch of quotes as read, turned into what is stored."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.data.dataset import Settings
from volcli.data.importing.contracts import in_order
from volcli.data.importing.expiries import find_expiries
from volcli.data.importing.reasons import (
    CODE,
    FILTERED,
    KEPT,
    REASON,
    REASONS,
    UNDROPPED,
    drop_where,
    first_that_applies,
)
from volcli.data.importing.solving import solve
from volcli.data.importing.spots import with_spots_and_strikes
from volcli.data.layouts.reader import AS_READ
from volcli.data.market.rates import with_rates
from volcli.domain.pricing import NO_VOL_REASONS
from volcli.domain.quotes import QUOTE_KEY, RIGHT, SLICE_KEY

KEPT_COLUMNS = [
    *QUOTE_KEY,
    "bid",
    "ask",
    "mid",
    "spot",
    "forward",
    "tau",
    "rate",
    "iv",
    "iv_bid",
    "iv_ask",
    "volume",
    "open_interest",
]
REST_COLUMNS = [*QUOTE_KEY, "bid", "ask", "mid", "reason"]

_BID, _ASK, _MID, _IV = map(pl.col, ("bid", "ask", "mid", "iv"))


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
    """By `PART_KINDS`."""
    days: pl.DataFrame
    assumptions: list[str]


def clean(quotes: pl.DataFrame, settings: Settings, around: Surroundings, threads: int) -> Cleaned:
    quotes, assumptions = with_spots_and_strikes(quotes, around.spot)
    quotes = in_order(
        quotes.with_columns(root=pl.col("root").fill_null("") if "root" in quotes else pl.lit("", pl.Categorical()))
    )
    read, dropped_early = quotes.select("date", "reason"), not quotes.select(UNDROPPED.all()).item()
    quotes = quotes.filter(UNDROPPED) if dropped_early else quotes
    quotes = quotes.with_columns(
        pl.lit(None, AS_READ[name]).alias(name)
        for name in ("bid", "ask", "mid", "iv", "volume", "open_interest")
        if name not in quotes
    )
    expiries = with_rates(find_expiries(quotes, settings), around.rate, around.series)
    expiry_of = pl.Series(np.repeat(np.arange(len(expiries), dtype=np.uint32), expiries["size"].to_numpy()))
    quotes = _judge_prices(quotes.with_columns(expiries.select("reason", "spot")[expiry_of]), settings)
    solved = solve(quotes, expiries, around.dividends, settings, threads)
    expiries = solved.expiries
    quotes = _judge_vols(
        quotes.with_columns(
            *solved.vols if len(solved.vols) else (), expiries["forward"].gather(expiry_of), expiry_of=expiry_of
        ),
        settings,
    )

    right = pl.when("is_call").then(pl.lit("call", RIGHT)).otherwise(pl.lit("put", RIGHT)).alias("right")
    kept = quotes.filter(UNDROPPED)
    kept = kept.with_columns(right, *expiries.select("tau", "rate")[kept["expiry_of"]]).select(KEPT_COLUMNS)
    # Beside a bid and an ask the mid says nothing, and would be a third of the file.
    rest = quotes.select(*REST_COLUMNS[:4], "is_call", "bid", "ask", "mid", "reason").filter(
        pl.col("reason") >= CODE[FILTERED[0]]
    )
    rest = rest.with_columns(
        right, mid=pl.when(_ASK.is_null()).then(_MID), reason=pl.Series(REASONS, dtype=REASON).gather(rest["reason"])
    )
    verdicts = pl.concat([quotes.select("date", "reason"), read.filter(~UNDROPPED)])
    live = expiries.filter((UNDROPPED | (pl.col("reason") > CODE["expired"])))
    tables = {
        "kept": kept,
        "rest": rest.select(REST_COLUMNS),
        "expiries": live.select(*SLICE_KEY, "tau", "rate", "forward", "forward_source"),
    }
    days = _count_days(verdicts).join(_digests(kept), on="date", how="left").join(solved.carries, on="date", how="left")
    closes = (
        expiries.filter(pl.col("reason") != CODE["market closed"])
        .group_by("date")
        .agg(pl.first("spot"), pl.first("rate_source"))
    )
    if expiries["in_the_morning"].any():
        assumptions.append(f"Monthly {settings.symbol} options settle at the open.")
    return Cleaned(tables, days.join(closes, on="date", how="left").sort("date"), assumptions)


def _judge_prices(quotes: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    two_sided = pl.lit(quotes["ask"].null_count() < len(quotes))
    mid = pl.when(_ASK.is_not_null()).then((_BID.fill_null(0) + _ASK) / 2).otherwise(_MID)
    priced = pl.lit(settings.iv == "recomputed" or quotes["mid"].null_count() < len(quotes)) | two_sided
    unsound = first_that_applies(
        {
            "no price": priced & ((_MID.fill_null(0) <= 0) | (_BID < 0)),
            "crossed": _BID > _ASK,
            "zero bid": _ASK.is_not_null() & (_BID.fill_null(0) == 0),
        }
    )
    tests = {"wide spread": _ASK - _BID > (settings.filters.max_spread + 1e-9) * _MID}
    if settings.filters.preset == "classic":
        tests["in the money"] = (
            pl.when("is_call").then(pl.col("strike") <= pl.col("spot")).otherwise(pl.col("strike") >= pl.col("spot"))
        )
    return (
        quotes.lazy()
        .with_columns(mid=mid)
        .with_columns(unsound=unsound)
        .with_columns(
            sound=(pl.col("unsound") == CODE[KEPT]) & (UNDROPPED | (pl.col("reason") > CODE["expired"])),
            reason=pl.when(UNDROPPED).then("unsound").otherwise("reason"),
        )
        .with_columns(drop_where(tests))
        .with_columns(wanted=UNDROPPED)
        .collect(engine="in-memory")
    )


def _judge_vols(quotes: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    filters, tests = settings.filters, {}
    if settings.iv == "recomputed":
        tests = {reason: pl.col("failure") == code for code, reason in enumerate(NO_VOL_REASONS) if code}
        quotes = quotes.with_columns(pl.col("iv", "iv_bid", "iv_ask").fill_nan(None))
    else:
        quotes = quotes.with_columns(iv_bid=pl.lit(None, pl.Float64), iv_ask=pl.lit(None, pl.Float64))
    outside = pl.col("strike") >= pl.col("forward")
    if "is_grid" in quotes:
        quotes = quotes.with_columns(is_call=outside)
    if filters.preset != "classic":
        tests["in the money"] = pl.col("is_call") != outside
    tests |= {
        "vol missing": _IV.fill_null(0) == 0,
        "vol negative": _IV < 0,
        "vol too low": _IV < filters.min_iv,
        "vol too high": _IV > filters.max_iv,
    }
    return quotes.with_columns(drop_where(tests))


def _count_days(verdicts: pl.DataFrame) -> pl.DataFrame:
    """`date`, `read`, `kept`, and `dropped`, a list of reasons and counts."""
    numbers = verdicts["date"].to_physical().to_numpy()
    first = int(numbers.min())
    counts = np.bincount((numbers - first) * len(REASONS) + verdicts["reason"].to_numpy())
    cells = np.flatnonzero(counts)
    table = pl.DataFrame(
        {
            "date": pl.Series(cells // len(REASONS) + first, dtype=pl.Int32).cast(pl.Date),
            "reason": pl.Series(REASONS).gather(cells % len(REASONS)),
            "count": counts[cells],
        }
    )
    is_kept = pl.col("reason") == KEPT
    return table.group_by("date").agg(
        read=pl.sum("count"),
        kept=pl.col("count").filter(is_kept).sum(),
        dropped=pl.struct("reason", "count").filter(~is_kept),
    )


def _digests(kept: pl.DataFrame) -> pl.DataFrame:
    """A checksum of each day's kept quotes. Polars' own hash may change between its releases."""
    runs = kept["date"].rle().struct.unnest()
    mixed = np.zeros(len(kept), np.uint64)
    for name in ("strike", "tau", "spot", "forward", "iv"):
        mixed ^= kept[name].to_numpy().view(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    sums = np.add.reduceat(mixed, (runs["len"].cum_sum() - runs["len"]).to_numpy()) if len(kept) else mixed
    return pl.DataFrame({"date": runs["value"], "digest": sums})
