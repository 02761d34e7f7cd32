"""A backtest of the screen: its picks, or the best rows of one of its levels, beside two controls."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

import polars as pl

from volcli.analysis.backtest.notes import Judging, Part
from volcli.analysis.backtest.own import Span
from volcli.analysis.backtest.performance import PLACE_IN_SNAPSHOT, at_the_money, with_controls, with_later_gaps
from volcli.analysis.backtest.plans import of_signals
from volcli.analysis.backtest.timeline import Timeline
from volcli.analysis.backtest.trades import Rules, Traded, trade
from volcli.analysis.screen.edges import judge
from volcli.analysis.screen.models import NO_HISTORY, quotes_to_judge, with_forecast_vols, with_held_out_vols
from volcli.analysis.screen.ranking import best_first
from volcli.analysis.screen.request import Lists, PickFilters, Request, findings_for
from volcli.analysis.screen.survey import frozen_closes
from volcli.core import defaults
from volcli.core.errors import DataError, FitError, UsageError, warn_of_no_effect
from volcli.core.watch import Watch
from volcli.market.quotes import CONTRACT, IS_USABLE
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.models.protocol import Model
from volcli.models.registry import default_model
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.pool import feed_group_of
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained

LEVELS = ("picks", "strike", "expiry", "surface")
_Signals = tuple[pl.DataFrame, pl.DataFrame]
"""Picks with their controls, and what is kept of all quotes to tell how much of a gap closes."""


@dataclass(frozen=True)
class Screening:
    """What is traded of each screen, and how that is made."""

    level: str
    top: int
    every: str | None
    model: Model | None
    """The model that was asked for, in place of the screen's default."""
    filters: PickFilters
    seed: int


def screen_trader(
    screening: Screening, rules: Rules, span: Span, catalogue: Catalogue, key: str | None, threads: int, watch: Watch
) -> tuple[Callable[[Timeline], Part], str | None]:
    """What trades the screen on a timeline of the underlying with this key, or of any; and the name of its model."""
    rows = catalogue.snapshots(key, *span).filter(IS_USABLE)
    is_intraday = rules.snapshots == "all" and rows.select(pl.struct("symbol", "date").is_duplicated().any()).item()
    if screening.level == "picks" and not is_intraday and not screening.filters.events:
        model, inner = screening.model or default_model(), watch.quietly() if key is None else watch
        if screening.every and not model.learns:
            warn_of_no_effect("every", f"{model.name} learns nothing from earlier days")
        return _picks_trader(screening, model, rules, span, inner), model.name
    if screening.every:
        raise UsageError("`every` is only for each close's picks.", "Leave it out, for the screen's own models.")
    moments = rows["time" if is_intraday else "date"].unique().sort().to_list()
    signals, judging, name = _of_each_screen(screening, moments, catalogue, key, threads, watch)

    def traded(timeline: Timeline) -> Part:
        first, last = timeline.dataset.span(*span)
        if not (own := signals.get(timeline.dataset.symbol or "")):
            raise DataError(f"No snapshot from {first} to {last} can be screened.", "Choose a range with fuller days.")
        is_first = own is next(iter(signals.values()))
        return Part(timeline, first, last, _traded(own, timeline, rules), [], judging if is_first else Judging())

    return traded, name


def _of_each_screen(
    screening: Screening, moments: list[dt.date], catalogue: Catalogue, key: str | None, threads: int, watch: Watch
) -> tuple[dict[str, list[_Signals]], Judging, str | None]:
    """Each underlying's signals from the screens of some days or instants, on which all are ranked together."""
    is_of_strikes = screening.level in ("picks", "strike")
    request = Request(screening.top, None, screening.filters, threads, screening.model)
    signals: dict[str, list[_Signals]] = defaultdict(list)
    judging, name, seen = Judging(len(moments)), None, set()
    for done, moment in enumerate(moments):
        watch.report("Screening snapshots", done, len(moments))
        try:
            found = findings_for(
                catalogue, key or None, moment, request, watch.quietly(), with_network=is_of_strikes, with_verdict=False
            )
        except FitError:
            judging.unjudged += 1
            continue
        if is_of_strikes:
            name = found.about.get("model") or name
            judging.alone.update(note.facts["reason"] for note in found.notes if note.kind == "no model")
        judged = found.chain.with_columns(pl.col("symbol", "root").cast(pl.String))
        picks = _listed(Lists.of(found, request), judged, screening.level)
        for (symbol, time), own in judged.group_by("symbol", "time", maintain_order=True):
            # An underlying without newer quotes is in the next screen too.
            if (symbol, time) not in seen:
                seen.add((symbol, time))
                signals[symbol].append(_signals(picks.filter(symbol=symbol), own, screening.seed))
    return signals, judging, name


def _listed(found: Lists, judged: pl.DataFrame, level: str) -> pl.DataFrame:
    """The quotes that trade a level's rows: an expiry's nearest the money, and a surface's that at 30 days."""
    lists = {"picks": [found.picks], "strike": [found.cheap, found.rich], "expiry": [found.expiries]}
    key = {"expiry": ["symbol", "tau"], "surface": ["symbol"]}.get(level, ["symbol", *CONTRACT])
    rows = pl.concat(lists.get(level, [found.surfaces])).select(*key, "side")
    rows = rows.with_columns(pl.col(pl.Categorical).cast(pl.String)).with_columns(pl.col("symbol").fill_null(""))
    if level in ("expiry", "surface"):
        judged = at_the_money(judged.filter(~pl.col("is_stale")), *key)
        judged = judged.with_columns(pl.lit(None, judged.schema[name]).alias(name) for name in ("left", "score"))
    return rows.drop_nulls("side").join(judged.drop("side"), on=key, nulls_equal=True, maintain_order="left")


def _picks_trader(
    screening: Screening, model: Model, rules: Rules, span: Span, watch: Watch
) -> Callable[[Timeline], Part]:
    """What trades one underlying's own picks at each close. It judges many days at once."""
    filters, every = screening.filters, screening.every or defaults.BACKTEST_EVERY
    frozen_among = cache(frozen_closes)

    def traded(timeline: Timeline) -> Part:
        dataset = timeline.dataset.through(timeline.dataset.settings.filters)
        dates = dataset.dates(*dataset.span(*span))
        trainer, judging = Trainer(history_of(dataset), "screen", timeline.threads, watch), Judging(len(dates))
        feed_group, signals = feed_group_of(dataset.catalogue, dataset.symbol or ""), []
        for quotes in _blocks_to_judge(dataset, trainer, model, dates, every, judging):
            marks = []
            if len(feed_group) > 1:
                frozen = frozen_among(dataset.catalogue, feed_group, span, timeline.threads)
                marks = [pl.col("date").is_in(frozen.implode()).alias("is_frozen")]
            judged = judge(quotes.with_columns(marks), dataset.venue, trainer.threads)
            picks = best_first(filters.apply(judged)).filter(screening.top > PLACE_IN_SNAPSHOT)
            signals.append(_signals(picks, judged, screening.seed))
        return Part(timeline, dates[0], dates[-1], _traded(signals, timeline, rules), [], judging)

    return traded


def _signals(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> _Signals:
    gaps = judged.select("time", *CONTRACT, pl.col("left").cast(pl.Float32))
    return with_controls(picks, judged.filter(~pl.col("is_stale")), seed), gaps


def _traded(blocks: Iterable[_Signals], timeline: Timeline, rules: Rules) -> Traded:
    signals, gaps = zip(*blocks, strict=True)
    found = trade(of_signals(pl.concat(signals).with_row_index("trade"), timeline, rules), timeline, rules)
    quotes = pl.concat(gaps, rechunk=False).lazy().with_columns(timeline.named_root)
    return replace(found, legs=with_later_gaps(found.legs, quotes))


def _blocks_to_judge(
    dataset: Dataset, trainer: Trainer, model: Model, dates: list[dt.date], every: str, judging: Judging
) -> Iterator[pl.DataFrame]:
    """The quotes of some days with the vols of the screen's model, which are counted in `judging`."""
    quiet = replace(trainer, watch=trainer.watch.quietly())
    screens = dict(zip(dates, trainer.cutoffs(model, dates), strict=True))
    cutoffs = dict(zip(dates, trainer.cutoffs(model, dates, every), strict=True))
    for cutoff, group in groupby(dates, lambda date: cutoffs[date] if model.learns else dates[0]):
        days, reason, trained = pl.Series("date", list(group)), NO_HISTORY, None
        trainer.watch.report("Screening days", dates.index(days[0]), len(dates))
        try:
            trained = quiet.before(model, cutoff) if cutoff else None
        except DataError as error:
            reason = error.cause
        if trained is None:
            judging.alone[reason] += len(days)
        elif model.learns:
            judging.older += sum(screens[day] != cutoff for day in days)
        for first, last in trainer.history.blocks(days[0], days[-1]):
            trainer.watch.report("Screening days", dates.index(first), len(dates))
            if len(block := days.filter(days.is_between(first, last))):
                yield _with_model(dataset, trainer, trained, block, judging)


def _with_model(
    dataset: Dataset, trainer: Trainer, trained: Trained | None, dates: pl.Series, judging: Judging
) -> pl.DataFrame:
    """The quotes of some days, ready to be judged, with the model's vols where there is one."""
    if trained is None or trained.forecaster:
        quotes = dataset.read(dates[0], dates[-1], columns=CHAIN_COLUMNS, only=dates)
        quotes = quotes.join(dataset.days.select("date", "implied_spot"), on="date", maintain_order="left")
        quotes = with_noise(quotes, dataset.venue.on_futures)
        if trained and trained.forecaster:
            return with_forecast_vols(quotes, trained.forecaster, trainer.history, trainer.threads)
        return quotes
    days = []
    for snapshot in dataset.snapshots(dates[0], dates[-1]):
        trainer.watch.check()
        try:
            days.append(with_held_out_vols(snapshot, trained.calibrate))
        except FitError as error:
            judging.alone[error.cause] += 1
            days.append(quotes_to_judge(snapshot))
    return pl.concat(days, how="diagonal")
