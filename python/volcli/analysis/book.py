"""A book of positions in any underlyings: each one's value, Greeks and profit, and their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.marks import GREEKS, surface_notes
from volcli.analysis.risk import EXPIRED, PARTS, Valuation, mark_notes
from volcli.core.checks import DateLike, to_moment
from volcli.core.errors import DataError, FitError, UsageError, VolcliError
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.watch import Watch
from volcli.features.stock_splits import jumps
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.training.trained import Trained

_MONEY = ["value", "cash_delta", "cash_gamma", "vega", "theta", "rho"]
"""The columns that add up within a currency."""
_PROFITS = ["profit", *(f"{part}_profit" for part in PARTS)]
_COLUMNS = [
    "position", "symbol", "kind", "root", "expiry", "strike", "right", "quantity", "multiplier", "currency", "bid",
    "ask", "price", "model_iv", "value", *GREEKS, "cash_delta", "cash_gamma", *(f"unit_{name}" for name in GREEKS),
    "spot", "forward", "tau", "inside", "extrapolated",
]  # fmt: skip


@dataclass(frozen=True)
class Shocks:
    """The scenarios: every move of the spot with every shift of vols, both as decimals."""

    spot: Sequence[float]
    vol: Sequence[float]
    smile: str
    """What each vol sticks to as the spot moves."""


@dataclass
class Book:
    """The valuation of a book, one underlying at a time."""

    catalogue: Catalogue
    fit: Callable[[Dataset, DateLike], tuple[Snapshot, Trained]]
    """What gives an underlying's snapshot at a moment, and the model to fit to it."""
    shocks: Shocks
    threads: int
    notes: list[Note]
    """The notes so far, to which it adds."""
    model: str = ""
    """The name of the model, once that has been fitted."""
    _grids: list[pl.DataFrame] = field(default_factory=list)

    def valued(self, positions: pl.DataFrame, date: DateLike, since: DateLike | None, watch: Watch) -> pl.DataFrame:
        """Rows of `with_underlyings` with their values. Among several, an underlying that fails gets a `problem`.

        A `since` that serves none of them is an error.
        """
        books = positions.drop_nulls("underlying").partition_by("underlying", maintain_order=True)
        tables, is_alone = [positions.filter(pl.col("underlying").is_null())], len(books) == 1
        failures: list[VolcliError] = []
        for done, rows in enumerate(books):
            if not is_alone:
                watch.report("Valuing underlyings", done, len(books))
            dataset = Dataset(self.catalogue, rows["underlying"][0])
            try:
                now = self._valuation(dataset, date, rows)
            except (DataError, FitError) as error:
                if is_alone:
                    raise
                tables.append(rows.with_columns(pl.col("problem").fill_null(error.cause)))
                continue
            table = _sized(now)
            if since is not None:
                try:
                    table = self._with_profits(rows, now, dataset, since)
                except (DataError, FitError, UsageError) as error:
                    failures.append(error)
                    table = table.with_columns(pl.col("problem").fill_null(f"no profit: {error.cause}"))
            tables.append(table)
            self._grids.append(self._shocked(now))
            self.notes += [*dataset.stale_notes(date), *now.notes, *now.day.carry.notes(), *surface_notes(now.surface)]
        if failures and len(failures) == len(self._grids):
            raise failures[0]
        table = pl.concat(tables, how="diagonal_relaxed").sort("index")
        if "price" not in table or not table["price"].count():
            name, problem = table.select("position", "problem").row(0)
            raise DataError(
                f"No position can be priced. {name}: {problem.rstrip('.')}.", "Check the file, the date and `data`."
            )
        return table

    def scenarios(self) -> pl.DataFrame:
        """The `profit` of all that was valued, by `currency`, `vol_shock` and `spot_shock`."""
        return pl.concat(self._grids).group_by("currency", "vol_shock", "spot_shock", maintain_order=True).sum()

    def _valuation(self, dataset: Dataset, when: DateLike, rows: pl.DataFrame) -> Valuation:
        day, trained = self.fit(dataset, when)
        self.model = trained.name
        return Valuation.of(day, trained.calibrate(day), rows, self.threads)

    def _shocked(self, now: Valuation) -> pl.DataFrame:
        moves, shifts = self.shocks.spot, self.shocks.vol
        grid = {"spot_shock": np.tile(moves, len(shifts)), "vol_shock": np.repeat(shifts, len(moves))}
        profits = now.shocked(moves, shifts, self.shocks.smile).ravel()
        return pl.DataFrame({"currency": now.day.venue.currency, **grid, "profit": profits})

    def _with_profits(self, rows: pl.DataFrame, now: Valuation, dataset: Dataset, since: DateLike) -> pl.DataFrame:
        """The valued rows with each position's profit and its parts, or else the reason why it has none."""
        too_late = UsageError(f"`since={since}` is not before the quotes of {now.day.date}.", "Give an earlier day.")
        if since != "latest" and to_moment(since)[0] > now.day.date:
            raise too_late
        start, trained = self.fit(dataset, since)
        if start.instant >= now.day.instant:
            raise too_late
        # What has expired is no longer listed, so the earlier day tells its root and its size.
        is_over = now.positions.select(pl.col("problem").eq_missing(EXPIRED) | (pl.col("tau") <= 0)).to_series()
        held = rows.with_columns(
            pl.when(is_over).then(name).otherwise(now.positions[name]).alias(name)
            for name in ("root", "multiplier", "problem")
        )
        before = Valuation.of(start, trained.calibrate(start), held, self.threads)
        if is_over.any():
            opens, ends = (day.instant.replace(tzinfo=None) for day in (start, now.day))
            spots = dataset.stated_spots().filter(pl.col("time").is_between(opens, ends, "right"))
            rows = rows.with_columns(before.positions["root", "multiplier"])
            now = Valuation.of(now.day, now.surface, rows, self.threads, spots)
        first = start.date
        for jump in jumps(dataset, first, now.day.date):
            if jump.is_split and jump.after > first:
                raise DataError(f"The underlying splits on {jump.after}.", f"Give `since={jump.after}` or later.")
        if (paid := before.dividends_until(now.day)) and "underlying" in rows["kind"]:
            words = f"{now.day.symbol} went ex a dividend of {paid:.2f}. That cash is not in the profit on its shares."
            self.notes.append(Note(words, "dividend paid", amount=paid))
        is_unsettled = (pl.col("problem") == EXPIRED) & (before.positions["tau"] > 0)
        problem = pl.coalesce(
            pl.when(is_unsettled).then(pl.lit(f"{EXPIRED}, and the data set has no price of the time when it settled")),
            "problem",
            f"no profit, as on {first} " + before.positions["problem"],
        )
        return _sized(now).hstack(now.explained(before)).with_columns(problem=problem, since=first)


def with_underlyings(
    positions: pl.DataFrame, catalogue: Catalogue, symbol: str | None, notes: list[Note]
) -> pl.DataFrame:
    """The positions that are asked for, with the stored symbol of each one's `underlying`, or else a `problem`."""
    names = positions["symbol"].unique(maintain_order=True).drop_nulls()
    known = {name: catalogue.stored_symbol(name) for name in names}
    roots = [name for name, stored in known.items() if stored and name in catalogue.venues[stored].roots]
    if list(catalogue.venues) == [""] and len(names) == 1:
        known[names[0]] = ""
        notes.append(Note(f"The data set names no underlying, and is taken to hold {names[0]}.", "unnamed underlying"))
    default = None
    if symbol is not None or len(catalogue.venues) == 1 or not len(names):
        default = catalogue.underlying(symbol)
    name = pl.col("symbol")
    stored = name.replace_strict(known, default=None, return_dtype=pl.String)
    positions = positions.with_columns(
        underlying=pl.when(name.is_null()).then(pl.lit(default, pl.String)).otherwise(stored),
        root=pl.coalesce("root", pl.when(name.is_in(roots)).then(name)),
    )
    if symbol is not None:
        # What cannot be read, or has a root like SPY1, may be of this underlying, and so stays to be named.
        may_belong = pl.col("underlying").is_null() & name.str.contains(
            rf"^\W*{pl.escape_regex(default or '')}([^A-Z.]|$)"
        )
        if (positions := positions.filter((pl.col("underlying") == default) | may_belong)).is_empty():
            raise DataError(f"No position is in {default}.", "Check `symbol`, or leave it out.")
    missing = (
        pl.when(name.is_null())
        .then(pl.lit("it names no underlying"))
        .otherwise(pl.lit(f"data set {catalogue.name!r} has no such underlying"))
    )
    return positions.with_columns(problem=pl.coalesce("problem", pl.when(pl.col("underlying").is_null()).then(missing)))


def _sized(now: Valuation) -> pl.DataFrame:
    """The positions with the value and Greeks of all that is held. A future is settled daily, and worth nothing."""
    units, day = pl.col("units"), now.day
    level = pl.when((pl.col("kind") == "future") | day.carry.on_futures).then("level").otherwise(day.spot)
    return now.positions.with_columns(
        pl.col(GREEKS).name.prefix("unit_"),
        pl.col(GREEKS) * units,
        value=units * pl.col("price") * pl.when(kind="future").then(0).otherwise(1),
        cash_delta=units * pl.col("delta") * level,
        cash_gamma=units * pl.col("gamma") * level**2 / 100,
        symbol=pl.lit(day.symbol, pl.String),
        currency=pl.lit(day.venue.currency),
        spot=day.spot,
        date=day.date,
    )


def sums_of(table: pl.DataFrame, notes: list[Note]) -> dict[str, Any]:
    """The sums of a valued book, as the fields of the result of `risk`."""
    priced, profits = table.drop_nulls("price"), [name for name in _PROFITS if name in table]

    def summed(*key: str, also: Sequence[str] = ()) -> pl.DataFrame:
        sums = [pl.when(pl.col(name).count() > 0).then(pl.sum(name)) for name in (*also, *_MONEY, *profits)]
        return priced.group_by(key).agg(pl.len().alias("positions"), *sums).sort(key)

    totals, underlyings = summed("currency"), summed("symbol", "currency", "date", "spot", also=GREEKS[:2])
    total = totals.row(0, named=True) if len(totals) == 1 else {}
    one = underlyings.row(0, named=True) if len(underlyings) == 1 else {}
    unpriced = table.drop_nulls("problem").select("position", "quantity", "problem")
    explained = None
    if total.get("profit") is not None:
        explained = {"profit": total["profit"]} | {part: total[f"{part}_profit"] for part in PARTS}
    return {
        **{name: total.get(name) for name in ("currency", *_MONEY)},
        **{name: one.get(name) for name in GREEKS[:2]},
        "date": priced["date"].max(),
        "positions": len(table),
        "complete": unpriced.is_empty(),
        "since": priced["since"].min() if "since" in priced else None,
        "explained": explained,
        "totals": totals,
        "underlyings": underlyings,
        "expiries": summed("symbol", "expiry", "currency", also=GREEKS[:2]),
        "unpriced": unpriced,
        "notes": one_of_each_kind([*mark_notes(priced), *notes]),
        "table": table.select(*_COLUMNS, *profits, "problem"),
    }
