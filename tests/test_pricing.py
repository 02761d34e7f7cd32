"""Prices and implied vols against published values and QuantLib."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
import QuantLib as ql
from hypothesis import given
from hypothesis import strategies as st

from chains import quantlib_option, quantlib_price, recorded_prices
from volcli import Contracts, HestonParameters, UsageError, heston_price, implied_vol, option_price


@pytest.mark.parametrize(
    ("contracts", "price", "vol"),
    [
        (Contracts(443, 29 / 365, "call", forward=442.24, rate=0.0522), 5.560, 0.1196),
        (Contracts(455, 30 / 365, "call", 450, rate=0.05, dividends=[(1 / 365, 1.6)]), 5.5953, 0.15),
        (Contracts(450, 30 / 365, "put", 450, rate=0.05, american=True), 6.960, 0.15),
        (Contracts(450, 1, "put", 450, rate=0.05, american=True), 19.049, 0.15),
        (Contracts(450, 1, "put", 450, rate=0.05), 19.049, 0.1641),
        (Contracts(2600, 133 / 252, "call", 4127.83, rate=0.01, dividend_yield=0.015), 1529.75, 0.3924),
        (Contracts(3575, 0.139726, "put", 3576.1, rate=-0.00618873), 107.35, 0.199417),
        (Contracts(410, 30 / 365, "call", forward=410), 9.3773, 0.2),
    ],
)
def test_known_vols(contracts, price, vol):
    assert implied_vol(contracts, price).iv == pytest.approx(vol, abs=6e-5)


def test_a_penny_quote_is_a_band():
    assert implied_vol(Contracts(400, 7 / 365, "put", 450), [0.01, 0.03]).iv == pytest.approx([0.295, 0.329], abs=5e-4)


def test_prices_without_a_vol_get_their_reasons_and_the_rest_go_on():
    found = implied_vol(Contracts(90, 1, forward=100), [9, 101, 15, np.nan])
    assert list(found.reasons) == ["below intrinsic", "above maximum", "", "no vol found"]
    assert list(np.isfinite(found.iv)) == [False, False, True, False]
    assert implied_vol(Contracts(2600, 133 / 252, "call", 4127.83, rate=0.01), 1529.75).summary() == "1 below intrinsic"


@pytest.mark.parametrize(
    ("terms", "vol", "words"),
    [
        ({"rate": -0.62}, 0.2, "units"),
        ({"dividend_yield": 1.5}, 0.2, "units"),
        ({"dividend_yield": 0.08, "forward": 100, "american": True}, 0.2, "already holds"),
        ({"dividends": 0.02}, 0.2, "pairs"),
        ({"dividends": [("2024-01-01", 1)]}, 0.2, "pairs"),
        ({}, [20, 25], "decimals"),
    ],
)
def test_terms_that_would_give_a_wrong_price_are_refused(terms, vol, words):
    with pytest.raises(UsageError, match=words):
        option_price(Contracts(100, 1, spot=100, **terms), vol)


def test_a_rate_can_be_a_percentage():
    prices = [option_price(Contracts(100, 1, spot=100, rate=rate), 0.2) for rate in ("5%", 0.05)]
    assert prices == pytest.approx([10.4506] * 2, abs=1e-4)


def test_known_american_prices():
    deep = Contracts(100, 0.5, "put", 80, rate=0.05, dividend_yield=0.02, american=True)
    assert option_price(deep, [0.001, 0]) == pytest.approx([20, 20], abs=5e-4)
    assert option_price(Contracts(100, 0.75, "put", 80, rate=0.04, american=True), 0.3) == pytest.approx(
        21.08614, abs=1e-3
    )


@pytest.mark.parametrize("right", ["call", "put"])
@pytest.mark.parametrize(
    ("days", "dividends"), [(10, [(10, 1.6)]), (45, [(1, 1.6)]), (300, [(50, 3.0), (141, 3.0), (232, 3.0)])]
)
def test_american_prices_with_dividends_match_quantlib(right, days, dividends):
    strikes = [420.0, 450.0, 470.0]
    expected = [quantlib_price(450, strike, days, 0.05, 0.2, right, dividends, (1000, 1000)) for strike in strikes]
    schedule = [(day / 365, amount) for day, amount in dividends]
    found = option_price(Contracts(strikes, days / 365, right, 450, rate=0.05, dividends=schedule, american=True), 0.2)
    assert found == pytest.approx(expected, abs=0.008)


def test_the_recorded_prices_are_quantlibs():
    for terms, price in [*recorded_prices().items()][::50]:
        assert quantlib_option(*json.loads(terms)).NPV() == pytest.approx(price, abs=1e-6)


@given(
    st.floats(0, 3.5), st.booleans(), st.floats(2 / 365, 3), st.floats(0.04, 1.5), st.floats(-0.01, 0.1), st.booleans()
)
def test_price_and_vol_make_a_round_trip(distance, is_call, tau, vol, rate, american):
    strike = 100 * np.exp(max(rate * tau, 0) * is_call + (1 if is_call else -1) * distance * vol * tau**0.5)
    contracts = Contracts(strike, tau, is_call, 100, rate=rate, american=american)
    assert implied_vol(contracts, option_price(contracts, vol)).iv == pytest.approx(
        vol, rel=5e-4 if american else 1e-11
    )


@given(st.lists(st.floats(), min_size=4, max_size=4), st.booleans())
def test_no_number_makes_the_core_panic(numbers, american):
    strike, spot, value, tau = numbers
    contracts = Contracts(strike, min(tau, 50), "put", spot, rate=0.05, american=american)
    with np.errstate(all="ignore"):
        assert not implied_vol(contracts, value).iv < 0
        assert not contracts.options().prices(value) < 0


def test_heston_matches_the_published_prices(real):
    for row in pl.read_csv(
        real / "heston/prices.csv", schema_overrides={"price": pl.String}, infer_schema_length=None
    ).to_dicts():
        model = HestonParameters(*(row[name] for name in ("v0", "kappa", "theta", "sigma", "rho")))
        found = heston_price(
            Contracts(row["K"], row["T"], row["cp"] == 1, row["S"], rate=row["r"], dividend_yield=row["q"]), model
        )
        last_digit = 10.0 ** -len(row["price"].split(".")[1])
        assert found == pytest.approx(float(row["price"]), abs=max(1e-8 * row["S"], 0.6 * last_digit)), row["case"]


def test_heston_at_very_short_expiries():
    usual, calm = HestonParameters(0.04, 1.5, 0.04, 0.3, -0.7), HestonParameters(0.01, 1.5, 0.01, 0.2, -0.7)
    assert heston_price(Contracts(100, 0.02, spot=100, rate=0.05), usual) == pytest.approx(1.177516, abs=1e-6)
    assert heston_price(Contracts(100, 0.03, spot=100, rate=0.05), calm) == pytest.approx(0.768268, abs=1e-6)
    assert 0 <= heston_price(Contracts(200, 1 / 365, spot=100, rate=0.05), usual) < 1e-10


@given(
    st.floats(0.005, 0.5),
    st.floats(0.1, 10),
    st.floats(0.005, 0.3),
    st.floats(0.05, 2),
    st.floats(-0.9, 0.5),
    st.integers(5, 1500),
    st.floats(70, 130),
)
def test_heston_matches_quantlib(v0, kappa, theta, sigma, rho, days, strike):
    today = ql.Settings.instance().evaluationDate
    flat = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
    process = ql.HestonProcess(flat, flat, ql.QuoteHandle(ql.SimpleQuote(100)), v0, kappa, theta, sigma, rho)
    option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Put, strike), ql.EuropeanExercise(today + days))
    option.setPricingEngine(ql.AnalyticHestonEngine(ql.HestonModel(process), 1e-11, 1_000_000))
    found = heston_price(Contracts(strike, days / 365, "put", 100), HestonParameters(v0, kappa, theta, sigma, rho))
    assert found == pytest.approx(option.NPV(), abs=1e-6)


@pytest.mark.parametrize("spot", [np.nan, -1.0, np.inf])
def test_an_american_option_without_a_spot_has_no_price_and_no_vol(spot):
    contracts = Contracts(110, 1, "put", [100, spot], 105.127, 0.05, american=True)
    assert option_price(contracts, 0.2) == pytest.approx([11.97, np.nan], abs=0.005, nan_ok=True)
    assert list(implied_vol(contracts, 11.97).reasons) == ["", "no vol found"]


@pytest.mark.parametrize(("strike", "years", "vol"), [(300, 5, 1.5), (150, 2, 3.0)])
def test_an_american_put_dearer_than_any_european_one_has_a_vol(strike, years, vol):
    contracts = Contracts(strike, years, "P", 100, rate=0.05, american=True)
    assert (price := option_price(contracts, vol)) > strike * np.exp(-0.05 * years)
    assert implied_vol(contracts, price).iv == pytest.approx(vol, abs=1e-3)
    assert implied_vol(contracts, strike).reasons == "above maximum"


def test_hestons_far_wings_carry_on_from_where_its_prices_resolve():
    model, tau = HestonParameters(), np.full(4, 7 / 365)
    k = np.log([1.2, 1.3, 0.7, 0.5])
    vols = model.values(k, tau)
    # From Carr and Madan's integral in 40 digits, with the damping of Lord and Kahl. The prices go down to 4e-37.
    assert vols == pytest.approx([0.1573, 0.1663, 0.3301, 0.4097], abs=0.012)
    assert [model.values(k[[row]], tau[:1]).item() for row in range(4)] == pytest.approx(vols, abs=2e-4)


def test_american_prices_do_not_depend_on_the_order_of_the_contracts():
    strikes, taus = np.linspace(80, 120, 21), np.array([0.1, 0.5, 2])
    across = option_price(Contracts(strikes[:, None], taus, "put", 100, rate=0.05, american=True), 0.3)
    alone = [option_price(Contracts(strikes, tau, "put", 100, rate=0.05, american=True), 0.3) for tau in taus]
    assert (alone == across.T).all()


@pytest.mark.parametrize("dividends", [(), [(1, 0.01)]])
def test_wild_american_options_keep_their_bounds(dividends):
    vols, terms = [0.3, 1.5, 2, 3, 5], {"spot": 100, "rate": 0.05, "dividends": dividends}
    european = option_price(Contracts(100, 2, **terms), vols)
    assert option_price(Contracts(100, 2, american=True, **terms), vols) == pytest.approx(european, abs=0.005)
    assert (option_price(Contracts(100, 2, "put", american=True, **terms), [0.25, 25, 1000]) <= 100).all()


def test_a_put_that_should_be_exercised_is_worth_its_payoff_and_has_no_vol():
    puts = Contracts(np.arange(125.0, 200), 0.5, "put", 100, rate=0.05, american=True)
    assert (option_price(puts, 0.2) == puts.strike - 100).all()
    assert np.isnan(implied_vol(puts, option_price(puts, 0.2)).iv).all()


@pytest.mark.parametrize(
    "terms",
    [
        {"tau": np.timedelta64(30, "D")},
        {"tau": pl.Series([dt.timedelta(30)])},
        {"tau": [dt.timedelta(30)]},
        {"dividends": [(np.timedelta64(30), 1)]},
        {"dividends": [(np.nan, 1)]},
        {"dividends": [(0.25, -1)]},
        {"american": "european"},
        {"american": np.array([True, False])},
    ],
)
def test_terms_that_would_be_misread_are_refused(terms):
    with pytest.raises(UsageError):
        option_price(Contracts(**{"strike": 100, "tau": 0.5, "spot": 100} | terms), 0.2)


@pytest.mark.parametrize(("strike", "vol"), [(70, 0.6), (100, 0.9), (140, 1.4)])
def test_volatile_calls_with_large_dividends_agree_with_quantlib(strike, vol):
    paid = [(100, 6.0), (330, 6.0)]
    terms = {"spot": 100, "rate": 0.05, "dividends": [(day / 365, amount) for day, amount in paid]}
    expected = quantlib_price(100, strike, 365, 0.05, vol, "call", paid, (1500, 1500))
    assert expected > option_price(Contracts(strike, 1, **terms), vol) + 0.3
    assert option_price(Contracts(strike, 1, american=True, **terms), vol) == pytest.approx(expected, abs=0.005)


def test_dividends_from_an_iterator_count_in_every_call():
    listed, zipped = (
        Contracts(100, 0.5, spot=100, dividends=paid) for paid in ([(0.25, 5.0)], zip([0.25], [5.0], strict=True))
    )
    assert option_price(zipped, 0.2) == option_price(zipped, 0.2) == option_price(listed, 0.2)
