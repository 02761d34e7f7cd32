"""Each quote's spot, and strikes in the spot's units."""

import polars as pl

from volcli.core.errors import DataError
from volcli.features.stock_splits import SUDDEN

_MOST_JUMP = 1.8
"""From one day to the next, either way. A two-for-one split is just beyond it."""
_STRIKE, _SPOT = pl.col("strike"), pl.col("spot")


def with_spots_and_strikes(quotes: pl.DataFrame, given: float | pl.DataFrame | None) -> tuple[pl.DataFrame, list[str]]:
    """The quotes with `spot`, `strike` and `is_call`, and what was assumed to get them.

    Where a spot is given, the file's own becomes `stated_spot`.
    """
    if given is not None:
        quotes = quotes.rename({"spot": "stated_spot"}, strict=False)
    if isinstance(given, pl.DataFrame):
        spot = pl.col("date").replace_strict(given["date"], given["spot"], default=None)
    else:
        spot = pl.when(_SPOT > 0).then(_SPOT) if given is None else pl.lit(float(given))
    if given is not None or not quotes.select(_SPOT.min() > 0).item():
        quotes = quotes.with_columns(spot=spot)
    if quotes["spot"].has_nulls():
        quotes = quotes.with_columns(_SPOT.fill_null(_SPOT.quantile(0.5, "lower").over("date")))
    if "strike_ratio" in quotes:
        # Without a spot the day is dropped, and the ratio only has to keep its quotes apart.
        quotes = quotes.with_columns(strike=pl.col("strike_ratio") * _SPOT.fill_null(1))
    if "is_call" not in quotes:
        quotes = quotes.with_columns(is_call=(_STRIKE >= _SPOT).fill_null(True))

    ratio = _STRIKE / _SPOT
    if quotes.head(1000).select(ratio.min() > 20).item() and quotes.select(ratio.median().is_between(500, 2000)).item():
        return quotes.with_columns(_STRIKE / 1000), ["Strikes are in thousandths."]
    return quotes, []


def check_spots(expiries: pl.DataFrame) -> None:
    """Refuses a spot that cannot be this chain's."""
    days = expiries.group_by("date").agg(_SPOT.first(), pl.min("lowest"), pl.max("highest"), pl.sum("size"))
    astray = days.filter(~_SPOT.is_between(pl.col("lowest") / 2, pl.col("highest") * 2), pl.col("size") > 10)
    if len(astray):
        date, spot, lowest, highest, _ = astray.sort("date").row(0)
        raise DataError(
            f"On {date} the spot is {spot:g}, but the strikes run from {lowest:g} to {highest:g}.",
            "Give --spot this underlying's closes as they were quoted, not adjusted for later splits.",
        )


def check_joins_up(added: pl.DataFrame, stored: pl.DataFrame) -> None:
    """Refuses new days whose spot leaps from that of the stored days beside them."""
    parts = [days.select("date", "spot", new=days is added) for days in (stored, added)]
    days = pl.concat(parts).drop_nulls().unique("date", keep="last").sort("date")
    jumps = days.with_columns(pl.all().shift().name.suffix("_before")).filter(
        pl.col("new") != pl.col("new_before"),
        pl.col("date") - pl.col("date_before") <= SUDDEN,
        ~(_SPOT / pl.col("spot_before")).is_between(1 / _MOST_JUMP, _MOST_JUMP),
    )
    if len(jumps):
        date, spot, _, date_before, spot_before, _ = jumps.row(0)
        raise DataError(
            f"The spot goes from {spot_before:g} on {date_before} to {spot:g} on {date}, "
            "so these files look like another underlying.",
            "Give another --name. If it is a split or a crash, add --replace.",
        )
