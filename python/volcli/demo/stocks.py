"""The simulated market's stocks: a year of chains, with earnings, dividends, a borrow fee and a delisting."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from volcli.core.atomic import replacing
from volcli.core.units import SESSIONS_PER_YEAR, Floats
from volcli.demo.chains import listed_expiries, quoted_sides, smile_vols
from volcli.demo.market import LAST_DAY, atm_vol, rate, simulate_market
from volcli.ingest.underlying import YEARS, schedule
from volcli.market.pricing import American, Options, escrowed_forward
from volcli.market.quotes import SEED_KEY

_NEW_YEAR, _DELISTED = dt.date(LAST_DAY.year, 1, 1), dt.date(LAST_DAY.year, 12, 8)
_FIRST_DAY = _NEW_YEAR - dt.timedelta(days=31)
"""The first day, which is a month early so that the last month has the year behind it that a rank needs."""
_STRIKES = 17
_QUARTER = np.timedelta64(91, "D")


@dataclass(frozen=True)
class _Stock:
    """What sets one simulated stock apart."""

    spot: float
    beta: float
    own_vol: float
    """The vol that the index does not explain."""
    earnings_move: float
    """The standard deviation of the log return on a day of earnings."""
    dividend: float = 0.0
    borrow: float = 0.0
    last_day: dt.date = LAST_DAY


_STOCKS = {
    "SIM.A": _Stock(180, 1.2, 0.18, 0.040, dividend=0.24),
    "SIM.B": _Stock(320, 1.1, 0.16, 0.035, dividend=0.70),
    "SIM.C": _Stock(240, 1.9, 0.42, 0.080),
    "SIM.D": _Stock(62, 0.6, 0.11, 0.020, dividend=0.46),
    "SIM.E": _Stock(105, 1.4, 0.27, 0.065),
    "SIM.F": _Stock(145, 1.0, 0.15, 0.030, dividend=1.05),
    "SIM.G": _Stock(38, 1.6, 0.55, 0.110, borrow=0.18),
    "SIM.H": _Stock(84, 1.3, 0.30, 0.055, last_day=_DELISTED),
}


def earnings_dates() -> pl.DataFrame:
    """Each stock's `symbol`, and the `date` of its reports, which come after the close and are known ahead."""
    firsts = np.datetime64(_NEW_YEAR) + 23 + 7 * (np.arange(len(_STOCKS)) // 3) + np.arange(len(_STOCKS)) % 3
    dates = firsts[:, None] + _QUARTER * np.arange(7)
    table = pl.DataFrame({"symbol": np.repeat(list(_STOCKS), dates.shape[1]), "date": dates.ravel()})
    return table.with_columns(when=pl.lit("after close"), name=pl.lit("earnings"), scheduled=True)


def dividends_paid() -> pl.DataFrame:
    """The `symbol`, the ex-`date` and the `amount` of each dividend, a fortnight after each report."""
    amounts = pl.col("symbol").replace_strict({symbol: stock.dividend for symbol, stock in _STOCKS.items()})
    table = earnings_dates().select("symbol", pl.col("date") + dt.timedelta(days=14), amount=amounts)
    return table.filter(pl.col("amount") > 0)


def write_stocks(folder: Path, seed: int, threads: int) -> list[Path]:
    """Writes a parquet file for each stock, with a row for each quote, and returns their paths."""
    days = simulate_market(seed).days.with_columns(index_return=pl.col("spot").log().diff())
    days = days.filter(pl.col("date") >= _FIRST_DAY)
    paths = [folder / f"simulated_{symbol}.parquet" for symbol in _STOCKS]
    for number, (symbol, path) in enumerate(zip(_STOCKS, paths, strict=True)):
        chains = _chains(symbol, days, np.random.default_rng([seed, 1, number]), threads)
        with replacing(path, pl.exceptions.ComputeError) as draft:
            chains.write_parquet(draft, metadata={SEED_KEY: str(seed)})
    return paths


def _chains(symbol: str, days: pl.DataFrame, generator: np.random.Generator, threads: int) -> pl.DataFrame:
    stock = _STOCKS[symbol]
    reports, dividends = earnings_dates().filter(symbol=symbol)["date"], dividends_paid().filter(symbol=symbol)
    days = _with_own_path(days.filter(pl.col("date") <= stock.last_day), stock, reports, dividends, generator)
    slices = listed_expiries(days, weeklies=3, monthlies=3, quarterlies=1)
    tau = pl.col("tau")
    # A report after the close moves the next session, so it counts for the expiries after its day.
    ahead = reports.search_sorted(slices["expiry"], "left") - reports.search_sorted(slices["date"], "left")
    diffusion = (stock.beta * atm_vol(tau)) ** 2 + (stock.own_vol * pl.col("vol_factor") ** (1 / (1 + 2 * tau))) ** 2
    slices = slices.with_columns(
        atm=(diffusion + ahead * stock.earnings_move**2 / tau).sqrt(),
        rate=rate(tau),
        today=YEARS,
        skew=0.4 * pl.col("skew"),
    )
    paid = schedule(dividends)
    forward = escrowed_forward(slices["spot"], slices["tau"], slices["rate"], paid, slices["today"])
    slices = slices.with_columns(forward=forward * (-stock.borrow * slices["tau"]).exp())
    step = 0.5 * 2 ** (pl.col("forward") * pl.col("atm") * tau.sqrt() / 3.5 / 0.5).log(2).floor()
    rows = slices.with_columns(step=step)[np.repeat(np.arange(len(slices)), _STRIKES)]
    offset = pl.int_range(pl.len()) % _STRIKES - _STRIKES // 2
    rows = rows.with_columns(strike=((pl.col("forward") / pl.col("step")).round() + offset) * pl.col("step"))
    rows = rows.filter(pl.col("strike") > 0)
    vols, early = smile_vols(rows, generator), American(rows["spot"], paid, rows["today"], steps=32)
    sides = []
    for right in ("call", "put"):
        options = Options(rows["strike"], right == "call", rows["tau"], rows["forward"], rows["rate"], early)
        bid, ask = quoted_sides(rows, options.prices(vols, threads), generator)
        sides.append(
            rows.select(pl.lit(symbol).alias("symbol"), "date", "expiry", "strike", "spot").with_columns(
                right=pl.lit(right), bid=bid, ask=ask, volume=np.floor(generator.lognormal(2, 2, len(rows)))
            )
        )
    return pl.concat(sides)


def _with_own_path(
    days: pl.DataFrame, stock: _Stock, reports: pl.Series, dividends: pl.DataFrame, generator: np.random.Generator
) -> pl.DataFrame:
    """The index's days with the stock's `spot`, and the `vol_factor` by which its own vol is up."""
    shocks: Floats = generator.standard_normal((3, len(days)))
    vol_factor = np.exp(0.03 * np.convolve(shocks[0], 0.95 ** np.arange(120))[: len(days)])
    has_reported = days["date"].shift().is_in(reports.implode()).fill_null(False).to_numpy()
    own = stock.own_vol * vol_factor * shocks[1] / SESSIONS_PER_YEAR**0.5
    own += np.where(has_reported, stock.earnings_move * shocks[2], 0)
    drops = np.where(days["date"].is_in(dividends["date"].implode()), stock.dividend / stock.spot, 0)
    path = stock.spot * np.exp(np.cumsum(stock.beta * days["index_return"].to_numpy() + own - drops))
    return days.with_columns(spot=path.round(2), vol_factor=vol_factor)
