"""One contract for every model, and then what is particular to each."""

import datetime as dt
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, dividend_file, quantlib_chain, quantlib_option, store
from volcli import FitError, HestonParameters, ModelOptions, _core
from volcli.analysis.arbitrage import butterflies, calls
from volcli.analysis.hiding import visible_quotes
from volcli.core.watch import UNWATCHED
from volcli.market.surface import with_model_vols
from volcli.models.built_in import MODELS
from volcli.models.grid import Residuals
from volcli.models.slices import Svi
from volcli.store.datasets import Dataset
from volcli.training.retraining import day_and_model


def assert_no_arbitrage(iv, taus, k):
    """With its own Black formula, so that it shares nothing with the fit."""
    normal = np.vectorize(lambda x: 0.5 * math.erfc(-x / math.sqrt(2)))
    strikes, earlier = np.exp(k), np.maximum(1 - np.exp(k), 0)
    for tau in taus:
        deviation = iv(k, np.full(len(k), tau)) * math.sqrt(tau)
        prices = normal(-k / deviation + deviation / 2) - strikes * normal(-k / deviation - deviation / 2)
        slopes = np.diff(prices) / np.diff(strikes)
        assert -1 - 1e-9 <= slopes.min() <= slopes.max() <= 1e-9
        assert np.diff(slopes).min() > -1e-9
        assert (prices - earlier).min() > -1e-11
        earlier = prices


@pytest.mark.parametrize("name", MODELS)
def test_every_model_completes_a_day_from_the_quotes_it_is_shown(small, name):
    dataset = Dataset("small")
    day, options = dataset.snapshot(dt.date(2021, 6, 30)), ModelOptions(arch="12x12" if name == "nowcast" else None)
    visible = visible_quotes(day, "half", 0)
    _, model = day_and_model(dataset, day.date, name, options, None, UNWATCHED)
    surface = model.calibrate(day.showing(visible))
    scored = with_model_vols(day.showing(~visible), surface)
    assert 100 * (scored["model_iv"] - scored["iv"]).abs().median() < 0.8
    k, tau = (axis.ravel() for axis in np.meshgrid([-0.6, -0.1, 0, 0.3], [0.004, 0.13, 2.0]))
    vols = surface.iv(k, tau)
    assert ((vols > 0) & (vols < 10)).all()
    assert model.calibrate(day.showing(visible)).iv(k[::-1], tau[::-1]) == pytest.approx(vols[::-1], rel=1e-5)


def test_nowcast_follows_a_day_far_above_any_that_it_trained_on(small):
    dataset = Dataset("small")
    calm = dataset.snapshot(dt.date(2021, 6, 30))
    # Five times the skew is an arbitrage in the later expiries, which only the raw decoder can follow.
    day = replace(calm, quotes=calm.quotes.with_columns(pl.col("iv", "iv_bid", "iv_ask") * 5))
    _, model = day_and_model(dataset, day.date, "nowcast", ModelOptions(arch="12x12", classic=True), None, UNWATCHED)
    scored = with_model_vols(day, model.calibrate(day))
    assert (scored["model_iv"] / scored["iv"] - 1).abs().median() < 0.03


def test_hiding(small):
    day = Dataset("small").snapshot(dt.date(2021, 6, 30))
    nine, expiry, half = (day.quotes.filter(visible_quotes(day, hide, 0)) for hide in ("nine", "expiry", "half"))
    assert nine["expiry"].value_counts()["count"].to_list() == [3, 3, 3]
    assert expiry["expiry"].n_unique() == day.quotes["expiry"].n_unique() - 1
    assert len(half) == math.ceil(len(day.quotes) / 2)


def test_a_calendar_arbitrage_is_named_and_the_other_expiries_still_fit():
    levels = {30: 0.2, 88: 0.5, 182: 0.2, 270: 0.2, 361: 0.2}
    store(pl.concat(black_chain(days=(days,), vol=lambda *_, level=level: level) for days, level in levels.items()))
    result = volcli.fit(DAY)
    assert result.market_arbitrage.calendar_pairs == [(DAY + dt.timedelta(88), DAY + dt.timedelta(182))]
    assert result.market_arbitrage.tradable.calendar > 0
    assert (result.arbitrage.calendar, result.arbitrage.butterfly) == (0, 0)
    assert (result.expiries["rmse"] < 0.2).to_list() == [True, False, True, True, True]
    assert volcli.fit(DAY, "linear").arbitrage.calendar > 0


def test_the_butterfly_check_finds_the_known_svi_arbitrage():
    k = np.linspace(-1.5, 1.5, 1501)
    prices = calls(k, 1.0, np.sqrt(_core.svi_variances([-0.041, 0.1331, 0.306, 0.3586, 0.4153], k)))
    # Less the strike, calls keep their convexity and always fall, so that only butterflies are flagged.
    prices -= np.exp(k)
    flagged = k[1:-1][butterflies(k, 1e6 * prices, 1e6 * prices)]
    assert flagged[0] == pytest.approx(0.643, abs=0.004)
    assert flagged[-1] == pytest.approx(1.257, abs=0.004)


def test_heston_recovers_its_own_parameters_and_is_frank_about_one_expiry():
    truth = HestonParameters(0.03, 2.5, 0.05, 0.7, -0.65)

    def chain(days):
        return black_chain(
            days=(days,),
            vol=lambda strike, spot: truth.values(
                np.log(strike / spot) - 0.05 * days / 365, np.full(len(strike), days / 365)
            ),
        )

    store(pl.concat(map(chain, (30, 88, 270))), iv="vendor")
    assert volcli.fit(DAY, "heston").parameters == pytest.approx(truth.described(), rel=1e-3)
    store(chain(88), "single", iv="vendor")
    single = volcli.fit(DAY, "heston")
    assert "does not identify kappa" in single.notes[0]
    assert all(
        low <= value <= high
        for value, (low, high) in zip(single.parameters.values(), _core.HESTON_BOUNDS, strict=False)
    )


def test_a_failed_fit_is_reported_as_failed():
    store(pl.concat([black_chain(days=(30,)), black_chain(days=(60,), strikes=[440, 450, 460])]))
    assert "failed" in volcli.fit(DAY, "svi").notes[0]
    with pytest.raises(FitError, match="at least 5"):
        volcli.fit(DAY, "svi", hide="nine")
    assert volcli.compare(["svi", "linear"], hide="nine").models["svi"].failed_days == 1


def test_price_and_greeks_match_quantlib():
    dividends = [(20, 1.6), (111, 1.6)]
    store(
        quantlib_chain((30, 60, 120), dividends, np.linspace(-2, 1.5, 11)),
        exercise="american",
        dividends=dividend_file(dividends),
    )
    found = volcli.price(DAY, strike=455.5, expiry=DAY + dt.timedelta(88), right="put")
    truth, richer = (
        quantlib_option(450, 455.5, 88, 0.05, found.iv + extra, "put", dividends, (800, 800)) for extra in (0, 0.001)
    )
    assert found.iv == pytest.approx(0.157, abs=5e-4)
    assert found.price == pytest.approx(truth.NPV(), abs=0.01)
    assert found.price > found.european_price + 0.2
    assert (found.delta, found.gamma, found.vega) == pytest.approx(
        (truth.delta(), truth.gamma(), 10 * (richer.NPV() - truth.NPV())), rel=0.02
    )


def test_compare_scores_every_model_on_the_same_quotes(small):
    result = volcli.compare(["mixture", "heston", "pca", "linear"], first="2021-12-20")
    assert len({score.quotes for score in result.models.values()}) == 1
    assert result.models["mixture"].rmse < result.models["heston"].rmse
    assert (result.models["mixture"].butterfly_days, result.models["linear"].butterfly_days > 0) == (0, True)
    worst = result.models["heston"]
    assert volcli.fit(worst.worst_day, "heston", hide="half", min_days=7, max_days=365).rmse == pytest.approx(
        worst.worst_rmse
    )
    assert result.heston_reading.parameters["rho"] < 0


def test_heston_reaches_the_best_fit_of_the_dax(real):
    surface = (
        pl.read_csv(real / "heston/dax_2002-07-05.csv")
        .with_columns(tau=pl.col("days_used") / 365)
        .sort("tau", "strike")
    )
    k = (
        surface.select((pl.col("strike") / 4468.17).log() - pl.col("zero_rate_used") * pl.col("tau"))
        .to_series()
        .to_numpy()
    )
    quotes = SimpleNamespace(tau=surface["tau"].to_numpy(), k=k, vols=surface["iv"].to_numpy(), noise=np.ones(len(k)))
    fitted = HestonParameters(*_core.fit_heston(quotes, _core.simd_levels()[0], 1))
    assert round(np.sum((100 * (fitted.values(k, quotes.tau) - quotes.vols)) ** 2), 1) == 177.2


def test_cutting_a_real_smile_leaves_svis_middle_where_it_is(real_store):
    day = Dataset("october").snapshot(DAY)
    smile = day.showing((day.quotes["expiry"] == dt.date(2023, 11, 17)).to_numpy())
    cuts = (smile.showing(np.abs(smile.column("k")) < width) for width in (0.05, 0.1, 0.15, 0.2))
    middles = [Svi(1).calibrate(cut).iv(np.zeros(1), smile.column("tau")[:1])[0] for cut in cuts]
    assert 100 * np.ptp(middles) < 0.05


def test_the_mixture_on_real_days(real_store):
    for name, date in [*(("october", date) for date in Dataset("october").dates()), ("days", dt.date(2020, 3, 16))]:
        result = volcli.fit(date, data=name)
        assert result.rmse <= (0.15 if name == "october" else 0.5)
        assert result.inside_spread >= 0.9
        taus = np.sort([*np.geomspace(0.002, 2, 15), *result.expiries["tau"]])
        assert_no_arbitrage(result.surface.iv, taus, np.linspace(-1.3, 0.6, 300))


def test_without_bids_and_asks_nothing_is_said_of_the_spread():
    store(black_chain().with_columns(mid=(pl.col("bid") + pl.col("ask")) / 2).drop("bid", "ask"))
    assert volcli.fit(DAY).inside_spread is None


def test_smoothed_residuals_are_a_shrunken_gaussian_mean_of_the_groups_that_are_asked_for():
    generator = np.random.default_rng(0)
    wings, terms = generator.uniform(-2, 1, 600), generator.choice([-3.0, -2.6, -1.0], 600)
    weights, groups = generator.uniform(0, 1, 600), generator.integers(0, 4, 600)
    values = 0.1 * np.sin(wings) + 0.05 * terms + 0.1 * groups
    at_wings, at_terms, first = np.linspace(-1.5, 0.5, 20), np.tile([-2.8, -1.0], 10), np.repeat([0, 2], 10)
    residuals = Residuals(wings, terms, values, weights, groups)
    found = residuals.smoothed(at_wings, at_terms, (0.5, 0.6), 5, (first, first + 2))
    squares = ((at_wings[:, None] - wings) / 0.5) ** 2 + ((at_terms[:, None] - terms) / 0.6) ** 2
    shares = np.exp(-squares / 2) * weights * (groups // 2 == first[:, None] // 2)
    np.testing.assert_allclose(found, shares @ values / (shares.sum(axis=1) + 5), atol=5e-4)
    assert not residuals.smoothed(at_wings, at_terms, (0.5, 0.6), 5, (4, 9)).any()
