"""The same charts as PNG or SVG."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart
from volcli.charts.wireframe import Wireframe

Chart = LineChart | HeatMap | Wireframe


# Labels hold users' names, in which a dollar sign must not start a formula.
_SETTINGS: Any = {"text.parse_math": False, "svg.fonttype": "none"}


class _Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    with rc_context(_SETTINGS):
        figure.savefig(path, dpi=120)


def figure_of(charts: Sequence[Chart], caption: str) -> Figure:
    columns = 1 if len(charts) == 1 else 2
    rows = -(-len(charts) // columns)
    with rc_context(_SETTINGS):
        figure = _Picture(figsize=(7 * columns, 4.4 * rows + 0.4), layout="constrained")
        figure.suptitle(caption)
        for position, chart in enumerate(charts, 1):
            axes = figure.add_subplot(
                rows, columns, position, projection="3d" if isinstance(chart, Wireframe) else None
            )
            axes.set_title(chart.title)
            if isinstance(chart, LineChart):
                _lines(axes, chart)
            elif isinstance(chart, HeatMap):
                _heat_map(axes, chart)
            else:
                _surface(axes, chart)
    return figure


def _lines(axes: Any, chart: LineChart) -> None:  # noqa: ANN401
    for index, series in enumerate(chart.series):
        look = {"line": "-", "dots": ".", "marks": "X"}[series.kind]
        axes.plot(
            series.x, series.y, look, color=chart.colour(index), label=series.label, markersize=9 if look == "X" else 3
        )
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label, ylim=chart.y_range)
    if chart.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    axes.legend()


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
    below, above = chart.clipped
    axes.figure.colorbar(image, label=chart.unit, extend=("neither", "min", "max", "both")[below + 2 * above])


def _surface(axes: Any, chart: Wireframe) -> None:  # noqa: ANN401
    axes.plot_surface(*np.meshgrid(chart.x, chart.y), chart.z, cmap="viridis")
    axes.set(xlabel=chart.labels[0], ylabel=chart.labels[1], zlabel=chart.labels[2])
    axes.view_init(chart.tilt, chart.turn - 90)
