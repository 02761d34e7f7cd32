"""Positions in one underlying: their marks and Greeks, their profit under shocks, and where a profit came from."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.marks import (
    FURTHEST_STRIKE,
    GREEKS,
    LONGEST_YEARS,
    MANY_CONTRACTS,
    Terms,
    is_extrapolated,
    is_inside_market,
    marked,
    pricer_of,
    terms_of,
    with_markets,
)
from volcli.core.notes import Note, counted
from volcli.core.rows import first_true
from volcli.core.units import DAYS_PER_YEAR, SECONDS_PER_YEAR, Floats
from volcli.market.greeks import Sensitivities
from volcli.market.quotes import IS_CALL, values_of
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface

PARTS = ("delta", "gamma", "vega", "theta", "smile", "rest")
"""The parts of a profit, which add up to it."""
SMILES = ("strike", "moneyness")
"""What a vol sticks to when the underlying is shocked."""
EXPIRED = "it has expired"
"""The problem of a position that has settled, at a price that is not known."""
_KEY = ["tau", "strike", "right"]
_JUST_SETTLED = 0.5 / 24 / DAYS_PER_YEAR
"""The time after its settlement for which the spot still tells what an option paid."""
_HALF_A_DAY = 0.5 / DAYS_PER_YEAR
_LOWEST_VOL = 0.01
_SHOCK_STEPS = 32
_IS_OPTION, _IS_PRICED = pl.col("kind") == "option", pl.col("problem").is_null()
_IS_PERPETUAL = (pl.col("kind") == "future") & pl.col("expiry").is_null()


@dataclass(frozen=True)
class Valuation:
    """Positions in one underlying, valued on one snapshot."""

    day: Snapshot
    surface: Surface
    positions: pl.DataFrame
    """Each with the `price` and Greeks of one unit, the `units` held, and its place among the `contracts`, if any.

    `level` is the price of what its delta is against. One that has expired has the price that it `settled_on`.
    A position with a `problem` has no price.
    """
    contracts: pl.DataFrame
    """The distinct options that have yet to settle."""
    pricer: Sensitivities
    notes: list[Note]

    @classmethod
    def of(
        cls, day: Snapshot, surface: Surface, positions: pl.DataFrame, threads: int, spots: pl.DataFrame | None = None
    ) -> "Valuation":
        """The valuation of rows such as `read_positions` gives.

        What has expired is worth its payoff, if one of the `spots` is of its settlement. They have `date`, `time` and
        `spot`, and by default are only the snapshot's own.
        """
        if spots is None:
            own = {"date": day.date, "time": day.instant.replace(tzinfo=None), "spot": day.stated_spot or day.spot}
            spots = pl.DataFrame(own).cast({"time": pl.Datetime("ms")})
        positions, notes = _with_terms(positions, day, spots)
        is_live = _IS_OPTION & _IS_PRICED & (pl.col("tau") > 0)
        contracts = positions.filter(is_live).select(_KEY).unique().sort("tau", "right", "strike")
        pricer = pricer_of(surface, contracts, threads)
        k = np.log(contracts["strike"].to_numpy() / pricer.options.forward)
        contracts = with_markets(marked(contracts, pricer), day).with_columns(
            inside=is_inside_market(day), extrapolated=is_extrapolated(day, k, contracts["tau"].to_numpy())
        )
        positions = positions.join(contracts.with_row_index("contract"), on=_KEY, how="left", maintain_order="left")
        return cls(day, surface, _with_linear_marks(positions, day), contracts, pricer, notes)

    def units(self) -> Floats:
        """The net units of the underlying that are held in each of the contracts."""
        held = self.positions.drop_nulls("contract")
        return np.bincount(held["contract"].to_numpy(), held["units"].to_numpy(), len(self.contracts)).astype(float)

    def shocked(self, spot_shocks: Sequence[float], vol_shocks: Sequence[float], smile: str) -> Floats:
        """The profit for each vol shock, by each spot shock, with every option priced again at once."""
        units, others = self.units(), self.positions.filter(_IS_PRICED, pl.col("contract").is_null())
        linear = others.select((pl.col("units") * pl.col("delta") * pl.col("level")).sum()).item()
        pricer = self.pricer.with_steps(_SHOCK_STEPS) if len(units) > MANY_CONTRACTS else self.pricer
        strike, tau = self.contracts["strike"].to_numpy(), self.contracts["tau"].to_numpy()
        profits = np.zeros((len(vol_shocks), len(spot_shocks)))
        for column, move in enumerate(spot_shocks):
            vols = pricer.vols if smile == "strike" else self.surface.iv_at_strike(strike / (1 + move), tau)
            for row, shift in enumerate(vol_shocks):
                prices = replace(pricer, vols=_shifted(vols, shift)).price(move * self._levels())
                profits[row, column] = units @ (prices - pricer.value) + move * linear
        return profits

    def explained(self, before: "Valuation") -> pl.DataFrame:
        """Each position's `profit` since an earlier valuation of the same rows, and its `PARTS`.

        Options are priced again after each change in turn: time, the underlying, the vol at the money, and their own
        vol. So gamma and vega hold their higher orders, and the rest is what rates, borrow and dividends did.
        """
        now = self.positions.select(
            price_now="price",
            tau_now="tau",
            vol_now="model_iv",
            final="settled_on",
            move=pl.col("level") - before.positions["level"],
        )
        rows = before.positions.hstack(now)
        changes = rows.filter(pl.col("price_now").is_not_null()).unique("contract", keep="first")
        contracts = before.contracts.with_row_index("contract").join(
            changes.select("contract", "tau_now", "vol_now", "final"), on="contract", how="left", maintain_order="left"
        )
        parts = pl.DataFrame(before._option_parts(self, contracts)).select(pl.all().name.suffix("_profit"))
        rows = rows.join(parts.with_row_index("contract"), on="contract", how="left", maintain_order="left")
        known = [pl.col(f"{part}_profit") for part in PARTS[:-1]]
        rows = rows.with_columns(
            known[0].fill_null(pl.col("delta") * pl.col("move")), *(part.fill_null(0) for part in known[1:])
        )
        profit = pl.col("price_now") - pl.col("price")
        each = rows.select(profit.alias("profit"), *known, rest_profit=profit - pl.sum_horizontal(known))
        # An inverse future gains as the coins that it was worth at the start do.
        return each.select(pl.when(pl.col("profit").is_not_null()).then(pl.all() * rows["units"])).fill_nan(None)

    def dividends_until(self, later: Snapshot) -> float:
        """The dividends that went ex between this snapshot and a later one."""
        # A dividend's time may be that of a close, on either side of which the later snapshot can fall.
        elapsed = (later.instant - self.day.instant).total_seconds() / SECONDS_PER_YEAR
        due = sum(amount for time, amount in self.day.carry.dividends if time <= elapsed + _HALF_A_DAY)
        still_ahead = sum(amount for time, amount in later.carry.dividends if time <= _HALF_A_DAY)
        return max(due - still_ahead, 0)

    def _option_parts(self, later: "Valuation", contracts: pl.DataFrame) -> dict[str, Floats]:
        """All parts but the rest, for one unit of each contract, with its `tau_now`, `vol_now` and `final` spot."""
        pricer, carry, tau = self.pricer, later.day.carry, contracts["tau"].to_numpy()
        elapsed = float(contracts.select((pl.col("tau") - pl.col("tau_now")).median()).item() or 0)
        is_live = contracts["vol_now"].is_not_null().to_numpy()
        tau_now, forward = np.where(is_live, contracts["tau_now"].to_numpy(), tau), contracts["forward"].to_numpy()
        level = carry.forward(tau_now) if carry.on_futures else carry.spot + self.dividends_until(later.day)
        final = contracts["final"].to_numpy()
        move = np.where(np.isnan(final), level, final) - self._levels()
        # Both days' vols are read at the earlier forward, so that a slide along an unchanged smile is no change.
        shift = np.where(is_live, later.surface.iv_at_strike(forward, tau_now) - self.surface.iv(0, tau), 0)
        vols = (pricer.vols, _shifted(pricer.vols, shift), np.where(is_live, contracts["vol_now"], pricer.vols))
        aged = pricer.price(elapsed=elapsed)
        moved, shifted, reshaped = (replace(pricer, vols=each).price(move, elapsed) for each in vols)
        delta = contracts["delta"].to_numpy() * move
        return {
            "delta": delta,
            "gamma": moved - aged - delta,
            "vega": shifted - moved,
            "theta": aged - pricer.value,
            "smile": reshaped - shifted,
        }

    def _levels(self) -> Floats:
        return np.asarray(self.pricer.options.forward if self.pricer.on_futures else self.pricer.spot)


def mark_notes(priced: pl.DataFrame) -> Iterator[Note]:
    """Notes on the valued positions whose marks deserve a second look."""
    tests = {
        "Marked outside the market": ~pl.col("inside"),
        "Unquoted, and marked beyond the fitted quotes": pl.col("extrapolated") & pl.col("ask").is_null(),
        "Just settled, and marked at the payoff": _IS_OPTION & pl.col("tau").is_between(-_JUST_SETTLED, 0, "right"),
        "Expired, and counted as cash at the settlement price": pl.col("tau") <= -_JUST_SETTLED,
        "Perpetual, and marked at the spot without funding": _IS_PERPETUAL,
    }
    for words, test in tests.items():
        if len(names := priced.filter(test)["position"]):
            yield Note(
                f"{words}: {counted(len(names), 'position')}, such as {names[0]}.", words.lower(), count=len(names)
            )


def _shifted(vols: Floats, shift: Floats | float) -> Floats:
    return np.maximum(vols + shift, np.minimum(vols, _LOWEST_VOL))


def _settled_on(day: Snapshot, spots: pl.DataFrame, expiry: dt.date, terms: Terms) -> float | None:
    """The spot at which some contracts settled, if they have and it is among those known."""
    if terms.tau > 0 or not day.venue.has_spot:
        return None
    settles = day.venue.settlement_of(np.array([expiry], "datetime64[D]"), [terms.root or ""])
    left = day.venue.years_to(spots["date"].to_numpy(), spots["time"].to_numpy(), settles)
    return next(iter(spots["spot"].filter((left <= 0) & (left > -_JUST_SETTLED))), None)


def _with_terms(positions: pl.DataFrame, day: Snapshot, spots: pl.DataFrame) -> tuple[pl.DataFrame, list[Note]]:
    """The positions with `tau`, `root`, `multiplier` and `settled_on`, and a `problem` if the day cannot price them."""
    is_far = pl.col("expiry").dt.year() > day.date.year + LONGEST_YEARS
    is_recent = pl.col("expiry") >= min([day.date, *spots["date"].head(1)])
    series = positions.filter(is_recent, ~is_far).select("expiry", "root").unique(maintain_order=True)
    terms = terms_of(day, series.rows())
    found = pl.DataFrame(
        [
            (one.root, one.tau, one.multiplier, _settled_on(day, spots, expiry, one))
            for expiry, one in zip(series["expiry"], terms, strict=True)
        ],
        {"listed_root": pl.String, "tau": pl.Float64, "usual": pl.Float64, "settled_on": pl.Float64},
        orient="row",
    )
    positions = positions.join(
        series.hstack(found), on=["expiry", "root"], how="left", nulls_equal=True, maintain_order="left"
    )
    is_held = pl.col("kind") == "underlying"
    is_over = pl.col("expiry").is_not_null() & (pl.col("tau") <= 0).fill_null(True)
    multiplier = pl.when(is_held).then(1.0).otherwise(pl.coalesce("multiplier", "usual"))
    is_remote = ~(pl.col("strike") / day.spot).is_between(1 / FURTHEST_STRIKE, FURTHEST_STRIKE)
    lacks_spot = is_held & (not day.venue.has_spot)
    problems = {
        f"its expiry is over {LONGEST_YEARS} years away": is_far,
        EXPIRED: is_over & pl.col("settled_on").is_null(),
        f"its strike is too far from the spot, {day.spot:,.6g}": is_remote,
        "a future needs future in a column named type, and the expiry of its options": lacks_spot,
        "its multiplier is unknown, and needs a column": multiplier.is_null(),
    }
    problem = pl.coalesce("problem", first_true(problems))
    positions = positions.with_columns(problem=problem, multiplier=multiplier, root=pl.coalesce("listed_root", "root"))
    return positions.drop("listed_root", "usual"), [note for one in terms for note in one.notes]


def _with_linear_marks(positions: pl.DataFrame, day: Snapshot) -> pl.DataFrame:
    """The positions with marks for what needs no vol: the underlying, futures, and what has settled."""
    tau = values_of(positions, pl.col("tau").fill_null(0).clip(0))
    is_future, is_settled = (pl.col("kind") == "future") & ~_IS_PERPETUAL, pl.col("settled_on").is_not_null()
    forward, sign = pl.lit(pl.Series(day.carry.forward(tau))), pl.when(IS_CALL).then(1.0).otherwise(-1.0)
    payoff = (sign * (pl.col("settled_on") - pl.col("strike"))).clip(0)
    # An American option that ends in the money is delivered. A European one is taken to pay cash, and so is one
    # of an earlier day, whose shares would be a row of the book by now.
    delivered = pl.when(payoff > 0, pl.col("tau") > -_JUST_SETTLED, day.venue.is_american).then(sign).otherwise(0.0)
    is_linear = ~_IS_OPTION | is_settled
    follows_forward = is_future | (~is_linear & day.carry.on_futures)
    level = pl.when(follows_forward).then(forward).when(is_linear).then(day.spot).otherwise(day.carry.spot)
    level = pl.coalesce("settled_on", level)
    positions = positions.with_columns(
        *(pl.when(is_linear).then(0.0).otherwise(name).alias(name) for name in GREEKS[1:]),
        price=pl.when(~_IS_OPTION).then(level).when(is_settled).then(payoff).otherwise("price"),
        delta=pl.when(is_settled).then(delivered).when(is_linear).then(1.0).otherwise("delta"),
        level=level,
        units=pl.col("quantity") * pl.col("multiplier") / pl.when("is_inverse").then(level).otherwise(1),
    )
    is_unknown = pl.any_horizontal(pl.col("price", *GREEKS).is_null())
    positions = positions.with_columns(
        problem=pl.coalesce("problem", pl.when(is_unknown).then(pl.lit("the surface gives it no price")))
    )
    return positions.with_columns(pl.when(_IS_PRICED).then(pl.col("price", *GREEKS, "contract")))
