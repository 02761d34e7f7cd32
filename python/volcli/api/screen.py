"""`screen`: the cheapest and richest strikes, expiries and surfaces, with what such gaps were worth before.

Each function loads only what it needs: the readers of files alone would add a tenth to the time of a stored screen.
"""

import datetime as dt
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from volcli.analysis.screen.request import Lists, PickFilters, Request, findings_for
from volcli.api.data import open_dataset, open_whole, resolve_day
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of
from volcli.core.errors import UsageError
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.store.datasets import Dataset
from volcli.store.screens import Findings

if TYPE_CHECKING:
    from volcli.ingest.cleaning.options import ImportOptions
    from volcli.ingest.files.sources import Source

_MAY_BE_UNKNOWN = (
    "symbol", "time", "instant", "spot", "model", "run", "trained_from", "trained_until", "reads", "surface_gap",
    "above_interval", "below_interval", "verdict", "snapshot",
)  # fmt: skip
_LEG_FIELDS = ["symbol", "root", "expiry", "strike", "right", "quantity", "bid", "ask", "mid", "fair_price", "iv"]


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
    instant: dt.datetime | None
    """The date and time on that clock. An evening session starts the day before its trading day."""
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
    """What became of each `kind` of gap, by the `next` snapshot and in `five`.

    It reads the last 60 snapshots before the screen's, or fewer once they hold 500,000 quotes. The first five are of
    the gaps that were over their usual size.

    - `cases_`: the gaps whose strike was still quoted.
    - `closed_`: the share of the gap that had gone.
    - `mid_`: the profit in vol points, delta-hedged once. A strike's is less the mean of its smile, and an expiry's
      less that of its term structure.
    - `earned_`: that profit as a share of the gap. A gap also closes when fair value moves, which pays nothing.
    - `net_`: that profit, less the option's own spread and fee, both ways. Hedges are not charged.
    - `closes`, `earns`: the shares to expect of a typical gap by the next snapshot, shrunk toward a first guess.
    - `_if_small`, `_if_long`, `_if_outer`: how each differs between the largest and smallest gaps for their usual size,
      the shortest and longest terms, and the innermost and outermost strikes of a smile.
    - `has_edge`: whether the net profit is over two standard errors, on 20 snapshots or more.
    """
    ranking: pl.DataFrame = unlisted()
    """Every quote with a gap that passes the filters, in order of `number`."""
    chain: pl.DataFrame = unlisted()
    """Every quote with its verdict."""
    snapshot: Snapshot | None = unlisted()
    """The snapshot of a file or frame. A stored one is read again when it is needed."""


@dataclass(frozen=True)
class RawScreen(FromData):
    """A day's quotes, ranked by their gap to the network."""

    date: dt.date
    """The trading day."""
    run: str
    """The name of the network's run."""
    trained_until: dt.date
    """The last day that it was trained on."""
    reads: str
    """What the model's vols are made from, in words."""
    quotes: int
    """The number of quotes."""
    mean_gap: float
    """Market less model over the whole chain, in vol points."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    picks: pl.DataFrame
    """The first `top` rows of `table`."""
    table: pl.DataFrame = unlisted()
    """Every quote that passes the filters, ranked."""


@dataclass(frozen=True)
class Proposal:
    """A spread. Prices are for one unit of the underlying, with a credit negative. Greeks are at the legs' vols."""

    kind: str
    """`butterfly`, `vertical` or `calendar`, or `outright` where there is nothing to set against the quote."""
    legs: pl.DataFrame
    """Each leg's contract, `quantity`, market and `fair_price`."""
    bid: float | None
    """What selling the legs brings, each across its spread."""
    ask: float | None
    """What buying the legs costs, each across its spread."""
    mid: float
    """The price at each leg's mid."""
    fair: float
    """The price at each leg's `fair_price`. Legs of one expiry are on one curve, which none of their quotes pulls."""
    delta: float
    """The change in value when the underlying rises by one."""
    gamma: float
    """The change in delta when the underlying rises by one."""
    vega: float
    """The change in value when vol rises by a point."""
    theta: float
    """The change in value over a day, or until expiry if that is sooner."""


@dataclass(frozen=True, kw_only=True)
class PickedScreen(Screen):
    """A screen with the trade that is proposed for one of its rows."""

    proposal: Proposal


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
    request = replace(request, filters=request.filters.as_stored(catalogue, symbol))
    return screen_of(findings_for(catalogue, symbol, date, request, watch), request)


def screen_file(
    source: "Source",
    options: "ImportOptions | None" = None,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    model: ModelLike | None = None,
    model_options: ModelOptions | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """The screen of the last day of a chain file or frame, which is not stored.

    A data set of the same underlying lends its history. It also lends the dividends that it was given, or else
    those that its own quotes showed, unless others are given.
    """
    from volcli.analysis.screen.files import file_findings

    request = Request.checked(top, run, filters, threads, model, model_options, watch)
    lender = None if data is None else open_whole(data, watch)
    return screen_of(file_findings(source, options, lender, request, watch), request)


def screen_raw(
    date: DateLike,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> RawScreen:
    """Ranks a day's chain by market less model vol. Most of that gap is the model's own error: prefer `screen`."""
    from volcli.studies.raw_screen import raw_ranking

    request = Request.checked(top, run, filters, threads)
    dataset = open_dataset(data, watch, symbol=symbol)
    day = resolve_day(dataset, date)
    ranked, stored, notes = raw_ranking(dataset, day, run, request.threads, watch)
    table = request.filters.apply(ranked).drop("edge", "mid")
    return RawScreen(
        **origin(dataset, stored),
        date=day,
        run=stored.name,
        trained_until=stored.record.trained_until,
        reads=stored.record.reads,
        quotes=len(ranked),
        mean_gap=ranked.select(pl.mean("gap")).item(),
        notes=notes,
        picks=table.head(top).drop("date"),
        table=table,
    )


def screen_of(found: Findings, request: Request) -> Screen:
    """The screen that a request makes of some findings."""
    chain = found.chain
    about: dict[str, Any] = dict.fromkeys(_MAY_BE_UNKNOWN) | found.about
    return Screen(
        **about,
        **vars(Lists.of(found, request)),
        quotes=len(chain),
        flagged=int(chain["is_pick"].sum()),
        stale=int(chain["is_stale"].sum()),
        expiries_off=int(found.expiries["verdict"].ne_missing("in line").sum()),
        notes=found.notes,
        evidence=found.evidence,
        chain=chain,
    )


def numbered(result: Screen, number: int, level: str = "strike") -> dict[str, Any]:
    """The row with this `number` among a screen's strikes, or at the level `expiry` among its expiries."""
    rows = result.ranking if one_of("level", level, ("strike", "expiry")) == "strike" else result.expiries
    if number not in rows["number"]:
        raise UsageError(f"There is no pick {number}: this screen ranks {len(rows)}.", "Choose a number in its list.")
    return rows.filter(number=number).row(0, named=True)


def propose(result: Screen, number: int, level: str = "strike") -> Proposal:
    """The spread for a row of a screen: a butterfly or vertical for a strike, and a calendar for an expiry."""
    from volcli.analysis.screen.proposals import spread_for
    from volcli.analysis.spreads import LEG_SCHEMA, net_of, valued_legs

    row = numbered(result, number, level)
    live = result.chain.filter(~pl.col("is_stale"), symbol=row["symbol"] or "")
    kind, legs = spread_for(live, row, level)
    day = result.snapshot or Dataset(result.dataset, row["symbol"] or None).sound_snapshot(legs["time"][0])
    positions = legs.with_columns(kind=pl.lit("option")).select(LEG_SCHEMA.names()).cast(LEG_SCHEMA)
    net = net_of(valued_legs(day, Surface.through(day, live), positions)[1])
    return Proposal(
        kind=kind,
        legs=legs.select(_LEG_FIELDS),
        mid=float((legs["quantity"] * legs["mid"]).sum()),
        fair=float((legs["quantity"] * legs["fair_price"]).sum()),
        **{name: net[name] for name in ("bid", "ask", "delta", "gamma", "vega", "theta")},
    )
