"""A trained network with its recipe and its error bars."""

import datetime as dt
import json
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from volcli.core.machine import side_by_side, thread_count
from volcli.core.notes import Note
from volcli.core.units import ONE_DAY, Floats, Floats32, Ints
from volcli.features.chains import Contracts, days_of
from volcli.features.history import History
from volcli.market.carry import Carry
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mlp.anchored import Anchored
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.inputs import BLOCKS_AT_ONCE, INPUT_WORDS, DayStates, Encoded, Scaler
from volcli.models.mlp.intervals import Intervals
from volcli.models.mlp.learning import POINT, RECORD_SCHEMA, Learned, Learner, mean_output, recalled
from volcli.models.mlp.market_state import MarketState
from volcli.models.mlp.rolling import Rolling, RollingDays
from volcli.models.network import Network
from volcli.models.protocol import Checkpoints
from volcli.models.recent_errors import DAYS_RECALLED

AnyRecipe = Classic | Anchored | Rolling
_POINTS_AT_ONCE = 50_000
"""The points whose inputs are held at once. Many more would spend longer on fresh pages than on the inputs."""
_HISTORIES_KEPT = 16


@dataclass(frozen=True)
class FittedMlp:
    """An ensemble of networks that gives vols from a day's market state, and reads none of that day's quotes."""

    recipe: AnyRecipe
    network: Network
    members: Floats32
    """A row of parameters for each network whose outputs are averaged."""
    intervals: Intervals | None = None
    learned: Learned | None = None
    """The ensemble on all its training days, from which it learns on day by day. `members` serve those days."""
    _learners: dict[object, tuple[History, Learner]] = field(default_factory=dict, compare=False, repr=False)
    """How far it has come on each history, so that the next day takes one update."""

    @property
    def is_pooled(self) -> bool:
        return isinstance(self.recipe, Rolling) and self.recipe.is_pooled

    def vols(self, encoded: Encoded, threads: int | None = 1) -> Floats:
        """The vols that the trained `members` give."""
        return self.recipe.vols(encoded.anchor, mean_output(self.network, self.members, encoded.inputs, threads))

    def reading(self, history: History) -> History:
        """What it reads and learns from, when it is used on a history."""
        return history.pooled() if self.is_pooled else history

    def learner(self, history: History, first: dt.date, last: dt.date, threads: int | None = 1) -> Learner:
        """The ensemble, once it has been through the days that it needs to serve a range after its training."""
        assert self.intervals
        reading = self.reading(history)
        start = self.learned
        if start is None:
            before = reading.days_before(first, DAYS_RECALLED) - ONE_DAY
            start = Learned(max(before, self._seen_until), self.members, self.members, days=0)
        learner = self.reached(history, first)
        if learner is None or learner.reached < start.until:
            learner = self.resume(history, start)
        learner.advance(reading, first, last, thread_count(threads))
        return learner

    def reached(self, history: History, date: dt.date) -> Learner | None:
        """The ensemble as far as it has come on a history, if it can still serve the date."""
        _, learner = self._learners.get(self.reading(history).origin, (None, None))
        if learner and not self.learned:
            date = max(self.reading(history).days_before(date, DAYS_RECALLED), self._seen_until + ONE_DAY)
        return learner if learner and learner.can_serve(date) else None

    def resume(self, history: History, state: Learned, record: pl.DataFrame | None = None) -> Learner:
        """Takes up what it had learned on a history before."""
        assert self.intervals
        reading = self.reading(history)
        learner = Learner(self.recipe, self.network, self.intervals.half_widths, state, record)
        self._learners[reading.origin] = reading, learner
        for origin in list(self._learners)[:-_HISTORIES_KEPT]:
            self._learners.pop(origin, None)
        return learner

    def predict(self, history: History, points: pl.DataFrame, threads: int | None = None) -> pl.DataFrame:
        """`model_iv`, its 90% interval `model_low` to `model_high`, `outside`, and `baseline_iv`, the vol without
        the network, and `rolled`, the previous day's on the clock of events, for points in order of date.
        """
        return self.predict_with_record(history, points, threads)[0]

    def predict_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The predictions, and the model's recent record: a sample of earlier out-of-sample quotes with its vols."""
        points = points.select("symbol", *POINT) if history.is_pool else points.select(POINT)
        parts = [
            self._predict(history, block, thread_count(threads)) for block in self.reading(history).in_blocks(points)
        ]
        records = [parts[0][1]]
        for _, record in parts[1:]:
            records.append(record.filter(pl.col("date") > (records[-1]["date"].max() or dt.date.min)))
        record = pl.concat(records)
        if self.reading(history).is_pool and not history.is_pool:
            record = record.filter(symbol=history.symbol)
        return pl.concat(found for found, _ in parts), record

    def to_bytes(self) -> bytes:
        """The content of its safetensors file: weights by layer, and everything else in the metadata."""
        assert self.intervals
        tensors = {
            f"member{member}.layer{layer}.{name}": tensor
            for member, parameters in enumerate(self.members)
            for layer, pair in enumerate(self.network.split(parameters))
            for name, tensor in zip(("weight", "bias"), pair, strict=True)
        }
        about = {
            "network": {name: getattr(self.network, name) for name in ("inputs", "hidden", "activation")},
            "members": len(self.members),
            "recipe": recipe_to_json(self.recipe),
            "intervals": asdict(self.intervals),
        }
        if self.learned:
            tensors["learned.members"] = self.learned.members
            about["learned"] = {name: getattr(self.learned, name) for name in ("until", "days", "since", "scale")}
        return save(tensors, {"volcli": json.dumps(about, default=str)})

    @classmethod
    def read(cls, path: Path) -> "FittedMlp":
        """The model in a file that `to_bytes` filled. Raises `ValueError` where it is damaged."""
        try:
            with safe_open(path, "numpy") as file:
                about, names = json.loads(file.metadata()["volcli"]), file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise ValueError(error) from error
        network = Network(**about["network"] | {"hidden": tuple(about["network"]["hidden"])})

        def member(number: int) -> Floats32:
            layers = (f"member{number}.layer{layer}" for layer in range(len(network.layers)))
            return network.join([(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in layers])

        members = np.stack(list(map(member, range(about["members"])))).reshape(-1, network.size)
        learned = None
        if stored := about.get("learned"):
            days = {name: dt.date.fromisoformat(stored[name]) for name in ("since", "until")}
            weights = tensors["learned.members"].reshape(members.shape)
            learned = Learned(**stored | days, members=weights, averaged=weights)
        return cls(recipe_from_json(about["recipe"]), network, members, Intervals(**about["intervals"]), learned)

    @property
    def _seen_until(self) -> dt.date:
        """The last day that the trained `members` serve as they are, without a record of errors."""
        assert self.intervals
        return self.learned.until if self.learned else dt.date.fromisoformat(self.intervals.unseen_after)

    def _predict(self, history: History, points: pl.DataFrame, threads: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The predictions for one block of days, and the record that bears on them."""
        assert self.intervals
        days = points["date"].rle().struct
        dates, sizes = days.field("value"), days.field("len").to_numpy().astype(np.int64)
        first, record = max(dates[0], self._seen_until + ONE_DAY), pl.DataFrame(schema=RECORD_SCHEMA)
        members = [self.members] * len(dates)
        if first <= dates[-1]:
            learner = self.learner(history, first, dates[-1], threads)
            members = [learner.members_on(date) if date >= first else self.members for date in dates]
            record = recalled(learner.record, first, dates[-1])
        states, contracts = self.recipe.states(history, days_of(points), threads), Contracts.of(points)
        widening, edges = self.intervals.widening(dates.to_numpy(), record), np.append(0, np.cumsum(sizes))
        cuts = np.flatnonzero(np.diff(edges[:-1] // _POINTS_AT_ONCE, prepend=-1))

        def forecast(span: tuple[int, int], threads: int) -> pl.DataFrame:
            start, end = span
            encoded = self.recipe.encode(states, contracts.between(edges[start], edges[end]), threads)
            return self._forecasts(encoded, members[start:end], sizes[start:end], widening[start:end])

        return pl.concat(side_by_side(forecast, list(pairwise([*cuts, len(dates)])), threads, BLOCKS_AT_ONCE)), record

    def _forecasts(self, encoded: Encoded, members: list[Floats32], sizes: Ints, widening: Floats) -> pl.DataFrame:
        """The predictions for some days, of which each has its members, its number of points and its widening."""
        assert self.intervals
        by_day = zip(members, np.split(encoded.inputs, np.cumsum(sizes)[:-1]), strict=True)
        vols = self.recipe.vols(encoded.anchor, np.concatenate([mean_output(self.network, *day) for day in by_day]))
        factors = np.exp(self.intervals.half_widths(encoded) * np.repeat(widening, sizes))
        rolled = np.full(len(vols), np.nan) if encoded.rolled is None else encoded.rolled
        columns = {"model_iv": vols, "model_low": vols / factors, "model_high": vols * factors}
        others = {
            "outside": encoded.outside,
            "baseline_iv": encoded.anchor,
            "rolled": pl.Series(rolled, nan_to_null=True),
        }
        return pl.DataFrame(columns | others)


@dataclass(frozen=True)
class MlpShape:
    """The network's vols in one day's market state."""

    model: FittedMlp
    day: DayStates
    spot: float
    carry: Carry

    def __call__(self, k: Floats, tau: Floats) -> Floats:
        points = pl.DataFrame({"strike": self.carry.forward(tau) * np.exp(k), "tau": tau})
        points = points.with_columns(date=self.day.dates[0].item(), spot=self.spot)
        return self.model.vols(self.model.recipe.encode(self.day, Contracts.of(points)))


@dataclass(frozen=True)
class InformedMlp:
    """The network with the history from which it reads a day's market state."""

    model: FittedMlp
    history: History | None = None
    """The history, which one that was just trained or loaded is yet to be given by `following`."""

    @property
    def required_series(self) -> list[str]:
        return self.model.recipe.required

    @property
    def optional_series(self) -> list[str]:
        return self.model.recipe.optional

    def input_in_words(self, name: str) -> str:
        plain = name.removesuffix(" change")
        words = INPUT_WORDS.get(plain, plain.upper())
        return words if plain == name else f"the change in {words}"

    def following(self, history: History) -> "InformedMlp":
        return InformedMlp(self.model, history)

    def reading(self, history: History) -> History:
        return self.model.reading(history)

    def forecast_with_record(
        self, history: History, points: pl.DataFrame, threads: int | None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self.model.predict_with_record(history, points, threads)

    def catch_up(self, history: History, date: dt.date, checkpoints: Checkpoints, threads: int) -> dt.date | None:
        model, reading = self.model, self.reading(history)
        if not (model.learned and model.learned.until < date):
            return None
        if not model.reached(history, date) and (stored := checkpoints.latest(reading, date)):
            until, arrays = stored
            weights = {name: arrays[name] for name in ("members", "averaged")}
            record = pl.DataFrame({name: arrays[name] for name in RECORD_SCHEMA}, RECORD_SCHEMA)
            model.resume(history, replace(model.learned, until=until, days=int(arrays["days"]), **weights), record)
        learner = model.learner(history, date, date, threads)
        if (state := learner.before(date)).until > learner.stored_until:
            arrays = {column.name: column.to_numpy() for column in recalled(learner.record, date, date)}
            arrays |= {"symbol": arrays["symbol"].astype(str), "members": state.members, "averaged": state.averaged}
            checkpoints.keep(reading, state.until, arrays | {"days": state.days})
            learner.stored_until = state.until
        return state.until

    def calibrate(self, snapshot: Snapshot) -> Surface:
        assert self.history
        model, days = self.model, pl.DataFrame({"date": [snapshot.date], "spot": [snapshot.spot]})
        members = model.members
        if model.learned and model.learned.until < snapshot.date:
            members = model.learner(self.history, snapshot.date, snapshot.date).members_on(snapshot.date)
        bare = FittedMlp(model.recipe, model.network, members)
        shape = MlpShape(bare, model.recipe.states(self.history, days), snapshot.spot, snapshot.carry)
        if isinstance(model.recipe, Classic):
            return Surface.of(snapshot, shape)
        from volcli.models.mixture import without_arbitrage  # A screen draws no surface, and need not wait for it.

        notes = []
        if isinstance(shape.day, RollingDays) and shape.day.lookback.days["previous"][0] < 0:
            subject = self.history.symbol or "The underlying"
            words = f"{subject} has no recent day of quotes for the model to start from, so its vols can be far off."
            notes.append(Note(words, "unseen previous day", input="previous day"))
        return Surface.of(snapshot, without_arbitrage(snapshot, shape, "mlp"), notes=notes)


def recipe_to_json(recipe: AnyRecipe) -> dict[str, Any]:
    """A recipe as it is stored, where its scaler goes by the name `seen`, and its market state by `anchors`."""
    fields = asdict(recipe)
    if isinstance(recipe, Anchored):
        fields["anchors"] = fields.pop("market")
    if isinstance(recipe, Rolling):
        fields["anchored"] = recipe.anchored and recipe_to_json(recipe.anchored)
    return {"name": type(recipe).__name__.lower(), "seen": fields.pop("scaler"), **fields}


def recipe_from_json(stored: dict[str, Any]) -> AnyRecipe:
    """The recipe that `recipe_to_json` gave."""
    fields = dict(stored)
    name, scaler = fields.pop("name"), Scaler(**fields.pop("seen"))
    if name == "classic":
        return Classic(scaler=scaler, **fields)
    if name == "rolling":
        anchored = recipe_from_json(inner) if (inner := fields.pop("anchored")) else None
        if not isinstance(anchored, Anchored | None):
            raise ValueError("the anchor is of another recipe")
        return Rolling(anchored, scaler=scaler, **fields)
    return Anchored(MarketState(**fields.pop("anchors")), scaler=scaler, **fields)
