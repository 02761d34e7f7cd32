"""The screen, its backtest, and the correlation map."""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import volcli
from benchmarks.planting import share_found
from chains import DAY, black_chain, dividend_file, quantlib_chain, skewed, store
from volcli import PickFilters, Rules
from volcli.analysis.screen.files import snapshot_findings
from volcli.analysis.screen.request import Request
from volcli.api.screen import screen_of
from volcli.core.watch import UNWATCHED
from volcli.market.snapshot import with_noise
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of

DIVIDENDS = ((1, 1.6), (92, 1.6))


def clean_chain():
    return quantlib_chain((11, 32, 109), DIVIDENDS, np.linspace(-2.5, 1.8, 22), half_spread=0.015)


def stored_screen(chain, **options):
    store(chain, exercise="american", replace=True, **options)
    return volcli.screen(DAY)


@pytest.mark.parametrize("given", [True, False])
def test_a_clean_chain_on_an_ex_dividend_eve_gives_no_picks(given):
    result = stored_screen(clean_chain(), dividends=dividend_file(DIVIDENDS) if given else None)
    assert (result.flagged, result.trained_until) == (0, None)
    assert "own surface" in result.notes[0]


@pytest.mark.parametrize(
    ("position", "spreads", "side"), [(28, 3, "sell"), (35, -3, "buy"), (13, 3, "sell"), (60, -3, "buy")]
)
def test_one_quote_moved_by_three_spreads_is_the_only_pick(position, spreads, side):
    stored_screen(clean_chain())
    target = volcli.quotes().table.select("expiry", "strike", "right").row(position, named=True)
    result = stored_screen(
        clean_chain().with_columns(pl.col("bid", "ask") + pl.when(**target).then(0.03 * spreads).otherwise(0))
    )
    assert result.picks.select(*target, "side").rows() == [(*target.values(), side)]
    assert result.picks["edge_money"][0] == pytest.approx(7.5, abs=1.5)


def test_a_wide_quote_is_never_rich():
    wide = pl.when(strike=433, right="put", expiry=DAY + dt.timedelta(32))
    assert (
        stored_screen(
            clean_chain().with_columns(bid=wide.then(0.03).otherwise("bid"), ask=wide.then(4.84).otherwise("ask")),
            max_spread=2,
        ).flagged
        == 0
    )


def test_the_gap_is_the_sum_of_its_parts_and_filters_apply(small):
    result = volcli.screen("2021-06-30")
    parts = result.chain.select(pl.col("gap") - pl.col("day_move") - pl.col("usual_bias") - pl.col("left")).drop_nulls()
    assert len(parts) > 100
    assert parts.to_series().abs().max() < 1e-9
    [pick] = result.picks.to_dicts()
    for filters in (
        PickFilters(side="buy" if pick["side"] == "sell" else "sell"),
        PickFilters(max_days=8),
        PickFilters(min_delta=0.6),
        PickFilters(min_edge=5),
    ):
        assert volcli.screen("2021-06-30", filters=filters).picks.is_empty()
    with_edge = volcli.screen("2021-06-30", filters=PickFilters(min_edge=0)).ranking
    assert result.ranking["edge"].min() < 0 <= with_edge["edge"].min()
    assert volcli.screen("2021-06-30").run == volcli.screen("2021-06-01").run


def test_a_file_is_screened_without_being_stored_and_mids_are_called_mids():
    chain = black_chain(strikes=np.arange(410.0, 480, 2))
    chain.select(
        pl.exclude("bid", "ask"), mid=pl.col("bid") * pl.when(strike=440, right="put").then(1.3).otherwise(1) + 0.01
    ).write_csv("broker.csv")
    result = volcli.screen_file("broker.csv", volcli.ImportOptions(exercise="european", rate=0.05))
    assert set(result.picks.select("strike", "side").rows()) == {(440, "sell")}
    assert any("edges are at mid" in note for note in result.notes)
    assert volcli.list_datasets().datasets.is_empty()


def test_the_raw_screen_and_the_month_ends(small):
    raw = volcli.screen_raw("2021-06-30", top=5)
    assert raw.picks["gap"].abs().is_sorted(descending=True)
    assert (raw.picks["side"] == "sell").to_list() == (raw.picks["iv"] > raw.picks["model_iv"]).to_list()
    months = volcli.screen_month_ends(train_until="2021-09-30")
    assert months.months["date"].to_list() == [dt.date(2021, 10, 29), dt.date(2021, 11, 30), dt.date(2021, 12, 31)]
    assert months.trained_until == dt.date(2021, 9, 30)


def test_planted_quotes_are_found_on_real_days_and_untouched_ones_are_quiet(real_store):
    assert share_found("october", trials_a_day=3) >= 0.95
    for name in ("october", "days"):
        for date in Dataset(name).dates():
            result = volcli.screen(date, data=name)
            assert result.flagged < 0.005 * result.quotes


def days_of(chains):
    dates = np.busday_offset(DAY, np.arange(len(chains))).tolist()
    return pl.concat(chain(date) for chain, date in zip(chains, dates, strict=True))


STRIKES = np.arange(60.0, 185, 5)


def listed(date, spot=120.0, strikes=STRIKES, vol=0.4):
    return black_chain(((dt.date(2023, 11, 17) - date).days,), date, spot, 0.0, lambda *_: vol, strikes=strikes)


@pytest.mark.parametrize(("strikes", "realized", "move"), [(STRIKES * 2 / 3, 0, 0), (STRIKES, 2.15, np.log(2 / 3))])
def test_a_split_is_no_return_and_a_crash_is(strikes, realized, move):
    report = store(days_of([listed] * 8 + [lambda date: listed(date, 80.0, strikes)] * 2), rate=0.0)
    past = history_of(Dataset("test"))
    state = past.moves(past.dates().to_numpy())
    assert state["realized"][-1] == pytest.approx(realized, abs=0.01)
    assert state["move"][-2] == pytest.approx(move, abs=1e-12)
    verdict = "real move" if move else "taken for a split"
    for lines in (report.assumptions, volcli.dataset_info().assumptions, volcli.backtest().notes):
        assert any("-33%" in line and verdict in line for line in lines)


def test_a_split_is_found_in_a_grid_of_constant_terms():
    rows = [
        {"date": DAY + dt.timedelta(day), "spot": spot, "days": days, "moneyness": moneyness, "iv": 0.3}
        for day, spot in enumerate((400.0, 401.0, 100.0, 101.0))
        for days in (30, 60, 91)
        for moneyness in (0.9, 0.95, 1.0, 1.05, 1.1)
    ]
    store(pl.DataFrame(rows))
    assert history_of(Dataset("test")).returns()["daily_return"].is_null().to_list() == [True, False, True, False]


def test_with_a_stale_vix_the_screen_and_the_backtest_fall_back_on_the_chain():
    store(days_of([listed] * 6), rate=0.0, symbol="SPY")
    Path("vix.csv").write_text(f"date,value\n{DAY},17\n")
    volcli.load_market("vix.csv")
    assert "previous day's chain" in volcli.screen("2023-10-09").reads
    assert volcli.backtest(first="2023-10-09").notes == []
    assert "2 of 6 days had no model" in volcli.backtest().notes[0]


def market_with_bumps(lasting):
    """Each third day one put is a point rich, and stays so for `lasting` days, while the spot moves at the true vol."""
    generator, strikes = np.random.default_rng(3), np.arange(380.0, 500, 2.5)
    spots = 450 * np.exp(np.cumsum(generator.normal(0, 0.16 / np.sqrt(365), 40)))

    def chain(number):
        rich = [420 + 7.5 * (start // 3 % 3) for start in range(0, number + 1, 3) if number - start < lasting]

        def on(date):
            terms = (dt.date(2024, 6, 21) - date).days
            return black_chain(
                (terms,),
                date,
                spots[number],
                0.0,
                lambda strike, _: skewed(strike, 450) + 0.01 * np.isin(strike, rich),
                0.05,
                strikes,
            )

        return on

    store(days_of([chain(number) for number in range(len(spots))]), rate=0.0)
    return volcli.backtest(Rules(hold=2, fee=0, hedge_cost=0)).totals


def test_the_backtest_recovers_a_planted_edge():
    totals = market_with_bumps(lasting=2)
    assert totals["screen"]["per_trade"] > 3 * totals["screen"]["standard_error"] > 0 > totals["shuffled"]["per_trade"]
    assert totals["screen"]["closed_by_exit"] == pytest.approx(1, abs=0.05)


def test_the_backtest_loses_the_spread_where_the_gap_is_gone_by_entry():
    screen = market_with_bumps(lasting=1)["screen"]
    assert screen["spread_cost"] == pytest.approx(10)
    assert screen["per_trade"] == pytest.approx(-10, abs=5)


def test_correlations_agree_with_an_independent_computation(small):
    result = volcli.correlate("2021-06-30")
    expected = np.corrcoef(result.table.select(result.features).tail(90).to_numpy(), rowvar=False)
    assert result.matrix == pytest.approx(expected, abs=1e-12)
    assert result.tightness == pytest.approx((np.abs(expected).sum() - 8) / 56)
    assert volcli.correlate().months[len(result.months) - 1].matrix == pytest.approx(expected, abs=1e-12)


def test_the_daily_features_of_a_known_smile():
    """The last day's expiries fall on sessions. One on a closed day would be moved, and its vol with it."""

    def smile(number):
        return lambda date: black_chain(
            (30, 94), date, 450.0 + number, 0.0, lambda strike, spot: 0.2 - 0.3 * np.log(strike / spot)
        )

    store(days_of([smile(number) for number in range(11)]), rate=0.0)
    features = volcli.correlate(window=5).table.row(-1, named=True)
    assert (features["atm"], features["term"], features["curve"]) == pytest.approx((0.2, 0, 0), abs=5e-4)
    assert features["skew"] == pytest.approx(2 * 0.6745 * 0.3 * 0.2 * np.sqrt(30 / 365), rel=0.03)


def test_timing_trades_a_day_after_its_signal(small):
    table = volcli.timing().table
    signal, change = np.sign(table["model"] - table["market"]).to_numpy(), 100 * np.diff(table["market"])
    assert table["gain"][2:].to_numpy() == pytest.approx(signal[:-2] * change[1:])
    assert table["market"].equals(volcli.history(first=table["date"][0]).table["atm_30"])


def test_a_short_history_is_backtested_on_the_screens_own_picks():
    generator, strikes = np.random.default_rng(1), np.arange(400.0, 490, 2.5)

    def chain(rich):
        def vol(strike, spot):
            return skewed(strike, spot) + 0.02 * (strike == rich)

        def on(date):
            terms = [(DAY - date).days + days for days in (32, 60)]
            return black_chain(terms, date, 450 + generator.normal(), 0.0, vol, 0.02, strikes)

        return on

    store(days_of([chain(420 + 5 * number) for number in range(6)]), rate=0.0)
    result = volcli.backtest(Rules(hold=2))
    picks, columns = result.table.filter(strategy="screen"), ["expiry", "strike", "side", "score"]
    screens = [volcli.screen(date, top=5) for date in Dataset("test").dates()]
    assert [screen.run is not None for screen in screens] == [False] * 2 + [True] * 4
    assert picks.select(columns).rows() == [row for screen in screens for row in screen.picks.select(columns).rows()]
    outcomes = picks.group_by("date", maintain_order=True).agg(pl.col("outcome").unique())["outcome"].to_list()
    assert outcomes == [["closed"]] * 3 + [["cut_short"]] + [["too_late"]] * 2
    assert result.totals["screen"]["trades"] == len(picks.filter(outcome="closed"))

    assert volcli.backtest(Rules(hold=2), last=DAY).totals["screen"]["standard_error"] is None
    assert volcli.backtest(Rules(hold=2), last=DAY + dt.timedelta(1)).totals["screen"]["standard_error"] is None
    two = volcli.backtest(Rules(hold=1), last=DAY + dt.timedelta(1), top=1)
    profits = two.table.filter(strategy="screen")["profit"]
    assert two.totals["screen"]["standard_error"] == pytest.approx(profits.std() / np.sqrt(2))
    assert volcli.backtest(filters=PickFilters(min_edge=50)).totals["screen"]["trades"] == 0


def test_a_file_of_another_underlying_borrows_no_history(small):
    black_chain(date=dt.date(2021, 7, 1), spot=100.0).write_csv("other.csv")
    with pytest.raises(volcli.DataError, match="spot is 100"):
        volcli.screen_file("other.csv", volcli.ImportOptions(exercise="european", rate=0.05), data="small")


def test_a_term_that_no_expiry_reaches_is_named():
    store(days_of([lambda date: black_chain((14, 42), date)] * 11))
    assert "no expiry reaches 90 days" in volcli.correlate(window=5).notes[0]


@pytest.mark.parametrize("ratio", [5 / 4, 11 / 10, 21 / 20 * 1.04, 9 / 10])
@pytest.mark.parametrize("move", [1.0, 1.03])
def test_the_strikes_show_a_split_of_any_size(ratio, move):
    def after(strikes):
        store(days_of([listed] * 3 + [lambda date: listed(date, 120 * move / ratio, strikes)]), rate=0.0, replace=True)
        return history_of(Dataset("test")).returns()["daily_return"][-1]

    assert after((STRIKES / ratio).round(2)) == pytest.approx(np.log(move), abs=1e-4)
    assert after(STRIKES) == pytest.approx(np.log(move / ratio))


def test_strikes_that_follow_the_spot_every_day_show_no_split():
    spots = (120.0, 121.0, 119.0, 108.0, 109.0)
    store(
        days_of([lambda date, spot=spot: listed(date, spot, (STRIKES * spot / 120).round(2)) for spot in spots]),
        rate=0.0,
    )
    assert history_of(Dataset("test")).returns()["daily_return"].null_count() == 1


def test_realized_vol_waits_for_twenty_returns():
    spots = 120 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 22)))
    store(days_of([lambda date, spot=spot: listed(date, spot) for spot in spots]), rate=0.0)
    realized = volcli.correlate(window=5).table["realized"]
    assert (len(realized), realized.count()) == (21, 2)
    assert realized[-1] == pytest.approx(np.diff(np.log(spots))[-20:].std(ddof=1) * 252**0.5)


def planted(**columns):
    chain = black_chain(strikes=np.arange(410.0, 480, 2)).with_columns(**columns)
    return chain.with_columns(pl.col("bid", "ask") + pl.when(strike=446, right="put").then(0.2).otherwise(0))


def screened(snapshot):
    request = Request.checked(9, None, None, 1)
    return screen_of(snapshot_findings(snapshot, None, request, UNWATCHED, "test", False), request)


def test_money_is_in_the_contracts_own_multiplier():
    options = volcli.ImportOptions(exercise="european", rate=0.05)
    snapshot = volcli.read_snapshot(planted(multiplier=75), options)
    assert screened(snapshot).picks["edge_money"].to_list() == pytest.approx([75 * 0.19] * 2, rel=0.03)
    unknown = screened(replace(snapshot, quotes=snapshot.quotes.with_columns(multiplier=pl.lit(None, pl.Float64))))
    assert unknown.picks["edge_money"].to_list() == pytest.approx([0.19] * 2, rel=0.03)
    assert unknown.notes[-1].kind == "no multiplier"


def test_what_the_forward_cannot_tell_is_no_pick():
    snapshot = volcli.read_snapshot(planted(), volcli.ImportOptions(exercise="european", rate=0.05))
    sure, unsure = (
        screened(replace(snapshot, carry=replace(snapshot.carry, forward_errors=np.full(2, error))))
        for error in (0, 1e-3)
    )
    assert (sure.flagged, unsure.flagged) == (2, 0)
    quotes = sure.chain
    contracts = volcli.Contracts(
        quotes["strike"], quotes["tau"], quotes["right"], forward=quotes["forward"] * 1.001, rate=0.05
    )
    worth = 100 * np.abs(volcli.implied_vol(contracts, quotes["mid"]).iv - quotes["iv"].to_numpy())
    added, is_central = (unsure.chain["error"] ** 2 - quotes["error"] ** 2).sqrt().to_numpy(), quotes["k"].abs() < 0.015
    assert added[is_central] == pytest.approx(worth[is_central], rel=0.05)
    assert ((added > 0) & (added < 1.05 * worth)).all()


@pytest.mark.parametrize("error", [-3e-3, 1e-3, 1e-2])
def test_a_forward_that_is_off_by_its_error_makes_no_pick(error):
    chain = black_chain(strikes=np.arange(410.0, 480, 2), half_spread=0.005)
    snapshot = volcli.read_snapshot(chain, volcli.ImportOptions(exercise="european", rate=0.05))
    quotes = snapshot.quotes.with_columns(pl.col("forward") * (1 + error))
    contracts = volcli.Contracts(quotes["strike"], quotes["tau"], quotes["right"], forward=quotes["forward"], rate=0.05)
    sides = {"iv": "mid", "iv_bid": "bid", "iv_ask": "ask"}
    quotes = quotes.with_columns(**{vol: volcli.implied_vol(contracts, quotes[side]).iv for vol, side in sides.items()})
    carry = replace(snapshot.carry, forward_errors=np.full(2, abs(error)))
    assert screened(replace(snapshot, quotes=with_noise(quotes, False), carry=carry)).flagged == 0


def test_no_fair_price_is_under_exercise_value():
    """With a high borrow fee, calls above the forward are in the money, and trade at their exercise value."""
    snapshot = volcli.read_snapshot(planted(), volcli.ImportOptions(exercise="european", rate=0.05))
    american = replace(
        snapshot, venue=replace(snapshot.venue, exercise="american"), carry=replace(snapshot.carry, spot=475.0)
    )
    calls = screened(american).chain.filter(right="call")
    assert (calls["price_low"] >= 475 - calls["strike"]).all()


def test_expiries_that_the_network_never_saw_are_judged_from_their_own_smile(small):
    dataset = Dataset("small")
    day = dataset.through(dataset.filters.every_sound_quote()).snapshot("2021-06-30")
    chain = black_chain((2, 30, 702), day.date, day.spot, 0.0, strikes=np.round(day.spot) + np.arange(-8.0, 9))
    result = volcli.screen_file(chain, volcli.ImportOptions(exercise="european", rate=0), data="small")
    by_term = result.chain.group_by("expiry").agg(pl.count("model_iv"), pl.col("left").abs().max()).sort("expiry")
    assert (by_term["model_iv"] > 0).to_list() == [False, True, False]
    assert (result.flagged, by_term["left"].max() < 0.02) == (0, True)
