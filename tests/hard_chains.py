"""Seeded chains that are hard to fit, priced from known distributions with a Black formula of their own."""

import math

import numpy as np
import polars as pl

from volcli.market.pricing import Options
from volcli.market.quotes import RIGHT, STATUS
from volcli.models.bounds import bounds_in

_normal = np.vectorize(lambda x: 0.5 * math.erfc(-x / math.sqrt(2)))


def black_calls(strikes, mean, deviation):
    upper = np.log(mean / strikes) / deviation + deviation / 2
    return mean * _normal(upper) - strikes * _normal(upper - deviation)


def _event(probabilities, moves, vols, taus, quiet_vol):
    """An event after the first expiry, at which the price jumps to one of several levels, each with its own vol."""
    means = np.array(moves) / np.dot(probabilities, moves)
    outcomes = list(zip(probabilities, means, vols, strict=True))
    later = {tau: [(p, mean, vol * math.sqrt(tau)) for p, mean, vol in outcomes] for tau in taus[1:]}
    return {taus[0]: [(1, 1, quiet_vol * math.sqrt(taus[0]))]} | later


def _skewed(vol, taus, generator):
    """A calm and a stormy state. The stormy one has the lower mean, and both spread out with time."""
    drop = generator.uniform(0.2, 1)
    distributions = {}
    for tau in taus:
        deviation = vol * math.sqrt(tau)
        low = math.exp(-drop * math.tanh(deviation))
        distributions[tau] = [(0.2, low, 1.5 * deviation), (0.8, (1 - 0.2 * low) / 0.8, 0.8 * deviation)]
    return distributions


def distributions(kind, generator):
    """For each expiry, lognormals as (probability, mean, deviation); then the strikes' step and the spread."""
    draw, days = generator.uniform, np.array([5, generator.integers(10, 30), 45, 100, 200]) / 365
    if kind == "merger":
        closes, vols = draw(0.5, 0.95), [draw(0.02, 0.12), draw(0.25, 0.6)]
        step = generator.choice([0.5, 1, 2.5])
        return _event([closes, 1 - closes], [1, draw(0.55, 0.85)], vols, days, vols[0]), step, draw(0, 0.04)
    if kind == "trial":
        works, vols = draw(0.2, 0.8), [draw(0.25, 0.8), draw(0.25, 1)]
        step = generator.choice([1, 2.5, 5])
        return _event([works, 1 - works], [1, draw(0.15, 0.7)], vols, days, min(vols)), step, draw(0, 0.06)
    if kind == "three outcomes":
        vol = draw(0.1, 0.3)
        moves = [draw(0.5, 0.8), 1, draw(1.2, 1.5)]
        return _event([0.25, 0.45, 0.3], moves, [vol] * 3, days, vol), generator.choice([1, 2.5]), draw(0, 0.03)
    if kind == "high vol":
        return _skewed(draw(2, 6), [*days, 1, 3], generator), generator.choice([5, 10]), draw(0, 0.03)
    if kind == "last hours":
        taus = (draw(0.1, 4) + np.array([0, 24, 48, 168])) / (24 * 365)
        return _skewed(draw(0.1, 0.6), taus, generator), generator.choice([0.1, 0.25]), draw(0, 0.03)
    if kind == "years":
        return _skewed(draw(0.05, 0.6), [0.5, 1, 2, 5, 10], generator), 5, draw(0, 0.03)
    assert kind == "thin"
    return _skewed(draw(0.3, 1), days, generator), generator.choice([10, 20]), draw(0.1, 0.5)


KINDS = ["merger", "trial", "three outcomes", "high vol", "last hours", "years", "thin"]


def hard_chain(kind, seed):
    """Calls and puts on a forward of 100, with each one's `status` and `true_iv`. Every spread holds the true price."""
    generator = np.random.default_rng([KINDS.index(kind), seed])
    by_expiry, step, spread = distributions(kind, generator)
    strikes = 100 + step * (np.arange(-60, 61) + generator.uniform())
    strikes = strikes[(strikes > 5) & (strikes < 400)]
    parts = []
    for tau, lognormals in by_expiry.items():
        calls = sum(p * black_calls(strikes, 100 * mean, deviation) for p, mean, deviation in lognormals)
        for right, prices in (("call", calls), ("put", calls - 100 + strikes)):
            parts.append(pl.DataFrame({"tau": float(tau), "strike": strikes, "right": right, "price": prices.clip(0)}))
    chain = pl.concat(parts).sort("tau", "strike", "right")
    price = chain["price"].to_numpy()
    width, below = spread * price + 0.002, generator.uniform(0.3, 0.7, len(price))
    bids, asks = np.floor(100 * (price - below * width)) / 100, np.ceil(100 * (price + (1 - below) * width)) / 100
    return with_vols(chain.with_columns(symbol=pl.lit(f"{kind} {seed}"), bid=bids.clip(0), ask=asks))


def with_vols(chain):
    """The columns of a cleaned chain, from `bid` and `ask`."""
    bid, ask = pl.col("bid"), pl.col("ask")
    options = Options(chain["strike"], chain["right"] == "call", chain["tau"], 100.0)
    prices = chain.select(iv=(bid + ask) / 2, iv_bid=bid, iv_ask=ask, true_iv="price")
    vols = [pl.Series(price.name, options.implied_vols(price)[0], nan_to_null=True) for price in prices]
    status = (
        pl.when((pl.col("strike") >= 100) != (pl.col("right") == "call"))
        .then(pl.lit("in the money"))
        .when(bid == 0)
        .then(pl.lit("zero bid"))
        .when((ask - bid > (ask + bid) / 4) | pl.col("iv_ask").is_null())
        .then(pl.lit("wide spread"))
        .otherwise(pl.lit("kept"))
    )
    return chain.with_columns(vols).with_columns(
        status=status.cast(STATUS),
        right=pl.col("right").cast(RIGHT),
        k=(pl.col("strike") / 100).log(),
        noise=((pl.col("iv_ask") - pl.col("iv_bid")) / 2).clip(1e-4, pl.col("iv") / 5),
        spot=100.0,
        forward=100.0,
        forward_error=0.0,
        rate=0.0,
        is_american=False,
        on_futures=False,
    )


def quotes_and_bounds(chain):
    return chain.filter(status="kept"), bounds_in(chain)
