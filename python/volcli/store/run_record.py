"""What a run records: its model, its data and its errors."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from volcli.core.checks import date_range
from volcli.features.history import History
from volcli.market.filters import Filters


@dataclass(frozen=True)
class Span:
    """The quotes of one part of a split."""

    quotes: int
    first: str | None
    last: str | None


@dataclass(frozen=True)
class Record:
    """What a run was trained on, and how."""

    dataset: str
    symbol: str | None
    simulated: bool
    fingerprint: str
    """The digest of the kept quotes from `since` to `until`."""
    model: str
    options: dict[str, Any]
    listed: dict[str, Any]
    """Its options as cells of the list of runs."""
    split: str
    since: str
    until: str
    parts: dict[str, Span]
    reads: str
    purpose: str
    """The command that made it."""
    started: str
    own_class: str | None = None
    """The module and the name of the model's class, if it is a user's own."""
    epochs: int = 0
    """The number of epochs in its finished log."""
    parameters: int | None = None
    """The number of weights that each member has in a snapshot."""
    members: int = 1
    layout: dict[str, Any] = field(default_factory=dict)
    """What the model needs to make sense of those weights."""
    filters: Filters | None = None
    """The filters that its quotes passed. None, in a run of format 1, means its data set's."""
    pool: list[str] | None = None
    """The underlyings that it learned from, if they are several. It then has no `symbol`."""
    baseline: float | None = None
    """The validation RMSE of the same forecast without the network. Earlier runs have it only in their outcome."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        fields = _from_format_1(stored) if "spec" in stored else dict(stored)
        fields["parts"] = {name: Span(**span) for name, span in stored["parts"].items()}
        if fields.get("filters"):
            fields["filters"] = Filters(**fields["filters"])
        return cls(**fields)

    @property
    def trained_from(self) -> dt.date:
        """The first day whose quotes shaped the weights or the error bars."""
        firsts = (self.parts[name].first for name in ("train", "validation"))
        return dt.date.fromisoformat(min(filter(None, firsts)))

    @property
    def trained_until(self) -> dt.date:
        """The last day whose quotes shaped the weights or the error bars."""
        return dt.date.fromisoformat(max(self.parts[name].last or "" for name in ("train", "validation")))

    @property
    def shown_symbol(self) -> str | None:
        """The underlying to show it on."""
        return self.pool[0] if self.pool else self.symbol

    @property
    def has_snapshots(self) -> bool:
        """Whether it keeps a network's weights, epoch by epoch."""
        return bool(self.layout)

    @property
    def is_ensemble(self) -> bool:
        return self.members > 1

    def is_of_the_market(self, history: History) -> bool:
        """Whether it was trained on that underlying."""
        is_among = bool(self.pool) and (history.is_pool or history.symbol in (self.pool or ()))
        return self.simulated == history.simulated and (is_among or (not self.pool and self.symbol == history.symbol))

    def is_hindsight(self, history: History, dates: pl.Series) -> pl.Series:
        """Whether the run had seen each of a history's dates, or later ones. All real markets move together."""
        return (dates <= self.trained_until) & (self.simulated == history.simulated)

    def is_unchanged(self, history: History) -> bool:
        """Whether the data set still has the very quotes that the run was split from."""
        history = history.pooled() if self.pool else history
        return history.between(*date_range(self.since, self.until)).quotes_fingerprint() == self.fingerprint


@dataclass(frozen=True)
class RunErrors:
    """How a finished run did, in vol points."""

    rmse: dict[str, float]
    """The errors of `train` and `validation`. A model that a command trained for itself may have none."""
    mae: dict[str, float]
    fit_seconds: float
    regions: list[dict[str, Any]]
    """The validation errors by region."""
    baselines: dict[str, float] = field(default_factory=dict)
    """The validation errors of `baseline`, which is the same forecast without the network, and of the naive ones."""


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of a record from when a run could hold only the network."""
    fields = dict(stored)
    spec, layout = fields.pop("spec"), {name: fields.pop(name) for name in ("inputs", "recipe")}
    shared = {name: spec[name] for name in ("split", "since", "until", "epochs", "members")}
    listed = {name: spec[name] for name in ("recipe", "arch", "act", "features", "seed")}
    return fields | shared | {"model": "mlp", "options": spec, "listed": listed, "layout": layout}
