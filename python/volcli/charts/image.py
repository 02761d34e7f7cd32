"""Charts as PNG or SVG."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from volcli.charts.axes import Axis
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart
from volcli.charts.palette import GREY, RELIEF
from volcli.charts.solid import Solid

Chart = LineChart | HeatMap | Solid


# Labels hold users' names, in which a dollar sign must not start a formula.
_SETTINGS: Any = {"text.parse_math": False, "svg.fonttype": "none"}


class _Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Writes the figure in the format that the path's ending names."""
    with rc_context(_SETTINGS):
        figure.savefig(path, dpi=120)


def figure_of(charts: Sequence[Chart], caption: str) -> Figure:
    """The charts in two columns under a caption."""
    columns = 1 if len(charts) == 1 else 2
    rows = -(-len(charts) // columns)
    with rc_context(_SETTINGS):
        figure = _Picture(figsize=(7 * columns, 4.4 * rows + 0.4), layout="constrained")
        figure.suptitle(caption)
        for position, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, columns, position, projection="3d" if isinstance(chart, Solid) else None)
            axes.set_title(chart.title)
            if isinstance(chart, LineChart):
                _lines(axes, chart)
            elif isinstance(chart, HeatMap):
                _heat_map(axes, chart)
            else:
                _surface(axes, chart)
    return figure


def _lines(axes: Any, chart: LineChart) -> None:  # noqa: ANN401
    x_axis, y_axis = chart.axes()
    for index, series in enumerate(chart.series):
        x, y = series.numbers()
        look, size = {"line": ("-", 0), "dots": (".", 4), "marks": ("X", 8)}[series.kind]
        axes.plot(
            x_axis.place(x), y_axis.place(y), look, color=chart.colour(index), label=series.label, markersize=size
        )
    for label, value in chart.guides.items():
        if x_axis.low <= value <= x_axis.high:
            axes.axvline(x_axis.place(value), color=GREY, linestyle=":", label=label)
    _set_ticks(axes.xaxis, x_axis, 6 if x_axis.kind == "date" else 9)
    _set_ticks(axes.yaxis, y_axis, 8)
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.grid(alpha=0.25)
    if axes.get_legend_handles_labels()[0]:
        axes.legend()


def _set_ticks(side: Any, axis: Axis, most: int) -> None:  # noqa: ANN401
    """Labels a side that runs from 0 to 1, so that pictures have the terminal's scales and ticks."""
    ticks = axis.ticks(most)
    side.set_ticks(axis.place(list(ticks)), list(ticks.values()))


def _heat_map(axes: Any, chart: HeatMap) -> None:  # noqa: ANN401
    low, high = chart.scale
    image = axes.imshow(
        chart.values, LinearSegmentedColormap.from_list("ramp", chart.ramp), vmin=low, vmax=high, aspect="auto"
    )
    axes.set_xticks(range(len(chart.columns)), chart.columns, rotation=30)
    axes.set_yticks(range(len(chart.rows)), chart.rows)
    axes.set_xlabel(chart.axes)
    for (row, column), value in np.ndenumerate(chart.values):
        is_light = sum(image.to_rgba(value)[:3]) > 1.4
        axes.text(
            column, row, chart.label(value), ha="center", va="center", size=8, color="black" if is_light else "white"
        )
    arrows = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
    axes.figure.colorbar(image, label=chart.unit, extend=arrows[chart.clipped])


def _surface(axes: Any, chart: Solid) -> None:  # noqa: ANN401
    sides, (rows, columns) = (chart.x, chart.y, chart.z_axis), chart.z.shape
    x, y = np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows))
    ramp = LinearSegmentedColormap.from_list("relief", RELIEF)
    axes.computed_zorder = False
    axes.plot_surface(x, y, sides[2].place(chart.z).clip(0, 1), cmap=ramp, rcount=rows, ccount=columns, linewidth=0)
    if chart.points is not None:
        axes.scatter(*chart.places(), s=3, color="black", depthshade=False, label=chart.points_label)
        axes.legend()
    for side, axis in zip((axes.xaxis, axes.yaxis, axes.zaxis), sides, strict=True):
        _set_ticks(side, axis, 6)
    axes.set(xlabel=chart.labels[0], ylabel=chart.labels[1], zlabel=chart.labels[2], xlim=(0, 1), ylim=(1, 0))
    axes.set_zlim(0, 1)
    axes.view_init(chart.tilt, chart.turn - 90)
