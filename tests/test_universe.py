"""Many underlyings in one data set, and many snapshots in a day."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, store
from volcli import UsageError

VOLS = {"AAA": 0.2, "BBB": 0.35, "CCC": 0.6}
NEXT_DAY = DAY + dt.timedelta(1)


def flat(symbol, date=DAY, spot=100.0, vol=None):
    return black_chain(date=date, spot=spot, vol=lambda *_: vol or VOLS[symbol]).with_columns(symbol=pl.lit(symbol))


def market(date=DAY, symbols=VOLS):
    return pl.concat(flat(symbol, date) for symbol in symbols)


def scaled(chain, factor, **contract):
    return chain.with_columns(pl.col("bid", "ask") * pl.when(**contract).then(factor).otherwise(1))


def at(time, vol):
    """A chain stamped with a time of day. Its prices are those of a close, so only its vol's level tells it apart."""
    return flat("AAA", vol=vol).with_columns(date=dt.datetime.combine(DAY, dt.time.fromisoformat(time)))


def test_one_import_takes_every_underlying_and_a_bad_chain_stops_none():
    dead = flat("DEAD", vol=0.3).with_columns(bid=0.0)
    wrong_spot = flat("OFF", vol=0.3).with_columns(spot=1000.0)
    report = store(pl.concat([market(), dead, wrong_spot]))
    assert (report.symbols, report.symbol, sorted(report.skipped)) == (3, None, ["DEAD", "OFF"])
    assert "zero bid" in report.skipped["DEAD"]
    assert "spot is 1000" in report.skipped["OFF"]
    assert report.read == 5 * len(dead) == report.kept + sum(report.dropped.values())
    assert volcli.dataset_info().skipped == report.skipped
    fits = volcli.fit("latest")
    assert dict(fits.table["symbol", "atm"].rows()) == pytest.approx(VOLS, abs=1e-3)
    assert fits.arbitrage == {"calendar": 0, "butterfly": 0}


def test_a_long_unreadable_chain_at_the_top_of_a_file_stops_no_other():
    others = pl.concat(flat(f"S{letter}", vol=0.3).with_columns(pl.col("expiry").cast(pl.String)) for letter in "ABC")
    others = pl.concat(
        others.with_columns(pl.col("symbol") + first + second) for first in "ABCDEFGH" for second in "ABCDEF"
    )
    report = store(pl.concat([others.head(5000).with_columns(symbol=pl.lit("BAD"), expiry=pl.lit("soon")), others]))
    assert (report.symbols, list(report.skipped), report.dropped["unreadable row"]) == (144, ["BAD"], 5000)
    store(flat("BAD", vol=0.3))
    assert volcli.dataset_info().skipped == {}


def save_without_symbols(names, spots):
    for name, spot, vol in zip(names, spots, VOLS.values(), strict=False):
        Path("chains", name).parent.mkdir(parents=True, exist_ok=True)
        strikes = np.arange(round(0.85 * spot), 1.15 * spot)
        black_chain(spot=spot, vol=lambda *_, vol=vol: vol, strikes=strikes).write_csv(Path("chains", name))
    return volcli.import_chains("chains", volcli.ImportOptions(exercise="european", rate=0.05))


@pytest.mark.parametrize("name", ["{}.csv", "{}_options_2023.csv", "{}/2023-10-02.csv"])
def test_files_that_are_named_after_their_tickers_need_no_symbol_column(name):
    save_without_symbols(map(name.format, VOLS), [100.0] * 3)
    assert dict(volcli.fit("latest").table["symbol", "atm"].rows()) == pytest.approx(VOLS, abs=1e-3)


@pytest.mark.parametrize("spot", [100.0, 103.0, 120.0, 170.0, 900.0])
def test_files_of_two_underlyings_that_nothing_names_are_never_merged(spot):
    with pytest.raises(volcli.DataError, match=r"different (price|spots)"):
        save_without_symbols(["aapl.csv", "hd.csv"], [100.0, spot])


def test_an_import_that_changes_the_default_data_set_says_so():
    store(market(), "market")
    report = volcli.import_chains(flat("NEW", vol=0.3), volcli.ImportOptions(rate=0.05))
    assert "not into 'market'" in report.assumptions[0]
    with pytest.raises(volcli.DataError, match="another data set: market"):
        volcli.fit(DAY, symbol="AAA")


def test_an_underlying_is_the_same_among_others_as_alone():
    store(market())
    store(flat("BBB"), "alone")
    among, alone = volcli.fit(DAY, data="test", symbol="bbb"), volcli.fit(DAY, data="alone")
    assert_frame_equal(among.table, alone.table, check_exact=True)
    assert volcli.fit(DAY, data="test").table.filter(symbol="BBB")["rmse"][0] == pytest.approx(alone.rmse, abs=1e-6)


def test_a_command_for_one_underlying_asks_which():
    store(market())
    with pytest.raises(UsageError, match="symbol"):
        volcli.price(DAY, strike=100, expiry=DAY + dt.timedelta(30))
    with pytest.raises(volcli.VolcliError, match="ZZZ"):
        volcli.fit(DAY, symbol="ZZZ")


def test_days_and_underlyings_are_added_and_stale_ones_are_marked():
    store(market(symbols=["AAA", "BBB"]))
    assert store(market(NEXT_DAY, ["AAA", "CCC"])).new_days == 1
    latest = volcli.fit("latest")
    assert (latest.date, latest.table["symbol"].to_list(), latest.stale) == (NEXT_DAY, ["AAA", "CCC"], {"BBB": DAY})
    assert volcli.fit(DAY).table["symbol"].to_list() == ["AAA", "BBB"]
    assert any("stale" in note.kind for note in volcli.fit("latest", symbol="BBB").notes)


def test_a_screen_of_all_finds_the_one_planted_quote():
    dense = black_chain(spot=100.0, vol=lambda *_: 0.35, strikes=np.arange(80.0, 121)).with_columns(
        symbol=pl.lit("DDD")
    )
    planted = scaled(dense, 1.2, strike=95, right="put", expiry=DAY + dt.timedelta(30))
    store(pl.concat([market(), planted]))
    found = volcli.screen("latest")
    assert (found.symbols, found.picks["symbol", "strike", "side"].rows()) == (4, [("DDD", 95, "sell")])


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_every_command_sets_the_same_stale_quote_aside_and_says_so(factor):
    expiry = DAY + dt.timedelta(30)
    store(pl.concat([flat("AAA"), scaled(flat("BBB"), factor, strike=95, right="put", expiry=expiry)]))
    one, both = volcli.fit(DAY, symbol="BBB"), volcli.fit(DAY)
    assert (one.contradicted, both.contradicted, one.inside_spread, both.inside_spread) == (1, 1, 1, 1)
    assert one.inside_spread_all == both.table["inside_spread_all"][1] == pytest.approx(1 - 1 / len(one.table))
    assert one.market_arbitrage.tradable.butterfly > 0
    chain, price = volcli.chain(DAY, symbol="BBB"), volcli.price(DAY, strike=95, expiry=expiry, symbol="BBB")
    for table in (one.table, chain.table):
        assert table.filter("contradicted")["expiry", "strike", "right"].rows() == [(expiry, 95, "put")]
    for result in (one, both, chain, price, volcli.surface(DAY, symbol="BBB")):
        assert [note.facts for note in result.notes if note.kind == "contradicted quotes"] == [{"quotes": 1}]
    vol = one.table["iv"].median()
    assert (price.iv, volcli.history(symbol="BBB").table["put_30"][0]) == pytest.approx((vol, vol), abs=5e-4)
    assert volcli.fit(DAY, symbol="AAA").contradicted == 0


def test_a_day_keeps_its_close_unless_all_snapshots_are_asked_for():
    day = pl.concat([at("10:00", 0.2), at("13:00", 0.3), at("16:00", 0.4)])
    assert (store(day, "close").snapshots, store(day, snapshots="all").snapshots) == (1, 3)
    for data, when, time, vol in [
        ("close", DAY, "16:00", 0.4),
        ("test", DAY, "16:00", 0.4),
        ("test", f"{DAY} 13:00", "13:00", 0.3),
        ("test", f"{DAY}T12:59", "10:00", 0.2),
    ]:
        found = volcli.fit(when, data=data)
        assert (f"{found.time:%H:%M}", found.expiries["atm"][-1]) == (time, pytest.approx(vol, abs=2e-3))
    with pytest.raises(volcli.VolcliError, match="10:00"):
        volcli.fit(f"{DAY} 09:45", data="test")


def test_info_counts_the_snapshots_of_an_intraday_data_set(cli):
    day = pl.concat([at("10:00", 0.2), at("13:00", 0.3), at("16:00", 0.4)])
    store(pl.concat([day, flat("BBB").with_columns(date=day["date"][-1])]), snapshots="all")
    assert "4 snapshots, up to 3 a day" in cli("data", "info").out
    assert "snapshots" not in cli("data", "info", "--symbol", "BBB").out


def test_predict_refuses_a_time_that_the_close_would_look_ahead_of():
    later = [flat("AAA", DAY + dt.timedelta(days)).cast({"date": pl.Datetime}) for days in (1, 2)]
    store(pl.concat([at("10:00", 0.2), at("16:00", 0.4)]), snapshots="all")
    store(pl.concat(later), snapshots="all")
    run = volcli.train(volcli.TrainSpec(epochs=1, members=1)).run
    points = pl.DataFrame({"date": [dt.datetime.combine(DAY, dt.time(hour)) for hour in (0, 16, 10)]})
    points = points.with_columns(strike=100.0, tau=0.1)
    assert volcli.predict(run, points[:2])["model_iv"].n_unique() == 1
    with pytest.raises(UsageError, match="10:00 is before"):
        volcli.predict(run, points)


def test_a_later_snapshot_joins_a_stored_day_and_changes_no_earlier_one():
    store(at("10:00", 0.2), snapshots="all")
    before = volcli.fit("latest").table
    report = store(at("11:00", 0.5), snapshots="all")
    assert (report.new_days, report.extended_days) == (0, 1)
    assert volcli.fit("latest").time == dt.time(11)
    assert_frame_equal(volcli.fit(f"{DAY} 10:00").table, before, check_exact=True)


def test_every_real_snapshot_fits_inside_its_own_market_whatever_comes_later(real):
    path, options = real / "chains/spxw_2016_15min.parquet", {"snapshots": "all", "rate": 0.004}
    report = volcli.import_chains(path, volcli.ImportOptions(name="all", **options))
    moments = volcli.dataset_info("all").times["time"]
    assert report.snapshots == len(moments) == 81
    assert min(volcli.fit(moment, data="all").inside_spread for moment in moments) > 0.9
    cut, frame = moments[40], pl.read_parquet(path)
    is_later = pl.col("quote_datetime") > cut
    changed = frame.with_columns(pl.when(is_later).then(pl.col(side) * 1.02).otherwise(side) for side in ("bid", "ask"))
    volcli.import_chains(changed, volcli.ImportOptions(name="changed", **options))
    for call, table in ((volcli.fit, "table"), (volcli.screen, "chain")):
        results = (getattr(call(cut, data=name), table) for name in ("all", "changed"))
        assert_frame_equal(*results, check_exact=True)


def test_a_real_market_is_fitted_without_arbitrage(real):
    options = volcli.ImportOptions(rate=0.038)
    report = volcli.import_chains(real / "universes/us_market_2026-07-10.parquet", options)
    assert report.symbols + len(report.skipped) > 4900
    fits = volcli.fit("latest")
    assert (fits.symbols >= 3000, fits.arbitrage) == (True, {"calendar": 0, "butterfly": 0})
    assert (fits.table["inside_spread"] >= 0.9).mean() >= 0.9
    assert (fits.table["inside_spread_all"] >= 0.9).mean() >= 0.85
    # Each has an expiry whose pairs are largely stale, and none pays out more than a few percent.
    for symbol in ("AZN", "ETSY", "FN", "SONY", "XBI"):
        carry = volcli.fit("latest", symbol=symbol).day.carry
        assert carry.forwards == pytest.approx(carry.spot * np.exp(0.038 * carry.taus), rel=0.03)


def test_the_demos_stocks_are_marked_and_every_command_covers_them(cli, stocks):
    count = len(volcli.dataset_info("demo-stocks").underlyings)
    assert count > 5
    # One of them is delisted in the last month.
    for command in ("fit 2023-06-30", "screen 2023-06-30", "data info"):
        found = cli(*command.split(), "--data", "demo-stocks", "--json").json
        assert (found["symbols"], found["simulated"]) == (count, True)
        assert "SIMULATED" in cli(*command.split(), "--data", "demo-stocks").out.upper()


def test_a_large_move_is_no_split_though_the_strikes_near_the_money_follow_it(stocks):
    notes = volcli.dataset_info("demo-stocks", symbol="SIM.G").assumptions
    assert {note.facts["is_split"] for note in notes if note.kind.startswith("jump")} == {False}


def test_mids_alone_have_no_spread_to_be_inside_or_to_contradict():
    store(market().with_columns(mid=(pl.col("bid") + pl.col("ask")) / 2).drop("bid", "ask"))
    found = volcli.fit(DAY)
    assert (found.inside_spread, found.inside_spread_all, found.contradicted) == (None, None, 0)


def test_a_screens_symbols_are_checked_like_any_other():
    store(market())
    assert set(volcli.screen(DAY, filters=volcli.PickFilters(symbols="$bbb")).ranking["symbol"]) <= {"BBB"}
    with pytest.raises(volcli.DataError, match="no underlying 'BBX'"):
        volcli.screen(DAY, filters=volcli.PickFilters(symbols="AAA,BBX"))
