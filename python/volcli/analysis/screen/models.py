"""A model's part in a screen: its vols guide the fair values, and its forecast gives a verdict on the surface.

None of its vols rests on the quote that it is for.
"""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.screen.edges import MODEL_COLUMNS, judge
from volcli.analysis.screen.survey import TERMS
from volcli.analysis.universe import each_underlying, skipped_notes
from volcli.core.errors import DataError, FitError
from volcli.core.notes import Note
from volcli.core.units import POINTS, Floats, Ints
from volcli.core.watch import Watch
from volcli.features.history import LONGEST_MEMORY, POINT_COLUMNS, History
from volcli.market.quotes import sound_vols
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.grid import Residuals, spot_moneyness, wing
from volcli.models.protocol import Forecaster, Model
from volcli.models.registry import default_model
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import find_run
from volcli.store.screens import Findings
from volcli.training.forecasts import RecentIntervals, with_forecasts
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained

NO_HISTORY = "There is no recent history."
_SHARE_FOR_A_VERDICT = 0.35
"""The share of quotes beyond one end of the model's interval, where 5% are expected, that makes a verdict."""
_EVENT_AHEAD, _EVENT_REACH = np.timedelta64(7, "D"), np.timedelta64(40, "D")
"""How near an event is when its price rules the vols, and how long after it an expiry is still ruled by it."""
_DAYS_FOR_AN_INTERVAL = 10
"""The earlier days on which a model that calibrates is tried as a forecast, to learn how far that misses."""
_HELD_OUT = "the day's other quotes, never the one that is judged"
_LEAST_QUOTES, _FOLDS = 6, 3
_BIAS_DAYS, _BIAS_WIDTHS, _BIAS_PRIOR_QUOTES, _LARGEST_LOG_ERROR = 30, (0.25, 0.3), 5, 0.3


@dataclass(frozen=True)
class DefaultNetwork:
    """The network that judges a day when no model is asked for, or the reason why there is none."""

    last: dt.date
    """The last day before another network takes over."""
    trained: Trained | None = None
    reason: str = NO_HISTORY

    @classmethod
    def of(cls, trainer: Trainer, days: list[dt.date]) -> "DefaultNetwork":
        """The network of the first of some sorted days, which is trained if it is not stored."""
        cutoff, *later = trainer.cutoffs(default_model(), days)
        last = next((day for day, following in zip(days, later, strict=False) if following != cutoff), days[-1])
        try:
            return cls(last, trainer.for_day(default_model(), cutoff, days[0]) if cutoff else None)
        except DataError as error:
            return cls(last, reason=error.cause)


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
        if self.model or self.run:
            trained = self._asked_for(snapshot.date, history)
        elif not history:
            return without_a_model(found, NO_HISTORY)
        else:
            network = DefaultNetwork.of(Trainer(history, "screen", self.threads, self.watch), [snapshot.date])
            if network.trained is None:
                return without_a_model(found, network.reason)
            trained = network.trained
        notes = trained.transfer_notes() if self.run else []
        if trained.forecaster and history:
            quotes = with_forecast_vols(quotes_to_judge(snapshot), trained.forecaster, history, self.threads)
            notes += trained.stale_notes(quotes["date"][:1])
        else:
            quotes = with_held_out_vols(snapshot, trained.calibrate)
        terms = (found.chain[name].new_from_index(0, len(quotes)) for name in ("is_frozen", *TERMS))
        forecasts = chain = judge(quotes.with_columns(terms), snapshot.venue, self.threads)
        if not trained.forecaster and history and self.with_verdict:
            carried = self._carried_over(trained, history, chain)
            forecasts = chain if carried is None else carried
        return described(replace(found, chain=chain), trained, forecasts, notes)

    def _asked_for(self, date: dt.date, history: History | None) -> Trained:
        """The `model` or the `run`, ready to judge a day."""
        model = self.model
        if model and not model.learns:
            return Trained.of(model, history)
        if not history:
            raise DataError("That model reads earlier days, and none are stored.", "Import some, or leave it out.")
        trainer = Trainer(history, "screen", self.threads, self.watch)
        if self.run:
            return trainer.named(self.run, date)
        assert model
        return trainer.for_screen(model, date)

    def _carried_over(self, trained: Trained, history: History, chain: pl.DataFrame) -> pl.DataFrame | None:
        """The quotes within the previous day's terms, with that day's fit as their forecast, if there are such days."""
        dates, today = history.dates().tail(_DAYS_FOR_AN_INTERVAL), chain["date"][0]
        if not len(dates) or today - dates[-1] > LONGEST_MEMORY:
            return None
        earlier = history.quotes_on(dates, POINT_COLUMNS)
        terms = earlier.filter(date=dates[-1])["tau"].to_numpy()
        own = chain.filter(pl.col("tau").is_between(terms.min(), terms.max()))
        own = own.select(*POINT_COLUMNS, "expiry", "event_session", "is_stale")
        table = with_forecasts(trained, history, pl.concat([earlier, own], how="diagonal"), self.threads, self.watch)
        if not table.filter(date=today)["model_iv"].count():
            return None
        return RecentIntervals().added_to(table).filter(date=today)


def quotes_to_judge(snapshot: Snapshot) -> pl.DataFrame:
    """The snapshot's quotes with what its carry says of them: `forward_error`, and the `implied_spot`."""
    carry = snapshot.carry
    errors = np.interp(snapshot.column("tau"), carry.taus, carry.forward_errors)
    return snapshot.quotes.with_columns(forward_error=errors, implied_spot=carry.spot)


def with_forecast_vols(quotes: pl.DataFrame, model: Forecaster, history: History, threads: int) -> pl.DataFrame:
    """Days of quotes in order, of one underlying or of a pool, with the model's vols, intervals and usual bias.

    These are null in an expiry that lies mostly beyond the contracts that it was trained on.
    """
    reading = model.reading(history)
    points = quotes if history.is_pool else quotes.with_columns(symbol=pl.lit(history.symbol or "", pl.Categorical()))
    predicted, record = model.forecast_with_record(reading, points, threads)
    quotes = quotes.hstack(predicted["model_iv", "model_low", "model_high", "outside"])
    is_known = pl.col("outside").eq_missing("contract").mean().over("symbol", "time", "expiry", "root") <= 0.5
    quotes = quotes.with_columns(usual_bias=quotes["model_iv"] * np.expm1(_usual_bias(points, record)))
    return quotes.with_columns(pl.when(is_known).then(pl.col(MODEL_COLUMNS)))


def with_held_out_vols(snapshot: Snapshot, calibrate: Callable[[Snapshot], Surface]) -> pl.DataFrame:
    """The snapshot's quotes, each with its vol on a surface that was calibrated without it and every third quote."""
    k, tau = snapshot.column("k"), snapshot.column("tau")
    vols, folds = np.full(len(k), np.nan), np.arange(len(k)) % _FOLDS
    if len(k) < _LEAST_QUOTES:
        raise FitError(f"There are only {len(k)} quotes on {snapshot.date}.", "Choose a fuller day.")
    for held in (folds == fold for fold in range(_FOLDS)):
        vols[held] = calibrate(snapshot.showing(~held)).iv(k[held], tau[held])
    return quotes_to_judge(snapshot).with_columns(model_iv=sound_vols(vols), usual_bias=0.0)


def _usual_bias(quotes: pl.DataFrame, record: pl.DataFrame) -> Floats:
    """The log of market over model at each quote's place on the surface, on average over the days before it."""
    days, day = np.unique(record["date"].to_numpy(), return_inverse=True)

    def places(rows: pl.DataFrame) -> tuple[Floats, Floats, Ints]:
        """Each row's wing and log term, and the group of its underlying's first day."""
        tau, symbols = rows["tau"].to_numpy(), rows["symbol"].to_physical().to_numpy().astype(np.int64)
        return wing(spot_moneyness(rows), tau), np.log(tau), symbols * len(days)

    errors = np.log(record["iv"].to_numpy() / record["model_iv"].to_numpy())
    errors = errors.clip(-_LARGEST_LOG_ERROR, _LARGEST_LOG_ERROR)
    wings, terms, starts = places(record)
    residuals = Residuals(wings, terms, errors, np.ones(len(errors)), starts + day)
    (wings, terms, starts), ends = places(quotes), np.searchsorted(days, quotes["date"].to_numpy())
    recent = starts + (ends - _BIAS_DAYS).clip(0), starts + ends
    return residuals.smoothed(wings, terms, _BIAS_WIDTHS, _BIAS_PRIOR_QUOTES, recent)


def described(found: Findings, trained: Trained, forecasts: pl.DataFrame, notes: list[Note]) -> Findings:
    """A snapshot's findings with the model that had a part in them, its verdict from some forecasts, and its notes."""
    run, chain = trained.run, found.chain
    about = {
        "simulated": found.about["simulated"] or bool(run and run.record.simulated),
        "model": trained.name,
        "run": run.name if run else None,
        "trained_from": trained.first,
        "trained_until": trained.last,
        "reads": trained.reads if trained.forecaster else _HELD_OUT,
    }
    if "outside" in chain and chain["outside"].count():
        notes = notes + trained.outside_notes(chain["outside"].filter(chain["model_iv"].is_not_null()))
    return replace(found, about=found.about | about | _verdict(forecasts), notes=[*notes, *found.notes])


def without_a_model(found: Findings, reason: str) -> Findings:
    """A snapshot's findings, with a note on why no model had a part in them."""
    note = Note(f"Judged against this day's own surface alone, without a model. {reason}", "no model", reason=reason)
    return replace(found, chain=found.chain.drop("outside", strict=False), notes=[note, *found.notes])


def _verdict(quotes: pl.DataFrame) -> dict[str, Any]:
    """The fields of a screen that set a snapshot's quotes against a model's forecast of them and its interval."""
    names = ("iv", "model_iv", "model_low", "model_high", "is_stale", "date", "expiry", "event_session")
    iv, forecast, low, high, is_stale, date, expiry, event = (quotes[name].to_numpy() for name in names)
    # The price of a coming event is no part of a verdict on the surface.
    is_ruled = (date >= event - _EVENT_AHEAD) & (expiry >= event) & (expiry <= event + _EVENT_REACH)
    if not (counts := np.isfinite(forecast) & ~is_stale & ~is_ruled).any():
        return {}
    gap = float(np.median(POINTS * (iv - forecast)[counts]))
    if not (counts := counts & np.isfinite(low)).any():
        return {"surface_gap": gap}
    above, below = float((iv > high)[counts].mean()), float((iv < low)[counts].mean())
    sides = {"rich": above, "cheap": below}
    verdict = next((side for side, share in sides.items() if share > _SHARE_FOR_A_VERDICT), "in line")
    return {"surface_gap": gap, "above_interval": above, "below_interval": below, "verdict": verdict}
