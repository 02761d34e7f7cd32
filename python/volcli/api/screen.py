"""`screen`: the cheapest and richest strikes, expiries and surfaces, with what such gaps were worth before."""

import datetime as dt
import hashlib
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import polars as pl

from volcli import _core
from volcli.analysis.screen import (
    CONTEXT_FORMAT,
    Context,
    PickFilters,
    judge,
    quotes_to_judge,
    ranked,
    with_held_out_vols,
    with_network_vols,
)
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top
from volcli.core.errors import DataError, StoreError, UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note, counted
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.pricing import FUTURES_NOTE
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.models.mlp.training import Mlp
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.store.catalogue import DERIVED, Catalogue
from volcli.store.datasets import Dataset
from volcli.store.events import EVENTS_FILE
from volcli.store.home import home
from volcli.store.runs import find_run
from volcli.store.series import history_of
from volcli.training.retraining import Trained, Trainer, outside_notes

_PICK_FIELDS = [
    "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "fair_price", "price_low", "price_high",
    "iv", "fair_iv", "fair_low", "fair_high", "edge", "edge_money", "error", "score",
    "gap", "day_move", "usual_bias", "left", "delta", "vega", "volume", "open_interest", "multiplier", "symbol",
]  # fmt: skip
_RANK_FIELDS = [
    "number", "is_pick", "gap_money", "size", "cost", "cost_money", "closes", "earns", "expected", "worth", "limit",
    "event",
]  # fmt: skip
_OF_ONE_UNDERLYING = (
    "symbol", "time", "spot", "trained_from", "trained_until", "reads", "surface_gap", "above_interval",
    "below_interval", "verdict",
)  # fmt: skip
_SHARE_FOR_A_VERDICT = 0.35
"""The share of quotes beyond one end of the model's interval, where 5% are expected, that makes a verdict."""
_EVENT_AHEAD, _EVENT_REACH = dt.timedelta(days=7), dt.timedelta(days=40)
"""How near an event is when its price rules the vols, and how long after it an expiry is still ruled by it."""
NO_HISTORY = "There is no recent history."
PER_UNIT = Note("The size of a contract is not known, so money is for one unit of the underlying.", "no multiplier")
_AT_MID = Note(
    "These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.", "at mid"
)
_HELD_OUT = "the day's other quotes, never the one that is judged"


@dataclass(frozen=True)
class Screen(FromData):
    """The ranking of one snapshot, or of one for each underlying, and what it was judged with."""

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
    stale: int
    """The number of quotes that were set aside as frozen, or as contracts from before a split."""
    expiries_off: int
    """The number of expiries that are cheap or rich, before the filters and `top`."""
    surface_gap: float | None
    """The median of market less model, in vol points."""
    above_interval: float | None
    below_interval: float | None
    """The share of quotes under the network's 90% interval, as `above_interval` is of those over it."""
    verdict: str | None
    """Whether the whole surface is `rich`, `cheap` or `in line` against the network's fair value."""
    notes: list[Note]
    picks: pl.DataFrame
    """The quotes that clear their spread, the fee and three error bars, best first."""
    cheap: pl.DataFrame
    """The strikes that are best bought, against their smile, as `rich` has those that are best sold.

    - `number`: the row's place in the ranking of both sides. Picks lead by `score`, and the others follow by `worth`.
    - `gap`: market less model, in vol points. It is the sum of the next three.
    - `usual_bias`: the model's mean error at that place on the surface, over the 30 days before.
    - `day_move`: the day's move in level and shape, from the other quotes of the expiry.
    - `left`, `gap_money`: the rest, which is the mid less fair value, in vol points and for one contract.
    - `error`, `size`: the error bar, which is the usual miss at that place, and `left` over it.
    - `edge`, `edge_money`, `score`: what is left after crossing the spread, and that over the error bar.
    - `cost`, `cost_money`: half the spread and the fee, one way.
    - `closes`, `earns`: the shares of such a gap that closed, and that a trade earned, by the next snapshot.
    - `expected`, `worth`: `earns` times `left`, less the cost; and over the cost plus the error bar.
    - `limit`: the worst price at which the expected gain pays the fee.
    """
    rich: pl.DataFrame
    expiries: pl.DataFrame
    """The cheapest and richest expiries against their term structure, by as much as no event can explain."""
    surfaces: pl.DataFrame
    """The cheapest and richest underlyings against their own history, and against forecast realized vol."""
    evidence: pl.DataFrame
    """What became of each `kind` and `band` of size of gap, by the `next` snapshot and in `five`.

    It reads the last 60 snapshots before the screen's, or fewer once they hold 500,000 quotes. The row without a band
    is for all gaps over their usual size.

    - `cases_`: the gaps whose strike was still quoted.
    - `closed_`: the share of the gap that had gone.
    - `mid_`: the profit in vol points, delta-hedged once. A strike's is less the mean of its smile, and an expiry's
      less that of its term structure.
    - `net_`: that, less the option's own spread and fee, both ways. Hedges are not charged.
    - `earned_next`: the slope of that profit on the gap. A gap also closes when fair value moves, which pays nothing.
    - `closes`, `earns`: those shares, shrunk toward a first guess that weighs as much as 100 cases.
    - `has_edge`: whether the net profit is over two standard errors, on 20 snapshots or more.
    """
    ranking: pl.DataFrame = unlisted()
    """Every quote with a gap that passes the filters, in order of `number`."""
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
        if model is not None or options:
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
    history = history_of(dataset, snapshot)
    context = stored_context(dataset.catalogue, dataset.symbol or "", dataset.find(when), None, request.threads, watch)
    found = screen_snapshot(snapshot, history, request, watch, dataset.name, dataset.simulated, context)
    return replace(found, notes=[*dataset.stale_notes(when), *found.notes])


def _screen_all(catalogue: Catalogue, when: DateLike, request: Request, watch: Watch) -> Screen:
    """The quotes of all underlyings, ranked together."""
    from volcli.api.screen_universe import judged_market

    def with_model(dataset: Dataset, moment: DateLike) -> pl.DataFrame:
        snapshot = dataset.through(dataset.filters.every_sound_quote()).snapshot(moment)
        return _judged(snapshot, history_of(dataset, snapshot), request, watch.quietly())[0]

    has_model = bool(request.model or request.run)
    snapshots, judged, notes = judged_market(catalogue, when, with_model if has_model else None, request.threads, watch)
    context = stored_context(catalogue, None, snapshots, None if has_model else judged, request.threads, watch)
    currencies = {symbol: catalogue.venues[symbol].currency for symbol in snapshots["symbol"]}
    currency = pl.col("symbol").cast(pl.String).replace_strict(currencies, return_dtype=pl.String)
    run = find_run(request.run) if request.run else None
    absent: dict[str, Any] = dict.fromkeys(_OF_ONE_UNDERLYING)
    return Screen(
        **absent,
        **_lists(judged, context, request, ["symbol"], currency),
        dataset=catalogue.name,
        simulated=catalogue.settings.simulated or bool(run and run.record.simulated),
        symbols=judged["symbol"].n_unique(),
        date=snapshots.select(pl.max("date")).item(),
        currency=", ".join(sorted(set(currencies.values()))),
        model=request.model.name if request.model else ("mlp" if run else None),
        run=run.name if run else None,
        notes=notes + _quote_notes(judged, on_futures=snapshots["on_futures"].all()),
    )


def stored_context(
    catalogue: Catalogue,
    key: str | None,
    snapshots: pl.DataFrame,
    judged: pl.DataFrame | None,
    threads: int,
    watch: Watch,
) -> Context:
    """The context of some snapshots, of the underlying with this key or of all. It is stored once it is computed."""
    calendar = home() / EVENTS_FILE
    version = (
        _core.VERSION,
        catalogue.parts,
        catalogue.tables,
        catalogue.settings,
        calendar.exists() and calendar.stat().st_mtime_ns,
    )
    scope, stamp = (
        hashlib.sha256(repr(what).encode()).hexdigest()[:16]
        for what in (key, (version, snapshots["symbol", "time"].rows()))
    )
    folder = catalogue.folder / DERIVED / f"screen-{CONTEXT_FORMAT.version}-{scope}"
    path = folder / f"context-{snapshots['time'].sort()[-1]:%Y-%m-%d-%H%M%S}.parquet"
    with suppress(StoreError):
        if ((stored := CONTEXT_FORMAT.read_table(path))["stamp"] == stamp).all():
            return Context(*(stored[field.name].explode().drop_nulls().struct.unnest() for field in fields(Context)))
    from volcli.api.screen_context import context_of  # It loads the clock and the figures, as a stored one need not.

    context = context_of(catalogue, key, snapshots, judged, folder, threads, watch)
    # A store that cannot be written only makes the next call as slow as this one.
    with suppress(StoreError):
        tables = {name: table.to_struct().implode() for name, table in vars(context).items()}
        CONTEXT_FORMAT.write_table(path, pl.DataFrame(tables).with_columns(stamp=pl.lit(stamp)))
    return context


def _lists(
    judged: pl.DataFrame, context: Context, request: Request, story: list[str], currency: pl.Expr
) -> dict[str, Any]:
    """The fields of a screen that count and rank its quotes, expiries and underlyings."""
    filters, top = request.filters, request.top
    symbol = pl.col("symbol").cast(pl.String).replace("", None)
    events = context.surfaces.select(pl.col("symbol").cast(pl.Categorical), "event")
    wanted = filters.apply(judged.join(events, on="symbol", how="left", maintain_order="left"))
    ranking = ranked(wanted, context.evidence, story)
    ranking = ranking.select(*_PICK_FIELDS, *_RANK_FIELDS, "turn", currency=currency)
    listed = ranking.drop_nulls("turn").sort("turn", maintain_order=True).drop("turn")
    expiries = context.expiries.with_columns(pl.col("symbol").cast(pl.Categorical))
    expiries = expiries.join(wanted, on=["symbol", "expiry"], how="semi", maintain_order="left")
    surfaces = context.surfaces.drop_nulls("size").filter(
        pl.col("symbol").cast(pl.Categorical).is_in(wanted["symbol"].unique().implode())
    )

    def best(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.filter(side=filters.side) if filters.side else rows
        return rows.with_row_index("number", 1).filter(pl.int_range(pl.len()).over("side") < top).with_columns(symbol)

    return {
        "quotes": len(judged),
        "flagged": int(judged["is_pick"].sum()),
        "stale": int(judged["is_stale"].sum()),
        "expiries_off": int((context.expiries["verdict"] != "in line").sum()),
        "picks": ranking.filter("is_pick").head(top).drop("turn"),
        "cheap": listed.filter(side="buy").head(top).sort("number"),
        "rich": listed.filter(side="sell").head(top).sort("number"),
        "expiries": best(expiries),
        "surfaces": best(surfaces),
        "evidence": context.evidence,
        "ranking": ranking.drop("turn"),
        "chain": judged,
    }


def screen_snapshot(
    snapshot: Snapshot,
    history: History | None,
    request: Request,
    watch: Watch,
    name: str,
    simulated: bool,
    context: Context | None = None,
    evidence: pl.DataFrame | None = None,
) -> Screen:
    """The screen of a snapshot that need not be stored. Only the days of the history before its own are read.

    Without a stored `context`, it has no surface to rank, and no `evidence` but what is lent to it.
    """
    if request.filters.root:
        checked_root(request.filters.root, snapshot.quotes["root"])
    judged, trained, notes = _judged(snapshot, history, request, watch)
    if context is None:
        from volcli.api.screen_context import context_alone

        context = context_alone(judged, snapshot.venue, evidence, simulated=simulated)
    iv = pl.col("iv")
    gap, above, below = (
        judged.filter(~pl.col("is_stale"), ~_is_ruled_by(context.surfaces["event"][0]))
        .select(pl.median("gap"), above=(iv > pl.col("model_high")).mean(), below=(iv < pl.col("model_low")).mean())
        .row(0)
    )
    run = trained and trained.run
    return Screen(
        **_lists(judged, context, request, ["expiry"], pl.lit(snapshot.venue.currency)),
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
        surface_gap=gap,
        above_interval=above,
        below_interval=below,
        verdict=_verdict(above, below),
        notes=notes + _quote_notes(judged, on_futures=snapshot.venue.on_futures),
    )


def _judged(
    snapshot: Snapshot, history: History | None, request: Request, watch: Watch
) -> tuple[pl.DataFrame, Trained | None, list[Note]]:
    """The snapshot's quotes with their verdicts, the model that had a part in them, and notes on that."""
    history = history and history.before(snapshot)
    trained, notes = _model_for(snapshot.date, history, request, watch)
    quotes = quotes_to_judge(snapshot)
    if trained and trained.network and history:
        quotes = with_network_vols(quotes, trained.network, history, request.threads)
        notes += trained.transfer_notes() + trained.stale_notes(quotes["date"][:1])
        notes += outside_notes(quotes.drop_nulls("model_iv")["outside"])
    elif trained:
        quotes = with_held_out_vols(snapshot, trained.calibrate)
    return judge(quotes, snapshot.venue, request.threads), trained, notes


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
    trainer = Trainer(history, "screen", request.threads, watch)
    if request.run:
        return trainer.named(request.run, date), []
    [cutoff] = trainer.cutoffs(model or Mlp(), [date])
    if model:
        return trainer.for_day(model, cutoff or date, date), []
    try:
        return (trainer.for_day(Mlp(), cutoff, date), []) if cutoff else (None, [_alone(NO_HISTORY)])
    except DataError as error:
        return None, [_alone(error.cause)]


def _alone(reason: str) -> Note:
    return Note(f"Judged against this day's own surface alone, without a model. {reason}", "no model", reason=reason)


def _quote_notes(judged: pl.DataFrame, *, on_futures: bool) -> list[Note]:
    notes = []
    if not judged["ask"].count():
        notes.append(_AT_MID)
    if on_futures:
        notes.append(FUTURES_NOTE)
    if judged["multiplier"].has_nulls():
        notes.append(PER_UNIT)
    if stale := int(judged["is_stale"].sum()):
        words = f"Set aside as stale: {counted(stale, 'quote')}. Some may remain, so check a row against a live market."
        notes.append(Note(words, "stale quotes", quotes=stale))
    if unjudged := judged["fair_iv"].null_count() - stale:
        words = f"{counted(unjudged, 'quote')} cannot be judged, with too few neighbours in the same expiry."
        notes.append(Note(words, "too few neighbours", quotes=unjudged))
    return notes


def _is_ruled_by(event: dt.date | None) -> pl.Expr:
    """Whether a quote's vol is mostly the price of a coming event, which is no part of a verdict on the surface."""
    if event is None:
        return pl.lit(False)
    return (pl.col("date") >= event - _EVENT_AHEAD) & pl.col("expiry").is_between(event, event + _EVENT_REACH)


def _verdict(above: float | None, below: float | None) -> str | None:
    if above is None or below is None:
        return None
    if above > _SHARE_FOR_A_VERDICT:
        return "rich"
    return "cheap" if below > _SHARE_FOR_A_VERDICT else "in line"
