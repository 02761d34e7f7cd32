"""The table of quotes that every layer passes around."""

import polars as pl

RIGHT = pl.Enum(["call", "put"])

CONTRACT = ["expiry", "root", "strike", "right"]
"""What tells two contracts of one underlying apart. SPX and SPXW options of one expiry differ in `root`."""

QUOTE_KEY = ["date", *CONTRACT]

SLICE_KEY = ["date", "expiry", "root"]

IS_CALL = pl.col("right") == "call"

FORWARD_MONEYNESS = (pl.col("strike") / pl.col("forward")).log()

SPOT_MONEYNESS = (pl.col("strike") / pl.col("spot")).log()
