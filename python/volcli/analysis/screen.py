"""Which quotes are out of line with the rest of their chain, by more than it costs to trade them.

A quote's fair vol comes from the other quotes of its expiry, and never from itself. A robust curve
is drawn through their gaps to the model, or through their vols where that predicts them better.
"""

import numpy as np
import polars as pl

from volcli import _core
from volcli.analysis.bias import usual_bias
from volcli.core.units import POINTS, SHARES_PER_CONTRACT, Floats
from volcli.features.history import Past
from volcli.market.pricing import european_options
from volcli.market.quotes import values_of
from volcli.market.snapshot import with_noise
from volcli.models.mlp.model import Mlp

LEAST_SCORE = 3.0
"""Error bars by which an edge must clear zero."""
_LEAST_QUOTES = 6
_NEIGHBOURS = 9
_METHOD_ERROR = 1.2e-3
"""As a share of the vol: what the forward and the early-exercise premium may be off by."""
_NINETY_PERCENT = 1.645
_LEAST_MONEY = 0.1


def judge_days(quotes: pl.DataFrame, model: Mlp | None, past: Past, threads: int) -> pl.DataFrame:
    """Whole days of kept quotes, each with its verdict."""
    quotes = with_noise(quotes, past.dataset.venue.on_futures, threads)
    if model:
        predicted, record = model.predict_with_record(past, quotes, threads)
        quotes = quotes.hstack(predicted)
        quotes = quotes.with_columns(usual_bias=usual_bias(quotes, record))
    return _judge(quotes, threads)


def judge_alone(quotes: pl.DataFrame, on_futures: bool, threads: int) -> pl.DataFrame:
    """A day's quotes, each with its verdict against that day's own surface."""
    return _judge(with_noise(quotes, on_futures, threads), threads)


def _judge(quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    """For days of quotes with `noise`, and `model_iv` and `usual_bias` where there is a model.

    Adds the fair vol and price with their intervals; the gap to the model as `day_move`, `usual_bias` and `left`;
    and the `side`, `edge` (all four in vol points), `edge_money`, `score` and `is_pick`.
    """
    has_model = "model_iv" in quotes
    quotes = quotes.sort("date", "expiry", "root", "k", maintain_order=True).with_columns(
        smile=pl.struct("date", "expiry", "root").rle_id()
    )
    vols = quotes["iv"].to_numpy()
    fit = _leave_each_out(quotes, np.ones(len(vols)), threads)
    if has_model:
        guided = _leave_each_out(quotes, (quotes["model_iv"] + quotes["usual_bias"]).to_numpy(), threads)
        fit = guided.select(
            pl.when(pl.col("loss") < fit["loss"]).then(pl.col(name)).otherwise(fit[name]) for name in fit.columns
        )
    else:
        quotes = quotes.with_columns(
            pl.lit(None, pl.Float64).alias(name) for name in ("model_iv", "model_low", "model_high", "usual_bias")
        )
    return _with_edges(_with_error_bars(quotes.hstack(fit.drop("loss"))), threads)


def _leave_each_out(quotes: pl.DataFrame, base: Floats, threads: int) -> pl.DataFrame:
    vols, noise = quotes["iv"].to_numpy(), quotes["noise"].to_numpy()
    # The expiry's lowest vol sets the scale: unlike the one at the money, a single rich quote cannot move it.
    scale = pl.col("iv").min().over("smile") * pl.col("tau").sqrt()
    wings = values_of(quotes, (pl.col("k") / (1.3 * scale)).arcsinh())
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


def _with_error_bars(quotes: pl.DataFrame) -> pl.DataFrame:
    miss, noise = (pl.col("iv") - pl.col("fair_iv")).abs(), pl.col("noise")
    # A few quotes can agree by chance, so no expiry counts as tidier than the day's typical one.
    scatter = pl.max_horizontal("scatter", pl.median("scatter").over("date"))
    # Where the curve misses the neighbours too, as in a crash's wings, it is the curve that is in doubt.
    nearby = _core.DEVIATIONS_PER_MEDIAN * miss.rolling_median(_NEIGHBOURS, min_samples=1, center=True).over("smile")
    own_noise = pl.when(pl.col("ask").is_null()).then(1.5).otherwise(0.3) * scatter * noise
    curve = pl.col("curve_error") * scatter / pl.col("scatter")
    error = (curve**2 + pl.max_horizontal(nearby, own_noise) ** 2 + (_METHOD_ERROR * pl.col("iv")) ** 2).sqrt()
    # The outermost quotes have neighbours on one side only, and a wing can turn where no curve foresees it.
    error *= pl.when(pl.col("smile").is_first_distinct() | pl.col("smile").is_last_distinct()).then(3).otherwise(1)
    judged = (pl.len().over("smile") >= _LEAST_QUOTES) & pl.col("fair_iv").is_between(
        pl.col("iv") / 10, pl.col("iv") * 10
    )
    return quotes.with_columns(error=pl.when(judged).then(error), fair_iv=pl.when(judged).then("fair_iv")).drop(
        "curve_error", "scatter", "smile"
    )


def _with_edges(quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    fair, error, iv = pl.col("fair_iv"), pl.col("error"), pl.col("iv")
    quotes = quotes.with_columns(
        fair_low=(fair - _NINETY_PERCENT * error).clip(0), fair_high=fair + _NINETY_PERCENT * error
    )
    options = european_options(quotes)
    at_mid, *at_fair = options.prices(quotes.select("iv", "fair_iv", "fair_low", "fair_high").to_numpy().T, threads)
    # In proportion to the mid, which carries over any early-exercise premium.
    mid = quotes["mid"].fill_null(pl.Series(at_mid)).to_numpy()
    prices = {
        name: pl.Series(mid * price / np.maximum(at_mid, 1e-300)).fill_nan(None)
        for name, price in zip(("fair_price", "price_low", "price_high"), at_fair, strict=True)
    }
    sells = iv > fair
    edge = pl.when(sells).then(pl.coalesce("iv_bid", iv) - fair).otherwise(fair - pl.coalesce("iv_ask", iv))
    money = (
        pl.when(sells)
        .then(pl.col("bid").fill_null(pl.Series(mid)) - pl.col("fair_price"))
        .otherwise(pl.col("fair_price") - pl.col("ask").fill_null(pl.Series(mid)))
    )
    return (
        quotes.with_columns(**prices)
        .with_columns(
            side=pl.when(sells).then(pl.lit("sell")).when(~sells).then(pl.lit("buy")),
            gap=POINTS * (iv - pl.col("model_iv")),
            day_move=POINTS * (fair - pl.col("model_iv") - pl.col("usual_bias")),
            usual_bias=POINTS * pl.col("usual_bias"),
            left=POINTS * (iv - fair),
            edge=POINTS * edge,
            edge_money=SHARES_PER_CONTRACT * money,
            score=edge / error,
            error=POINTS * error,
        )
        .with_columns(
            is_pick=((pl.col("score") >= LEAST_SCORE) & (pl.col("edge_money") >= _LEAST_MONEY)).fill_null(False)
        )
    )


def best_first(judged: pl.DataFrame) -> pl.DataFrame:
    return judged.filter("is_pick").sort("date", "score", descending=[False, True], maintain_order=True)
