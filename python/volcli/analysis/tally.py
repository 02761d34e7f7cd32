"""Models' errors in a comparison, added up day by day so that the days' quotes need not be kept."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import check_surface
from volcli.analysis.hiding import calibrated
from volcli.core.errors import FitError
from volcli.features.series import StaleSeries
from volcli.market.clocked import off_the_clock
from volcli.market.regions import FINE
from volcli.market.snapshot import Snapshot
from volcli.training.trained import Trained
from volcli.training.vol_errors import ERROR

_MONEYNESS_RANKS = 9
_FROM_SUMS = [
    pl.sum("quotes"),
    (pl.sum("squares") / pl.sum("quotes")).sqrt().alias("rmse"),
    (pl.sum("sizes") / pl.sum("quotes")).alias("mae"),
]
_DAY_SCHEMA = {
    "model": str,
    "date": dt.date,
    "failed": bool,
    "quotes": int,
    "rmse": float,
    "mae": float,
    "calendar": int,
    "butterfly": int,
    "failed_expiries": int,
    "seconds": float,
}
_CELL_SCHEMA = {"term": int, "rank": int, "quotes": pl.UInt32, "squares": float, "sizes": float}


@dataclass(frozen=True)
class Score:
    """One model's errors in a comparison."""

    rmse: float | None
    mae: float | None
    quotes: int
    failed_days: int
    """The days that it could not fit. They are left out of its errors, which flatters it."""
    failed_expiries: int
    calendar_days: int
    butterfly_days: int
    """Days on which its surface allows that arbitrage."""
    seconds_per_day: float | None
    """The time of one fit, on one core."""
    worst_day: dt.date | None
    worst_rmse: float | None


def places_of(quotes: pl.DataFrame) -> pl.DataFrame:
    """The cell of each of a day's quotes: its `rank` among its expiry's strikes, and its `term`."""
    rank = pl.int_range(pl.len()).over("tau") * _MONEYNESS_RANKS // pl.len().over("tau") + 1
    return quotes.select(rank=rank).with_columns(term=np.searchsorted(FINE.tau, quotes["tau"].to_numpy(), "right"))


@dataclass
class Tally:
    """One model's errors so far."""

    model: str
    worst: pl.DataFrame | None = None
    """The quotes of the worst day so far."""
    _worst_rmse: float = -1.0
    _days: list[dict[str, Any]] = field(default_factory=list)
    _cells: list[pl.DataFrame] = field(default_factory=lambda: [pl.DataFrame(schema=_CELL_SCHEMA)])

    def add(self, row: dict[str, Any], table: pl.DataFrame | None) -> None:
        """Adds a day. `table` has its quotes with `model_iv`, `scored` and places, or is None if the fit failed."""
        row = row | {"model": self.model, "failed": table is None}
        if table is not None and len(scored := table.filter("scored")):
            sums = scored.group_by("term", "rank").agg(
                quotes=pl.len(), squares=(ERROR**2).sum(), sizes=ERROR.abs().sum()
            )
            self._cells.append(sums)
            row |= sums.select(_FROM_SUMS).row(0, named=True)
            if row["rmse"] > self._worst_rmse:
                self._worst_rmse, self.worst = row["rmse"], table
        self._days.append(row)

    def by_day(self) -> pl.DataFrame:
        return pl.DataFrame(self._days, _DAY_SCHEMA)

    def by_rank(self) -> pl.DataFrame:
        return self._by("rank")

    def by_term(self) -> pl.DataFrame:
        labels = dict(enumerate(FINE.tau_labels()))
        return self._by("term").with_columns(pl.col("term").replace_strict(labels, return_dtype=pl.String))

    def score(self) -> Score:
        errors = pl.concat(self._cells).select(_FROM_SUMS).fill_nan(None)
        days = self.by_day().select(
            failed_days=pl.sum("failed"),
            failed_expiries=pl.sum("failed_expiries"),
            calendar_days=(pl.col("calendar") > 0).sum(),
            butterfly_days=(pl.col("butterfly") > 0).sum(),
            seconds_per_day=pl.mean("seconds"),
            worst_rmse=pl.max("rmse"),
        )
        worst_day = None if self.worst is None else self.worst["date"][0]
        return Score(**errors.row(0, named=True), **days.row(0, named=True), worst_day=worst_day)

    def _by(self, key: str) -> pl.DataFrame:
        errors = pl.concat(self._cells).group_by(key).agg(_FROM_SUMS).sort(key)
        return errors.select(pl.lit(self.model).alias("model"), pl.all())


def results_on(
    models: dict[str, Trained], hide: str, seed: int, day: Snapshot
) -> dict[str, tuple[dict[str, Any], pl.DataFrame | None]]:
    """Each model's result on a day, as `Tally.add` takes it."""
    places = places_of(day.quotes)

    def attempt(model: Trained) -> tuple[dict[str, Any], pl.DataFrame | None]:
        try:
            surface, table, seconds = calibrated(model, day, hide, seed)
        except (FitError, StaleSeries):
            return {"date": day.date}, None
        row = {"date": day.date, "seconds": seconds, "failed_expiries": len(surface.parameters.get("failed", ()))}
        return row | vars(check_surface(off_the_clock(surface), day)), table.hstack(places)

    return {name: attempt(model) for name, model in models.items()}
