"""Marks: the fair values and Greeks of any contracts on one snapshot, beside their markets."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.checks import DateLike, to_date
from volcli.core.errors import UsageError
from volcli.core.notes import Note
from volcli.core.units import POINTS, Flags, Floats
from volcli.market.contradictions import on_contradictions
from volcli.market.greeks import FUTURES_NOTE, Sensitivities
from volcli.market.pricing import Options, cent_of
from volcli.market.quotes import CONTRACT, IS_CALL, values_of
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, pricer_on, years_to
from volcli.models.mixture import contradicted_quotes
from volcli.training.trained import missing_input_notes

GREEKS = ("delta", "gamma", "vega", "theta", "rho")
LONGEST_YEARS = 30
FURTHEST_STRIKE = 100
"""The factor, either way, by which a strike may lie from the spot."""
MANY_CONTRACTS = 1000
"""The number of American contracts beyond which bumps and shocks, but never marks, use a coarser lattice."""
_COARSE_STEPS = 128
_ROUNDING = 1e-9
_FAR_FROM_QUOTE = 0.03
"""The share of a quoted vol by which the fitted one may miss it without a note."""
_HALF_A_WEEKEND, _HALF_A_CYCLE = 2, 18
"""The days by which a term can miss the nearest of daily expiries, and of monthly ones."""


@dataclass(frozen=True)
class Terms:
    """What the contracts of one expiry and root share. `tau` is not positive for those that have settled."""

    root: str | None
    tau: float
    multiplier: float | None
    notes: list[Note]


def terms_of(day: Snapshot, series: Sequence[tuple[dt.date, str | None]]) -> list[Terms]:
    """The terms of pairs of an expiry and a root, listed or not.

    Without a root, it is the one listed, and of two the one that is named as the underlying: SPX, and not SPXW.
    """
    rows = day.expiries.select("expiry", "root", "tau", "multiplier").rows()
    listed = {(expiry, root or None): (tau, multiplier) for expiry, root, tau, multiplier in rows}
    found = []
    for expiry, root in series:
        roots, notes = sorted(other for date, other in listed if date == expiry and other), []
        if not root:
            root = roots[0] if roots and day.symbol not in roots else day.symbol
            if others := [other for other in roots if other != root]:
                words = f"{' and '.join(others)} options expire on {expiry} too. This is the {root} contract."
                notes.append(Note(words, "several roots", "root", roots=roots))
        if known := listed.get((expiry, root)) or listed.get((expiry, None)):
            tau, multiplier = known
        else:
            tau = float(years_to(day.venue, day.date, day.instant, np.datetime64(expiry), root or ""))
            multiplier = day.expiries["multiplier"][-1]
            settles = day.venue.settlement_of(np.array([expiry], "datetime64[D]"), [root or ""])[0].item().date()
            if tau > 0 and settles != expiry:
                words = f"{expiry} is no trading day, so this is the contract that settles on {settles}."
                notes.append(Note(words, "closed day", settles=str(settles)))
        found.append(Terms(root, tau, multiplier, notes))
    return found


def days_in(wanted: DateLike) -> int | None:
    """The days of a term such as `30d`, or None for anything else."""
    term = re.fullmatch(r"(\d{1,4}) ?d?", str(wanted).strip().lower())
    return int(term[1]) if term else None


def listed_expiry(day: Snapshot, wanted: DateLike, root: str | None) -> dt.date:
    """A date as it is, or for a term such as `30d`, the nearest listed expiry: of the root, if that has any."""
    if (days := days_in(wanted)) is None:
        return to_date(wanted)
    listed = day.expiries.select("expiry", "root").rows()
    expiries = [expiry for expiry, own in listed if root and own == root] or [expiry for expiry, _ in listed]
    nearest = min(expiries, key=lambda expiry: abs((expiry - day.date).days - days))
    shortest, longest = term_range(days)
    if not shortest <= (nearest - day.date).days <= longest:
        step = f"Give a date, as in `expiry='{nearest}'`."
        raise UsageError(f"No expiry is listed near {days} days: the nearest is {nearest}.", step)
    return nearest


def term_range(days: int) -> tuple[int, int]:
    """The fewest and the most days to an expiry that may stand for a term."""
    slack = max(days // 3, min(2 * days // 3, _HALF_A_CYCLE), _HALF_A_WEEKEND) if days else 0
    return max(days - slack, 0), days + slack


def is_extrapolated(day: Snapshot, k: Floats, tau: Floats) -> Flags:
    """Whether each point lies outside the quoted expiries, or beyond the strikes of the two around it."""
    taus, starts = np.unique(day.column("tau"), return_index=True)
    scaled, wanted = day.column("k") / np.sqrt(day.column("tau")), k / np.sqrt(tau)
    lowest, highest = np.minimum.reduceat(scaled, starts), np.maximum.reduceat(scaled, starts)
    before, after = np.searchsorted(taus, tau, "right") - 1, np.searchsorted(taus, tau)
    around = np.clip([before, after], 0, len(taus) - 1)
    is_beyond = (wanted < lowest[around].min(0) - _ROUNDING) | (wanted > highest[around].max(0) + _ROUNDING)
    return is_beyond | (before < 0) | (after == len(taus))


def pricer_of(surface: Surface, contracts: pl.DataFrame, threads: int) -> Sensitivities:
    """The pricer of a table with `strike`, `right` and `tau`, at the surface's vols."""
    strike, tau = contracts["strike"].to_numpy(), contracts["tau"].to_numpy()
    return pricer_on(surface, strike, tau, values_of(contracts, IS_CALL), threads)


def marked(contracts: pl.DataFrame, pricer: Sensitivities) -> pl.DataFrame:
    """The contracts with `forward`, `model_iv`, and the `price` and Greeks of one unit of the underlying."""
    greeks = (pricer.with_steps(_COARSE_STEPS) if len(contracts) > MANY_CONTRACTS else pricer).all()
    columns = {"forward": pricer.options.forward, "model_iv": pricer.vols, "price": pricer.value, **vars(greeks)}
    return contracts.with_columns(pl.DataFrame(columns).fill_nan(None))


def with_markets(contracts: pl.DataFrame, day: Snapshot) -> pl.DataFrame:
    """Contracts that have `tau`, `strike` and `right`, with the `bid` and `ask` of those that are listed."""
    key = ["tau", "strike", "right"]
    quotes = day.chain.select(*key, pl.when(pl.col("ask") > 0).then(pl.col("bid").fill_null(0)), "ask")
    quotes = quotes.filter(pl.col("bid") <= pl.col("ask")).unique(key, keep="first", maintain_order=True)
    return contracts.join(quotes, on=key, how="left", maintain_order="left")


def is_inside_market(day: Snapshot) -> pl.Expr:
    """Whether `price`, to the last decimal that the venue quotes, lies from `bid` to `ask`."""
    slack = cent_of(day.venue) / 2
    return pl.col("price").is_between(pl.col("bid") - slack, pl.col("ask") + slack)


def marked_chain(day: Snapshot, surface: Surface, quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Some of a snapshot's `chain`, marked, with the vols of all its prices and whether each is `contradicted`."""
    pricer = pricer_of(surface, quotes, threads)
    own_vols = {
        name: pl.col(name).fill_null(pl.Series(pricer.options.implied_vols(quotes[side].to_numpy())[0]).fill_nan(None))
        for name, side in (("iv", "mid"), ("iv_bid", "bid"), ("iv_ask", "ask"))
    }
    table = marked(quotes, pricer).with_columns(**own_vols, inside=is_inside_market(day))
    verdicts = day.quotes.select(CONTRACT).with_columns(contradicted=contradicted_quotes(day))
    table = table.join(verdicts, on=CONTRACT, how="left", nulls_equal=True, maintain_order="left")
    return table.with_columns(pl.col("contradicted").fill_null(False))


def surface_notes(surface: Surface) -> list[Note]:
    """What to know of any marks on a surface: what its fit set aside or lacked, and what its Greeks are against."""
    notes = [*on_contradictions(surface.notes), *missing_input_notes(surface)]
    if surface.carry.on_futures:
        notes.append(FUTURES_NOTE)
    return notes


def exercise_notes(day: Snapshot, priced: pl.DataFrame) -> list[Note]:
    """A note if the `price` of an American `strike` and `right` is less than exercise would pay at the spot shown."""
    if not day.carry.is_american or day.carry.on_futures or abs(day.carry.spot - day.spot) < cent_of(day.venue):
        return []
    payoff = pl.when(IS_CALL).then(1).when(~IS_CALL).then(-1) * (day.spot - pl.col("strike"))
    if priced.filter(pl.col("price") < payoff - cent_of(day.venue) / 2).is_empty():
        return []
    words = f"Fair value is under exercise value at this spot, as the quotes show one of {day.carry.spot:,.2f}."
    return [Note(words, "under exercise value", spot=day.carry.spot)]


def extrapolation_notes(day: Snapshot, strike: float, tau: float) -> list[Note]:
    """A note if a contract lies beyond the fitted quotes."""
    if not day.column("tau")[0] <= tau <= day.column("tau")[-1]:
        dividends = "" if day.carry.on_futures else ", and any later dividend not given,"
        return [Note(f"The expiry lies outside the fitted ones, so its vol{dividends} is a guess.", "beyond expiries")]
    if not is_extrapolated(day, np.log(strike / day.carry.forward([tau])), np.array([tau]))[0]:
        return []
    return [Note(f"The strike {strike:g} lies beyond the quoted ones, so its vol is extrapolated.", "beyond strikes")]


def disagreement_notes(
    at_strike: pl.DataFrame, quote: pl.DataFrame, option: Options, vol: float, cent: float
) -> list[Note]:
    """A note where the fit is far from the market. `at_strike` has both rights, as only one may have a vol."""
    if len(quote) and quote["ask"][0]:
        bid, ask = quote["bid"][0] or 0.0, quote["ask"][0]
        if bid - cent / 2 <= option.prices(vol) <= ask + cent / 2:
            return []
        digits = max(2, round(-math.log10(cent)))
        words = f"The price lies outside the listed bid and ask, {bid:.{digits}f} / {ask:.{digits}f}."
        return [Note(words, "outside the spread")]
    vols = [*at_strike["iv"].drop_nulls(), *(float(option.implied_vols(mid)[0]) for mid in quote["mid"].drop_nulls())]
    if vols and abs(vol / vols[0] - 1) > _FAR_FROM_QUOTE:
        words = f"The fitted vol, {POINTS * vol:.2f}%, is far from the quoted {POINTS * vols[0]:.2f}%."
        return [Note(words, "far from the quote")]
    return []


def futures_notes(day: Snapshot, tau: float) -> list[Note]:
    """The notes on an expiry of options on futures."""
    if not day.carry.on_futures:
        return []
    if tau > day.expiries["tau"][-1]:
        return [FUTURES_NOTE, Note("The forward is held flat past the last listed expiry.", "flat forward")]
    return [FUTURES_NOTE]
