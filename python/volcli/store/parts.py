"""A part: the three parquet files in which an import stores a batch of days.

`expiries` has what an expiry's quotes share, and how many rows each has in `kept` and in `rest`.
Those two hold only what differs from quote to quote, in the same order.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from volcli.core.rows import repeated
from volcli.market.quotes import RIGHT, SLICE_KEY

PART_KINDS = ("kept", "rest", "expiries")
EXPIRY_COLUMNS = ["spot", "forward", "tau", "rate"]
_PRICES = ["strike", "right", "bid", "ask", "mid"]
_VOLS_AND_SIZES = ["iv", "iv_bid", "iv_ask", "volume", "open_interest"]
QUOTE_COLUMNS = [*_PRICES, *_VOLS_AND_SIZES]
ALL_COLUMNS = [*SLICE_KEY, *_PRICES, *EXPIRY_COLUMNS, *_VOLS_AND_SIZES]


def runs_of(expiries: pl.DataFrame, kind: str, dates: pl.Series) -> tuple[pl.DataFrame, list[tuple[int, int]]]:
    """The expiries on the dates, and the starts and lengths of the runs of rows that they have."""
    chosen = expiries.with_columns(start=pl.col(kind).cum_sum() - pl.col(kind)).filter(
        pl.col("date").is_in(dates.implode())
    )
    run = (pl.col("start") != (pl.col("start") + pl.col(kind)).shift()).fill_null(True).cum_sum()
    return chosen, chosen.group_by(run.alias("run"), maintain_order=True).agg(pl.first("start"), pl.sum(kind)).drop(
        "run"
    ).rows()


def assemble(expiries: pl.DataFrame, rows: pl.LazyFrame, kind: str, columns: Sequence[str]) -> pl.DataFrame:
    """One row a quote with any of `ALL_COLUMNS`, null where the data set has no such thing."""
    stored = rows.collect_schema()
    derived: dict[str, pl.Expr] = {
        "right": pl.when("is_call").then(pl.lit("call", RIGHT)).otherwise(pl.lit("put", RIGHT))
    }
    if "ask" in stored:
        derived["mid"] = (pl.col("bid").fill_nan(0).fill_null(0) + pl.col("ask").fill_nan(None)) / 2

    def column(name: str) -> pl.Expr:
        if name in derived:
            return derived[name].alias(name)
        if name in ("volume", "open_interest"):
            return (pl.col(name) if name in stored else pl.lit(None)).cast(pl.Int64, strict=False).alias(name)
        values = (pl.col(name) if name in stored else pl.lit(None)).cast(pl.Float64)
        return (values if name in ("strike", "iv") else values.fill_nan(None)).alias(name)

    own = rows.select(column(name) for name in dict.fromkeys(["strike", *columns]) if name in QUOTE_COLUMNS).collect()
    shared = expiries.select(name for name in columns if name not in QUOTE_COLUMNS)
    if len(own) != expiries[kind].sum():
        raise ValueError("the part's files do not match")
    table = own.with_columns(repeated(shared, expiries[kind].to_numpy()))
    return table.select(columns)


def only_days(tables: dict[str, pl.DataFrame], is_wanted: pl.Expr) -> dict[str, pl.DataFrame]:
    expiries = tables["expiries"]
    wanted = expiries.select(is_wanted).to_series().to_numpy()
    rows = {kind: tables[kind].filter(np.repeat(wanted, expiries[kind].to_numpy())) for kind in ("kept", "rest")}
    return rows | {"expiries": expiries.filter(wanted)}
