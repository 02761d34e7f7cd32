"""What `import volcli` takes that the commands do not, and where the two must agree."""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, store, wait_for
from volcli import DataError, TrainSpec, UsageError
from volcli.features.chains import naive_vols

QUICK = TrainSpec(arch="4", epochs=2, members=1)
EUROPEAN = volcli.ImportOptions(exercise="european", rate=0.05)


def test_a_frame_is_read_as_its_file_is(home):
    from_file, from_frame = store(black_chain()), volcli.import_chains(black_chain(), EUROPEAN)
    assert (from_frame.dataset, from_frame.dropped) == ("frame", from_file.dropped)
    assert_frame_equal(volcli.quotes("frame").table, volcli.quotes("test").table)
    assert volcli.screen_file(black_chain(), EUROPEAN).quotes == from_file.kept
    assert volcli.load_market(pl.DataFrame({"date": [DAY], "value": [1.5]}), name="spread").series["values"].item() == 1
    with pytest.raises(DataError, match="strike"):
        volcli.import_chains(black_chain().drop("strike"))
    assert not list((home / "scratch").iterdir())


def test_a_tilde_is_the_home_folder(small, monkeypatch, tmp_path):
    (mine := tmp_path / "mine").mkdir()
    monkeypatch.setenv("HOME", str(mine))
    volcli.export_run("latest", "~/run.zip")
    volcli.write_table(volcli.import_run("~/run.zip").regions, "~/regions.csv")
    assert sorted(path.name for path in mine.iterdir()) == ["regions.csv", "run.zip"]
    assert not Path("~").exists()


def test_a_job_does_its_work_though_told_to_detach(small):
    volcli.start_job(["train", "--arch", "3", "--epochs", "1", "--detach"])
    wait_for(lambda: all(job.status != "running" for job in volcli.list_runs().jobs))
    assert volcli.show_run("latest").spec.arch == "3"


@pytest.mark.parametrize(
    ("job", "field", "value"),
    [
        (volcli.walk_forward, "until", "2021-06-30"),
        (volcli.screen_month_ends, "until", "2021-06-30"),
        (lambda spec: volcli.sweep(base=spec), "arch", "8x8"),
        (lambda spec: volcli.sweep(base=spec), "split_seed", 3),
    ],
)
def test_a_setting_that_the_job_would_overwrite_is_refused(job, field, value):
    with pytest.raises(UsageError, match=f"{field} has no effect"):
        job(TrainSpec(epochs=1, **{field: value}))


def test_the_month_ends_are_classic_by_default_and_a_year_weighs_quotes(small, cli):
    result = volcli.screen_month_ends(TrainSpec(arch="4"), train_until="2021-06-30")
    assert result.run == cli("month-ends", "--arch", "4", "--until", "2021-06-30", "--json").json["run"]
    assert volcli.show_run(result.run).spec.recipe == "classic"
    assert result.years.select("year", "month_ends", "rmse").rows() == [(2021, 6, pytest.approx(result.rmse))]


def test_the_month_ends_say_when_a_series_is_stale():
    days = pl.date_range(dt.date(2023, 10, 2), dt.date(2023, 11, 17), eager=True)
    days = days.filter(days.dt.weekday() < 6)
    store(pl.concat(black_chain(date=day) for day in days), symbol="SPY")
    for name, dates in (("vix", days), ("vix3m", days[:25])):
        volcli.load_market(pl.DataFrame({"date": dates, "value": 17.0}), name=name)
    result = volcli.screen_month_ends(replace(QUICK, recipe="anchored"), train_until="2023-10-20")
    assert [note[:28] for note in result.notes] == ["VIX3M is stale on 2023-11-17"]


def test_a_walks_coverage_is_over_the_quotes_of_its_errors(small, monkeypatch):
    def lacking_some(past, quotes):
        return naive_vols(past, quotes).with_columns(pl.when(quotes["right"] == "put").then("yesterday"))

    monkeypatch.setattr("volcli.api.walkforward.naive_vols", lacking_some)
    result = volcli.walk_forward(QUICK)
    assert result.coverage == pytest.approx(result.years["coverage"].item())
