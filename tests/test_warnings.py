"""A number that could mislead comes with a note, and an argument that makes no sense is refused."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, skewed, store
from volcli import Contracts, Grid, TrainSpec, UsageError
from volcli.core.errors import NoEffect
from volcli.models.mlp.plugin import Mlp


def priced(days, strike=450.0, right="put", **options):
    return volcli.price(DAY, strike=strike, expiry=DAY + dt.timedelta(days), right=right, **options)


@pytest.mark.parametrize("options", [{"features": "base", "anchor": "vix"}, {"split": "random", "most_days": 20}])
def test_an_option_that_the_network_does_not_read_is_named(options):
    with pytest.warns(NoEffect, match=list(options)[-1]):
        Mlp(TrainSpec(**options)).checked()


def test_a_backtest_says_that_a_model_which_learns_nothing_is_not_retrained():
    store(black_chain())
    with pytest.warns(NoEffect, match="every"):
        volcli.backtest(model="linear", every="month")


def test_a_price_carries_the_fits_warnings():
    near, far = (black_chain((days,), vol=lambda *_, level=level: level) for days, level in ((30, 0.4), (60, 0.15)))
    store(pl.concat([near, far]))
    notes = [*priced(30).notes, *priced(60).notes]
    assert any("calendar arbitrage" in note for note in notes)
    assert any("outside the listed bid and ask" in note for note in notes)


def test_an_option_too_near_to_be_kept_is_priced_from_its_own_quotes():
    short = black_chain((3,), vol=lambda strike, spot: 2 * skewed(strike, spot))
    store(pl.concat([short, black_chain()]))
    result = priced(3, 445.5)
    assert result.bid <= result.price <= result.ask
    assert result.notes == []


@pytest.mark.parametrize("model", ["svi", "linear", "mixture", "heston", "snapshot"])
def test_every_surface_broadcasts_and_checks(model):
    store(black_chain())
    surface, k = volcli.fit(DAY, model).surface, np.array([0, 0.05, -0.05])
    assert np.array_equal(surface.iv(k, [0.1]), surface.iv(k, np.full(3, 0.1)))
    assert surface.iv(k, [[0.1], [0.15]]).shape == (2, 3)
    for tau in (0, -1, np.nan, [0.1, 0.2]):
        with pytest.raises(UsageError):
            surface.iv(k, tau)


def test_vix_options_have_greeks_against_a_forward_that_is_held_flat():
    chains = (
        black_chain((days,), spot=forward, rate=0.0, vol=lambda *_: 0.8, strikes=np.arange(12.0, 26))
        for days, forward in ((30, 17.0), (58, 19.0))
    )
    store(pl.concat(chains).with_columns(spot=14.0), symbol="VIX", rate=0.0)
    assert 0.9 < priced(58, 10.0, "call").delta <= 1
    far = priced(365, 20.0)
    assert far.forward == pytest.approx(19, abs=0.01)
    assert any("held flat" in note for note in far.notes)
    chain = volcli.screen(DAY).chain.filter(right="call", strike=20, expiry=DAY + dt.timedelta(58))
    assert chain["delta"].item() == pytest.approx(priced(58, 20.0, "call").delta, abs=0.01)


def vix_in_a_crisis():
    chains = (
        black_chain((days,), spot=forward, rate=0.0, vol=lambda *_, v=vol: v, strikes=np.arange(30.0, 80, 2.5))
        for days, forward, vol in ((30, 59.0, 1.9), (65, 44.0, 1.1), (93, 37.0, 0.9))
    )
    return pl.concat(chains).with_columns(spot=82.0)


def test_vix_expiries_are_not_tied_to_each_other_or_to_the_spot():
    report = store(vix_in_a_crisis().drop("spot"), symbol="VIX", rate=0.0, spot=82.0)
    assert not any("parity implies" in line for line in report.assumptions)
    fit = volcli.fit(DAY)
    assert fit.rmse < 0.2
    assert (fit.arbitrage.calendar, fit.market_arbitrage.tradable.calendar, fit.notes) == (0, 0, [])


def test_a_vix_expiry_needs_its_own_forward():
    is_call, chain = pl.col("right") == "call", vix_in_a_crisis()
    with pytest.raises(volcli.DataError, match="calls and puts together"):
        store(chain.filter(is_call), symbol="VIX", rate=0.0)
    lone = pl.col("expiry") == DAY + dt.timedelta(65)
    assert store(chain.filter(is_call | ~lone), symbol="VIX", rate=0.0).dropped["no forward"] == 20
    stated = chain.filter(is_call, lone).with_columns(forward=44.0)
    assert store(stated, "stated", symbol="VIX", rate=0.0).kept
    assert volcli.quotes(data="stated").table["iv"].to_numpy() == pytest.approx(1.1, abs=0.005)


def test_latest_passes_over_the_runs_that_commands_store_for_themselves(small):
    trained = volcli.show_run("latest").run
    assert volcli.screen("2020-02-03").run != trained == volcli.show_run("latest").run


def test_days_before_the_training_period_are_called_hindsight(small):
    run = volcli.train(TrainSpec(since="2021-06-01", epochs=1, members=1)).run
    assert any("hindsight" in note for note in volcli.evaluate(run, first="2020-06-01", last="2020-06-30").notes)


def test_each_expiry_is_scored_on_its_hidden_quotes():
    store(black_chain())
    fit = volcli.fit(DAY, "linear", hide="half")
    assert fit.expiries["quotes"].sum() == fit.quotes
    assert np.average(fit.expiries["mae"], weights=fit.expiries["quotes"]) == pytest.approx(fit.mae)


def test_predict_reads_dates_as_text_and_refuses_nonsense(small):
    points = pl.DataFrame({"date": "2021-12-01", "expiry": "2022-01-21", "strike": [400.0]})
    assert volcli.predict("latest", points)["model_iv"].item() > 0
    for bad in (points.with_columns(tau=1e5), points.with_columns(date=pl.lit("soon"))):
        with pytest.raises(UsageError):
            volcli.predict("latest", bad)


def test_a_grid_takes_lone_names_and_gives_each_feature_set_its_recipe():
    specs = [run.spec for run in Mlp().across(Grid("16", "tanh", ["geometry", "history"], "time").axes(), 1)]
    assert [(spec.arch, spec.recipe) for spec in specs] == [("16", "classic"), ("16", "anchored")]


def test_a_lone_name_is_not_taken_letter_by_letter(small):
    run = volcli.show_run("latest").run
    assert volcli.remove_runs(run) == [run]
    Path("vix.csv").write_text("date,value\n2021-01-04,20\n")
    volcli.load_market("vix.csv")
    assert volcli.remove_series("VIX").series.is_empty()


def test_quotes_imported_again_under_another_symbol_get_a_model_of_their_own():
    dates = [DAY + dt.timedelta(days) for days in range(4)]
    pl.DataFrame({"date": dates, "value": 17}).write_csv("vix.csv")
    volcli.load_market("vix.csv")
    reads = []
    for symbol in ("SPY", "AAPL"):
        store(pl.concat(black_chain(date=date) for date in dates), symbol=symbol)
        reads.append(volcli.screen(dates[-1]).reads)
        volcli.remove_dataset("test")
    assert ["in place of VIX" in words for words in reads] == [False, True]


@pytest.mark.parametrize(
    "call",
    [
        lambda: volcli.option_price(Contracts([90, 100], [1, 2, 3], spot=100), 0.2),
        lambda: volcli.option_price(Contracts([90, 100], 1, spot=100), [0.1, 0.2, 0.3]),
        lambda: volcli.option_price(Contracts(100, 1, forward=100, dividends=[(0.5, 1)]), 0.2),
        lambda: volcli.screen(DAY, filters=volcli.PickFilters(min_delta=0.5, max_delta=0.1)),
        lambda: volcli.fit(DAY, "svi", volcli.ModelOptions(arch="4x4")),
    ],
)
def test_arguments_that_contradict_each_other_are_refused(call):
    store(black_chain())
    with pytest.raises(UsageError):
        call()


def test_simulated_quotes_stay_marked_through_a_frame(small):
    frame = volcli.quotes(first="2021-06-28", last="2021-06-30").table
    assert volcli.import_chains(frame.lazy(), volcli.ImportOptions(name="again")).simulated
