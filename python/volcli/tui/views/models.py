"""View 7: every model on one day."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import polars as pl
from rich.padding import Padding
from textual.binding import BindingType

from volcli.analysis.hiding import HIDING
from volcli.api.fit import DayFit, fit_day
from volcli.core.memo import Memo
from volcli.market.snapshot import Snapshot
from volcli.models.built_in import MODELS
from volcli.store.datasets import Dataset
from volcli.training.retraining import day_and_model
from volcli.tui.background import Outcome, attempt
from volcli.tui.controls import SmileControls
from volcli.tui.keys import DAY_KEYS, EXPIRY_KEYS, SMILE_KEYS, key
from volcli.tui.labels import snapshot_label
from volcli.tui.layout import WIDE, Part, one_line, side_by_side
from volcli.tui.session import version
from volcli.tui.table import Listing
from volcli.views.fit import fit_facts
from volcli.views.parts import Column, heading, line
from volcli.views.smiles import miss_chart, smile_chart, term_chart

_COLUMNS = [
    Column("model"),
    Column("rmse", "RMSE"),
    Column("mae", "MAE"),
    Column("inside_spread", "in spread", ".0%"),
    Column("calendar", "calendar"),
    Column("butterfly", "butterfly"),
    Column("milliseconds", "ms", ",.0f"),
    Column("state", ""),
]


class ModelsView(SmileControls):
    """Each model's errors and arbitrage on one day, with the smile of the one under the cursor."""

    TITLE = "Models"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("h", "hide", "Hide", "Hide none, half, an expiry, or all but nine quotes"),
        *EXPIRY_KEYS,
        *DAY_KEYS,
        *SMILE_KEYS,
    ]
    hide = 0
    _is_fitting = False

    @cached_property
    def _fits(self) -> Memo[dict[str, Outcome[DayFit]]]:
        return Memo()

    def draw(self, width: int, height: int) -> Sequence[Part]:
        dataset, hide = self.dataset(), list(HIDING)[self.hide]
        day = self.session.day(dataset)
        fits = self._fits.get((version(dataset), day.instant, hide), dict)
        name = str(self.table.chosen or next(iter(MODELS)))
        # One model at a time, the chosen one first, so that the table fills while keys are still answered.
        if (waiting := [other for other in (name, *MODELS) if other not in fits]) and not self._is_fitting:
            self._is_fitting = True
            self.dashboard.in_background(lambda: self._fit(dataset, day, waiting[0], hide, fits))
        table = pl.DataFrame([_row(other, fits.get(other)) for other in MODELS], infer_schema_length=None)
        listing = Listing.of(table, _COLUMNS, width, list(MODELS))
        outcome = fits.get(name, Outcome(problem="Fitting ..."))
        if (chosen := outcome.result) and width >= WIDE:
            listing = replace(listing, beside=fit_facts(chosen))
        about = f"vol points; {HIDING[hide]}"
        title = heading(f"Models of {snapshot_label(day)}", about, simulated=dataset.simulated)
        legend = "Calendar and butterfly count arbitrages."
        if hide == "none":
            legend += " Linear's 0.00 is no win: h tests it."
        above: list[Part] = [one_line(title), (listing, listing.height), one_line(line(legend, "dim"))]
        self.notes = chosen.notes if chosen else ()
        if chosen is None:
            return [*above, Padding(line(outcome.problem, "dim"), (1, 2))]
        tau = self.tau(chosen.day)
        charts = side_by_side(
            smile_chart(chosen.day, chosen.surface, tau, name, self.window),
            miss_chart(chosen.table.filter(tau=tau), "model_iv", name, self.window),
        )
        if width < WIDE:
            return [*above, charts]
        return [*above, charts, (term_chart(chosen.day, chosen.surface, name), height // 4)]

    def _fit(self, dataset: Dataset, day: Snapshot, name: str, hide: str, fits: dict[str, Outcome[DayFit]]) -> str:
        def fit() -> DayFit:
            _, trained = day_and_model(dataset, day.date, name, None, 1, self.work_watch)
            return fit_day(dataset, day, trained, hide)

        fits[name], self._is_fitting = attempt(fit), False
        return ""

    def cursor_moved(self) -> None:
        self.redraw()

    def action_hide(self) -> None:
        self.hide = (self.hide + 1) % len(HIDING)
        self.redraw()


def _row(name: str, outcome: Outcome[DayFit] | None) -> dict[str, object]:
    row: dict[str, object] = dict.fromkeys(column.name for column in _COLUMNS) | {
        "model": name,
        "state": "failed" if outcome else "...",
    }
    if outcome and (fit := outcome.result):
        row |= {measure: getattr(fit, measure) for measure in ("rmse", "mae", "inside_spread")}
        row |= {
            "calendar": fit.arbitrage.calendar,
            "butterfly": fit.arbitrage.butterfly,
            "milliseconds": 1000 * fit.fit_seconds,
            "state": "",
        }
    return row
