"""The accuracy targets, on real quotes."""

import pytest

import volcli
from benchmarks.accuracy import out_of_time
from volcli import TrainSpec

SPX = {"since": "2010-01-01", "split": "random"}


def test_the_classic_recipe_reproduces_the_article(real_store):
    state, geometry = (
        volcli.train(TrainSpec(recipe="classic", features=name, **SPX), data="spx") for name in ("state", "geometry")
    )
    assert (state.parameters, state.parts["train"].quotes, state.parts["validation"].quotes) == (929, 80_000, 20_000)
    assert state.rmse["validation"] <= 1.4
    assert 4.5 < geometry.rmse["validation"] < 5.5


@pytest.mark.parametrize(
    ("data", "year", "features", "target"),
    [("spx", 2013, "history", 0.71), ("spx", 2013, "state", 1.15), ("spy", 2023, "history", 1.8)],
)
def test_the_default_recipe_out_of_time(real_store, data, year, features, target):
    result = out_of_time(data, year, TrainSpec(features=features))
    assert result.rmse <= target
    assert 0.85 <= result.coverage <= 0.95


def test_the_network_takes_a_tenth_off_a_stocks_best_other_forecast(real):
    volcli.load_market(real / "market")
    volcli.load_events(real / "events/earnings_yum.csv")
    volcli.import_chains(real / "chains/yum_2017_2018.parquet")
    walked = volcli.walk_forward(first="2018-01-01")
    assert walked.rmse["model"] < 0.9 * min(walked.rmse[name] for name in ("baseline", "rolled", "yesterday"))
    assert 0.87 <= walked.coverage <= 0.93


def test_the_default_recipe_on_a_random_split(real_store):
    assert volcli.train(TrainSpec(features="state", members=1, **SPX), data="spx").rmse["validation"] <= 0.9


@pytest.mark.parametrize(("hide", "measure", "target"), [("half", "rmse", 0.70), ("nine", "mae", 0.55)])
def test_nowcast_completes_2013(real_store, hide, measure, target):
    score = volcli.compare(["nowcast"], hide=hide, first="2013-01-01", data="spx").models["nowcast"]
    assert (score.failed_days, getattr(score, measure) <= target) == (0, True)
