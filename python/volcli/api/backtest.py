"""`backtest`: whether the screen, a rule or a list of trades would have paid."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import polars as pl

from volcli.analysis.backtest.notes import Part, notes_on
from volcli.analysis.backtest.own import Rule, checked_trades, list_trader, rule_trader
from volcli.analysis.backtest.paths import IS_OPTION
from volcli.analysis.backtest.performance import SCREEN_STRATEGIES, by_year, equity_of, totals_of, whole_trades
from volcli.analysis.backtest.signals import LEVELS, Screening, screen_trader
from volcli.analysis.backtest.timeline import Timeline
from volcli.analysis.backtest.trades import TO_EXPIRY, Rules
from volcli.analysis.book import with_underlyings
from volcli.analysis.screen.request import PickFilters, Request, underlying_asked_for
from volcli.analysis.universe import each_underlying, skipped_notes
from volcli.api.data import open_whole
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, check_seed, date_range, one_of
from volcli.core.errors import DataError, UsageError, warn_of_no_effect
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.files.sources import Source
from volcli.ingest.positions import read_positions
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.datasets import Dataset
from volcli.training.retraining import PERIODS

_FIRST_COLUMNS = ["strategy", "trade", "symbol", "date", "expiry", "root", "strike", "right", "side", "quantity"]
_TIMING = {"hold", "delay", "exit_days", "every"}
_READ_BY = {
    "the screen": {*_TIMING, "level", "top", "model", "options", *(field.name for field in fields(PickFilters))},
    "`legs`": {*_TIMING, "legs", "days", "when", "root", "symbols"},
    "`trades`": {"trades", "date_order"},
}
"""The arguments that each source of trades reads, of those that not all do."""


@dataclass(frozen=True)
class Backtest(FromData):
    """What some trades made, in `currency`: for one contract of each of the screen's, or for their whole quantity."""

    first: dt.date
    """The first day."""
    last: dt.date
    """The last day of signals."""
    symbol: str | None
    """The underlying, or None where there are several or nothing names it."""
    symbols: int
    """The number of underlyings."""
    strategy: str
    """`screen`, `legs` or `trades`. The other strategies are its controls."""
    level: str | None
    """What is traded of each screen.

    - `picks`: each underlying's best picks, among the quotes that pass the data set's filters.
    - `strike`: the lists `cheap` and `rich`.
    - `expiry`: the option nearest the money in the cheapest and the richest expiries.
    - `surface`: the option nearest the money at 30 days, in the cheapest and the richest underlyings.
    """
    model: str | None
    """The screen's model, if one was used."""
    currency: str
    """The currency of profits."""
    is_intraday: bool
    """Whether the data has several snapshots in a day."""
    rules: Rules
    """How trades were entered, hedged and closed."""
    picks: int
    """The number of trades that were tried, without the controls."""
    totals: dict[str, dict[str, Any]]
    """The totals of `screen`, `shuffled` and `always_sell`; of `legs`, and `always` for a condition; or of `trades`.

    `shuffled` takes each side on a random quote of the same snapshot, and `always_sell` sells the option nearest the
    money at 30 days. A `standard_error` allows for trades that are open together, and is None where most overlap.
    """
    years: pl.DataFrame
    """Each strategy's totals in each year."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    equity: pl.DataFrame = unlisted()
    """Each strategy's profit so far and its drawdown, across the spread and at mid, with open legs at mid."""
    table: pl.DataFrame = unlisted()
    """Every leg of every `strategy`, also those that could not be filled. Legs of one trade share a `trade` number.

    `profit` is for the whole `quantity`, and is `profit_at_mid` less `spread_cost` and `fees`. `profit_at_mid` holds
    the `hedge` and `dividends`. A leg is `marked` if it had no quote and traded at the day's fit, less or plus a
    typical half spread, and `wide` if it crossed a quote that is not sound. Its `outcome` is `closed`, or one of these.

    - `expired`: at its exercise value, on that day's stated price nearest to the settlement. If it settles well before
      that price, as at the open, and was quoted on the snapshot before, it is worth that mid and is `at_last_mark`.
    - `settled`: closed at a mark. `per_trade_closed` in the totals leaves such trades out.
    - `unfilled`: there was no quote to open on. Like the next three, it is in no total.
    - `split`: the strikes did not show the ratio of a stock split.
    - `cut_short`: the data ended first. `open_profit` is that of closing it then.
    - `too_late`: the data ended before it could be opened.
    """


def backtest(
    rules: Rules | None = None,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    level: str | None = None,
    top: int | None = None,
    legs: str | None = None,
    days: int | None = None,
    when: str | None = None,
    every: str | None = None,
    trades: Source | None = None,
    date_order: str | None = None,
    model: ModelLike | None = None,
    options: ModelOptions | None = None,
    filters: PickFilters | None = None,
    seed: int = 0,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Backtest:
    """Trades the `top` rows of a `level` of the screen, a rule, or the `trades` of a file or frame.

    A rule opens `legs`, such as `-1 25dP, -1 25dC`, at about so many `days` to expiry, `when` a condition on the
    columns of `today` holds. `every` is how often it may, or how often the screen's model is retrained.
    `first` and `last` bound the signals. Their trades run on to their own ends, at prices from after `last`.
    """
    rules, filters, threads = (rules or Rules()).checked(), (filters or PickFilters()).checked(), thread_count(threads)
    _check_read(
        {"level": level, "top": top, "legs": legs, "days": days, "when": when, "every": every, "trades": trades}
        | {"date_order": date_order, "model": model, "options": options or None}
        | {"hold": rules.hold, "delay": rules.delay, "exit_days": rules.exit_days, **vars(filters)}
    )
    check_seed(seed)
    span, catalogue = date_range(first, last), open_whole(data, watch)
    if catalogue.settings.prices == "none":
        raise DataError(
            f"Data set {catalogue.name!r} has vols and no prices to trade at.", "Backtest a chain with bids and asks."
        )
    key, filters = underlying_asked_for(catalogue, symbol), filters.as_stored(catalogue, symbol)
    keys, inner = (list(filters.symbols or catalogue.venues), watch.quietly()) if key is None else ([key], watch)
    notes: list[Note] = []
    if trades is not None:
        rows = read_positions(trades, date_order, notes, watch, are_trades=True).with_row_index("trade")
        rows = checked_trades(with_underlyings(rows, catalogue, symbol, notes), span, catalogue)
        keys = sorted(rows["underlying"].unique())
    if len(currencies := sorted({catalogue.venues[name].currency for name in keys})) > 1:
        raise UsageError(f"Profits in {' and '.join(currencies)} cannot be added up.", "Choose one `symbol`.")

    strategies: Sequence[str] = ("trades",)
    model_name, has_shares = None, False
    if trades is not None:
        rules = rules.or_else(hedge="none")
        trader, has_shares = list_trader(rows, rules), "underlying" in rows["kind"]
    elif legs is not None:
        rule = Rule.checked(legs, days, filters.root, when, every)
        rules, strategies = rules.or_else(hedge="none", hold=TO_EXPIRY, delay=int(when is not None)), rule.strategies
        trader = rule_trader(rule, rules, span, catalogue, key, threads, watch)
        has_shares = not all(leg.right for leg in rule.legs)
    else:
        level = one_of("level", level or "picks", LEVELS)
        screening = _screening(level, top, every, model, options, filters, seed, threads, watch)
        rules, strategies = rules.or_else(hedge="daily", hold=defaults.BACKTEST_HOLD, delay=1), SCREEN_STRATEGIES
        trader, model_name = screen_trader(screening, rules, span, catalogue, key, threads, watch)
    if rules.hedge == "none" and not has_shares and rules.hedge_cost not in (0, Rules.hedge_cost):
        warn_of_no_effect("hedge_cost", "nothing is hedged and no shares are traded")
    if seed and strategies != SCREEN_STRATEGIES:
        warn_of_no_effect("seed", "only a backtest of the screen draws at random")

    def traded(dataset: Dataset) -> Part:
        return trader(Timeline(dataset, rules.snapshots, threads, inner))

    parts, skipped = each_underlying(catalogue, None, traded, "Backtesting", watch, keys)
    return _summed(list(parts.values()), strategies, level, model_name, rules, [*notes, *skipped_notes(skipped)])


def _check_read(arguments: dict[str, object]) -> None:
    """Refuses an argument that the source of the trades does not read, as it would seem to have had an effect."""
    given = [name for name, value in arguments.items() if value is not None]
    source = next((f"`{name}`" for name in ("trades", "legs") if name in given), "the screen")
    for name in given:
        if name not in _READ_BY[source]:
            readers = " or ".join(other for other, names in _READ_BY.items() if name in names and other != f"`{name}`")
            step = f"Leave it out, or backtest {readers}." if readers else "Give one of the two."
            raise UsageError(f"`{name}` has no effect on a backtest of {source}.", step)


def _screening(
    level: str,
    top: int | None,
    every: str | None,
    model: ModelLike | None,
    options: ModelOptions | None,
    filters: PickFilters,
    seed: int,
    threads: int,
    watch: Watch,
) -> Screening:
    """The arguments of a backtest of the screen, checked."""
    request = Request.checked(
        defaults.BACKTEST_TOP if top is None else top, None, filters, threads, model, options, watch.quietly()
    )
    if request.model and level in ("expiry", "surface"):
        raise UsageError(f"No model has a part in `level='{level}'`.", "Leave out `model` and its options.")
    return Screening(level, request.top, every and one_of("every", every, PERIODS), request.model, filters, seed)


def _summed(
    parts: list[Part], strategies: Sequence[str], level: str | None, model: str | None, rules: Rules, notes: list[Note]
) -> Backtest:
    """The backtest of one or more underlyings, whose money is in one currency."""
    dataset, strategy = parts[0].timeline.dataset, strategies[0]
    table = pl.concat(
        (part.traded.legs.with_columns(symbol=pl.lit(part.timeline.dataset.symbol, pl.String)) for part in parts),
        how="diagonal_relaxed",
    )
    if strategy == "trades":
        table = table.sort("trade")
    else:
        table = table.sort("time", maintain_order=True).with_columns(trade=pl.struct("symbol", "trade").rle_id())
    table = table.with_columns(
        pl.col("trade") + 1,
        root=pl.when(IS_OPTION, pl.col("root") != "").then("root"),
        side=pl.when(pl.col("quantity") > 0).then(pl.lit("buy")).otherwise(pl.lit("sell")),
    )
    is_intraday = any(part.timeline.is_intraday for part in parts)
    clock, whole = "time" if is_intraday else "date", whole_trades(table)
    equity = equity_of(pl.concat(part.traded.gains for part in parts), clock)
    size = pl.col("multiplier").filter(IS_OPTION).median().fill_null(dataset.venue.multiplier or 1)
    if dataset.venue.fee_of_underlying is None:
        rules = replace(rules, fee=table.select(rules.fee_for(dataset.venue, size, pl.col("entry_price"))).item())
    return Backtest(
        **origin(dataset),
        first=min(part.first for part in parts),
        last=max(part.last for part in parts),
        symbol=dataset.symbol if len(parts) == 1 else None,
        symbols=len(parts),
        strategy=strategy,
        level=level,
        model=model,
        currency=dataset.venue.currency,
        is_intraday=is_intraday,
        rules=rules,
        picks=len(whole.filter(strategy=strategy)),
        totals={
            name: totals_of(whole.filter(strategy=name), equity.filter(strategy=name), clock) for name in strategies
        },
        years=by_year(whole, clock).sort("year", pl.col("strategy").cast(pl.Enum(strategies))),
        notes=[*notes, *notes_on(parts, table, strategy)],
        equity=equity,
        table=table.select(*_FIRST_COLUMNS, pl.exclude(*_FIRST_COLUMNS, "settles")),
    )
