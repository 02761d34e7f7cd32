"""The backtest's engine, on rules and lists of trades, against sums worked out from the quotes themselves."""

import datetime as dt
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, dividend_file, store
from volcli import Rules
from volcli.analysis.backtest.performance import standard_error
from volcli.analysis.backtest.plans import of_signals
from volcli.analysis.backtest.timeline import Timeline
from volcli.analysis.backtest.trades import trade
from volcli.store.datasets import Dataset

DAYS = np.busday_offset(DAY, np.arange(60)).tolist()
SOON, LATER = dt.date(2023, 10, 13), dt.date(2023, 11, 17)
STRIKES = np.arange(60.0, 185, 5)
FREE = Rules(fee=0, hedge_cost=0)


def listed(date, spot=120.0, strikes=STRIKES, vol=0.4, expiries=(SOON, LATER), half_spread=0.05):
    terms = [(expiry - date).days for expiry in expiries if expiry > date]
    return black_chain(terms, date, spot, 0.0, lambda *_: vol, half_spread, strikes)


def market(spots, **terms):
    return pl.concat(listed(date, float(spot), **terms) for date, spot in zip(DAYS, spots, strict=False))


def wander(count, seed=0):
    return (120 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.02, count)))).round(2)


def trades_of(*rows):
    return pl.DataFrame(rows, ["entry", "exit", "expiry", "strike", "right", "quantity"], orient="row")


def quote(chain, date, expiry, strike, right):
    return chain.filter(date=date, expiry=expiry, strike=strike, right=right).select("bid", "ask").row(0)


def test_a_list_is_traded_at_its_quotes_and_expires_on_the_spot():
    spots = wander(12)
    store(chain := market(spots), rate=0.0)
    rows = trades_of(
        (DAYS[0], DAYS[4], LATER + dt.timedelta(1), 120, "put", -3),
        (DAYS[1], None, SOON, 110, "call", 2),
        (DAYS[1], SOON, SOON, 140, "put", -1),
        (DAYS[2], None, LATER, 120, "call", 1),
        (dt.date(2023, 10, 7), DAYS[6], LATER, 120, "call", 1),
        (DAYS[3], dt.date(2023, 10, 8), LATER, 120, "call", 1),
    )
    result = volcli.backtest(trades=rows)
    table = result.table
    assert table["outcome"].to_list() == ["closed", "expired", "expired", "cut_short", "unfilled", "closed"]
    sold, bought = quote(chain, DAYS[0], LATER, 120, "put")[0], quote(chain, DAYS[4], LATER, 120, "put")[1]
    assert table["profit"][:3].to_list() == pytest.approx(
        [
            300 * (sold - bought) - 6 * 0.65,
            200 * (max(spots[9] - 110, 0) - quote(chain, DAYS[1], SOON, 110, "call")[1]) - 2 * 0.65,
            100 * (quote(chain, DAYS[1], SOON, 140, "put")[0] - max(140 - spots[9], 0)) - 0.65,
        ]
    )
    assert table["profit_at_mid"][0] == pytest.approx(300 * (sold - bought) + 30)
    assert (table["exit_date"][5], set(table["strategy"])) == (DAYS[5], {"trades"})
    assert {note.kind for note in result.notes} == {"cut short", "unfilled", "postponed"}
    assert result.equity["equity"][-1] == pytest.approx(result.totals["trades"]["profit"])


def test_drawdown_counts_what_an_open_trade_had_lost():
    store(chain := market([120, 130, 100, 125]), rate=0.0)
    totals = volcli.backtest(FREE, trades=trades_of((DAYS[0], DAYS[3], LATER, 120, "put", -1))).totals["trades"]
    best, worst = (np.mean(quote(chain, day, LATER, 120, "put")) for day in DAYS[1:3])
    assert totals["profit"] > 0
    assert totals["drawdown"] == pytest.approx(100 * (worst - best))


@pytest.mark.parametrize("expiry", [SOON, LATER])
def test_a_hedge_is_blacks_delta_and_pays_only_for_what_the_legs_leave(expiry):
    spots = wander(10)
    store(market(spots), rate=0.0)
    taus = np.array([(expiry - day).days / 365 for day in DAYS[:9]])
    calls = np.vectorize(NormalDist().cdf)((np.log(spots[:9] / 120) + 0.08 * taus) / (0.4 * np.sqrt(taus)))
    shares = 100 * (2 * calls - 1)
    rules = Rules(hold=9, fee=0, hedge="daily", hedge_cost=10)
    table = volcli.backtest(rules, legs=f"-1 120C {expiry}, -1 120P {expiry}", last=DAY).table
    assert table["hedge"].sum() == pytest.approx(shares @ np.diff(spots), abs=0.5)
    assert table["fees"].sum() == pytest.approx(np.abs(np.diff([0, *shares, 0])) @ spots / 1000, abs=0.01)


@pytest.mark.parametrize("right", ["call", "put"])
def test_a_contract_without_a_quote_is_marked_on_that_days_surface(right):
    whole = listed(DAYS[1], 110.0, vol=0.55)
    store(pl.concat([listed(DAY), whole.filter(pl.col("strike") != 125)]), rate=0.0)
    result = volcli.backtest(trades=trades_of((DAY, DAYS[1], LATER, 125, right, -1)))
    [leg] = result.table.to_dicts()
    assert (leg["outcome"], result.totals["trades"]["marked"]) == ("settled", 1)
    assert result.totals["trades"]["per_trade_closed"] is None
    assert leg["exit_price"] == pytest.approx(quote(whole, DAYS[1], LATER, 125, right)[1], abs=0.01)


def signalled(chains, side="sell", expiry=LATER):
    """A put of the screen's, signalled on the first chain, opened on the second and closed on the last."""
    store(pl.concat(chains, how="diagonal_relaxed"), rate=0.0, replace=True)
    timeline, rules = Timeline(Dataset("test")), Rules(hold=len(chains) - 2, delay=1)
    signal = Dataset("test").snapshot(DAY).quotes.filter(strike=115, expiry=expiry)
    signal = signal.select("date", "time", "expiry", "root", "strike", "right", "multiplier")
    signal = signal.with_columns(side=pl.lit(side), strategy=pl.lit("screen"), trade=0)
    return trade(of_signals(signal, timeline, rules), timeline, rules).legs.row(0, named=True)


def requoted(date, bid, ask, strike=115):
    own = pl.when(strike=strike, right="put", expiry=LATER)
    return listed(date).with_columns(bid=own.then(bid).otherwise("bid"), ask=own.then(ask).otherwise("ask"))


@pytest.mark.parametrize("side", ["buy", "sell"])
@pytest.mark.parametrize("bad", [(None, None), (5.3, 4.0), (0.03, 14.84)])
def test_the_screen_neither_opens_nor_closes_on_a_bad_quote(side, bad):
    good = signalled([listed(day) for day in DAYS[:3]], side)
    marked = signalled([listed(DAY), listed(DAYS[1]), requoted(DAYS[2], *bad)], side)
    assert (good["outcome"], marked["outcome"]) == ("closed", "settled")
    assert marked["profit"] == pytest.approx(good["profit"], abs=1)
    assert signalled([listed(DAY), requoted(DAYS[1], *bad), listed(DAYS[2])], side)["outcome"] == "unfilled"


def test_a_quote_that_the_filters_left_out_still_closes_a_trade():
    assert signalled([listed(DAY), listed(DAYS[1]), requoted(DAYS[2], 0.0, 0.05)], "buy")["exit_price"] == 0


def test_the_screen_closes_an_expiry_dated_saturday_before_its_friday():
    saturday = SOON + dt.timedelta(1)
    chains = [listed(day).with_columns(pl.col("expiry").replace(SOON, saturday)) for day in DAYS[:11]]
    result = signalled(chains, expiry=saturday)
    assert (result["outcome"], result["exit_date"]) == ("closed", dt.date(2023, 10, 12))
    assert result["profit"] == pytest.approx(signalled([listed(day) for day in DAYS[:11]], expiry=SOON)["profit"])


def test_a_users_own_trade_crosses_a_wide_spread():
    store(pl.concat([listed(DAY), requoted(DAYS[1], 0.03, 14.84)]), rate=0.0)
    result = volcli.backtest(trades=trades_of((DAY, DAYS[1], LATER, 115, "put", -1)))
    assert (result.table["exit_price"][0], result.notes[0].kind) == (14.84, "wide")


@pytest.mark.parametrize("ratio", [1 / 2, 2 / 3, 10])
@pytest.mark.parametrize("hedge", ["daily", "none"])
def test_a_split_changes_no_profit(ratio, hedge):
    spots, found = 120 + np.arange(11.0) % 3, []
    rows = trades_of((DAYS[1], DAYS[6], LATER, 115, "put", -2), (DAYS[2], None, SOON, 115, "call", 1))
    for scale in (1, ratio):
        after = [
            listed(day, spot * scale, (STRIKES * scale).round(2), half_spread=0.05 * scale)
            for day, spot in zip(DAYS[4:], spots[4:], strict=False)
        ]
        store(pl.concat([market(spots[:4]), *after]), rate=0.0, replace=True)
        found.append(volcli.backtest(Rules(fee=0, hedge=hedge), trades=rows).table)
    assert found[1]["outcome"].to_list() == ["closed", "expired"]
    assert found[1]["profit"].to_list() == pytest.approx(found[0]["profit"].to_list(), abs=0.6)


@pytest.mark.parametrize(
    ("spot", "strikes", "vol", "is_split"),
    [
        pytest.param(81.0, np.arange(45.0, 125, 5), 0.42, True, id="three for two, with new strikes"),
        pytest.param(60.0, np.arange(30.0, 185, 5), 0.4, False, id="crash"),
        pytest.param(60.0, STRIKES / 2, 0.9, False, id="crash, with only strikes near the money"),
        pytest.param(180.0, np.arange(60.0, 275, 5), 0.4, False, id="takeover"),
    ],
)
def test_a_split_of_unknown_ratio_has_no_profit_and_a_crash_keeps_its_loss(spot, strikes, vol, is_split):
    result = signalled([listed(DAY), listed(DAYS[1]), *(listed(day, spot, strikes, vol) for day in DAYS[2:4])])
    assert (result["outcome"] == "split") == is_split
    assert result["profit"] is None if is_split else result["profit"] < -1000


def weekly(spots, vols=None):
    """A market that lists each of the next six Fridays."""
    fridays = [dt.date(2023, 10, 6) + dt.timedelta(weeks=week) for week in range(20)]
    return pl.concat(
        listed(day, float(spot), np.arange(90.0, 160), vol, [end for end in fridays if end > day][:6], 0.02)
        for day, spot, vol in zip(DAYS, spots, [0.4] * len(spots) if vols is None else vols, strict=False)
    )


def test_a_rule_picks_by_delta_and_rolls_when_its_trade_ends():
    spots = wander(20)
    store(weekly(spots), rate=0.0)
    result = volcli.backtest(legs="-2 25dP, -1 25dC", days=7)
    first = result.table.filter(trade=1)
    deviation = 0.4 * np.sqrt(4 / 365)
    wanted = spots[0] * np.exp(deviation**2 / 2 + np.array([-0.6745, 0.6745]) * deviation)
    assert (first["strike"].to_list(), first["quantity"].to_list()) == (wanted.round().tolist(), [-2, -1])
    puts = result.table.filter(right="put", outcome="expired")
    assert puts["entry_date"][1:].to_list() == puts["exit_date"][:-1].to_list() == [DAYS[4], DAYS[9], DAYS[14]]
    assert result.totals["legs"]["trades"] == 4
    for rules, every, entries, exits in (
        (Rules(), "week", (0, 5, 10), (14, 19)),
        (Rules(hold=3), "trade", (0, 3, 6), (3, 6)),
        (Rules(exit_days=10), "day", (0, 1, 2), (6, 6)),
    ):
        table = volcli.backtest(rules, legs="1 atmC", days=18, every=every).table
        assert table["date"][:3].to_list() == [DAYS[day] for day in entries]
        assert table["exit_date"][:2].to_list() == [DAYS[day] for day in exits]
    too_soon = volcli.backtest(Rules(exit_days=40), legs="1 atmC", days=18)
    assert too_soon.table.is_empty() and any("`exit_days=40`" in note for note in too_soon.notes)


def test_a_calendar_and_its_shares_end_with_the_first_expiry():
    spots = wander(12)
    store(chain := market(spots), rate=0.0, dividends=dividend_file([(3, 0.01)]))
    table = volcli.backtest(FREE, legs=f"-1 120C {SOON}, +1 120C {LATER}, +100 shares", last=DAY).table
    assert table.select("outcome", "exit_date").rows() == [("expired", SOON), ("closed", SOON), ("closed", SOON)]
    assert table["exit_price"][1] == quote(chain, SOON, LATER, 120, "call")[0]
    assert table["profit"][2] == pytest.approx(100 * (spots[9] - spots[0] + 0.01))


def test_a_condition_is_traded_on_the_next_quotes_and_reads_nothing_later():
    spots, vols = wander(24), np.where(np.arange(24) % 5 == 1, 0.5, 0.3)
    found = []
    for count in (14, 24):
        store(weekly(spots[:count], vols), rate=0.0, replace=True)
        rules = Rules(hold=2, hedge="daily")
        found.append(volcli.backtest(rules, legs="-1 30dP", when="atm_30 > 0.4", last=DAYS[10]))
    legs = found[0].table.filter(strategy="legs")
    assert legs.select("date", "entry_date").rows() == [(DAYS[1], DAYS[2]), (DAYS[6], DAYS[7])]
    assert found[0].table.equals(found[1].table)
    assert list(found[0].totals) == ["legs", "always"]
    assert (
        volcli.backtest(Rules(delay=0), legs="-1 30dP", when="atm_30 > 0.4").table["entry_date"].is_in([DAYS[1]]).any()
    )
    assert volcli.backtest(legs="-1 30dP", when="atm_30 > 4").picks == 0
    fallen = volcli.backtest(rules, legs="-1 30dP", when="atm_30_change < -0.1", first=DAYS[2], last=DAYS[10])
    assert fallen.table.filter(strategy="legs")["date"].to_list() == [DAYS[2], DAYS[7]]


def test_within_the_day_a_time_means_the_last_snapshot_by_then():
    hours, spots = (10, 12, 16), wander(6)
    moments = [dt.datetime.combine(day, dt.time(hour)) for day in DAYS[:2] for hour in hours]
    chain = pl.concat(listed(at.date(), spot).with_columns(date=at) for at, spot in zip(moments, spots, strict=True))
    store(chain, rate=0.0, snapshots="all")
    rows = trades_of(
        ("2023-10-02 10:30", "2023-10-02 12:00", LATER, 120, "put", 1),
        ("2023-10-02 16:10 UTC", "2023-10-03", LATER, 120, "put", 1),
    )
    table = volcli.backtest(FREE, trades=rows).table
    assert table.select("entry_time", "exit_time").rows() == [(moments[0], moments[1]), (moments[1], moments[5])]
    bought, sold = quote(chain, moments[0], LATER, 120, "put")[1], quote(chain, moments[1], LATER, 120, "put")[0]
    assert table["profit"][0] == pytest.approx(100 * (sold - bought))
    assert volcli.backtest(Rules(hold=1), legs="1 atmP").totals["legs"]["trades"] == 5
    assert volcli.backtest(Rules(hold=1, snapshots="close"), legs="1 atmP").totals["legs"]["trades"] == 1
    daily, often = (volcli.backtest(Rules(hedge=hedge), trades=rows).table["hedge"] for hedge in ("daily", "snapshot"))
    assert (daily[0] == often[0], daily[1] == often[1]) == (True, False)


def test_an_option_on_a_future_is_paid_by_its_own_future_in_its_own_size():
    levels = 120 + np.arange(11.0)
    chain = pl.concat(
        listed(day, level * basis, expiries=[expiry]).rename({"spot": "forward"})
        for day, level in zip(DAYS, levels, strict=False)
        for expiry, basis in ((SOON, 1.0), (LATER, 1.1))
        if expiry > day
    )
    store(chain, rate=0.0, venue="cme", symbol="CL")
    [leg] = volcli.backtest(FREE, trades=trades_of((DAY, None, SOON, 115, "call", 1))).table.to_dicts()
    assert (leg["outcome"], leg["multiplier"]) == ("expired", 1000)
    assert leg["profit"] == pytest.approx(1000 * (levels[9] - 115 - quote(chain, DAY, SOON, 115, "call")[1]), abs=10)


def test_a_universe_adds_up_in_one_currency_only():
    for number, symbol in enumerate(("AAA", "BBB")):
        store(market(wander(11, number)), rate=0.0, symbol=symbol)
    both, *each = (volcli.backtest(legs="-1 atmP", days=10, symbol=symbol) for symbol in (None, "AAA", "BBB"))
    assert both.totals["legs"]["profit"] == pytest.approx(sum(one.totals["legs"]["profit"] for one in each))
    assert both.totals["legs"]["trades"] == 2
    store(market(wander(11)), rate=0.0, symbol="OESX", venue="eurex")
    with pytest.raises(volcli.UsageError, match="EUR and USD"):
        volcli.backtest(legs="-1 atmP")
    rows = trades_of(*[(DAY, None, SOON, 120, "put", 1)] * 2).with_columns(symbol=pl.Series(["BBB", "AAA"]))
    assert volcli.backtest(trades=rows).table["symbol"].to_list() == ["BBB", "AAA"]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("2023-10-05,2023-10-03,2023-11-17,120,put,1", "exit is before its entry"),
        ("2023-10-45,,2023-11-17,120,put,1", "entry cannot be read"),
        ("2023-10-05,2023-13-45,2023-11-17,120,put,1", "exit cannot be read"),
        ("2023-10-05,,2023-10-02,120,put,1", "entry is after its expiry"),
        ("2023-10-05,,2023-11-17,120,,1", "neither a call nor a put"),
    ],
)
def test_a_trade_that_cannot_be_read_stops_the_backtest(row, problem):
    store(market(wander(5)), rate=0.0)
    Path("trades.csv").write_text(f"entry,exit,expiry,strike,right,quantity\n2023-10-02,,2023-11-17,120,put,1\n{row}\n")
    with pytest.raises(volcli.DataError, match=f"Trade 2.*{problem}"):
        volcli.backtest(trades="trades.csv")


@pytest.mark.parametrize(
    "arguments",
    [{"when": "atm_30 > 0"}, {"legs": "1 atmC", "top": 3}, {"legs": "1 atmC", "trades": "x"}, {"legs": "100 shares"}],
)
def test_arguments_that_would_have_no_effect_are_refused(arguments):
    store(market(wander(2)), rate=0.0)
    with pytest.raises(volcli.UsageError):
        volcli.backtest(**arguments)


@pytest.mark.parametrize("hold", [1, 5, 20])
def test_the_standard_error_allows_for_holds_that_overlap(hold):
    generator, days = np.random.default_rng(hold), np.arange(250).astype("datetime64[D]")
    profits = (np.convolve(generator.normal(size=249 + hold), np.ones(hold), "valid") for _ in range(50))
    errors = [
        standard_error(pl.DataFrame({"entry_date": days, "exit_date": days + hold, "profit": profit}), "profit", "date")
        for profit in profits
    ]
    assert np.mean(errors) == pytest.approx(hold / 250**0.5, rel=0.15)


@pytest.mark.parametrize("level", ["strike", "expiry", "surface"])
def test_a_level_trades_what_the_screen_lists(level):
    ends, vols = [LATER + dt.timedelta(weeks=week) for week in range(5)], 0.4 + 0.004 * (np.arange(11) % 2)
    for symbol, rise, bump in (("AAA", 0.06, 0.02), ("BBB", -0.06, 0.0)):
        chains = [
            listed(day, vol=vol + (day in DAYS[7:9]) * (rise + bump * (end == ends[2])), expiries=[end])
            for day, vol in zip(DAYS, vols, strict=False)
            for end in ends
        ]
        store(pl.concat(chains), rate=0.0, symbol=symbol)
    found = volcli.screen(DAYS[7], top=1)
    result = volcli.backtest(Rules(hold=1, fee=0), level=level, top=1, first=DAYS[7], last=DAYS[7])
    rows = {"strike": pl.concat([found.cheap, found.rich]), "expiry": found.expiries, "surface": found.surfaces}[level]
    key = [name for name in ("symbol", "side", "expiry", "strike") if name in rows]
    traded = result.table.filter(strategy="screen")
    assert sorted(traded.select(key).rows()) == sorted(rows.select(key).rows()) != []
    if level != "strike":
        [sold] = traded.filter(side="sell").to_dicts()
        assert (sold["symbol"], sold["expiry"]) == ("AAA", ends[2] if level == "expiry" else LATER)
        assert (sold["entry_date"], sold["profit"] > 50) == (DAYS[8], True)


def test_no_filter_keeps_every_row_of_a_large_block():
    rows = pl.DataFrame({"strike": np.arange(200_000)})
    assert volcli.PickFilters().apply(rows).equals(rows)


@pytest.mark.parametrize("symbol", ["SPX", "XSP"])
def test_a_monthly_short_straddle_on_spx_agrees_with_the_raw_quotes(real, symbol):
    """SPX settles at the open, which the file lacks, so a quote of the evening before stands in if there is one."""
    raw = pl.read_parquet(real / "chains/spx_atm_2000_2023.parquet").filter(pl.col("Date") < "2003")
    volcli.import_chains(raw, volcli.ImportOptions(symbol=symbol, mapping={"spot": "Close"}, rate=0.03))
    raw = raw.with_columns(pl.col("Date", "exdate").str.to_date())
    closes, days = dict(raw["Date", "Close"].rows()), (pl.col("exdate") - pl.col("Date")).dt.total_days()
    mids = raw.select("Date", "exdate", "cp_flag", "strike_price", mid=(pl.col("best_bid") + pl.col("best_offer")) / 2)
    mids = {row[:4]: row[4] for row in mids.rows()} if symbol == "SPX" else {}
    raw = raw.filter(days >= 12, pl.col("Date") < dt.date(2002, 11, 1))
    raw = raw.filter(pl.col("Date") == pl.min("Date").over(pl.col("Date").dt.truncate("1mo")))
    raw = raw.filter((days - 30).abs() == (days - 30).abs().min().over("Date")).sort("Date", "cp_flag")
    expected = []
    for expiry, right, strike, bid in raw["exdate", "cp_flag", "strike_price", "best_bid"].rows():
        eve, last_day = sorted(day for day in closes if day <= expiry)[-2:]
        payoff = max(closes[last_day] - strike if right == "C" else strike - closes[last_day], 0)
        expected.append(100 * (bid - mids.get((eve, expiry, right, strike), payoff)) - 0.65)
    table = volcli.backtest(legs="-1 atmC, -1 atmP", every="month", last="2002-10-31").table
    assert table["profit"].to_list() == pytest.approx(expected, abs=0.005)


def test_trades_on_yum_agree_with_the_raw_quotes(real):
    raw = pl.read_parquet(real / "chains/yum_2017_2018.parquet").filter(pl.col("data_date") < dt.date(2017, 4, 1))
    volcli.import_chains(raw, volcli.ImportOptions(rate=0.01))
    raw = raw.select("strike", "bid", "ask", right="option_type", spot="underlying_price",
                     date=pl.col("data_date").dt.date(), expiry=pl.col("expiration").dt.date())  # fmt: skip
    raw = raw.filter(pl.col("ask") > 0, pl.col("bid") <= pl.col("ask"))
    pairs = raw.join(raw, on=["expiry", "strike", "right"], suffix="_out").filter(pl.col("date") < pl.col("date_out"))
    pairs = pairs.sort("date", "date_out", "expiry", "strike", "right").sample(400, seed=1)
    pairs = pairs.with_columns(quantity=np.resize([3, -1, -10, 2], 400))
    quantity, expires = pl.col("quantity"), pl.col("date_out") == pl.col("expiry")
    payoff = (pl.when(right="call").then(1).otherwise(-1) * (pl.col("spot_out") - pl.col("strike"))).clip(0)
    paid = pl.when(quantity > 0).then("ask").otherwise("bid")
    got = pl.when(expires).then(payoff).when(quantity > 0).then("bid_out").otherwise("ask_out")
    expected = pairs.select(100 * quantity * (got - paid) - 0.65 * quantity.abs() * (2 - expires)).to_series()
    pairs.select("expiry", "strike", "right", "quantity", entry="date", exit="date_out").write_csv("trades.csv")
    table = volcli.backtest(trades="trades.csv").table
    assert table["profit"].to_list() == pytest.approx(expected.to_list(), abs=0.005)


def test_exercise_goes_by_the_stated_close_though_the_quotes_show_another():
    chain = market([120] * 10, expiries=(SOON, SOON + dt.timedelta(7), LATER), half_spread=0.01)
    stated = pl.when(date=SOON).then(122.0).otherwise("spot")
    store(chain.with_columns(spot=stated), rate=0.0, exercise="american")
    assert Dataset("test").snapshot(SOON).spot == pytest.approx(120, abs=0.1)
    table = volcli.backtest(FREE, legs=f"-1 115C {SOON}, +100 shares", last=DAY).table
    assert table["exit_price"].to_list() == pytest.approx([7, 122])


def test_an_option_that_settles_at_the_open_does_not_see_that_days_move():
    third_friday = DAYS[14]
    chain = market([120] * 14 + [100], expiries=(third_friday, LATER))
    store(chain, rate=0.0, symbol="SPX")
    rows = trades_of(*((day, None, third_friday, 120, "put", -1) for day in (DAY, DAYS[13])))
    result = volcli.backtest(FREE, trades=rows)
    last_mid = np.mean(quote(chain, DAYS[13], third_friday, 120, "put"))
    assert result.table["exit_price"].to_list() == pytest.approx([last_mid, 20])
    assert {note.kind: note.facts["trades"] for note in result.notes} == {"last mark": 1, "settlement price": 1}
    calendar = volcli.backtest(FREE, legs=f"-1 120P {third_friday}, +1 120P {LATER}", last=DAY).table
    assert calendar["exit_price"][1] == quote(chain, DAYS[13], LATER, 120, "put")[0]


@pytest.mark.parametrize(("days", "listed_days"), [(120, 73), (3, 7)])
def test_a_term_with_no_expiry_near_it_is_refused_as_price_refuses_it(days, listed_days):
    store(market([120, 120], expiries=[DAY + dt.timedelta(listed_days)]), rate=0.0)
    with pytest.raises(volcli.UsageError, match="No expiry is listed near"):
        volcli.price(DAY, legs=f"-1 atmP {days}d")
    with pytest.raises(volcli.DataError, match=r"at \d+ to \d+ days"):
        volcli.backtest(legs="-1 atmP", days=days)


def test_a_rule_takes_the_next_expiry_where_the_nearest_lacks_a_leg_and_shows_what_it_traded(cli):
    later = SOON + dt.timedelta(7)
    chain = market([120] * 16, expiries=(SOON, later, LATER))
    store(chain.remove(expiry=SOON, strike=125), rate=0.0)
    legs = "-1 115P, -1 125C"
    assert volcli.backtest(legs=legs, days=12, last=DAY).table["expiry"].to_list() == [later, later]
    shown = " ".join(cli("backtest", "--legs", legs, "--days", "24").out.split())
    assert "Backtest of 1 trade, and 1 left out" in shown and "terms of 18 days" in shown
    assert "always" in cli("backtest", "--legs", legs, "--days", "24", "--when", "spot > 500").out


def test_a_leg_at_the_money_is_not_opened_on_a_far_strike_for_want_of_a_near_one():
    chain = market([120] * 3, expiries=(LATER,))
    store(chain.remove(pl.col("strike") > 100, date=DAY, right="put"), rate=0.0)
    table = volcli.backtest(Rules(hold=1), legs="-1 atmP, -1 atmC", days=45).table
    assert table.select("date", "strike").rows()[:2] == [(DAYS[1], 120)] * 2
    assert volcli.price(DAY, legs="-1 atmP, -1 atmC", expiry=LATER).legs["strike"].to_list() == [120, 120]


def test_a_backtest_names_its_underlying_and_the_figure_that_a_condition_lacks(cli):
    store(market([120] * 3, expiries=(SOON, LATER)).with_columns(symbol=pl.lit("AAA")), rate=0.0)
    shown = cli("backtest", "--legs", "-1 atmP", "--days", "45", "--when", "atm_30 > 0 and rank > 50").out
    assert "on test, AAA" in shown and "3 of 3 snapshots, without iv_rank." in shown


def test_a_contract_without_a_quote_never_takes_that_of_a_strike_half_a_cent_away():
    strikes = np.arange(1.0, 1.2, 0.005).round(3)
    chain = market([1.1] * 3, strikes=strikes, vol=0.1, half_spread=0.0001)
    store(chain.filter((pl.col("date") != DAYS[1]) | (pl.col("strike") != 1.1)), rate=0.0)
    [row] = volcli.backtest(FREE, trades=trades_of((DAYS[0], DAYS[1], LATER, 1.1, "call", 1))).table.rows(named=True)
    before, after = (np.mean(quote(chain, day, LATER, 1.1, "call")) for day in DAYS[:2])
    assert row["marked"]
    assert row["profit_at_mid"] == pytest.approx(100 * (after - before), abs=0.01)


def test_a_backtest_keeps_to_one_screen_and_its_details_have_the_rest(small, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    span = ("backtest", "--level", "strike", "--from", "2020-12-15", "--to", "2021-01-15", "--model", "linear")
    for height, shown in {18: (False, True, True), 24: (True, False, True), 40: (True, True, False)}.items():
        monkeypatch.setenv("LINES", str(height))
        page = cli(*span).out
        assert len(page.splitlines()) < height
        assert "always sell" in page
        assert ("Equity" in page, "\n2020 " in page, "--details" in page) == shown
    monkeypatch.setenv("LINES", "18")
    assert all(words in cli(*span, "--details").out for words in ("Equity", "\n2020 "))
