"""Results as matplotlib figures, which is what their `plot` gives."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rich.console import Group

from volcli.charts.lines import LineChart, Series
from volcli.core.checks import user_path
from volcli.core.errors import UsageError
from volcli.core.machine import require_extra
from volcli.views.images import charts_in, check_image_path, figure_of_view, save_view
from volcli.views.parts import heading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MARKS = 50
_VIEWS: dict[str, tuple[str, dict[str, Any]]] = {
    "Backtest": ("backtest:backtest_view", {"details": True}),
    "Chain": ("chain:chain_charts", {}),
    "Comparison": ("compare:comparison_details", {}),
    "Correlations": ("correlate:correlation_view", {"monthly": False}),
    "DayFit": ("fit:fit_details", {}),
    "Evaluation": ("evaluate:evaluation_view", {"measures": ("rmse", "bias")}),
    "HestonSurface": ("heston:heston_details", {}),
    "MonthEnds": ("month_ends:month_ends_view", {}),
    "Risk": ("risk:risk_charts", {}),
    "RunSummary": ("runs:run_view", {}),
    "Screen": ("screen_row:best_row_view", {}),
    "Spread": ("spread:spread_view", {}),
    "SurfaceGrid": ("surface:surface_picture", {}),
    "Sweep": ("sweep:sweep_view", {}),
    "Timing": ("timing:timing_view", {}),
    "Today": ("today:today_view", {}),
    "VolHistory": ("history:history_view", {}),
    "WalkForward": ("walkforward:walk_view", {"measures": ("rmse", "bias")}),
}
"""For each type of result, the view that holds its charts, with that view's other arguments."""
_POINTS = {
    "Events": ("events", "date", "move"),
    "Prices": ("table", "strike", "price"),
    "RawScreen": ("picks", "strike", "gap"),
    "Screen": ("chain", "delta", "gap"),
    "Today": ("underlyings", "realized_20", "atm_30"),
    "UniverseFit": ("table", "atm", "rmse"),
}
"""For results that may be shown without a chart: a table, and the two of its columns to draw against each other."""


def plot(result: object, path: Path | str | None) -> "Figure":
    """The charts of a result, which are also saved if there is a path."""
    require_extra("matplotlib", "plot", "Drawing")
    view, simulated = _charts(result), getattr(result, "simulated", False)
    if path is not None:
        check_image_path(user_path(path))
        save_view(view, user_path(path), simulated=simulated)
    return figure_of_view(view, simulated=simulated)


def _charts(result: Any) -> object:  # noqa: ANN401
    kind = type(result).__name__
    if kind in _VIEWS and not (kind == "Screen" and result.ranking.is_empty()):
        name, arguments = _VIEWS[kind]
        if charts_in(view := resolve_name(f"volcli.views.{name}")(result, **arguments)):
            return view
    if kind not in _POINTS:
        raise UsageError(f"This {kind} has no chart.", "Draw the columns of its tables.")
    name, across, up = _POINTS[kind]
    table = getattr(result, name)
    series = Series(up, table[across], table[up], "dots" if len(table) > _MOST_MARKS else "marks")
    return Group(heading(kind, result.dataset), LineChart("", across, up, [series]))
