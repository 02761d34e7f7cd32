"""How far each quote is from its fair value: the error bar, the edge beyond the spread, and whether it is a pick."""

from collections.abc import Callable

import numpy as np
import polars as pl

from volcli import _core
from volcli.analysis.screen.smiles import HAS_FAIR_VOL, fit_smiles, guided
from volcli.core.units import POINTS, Ints
from volcli.market.pricing import assumed_half_spread, cent_of, european_options, unit_fee
from volcli.market.quotes import IS_CALL, values_of
from volcli.market.venue import Venue

LEAST_SCORE = 3.0
"""The number of error bars by which an edge must clear zero."""
MODEL_COLUMNS = ("model_iv", "model_low", "model_high", "usual_bias")
"""The columns that a model adds to the quotes."""
_NEIGHBOURS = 9
_METHOD_ERROR = 1.2e-3
"""The share of a vol that a well-known forward and the early-exercise premium may be off by."""
_NINETY_PERCENT = 1.645
_WORKINGS = ["implied_spot", "feed", "smile", "curve_error", "scatter", "loss", "has_neighbours"]


def judge(quotes: pl.DataFrame, venue: Venue, threads: int) -> pl.DataFrame:
    """One underlying's quotes of some snapshots in order, with or without a model's vols, each with its verdict."""
    number = pl.col("time").rle_id()
    fitted = fit_smiles(quotes.with_columns(snapshot=number, feed=number), threads)
    return with_verdicts(fitted, venue, threads).drop("snapshot")


def with_verdicts(fitted: pl.DataFrame, venue: Venue, threads: int) -> pl.DataFrame:
    """Quotes of one venue as `fit_smiles` gave them, with or without a model's vols, each with its verdict.

    It adds the fair vol and price with their intervals; the gap to the model as `day_move`, `usual_bias` and `left`;
    the `side`; the `edge` beyond the spread and the `cost` of trading (all five in vol points); `edge_money`, `score`,
    `inset` and `is_pick`. A quote that `is_stale` has no verdict, and no part in any other's.
    """
    quotes = fitted.with_columns(pl.lit(None, pl.Float64).alias(name) for name in MODEL_COLUMNS if name not in fitted)
    is_stale = quotes["is_stale"]
    # Where all are stale, they are judged only for the sake of the columns.
    live = quotes if is_stale.all() else quotes.filter(~is_stale)
    live = guided(live, threads) if live["model_iv"].count() else live
    live = live.with_columns(european_price=european_options(live).prices(live["iv"].to_numpy(), threads))
    judged = _with_edges(_with_error_bars(live, venue), venue, threads).drop(_WORKINGS)
    if not is_stale.any():
        return judged
    places = pl.select(pl.when(~is_stale).then((~is_stale).cum_sum().cast(pl.Int64) - 1)).to_series()
    verdicts = judged.select("fair_iv", "mid", pl.exclude(quotes.columns)).select(pl.all().gather(places))
    whole = quotes.with_columns(verdicts).with_columns(
        pl.col("is_pick").fill_null(False), pl.col("mid").fill_null(quotes["mid"]), pl.col("usual_bias") * POINTS
    )
    return whole.select(judged.columns)


def _with_error_bars(quotes: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    miss, noise = (pl.col("iv") - pl.col("fair_iv")).abs(), pl.col("noise")
    # A few quotes can agree by chance, so no expiry counts as tidier than the day's typical one.
    scatter = pl.max_horizontal("scatter", pl.median("scatter").over("snapshot"))
    # Where the curve misses the neighbours too, as in a crash's wings, it is the curve that is unsure.
    nearby = _core.DEVIATIONS_PER_MEDIAN * _among_neighbours(quotes, miss, pl.Series.rolling_median)
    own_noise = pl.when(pl.col("ask").is_null()).then(1.5).otherwise(0.3) * scatter * noise
    curve = pl.col("curve_error") * scatter / pl.col("scatter")
    error = (curve**2 + pl.max_horizontal(nearby, own_noise) ** 2 + (_METHOD_ERROR * pl.col("iv")) ** 2).sqrt()
    # The outermost quotes have neighbours on one side only, and a wing can turn where no curve foresees it.
    quotes = quotes.with_columns(inset=_insets(quotes["smile"].to_numpy()))
    error *= pl.when(inset=0).then(3).otherwise(1)
    error = (error**2 + _carry_error(quotes, venue) ** 2 + _exercise_error(venue) ** 2).sqrt()
    return quotes.with_columns(error=pl.when(HAS_FAIR_VOL).then(error), fair_iv=pl.when(HAS_FAIR_VOL).then("fair_iv"))


def _insets(smiles: Ints) -> Ints:
    """For quotes in order of smile and strike, the number of quotes between each and the nearer end of its smile."""
    starts, ends = np.searchsorted(smiles, smiles), np.searchsorted(smiles, smiles, "right")
    rows = np.arange(len(smiles))
    return np.minimum(rows - starts, ends - 1 - rows)


def _among_neighbours(quotes: pl.DataFrame, values: pl.Expr, rolling: Callable[..., pl.Series]) -> pl.Series:
    """A rolling statistic of each quote's nearest in its smile. Nulls keep smiles apart, at less cost than groups."""
    places = np.arange(len(quotes)) + _NEIGHBOURS // 2 * quotes["smile"].rle_id().to_numpy()
    spaced = np.full(places[-1] + 1, np.nan)
    spaced[places] = values_of(quotes, values)
    return rolling(pl.Series(spaced, nan_to_null=True), _NEIGHBOURS, min_samples=1, center=True).gather(places)


def _carry_error(quotes: pl.DataFrame, venue: Venue) -> pl.Expr:
    """The vol that the forward's own error is worth at each quote, as far as its neighbours do not share it.

    A wrong forward moves calls and puts opposite ways, so where they meet all of it counts. Further out it moves a
    quote's neighbours alike, and with them its fair vol.
    """
    underlying = pl.col("forward" if venue.on_futures else "spot")
    worth = pl.col("delta") * underlying * pl.col("forward_error") / (POINTS * pl.col("vega").clip(1e-12))
    highest, lowest = (_among_neighbours(quotes, worth, end) for end in (pl.Series.rolling_max, pl.Series.rolling_min))
    return pl.min_horizontal(worth.abs(), highest - lowest)


def _exercise_error(venue: Venue) -> pl.Expr:
    """The error of a vol whose price is largely early-exercise premium, and so hangs on when dividends and fees fall.

    It is next to nothing at the usual premium of a few percent, and the whole vol where the price is all premium.
    """
    if not venue.is_american:
        return pl.lit(0.0)
    share = (1 - pl.col("european_price") / pl.col("mid")).fill_nan(0).fill_null(0).clip(0, 1)
    return pl.col("iv") * share**3


def _with_edges(quotes: pl.DataFrame, venue: Venue, threads: int) -> pl.DataFrame:
    fair, error, iv = pl.col("fair_iv"), pl.col("error"), pl.col("iv")
    quotes = quotes.with_columns(
        fair_low=(fair - _NINETY_PERCENT * error).clip(0), fair_high=fair + _NINETY_PERCENT * error
    )
    vols = quotes["fair_iv", "fair_low", "fair_high"].to_numpy().T
    at_mid, at_fair = quotes["european_price"].to_numpy(), european_options(quotes).prices(vols, threads)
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
    half_spread = ((pl.col("ask") - pl.col("bid")) / 2).fill_null(assumed_half_spread(venue, pl.col("mid")))
    fee = pl.col("unit_fee")
    quotes = quotes.with_columns(
        **prices,
        mid=mid,
        cent=cent_of(venue),
        unit_fee=unit_fee(venue, pl.col("multiplier"), pl.lit(pl.Series(mid))),
        on_futures=venue.on_futures,
    )
    return quotes.with_columns(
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
