"""Spots, strikes and prices in one unit: the venue's currency, for one unit of the underlying."""

import numpy as np
import polars as pl

from volcli.core.notes import Note

_STRIKE, _SPOT = pl.col("strike"), pl.col("spot")
_NEAREST_PAIRS = 5


def with_spots_and_strikes(
    quotes: pl.DataFrame, given: float | pl.DataFrame | None, *, keep_all: bool
) -> tuple[pl.DataFrame, list[Note]]:
    """The quotes with `spot`, `strike` and `is_call`, and what was assumed to get them.

    Where a spot is given, the file's own becomes `own_spot`.
    """
    if "spot" not in quotes:
        quotes = quotes.with_columns(spot=pl.lit(None, pl.Float64))
    elif not (quotes["spot"].to_numpy() > 0).all():
        quotes = quotes.with_columns(spot=pl.when(_SPOT.fill_nan(None) > 0).then(_SPOT))
    if isinstance(given, pl.DataFrame):
        closes = given.cast({"symbol": pl.Categorical()})
        is_covered = pl.col("symbol").is_in(given["symbol"].unique().to_list())
        quotes = quotes.rename({"spot": "own_spot"}).join(
            closes, on=["symbol", "date"], how="left", maintain_order="left"
        )
        quotes = quotes.with_columns(spot=pl.when(is_covered).then(_SPOT).otherwise("own_spot"))
    elif given is not None:
        quotes = quotes.with_columns(own_spot=_SPOT, spot=float(given))
    if 0 < quotes["spot"].null_count() < len(quotes):
        # Within a day, a missing spot must not be taken from a later snapshot.
        snapshot = ["symbol", "date", "hour"] if keep_all and "hour" in quotes else ["symbol", "date"]
        for group in ([*snapshot, "expiry"], snapshot):
            quotes = quotes.with_columns(_SPOT.fill_null(_SPOT.quantile(0.5, "lower").over(group)))
    if "strike_ratio" in quotes:
        # Without a spot the day is dropped, and the ratio only has to keep its quotes apart.
        quotes = quotes.with_columns(strike=pl.col("strike_ratio") * _SPOT.fill_null(1))
    if "is_call" not in quotes:
        quotes = quotes.with_columns(is_call=(_STRIKE >= _SPOT).fill_null(True))
    ratio = _STRIKE / _SPOT
    if quotes.head(1000).select(ratio.min() > 20).item() and quotes.select(ratio.median().is_between(500, 2000)).item():
        return quotes.with_columns(_STRIKE / 1000), [Note("Strikes are in thousandths.", "strikes in thousandths")]
    return quotes, []


def are_in_coin(quotes: pl.DataFrame, expiries: pl.DataFrame) -> pl.Series:
    """Whether each expiry's snapshot is priced in coin. Files of a coin's venue may be in cash already.

    As the strike rises by one, a call less its put falls by about one in cash, and by one over the forward in coin.
    """
    price = next((name for name in ("ask", "mid") if name in quotes), None)
    if price is None or not expiries["may_be_coin"].any():
        return pl.repeat(False, len(expiries), eager=True)
    pairs = _pairs(quotes, expiries)
    fall = (-pl.col("gap").diff() / _STRIKE.diff()).filter(pl.col("slice").diff() == 0).median()
    forward = _STRIKE.get(pl.col("gap").abs().arg_min())
    by_parity = pairs.group_by(expiries["snapshot"].gather(pairs["slice"])).agg(
        by_parity=pl.when(fall > 0).then((fall * forward).log().abs() < fall.log().abs())
    )
    # Without pairs: no option is worth more than one coin, or for a put its strike in coin.
    ceiling = (_STRIKE / _SPOT.fill_null(_STRIKE.median())).clip(1)
    share = (pl.col(price) / ceiling).filter(pl.col(price).fill_nan(0) > 0).quantile(0.9)
    snapshot = pl.Series(np.repeat(expiries["snapshot"].to_numpy(), expiries["size"].to_numpy()))
    by_size = quotes.group_by(snapshot=snapshot).agg(by_size=share < 1)
    for signs in (by_parity, by_size):
        expiries = expiries.join(signs, on="snapshot", how="left", maintain_order="left")
    # A cheap coin's prices are small in cash too, and a symbol such as XRP_USDC names that cash.
    in_coin = pl.coalesce("by_parity", pl.col("by_size") & ~pl.col("symbol").str.contains("_USD[CT]$"), False)
    return expiries.select(pl.col("may_be_coin") & in_coin).to_series()


def in_cash(quotes: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """The quotes with prices that are `in_coin` converted at their expiry's discounted forward.

    In coin, a call less its put is one less the strike over the forward, whatever the rate. Converting at the spot
    would be off by the basis.
    """
    if not expiries["in_coin"].any():
        return quotes
    sizes, pairs = expiries["size"].to_numpy(), _pairs(quotes, expiries)
    nearest = pairs.filter(pl.col("gap").abs().rank("ordinal").over("slice") <= _NEAREST_PAIRS)
    implied = nearest.group_by("slice").agg(parity=(_STRIKE / (1 - pl.col("gap"))).median())
    expiries = expiries.with_columns(slice=pl.int_range(pl.len())).join(
        implied, on="slice", how="left", maintain_order="left"
    )
    worth = pl.coalesce("parity", "stated_forward", "spot") * (-pl.col("rate") * pl.col("tau")).exp()
    factors = np.repeat(expiries.select(pl.when("in_coin").then(worth).otherwise(1.0)).to_series().to_numpy(), sizes)
    return quotes.with_columns(pl.col(name) * factors for name in ("bid", "ask", "mid") if name in quotes)


def _pairs(quotes: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """Each `strike` that has a sound call and put, with the number of its expiry as `slice`, and their `gap`."""
    price = (pl.col("bid") + pl.col("ask")) / 2 if "ask" in quotes else pl.col("mid")
    is_sound = (pl.col("ask") - pl.col("bid")).is_between(0, price / 2) if "ask" in quotes else price > 0
    slices = pl.Series(np.repeat(np.arange(len(expiries)), expiries["size"].to_numpy()))
    rows = quotes.select("strike", slice=slices, price=pl.when(is_sound & (price > 0)).then(price).fill_nan(None))
    is_pair = (_STRIKE.shift(-1) == _STRIKE) & (pl.col("slice").shift(-1) == pl.col("slice"))
    return rows.with_columns(gap=pl.when(is_pair).then(pl.col("price") - pl.col("price").shift(-1))).drop_nulls("gap")
