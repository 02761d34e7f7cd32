"""A surface in three dimensions, as a mesh seen from any side."""

import math
from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.text import Text

from volcli.charts.axes import Axis
from volcli.charts.canvas import Canvas
from volcli.charts.palette import GREY, Abilities

_BANDS = ("#2b6fd9", "#2b9fc9", "#00a878", "#8fae20", "#e0a000", "#d55e00")
"""Low to high. A filled map can use very dark and very light colours; thin lines would vanish in them."""


@dataclass(frozen=True)
class Wireframe:
    title: str
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    """A row for each `y`."""
    labels: tuple[str, str, str]
    turn: float = 35.0
    tilt: float = 25.0
    z_range: tuple[float, float] | None = None
    height: int = 18

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        abilities, rows = Abilities.of(console, options), max((options.height or self.height) - 2, 4)
        canvas = Canvas(min(options.max_width, 5 * rows), rows, abilities)
        z_axis = Axis.around(np.array(self.z_range) if self.z_range else self.z.ravel())
        z = z_axis.place(self.z).clip(0, 1)
        x, y = np.meshgrid(np.linspace(0, 1, len(self.x)), np.linspace(0, 1, len(self.y)))

        dim, corners = Style(color=GREY), np.array([[0, 1, 1, 0, 0], [0, 0, 1, 1, 0]], np.float64)
        floor = self._project(corners[0], corners[1], np.zeros(5))
        canvas.points(*canvas.trace(*floor), dim)
        left = int(np.argmin(floor[0]))
        post = self._project(corners[0, [left, left]], corners[1, [left, left]], np.array([0.0, 1.0]))
        canvas.points(*canvas.trace(*post), dim)

        # A mesh denser than the dots can show is a smear, so small canvases draw fewer of its lines.
        strands = [(x[row], y[row], z[row]) for row in _spread(len(self.y), rows // 5 + 2)]
        strands += [(x[:, column], y[:, column], z[:, column]) for column in _spread(len(self.x), rows // 4 + 3)]
        across, up, level = (
            np.concatenate([np.append(strand[axis], np.nan) for strand in strands]) for axis in range(3)
        )
        screen = self._project(across, up, level)
        for band, colour in enumerate(_BANDS):
            inside = np.minimum(level * len(_BANDS), len(_BANDS) - 1) // 1 == band
            chosen = np.where(inside | np.roll(inside, 1), 1, np.nan)
            letter = ".:+*#@"[band] if abilities.glyphs == "ascii" else None
            canvas.points(*canvas.trace(screen[0] * chosen, screen[1] * chosen), Style(color=colour), letter)
        self._label(canvas, floor, post, z_axis)

        yield Text.assemble((self.title, "bold"), (f"  {self.labels[2]}", "dim"), no_wrap=True, overflow="crop")
        yield from canvas.rows()
        key = [("#" if abilities.glyphs == "ascii" else "\u2501", colour) for colour in _BANDS]
        yield Text.assemble(f"{z_axis.low:.1f} ", *key, f" {z_axis.high:.1f} {self.labels[2]}", no_wrap=True)

    def _project(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sine, cosine, tilt = (
            math.sin(math.radians(self.turn)),
            math.cos(math.radians(self.turn)),
            math.radians(self.tilt),
        )
        span = abs(sine) + abs(cosine)
        across, depth = ((x - 0.5) * cosine + (y - 0.5) * sine) / span, ((y - 0.5) * cosine - (x - 0.5) * sine) / span
        up = ((depth + 0.5) * math.sin(tilt) + 0.6 * z * math.cos(tilt)) / (math.sin(tilt) + 0.6 * math.cos(tilt))
        return 0.52 + 0.84 * across, 0.08 + 0.91 * up

    def _label(
        self, canvas: Canvas, floor: tuple[np.ndarray, np.ndarray], post: tuple[np.ndarray, np.ndarray], z_axis: Axis
    ) -> None:
        """Along the two edges of the floor that face the viewer, and up the post."""
        near_x, near_y = ((0, 1, 1, 0)[int(np.argmin(floor[1][:4]))], (0, 0, 1, 1)[int(np.argmin(floor[1][:4]))])
        along, outside = np.array([0.04, 0.5, 0.96]), np.full(3, 0.13)
        edges = (
            (self._project(along, near_y + (2 * near_y - 1) * outside, np.zeros(3)), self.x, self.labels[0]),
            (self._project(near_x + (2 * near_x - 1) * outside, along, np.zeros(3)), self.y, self.labels[1]),
        )
        for (across, up), values, name in edges:
            for position, text in zip((1, 0, 2), (name, f"{values[0]:.0f}", f"{values[-1]:.0f}"), strict=True):
                canvas.write(across[position], up[position], text, Style(dim=True))
        for up, value in zip(post[1], (z_axis.low, z_axis.high), strict=True):
            canvas.write(
                post[0][0] - 3 / canvas.width, up + 0.04 * (value == z_axis.low), f"{value:.0f}", Style(dim=True)
            )


def _spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))
