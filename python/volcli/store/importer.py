"""An import from start to end: read, clean, compare with what is stored, commit."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from volcli.core.checks import user_path
from volcli.core.errors import DataError, UsageError
from volcli.core.watch import Watch
from volcli.demo.market import SEED_KEY, simulate_market
from volcli.features.stock_splits import leap_notes
from volcli.ingest import underlying
from volcli.ingest.cleaning.batches import Batch, Batcher
from volcli.ingest.cleaning.cleaning import Surroundings, clean
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.plausibility import check_few
from volcli.ingest.cleaning.refusals import check_readable, nothing_usable
from volcli.ingest.cleaning.report import (
    ImportReport,
    condensed,
    count_dropped,
    describe_method,
    describe_unchanged,
    merged,
)
from volcli.ingest.cleaning.roots import symbol_in_name, underlying_of, with_underlying
from volcli.ingest.cleaning.settings import check_continues, check_file, new_settings
from volcli.ingest.cleaning.spots import check_joins_up
from volcli.ingest.vendors.reader import ChainFile, open_chains
from volcli.store.datasets import DEMO, Dataset, Settings
from volcli.store.home import scratch_folder
from volcli.store.overlap import days_to_leave
from volcli.store.parts import only_days
from volcli.store.series import load_series
from volcli.store.transaction import Transaction, changing

_BATCHES_AT_ONCE = 3
"""Further batches fill the cores while one is in a serial step or waits for the disk. More would only cost memory."""
_CLOSES_KEPT_BEFORE = dt.timedelta(days=400)


def import_chains(
    paths: Sequence[Path], options: ImportOptions, threads: int, watch: Watch, into: Path | None = None
) -> ImportReport:
    """`into` is a folder to use in place of a named data set."""
    options = options.checked()
    with scratch_folder() as scratch:
        files = open_chains(paths, options.hints(), scratch, watch)
        first = next(files)
        stated = options.symbol or _symbol(first)
        symbol = stated or symbol_in_name("_".join(first.name_words).lower())
        with changing(into or _name(options, symbol, first), watch) as change:
            job = _Import(change, options, first, symbol, scratch)
            if symbol and not stated:
                job.assumptions.insert(
                    0, f"The underlying is {symbol}, going by the file's name; --symbol overrides that."
                )
            for file in chain([first], files):
                job.add(file, watch)
            return job.finish(threads, watch)


def _symbol(file: ChainFile) -> str | None:
    first = with_underlying(next(file.quotes(with_vols=False, only=range(50)), pl.DataFrame()))
    return next(filter(None, first.get_column("symbol", default=pl.Series())), None)


def _is_simulated(file: ChainFile) -> bool:
    return SEED_KEY in file.metadata or (file.is_export and "simulated" in file.header)


def _name(options: ImportOptions, symbol: str | None, first: ChainFile) -> str:
    simulated = _is_simulated(first)
    derived = (
        "simulated"
        if simulated
        else re.sub(r"[^\w-]+", "-", symbol or "_".join(first.name_words).lower(), flags=re.ASCII)
    )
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
    faults: list[DataError]


class _Import:
    def __init__(
        self, change: Transaction, options: ImportOptions, first: ChainFile, symbol: str | None, scratch: Path
    ) -> None:
        self._change, self._options, self._first, self._stored = change, options, first, change.before
        simulated = _is_simulated(first)
        self._settings: Settings
        if self._stored:
            check_continues(self._stored, options, symbol, simulated=simulated)
            self._settings, self.assumptions = self._stored.settings, list[str]()
        else:
            self._settings, self.assumptions = new_settings(options, first, symbol, simulated=simulated)
        self._batcher = Batcher(scratch, self._settings.symbol or symbol, with_vols=self._settings.iv == "vendor")
        self._around = _surroundings(options, self._stored, self._batcher.symbol, first.metadata.get(SEED_KEY))
        self._named = {symbol} if symbol and not options.symbol else set()
        self._files_name_symbol = bool(self._stored and _symbol(first))
        self._of_files: list[str] = []

    def add(self, file: ChainFile, watch: Watch) -> None:
        if not file.has_spot and self._options.spot is None:
            raise DataError(f"{file.name} has no price of the underlying.", "Give `spot`.")
        check_file(file, self._settings, self._options)
        if len({(_is_simulated(one), one.metadata.get(SEED_KEY)) for one in (file, self._first)}) > 1:
            raise DataError(
                f"{file.name} and {self._first.name} hold different kinds of data.", "Import each under its own --name."
            )
        self._check_name(file)
        self._of_files += file.notes
        for _ in self._batcher.add(file):
            watch.check()

    def _check_name(self, file: ChainFile) -> None:
        """Rows that name no underlying cannot be sorted out later, so the file's name has to tell."""
        named = symbol_in_name("_".join(file.name_words))
        if named and named not in self._named and not _symbol(file):
            self._named.add(named)
        if len(self._named) > 1:
            raise DataError(
                f"Going by its name, {file.name} is of another underlying: the files hold "
                f"{' and '.join(sorted(self._named))}.",
                "Import each underlying's files on their own.",
            )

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
        sources = cleaned.forwards.filter(is_new)["source"]
        days = cleaned.days.with_columns(part=pl.when(is_new).then(pl.lit(part, pl.String)))
        return _Outcome(days, Counter(dict(sources.value_counts().rows())), cleaned.assumptions, cleaned.faults)

    def _commit(self, outcomes: list[_Outcome]) -> ImportReport:
        days = pl.concat(outcome.days for outcome in outcomes) if outcomes else None
        dropped = dict(self._batcher.dropped) if days is None else count_dropped(days, self._batcher.dropped)
        faults = [fault for outcome in outcomes for fault in outcome.faults]
        left_out = check_few(faults, 0 if days is None else len(days))
        if days is None or not days["kept"].sum():
            raise nothing_usable(dropped, self._batcher.other_symbols)
        read = int(days["read"].sum()) + self._batcher.dropped.total()
        check_readable(dropped, read)
        used = days.filter(pl.col("kept") > 0)
        if isinstance(self._options.spot, float | int) and len(used) > 1:
            raise DataError(f"One --spot cannot hold for {len(used):,} days.", "Give --spot a file of daily closes.")
        written, before = days.drop_nulls("part"), set(self._stored.dates() if self._stored else ())
        added = set(written.filter(pl.col("kept") > 0)["date"])
        if added and self._stored and not (self._options.replace or self._files_name_symbol):
            check_joins_up(written, self._stored.days)
        assumptions = [*self._assumptions(outcomes, written), *left_out] if added else []
        earlier = self._stored.assumptions if self._stored and before - added else []
        self._change.commit(self._settings, self._tables(written) if added else {}, merged(earlier, assumptions))
        assumptions += leap_notes(Dataset(self._change.folder), min(added), max(added)) if added else []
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
            read=read,
            kept=int(days["kept"].sum()),
            dropped=dropped,
            assumptions=[*describe_unchanged(len(used) - len(added), only=not added), *assumptions],
        )

    def _assumptions(self, outcomes: list[_Outcome], written: pl.DataFrame) -> list[str]:
        lines = [*self.assumptions, *condensed(self._of_files)]
        if others := sorted(self._batcher.other_symbols):
            lines.insert(
                0, f"Only {self._batcher.symbol} is imported. For {', '.join(others[:8])}, import again with --symbol."
            )
        lines += condensed([line for outcome in outcomes for line in outcome.assumptions])
        forwards = sum((outcome.forwards for outcome in outcomes), Counter[str]())
        lines += describe_method(written, forwards, self._settings, dividends_given=self._around.dividends is not None)
        return list(dict.fromkeys(lines))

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


def _surroundings(options: ImportOptions, stored: Dataset | None, symbol: str | None, seed: str | None) -> Surroundings:
    spot = (
        underlying.read_closes(user_path(options.spot), [symbol or ""], underlying_of, options.date_order).drop(
            "symbol"
        )
        if isinstance(options.spot, Path | str)
        else options.spot
    )
    dividends = stored.table("dividends") if stored else None
    if options.dividends:
        given = underlying.read_dividends(
            user_path(options.dividends), [symbol or ""], underlying_of, options.date_order
        ).drop("symbol")
        # The file replaces what was known from its first date on, so that a moved ex-date does not count twice.
        dividends = (
            given if dividends is None else pl.concat([dividends.filter(pl.col("date") < given["date"].min()), given])
        )
    series = load_series() if seed is None else simulate_market(int(seed)).series
    return Surroundings(spot, None if options.rate is None else float(options.rate), series, dividends)
