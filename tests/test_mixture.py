"""The default fit: hard surfaces, thin chains, bounds, bad quotes, and many underlyings at once."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import volcli
from chains import DAY, black_chain, store
from hard_chains import KINDS, black_calls, hard_chain, quotes_and_bounds, with_vols
from volcli.models.bounds import bounds_in
from volcli.models.mixture import fit_many

SEEDS = range(6)
IS_KEPT = pl.col("iv").is_not_null()


def assert_no_arbitrage(vols, taus, k):
    """With its own Black formula and grid, so that it shares nothing with the fit or with its check."""
    strikes, earlier = np.exp(k), np.maximum(1 - np.exp(k), 0)
    for tau in taus:
        prices = black_calls(strikes, 1, vols(k, np.full(len(k), tau)) * np.sqrt(tau))
        slopes = np.diff(prices) / np.diff(strikes)
        assert -1 - 1e-9 <= slopes.min() <= slopes.max() <= 1e-9
        assert np.diff(slopes).min() > -1e-9
        assert (prices - earlier).min() > -1e-11
        earlier = prices


def smiles(tau, k, vols, half_spread=0.003, symbol="A", on_futures=False):
    quotes = pl.DataFrame({"symbol": symbol, "tau": tau, "k": k, "iv": vols, "noise": half_spread})
    return quotes.with_columns(iv_bid=vols - half_spread, iv_ask=vols + half_spread, on_futures=on_futures)


def skewed(tau, distances, level=0.3):
    """A smile that keeps its shape in deviations from the money."""
    distances = np.array(distances, float)
    return smiles(tau, level * distances * np.sqrt(tau), level * np.exp(-0.12 * np.arcsinh(distances)))


def mixtures_of(fits, symbol):
    return fits.mixtures(fits.expiries["symbol"] == symbol)


@pytest.fixture(scope="module", params=KINDS)
def hard(request):
    return pl.concat(hard_chain(request.param, seed) for seed in SEEDS)


def test_hard_surfaces_are_followed_inside_their_spreads(hard):
    fits = fit_many(*quotes_and_bounds(hard))
    assert len(fits.surfaces) == len(SEEDS)
    assert fits.surfaces["inside_spread"].min() >= 0.98
    assert fits.surfaces.select(pl.sum("calendar", "butterfly")).row(0) == (0, 0)
    is_met = pl.col("model_iv").is_between(pl.col("iv_bid").fill_null(0), pl.col("iv_ask").fill_null(np.inf))
    assert fits.quotes.select(is_met.mean()).item() > 0.99
    mixtures = mixtures_of(fits, hard["symbol"][0])
    taus = np.sort([*mixtures.taus, *(0.7 * mixtures.taus), 2 * mixtures.taus[-1]])
    assert_no_arbitrage(mixtures.vols, taus, np.linspace(-2, 1.5, 150))


@pytest.mark.parametrize("kind", KINDS[:-1])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_planted_quote_does_not_move_a_hard_surface(kind, sign):
    chain = hard_chain(kind, 0)
    kept = chain.filter(status="kept", tau=chain["tau"].unique().sort()[2])
    planted = (pl.col("tau") == kept["tau"][0]) & (pl.col("strike") == kept["strike"][len(kept) // 2])
    shift = pl.when(planted).then(sign * 4 * (pl.col("ask") - pl.col("bid"))).otherwise(0)
    clean, dirty = (
        fit_many(*quotes_and_bounds(quotes)).quotes.filter(IS_KEPT)
        for quotes in (chain, with_vols(chain.with_columns(pl.col("bid", "ask") + shift)))
    )
    assert ((clean["model_iv"] - dirty["model_iv"]).abs() / clean["noise"]).max() < 1
    assert dirty.filter(planted)["trust"].item() < 0.1


@pytest.mark.parametrize("kind", ["merger", "trial", "high vol"])
def test_a_hard_chain_is_fitted_from_a_file_and_has_no_picks(kind):
    chain = hard_chain(kind, 1)
    expiry = pl.lit(DAY) + pl.duration(days=(365 * pl.col("tau")).round())
    columns = ["strike", pl.col("right").cast(pl.String), "bid", "ask", "spot"]
    store(chain.select(*columns, date=DAY, expiry=expiry), rate=0, exercise="european")
    result = volcli.fit(DAY)
    assert result.inside_spread >= 0.99
    assert (result.arbitrage.calendar, result.arbitrage.butterfly) == (0, 0)
    assert volcli.screen(DAY).flagged == 0


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 25), st.floats(0, 0.3))
def test_there_is_no_arbitrage_whatever_the_quotes(seed, expiries, strikes, junk):
    generator = np.random.default_rng(seed)
    tau = np.repeat(np.sort(generator.uniform(0.01, 2, expiries)), strikes)
    distances = np.sort(generator.uniform(-3, 2, (expiries, strikes))).ravel()
    levels = np.repeat(0.25 * np.exp(generator.normal(0, junk, expiries)), strikes)
    vols = levels * np.exp(-0.1 * distances + generator.normal(0, junk / 2, len(tau)))
    fits = fit_many(smiles(tau, 0.25 * distances * np.sqrt(tau), vols))
    taus = np.sort([*np.geomspace(0.002, 4, 12), *set(tau)])
    assert_no_arbitrage(mixtures_of(fits, "A").vols, taus, np.linspace(-1.5, 1, 120))


def test_a_thin_expiry_borrows_its_shape_and_says_how_sure_it_is():
    full = np.linspace(-2.5, 2, 19)
    fits = fit_many(pl.concat([skewed(0.1, full), skewed(0.2, [0.5], level=0.34), skewed(0.3, full, level=0.32)]))
    truth = skewed(0.2, [-1.5, -1, 0, 1.5], level=0.34)
    assert mixtures_of(fits, "A").vols(truth["k"].to_numpy(), np.full(4, 0.2)) == pytest.approx(truth["iv"], abs=0.006)
    dense, thin, _ = fits.expiries["atm_error"]
    assert thin > 3 * dense


def test_standard_errors_cover_the_truth_on_thin_chains():
    chain = pl.concat(hard_chain("thin", seed) for seed in range(20))
    truth = chain.filter(pl.col("true_iv") > 0, right="put").group_by("symbol", "tau").agg("k", "true_iv")
    fitted = fit_many(*quotes_and_bounds(chain)).expiries.join(truth, on=["symbol", "tau"])
    true_atm = [np.interp(0, k, vols) for k, vols in fitted["k", "true_iv"].rows()]
    surprises = 100 * (fitted["atm"] - pl.Series(true_atm)).abs() / fitted["atm_error"]
    assert (surprises < 2).mean() > 0.9
    assert surprises.mean() > 0.1


def test_calls_in_the_money_draw_the_wing_where_no_put_is_quoted():
    chain = hard_chain("years", 0)
    calls, puts = chain.filter(right="call"), chain.filter(pl.col("k") > -0.4, right="put", status="kept", tau=1.0)
    alone, bounded = (fit_many(calls.filter(status="kept"), bounds) for bounds in (None, bounds_in(calls)))
    k, tau = puts["k"].to_numpy(), puts["tau"].to_numpy()
    misses = [
        np.abs(mixtures_of(fits, "years 0").vols(k, tau) - puts["true_iv"].to_numpy()) for fits in (alone, bounded)
    ]
    assert misses[1].max() < min(0.006, misses[0].max())


def test_an_ask_alone_caps_an_expiry_that_has_no_other_quote():
    quotes = pl.concat([skewed(0.5, [-1, 0, 1]), skewed(1.0, [-1, 0, 1])])
    ask = pl.DataFrame({"symbol": "A", "tau": 0.05, "k": 0.05, "iv_ask": 0.2, "on_futures": False})
    assert 0.1 < fit_many(quotes, ask).quotes["model_iv"][0] <= 0.2


def test_an_american_bid_bounds_the_vol_only_beyond_what_exercise_could_add():
    chain = hard_chain("years", 0).filter(pl.col("strike").is_between(110, 130), right="put", tau=1.0)
    european, american = (
        bounds_in(chain.with_columns(pl.lit(None, pl.Float64).alias("iv_bid"), rate=0.01, is_american=is_american))
        for is_american in (False, True)
    )
    assert len(european) == len(chain)
    assert (american["iv_bid"].fill_null(0) < european["iv_bid"]).all()


def test_untraded_settlements_and_hidden_quotes_are_no_bounds():
    chain = hard_chain("thin", 0)
    assert bounds_in(chain.with_columns(status=pl.lit("untraded", chain.schema["status"]))).is_empty()
    store(black_chain())
    snapshot = volcli.fit(DAY).day
    assert snapshot.showing(np.arange(len(snapshot.quotes)) > 0).chain.is_empty()


def test_prices_without_a_spread_have_the_same_noise_in_a_market_as_alone():
    chain = black_chain().with_columns(mid=(pl.col("bid") + pl.col("ask")) / 2).drop("bid", "ask")
    store(pl.concat(chain.with_columns(symbol=pl.lit(symbol)) for symbol in ("AAA", "BBB")))
    together, alone = volcli.fit(DAY).table.row(0, named=True), volcli.fit(DAY, symbol="AAA")
    assert together["atm_error"] in [pytest.approx(expiry["atm_error"]) for expiry in alone.parameters["expiries"]]


def test_a_stale_quote_gives_way_to_the_many_that_it_is_in_arbitrage_with():
    quotes = pl.concat(skewed(tau, [-1, -0.5, 0, 0.5, 1]) for tau in (0.1, 0.2, 0.3))
    is_stale = pl.int_range(pl.len()) == 9
    fitted = fit_many(quotes.with_columns(pl.col("iv", "iv_bid", "iv_ask") + 0.3 * is_stale.cast(float))).quotes
    assert fitted["model_iv"].to_numpy() == pytest.approx(quotes["iv"], abs=0.003)
    assert (fitted["trust"] < 0.1).arg_true().to_list() == [9]


def test_in_a_dead_chain_the_wide_quotes_overrule_the_one_narrow_one():
    stale = smiles(0.5, np.array([0.1]), np.array([1.5]))
    wide = smiles(0.5, np.linspace(-0.2, 0.3, 11) + 0.01, np.full(11, 0.3), 0.08).with_columns(iv=None)
    fits = fit_many(stale, wide)
    assert fits.surfaces["contradicted"].item() == 1
    assert 0.22 < fits.expiries["atm"].item() < 0.38


def test_a_quote_that_is_out_of_line_but_in_no_arbitrage_is_followed():
    quotes = skewed(0.25, np.linspace(-2, 2, 9))
    is_odd = (pl.int_range(pl.len()) == 5).cast(float)
    fits = fit_many(quotes.with_columns(pl.col("iv", "iv_bid", "iv_ask") + 0.008 * is_odd))
    assert fits.surfaces.select("contradicted", "inside_spread_all").row(0) == (0, 1)


def test_a_junk_quote_does_not_move_the_fit_and_is_counted():
    chain = black_chain(strikes=np.arange(410.0, 480, 2))
    store(chain, "clean")
    dirty = chain.with_columns(pl.col("bid", "ask") * pl.when(strike=430, right="put").then(1.6).otherwise(1))
    store(dirty, "dirty")
    clean, dirty = (volcli.fit(DAY, data=name) for name in ("clean", "dirty"))
    k, tau = clean.day.column("k"), clean.day.column("tau")
    assert clean.inside_spread == 1
    assert 100 * np.abs(clean.surface.iv(k, tau) - dirty.surface.iv(k, tau)).max() < 0.02


def test_expiries_on_their_own_futures_may_lose_variance():
    quotes = pl.concat([skewed(0.1, [-1, 0, 1], level=0.9), skewed(0.2, [-1, 0, 1], level=0.4)])
    apart = fit_many(quotes.with_columns(on_futures=True))
    assert apart.surfaces.select("inside_spread", "calendar", "butterfly").row(0) == (1, 0, 0)
    assert fit_many(quotes).surfaces["contradicted"].item() == 3


def test_two_roots_that_expire_hours_apart_are_both_followed():
    distances = np.linspace(-3, 2, 40)
    fits = fit_many(pl.concat([skewed(0.25, distances), skewed(0.25 + 6.5 / 8760, distances)]))
    assert fits.surfaces.select("inside_spread", "calendar").row(0) == (1, 0)


def test_each_underlying_is_fitted_as_if_alone_on_any_number_of_threads():
    chain = pl.concat(hard_chain(kind, 0) for kind in KINDS)
    together = fit_many(*quotes_and_bounds(chain), threads=3)
    for part in chain.partition_by("symbol"):
        symbol = part["symbol"][0]
        for threads in (1, 4):
            alone = fit_many(*quotes_and_bounds(part), threads=threads)
            assert alone.quotes.equals(together.quotes.filter(symbol=symbol))
            assert pickle.dumps(mixtures_of(alone, symbol)) == pickle.dumps(mixtures_of(together, symbol))


def test_an_underlying_that_fails_has_a_reason_and_stops_no_other():
    good = skewed(0.1, [-1, 0, 1])
    asks = good.with_columns(iv=None, iv_bid=None, symbol=pl.lit("asks"))
    unsorted = good.reverse().with_columns(symbol=pl.lit("unsorted"))
    fits = fit_many(pl.concat([asks, good, unsorted], how="vertical_relaxed"))
    assert dict(fits.failures.rows()) == {
        "asks": "no quote has both a bid and an ask",
        "unsorted": "the quotes are not finite, positive and in order",
    }
    assert fits.surfaces.select("symbol", "quotes", "inside_spread").rows() == [("A", 3, 1)]
    assert fit_many(good.clear()).surfaces.is_empty()
