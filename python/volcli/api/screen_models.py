"""A model's part in a screen: its vols guide the fair values, and its forecast gives a verdict on the surface."""

import datetime as dt
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.edges import MODEL_COLUMNS, judge
from volcli.analysis.guides import quotes_to_judge, with_forecast_vols, with_held_out_vols
from volcli.api.universe import each_underlying, skipped_notes
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.units import POINTS
from volcli.core.watch import Watch
from volcli.features.history import LONGEST_MEMORY, POINT_COLUMNS, History
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import Snapshot, is_before_the_close
from volcli.models.protocol import Model
from volcli.models.registry import default_model
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset, Universe
from volcli.store.runs import find_run
from volcli.store.screens import Findings
from volcli.store.series import history_of
from volcli.training.forecasts import RecentIntervals, with_forecasts
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained, outside_notes

NO_HISTORY = "There is no recent history."
_SHARE_FOR_A_VERDICT = 0.35
"""The share of quotes beyond one end of the model's interval, where 5% are expected, that makes a verdict."""
_EVENT_AHEAD, _EVENT_REACH = np.timedelta64(7, "D"), np.timedelta64(40, "D")
"""How near an event is when its price rules the vols, and how long after it an expiry is still ruled by it."""
_DAYS_FOR_AN_INTERVAL = 10
"""The earlier days on which a model that calibrates is tried as a forecast, to learn how far that misses."""
_HELD_OUT = "the day's other quotes, never the one that is judged"


@dataclass(frozen=True)
class Judge:
    """What judges snapshots again, one at a time: with a `model`, a `run`, or without either the default network."""

    model: Model | None
    run: str | None
    threads: int
    watch: Watch
    with_verdict: bool = True

    def again(self, found: Findings, catalogue: Catalogue, symbol: str | None) -> Findings:
        """The findings of one stored underlying or of all, which were made without a model, with it."""
        pool = find_run(self.run).record.pool if self.run else None
        chains = found.chain.partition_by("symbol", as_dict=True)
        each = self if symbol is not None else replace(self, watch=self.watch.quietly(), with_verdict=False)

        def judged(dataset: Dataset) -> Findings:
            chain = chains[dataset.symbol or "",]
            snapshot = dataset.sound_snapshot(chain["time"][0])
            return each.one(replace(found, chain=chain), snapshot, history_of(dataset, snapshot, pool))

        if symbol is not None:
            return judged(Dataset(catalogue, symbol))
        symbols = [symbol for (symbol,) in chains]
        results, skipped = each_underlying(catalogue, None, judged, "Screening underlyings", self.watch, symbols)
        parts = [one.chain.drop("outside", strict=False) for one in results.values()]
        about = next(iter(results.values())).about
        shared = {"model": about["model"], "run": self.run and about["run"], "simulated": about["simulated"]}
        return replace(
            found,
            chain=pl.concat(parts, how="diagonal_relaxed"),
            about=found.about | shared | {"symbols": len(results)},
            notes=[*skipped_notes(skipped), *found.notes],
        )

    def one(self, found: Findings, snapshot: Snapshot, history: History | None) -> Findings:
        """A snapshot's findings with the model. Only the days of the history before its own are read."""
        history = history and history.before(snapshot)
        trained = self._trained(snapshot.date, history)
        if isinstance(trained, Note):
            return replace(found, notes=[trained, *found.notes])
        notes = []
        if trained.forecaster and history:
            quotes = with_forecast_vols(quotes_to_judge(snapshot), trained.forecaster, history, self.threads)
            notes = (trained.transfer_notes() if self.run else []) + trained.stale_notes(quotes["date"][:1])
        else:
            quotes = with_held_out_vols(snapshot, trained.calibrate)
        terms = (found.chain[name].new_from_index(0, len(quotes)) for name in ("is_frozen", "event", "currency"))
        forecasts = chain = judge(quotes.with_columns(terms), snapshot.venue, self.threads)
        if not trained.forecaster and history and self.with_verdict:
            carried = self._carried_over(trained, history, chain)
            forecasts = chain if carried is None else carried
        return _described(replace(found, chain=chain), trained, forecasts, notes)

    def _trained(self, date: dt.date, history: History | None) -> Trained | Note:
        """The model to judge with. The default one gives way to a note where it cannot be trained."""
        model = self.model
        if model and not model.learns:
            return Trained.as_it_is(model, history)
        if not history:
            if model or self.run:
                raise DataError("That model reads earlier days, and none are stored.", "Import some, or leave it out.")
            return _alone(NO_HISTORY)
        trainer = Trainer(history, "screen", self.threads, self.watch)
        if self.run:
            return trainer.named(self.run, date)
        [cutoff] = trainer.cutoffs(model or default_model(), [date])
        return trainer.for_day(model, cutoff or date, date) if model else _default_for(trainer, cutoff, date)

    def _carried_over(self, trained: Trained, history: History, chain: pl.DataFrame) -> pl.DataFrame | None:
        """The quotes within the previous day's terms, with that day's fit as their forecast, if there are such days."""
        dates, today = history.dates().tail(_DAYS_FOR_AN_INTERVAL), chain["date"][0]
        if not len(dates) or today - dates[-1] > LONGEST_MEMORY:
            return None
        earlier = history.quotes_on(dates, POINT_COLUMNS)
        terms = earlier.filter(date=dates[-1])["tau"].to_numpy()
        own = chain.filter(pl.col("tau").is_between(terms.min(), terms.max()))
        own = own.select(*POINT_COLUMNS, "expiry", "event", "is_stale")
        table = with_forecasts(trained, history, pl.concat([earlier, own], how="diagonal"), self.threads, self.watch)
        if not table.filter(date=today)["model_iv"].count():
            return None
        return RecentIntervals().added_to(table).filter(date=today)


@dataclass(frozen=True)
class DefaultNetwork:
    """The default network, as it serves the closes of some days for an underlying or its peers."""

    trainer: Trainer
    trained: Trained | Note
    """The network, or why there is none."""
    last: dt.date
    """The last day before another network takes over."""
    served: set[tuple[str, dt.date]]
    """The underlyings and days that have a recent day of quotes before them, without which no model judges."""
    _notes: dict[dt.date, list[Note]] = field(default_factory=dict)

    @classmethod
    def for_closes(
        cls, catalogue: Catalogue, snapshots: pl.DataFrame, threads: int, watch: Watch
    ) -> "DefaultNetwork | None":
        """The network of the first of some snapshots' days, or None unless they are all closes."""
        dataset = Dataset(catalogue, snapshots["symbol"][0])
        dates, times = (snapshots[name].to_numpy() for name in ("date", "time"))
        days = np.unique(dates).tolist()
        closes = Universe(catalogue).closing(days[0] - LONGEST_MEMORY, days[-1], snapshots["symbol"].unique().to_list())
        before = pl.when(pl.col("kept") > 0).then("date").forward_fill().shift().over("symbol")
        closes = closes.with_columns(before=before).join(snapshots, on=SNAPSHOT_KEY, how="semi")
        if len(closes) < len(snapshots) or is_before_the_close(dataset.venue, dates, times).any():
            return None
        served = set(closes.filter(pl.col("date") - pl.col("before") <= LONGEST_MEMORY)["symbol", "date"].rows())
        history = default_model().source_in(history_of(dataset)).between(dt.date.min, days[-1])
        trainer = Trainer(history, "screen", threads, watch)
        cutoffs = trainer.cutoffs(default_model(), days) if served else [None] * len(days)
        last = next((day for day, later in zip(days, cutoffs[1:], strict=False) if later != cutoffs[0]), days[-1])
        return cls(trainer, _default_for(trainer, cutoffs[0], days[0]), last, served)

    @property
    def is_stored(self) -> bool:
        """Whether its run, if it has one, is still in the store."""
        return isinstance(self.trained, Note) or bool(self.trained.run and self.trained.run.exists)

    def with_vols(self, quotes: pl.DataFrame) -> pl.DataFrame | None:
        """The quotes of its days with its vols, or None where there is no network."""
        if isinstance(self.trained, Note) or not self.trained.forecaster:
            return None
        trainer = self.trainer
        quotes = with_forecast_vols(quotes, self.trained.forecaster, trainer.history, trainer.threads)
        if quotes["date"][0] < self.last:
            trainer.up_to(self.trained, self.last)  # The store then remembers what was learned on the way.
        runs = quotes.select(pl.struct("symbol", "date").rle()).to_series().struct.unnest().unnest("value")
        is_served = np.repeat([key in self.served for key in runs["symbol", "date"].rows()], runs["len"])
        return quotes.with_columns(pl.when(pl.Series(is_served)).then(pl.col(MODEL_COLUMNS)))

    def described(self, found: Findings) -> Findings:
        """One snapshot's findings from those vols, with what is said of the network."""
        day = found.about["date"]
        if (found.about["symbol"] or "", day) not in self.served:
            return replace(
                found, chain=found.chain.drop("outside", strict=False), notes=[_alone(NO_HISTORY), *found.notes]
            )
        if isinstance(self.trained, Note):
            return replace(found, notes=[self.trained, *found.notes])
        if day not in self._notes:
            self._notes[day] = self.trained.stale_notes(pl.Series("date", [day]))
        trained = replace(self.trained, last=self._dates[bisect_left(self._dates, day) - 1])
        return _described(found, trained, found.chain, self._notes[day])

    @cached_property
    def _dates(self) -> list[dt.date]:
        return self.trainer.history.dates().to_list()


def _default_for(trainer: Trainer, cutoff: dt.date | None, date: dt.date) -> Trained | Note:
    """The default network for a day, or a note on why it cannot be trained."""
    try:
        return trainer.for_day(default_model(), cutoff, date) if cutoff else _alone(NO_HISTORY)
    except DataError as error:
        return _alone(error.cause)


def _described(found: Findings, trained: Trained, forecasts: pl.DataFrame, notes: list[Note]) -> Findings:
    """A snapshot's findings with the model that had a part in them, its verdict from some forecasts, and its notes."""
    run, chain = trained.run, found.chain
    about = {
        "simulated": found.about["simulated"] or bool(run and run.record.simulated),
        "model": trained.name,
        "run": run.name if run else None,
        "trained_from": trained.first,
        "trained_until": trained.last,
        "reads": run.record.reads if run else _HELD_OUT,
    }
    if "outside" in chain and chain["outside"].count():
        notes = notes + outside_notes(chain["outside"].filter(chain["model_iv"].is_not_null()))
    return replace(found, about=found.about | about | _verdict(forecasts), notes=[*notes, *found.notes])


def _verdict(quotes: pl.DataFrame) -> dict[str, Any]:
    """The fields of a screen that set a snapshot's quotes against a model's forecast of them and its interval."""
    names = ("iv", "model_iv", "model_low", "model_high", "is_stale", "date", "expiry", "event")
    iv, forecast, low, high, is_stale, date, expiry, event = (quotes[name].to_numpy() for name in names)
    # The price of a coming event is no part of a verdict on the surface.
    is_ruled = (date >= event - _EVENT_AHEAD) & (expiry >= event) & (expiry <= event + _EVENT_REACH)
    if not (counts := np.isfinite(forecast) & ~is_stale & ~is_ruled).any():
        return {}
    gap = float(np.median(POINTS * (iv - forecast)[counts]))
    if not (counts := counts & np.isfinite(low)).any():
        return {"surface_gap": gap}
    above, below = float((iv > high)[counts].mean()), float((iv < low)[counts].mean())
    verdict = "rich" if above > _SHARE_FOR_A_VERDICT else "cheap" if below > _SHARE_FOR_A_VERDICT else "in line"
    return {"surface_gap": gap, "above_interval": above, "below_interval": below, "verdict": verdict}


def _alone(reason: str) -> Note:
    return Note(f"Judged against this day's own surface alone, without a model. {reason}", "no model", reason=reason)
