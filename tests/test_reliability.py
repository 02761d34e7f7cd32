"""Kills, full disks, races and damage: nothing stored is lost, and each message names the cure."""

import datetime as dt
import json
import random
import re
import resource
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, ROOT, black_chain, small_disk, start, store, wait_for
from volcli import DataError, StoreError
from volcli.ingest.cleaning import batches
from volcli.ingest.cleaning.contracts import MOST_SNAPSHOTS_A_DAY

LONG_TRAINING = ("train", "--epochs", "50000", "--members", "1")
VENDOR = ("--iv", "vendor")
"""Where only the writing is on trial: solving for vols would take most of the time."""


def statuses():
    return volcli.list_runs().runs["status"].to_list()


def started_training(*arguments):
    process = start(*arguments)
    wait_for(lambda: len(volcli.list_runs().runs.filter(pl.col("epoch") > 0, status="running")))
    return process


def test_a_kill_at_any_point_of_an_import_leaves_all_or_nothing(years, home):
    later, options = [years[2011], years[2012]], volcli.ImportOptions(iv="vendor")
    volcli.import_chains(years[2010], options)
    before, folder = volcli.quotes().table, home / "datasets/simulated"
    for new_files in (1, 2, 3, 4, 5):
        known, process = set(folder.iterdir()), start("data", "import", *later, *VENDOR)
        while process.poll() is None and len(
            {path.name[-30:] for path in set(folder.iterdir()) - known if path.name[0] != "."}
        ) < new_files - 1 + (new_files == 1):
            time.sleep(0.0005)
        process.kill()
        process.communicate()
        assert volcli.dataset_info().last.year in (2010, 2012)
        assert_frame_equal(volcli.quotes(last="2010-12-31").table, before)
    assert volcli.import_chains(later, options).last.year == 2012
    for paths in (years[2010], later):
        volcli.import_chains(paths, replace(options, name="undisturbed"))
    assert len(list(folder.iterdir())) <= len(list((home / "datasets/undisturbed").iterdir()))


@pytest.mark.parametrize(
    "command",
    [
        "data market vix.csv",
        "train --epochs 3",
        "sweep --arch 4 --seeds 1 --epochs 9",
        "screen 2021-03-01",
        "data export -o out.csv",
        "runs import model.zip",
        "data demo",
    ],
)
def test_killing_a_writing_command_loses_nothing(small, cli, command):
    Path("vix.csv").write_text("date,value\n2021-01-04,20\n")
    Path("out.csv").write_text("mine\n")
    run, generator = volcli.show_run("latest").run, random.Random(command)
    expected = volcli.evaluate(run, first="2021-12-20").rmse
    volcli.export_run(run, "model.zip")
    for _ in range(3):
        process = start(*command.split())
        time.sleep(generator.uniform(0.3, 1.2))
        process.kill()
        process.communicate()
        assert set(statuses()) <= {"finished", "dead"}
        assert volcli.evaluate(run, first="2021-12-20").rmse == expected
        assert len(pl.read_csv("out.csv")) in (0, volcli.dataset_info().kept)
    assert cli(*command.split()).code == 0


@pytest.mark.parametrize(
    "command", ["data import {} --name small", "train --epochs 100 --members 1 --arch 32x32", "data export -o out.csv"]
)
def test_a_full_disk_changes_nothing(small, years, command):
    Path("out.csv").write_text("mine")
    quarter = pl.read_parquet(years[2010]).filter(pl.col("[QUOTE_DATE]") < "2010-04")
    quarter.write_parquet("quarter.parquet", metadata=pl.read_parquet_metadata(years[2010]))
    before, process = (
        volcli.quotes().table,
        start(*command.format("quarter.parquet").split(), preexec_fn=small_disk(60_000)),
    )
    error = process.communicate()[1]
    assert (process.returncode, "Traceback" in error) == (1, False), error
    assert re.search(r"Could not write [^:]*: (File too large|No space left on device)\.", error), error
    assert_frame_equal(volcli.quotes().table, before)
    assert (statuses(), Path("out.csv").read_text()) == (["finished"], "mine")


def test_imports_at_once_all_land(years):
    processes = [start("data", "import", years[year], *VENDOR) for year in (2010, 2011, 2012)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    assert volcli.dataset_info().years["missing"].to_list() == [0, 0, 0]


def test_screens_at_once_share_one_model(small):
    outputs = [process.communicate()[0] for process in [start("screen", "2021-06-30", "--json") for _ in range(3)]]
    assert len(set(outputs)) == 1
    assert json.loads(outputs[0])["run"] in volcli.list_runs().runs.filter(purpose="screen")["run"].item()


def test_ctrl_c_leaves_no_half_written_run(small, home):
    process = started_training(*LONG_TRAINING)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert (process.returncode, len(list((home / "runs").iterdir()))) == (130, 1)


def test_a_killed_run_shows_as_dead(small):
    process = started_training(*LONG_TRAINING)
    process.kill()
    process.communicate()
    assert statuses() == ["finished", "dead"]
    volcli.remove_runs(["latest"])
    assert statuses() == ["finished"]


def test_a_detached_job_outlives_its_parent_and_can_be_stopped(small):
    parent = started_training(*LONG_TRAINING, "--detach", "--json")
    job = json.loads(parent.communicate()[0])["job"]
    assert [(found.job, found.status) for found in volcli.list_runs().jobs] == [(job, "running")]
    volcli.stop(job)
    wait_for(lambda: not volcli.list_runs().jobs)
    assert statuses() == ["finished"]
    volcli.start_job(["train", "--data", "nothing"])
    assert (
        "no data set" in wait_for(lambda: [job for job in volcli.list_runs().jobs if job.status == "failed"])[0].message
    )


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("runs/*/model.safetensors", "evaluate latest"),
        ("runs/*/events.jsonl", "runs show latest"),
        ("runs/*/run.json", "runs show latest"),
        ("runs/*/days.parquet", "evaluate latest"),
        ("datasets/small/*.kept.safetensors", "fit latest"),
        ("datasets/small/*.expiries.parquet", "train"),
        ("datasets/small/*.snapshots.parquet", "data info"),
        ("datasets/small/dataset.json", "screen latest"),
    ],
)
def test_a_truncated_file_is_named_with_its_cure(small, cli, home, pattern, command):
    [path] = home.glob(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    outcome = cli(*command.split())
    assert (outcome.code, f"{path} is damaged" in outcome.err) == (1, True)
    assert cli("runs").code == cli("data", "list").code == 0
    assert cli(*outcome.err.split("`")[1].split()[1:]).code == 0
    assert not path.exists()


def test_a_newer_format_is_refused(home):
    store(black_chain())
    manifest = home / "datasets/test/dataset.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 3'))
    for call in (volcli.quotes, lambda: store(black_chain(date=dt.date(2023, 10, 3)))):
        with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
            call()
    assert len(list(manifest.parent.iterdir())) == 6


@pytest.mark.parametrize("folder", sorted((ROOT / "tests/stores").glob("format-*")), ids=lambda folder: folder.name)
def test_stores_of_every_format_open_whole(folder, home):
    """Never edit these stores: they are what users have."""
    shutil.copytree(folder, home)
    expected = json.loads((home / "expected.json").read_text())
    assert volcli.quotes().table["iv"].sum() == pytest.approx(expected["sum_of_vols"], rel=1e-12)
    assert volcli.market_series().series["name"].to_list() == expected["series"]
    for run, rmse in expected["test_rmse"].items():
        assert volcli.evaluate(run).rmse == pytest.approx(rmse, rel=1e-4)
        shown = volcli.show_run(run)
        assert len(shown.epochs) == (3 if shown.model == "mlp" else 0)


@pytest.mark.parametrize(
    "command",
    ["train --arch 2048x2048x2048", "sweep --seeds 100 --arch {}", "data import huge.csv", "data import huge.json"],
)
def test_limits_refuse_under_a_memory_cap(command):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    for name, size in (("huge.csv", 2**36), ("huge.json", 2**31)):
        with Path(name).open("wb") as sparse:
            sparse.write(b"{")
            sparse.truncate(size)
    arguments = command.format(",".join(map(str, range(1, 2000)))).split()
    assert "limit" in start(*arguments, "--threads", "1", preexec_fn=limit).communicate()[1]


def test_a_day_may_have_as_many_snapshots_as_the_limit_and_no_more():
    opening = dt.datetime.combine(DAY, dt.time(9, 31))
    times = pl.DataFrame({"date": [opening + dt.timedelta(seconds=15 * n) for n in range(MOST_SNAPSHOTS_A_DAY + 1)]})
    day = times.join(black_chain(days=(30,), strikes=(440, 450, 460)).drop("date"), how="cross")
    with pytest.raises(DataError, match="over 1,500 snapshots"):
        store(day, snapshots="all")
    assert store(day.filter(pl.col("date") < pl.max("date")), snapshots="all").snapshots == MOST_SNAPSHOTS_A_DAY


def test_a_day_may_have_as_many_quotes_as_the_limit_and_no_more(monkeypatch):
    chain, options = black_chain(), volcli.ImportOptions(exercise="european", rate=0.05)
    for symbol in ("AAA", "BBB", "CCC"):
        chain.with_columns(symbol=pl.lit(symbol)).write_csv(f"{symbol}.csv")
    monkeypatch.setattr(batches, "BATCH_QUOTES", len(chain))
    monkeypatch.setattr(batches, "MOST_QUOTES_A_DAY", 2 * len(chain))
    with pytest.raises(DataError, match=f"{DAY} has over {2 * len(chain)} quotes"):
        volcli.import_chains(["AAA.csv", "BBB.csv", "CCC.csv"], options)
    assert volcli.import_chains(["AAA.csv", "BBB.csv"], options).read == 2 * len(chain)
