"""An import's reading and cleaning on a Dask cluster.

Each finished step leaves a record in a folder that all machines share, and is not run again. Records are JSON, so that
nothing in that folder is ever run as code.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

import volcli
from volcli.core.cluster import Cluster
from volcli.core.errors import DataError, VolcliError
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.cleaning.batches import Batch, SharedBatcher
from volcli.ingest.cleaning.intake import Intake, Origin
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.cleaning.solving import SIGHTINGS_LAST, ImpliedDividends
from volcli.ingest.cleaning.tally import Tally
from volcli.ingest.cleaning.underlyings import Underlyings
from volcli.ingest.files.formats import passed_over_notes
from volcli.ingest.files.sources import File, Paths, Unpacker, find_files
from volcli.ingest.files.table import WrongTable
from volcli.ingest.vendors.reader import open_chains
from volcli.market.filters import Settings
from volcli.store.batch_writer import BatchWriter, WrittenBatch
from volcli.store.home import Format, checksum, home
from volcli.store.parts import Part
from volcli.store.transaction import Transaction

_FORMAT = Format(1, "Delete its folder, and run the import again.")
_JOB = "import.json"

_Record = dict[str, Any]


class ClusterImport:
    """The steps of one import, as a cluster runs them. They wait in `folder` until the import has ended."""

    def __init__(
        self, cluster: Cluster, paths: Paths, options: ImportOptions, change: Transaction, series: pl.DataFrame
    ) -> None:
        self._cluster, root = cluster, home() / "imports" / change.name
        unpacker = Unpacker(root)
        self._files = [replace(file, path=file.path.absolute()) for file in unpacker.listed(paths)]
        self._passed_over = unpacker.passed_over
        read = [*(file.path for file in self._files), *find_files(list(options.files().values()))]
        read += sorted((home() / "venues").glob("*.toml"))
        stamps = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in read]
        self.folder = root / checksum(options, stamps, change.tables, series.hash_rows().sum())
        if not self.folder.exists():
            shutil.rmtree(root, ignore_errors=True)
        _FORMAT.write_json(self.folder / _JOB, {"volcli": volcli.__version__})

    def discard(self) -> None:
        """Forgets the finished steps."""
        shutil.rmtree(self.folder.parent, ignore_errors=True)

    def read(self, intake: Intake, watch: Watch) -> Iterator[None]:
        """Reads the files into `intake`, and yields after each. The first is read alone, and settles the venues."""
        steps = [(f"file-{number}", file) for number, file in enumerate(self._files)]
        passed_over, done = list(self._passed_over), 0
        for wave in (steps[:1], steps[1:]):
            for (name, file), record in zip(wave, self._run(_read, _Reader.of(intake), wave, watch), strict=True):
                if not intake.underlyings.join(record["underlyings"]):
                    # An earlier file has settled a venue otherwise, as it would on one machine.
                    [record] = self._run(_read, _Reader.of(intake), [(f"{name}-again", file)], watch)
                    intake.underlyings.join(record["underlyings"])
                for piece, sizes in record["pieces"].items():
                    intake.batcher.add_written(piece, sizes)
                intake.dropped.update(record["dropped"])
                intake.file_notes.append([Note(**note) for note in record["notes"]])
                passed_over += record["passed_over"]
                watch.report("Reading files", done := done + 1, len(steps))
                yield
        intake.file_notes.append(passed_over_notes(passed_over))

    def write(self, writer: BatchWriter, batches: list[Batch], watch: Watch) -> list[WrittenBatch]:
        """Makes a part of each batch, in the writer's folder.

        No batch waits for the dividends that earlier ones show. Those that have some to learn of are solved again.
        """
        seen, shared = writer.stored_sightings().table(), replace(writer, folder=self.folder)
        steps = [(f"batch-{number}", (batch, seen.clear())) for number, batch in enumerate(batches)]
        outcomes, again = self._outcomes(shared, steps, "Cleaning quotes", watch), {}
        for name, (batch, _) in steps:
            if (outcome := outcomes[name]) and len(days := outcome.tally.snapshots.cast({"symbol": pl.String})):
                seen = seen.filter(pl.col("date") > days["date"].min() - SIGHTINGS_LAST)  # type: ignore[operator]
                seen = seen.join(days, on=["symbol", "date"], how="anti")
                if len(earlier := seen.filter(pl.col("date") < days["date"].max()).join(days, on="symbol", how="semi")):
                    again[name] = f"{name}-again", (batch, earlier)
                seen = pl.concat([seen, ImpliedDividends.among(days).table()])
        solved = self._outcomes(shared, list(again.values()), "Solving with earlier dividends", watch)
        outcomes |= dict(zip(again, solved.values(), strict=True))
        writer.folder.mkdir(parents=True, exist_ok=True)
        for file in (file for outcome in outcomes.values() if outcome and outcome.part for file in outcome.part.files):
            (self.folder / file).replace(writer.folder / file)
        return list(filter(None, outcomes.values()))

    def _outcomes(
        self, writer: BatchWriter, steps: Sequence[tuple[str, object]], task: str, watch: Watch
    ) -> dict[str, WrittenBatch | None]:
        outcomes = {}
        for (name, _), record in zip(steps, self._run(_write, writer, steps, watch), strict=True):
            outcomes[name] = _outcome_of(record, self.folder) if record["tables"] else None
            watch.report(task, len(outcomes), len(steps))
        return outcomes

    def _run(
        self, step: Callable[..., _Record], worker: object, steps: Sequence[tuple[str, object]], watch: Watch
    ) -> Iterator[_Record]:
        """The record of each step in turn. Those without one are all sent to the cluster first."""
        cluster, paths = self._cluster, [self.folder / f"{name}.json" for name, _ in steps]
        shared = cluster.share(worker)
        futures = {
            path: cluster.submit(_recorded, path, step, shared, cluster.share(item))
            for path, (_, item) in zip(paths, steps, strict=True)
            if not _is_finished(path)
        }
        for path in paths:
            if path in futures:
                cluster.result(futures.pop(path), watch)
            yield _FORMAT.read_json(path)


def _is_finished(path: Path) -> bool:
    """Whether a step has a record, and its files have not gone into an import that then failed."""
    return path.exists() and all((path.parent / file).exists() for file in _FORMAT.read_json(path)["files"])


def _recorded(path: Path, step: Callable[..., _Record], worker: object, item: object) -> None:
    """Runs a step on a worker, and leaves its record."""
    if not (job := path.parent / _JOB).exists():
        raise VolcliError(f"A worker does not see {path.parent}.", "Keep the store in a folder that all workers share.")
    if (version := _FORMAT.read_json(job)["volcli"]) != volcli.__version__:
        raise VolcliError(f"A worker has volcli {volcli.__version__}.", f"Install {version} on every worker.")
    _FORMAT.write_json(path, step(worker, item, path))


@dataclass(frozen=True)
class _Reader:
    """What a worker needs to go on with an `Intake`."""

    options: ImportOptions
    settings: Settings
    underlyings: Underlyings
    series: pl.DataFrame
    first: Origin

    @classmethod
    def of(cls, intake: Intake) -> "_Reader":
        options = replace(intake.options, **intake.options.files())  # type: ignore[arg-type]
        underlyings = replace(deepcopy(intake.underlyings), options=options)
        return cls(options, intake.settings, underlyings, intake.series, intake.first)


def _read(reader: _Reader, file: File, path: Path) -> _Record:
    batcher, passed_over = SharedBatcher(path.parent), []
    underlyings = deepcopy(reader.underlyings)
    intake = Intake(reader.options, reader.settings, underlyings, reader.series, batcher, reader.first)
    if not file.path.exists():
        raise VolcliError(f"A worker does not see {file.path}.", "Keep the files in a folder that all workers share.")
    with TemporaryDirectory() as scratch:
        try:
            for chain in open_chains(file, reader.options.hints(), Path(scratch), UNWATCHED):
                list(intake.add(chain))
        except WrongTable:
            if not file.was_found:
                raise
            passed_over.append(file.name)
    notes = [note for notes in intake.file_notes for note in notes]
    passed_over += [name for note in notes if note.kind == "passed over" for name in note.facts["files"]]
    return {
        "files": list(batcher.written),
        "pieces": batcher.written,
        "underlyings": underlyings.as_record(),
        "dropped": intake.dropped,
        "notes": [note.as_record() for note in notes if note.kind != "passed over"],
        "passed_over": passed_over,
    }


def _write(writer: BatchWriter, item: tuple[Batch, pl.DataFrame], path: Path) -> _Record:
    batch, seen = item
    if not (outcome := writer.write(batch, (ImpliedDividends.among(seen), ImpliedDividends()), 1)):
        return {"files": [], "tables": {}}
    tally = outcome.tally
    tables = {"snapshots": tally.snapshots, "written": outcome.written, "superseded": outcome.superseded}
    names = {kind: f"{path.stem}.{kind}.parquet" for kind, table in tables.items() if table is not None}
    for kind, table in tables.items():
        if table is not None:
            _FORMAT.write_table(path.parent / names[kind], table)
    return {
        "files": sorted(outcome.part.files) if outcome.part else [],
        "tables": names,
        "part": outcome.part and asdict(outcome.part),
        "forwards": tally.forwards,
        "lost": tally.lost,
        "notes": [note.as_record() for note in tally.notes],
        "faults": [(symbol, *fault.args) for symbol, fault in tally.faults],
    }


def _outcome_of(record: _Record, folder: Path) -> WrittenBatch:
    tables = {kind: _FORMAT.read_table(folder / name) for kind, name in record["tables"].items()}
    notes = [Note(**note) for note in record["notes"]]
    faults = [(symbol, DataError(*words)) for symbol, *words in record["faults"]]
    tally = Tally(tables["snapshots"], Counter(record["forwards"]), Counter(record["lost"]), notes, faults)
    return WrittenBatch(tally, record["part"] and Part(**record["part"]), tables["written"], tables.get("superseded"))
