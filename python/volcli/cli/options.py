"""Options that several commands share. Nothing heavy is imported here, so that `--help` stays instant."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(name: str, help: str, metavar: str | None = None, panel: str | None = None, *aliases: str) -> Any:  # noqa: ANN401
    return typer.Option(name, *aliases, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


_OUTPUT = "Output"
Json = Annotated[bool, option("--json", "Print one JSON object.", None, _OUTPUT)]
Table = Annotated[Path | None, option("--output", "Write the table as .csv or .parquet.", "FILE", _OUTPUT, "-o")]
Plot = Annotated[Path | None, option("--plot", "Save the charts as .png or .svg.", "FILE", _OUTPUT)]

Data = Annotated[str | None, option("--data", "Data set (default: the last imported, else the demo).", "NAME")]
Threads = Annotated[int | None, option("--threads", "Use at most this many cores.", "N")]
Detach = Annotated[bool, option("--detach", "Run in the background, where it outlives this terminal.")]
Tui = Annotated[bool, option("--tui", "Detach, and watch it in the dashboard.")]
Seed = Annotated[int, option("--seed", "Random seed (default 0).", "N")]
First = Annotated[str | None, option("--from", "First day.", "DATE")]
Last = Annotated[str | None, option("--to", "Last day.", "DATE")]
Day = Annotated[str, typer.Argument(help="A day, as 2021-06-30, or `latest`.", metavar="DATE", show_default=False)]
RunName = Annotated[
    str, typer.Argument(help="A run's name, its start or end, or `latest`.", metavar="RUN", show_default=False)
]
Maps = Annotated[str, option("--maps", "Heat maps: rmse, bias, quotes, share (default rmse,bias).", "LIST", _OUTPUT)]

_MODEL = "Model"
Arch = Annotated[str, option("--arch", "Hidden layers' widths (default 16x16x16).", "SHAPE", _MODEL)]
Act = Annotated[str, option("--act", "relu, tanh (default) or softplus.", "NAME", _MODEL)]
Recipe = Annotated[str | None, option("--recipe", "anchored (default) or classic.", "NAME", _MODEL)]
Features = Annotated[
    str | None,
    option("--features", "history (default) or state; classic: base, smile, geometry or state.", "NAME", _MODEL),
]
Anchor = Annotated[
    str, option("--anchor", "Take the day's state from vix or from the chain (default auto).", "NAME", _MODEL)
]
Since = Annotated[str | None, option("--since", "First day that it may read.", "DATE", _MODEL)]
Until = Annotated[str | None, option("--until", "Last day that it may read.", "DATE", _MODEL)]
Epochs = Annotated[int | None, option("--epochs", "Passes over the training quotes.", "N", _MODEL)]
Batch = Annotated[int | None, option("--batch", "Quotes in a step.", "N", _MODEL)]
Rate = Annotated[float | None, option("--lr", "Learning rate.", "RATE", _MODEL)]
Members = Annotated[int | None, option("--members", "Networks to average (default 4; classic 1).", "N", _MODEL)]
TailWeight = Annotated[
    float, option("--tail-weight", "Weigh sparse regions up: 0 (default) to 1, try 0.5.", "POWER", _MODEL)
]

ModelName = Annotated[
    str,
    option(
        "--model",
        "mixture (default), svi, heston, heston-slices, nowcast, snapshot, pca, linear or mlp.",
        "NAME",
        _MODEL,
    ),
]
ModelArch = Annotated[str | None, option("--arch", "Layers of nowcast, snapshot or mlp.", "SHAPE", _MODEL)]
ModelAct = Annotated[str | None, option("--act", "Their activation.", "NAME", _MODEL)]
Factors = Annotated[int | None, option("--factors", "Of nowcast (default 15) or pca (default 9).", "N", _MODEL)]
Classic = Annotated[bool, option("--classic", "nowcast as in the study: 20x20, nothing added.", None, _MODEL)]

_PICKS = "Filters"
MinDays = Annotated[int | None, option("--min-days", "Days to expiry, at least.", "N", _PICKS)]
MaxDays = Annotated[int | None, option("--max-days", "Days to expiry, at most.", "N", _PICKS)]
MinDelta = Annotated[float | None, option("--min-delta", "Absolute delta, at least, as 0.1.", "DELTA", _PICKS)]
MaxDelta = Annotated[float | None, option("--max-delta", "Absolute delta, at most.", "DELTA", _PICKS)]
MinVolume = Annotated[int | None, option("--min-volume", "Contracts traded, at least.", "N", _PICKS)]
MinOpenInterest = Annotated[int | None, option("--min-open-interest", "Open interest, at least.", "N", _PICKS)]
MaxSpread = Annotated[float | None, option("--max-spread", "Spread over the mid, at most.", "RATIO", _PICKS)]
MinEdge = Annotated[float | None, option("--min-edge", "Edge in vol points, at least.", "POINTS", _PICKS)]
Side = Annotated[str | None, option("--side", "Only buy or only sell.", "SIDE", _PICKS)]

_FILES = "What the files lack"
Symbol = Annotated[str | None, option("--symbol", "The underlying.", "SYMBOL", _FILES)]
QuoteDate = Annotated[
    str | None, option("--date", "The day of the quotes, with or without a New York time.", "DATE", _FILES)
]
Spot = Annotated[str | None, option("--spot", "The underlying's price, or a file of closes.", "NUMBER|FILE", _FILES)]
Columns = Annotated[
    list[str] | None, option("--map", "Name a column, as strike=K. May be repeated.", "FIELD=COLUMN", _FILES)
]
Exercise = Annotated[str | None, option("--exercise", "american or european.", "STYLE", _FILES)]
Dividends = Annotated[Path | None, option("--dividends", "Ex-dates and amounts (default: implied).", "FILE", _FILES)]
Interest = Annotated[
    str | None, option("--rate", "A flat rate, as 5.2% (default: the Treasury curve).", "RATE", _FILES)
]
DateOrder = Annotated[str | None, option("--date-order", "For dates like 01/02/2024: mdy or dmy.", "ORDER", _FILES)]


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def chosen_maps(text: str) -> list[str]:
    from volcli.analysis.metrics import REGION_MEASURES
    from volcli.domain.checks import one_of

    return [one_of("--maps", name, REGION_MEASURES) for name in listed(text)]


def column_map(pairs: list[str] | None) -> dict[str, str]:
    """From `--map a=A --map b=B`, or `--map a=A,b=B`."""
    from volcli.domain.errors import UsageError

    items = [
        item.partition("=") for pair in pairs or () for item in (pair.split(",") if pair.count("=") > 1 else [pair])
    ]
    if wrong := [field for field, _, column in items if not column]:
        raise UsageError(f"--map cannot be {wrong[0]!r}.", "Write it as FIELD=COLUMN, such as strike=K.")
    return {field.strip().lower(): column.strip() for field, _, column in items}
