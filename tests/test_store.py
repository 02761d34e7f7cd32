"""The store: filters that change on reading, parts that are merged, and data sets of earlier formats."""

import datetime as dt
import json
import re
import shutil
import time

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, ROOT, black_chain, small_disk, start, store
from volcli.core.atomic import replacing
from volcli.core.watch import Watch
from volcli.store.catalogue import lock_of
from volcli.store.columns import read_columns, write_columns
from volcli.store.datasets import Dataset

TERMS = (2, 30, 60, 800)


def days_to_expiry(quotes):
    return (quotes["expiry"] - quotes["date"]).dt.total_days().unique().sort().to_list()


def test_fit_and_price_use_every_expiry_and_vol_and_training_keeps_its_filters():
    store(black_chain(days=TERMS, vol=lambda *_: 2.5))
    store(black_chain(days=TERMS), "calm")
    assert days_to_expiry(volcli.quotes("calm").table) == [30, 60]
    found = volcli.fit(DAY, data="test")
    assert days_to_expiry(found.table) == list(TERMS)
    assert found.expiries["atm"].to_list() == pytest.approx([2.5] * 4, abs=2e-3)
    assert days_to_expiry(volcli.fit(DAY, data="test", min_days=7, max_days=45).table) == [30]


def test_changed_filters_give_what_an_import_with_them_gives_and_lose_nothing():
    chain, limits = black_chain(days=TERMS), {"min_days": 0, "max_days": 45, "filters": "classic"}
    store(chain)
    store(chain, "direct", **limits)
    before, direct = volcli.quotes("test").table, volcli.quotes("direct").table
    assert days_to_expiry(direct) == [2, 30]
    assert_frame_equal(volcli.quotes("test", filters=volcli.FilterOptions(**limits)).table, direct)
    assert volcli.set_filters("test", volcli.FilterOptions(**limits)).kept == len(direct)
    assert_frame_equal(volcli.quotes("test").table, direct)
    volcli.set_filters("test", volcli.FilterOptions("default", 7, 365))
    assert_frame_equal(volcli.quotes("test").table, before)


def test_daily_imports_are_merged_into_few_files_and_equal_one_import(home):
    days = [
        black_chain(date=day) for day in pl.date_range(DAY, DAY + dt.timedelta(25), eager=True) if day.weekday() < 5
    ]
    for day in days:
        store(day)
    store(pl.concat(days), "bulk")
    assert_frame_equal(volcli.quotes("test").table, volcli.quotes("bulk").table, check_exact=True)
    assert len(list((home / "datasets/test").glob("*.kept.safetensors"))) <= 8 < len(days)


def test_other_expiries_of_a_stored_day_join_it():
    store(black_chain(days=(30,)))
    store(black_chain(days=(60,)))
    assert days_to_expiry(volcli.quotes().table) == [30, 60]


def test_a_file_is_screened_without_a_store(home):
    found = volcli.screen_file(black_chain(), volcli.ImportOptions(exercise="european", rate=0.05))
    assert (found.quotes > 0, list(home.glob("datasets/*"))) == (True, [])


def test_a_migration_that_is_killed_at_any_point_loses_nothing(home):
    shutil.copytree(ROOT / "tests/stores/format-1", home)
    expected, folder = volcli.quotes().table, home / "datasets/simulated"
    for new_files in (1, 3, 5):
        shutil.rmtree(home)
        shutil.copytree(ROOT / "tests/stores/format-1", home)
        known, process = set(folder.iterdir()), start("data", "info")
        while process.poll() is None and len(set(folder.iterdir()) - known) < new_files:
            time.sleep(0.0002)
        process.kill()
        process.communicate()
        assert_frame_equal(volcli.quotes().table, expected, check_exact=True)


def test_a_migration_on_a_full_disk_or_beside_another_loses_nothing(home):
    shutil.copytree(ROOT / "tests/stores/format-1", home)
    process = start("data", "info", preexec_fn=small_disk(4000))
    assert re.search("Could not write [^:]*: File too large", process.communicate()[1])
    processes = [start("data", "export", "-o", f"{number}.parquet") for number in range(3)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    expected = json.loads((home / "expected.json").read_text())["sum_of_vols"]
    for number in range(3):
        assert pl.read_parquet(f"{number}.parquet")["iv"].sum() == pytest.approx(expected, rel=1e-12)


@pytest.fixture
def due_to_merge():
    """A data set of two small parts, the arguments that import a third, and its quotes before and after."""
    days = [black_chain(date=DAY + dt.timedelta(later), days=range(14, 280, 7)) for later in range(3)]
    store(pl.concat(days), "bulk")
    for day in days[:2]:
        store(day)
    days[2].write_csv("third.csv")
    return (
        ("data", "import", "third.csv", "--name", "test", "--rate", "5%"),
        volcli.quotes("test").table,
        volcli.quotes("bulk").table,
    )


def test_a_merge_that_is_killed_at_any_point_loses_nothing(due_to_merge, home):
    (importing, before, after), folder = due_to_merge, home / "datasets/test"
    shutil.copytree(folder, "copy")
    for new_files in (6, 7, 9, 10):
        shutil.rmtree(folder)
        shutil.copytree("copy", folder)
        known, process = set(folder.iterdir()), start(*importing)
        while process.poll() is None and len(set(folder.iterdir()) - known) < new_files:
            time.sleep(0.0001)
        process.kill()
        process.communicate()
        assert any(volcli.quotes("test").table.equals(whole) for whole in (before, after))
    store(pl.read_csv("third.csv"))
    assert_frame_equal(volcli.quotes("test").table, after, check_exact=True)


def test_a_merge_on_a_full_disk_changes_nothing(due_to_merge, home):
    importing, before, _ = due_to_merge
    files = set((home / "datasets/test").iterdir())
    room_for_one_day = max(path.stat().st_size for path in files) + 500
    assert "Could not write" in start(*importing, preexec_fn=small_disk(room_for_one_day)).communicate()[1]
    assert_frame_equal(volcli.quotes("test").table, before, check_exact=True)
    assert set((home / "datasets/test").iterdir()) <= files


def test_a_reader_outlives_a_merge_and_is_never_told_of_damage(due_to_merge):
    reader, before = Dataset("test"), due_to_merge[1]
    store(pl.read_csv("third.csv"))
    assert reader.read()["iv"].equals(before["iv"])
    store(black_chain(date=DAY + dt.timedelta(3)))
    with pytest.raises(volcli.StoreError, match=r"was changed.*Try again"):
        reader.read()


def test_columns_come_back_exactly_in_any_runs_and_prices_take_half_the_room(tmp_path):
    generator = np.random.default_rng(0)
    prices = generator.integers(0, 900_000, 5000) / 100
    table = pl.DataFrame({"bid": prices, "iv": generator.random(5000), "is_call": prices > 10})
    table[7, "bid"] = None
    write_columns(path := tmp_path / "quotes", table)
    (tmp_path / "plain").touch()
    assert path.stat().st_size < 5000 * (4 + 8 + 1) + 400
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    found = read_columns(path, [(4000, 5000), (0, 10)], None).fill_nan(None)
    assert found.select(table.columns).equals(pl.concat([table[4000:], table[:10]]))
    write_columns(path, table.clear())
    assert read_columns(path, [(0, 0)], ["bid", "absent"]).schema == {"bid": pl.Float64}


@pytest.mark.parametrize("present", [0, 0.01, 0.2])
def test_cents_and_mostly_missing_vols_take_little_room_and_come_back_exactly(tmp_path, present):
    generator = np.random.default_rng(0)
    vols = np.where(generator.random(5000) < present, generator.random(5000), np.nan)
    table = pl.DataFrame(
        {"bid": generator.integers(0, 65_535, 5000) / 100, "iv": vols, "iv_bid": vols.astype(np.float32)}
    ).with_columns(vendor=pl.col("iv").round(4).fill_nan(None))
    write_columns(path := tmp_path / "quotes", table)
    assert path.stat().st_size < 5000 * (2 + 30 * present) + 800
    for _ in range(50):
        runs = [tuple(sorted(generator.choice(5001, 2, replace=False).tolist())) for _ in range(3)] + [(4999, 5000)]
        found = read_columns(path, runs, None).fill_nan(None)
        assert found.schema == {name: table.schema[name] for name in found.columns}
        assert found.select(table.columns).equals(pl.concat(table[start:end] for start, end in runs).fill_nan(None))
    assert read_columns(path, [(0, 0)], ["iv"]).shape == (0, 1)


def test_filters_that_wait_for_a_removal_say_that_the_data_set_is_gone(home):
    store(black_chain())

    def remove(_):
        shutil.rmtree(home / "datasets/test")
        lock.release()

    with FileLock(lock_of("test")) as lock, pytest.raises(volcli.DataError, match="no data set 'test'"):
        volcli.set_filters("test", volcli.FilterOptions(max_days=45), watch=Watch(remove))


def test_the_room_that_a_killed_removal_holds_is_freed_by_the_next(home, monkeypatch):
    store(black_chain())
    store(black_chain(), "other")
    with monkeypatch.context() as killed:
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        volcli.remove_dataset("test")
    volcli.remove_dataset("other")
    assert list((home / "datasets").iterdir()) == []


def test_the_drafts_that_a_killed_reader_leaves_go_at_the_next_import(home):
    store(black_chain())
    volcli.history()
    [figures] = (derived := home / "datasets/test/derived").iterdir()
    killed = replacing(figures)
    assert killed.__enter__().exists()
    store(black_chain(date=DAY + dt.timedelta(1)))
    assert list(derived.iterdir()) == [figures]
