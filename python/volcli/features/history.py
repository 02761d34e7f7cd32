"""What a model may read: a data set, less any quotes hidden from it, and the market series."""

import datetime as dt
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.rows import in_blocks
from volcli.core.units import DAYS_PER_YEAR, SESSIONS_PER_YEAR, Flags, Floats, Ints
from volcli.features.stock_splits import split_days
from volcli.market.series import as_known_on
from volcli.market.venue import sessions
from volcli.store.datasets import Dataset
from volcli.store.series import series_for

POINT_COLUMNS = ["date", "strike", "tau", "spot", "forward", "iv"]
BLOCK_QUOTES = 400_000
REALIZED_WINDOW = 20


@dataclass(frozen=True)
class Past:
    dataset: Dataset
    hidden: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Sorted positions among all of the data set's kept quotes."""
    unstored_close: tuple[dt.date, float] | None = None
    """The spot of a day that is being looked at without being imported."""

    @cached_property
    def series(self) -> pl.DataFrame:
        return series_for(self.dataset)

    @cached_property
    def _days(self) -> pl.DataFrame:
        days = (
            self.dataset.counts()
            .with_columns(end=pl.col("kept").cum_sum())
            .with_columns(start=pl.col("end") - pl.col("kept"))
        )
        unseen = np.searchsorted(self.hidden, days["end"].to_numpy()) - np.searchsorted(
            self.hidden, days["start"].to_numpy()
        )
        return days.filter(pl.col("kept") > pl.Series(unseen))

    def dates(self, first: dt.date = dt.date.min, last: dt.date = dt.date.max) -> pl.Series:
        return self._days["date"].filter(self._days["date"].is_between(first, last))

    def series_begun_by(self, date: dt.date) -> set[str]:
        return set(self.series.filter(pl.col("public") <= date)["series"].unique())

    def has_series(self, dates: pl.Series, names: Sequence[str]) -> Flags:
        """Whether each date has a value of every one of the series."""
        days = dates.unique()
        known = days.to_frame("date").with_columns(as_known_on(days, self.series, names)).drop_nulls()
        return dates.is_in(known["date"].implode()).to_numpy()

    def position_of(self, date: dt.date) -> int:
        """How many kept quotes come before the date."""
        return int(self.dataset.counts(last=date).filter(pl.col("date") < date)["kept"].sum())

    def days_before(self, date: dt.date, count: int) -> dt.date:
        """The earliest of the `count` days with quotes before the date, or the date itself."""
        earlier = self.dates().filter(self.dates() < date).tail(count)
        return earlier[0] if len(earlier) else date

    def quotes(self, first: dt.date, last: dt.date) -> pl.DataFrame:
        quotes = self.dataset.read(first, last, columns=POINT_COLUMNS)
        start = self.position_of(first)
        low, high = np.searchsorted(self.hidden, [start, start + len(quotes)])
        if low == high:
            return quotes
        seen = np.ones(len(quotes), np.bool_)
        seen[self.hidden[low:high] - start] = False
        return quotes.filter(seen)

    def blocks(self, first: dt.date, last: dt.date) -> list[tuple[dt.date, dt.date]]:
        """The range in spans of days small enough to work on at once."""
        days = self.dataset.counts(first, last)
        return in_blocks(days["date"], days["kept"], BLOCK_QUOTES)

    def take(self, first: dt.date, last: dt.date, rows: Ints, columns: list[str] | None = None) -> pl.DataFrame:
        """Kept quotes by their sorted positions in a range, without holding the whole range in memory."""
        origin, parts = self.position_of(first), []
        for start, end in self.blocks(first, last):
            offset = self.position_of(start) - origin
            low, high = np.searchsorted(rows, [offset, offset + int(self.dataset.counts(start, end)["kept"].sum())])
            if low < high:
                parts.append(self.dataset.read(start, end, columns=columns or POINT_COLUMNS)[rows[low:high] - offset])
        return pl.concat(parts, rechunk=True)

    @cached_property
    def closes(self) -> pl.DataFrame:
        """`date`, `daily_return`, `realized` vol, and the spot `unsplit`, as if there had been no stock splits.

        A return over a gap is scaled to one session's, and the day of a split has none.
        """
        closes = self.dataset.closes
        if self.unstored_close:
            extra = pl.DataFrame([self.unstored_close], closes.schema, orient="row")
            closes = pl.concat([closes.filter(pl.col("date") < self.unstored_close[0]), extra])
        calendar = self.calendar(closes["date"][0], closes["date"][-1])
        closes = closes.filter(np.is_busday(closes["date"].to_numpy(), busdaycal=calendar))
        dates = closes["date"].to_numpy()
        elapsed = pl.Series(np.busday_count(np.roll(dates, 1), dates, busdaycal=calendar)).clip(1)
        is_split, move = split_days(self.dataset, closes), pl.col("spot").log().diff()
        daily = pl.when(~is_split).then(move / elapsed.sqrt())
        unsplit = pl.col("spot") / pl.when(is_split).then(move).otherwise(0).cum_sum().exp()
        realized = daily.rolling_std(REALIZED_WINDOW, min_samples=5) * SESSIONS_PER_YEAR**0.5
        return closes.select("date", daily_return=daily, realized=realized, unsplit=unsplit)

    def calendar(self, first: dt.date, last: dt.date) -> np.busdaycalendar:
        return sessions(self.dataset.venue.calendar, first, last)

    def session_share(self, dates: np.ndarray, tau: Floats) -> Floats:
        """The log of trading time over calendar time: a short option that spans a long weekend has a lower vol."""
        ends = dates + (tau * DAYS_PER_YEAR + 1e-6).astype(np.int64)
        calendar = np.arange(dates[0], ends.max() + 1)
        elapsed = np.cumsum(np.is_busday(calendar, busdaycal=self.calendar(calendar[0].item(), calendar[-1].item())))
        sessions = elapsed[(ends - dates[0]).astype(np.int64)] - elapsed[(dates - dates[0]).astype(np.int64)]
        return np.log(np.maximum(sessions, 1) / SESSIONS_PER_YEAR / np.maximum(tau, 1 / DAYS_PER_YEAR))

    def fingerprint(self, last: dt.date) -> str:
        """Changes when anything that was known on `last` does."""
        digest = hashlib.sha256(self.dataset.fingerprint(last=last).encode())
        for known in (self.series.filter(pl.col("public") <= last), self.dataset.closes.filter(pl.col("date") <= last)):
            digest.update(known.write_csv().encode())
        return digest.hexdigest()[:16]
