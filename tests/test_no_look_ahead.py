"""A result for a day reads nothing published later, and a fair vol none of the day's own quotes."""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import store
from volcli import TrainSpec
from volcli.analysis.screen.files import snapshot_findings
from volcli.analysis.screen.request import Request
from volcli.core.watch import UNWATCHED
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run
from volcli.store.series import update_series

DAY = dt.date(2021, 6, 15)


@pytest.fixture
def in_world(small, monkeypatch, tmp_path):
    """Runs a function in a new store, with some quotes scrambled, and perhaps all that came after the day too."""
    quotes = volcli.quotes(first="2021-01-01", last="2021-08-31").table.select(
        "date", "expiry", "strike", "right", "bid", "ask", "iv", "spot"
    )
    series, worlds = Dataset("small").table("series"), iter(range(9))

    def run(function, scrambled=pl.lit(False), later=False):  # noqa: B008
        monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / f"world{next(worlds)}"))
        factor = (
            pl.when(scrambled).then(pl.Series(np.random.default_rng(0).uniform(0.7, 1.5, len(quotes)))).otherwise(1)
        )
        after = pl.lit(later) & (pl.col("date") > DAY)
        # Prices move together, as the import might refuse a day of random ones.
        prices = pl.col("bid", "ask") * pl.when(scrambled).then(1.2).otherwise(1)
        changed = quotes.with_columns(prices, pl.col("iv") * factor, pl.col("spot") * (1 + 0.03 * after))
        update_series(
            [series.with_columns(pl.col("value") * (1 + 0.5 * later * (pl.col("public") > DAY)))], [], UNWATCHED
        )
        store(changed.filter(~after | (pl.int_range(pl.len()) % 3 > 0)), iv="vendor", symbol="SPY", rate=None)
        return function()

    return run, quotes.filter(date=DAY).select("date", "expiry", "strike")


@pytest.mark.parametrize(
    "spec", [TrainSpec(), TrainSpec(features="state"), TrainSpec(anchor="chain"), TrainSpec(recipe="classic")]
)
def test_fair_vols_ignore_their_own_day_and_all_that_follows_to_the_bit(in_world, spec):
    run, points = in_world

    def fair_vols():
        trained = volcli.train(replace(spec, until="2021-05-31", epochs=3, members=1))
        beside_later_days = volcli.predict(
            trained.run, pl.concat([points, points.with_columns(date=DAY + dt.timedelta(1))])
        )
        assert_frame_equal(beside_later_days[: len(points)], volcli.predict(trained.run, points), check_exact=True)
        return beside_later_days

    plain, changed = run(fair_vols), run(fair_vols, pl.col("date") >= DAY, later=True)
    assert_frame_equal(plain[: len(points)], changed[: len(points)], check_exact=True)
    assert (plain["model_iv"] != changed["model_iv"])[len(points) :].all()


def test_nothing_dated_later_changes_a_screen(in_world):
    run, _ = in_world
    plain, changed = (run(lambda: volcli.screen(DAY), *change) for change in ((), (pl.col("date") > DAY, True)))
    assert plain.trained_until < DAY
    assert_frame_equal(plain.chain, changed.chain, check_exact=True)


@pytest.mark.parametrize("split", ["time", "days"])
def test_training_never_reads_the_test_part(in_world, split):
    run, _ = in_world

    def trained():
        stored = Run(volcli.train(TrainSpec(split=split, epochs=2, members=1)).run)
        return stored.load()[1].model, stored.days().filter(pl.col("test") > 0)["date"]

    plain, test_days = run(trained)
    changed, _ = run(trained, pl.col("date").is_in(test_days.implode()))
    assert np.array_equal(plain.members, changed.members)
    assert plain.intervals == changed.intervals


def test_a_run_that_has_seen_the_day_may_not_screen_it(small):
    with pytest.raises(volcli.DataError, match="cannot judge"):
        volcli.screen(DAY, run="latest")


SERIES, DATE = pl.col("series"), pl.col("date")
QUICK = TrainSpec(epochs=2, members=1)


@pytest.fixture
def with_series(small, monkeypatch, tmp_path):
    """Moves to a new store, with half a year of quotes and the chosen rows of the series."""
    quotes = volcli.quotes(first="2021-01-01", last="2021-06-30").table
    series, worlds = Dataset("small").table("series"), iter(range(9))

    def move(kept, symbol="SPY"):
        monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / f"world{next(worlds)}"))
        update_series([series.filter(kept)], [], UNWATCHED)
        store(quotes.select("date", "expiry", "strike", "right", "iv", "spot"), iv="vendor", symbol=symbol)

    return move


@pytest.mark.parametrize(("name", "note"), [("vix3m", "11 days from 2021-06-16"), ("vix", "VIX is stale on 11 days")])
def test_a_series_that_ends_later_changes_no_earlier_forecast(with_series, name, note):
    def forecasts(kept, last):
        with_series(kept)
        return volcli.walk_forward(QUICK, every="month", first="2021-06-01", last=last)

    whole, cut = forecasts(pl.lit(True), DAY), forecasts((name != SERIES) | (DATE <= DAY), None)
    assert_frame_equal(whole.table, cut.table.filter(DATE <= DAY), check_exact=True)
    assert note in cut.notes[0]


@pytest.mark.parametrize("spec", [QUICK, replace(QUICK, recipe="classic")])
@pytest.mark.parametrize("kept", [(SERIES != "vix3m") | (DATE != DAY), DATE > DAY], ids=["a gap", "a late start"])
def test_series_published_later_change_no_forecast(with_series, spec, kept):
    def forecasts(rows):
        with_series(rows)
        return volcli.walk_forward(spec, every="month", first="2021-06-14", last=DAY).table

    assert_frame_equal(forecasts(kept), forecasts(kept & (pl.col("public") <= DAY)), check_exact=True)


@pytest.mark.parametrize("spec", [replace(QUICK, anchor="vix"), replace(QUICK, recipe="classic")])
def test_a_day_without_vix_is_left_out_and_the_next_is_served(with_series, spec):
    with_series((SERIES != "vix") | ~DATE.is_in([dt.date(2021, 3, 10), DAY]))
    result = volcli.walk_forward(spec, every="month", first="2021-06-01")
    assert {DAY + dt.timedelta(days) for days in (-1, 0, 1)} - set(result.table["date"]) == {DAY}
    assert result.rmse["yesterday_vix"]


def test_a_run_says_when_a_day_lacks_one_of_its_series(with_series):
    with_series((SERIES != "vix3m") | (DATE != DAY))
    run = volcli.train(replace(QUICK, until="2021-05-31")).run
    assert any("VIX3M is stale" in note for note in volcli.screen(DAY, run=run).notes)


def test_forecasts_are_compared_on_the_same_quotes(with_series):
    def walked(kept):
        with_series((SERIES == "vix") & kept, "AAPL")
        return volcli.walk_forward(QUICK, every="month", first="2021-05-01")

    late, gapped = walked(DATE >= DAY), walked(DATE != DAY)
    assert (late.rmse["yesterday_vix"], late.years["yesterday_vix"].item()) == (None, None)
    errors = gapped.table.select(pl.coalesce("yesterday_vix", "yesterday") - pl.col("iv")).to_numpy()
    assert gapped.rmse["yesterday_vix"] == pytest.approx(100 * np.sqrt(np.mean(errors**2)))
    assert "unknown on 2 days" in gapped.notes[-1]


def test_a_series_reloaded_with_another_lag_or_name_is_other_data(with_series):
    with_series(pl.lit(False))
    Path("mine.csv").write_text("date,value\n2021-02-01,1\n2021-03-01,2\n")
    fingerprints = set()
    for name, lag in (("macro", 0), ("macro", 21), ("other", 21)):
        volcli.load_market("mine.csv", name=name, lag=lag)
        fingerprints.add(history_of(Dataset("test")).between(dt.date.min, DAY).fingerprint())
        volcli.remove_series([name])
    assert len(fingerprints) == 3


def test_a_morning_snapshot_is_not_judged_with_that_days_closing_vix(small):
    dataset = Dataset("small")
    close, request = dataset.snapshot(DAY), Request.checked(5, None, None, None)
    morning = replace(close, instant=close.instant.replace(hour=10))
    late, early = (
        snapshot_findings(one, history_of(dataset), request, UNWATCHED, "", True) for one in (close, morning)
    )
    assert [any(note.kind == "stale vix" for note in one.notes) for one in (late, early)] == [False, True]
    assert (late.chain["model_iv"] != early.chain["model_iv"]).all()
