"""A day's market state for the anchored recipe: a level of vol, its term structure, and inputs free of level."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.features.history import History
from volcli.features.shapes import chain_shapes
from volcli.market.venue import Dates
from volcli.models.grid import session_share
from volcli.models.mlp.inputs import Columns
from volcli.models.mlp.recipe import TrainSpec

_INDICES = ("vix3m", "vix9d", "vix6m", "skew", "vvix")
_SLOW_SERIES = ("yield_3m", "yield_2y", "yield_10y", "credit", "nfci", "funding")
"""Series that drift, and so mislead out of time. Between training days they help to tell those apart."""
_LAST_DAYS = 10
"""The last training days, on one of which a series must have a value to be used."""
_SWING_DAYS = 20


@dataclass(frozen=True)
class MarketState:
    """The sources of a day's state."""

    source: str
    """The source of the level: `vix`, or `chain` for the previous day's at-the-money vols."""
    series: list[str]
    """The optional series."""
    with_changes: bool
    betas: dict[str, float] | None = None
    """How each optional input moves with the level, by which a stale one is carried on from its last value.

    Runs of format 1 have none, and take the training mean.
    """
    stand_in: list[float] | None = None
    """What gives the level on a day without VIX: its log over the chain's vol, and its change with the spot's move."""

    @classmethod
    def choose(cls, history: History, dates: Dates, spec: TrainSpec) -> "MarketState":
        """The sources for these training dates. A series must cover a quarter of them, and some of the last."""

        def covers(name: str, share: float = 0.25) -> bool:
            is_known = history.market.cover(dates, [name])
            return bool(is_known.mean() > share and is_known[-_LAST_DAYS:].any())

        with_history, source = spec.features == "history", spec.anchor
        if source == "auto":
            may_follow = history.symbol is None or history.venue.vol_index == "vix"
            follows = may_follow and "vix" in history.market.begun_by(dates[0].item())
            # A network that reads earlier days can do without VIX, so it is not tied to a series that has ended.
            source = "vix" if follows and (not with_history or covers("vix", 0.5)) else "chain"
        wanted = list(_INDICES) if source == "vix" else []
        if source == "chain" and spec.anchor == "auto":
            wanted.append("vix")
        if spec.features == "state":
            if scarce := [name for name in spec.series if not covers(name)]:
                raise DataError(
                    f"The series {scarce[0]!r} must cover a quarter of the training days, and one of the last ten.",
                    "Load more of it, choose other days with `since` and `until`, or leave it out of `features`.",
                )
            wanted += spec.series
        if spec.split == "random" and spec.anchor != "chain":
            wanted += _SLOW_SERIES
        market = cls(source, [name for name in dict.fromkeys(wanted) if covers(name)], with_history, {})
        changes = {name: np.diff(values) for name, values in market._ratios(history, dates).items()}
        level = changes.pop("level", np.zeros(len(dates) - 1))
        market = replace(market, betas={name: _slope(level, own) for name, own in changes.items()})
        if source == "vix" and with_history and spec.anchor == "auto":
            return replace(market, stand_in=_stand_in(history, dates))
        return market

    @property
    def required(self) -> list[str]:
        return [] if self.stand_in else self._levels

    @property
    def optional(self) -> list[str]:
        return [*(self._levels if self.stand_in else ()), *self.series]

    @property
    def indices(self) -> list[str]:
        """The optional series that shape VIX's level curve and smile."""
        return [name for name in self.series if name in _INDICES]

    def __str__(self) -> str:
        named = [name.upper() if name in ("vix", *_INDICES) else name for name in self.series]
        return ", ".join(["VIX" if self.source == "vix" else "the previous day's chain (in place of VIX)", *named])

    def on(self, history: History, dates: Dates, *, settled: bool = False) -> Columns:
        """Each day's state, with NaN where unknown. `settled` is for days gone by, whose own chains may be read."""
        history.market.require(dates, self.required)
        moves, state, level_change = history.moves(dates), self._carried(history, dates), None
        if self.source == "chain":
            shapes = chain_shapes(history, dates if settled else moves["previous"])
            atm = shapes["atm_30"]
            state |= {"level": np.log(atm), "term": np.log(shapes["atm_90"] / atm), "skew": shapes["skew"] / atm}
        elif self.stand_in and np.isnan(state["level"]).any():
            level, level_change = self._level_without_vix(history, dates, moves, settled=settled)
            state["level"] = _filled(state["level"], level)
        # Against another underlying's vol, only VIX's change says something.
        telling = ("level", "term", "near", "skew", "vvix") if self.source == "vix" else ("vix",)
        changing = [name for name in state if name in telling and (self.with_changes or self.source == "chain")]
        state["realized"] = np.log(moves["realized"].clip(0.01)) - state["level"]
        move = moves["move"] * history.venue.sessions_a_year**0.5 / np.exp(state["level"])
        if self.source == "chain":
            state["move"] = np.zeros(len(dates)) if settled else np.nan_to_num(move)
        elif changing:
            state["move"] = move
        if changing:
            before = self._carried(history, np.where(np.isnat(moves["previous"]), dates, moves["previous"]))
            state |= {f"{name} change": state[name] - before[name] for name in changing}
            if level_change is not None:
                state["level change"] = _filled(state["level change"], level_change)
        if self.betas and self.indices:
            state["share stale"] = np.isnan([history.market.on(name, dates) for name in self.indices]).mean(axis=0)
        state.pop("vix", None)
        # The weekends that the 9-day and 30-day levels span move them through the week.
        for days in (9, 30):
            terms = np.full(len(dates), days / DAYS_PER_YEAR)
            state[f"sessions in {days} days"] = session_share(history.venue, dates, terms)
        return state

    @property
    def _levels(self) -> list[str]:
        """The series that gives the level, if one does."""
        return ["vix"] if self.source == "vix" else []

    def _level_without_vix(
        self, history: History, dates: Dates, moves: dict[str, np.ndarray], *, settled: bool
    ) -> tuple[Floats, Floats]:
        """Each day's level, and its change, from the day before and the spot's move, or if settled from its chain."""
        assert self.stand_in
        ratio, slope = self.stand_in
        from_the_chain = np.log(chain_shapes(history, moves["previous"])["atm_30"]) + ratio
        before = _filled(np.log(history.market.on("vix", moves["previous"]) / 100), from_the_chain)
        change = (slope * moves["move"] / np.exp(before)).clip(-0.4, 0.7)
        return np.log(chain_shapes(history, dates)["atm_30"]) + ratio if settled else before + change, change

    def _carried(self, history: History, dates: Dates) -> Columns:
        """The inputs that come from series. A stale one is carried on, so that one model serves all days."""
        ratios, betas = self._ratios(history, dates), self.betas or {}
        if not (gapped := [name for name in betas if np.isnan(ratios[name]).any()]):
            return ratios
        days = history.market.weekdays_until(dates.max())
        earlier, swing = self._ratios(history, days), np.zeros(len(days))
        if self.source == "vix":
            # An input follows the level's swings about its recent average, and not the level's drift.
            level = pl.Series(earlier["level"], nan_to_null=True).forward_fill()
            swing = (level - level.ewm_mean(half_life=_SWING_DAYS, ignore_nulls=True)).to_numpy()
        rows = np.searchsorted(days, dates, "right") - 1
        for name in gapped:
            steady = pl.Series(earlier[name] - betas[name] * swing, nan_to_null=True).forward_fill().to_numpy()
            ratios[name] = _filled(ratios[name], np.append(steady + betas[name] * swing, np.nan)[rows])
        return ratios

    def _ratios(self, history: History, dates: Dates) -> Columns:
        """The inputs that the series give."""
        values, ratios = {name: history.market.on(name, dates) for name in (*self._levels, *self.series)}, {}
        for name, own in values.items():
            match name:
                case "vix":
                    ratios["level" if self.source == "vix" else "vix"] = np.log(own / 100)
                case "vix3m" | "vix9d" if "vix" in values:
                    ratios["term" if name == "vix3m" else "near"] = np.log(own / values["vix"])
                case "vix6m" if "vix" in values:
                    ratios["far"] = np.log(own / values.get("vix3m", values["vix"]))
                case "skew":
                    # Runs of format 1 knew it by another name, under which it does not bend their smiles.
                    ratios["literal" if self.betas is None else "skew"] = 3 * np.log(own / 120)
                case "vvix":
                    ratios["vvix"] = np.log(own / 90)
                case _:
                    ratios[name] = own
        return ratios


def _filled(values: Floats, others: Floats) -> Floats:
    """The values, with the others in place of those that are unknown."""
    return np.where(np.isnan(values), others, values)


def _slope(causes: Floats, effects: Floats) -> float:
    """The slope through the origin of the pairs that are known."""
    is_known = ~np.isnan(causes + effects)
    return float(causes[is_known] @ effects[is_known] / (causes[is_known] @ causes[is_known] + 1e-3))


def _stand_in(history: History, dates: Dates) -> list[float]:
    """The log of VIX over the chain's vol on the last of these days, and its change with the spot's return over it."""
    level = np.log(history.market.on("vix", dates) / 100)
    ratios = level[-_LAST_DAYS:] - np.log(chain_shapes(history, dates[-_LAST_DAYS:])["atm_30"])
    ratios = ratios[~np.isnan(ratios)]
    slope = _slope(history.moves(dates)["move"][1:] / np.exp(level[:-1]), np.diff(level))
    return [float(np.median(ratios)) if len(ratios) else 0.0, slope]
