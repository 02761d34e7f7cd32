"""What an import keeps, and adding to a data set."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, dividend_file, store
from volcli import DataError
from volcli.ingest.cleaning import batches, intake
from volcli.ingest.files import table
from volcli.store import transaction
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of


def chains_on(*dates, spots=None):
    spots = spots or [450.0] * len(dates)
    return pl.concat(
        black_chain(date=dt.date.fromisoformat(str(day)), spot=spot) for day, spot in zip(dates, spots, strict=True)
    )


def with_put(chain, strike, **values):
    chosen = pl.col("strike").is_close(strike) & (pl.col("right") == "put") & (pl.col("expiry") == pl.min("expiry"))
    return chain.with_columns(
        pl.when(chosen).then(pl.lit(value, pl.Float64)).otherwise(name).alias(name) for name, value in values.items()
    )


def test_a_holiday_is_counted_and_adds_no_return():
    report = store(chains_on("2022-07-01", "2022-07-04", "2022-07-05", spots=[450.0, 450.0, 459.0]))
    assert (report.days, report.dropped["market closed"]) == (2, len(black_chain()))
    assert history_of(Dataset("test")).returns()["daily_return"].to_list() == [None, pytest.approx(np.log(1.02))]


@pytest.mark.parametrize("old_spot", [500.0, 20.0], ids=["split", "reverse split"])
def test_quotes_left_from_before_a_large_split_get_no_vol(old_spot):
    chains = [black_chain((30, 60, 90), spot=spot, vol=lambda *_: 0.3, half_spread=0.001) for spot in (100.0, old_spot)]
    store(chains[0], "new")
    store(pl.concat([chains[0], chains[1].filter(pl.col("strike").rank("dense") % 3 == 0)]).with_columns(spot=100.0))
    mixed, new = (volcli.fit(DAY, data=name) for name in ("test", "new"))
    assert mixed.quotes == new.quotes
    assert mixed.surface.iv([-0.1, 0, 0.07], 60 / 365) == pytest.approx(0.3, abs=0.001)


def test_a_gap_is_reported_and_is_not_one_days_return():
    store(chains_on("2011-01-18", "2011-01-26", spots=[450.0, 459.0]))
    assert volcli.dataset_info().gaps.rows() == [(dt.date(2011, 1, 19), dt.date(2011, 1, 25), 5)]
    assert history_of(Dataset("test")).returns()["daily_return"][1] == pytest.approx(np.log(1.02) / np.sqrt(6))


def test_days_come_from_the_dates():
    store(black_chain(days=(7,), date=dt.date(2023, 3, 10)).with_columns(DTE=6.96), filters="classic")
    assert set(volcli.quotes().table["tau"]) == {7 / 365}


def test_each_fault_is_counted_under_its_reason():
    chain = black_chain(strikes=np.arange(425.0, 465, 2.5))
    for strike, values in {
        425: {"iv": None},
        427.5: {"iv": -0.0005},
        430: {"iv": 55.77},
        432.5: {"bid": 1.1, "ask": 1.0},
        435: {"bid": 0.03, "ask": 4.84},
        437.5: {"bid": 0},
    }.items():
        chain = with_put(chain, strike, **values)
    dropped = store(chain, iv="vendor", filters="classic").dropped
    assert dropped.pop("in the money")
    assert dropped == dict.fromkeys(
        ("crossed", "zero bid", "wide spread", "vol missing", "vol negative", "vol too high"), 1
    )


def test_impossible_prices_have_two_reasons():
    chain = with_put(with_put(black_chain(), 486, bid=9.0, ask=9.1), 477, bid=500.0, ask=501.0)
    assert {"below intrinsic": 1, "above maximum": 1}.items() <= store(chain).dropped.items()


def test_all_zero_prices_are_no_usable_quotes(cli, home):
    black_chain().with_columns(bid=0, ask=0, last=5.0).write_csv("zero.csv")
    outcome = cli("data", "import", "zero.csv")
    assert (outcome.code, "No usable quotes" in outcome.err) == (1, True)
    assert not list(home.glob("datasets/*"))


def test_repeats_conflicts_and_snapshots():
    chain = black_chain()
    report = store(pl.concat([chain, chain[:1], chain[1:2].with_columns(pl.col("ask") + 1)]))
    assert (report.dropped["duplicate"], report.dropped["conflicting duplicate"]) == (1, 2)
    early, late = (
        chain.with_columns(pl.col("ask") + extra, time=pl.lit(time)) for extra, time in ((0.01, "10:00"), (0, "16:15"))
    )
    assert store(pl.concat([late[2:], early]), "stamped").dropped["other snapshot"] == len(chain)
    assert volcli.quotes().table["ask"].is_in(chain["ask"].implode()).all()


def test_time_runs_to_the_real_settlement():
    thursday = dt.date(2013, 3, 7)
    monthly, weekly = black_chain(days=(9,), date=thursday), black_chain(days=(8,), date=thursday)
    store(
        pl.concat(
            [
                monthly.with_columns(root=pl.lit("SPX")),
                weekly.with_columns(root=pl.lit("SPXW")),
                monthly.with_columns(root=pl.lit("SPXW")),
            ]
        ),
        exercise=None,
    )
    days = dict(volcli.quotes().table.select(pl.col("root").cast(pl.String), 365 * pl.col("tau")).unique().rows())
    assert days == {"SPX": pytest.approx(8 - 6.5 / 24), "SPXW": pytest.approx(8)}
    assert Dataset("test").venue.exercise == "european"


def test_filters_can_be_widened_to_the_last_day_and_two_years():
    chain = black_chain(days=(1, 730), strikes=[448, 450, 452]).with_columns(
        expiry=pl.when(pl.col("expiry").dt.year() == 2023).then(DAY).otherwise("expiry")
    )
    store(chain.drop("date"), min_days=0, max_days=800, date=f"{DAY} 10:00")
    assert sorted(set(365 * volcli.quotes().table["tau"])) == pytest.approx([0.25, 730.25])


def test_a_surface_counts_an_options_last_day_as_its_quotes_do():
    chain = black_chain(days=(1, 30), strikes=[448, 449, 450, 451, 452]).with_columns(
        expiry=pl.when(pl.col("expiry") == pl.min("expiry")).then(DAY).otherwise("expiry")
    )
    store(chain.drop("date"), symbol="SPY", date=f"{DAY} 15:45")
    fit = volcli.fit(DAY, "linear")
    listed = fit.day.expiries
    assert 365 * 24 * 60 * listed["tau"][0] == pytest.approx(30)
    assert fit.surface.years_to(listed["expiry"]) == pytest.approx(listed["tau"].to_numpy())


def test_one_underlying_is_taken_and_the_others_are_counted():
    both = pl.concat(black_chain().with_columns(symbol=pl.lit(symbol)) for symbol in ("AAA", "BBB"))
    report = store(both, symbol="bbb")
    assert (report.symbol, report.dropped["other symbol"]) == ("BBB", len(both) / 2)
    assert (store(both).symbols, volcli.dataset_info().underlyings["symbol"].to_list()) == (2, ["AAA", "BBB"])


def test_adding_repeating_and_replacing_days(home):
    store(chains_on("2023-10-03"))
    assert store(chains_on("2023-10-02", "2023-10-03", "2023-10-04")).new_days == 2
    before, fingerprint = volcli.quotes().table, Dataset("test").fingerprint()
    assert before["date"].is_sorted()
    assert store(chains_on("2023-10-03")).unchanged_days == 1
    with pytest.raises(DataError, match=r"other quotes for 2023-10-04.*replace=True"):
        store(chains_on("2023-10-04", "2023-10-05", spots=[455.0, 455.0]))
    assert_frame_equal(volcli.quotes().table, before)
    assert store(chains_on("2023-10-04", spots=[455.0]), replace=True).replaced_days == 1
    assert volcli.quotes().table.unique("date", maintain_order=True)["spot"].to_list() == [450, 450, 455]
    assert Dataset("test").fingerprint() != fingerprint


def test_days_that_would_mean_something_else_are_refused():
    store(black_chain())
    for options in ({"iv": "vendor"}, {"exercise": "american"}, {"max_days": 100}):
        with pytest.raises(DataError, match="this import has"):
            store(chains_on("2023-10-03"), **options)


def test_the_batch_size_changes_nothing(monkeypatch, tmp_path):
    """Here each file holds one right for every day, in no order of date."""
    chain = chains_on(*(f"2023-10-{day:02}" for day in (2, 3, 4, 5, 6, 9, 10)))
    store(chain, "whole")
    chain.filter(right="call").reverse().write_csv("calls.csv")
    chain.filter(right="put").write_parquet("puts.parquet")
    monkeypatch.setattr(batches, "BATCH_QUOTES", 100)
    monkeypatch.setattr(transaction, "_SMALL_PART", 0)
    volcli.import_chains(
        ["calls.csv", "puts.parquet"], volcli.ImportOptions(name="pieces", exercise="european", rate=0.05)
    )
    assert Dataset("pieces").days["part"].n_unique() > 3
    assert_frame_equal(volcli.quotes("pieces").table, volcli.quotes("whole").table)


@pytest.mark.parametrize("order", ["rising", "falling", "by strike"])
def test_a_large_parquet_file_is_cut_between_days(monkeypatch, order):
    chain = chains_on(*(f"2023-10-{day:02}" for day in (2, 3, 4, 5, 6, 9, 10)))
    store(chain, "whole")
    chain = {"rising": chain, "falling": chain.reverse(), "by strike": chain.sort("strike")}[order]
    pl.concat([chain[:5].with_columns(date=None), chain], how="vertical_relaxed").write_parquet("large.parquet")
    monkeypatch.setattr(table, "SMALL_ROWS", 100)
    monkeypatch.setattr(batches, "BATCH_QUOTES", len(chain) // 9)
    monkeypatch.setattr(transaction, "_SMALL_PART", 0)
    report = volcli.import_chains("large.parquet", volcli.ImportOptions(name="pieces", exercise="european", rate=0.05))
    assert (report.read, report.dropped["unreadable row"]) == (len(chain) + 5, 5)
    assert Dataset("pieces").days["part"].n_unique() > 3
    assert_frame_equal(volcli.quotes("pieces").table, volcli.quotes("whole").table)


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_large_files_that_are_read_ahead_are_counted_and_stored_once(monkeypatch, order):
    months = [chains_on(*(f"2023-{month:02}-{day}" for day in (14, 15, 16))) for month in (2, 3, 6, 8, 11)]
    store(pl.concat(months), "whole")
    for number, month in enumerate(months[::order]):
        pl.concat([month[:2].with_columns(strike=None), month], how="vertical_relaxed").write_parquet(
            f"{number}.parquet"
        )
    monkeypatch.setattr(table, "SMALL_ROWS", 100)
    monkeypatch.setattr(batches, "BATCH_QUOTES", len(months[0]) + 2)
    options = volcli.ImportOptions(name="ahead", exercise="european", rate=0.05)
    report = volcli.import_chains([f"{number}.parquet" for number in range(5)], options, threads=2)
    assert (report.read, report.dropped["unreadable row"]) == (sum(map(len, months)) + 10, 10)
    assert_frame_equal(volcli.quotes("ahead").table, volcli.quotes("whole").table)


@pytest.mark.parametrize("small_rows", [100, table.SMALL_ROWS], ids=["large", "small"])
@pytest.mark.parametrize("imports", ["SPY more QQQ", "more SPY", "QQQ, SPY more"])
def test_a_file_without_a_name_is_refused_where_it_could_hold_either_underlying(monkeypatch, small_rows, imports):
    for name, days in {"SPY": (2, 3), "more": (4, 5), "QQQ": (9, 10)}.items():
        chains_on(*(f"2023-10-{day:02}" for day in days)).write_parquet(f"{name}.parquet")
    monkeypatch.setattr(table, "SMALL_ROWS", small_rows)
    *earlier, last = ([f"{name}.parquet" for name in names.split()] for names in imports.split(","))
    options = volcli.ImportOptions(name="market", exercise="european", rate=0.05)
    for files in earlier:
        volcli.import_chains(files, options)
    with pytest.raises(DataError, match=r"more\.parquet does not say which underlying"):
        volcli.import_chains(last, options)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_file_that_starts_with_unreadable_rows_gets_the_closes_given(monkeypatch, threads):
    chain = chains_on("2023-10-02", "2023-10-03").drop("spot")
    chain.write_parquet("SPY.parquet")
    pl.concat([chain[:20].with_columns(strike=None), chain], how="vertical_relaxed").write_parquet("QQQ.parquet")
    closes = (f"{symbol},2023-10-0{day},450" for symbol in ("SPY", "QQQ") for day in (2, 3))
    Path("closes.csv").write_text("\n".join(["symbol,date,close", *closes, ""]))
    monkeypatch.setattr(table, "SMALL_ROWS", 100)
    monkeypatch.setattr(intake, "_SAMPLE", range(10))
    options = volcli.ImportOptions(spot="closes.csv", exercise="european", rate=0.05)
    report = volcli.import_chains(["SPY.parquet", "QQQ.parquet"], options, threads=threads)
    assert (report.dataset, report.snapshots, report.skipped) == ("market", 4, {})


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("spare_rows", [-1, 0, 1])
def test_a_folder_of_days_loses_no_row_where_files_cease_to_be_small(monkeypatch, tmp_path, ending, spare_rows):
    days = [chains_on(f"2023-10-0{day}") for day in (2, 3, 4, 5)]
    store(pl.concat(days), "whole")
    (folder := tmp_path / "days").mkdir()
    for number, day in enumerate(days):
        getattr(day, f"write_{ending}")(folder / f"{number}.{ending}")
    monkeypatch.setattr(table, "SMALL_ROWS", len(days[0]) + spare_rows)
    report = volcli.import_chains(folder, volcli.ImportOptions(name="days", exercise="european", rate=0.05))
    assert report.read == sum(map(len, days))
    assert_frame_equal(volcli.quotes("days").table, volcli.quotes("whole").table)


def test_the_demo_is_lifelike(demo):
    info, quotes = volcli.dataset_info(), volcli.quotes().table
    assert (info.simulated, info.first.year, info.last.year) == (True, 2010, 2023)
    assert {"market closed", "crossed", "zero bid", "wide spread"} <= set(info.dropped)
    assert quotes["rate"].min() < 0.002 < 0.05 < quotes["rate"].max()
    level = volcli.correlate().table["atm"]
    assert level.min() < 0.11 < 0.35 < level.max()


SWAPPED = pl.col("right").replace({"call": "put", "put": "call"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (SWAPPED, "rights look swapped"),
        (pl.col("bid", "ask") / 450, "not in coin"),
        (pl.col("bid", "ask") * 100, "not per contract"),
        (pl.col("spot") * 1.9, "quotes show one of 45"),
        (pl.col("spot") * 0.6, "quotes show one of 45"),
    ],
)
def test_a_chain_that_makes_no_sense_is_refused_with_its_cause(change, message):
    with pytest.raises(DataError, match=message):
        store(black_chain().with_columns(change), symbol="SPY")


def test_vix_forwards_may_be_far_from_the_spot():
    for index in ("VIX", "V2X"):
        assert store(black_chain(spot=30.0).with_columns(spot=45.0), index, symbol=index, exercise=None).kept


def test_one_senseless_day_in_a_history_is_counted():
    chain = chains_on(*np.busday_offset("2023-10-02", range(25)))
    bad = pl.col("date") == dt.date(2023, 10, 4)
    report = store(chain.with_columns(right=pl.when(bad).then(SWAPPED).otherwise("right")))
    assert (report.days, report.dropped["implausible day"], report.read) == (24, len(black_chain()), len(chain))
    assert "On 2023-10-04 calls rise" in report.assumptions[-1]


def test_dividends_on_one_day_add_up_and_cents_are_refused():
    store(black_chain(), dividends=dividend_file([(10, 0.5), (10, 1.5)]))
    assert Dataset("test").table("dividends")["amount"].to_list() == [2.0]
    with pytest.raises(DataError, match="not in cents"):
        store(black_chain(), "other", dividends=dividend_file([(10, 190.6)]))


def test_two_underlyings_never_merge():
    black_chain().write_csv("qqq_1.csv")
    chains_on("2023-10-03").write_csv("spy_2.csv")
    report = volcli.import_chains(["qqq_1.csv", "spy_2.csv"], volcli.ImportOptions(rate=0.05, exercise="european"))
    assert (report.dataset, report.symbols) == ("market", 2)
    assert volcli.quotes(symbol="SPY").table["date"].unique().to_list() == [dt.date(2023, 10, 3)]
    with pytest.raises(DataError, match="secid"):
        store(pl.concat(black_chain().with_columns(secid=number) for number in (1, 2)))
    store(black_chain())
    with pytest.raises(DataError, match="this import has SPY"):
        store(chains_on("2023-10-03"), symbol="SPY")
    with pytest.raises(DataError, match="`exercise` european, and this import has american"):
        store(chains_on("2023-10-03").with_columns(style=pl.lit("American")), exercise=None)
    with pytest.raises(DataError, match="look like another underlying"):
        store(chains_on("2023-10-03", spots=[112.0]))
    assert "-75% from 2023-10-02" in str(store(chains_on("2023-10-03", spots=[112.0]), replace=True).assumptions)


def test_a_stored_day_keeps_its_assumptions():
    first = store(black_chain()).assumptions
    (again,) = store(black_chain(), rate=None).assumptions
    assert again.startswith("Nothing changed")
    assert volcli.dataset_info().assumptions == first
    store(chains_on("2023-10-03"), rate=None)
    assert set(first) < set(volcli.dataset_info().assumptions)


def test_an_export_imports_to_the_same_vols(cli):
    chain = pl.concat([black_chain(), chains_on("2023-10-03")])
    store(chain.with_columns(spot=455.0, time=pl.lit("11:00")))
    assert "quotes to out.csv" in cli("data", "export", "-o", "out.csv").out
    report = volcli.import_chains(Path("out.csv"), volcli.ImportOptions(name="again", exercise="european"))
    assert "Forwards: 4 from the file." in report.assumptions
    assert_frame_equal(volcli.quotes("again").table, volcli.quotes("test").table)


def test_an_american_export_keeps_its_vols_and_its_label(cli, demo):
    cli("data", "export", "--from", "2023-06-01", "--to", "2023-06-09", "-o", "out.parquet")
    report = volcli.import_chains(Path("out.parquet"), volcli.ImportOptions(name="again"))
    assert report.simulated
    assert "own vols are kept" in str(report.assumptions)
    assert volcli.quotes("again").table["iv"].equals(pl.read_parquet("out.parquet")["iv"])


def test_the_advice_fits_the_cause():
    with pytest.raises(DataError, match="not swapped"):
        store(black_chain().with_columns(bid="ask", ask="bid"))


def test_of_several_tickers_only_the_data_sets_own_dividends_are_taken():
    Path("paid.csv").write_text("Date,Dividend,ticker\n2023-10-12,0.5,spy\n2023-10-12,1.5,IBM\n2023-11-10,1.6,IBM\n")
    store(black_chain(), symbol="SPY", dividends="paid.csv")
    assert Dataset("test").table("dividends")["amount"].to_list() == [0.5]
    for symbol, message in ((None, "`symbol`"), ("QQQ", "chain is of QQQ")):
        with pytest.raises(DataError, match=message):
            store(black_chain(), "other", symbol=symbol, dividends="paid.csv")


@pytest.mark.parametrize("ex_day", [10, 40])
def test_dividends_that_the_forwards_contradict_are_reported(ex_day):
    assert "cents" in str(store(black_chain((7, 30, 60)), dividends=dividend_file([(ex_day, 4.0)])).assumptions)
    assert "cents" not in str(store(black_chain(), "other", dividends=dividend_file([(ex_day, 0.04)])).assumptions)


def test_a_given_spot_that_is_contradicted_is_reported():
    assert "the spot was 450.00, not 430.00" in str(store(black_chain(), spot=430).assumptions)
    assert "the spot was" not in str(store(black_chain(), "close", spot=450.5).assumptions)
