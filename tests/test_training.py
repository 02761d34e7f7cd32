"""Splits, runs and their evaluation."""

import datetime as dt
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import volcli
from chains import black_chain, start, store
from volcli import DataError, FitError, TrainSpec
from volcli.core.watch import UNWATCHED
from volcli.features.splits import make_split
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run
from volcli.store.series import update_series

QUICK = TrainSpec(arch="8x8", epochs=4, members=1)


@given(
    st.lists(st.integers(4, 60), min_size=3, max_size=40),
    st.sampled_from(["time", "days", "random"]),
    st.integers(0, 99),
)
def test_splits_are_disjoint_and_keep_to_their_kind(sizes, name, seed):
    counts = pl.DataFrame(
        {"date": [dt.date(2020, 1, 1) + dt.timedelta(day) for day in range(len(sizes))], "kept": sizes}
    )
    split = make_split(name, counts, seed, (10**6, 10**6))
    parts = (split.train, split.validation, split.test)
    assert all(map(len, parts))
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(sum(sizes)))
    days = [set(np.repeat(np.arange(len(sizes)), sizes)[part]) for part in parts]
    assert name == "random" or sum(map(len, days)) == len(sizes)
    assert name != "time" or (max(days[0]) < min(days[1]) and max(days[1]) < min(days[2]))


@pytest.mark.parametrize(("features", "parameters"), [("base", 657), ("smile", 689), ("geometry", 721), ("state", 929)])
def test_the_classic_feature_sets(small, features, parameters):
    run = volcli.train(TrainSpec(recipe="classic", features=features, split="random", epochs=2))
    weights = load_file(Run(run.run).folder / "model.safetensors")
    assert run.parameters == parameters == sum(tensor.size for tensor in weights.values())


def test_state_beats_geometry_and_history_beats_state(small):
    errors = [
        volcli.train(TrainSpec(features=name, members=1)).rmse["validation"]
        for name in ("geometry", "state", "history")
    ]
    assert errors[0] > 1.3 * errors[1] > 1.3 * errors[2]


def test_the_same_seed_gives_the_same_run_on_any_threads(small):
    spec = replace(QUICK, members=2)
    one, two, other = (
        Run(volcli.train(spec, threads=threads).run).load()[1].model.members
        for spec, threads in ((spec, 1), (spec, 2), (replace(spec, seed=1), 2))
    )
    assert np.array_equal(one, two)
    assert not np.array_equal(one, other)


def test_the_weights_do_not_depend_on_the_threads_of_numpys_linear_algebra(small):
    weights = []
    for threads in "12":
        program = start("train", "--epochs", 1, "--json", env=os.environ | {"OPENBLAS_NUM_THREADS": threads})
        weights.append(Run(json.loads(program.communicate()[0])["run"]).load()[1].model)
    assert weights[0].recipe.anchored.coefficients == weights[1].recipe.anchored.coefficients
    assert np.array_equal(weights[0].members, weights[1].members)


@pytest.mark.parametrize("split", ["time", "days", "random"])
def test_the_test_part_is_scored_on_request_and_recorded(small, split):
    run = volcli.train(replace(QUICK, split=split))
    assert set(run.rmse) == {"train", "validation"}
    assert not run.test_scored
    result = volcli.evaluate(run.run)
    assert (result.quotes, result.split) == (run.parts["test"].quotes, split)
    assert result.rmse == pytest.approx(
        100 * np.sqrt(np.mean((result.table["iv"] - result.table["model_iv"]).to_numpy() ** 2))
    )
    assert bool(result.days_trained_on) == (split == "random")
    assert len(volcli.show_run(run.run).test_scored) == 1
    assert "first scored" in volcli.evaluate(run.run).notes[-1]


def test_scoring_training_days_says_so(small):
    result = volcli.evaluate("latest", first="2020-06-01", last="2020-06-30")
    assert result.quotes == volcli.quotes(first="2020-06-01", last="2020-06-30").quotes
    assert "trained on" in result.notes[0]


def test_a_stored_model_gives_the_errors_that_training_reported(small):
    run = volcli.show_run("latest")
    validation = run.parts["validation"]
    assert volcli.evaluate(run.run, first=validation.first, last=validation.last).rmse == pytest.approx(
        run.rmse["validation"], rel=1e-6
    )


def test_predict_keeps_the_order_and_flags_strange_contracts(small):
    scored = volcli.evaluate("latest", first="2021-12-01").table.sample(50, seed=1, shuffle=True)
    assert np.array_equal(
        volcli.predict("latest", scored.select("date", "expiry", "strike"))["model_iv"], scored["model_iv"]
    )
    far = volcli.predict("latest", scored[:1].select("date", "strike", tau=5.0))
    assert far["outside"].to_list() == ["contract"]


def test_predict_marks_the_dates_that_the_run_had_seen(small):
    last, dates = volcli.show_run("latest").trained_until, Dataset("small").dates()
    points = pl.DataFrame({"date": [dates[dates.index(last) + 1], dates[5], last], "strike": 400.0, "tau": 0.1})
    assert volcli.predict("latest", points)["hindsight"].to_list() == [False, True, True]


def test_predictions_follow_a_change_to_the_store(small):
    quotes, series = volcli.quotes(first="2021-09-01").table, Dataset("small").table("series")
    store(quotes.select("date", "expiry", "strike", "right", "iv", "spot"), symbol="SPY", iv="vendor")
    points, vols = quotes.tail(5).select("date", "strike", "tau"), []
    for factor in (1, 1, 1.2):
        value = pl.col("value") * pl.when(pl.col("date") == points["date"][0]).then(factor).otherwise(1)
        update_series([series.with_columns(value)], [], UNWATCHED)
        vols += [volcli.predict("latest", points, data="test")["model_iv"] for _ in range(2)]
    assert all(one.equals(vols[0]) for one in vols[:4])
    assert (vols[4] > vols[0]).all()


def test_tail_weighting_helps_the_sparse_cells(small):
    run = volcli.train(TrainSpec(recipe="classic", split="random", tail_weight=1))
    sparse = pl.col("quotes") < pl.col("quotes").filter(pl.col("rmse").is_not_null()).median()
    after, before = (regions.filter(sparse)["rmse"].mean() for regions in (run.regions, run.regions_unweighted))
    assert after < before


@pytest.mark.parametrize(("act", "lr"), [("relu", 1e6), ("tanh", 1e3), ("softplus", 50)])
def test_divergence_is_an_error_that_leaves_no_run(small, act, lr):
    for seed in (0, 1):
        with pytest.raises(FitError, match=r"diverged.*lr="):
            volcli.train(TrainSpec(recipe="classic", act=act, lr=lr, seed=seed))
    assert len(volcli.list_runs().runs) == 1


def test_a_chain_alone_gets_its_own_state_and_never_the_demos_series(small):
    store(volcli.quotes().table.select("date", "expiry", "strike", "right", "iv", "spot"), symbol="SPY")
    for recipe in ("classic", "anchored"):
        run = volcli.train(TrainSpec(recipe=recipe, features="state", members=1))
        assert not run.simulated
        assert "previous day's chain" in run.reads
        assert run.rmse["validation"] < 0.7 * volcli.train(TrainSpec(features="geometry")).rmse["validation"]


def test_missing_and_stale_series_are_named():
    store(pl.concat(black_chain(date=dt.date(2023, 10, day)) for day in (2, 3, 4, 5)), symbol="SPY")
    Path("vix.csv").write_text("date,value\n2023-10-02,17\n2023-10-03,19\n")
    volcli.load_market("vix.csv")
    with pytest.raises(DataError, match=r"vix3m, yield_3m.* missing"):
        volcli.train(TrainSpec(recipe="classic"))
    with pytest.raises(DataError, match=r"vix is missing or stale on 2023-10-04.*anchor='chain'"):
        volcli.train(TrainSpec(anchor="vix"))
    assert volcli.list_runs().runs.is_empty()


def test_an_exported_run_works_in_another_store(small, years, monkeypatch, tmp_path):
    expected = volcli.evaluate("latest", first="2021-12-01")
    volcli.export_run("latest", "run.zip")
    monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / "elsewhere"))
    volcli.import_chains(years[2021], volcli.ImportOptions(name="theirs"))
    assert volcli.evaluate(volcli.import_run("run.zip").run, first="2021-12-01", data="theirs").rmse == pytest.approx(
        expected.rmse
    )
    Path("cut.zip").write_bytes(Path("run.zip").read_bytes()[:-200])
    with pytest.raises(DataError, match="not a whole"):
        volcli.import_run("cut.zip")


def test_walk_forward_beats_the_naive_forecasts_with_honest_intervals(small):
    result = volcli.walk_forward(replace(QUICK, epochs=15))
    assert result.years["year"].to_list() == [2021]
    assert result.rmse["model"] < min(result.rmse["yesterday_vix"], result.rmse["yesterday"])
    assert 0.85 < result.coverage < 0.95
    assert volcli.walk_forward(QUICK, every="month", first="2021-11-01").models == 2


def test_one_model_serves_on_when_its_optional_series_end(small):
    series = Dataset("small").table("series")
    store(volcli.quotes().table.select("date", "expiry", "strike", "right", "iv", "spot"), symbol="SPY")

    def walked(rows):
        update_series([rows], series["series"].unique().to_list(), UNWATCHED)
        return volcli.walk_forward(replace(QUICK, epochs=15), first="2021-02-01", last="2021-06-30")

    fresh = walked(series)
    stale = walked(series.filter((pl.col("series") == "vix") | (pl.col("date") < dt.date(2021, 2, 1))))
    assert len(volcli.list_runs().runs.filter(purpose="walkforward")) == 1
    assert fresh.rmse["model"] != stale.rmse["model"] < min(1.25 * fresh.rmse["model"], stale.rmse["yesterday"])
    assert "VIX3M is stale" in stale.notes[0]


def test_the_skew_index_bends_the_anchor(small):
    quotes, series = volcli.quotes(first="2021-01-01").table, Dataset("small").table("series").filter(series="vix")
    tilts = pl.Series(np.random.default_rng(0).normal(0, 0.1, len(series)))
    update_series([series, series.with_columns(series=pl.lit("skew"), value=120 * tilts.exp())], [], UNWATCHED)
    quotes = quotes.join(series.select("date", tilt=tilts), on="date", maintain_order="left")
    wing = ((pl.col("strike") / pl.col("spot")).log() / (0.2 * pl.col("tau").sqrt())).arcsinh()
    tilted = pl.col("iv") * (-pl.col("tilt") * wing).exp()
    store(quotes.select("date", "expiry", "strike", "right", "spot", iv=tilted), symbol="SPY", iv="vendor")
    with_skew = volcli.train(replace(QUICK, features="state", epochs=1)).baselines["baseline"]
    volcli.remove_series(["skew"])
    assert with_skew < 0.6 * volcli.train(replace(QUICK, features="state", epochs=1)).baselines["baseline"]


def test_vix_is_not_read_where_it_closes_later_than_the_venue():
    store(black_chain(), "here", symbol="SPY")
    store(black_chain(date=dt.date(2023, 10, 3)), "there", symbol="NIFTY", venue="nse")
    volcli.load_market(pl.DataFrame({"date": [dt.date(2023, 10, 2)], "value": 17.0}), name="vix")
    assert [len(history_of(Dataset(name)).series) for name in ("here", "there")] == [1, 0]
