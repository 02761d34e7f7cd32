"""`screen`: quotes that are out of line by more than their spread and their error bar."""

import datetime as dt
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.screen import (
    PickFilters,
    best_first,
    checked_root,
    judge,
    quotes_to_judge,
    with_held_out_vols,
    with_network_vols,
)
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top
from volcli.core.errors import DataError, UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, counted
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.pricing import FUTURES_NOTE
from volcli.market.snapshot import Snapshot
from volcli.models.mlp.training import Mlp
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.runs import find_run
from volcli.store.series import history_of
from volcli.training.retraining import Trained, Trainer, outside_notes, screening_cutoff

_PICK_FIELDS = [
    "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "fair_price", "price_low", "price_high",
    "iv", "fair_iv", "fair_low", "fair_high", "edge", "edge_money", "error", "score",
    "gap", "day_move", "usual_bias", "left", "delta", "vega", "volume", "open_interest", "multiplier", "symbol",
]  # fmt: skip
_OF_ONE_UNDERLYING = (
    "symbol", "time", "spot", "trained_from", "trained_until", "reads", "surface_gap", "above_interval",
    "below_interval", "verdict",
)  # fmt: skip
_SHARE_FOR_A_VERDICT = 0.35
"""The share of quotes beyond one end of the model's interval, where 5% are expected, that makes a verdict."""
NO_HISTORY = "There is no recent history."
PER_UNIT = Note("The size of a contract is not known, so money is for one unit of the underlying.", "no multiplier")
_AT_MID = Note(
    "These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.", "at mid"
)
_HELD_OUT = "the day's other quotes, never the one that is judged"


@dataclass(frozen=True)
class Screen(FromData):
    """One snapshot's picks, and what they were judged with."""

    symbol: str | None
    symbols: int
    """The number of underlyings. For several, whatever is of one alone is None."""
    date: dt.date
    time: dt.time | None
    spot: float | None
    currency: str
    """The currency of prices, and of `edge_money`, which is for one contract of its `multiplier`."""
    model: str | None
    run: str | None
    trained_from: dt.date | None
    trained_until: dt.date | None
    reads: str | None
    quotes: int
    flagged: int
    """The number of picks before the filters and `top`."""
    surface_gap: float | None
    """The median of market less model, in vol points."""
    above_interval: float | None
    below_interval: float | None
    """The share of quotes under the network's 90% interval, as `above_interval` is of those over it."""
    verdict: str | None
    """Whether the whole surface is `rich`, `cheap` or `in line`. Only the network can say."""
    notes: list[Note]
    picks: pl.DataFrame
    chain: pl.DataFrame = unlisted()
    """Every quote with its verdict."""


@dataclass(frozen=True)
class Request:
    """What is asked of a screen, wherever its quotes come from."""

    top: int
    run: str | None
    filters: PickFilters
    threads: int
    model: Model | None = None
    """The model that was asked for, in place of the default network."""

    @classmethod
    def checked(
        cls,
        top: int,
        run: str | None,
        filters: PickFilters | None,
        threads: int | None,
        model: ModelLike | None = None,
        options: ModelOptions | None = None,
        watch: Watch = UNWATCHED,
    ) -> "Request":
        check_top(top)
        threads, chosen = thread_count(threads), None
        if model is not None or options not in (None, ModelOptions()):
            if run:
                raise UsageError("`run` names a model already.", "Leave out `run`, or `model` and its options.")
            from volcli.models.registry import models_for  # The default screen need not wait for every model to load.

            [chosen] = models_for([model or "mlp"], options, threads, watch)
        return cls(top, run, (filters or PickFilters()).checked(), threads, chosen)


def screen(
    date: DateLike,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    model: ModelLike | None = None,
    options: ModelOptions | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """The screen of a stored day, or `latest`. Its model has seen only earlier days, and is trained if not stored."""
    request = Request.checked(top, run, filters, threads, model, options, watch)
    catalogue = open_whole(data, watch)
    if catalogue.covers_several(symbol):
        return _screen_all(catalogue, date, request, watch)
    return _screen_one(Dataset(catalogue, symbol), date, request, watch)


def _screen_one(dataset: Dataset, when: DateLike, request: Request, watch: Watch) -> Screen:
    snapshot = dataset.through(dataset.filters.every_sound_quote()).snapshot(when)
    found = screen_snapshot(snapshot, history_of(dataset, snapshot), request, watch, dataset.name, dataset.simulated)
    return replace(found, notes=[*dataset.stale_notes(when), *found.notes])


def _screen_all(catalogue: Catalogue, when: DateLike, request: Request, watch: Watch) -> Screen:
    """The picks of all underlyings, ranked together by their scores."""
    from volcli.api.screen_universe import judged_market

    def with_model(dataset: Dataset, moment: DateLike) -> pl.DataFrame:
        return _screen_one(dataset, moment, replace(request, filters=PickFilters()), watch.quietly()).chain

    has_model = bool(request.model or request.run)
    market, judged, notes = judged_market(catalogue, when, with_model if has_model else None, request.threads, watch)
    picks = request.filters.apply(judged).filter("is_pick").sort("score", descending=True, maintain_order=True)
    currencies = {symbol: catalogue.venues[symbol].currency for symbol in market.snapshots["symbol"]}
    currency = pl.col("symbol").cast(pl.String).replace_strict(currencies, return_dtype=pl.String)
    run = find_run(request.run) if request.run else None
    return Screen(
        **dict.fromkeys(_OF_ONE_UNDERLYING),
        dataset=catalogue.name,
        simulated=catalogue.settings.simulated or bool(run and run.record.simulated),
        symbols=judged["symbol"].n_unique(),
        date=market.date,
        currency=", ".join(sorted(set(currencies.values()))),
        model=request.model.name if request.model else ("mlp" if run else None),
        run=run.name if run else None,
        quotes=len(judged),
        flagged=int(judged["is_pick"].sum()),
        notes=notes + _quote_notes(judged, on_futures=market.snapshots["on_futures"].all()),
        picks=picks.head(request.top).select(*_PICK_FIELDS, currency=currency),
        chain=judged,
    )


def screen_snapshot(
    snapshot: Snapshot, history: History | None, request: Request, watch: Watch, name: str, simulated: bool
) -> Screen:
    """The screen of a snapshot that need not be stored. Only the days of the history before its own are read."""
    if request.filters.root:
        checked_root(request.filters.root, snapshot.quotes["root"])
    history = history and history.before(snapshot)
    trained, notes = _model_for(snapshot.date, history, request, watch)
    quotes = quotes_to_judge(snapshot)
    if trained and trained.network and history:
        quotes = with_network_vols(quotes, trained.network, history, request.threads)
        notes += trained.transfer_notes() + trained.stale_notes(quotes["date"][:1])
        notes += outside_notes(quotes.drop_nulls("model_iv")["outside"])
    elif trained:
        quotes = with_held_out_vols(snapshot, trained.calibrate)
    judged, iv = judge(quotes, snapshot.venue, request.threads), pl.col("iv")
    gap, above, below = judged.select(
        pl.median("gap"), above=(iv > pl.col("model_high")).mean(), below=(iv < pl.col("model_low")).mean()
    ).row(0)
    run = trained and trained.run
    return Screen(
        dataset=name,
        simulated=simulated or bool(run and run.record.simulated),
        symbol=snapshot.symbol,
        symbols=1,
        date=snapshot.date,
        time=snapshot.instant.time(),
        spot=snapshot.spot,
        currency=snapshot.venue.currency,
        model=trained.name if trained else None,
        run=run.name if run else None,
        trained_from=trained.first if trained else None,
        trained_until=trained.last if trained else None,
        reads=(run.record.reads if run else _HELD_OUT) if trained else None,
        quotes=len(judged),
        flagged=int(judged["is_pick"].sum()),
        surface_gap=gap,
        above_interval=above,
        below_interval=below,
        verdict=_verdict(above, below),
        notes=notes + _quote_notes(judged, on_futures=snapshot.venue.on_futures),
        picks=best_first(request.filters.apply(judged)).head(request.top).select(_PICK_FIELDS),
        chain=judged,
    )


def _model_for(
    date: dt.date, history: History | None, request: Request, watch: Watch
) -> tuple[Trained | None, list[Note]]:
    """The model to judge with. The default one gives way to none, with a note, where it cannot be trained."""
    model = request.model
    if model and not model.learns and not history:
        return Trained.as_it_is(model), []
    if not history:
        if model or request.run:
            raise DataError("That model reads earlier days, and none are stored.", "Import some, or leave it out.")
        return None, [_alone(NO_HISTORY)]
    trainer, cutoff = Trainer(history, "screen", request.threads, watch), screening_cutoff(history.dates(), date)
    if request.run:
        return trainer.named(request.run, date), []
    if model:
        return trainer.for_day(model, cutoff or date, date), []
    try:
        return (trainer.for_day(Mlp(), cutoff, date), []) if cutoff else (None, [_alone(NO_HISTORY)])
    except DataError as error:
        return None, [_alone(error.cause)]


def _alone(reason: str) -> Note:
    return Note(f"Judged against this day's own surface alone, without a model. {reason}", "no model")


def _quote_notes(judged: pl.DataFrame, *, on_futures: bool) -> list[Note]:
    notes = []
    if not judged["ask"].count():
        notes.append(_AT_MID)
    if on_futures:
        notes.append(FUTURES_NOTE)
    if judged["multiplier"].has_nulls():
        notes.append(PER_UNIT)
    if unjudged := judged["fair_iv"].null_count():
        words = f"{counted(unjudged, 'quote')} cannot be judged, with too few neighbours in the same expiry."
        notes.append(Note(words, "too few neighbours", quotes=unjudged))
    return notes


def _verdict(above: float | None, below: float | None) -> str | None:
    if above is None or below is None:
        return None
    if above > _SHARE_FOR_A_VERDICT:
        return "rich"
    return "cheap" if below > _SHARE_FOR_A_VERDICT else "in line"
