"""The spot, rate, dividends and borrow that an import finds, against chains that QuantLib priced."""

import datetime as dt
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import volcli
from benchmarks.carry import import_drawn, outcome
from benchmarks.drawn_chains import DAY, Market, draw_chain, draw_market, quantlib_price
from chains import black_chain, store
from volcli import DataError, ImportOptions
from volcli.ingest.cleaning import batches
from volcli.store.datasets import Dataset

PLAIN = Market(
    spot=100.0, stated_spot=100.0, rate=0.05, borrow=0.0, dividends=(), on_futures=False, vol=0.3, skew=-0.1,
    spread=0.005, hours_left=0.0, days=(10, 38, 101, 192),
)  # fmt: skip
MARKETS = {
    "plain": PLAIN,
    "a steady yield": replace(PLAIN, borrow=0.02),
    "hard to borrow": replace(PLAIN, borrow=0.63, vol=0.55),
    "a squeeze": replace(PLAIN, borrow=4.0, vol=1.8, days=(21, 50)),
    "high dividends": replace(PLAIN, dividends=((28, 1.75), (119, 1.75))),
    "a special dividend": replace(PLAIN, dividends=((22, 15.0),)),
    "a fee and dividends": replace(PLAIN, borrow=0.15, dividends=((28, 1.75), (119, 1.75))),
    "a stale spot": replace(PLAIN, stated_spot=97.0),
    "a stale spot and no near expiry": replace(PLAIN, stated_spot=107.0, days=(101, 192)),
    "an hour to expiry": replace(PLAIN, stated_spot=101.0, hours_left=1.0, days=(0, 1, 38)),
    "stale futures": replace(PLAIN, on_futures=True, stated_spot=103.0, borrow=0.2, days=(38, 192, 700)),
}
chain_of = cache(draw_chain)
IS_CALL = pl.col("right") == "call"
IS_OUTSIDE = (pl.col("strike") >= pl.col("forward")) == IS_CALL


def notes_of(name="test"):
    return {note.kind: note for note in Dataset(name).catalogue.notes}


def dividends_file(dividends):
    lines = (f"{DAY + dt.timedelta(days)},{amount}\n" for days, amount in dividends)
    Path("paid.csv").write_text("Date,Dividend\n" + "".join(lines))
    return "paid.csv"


def assert_right(market, chain, with_rate=True):
    found = outcome(market, chain, with_rate=with_rate)
    assert found.liquid > len(chain) / 5
    assert (found.wrong, found.picks) == (0, 0)


@pytest.mark.parametrize("with_rate", [True, False])
@pytest.mark.parametrize("name", [name for name in MARKETS if name != "a squeeze"])
def test_every_kind_of_carry_gives_the_true_vols_and_no_pick(name, with_rate):
    assert_right(MARKETS[name], chain_of(MARKETS[name]), with_rate)


def test_a_squeeze_gives_the_true_forward_and_no_price_under_exercise_value():
    market = MARKETS["a squeeze"]
    assert_right(market, chain_of(market))
    carry = import_drawn(market, chain_of(market), "test", rate=0.05).carry
    assert carry.forwards == pytest.approx([market.forward(days) for days in market.days], rel=0.002)
    assert volcli.price(DAY, strike=50, expiry=DAY + dt.timedelta(50), right="call").price >= 50 - 0.02


@pytest.mark.parametrize("old_spot", [80.0, 115.0])
@pytest.mark.parametrize("name", ["plain", "a stale spot", "hard to borrow", "high dividends", "a special dividend"])
def test_quotes_left_from_an_older_spot_do_not_move_a_forward_even_as_the_majority(name, old_spot):
    market, place = MARKETS[name], pl.col("strike").rank("dense").over("days")
    is_stale = pl.when(days=101).then(place % 3 > 0).otherwise(place % 6 == 1)
    live, stale = chain_of(market).filter(~is_stale), chain_of(market).filter(is_stale)
    old = replace(market, spot=old_spot)
    contracts = stale.select("days", "strike", IS_CALL, "vol").rows()
    price = pl.Series([quantlib_price(old, *contract) for contract in contracts])
    stale = stale.with_columns(bid=(0.995 * price).round(2), ask=(1.005 * price + 0.01).round(2))
    carry = import_drawn(market, pl.concat([live, stale]), "test", rate=market.rate).carry
    assert carry.forwards == pytest.approx([market.forward(days) for days in market.days], rel=0.005)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_chain_gives_the_true_vols_or_asks_for_the_rate(seed):
    """A slice of `benchmarks.carry`. Dividends that quotes cannot date may cost a few vols, but never make a pick."""
    market = draw_market(seed)
    for with_rate in (True, False):
        if found := outcome(market, chain_of(market), with_rate=with_rate):
            assert found.wrong <= (found.liquid / 4 if market.dividends else 0)
            assert found.picks == 0


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("plain", IS_CALL),
        ("a stale spot", IS_CALL),
        ("plain", ~IS_CALL),
        ("a stale spot", ~IS_CALL),
        ("a steady yield", IS_OUTSIDE),
        ("a stale spot", IS_OUTSIDE),
    ],
)
def test_chains_without_pairs_show_their_carry_too(name, side):
    assert_right(MARKETS[name], chain_of(MARKETS[name]).filter(side))


@pytest.mark.parametrize("side", [IS_CALL, IS_OUTSIDE])
@pytest.mark.parametrize("name", ["hard to borrow", "high dividends", "a special dividend"])
def test_what_unpaired_quotes_cannot_tell_is_in_the_errors_and_makes_no_pick(name, side):
    market = MARKETS[name]
    carry = import_drawn(market, chain_of(market).filter(side), "test", rate=0.05).carry
    misses = np.abs(np.log(carry.forwards / [market.forward(days) for days in market.days]))
    assert np.all(misses < 4 * carry.forward_errors + 1e-3)
    assert volcli.screen(DAY).flagged == 0


def test_a_fee_that_calls_cannot_size_is_not_stated_and_prices_say_how_unsure_they_are():
    market = MARKETS["hard to borrow"]
    import_drawn(market, chain_of(market).filter(IS_CALL), "test", rate=0.05)
    assert "borrow found" not in notes_of()
    assert "unsure forward" in {note.kind for note in volcli.price(DAY, strike=100, expiry="101d").notes}


def test_a_stale_spot_is_replaced_wherever_it_shows():
    market = MARKETS["a stale spot"]
    snapshot = import_drawn(market, chain_of(market), "test", rate=0.05)
    assert (snapshot.spot, volcli.quotes().table["spot"][0]) == pytest.approx((100, 100), abs=0.02)


def test_calls_alone_ask_for_a_rate():
    with pytest.raises(DataError, match="do not show the interest rate"):
        import_drawn(PLAIN, chain_of(PLAIN).filter(IS_CALL), "test")


def test_a_rate_is_called_implied_only_if_it_was():
    assert "rate chain" in {note.kind for note in store(black_chain(days=(90, 200)), rate=None).assumptions}
    brief = store(black_chain(days=(1,), half_spread=0.1), "brief", rate=None, min_days=0)
    assert {"rate chain", "rate unknown"} & {note.kind for note in brief.assumptions} == {"rate unknown"}


@pytest.mark.parametrize(
    ("name", "kind", "facts"),
    [
        ("a stale spot", "spot found", {"spot": 100, "given": 97}),
        ("hard to borrow", "borrow found", {"borrow": 0.63}),
        ("a special dividend", "dividend found", {"amount": 15}),
    ],
)
def test_what_was_found_is_reported_and_nothing_else(name, kind, facts):
    import_drawn(MARKETS[name], chain_of(MARKETS[name]), "test", rate=0.05)
    assert [one for one in notes_of() if one.endswith("found")] == [kind]
    assert {fact: notes_of()[kind].facts[fact] for fact in facts} == pytest.approx(facts, rel=0.005)
    assert kind != "dividend found" or notes_of()[kind].facts["ex_date"] == "2024-04-03"


def test_a_large_dividend_is_refused_only_if_the_quotes_contradict_it():
    market, paid = MARKETS["a special dividend"], dividends_file([(22, 15.0)])
    [(_, amount)] = import_drawn(market, chain_of(market), "test", rate=0.05, dividends=paid).carry.dividends
    assert amount == 15
    with pytest.raises(DataError, match="contradict the dividends given, such as 15 "):
        import_drawn(PLAIN, chain_of(PLAIN), "other", rate=0.05, dividends=paid)


def history_with_a_last_day_of_calls():
    """Three days before one ex-date. The calls of the last cannot show the dividend's size."""
    days = []
    for later in range(3):
        market = replace(PLAIN, dividends=((30 - later, 2.0),), days=(38 - later, 66 - later))
        chain = chain_of(market).filter(IS_CALL | (later < 2))
        date = DAY + dt.timedelta(later)
        days.append(chain.with_columns(date=date, expiry=pl.lit(date) + pl.duration(days="days"), spot=100.0))
    return [day.select("date", "expiry", "strike", "right", "bid", "ask", "spot") for day in days], market


def test_earlier_days_lend_their_dividends_however_they_were_imported(monkeypatch):
    days, last = history_with_a_last_day_of_calls()

    def quotes(name, *tables, threads=1):
        for table in tables:
            volcli.import_chains(table, ImportOptions(name, rate=0.05, exercise="american"), threads=threads)
        return volcli.quotes(name).table

    together = quotes("together", pl.concat(days))
    forwards = together.filter(date=DAY + dt.timedelta(2))["forward"].unique().sort()
    assert forwards.to_list() == pytest.approx([last.forward(term) for term in last.days], abs=0.3)
    assert quotes("singly", *days).equals(together)
    monkeypatch.setattr(batches, "BATCH_QUOTES", len(days[0]))
    assert quotes("batches", pl.concat(days), threads=2).equals(together)


def test_earlier_days_lend_their_dividends_to_a_file_that_is_screened():
    (*shown, calls), last = history_with_a_last_day_of_calls()
    options = ImportOptions("shown", rate=0.05, exercise="american")
    volcli.import_chains(pl.concat(shown), options)
    forwards = volcli.screen_file(calls, options, model="linear", data="shown").chain["forward"].unique().sort()
    assert forwards.to_list() == pytest.approx([last.forward(term) for term in last.days], abs=0.3)
    assert not volcli.screen_file(calls, options).chain["forward"].unique().sort().equals(forwards)


def test_later_days_lend_nothing():
    (*shown, calls), _ = history_with_a_last_day_of_calls()
    calls = calls.with_columns(pl.col("date") - dt.timedelta(3))
    for name, tables in (("alone", [calls]), ("with-later", [calls, *shown])):
        volcli.import_chains(pl.concat(tables), ImportOptions(name, rate=0.05, exercise="american"))
    assert volcli.quotes("with-later", last=calls["date"][0]).table.equals(volcli.quotes("alone").table)


def test_pairs_of_an_adjusted_contract_move_no_forward():
    chain = chain_of(PLAIN)
    adjusted = chain.filter(days=101).with_columns(pl.col("strike", "bid", "ask") / 10)
    carry = import_drawn(PLAIN, pl.concat([chain, adjusted]), "test", rate=0.05).carry
    assert carry.forwards == pytest.approx([PLAIN.forward(days) for days in PLAIN.days], rel=5e-4)


def test_real_vols_at_ex_dates_need_no_dividend_file(real):
    volcli.load_market(real / "market/daily-treasury-rates_2021_2025.csv")
    volcli.load_market(real / "market/FRB_H15.csv")
    for name, dividends in (("given", real / "underlying/SPY_dividends.csv"), ("implied", None)):
        options = ImportOptions(name, spot=real / "underlying/SPY.csv", dividends=dividends)
        volcli.import_chains(real / "chains/spy_2020_2023.parquet", options)
    both = volcli.quotes("implied").table.join(volcli.quotes("given").table, on=["date", "expiry", "strike", "right"])
    assert ((both["iv"] - both["iv_right"]).abs() > 0.004).sum() <= 10
    call = both.filter(IS_CALL, date=dt.date(2023, 12, 4), expiry=dt.date(2023, 12, 15), strike=457)
    assert 100 * call["iv_right"].item() == pytest.approx(11.87, abs=0.05)
    # The quotes expect last December's 1.78. The 1.906 that was paid was not yet public, so the error must cover it.
    [day] = Dataset("implied").snapshots(dt.date(2023, 12, 4), dt.date(2023, 12, 4))
    assert day.carry.dividends[0][1] == pytest.approx(1.781, abs=0.03)
    greeks = day.quotes.filter(IS_CALL, expiry=dt.date(2023, 12, 15), strike=457).row(0, named=True)
    error = day.carry.forward_errors[0] * greeks["forward"] * greeks["delta"] / greeks["vega"]
    assert abs(100 * call["iv"].item() - 11.87) < 2 * error < 0.4
