"""Imports on a real local Dask cluster."""

import datetime as dt
import os
import signal
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

import volcli
from chains import black_chain
from volcli import Watch
from volcli.demo.stocks import write_stocks
from volcli.ingest.cleaning import batches

OPTIONS = volcli.ImportOptions(name="spread", rate=0.04)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as running:
        yield running


@pytest.fixture
def folder(monkeypatch, built_once):
    """Simulated stocks, some paying dividends, with each day's calls and puts in different files."""
    monkeypatch.setattr(batches, "BATCH_QUOTES", 4000)
    quotes = pl.read_parquet(built_once("stocks.parquet", lambda draft: write_stocks(draft, 0, 1)))
    days = quotes["date"].unique().sort()[::6][:12]
    (folder := Path("chains")).mkdir()
    for (month, right), rows in quotes.filter(pl.col("date").is_in(days.implode())).group_by(
        pl.col("date").dt.month(), "right"
    ):
        rows.write_csv(folder / f"{month}-{right}.csv")
    (folder / "notes.csv").write_text("who,what\nme,this\n")
    return folder


def assert_same_as_on_one_machine(report, folder):
    alone = volcli.import_chains(folder, replace(OPTIONS, name="alone"))
    assert replace(report, dataset="alone") == alone
    assert_frame_equal(volcli.quotes("spread").table, volcli.quotes("alone").table, check_exact=True)


def test_a_cluster_stores_what_one_machine_does_though_a_worker_dies(cluster, folder, home):
    victims, tasks = [next(iter(cluster.workers.values())).pid], set()

    def kill_one(progress):
        tasks.add(progress.task)
        if progress.task == "Cleaning quotes" and victims:
            assert progress.done < progress.total
            os.kill(victims.pop(), signal.SIGKILL)

    report = volcli.import_chains(folder, OPTIONS, scheduler=cluster.scheduler_address, watch=Watch(kill_one))
    assert (victims, "Solving with earlier dividends" in tasks) == ([], True)
    assert "passed over" in [note.kind for note in report.assumptions]
    assert_same_as_on_one_machine(report, folder)
    assert list((home / "imports").iterdir()) == []


def test_a_stopped_import_changes_nothing_and_resumes(cluster, folder, home):
    def stop(progress):
        if progress.task == "Cleaning quotes":
            watch.cancel.set()

    watch = Watch(stop)
    with pytest.raises(volcli.Cancelled):
        volcli.import_chains(folder, OPTIONS, scheduler=cluster.scheduler_address, watch=watch)
    assert volcli.list_datasets().datasets.is_empty()
    finished = {path: path.stat().st_mtime_ns for path in home.glob("imports/*/*/*-[0-9]*.json")}
    assert any(path.name.startswith("batch") for path in finished)

    def check(progress):
        assert {path: path.stat().st_mtime_ns for path in finished} == finished

    report = volcli.import_chains(folder, OPTIONS, scheduler=cluster.scheduler_address, watch=Watch(check))
    assert_same_as_on_one_machine(report, folder)
    again = volcli.import_chains(folder, OPTIONS, scheduler=cluster.scheduler_address)
    assert again.unchanged_days == again.days


def test_a_cluster_names_a_faulty_file_and_takes_no_frame(cluster):
    for day in range(3):
        chain = black_chain(date=dt.date(2023, 10, 2 + day))
        (chain.drop("spot") if day == 2 else chain).write_csv(f"{day}.csv")
    with pytest.raises(volcli.DataError, match=r"2\.csv has no price of the underlying"):
        volcli.import_chains(["0.csv", "1.csv", "2.csv"], OPTIONS, scheduler=cluster.scheduler_address)
    with pytest.raises(volcli.UsageError, match="no frame"):
        volcli.import_chains(chain, OPTIONS, scheduler=cluster.scheduler_address)
