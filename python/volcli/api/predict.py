"""A stored run's vols for any contracts."""

import polars as pl

from volcli.api.data import open_for_run
from volcli.core.checks import check_years
from volcli.core.errors import DataError, UsageError
from volcli.core.watch import UNWATCHED
from volcli.ingest.files.formats import as_polars
from volcli.ingest.files.sources import Frame
from volcli.store.runs import find_run
from volcli.store.series import history_of


def predict(
    run: str, points: Frame, *, data: str | None = None, symbol: str | None = None, threads: int | None = None
) -> pl.DataFrame:
    """A run's vols for any contracts, in the order given.

    `points` has `date`, `strike`, and `expiry` or `tau`. Each date's spot and earlier quotes come from the data set,
    by default the run's own. The result adds `model_iv`, its 90% interval `model_low` to `model_high`, `outside`, and
    whether the run or the data set is `simulated`.
    """
    stored, points = find_run(run), as_polars(points)
    model, dataset = stored.network(), open_for_run(stored.record, data, UNWATCHED, symbol)
    if points.is_empty() or not ({"date", "strike"} <= set(points.columns) and {"expiry", "tau"} & set(points.columns)):
        raise UsageError("The points need rows with a date, a strike, and an expiry or tau.", "Add what is missing.")
    rows = pl.DataFrame([_read_column(points, "date", pl.Date), _read_column(points, "strike", pl.Float64)])
    if "tau" in points:
        tau = _read_column(points, "tau", pl.Float64)
    else:
        roots = points["root"].cast(pl.String) if "root" in points else pl.Series([None] * len(points), dtype=pl.String)
        expiries, venue, dates = _read_column(points, "expiry", pl.Date), dataset.venue, rows["date"].to_numpy()
        if expiries.has_nulls() or rows["date"].has_nulls():
            raise UsageError("Some points lack a date or an expiry.", "Correct the points.")
        tau = pl.Series(
            venue.years_from_close(dates, expiries.to_numpy(), roots.fill_null(dataset.symbol or "").to_numpy())
        )
    rows = rows.with_columns(tau=tau).with_row_index().join(dataset.closes, on="date", how="left").sort("date", "index")
    if len(unknown := rows.filter(pl.col("spot").is_null())):
        raise DataError(
            f"Data set {dataset.name!r} has no spot on {unknown['date'][0]}.", "Import that day, or leave it out."
        )
    if not rows.select(
        pl.all_horizontal(pl.col("strike", "tau").is_between(0, 1e12, "none").fill_null(False)).all()
    ).item():
        raise UsageError("Every strike must be positive, and every expiry after its date.", "Correct the points.")
    check_years(rows["tau"].to_numpy().max())
    found = model.predict(history_of(dataset, pooled_with=stored.record.pool), rows, threads)[rows["index"].arg_sort()]
    return points.with_columns(
        *found.drop("baseline_iv", "rolled"), simulated=dataset.simulated or stored.record.simulated
    )


def _read_column(points: pl.DataFrame, name: str, kind: type[pl.DataType]) -> pl.Series:
    column = points[name]
    try:
        return column.str.to_date("%Y-%m-%d") if column.dtype == pl.String and kind is pl.Date else column.cast(kind)
    except pl.exceptions.PolarsError:
        raise UsageError(
            f"The points' {name} cannot be read.", "Give dates as year-month-day, and strike and tau as numbers."
        ) from None
