"""Results as matplotlib figures, which is what their `plot` gives."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from volcli.core.checks import user_path
from volcli.core.errors import UsageError
from volcli.core.extras import require_extra
from volcli.views.images import check_image_path, figure_of_view, save_view

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VIEWS: dict[str, tuple[str, dict[str, Any]]] = {
    "Backtest": ("backtest:backtest_view", {}),
    "Chain": ("chain:chain_charts", {}),
    "Comparison": ("compare:comparison_view", {}),
    "Correlations": ("correlate:correlation_view", {"monthly": False}),
    "DayFit": ("fit:fit_view", {}),
    "Evaluation": ("evaluate:evaluation_view", {"measures": ("rmse", "bias")}),
    "HestonSurface": ("heston:heston_view", {}),
    "MonthEnds": ("month_ends:month_ends_view", {}),
    "Risk": ("risk:risk_charts", {}),
    "RunSummary": ("runs:run_view", {}),
    "Screen": ("screen:pick_view", {"position": 0}),
    "Spread": ("spread:spread_view", {}),
    "SurfaceGrid": ("surface:surface_charts", {}),
    "Sweep": ("sweep:sweep_view", {}),
    "Timing": ("timing:timing_view", {}),
    "Today": ("today:today_view", {"top": 15}),
    "VolHistory": ("history:history_view", {}),
    "WalkForward": ("walkforward:walk_view", {"measures": ("rmse", "bias")}),
}
"""For each type of result, the view that holds its charts, with that view's other arguments."""


def plot(result: object, path: Path | str | None) -> "Figure":
    """The charts of a result, which are also saved if there is a path."""
    kind = type(result).__name__
    if kind not in _VIEWS:
        raise UsageError(f"A {kind} has no chart.", "Draw the columns of its tables.")
    require_extra("matplotlib", "plot", "Drawing")
    name, arguments = _VIEWS[kind]
    view, simulated = resolve_name(f"volcli.views.{name}")(result, **arguments), getattr(result, "simulated", False)
    if path is not None:
        check_image_path(user_path(path))
        save_view(view, user_path(path), simulated=simulated)
    return figure_of_view(view, simulated=simulated)
