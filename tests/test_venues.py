"""Every market's own hours, units and early exercise, against prices from QuantLib."""

import datetime as dt
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import QuantLib as ql

import volcli
from chains import ROOT, black_chain, store
from volcli import DataError, FilterOptions, ImportOptions

EVERY_QUOTE = FilterOptions(min_days=0, max_days=9000, max_iv=20)


def black(forward, strike, days, vol, right, rate):
    kind = ql.Option.Call if right == "call" else ql.Option.Put
    return ql.blackFormula(kind, strike, forward, vol * (days / 365) ** 0.5, np.exp(-rate * days / 365))


def american_on_future(forward, strike, days, vol, right, rate):
    today, count = ql.Date(4, 3, 2024), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    curve = ql.YieldTermStructureHandle(ql.FlatForward(today, rate, count))
    vols = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol, count))
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if right == "call" else ql.Option.Put, strike)
    option = ql.VanillaOption(payoff, ql.AmericanExercise(today, today + days))
    process = ql.BlackProcess(ql.QuoteHandle(ql.SimpleQuote(forward)), curve, vols)
    option.setPricingEngine(ql.QdFpAmericanEngine(process))
    return option.NPV()


def chain(date, expiries, spot, vol=0.2, rate=0.05, pricer=black, futures=None, **columns):
    """`expiries` gives the true days left for each expiry as written, and `futures` the future of each."""
    rows = []
    for number, (expiry, days) in enumerate(expiries.items()):
        forward = futures[number] if futures else spot * np.exp(rate * days / 365)
        for deviations in np.linspace(-2, 2, 11):
            strike = round(forward * np.exp(deviations * vol * (days / 365) ** 0.5), 2)
            for right in ("call", "put"):
                price = pricer(forward, strike, days, vol, right, rate)
                quote = price * 0.999, price * 1.001
                rows.append((date, expiry, strike, right, *quote, forward if futures else spot))
    table = pl.DataFrame(rows, ["date", "expiry", "strike", "right", "bid", "ask", "spot"], orient="row")
    return table.with_columns(pl.lit(value).alias(name) for name, value in columns.items())


def imported(table, rate=0.05, **options):
    report = volcli.import_chains(table, ImportOptions(**{"name": "test", "rate": rate} | options))
    return report, volcli.quotes(report.dataset, filters=EVERY_QUOTE).table


def assert_flat(quotes, vol, expiries, points=0.03):
    assert sorted(set(365 * quotes["tau"])) == pytest.approx(sorted(expiries.values()), abs=1e-6)
    assert 100 * (quotes["iv"] - vol).abs().max() < points


OIL = {"2024-04-17": 44, "2024-08-15": 164, "2025-02-14": 347}


@pytest.mark.parametrize(
    ("symbol", "venue", "size"), [("CL", "cme", 1000), ("CLM24", "cme", 1000), ("KC", "futures", None)]
)
@pytest.mark.parametrize("rights", [["call", "put"], ["call"]])
def test_american_options_on_futures_have_a_forward_each(symbol, venue, size, rights):
    table = chain("2024-03-04", OIL, 78, 0.35, 0.08, american_on_future, [78.0, 72.0, 66.0], symbol=symbol)
    report, quotes = imported(table.filter(pl.col("right").is_in(rights)), rate=0.08)
    assert (report.venue, set(quotes["multiplier"])) == (venue, {size})
    assert_flat(quotes, 0.35, OIL)
    assert quotes["forward"].unique(maintain_order=True).to_list() == pytest.approx([78, 72, 66], abs=0.005)
    assert volcli.screen("latest").picks.is_empty()
    priced = volcli.price("latest", strike=90, expiry="2025-02-14", right="put")
    assert priced.price == pytest.approx(american_on_future(66, 90, 347, 0.35, "put", 0.08), abs=0.02)


def test_options_on_futures_need_no_spot():
    table = chain("2024-03-04", OIL, 78, 0.35, pricer=american_on_future, futures=[78.0, 72.0, 66.0])
    _, quotes = imported(table.drop("spot"), symbol="CL")
    assert_flat(quotes, 0.35, OIL)
    assert quotes["spot"][0] == pytest.approx(78, abs=0.005)


def test_a_symbol_of_two_venues_is_told_by_its_quotes_or_asked_about():
    friday = {"2024-04-19": 46}
    stock = chain("2024-03-04", friday, 88, symbol="CL")
    with pytest.raises(DataError, match=r"venue='us'.*venue='cme'"):
        imported(stock)
    assert imported(stock, venue="us")[0].venue == "us"
    # The data set now knows which it is.
    assert imported(chain("2024-03-05", {"2024-04-19": 45}, 88, symbol="CL"))[0].new_days == 1
    assert imported(chain("2024-03-04", friday | {"2024-11-15": 256}, 88, symbol="CL"), name="long")[0].venue == "us"
    assert imported(chain("2024-03-04", {"2024-12-16": 287}, 60, symbol="CL"), name="monday")[0].venue == "cme"


@pytest.mark.parametrize(
    ("stamp", "columns", "expiries", "venue", "day"),
    [
        ("2025-09-09T15:30:00+05:30", {"symbol": "NIFTY"}, {"2025-09-16": 7}, "nse", "2025-09-09"),
        ("2025-09-09T10:00:00Z", {"symbol": "BANKNIFTY"}, {"2025-09-30": 21}, "nse", "2025-09-09"),
        ("2025-09-09T15:45:00+09:00", {"symbol": "N225"}, {"2025-10-10": 31 - 6.75 / 24}, "jpx", "2025-09-09"),
        ("2023-10-20", {"symbol": "OESX"}, {"2023-11-17": 28 - 5.5 / 24}, "eurex", "2023-10-20"),
        (
            "2024-05-16T23:00:00Z",
            {},
            {"2024-05-17T08:00:00Z": 0.375, "2024-05-24T08:00:00Z": 7.375},
            "deribit",
            "2024-05-16",
        ),
        ("2024-05-18 14:00", {"symbol": "ETH"}, {"2024-05-20": 1.75}, "deribit", "2024-05-18"),
        ("2023-11-24 11:00", {"symbol": "SPXW"}, {"2023-11-24": 2 / 24, "2023-12-01": 7 + 5 / 24}, "us", "2023-11-24"),
        ("2023-11-22", {"symbol": "XSP"}, {"2023-11-24": 2 - 3 / 24}, "us", "2023-11-22"),
        ("2024-03-05T05:00:00+08:00", {"symbol": "XSP"}, {"2024-03-22": 18}, "us", "2024-03-04"),
        (
            "2023-12-03 21:00",
            {"symbol": "SPXW"},
            {"2023-12-11": 8 - 5 / 24, "2023-12-22": 19 - 5 / 24},
            "us",
            "2023-12-04",
        ),
        ("2023-12-03 21:00", {"symbol": "SPXW"}, {"2023-12-11": 10, "2023-12-22": 21}, "us", "2023-12-01"),
        (
            "2026-11-23 09:00",
            {"symbol": "XSP"},
            {"2026-11-30": 7 + 7 / 24, "2026-12-11": 18 + 7 / 24},
            "us",
            "2026-11-23",
        ),
        ("2026-11-23 09:00", {"symbol": "XSP"}, {"2026-11-30": 10, "2026-12-11": 21}, "us", "2026-11-20"),
        ("2023-12-04 21:00", {"symbol": "SPXW"}, {"2023-12-11": 7, "2023-12-22": 18}, "us", "2023-12-04"),
    ],
)
def test_time_runs_on_the_venues_own_clock(stamp, columns, expiries, venue, day):
    report, quotes = imported(chain(stamp, expiries, 5000, **columns))
    assert (report.venue, str(report.first)) == (venue, day)
    assert_flat(quotes, 0.2, expiries)


def test_a_stamp_that_the_quotes_do_not_explain_is_asked_about():
    expiries = {"2026-11-30": 7 + 7 / 24}
    table = chain("2026-11-23 09:00", expiries, 700, rate=0, symbol="XSP")
    with pytest.raises(DataError, match=r"date='2026-11-23 09:00'.*date='2026-11-20'"):
        imported(table, rate=0)
    assert_flat(imported(table, rate=0, date="2026-11-23 09:00")[1], 0.2, expiries)
    assert str(imported(table, rate=0, date="2026-11-20", name="close")[0].first) == "2026-11-20"


def test_real_quotes_that_have_left_their_index_behind_are_live(real):
    assert volcli.import_chains(real / "layouts/cboe_quotetable/quotedata.dat").first == dt.date(2019, 5, 13)


def test_a_foreign_stamp_on_an_unknown_symbol_is_asked_about():
    with pytest.raises(DataError, match="`venue`: jpx, krx, us"):
        imported(chain("2025-09-09T15:30:00+09:00", {"2025-10-10": 31}, 3000, symbol="7203"))


def test_datashop_is_a_quarter_hour_before_any_close_and_old_roots_are_one_expiry():
    def datashop(table):
        return table.rename({"bid": "bid_1545", "ask": "ask_1545", "spot": "underlying_bid_1545"})

    half_day = {"2023-12-01": 7 + 3.25 / 24}
    assert_flat(imported(datashop(chain("2023-11-24", half_day, 4550, symbol="^SPX", root="SPXW")))[1], 0.2, half_day)
    saturday = {"2008-05-17": 7 - 6.25 / 24}
    root = pl.when(pl.col("strike") < 1400).then(pl.lit("SXY")).otherwise(pl.lit("SXZ"))
    _, quotes = imported(
        datashop(chain("2008-05-09", saturday, 1400, symbol="^SPX")).with_columns(root=root), name="old"
    )
    assert_flat(quotes, 0.2, saturday)
    assert set(quotes["root"]) == {"SPX"}


@pytest.mark.parametrize("rate", [None, 0.05])
@pytest.mark.parametrize("columns", [{}, {"symbol": "BTC"}])
def test_prices_in_coin_are_converted_at_the_forward_whatever_the_spot_and_rate(rate, columns):
    expiries = {"2024-04-19": 46, "2024-12-27": 298}
    table = chain("2024-03-04", expiries, 0, 0.6, 0, futures=[61_000.0, 66_000.0], **columns)
    report, quotes = imported(table.with_columns(pl.col("bid", "ask") / pl.col("spot"), spot=60_000.0), rate=rate)
    assert report.venue == "deribit"
    assert_flat(quotes, 0.6, expiries)


@pytest.mark.parametrize("price", [0.2, 1.2, 2.5, 150.0])
@pytest.mark.parametrize("in_coin", [False, True])
def test_parity_tells_a_cheap_coins_prices_in_cash_from_prices_in_coin(price, in_coin):
    expiries = {"2024-04-19": 46, "2024-12-27": 298}
    table = chain("2024-03-04", expiries, 0, 0.7, 0, futures=[price, price], symbol="XRP")
    table = table.with_columns(pl.col("bid", "ask") / (price if in_coin else 1))
    assert_flat(imported(table, rate=0, venue="deribit")[1], 0.7, expiries)


def test_without_pairs_a_symbol_that_names_its_cash_is_priced_in_it():
    expiries = {"2024-04-19": 46}
    table = chain("2024-03-04", expiries, 0, 0.7, 0, futures=[2.5], symbol="XRP_USDC")
    outside = table.filter((pl.col("strike") > 2.5) == (pl.col("right") == "call"))
    assert_flat(imported(outside, rate=0, venue="deribit")[1], 0.7, expiries)


def test_grain_in_dollars_is_refused_unless_the_file_gives_its_multiplier():
    table = chain("2024-03-04", {"2024-04-26": 53}, 0, rate=0, futures=[4.5], symbol="ZC")
    with pytest.raises(DataError, match="look like dollars"):
        imported(table, rate=0, venue="cme")
    assert set(imported(table.with_columns(multiplier=5000), rate=0, venue="cme")[1]["multiplier"]) == {5000}


def test_prices_in_fractions_are_refused_by_name():
    table = chain("2024-03-04", {"2024-04-26": 53}, 0, futures=[110.5], symbol="ZN")
    with pytest.raises(DataError, match=r"3'44.*fractions"):
        imported(table.with_columns(bid=pl.lit("3'44")), venue="cme")


def test_an_edited_venue_file_changes_a_fee_and_is_refused_where_the_stored_quotes_rest_on_it():
    terms = 'zone = "UTC"\ncalendar = "weekdays"\nopens = 08:00:00\ncloses = 16:00:00\ncurrency = "AUD"\ntick = 0.1\n'
    table, path = chain("2024-03-04", {"2024-04-19": 46}, 100.0, symbol="XJO"), Path("own.toml")
    for more in ("multiplier = 10", "multiplier = 10\nfee = 2"):
        path.write_text(f'{terms}exercise = "european"\n{more}')
        imported(table, venue=path)
    assert volcli.dataset_info("test").venue.fee == 2
    for more, term in (('"european"\nmultiplier = 25', "multiplier"), ('"american"\nmultiplier = 10', "exercise")):
        path.write_text(f"{terms}exercise = {more}")
        with pytest.raises(DataError, match=f"the `?{term}"):
            imported(table, venue=path, replace=True)


def test_an_expiry_that_is_added_to_a_day_is_counted_once():
    table = chain("2024-03-04", {"2024-04-19": 46, "2024-12-20": 291}, 100.0, symbol="SPX")
    reports = [imported(part)[0] for part in table.partition_by("expiry")]
    info, whole = volcli.dataset_info("test"), imported(table, name="whole")[0]
    assert (info.read, info.kept) == (whole.read, whole.kept)
    assert (reports[1].new_days, reports[1].replaced_days, reports[1].extended_days) == (0, 0, 1)


def test_money_is_in_the_files_lot_and_the_venues_currency():
    table = chain("2025-02-03", {"2025-03-06": 31}, 23_400, 0.14, symbol="NIFTY", multiplier=75)
    is_planted = (pl.col("strike") == table["strike"][8]) & (pl.col("right") == "put")
    planted = table.with_columns(pl.col("bid", "ask") + 20 * is_planted)
    screen = volcli.screen_file(planted, ImportOptions(rate=0.05))
    [pick] = screen.picks.iter_rows(named=True)
    assert pick["edge_money"] == pytest.approx(75 * (20 - 0.001 * table["bid"][9]), rel=0.01)
    assert screen.currency == "INR"


def test_settlements_without_a_trade_set_no_curve():
    terms = "2025-02-03", {"2025-03-06": 31}, 23_400
    traded, untraded = chain(*terms, 0.18, volume=500), chain(*terms, 0.12, volume=0)
    table = pl.concat([traded, untraded.with_columns(pl.col("strike") + 0.5)])
    table = table.with_columns(settle=(pl.col("bid") + pl.col("ask")) / 2, symbol=pl.lit("NIFTY")).drop("bid", "ask")
    report, quotes = imported(table)
    assert report.dropped["untraded"] == len(untraded)
    assert_flat(quotes, 0.18, terms[1])


def test_the_manuals_venue_serves_by_path_and_from_the_store(home):
    [text] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.S)
    assert len(text.splitlines()) < 25
    Path("asx.toml").write_text(text)
    expiries = {"2025-03-20": 45 - 6 / 24, "2025-04-17": 73 - 6 / 24}
    table = chain("2025-02-03T05:00:00Z", expiries, 8400, symbol="^AXJO")
    report, quotes = imported(table, venue="asx.toml")
    assert (report.symbol, report.venue, volcli.dataset_info().venue.currency) == ("XJO", "asx", "AUD")
    assert_flat(quotes, 0.2, expiries)
    (home / "venues").mkdir()
    Path("asx.toml").rename(home / "venues/asx.toml")
    assert imported(table, name="again")[1].equals(quotes)
    (home / "venues/asx.toml").unlink()
    assert volcli.fit("latest").rmse < 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("multiplier", "multipler"), "key 'multipler'"),
        (("Europe/Berlin", "Berlin"), "zone cannot be 'Berlin'"),
        (("XETR", "Frankfurt"), "calendar cannot be"),
        (('currency = "EUR"', ""), "does not give currency"),
        (("17:30:00", '"late"'), "closes cannot be"),
        (('"friday"', '"monday"'), "on cannot be"),
        (("tick = 0.01", "tick = -1"), "positive number"),
        (("[products.DAX]", "[products.DAX"), "cannot be read"),
        (("[products.DAX]", '[products.DAX]\neuropean_roots = ["DAXE"]'), "only options on futures"),
    ],
)
def test_a_faulty_venue_file_is_refused_with_its_cause(change, message):
    Path("own.toml").write_text((ROOT / "python/volcli/market/venues/eurex.toml").read_text().replace(*change))
    with pytest.raises(DataError, match=message):
        imported(chain("2023-10-20", {"2023-11-17": 28}, 4000), venue="own.toml")


def test_real_files_of_other_markets_import_and_fit(real):
    folder = real / "other_markets"
    stoxx = {"date": "2023-10-20", "spot": 4024.7, "rate": "4%", "name": "stoxx"}
    imports = [
        (folder / "deribit_api_2020.csv", {"name": "api"}),
        (folder / "nse_bhavcopy", {"symbol": "NIFTY", "rate": "6.5%"}),
        (
            folder / "cme_wti/2026-03-20.csv",
            {"date": "2026-02-11", "expiry": "2026-03-17", "symbol": "CL", "rate": "4%"},
        ),
        (sorted(folder.glob("eurex_stoxx/*Front*")), stoxx | {"expiry": "2023-11-17"}),
        (sorted(folder.glob("eurex_stoxx/*01*")), stoxx | {"expiry": "2023-12-15"}),
        (folder / "deribit_btc_2026.parquet", {}),
    ]
    for source, options in imports:
        volcli.import_chains(source, ImportOptions(**options))
        fit = volcli.fit("latest")
        assert (fit.mae < 1, fit.arbitrage.butterfly, fit.arbitrage.calendar) == (True, 0, 0), source
    assert len(volcli.fit("latest", data="stoxx").expiries) == 2
    marks = pl.read_parquet(folder / "deribit_btc_2026.parquet").select(
        pl.col("expiry").str.to_date(),
        pl.col("strike").cast(pl.Float64),
        "mark_iv",
        date=pl.col("snapshot_utc").str.head(10).str.to_date(),
        right="type",
    )
    quotes = volcli.quotes("btc", filters=EVERY_QUOTE).table.cast({"right": pl.String})
    both = quotes.join(marks, on=["date", "expiry", "strike", "right"])
    assert (100 * both["iv"] - both["mark_iv"]).abs().median() < 0.1


@pytest.mark.parametrize("symbol", ["EW", "WTI", "LO"])
def test_a_stock_whose_ticker_is_a_futures_root_is_not_taken_for_futures(symbol):
    chain = black_chain(days=(18, 46, 165)).with_columns(symbol=pl.lit(symbol))
    report = store(chain)
    assert (report.venue, report.symbol) == ("us", symbol)


@pytest.mark.parametrize(
    "columns", [{"symbol": "0700.HK"}, {"symbol": "SOL_USDC"}, {"symbol": "SAP", "currency": "EUR"}]
)
def test_an_unknown_symbol_with_a_sign_of_another_market_is_asked_about(columns):
    with pytest.raises(DataError, match="nothing says where they trade"):
        store(black_chain().with_columns(pl.lit(value).alias(name) for name, value in columns.items()))


def test_weekly_options_on_index_futures_are_european_beside_american_quarterlies():
    date, rows = dt.date(2024, 1, 2), []
    for root, expiry, hours, style in (
        ("EW3", dt.date(2024, 10, 18), 0, False),
        ("ES", dt.date(2024, 12, 20), -6.5, True),
    ):
        strike, is_call = np.repeat(np.arange(4000.0, 6001, 100), 2), np.tile([True, False], 21)
        tau = ((expiry - date).days + hours / 24) / 365
        contracts = volcli.Contracts(strike, tau, is_call, 5000, rate=0.06, dividend_yield=0.06, american=style)
        mid, right = volcli.option_price(contracts, 0.2), np.where(is_call, "call", "put")
        quotes = pl.DataFrame({"strike": strike, "right": right, "bid": mid - 0.1, "ask": mid + 0.1})
        rows.append(quotes.with_columns(date=date, expiry=expiry, symbol=pl.lit("ES"), root=pl.lit(root)))
    volcli.import_chains(pl.concat(rows), ImportOptions(venue="cme", rate=0.06))
    assert volcli.quotes().table["iv"].to_numpy() == pytest.approx(0.2, abs=2e-4)
    for quotes, exercise in zip(rows, ("european", "american"), strict=True):
        quote = quotes.filter(strike=5500, right="put").row(0, named=True)
        found = volcli.price(date, strike=5500, expiry=quote["expiry"], right="put")
        assert (found.price, found.exercise) == (pytest.approx(quote["bid"] + 0.1, abs=0.3), exercise)


@pytest.mark.parametrize("is_numbered", [True, False])
def test_a_venue_says_whether_a_digit_marks_adjusted_contracts(is_numbered):
    terms = (ROOT / "python/volcli/market/venues/us.toml").read_text()
    Path("own.toml").write_text(terms.replace("roots = true", f"roots = {str(is_numbered).lower()}"))
    quotes = pl.concat(black_chain().with_columns(symbol=pl.lit(root)) for root in ("ABC", "ABC1"))
    report = store(quotes, venue="own.toml")
    assert ("adjusted contract" in report.dropped, report.symbols) == (is_numbered, 2 - is_numbered)


def test_a_users_own_venue_gets_its_symbols_though_they_are_written_as_the_occs(home):
    (home / "venues").mkdir(parents=True)
    (home / "venues/asx.toml").write_text(
        re.findall(r"```toml\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.S)[0]
    )
    table = (ROOT / "data/examples/simulated_cboe_table.csv").read_text()
    for symbol, venue in (("XJO", "asx"), ("SIM", "us")):
        Path("chain.csv").write_text(table.replace("SIM", symbol))
        assert volcli.import_chains("chain.csv", ImportOptions(rate=0.04, date="2023-03-14")).venue == venue
    assert volcli.fit("latest", data="xjo", symbol="xjo Index").symbol == "XJO"
