"""Exported surfaces, marks and Greeks beside QuantLib, the unexplained profit, and a large book's speed."""

import datetime as dt
import os
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import QuantLib as ql

import volcli
from benchmarks.measuring import REAL_DATA, VOLCLI, has_real_data, row, table
from benchmarks.morning import seconds_of

COUNT = ql.Actual365Fixed()
TENORS = [*np.arange(0.125, 10, 0.125), *range(10, 91)]
GREEKS = ("delta", "gamma", "vega", "theta", "rho")


def process_of(grid: volcli.SurfaceGrid, *, local: bool) -> ql.GeneralizedBlackScholesProcess:
    """QuantLib's process on a grid by strike, with its implied vols or with its local ones."""
    today, points = ql.Date.from_date(grid.date), grid.table
    ql.Settings.instance().evaluationDate = today
    terms = points.filter(pl.col("days") % 1 == 0).unique("days", maintain_order=True)
    dates, strikes = [today + int(days) for days in terms["days"]], sorted(set(points["strike"]))
    discounts = np.exp(-terms["rate"] * terms["tau"])
    yields, rates = (
        ql.YieldTermStructureHandle(ql.DiscountCurve([today, *dates], [1, *factors], COUNT))
        for factors in (discounts * terms["forward"] / grid.spot, discounts)
    )
    spot, vols = ql.QuoteHandle(ql.SimpleQuote(grid.spot)), points["local_vol" if local else "iv"].to_numpy()
    matrix = ql.Matrix(vols.reshape(-1, len(strikes)).T.tolist())
    if not local:
        implied = ql.BlackVarianceSurface(today, ql.NullCalendar(), dates, strikes, matrix, COUNT)
        return ql.GeneralizedBlackScholesProcess(spot, yields, rates, ql.BlackVolTermStructureHandle(implied))
    surface = ql.FixedLocalVolSurface(today, sorted(set(points["tau"])), strikes, matrix, COUNT)
    surface.enableExtrapolation()
    # This vol only sets how far the PDE's mesh reaches, which must be well into the put wing.
    reach = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), 0.5, COUNT))
    return ql.GeneralizedBlackScholesProcess(spot, yields, rates, reach, ql.LocalVolTermStructureHandle(surface))


def european(date: dt.date, point: dict, right: str, engine: ql.PricingEngine) -> float:
    """QuantLib's price of the option at a point of a grid."""
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if right == "call" else ql.Option.Put, point["strike"])
    option = ql.VanillaOption(payoff, ql.EuropeanExercise(ql.Date.from_date(date) + int(point["days"])))
    option.setPricingEngine(engine)
    return option.NPV()


def local_vol_misses(date: str, data: str, tenors: list[float], days: tuple[int, ...]) -> np.ndarray:
    """The vol points by which QuantLib's PDE on the local vols misses the 10, 25 and 45-delta options."""
    strikes = volcli.surface(date, data=data).spot * np.arange(0.3, 1.5, 0.0025)
    grid = volcli.surface(date, data=data, tenors=tenors, strikes=strikes)
    process, misses = process_of(grid, local=True), []
    for term in days:
        points = grid.table.filter(days=term)
        # The PDE takes two steps between the closest tenors, or it would see only some of them.
        engine = ql.FdBlackScholesVanillaEngine(process, max(16 * term, 100), 600, 2, ql.FdmSchemeDesc.Douglas(), True)
        for delta in (-0.1, -0.25, 0.45, 0.25, 0.1):
            point, right = (
                points.row((points["delta"] - delta).abs().arg_min(), named=True),
                "call" if delta > 0 else "put",
            )
            terms = volcli.Contracts(point["strike"], point["tau"], right, forward=point["forward"], rate=point["rate"])
            misses.append(100 * (volcli.implied_vol(terms, european(grid.date, point, right, engine)).iv - point["iv"]))
    return np.abs(misses)


def quantlib_greeks(carry: volcli.Carry, position: dict) -> dict[str, float]:
    """An American position's Greeks from QuantLib's PDE, on the same vol, forward and dividends."""
    # QuantLib counts whole days, so time runs a hundred times slower there.
    today, slow, tau = ql.Date(1, 1, 1901), 100, position["tau"]
    ql.Settings.instance().evaluationDate = today
    last, rate = round(tau * 365 * slow), float(carry.rate(tau))
    paid = [(time, amount) for time, amount in carry.dividends if time <= tau + 1e-9]
    growth = 0.0
    for _ in range(20):
        growth = (
            np.log(position["forward"] / (carry.spot - sum(size * np.exp(-growth * time) for time, size in paid))) / tau
        )

    def priced(vol: float = position["model_iv"], bump: float = 0.0, elapsed: int = 0) -> ql.VanillaOption:
        curves = (ql.FlatForward(today, level / slow, COUNT) for level in (rate - growth, rate + bump))
        vols = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol / slow**0.5, COUNT))
        spot = ql.QuoteHandle(ql.SimpleQuote(carry.spot))
        process = ql.BlackScholesMertonProcess(spot, *map(ql.YieldTermStructureHandle, curves), vols)
        payoff = ql.PlainVanillaPayoff(
            ql.Option.Call if position["right"] == "call" else ql.Option.Put, position["strike"]
        )
        option = ql.VanillaOption(payoff, ql.AmericanExercise(today, today + last - elapsed))
        dates = [today + min(round(time * 365 * slow), last - 1) - elapsed for time, _ in paid]
        engine, schedule = ql.FdBlackScholesVanillaEngine, ql.DividendVector(dates, [amount for _, amount in paid])
        scheme = ql.FdmSchemeDesc.Douglas()
        option.setPricingEngine(
            engine(process, schedule, 600, 600, 2, scheme, False, -ql.nullDouble(), engine.Escrowed)
        )
        return option

    option, vol, day = priced(), position["model_iv"], min(slow, last // 2)
    return {
        "price": option.NPV(),
        "delta": option.delta(),
        "gamma": option.gamma(),
        "vega": (priced(1.01 * vol).NPV() - priced(0.99 * vol).NPV()) / (2 * vol),
        "theta": (priced(elapsed=day).NPV() - option.NPV()) * slow / day,
        "rho": (priced(bump=0.001).NPV() - priced(bump=-0.001).NPV()) / 0.2,
    }


def listed(date: object, data: str) -> pl.DataFrame:
    """One of every contract that is quoted on a day."""
    return volcli.fit(str(date), data=data).day.chain.select("expiry", "strike", "right", quantity=1)


def _surfaces(dates: list[dt.date]) -> None:
    table("Exported surfaces", "Day", "Price", "PDE, median", "PDE, worst", "Daily tenors, worst", "Mass", "Mean")
    for date in map(str, dates):
        spot = volcli.surface(date, data="october").spot
        grid = volcli.surface(date, data="october", tenors=[7, 30, 90, 365], strikes=spot * np.arange(0.002, 3, 0.001))
        engine = ql.AnalyticEuropeanEngine(process_of(grid, local=False))
        gap = max(abs(european(grid.date, point, "put", engine) - point["put"]) for point in grid.table[::7].to_dicts())
        mass = pl.col("density") * 0.001 * spot
        sums = grid.table.group_by("days").agg(mass=mass.sum(), mean=(mass * pl.col("moneyness")).sum())
        misses, daily = (local_vol_misses(date, "october", tenors, (7, 30, 90)) for tenors in (TENORS, range(1, 91)))
        errors = (f"{(sums[name] - 1).abs().max():.0e}" for name in ("mass", "mean"))
        row(date, f"{gap:.0e}", *(f"{miss:.3f}" for miss in (np.median(misses), misses.max(), daily.max())), *errors)


def _marks(dates: list[dt.date]) -> None:
    table("200 random contracts a day", "Day", "Inside", "Strictly", "Rest over profit", "Rest, cents a share")
    for before, date in pairwise(dates):
        book = listed(date, "october").sample(200, seed=date.day)
        rows = volcli.risk(book, date, since=before, data="october").table
        rest = pl.col("rest_profit").abs()
        shares = rows.select(
            pl.mean("inside"),
            strictly=pl.col("price").is_between("bid", "ask").mean(),
            of_profit=rest.sum() / pl.col("profit").abs().sum(),
        )
        row(str(date), *(f"{share:.1%}" for share in shares.row(0)), rows.select(rest.mean()).item())


def _greeks(date: dt.date) -> None:
    table("Gaps to QuantLib, median / 95th percentile / worst", "Book", "price", *GREEKS)
    carry, whole = (
        volcli.fit(date, data="october").surface.carry,
        listed(date, "october").sample(fraction=1, shuffle=True, seed=0),
    )
    books = [volcli.risk(book, date, data="october").table.head(200) for book in (whole.head(200), whole)]
    truths = pl.DataFrame([quantlib_greeks(carry, position) for position in books[0].to_dicts()])
    for size, book in zip((200, len(whole)), books, strict=True):
        gaps = [(book[name if name == "price" else f"unit_{name}"] - truths[name]).abs() for name in truths.columns]
        row(size, *(" / ".join(f"{gap.quantile(share):.1g}" for share in (0.5, 0.95, 1)) for gap in gaps))
    # Parts of the book are small enough for the fine lattice.
    parts = (volcli.risk(part, date, data="october").scenarios["profit"].to_numpy() for part in whole.iter_slices(1000))
    fine, coarse = sum(parts), volcli.risk(whole, date, data="october").scenarios["profit"].to_numpy()
    print(f"\nIts shocks are off by at most {np.abs(coarse - fine).max() / np.abs(fine).max():.3%} of the largest.")


def _speed(date: dt.date) -> None:
    path, whole = Path(os.environ["VOLCLI_HOME"]) / "book.csv", listed(date, "october")
    pl.concat([whole, whole]).head(10_000).sample(fraction=1, shuffle=True, seed=0).write_csv(path)
    bare = (sys.executable, "-c", "import numpy, polars, rich, typer")
    ours, imports = seconds_of((*VOLCLI, "risk", path, "--data", "october"), bare)
    table(f"10,000 positions in {len(whole):,} contracts", "Seconds", "Imports", "Ratio")
    row(ours, imports, f"{ours / imports:.2f}")


def main() -> None:
    if not has_real_data():
        return
    volcli.load_market(REAL_DATA / "market")
    options = volcli.ImportOptions(name="october", dividends=REAL_DATA / "underlying/SPY_dividends.csv")
    volcli.import_chains(REAL_DATA / "chains/spy_2023_10", options)
    dates = volcli.quotes("october").table["date"].unique().sort().to_list()
    _speed(dates[-1])
    _marks(dates)
    _greeks(dates[-1])
    _surfaces(dates[::3])
