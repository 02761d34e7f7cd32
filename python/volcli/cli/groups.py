"""Sets of options that several commands share, each of which reaches its command as one object."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from volcli.cli.expansion import Group, lazily
from volcli.cli.options import (
    CHARTS,
    FILES,
    FILTERS,
    MODEL,
    OUTPUT,
    Data,
    DateOrder,
    ModelName,
    Seed,
    Symbol,
    Threads,
    listed,
    option,
)
from volcli.cli.output import Output
from volcli.core.checks import one_of
from volcli.core.errors import UsageError

if TYPE_CHECKING:
    from volcli.analysis.screen.request import PickFilters
    from volcli.ingest.cleaning.options import ImportOptions
    from volcli.market.filters import FilterOptions
    from volcli.models.protocol import ModelOptions
    from volcli.views.smiles import SmileWindow

_OUTPUT = Group(
    Output,
    {
        "table": Annotated[
            Path, option("--output", "Write the whole table to a .csv or .parquet file.", "FILE", OUTPUT, "-o")
        ],
        "plot": Annotated[Path, option("--plot", "Save the charts to a .png or .svg file.", "FILE", OUTPUT)],
        "as_json": Annotated[bool, option("--json", "Print the result as one JSON object.", None, OUTPUT)],
    },
)
ChartOutput = Annotated[Output, _OUTPUT]
TableOutput = Annotated[Output, _OUTPUT.without("plot")]
PlainOutput = Annotated[Output, _OUTPUT.only("as_json")]


def _measures(maps: str = "rmse,bias") -> list[str]:
    from volcli.training.vol_errors import REGION_MEASURES

    return [one_of("maps", name, REGION_MEASURES) for name in listed(maps)]


_MAPS = Annotated[
    str,
    option("--maps", "The heat maps to draw, from rmse, bias, quotes and share (default rmse,bias).", "LIST", OUTPUT),
]
Measures = Annotated[list[str], Group(_measures, {"maps": _MAPS})]

TRAINING = Group(
    lazily("volcli.models.mlp.recipe:TrainSpec"),
    {
        "arch": Annotated[str, option("--arch", "The widths of the hidden layers (default 16x16x16).", "SHAPE", MODEL)],
        "act": Annotated[str, option("--act", "The activation: relu, tanh (default) or softplus.", "NAME", MODEL)],
        "recipe": Annotated[
            str,
            option(
                "--recipe", "anchored (default) corrects a forecast; classic is the published network.", "NAME", MODEL
            ),
        ],
        "features": Annotated[
            str,
            option(
                "--features",
                "What it reads: history (default) or state, and for the classic recipe base, smile, geometry or state "
                "(default). Add series of your own by name, as history,macro.",
                "NAMES",
                MODEL,
            ),
        ],
        "split": Annotated[
            str,
            option(
                "--split",
                "What to validate on: later days (time, the default), random days (days) or random quotes (random).",
                "NAME",
                MODEL,
            ),
        ],
        "since": Annotated[str, option("--since", "The first day that it may read.", "DATE", MODEL)],
        "until": Annotated[str, option("--until", "The last day that it may read.", "DATE", MODEL)],
        "epochs": Annotated[
            int, option("--epochs", "Passes over the training quotes (default: by recipe).", "N", MODEL)
        ],
        "batch": Annotated[int, option("--batch", "Quotes in each step (default: by recipe).", "N", MODEL)],
        "lr": Annotated[float, option("--lr", "The learning rate (default: by recipe).", "RATE", MODEL)],
        "optimiser": Annotated[
            str, option("--optimiser", "The optimiser: soap or adam (default: by recipe).", "NAME", MODEL)
        ],
        "members": Annotated[
            int, option("--members", "The number of networks to average (default 4; classic 1).", "N", MODEL)
        ],
        "tail_weight": Annotated[
            float,
            option(
                "--tail-weight",
                "Give thinly quoted regions more weight, from 0 (default) to 1. Try 0.5.",
                "POWER",
                MODEL,
            ),
        ],
        "anchor": Annotated[
            str,
            option("--anchor", "Where the day's level of vol comes from: vix, chain or auto (default).", "NAME", MODEL),
        ],
        "seed": Seed,
    },
)

MODEL_OPTIONS = Group(
    lazily("volcli.models.protocol:ModelOptions"),
    {
        "arch": Annotated[str, option("--arch", "The layers of nowcast, snapshot or mlp, as 16x16.", "SHAPE", MODEL)],
        "act": Annotated[
            str, option("--act", "The activation of those layers: relu, tanh or softplus.", "NAME", MODEL)
        ],
        "factors": Annotated[
            int, option("--factors", "The number of factors of nowcast (default 15) or pca (default 9).", "N", MODEL)
        ],
        "classic": Annotated[
            bool, option("--classic", "Use nowcast just as it was published, with layers of 20x20.", None, MODEL)
        ],
        "seed": Seed,
    },
)
ForModels = Annotated["ModelOptions", MODEL_OPTIONS]


def _learning(
    model: str | None = None, since: str | None = None, until: str | None = None, **given: object
) -> dict[str, Any]:
    """The keywords of the API's functions that train runs."""
    return {"model": model, "options": MODEL_OPTIONS.build(**given), "since": since, "until": until}


_LEARNER = Annotated[str, option("--model", "The model: mlp (default), nowcast or pca.", "NAME", MODEL)]
LEARNING = Group(_learning, {"model": _LEARNER, **TRAINING.options, **MODEL_OPTIONS.only("factors", "classic").options})

_DAYS = {
    "min_days": Annotated[int, option("--min-days", "Leave out expiries that are fewer days away.", "N", FILTERS)],
    "max_days": Annotated[int, option("--max-days", "Leave out expiries that are more days away.", "N", FILTERS)],
}
_PICKS = Group(
    lazily("volcli.analysis.screen.request:PickFilters"),
    {
        **_DAYS,
        "min_delta": Annotated[
            float, option("--min-delta", "The least delta, as 0.1 for a call or a put.", "DELTA", FILTERS)
        ],
        "max_delta": Annotated[
            float, option("--max-delta", "The greatest delta, as 0.4 for a call or a put.", "DELTA", FILTERS)
        ],
        "min_volume": Annotated[int, option("--min-volume", "The fewest contracts traded that day.", "N", FILTERS)],
        "min_open_interest": Annotated[int, option("--min-open-interest", "The least open interest.", "N", FILTERS)],
        "max_spread": Annotated[
            float, option("--max-spread", "The widest spread, as a share of the mid, as 0.1.", "RATIO", FILTERS)
        ],
        "min_edge": Annotated[float, option("--min-edge", "The least edge, in vol points.", "POINTS", FILTERS)],
        "side": Annotated[str, option("--side", "Only one side: buy or sell.", "SIDE", FILTERS)],
        "root": Annotated[str, option("--root", "Only this root, such as SPXW.", "ROOT", FILTERS)],
        "symbols": Annotated[str, option("--symbols", "Only these underlyings, as AAPL,MSFT.", "LIST", FILTERS)],
        "events": Annotated[
            str, option("--events", "Only options `with` earnings before expiry, or `without`.", "WHICH", FILTERS)
        ],
    },
)
ForPicks = Annotated["PickFilters", _PICKS]


def import_options(mapping: list[str] | None = None, **given: Any) -> "ImportOptions":  # noqa: ANN401
    """The import's options. `mapping` is from `--map a=A --map b=B`, or `--map a=A,b=B`."""
    from volcli.ingest.cleaning.options import ImportOptions

    items = [
        item.partition("=") for pair in mapping or () for item in (pair.split(",") if pair.count("=") > 1 else [pair])
    ]
    if wrong := [field for field, _, column in items if not column]:
        raise UsageError(f"--map cannot be {wrong[0]!r}.", "Write it as FIELD=COLUMN, such as strike=K.")
    return ImportOptions(mapping={field.strip().lower(): column.strip() for field, _, column in items}, **given)


FILTERING = Group(
    lazily("volcli.market.filters:FilterOptions"),
    {
        "filters": Annotated[
            str, option("--filters", "A set of filters: default, or classic as published.", "NAME", FILTERS)
        ],
        "min_days": Annotated[
            int, option("--min-days", "The fewest days to expiry (7 in a new data set).", "N", FILTERS)
        ],
        "max_days": Annotated[
            int, option("--max-days", "The most days to expiry (365 in a new data set).", "N", FILTERS)
        ],
        "max_spread": Annotated[
            float,
            option(
                "--max-spread", "The widest spread, as a share of the mid (0.5 in a new data set).", "RATIO", FILTERS
            ),
        ],
        "min_iv": Annotated[float, option("--min-iv", "The lowest vol (0.03 in a new data set).", "VOL", FILTERS)],
        "max_iv": Annotated[float, option("--max-iv", "The highest vol (2 in a new data set).", "VOL", FILTERS)],
    },
)
Filtering = Annotated["FilterOptions", FILTERING]


def _fitting(**given: Any) -> dict[str, Any]:  # noqa: ANN401
    """The keywords that the API's functions on one day's surface share."""
    of_the_model = {name: given.pop(name) for name in MODEL_OPTIONS.options if name in given}
    return given | {"options": MODEL_OPTIONS.build(**of_the_model)}


_SURFACE = {"data": Data, "symbol": Symbol, "threads": Threads, "model": ModelName, **MODEL_OPTIONS.options, **_DAYS}
Fitting = Annotated[dict[str, Any], Group(_fitting, _SURFACE)]

_WINDOW = {
    "by": Annotated[str, option("--by", "Draw smiles by strike (default) or by delta.", "AXIS", CHARTS)],
    "zoom": Annotated[
        float,
        option(
            "--zoom", "1 (default) shows the 3-delta put to the 3-delta call; 2 half of it, 0.5 twice.", "X", CHARTS
        ),
    ],
}
Window = Annotated["SmileWindow", Group(lazily("volcli.views.smiles:SmileWindow"), _WINDOW)]

IMPORTING = Group(
    import_options,
    {
        "name": Annotated[str, option("--name", "The data set to make or add to (default: the symbol).", "NAME")],
        "replace": Annotated[bool, option("--replace", "Overwrite days that are already stored.")],
        "symbol": Annotated[str, option("--symbol", "The underlying's symbol.", "SYMBOL", FILES)],
        "date": Annotated[
            str, option("--date", "The day of the quotes, with or without the venue's time.", "DATE", FILES)
        ],
        "expiry": Annotated[str, option("--expiry", "The expiry, for a file that has only one.", "DATE", FILES)],
        "venue": Annotated[
            str, option("--venue", "Where the options trade (default: from the files).", "NAME|FILE", FILES)
        ],
        "snapshots": Annotated[
            str, option("--snapshots", "Keep each day's close (default), or all of its snapshots.", "WHICH")
        ],
        "spot": Annotated[str, option("--spot", "The underlying's price, or a file of closes.", "NUMBER|FILE", FILES)],
        "mapping": Annotated[
            list[str],
            option("--map", "Say which column holds a field, as strike=K. May be repeated.", "FIELD=COLUMN", FILES),
        ],
        "date_order": DateOrder,
        "iv_units": Annotated[
            str, option("--iv-units", "The units of the files' vols: decimal or percent.", "UNITS", FILES)
        ],
        "calendar": Annotated[
            str,
            option("--calendar", "The trading days: nyse, weekdays or everyday (default: the venue's).", "NAME", FILES),
        ],
        "iv": Annotated[
            str, option("--iv", "The vols to use: recomputed (default where there are prices) or vendor.", "SOURCE")
        ],
        "exercise": Annotated[
            str, option("--exercise", "american or european (default: as is usual on the venue).", "STYLE", FILES)
        ],
        "dividends": Annotated[
            Path,
            option("--dividends", "A file of ex-dates and amounts (default: implied by the quotes).", "FILE", FILES),
        ],
        "rate": Annotated[str, option("--rate", "A flat rate, as 5.2% (default: the Treasury curve).", "RATE", FILES)],
        **FILTERING.options,
    },
)
