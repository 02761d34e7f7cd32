"""Forwards and vols that the import computes."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, dividend_file, quantlib_chain, store
from volcli.store.datasets import Dataset

SCHEDULES = {
    "ex-dividend eve": tuple((1 + 91 * quarter, 1.6) for quarter in range(5)),
    "on the expiries": ((14, 1.6), (88, 1.6), (182, 1.6), (273, 1.6), (364, 1.6)),
    "none": (),
}


def american_chain(dividends):
    return quantlib_chain((7, 14, 30, 88, 182, 365), dividends, [-3, -2, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 2])


def worst_error(chain):
    kept = volcli.quotes().table.join(chain, on=["expiry", "strike", pl.col("right").cast(pl.String)])
    assert len(kept) > 0.4 * len(chain)
    return 100 * (kept["iv"] - kept["truth"]).abs().max()


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_american_vols_are_within_three_hundredths_of_quantlibs(schedule, given):
    dividends = SCHEDULES[schedule]
    store(
        american_chain(dividends),
        exercise="american",
        dividends=dividend_file(dividends) if given and dividends else None,
    )
    assert worst_error(american_chain(dividends)) < 0.03


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("ex_day", [1, 8, 14])
def test_a_stored_day_prices_its_quotes_back_around_an_ex_date(ex_day, given):
    """Quoted as by holders who decide the evening before, which puts an ex-date on today or on an expiry."""
    chains = []
    for days in (7, 14, 30):
        strike, is_call = np.repeat(np.arange(430.0, 471, 5), 2), np.tile([True, False], 9)
        paid = [((ex_day - 1) / 365 + 1e-8, 1.6)]
        contracts = volcli.Contracts(strike, days / 365, is_call, 450, rate=0.05, dividends=paid, american=True)
        mid, right = volcli.option_price(contracts, 0.15), np.where(is_call, "call", "put")
        chain = pl.DataFrame({"strike": strike, "right": right, "bid": mid - 0.005, "ask": mid + 0.005})
        chains.append(chain.with_columns(date=DAY, expiry=DAY + dt.timedelta(days), spot=450))
    store(pl.concat(chains), exercise="american", dividends=dividend_file([(ex_day, 1.6)]) if given else None)
    [day] = Dataset("test").snapshots(DAY, DAY)
    options = day.carry.options(day.column("strike"), (day.quotes["right"] == "call").to_numpy(), day.column("tau"))
    assert options.prices(day.column("iv")) == pytest.approx(day.column("mid"), abs=0.005)


def test_dividends_go_on_past_the_last_expiry():
    chain = quantlib_chain((7, 14, 30), SCHEDULES["on the expiries"], [-3, -2, -1, -0.5, -0.25, 0, 0.25, 0.5, 1, 2])
    paid = np.array(SCHEDULES["on the expiries"][:4])
    expected = (450 - paid[:, 1] @ np.exp(-0.05 * paid[:, 0] / 365)) * np.exp(0.05 * 330 / 365)
    for name, dividends, within in (
        ("given", dividend_file(SCHEDULES["on the expiries"]), 0.1),
        ("implied", None, 0.8),
    ):
        store(chain, name, exercise="american", dividends=dividends)
        found = volcli.price(DAY, strike=450, expiry=DAY + dt.timedelta(330), right="put", data=name)
        assert found.forward == pytest.approx(expected, abs=within)


def test_an_american_chain_without_a_rate_implies_the_right_one():
    report = store(american_chain(()), exercise="american", rate=None)
    assert volcli.quotes().table["rate"].to_numpy() == pytest.approx(0.05, abs=0.002)
    assert any("implied from the chain" in line for line in report.assumptions)


def test_a_european_chain_without_a_rate_implies_it_from_boxes():
    store(black_chain(days=(90, 200), rate=-0.005), rate=None)
    assert volcli.quotes().table["rate"].to_numpy() == pytest.approx(-0.005, abs=1e-4)


def test_a_stale_spot_does_not_move_the_vols():
    store(american_chain(()).with_columns(spot=452.0), exercise="american")
    assert worst_error(american_chain(())) < 0.03


def test_one_pair_on_an_ex_dividend_eve():
    pair = pl.DataFrame({"right": ["call", "put"], "mid": [5.560, 6.315]}).with_columns(
        date=DAY, expiry=DAY + dt.timedelta(29), strike=443, spot=442.61
    )
    store(pair, rate="5.22%")
    [kept] = volcli.quotes().table.to_dicts()
    assert (kept["forward"], kept["iv"]) == (pytest.approx(442.24, abs=0.005), pytest.approx(0.1196, abs=5e-5))


def test_without_pairs_the_forward_comes_from_the_dividends():
    wings = pl.DataFrame({"right": ["call", "put"], "strike": [455, 445], "mid": [5.5953, 5.3170]})
    store(wings.with_columns(date=DAY, expiry=DAY + dt.timedelta(30), spot=450), dividends=dividend_file([(1, 1.6)]))
    kept = volcli.quotes().table
    assert kept["forward"].to_numpy() == pytest.approx(450.247, abs=1e-3)
    assert kept["iv"].to_list() == pytest.approx([0.15, 0.15], abs=1e-5)


def test_an_expiry_without_pairs_follows_its_neighbours_and_a_bad_pair_is_outvoted():
    chain = black_chain(days=(30, 60, 88), rate=0.03)
    chain = chain.filter((pl.col("expiry") != DAY + dt.timedelta(60)) | (pl.col("right") == "put"))
    store(
        chain.with_columns(pl.col("bid", "ask") + 3.0 * ((pl.col("strike") == 450) & (pl.col("right") == "call"))),
        rate=0.03,
    )
    forwards = volcli.quotes().table.unique("tau").sort("tau")
    assert forwards["forward"].to_numpy() == pytest.approx(450 * np.exp(0.03 * forwards["tau"].to_numpy()), abs=0.01)


def test_the_treasury_curve_is_the_previous_days(tmp_path):
    (tmp_path / "yields.csv").write_text("Date,1 Mo,6 Mo\n09/29/2023,5.0,5.0\n10/02/2023,9.0,9.0\n")
    volcli.load_market("yields.csv")
    store(black_chain(), rate=None)
    assert volcli.quotes().table["rate"].to_numpy() == pytest.approx(2 * np.log(1.025))


def test_real_calls_and_puts_meet_at_the_forward(real_store):
    """At the strike on each side of the forward, the kept quote's vol against that of its twin in the money."""
    gaps, dataset = [], Dataset("october")
    for day in dataset.snapshots(dt.date.min, dt.date.max):
        nearest = day.quotes.filter(pl.col("k").abs() == pl.col("k").abs().min().over("tau", "right"))
        twins = day.chain.filter(status="in the money").join(nearest, on=["expiry", "strike"], suffix="_kept")
        options = day.carry.options(
            twins["strike"].to_numpy(), (twins["right"] == "call").to_numpy(), twins["tau"].to_numpy()
        )
        gaps.extend(options.implied_vols(twins["mid"].to_numpy())[0] - twins["iv_kept"].to_numpy())
    assert 100 * np.median(np.abs(gaps)) < 0.1


def test_a_real_dividend_that_goes_ex_tomorrow_is_implied(real):
    chain, given = real / "layouts/cboe_quotetable/spy_quotedata.csv", real / "underlying/SPY_dividends.csv"
    for name, dividends in (("given", given), ("implied", None)):
        volcli.import_chains(chain, volcli.ImportOptions(name=name, rate="5.5%", dividends=dividends))
    both = volcli.quotes(data="given").table.join(volcli.quotes(data="implied").table, on=["expiry", "strike", "right"])
    assert 100 * (both["iv"] - both["iv_right"]).abs().mean() < 0.05


@pytest.mark.parametrize("symbol", ["SPY", "SPY.US"])
def test_closes_may_name_the_symbol_with_its_country(tmp_path, symbol):
    (tmp_path / "closes.csv").write_text(f"<TICKER>,<DATE>,<CLOSE>\nSPY.US,{DAY},450\nIBM.US,{DAY},140\n")
    store(black_chain().drop("spot"), symbol=symbol, spot="closes.csv")
    assert volcli.quotes().table["spot"][0] == 450
