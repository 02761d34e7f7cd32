"""The default recipe: the network corrects yesterday's vols, rolled to the day, or the anchor of one underlying.

A pool's anchor is the rolled vols, moved with the other underlyings'. One on its own has the smooth anchor too, whose
level follows VIX or the chain.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from volcli.core.units import Floats, Floats32, Ints
from volcli.features.chains import Smiles
from volcli.features.history import History
from volcli.features.rolled import PEER_SCALES, SHORT_TERM, Outlook
from volcli.models.mlp.anchored import OUTPUT, Anchored, Anchors, cheapness
from volcli.models.mlp.recipe import Columns, DayStates, Encoded, Scaler, TrainSpec, day_index, first_outside

_INDEX_CHANGES = {"vix": 0.06, "vix9d": 0.12, "vix3m": 0.04, "vvix": 0.05}
"""The indices whose change since the last chain is read, with its usual size."""
_LARGEST_INPUT = 4.0
_DAILY_NOISE = 0.35
"""The noise that training adds to the inputs that are one for a whole day, so that they cannot tell days apart."""
_FOLLOWS_OTHERS = 0.7
"""The share of the other underlyings' change in vol that a pool's anchor takes on."""
_WITHOUT_VIX, _WITHOUT_A_CHAIN = 0.05, 0.5
"""What an interval is widened by, in log vol, on a day that lacks what the anchor rests on."""
_WITHHELD_SHARE, _WITHHELD_WEIGHT = 0.1, 0.3
_ANCHOR, _SERIES, _OTHERS, _DAY = "anchor: ", "series: ", "others: ", "day: "
"""The starts of the names of inputs, by where they come from."""
_UNCERTAINTY = (
    "wing", "term", "beyond", "sticky", "2 days ago", "3 days ago", "support", "is new", "day: shock",
    "day: last short change", "day: month's changes", "day: elapsed", "others: short change", "series: vix change",
    "anchor: over rolled",
)  # fmt: skip


@dataclass(frozen=True)
class RollingDays(DayStates):
    """The state of days for this recipe. `state` holds the inputs that are one for a whole day."""

    outlook: Outlook | None = None
    anchored: DayStates | None = None
    """The smooth anchor's own state."""
    smile_errors: Smiles | None = None
    """The log of each earlier quote's vol over the anchor's smile."""


@dataclass(frozen=True)
class Rolling:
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
    """The names of the network's inputs, in order."""

    @classmethod
    def fit(cls, history: History, quotes: pl.DataFrame, spec: TrainSpec, anchors: Anchors | None) -> "Rolling":
        dates = quotes["date"].unique(maintain_order=True)
        loaded = set() if spec.anchor == "chain" else history.series_begun_by(dates[-1])
        own = history.series_on(dates, optional=spec.series)
        columns = {"tau": np.log(quotes["tau"].to_numpy())} | {name: own[name].to_numpy() for name in spec.series}
        recipe = cls(
            Anchored.fit(history, quotes, spec, anchors) if anchors else None,
            [*(name for name in _INDEX_CHANGES if name in loaded), *spec.series],
            ["vix"] if spec.anchor == "vix" else [],
            Scaler.of(columns),
            float(np.median(quotes["iv"].to_numpy())),
            [],
        )
        # One point shows which inputs there are.
        return replace(recipe, inputs=list(recipe.encode(recipe.states(history, quotes[:1]), quotes[:1]).names))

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
        market = [str(self.anchored.anchors)] if self.anchored else [*named, "the other underlyings' quotes"]
        return f"the contract, the spot, events, {', '.join(market)} and its earlier days' quotes, never the day's own"

    def states(self, history: History, days: pl.DataFrame) -> DayStates:
        dates = days["date"]
        history.series_on(dates, self.required)
        outlook = history.outlook(days, pooled=self.is_pooled)
        state = {_DAY + name: values for name, values in outlook.state.items() if name != "level"}
        state |= {_OTHERS + name: values for name, values in outlook.peers.items() if self.is_pooled}
        state |= {_SERIES + name: values for name, values in self._series(history, dates, outlook.previous).items()}
        found = RollingDays(history.venue, dates.to_numpy(), state, outlook=outlook)
        if not self.anchored:
            return found
        anchored, smiles = self.anchored.states(history, days), outlook.recent.chains.smiles
        assert anchored.error_dates is not None and anchored.errors is not None
        errors = np.full(len(smiles.y), np.nan)
        # Both end on the same day, and the anchor may reach further back.
        rows = np.flatnonzero(np.isin(outlook.recent.chains.quote_dates, anchored.error_dates))
        errors[rows] = anchored.errors[len(anchored.errors) - len(rows) :]
        return replace(found, anchored=anchored, smile_errors=replace(smiles, y=errors))

    def encode(self, days: DayStates, points: pl.DataFrame) -> Encoded:
        assert isinstance(days, RollingDays) and days.outlook
        day = day_index(points)[1]
        rolled, columns = days.outlook.at(points, day, days.smile_errors)
        has_chain = ~np.isnan(rolled)
        plain = np.where(has_chain, rolled, self.usual_vol)
        columns |= {"has chain": has_chain.astype(np.float64), "cheapness": cheapness(days.venue, points, plain)}
        far_out = self.scaler.outside({"tau": np.log(points["tau"].to_numpy())})
        far_out["wing"] = np.abs(columns["beyond"]) > 3
        outside = first_outside(far_out, {"previous day": np.isnan(days.outlook.state["level"])}, day)
        # An event leaves the vols after it in doubt, however few of them training has seen.
        floor = 0.11 * np.nan_to_num(columns["share passed"] + columns["share in doubt"])
        if self.anchored and days.anchored:
            own = self.anchored.encode(days.anchored, points)
            anchor, outside = self._with_anchor(own, rolled, columns), own.outside
            if self.anchored.anchors.stand_in:
                lacks_vix = np.isnan(days.state[f"{_SERIES}vix change"])[day]
                floor = np.hypot(floor, np.where(lacks_vix, _WITHOUT_VIX, 0))
        else:
            short, long = (np.nan_to_num(days.state[f"{_OTHERS}{name} change"])[day] for name in ("short", "long"))
            shortness = 1 / (1 + (points["tau"].to_numpy() / SHORT_TERM) ** 3)
            change = (
                PEER_SCALES["short change"] * shortness * short + PEER_SCALES["long change"] * (1 - shortness) * long
            )
            anchor, floor = plain * np.exp(_FOLLOWS_OTHERS * change), np.where(has_chain, floor, _WITHOUT_A_CHAIN)
        names = self.inputs or [*columns, *days.state]
        inputs = _matrix(names, columns, days.state, day)
        sizes = np.abs(_matrix(_UNCERTAINTY, columns, days.state, day))
        signed = _matrix(["wing", "term", "support", "day: month's changes"], columns, days.state, day)
        uncertainty = np.hstack([sizes, signed, np.log(anchor, dtype=np.float32)[:, None]])
        return Encoded(inputs, anchor, uncertainty, outside.cast(pl.Categorical), names, rolled, floor)

    def blur(self, rows: Floats32, generator: np.random.Generator) -> None:
        """Adds training's noise to rows that start with the inputs. What is missing stays so."""
        daily = rows[:, self._first_daily : len(self.inputs)]
        # Bytes are several times cheaper to draw than normal numbers, and blur as well.
        noise = np.frombuffer(generator.bytes(daily.size), np.int8).reshape(daily.shape) * (daily != 0)
        daily += noise * np.float32(_DAILY_NOISE * 3**0.5 / 128)

    @cached_property
    def _first_daily(self) -> int:
        """The position from which the inputs are one for a whole day."""
        return next(at for at, name in enumerate(self.inputs) if name.startswith(_DAY))

    def withheld(self, encoded: Encoded, generator: np.random.Generator) -> tuple[Ints, Encoded, float]:
        """Some rows again without the series or the other underlyings, so that one network serves without them too.

        Returns their positions, their inputs and their weight.
        """
        assert encoded.rolled is not None
        rows = np.flatnonzero((generator.random(len(encoded.anchor)) < _WITHHELD_SHARE) & ~np.isnan(encoded.rolled))
        again = encoded.rows(rows)
        lacks_series = generator.random(len(rows)) < (0.7 if self.is_pooled else 1)
        lacks_others = self.is_pooled & (~lacks_series | (generator.random(len(rows)) < 0.3))
        for lacking, start in ((lacks_series, _SERIES), (lacks_others, _OTHERS)):
            again.inputs[np.ix_(lacking, np.array([name.startswith(start) for name in self.inputs]))] = 0
        anchor = np.where(lacks_others, encoded.rolled[rows], again.anchor)
        return rows, replace(again, anchor=anchor), _WITHHELD_WEIGHT

    def targets(self, anchor: Floats, vols: Floats) -> Floats:
        return OUTPUT.targets(anchor, vols)

    def vols(self, anchor: Floats, outputs: Floats) -> Floats:
        return OUTPUT.vols(anchor, outputs)

    def sensitivity(self, anchor: Floats) -> Floats:
        return OUTPUT.scale * anchor

    def _series(self, history: History, dates: pl.Series, previous: pl.Series) -> Columns:
        """Each index's change since the last chain, and each of the user's series with its change."""
        both = history.series_on(pl.concat([dates, previous.fill_null(dates)]), optional=self.series)
        found = {}
        for name in self.series:
            now, before = both[name].to_numpy().reshape(2, -1)
            if name in _INDEX_CHANGES:
                found[f"{name} change"] = np.arcsinh(np.log(now / before) / _INDEX_CHANGES[name])
            else:
                _, mean, _, deviation = self.scaler.figures[name]
                found |= {name: (now - mean) / deviation, f"{name} change": np.arcsinh(3 * (now - before) / deviation)}
        return found

    def _with_anchor(self, own: Encoded, rolled: Floats, columns: Columns) -> Floats:
        """The vols for an output of zero. The smooth anchor's inputs are added to the columns."""
        assert self.anchored and own.expected is not None
        added = dict(zip(own.names, own.inputs.T, strict=True))
        added["over rolled"] = np.arcsinh(np.log(own.anchor / rolled) / 0.06)
        for name in [name for name in columns if name.startswith("error")]:
            values = columns.pop(name)
            added[name] = values if name.endswith("beyond") else np.arcsinh((values - own.expected) / 0.03)
        columns |= {_ANCHOR + name: values for name, values in added.items()}
        # VIX knows the day's level. An anchor on the chain knows no more than the rolled vols, and nothing of events.
        if self.anchored.anchors.source == "vix":
            return own.anchor
        return np.sqrt(own.anchor * np.where(np.isnan(rolled), own.anchor, rolled))


def _matrix(names: "list[str] | tuple[str, ...]", columns: Columns, daily: Columns, day: Ints) -> Floats32:
    """A row for each point, in which whatever is missing is zero."""
    matrix = np.zeros((len(names), len(day)), np.float32)
    for row, name in zip(matrix, names, strict=True):
        if name in columns:
            row[:] = columns[name]
        elif name in daily:
            daily[name].astype(np.float32).take(day, out=row, mode="clip")
    np.copyto(matrix, 0, where=np.isnan(matrix))
    return np.ascontiguousarray(matrix.clip(-_LARGEST_INPUT, _LARGEST_INPUT, out=matrix).T)
