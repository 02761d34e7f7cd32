"""What became of earlier gaps: how much of them closed, and what trading them made."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.screen.ranking import COEFFICIENTS, SHARES, is_wing, traits_of
from volcli.analysis.screen.smiles import means_by
from volcli.core.units import DAYS_PER_YEAR, Floats, Ints
from volcli.market.pricing import european_options
from volcli.market.quotes import SNAPSHOT_KEY

KINDS = ("strike", "expiry", "history", "forecast")
"""What a gap is measured against: its smile, its term structure, its surface's past, or forecast realized vol."""
HORIZONS = {"next": 1, "five": 5}
"""The snapshots after which a gap is looked at again."""
_FIRST_GUESSES = np.array(
    [
        [[0.92, 0.0, -0.3, -0.15], [0.74, -0.35, -0.3, -0.45]],
        [[0.47, -0.6, 0.0, 0.0], [0.1, -0.4, 0.0, 0.0]],
        [[0.17, 0.0, 0.0, 0.0], [0.02, 0.0, 0.0, 0.0]],
        [[0.24, 0.0, 0.0, 0.0], [0.04, 0.0, 0.0, 0.0]],
    ]
)
"""For each of the `KINDS` and `SHARES`, the `COEFFICIENTS` that hold until earlier days say otherwise.

They are about the mean over several markets' quotes, from other periods than those that the manual reports.
"""
_GUESS_ERRORS = np.array(
    [
        [[0.1, 0.08, 0.08, 0.08], [0.1, 0.15, 0.15, 0.15]],
        [[0.15, 0.15, 0.15, 0.15], [0.15, 0.15, 0.15, 0.15]],
        [[0.06, 0.06, 0.06, 0.06], [0.04, 0.04, 0.04, 0.04]],
        [[0.06, 0.06, 0.06, 0.06], [0.04, 0.04, 0.04, 0.04]],
    ]
)
"""How far one market's true coefficients may lie from each of the first guesses."""
_LEAST_SCATTER = 0.5
"""The least deviation of one case's share that is believed, however well a few snapshots agree."""
_LARGEST_SIZE = 3
"""The size beyond which a gap weighs as if its usual size were larger too."""
_SPLIT_MOVE = 0.3
"""The log move of a forward beyond which its strikes may be other contracts, and the case is dropped."""
_SNAPSHOTS_FOR_AN_ERROR = 20
_TOTALS = ("cases", "before", "after", "staked", "won", "mid", "net")
_TERMS = _FIRST_GUESSES.shape[-1]


def gaps_of(judged: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """The record that is kept of some snapshots' live quotes: each one's terms, its gap and that of its expiry."""
    rows = judged.select(
        *SNAPSHOT_KEY, "root", "expiry", "strike", "right", "tau", "forward", "rate", "iv", "vega", "cost",
        "inset",
        price="european_price",
        hedge=pl.col("delta") * pl.when("on_futures").then("forward").otherwise("spot"),
        distance=pl.col("k").abs(),
        strike_gap="left",
        strike_usual="error",
        is_wing=is_wing(judged),
    ).filter(~judged["is_stale"], pl.col("vega") > 0)  # fmt: skip
    rows = rows.with_columns(smile=pl.struct("symbol", "time", "expiry", "root").rle_id())
    rows = rows.with_columns(is_central=pl.col("distance") == pl.min("distance").over("smile"))
    own = expiries.select(*SNAPSHOT_KEY, "tau", expiry_gap="gap", expiry_usual="usual")
    smiles = rows.filter(pl.col("smile").diff().ne_missing(0)).select(*SNAPSHOT_KEY, "tau")
    smiles = smiles.join(own.cast({"symbol": pl.Categorical}), on=smiles.columns, how="left", maintain_order="left")
    return rows.hstack(smiles["expiry_gap", "expiry_usual"][rows["smile"]]).drop("distance", "smile")


def steps_of(gaps: pl.DataFrame) -> pl.DataFrame:
    """The snapshots of some gaps, in their order, each with its number of `rows` and its `step` in its underlying's."""
    runs = gaps.select(pl.struct(SNAPSHOT_KEY).rle()).to_series().struct.unnest().unnest("value")
    steps = runs.rename({"len": "rows"}).cast({"symbol": pl.String})
    return steps.with_columns(step=pl.int_range(pl.len()).over("symbol"))


def cases_of(gaps: pl.DataFrame, steps: pl.DataFrame, surfaces: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """For each kind, its gaps with their `snapshot`, the gap later, and the `profit` and `cost` of a hedged long.

    All are in vol points. An expiry is traded by its option nearest the money, and a surface by that at 30 days.
    A strike's profit is less the mean of its smile, and an expiry's less that of its term structure, as in a spread.
    `steady` is the profit by the next snapshot, which for a strike is also less its smile's tilt.
    """
    whole = steps.join(surfaces, on=SNAPSHOT_KEY, how="left", maintain_order="left")
    snapshot = np.repeat(np.arange(len(steps)), steps["rows"].to_numpy())
    rows = gaps.hstack(whole.select("step", "^(history|forecast)_(gap|usual)$")[snapshot]).with_columns(
        snapshot=snapshot, smile=pl.struct("symbol", "time", "expiry", "root").rle_id()
    )
    # One integer for a strike and step makes the joins with later steps quick.
    place = pl.struct(pl.col("symbol", "root").to_physical(), "expiry", "strike").hash() // 2
    rows = rows.with_columns(place=place.cast(pl.Int64) + pl.col("step"))
    rows = rows.filter(pl.col("place").diff().ne_missing(0))
    entries = rows.filter(~pl.col("is_wing"))
    for horizon, ahead in HORIZONS.items():
        entries = entries.hstack(_outcomes(entries, rows, ahead).select(pl.all().name.suffix(f"_{horizon}")))
    distance = (pl.col("tau") - 30 / DAYS_PER_YEAR).abs()
    central = entries.filter("is_central")
    monthly = central.filter(distance == distance.min().over("snapshot"))
    traded = _less_the_mean(entries, "smile"), _less_the_mean(central, "snapshot"), monthly, monthly
    steady = _less_the_tilt(traded[0]), *(rows["profit_next"] for rows in traded[1:])
    return {
        kind: rows.select(
            "snapshot",
            "tau",
            "inset",
            "^(profit|cost)_.*$",
            *(pl.col(f"{kind}_gap_{horizon}").alias(f"gap_{horizon}") for horizon in HORIZONS),
            gap=f"{kind}_gap",
            usual=f"{kind}_usual",
            steady=profits,
        ).filter(pl.col("gap") != 0)
        for kind, rows, profits in zip(KINDS, traded, steady, strict=True)
    }


def case_traits(cases: pl.DataFrame, kind: str) -> Floats:
    """The traits of a kind's cases, of which a surface's has only its size."""
    gap, usual, tau, inset = (cases[name].to_numpy() for name in ("gap", "usual", "tau", "inset"))
    return traits_of(
        np.abs(gap) / usual, tau if kind in ("strike", "expiry") else None, inset if kind == "strike" else None
    )


def _less_the_mean(entries: pl.DataFrame, group: str) -> pl.DataFrame:
    profits = (entries[f"profit_{horizon}"] for horizon in HORIZONS)
    return entries.with_columns(profit - means_by(entries[group], profit.to_numpy()) for profit in profits)


def _less_the_tilt(entries: pl.DataFrame) -> pl.Series:
    """The next profits, which average zero in each smile, less their slope in the strike.

    A move of the spot or of the skew tilts them by far more than a gap is worth, and says nothing of the gap.
    """
    smiles, profits = entries["smile"], entries["profit_next"].to_numpy()
    strikes = np.where(np.isnan(profits), np.nan, np.log(entries["strike"].to_numpy()))
    strikes -= means_by(smiles, strikes)
    slopes = means_by(smiles, strikes * profits) / np.maximum(means_by(smiles, strikes**2), 1e-12)
    return pl.Series(profits - slopes * strikes)


def _outcomes(entries: pl.DataFrame, rows: pl.DataFrame, ahead: int) -> pl.DataFrame:
    """For each entry, the gaps of its strike so many snapshots later, and the profit and cost of holding it till then.

    Both prices are Black's at the market's vols, so an option that goes into the money is followed by its twin's vol.
    """
    exits = rows.select("place", "tau", "forward", "iv", "cost", "vega", "^.*_gap$")
    later = entries.select(pl.col("place") + ahead).join(exits, on="place", how="left", maintain_order="left")
    after = replace(european_options(entries), tau=later["tau"].to_numpy(), forward=later["forward"].to_numpy())
    growth = (later["forward"] / entries["forward"]).to_numpy()
    gain = after.prices(later["iv"].to_numpy()) - (entries["price"] + entries["hedge"] * (growth - 1)).to_numpy()
    outcomes = later.select(
        *(f"{kind}_gap" for kind in KINDS),
        profit=pl.Series(gain, nan_to_null=True) / entries["vega"],
        cost=entries["cost"] + pl.col("cost") * pl.col("vega") / entries["vega"],
    )
    return outcomes.select(pl.when(pl.Series(np.abs(np.log(growth)) < _SPLIT_MOVE)).then(pl.all()))


@dataclass(frozen=True)
class Outcomes:
    """What became of the gaps of some snapshots, summed for each one, so that any span's evidence is quickly had."""

    symbols: np.ndarray
    dates: np.ndarray
    times: np.ndarray
    known_after: np.ndarray
    """For each snapshot and horizon, the day of the snapshot at which its gaps are looked at again."""
    totals: Floats
    """For each snapshot, kind and horizon, the `_TOTALS` of the gaps that are over their usual size."""
    moments: Floats
    """For each snapshot and kind, the weighted products of each trait with each trait, and then with each share."""
    counts: Floats
    """For each snapshot and kind, the number of cases in the moments."""

    @classmethod
    def of(cls, gaps: pl.DataFrame, surfaces: pl.DataFrame) -> "Outcomes":
        """The outcomes of the gaps of whole days in order."""
        steps = steps_of(gaps)
        cases, count = cases_of(gaps, steps, surfaces), len(steps)
        totals = [np.stack([_totals(cases[kind], horizon, count) for horizon in HORIZONS], axis=1) for kind in KINDS]
        moments, counts = zip(*(_moments(cases[kind], kind, count) for kind in KINDS), strict=True)
        ends = steps.select(pl.col("date").shift(-ahead).over("symbol").alias(name) for name, ahead in HORIZONS.items())
        known_after = np.column_stack([column.to_numpy() for column in ends])
        symbols, dates, times = (column.to_numpy() for column in steps[SNAPSHOT_KEY])
        sums = (np.stack(by_kind, axis=1) for by_kind in (totals, moments, counts))
        return cls(symbols.astype(str), dates, times, known_after, *sums)

    def evidence(self, symbol: str | None, since: dt.date, day: dt.date) -> pl.DataFrame:
        """The evidence of one underlying or of all, from the days `since` one, as far as it is known before a day."""
        is_known = self.known_after < np.datetime64(day)
        is_ours = (self.dates >= np.datetime64(since)) & is_known[:, 0]
        rows: Ints = np.flatnonzero(is_ours if symbol is None else is_ours & (self.symbols == symbol))
        rows = rows[np.argsort(self.times[rows], kind="stable")]
        sums = [self.totals[rows] * is_known[rows, None, :, None], self.moments[rows], self.counts[rows]]
        if symbol is None and len(rows):
            starts = np.unique(self.times[rows], return_index=True)[1]
            sums = [np.add.reduceat(values, starts) for values in sums]
        return _evidence_of(*sums)


def no_evidence() -> pl.DataFrame:
    """The evidence where there are no earlier days, which has only the first guesses."""
    totals, moments = (len(HORIZONS), len(_TOTALS)), (_TERMS, _TERMS + len(SHARES))
    return _evidence_of(*(np.zeros((0, len(KINDS), *shape)) for shape in (totals, moments, ())))


def _weights(gap: Floats, usual: Floats) -> Floats:
    return 1 / np.maximum(usual, np.abs(gap) / _LARGEST_SIZE)


def _totals(cases: pl.DataFrame, horizon: str, snapshots: int) -> Floats:
    """For each snapshot, the `_TOTALS` at a horizon of a kind's cases that are over their usual size."""
    names = ("snapshot", "gap", "usual", f"gap_{horizon}", f"profit_{horizon}", f"cost_{horizon}")
    is_large = np.abs(cases["gap"].to_numpy()) >= cases["usual"].to_numpy()
    snapshot, gap, usual, later, profit, cost = (cases[name].to_numpy()[is_large] for name in names)
    weight, gain = _weights(gap, usual), -np.sign(gap) * profit
    terms = (
        np.isfinite(profit),
        np.where(np.isnan(later), 0, weight * np.abs(gap)),
        weight * np.sign(gap) * later,
        np.where(np.isnan(profit), 0, weight * np.abs(gap)),
        weight * gain,
        gain,
        gain - cost,
    )
    sums = [np.bincount(snapshot, np.where(np.isnan(term), 0, term), snapshots) for term in terms]
    return np.column_stack(sums).astype(np.float64)


def _moments(cases: pl.DataFrame, kind: str, snapshots: int) -> tuple[Floats, Floats]:
    """For each snapshot, the sums that regress what closed and what was earned on a kind's gaps, and their count."""
    names = ("snapshot", "gap", "usual", "gap_next", "steady")
    is_known = np.isfinite(cases["gap_next"].to_numpy() + cases["steady"].to_numpy() + cases["usual"].to_numpy())
    snapshot, gap, usual, later, profit = (cases[name].to_numpy()[is_known] for name in names)
    terms = case_traits(cases, kind)[is_known].T * gap
    sums = [
        [np.bincount(snapshot, weighted * other, snapshots) for other in (*terms, gap - later, -profit)]
        for weighted in terms * _weights(gap, usual)
    ]
    return np.moveaxis(np.array(sums, np.float64), -1, 0), np.bincount(snapshot, minlength=snapshots).astype(np.float64)


def _evidence_of(totals: Floats, moments: Floats, counts: Floats) -> pl.DataFrame:
    """A row for each kind of gap, from the sums of each earlier moment. `Screen.evidence` lists its columns."""
    cases, before, after, staked, won, mid, net = np.moveaxis(totals.sum(axis=0), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = {"closed": 1 - after / before, "earned": won / staked, "mid": mid / cases, "net": net / cases}
        has_edge = (_is_sure(totals[..., _TOTALS.index("net")], totals[..., 0]) & (net > 0)).any(axis=1)
    columns = [pl.Series("kind", KINDS)]
    for place, horizon in enumerate(HORIZONS):
        columns.append(pl.Series(f"cases_{horizon}", cases[:, place].astype(np.uint32)))
        columns += [pl.Series(f"{name}_{horizon}", share[:, place], nan_to_null=True) for name, share in shares.items()]
    names = [name for share in SHARES for name in COEFFICIENTS[share]]
    columns += map(pl.Series, names, _coefficients(moments, counts).reshape(len(KINDS), -1).T)
    return pl.DataFrame([*columns, pl.Series("has_edge", has_edge)])


def _coefficients(moments: Floats, counts: Floats) -> Floats:
    """For each kind and share, the coefficients to expect: a regression that is shrunk toward the first guesses.

    A snapshot's gaps close together, so a share is far less sure than its cases suggest. The regression weighs only
    as much as the scatter of the shares from one snapshot to the next allows.
    """
    products, outcomes = moments[:, :, None, :, :_TERMS], moments[..., _TERMS:].swapaxes(-1, -2)
    misses = outcomes - (products * _FIRST_GUESSES[:, :, None]).sum(axis=-1)
    stakes, snapshots = products[..., 0, 0], (counts > 0).sum(axis=0)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = stakes.sum(axis=0)
        surprises = misses[..., 0] - stakes * misses[..., 0].sum(axis=0) / whole
        variance = (surprises**2).sum(axis=0) / whole * snapshots / (snapshots - 1)
        variance = np.maximum(variance, _LEAST_SCATTER**2 * whole / counts.sum(axis=0)[:, None])
        trust = np.where(snapshots > 1, 1 / variance, 0)[..., None, None]
    precision = trust * products.sum(axis=0) + np.eye(_TERMS) / _GUESS_ERRORS[..., None] ** 2
    return np.asarray(_FIRST_GUESSES + np.linalg.solve(precision, trust * misses.sum(axis=0)[..., None])[..., 0])


def _is_sure(profits: Floats, cases: Floats) -> np.ndarray:
    """Whether the mean profit of a snapshot's cases is over two standard errors. Holds that overlap share luck."""
    count, each = (cases > 0).sum(axis=0), profits / cases.clip(1)
    mean = each.sum(axis=0) / count
    variance = ((cases > 0) * (each - mean) ** 2).sum(axis=0) / (count - 1)
    ahead = np.array(list(HORIZONS.values()))
    return np.asarray((mean > 2 * np.sqrt(variance * ahead / count)) & (count >= _SNAPSHOTS_FOR_AN_ERROR))
