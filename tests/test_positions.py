"""`surface`, `chain`, spreads and `risk`, and results in a notebook."""

import datetime as dt
import pickle
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import volcli
from benchmarks.positions import GREEKS, listed, local_vol_misses, quantlib_greeks
from chains import DAY, black_chain, dividend_file, store

NEXT = DAY + dt.timedelta(1)
NEAR, FAR = DAY + dt.timedelta(30), DAY + dt.timedelta(60)
PARTS = ("delta", "gamma", "vega", "theta", "smile", "rest")
STRIKES = np.arange(380.0, 525, 5)
BOOK = pl.DataFrame(
    {"expiry": [FAR, NEAR, None], "strike": [430, 460, None], "right": ["put", "C", None], "quantity": [10, -4, 150]}
)


def chain_of(vol=lambda strike, spot: 0.2, date=DAY, spot=450.0, symbol="XYZ"):
    days = [(expiry - date).days for expiry in (NEAR, FAR)]
    return black_chain(days, date, spot, vol=vol, half_spread=0.002, strikes=STRIKES).with_columns(
        symbol=pl.lit(symbol)
    )


def black(strike, days, right, spot=450.0, vol=0.2):
    return float(volcli.option_price(volcli.Contracts(strike, days / 365, right, spot, rate=0.05), vol))


def worth(spot=450.0, vol=0.2, days=0):
    options = 10 * black(430, 60 - days, "put", spot, vol) - 4 * black(460, 30 - days, "call", spot, vol)
    return 100 * options + 150 * spot


@pytest.fixture
def flat():
    store(chain_of())


def risk_of(text, **options):
    Path("book.csv").write_text(text)
    return volcli.risk("book.csv", **options)


def test_a_flat_surface_has_a_flat_local_vol_and_a_lognormal_density(flat):
    table = volcli.surface(DAY, tenors=[45], deltas=[10, 50, 75]).table
    assert table["delta"].to_list() == [-0.1, -0.25, 0.5, 0.25, 0.1]
    assert table["local_vol"].to_numpy() == pytest.approx(0.2, abs=0.004)
    deviation = 0.2 * np.sqrt(45 / 365)
    scores = np.log(table["moneyness"].to_numpy()) / deviation + deviation / 2
    lognormal = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) / deviation / table["strike"].to_numpy()
    assert table["density"].to_numpy() == pytest.approx(lognormal, rel=0.03)


def test_densities_sum_to_one_around_the_forward(demo, cli):
    rows = cli("surface", "2021-06-30", "--tenors", "7,100", "--moneyness", "0.01:2.5:0.002", "--json").json["table"]
    for table in pl.DataFrame(rows).partition_by("days"):
        strike, density = table["strike"].to_numpy(), table["density"].to_numpy()
        assert density.min() >= 0
        assert np.trapezoid(density, strike) == pytest.approx(1, abs=2e-4)
        assert np.trapezoid(density * strike, strike) == pytest.approx(table["forward"][0], rel=2e-4)
        below = np.cumsum(density) * (strike[1] - strike[0]) - density * (strike[1] - strike[0]) / 2
        assert below == pytest.approx(table["probability_below"].to_numpy(), abs=1e-3)


def test_quantlibs_pde_on_the_local_vol_returns_the_vanillas(demo):
    assert local_vol_misses("2021-06-30", "demo", range(1, 32), (30,)).max() < 0.1


@pytest.mark.parametrize("date", ["2023-10-05", "2023-10-18"])
def test_it_does_so_through_the_weekends_of_a_real_surface(real_store, date):
    assert local_vol_misses(date, "october", range(1, 32), (7, 30)).max() < 0.1


@pytest.mark.parametrize(
    "command",
    [
        "surface 2021-06-30 --tenors 30,60 --deltas 10,25,50",
        "chain 2021-06-30 --expiry 30d",
        "price 2021-06-30 --legs '-1 25dP, -1 25dC' --expiry 30d",
        "risk book.csv 2021-06-30 --since 2021-06-29",
    ],
)
def test_the_commands_fit_the_screen(small, cli, monkeypatch, command):
    book = ["quantity,expiry,strike,right", "-10,2021-09-17,400,put", "5,2021-12-17,440,call", "-300,,,"]
    Path("book.csv").write_text("\n".join(book))
    monkeypatch.setenv("COLUMNS", "80")
    outcome = cli(*shlex.split(command), "-o", "table.csv")
    assert outcome.code == 0, outcome.err
    assert len(outcome.out.splitlines()) < 24
    assert cli(*shlex.split(command), "--json").json["simulated"]


def test_a_chain_has_every_quote_with_the_figures_of_price(flat):
    chain = volcli.chain(DAY, expiry="50d")
    assert (chain.expiry, len(chain.table)) == (FAR, 2 * len(STRIKES))
    row = chain.table.filter(strike=470, right="put").row(0, named=True)
    alone = volcli.price(DAY, strike=470, expiry=FAR, right="put")
    assert [row[name] for name in ("price", *GREEKS)] == pytest.approx(
        [getattr(alone, name) for name in ("price", *GREEKS)]
    )
    assert row["iv"] == pytest.approx(0.2, abs=1e-4)
    with pytest.raises(volcli.DataError, match=f"Try {NEAR} or {FAR}"):
        volcli.chain(DAY, expiry=DAY + dt.timedelta(40))


def test_a_spread_has_a_net_market_and_a_payoff(flat):
    spread = volcli.price(DAY, legs="+1 450P, -1 430p", expiry="30d")
    cost = black(450, 30, "put") - black(430, 30, "put")
    assert [spread.bid, spread.price, spread.ask] == pytest.approx([cost - 0.004, cost, cost + 0.004], abs=0.002)
    assert [spread.max_profit, spread.max_loss, *spread.break_evens] == pytest.approx(
        [20 - cost, cost, 450 - cost], abs=0.002
    )

    strangle = volcli.price(DAY, legs="-1 25dP, -25dC", expiry=NEAR)
    assert (strangle.legs["strike"].to_list(), strangle.max_loss, len(strangle.break_evens)) == ([435, 470], None, 2)
    covered = volcli.price(DAY, legs="100 shares, -1 460C 30d")
    assert covered.max_profit == pytest.approx(10 + black(460, 30, "call"), abs=0.005)
    calendar = volcli.price(DAY, legs="-1 450C 30d, +1 450C 60d")
    assert calendar.max_profit == pytest.approx(black(450, 30, "call") - calendar.price, abs=0.005)
    assert volcli.price(DAY, legs="1 451C 30d").bid is None


@pytest.mark.parametrize("legs", ["", "1 400", "0 400P", "1 125dC", "100 shares", "1 400P 2020-01-17", "1 1P"])
def test_wrong_legs_are_refused(flat, legs):
    with pytest.raises(volcli.UsageError):
        volcli.price(DAY, legs=legs, expiry=NEAR)


def test_a_book_has_the_value_greeks_and_shocks_of_blacks_formula(flat):
    risk = volcli.risk(BOOK)
    assert risk.table["kind"].to_list() == ["option", "option", "underlying"]
    assert risk.value == pytest.approx(worth(), abs=2)
    expected = {
        "delta": (worth(450.5) - worth(449.5)),
        "gamma": worth(451) - 2 * worth() + worth(449),
        "vega": (worth(vol=0.205) - worth(vol=0.195)),
        "theta": worth(days=1) - worth(),
    }
    assert {name: getattr(risk, name) for name in expected} == pytest.approx(expected, rel=0.003)
    for _, shift, move, profit in risk.scenarios.rows():
        assert profit == pytest.approx(worth(450 * (1 + move), 0.2 + shift) - worth(), abs=3)


def test_shocks_move_the_smile_as_they_say():
    store(chain_of(lambda strike, spot: 0.2 - 0.4 * np.log(strike / spot)))
    for smile, level in (("strike", 450), ("moneyness", 427.5)):
        profit = volcli.risk(BOOK[:1], spot_shocks=[-5], vol_shocks=[0], smile=smile).scenarios["profit"].item()
        after, before = (
            black(430, 60, "put", *at)
            for at in ((427.5, 0.2 - 0.4 * np.log(430 / level)), (450, 0.2 - 0.4 * np.log(430 / 450)))
        )
        assert profit == pytest.approx(1000 * (after - before), abs=5)


@pytest.mark.parametrize(
    ("change", "moved"),
    [
        ({}, set()),
        ({"spot": 459.0}, {"delta", "gamma"}),
        ({"vol": lambda strike, spot: 0.22}, {"vega"}),
        ({"vol": lambda strike, spot: 0.2 - 0.3 * np.log(strike / (450 * np.exp(0.05 * 60 / 365)))}, {"smile"}),
    ],
)
def test_a_profit_is_put_down_to_what_changed(change, moved):
    store(pl.concat([chain_of(), chain_of(date=NEXT, **change)]))
    risk = volcli.risk(BOOK[[0, 2]], since=DAY)
    assert risk.explained["profit"] == pytest.approx(risk.value - volcli.risk(BOOK[[0, 2]], DAY).value)
    assert sum(risk.explained[part] for part in PARTS) == pytest.approx(risk.explained["profit"])
    assert {part for part in PARTS if abs(risk.explained[part]) > 5} == {"theta", *moved}
    with pytest.raises(volcli.UsageError, match="not before"):
        volcli.risk(BOOK, DAY, since=NEXT)


def test_a_dividend_is_no_move_for_options_on_its_eve_or_its_day():
    days = [DAY + dt.timedelta(offset) for offset in range(3)]
    chains = [
        chain_of(date=day, spot=447.0).with_columns(spot=spot)
        for day, spot in zip(days, (450.0, 450.0, 447.0), strict=True)
    ]
    store(pl.concat(chains), dividends=dividend_file([(2, 3.0)]))
    for since, date in pairwise(days):
        explained = volcli.risk(BOOK[:1], date, since=since).explained
        assert abs(explained["delta"]) + abs(explained["rest"]) < 10
    assert "dividend paid" in [note.kind for note in volcli.risk(BOOK, since=NEXT).notes]


@pytest.mark.parametrize(
    "text",
    [
        "contract,quantity\nXYZ   231201P00430000,10\n.XYZ231101C460,-4\nXYZ,150\n",
        '"Positions of account 1"\n\nSymbol,Qty (Quantity),Price\nXYZ 12/01/2023 430.00 P,10,$1.50\n'
        "XYZ 11/01/2023 460.00 C,-4,$1\nXYZ,150,$450\nCash,--,--\nAccount Total,156,--\n",
        "Financial Instrument,Position\nXYZ Dec01'23 430 PUT,+10\nXYZ 01NOV23 460 C,(4)\nXYZ,150\n",
        "Symbol;Exp;Strike;Type;Side;Qty\nxyz;1 DEC 23;430,0;PUT;Long;10\nXYZ;1 NOV 23;460,0;CALL;Short;4\n"
        "XYZ;;;STOCK;Long;150\n",
        "Symbol,Description,Quantity,Type\n -XYZ231201P430,,10,Margin\n1234,XYZ NOV 01 2023 $460 CALL,-4,Margin\n"
        "XYZ,XYZ 500 FUND,150,Cash\n\nThis is not advice.\n",
    ],
)
def test_brokers_files_give_the_same_book(flat, text):
    risk = risk_of(text, date_order="mdy")
    assert (risk.complete, risk.positions, risk.value) == (True, 3, volcli.risk(BOOK).value)


def test_what_cannot_be_priced_is_named_and_never_taken_for_shares(flat, cli):
    rows = [
        "XYZ231201P430,XYZ,10", "XYZ230915P430,XYZ,1", "XYZ1231201P00430000,XYZ,1", "XYZ Z3 P430,XYZ,1", "ABC,ABC,5",
        "XYZ231201P430,XYZ,ten", "XYZ231201P1,XYZ,1", "XYZ231301P430,XYZ,1", ",,21",
    ]  # fmt: skip
    risk = risk_of("\n".join(["contract,underlying,quantity", *rows]))
    assert risk.table["price"].is_not_null().to_list() == [True] + [False] * 8
    assert risk.unpriced["position"].to_list() == [row.split(",")[0] or "(unnamed)" for row in rows[1:]]
    assert (risk.complete, risk.value) == (False, volcli.risk(BOOK[:1]).value)
    assert "Incomplete value" in cli("risk", "book.csv").out
    assert volcli.risk("book.csv", symbol="xyz").positions == 8
    with pytest.raises(volcli.DataError, match="No position can be priced"):
        risk_of("symbol,quantity\nABC,5\n")


def test_two_currencies_are_never_added_up(flat):
    store(chain_of(symbol="ODAX"), venue="eurex")
    book = pl.concat(BOOK[:2].with_columns(symbol=pl.lit(symbol)) for symbol in ("XYZ", "ODAX"))
    risk = volcli.risk(book)
    assert (risk.value, risk.delta, risk.vega, risk.currency) == (None, None, None, None)
    alone = [volcli.risk(book, symbol=symbol) for symbol in ("ODAX", "XYZ")]
    assert risk.totals.select("currency", "value").rows() == [(one.currency, one.value) for one in alone]
    assert risk.table["multiplier"].to_list() == [100, 100, 5, 5]
    assert len(risk.scenarios) == 2 * len(alone[0].scenarios)
    assert volcli.surface(DAY).table["symbol"].n_unique() == 2


def test_a_future_hedges_the_options_on_it():
    store(chain_of(symbol="CL"), venue="cme")
    rows = f"right,expiry,strike,quantity\ncall,{FAR},450,2\nput,{FAR},450,-2\nfuture,{FAR},,-2\n,,,1\n"
    risk = risk_of(rows)
    assert risk.table["delta"][2] == -2000
    assert abs(risk.delta) < 20
    assert (risk.table["value"][2], len(risk.unpriced)) == (0, 1)


def test_an_option_that_has_just_settled_is_worth_its_payoff():
    later = black_chain((30,), NEAR, 470.0, vol=lambda strike, spot: 0.2).with_columns(symbol=pl.lit("XYZ"))
    store(pl.concat([chain_of(), later]))
    risk = volcli.risk(BOOK[1:2], since=DAY)
    assert (risk.value, risk.delta) == (-4000, 0)
    assert risk.explained["profit"] == pytest.approx(400 * (black(460, 30, "call") - 10), abs=2)
    assert abs(risk.explained["rest"]) < 2


def test_real_contracts_are_marked_inside_their_markets_with_quantlibs_greeks(real_store):
    book = listed("2023-10-20", "october").sample(200, seed=0)
    table = volcli.risk(book, since="2023-10-19", data="october").table
    assert table.select(pl.col("price").is_between("bid", "ask").mean()).item() >= 0.95
    assert table["rest_profit"].abs().sum() < 0.05 * table["profit"].abs().sum()
    carry = volcli.fit("latest", data="october").surface.carry
    for position in table.head(4).to_dicts():
        truth = quantlib_greeks(carry, position)
        assert position["price"] == pytest.approx(truth["price"], abs=0.02)
        assert [position[f"unit_{name}"] for name in GREEKS] == pytest.approx(
            [truth[name] for name in GREEKS], rel=0.03, abs=5e-4
        )


def test_results_are_brief_pickle_and_draw_themselves(small):
    day, points = "2021-06-30", pd.DataFrame({"date": pd.to_datetime(["2021-06-30"]), "tau": 0.1, "strike": 400})
    book = pd.DataFrame(
        {"expiry": pd.to_datetime(["2021-09-17", None]), "strike": [400, None], "right": ["P", None], "quantity": 3}
    )
    drawn = [
        volcli.surface(day), volcli.chain(day), volcli.risk(book, day), volcli.price(day, legs="1 atmC 30d"),
        volcli.screen(day), volcli.fit(day), volcli.show_run("latest"), volcli.evaluate("latest"), volcli.today(day),
        volcli.screen(day, filters=volcli.PickFilters(min_edge=50)), volcli.price(day, strike=[400, 410], expiry="30d"),
    ]  # fmt: skip
    for result in (*drawn, volcli.quotes(), volcli.dataset_info()):
        assert len(repr(result)) < 400
        assert "\n" not in repr(result)
        assert volcli.to_json(pickle.loads(pickle.dumps(result))) == volcli.to_json(result)
    assert all(result.plot().axes for result in drawn)
    assert drawn[2].complete
    assert drawn[2].plot("risk.svg")._repr_png_().startswith(b"\x89PNG")
    assert "simulated" in Path("risk.svg").read_text()
    assert volcli.predict("latest", points).columns[:4] == ["date", "tau", "strike", "model_iv"]


def test_a_conversion_earns_its_dividend_and_a_term_needs_an_expiry_near_it():
    Path("paid.csv").write_text(f"date,dividend\n{DAY + dt.timedelta(10)},3\n")
    store(black_chain(spot=447.0).with_columns(spot=447 + 3 * np.exp(-0.05 * 10 / 365)), dividends="paid.csv")
    spread = volcli.price(DAY, legs="+100 shares, +1 447P, -1 447C", expiry="60d")
    assert spread.max_profit == pytest.approx(-447 * np.expm1(-0.05 * 60 / 365), abs=0.01)
    with pytest.raises(volcli.UsageError, match="No expiry is listed near 365 days"):
        volcli.price(DAY, legs="-1 25dP", expiry="365d")


def test_a_calendars_later_leg_is_valued_at_the_forward_vol(cli):
    near, far = (chain_of(lambda *_, vol=vol: vol) for vol in (0.4, np.sqrt((0.4**2 + 0.2**2) / 2)))
    store(pl.concat([near.filter(expiry=NEAR), far.filter(expiry=FAR)]))
    legs = "-1 450C 30d, +1 450C 60d"
    calendar = volcli.price(DAY, legs=legs)
    assert calendar.legs["forward_iv"].to_list() == [None, pytest.approx(0.2, abs=5e-4)]
    assert calendar.max_profit == pytest.approx(black(450, 30, "call") - calendar.price, abs=0.03)
    assert "forward vol: 20.0%" in cli("price", str(DAY), "--legs", legs).out


def test_cash_delta_is_at_the_spot_shown():
    store(chain_of().with_columns(spot=449.0), exercise="american")
    table = volcli.risk(BOOK).table
    assert table["cash_delta"].to_list() == pytest.approx((table["delta"] * table["spot"]).to_list())


def test_the_printed_grid_marks_what_is_extrapolated(flat, cli):
    lines = cli("surface", str(DAY), "--tenors", "45,180", "--deltas", "25,50").out.splitlines()
    near, far = (next(line for line in lines if line.split()[:1] == [days]) for days in ("45", "180"))
    assert ("*" in near, far.count("*") >= 3) == (False, True)


def futures_chain(futures, date=DAY, symbol="CL"):
    """Options at a vol of 20% on a future for each of some expiries, without interest."""
    return pl.concat(
        black_chain([(expiry - date).days], date, future, 0.0, lambda *_: 0.2, 0.002, STRIKES)
        for expiry, future in futures.items()
    ).with_columns(symbol=pl.lit(symbol))


@pytest.mark.parametrize("exercise", ["european", "american"])
@pytest.mark.parametrize(("far", "unlimited"), [(430.0, "max_loss"), (470.0, "max_profit"), (450.0, None)])
def test_a_calendar_has_no_limit_where_its_futures_move_apart(exercise, far, unlimited):
    store(futures_chain({NEAR: 450.0, FAR: far}), venue="cme", rate=0.0, exercise=exercise)
    calls, puts = (volcli.price(DAY, legs=f"-1 450{right} {NEAR}, +1 450{right} {FAR}") for right in "CP")
    assert {name for name in ("max_loss", "max_profit") if getattr(calls, name) is None} == {unlimited} - {None}
    assert None not in (puts.max_loss, puts.max_profit)
    if not unlimited:
        assert calls.max_loss == pytest.approx(calls.price, abs=0.002)


@pytest.mark.parametrize("borrow", [0.04, -0.01])
def test_a_european_calendar_on_a_stock_has_no_limit_only_to_the_loss_from_a_yield(borrow):
    chains = (
        black_chain([days], spot=450 * np.exp(-borrow * days / 365), vol=lambda *_: 0.2, strikes=STRIKES)
        for days in (30, 60)
    )
    store(pl.concat(chains).with_columns(spot=450.0))
    calendar = volcli.price(DAY, legs="-1 450C 30d, +1 450C 60d")
    assert calendar.max_profit == pytest.approx(black(450, 30, "call") - calendar.price, abs=1)
    assert calendar.max_loss == (None if borrow > 0 else pytest.approx(calendar.price))


@pytest.mark.parametrize("exercise", ["european", "american"])
@pytest.mark.parametrize("hours", [6, 30])
def test_theta_is_the_change_over_a_day_or_until_expiry(exercise, hours):
    store(futures_chain({NEAR: 450.0, FAR: 450.0}, symbol="XYZ"), exercise=exercise, rate=0.0)
    surface, strikes, tau = volcli.fit(DAY).surface, np.array([448.0, 450, 452]), hours / 24 / 365

    def calls(years):
        contracts = volcli.Contracts(strikes, years, "call", 450.0, rate=0.0)
        return volcli.option_price(contracts, surface.iv_at_strike(strikes, tau))

    later = (450 - strikes).clip(0) if hours < 24 else calls(tau - 1 / 365)
    assert surface.greeks(strikes, tau).theta == pytest.approx(later - calls(tau), abs=0.002)


def test_a_future_is_a_leg_that_costs_nothing(cli):
    store(futures_chain({NEAR: 450.0, FAR: 430.0}), venue="cme", rate=0.0)
    call, covered = (volcli.price(DAY, legs=f"-1 440C {FAR}{more}") for more in ("", ", +1 future"))
    assert covered.legs["expiry"].to_list() == [FAR, FAR]
    assert [covered.price, covered.bid, covered.delta] == pytest.approx([call.price, call.bid, call.delta + 1])
    assert [covered.max_profit, covered.max_loss, *covered.break_evens] == pytest.approx(
        [10 - call.price, 430 + call.price, 430 + call.price], abs=0.005
    )
    other = volcli.price(DAY, legs=f"-1 460C, +1 future {FAR}", expiry=NEAR)
    assert (other.max_loss, other.max_profit) == (None, pytest.approx(10 * 430 / 450 - other.price, abs=0.005))
    assert "'+1 future'" in cli("price", DAY, "--legs", "-1 440C 60d, +1000 shares").err
    with pytest.raises(volcli.UsageError, match="no expiry"):
        volcli.price(DAY, legs="-1 440C 30d, +1 440C 60d, +1 future")


def test_an_expiry_on_a_closed_day_is_noted_as_the_session_before():
    friday = DAY + dt.timedelta(32)
    store(black_chain((32, 60), strikes=STRIKES))
    listed, saturday = (volcli.price(DAY, strike=450, expiry=friday + dt.timedelta(days)) for days in (0, 1))
    assert (saturday.price, saturday.bid) == (listed.price, listed.bid)
    assert [note.facts for note in saturday.notes if note not in listed.notes] == [{"settles": str(friday)}]
    spread = volcli.price(DAY, legs="1 450C", expiry=saturday.expiry)
    assert "closed day" in [note.kind for note in spread.notes]


@pytest.mark.parametrize("exercise", ["european", "american"])
def test_an_option_that_expired_in_between_counts_at_its_settlement(exercise):
    def later(date, spot):
        return black_chain([(FAR - date).days], date, spot, vol=lambda *_: 0.2).with_columns(symbol=pl.lit("XYZ"))

    store(pl.concat([chain_of(), later(NEAR + dt.timedelta(1), 440.0)]), exercise=exercise)
    unsettled = volcli.risk(BOOK, since=DAY)
    assert "no price of the time when it settled" in unsettled.unpriced["problem"].item()

    store(later(NEAR, 470.0), exercise=exercise)
    risk = volcli.risk(BOOK, since=DAY)
    call = risk.table.row(1, named=True)
    assert (risk.complete, call["value"], call["delta"]) == (True, -4000, 0)
    assert call["profit"] == pytest.approx(-4000 - volcli.risk(BOOK, DAY).table["value"][1])
    assert abs(call["rest_profit"]) + abs(call["vega_profit"]) < 1
    assert risk.explained["profit"] == pytest.approx(unsettled.explained["profit"] + call["profit"])
    assert risk.scenarios.equals(unsettled.scenarios)
    assert volcli.risk(BOOK, since=NEAR).unpriced["problem"].to_list() == ["it has expired"]


def test_a_since_that_serves_no_underlying_is_one_error():
    store(pl.concat([chain_of(), chain_of(date=NEXT), chain_of(date=NEXT, symbol="ABC")]))
    book = pl.concat(BOOK.with_columns(symbol=pl.lit(symbol)) for symbol in ("XYZ", "ABC"))
    with pytest.raises(volcli.UsageError, match="not before"):
        volcli.risk(book, since=NEAR)
    with pytest.raises(volcli.DataError, match="no quotes on"):
        volcli.risk(book, since=DAY - dt.timedelta(3))
    assert volcli.risk(book, since=DAY).unpriced["position"].str.starts_with("ABC").to_list() == [True] * 3


@pytest.fixture
def coin():
    """BTC on two days, with a spot of 440 and then 450, and the future of `FAR` at 10 more."""
    chains = (
        futures_chain({NEAR: spot + 5, FAR: spot + 10}, date, "BTC").with_columns(
            pl.col("bid", "ask") / pl.col("spot"), spot=spot
        )
        for date, spot in ((DAY, 440.0), (NEXT, 450.0))
    )
    store(pl.concat(chains).drop("iv"), venue="deribit", rate=0.0)


@pytest.mark.parametrize(
    "text",
    [
        "instrument_name,kind,direction,size\nBTC-1DEC23,future,buy,9000\nBTC-PERPETUAL,future,sell,-4400\n",
        "symbol,quantity,unit\nBTC-1DEC23,9000,USD\nbtc-perpetual,-4400,usd\n",
        "contract,contracts,unit,multiplier\nBTC-1DEC23,900,USD,10\nBTC-PERPETUAL,-440,USD,10\n",
    ],
)
def test_an_inverse_future_is_a_number_of_dollars(coin, text):
    table = risk_of(text, since=DAY).table
    assert table["value"].to_list() == [0, 0]
    assert table["delta"].to_list() == pytest.approx([9000 / 460, -4400 / 450], rel=1e-4)
    assert table["cash_delta"].to_list() == pytest.approx([9000, -4400])
    in_coins = [9000 * (1 / 450 - 1 / 460), -4400 * (1 / 440 - 1 / 450)]
    assert table["profit"].to_list() == pytest.approx([460 * in_coins[0], 450 * in_coins[1]], rel=1e-3)


def test_a_coins_future_without_a_unit_is_not_guessed(coin):
    risk = risk_of(
        "contract,quantity,unit\nBTC-1DEC23,2,BTC\nBTC-PERPETUAL,3,coin\nBTC-PERPETUAL,1,\nBTC-1DEC23,1,ETH\n"
    )
    assert (risk.delta, risk.value) == (5, 0)
    assert risk.unpriced["problem"].str.contains("dollars, coins or contracts").to_list() == [True, True]


def test_options_that_change_nothing_warn(recwarn):
    store(pl.concat([chain_of(), chain_of(date=NEXT)]))
    costly = volcli.Rules(hold=1, hedge_cost=50)
    for option, call in {
        "hedge_cost": lambda: volcli.backtest(costly, legs="-1 atmP"),
        "seed": lambda: volcli.backtest(legs="-1 atmP", seed=1),
        "days": lambda: volcli.backtest(legs="-1 atmP 30d", days=60),
        "expiry": lambda: volcli.price(DAY, legs="-1 atmP 30d", expiry=FAR),
    }.items():
        with pytest.warns(UserWarning, match=f"`{option}` has no effect"):
            call()
    volcli.backtest(costly, legs="-1 atmC, +100 shares")
    volcli.backtest(volcli.Rules(hold=1, hedge="daily", hedge_cost=50), legs="-1 atmP")
    assert not recwarn


def test_a_books_prices_tell_that_a_point_marks_thousands(flat):
    Path("book.csv").write_text(f"expiry;strike;right;quantity;price\n{NEAR};460;call;-1.200;6,25\n")
    assert volcli.risk("book.csv").table["quantity"].to_list() == [-1200]
