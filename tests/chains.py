"""Chains for tests to import, and QuantLib's prices as the truth."""

import datetime as dt
import json
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import QuantLib as ql

import volcli

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "data/examples"
RECORDED = ROOT / "tests/quantlib_prices.tsv"

DAY = dt.date(2023, 10, 2)


def skewed(strike, spot):
    x = np.log(strike / spot)
    return 0.16 - 0.25 * x + 0.6 * x**2


def black_chain(days=(30, 60), date=DAY, spot=450.0, rate=0.05, vol=skewed, half_spread=0.01, strikes=None):
    """A European chain, one row a quote."""
    strikes = spot * np.linspace(0.9, 1.08, 19) if strikes is None else strikes
    rows = [
        (date + dt.timedelta(term), term / 365, float(strike), right)
        for term in days
        for strike in strikes
        for right in ("call", "put")
    ]
    chain = pl.DataFrame(rows, ["expiry", "tau", "strike", "right"], orient="row")
    vols = vol(chain["strike"].to_numpy(), spot) * np.ones(len(chain))
    prices = volcli.option_price(volcli.Contracts(chain["strike"], chain["tau"], chain["right"], spot, rate=rate), vols)
    bid, ask = (prices - half_spread).clip(0).round(6), (prices + half_spread).round(6)
    return chain.drop("tau").with_columns(date=date, spot=spot, bid=bid, ask=ask, iv=vols)


def store(chain, name="test", **options):
    """Imports a frame, by default as European at 5%."""
    chain.write_csv(path := Path(f"{name}.csv"))
    return volcli.import_chains(
        path, volcli.ImportOptions(name=name, **{"exercise": "european", "rate": 0.05} | options)
    )


def quantlib_option(spot, strike, days, rate, vol, right, dividends=(), steps=(300, 500)):
    """An American option in the escrowed model. `dividends` are pairs of days and amount."""
    today, count = ql.Date(DAY.day, DAY.month, DAY.year), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    curves = (ql.YieldTermStructureHandle(ql.FlatForward(today, level, count)) for level in (0.0, rate))
    surface = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol, count))
    process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, surface)
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if right == "call" else ql.Option.Put, strike)
    option = ql.VanillaOption(payoff, ql.AmericanExercise(today, today + days))
    paid = [(today + day, amount) for day, amount in dividends if day <= days]
    schedule, engine = (
        ql.DividendVector([day for day, _ in paid], [amount for _, amount in paid]),
        ql.FdBlackScholesVanillaEngine,
    )
    option.setPricingEngine(
        engine(process, schedule, *steps, 0, ql.FdmSchemeDesc.Douglas(), False, -ql.nullDouble(), engine.Escrowed)
    )
    return option


@cache
def recorded_prices():
    """QuantLib's prices, by the arguments of `quantlib_option` as JSON. Delete the file to have them made again."""
    lines = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    return {terms: float(price) for terms, price in (line.split("\t") for line in lines)}


def quantlib_price(spot, strike, days, rate, vol, right, *more):
    """Its grids take half a minute for all the tests' options, so each price is recorded when first asked for."""
    terms = json.dumps([spot, strike, days, rate, round(vol, 10), right, *more], separators=(",", ":"))
    if terms not in (prices := recorded_prices()):
        prices[terms] = quantlib_option(*json.loads(terms)).NPV()
        with RECORDED.open("a") as record:
            record.write(f"{terms}\t{prices[terms]!r}\n")
    return prices[terms]


def quantlib_chain(terms, dividends, deviations, spot=450.0, rate=0.05, half_spread=0.005):
    rows = []
    for days in terms:
        for strike in np.unique(np.round(spot * np.exp(0.16 * np.sqrt(days / 365) * np.array(deviations)))):
            vol = float(skewed(strike, spot))
            for right in ("call", "put"):
                price = quantlib_price(spot, strike, days, rate, vol, right, dividends)
                bid, ask = max(price - half_spread, 0), price + half_spread
                rows.append((DAY, DAY + dt.timedelta(days), strike, right, bid, ask, spot, vol))
    return pl.DataFrame(rows, ["date", "expiry", "strike", "right", "bid", "ask", "spot", "truth"], orient="row")


def dividend_file(dividends):
    path = Path("dividends.csv")
    path.write_text("Date,Dividend\n" + "".join(f"{DAY + dt.timedelta(days)},{amount}\n" for days, amount in dividends))
    return path


def start(*arguments, **options):
    """The real program, in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "volcli", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def small_disk(size):
    """A `preexec_fn` after which no file can grow beyond so many bytes."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found
