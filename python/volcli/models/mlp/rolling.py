"""The default recipe: the network corrects yesterday's vols, rolled to the day, or the anchor of one underlying.

A pool's anchor is the rolled vols, moved with the other underlyings'. One on its own has the smooth anchor too, whose
level follows VIX or the chain.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import Floats32, Ints
from volcli.features.chains import Contracts, Lookback
from volcli.features.history import History
from volcli.market.venue import Dates
from volcli.models.mlp.anchored import Anchored, AnchoredDays, OverAnAnchor, columns_of
from volcli.models.mlp.inputs import Columns, DayStates, Encoded, Scaler, first_outside
from volcli.models.mlp.market_state import MarketState
from volcli.models.mlp.recipe import TrainSpec

_INDEX_CHANGES = {"vix": 0.06, "vix9d": 0.12, "vix3m": 0.04, "vvix": 0.05}
"""The indices whose change since the last chain is read, with its usual size."""
_TELLING = tuple(
    f"market: {name}"
    for name in ("move", "level change", "term change", "near change", "skew change", "vvix change", "vix change")
)
"""The inputs that say most about the day of an underlying on its own."""
_FAINT_WITH_VIX, _FAINT = 0.15, 0.5
"""The factor on the inputs that are one for a whole day, but for the telling ones where VIX anchors. There are few days
to learn them from, and with small inputs a network is slow to tell those days apart."""
_TELLING_NOISE, _FAINT_NOISE = 0.1, 0.45
"""The noise that training adds to each kind, before that factor and to the same end."""
_SLOPES, _SLOPE_NOISE = ("over_month", "over_neighbours", "over_first", "over_last"), 0.3
"""The inputs of the term structure, which also last long enough to tell days apart, and their noise."""
_SMOOTH_SHARE = 0.7
"""The weight of the smooth anchor beside the rolled vols, where both take their level from the chain."""
_FOLLOWS_OTHERS = 0.7
"""The share of the other underlyings' change in vol that a pool's anchor takes on."""
_WITHOUT_VIX, _WITHOUT_A_CHAIN, _AFTER_AN_EVENT = 0.05, 0.5, 0.11
"""What an interval is widened by, in log vol, on a day that lacks what the anchor rests on, or follows an event."""
_FAR_BEYOND = 3.5
"""The input `beyond` from which a contract is unlike any that was quoted: about three standard deviations."""
_WITHHELD_SHARE, _WITHHELD_WEIGHT = 0.1, 0.3
_ANCHOR, _MARKET, _SERIES, _OTHERS, _DAY = "anchor: ", "market: ", "series: ", "others: ", "day: "
"""The starts of the names of inputs, by where they come from."""
CONTRACT_INPUTS = [
    start + name
    for start, names in zip(("", "", "", _ANCHOR, ""), _core.Chains.CONTRACT_INPUTS, strict=True)
    for name in names
]
"""The inputs that the core makes for each contract, in its order."""
_PEERS_AT_EXPIRY = "peers_at_expiry"
_SIGNED = ("wing", "term", "support", "day: vol_of_vol")
_UNSIGNED = (
    "wing", "term", "beyond", "sticky", "two_ago", "three_ago", "support", "is_new", "day: shock",
    "day: last_short_change", "day: vol_of_vol", "day: elapsed", "others: short_change", "series: vix change",
    "anchor: over_rolled",
)  # fmt: skip
"""The inputs that say how uncertain a point is: by their values, and by their sizes."""


@dataclass(frozen=True)
class RollingDays(DayStates):
    """The state of days for this recipe. `state` holds the inputs that are one for a whole day."""

    lookback: Lookback
    anchored: AnchoredDays | None
    """The smooth anchor's own state."""
    daily: Floats32
    """A row for each day, of the state as the network reads it."""


@dataclass(frozen=True)
class Rolling(OverAnAnchor):
    """The recipe, fitted to training quotes."""

    anchored: Anchored | None
    """The smooth anchor, which a pool has not."""
    series: list[str]
    """The indices and the user's own series that are read."""
    required: list[str]
    scaler: Scaler
    """The ranges of the contracts' terms and of the user's series."""
    usual_vol: float
    """The vol of a day that has no earlier chain and no anchor."""
    inputs: list[str]
    """The names of the network's inputs, in order. Those that are one for a whole day come last."""

    @classmethod
    def fit(cls, history: History, quotes: pl.DataFrame, spec: TrainSpec, market: MarketState | None) -> "Rolling":
        dates = quotes["date"].unique(maintain_order=True).to_numpy()
        loaded = set() if spec.anchor == "chain" else history.market.begun_by(dates[-1].item())
        series = [*(name for name in _INDEX_CHANGES if name in loaded), *spec.series]
        columns = {name: history.market.on(name, dates) for name in spec.series}
        recipe = cls(
            Anchored.fit(history, quotes, spec, market) if market else None,
            series,
            ["vix"] if spec.anchor == "vix" else [],
            Scaler.of(columns | {"tau": np.log(quotes["tau"].to_numpy())}),
            float(np.median(quotes["iv"].to_numpy())),
            [],
        )
        own, peers = _core.Chains.DAY_INPUTS
        daily = [*(_DAY + name for name in own), *recipe._series(history, dates[:1], dates[:1])]
        if recipe.anchored:
            state = DayStates(history.venue, dates[:1], recipe.anchored.market.on(history, dates[:1]))
            names = [*(name for name in CONTRACT_INPUTS if name != _PEERS_AT_EXPIRY), *daily, *recipe._market(state)]
        else:
            names = [name for name in CONTRACT_INPUTS if not name.startswith(_ANCHOR)]
            names += [*daily, *(_OTHERS + name for name in peers)]
        return replace(recipe, inputs=names)

    def __post_init__(self) -> None:
        """Raises `ValueError` if a stored recipe reads an input that is no longer made."""
        own, peers = _core.Chains.DAY_INPUTS
        made = {*CONTRACT_INPUTS, *(_DAY + name for name in own), *(_OTHERS + name for name in peers)}
        if unknown := [name for name in self.inputs if name not in made and not name.startswith((_MARKET, _SERIES))]:
            raise ValueError(f"its input {unknown[0]!r} is unknown")

    @property
    def is_pooled(self) -> bool:
        return self.anchored is None

    @property
    def optional(self) -> list[str]:
        read = self.anchored.optional if self.anchored else []
        return [name for name in dict.fromkeys([*read, *self.series]) if name not in self.required]

    @property
    def reads(self) -> str:
        named = [name.upper() if name in _INDEX_CHANGES else name for name in self.series]
        market = [*named, "the other underlyings' quotes"]
        if self.anchored:
            market = [str(self.anchored.market), *(name for name in self.series if name not in _INDEX_CHANGES)]
        return f"the contract, the spot, events, {', '.join(market)} and its earlier days' quotes, never the day's own"

    def states(self, history: History, days: pl.DataFrame, threads: int = 1) -> DayStates:
        dates = days["date"].to_numpy()
        history.market.require(dates, self.required)
        lookback = Lookback.of(history, days, pooled=self.is_pooled, threads=threads)
        state = self._series(history, dates, lookback.days["previous_date"])
        for start, inputs in zip((_DAY, _OTHERS), lookback.inputs(), strict=True):
            state |= {start + name: values.astype(np.float64) for name, values in inputs.items()}
        anchored = self.anchored.states(history, days, threads, lookback.chains) if self.anchored else None
        state |= self._market(anchored) if anchored else {}
        daily = np.column_stack([state[name] for name in self.inputs[self._first_daily :]]).astype(np.float32)
        daily = daily.clip(-_core.Chains.LARGEST_INPUT, _core.Chains.LARGEST_INPUT) * self._daily_factors
        return RollingDays(history.venue, dates, state, lookback, anchored, daily)

    def encode(self, days: DayStates, contracts: Contracts, threads: int = 1) -> Encoded:
        assert isinstance(days, RollingDays)
        placed = None
        if self.anchored and days.anchored and days.anchored.residuals:
            rows, outside = self.anchored.place(days.anchored, contracts, threads)
            placed = rows, days.anchored.residuals
        inputs, rolled, peers = days.lookback.encode(contracts, placed, days.daily, self._places, threads)
        has_chain = ~np.isnan(rolled)
        # The vols after an event are uncertain, however few of them training has seen.
        floor = _AFTER_AN_EVENT * (self._input(inputs, "share_passed") + self._input(inputs, "share_passed_error"))
        if self.anchored and placed:
            anchor = np.exp(columns_of(placed[0])["log_vol"])
            # VIX knows the day's level. An anchor on the chain knows no more than the rolled vols, and no events.
            if self.anchored.market.source == "chain":
                anchor = np.where(has_chain, rolled * (anchor / rolled) ** _SMOOTH_SHARE, anchor)
            elif self.anchored.market.stand_in and np.isnan(change := days.state[f"{_SERIES}vix change"]).any():
                floor = np.hypot(floor, contracts.for_each(np.where(np.isnan(change), _WITHOUT_VIX, 0)[contracts.day]))
        else:
            anchor = np.where(has_chain, rolled * np.exp(_FOLLOWS_OTHERS * np.nan_to_num(peers)), self.usual_vol)
            floor = np.where(has_chain, floor, _WITHOUT_A_CHAIN)
            is_strange = contracts.for_each(self.scaler.outside({"tau": np.log(contracts.taus)})["tau"])
            is_strange |= np.abs(self._input(inputs, "beyond")) > _FAR_BEYOND
            outside = first_outside(is_strange, {"previous day": days.lookback.days["previous"] < 0}, contracts)
        uncertainty = self._uncertainty(inputs, anchor)
        return Encoded(inputs, anchor.astype(np.float64), uncertainty, outside, rolled.astype(np.float64), floor)

    def blur(self, inputs: Floats32, generator: np.random.Generator) -> None:
        """Adds training's noise to rows of inputs. What is missing stays so."""
        _core.blur_inputs(inputs, self._noise, int(generator.integers(2**63)))

    def withheld(self, encoded: Encoded, generator: np.random.Generator) -> tuple[Ints, Encoded, float]:
        """Some rows again without the series or the other underlyings, so that one network serves without them too.

        Returns their positions, their inputs and their weight.
        """
        assert encoded.rolled is not None
        rows = np.flatnonzero((generator.random(len(encoded.anchor)) < _WITHHELD_SHARE) & ~np.isnan(encoded.rolled))
        again = encoded.rows(rows)
        lacks_series = generator.random(len(rows)) < (0.7 if self.is_pooled else 1)
        lacks_others = self.is_pooled & (~lacks_series | (generator.random(len(rows)) < 0.3))
        for lacking, starts in ((lacks_series, (_SERIES,)), (lacks_others, (_OTHERS, _PEERS_AT_EXPIRY))):
            again.inputs[np.ix_(lacking, np.array([name.startswith(starts) for name in self.inputs]))] = 0
        anchor = np.where(lacks_others, encoded.rolled[rows], again.anchor)
        return rows, replace(again, anchor=anchor), _WITHHELD_WEIGHT

    @property
    def _follows_vix(self) -> bool:
        """Whether VIX is its underlying's own vol, and gives the anchor's level."""
        return self.anchored is not None and self.anchored.market.source == "vix"

    @cached_property
    def _first_daily(self) -> int:
        """The position from which the inputs are one for a whole day."""
        return sum(name in CONTRACT_INPUTS for name in self.inputs)

    @cached_property
    def _daily_factors(self) -> Floats32:
        """The factor on each of those."""
        is_telling = np.isin(self.inputs[self._first_daily :], _TELLING) & self._follows_vix
        return np.where(is_telling, 1, _FAINT_WITH_VIX if self._follows_vix else _FAINT).astype(np.float32)

    @cached_property
    def _noise(self) -> list[float]:
        """The standard deviation of training's noise in each input, from the first that has any."""
        daily = np.where(np.isin(self.inputs[self._first_daily :], _TELLING), _TELLING_NOISE, _FAINT_NOISE)
        own = [_SLOPE_NOISE if name in _SLOPES else 0.0 for name in self.inputs[: self._first_daily]]
        return [*np.trim_zeros(own, "f"), *(daily * self._daily_factors).tolist()]

    @cached_property
    def _places(self) -> list[int]:
        """Each input's place among the core's own and then the daily ones."""
        offered = [*CONTRACT_INPUTS, *self.inputs[self._first_daily :]]
        return [offered.index(name) for name in self.inputs]

    def _input(self, inputs: Floats32, name: str) -> Floats32:
        return inputs[:, self.inputs.index(name)]

    def _uncertainty(self, inputs: Floats32, anchor: np.ndarray) -> Floats32:
        """The columns of `_UNSIGNED` and `_SIGNED` that there are, and the log of the anchor."""
        places = [self.inputs.index(name) for name in (*_UNSIGNED, *_SIGNED) if name in self.inputs]
        columns = inputs.take([*places, 0], axis=1)
        signed = columns[:, -len(_SIGNED) - 1 : -1].copy()
        np.abs(columns, out=columns)
        columns[:, -len(_SIGNED) - 1 : -1], columns[:, -1] = signed, np.log(anchor)
        factors = np.append(np.ones(self._first_daily, np.float32), self._daily_factors)
        columns /= factors[[*places, 0]]
        return columns

    def _series(self, history: History, dates: Dates, previous: Dates) -> Columns:
        """Each index's change since the last chain, and each of the user's series with its change."""
        found = {}
        for name in self.series:
            now, before = history.market.on(name, dates), history.market.on(name, previous)
            if name in _INDEX_CHANGES:
                found[f"{_SERIES}{name} change"] = np.arcsinh(np.log(now / before) / _INDEX_CHANGES[name])
            else:
                _, mean, _, deviation = self.scaler.figures[name]
                found[_SERIES + name] = (now - mean) / deviation
                found[f"{_SERIES}{name} change"] = np.arcsinh(3 * (now - before) / deviation)
        if "vix" in self.series and not self._follows_vix:
            # Other underlyings' quotes make up for part of VIX's move a day late.
            before, earlier = (history.market.on("vix", np.busday_offset(previous, -lag, "backward")) for lag in (0, 1))
            found[f"{_SERIES}vix change before"] = np.arcsinh(np.log(before / earlier) / _INDEX_CHANGES["vix"])
        return found

    def _market(self, days: DayStates) -> Columns:
        """The smooth anchor's state, standardised."""
        assert self.anchored
        state, figures = self.anchored.daily_inputs(days), self.anchored.scaler.figures
        return {_MARKET + name: (values - figures[name][1]) / figures[name][3] for name, values in state.items()}
