"""What a table of legs would have made, at mid and across the spread, hedged or not."""

from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.backtest.paths import IS_OPTION, paths_of
from volcli.analysis.backtest.timeline import SERIES, TAKES_LAST_MARK, Timeline
from volcli.core.checks import one_of, within
from volcli.core.errors import UsageError
from volcli.core.rows import first_true
from volcli.market.pricing import unit_fee
from volcli.market.venue import Venue

HEDGES = ("daily", "snapshot", "none")
TO_EXPIRY = "expiry"
LEFT_OUT = ("unfilled", "split", "cut_short", "too_late")
"""The outcomes of trades that have no `profit`."""
_MONEY = ["profit_at_mid", "spread_cost", "hedge", "dividends", "fees", "profit"]
_LONGEST_HOLD = 100_000


@dataclass(frozen=True)
class Rules:
    """How a backtest trades. Whatever is None has a default that depends on the source of the trades."""

    hold: int | str | None = None
    """The snapshots from entry to exit, or `expiry`. By default 5 for the screen, and `expiry` for a rule."""
    fee: float | None = None
    """The fee for a contract, each way. By default the venue's: 0.65 for a US one, and by price on Deribit."""
    hedge_cost: float = 0.5
    """The cost of trading the underlying, in basis points."""
    hedge: str | None = None
    """When delta is brought to zero: `daily`, as is the default for the screen, at each `snapshot`, or `none`."""
    delay: int | None = None
    """The snapshots from a signal to its entry, by default 1."""
    exit_days: int | None = None
    """The days to expiry at which a position is closed, if it is still open."""
    snapshots: str = "all"
    """The snapshots that are traded on: `all` that the data set has, or each day's `close`."""

    def checked(self) -> "Rules":
        """The same rules in one spelling. Any that make no sense are refused."""
        hold = self.hold
        if isinstance(hold, str):
            hold = int(hold) if hold.isdecimal() else hold.lower()
        if isinstance(hold, str) and hold != TO_EXPIRY:
            raise UsageError(f"`hold` cannot be {self.hold!r}.", f"Give a number of snapshots, or {TO_EXPIRY}.")
        if isinstance(hold, int):
            within("hold", hold, 1, _LONGEST_HOLD)
        within("fee", self.fee or 0, 0, 10**6)
        within("hedge_cost", self.hedge_cost, 0, 1000)
        within("delay", self.delay or 0, 0, 250)
        within("exit_days", self.exit_days or 0, 0, 10_000)
        hedge = None if self.hedge is None else one_of("hedge", self.hedge, HEDGES)
        return replace(self, hold=hold, hedge=hedge, snapshots=one_of("snapshots", self.snapshots, ("all", "close")))

    def or_else(self, **defaults: int | str) -> "Rules":
        """The same rules, with defaults for whatever is None."""
        return replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})  # type: ignore[arg-type]

    def fee_for(self, venue: Venue, multiplier: pl.Expr, price: pl.Expr) -> pl.Expr:
        """The fee for trading one contract at a price."""
        if self.fee is not None:
            return pl.lit(self.fee)
        return (unit_fee(venue, multiplier, price) * multiplier).round(10)


@dataclass(frozen=True)
class Traded:
    """What some legs made."""

    legs: pl.DataFrame
    """Each with its `outcome`, its dates and prices, and its money for the whole quantity."""
    gains: pl.DataFrame
    """The `profit` and `profit_at_mid` that each `strategy` gained by each `date` and `time`, with open legs at mid."""


def trade(legs: pl.DataFrame, timeline: Timeline, rules: Rules, *, are_own: bool = False) -> Traded:
    """Trades legs that have `strategy`, `trade`, a contract as it was on the day `since`, `quantity` and `multiplier`.

    A leg without a `right` is the underlying. It `opens` and `closes` at steps of the timeline: it is never opened
    where the first is null, and is held to expiry where the second is. A `trade` counts whole or not at all.
    Legs that `are_own`, a user's, cross whatever market is listed, and open at a mark where none is.

    The outcome is `closed`, `expired`, or `settled` at a mark for want of a quote to close on. Without a profit, it is
    `unfilled`; `split`, for one of unknown ratio; or where the data ends first, `too_late` to open, or `cut_short`.
    """
    legs = _with_ends(legs.with_row_index("leg").with_columns(timeline.named_root), timeline)
    held = legs.filter("is_held")
    path = paths_of(held, timeline, with_deltas=rules.hedge != "none", takes_wide=are_own)
    path = _with_money(path.join(held["leg", "strategy", "quantity", "multiplier"], on="leg"), timeline.venue, rules)
    legs = legs.drop("at_last_mark").join(_summed(path, are_own=are_own), on="leg", how="left", maintain_order="left")
    legs = legs.with_columns(outcome=_outcome(len(timeline)))
    is_counted = ~pl.col("outcome").is_in(LEFT_OUT)
    gains = path.join(legs.filter(is_counted), on="leg", how="semi").group_by("strategy", "date", "time")
    is_open = pl.col("outcome") == "cut_short"
    legs = legs.with_columns(open_profit=pl.when(is_open).then("profit")).with_columns(
        pl.when(is_counted).then(pl.col("profit", "profit_at_mid")),
        pl.when(is_counted | is_open).then(pl.col(_FILLS).exclude("profit", "profit_at_mid")),
        early=is_counted & pl.col("early"),
    )
    return Traded(legs.drop(_WORKING), gains.agg(pl.sum("profit", "profit_at_mid")))


_FILLS = [
    "entry_date", "entry_time", "exit_date", "exit_time", "entry_price", "exit_price", "entry_mid", "exit_mid",
    "marked", "wide", *_MONEY,
]  # fmt: skip
_WORKING = [
    "leg", "since", "opens", "closes", "ends", "last_alive", "final", "settled_at", "settled_on", "expires", "is_held",
    "is_unfinished", "is_filled", "is_split", "exits_at_mark", "is_mark_nearer",
]  # fmt: skip


def _with_ends(legs: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The legs with the last step of each, `ends`, and whether it then `expires`.

    One that should expire on a day without a price of the underlying is closed `early`, on its last step.
    """
    count, opens, closes = len(timeline), pl.col("opens"), pl.col("closes")
    legs = legs.join(timeline.settlements(legs), on=SERIES, how="left", maintain_order="left")
    legs = legs.with_columns(pl.col("last_alive").fill_null(count - 1), pl.col("final").fill_null(count))
    outlives = closes.is_null() | (closes > pl.col("last_alive"))
    expires = outlives & pl.col("settled_on").is_not_null()
    is_unfinished = outlives & ~expires & (pl.col("final") == count)
    ends = pl.min_horizontal(closes, "last_alive")
    is_held = (opens < ends) | ((opens == ends) & (expires | ~outlives))
    return legs.with_columns(
        ends=ends,
        expires=expires,
        at_last_mark=(expires & TAKES_LAST_MARK).fill_null(False),
        is_unfinished=is_unfinished,
        early=outlives & ~expires & ~is_unfinished,
        is_held=is_held.fill_null(False),
    )


def _with_money(path: pl.DataFrame, venue: Venue, rules: Rules) -> pl.DataFrame:
    """The path with the `price` that is traded at its ends, and the money that each row brings."""
    is_first, is_last = pl.col("leg").is_first_distinct(), pl.col("leg").is_last_distinct()
    units, mid, spot = pl.col("quantity") * pl.col("multiplier").fill_null(1), pl.col("mid"), pl.col("spot")
    resets = is_first | pl.col("is_close") | (rules.hedge == "snapshot")
    shares = pl.when(is_last | (rules.hedge == "none")).then(0.0).when(resets).then(-units * pl.col("delta"))
    path = path.sort("leg", "step").with_columns(
        shares=shares,
        to_open=pl.when(units > 0).then("ask").otherwise("bid"),
        to_close=pl.when(units > 0).then("bid").otherwise("ask"),
    )
    path = path.with_columns(pl.col("shares").forward_fill().over("leg").fill_null(0))
    before = pl.col("shares").shift(fill_value=0).over("leg")
    path = path.with_columns(before=before, bought=pl.col("shares") - before)
    # Shares are financed and earn dividends, so a hedge gains what the expiry's forward does.
    move = (spot.shift() * (pl.col("forward") / pl.col("forward").shift() - 1)).over("leg") + pl.col("dividend")
    # A trade's legs share one hedge, or on futures one for each expiry, and pay for what is left of it.
    together, bought = ["trade", "time", *(["expiry"] if venue.on_futures else [])], pl.col("bought")
    left = (bought.sum().abs() / bought.abs().sum()).over(together).fill_nan(0)
    contracts = pl.col("quantity").abs() * (1 / pl.col("scale")).clip(1)
    for_shares = spot * rules.hedge_cost / 1e4
    opening_fee, closing_fee = (
        pl.when(IS_OPTION)
        .then(contracts * rules.fee_for(venue, pl.col("multiplier").fill_null(1), pl.col(price)))
        .otherwise(units.abs() * for_shares)
        for price in ("to_open", "to_close")
    )
    path = path.with_columns(
        hedge=(pl.col("before") * move).fill_null(0),
        dividends=units * pl.col("dividend"),
        spread_cost=pl.when(is_first).then(units * (pl.col("to_open") - mid)).otherwise(0)
        + pl.when(is_last).then(units * (mid - pl.col("to_close"))).otherwise(0),
        fees=pl.when(is_first).then(opening_fee).otherwise(0)
        + pl.when(is_last & ~pl.col("is_payoff")).then(closing_fee).otherwise(0)
        + (left * bought.abs() * for_shares).fill_null(0),
    )
    at_mid = units * mid.forward_fill().diff().over("leg").fill_null(0) + pl.col("hedge") + pl.col("dividends")
    return path.with_columns(profit_at_mid=at_mid, profit=at_mid - pl.col("spread_cost") - pl.col("fees"))


def _summed(path: pl.DataFrame, *, are_own: bool) -> pl.DataFrame:
    """A row for each leg's path."""
    is_priced = pl.first("mid").is_not_null() & pl.last("mid").is_not_null()
    is_offered = ~pl.first("is_marked") & (pl.first("to_open") > 0)
    is_wide = (~pl.col("is_sound") & ~pl.col("is_marked")).fill_null(False)
    return path.group_by("leg").agg(
        entry_date=pl.first("date"),
        entry_time=pl.first("time"),
        exit_date=pl.last("date"),
        exit_time=pl.last("time"),
        entry_price=pl.first("to_open"),
        exit_price=pl.last("to_close"),
        entry_mid=pl.first("mid"),
        exit_mid=pl.last("mid"),
        marked=pl.first("is_marked") | pl.last("is_marked"),
        wide=is_wide.any(),
        **{name: pl.sum(name) for name in _MONEY},
        exits_at_mark=pl.last("is_marked"),
        at_last_mark=pl.last("at_last_mark"),
        is_split=pl.col("scale").has_nulls(),
        is_filled=is_priced & (is_offered | are_own),
    )


def _outcome(steps: int) -> pl.Expr:
    is_late = (pl.col("opens") >= steps) | (pl.col("is_unfinished") & (pl.col("opens") == steps - 1))
    shared = {
        "too_late": is_late & ~pl.col("is_held"),
        "split": pl.col("is_split"),
        "unfilled": ~pl.col("is_filled").fill_null(False),
        "cut_short": pl.col("is_unfinished"),
    }
    tests = {name: test.any().over("trade") for name, test in shared.items()}
    tests |= {"expired": pl.col("expires"), "settled": pl.col("exits_at_mark")}
    return first_true(tests).fill_null("closed")
