"""The snapshots on which a backtest can trade, with the splits and the settlements that fall among them."""

import datetime as dt
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.watch import UNWATCHED, Watch
from volcli.features.stock_splits import Jump, jumps, relisting_ratio
from volcli.market.clock import session_years
from volcli.market.pricing import assumed_half_spread, cent_of
from volcli.market.quotes import IS_USABLE
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset
from volcli.store.universe import blocks_of

SERIES = ["expiry", "root"]
"""What the contracts that settle together share."""
TAKES_LAST_MARK = pl.col("is_mark_nearer") & (pl.col("opens") < pl.col("last_alive"))
"""Whether a leg that expires is worth its last mark, as one that settles at the open is where only closes are known."""
_WIDEST_PENNY_SPREAD = 10.1
"""The cents of spread beyond which a quote is unsound, if its spread is also wider than its mid."""
_LARGEST_DENOMINATOR, _RATIO_ERROR = 100, 5e-4
_LEAST_STRIKES = 3
"""The strikes that it takes to show a ratio. Fewer fit any."""
_BID, _ASK = pl.col("bid").fill_null(0), pl.col("ask")
_IS_MARKET = (_ASK > 0) & _BID.is_between(0, _ASK)


class Timeline:
    """One underlying's snapshots that have a sound quote, numbered by `step`: all of them, or each day's close."""

    def __init__(self, dataset: Dataset, snapshots: str = "all", threads: int = 1, watch: Watch = UNWATCHED) -> None:
        self.dataset = dataset.through(dataset.filters.every_sound_quote())
        self.venue, self.threads, self.watch = dataset.venue, threads, watch
        rows = dataset.index.with_columns(is_close=pl.col("time").is_in(self.dataset.days["time"].implode()))
        self.rows = rows.filter(IS_USABLE, pl.col("is_close") | (snapshots == "all"))
        """Their rows of the data set's `index`."""
        self.steps = self.rows.select("date", "time", "spot", "is_close", step=pl.int_range(pl.len()))
        self.is_intraday = not self.steps["is_close"].all()

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def named_root(self) -> pl.Expr:
        """`root` as text. Options that name none have their underlying's symbol."""
        return pl.col("root").cast(pl.String).replace("", None).fill_null(self.dataset.symbol or "")

    @cached_property
    def expiries(self) -> pl.DataFrame:
        """The `tau`, `forward`, `rate` and `multiplier` of each `step`, `expiry` and `root` that is listed."""
        listed = self.dataset.catalogue.expiries(self.rows).join(self.steps["time", "step"], on="time")
        columns = ("step", "date", "expiry", self.named_root, "tau", "forward", "rate", "multiplier")
        return listed.select(columns).filter(pl.col("tau") > 0).sort("step", "tau", "root")

    @cached_property
    def curve(self) -> pl.Series:
        """For each step, an index of the futures' moves: those of the first one that the step before lists too."""
        follows = pl.col("step").diff().over(SERIES) == 1
        moves = self.expiries.select("step", move=pl.when(follows).then(pl.col("forward").log().diff().over(SERIES)))
        firsts = moves.drop_nulls().unique("step", keep="first")
        steps = self.steps.join(firsts, on="step", how="left", maintain_order="left")
        return steps["move"].fill_null(0).cum_sum().exp()

    def quotes(self, wanted: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The uncrossed quotes of each `step` and `expiry`, in blocks. `iv` is that of the option out of the money."""
        listed = wanted["step", "expiry"].unique().join(self.steps["time", "step"], on="step")
        columns = ["time", *SERIES, "strike", "right", "bid", "ask", "mid", "iv"]
        for block in blocks_of(self._rows_at(wanted["step"])):
            self.watch.check()
            quotes = self.dataset.all_quotes(block, columns)
            quotes = quotes.join(listed, on=["time", "expiry"], maintain_order="left")
            if self.dataset.settings.prices == "mid":
                mid, half = pl.col("mid"), assumed_half_spread(self.venue, pl.col("mid"))
                quotes = quotes.filter(mid > 0).with_columns(bid=(mid - half).clip(0), ask=mid + half)
            quotes = quotes.filter(_IS_MARKET).with_columns(self.named_root, _BID, is_sound=self.is_sound)
            vol = pl.when(status="kept").then("iv").max().over("step", *SERIES, "strike")
            yield quotes.with_columns(iv=vol).drop("time", "status")

    @cached_property
    def is_sound(self) -> pl.Expr:
        """Whether a quote is a market, and narrow enough to be a price."""
        return _IS_MARKET & (_ASK - _BID).le(pl.col("mid").clip(_WIDEST_PENNY_SPREAD * cent_of(self.venue)))

    def snapshots(self, steps: pl.Series) -> Iterator[tuple[int, Snapshot]]:
        """Some steps in order, each with its snapshot."""
        step_of = dict(self.steps["time", "step"].rows())
        for snapshot in self.dataset.snapshots_at(self._rows_at(steps)):
            self.watch.check()
            yield step_of[snapshot.instant.replace(tzinfo=None)], snapshot

    def splits(self, first: dt.date, last: dt.date) -> list[tuple[dt.date, float | None]]:
        """The first day after each split in a range, with the new strikes over the old if the quotes show that."""
        return [(jump.after, self._ratio_of(jump)) for jump in jumps(self.dataset, first, last) if jump.is_split]

    def settlements(self, series: pl.DataFrame) -> pl.DataFrame:
        """How each distinct `expiry` and `root` ends.

        It `settles` at a moment, before which `last_alive` is the last step. `settled_at` is the time of that day's
        nearest price and `settled_on` the price, which for futures is the `curve`: both are null without one.
        `final` is that day's nearest step, or else `last_alive`, and is past the last step if the data ends sooner.
        `is_mark_nearer` if less trading lies between `last_alive` and the settlement than between that and the price.
        """
        series = series.select(SERIES).drop_nulls("expiry").unique().sort(SERIES)
        dates, times = self.steps["date"].to_numpy(), self.steps["time"].to_numpy()
        moments = np.empty(0, "datetime64[ms]")
        if len(series):
            moments = self.venue.settlement_of(series["expiry"].to_numpy(), series["root"].to_numpy())
        alive = np.searchsorted(np.minimum(times, self.venue.end_of(dates)), moments) - 1
        series = series.with_columns(settles=moments, last_alive=alive, day=moments.astype("datetime64[D]"))
        series = _nearest(series, self._prices(), ["settled_at", "settled_on"])
        series = _nearest(series, self.steps.with_columns(final="step"), ["final"])
        unseen = pl.when(pl.col("day") > self.steps["date"][-1]).then(len(self)).otherwise("last_alive")
        settles, priced = series["settles"].to_numpy(), series["settled_at"].fill_null(series["settles"]).to_numpy()
        marked = times[series["last_alive"].to_numpy().clip(0)]
        is_late = priced > settles
        before, after = (
            session_years(self.venue, start[is_late], end[is_late])
            for start, end in ((np.minimum(marked, settles), settles), (settles, priced))
        )
        is_nearer = np.zeros(len(series), np.bool_)
        is_nearer[is_late] = before < after
        return series.with_columns(pl.col("final").fill_null(unseen), is_mark_nearer=is_nearer).drop("day")

    def _ratio_of(self, split: Jump) -> float | None:
        """A split's ratio as the fraction that it must be, since strikes show it only to the cent."""
        days = split.before, split.after
        old, new = (np.unique(self.dataset.read_all(day, day, columns=["strike"])["strike"]) for day in days)
        if len(old) < _LEAST_STRIKES:
            return None
        ratio = split.strike_ratio or relisting_ratio(old, new, np.log(split.ratio), self.venue.strike_tick)
        if ratio is None:
            return None
        fractions = (float(Fraction(ratio).limit_denominator(most)) for most in range(1, _LARGEST_DENOMINATOR + 1))
        return next((fraction for fraction in fractions if abs(fraction / ratio - 1) < _RATIO_ERROR), ratio)

    def _prices(self) -> pl.DataFrame:
        """Every known price of what options settle on."""
        if self.venue.underlying == "futures":
            return self.steps.select("date", "time", settled_at="time", settled_on=self.curve)
        return self.dataset.stated_spots().select("date", "time", settled_at="time", settled_on="spot")

    def _rows_at(self, steps: pl.Series) -> pl.DataFrame:
        return self.rows.filter(self.steps["step"].is_in(steps.implode()))


def _nearest(series: pl.DataFrame, rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """The series with some columns of the row that is nearest to their settlement, among those of its day."""
    return series.sort("settles").join_asof(
        rows.select(*columns, day="date", settles="time").sort("settles"),
        on="settles",
        by="day",
        strategy="nearest",
        check_sortedness=False,
    )
