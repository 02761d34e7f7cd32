"""How far each quote is out of line with the rest of its chain, what that is worth, and which quotes are stale.

A quote's fair vol comes from the other quotes of its expiry, and never from itself. A robust curve
is drawn through their gaps to the model, or through their vols where that predicts them better.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.checks import one_of, within
from volcli.core.errors import DataError, FitError, UsageError
from volcli.core.units import POINTS, Floats
from volcli.features.history import History
from volcli.market.contradictions import is_contradicted
from volcli.market.pricing import cent_of, european_options
from volcli.market.quotes import IS_CALL
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.market.venue import Venue
from volcli.models.grid import SURFACE, Residuals, spot_moneyness, wing
from volcli.models.mlp.model import DAYS_RECALLED, FittedMlp
from volcli.store.home import Format

CONTEXT_FORMAT = Format(1, "Delete it, and it is made again.")
"""The format of stored contexts and gaps. Its version also rises when the definition of a gap changes."""
LEAST_SCORE = 3.0
"""The number of error bars by which an edge must clear zero."""
FEE_IN_CENTS = 0.65
"""The default fee for each unit of the underlying, which is $0.65 for a contract of 100 shares."""
ASSUMED_HALF_SPREAD = (2.5, 0.02)
"""Half the spread of a quote with only a mid: a number of the venue's cents, plus a share of the price."""
_LEAST_QUOTES = 6
_NEIGHBOURS = 9
_METHOD_ERROR = 1.2e-3
"""The share of a vol that a well-known forward and the early-exercise premium may be off by."""
_NINETY_PERCENT = 1.645
_FAR, ABSURD = 1.25, 1.4
"""Ratios of a vol to the fair one: several beyond the first show that a feed freezes quotes, and no live quote is
beyond the second."""
_FEW_FAR, _MANY_CONTRADICTED = (3, 5e-4), (20, 2.5e-3)
"""The number of quotes, and their share of all, that show it: either of these, or of contradicted ones of any size."""
_SPOILT_SHARE = 0.2
"""The share of contradicted quotes beyond which nothing tells the live ones of an expiry from the rest."""
_LIVE_VOLUME = 100
SIZE_BANDS = (0.25, 0.5, 1, 2)
"""The edges of the bands into which gaps are sorted, in multiples of their usual size."""
IS_WING = (pl.col("delta").abs() < 0.05) | (pl.col("mid") < 10 * pl.col("cent"))
_ROWS_FOR_A_STORY = 2
_FOLDS = 3
_BIAS_WIDTHS, _BIAS_PRIOR_QUOTES, _LARGEST_LOG_ERROR = (0.25, 0.3), 5, 0.3
_MODEL_COLUMNS = ("model_iv", "model_low", "model_high", "usual_bias")


@dataclass(frozen=True)
class PickFilters:
    """Limits on the picks that are listed. Deltas are absolute, and `min_edge` is in vol points."""

    min_days: int | None = None
    max_days: int | None = None
    min_delta: float | None = None
    max_delta: float | None = None
    min_volume: int | None = None
    min_open_interest: int | None = None
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_edge: float | None = None
    side: str | None = None
    root: str | None = None
    symbols: str | Sequence[str] | None = None
    """The underlyings to list, as a sequence or with commas between them."""
    events: str | None = None
    """`with` or `without` a scheduled event of the underlying's own, such as its earnings, before the expiry."""

    def checked(self) -> "PickFilters":
        for name, value in vars(self).items():
            if isinstance(value, int | float):
                within(name, value, 0, 1 if "delta" in name else 10**9)
        for name, low, high in (("days", self.min_days, self.max_days), ("delta", self.min_delta, self.max_delta)):
            if low is not None and high is not None and low > high:
                raise UsageError(f"`min_{name}={low:g}` is above `max_{name}={high:g}`.", "Swap the two.")
        symbols = self.symbols.split(",") if isinstance(self.symbols, str) else self.symbols or ()
        return replace(
            self,
            side=self.side and one_of("side", self.side, ("buy", "sell")),
            symbols=tuple(symbol.strip().upper() for symbol in symbols) or None,
            events=self.events and one_of("events", self.events, ("with", "without")),
        )

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows within the limits."""
        for column, limit in (
            ("volume", self.min_volume),
            ("open_interest", self.min_open_interest),
            ("ask", self.max_spread),
            ("symbol", self.symbols),
            ("event", self.events),
        ):
            if limit and len(rows) and not (column in rows and rows[column].count()):
                raise DataError(
                    f"These quotes have no {column.replace('_', ' ')} to filter by.", "Leave that filter out."
                )
        days, delta = (pl.col("expiry") - pl.col("date")).dt.total_days(), pl.col("delta").abs()
        lower = [
            (days, self.min_days),
            (delta, self.min_delta),
            (pl.col("volume"), self.min_volume),
            (pl.col("open_interest"), self.min_open_interest),
            (pl.col("edge"), self.min_edge),
        ]
        spread = (pl.col("ask") - pl.col("bid")) / pl.col("mid")
        upper = [(days, self.max_days), (delta, self.max_delta), (spread, self.max_spread)]
        tests = [value >= limit for value, limit in lower if limit]
        tests += [value <= limit for value, limit in upper if limit is not None]
        if self.side:
            tests.append(pl.col("side") == self.side)
        if self.root:
            tests.append(pl.col("root").cast(pl.String) == self.root.upper())
        if self.symbols:
            tests.append(pl.col("symbol").cast(pl.String).is_in(self.symbols))
        if self.events:
            tests.append((pl.col("event") <= pl.col("expiry")).fill_null(False) == (self.events == "with"))
        return rows.filter(tests) if tests else rows


@dataclass(frozen=True)
class Context:
    """The part of a screen that no model and no filter changes: the levels above a strike, and the evidence."""

    expiries: pl.DataFrame
    surfaces: pl.DataFrame
    """A row for every underlying, with the date of its next `event`."""
    evidence: pl.DataFrame


def quotes_to_judge(snapshot: Snapshot) -> pl.DataFrame:
    """The snapshot's quotes with what its carry says of them: `forward_error`, and the `implied_spot`."""
    carry = snapshot.carry
    errors = np.interp(snapshot.column("tau"), carry.taus, carry.forward_errors)
    return snapshot.quotes.with_columns(forward_error=errors, implied_spot=carry.spot)


def with_network_vols(quotes: pl.DataFrame, network: FittedMlp, history: History, threads: int) -> pl.DataFrame:
    """Days of quotes with the network's vols, intervals and usual bias.

    These are null in an expiry that lies mostly beyond the contracts that it was trained on.
    """
    predicted, record = network.predict_with_record(history, quotes, threads)
    quotes = quotes.hstack(predicted.drop("baseline_iv", "rolled"))
    is_known = pl.col("outside").eq_missing("contract").mean().over("date", "expiry", "root") <= 0.5
    return quotes.with_columns(usual_bias=_usual_bias(quotes, record)).with_columns(
        pl.when(is_known).then(pl.col(_MODEL_COLUMNS))
    )


def with_held_out_vols(snapshot: Snapshot, calibrate: Callable[[Snapshot], Surface]) -> pl.DataFrame:
    """The snapshot's quotes, each with its vol on a surface that was calibrated without it and every third quote."""
    k, tau = snapshot.column("k"), snapshot.column("tau")
    vols, folds = np.full(len(k), np.nan), np.arange(len(k)) % _FOLDS
    if len(k) < _LEAST_QUOTES:
        raise FitError(f"There are only {len(k)} quotes on {snapshot.date}.", "Choose a fuller day.")
    for held in (folds == fold for fold in range(_FOLDS)):
        vols[held] = calibrate(snapshot.showing(~held)).iv(k[held], tau[held])
    model_iv = pl.Series(np.where(np.isfinite(vols) & (vols > 0), vols, np.nan), nan_to_null=True)
    return quotes_to_judge(snapshot).with_columns(model_iv=model_iv, usual_bias=0.0)


def judge(quotes: pl.DataFrame, venue: Venue, threads: int) -> pl.DataFrame:
    """Whole days of quotes, with or without a model's vols, each with its verdict.

    It adds the fair vol and price with their intervals; the gap to the model as `day_move`, `usual_bias` and `left`;
    the `side`; the `edge` beyond the spread and the `cost` of trading (all five in vol points); `edge_money`, `score`
    and `is_pick`. A quote that `is_stale` has no verdict, and no part in any other's.
    """
    quotes = quotes.sort(
        pl.col("symbol").to_physical(), "date", "time", "expiry", "root", "k", maintain_order=True
    ).with_columns(
        *(pl.lit(None, pl.Float64).alias(name) for name in _MODEL_COLUMNS if name not in quotes),
        smile=pl.struct("symbol", "time", "expiry", "root").rle_id(),
        is_stale=False,
    )
    fit = _fair_vols(quotes, threads)
    judged = _with_edges(_with_error_bars(quotes.hstack(fit), venue), venue, threads)
    if judged.select(_is_beyond(_FAR).any() | (_is_beyond(1).sum() >= _MANY_CONTRADICTED[0])).item():
        judged = _without_stale(judged, quotes, fit, venue, threads)
    return judged.drop("implied_spot", "smile")


def _is_beyond(ratio: float) -> pl.Expr:
    """Whether a quote's whole spread is on one side of the fair vol, and its mid further from it than this ratio."""
    is_far = (pl.col("iv") / pl.col("fair_iv")).log().abs() > np.log(ratio)
    return (is_far & (pl.col("edge") > 0) & pl.col("ask").is_not_null()).fill_null(False)


def _without_stale(
    judged: pl.DataFrame, quotes: pl.DataFrame, fit: pl.DataFrame, venue: Venue, threads: int
) -> pl.DataFrame:
    """The same quotes, judged again without those that are frozen or from before a split.

    One quote that other strikes contradict may be a mispricing, unless it is absurd. Where several are far off, the
    feed keeps old quotes, and that is the likelier cause of any quote's being out of line by more than its spread,
    unless it has traded and its expiry has no contradiction.
    """
    contradicted = pl.col("is_contradicted")
    marks = judged.with_columns(is_contradicted=is_contradicted(judged.with_columns(status=pl.lit("kept"))))
    signs = (
        (sign & contradicted).sum().over("time") >= (share * pl.len().over("time")).clip(count)
        for sign, (count, share) in ((_is_beyond(_FAR), _FEW_FAR), (_is_beyond(1), _MANY_CONTRADICTED))
    )
    marks = marks.with_columns(is_frozen=pl.any_horizontal(signs), spoilt=contradicted.mean().over("smile"))
    is_vouched_for = (pl.col("volume").fill_null(0) >= _LIVE_VOLUME) & (pl.col("spoilt") == 0)
    is_old = pl.col("is_frozen") & (_is_beyond(_FAR) | (_is_beyond(1) & ~is_vouched_for))
    is_spoilt = pl.col("is_frozen") & (contradicted | (pl.col("spoilt") > _SPOILT_SHARE))
    is_stale = marks.select((contradicted & _is_beyond(ABSURD)) | is_spoilt | is_old).to_series()
    if not is_stale.any():
        return judged
    quotes = quotes.with_row_index("row").with_columns(*marks["is_frozen", "spoilt"], is_stale=is_stale)
    is_touched = quotes.select(pl.col("is_stale").any().over("smile")).to_series()
    parts = [quotes.hstack(fit).filter(~is_touched)]
    if len(again := quotes.filter(is_touched & ~is_stale)):
        parts.append(again.hstack(_fair_vols(again, threads)))
    live = _with_edges(_with_error_bars(pl.concat(parts).sort("row"), venue), venue, threads)
    # A stale quote can hide another, which stands out only now.
    live = live.filter(~is_old)
    stale = quotes.join(live, on="row", how="anti").with_columns(pl.col("usual_bias") * POINTS, is_stale=True)
    whole = pl.concat([live, stale.with_columns(is_pick=False)], how="diagonal")
    return whole.sort("row").drop("row", "is_frozen", "spoilt")


def _fair_vols(quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Each quote's `fair_iv`, from the curve that predicts its expiry better, with that curve's errors."""
    fit = _leave_each_out(quotes, np.ones(len(quotes)), threads)
    if quotes["model_iv"].count():
        guide = pl.col("model_iv") + pl.col("usual_bias")
        base = quotes.select(pl.when(guide.null_count().over("smile") == 0).then(guide).otherwise(1.0)).to_series()
        guided = _leave_each_out(quotes, base.to_numpy(), threads)
        fit = guided.select(
            pl.when(pl.col("loss") < fit["loss"]).then(pl.col(name)).otherwise(fit[name]) for name in fit.columns
        )
    return fit.drop("loss")


def best_first(judged: pl.DataFrame) -> pl.DataFrame:
    """Each day's picks, by score."""
    return judged.filter("is_pick").sort("date", "score", descending=[False, True], maintain_order=True)


def with_gain(rows: pl.DataFrame, gap: pl.Expr, evidence: pl.DataFrame, kind: str) -> pl.DataFrame:
    """Rows that have a `usual`, `size` and `cost`, with the share of such a gap that `closes` and that a trade `earns`.

    The gain that follows is `expected` less the cost, in vol points. `worth` sets it against the cost and the
    doubt in the fair value together, so that neither a wide spread nor a ragged smile leads a list.
    """
    bands = evidence.filter(pl.col("band").is_not_null(), kind=kind)
    rows = rows.with_columns(bands["closes", "earns"][rows.select(band_of(pl.col("size"))).to_series()])
    gain = pl.col("earns") * gap.abs()
    return rows.with_columns(expected=gain - pl.col("cost"), worth=gain / (pl.col("cost") + pl.col("usual")))


def band_of(size: pl.Expr) -> pl.Expr:
    """The number of the band that holds a gap of this size."""
    return pl.sum_horizontal(size >= edge for edge in SIZE_BANDS)


def ranked(judged: pl.DataFrame, evidence: pl.DataFrame, story: Sequence[str]) -> pl.DataFrame:
    """One moment's quotes that have a gap, best first and each with its `number` and `limit` price.

    The picks lead, by score. The others follow by their `worth`, two
    at a time from each `story`. A `turn` says which pair of its story and side a quote is in, and is null for one that
    is not worth a row: a penny wing, or the weaker of a run of strikes that are out of line together.
    """
    gap, sells, cent = pl.col("left").abs(), pl.col("side") == "sell", pl.col("cent")
    size, money = gap / pl.col("error"), pl.col("mid") - pl.col("fair_price")
    rows = judged.drop_nulls(["left", "fair_price"]).with_columns(
        size=size,
        usual="error",
        run=pl.struct("symbol", "expiry", "root", "side").rle_id(),
        is_wing=IS_WING & ~pl.col("is_pick"),
    )
    closed_at = (pl.col("mid") - pl.col("earns") * money) / cent
    rows = with_gain(rows, gap, evidence, "strike").with_columns(
        gap_money=pl.col("multiplier").fill_null(1) * money,
        cost_money=pl.col("multiplier").fill_null(1) * pl.col("cost") * pl.col("vega"),
        limit=(
            cent
            * pl.when(sells)
            .then((closed_at + FEE_IN_CENTS).ceil())
            .otherwise((closed_at - FEE_IN_CENTS).floor())
            .clip(0)
        ).round(10),
    )
    merit = pl.when("is_pick").then("score")
    rows = rows.sort(merit, "is_wing", "worth", descending=[True, False, True], nulls_last=True, maintain_order=True)
    is_listed = pl.col("run").is_first_distinct() & (~pl.col("is_wing") | pl.col("is_wing").all().over("side"))
    rows = rows.with_columns(is_listed=is_listed).with_columns(
        turn=pl.when("is_listed").then((pl.col("is_listed").cum_sum().over(*story, "side") - 1) // _ROWS_FOR_A_STORY)
    )
    rows = rows.sort(
        pl.when("is_pick").then(-1).otherwise(pl.col("turn").cast(pl.Int64)), nulls_last=True, maintain_order=True
    )
    return rows.drop("run", "is_wing", "is_listed").with_row_index("number", 1)


def _usual_bias(quotes: pl.DataFrame, record: pl.DataFrame) -> Floats:
    """Market less model at each quote's place on the surface, on average over the `record` of the days before it."""

    def places(rows: pl.DataFrame) -> tuple[Floats, Floats]:
        tau = rows["tau"].to_numpy()
        return wing(spot_moneyness(rows), tau), np.log(tau)

    errors = (record["iv"] / record["model_iv"]).log().clip(-_LARGEST_LOG_ERROR, _LARGEST_LOG_ERROR).to_numpy()
    days, day = np.unique(record["date"].to_numpy(), return_inverse=True)
    so_far = np.cumsum(SURFACE.binned(*places(record), errors, 1.0, day + 1, len(days) + 1), axis=1)
    ends, position = np.unique(np.searchsorted(days, quotes["date"].to_numpy()), return_inverse=True)
    recent = so_far[:, ends] - so_far[:, np.maximum(ends - DAYS_RECALLED, 0)]
    bias, _ = Residuals.of(recent, _BIAS_WIDTHS, _BIAS_PRIOR_QUOTES).at(SURFACE.reader(*places(quotes), position))
    return quotes["model_iv"].to_numpy() * np.expm1(bias)


def _leave_each_out(quotes: pl.DataFrame, base: Floats, threads: int) -> pl.DataFrame:
    """Each quote's fair vol, from a curve through the ratios of its expiry's other quotes to `base`."""
    vols, noise = quotes["iv"].to_numpy(), quotes["noise"].to_numpy()
    # The expiry's lowest vol sets the scale: unlike the one at the money, a single rich quote cannot move it.
    scale = pl.col("iv").min().over("smile") * pl.col("tau").sqrt()
    wings = quotes.select((pl.col("k") / (1.3 * scale)).arcsinh()).to_series().to_numpy()
    sizes = quotes["smile"].rle().struct.field("len").to_numpy()
    smoothed = _core.smooth_smiles(sizes, wings, np.log(vols / base), noise / vols, threads)
    expected, error, scatter = smoothed.reshape(-1, 3).T
    fair = base * np.exp(expected.clip(-20, 20))
    fit = pl.DataFrame(
        {
            "fair_iv": fair,
            "curve_error": error * fair,
            "scatter": scatter,
            "loss": np.log1p(((vols - fair) / noise) ** 2),
        }
    )
    return fit.with_columns(pl.mean("loss").over(quotes["smile"]))


def _with_error_bars(quotes: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    miss, noise = (pl.col("iv") - pl.col("fair_iv")).abs(), pl.col("noise")
    # A few quotes can agree by chance, so no expiry counts as tidier than the day's typical one.
    scatter = pl.max_horizontal("scatter", pl.median("scatter").over("symbol", "time"))
    # Where the curve misses the neighbours too, as in a crash's wings, it is the curve that is in doubt.
    nearby = _core.DEVIATIONS_PER_MEDIAN * miss.rolling_median(_NEIGHBOURS, min_samples=1, center=True).over("smile")
    own_noise = pl.when(pl.col("ask").is_null()).then(1.5).otherwise(0.3) * scatter * noise
    curve = pl.col("curve_error") * scatter / pl.col("scatter")
    error = (curve**2 + pl.max_horizontal(nearby, own_noise) ** 2 + (_METHOD_ERROR * pl.col("iv")) ** 2).sqrt()
    # The outermost quotes have neighbours on one side only, and a wing can turn where no curve foresees it.
    error *= pl.when(pl.col("smile").is_first_distinct() | pl.col("smile").is_last_distinct()).then(3).otherwise(1)
    error = (error**2 + _carry_error(venue) ** 2 + _exercise_error(quotes, venue) ** 2).sqrt()
    judged = (pl.len().over("smile") >= _LEAST_QUOTES) & pl.col("fair_iv").is_between(
        pl.col("iv") / 10, pl.col("iv") * 10
    )
    return quotes.with_columns(error=pl.when(judged).then(error), fair_iv=pl.when(judged).then("fair_iv")).drop(
        "curve_error", "scatter"
    )


def _carry_error(venue: Venue) -> pl.Expr:
    """The vol that the forward's own error is worth at each quote, as far as its neighbours do not share it.

    A wrong forward moves calls and puts opposite ways, so where they meet all of it counts. Further out it moves a
    quote's neighbours alike, and with them its fair vol.
    """
    underlying = pl.col("forward" if venue.on_futures else "spot")
    worth = pl.col("delta") * underlying * pl.col("forward_error") / (POINTS * pl.col("vega").clip(1e-12))
    highest = worth.rolling_max(_NEIGHBOURS, min_samples=1, center=True).over("smile")
    lowest = worth.rolling_min(_NEIGHBOURS, min_samples=1, center=True).over("smile")
    return pl.min_horizontal(worth.abs(), highest - lowest)


def _exercise_error(quotes: pl.DataFrame, venue: Venue) -> pl.Expr:
    """The doubt in a vol whose price is largely early-exercise premium, and so hangs on when dividends and fees fall.

    It is next to nothing at the usual premium of a few percent, and the whole vol where the price is all premium.
    """
    if not venue.is_american:
        return pl.lit(0.0)
    european = pl.Series(european_options(quotes).prices(quotes["iv"].to_numpy()))
    share = (1 - european / pl.col("mid")).fill_nan(0).fill_null(0).clip(0, 1)
    return pl.col("iv") * share**3


def _with_edges(quotes: pl.DataFrame, venue: Venue, threads: int) -> pl.DataFrame:
    fair, error, iv = pl.col("fair_iv"), pl.col("error"), pl.col("iv")
    quotes = quotes.with_columns(
        fair_low=(fair - _NINETY_PERCENT * error).clip(0), fair_high=fair + _NINETY_PERCENT * error
    )
    options = european_options(quotes)
    at_mid, *at_fair = options.prices(quotes.select("iv", "fair_iv", "fair_low", "fair_high").to_numpy().T, threads)
    mid, floor = quotes["mid"].fill_null(pl.Series(at_mid)).to_numpy(), np.zeros(len(quotes))
    if venue.is_american:
        gain = pl.col("forward" if venue.on_futures else "implied_spot") - pl.col("strike")
        floor = quotes.select(pl.when(IS_CALL).then(gain).otherwise(-gain)).to_series().to_numpy()
    # In proportion to the mid, which carries over any early-exercise premium, and never under exercise value.
    prices = {
        name: pl.Series(np.maximum(mid * price / np.maximum(at_mid, 1e-300), floor)).fill_nan(None)
        for name, price in zip(("fair_price", "price_low", "price_high"), at_fair, strict=True)
    }
    sells = iv > fair
    edge = pl.when(sells).then(pl.coalesce("iv_bid", iv) - fair).otherwise(fair - pl.coalesce("iv_ask", iv))
    money = (
        pl.when(sells)
        .then(pl.col("bid").fill_null(pl.Series(mid)) - pl.col("fair_price"))
        .otherwise(pl.col("fair_price") - pl.col("ask").fill_null(pl.Series(mid)))
    )
    cents, share = ASSUMED_HALF_SPREAD
    half_spread = ((pl.col("ask") - pl.col("bid")) / 2).fill_null(cents * cent_of(venue) + share * pl.col("mid"))
    fee = FEE_IN_CENTS * cent_of(venue)
    return quotes.with_columns(**prices, mid=mid, cent=cent_of(venue), on_futures=venue.on_futures).with_columns(
        side=pl.when(sells).then(pl.lit("sell")).when(~sells).then(pl.lit("buy")),
        gap=POINTS * (iv - pl.col("model_iv")),
        day_move=POINTS * (fair - pl.col("model_iv") - pl.col("usual_bias")),
        usual_bias=POINTS * pl.col("usual_bias"),
        left=POINTS * (iv - fair),
        edge=POINTS * edge,
        edge_money=pl.col("multiplier").fill_null(1) * money,
        cost=(half_spread + fee) / pl.col("vega").clip(1e-12),
        score=edge / error,
        error=POINTS * error,
        is_pick=((edge / error >= LEAST_SCORE) & (money >= fee)).fill_null(False),
    )
