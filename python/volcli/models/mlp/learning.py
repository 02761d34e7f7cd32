"""A network's way through the days after its training: each is forecast, judged, and then learned from.

Learning is a few small steps on a sample of the day's quotes and of those of the days before it.
"""

import datetime as dt
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.machine import side_by_side
from volcli.core.units import ONE_DAY, Floats, Floats32, Ints
from volcli.features.history import History
from volcli.market.venue import Dates
from volcli.models.fitting import Rows
from volcli.models.mlp.inputs import Encoded, Recipe, encode
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.mlp.rolling import Rolling
from volcli.models.network import Network, Schedule
from volcli.models.recent_errors import DAYS_RECALLED

POINT = ["date", "strike", "tau", "spot"]
RECORD_SCHEMA: dict[str, pl.DataType] = {
    "symbol": pl.Categorical(),
    "date": pl.Date(),
    **dict.fromkeys([*POINT[1:], "iv", "model_iv", "width"], pl.Float64()),
}
_PROBES_A_DAY, _POOL_PROBES_A_DAY = 200, 1000
_MEMORY_DAYS, _MEAN_AGE = 130, 90
"""The days with quotes that are learned from again, and the age over which their weight falls by a factor of e."""
_STATES_KEPT = 60
"""The days before the last that was asked for, to which it can go back without starting again."""
_READ_AHEAD = dt.timedelta(days=30)
"""The least that it goes on by, once days are being gone through, as one day costs nearly as much as many."""
_FEW_DAYS = 15
"""The days of underlyings after which half of the network's correction is applied."""
_DAILY = Schedule(epochs=1, batch=192, rate=1.5e-3, final_rate=0.0, huber_threshold=2.0)
_DAILY_ROWS, _FRESH_ROWS = 1536, 320
"""The rows of a day's update, and how many of them are drawn from that day."""
_AVERAGE_KEPT = 0.7
"""The share of the averaged weights that stays after each day."""
_FINAL_ROWS, _FINAL_RATE = 40_000, 0.0025


@dataclass(frozen=True)
class Learned:
    """An ensemble as it stands after a day."""

    until: dt.date
    """The last day that it has learned from."""
    members: Floats32
    averaged: Floats32
    """Each member's weights averaged over the last days, which steadies its forecasts."""
    days: int
    """The days of underlyings that it has learned from."""
    since: dt.date = dt.date.min
    """The first day that it may learn from again."""
    scale: float = 1.0
    """The sensitivity at which a quote has the weight of one."""

    def serving(self, network: Network) -> Floats32:
        """The members as they forecast. After a few days they know mostly those days' accidents, so they say less."""
        members = self.averaged.copy()
        members[:, -network.hidden[-1] - 1 :] *= self.days**2 / (self.days**2 + _FEW_DAYS**2)
        return members


@dataclass(frozen=True)
class ReplayBuffer:
    """The last days' samples, which are learned from again."""

    rows: Rows
    edges: Ints
    """Where each day's rows start, and where the last one's end."""

    def followed_by(self, later: "ReplayBuffer") -> "ReplayBuffer":
        """A buffer of as many of its days as are remembered, and then the later ones."""
        edges = self.edges[-_MEMORY_DAYS - 1 :]
        rows = Rows.joined([self.rows.at(slice(edges[0], None)), later.rows])
        return ReplayBuffer(rows, np.append(edges[:-1], edges[-1] + later.edges) - edges[0])

    def sample(self, day: int, generator: np.random.Generator) -> Rows:
        """The rows of the update after one of its days."""
        reach = min(day + 1, _MEMORY_DAYS)
        ages = -_MEAN_AGE * np.log1p(generator.random(_DAILY_ROWS) * np.expm1(-reach / _MEAN_AGE))
        ages[:_FRESH_ROWS] = 0
        days = day - ages.astype(np.int64)
        starts, sizes = self.edges[days], self.edges[days + 1] - self.edges[days]
        return self.rows.at(starts + (generator.random(_DAILY_ROWS) * sizes).astype(np.int64))


class Learner:
    """An ensemble on its way through one history. One whose recipe reads no earlier quotes is only judged."""

    def __init__(
        self,
        recipe: Recipe,
        network: Network,
        half_widths: Callable[[Encoded], Floats],
        start: Learned,
        record: pl.DataFrame | None = None,
    ) -> None:
        self._recipe, self._network, self._half_widths = recipe, network, half_widths
        self._states = [start]
        self._memory: ReplayBuffer | None = None
        self.record = pl.DataFrame(schema=RECORD_SCHEMA) if record is None else record
        """A sample of recent days' quotes, with the vols and widths that it gave them before it had seen them."""
        self.reached = start.until
        """The last day that it has been through, whether or not that had quotes."""
        self.stored_until = start.until
        """The last day after which the store knows how it stood."""

    def can_serve(self, date: dt.date) -> bool:
        """Whether it still knows how it stood before the date."""
        return self._states[0].until < date

    def before(self, date: dt.date) -> Learned:
        """The ensemble as it stood before a day, up to which it has been advanced."""
        return self._states[bisect_left(self._states, date, key=lambda state: state.until) - 1]

    def members_on(self, date: dt.date) -> Floats32:
        """The members that forecast a day, up to which it has been advanced."""
        return self._serving(self.before(date))

    def advance(self, history: History, first: dt.date, last: dt.date, threads: int) -> None:
        """Goes through the days before `last`, and keeps what it needs to serve those from `first` on."""
        if self.reached >= (end := min(last - ONE_DAY, history.last)):
            return
        if len(self._states) > 1:
            end = min(max(end, self.reached + _READ_AHEAD), history.last)
        for block in history.blocks(self.reached + ONE_DAY, end):
            if len(probes := self._probes(history, *block)):
                self._go_through(history, probes, threads)
                self._forget_before(first)
            self.reached = block[1]
        self.reached = end

    def _go_through(self, history: History, probes: pl.DataFrame, threads: int) -> None:
        """Forecasts each day's probes, and then learns from them."""
        recipe, memory = self._recipe, self._memory
        if memory is None and isinstance(recipe, Rolling):
            memory = self._recalled(history, threads)
        encoded = encode(recipe, history, probes, threads)
        memory = memory and memory.followed_by(self._buffer_of(probes, encoded))
        days = probes.group_by("date", maintain_order=True).agg(pl.len(), pl.n_unique("symbol"))
        outputs, start, states = np.empty(len(probes)), 0, [self._states[-1]]
        updates = self._updates(memory, days["date"].to_list(), threads)
        for (date, count, underlyings), members in zip(days.iter_rows(), updates, strict=True):
            state, own = states[-1], slice(start, start + count)
            outputs[own] = mean_output(self._network, self._serving(state), encoded.inputs[own])
            averaged = members + _AVERAGE_KEPT * (state.averaged - members)
            states.append(Learned(date, members, averaged, state.days + underlyings, state.since, state.scale))
            start += count
        judged = probes.with_columns(model_iv=recipe.vols(encoded.anchor, outputs), width=self._half_widths(encoded))
        self.record = pl.concat([self.record, judged.select(list(RECORD_SCHEMA))], rechunk=True)
        self._states, self._memory = [*self._states, *states[1:]], memory

    def _updates(self, memory: ReplayBuffer | None, dates: list[dt.date], threads: int) -> list[Floats32]:
        """The members after each of the buffer's last days. They learn apart, so each thread takes some of them."""
        recipe, members = self._recipe, self._states[-1].members
        if not (memory and isinstance(recipe, Rolling)):
            return [members] * len(dates)

        def learn(group: Ints, _: int) -> list[Floats32]:
            found, schedules = [members[group]], [replace(_DAILY, seed=member) for member in group.tolist()]
            for day, date in enumerate(dates, len(memory.edges) - 1 - len(dates)):
                generator = np.random.default_rng([date.toordinal(), 4])
                rows = memory.sample(day, generator)
                found.append(_stepped(recipe, self._network, found[-1], rows, schedules, generator))
            return found[1:]

        groups = np.array_split(np.arange(len(members)), min(threads, len(members)))
        return [np.concatenate(day) for day in zip(*side_by_side(learn, groups, threads, threads), strict=True)]

    def _serving(self, state: Learned) -> Floats32:
        return state.serving(self._network) if isinstance(self._recipe, Rolling) else state.members

    def _forget_before(self, date: dt.date) -> None:
        served = bisect_left(self._states, date, key=lambda state: state.until)
        self._states = self._states[max(served - _STATES_KEPT, 0) :]
        self.record = recalled(self.record, self._states[0].until + ONE_DAY, dt.date.max)

    def _recalled(self, history: History, threads: int) -> ReplayBuffer:
        """The days before those that it has yet to learn. They are read again, so that a run stores no quotes."""
        no_rows = Rows.of(np.zeros((0, self._network.inputs)), np.zeros(0), np.zeros(0))
        state, buffer = self._states[-1], ReplayBuffer(no_rows, np.zeros(1, np.int64))
        dates = history.dates(state.since, state.until)
        dates = dates.filter(history.market.cover(dates.to_numpy(), self._recipe.required)).tail(_MEMORY_DAYS)
        for block in history.blocks(dates[0], dates[-1]) if len(dates) else ():
            if len(probes := self._probes(history, *block)):
                buffer = buffer.followed_by(self._buffer_of(probes, encode(self._recipe, history, probes, threads)))
        return buffer

    def _buffer_of(self, probes: pl.DataFrame, encoded: Encoded) -> ReplayBuffer:
        rows = as_rows(self._recipe, encoded, probes["iv"].to_numpy(), self._states[0].scale)
        return ReplayBuffer(rows, np.append(0, probes["date"].rle().struct.field("len").cum_sum().to_numpy()))

    def _probes(self, history: History, first: dt.date, last: dt.date) -> pl.DataFrame:
        """An even sample of each day's quotes, to judge the ensemble by and to learn from."""
        packed, most = history.packed(first, last, ["iv"]), _POOL_PROBES_A_DAY if history.is_pool else _PROBES_A_DAY
        days = packed.expiries.group_by("date", maintain_order=True).agg(pl.sum("size"))
        is_served = history.market.cover(days["date"].to_numpy(), self._recipe.required) & (days["size"] > 0).to_numpy()
        ends = days["size"].cum_sum()
        rows = [
            end - size + np.arange(min(size, most)) * size // min(size, most)
            for size, end in zip(days["size"].filter(is_served), ends.filter(is_served), strict=True)
        ]
        probes = history.unpacked(packed.at(np.concatenate([np.zeros(0, np.int64), *rows])), [*POINT, "iv"])
        return probes if history.is_pool else probes.with_columns(symbol=pl.lit(history.symbol or "", pl.Categorical()))


def recalled(record: pl.DataFrame, first: dt.date, last: dt.date) -> pl.DataFrame:
    """The part of a record that bears on the days of a range."""
    dates = record["date"].to_numpy()
    start, end = np.searchsorted(dates, np.array([first, last], "datetime64[D]"))
    day_starts = np.flatnonzero(dates[1:start] != dates[: max(start - 1, 0)]) + 1
    return record[int(day_starts[-DAYS_RECALLED]) if len(day_starts) >= DAYS_RECALLED else 0 : int(end)]


def mean_output(network: Network, members: Floats32, inputs: Floats32, threads: int | None = 1) -> Floats:
    """The ensemble's output for each row of inputs."""
    return network.predict(members.ravel(), inputs, threads).astype(np.float64)


def fitted_on(
    recipe: Rolling,
    network: Network,
    members: Floats32,
    parts: Sequence[Rows],
    dates: Dates,
    spec: TrainSpec,
    threads: int,
) -> Floats32:
    """The trained members, fitted on to all the days allowed. `dates` has that of each row of the parts."""
    order = np.argsort(dates, kind="stable")
    dates = dates[order]
    generator, days = np.random.default_rng([spec.seed, 3]), np.cumsum(np.append(False, dates[1:] != dates[:-1]))
    fading = np.cumsum(np.exp((days - days[-1]) / _MEAN_AGE))
    # The last days were held out to validate on, so half the sample is of those and their neighbours.
    recent = np.searchsorted(fading, fading[-1] * np.sort(generator.random(_FINAL_ROWS // 2)))
    drawn = np.concatenate([recent, generator.integers(len(dates), size=_FINAL_ROWS // 2)])
    schedule = replace(spec.schedules()[0], epochs=1, batch=512, rate=min(spec.lr or _FINAL_RATE, _FINAL_RATE))
    chosen, starts = np.sort(order[drawn]), np.cumsum([0, *(len(part.targets) for part in parts)])
    by_part = zip(parts, np.split(chosen, np.searchsorted(chosen, starts[1:-1])), starts, strict=False)
    rows = Rows.joined([part.at(own - start) for part, own, start in by_part])
    schedules = [replace(schedule, seed=member) for member in range(len(members))]
    return _stepped(recipe, network, members, rows, schedules, generator, threads)


def as_rows(recipe: Recipe, encoded: Encoded, vols: Floats, scale: float, emphasis: Floats | float = 1.0) -> Rows:
    """Quotes as samples, weighted so that the loss is a mean squared error in vol."""
    weights = np.where(is_anchored(recipe, encoded), emphasis * (recipe.sensitivity(encoded.anchor) / scale) ** 2, 0)
    return Rows.of(encoded.inputs, recipe.targets(encoded.anchor, vols), weights)


def is_anchored(recipe: Recipe, encoded: Encoded) -> np.ndarray:
    """Whether each point has an anchor. Without an earlier chain, nothing says where a pool's underlying stands."""
    if isinstance(recipe, Rolling) and recipe.is_pooled and encoded.rolled is not None:
        return ~np.isnan(encoded.rolled)
    return np.ones(len(encoded.anchor), np.bool_)


def _stepped(
    recipe: Rolling,
    network: Network,
    members: Floats32,
    rows: Rows,
    schedules: Sequence[Schedule],
    generator: np.random.Generator,
    threads: int = 1,
) -> Floats32:
    """The members after each one's schedule on some samples, which are blurred in place."""
    recipe.blur(rows.inputs, generator)
    samples, kernel = rows.packed(mixed_precision=True), network.kernel(1)

    def trained(member: int, _: int) -> Floats32:
        return kernel.train(members[member], samples, None, schedules[member], _core.Monitor())

    return np.stack(side_by_side(trained, range(len(members)), threads, threads))
