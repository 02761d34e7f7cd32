"""One contract's price, from its day's surface."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import check_market
from volcli.api.data import open_dataset
from volcli.api.fit import fit_notes, model_for
from volcli.api.models import LEARNERS, MODELS
from volcli.api.result import FromData, origin
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of, to_date, within
from volcli.core.errors import UsageError
from volcli.core.units import POINTS
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.pricing import FUTURES_NOTE, Options, greeks_of
from volcli.market.snapshot import Snapshot
from volcli.models.interface import ModelOptions, failed

_HALF_A_TICK = 0.005
_FAR_FROM_QUOTE = 0.03
"""As a share of the quoted vol."""


@dataclass(frozen=True)
class Price(FromData):
    """For one share. Vega is for a vol point, theta for a day, and rho for 1%."""

    date: dt.date
    model: str
    expiry: dt.date
    strike: float
    right: str
    exercise: str
    spot: float
    forward: float
    tau: float
    rate: float
    iv: float
    price: float
    european_price: float
    delta: float
    gamma: float
    vega: float
    theta: float
    rho: float
    bid: float | None
    ask: float | None
    notes: list[str]

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame([vars(self)]).drop("notes", "simulated")


def price(
    date: DateLike,
    *,
    strike: float,
    expiry: DateLike,
    right: str = defaults.PRICE_RIGHT,
    model: str = defaults.MODEL,
    options: ModelOptions | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Price:
    """Vol, price and Greeks of any contract, listed or not, from the day's fitted surface."""
    right = one_of("right", {"c": "call", "p": "put"}.get(right.lower(), right), ("call", "put"))
    ends = to_date(expiry)
    model, dataset = one_of("model", model, MODELS), open_dataset(data, watch)
    day = (dataset if model in LEARNERS else dataset.through(dataset.filters.every_sound_quote())).snapshot(date)
    within("strike", strike, day.spot / 100, day.spot * 100)
    listed = day.expiries.filter(expiry=ends)["tau"]
    tau = (
        listed.tail(1)
        if len(listed)
        else pl.Series(
            dataset.venue.years_from_close(
                np.array([day.date], "datetime64[D]"), np.array([ends], "datetime64[D]"), day.symbol
            )
        )
    ).to_numpy()
    if not 0 < tau[0] <= 30:
        when = "is over 30 years after" if tau[0] > 0 else "has expired by"
        raise UsageError(f"--expiry {ends} {when} {day.date}.", "Give another expiry.")
    surface = model_for(dataset, day.date, model, options, threads, watch).calibrate(day)
    option = day.carry.options(np.array([strike]), np.array([right == "call"]), tau)
    k = np.log(strike / day.carry.forward(tau))
    if not np.isfinite(vol := float(surface.iv(k, tau)[0])):
        raise failed(model, day, "its surface has no vol at this contract")
    at_strike = day.chain.with_columns(iv=pl.when(status="kept").then("iv")).filter(
        expiry=ends, strike=strike, tau=tau[0]
    )
    quote = at_strike.filter(right=right)
    return Price(
        **origin(dataset),
        date=day.date,
        model=model,
        expiry=ends,
        strike=strike,
        right=right,
        exercise=dataset.venue.exercise,
        spot=day.spot,
        forward=day.carry.forward(tau).item(),
        tau=tau.item(),
        rate=day.carry.rate(tau).item(),
        iv=vol,
        price=option.prices(vol).item(),
        european_price=replace(option, american=None).prices(vol).item(),
        **vars(greeks_of(option, vol, day.carry.spot, day.carry.dividends, day.carry.on_futures)),
        bid=quote["bid"][0] if len(quote) else None,
        ask=quote["ask"][0] if len(quote) else None,
        notes=[
            *_disagreement(at_strike, quote, option, vol),
            *_extrapolation(day, k.item(), tau.item()),
            *_futures_notes(day, tau.item()),
            *fit_notes(surface, check_market(day)),
        ],
    )


def _extrapolation(day: Snapshot, k: float, tau: float) -> list[str]:
    taus, scaled = day.column("tau"), day.column("k") / np.sqrt(day.column("tau"))
    if not taus[0] <= tau <= taus[-1]:
        dividends = "" if day.carry.on_futures else ", and any later dividend not given,"
        return [f"The expiry lies outside the fitted ones, so its vol{dividends} is a guess."]
    near = scaled[(taus >= taus[taus <= tau].max()) & (taus <= taus[taus >= tau].min())]
    return (
        []
        if near.min() - 1e-9 <= k / np.sqrt(tau) <= near.max() + 1e-9
        else ["The strike lies beyond the quoted ones, so its vol is extrapolated."]
    )


def _disagreement(at_strike: pl.DataFrame, quote: pl.DataFrame, option: Options, vol: float) -> list[str]:
    """`at_strike` has both rights, as only one of them is kept with a vol."""
    if len(quote) and quote["ask"][0]:
        bid, ask = quote["bid"][0] or 0.0, quote["ask"][0]
        inside = bid - _HALF_A_TICK <= option.prices(vol).item() <= ask + _HALF_A_TICK
        return [] if inside else [f"The price lies outside the listed bid and ask, {bid:.2f} / {ask:.2f}."]
    vols = [*at_strike["iv"].drop_nulls(), *(option.implied_vols(mid)[0].item() for mid in quote["mid"].drop_nulls())]
    return [
        f"The fitted vol, {POINTS * vol:.2f}%, is far from the quoted {POINTS * quoted:.2f}%."
        for quoted in vols[:1]
        if abs(vol / quoted - 1) > _FAR_FROM_QUOTE
    ]


def _futures_notes(day: Snapshot, tau: float) -> list[str]:
    flat = ["The forward is held flat past the last listed expiry."] * (tau > day.expiries["tau"][-1])
    return [FUTURES_NOTE, *flat] if day.carry.on_futures else []
