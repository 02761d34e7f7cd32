"""A surface in three dimensions: a lit block, coloured by height, that can be seen from any side."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.color import Color
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import SegmentLines
from rich.style import Style
from rich.text import Text

from volcli.charts.axes import Axis
from volcli.charts.camera import Camera, Sight, sampled
from volcli.charts.canvas import Canvas
from volcli.charts.painting import BARE, Painting
from volcli.charts.palette import DIM, RELIEF, Abilities, lit, shade
from volcli.charts.titles import OneLine, title_line
from volcli.core.defaults import TILT, TURN

_MOST_BANDS, _LIGHTS = 8, 6
"""The steps of height and of light. With few, runs of cells share a style, and a frame is small to send."""
_LEAST_CONTRAST = 0.35
"""The least range of light that is stretched over all the steps. A plane must not show its rounding errors."""
_USUAL_LIGHT = 0.6
_LETTERS = ".-~=+*%#@"
"""The bands from low to high, where there are no blocks or no colours."""
_WALLS = {16: ("bright_black", "bright_black"), 256: ("#585858", "#707070")}
_CORNERS = np.array([[0.0, 1, 1, 0], [0, 0, 1, 1]])
"""The x and y of the floor's corners, in order round it. Edges that start at an even one lie along x."""
_MOST_TICKS = 8
_WIDEST = 6
"""The most columns for each row."""
_ON_PAINT = Style(color="#000000")


@dataclass(frozen=True)
class Solid:
    """Heights over two axes, with points to mark among them."""

    title: str
    x: Axis
    y: Axis
    z: np.ndarray
    """The heights, evenly spread along both axes, with a row for each y."""
    labels: tuple[str, str, str]
    points: np.ndarray | None = None
    """A row of x, y and z for each point."""
    points_label: str = ""
    turn: float = TURN
    tilt: float = TILT
    z_range: tuple[float, float] | None = None
    """The heights of the floor and the ceiling, to hold them still while the surface moves."""
    height: int = 20
    """The height in lines, with the title and the key. A height that the layout sets wins."""

    @property
    def z_axis(self) -> Axis:
        """The axis of heights, which holds the points too."""
        heights = self.z.ravel() if self.points is None else np.append(self.z, self.points[:, 2])
        return Axis(*self.z_range) if self.z_range else Axis.around(heights, margin=0.03)

    def places(self) -> np.ndarray:
        """The x, y and z, from 0 to 1, of the points that lie within the box."""
        points = np.empty((3, 0)) if self.points is None else self.points.T
        places = np.array([axis.place(row) for axis, row in zip((self.x, self.y, self.z_axis), points, strict=True)])
        return places[:, (np.abs(places - 0.5) <= 0.5 + 1e-9).all(axis=0)]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        abilities, rows = Abilities.of(console, options), max((options.height or self.height) - 2, 4)
        width, z_axis = max(min(options.max_width, _WIDEST * rows), 16), self.z_axis
        levels, bands = z_axis.ticks(rows // 5 + 1), z_axis.ticks(_MOST_BANDS)
        margin = max(map(len, levels.values())) + 1
        camera = Camera(self.turn, self.tilt, (margin / width, 1 - 4 / width, 1 / rows, 1))
        canvas = Painting(width, rows, abilities, _palette(len(bands) + 1, abilities.colours))
        heights, edges = np.nan_to_num(z_axis.place(self.z)).clip(0, 1), z_axis.place(list(bands))
        is_painted = abilities.colours > 0 and abilities.glyphs != "ascii"

        sight = camera.see(heights, width, 2 * rows if is_painted else rows)
        band = np.searchsorted(edges, sampled(heights, sight.x, sight.y))
        if is_painted and abilities.glyphs == "braille":
            _draw_back_walls(canvas, camera, z_axis.place(list(levels)))
        if is_painted:
            canvas.paint(_pixels(sight, band, _light(heights, camera)))
        else:
            _draw_letters(canvas, sight, band, _band_colours(len(bands) + 1, abilities.colours))
        mark = "\u2022" if is_painted else "o"
        self._mark_points(canvas, camera, sight, mark)
        self._label(canvas, camera, levels)

        yield title_line(self.title, self.labels[2], options.max_width)
        yield SegmentLines(canvas.rows(), new_lines=True)
        yield OneLine(self._key(list(bands.values()), abilities.colours, is_painted, mark))

    def _mark_points(self, canvas: Painting, camera: Camera, sight: Sight, mark: str) -> None:
        across, up, depth = camera.project(*self.places())
        is_seen, is_on_paint = sight.shows(across, up, depth), canvas.is_painted(across, up)
        for chosen, style in ((is_seen & is_on_paint, _ON_PAINT), (is_seen & ~is_on_paint, Style(bold=True))):
            canvas.points(across[chosen], up[chosen], style, mark)

    def _label(self, canvas: Canvas, camera: Camera, levels: dict[float, str]) -> None:
        """Writes the ticks up the leftmost corner, and along the two edges of the floor that face the viewer."""
        across, _, depth = camera.project(*_CORNERS)
        left, near = int(np.argmin(across)), int(np.argmin(depth))
        for value, text in levels.items():
            x, y, _ = camera.project(_CORNERS[0, left], _CORNERS[1, left], self.z_axis.place(value))
            canvas.write(float(x) - 1 / canvas.width, float(y), text, DIM, 1)
        # The corners under the floor are always free, so the names go there, before a tick can.
        edges, before, after = {}, (near - 1) % 4, (near + 1) % 4
        for start, far in ((near, after), (before, before)):
            edges[start] = side = 1 if across[far] > (across.min() + across.max()) / 2 else -1
            canvas.write((1 + side) / 2, 0, self.labels[start % 2], Style(), (1 + side) / 2)
        for start, side in edges.items():
            ends = np.tile(_CORNERS[:, [start]], 2)
            ends[start % 2] = 0, 1
            _label_edge(canvas, (self.x, self.y)[start % 2], camera.project(*ends), side)

    def _key(self, edges: list[str], colours: int, is_painted: bool, mark: str) -> Text:
        """Each band's colour or letter, with the heights that lie between them."""
        key = Text()
        for band, colour in enumerate(_band_colours(len(edges) + 1, colours)):
            key.append(*(("  ", Style(bgcolor=colour)) if is_painted else (2 * _LETTERS[band], Style(color=colour))))
            key.append(f" {edges[band]} " if band < len(edges) else "", DIM)
        return key.append(f"  {mark} {self.points_label}" if self.points is not None else "")


def _label_edge(canvas: Canvas, axis: Axis, projected: tuple[np.ndarray, ...], side: int) -> None:
    """Writes ticks under an edge that lies flat, and to the left (-1) or right (1) of one that is steep."""
    xs, ys, _ = projected
    run, rise = abs(xs[1] - xs[0]) * canvas.width, abs(ys[1] - ys[0]) * canvas.height
    outward, drop = side * min(3 * rise / max(run, 1e-9), 1), 0.9 / canvas.height if run > rise else 0
    ticks = axis.ticks(int(min(max(run / 6, rise), _MOST_TICKS)))
    for place, text in zip(axis.place(list(ticks)), ticks.values(), strict=True):
        x, y = (float(np.interp(place, (0, 1), ends)) for ends in (xs, ys))
        canvas.write(x + outward / canvas.width, y - drop, text, DIM, (1 - outward) / 2)


def _light(heights: np.ndarray, camera: Camera) -> np.ndarray:
    """The light on each point from a lamp at the viewer's left, stretched to run from about 0 to 1.

    It changes where the slope does, so that a crease shows as an edge.
    """
    along_y, along_x = np.gradient(heights, *(1 / (count - 1) for count in heights.shape))
    x, y = camera.towards(-0.75, 0.25)
    light = (0.6 - x * along_x - y * along_y) / np.sqrt(1 + along_x**2 + along_y**2)
    dark, usual, bright = np.quantile(light, (0.05, 0.5, 0.95))
    return np.asarray(_USUAL_LIGHT + (light - usual) / max(bright - dark, _LEAST_CONTRAST))


def _pixels(sight: Sight, band: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Each pixel's place in the palette."""
    step = (sampled(light, sight.x, sight.y) * _LIGHTS).astype(np.int64).clip(0, _LIGHTS - 1)
    wall = np.abs(sight.x - 0.5) < np.abs(sight.y - 0.5)
    return np.select([sight.is_top, sight.is_wall], [2 + band * _LIGHTS + step, wall], BARE)


@cache
def _band_colours(count: int, colours: int) -> list[Color]:
    return [shade(RELIEF, band / (count - 1), colours) for band in range(count)]


@cache
def _palette(bands: int, colours: int) -> list[Color]:
    """The two walls, and then each band in each light."""
    tops = [lit(colour, step / (_LIGHTS - 1)) for colour in _band_colours(bands, colours) for step in range(_LIGHTS)]
    return [*map(Color.parse, _WALLS.get(colours, _WALLS[16])), *tops]


def _draw_letters(canvas: Canvas, sight: Sight, band: np.ndarray, colours: list[Color]) -> None:
    rows, columns = np.mgrid[: canvas.height, : canvas.width]
    across, up = (columns + 0.5) / canvas.width, 1 - (rows + 0.5) / canvas.height
    canvas.points(across[sight.is_wall], up[sight.is_wall], DIM, ":")
    for number, colour in enumerate(colours):
        chosen = sight.is_top & (band == number)
        canvas.points(across[chosen], up[chosen], Style(color=colour), _LETTERS[number])


def _draw_back_walls(canvas: Canvas, camera: Camera, levels: np.ndarray) -> None:
    """Draws a line at each labelled height, round the two sides of the box that lie behind the block."""
    far = int(np.argmax(camera.project(*_CORNERS)[2]))
    x, y = _CORNERS[:, (far + np.array([-1, 0, 1])) % 4]
    for level in levels:
        across, up = canvas.trace(*camera.project(x, y, np.full(3, level))[:2])
        canvas.points(across[::2], up[::2], DIM)
