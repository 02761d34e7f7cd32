"""A stored run's vols for any contracts."""

import datetime as dt
import threading

import polars as pl

from volcli.api.data import open_for_run, open_whole
from volcli.core.checks import check_years
from volcli.core.errors import DataError, UsageError
from volcli.core.memo import Memo
from volcli.core.watch import UNWATCHED
from volcli.features.history import History
from volcli.ingest.files.formats import as_polars
from volcli.ingest.files.sources import Frame
from volcli.market.snapshot import is_before_the_close
from volcli.models.protocol import Fitted, Model
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.run_record import Record
from volcli.store.runs import Run, find_run
from volcli.store.screens import versioned
from volcli.training.forecasts import with_predictions
from volcli.training.trained import Trained

_RUNS, _HISTORIES = Memo[tuple[Run, tuple[Model, Fitted]]](4), Memo[tuple[Dataset, History]](128)
"""What earlier calls have read and learned, so that a loop over days or underlyings does each thing once."""
_LEARNING = threading.Lock()
"""The lock that is held while one of those models learns on, which two threads must not do at once."""


def predict(
    run: str, points: Frame, *, data: str | None = None, symbol: str | None = None, threads: int | None = None
) -> pl.DataFrame:
    """A run's vols for any contracts, in the order given.

    `points` has `date`, `strike`, and `expiry` or `tau`, and for several underlyings `symbol`. The vols are those of
    each date's close. Its spot and earlier quotes come from the data set, by default the run's own. The result adds
    `model_iv`, its 90% interval `model_low` to `model_high`, `outside`, and whether the run or the data set is
    `simulated`. `hindsight` marks the dates up to the last that the run was trained on, whose vols are no forecasts.
    A model that calibrates gives only `model_iv`, from its fit of the day before.
    """
    stored, points = find_run(run), as_polars(points)
    stored, loaded = _RUNS.get(stored.stamp, lambda: (stored, stored.load()))
    if points.is_empty() or not ({"date", "strike"} <= set(points.columns) and {"expiry", "tau"} & set(points.columns)):
        raise UsageError("The points need rows with a date, a strike, and an expiry or tau.", "Add what is missing.")
    catalogue = open_whole(data or stored.record.dataset, UNWATCHED) if "symbol" in points else None
    if catalogue is None or len(catalogue.venues) == 1:
        return points.with_columns(_forecasts(stored, loaded, points, data, symbol, threads))
    symbols = _read_column(points, "symbol", pl.String)
    if symbols.has_nulls():
        raise UsageError("Some points lack a symbol.", "Correct the points.")
    parts, places = [], symbols.to_frame().with_row_index().group_by("symbol", maintain_order=True).agg("index")
    for name, rows in places.rows():
        if symbol and catalogue.underlying(name) != catalogue.underlying(symbol):
            raise UsageError(f"Some points are of {name}, and not of {symbol}.", "Leave out `symbol`, or those points.")
        parts.append(_forecasts(stored, loaded, points[rows], data, name, threads).with_columns(index=pl.Series(rows)))
    return points.with_columns(pl.concat(parts).sort("index").drop("index"))


def _forecasts(
    stored: Run,
    loaded: tuple[Model, Fitted],
    points: pl.DataFrame,
    data: str | None,
    symbol: str | None,
    threads: int | None,
) -> pl.DataFrame:
    """The columns that `predict` adds to the points of one underlying."""
    dataset, history = _opened(stored.record, data, symbol)
    _check_closes(dataset, points["date"])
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
    with _LEARNING:
        found = with_predictions(Trained.of_run(stored, history, loaded), rows, threads, UNWATCHED)
    found = found.with_columns(hindsight=stored.record.is_hindsight(history, found["date"]))
    return found.sort("index").drop(rows.columns).with_columns(simulated=dataset.simulated or stored.record.simulated)


def _check_closes(dataset: Dataset, moments: pl.Series) -> None:
    """Refuses a time within a day of several snapshots, as the close's spot and series would look ahead of it."""
    if not isinstance(moments.dtype, pl.Datetime):
        return
    stored = dataset.index["date"]
    is_timed = (moments.dt.time() != dt.time()) & moments.dt.date().is_in(
        stored.filter(stored.is_duplicated()).implode()
    )
    timed = moments.filter(is_timed)
    if moments.dtype.time_zone:
        timed = timed.dt.convert_time_zone(dataset.venue.zone).dt.replace_time_zone(None)
    if len(early := timed.filter(is_before_the_close(dataset.venue, timed.dt.date().to_numpy(), timed.to_numpy()))):
        raise UsageError(
            f"A run's vols are those of the close, and {early[0]:%Y-%m-%d %H:%M} is before it.",
            "Give dates without times, or use `fit` with `model='mlp'` for that moment.",
        )


def _opened(record: Record, data: str | None, symbol: str | None) -> tuple[Dataset, History]:
    """The underlying that a run is used on, and its history, which are the last call's while the store is unchanged."""
    catalogue, version = versioned(open_whole(data or record.dataset, UNWATCHED))

    def opened() -> tuple[Dataset, History]:
        chosen = open_for_run(record, data, UNWATCHED, symbol)
        dataset = Dataset(catalogue, chosen.symbol, chosen.filters)
        return dataset, history_of(dataset, pooled_with=record.pool)

    pool = tuple(record.pool or ())
    return _HISTORIES.get((version, symbol, record.dataset, record.symbol, record.filters, pool), opened)


def _read_column(points: pl.DataFrame, name: str, kind: type[pl.DataType]) -> pl.Series:
    column = points[name]
    try:
        return column.str.to_date("%Y-%m-%d") if column.dtype == pl.String and kind is pl.Date else column.cast(kind)
    except pl.exceptions.PolarsError:
        raise UsageError(
            f"The points' {name} cannot be read.", "Give dates as year-month-day, and strike and tau as numbers."
        ) from None
