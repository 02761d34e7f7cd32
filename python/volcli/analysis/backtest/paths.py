"""Each leg's path: its market, or else its mark on the day's surface, at every step from entry to exit."""

import numpy as np
import polars as pl

from volcli.analysis.backtest.timeline import SERIES, Timeline
from volcli.core import defaults
from volcli.core.errors import FitError
from volcli.core.machine import map_ahead
from volcli.core.units import Floats
from volcli.features.stock_splits import STRIKE_ROUNDING
from volcli.market.greeks import with_greeks
from volcli.market.pricing import assumed_half_spread
from volcli.market.quotes import IS_CALL
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.built_in import MODELS

IS_OPTION = pl.col("right").is_not_null()
"""Whether a leg is an option, and not the underlying itself."""
_NEIGHBOURS = 9
"""The number of quotes, nearest in price, whose median spread is the typical one."""
_FURTHEST_STRIKE = 10
"""The ratio of strike to forward beyond which a contract without a quote is taken for a mistake."""
_DAYS_AT_ONCE = 32
_CARRIED = ["leg", "trade", *SERIES, "strike", "right", "since", "settles", "opens", "ends", "at_last_mark"]
_MARKET = ["bid", "mid", "ask"]


def paths_of(legs: pl.DataFrame, timeline: Timeline, *, with_deltas: bool, takes_wide: bool) -> pl.DataFrame:
    """A row for each leg and step from `opens` to `ends`, and one more for the settlement of a leg that `expires`.

    It has `bid`, `mid` and `ask`, which `is_marked` if they are the surface's; `delta`; the `forward`; the `spot`,
    which for futures is that forward; and the `dividend` since the row before. After a split all are still for one
    unit of the contract as it was on the day `since`, and `scale` is the new strike over the old.
    A quote that is not sound counts only at the ends, and only if `takes_wide`.
    """
    steps = legs.select(*_CARRIED, step=pl.int_ranges("opens", pl.col("ends") + 1))
    live = steps.explode("step").join(timeline.steps, on="step").with_columns(curve=_curve(timeline))
    settled = legs.filter("expires").select(
        *_CARRIED,
        "settled_at",
        date=pl.col("settles").dt.date(),
        time=pl.when("at_last_mark").then("settles").otherwise("settled_at"),
        spot="settled_on",
        curve="settled_on",
        step=pl.col("ends") + 1,
        is_payoff=True,
    )
    path = pl.concat([live.with_columns(is_payoff=False), settled], how="diagonal").sort("leg", "step")
    # Shares that end with an option are delivered against it, so both go by one price.
    delivered_at = pl.when("is_payoff").then("spot").max().over("trade", "time")
    path = path.with_columns(pl.when(~IS_OPTION).then(delivered_at).fill_null(pl.col("spot")).alias("spot"))
    path = _with_forwards(_with_scales(path, timeline), timeline).with_row_index("row")
    is_end = (pl.col("step") == pl.col("opens")) | (pl.col("step") == pl.max("step").over("leg"))
    is_taken = pl.col("ask").is_not_null() & (pl.col("is_sound") | (is_end & takes_wide))
    is_live = IS_OPTION & ~pl.col("is_payoff")
    path = path.join(_quoted(path.filter(is_live), timeline), on="row", how="left", maintain_order="left")
    path = path.with_columns(pl.when(is_taken).then(pl.col(_MARKET)), is_marked=is_live & ~is_taken)
    lacks_delta = (pl.col("iv").is_null() | pl.col("forward").is_null()) & with_deltas
    path = _with_marks(path, path.filter(is_live & (pl.col("is_marked") | lacks_delta)), timeline)
    path = _with_deltas(path, is_live & with_deltas, timeline)
    gain = (pl.col("spot") - pl.col("strike")) * pl.when(IS_CALL).then(1).otherwise(-1)
    worth = pl.when(~IS_OPTION).then("spot").when("is_payoff").then(gain.clip(0))
    path = path.with_columns(pl.coalesce(worth, name).alias(name) for name in _MARKET)
    path = _with_dividends(path, timeline).with_columns(
        pl.col(*_MARKET, "spot", "forward", "dividend") / pl.col("scale")
    )
    sources = dict.fromkeys(_MARKET, "mid") | {"spot": "spot", "forward": "forward"}
    # Only quotes can stand in for a settlement, and for all of a trade's legs or none.
    has_last_quote = (~pl.col("is_payoff") | ~pl.col("is_marked").shift()).all().over("trade", "settles")
    path = path.with_columns(at_last_mark=pl.col("is_payoff") & pl.col("at_last_mark") & has_last_quote)
    return path.with_columns(
        *(
            pl.when("at_last_mark").then(pl.col(last).shift()).otherwise(name).alias(name)
            for name, last in sources.items()
        ),
        time=pl.when(pl.col("is_payoff") & ~pl.col("at_last_mark")).then("settled_at").otherwise("time"),
    )


def _curve(timeline: Timeline) -> pl.Expr:
    return pl.lit(timeline.curve).gather("step") if timeline.venue.on_futures else pl.lit(None, pl.Float64)


def _with_scales(path: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The path with each strike as splits have left it. The `scale` is null after one of unknown ratio."""
    scale = pl.lit(1.0)
    first, last = path.select(pl.min("since"), pl.max("date")).row(0)
    for day, ratio in timeline.splits(first, last) if len(path) else ():
        is_after = (pl.col("since") < day) & (pl.col("date") >= day)
        scale = scale * pl.when(is_after).then(pl.lit(ratio, pl.Float64)).otherwise(1.0)
    return path.with_columns(scale=scale, strike=pl.col("strike") * scale)


def _with_forwards(path: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The path with `tau`, and the `forward` and `rate` of the expiries that are listed."""
    venue, listed = timeline.venue, timeline.expiries.select("step", *SERIES, "tau", "forward", "rate")
    path = path.join(listed, on=["step", *SERIES], how="left", maintain_order="left")
    years = venue.years_to(*(path[name].to_numpy() for name in ("date", "time", "settles")))
    path = path.with_columns(pl.col("tau").fill_null(pl.Series(years)))
    forward = pl.col("forward")
    if venue.on_futures:
        # A future that is not listed, as on its options' last day, moves as its nearest neighbour does.
        forward = forward.fill_null((forward / pl.col("curve")).forward_fill().over("leg") * pl.col("curve"))
    is_spot = ~IS_OPTION | (pl.col("is_payoff") & (venue.underlying != "futures"))
    return path.with_columns(forward=pl.when(is_spot).then("spot").otherwise(forward))


def _quoted(rows: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The quote of each `row` that has one. Only after a split is its strike sought within the venue's rounding."""
    key = ["step", *SERIES, "right"]
    schema = {"row": pl.UInt32, **dict.fromkeys([*_MARKET, "iv"], pl.Float64), "is_sound": pl.Boolean}
    wanted = rows.select("row", *key, "strike", "scale").drop_nulls().sort("strike")
    found = [pl.DataFrame(schema=schema)]
    rounding = STRIKE_ROUNDING * timeline.venue.strike_tick
    is_same = (pl.col("scale") != 1) | pl.col("strike").is_close(pl.col("strike_right"))
    for quotes in timeline.quotes(wanted):
        own = wanted.filter(pl.col("step").is_in(quotes["step"].unique().implode()))
        quotes = quotes.join(own, on=key, how="semi").sort("strike")
        own = own.join_asof(
            quotes, on="strike", by=key, strategy="nearest", tolerance=rounding, coalesce=False, check_sortedness=False
        )
        found.append(own.drop_nulls("ask").filter(is_same).select(list(schema)))
    return pl.concat(found)


def _with_marks(path: pl.DataFrame, rows: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The path with what some of its rows lack, from their snapshots' surfaces."""
    wanted = rows.drop_nulls("strike").select("step", "row", "strike", IS_CALL, "tau", "forward", "is_marked")
    by_step, marks = wanted.partition_by("step", as_dict=True, include_key=False), list[pl.DataFrame]()
    # One day's fit is too small to share out, so the days share the cores, while this thread reads the next ones.
    days = ((by_step[step,], day) for step, day in timeline.snapshots(wanted["step"]))
    for of_day in map_ahead(lambda pair: _marks(*pair, timeline), days, timeline.threads, _DAYS_AT_ONCE):
        marks.append(of_day)
        timeline.watch.report("Marking contracts without a quote", len(marks), len(by_step))
    if not marks:
        return path
    mid, half = pl.col("mid"), pl.col("half_spread").fill_null(assumed_half_spread(timeline.venue, pl.col("mid")))
    found = pl.concat(marks).fill_nan(None).with_columns(bid=(mid - half).clip(0), ask=mid + half)
    found = path.select("row").join(found, on="row", how="left", maintain_order="left")
    return path.with_columns(pl.col(name).fill_null(found[name]) for name in (*_MARKET, "iv", "forward", "rate"))


def _marks(rows: pl.DataFrame, day: Snapshot, timeline: Timeline) -> pl.DataFrame:
    """The `mid` and typical `half_spread` of some contracts on one snapshot, with their vols and carry."""
    try:
        surface = MODELS[defaults.MODEL]().calibrate(day)
    except FitError:
        surface = Surface.through(day, day.quotes)
    row, strike, is_call, tau, known, is_marked = (column.to_numpy() for column in rows)
    fitted = day.carry.forward(tau)
    forward = np.where(np.isnan(known), fitted, known)
    # A price scales with its strike and forward, which prices an option on a future that is off the day's curve.
    gearing = forward / fitted
    vols, mid = surface.iv_at_strike(strike / gearing, tau), np.full(len(row), np.nan)
    if (priced := is_marked & (np.abs(np.log(strike / forward)) < np.log(_FURTHEST_STRIKE))).any():
        options = surface.options((strike / gearing)[priced], tau[priced], is_call[priced])
        mid[priced] = gearing[priced] * options.prices(vols[priced])
    half = np.full(len(row), np.nan)
    if priced.any() and len(sound := day.chain["bid", "ask", "mid"].filter(timeline.is_sound)):
        half[priced] = _typical_half_spreads(sound["mid"].to_numpy(), sound["ask"].to_numpy(), mid[priced])
    return pl.DataFrame(
        {"row": row, "mid": mid, "half_spread": half, "iv": vols, "forward": forward, "rate": day.carry.rate(tau)}
    )


def _typical_half_spreads(mids: Floats, asks: Floats, prices: Floats) -> Floats:
    """For each price, the median half spread of the quotes that are nearest to it."""
    order = np.argsort(mids, kind="stable")
    roots, halves, count = np.sqrt(mids[order]), (asks - mids)[order], min(_NEIGHBOURS, len(mids))
    # A run of quotes in order of price is the nearest until the one after it is nearer than its first.
    starts = np.searchsorted((roots[: len(roots) - count] + roots[count:]) / 2, np.sqrt(prices))
    return np.asarray(np.median(halves[starts[:, None] + np.arange(count)], axis=1))


def _with_deltas(path: pl.DataFrame, is_wanted: pl.Expr, timeline: Timeline) -> pl.DataFrame:
    """The path with Black's `delta`. The hedge of an option on a future, and what it pays, is that future."""
    if timeline.venue.on_futures:
        path = path.with_columns(spot="forward")
    rows = path.filter(is_wanted).drop_nulls(["iv", "forward", "rate", "strike"])
    deltas = with_greeks(rows, "iv").select("row", "delta")
    path = path.join(deltas, on="row", how="left", maintain_order="left")
    return path.with_columns(delta=pl.when(IS_OPTION).then("delta").otherwise(1.0))


def _with_dividends(path: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The path with what a share was paid since the row before, by the dividends that were given."""
    given = timeline.dataset.table("dividends")
    if given is None:
        return path.with_columns(dividend=0.0)
    given = given.sort("date")
    so_far = np.append(0, given["amount"].cum_sum())[given["date"].search_sorted(path["date"], "right").to_numpy()]
    paid = pl.col("dividend").diff().over("leg").fill_null(0)
    return path.with_columns(dividend=so_far).with_columns(dividend=pl.when(IS_OPTION).then(0.0).otherwise(paid))
