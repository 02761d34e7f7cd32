"""A view's charts, saved as a picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Group
from rich.text import Text

from volcli.core.atomic import replacing
from volcli.core.errors import UsageError
from volcli.core.machine import require_extra
from volcli.store.export import check_path
from volcli.views.parts import Beside
from volcli.views.screenful import Across, Screenful, Stretch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from volcli.charts.image import Chart


def check_image_path(path: Path) -> None:
    """Refuses a path that no picture can be saved to."""
    check_path(path, (".png", ".svg"))
    require_extra("matplotlib", "plot", "--plot")


def save_view(view: object, path: Path, *, simulated: bool) -> None:
    """Writes the charts of a view as one picture."""
    from volcli.charts.image import save_figure

    figure = figure_of_view(view, simulated=simulated)
    with replacing(path) as draft:
        save_figure(figure, draft)


def charts_in(view: object) -> "list[Chart]":
    """The charts of a view, in order."""
    from volcli.charts.image import Chart

    return [piece for piece in _pieces(view) if isinstance(piece, Chart)]


def figure_of_view(view: object, *, simulated: bool) -> "Figure":
    """The charts of a view, under its first line of text."""
    from volcli.charts.image import figure_of

    if not (charts := charts_in(view)):
        raise UsageError("This result has no chart to save.", "Leave out `plot`.")
    title = next((piece.plain for piece in _pieces(view) if isinstance(piece, Text)), "")
    return figure_of(charts, f"{title} (simulated)" if simulated and "simulated" not in title else title)


def _pieces(view: object) -> Iterator[object]:
    """The texts, tables and charts of a view in order, with those that a terminal may have no room for."""
    match view:
        case Group(renderables=items) | Beside(items=items) | Across(items=items) | Screenful(blocks=items):
            for item in items:
                yield from _pieces(item)
        case Stretch():
            yield from _pieces(view.draw(view.most))
        case _:
            yield view
