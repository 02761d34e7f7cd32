"""What became of earlier gaps: how much of them closed, and what trading them made."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.screen import IS_WING, SIZE_BANDS, band_of
from volcli.core.units import DAYS_PER_YEAR
from volcli.market.pricing import european_options
from volcli.market.quotes import SNAPSHOT_KEY

KINDS = ("strike", "expiry", "history", "forecast")
"""What a gap is measured against: its smile, its term structure, its surface's past, or forecast realized vol."""
HORIZONS = {"next": 1, "five": 5}
"""The snapshots after which a gap is looked at again."""
_GUESS_CASES = 100
"""The number of cases that weigh as much as the first guess does."""
_FIRST_GUESSES = {"strike": (0.9, 0.7), "expiry": (0.5, 0.2), "history": (0.1, 0.02), "forecast": (0.1, 0.02)}
"""The shares of each kind of gap that are taken to close and to be earned, until earlier days say otherwise."""
_LARGEST_LEVER = 3.0
"""The vol points beyond which a gap weighs no more in the share that is earned."""
_LARGEST_SIZE = 8
"""The size beyond which a gap weighs no more in a share."""
_SPLIT_MOVE = 0.3
"""The log move of a forward beyond which its strikes may be other contracts, and the case is dropped."""
_SNAPSHOTS_FOR_AN_ERROR = 20
_BUMP = 1e-5
_CASE: dict[str, Any] = {
    "kind": pl.String,
    "time": pl.Datetime("ms"),
    "gap": pl.Float64,
    "usual": pl.Float64,
    "profit_next": pl.Float64,
} | {f"{name}_{horizon}": pl.Float64 for horizon in HORIZONS for name in ("gap", "profit", "cost")}


def gaps_of(judged: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """The record that is kept of some snapshots' live quotes: each one's terms, its gap and that of its expiry."""
    rows = judged.filter(~pl.col("is_stale"), pl.col("vega") > 0).select(
        pl.col("symbol", "root").cast(pl.String), "date", "time", "expiry", "strike", "right", "tau", "forward",
        "rate", "iv", "vega", "cost",
        strike_gap="left",
        strike_usual="error",
        is_wing=IS_WING,
        is_central=pl.col("k").abs() == pl.col("k").abs().min().over(*SNAPSHOT_KEY, "tau"),
    )  # fmt: skip
    own = expiries.select(*SNAPSHOT_KEY, "tau", expiry_gap="gap", expiry_usual="usual")
    return rows.join(own, on=[*SNAPSHOT_KEY, "tau"], how="left", maintain_order="left")


def cases_of(gaps: pl.DataFrame, surfaces: pl.DataFrame) -> pl.DataFrame:
    """A row for each gap of each kind, with that gap later, and the `profit` and `cost` of a hedged long by then.

    All are in vol points. An expiry is traded by its option nearest the money, and a surface by that at 30 days.
    A strike's profit is less the mean of its smile, and an expiry's less that of its term structure, as in a spread.
    """
    whole = surfaces.select(*SNAPSHOT_KEY, "^(history|forecast)_(gap|usual)$")
    rows = gaps.with_columns(snapshot=pl.struct("symbol", "time").rle_id())
    steps = rows.filter(pl.col("snapshot").is_first_distinct()).select(SNAPSHOT_KEY)
    steps = steps.join(whole, on=SNAPSHOT_KEY, how="left", maintain_order="left")
    steps = steps.with_columns(step=pl.struct("symbol", "time").rank("dense").cast(pl.Int64)).drop(SNAPSHOT_KEY)
    # One integer for a strike makes the joins with later steps quick.
    place = pl.struct("symbol", "root", "expiry", "strike").hash()
    rows = rows.hstack(steps[rows["snapshot"]]).with_columns(place=place)
    rows = rows.unique(["place", "step"], keep="first", maintain_order=True)
    entries = rows.filter(~pl.col("is_wing"))
    options, vols = european_options(entries), entries["iv"].to_numpy()
    higher, lower = (replace(options, forward=entries["forward"] * (1 + bump)).prices(vols) for bump in (_BUMP, -_BUMP))
    entries = entries.with_columns(price=(higher + lower) / 2, hedge=(higher - lower) / (2 * _BUMP))
    for horizon, ahead in HORIZONS.items():
        entries = entries.hstack(_outcomes(entries, rows, ahead).select(pl.all().name.suffix(f"_{horizon}")))
    distance = (pl.col("tau") - 30 / DAYS_PER_YEAR).abs()
    profit, central = pl.col("^profit_.*$"), entries.filter("is_central")
    monthly = central.filter(distance == distance.min().over("step"))
    strikes = entries.with_columns(profit - profit.mean().over("step", "tau"))
    expiries = central.with_columns(profit - profit.mean().over("step"))
    return pl.concat(
        traded.filter(pl.col(f"{kind}_gap") != 0).select(
            "symbol",
            "time",
            *(pl.col(f"{name}_{horizon}") for horizon in HORIZONS for name in ("profit", "cost")),
            *(pl.col(f"{kind}_gap_{horizon}").alias(f"gap_{horizon}") for horizon in HORIZONS),
            kind=pl.lit(kind),
            gap=f"{kind}_gap",
            usual=f"{kind}_usual",
        )
        for kind, traded in zip(KINDS, (strikes, expiries, monthly, monthly), strict=True)
    )


def _outcomes(entries: pl.DataFrame, rows: pl.DataFrame, ahead: int) -> pl.DataFrame:
    """For each entry, the gaps of its strike so many snapshots later, and the profit and cost of holding it till then.

    Both prices are Black's at the market's vols, so an option that goes into the money is followed by its twin's vol.
    """
    exits = rows.select("place", "step", "tau", "forward", "iv", "cost", "vega", "^.*_gap$")
    later = entries.select("place", pl.col("step") + ahead)
    later = later.join(exits, on=["place", "step"], how="left", maintain_order="left")
    after = replace(european_options(entries), tau=later["tau"].to_numpy(), forward=later["forward"].to_numpy())
    growth = (later["forward"] / entries["forward"]).to_numpy()
    gain = after.prices(later["iv"].to_numpy()) - (entries["price"] + entries["hedge"] * (growth - 1)).to_numpy()
    outcomes = later.select(
        *(f"{kind}_gap" for kind in KINDS),
        profit=pl.Series(gain, nan_to_null=True) / entries["vega"],
        cost=entries["cost"] + pl.col("cost") * pl.col("vega") / entries["vega"],
    )
    return outcomes.select(pl.when(pl.Series(np.abs(np.log(growth)) < _SPLIT_MOVE)).then(pl.all()))


def evidence_of(cases: pl.DataFrame | None) -> pl.DataFrame:
    """A row for each kind of gap and `band` of size, and one with no band for all that are over their usual size.

    For each horizon it has the number of `cases`, the share `closed`, and the mean profit in vol points at `mid` and
    `net` of both spreads and fees. `earned_next` is the slope of profit on its gap: a gap also closes when
    the fair value moves, which pays nothing. `closes` and `earns` are these shares, shrunk toward a first guess.
    `has_edge` is whether the net profit at either horizon is over two standard errors, by snapshots.
    """
    size, sign = pl.col("gap").abs() / pl.col("usual"), pl.col("gap").sign()
    cases = (pl.DataFrame(schema=_CASE) if cases is None else cases).with_columns(band=band_of(size).cast(pl.Int64))
    cases = pl.concat([cases, cases.filter(size >= 1).with_columns(band=pl.lit(None, pl.Int64))])
    weight = 1 / pl.max_horizontal("usual", pl.col("gap").abs() / _LARGEST_SIZE)
    lever = pl.when(pl.col("profit_next").is_not_null()).then(pl.col("gap").clip(-_LARGEST_LEVER, _LARGEST_LEVER))
    sums = {"won": (-lever * pl.col("profit_next")).sum(), "staked": (lever * pl.col("gap")).sum()}
    figures, edges = {"earned_next": pl.sum("won") / pl.sum("staked")}, []
    for horizon, ahead in HORIZONS.items():
        later, profit, cost = (pl.col(f"{name}_{horizon}") for name in ("gap", "profit", "cost"))
        sums |= {
            f"cases_{horizon}": profit.count(),
            f"before_{horizon}": pl.when(later.is_not_null()).then(weight * pl.col("gap").abs()).sum(),
            f"after_{horizon}": (weight * sign * later).sum(),
            f"mid_{horizon}": (-sign * profit).sum(),
            f"net_{horizon}": (-sign * profit - cost).sum(),
        }
        count, before, after, mid, net = (pl.col(name) for name in list(sums)[-5:])
        each = (net / count).drop_nans()
        figures |= {
            f"cases_{horizon}": count.sum(),
            f"closed_{horizon}": 1 - after.sum() / before.sum(),
            f"mid_{horizon}": mid.sum() / count.sum(),
            f"net_{horizon}": net.sum() / count.sum(),
        }
        # Holds that overlap share their luck.
        is_sure = each.mean() > 2 * each.std() * (ahead / each.len()).sqrt()
        edges.append(is_sure & (net.sum() > 0) & (each.len() >= _SNAPSHOTS_FOR_AN_ERROR))
    by_time = cases.group_by("kind", "band", "time", maintain_order=True).agg(**sums)
    found = by_time.group_by("kind", "band").agg(**figures, has_edge=pl.any_horizontal(edges)).fill_nan(None)
    table = _bands().join(found, on=["kind", "band"], how="left", nulls_equal=True, maintain_order="left")
    table = table.with_columns(pl.col("^cases_.*$").fill_null(0), pl.col("has_edge").fill_null(False))
    trust = pl.col("cases_next") / (pl.col("cases_next") + _GUESS_CASES)
    return table.with_columns(
        (trust * pl.coalesce(seen, guess).clip(0.01, 1) + (1 - trust) * pl.col(guess)).alias(guess)
        for seen, guess in (("closed_next", "closes"), ("earned_next", "earns"))
    )


def _bands() -> pl.DataFrame:
    """The rows of the evidence, each with the `least_size` of its gaps and the first guesses at its shares."""
    rows = []
    for kind, (closes, earns) in _FIRST_GUESSES.items():
        for band, least in [(None, 1), *enumerate((0, *SIZE_BANDS))]:
            # A gap that is small beside its usual size is mostly the error of the fair value, which no trade earns.
            rows.append((kind, band, float(least), closes, earns * min(0.25 + 1.5 * least, 1)))
    return pl.DataFrame(rows, ["kind", "band", "least_size", "closes", "earns"], orient="row")
