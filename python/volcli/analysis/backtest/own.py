"""A backtest of the user's own trades: those of a rule, and those of a file."""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from volcli.analysis.backtest.notes import Part
from volcli.analysis.backtest.paths import IS_OPTION
from volcli.analysis.backtest.plans import OPENINGS, contracts_for, of_list, of_rule
from volcli.analysis.backtest.timeline import Timeline
from volcli.analysis.backtest.trades import Rules, Traded, trade
from volcli.analysis.conditions import condition, unknown_figures
from volcli.analysis.figures.columns import COLUMNS
from volcli.analysis.figures.earlier import with_changes
from volcli.analysis.figures.table import Figures
from volcli.analysis.legs import Leg, lack_an_expiry, parse_legs
from volcli.analysis.marks import days_in, term_range
from volcli.core import defaults
from volcli.core.checks import one_of, within
from volcli.core.errors import DataError, UsageError, warn_of_no_effect
from volcli.core.notes import Note, counted
from volcli.core.rows import first_and_last, first_true
from volcli.core.watch import Watch
from volcli.market.quotes import checked_root
from volcli.store.catalogue import Catalogue

Span = tuple[dt.date, dt.date]
_LONGEST_TERM = 3650


@dataclass(frozen=True)
class Rule:
    """What a rule opens, and when."""

    legs: list[Leg]
    days: int
    root: str | None
    when: str | None
    every: str

    @classmethod
    def checked(cls, legs: str, days: int | None, root: str | None, when: str | None, every: str | None) -> "Rule":
        """The rule that a backtest's arguments describe. Any that make no sense are refused."""
        parsed = parse_legs(legs)
        if days is not None and not lack_an_expiry(parsed):
            warn_of_no_effect("days", "every leg has its own expiry")
        days = defaults.BACKTEST_DAYS if days is None else days
        within("days", days, 0, _LONGEST_TERM)
        if any(leg.is_future for leg in parsed):
            raise UsageError(
                "A backtest trades futures only as a hedge.", "Leave them out of `legs`, and give `hedge`."
            )
        return cls(parsed, days, root, when, one_of("every", every or "trade", OPENINGS))

    @property
    def strategies(self) -> tuple[str, ...]:
        """The rule, and as a control for its condition the same legs without one."""
        return ("legs",) if self.when is None else ("legs", "always")

    @property
    def terms(self) -> str:
        """The expiries that its options may have, in words."""
        spans = []
        for term in dict.fromkeys(leg.expiry or f"{self.days}d" for leg in self.legs if leg.right):
            days = days_in(term)
            spans.append(term if days is None else "{} to {} days".format(*term_range(days)))
        return " and ".join(spans)


def rule_trader(
    rule: Rule, rules: Rules, span: Span, catalogue: Catalogue, key: str | None, threads: int, watch: Watch
) -> Callable[[Timeline], Part]:
    """What trades the rule on a timeline of the underlying with this key, or of any."""
    tested, unknown = None, ""
    if rule.when is not None:
        rows = Figures(catalogue, key, threads, watch).rows(pl.col("date") <= span[1], COLUMNS)
        figures = with_changes(rows.filter(pl.col("date") >= span[0]), rows.filter("is_close"))
        test = condition(rule.when, figures)
        tested, unknown = figures.select("symbol", "time", holds=test), unknown_figures(test, figures)

    def traded(timeline: Timeline) -> Part:
        first, last = timeline.dataset.span(*span)
        steps, notes = timeline.steps.filter(pl.col("date").is_between(first, last)), []
        if timeline.venue.on_futures and not all(leg.right for leg in rule.legs):
            raise DataError(
                "These options follow futures, so there are no shares to trade.", "Leave them out of `legs`."
            )
        root = rule.root and checked_root(rule.root, timeline.expiries["root"])
        entries = steps["step"] + (rules.delay or 0)
        entries = entries.filter(entries < len(timeline))
        contracts = contracts_for(rule.legs, rule.days, root, entries, timeline)
        if contracts.is_empty():
            raise DataError(
                f"No snapshot from {first} to {last} has sound quotes near all the legs, at {rule.terms}.",
                "Choose other `legs` or `days`; `chain()` shows what is listed.",
            )
        if lacking := len(entries) - contracts["step"].n_unique():
            words = f"Skipped {lacking:,} of {len(entries):,} snapshots: no sound quote near a leg at {rule.terms}."
            notes.append(Note(words, "no contract", snapshots=lacking))
        signals = {"legs": steps}
        if tested is not None:
            own = steps.join(tested.filter(symbol=timeline.dataset.symbol or ""), on="time", how="left")
            signals = {"legs": own.filter("holds"), "always": own.drop_nulls("holds")}
            if untold := own["holds"].null_count():
                words = f"`when` could not be told on {untold:,} of {len(own):,} snapshots, without {unknown}."
                notes.append(Note(words, "untold condition", snapshots=untold))
        legs = pl.concat(
            of_rule(contracts, rows, rule.every, timeline, rules).with_columns(strategy=pl.lit(name))
            for name, rows in signals.items()
        )
        if legs.is_empty() and len(signals["legs"]) and rules.exit_days is not None:
            words = f"With `exit_days={rules.exit_days}`, options of {rule.terms} are due to be closed as they open."
            notes.append(Note(words, "closed at once"))
        legs = legs.with_columns(trade=pl.struct("strategy", "trade").rle_id())
        return Part(timeline, first, last, trade(legs, timeline, rules, are_own=True), notes)

    return traded


def checked_trades(rows: pl.DataFrame, span: Span, catalogue: Catalogue) -> pl.DataFrame:
    """The numbered trades that are entered in a range, of rows that have their `underlying` or a `problem`.

    One that cannot be traded stops the backtest, whose total would be wrong without it.
    """
    on_futures = pl.col("underlying").is_in([name for name, venue in catalogue.venues.items() if venue.on_futures])
    same_day = pl.col("exit") == pl.col("entry")
    problems = {
        "futures are traded only as a hedge": (pl.col("kind") == "future") | (~IS_OPTION & on_futures),
        "its exit is before its entry": (pl.col("exit") < pl.col("entry"))
        | (same_day & (pl.col("exit_hour") < pl.col("entry_hour"))),
        "its entry is after its expiry": pl.col("entry") > pl.col("expiry"),
    }
    problem = pl.coalesce("problem", first_true(problems))
    if len(wrong := rows.with_columns(problem).drop_nulls("problem")):
        number, name, words = wrong.select("trade", "position", "problem").row(0)
        others = f" {len(wrong) - 1:,} more cannot be traded." if len(wrong) > 1 else ""
        raise DataError(f"Trade {number + 1}, {name}: {words}.{others}", "Correct its row, or take it out.")
    if (rows := rows.filter(pl.col("entry").is_between(*span))).is_empty():
        raise DataError("No trade is entered in that range.", "Widen it, or leave out `first` and `last`.")
    return rows


def list_trader(rows: pl.DataFrame, rules: Rules) -> Callable[[Timeline], Part]:
    """What trades the rows that are of a timeline's underlying."""

    def traded(timeline: Timeline) -> Part:
        own = rows.filter(underlying=timeline.dataset.symbol or "")
        found = trade(of_list(own, timeline).with_columns(strategy=pl.lit("trades")), timeline, rules, are_own=True)
        notes = []
        if late := len(found.legs.filter("is_postponed", pl.col("profit").is_not_null())):
            words = f"Closed on the next quotes, as the day of exit has none: {counted(late, 'trade')}."
            notes.append(Note(words, "postponed", trades=late))
        first, last = first_and_last(own.select(date="entry"))
        return Part(timeline, first, last, Traded(found.legs.drop("is_postponed"), found.gains), notes)

    return traded
