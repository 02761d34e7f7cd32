"""An import from start to end: read, clean, compare with what is stored, commit."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from volcli.data import underlying
from volcli.data.dataset import DEMO, Dataset, Settings
from volcli.data.demo.market import SEED_KEY, simulate_market
from volcli.data.importing.batches import Batch, Batcher
from volcli.data.importing.cleaning import Surroundings, clean
from volcli.data.importing.options import ImportOptions, check_continues, check_file, new_settings
from volcli.data.importing.overlap import days_to_leave
from volcli.data.importing.report import ImportReport, count_dropped, describe_method
from volcli.data.importing.transaction import Transaction, changing
from volcli.data.layouts.reader import ChainFile
from volcli.data.layouts.symbols import symbol_in_name
from volcli.data.market.store import load_series
from volcli.data.parts import only_days
from volcli.data.tables.files import find_files, unpack
from volcli.domain.errors import DataError, UsageError
from volcli.domain.watch import Watch
from volcli.storage.scratch import scratch_folder

_BATCHES_AT_ONCE = 3
"""Further batches fill the cores while one is in a serial step or waits for the disk. More would only cost memory."""
_CLOSES_KEPT_BEFORE = dt.timedelta(days=400)


def import_chains(
    paths: Sequence[Path], options: ImportOptions, threads: int, watch: Watch, into: Path | None = None
) -> ImportReport:
    """`into` is a folder to use in place of a named data set."""
    options, found = options.checked(), find_files(paths)
    with scratch_folder() as scratch:

        def open_files() -> Iterator[ChainFile]:
            for done, path in enumerate(found):
                for file in unpack(path, scratch):
                    watch.report("Reading files", done, len(found))
                    yield ChainFile(file, options.hints())

        files = open_files()
        first = next(files)
        stated = options.symbol or first.symbol()
        symbol = stated or symbol_in_name(first.file.stem)
        with changing(into or _name(options, symbol, first), watch) as change:
            job = _Import(change, options, first, symbol, scratch)
            if symbol and not stated:
                job.assumptions.insert(
                    0, f"The underlying is {symbol}, going by the file's name; --symbol overrides that."
                )
            for file in chain([first], files):
                job.add(file, watch)
            return job.finish(threads, watch)


def _name(options: ImportOptions, symbol: str | None, first: ChainFile) -> str:
    simulated = SEED_KEY in first.table.metadata
    derived = "simulated" if simulated else re.sub(r"[^\w-]+", "-", symbol or first.file.stem, flags=re.ASCII)
    name = options.name if options.name is not None else derived[:60].strip("-_") or "chain"
    if name.lower() == DEMO and not simulated:
        raise UsageError("The name `demo` is kept for the simulated market.", "Give another --name.")
    return name


@dataclass(frozen=True)
class _Outcome:
    days: pl.DataFrame
    """With the `part` that each was written to, or null if it was stored already."""
    forwards: Counter[str]
    assumptions: list[str]


class _Import:
    def __init__(
        self, change: Transaction, options: ImportOptions, first: ChainFile, symbol: str | None, scratch: Path
    ) -> None:
        self._change, self._options, self._first, self._stored = change, options, first, change.before
        simulated = SEED_KEY in first.table.metadata
        self._settings: Settings
        if self._stored:
            check_continues(self._stored, options, symbol, simulated=simulated)
            self._settings, self.assumptions = self._stored.settings, list[str]()
        else:
            self._settings, self.assumptions = new_settings(options, first, symbol, simulated=simulated)
        self._around = _surroundings(options, self._stored, first.table.metadata.get(SEED_KEY))
        self._batcher = Batcher(scratch, self._settings.symbol or symbol, with_vols=self._settings.iv == "vendor")

    def add(self, file: ChainFile, watch: Watch) -> None:
        check_file(file, self._settings, self._options)
        if len({one.table.metadata.get(SEED_KEY) for one in (file, self._first)}) > 1:
            raise DataError(
                f"{file.name} and {self._first.name} hold different kinds of data.", "Import each under its own --name."
            )
        for _ in self._batcher.add(file):
            watch.check()

    def finish(self, threads: int, watch: Watch) -> ImportReport:
        batches, outcomes = self._batcher.batches(), []
        pool = ThreadPoolExecutor(_BATCHES_AT_ONCE if threads > 1 else 1)
        try:
            watch.report("Cleaning quotes", 0, len(batches))
            # Chains grow over the years, so going backward leaves the small batches for the end.
            for outcome in pool.map(lambda batch: self._process(batch, threads), reversed(batches)):
                outcomes.append(outcome)
                watch.report("Cleaning quotes", len(outcomes), len(batches))
        finally:
            pool.shutdown(cancel_futures=True)
        return self._commit([outcome for outcome in reversed(outcomes) if outcome])

    def _process(self, batch: Batch, threads: int) -> _Outcome | None:
        if (quotes := batch()).is_empty():
            return None
        cleaned = clean(quotes, self._settings, self._around, threads)
        settled = days_to_leave(cleaned.days, self._stored, replace=self._options.replace) if self._stored else []
        is_new = ~pl.col("date").is_in(pl.Series(settled, dtype=pl.Date).implode())
        part = None
        if len(settled) < len(cleaned.days):
            part = self._change.write_part(only_days(cleaned.tables, is_new) if settled else cleaned.tables)
        forwards = Counter(
            dict(cleaned.tables["expiries"].filter(pl.col("kept") > 0)["forward_source"].value_counts().rows())
        )
        return _Outcome(
            cleaned.days.with_columns(part=pl.when(is_new).then(pl.lit(part, pl.String))), forwards, cleaned.assumptions
        )

    def _commit(self, outcomes: list[_Outcome]) -> ImportReport:
        days = pl.concat(outcome.days for outcome in outcomes) if outcomes else None
        dropped = dict(self._batcher.dropped) if days is None else count_dropped(days, self._batcher.dropped)
        if days is None or not days["kept"].sum():
            raise self._nothing_usable(dropped)
        used = days.filter(pl.col("kept") > 0)
        if isinstance(self._options.spot, float | int) and len(used) > 1:
            raise DataError(f"One --spot cannot hold for {len(used):,} days.", "Give --spot a file of daily closes.")
        forwards = sum((outcome.forwards for outcome in outcomes), Counter[str]())
        assumptions = [*self.assumptions, *(line for outcome in outcomes for line in outcome.assumptions)]
        assumptions += describe_method(
            days, forwards, self._settings, dividends_given=self._around.dividends is not None
        )
        if others := sorted(self._batcher.other_symbols):
            assumptions.insert(
                0, f"Only {self._batcher.symbol} is imported. For {', '.join(others[:8])}, import again with --symbol."
            )
        assumptions = list(dict.fromkeys(assumptions))

        written, before = days.drop_nulls("part"), set(self._stored.dates() if self._stored else ())
        self._change.commit(self._settings, self._tables(written) if len(written) else {}, assumptions)
        added = set(written.filter(pl.col("kept") > 0)["date"])
        return ImportReport(
            dataset=self._change.folder.name,
            simulated=self._settings.simulated,
            symbol=self._settings.symbol,
            days=len(used),
            first=used["date"][0],
            last=used["date"][-1],
            new_days=len(added - before),
            replaced_days=len(added & before),
            unchanged_days=len(used) - len(added),
            read=int(days["read"].sum()) + self._batcher.dropped.total(),
            kept=int(days["kept"].sum()),
            dropped=dropped,
            assumptions=assumptions,
        )

    def _tables(self, written: pl.DataFrame) -> dict[str, pl.DataFrame]:
        closes = written.select("date", "spot").drop_nulls()
        if isinstance(self._around.spot, pl.DataFrame):
            # Realized vol then has every session, also where the chain has only some.
            closes = self._around.spot.filter(
                pl.col("date").is_between(written["date"][0] - _CLOSES_KEPT_BEFORE, written["date"][-1])
            )
        days = written
        if self._stored:
            days = pl.concat([self._stored.days, days])
            untouched = self._stored.days.join(written, on="date", how="anti").select("date", "spot").drop_nulls()
            closes = pl.concat([self._stored.closes, closes, untouched])
        tables = {"days": days, "closes": closes}
        if self._around.dividends is not None:
            tables["dividends"] = self._around.dividends
        tables = {kind: table.unique("date", keep="last").sort("date") for kind, table in tables.items()}
        return tables | ({"series": self._around.series} if self._settings.simulated else {})

    def _nothing_usable(self, dropped: dict[str, int]) -> DataError:
        why = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items()) or "the files have no rows"
        steps = {
            "other symbol": f"The files hold {', '.join(sorted(self._batcher.other_symbols)[:8])}: check --symbol.",
            "no spot": "Give a --spot file that covers these dates.",
            "market closed": "Check the date, or give --calendar for another exchange.",
            "expired": (
                "Check --date. Options on their last day need --min-days 0 and a time, as in --date '2024-05-17 14:30'."
            ),
            "expiry too near": "Lower --min-days to keep them.",
            "expiry too far": "Raise --max-days to keep them.",
        }
        commonest = max(dropped, key=dropped.__getitem__, default="")
        return DataError(
            f"No usable quotes: {why}.",
            steps.get(commonest, "Give a chain with bids and asks, saved while the market was open."),
        )


def _surroundings(options: ImportOptions, stored: Dataset | None, seed: str | None) -> Surroundings:
    spot = (
        underlying.read_closes(Path(options.spot), options.date_order)
        if isinstance(options.spot, Path | str)
        else options.spot
    )
    dividends = stored.table("dividends") if stored else None
    if options.dividends:
        given = underlying.read_dividends(Path(options.dividends), options.date_order)
        # The file replaces what was known from its first date on, so that a moved ex-date does not count twice.
        dividends = (
            given if dividends is None else pl.concat([dividends.filter(pl.col("date") < given["date"].min()), given])
        )
    series = load_series() if seed is None else simulate_market(int(seed)).series
    return Surroundings(spot, None if options.rate is None else float(options.rate), series, dividends)
