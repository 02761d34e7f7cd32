"""The simulated market's quotes, in the Kaggle/OptionsDX layout and with its kinds of junk."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from volcli.core.atomic import replacing
from volcli.core.units import Floats
from volcli.demo.market import FIRST_DAY, LAST_DAY, Market, atm_vol, rate, simulate_market, simulated_venue
from volcli.ingest.underlying import YEARS, schedule
from volcli.market.pricing import American, Options, escrowed_forward
from volcli.market.quotes import FORWARD_MONEYNESS, SEED_KEY
from volcli.market.venue import last_sessions, third_fridays

YEARS_SIMULATED = range(FIRST_DAY.year, LAST_DAY.year + 1)


@dataclass(frozen=True)
class Size:
    """How many expiries of each kind, strikes and columns a day has."""

    weeklies: int
    monthlies: int
    quarterlies: int
    strikes: int
    """The strikes of each expiry in 2010. Twice as many are listed by the end."""
    every_column: bool


SMALL = Size(weeklies=2, monthlies=3, quarterlies=2, strikes=16, every_column=False)
FULL = Size(weeklies=8, monthlies=9, quarterlies=7, strikes=81, every_column=True)


def write_chains(folder: Path, seed: int, size: Size, threads: int) -> Iterator[Path]:
    """A parquet file for each year, yielded as it is done."""
    market = simulate_market(seed)
    for year in YEARS_SIMULATED:
        generator = np.random.default_rng([seed, year])
        rows = _quoted(_listed(market, year, size), market, generator, threads)
        path = folder / f"simulated_eod_{year}.parquet"
        with replacing(path) as draft:
            table = _in_vendor_layout(_with_junk(rows, year, generator), size, generator)
            table.write_parquet(draft, compression="snappy", metadata={SEED_KEY: str(seed)})
        yield path


def listed_expiries(days: pl.DataFrame, *, weeklies: int, monthlies: int, quarterlies: int) -> pl.DataFrame:
    """Each day once for each `expiry` that is listed on it, with its `tau`."""
    after = days["date"].to_numpy()[:, None] + 1
    month = after.astype("datetime64[M]")
    month = month + (third_fridays(month) < after)
    beyond = month + monthlies
    quarters = beyond + (2 - beyond.astype(np.int64)) % 3 + 3 * np.arange(quarterlies)
    weekly = np.busday_offset(after, np.arange(weeklies), "forward", weekmask="Fri")
    expiries = np.hstack([weekly, third_fridays(month + np.arange(monthlies)), third_fridays(quarters)])
    venue = simulated_venue()
    expiries = last_sessions(expiries, venue.sessions(FIRST_DAY, dt.date(LAST_DAY.year + 3, 1, 1)))
    slices = days[np.repeat(np.arange(len(days)), expiries.shape[1])].with_columns(expiry=expiries.ravel())
    slices = slices.unique(["date", "expiry"]).filter(pl.col("expiry") > pl.col("date")).sort("date", "expiry")
    return slices.with_columns(tau=venue.years_from_close(slices["date"].to_numpy(), slices["expiry"].to_numpy(), ""))


def _listed(market: Market, year: int, size: Size) -> pl.DataFrame:
    days = market.days.filter(pl.col("date").dt.year() == year)
    slices = listed_expiries(days, weeklies=size.weeklies, monthlies=size.monthlies, quarterlies=size.quarterlies)
    slices = slices.with_columns(atm=atm_vol(pl.col("tau")), rate=rate(pl.col("tau")), today=YEARS)
    dividends = schedule(market.dividends.filter(pl.col("date").dt.year().is_between(year, year + 3)))
    slices = slices.with_columns(
        forward=escrowed_forward(slices["spot"], slices["tau"], slices["rate"], dividends, slices["today"])
    )

    count = round(size.strikes * (1 + (year - FIRST_DAY.year) / 13))
    deviation = (pl.col("atm") * pl.col("tau").sqrt()).clip(upper_bound=0.3)
    low, high = pl.col("forward") * (-5 * deviation).exp(), pl.col("forward") * (2.8 * deviation).exp()
    # Steps that divide each other keep most of a contract's strikes listed from one day to the next.
    step = 0.625 * 2 ** ((high - low) / count / 0.625).log(2).round()
    first = (((high + low) / 2 / step).round() - count // 2).clip(lower_bound=1)
    rows = slices.with_columns(step=step, first=first)[np.repeat(np.arange(len(slices)), count)]
    return rows.with_columns(strike=((pl.col("first") + pl.int_range(pl.len()) % count) * pl.col("step")).round(3))


def smile_vols(rows: pl.DataFrame, generator: np.random.Generator) -> Floats:
    """The vol that each contract is quoted at, from its `atm` vol and its day's `skew` and `smile`."""
    atm, tau = rows["atm"].to_numpy(), rows["tau"].to_numpy()
    z = rows.select(FORWARD_MONEYNESS).to_series().to_numpy() / (atm * np.sqrt(tau))

    def put_wing(z: Floats | float) -> Floats:
        return np.asarray((1 + np.logaddexp(0, 1.2 * (1.2 - z)) / 1.2) ** 0.8 / 0.8)

    def call_wing(z: Floats | float) -> Floats:
        return np.asarray(np.log1p(np.logaddexp(0, 2 * (z - 1.7)) / 2))

    shape = rows["skew"].to_numpy() * (put_wing(z) - put_wing(0.0)) + 2 * rows["smile"].to_numpy() * (
        call_wing(z) - call_wing(0.0)
    )
    # A few quotes are off by more than their spread, so that the screen has something to find.
    errors = np.where(generator.random(len(rows)) < 0.004, generator.choice([-0.008, 0.008], len(rows)), 0)
    return np.asarray(atm * (1 + shape / (1 + 0.35 * tau)) + errors)


def quoted_sides(rows: pl.DataFrame, prices: Floats, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """A bid and an ask around each price, in cents."""
    half_spread = (0.004 + 0.004 * prices**0.9) * rows["atm"].to_numpy() / 0.16 * (1 + rows["tau"].to_numpy())
    centre = prices + half_spread * generator.uniform(-0.4, 0.4, len(rows))
    bids = np.maximum(np.floor(100 * (centre - half_spread) + 0.3), 0) / 100
    return bids, np.maximum(np.ceil(100 * (centre + half_spread) - 0.3), 1) / 100


def _quoted(rows: pl.DataFrame, market: Market, generator: np.random.Generator, threads: int) -> pl.DataFrame:
    count, vols = len(rows), smile_vols(rows, generator)
    early = American(rows["spot"], schedule(market.dividends), rows["today"], steps=32)
    columns: dict[str, Floats] = {}
    for side in "CP":
        prices = Options(rows["strike"], side == "C", rows["tau"], rows["forward"], rows["rate"], early).prices(
            vols, threads
        )
        bids, asks = quoted_sides(rows, prices, generator)
        columns |= {
            f"{side}_BID": bids,
            f"{side}_ASK": asks,
            f"{side}_IV": (vols + generator.normal(0, 0.002, count)).round(5),
            f"{side}_VOLUME": np.floor(generator.lognormal(3, 2, count)),
        }
    return rows.select("date", "expiry", "spot", "strike").with_columns(**columns)


def _with_junk(rows: pl.DataFrame, year: int, generator: np.random.Generator) -> pl.DataFrame:
    for side in "CP":
        bid, ask, iv = (pl.col(f"{side}_{name}") for name in ("BID", "ASK", "IV"))
        draw = pl.lit(pl.Series(generator.random(len(rows))))
        rows = rows.with_columns(
            pl.when(draw < 0.002)
            .then(ask + 0.05)
            .when(draw < 0.05)
            .then(0.0)
            .otherwise(bid)
            .round(2)
            .alias(f"{side}_BID"),
            pl.when(draw.is_between(0.05, 0.052)).then(ask + 4.8).otherwise(ask).round(2).alias(f"{side}_ASK"),
            pl.when(draw > 0.95)
            .then(None)
            .when(draw > 0.94)
            .then(-0.0005)
            .when(draw > 0.938)
            .then(55.77)
            .otherwise(iv)
            .alias(f"{side}_IV"),
        )
    holiday = dt.date(year, 7, 4)
    stale = rows.filter(pl.col("date") == pl.col("date").filter(pl.col("date") < holiday).max()).with_columns(
        date=holiday
    )
    return pl.concat([rows.filter(pl.col("date") < holiday), stale, rows.filter(pl.col("date") > holiday)])


def _in_vendor_layout(rows: pl.DataFrame, size: Size, generator: np.random.Generator) -> pl.DataFrame:
    def unix(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64) * 86_400 + 21 * 3600

    def filler(digits: int) -> pl.Expr:
        """Random numbers, which give the file its real bulk. volcli reads no vendor's Greeks."""
        return pl.lit(pl.Series(generator.random(len(rows)).round(digits)))

    def greeks(side: str) -> dict[str, pl.Expr]:
        if not size.every_column:
            return {}
        return {f"{side}_{name}": filler(2) for name in ("DELTA", "GAMMA", "VEGA", "THETA", "RHO")}

    def trade(side: str) -> dict[str, pl.Expr]:
        if not size.every_column:
            return {}
        sizes = pl.format("{} x {}", (filler(1) * 50).cast(pl.Int32), (filler(1) * 50).cast(pl.Int32))
        return {f"{side}_LAST": pl.col(f"{side}_ASK"), f"{side}_SIZE": sizes}

    def plain(*names: str) -> dict[str, pl.Expr]:
        return {name: pl.col(name) for name in names}

    distance = (pl.col("strike") - pl.col("spot")).abs()
    columns = {
        "QUOTE_UNIXTIME": unix("date"),
        "QUOTE_READTIME": pl.col("date").cast(pl.String) + " 16:00",
        "QUOTE_DATE": pl.col("date").cast(pl.String),
        "QUOTE_TIME_HOURS": pl.lit(16.0),
        "UNDERLYING_LAST": pl.col("spot"),
        "EXPIRE_DATE": pl.col("expiry").cast(pl.String),
        "EXPIRE_UNIX": unix("expiry"),
        "DTE": (unix("expiry") - unix("date")) / 86_400,
        **greeks("C"),
        **plain("C_IV", "C_VOLUME"),
        **trade("C"),
        **plain("C_BID", "C_ASK"),
        "STRIKE": pl.col("strike"),
        **plain("P_BID", "P_ASK"),
        **dict(reversed(trade("P").items())),
        **greeks("P"),
        **plain("P_IV", "P_VOLUME"),
        "STRIKE_DISTANCE": distance.round(1),
        "STRIKE_DISTANCE_PCT": (distance / pl.col("spot")).round(3),
    }
    return rows.select(column.alias(f"[{name}]") for name, column in columns.items())
