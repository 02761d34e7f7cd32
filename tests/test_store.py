"""The store: filters that change on reading, parts that are merged, and data sets of earlier formats."""

import datetime as dt
import shutil
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, ROOT, black_chain, start, store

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
    assert len(list((home / "datasets/test").glob("*.kept.parquet"))) <= 8 < len(days)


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
