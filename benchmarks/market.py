"""A whole market: one real close beside a practitioner's script, and a store that grows day by day."""

import datetime as dt
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import volcli
from benchmarks.measuring import REAL_DATA, VOLCLI, Usage, best_of, has_real_data, process, row, table, timer
from volcli.store.catalogue import DERIVED, folder_of

_CLOSE = REAL_DATA / "universes/us_market_2026-07-10.parquet"
_PEER = REAL_DATA.parent / "peers/market_peer.py"
_UNDERLYINGS, _DAYS, _APPENDS = 5000, 30, 300
_TERMS = {"rate": "4%", "exercise": "european"}
_FLAGS = [part for name, value in _TERMS.items() for part in (f"--{name}", value)]


def simulated_day(date: dt.date, underlyings: int, strikes: int = 20) -> pl.DataFrame:
    """European chains of five expiries. Underlying n is the same however many there are."""
    grid = np.meshgrid(range(underlyings), (14, 42, 70, 154, 336), np.linspace(-0.25, 0.25, strikes), (0, 1))
    number, days, k, is_call = (axis.ravel() for axis in grid)
    spot = (20.0 + number % 300) * (1 + 0.01 * np.sin(number + date.toordinal()))
    strike, right = ((20.0 + number % 300) * np.exp(k)).round(1), np.where(is_call, "call", "put")
    vol = 0.25 + 0.05 * (number % 9) - 0.2 * k + 0.3 * k**2
    price = volcli.option_price(volcli.Contracts(strike, days / 365, right, spot, rate=0.04), vol)
    columns = {"number": number, "days": days, "strike": strike, "right": right, "spot": spot}
    quotes = pl.DataFrame(
        {**columns, "bid": (0.99 * price - 0.01).clip(0).round(2), "ask": (1.01 * price + 0.01).round(2)}
    )
    return quotes.with_columns(
        date=date, expiry=date + pl.duration(days="days"), symbol=pl.format("S{}X", "number")
    ).drop("number", "days")


def _sessions(count: int) -> list[dt.date]:
    """Tuesdays to Thursdays of 2019 on, whose expiries fall on weekdays too."""
    days = (dt.date(2019, 1, 8) + dt.timedelta(day) for day in range(4 * count))
    return [day for day in days if 1 <= day.weekday() <= 3][:count]


def _best(*usages: Usage) -> Usage:
    return min(usages, key=lambda usage: usage.seconds)


def real_close() -> None:
    rounds = [
        (
            process(*VOLCLI, "data", "import", _CLOSE, "--rate", "3.8%", "--name", f"close-{number}"),
            process(*VOLCLI, "fit", "latest"),
            process(sys.executable, _PEER, _CLOSE, "2026-07-10", 0.038),
        )
        for number in range(2)
    ]
    imported, fitted, peer = (_best(*usages) for usages in zip(*rounds, strict=True))
    table("One close of the US market", "Job", "Seconds", "GiB", "Ratio")
    row("`data import`", imported.seconds, imported.gibibytes, "")
    row("`fit latest`", fitted.seconds, fitted.gibibytes, "")
    row("The script", peer.seconds, peer.gibibytes, peer.seconds / (imported.seconds + fitted.seconds))
    found = volcli.fit("latest")
    shares = found.table.select((pl.col("inside_spread", "inside_spread_all") >= 0.9).mean()).row(0)
    table("Underlyings with nine quotes in ten inside", "Fitted", "Quotes contradicted", "Without those", "With them")
    row(found.symbols, *(f"{share:.1%}" for share in (found.contradicted / found.quotes, *shares)))


def growing_market(folder: Path) -> None:
    imports, path, days = [], folder / "day.parquet", _sessions(_DAYS)
    for day in days:
        simulated_day(day, _UNDERLYINGS).write_parquet(path)
        imports.append(process(*VOLCLI, "data", "import", path, "--name", "all", *_FLAGS, "--calendar", "weekdays"))
    alone = pl.concat(simulated_day(day, 8).filter(symbol="S7X") for day in days)
    volcli.import_chains(alone, volcli.ImportOptions(name="alone", calendar="weekdays", **_TERMS))
    table(f"{_DAYS} simulated days of {_UNDERLYINGS:,} underlyings", "Job", "Seconds", "Beside", "Its seconds", "GiB")
    peak = max(usage.gibibytes for usage in imports)
    row("Adding the last day", _best(*imports[-2:]).seconds, "The first", imports[0].seconds, peak)
    for command in ("fit latest", "screen latest", "data info", f"data export -o {folder / 'out.parquet'}"):
        rounds = [
            [process(*VOLCLI, *command.split(), "--data", name, "--symbol", "S7X") for name in ("all", "alone")]
            for _ in range(4)
        ]
        among, own = (_best(*usages) for usages in zip(*rounds, strict=True))
        row(f"`{command.split(' -')[0]}` of one", among.seconds, "A store of its own", own.seconds, among.gibibytes)
    rounds = [[_first_screen(name, days[-2]) for name in ("all", "alone")] for _ in range(4)]
    among, own = (_best(*usages) for usages in zip(*rounds, strict=True))
    row("A day's first `screen` of one", among.seconds, "A store of its own", own.seconds, among.gibibytes)


def _first_screen(name: str, day_before: dt.date) -> Usage:
    """The screen of the last day, in a store that has the findings and the gaps of the earlier days' screens alone."""
    for pattern in ("findings-*", f"gaps-{day_before}-*"):
        for path in (folder_of(name) / DERIVED).glob(f"screen-*/{pattern}"):
            path.unlink()
    return process(*VOLCLI, "screen", "latest", "--data", name, "--symbol", "S7X")


def daily_appends() -> None:
    days = [simulated_day(day, 1, strikes=200) for day in _sessions(_APPENDS)]
    for name, frames in (("daily", days), ("bulk", [pl.concat(days)])):
        for frame in frames:
            volcli.import_chains(frame, volcli.ImportOptions(name=name, calendar="weekdays", **_TERMS))
    daily, bulk = best_of(timer(lambda: volcli.quotes("daily")), timer(lambda: volcli.quotes("bulk")), rounds=9)
    table("Reading every quote", f"After {_APPENDS} daily imports, ms", "After one import, ms", "Ratio")
    row(1000 * daily, 1000 * bulk, daily / bulk)


def main() -> None:
    if has_real_data() and _PEER.exists():
        real_close()
    with tempfile.TemporaryDirectory(dir=os.environ["VOLCLI_HOME"]) as folder:
        growing_market(Path(folder))
    daily_appends()
