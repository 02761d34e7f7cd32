"""Forwards and vols that the import computes."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, dividend_file, quantlib_chain, store
from volcli.data.dataset import Dataset
from volcli.data.days import each_day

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
    """The vols of the strikes on each side of the forward, less the skew between them."""
    jumps = []
    for day in each_day(Dataset("october"), dt.date.min, dt.date.max):
        for smile in day.quotes.partition_by("tau"):
            puts, calls = smile.filter(right="put").tail(2), smile.filter(right="call").head(2)
            slope = np.mean([side["iv"].diff()[1] / side["k"].diff()[1] for side in (puts, calls)])
            jumps.append(calls["iv"][0] - puts["iv"][1] - slope * (calls["k"][0] - puts["k"][1]))
    assert 100 * np.median(np.abs(jumps)) < 0.1
