"""View 7: every model on one day."""

from collections.abc import Sequence
from typing import ClassVar

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from textual.binding import Binding

from volcli.analysis.hiding import HIDING
from volcli.api.fit import DayFit, day_and_model, fit_day
from volcli.core.errors import DataError, FitError, UsageError
from volcli.core.memo import Memo
from volcli.market.snapshot import Snapshot
from volcli.models.registry import MODELS
from volcli.store.datasets import Dataset
from volcli.tui.controls import CURSOR_KEYS, DAY_KEYS, ExpiryControls
from volcli.tui.keys import key
from volcli.tui.layout import WIDE, one_line, side_by_side, stacked
from volcli.tui.listing import listing
from volcli.tui.session import version
from volcli.tui.view import Host
from volcli.views.fit import fit_facts
from volcli.views.parts import Column, heading, line
from volcli.views.smiles import miss_chart, smile_chart, term_chart
from volcli.views.text import for_the_terminal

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


class ModelsView(ExpiryControls):
    TITLE = "Models"
    KEYS: ClassVar[Sequence[Binding]] = [
        *CURSOR_KEYS,
        *DAY_KEYS,
        key("h", "hide", "Hide", "Hide none, half, an expiry, or all but nine"),
        key("right", "expiry(1)", "Expiry", "Previous or next expiry", "left right"),
        key("left", "expiry(-1)"),
    ]
    cursor = hide = 0
    _fitting = False

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._fits = Memo[dict[str, DayFit | str]]()

    def draw(self, width: int, height: int) -> RenderableType:
        dataset, hide = self.dataset(), list(HIDING)[self.hide]
        day = self.session.day(dataset)
        fits = self._fits.get((version(dataset), day.date, hide), dict)
        name = list(MODELS)[self.cursor]
        # One model at a time, the chosen one first, so that the table fills while keys are still answered.
        if (waiting := [other for other in (name, *MODELS) if other not in fits]) and not self._fitting:
            self._fitting = True
            self.host.in_background(lambda: self._fit(dataset, day, waiting[0], hide, fits))
        table = pl.DataFrame([_row(other, fits.get(other)) for other in MODELS], infer_schema_length=None)
        title = one_line(heading(f"Models on {day.date}", f"vol points; {HIDING[hide]}", simulated=dataset.simulated))
        legend = ["calendar and butterfly count the grid points that violate no-arbitrage"]
        if hide == "none":
            legend.append("linear only joins the quotes, so its 0.00 is no win: h hides some to test on")
        rows = Group(listing(table, _COLUMNS, width, self.cursor), *(line(f"  {words}", "dim") for words in legend))
        chosen, size = fits.get(name, "Fitting."), 1 + len(MODELS) + len(legend)
        if isinstance(chosen, str):
            return stacked(title, (rows, size), Padding(line(chosen, "dim"), (1, 2)))
        tau = self.tau(day)
        charts = side_by_side(
            smile_chart(day, chosen.surface, tau, name), miss_chart(chosen.table.filter(tau=tau), "model_iv", name)
        )
        if width < WIDE:
            return stacked(title, (rows, size), charts)
        return stacked(
            title,
            (side_by_side(rows, fit_facts(chosen)), size),
            charts,
            (term_chart(day, chosen.surface, name), height // 4),
        )

    def _fit(self, dataset: Dataset, day: Snapshot, name: str, hide: str, fits: dict[str, DayFit | str]) -> str:
        try:
            _, trained = day_and_model(dataset, day.date, name, None, 1, self.watch)
            fits[name] = fit_day(dataset, day, trained, hide)
        except (DataError, FitError, UsageError) as error:
            fits[name] = for_the_terminal(str(error))
        finally:
            fits.setdefault(name, "It could not be fitted.")
            self._fitting = False
        return ""

    def action_move(self, by: int) -> None:
        self.cursor = min(max(self.cursor + by, 0), len(MODELS) - 1)

    def action_hide(self) -> None:
        self.hide = (self.hide + 1) % len(HIDING)


def _row(name: str, fit: DayFit | str | None) -> dict[str, object]:
    row: dict[str, object] = dict.fromkeys(column.name for column in _COLUMNS) | {
        "model": name,
        "state": "failed" if fit else "...",
    }
    if isinstance(fit, DayFit):
        row |= {measure: getattr(fit, measure) for measure in ("rmse", "mae", "inside_spread")}
        row |= {
            "calendar": fit.arbitrage.calendar,
            "butterfly": fit.arbitrage.butterfly,
            "milliseconds": 1000 * fit.fit_seconds,
            "state": "",
        }
    return row
