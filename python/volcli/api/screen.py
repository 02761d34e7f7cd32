"""`screen`: the cheapest and richest strikes, expiries and surfaces, with what such gaps were worth before."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from volcli.analysis.screen import PickFilters, Ranking, best_of_each_side
from volcli.api.data import open_whole
from volcli.api.result import FromData, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.screens import Findings, Question, read_findings, versioned

_MAY_BE_UNKNOWN = (
    "symbol", "time", "spot", "model", "run", "trained_from", "trained_until", "reads", "surface_gap",
    "above_interval", "below_interval", "verdict", "snapshot",
)  # fmt: skip


@dataclass(frozen=True)
class Screen(FromData):
    """The ranking of one snapshot, or of one for each underlying, and what it was judged with."""

    symbol: str | None
    """The underlying, or None where nothing names it."""
    symbols: int
    """The number of underlyings. For several, whatever is of one alone is None."""
    date: dt.date
    """The trading day."""
    time: dt.time | None
    """The snapshot's time of day, on its venue's clock."""
    spot: float | None
    """The underlying's price."""
    currency: str
    """The currency of prices, and of `edge_money`, which is for one contract of its `multiplier`."""
    model: str | None
    """The model's name."""
    run: str | None
    """The name of the network's run, if the model has one."""
    trained_from: dt.date | None
    """The first day that the model was trained on."""
    trained_until: dt.date | None
    """The last day that it was trained on."""
    reads: str | None
    """What the model's vols are made from, in words."""
    quotes: int
    """The number of quotes."""
    flagged: int
    """The number of picks before the filters and `top`."""
    stale: int
    """The number of quotes that were set aside as frozen, or as contracts from before a split."""
    expiries_off: int
    """The number of expiries that are cheap or rich, before the filters and `top`."""
    surface_gap: float | None
    """The median of market less the model's forecast, in vol points."""
    above_interval: float | None
    """The share of quotes over the forecast's 90% interval."""
    below_interval: float | None
    """The share of quotes under the forecast's 90% interval."""
    verdict: str | None
    """Whether the whole surface is `rich`, `cheap` or `in line` against the model's forecast of it."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    picks: pl.DataFrame
    """The quotes that clear their spread, the fee and three error bars, best first."""
    cheap: pl.DataFrame
    """The strikes that are best bought, against their smile."""
    rich: pl.DataFrame
    """The strikes that are best sold, against their smile."""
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
    - `closes`, `earns`: those shares, shrunk toward the other bands' and a first guess by their standard errors.
    - `has_edge`: whether the net profit is over two standard errors, on 20 snapshots or more.
    """
    ranking: pl.DataFrame = unlisted()
    """Every quote with a gap that passes the filters, in order of `number`."""
    chain: pl.DataFrame = unlisted()
    """Every quote with its verdict."""
    snapshot: Snapshot | None = unlisted()
    """The snapshot of a file or frame. A stored one is read again when it is needed."""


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
    if names := request.filters.symbols:
        stored = tuple(Dataset(catalogue, name).symbol or "" for name in names)
        request = replace(request, filters=replace(request.filters, symbols=stored))
    return screen_of(findings_for(catalogue, symbol, date, request, watch), request)


def findings_for(
    catalogue: Catalogue,
    symbol: str | None,
    when: DateLike,
    request: Request,
    watch: Watch,
    *,
    with_network: bool = True,
    with_verdict: bool = True,
) -> Findings:
    """The findings of one underlying or of all. By default one is judged `with_network`, and all without a model."""
    catalogue, version = versioned(catalogue)
    key = None if catalogue.covers_several(symbol) else Dataset(catalogue, symbol).symbol or ""
    has_own_model = bool(request.model or request.run)
    question = Question.of(version, key, when, is_guided=with_network and key is not None and not has_own_model)
    # The code that judges quotes takes longer to load than stored findings take to read.
    if (found := read_findings(catalogue, question)) is None:
        from volcli.api.screen_days import answer

        found = answer(catalogue, question, request.threads, watch)
    if has_own_model:
        from volcli.api.screen_models import Judge

        judge = Judge(request.model, request.run, request.threads, watch, with_verdict)
        return judge.again(found, catalogue, key)
    return found


def screen_of(found: Findings, request: Request) -> Screen:
    """The lists that a request's filters make of some findings."""
    filters, top, chain = request.filters, request.top, found.chain
    is_of_one = found.about.get("time") is not None
    if filters.root and is_of_one:
        checked_root(filters.root, chain["root"])
    wanted, expiries, surfaces = filters.apply(chain), found.expiries, found.surfaces
    if wanted is not chain:
        listed = wanted.select(pl.col("symbol").cast(pl.String).replace("", None), "expiry").unique()
        expiries, surfaces = (
            rows.join(listed, on=key, how="semi", nulls_equal=True, maintain_order="left")
            for rows, key in ((expiries, ["symbol", "expiry"]), (surfaces, ["symbol"]))
        )
    if filters.side:
        expiries, surfaces = expiries.filter(side=filters.side), surfaces.filter(side=filters.side)
    ranking = Ranking.of(wanted, found.evidence, "expiry" if is_of_one else "symbol")
    about: dict[str, Any] = dict.fromkeys(_MAY_BE_UNKNOWN) | found.about
    return Screen(
        **about,
        quotes=len(chain),
        flagged=int(chain["is_pick"].sum()),
        stale=int(chain["is_stale"].sum()),
        expiries_off=sum(verdict != "in line" for verdict in found.expiries["verdict"].to_list()),
        notes=found.notes,
        picks=ranking.picks(top),
        cheap=ranking.best(top, sells=False),
        rich=ranking.best(top, sells=True),
        expiries=best_of_each_side(expiries, top),
        surfaces=best_of_each_side(surfaces, top),
        evidence=found.evidence,
        ranking=ranking.rows,
        chain=chain,
    )
