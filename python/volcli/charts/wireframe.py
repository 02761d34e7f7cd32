"""A surface in three dimensions, as a mesh seen from any side."""

import math
from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import SegmentLines
from rich.style import Style
from rich.text import Text

from volcli.charts.axes import Axis
from volcli.charts.canvas import Canvas
from volcli.charts.palette import GREY, Abilities
from volcli.charts.titles import title_line

_BANDS = ("#2b6fd9", "#2b9fc9", "#00a878", "#8fae20", "#e0a000", "#d55e00")
"""Low to high. A filled map can use very dark and very light colours; thin lines would vanish in them."""
_LETTERS = ".:+*#@"
_HEIGHT = 0.6
"""The height of the box, whose floor is a unit square."""
_MARGIN = 6
"""Columns kept for labels on each side."""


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
        left = int(np.argmin(self._project(corners[0], corners[1], np.zeros(5))[0]))
        upright = corners[0, [left, left]], corners[1, [left, left]], np.array([0.0, 1.0])
        far = self._project(corners[0], corners[1], np.zeros(5))[1].max()
        top = np.nanmax([far, self._project(*upright)[1][1], *self._project(x, y, z)[1].ravel()])

        def place(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Fills the canvas, but for the labels' margins and their row at the bottom."""
            across, up = self._project(x, y, z)
            return 0.5 + across * max(1 - 2 * _MARGIN / canvas.width, 0.5), (1.1 + up / top * (rows - 1.2)) / rows

        floor, post = place(corners[0], corners[1], np.zeros(5)), place(*upright)
        canvas.points(*canvas.trace(*floor), dim)
        canvas.points(*canvas.trace(*post), dim)
        z = np.where(self._hidden(x, y, z), np.nan, z)

        # A mesh denser than the dots can show is a smear, so small canvases draw fewer of its lines.
        strands = [(x[row], y[row], z[row]) for row in _spread(len(self.y), rows // 5 + 2)]
        strands += [(x[:, column], y[:, column], z[:, column]) for column in _spread(len(self.x), rows // 4 + 3)]
        across, up, level = (
            np.concatenate([np.append(strand[axis], np.nan) for strand in strands]) for axis in range(3)
        )
        screen = place(across, up, level)
        for band, colour in enumerate(_BANDS):
            inside = np.minimum(level * len(_BANDS), len(_BANDS) - 1) // 1 == band
            chosen = np.where(inside | np.roll(inside, 1), 1, np.nan)
            letter = _LETTERS[band] if abilities.glyphs == "ascii" else None
            canvas.points(*canvas.trace(screen[0] * chosen, screen[1] * chosen), Style(color=colour), letter)
        self._label(canvas, floor, post, z_axis)

        yield title_line(self.title, self.labels[2])
        yield SegmentLines(canvas.rows(), new_lines=True)
        key = list(zip(_LETTERS if abilities.glyphs == "ascii" else "\u2501" * len(_BANDS), _BANDS, strict=True))
        yield Text.assemble(f"{z_axis.low:.1f} ", *key, f" {z_axis.high:.1f} {self.labels[2]}", no_wrap=True)

    def _project(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sine, cosine, tilt = (
            math.sin(math.radians(self.turn)),
            math.cos(math.radians(self.turn)),
            math.radians(self.tilt),
        )
        span = abs(sine) + abs(cosine)
        across, depth = ((x - 0.5) * cosine + (y - 0.5) * sine) / span, ((y - 0.5) * cosine - (x - 0.5) * sine) / span
        return across, (depth + 0.5) * math.sin(tilt) + _HEIGHT * z * math.cos(tilt)

    def _hidden(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The points whose line of sight passes both under and over the surface, and so through it."""
        sine, cosine = math.sin(math.radians(self.turn)), math.cos(math.radians(self.turn))
        rise = math.tan(math.radians(self.tilt)) / _HEIGHT / (abs(sine) + abs(cosine))
        steps = np.linspace(0.06, 1.4, 30)[:, None, None]
        across, along = x + steps * sine, y - steps * cosine
        rows, columns = (
            (part.clip(0, 1) * (size - 1)).round().astype(np.int64)
            for part, size in zip((along, across), z.shape, strict=True)
        )
        inside = (np.abs(across - 0.5) <= 0.5) & (np.abs(along - 0.5) <= 0.5)
        clearance = np.where(inside, z + steps * rise - z[rows, columns], 0)
        return np.asarray((clearance < -0.02).any(axis=0) & (clearance > 0.02).any(axis=0))

    def _label(
        self, canvas: Canvas, floor: tuple[np.ndarray, np.ndarray], post: tuple[np.ndarray, np.ndarray], z_axis: Axis
    ) -> None:
        """Along the two edges of the floor that face the viewer, and up the post."""
        near, dim = int(np.argmin(floor[1][:4])), Style(dim=True)
        # The floor's corners run round from the origin, so even edges lie along x and the last two run backwards.
        for edge in (near, (near - 1) % 4):
            values = (self.y if edge % 2 else self.x)[:: -1 if edge > 1 else 1]
            across, up = floor[0][edge : edge + 2], floor[1][edge : edge + 2]
            side = 1 if across.mean() > floor[0][near] else -1
            for along, text in ((0.5, self.labels[edge % 2]), (0, f"{values[0]:.0f}"), (1, f"{values[-1]:.0f}")):
                x, y = (float(np.interp(along, (0, 1), ends)) for ends in (across, up))
                canvas.write(x + side * 1.5 / canvas.width, y - 1 / canvas.height, text, dim, (1 - side) / 2)
        for up, value in zip(post[1], (z_axis.low, z_axis.high), strict=True):
            canvas.write(post[0][0] - 1 / canvas.width, up, f"{value:.0f}", dim, 1)


def _spread(count: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))
