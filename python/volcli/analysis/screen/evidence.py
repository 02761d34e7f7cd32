"""What became of earlier gaps: how much of them closed, and what trading them made."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from volcli.analysis.screen.ranking import SIZE_BANDS, band_of, is_wing
from volcli.analysis.screen.smiles import means_by
from volcli.core.units import DAYS_PER_YEAR, Floats, Ints
from volcli.market.pricing import european_options
from volcli.market.quotes import SNAPSHOT_KEY

KINDS = ("strike", "expiry", "history", "forecast")
"""What a gap is measured against: its smile, its term structure, its surface's past, or forecast realized vol."""
HORIZONS = {"next": 1, "five": 5}
"""The snapshots after which a gap is looked at again."""
_FIRST_GUESSES = {"strike": (0.9, 0.7), "expiry": (0.5, 0.2), "history": (0.1, 0.02), "forecast": (0.1, 0.02)}
"""The shares of each kind of gap that are taken to close and to be earned, until earlier days say otherwise."""
_KIND_SPREAD, _BAND_SPREADS = 0.25, {"closes": 0.03, "earns": 0.15}
"""How far a kind's true shares may lie from the first guess, and a band's from its kind's, in parts of that guess."""
_LEAST_SCATTER = 0.5
"""The least deviation of one case's share that is believed, however well a few snapshots agree."""
_LARGEST_LEVER = 3.0
"""The vol points beyond which a gap weighs no more in the share that is earned."""
_LARGEST_SIZE = 8
"""The size beyond which a gap weighs no more in a share."""
_SPLIT_MOVE = 0.3
"""The log move of a forward beyond which its strikes may be other contracts, and the case is dropped."""
_SNAPSHOTS_FOR_AN_ERROR = 20
_BUMP = 1e-5
_ROWS_OF_A_KIND = len(SIZE_BANDS) + 2
_ROWS = [
    # A gap that is small beside its usual size is largely the error of the fair value, which no trade earns.
    (kind, band, float(least), closes, earns * min(0.5 + 0.5 * least, 1))
    for kind, (closes, earns) in _FIRST_GUESSES.items()
    for band, least in [(None, 1), *enumerate((0, *SIZE_BANDS))]
]
_BANDS = pl.DataFrame(_ROWS, ["kind", "band", "least_size", "closes", "earns"], orient="row")
"""The rows of the evidence, each with the `least_size` of its gaps and the first guesses at its shares."""
_SUMS = ("cases", "before", "after", "mid", "net", "won", "staked")


def gaps_of(judged: pl.DataFrame, expiries: pl.DataFrame) -> pl.DataFrame:
    """The record that is kept of some snapshots' live quotes: each one's terms, its gap and that of its expiry."""
    rows = judged.select(
        *SNAPSHOT_KEY, "root", "expiry", "strike", "right", "tau", "forward", "rate", "iv", "vega", "cost",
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
    options, vols = european_options(entries), entries["iv"].to_numpy()
    higher, lower = (replace(options, forward=entries["forward"] * (1 + bump)).prices(vols) for bump in (_BUMP, -_BUMP))
    entries = entries.with_columns(price=(higher + lower) / 2, hedge=(higher - lower) / (2 * _BUMP))
    for horizon, ahead in HORIZONS.items():
        entries = entries.hstack(_outcomes(entries, rows, ahead).select(pl.all().name.suffix(f"_{horizon}")))
    distance = (pl.col("tau") - 30 / DAYS_PER_YEAR).abs()
    central = entries.filter("is_central")
    monthly = central.filter(distance == distance.min().over("snapshot"))
    traded = _less_the_mean(entries, "smile"), _less_the_mean(central, "snapshot"), monthly, monthly
    return {
        kind: rows.select(
            "snapshot",
            "^(profit|cost)_.*$",
            *(pl.col(f"{kind}_gap_{horizon}").alias(f"gap_{horizon}") for horizon in HORIZONS),
            gap=f"{kind}_gap",
            usual=f"{kind}_usual",
        ).filter(pl.col("gap") != 0)
        for kind, rows in zip(KINDS, traded, strict=True)
    }


def _less_the_mean(entries: pl.DataFrame, group: str) -> pl.DataFrame:
    profits = (entries[f"profit_{horizon}"] for horizon in HORIZONS)
    return entries.with_columns(profit - means_by(entries[group], profit.to_numpy()) for profit in profits)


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
    sums: Floats
    """For each snapshot, horizon and row of the evidence, the `_SUMS`."""

    @classmethod
    def of(cls, gaps: pl.DataFrame, surfaces: pl.DataFrame) -> "Outcomes":
        """The outcomes of the gaps of whole days in order."""
        steps = steps_of(gaps)
        sums = np.zeros((len(steps), len(HORIZONS), len(_BANDS), len(_SUMS)))
        for first_row, cases in enumerate(cases_of(gaps, steps, surfaces).values()):
            own = slice(first_row * _ROWS_OF_A_KIND, (first_row + 1) * _ROWS_OF_A_KIND)
            for place, horizon in enumerate(HORIZONS):
                sums[:, place, own] = _summed(cases, horizon, len(steps))
        ends = steps.select(pl.col("date").shift(-ahead).over("symbol").alias(name) for name, ahead in HORIZONS.items())
        known_after = np.column_stack([column.to_numpy() for column in ends])
        symbols, dates, times = (column.to_numpy() for column in steps[SNAPSHOT_KEY])
        return cls(symbols.astype(str), dates, times, known_after, sums)

    def evidence(self, symbol: str | None, since: dt.date, day: dt.date) -> pl.DataFrame:
        """The evidence of one underlying or of all, from the days `since` one, as far as it is known before a day."""
        is_ours = (self.dates >= np.datetime64(since)) & (self.dates < np.datetime64(day))
        rows: Ints = np.flatnonzero(is_ours if symbol is None else is_ours & (self.symbols == symbol))
        rows = rows[np.argsort(self.times[rows], kind="stable")]
        sums = self.sums[rows] * (self.known_after[rows] < np.datetime64(day))[:, :, None, None]
        if symbol is None and len(rows):
            sums = np.add.reduceat(sums, np.unique(self.times[rows], return_index=True)[1])
        return _evidence_of(sums)


def no_evidence() -> pl.DataFrame:
    """The evidence where there are no earlier days, which has only the first guesses."""
    return _evidence_of(np.zeros((0, len(HORIZONS), len(_BANDS), len(_SUMS))))


def _summed(cases: pl.DataFrame, horizon: str, snapshots: int) -> Floats:
    """For each snapshot and each of a kind's rows of the evidence, the `_SUMS` of its cases at a horizon."""
    names = ("snapshot", "gap", "usual", f"gap_{horizon}", f"profit_{horizon}", f"cost_{horizon}")
    snapshot, gap, usual, later, profit, cost = (cases[name].to_numpy() for name in names)
    weight, sign = 1 / np.maximum(usual, np.abs(gap) / _LARGEST_SIZE), np.sign(gap)
    lever = np.where(np.isnan(profit), 0, gap.clip(-_LARGEST_LEVER, _LARGEST_LEVER))
    terms = (
        np.isfinite(profit),
        np.where(np.isnan(later), 0, weight * np.abs(gap)),
        weight * sign * later,
        -sign * profit,
        -sign * profit - cost,
        -lever * profit,
        lever * gap,
    )
    cells = snapshot * _ROWS_OF_A_KIND + 1 + band_of(np.abs(gap) / usual)
    columns = [np.bincount(cells, np.where(np.isnan(term), 0, term), snapshots * _ROWS_OF_A_KIND) for term in terms]
    sums = np.column_stack(columns).astype(np.float64).reshape(snapshots, _ROWS_OF_A_KIND, len(_SUMS))
    sums[:, 0] = sums[:, 2 + SIZE_BANDS.index(1) :].sum(axis=1)
    return sums


def _evidence_of(by_time: Floats) -> pl.DataFrame:
    """A row for each kind of gap and `band` of size, and one with no band for all that are over their usual size.

    For each horizon it has the number of `cases`, the share `closed`, and the mean profit in vol points at `mid` and
    `net` of both spreads and fees. `earned_next` is the slope of profit on its gap: a gap also closes when
    the fair value moves, which pays nothing. `closes` and `earns` are these shares, shrunk as far as they are unsure.
    `has_edge` is whether the net profit at either horizon is over two standard errors, by snapshots.
    """
    cases, before, after, mid, net, won, staked = np.moveaxis(by_time.sum(axis=0), -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        closed, earned = 1 - after / before, won[0] / staked[0]
        shares = {"cases": cases.astype(np.uint32), "closed": closed, "mid": mid / cases, "net": net / cases}
        has_edge = (_is_sure(by_time[..., _SUMS.index("net")], by_time[..., 0]) & (net > 0)).any(axis=0)
        soon = dict(zip(_SUMS, np.moveaxis(by_time[:, 0], -1, 0), strict=True))
        columns = {
            "closes": _shrunk("closes", soon["before"] - soon["after"], soon["before"], cases[0]),
            "earns": _shrunk("earns", soon["won"], soon["staked"], cases[0]),
            "earned_next": earned,
        }
    for place, horizon in enumerate(HORIZONS):
        columns |= {f"{name}_{horizon}": values[place] for name, values in shares.items()}
    figures = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
    return pl.DataFrame([*_BANDS.get_columns()[:3], *figures, pl.Series("has_edge", has_edge)])


def _shrunk(name: str, parts: Floats, wholes: Floats, cases: Floats) -> Floats:
    """The share to expect in each row of the evidence, from each snapshot's part and whole.

    A snapshot's gaps close together, so a share is far less sure than its cases suggest, and the highest and lowest
    of the bands are mostly luck. Each is shrunk toward its kind's by its standard error over the snapshots, and that
    toward the first guess, as in a normal hierarchical model.
    """
    count, whole = (wholes > 0).sum(axis=0), wholes.sum(axis=0)
    share = parts.sum(axis=0) / whole
    variance = ((parts - share * wholes) ** 2).sum(axis=0) / whole**2 * count / (count - 1)
    variance = np.where(count > 1, np.maximum(variance, _LEAST_SCATTER**2 / cases), np.inf)
    guess = _BANDS[name].to_numpy()
    guess, miss, variance = (
        row.reshape(len(KINDS), -1) for row in (guess, np.where(count > 1, share - guess, 0), variance)
    )
    of_band, of_kind = ((spread * guess[:, :1]) ** 2 for spread in (_BAND_SPREADS[name], _KIND_SPREAD))
    weights = 1 / (variance + of_band)
    # A kind's first row repeats the cases of others.
    shift = (weights * miss)[:, 1:].sum(axis=1, keepdims=True) / (
        weights[:, 1:].sum(axis=1, keepdims=True) + 1 / of_kind
    )
    return np.asarray(guess + shift + of_band * weights * (miss - shift)).clip(0.01, 1).ravel()


def _is_sure(profits: Floats, cases: Floats) -> np.ndarray:
    """Whether the mean profit of a snapshot's cases is over two standard errors. Holds that overlap share luck."""
    count, each = (cases > 0).sum(axis=0), profits / cases.clip(1)
    mean = each.sum(axis=0) / count
    variance = ((cases > 0) * (each - mean) ** 2).sum(axis=0) / (count - 1)
    ahead = np.array(list(HORIZONS.values()))[:, None]
    return np.asarray((mean > 2 * np.sqrt(variance * ahead / count)) & (count >= _SNAPSHOTS_FOR_AN_ERROR))
