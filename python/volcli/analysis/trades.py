"""What signals would have made, traded on later quotes and delta-hedged."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.screen import ASSUMED_HALF_SPREAD, FEE_IN_CENTS
from volcli.core.checks import within
from volcli.core.units import DAYS_PER_YEAR
from volcli.features.stock_splits import jumps
from volcli.market.pricing import cent_of, european_options, with_greeks
from volcli.market.quotes import CONTRACT, QUOTE_KEY, SLICE_KEY, values_of
from volcli.market.venue import Venue, last_sessions
from volcli.store.datasets import Dataset

ADVERSE_VOL = 0.25
"""The share by which the vol is taken to have moved against a position that has no sound quote to close on."""
_WIDEST_PENNY_SPREAD = 10.1
"""The cents of spread beyond which a quote is no price, if its spread is also wider than its mid."""
_LONGEST_WAIT = dt.timedelta(days=7)
_SIGN = pl.when(pl.col("side") == "buy").then(1).otherwise(-1)


@dataclass(frozen=True)
class Rules:
    """How a backtest trades."""

    hold: int = 5
    """Days with quotes from entry to exit. A position is closed on its last such day before expiry at the latest."""
    fee: float | None = None
    """The fee for a contract, each way. By default 0.65 for a US one, and in proportion to tick and size for others."""
    hedge_cost: float = 0.5
    """The cost of hedging, in basis points of the underlying traded."""

    def checked(self) -> "Rules":
        within("hold", self.hold, 1, 250)
        within("fee", self.fee or 0, 0, 10**6)
        within("hedge_cost", self.hedge_cost, 0, 1000)
        return self

    def fee_for(self, venue: Venue, multiplier: pl.Expr) -> pl.Expr:
        """The fee for one contract, each way."""
        return pl.lit(self.fee) if self.fee is not None else (FEE_IN_CENTS * cent_of(venue) * multiplier).round(10)


def trade(signals: pl.DataFrame, dataset: Dataset, rules: Rules) -> pl.DataFrame:
    """Each signal, a kept quote with a `side` and a `multiplier`, with its `outcome` and its `profit` for one contract.

    The outcome is `closed`, `settled` for want of a quote to close on, or `unfilled` for want of one to open on.
    Where the data ends first, it is `too_late` to open, or `cut_short`, with an `open_profit` in place of a `profit`.
    It is `split`, with no profit, where a stock split replaces the contract before the exit.
    """
    days = (
        dataset.counts()
        .select("date")
        .with_row_index("step")
        .cast({"step": pl.Int64})
        .join(dataset.days.select("date", "spot"), on="date", maintain_order="left")
    )
    dates, end = days["date"].to_numpy(), days["date"][-1]
    calendar = dataset.venue.sessions(days["date"][0], max([end, *signals["expiry"].unique()]))
    settles = last_sessions(signals["expiry"].to_numpy(), calendar)
    last_before_expiry = pl.Series(np.searchsorted(dates, settles) - 1)
    plans = signals.with_row_index("trade").join(days.select("date", "step"), on="date", maintain_order="left")
    plans = plans.with_columns(
        opens=pl.col("step") + 1, closes=pl.min_horizontal(pl.col("step") + 1 + rules.hold, last_before_expiry)
    )
    is_held = pl.col("closes") > pl.col("opens")
    is_split = is_held & _spans_a_split(plans, days, dataset)
    held = plans.filter(is_held & ~is_split)
    results = _results(_path(held, days, dataset), dataset.venue, rules) if len(held) else _RESULT.to_frame()
    table = plans.join(results, on="trade", how="left", maintain_order="left")
    lives_on = pl.Series(np.busday_count(end + dt.timedelta(days=1), settles, busdaycal=calendar) > 0)
    unfinished = (pl.col("opens") + rules.hold >= len(days)) & lives_on
    cut_short = unfinished & pl.col("outcome").is_not_null()
    return table.with_columns(
        outcome=pl.when(cut_short)
        .then(pl.lit("cut_short"))
        .when(is_split)
        .then(pl.lit("split"))
        .when(unfinished & ~is_held)
        .then(pl.lit("too_late"))
        .otherwise(pl.col("outcome").fill_null("unfilled")),
        profit=pl.when(~cut_short).then("profit"),
        open_profit=pl.when(cut_short).then("profit"),
    ).drop("trade", "step", "opens", "closes")


def _spans_a_split(plans: pl.DataFrame, days: pl.DataFrame, dataset: Dataset) -> pl.Expr:
    spanned = days.filter(pl.col("step").is_between(pl.lit(plans["step"]).min(), pl.lit(plans["closes"]).max()))["date"]
    found = jumps(dataset, spanned[0], spanned[-1]) if len(spanned) else []
    steps = days.filter(pl.col("date").is_in([jump.after for jump in found if jump.is_split]))["step"]
    return pl.any_horizontal(False, *((pl.col("step") < step) & (pl.col("closes") >= step) for step in steps))


_RESULT = pl.Schema(
    {"trade": pl.UInt32, "outcome": pl.String, "entry_date": pl.Date, "exit_date": pl.Date}
    | dict.fromkeys(("entry_price", "exit_price", "spread_cost", "hedge", "fees", "profit"), pl.Float64)
)


def _path(plans: pl.DataFrame, days: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """A row for each day that a position is open, with that day's forward, delta and quote, whether kept or not."""
    known = plans.select(
        "trade",
        "side",
        *CONTRACT,
        "rate",
        multiplier=pl.col("multiplier").fill_null(1),
        signalled="date",
        signal_iv="iv",
        signal_tau="tau",
        growth=(pl.col("forward") / pl.col("spot")).log() / pl.col("tau"),
        step=pl.int_ranges("opens", pl.col("closes") + 1),
    )
    path = known.explode("step").join(days, on="step").sort("trade", "step")
    first, last = path["date"].sort().gather([0, -1])
    columns = [*QUOTE_KEY, "bid", "ask", "mid", "iv"]
    quotes = dataset.read_all(first, last, columns=columns, only=path["date"].unique())
    quotes = quotes.with_columns(iv=pl.when(status="kept").then("iv")).drop("status")
    path = path.join(quotes, on=QUOTE_KEY, how="left", maintain_order="left")
    path = path.join(
        dataset.expiries(first, last).select(*SLICE_KEY, "forward"), on=SLICE_KEY, how="left", maintain_order="left"
    )
    if dataset.settings.prices == "mid":
        half = ASSUMED_HALF_SPREAD[0] * cent_of(dataset.venue) + ASSUMED_HALF_SPREAD[1] * pl.col("mid")
        path = path.with_columns(bid=(pl.col("mid") - half).clip(0), ask=pl.col("mid") + half)
    tau = (pl.col("signal_tau") - (pl.col("date") - pl.col("signalled")).dt.total_days() / DAYS_PER_YEAR).clip(1e-4)
    path = path.with_columns(
        tau=tau,
        bid=pl.col("bid").fill_null(0),
        vol=pl.col("iv").forward_fill().over("trade").fill_null(pl.col("signal_iv")),
    )
    path = path.with_columns(pl.col("forward").fill_null(pl.col("spot") * (pl.col("growth") * pl.col("tau")).exp()))
    if dataset.venue.on_futures:
        # The hedge, and what exercise delivers, is the expiry's own future.
        path = path.with_columns(spot="forward")
    return with_greeks(path, "vol")


def _results(path: pl.DataFrame, venue: Venue, rules: Rules) -> pl.DataFrame:
    """A row for each trade that could be opened, with its money for one contract."""
    size, widest = pl.col("multiplier"), _WIDEST_PENNY_SPREAD * cent_of(venue)
    bid, ask, buys = pl.col("bid"), pl.col("ask"), pl.col("side") == "buy"
    options = european_options(path)
    adverse = pl.Series(options.prices(values_of(path, pl.col("vol") * (1 - _SIGN * ADVERSE_VOL))))
    path = path.with_columns(
        sound=(
            (ask > 0) & (bid >= 0) & (ask - bid).is_between(0, pl.max_horizontal((ask + bid) / 2, widest))
        ).fill_null(False),
        adverse=adverse,
        intrinsic=replace(options, forward=path["spot"].to_numpy(), tau=0).prices(0),
    )
    # Shares are financed and earn dividends, so a hedge gains what the expiry's forward does.
    shares = -_SIGN * pl.col("delta")
    held = pl.when(pl.int_range(pl.len()) < pl.len() - 1).then(shares).otherwise(0)
    trades = path.group_by("trade", maintain_order=True).agg(
        pl.first("side", "multiplier"),
        filled=(pl.col("sound") & (buys | (bid > 0)) & (pl.col("date") - pl.col("signalled") <= _LONGEST_WAIT)).first(),
        sound=pl.last("sound"),
        entry_date=pl.first("date"),
        exit_date=pl.last("date"),
        entry_price=pl.when(buys).then(ask).otherwise(bid).first(),
        quoted_exit=pl.when(buys).then(bid).otherwise(ask).last(),
        adverse=pl.last("adverse"),
        intrinsic=pl.last("intrinsic"),
        entry_spread=(ask - bid).first(),
        last_spread=(ask - bid).filter("sound").last(),
        hedge=(shares * pl.col("spot") * (pl.col("forward").shift(-1) / pl.col("forward") - 1)).sum(),
        turnover=((held - held.shift(fill_value=0)).abs() * pl.col("spot")).sum(),
    )
    worst = (
        pl.when(buys)
        .then((pl.col("adverse") - pl.col("last_spread")).clip(0))
        .otherwise(pl.max_horizontal("adverse", "intrinsic") + pl.col("last_spread"))
    )
    trades = trades.filter("filled").with_columns(
        outcome=pl.when("sound").then(pl.lit("closed")).otherwise(pl.lit("settled")),
        exit_price=pl.when("sound").then("quoted_exit").otherwise(worst),
        spread_cost=size * (pl.col("entry_spread") + pl.col("last_spread")) / 2,
        hedge=size * pl.col("hedge"),
        fees=2 * rules.fee_for(venue, size) + size * pl.col("turnover") * rules.hedge_cost / 1e4,
    )
    profit = size * _SIGN * (pl.col("exit_price") - pl.col("entry_price")) + pl.col("hedge") - pl.col("fees")
    return trades.with_columns(profit=profit).select(_RESULT.names())
