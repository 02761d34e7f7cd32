"""The charts: what the solid hides and shows, how it degrades, and where ticks fall."""

import datetime as dt
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest
from rich.color import Color
from rich.console import Console
from rich.text import Text

from volcli.charts.axes import Axis
from volcli.charts.camera import Camera, sampled
from volcli.charts.canvas import FULL, LOWER, UPPER
from volcli.charts.heatmap import HeatMap
from volcli.charts.image import figure_of
from volcli.charts.lines import LineChart, Series
from volcli.charts.painting import BARE, Painting
from volcli.charts.palette import AMBER, RUST, STEEL, TEAL, Abilities
from volcli.charts.solid import Solid

X, Y = np.meshgrid(np.linspace(0, 1, 48), np.linspace(0, 1, 36))
SMILE = 12 + 25 * (X - 0.7) ** 2 / (0.5 + Y) + 3 * Y


def solid(z=SMILE, **changes):
    return Solid("Title", Axis(80, 120), Axis(14, 365, "root"), z, ("strike %", "days", "vol %"), **changes)


def drawn(chart, width=80, colours="truecolor", encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(file=file, width=width, height=50, color_system=colours, force_terminal=True, no_color=False)
    with console.capture() as captured:
        console.print(chart)
    return captured.get()


def plain_lines(chart, width=80, **terminal):
    return Text.from_ansi(drawn(chart, width, **terminal).rstrip("\n")).plain.split("\n")


@pytest.mark.parametrize("seed", range(6))
def test_each_pixel_shows_the_first_thing_that_its_ray_meets(seed):
    random = np.random.default_rng(seed)
    heights = 0.5 + 0.4 * np.sin(random.uniform(2, 9) * X + seed) * np.cos(random.uniform(2, 9) * Y)
    camera = Camera(random.uniform(0, 360) if seed else 90, random.uniform(10, 60))
    depths = camera.see(heights, 60, 40).depth

    # The reference solves the projection for each pixel's ray, and walks along it in small steps.
    origin = np.array(camera.project(0, 0, 0))
    inverse = np.linalg.inv(np.array(camera.project(*np.eye(3))) - origin[:, None])
    steps = np.linspace(0, 1, 400)
    up, across, depth = np.meshgrid(1 - (np.arange(40) + 0.5) / 40, (np.arange(60) + 0.5) / 60, steps, indexing="ij")
    x, y, z = np.moveaxis((np.stack([across, up, depth], -1) - origin) @ inverse.T, -1, 0)
    inside = (np.abs(x - 0.5) <= 0.5) & (np.abs(y - 0.5) <= 0.5) & (z >= 0) & (z <= sampled(heights, x, y))
    expected = np.where(inside.any(-1), steps[inside.argmax(-1)], np.inf)
    assert inside.any(-1).mean() > 0.3
    assert np.isclose(depths, expected, atol=0.01).mean() > 0.99


def test_a_quote_behind_a_ridge_shows_only_from_its_own_side():
    ridge = 10 + 20 * np.exp(-(((Y - 0.5) / 0.1) ** 2))
    chart = solid(ridge, points=np.array([[100, 25, 10.0]]), tilt=15)
    marks = ["".join(plain_lines(replace(chart, turn=turn))[:-1]).count("\u2022") for turn in (0, 180)]
    assert marks == [0, 1]


@pytest.mark.parametrize(("width", "height"), [(20, 7), (39, 12), (80, 21), (160, 45)])
def test_a_solid_keeps_its_size_and_its_axes_names_from_every_side(width, height):
    for turn in range(0, 360, 45):
        for tilt in (5, 85):
            lines = plain_lines(solid(turn=turn, tilt=tilt, height=height), width)
            assert len(lines) == height
            assert max(map(len, lines)) <= width
            assert width < 39 or ("strike %" in lines[-2] and "days" in lines[-2])


@pytest.mark.parametrize("z", [np.full_like(X, 20), np.full_like(X, np.nan), np.where(X > 0.5, np.inf, SMILE)])
def test_a_flat_or_broken_surface_is_still_drawn(z):
    assert len(plain_lines(solid(z))) == 20


def test_a_solid_degrades_to_16_colours_to_ascii_and_to_no_colour():
    chart = solid(points=np.array([[100, 90, 16.0]]), points_label="quotes")
    basic = drawn(chart, colours="standard")
    assert UPPER in basic
    assert not re.search(r"[34]8;[25];", basic)
    assert drawn(chart, encoding="ascii").isascii()
    bare = drawn(chart, colours=None)
    assert bare.isascii()
    assert len(set(bare) & set(".-~=+*%#@")) >= 5


def test_light_is_even_on_a_facet_and_graded_on_a_curve():
    def lights(z):
        """The number of colours that each cover a twentieth of the top, which lies in one band of height."""
        areas = Counter()
        lines = Console(color_system="truecolor", no_color=False).render_lines(solid(z, z_range=(0, 100)))
        for text, style, _ in chain(*lines[:-1]):
            for colour, glyph in ((style.bgcolor, " "), (style.color, FULL)) if style else ():
                if colour and len(set(colour.triplet)) > 1:
                    areas[colour] += text.count(glyph)
        return sum(area > areas.total() / 20 for area in areas.values())

    assert lights(1 + 18 * X) == 1
    assert lights(1 + 36 * np.abs(X - 0.5)) == 2
    assert lights(1 + 72 * (X - 0.5) ** 2) >= 4


@pytest.mark.parametrize("colour", [AMBER, RUST, STEEL, TEAL])
def test_coloured_text_can_be_read_on_white_and_on_black(colour):
    """The contrast ratio is that of the W3C's guidelines."""
    parts = np.array(Color.parse(colour).get_truecolor()) / 255
    luminance = np.where(parts > 0.04045, ((parts + 0.055) / 1.055) ** 2.4, parts / 12.92) @ [0.2126, 0.7152, 0.0722]
    assert min(1.05 / (luminance + 0.05), (luminance + 0.05) / 0.05) > 4


def test_a_large_frame_is_small_to_send():
    assert len(drawn(solid(height=45), 160).encode()) < 22_000


def test_a_painting_reads_back_as_its_pixels():
    pixels = np.random.default_rng(0).integers(BARE, 3, (20, 15)).repeat(2, axis=1)
    painting = Painting(30, 10, Abilities("braille", 256), [Color.from_ansi(number) for number in range(3)])
    painting.paint(pixels)
    for row, segments in enumerate(painting.rows()):
        cells = []
        for text, style, _ in segments:
            ink, paper = (BARE if colour is None else colour.number for colour in (style.color, style.bgcolor))
            halves = {" ": [paper, paper], FULL: [ink, ink], UPPER: [ink, paper], LOWER: [paper, ink]}
            assert ink != BARE or not text.strip()
            cells += [halves[character] for character in text]
        assert cells == pixels[2 * row : 2 * row + 2].T.tolist()


@pytest.mark.parametrize("most", [2, 3, 5, 12])
def test_ticks_are_round_evenly_spaced_and_say_their_values(most):
    random = np.random.default_rng(most)
    for low, size in zip(random.normal(0, 100, 200), 10 ** random.uniform(-3, 5, 200), strict=True):
        ticks = Axis(low, low + size).ticks(most)
        assert 2 <= len(ticks) <= most
        assert [float(label.replace(",", "")) for label in ticks.values()] == pytest.approx(list(ticks))
        gaps = np.diff(list(ticks))
        assert gaps == pytest.approx(gaps[0])
        assert most < 5 or f"{gaps[0]:.3e}"[:4] in ("1.00", "2.00", "2.50", "5.00")


@pytest.mark.parametrize("rows", [4, 7, 12, 30])
def test_ticks_of_a_vertical_axis_lie_in_the_middles_of_rows(rows):
    random = np.random.default_rng(rows)
    for low, size in zip(random.normal(0, 100, 100), 10 ** random.uniform(-2, 4, 100), strict=True):
        axis = Axis(low, low + size).in_rows(rows)
        assert axis.low <= low < low + size <= axis.high
        assert axis.high - axis.low < (2.5 if rows < 7 else 1.6) * size
        assert axis.place(list(axis.ticks(rows))) * rows % 1 == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("first", "last", "labels"),
    [
        ("2003-03-01", "2023-12-29", "2005 2010 2015 2020"),
        ("2020-01-06", "2023-12-29", "2021 2022 2023"),
        ("2021-02-10", "2021-12-31", "2021-03 2021-05 2021-07 2021-09 2021-11"),
        ("2023-10-01", "2023-10-20", "2023-10-02 2023-10-09 2023-10-16"),
    ],
)
def test_dates_are_labelled_at_the_starts_of_years_months_or_weeks(first, last, labels):
    axis = Axis(*np.array([first, last], "datetime64[D]").astype(float), "date")
    assert " ".join(axis.ticks(6).values()) == labels


def test_years_and_epochs_are_whole_in_the_terminal_and_in_pictures():
    for x in ([2021, 2022], [2020, 2021, 2022, 2023], [1, 2, 3]):
        chart = LineChart("", "", "", [Series("", x, np.arange(len(x)))])
        pictured = [label.get_text() for label in figure_of([chart], "").axes[0].get_xticklabels()]
        assert plain_lines(chart)[-1].split() == pictured == list(map(str, x))


def test_a_line_falls_back_to_ascii_and_its_points_lie_beside_their_ticks():
    chart = LineChart("Title", "x", "unit", [Series("rising", [0, 5, 10], [0, 50, 100], "dots")], height=10)
    lines = plain_lines(chart, 40, encoding="ascii")
    assert (len(lines), "".join(lines).isascii()) == (10, True)
    marked = {line.partition("+")[0].strip(): line.index("*") for line in lines[1:] if "*" in line}
    assert list(marked) == ["100", "50", "0"]
    assert all(right > left for right, left in pairwise(marked.values()))


def test_the_vertical_axis_fits_only_what_the_window_shows():
    days = np.array([dt.date(2024, 1, day) for day in (1, 2, 3)], "datetime64[D]")
    chart = LineChart("", "", "", [Series("", days, [900, 10, 20])])
    whole, _ = chart.axes()
    assert replace(chart, x_axis=replace(whole, low=whole.low + 0.5)).axes()[1].high < 21


def test_a_saved_heat_map_marks_the_end_of_its_scale_that_cells_pass():
    limits = [(0, 40), (10, 40), (0, 30), (10, 30)]
    figure = figure_of([HeatMap("", "", np.array([[9, 31.5]]), "a", "bc", "", limits=ends) for ends in limits], "")
    marks = [image.colorbar.extend for axes in figure.axes for image in axes.images]
    assert marks == ["neither", "min", "max", "both"]
