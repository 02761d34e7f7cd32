"""The table of quotes that every layer passes around."""

import polars as pl

from volcli.core.units import Floats

RIGHT = pl.Enum(["call", "put"])

CONTRACT = ["expiry", "root", "strike", "right"]
"""What tells two contracts of one underlying apart. SPX and SPXW options of one expiry differ in `root`."""

QUOTE_KEY = ["date", *CONTRACT]

SLICE_KEY = ["date", "expiry", "root"]

IS_CALL = pl.col("right") == "call"

FORWARD_MONEYNESS = (pl.col("strike") / pl.col("forward")).log()

SPOT_MONEYNESS = (pl.col("strike") / pl.col("spot")).log()

PLACE_IN_DAY = pl.int_range(pl.len()).over("date")
"""From 0, for each day's first row."""


def values_of(quotes: pl.DataFrame, expression: pl.Expr) -> Floats:
    return quotes.select(expression).to_series().to_numpy()
