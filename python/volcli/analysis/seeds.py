"""Which cells of a sweep differ by more than their seeds do."""

import polars as pl

CELL = ["split", "features", "arch", "act"]


def across_seeds(runs: pl.DataFrame) -> pl.DataFrame:
    """A row for each cell, from the `validation` errors of its runs."""
    error, group = pl.col("validation"), ["split", "features"]
    cells = runs.group_by(CELL, maintain_order=True).agg(
        pl.max("parameters"), seeds=error.count(), diverged=error.null_count(), mean=error.mean(), spread=error.std()
    )
    variance = pl.col("spread") ** 2 / pl.col("seeds")
    of_best = variance.sort_by("mean", nulls_last=True).first().over(group)
    behind = pl.col("mean") - pl.min("mean").over(group)
    # Student's t at 95% for the seeds of two cells, near enough.
    critical = 1.96 + 1.65 / (pl.col("seeds") - 1).clip(1) + 0.7 * (pl.col("seeds") == 2)
    return cells.with_columns(best=behind == 0, tied=behind <= critical * (variance + of_best).sqrt())
