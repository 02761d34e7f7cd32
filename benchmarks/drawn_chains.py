"""Random American chains whose prices are QuantLib's, with every kind of carry and a known vol for each quote."""

import datetime as dt
import math
from dataclasses import dataclass

import numpy as np
import polars as pl
import QuantLib as ql

DAY = dt.date(2024, 3, 12)
_TODAY = ql.Date(DAY.day, DAY.month, DAY.year)
_TERMS = [(1, 6), (7, 25), (26, 70), (71, 200), (201, 500), (501, 1095)]
"""Ranges of days, from each of which a chain may have an expiry."""
_PLACES = np.array([-2.6, -1.8, -1.2, -0.7, -0.3, 0, 0.3, 0.7, 1.2, 1.8, 2.6])
"""The strikes, in standard deviations from the forward."""
_TICK = 0.01


@dataclass(frozen=True)
class Market:
    """The truth behind a chain."""

    spot: float
    stated_spot: float
    rate: float
    borrow: float
    dividends: tuple[tuple[int, float], ...]
    """Days to each ex-date, and its amount."""
    on_futures: bool
    """If so, `borrow` is only the slope of the futures curve."""
    vol: float
    skew: float
    spread: float
    """Half the spread, as a share of the price."""
    hours_left: float
    """From the quotes to the close."""
    days: tuple[int, ...]

    def forward(self, days: int) -> float:
        growth = self.rate - self.borrow
        paid = sum(amount * math.exp(-growth * self.years(day)) for day, amount in self.dividends if day <= days)
        return (self.spot - paid) * math.exp(growth * self.years(days))

    def years(self, days: int) -> float:
        return (days + self.hours_left / 24) / 365


def draw_market(seed: int) -> Market:
    random = np.random.default_rng(seed)

    def spread_evenly_in_logs(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    spot, on_futures = round(spread_evenly_in_logs(20, 500), 2), random.random() < 0.2
    days = [int(random.integers(low, high + 1)) for low, high in _TERMS if random.random() < 0.75] or [30]
    hours_left = float(random.integers(1, 6)) if random.random() < 0.2 else 0.0
    dividends = []
    if not on_futures and random.random() < 0.4:
        amount = round(spot * random.uniform(0.001, 0.02), 2)
        dividends += [(day, amount) for day in range(int(random.integers(1, 92)), days[-1] + 1, 91)]
    if not on_futures and random.random() < 0.2:
        dividends.append((int(random.integers(1, min(days[-1], 120) + 1)), round(spot * random.uniform(0.02, 0.2), 2)))
    borrow = random.uniform(0, 1) ** 2 if random.random() < 0.4 else 0.0
    if dividends:
        # Years of cash dividends could not be paid from a forward that a fee has eaten.
        borrow = min(borrow, 365 / days[-1])
    return Market(
        spot=spot,
        stated_spot=round(spot * (1 + random.uniform(-0.08, 0.08)), 2) if random.random() < 0.4 else spot,
        rate=round(random.uniform(-0.01, 0.15), 4),
        borrow=random.uniform(-0.2, 0.3) if on_futures else borrow,
        dividends=tuple(sorted(dividends)),
        on_futures=on_futures,
        vol=spread_evenly_in_logs(0.05, 4),
        skew=random.uniform(-0.15, 0.05),
        spread=spread_evenly_in_logs(0.002, 0.03),
        hours_left=hours_left,
        days=(0, *days) if hours_left else tuple(days),
    )


def quantlib_price(market: Market, days: int, strike: float, is_call: bool, vol: float) -> float:
    """QuantLib counts whole days, so each hour goes in as a day, with rates and the vol scaled to suit."""
    ql.Settings.instance().evaluationDate = _TODAY
    count, years = ql.Actual365Fixed(), 1 / 24

    def date(day: int) -> ql.Date:
        return _TODAY + round(24 * day + market.hours_left)

    spot, borrow = (market.forward(days), market.rate) if market.on_futures else (market.spot, market.borrow)
    curves = (
        ql.YieldTermStructureHandle(ql.FlatForward(_TODAY, rate * years, count)) for rate in (borrow, market.rate)
    )
    surface = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(_TODAY, ql.NullCalendar(), vol * years**0.5, count))
    process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, surface)
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, strike)
    option = ql.VanillaOption(payoff, ql.AmericanExercise(_TODAY, date(days)))
    paid = [(day, amount) for day, amount in market.dividends if day <= days]
    if not paid and max(market.rate, borrow) > 0:
        option.setPricingEngine(ql.QdFpAmericanEngine(process, ql.QdFpAmericanEngine.accurateScheme()))
        return option.NPV()

    schedule = ql.DividendVector([date(day) for day, _ in paid], [amount for _, amount in paid])
    grid = ql.FdBlackScholesVanillaEngine

    def on_grid(times: int, nodes: int) -> float:
        scheme = ql.FdmSchemeDesc.Douglas()
        option.setPricingEngine(
            grid(process, schedule, times, nodes, 0, scheme, False, -ql.nullDouble(), grid.Escrowed)
        )
        return option.NPV()

    # Exercise only at the grid's times errs in proportion to their gaps, most where the carry outruns the vol.
    pace = ((market.rate - borrow) / vol) ** 2 * market.years(days)
    times, nodes = round(min(25 + 25 * pace, 200)), round(min(150 + 40 * pace, 500))
    return 2 * on_grid(2 * times, nodes) - on_grid(times, nodes)


def draw_chain(market: Market) -> pl.DataFrame:
    """Quotes in whole cents around the true `price`, with the true `vol` and `forward`."""
    rows = []
    for days in market.days:
        tau, forward = market.years(days), market.forward(days)
        deviation = min(market.vol * tau**0.5, 0.8)
        strikes = np.append(forward * np.exp(deviation * _PLACES), market.spot)
        for strike in np.unique(strikes.round(2)).tolist():
            place = math.tanh(math.log(strike / forward) / (3 * market.vol * tau**0.5)) * 3
            vol = market.vol * (1 + market.skew * place + 0.02 * place**2)
            for right in ("call", "put"):
                price = quantlib_price(market, days, strike, right == "call", vol)
                half = max(market.spread * price, _TICK)
                bid, ask = math.floor((price - half) / _TICK + 0.5), math.floor((price + half) / _TICK + 0.5)
                rows.append((days, tau, strike, right, max(bid, 0) * _TICK, max(ask, 1) * _TICK, price, vol, forward))
    return pl.DataFrame(rows, ["days", "tau", "strike", "right", "bid", "ask", "price", "vol", "forward"], orient="row")
