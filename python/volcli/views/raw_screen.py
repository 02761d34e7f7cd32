"""The classic screen."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.screen import RawScreen
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, bid_and_ask, facts, heading, line, notes, page
from volcli.views.screen import GAP_COLUMN, SIDE

_COLUMNS = [
    SIDE,
    Column("root", spare=1),
    Column("expiry"),
    Column("strike", form=".6g"),
    Column("right"),
    *bid_and_ask("", 1),
    Column("iv", "market", "vol"),
    Column("model_iv", "model", "vol"),
    GAP_COLUMN,
    Column("delta", form="+.3f", spare=2),
]
CAVEAT = (
    "A raw gap is mostly the model's own error, and ignores the spread. `volcli screen` without --raw takes both out."
)


def gap_rows(picks: pl.DataFrame) -> Rows:
    """A table of quotes with their gaps to the model."""
    return Rows(picks, _COLUMNS)


def raw_view(result: RawScreen) -> RenderableType:
    """The largest gaps, under the model and the mean gap."""
    about = {
        "model": f"{result.run}, trained until {result.trained_until}",
        "surface": (
            f"{abs(result.mean_gap):.2f} points {'above' if result.mean_gap > 0 else 'below'} the "
            f"model over {counted(result.quotes, 'quote')}"
        ),
    }
    return page(
        Group(
            heading(f"Raw screen of {result.date}", f"on {result.dataset}", simulated=result.simulated),
            facts(about),
            notes(result.notes),
        ),
        gap_rows(result.picks) if len(result.picks) else line("No quote passes the filters."),
        line(CAVEAT, "dim"),
    )
