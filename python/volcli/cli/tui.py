"""`volcli tui`."""

import gc
import os
import sys
from typing import Annotated

import typer

from volcli.cli.options import Data, Symbol, option
from volcli.cli.terminal import require_terminal


def command(
    data: Data = None,
    symbol: Symbol = None,
    book: Annotated[str | None, option("--book", "Positions to keep marked, as for `risk`.", "FILE")] = None,
) -> None:
    """Open the live dashboard.

    \b
    volcli tui
    volcli tui --book positions.csv

    Keys 1 to 9 switch views, ? is help, and q quits.
    """
    from volcli.api.data import require_dataset

    require_terminal()
    require_dataset(data, symbol)
    raise typer.Exit(open_dashboard(data, symbol, book=book))


def open_dashboard(
    data: str | None, symbol: str | None, view: str | None = None, job: str | None = None, book: str | None = None
) -> int:
    """Runs the dashboard, and returns its exit code."""
    # Textual reads this on import, and holds a repaint back for up to two frames. The dashboard paces itself.
    os.environ.setdefault("TEXTUAL_FPS", "500")
    from volcli.tui.app import Dashboard

    # Views draw in threads, and a key must not wait its turn behind them.
    sys.setswitchinterval(0.0005)
    dashboard = Dashboard(data, view, job, symbol, book)
    gc.freeze()  # A full collection over all that was imported would stall a key.
    dashboard.run()
    return dashboard.return_code or 0
