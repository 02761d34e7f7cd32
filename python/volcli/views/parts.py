"""The pieces that every view is made of. All text goes in as text, never as markup."""

import datetime as dt
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from volcli.charts.palette import AMBER, ORANGE, RUST, TEAL
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.text import clean, for_the_terminal

SIMULATED = Text(" simulated ", f"bold #000000 on {ORANGE}")
_LONGEST_NAME = 24
"""The length beyond which a word in a column of text, such as a path, may be folded. No contract's is as long."""


def heading(title: str, about: str = "", *, simulated: bool = False) -> Text:
    """A title in bold, the mark of simulated quotes, and a dim word about it."""
    parts = [Text(clean(title), "bold")]
    if simulated:
        parts.append(SIMULATED)
    if about:
        parts.append(Text(clean(about), "dim"))
    return Text("  ").join(parts)


def line(words: str, style: str = "") -> Text:
    """Words that are safe to print."""
    return Text(clean(words), style)


def notes(lines: Iterable[str], style: str = AMBER) -> Group:
    """Notes, with the API's names spelt as flags and commands."""
    return Group(*(Text(for_the_terminal(words), style) for words in lines))


def moment(symbol: str | None, date: dt.date, instant: dt.datetime | None) -> str:
    """A snapshot's name, such as `SPX on 2016-04-29 10:30`. Only without an instant is it named by its trading day."""
    when = f"{instant:%Y-%m-%d %H:%M}" if instant else str(date)
    return f"{symbol} on {when}" if symbol else when


def time_left(tau: float, digits: int = 0) -> str:
    """The time to an expiry, in days, or in hours on its last day."""
    days = DAYS_PER_YEAR * tau
    number, unit = (f"{days:.{digits}f}", "day") if days >= 1 else (f"{24 * days:.1f}", "hour")
    return f"{number} {unit}" if number == "1" else f"{number} {unit}s"


def facts(pairs: Mapping[str, str]) -> Table:
    """Dim names, each beside its words."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, words in pairs.items():
        grid.add_row(line(name), line(words))
    return grid


def cell(value: object, form: str = "") -> str:
    """A value as text. `form` is a format specification, which may end in `vol` or in `brief`.

    `vol` gives a decimal vol in points. `brief` gives cents, but fewer of them from 100 up.
    """
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "-"
    if isinstance(value, float | int) and not isinstance(value, bool):
        if form.endswith("brief"):
            form = form.replace("brief", _brief_form(abs(value)))
        elif form.endswith("vol"):
            value, form = POINTS * value, form.replace("vol", ".2f")
        text = format(value, form or ("," if isinstance(value, int) else ".2f"))
        return re.sub(r"^-(?=[0.]+%?$)", "+" if form.startswith("+") else "", text)
    return format(value, form) if isinstance(value, dt.date) else clean(str(value))


def _brief_form(size: float) -> str:
    if size >= 1000:
        return ".0f"
    return ".1f" if size >= 100 else ".2f"


def even_form(values: pl.Series, figures: int = 3) -> str:
    """The signed format that gives the largest of the values so many figures, and lines up all their points."""
    largest = np.nanmax(np.abs(values.cast(pl.Float64).to_numpy()), initial=0)
    digits = figures - 1 - math.floor(math.log10(largest)) if 0 < largest < math.inf else figures - 1
    return f"+,.{min(max(digits, 0), 8)}f"


def price_decimals(underlying: float) -> int:
    """The decimals of options' prices on an underlying of this price: cents, or pips for a currency."""
    return 2 if underlying >= 5 else 4


def price_form(underlying: float) -> str:
    """The `cell` form of those prices. On a coin or a large index, the dear ones have no room for their cents."""
    return "brief" if underlying >= 20_000 else f".{price_decimals(underlying)}f"


def by_sign(figure: str) -> str:
    """The colour of a gain or a loss. Zero has none."""
    if not figure.strip("+-0.%"):
        return ""
    return RUST if figure.startswith("-") else TEAL


@dataclass(frozen=True)
class Column:
    """How a column of a frame is shown."""

    name: str
    title: str | None = None
    form: str = ""
    spare: int = 0
    """Its rank among the columns to leave out of a narrow terminal, the highest first. 0 always stays."""
    partner: str | None = None
    """The name of a column that is left out with it, as an ask would mislead without its bid."""
    tint: Callable[[str], str] | None = None
    """What gives a cell's style, from its text."""
    wraps: bool = True
    """Whether its words may go on a second line in a narrow terminal."""

    @property
    def label(self) -> str:
        """The heading."""
        return self.name.replace("_", " ") if self.title is None else self.title

    def is_figure(self, frame: pl.DataFrame) -> bool:
        """Whether it is set to the right: it holds numbers, or has a `form` that is not for dates."""
        kind = frame.schema[self.name]
        return kind.is_numeric() or (bool(self.form) and not kind.is_temporal())


def bid_and_ask(form: str, spare: int) -> tuple[Column, Column]:
    """The two sides of a market, which a narrow terminal has both or neither of."""
    return Column("bid", None, form, spare, "ask"), Column("ask", None, form, spare, "bid")


def fitting(frame: pl.DataFrame, columns: Sequence[Column], width: int, gap: int) -> dict[Column, list[str]]:
    """The cells of the columns that there is room for. A spare column with nothing in it is left out too."""
    cells = {
        column: [cell(value, column.form) for value in frame[column.name]]
        for column in columns
        if not column.spare or frame[column.name].count()
    }
    while _width_of([max(map(len, [column.label, *texts])) for column, texts in cells.items()], gap) > width:
        if not (column := max(cells, key=lambda column: column.spare)).spare:
            break
        cells = {other: texts for other, texts in cells.items() if other != column and other.name != column.partner}
    return cells


@dataclass(frozen=True)
class Rows:
    """A table that never folds or cuts a number.

    Where it is too wide, it drops its spare columns, wraps its words and closes up. Failing that, the columns on the
    right go on below, beside the first one again.
    """

    frame: pl.DataFrame
    columns: Sequence[Column]
    styles: Sequence[str] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        cells = fitting(self.frame, self.columns, options.max_width, 2)
        least = {column: self._least_width(column, texts) for column, texts in cells.items()}
        for band in _bands(least, options.max_width):
            gap = 2 if _width_of([least[column] for column in band], 2) <= options.max_width else 1
            widths = {column: max(map(len, [column.label, *cells[column]])) for column in band}
            for _ in range(_width_of(list(widths.values()), gap) - options.max_width):
                if loose := [column for column in band if widths[column] > least[column]]:
                    widths[max(loose, key=widths.__getitem__)] -= 1
            yield self._table(cells, widths, gap)

    def _least_width(self, column: Column, texts: list[str]) -> int:
        """The width that holds each figure of a column, or else each word."""
        is_whole = column.is_figure(self.frame) or not column.wraps
        words = (column.label if is_whole else " ".join([column.label, *texts])).split()
        longest = min(max(map(len, words), default=1), _LONGEST_NAME)
        return max([longest, *map(len, texts)]) if is_whole else longest

    def _table(self, cells: dict[Column, list[str]], widths: dict[Column, int], gap: int) -> Table:
        def wrapped(text: str, column: Column) -> str:
            return textwrap.fill(text, widths[column], break_on_hyphens=False) if len(text) > widths[column] else text

        table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1, 0, gap - 1))
        for column in widths:
            justify: JustifyMethod = "right" if column.is_figure(self.frame) else "left"
            table.add_column(Text(wrapped(clean(column.label), column)), justify=justify, overflow="fold")
        for position, row in enumerate(zip(*(cells[column] for column in widths), strict=True)):
            texts = (
                Text(wrapped(text, column), column.tint(text) if column.tint else "")
                for column, text in zip(widths, row, strict=True)
            )
            table.add_row(*texts, style=self.styles[position] if self.styles else None)
        return table


def _width_of(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _bands(least: dict[Column, int], width: int) -> list[list[Column]]:
    """Columns of some least widths, in runs that each fit. The first names the rows, and so leads every run."""
    bands: list[list[Column]] = []
    for column in least:
        if bands and _width_of([least[other] for other in (*bands[-1], column)], 1) <= width:
            bands[-1].append(column)
        elif bands and least[bands[0][0]] + least[column] < width:
            bands.append([bands[0][0], column])
        else:
            bands.append([column])
    return bands


@dataclass(frozen=True)
class Beside:
    """Items side by side where each gets `least_width`, and else one below the other."""

    items: Sequence[RenderableType]
    least_width: int = 52

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        across = max(1, min(len(self.items), (options.max_width + 2) // (self.least_width + 2)))
        # Five items stand as three and two, and not as four and one.
        across = math.ceil(len(self.items) / math.ceil(len(self.items) / across)) if self.items else 1
        grid = Table.grid(padding=(1, 2), expand=across > 1)
        for _ in range(across):
            grid.add_column(ratio=1)
        for start in range(0, len(self.items), across):
            grid.add_row(*self.items[start : start + across])
        yield grid


def page(*blocks: RenderableType | None) -> Group:
    """Blocks with an empty line between them."""
    shown = [
        block for block in blocks if block is not None and not (isinstance(block, Group) and not block.renderables)
    ]
    return Group(*[item for block in shown for item in (block, Text())][:-1])
