"""Exchanges' and brokers' own spellings, and the terms that each market's chain is given."""

import datetime as dt
import json
import re

import polars as pl
import pytest

import volcli
from chains import black_chain
from reading import CHAIN, CLOSE, DAY, as_quotes, only, quotes_of, read
from test_venues import assert_flat, chain, imported
from volcli import DataError

ROWS = CHAIN.to_dicts()


def terms():
    venue = volcli.dataset_info().venue
    return venue.name, venue.currency, venue.multiplier, venue.exercise


def spelt(form, row):
    return form.format(e=row["expiry"], k=row["strike"], r=row["right"][0].upper(), word=row["right"].upper())


@pytest.mark.parametrize(
    ("columns", "hours", "expected"),
    [
        ({"symbol": "KOSPI 200"}, -25 / 60, ("krx", "KRW", 250_000, "european")),
        ({"symbol": "TXO"}, -0.25, ("taifex", "TWD", 50, "european")),
        ({"symbol": "510050.SH"}, 0, ("china", "CNY", 10_000, "european")),
        ({"symbol": "XJO"}, -6, ("asx", "AUD", 10, "european")),
        ({"symbol": "AEX"}, -1.5, ("euronext", "EUR", 100, "european")),
        ({"symbol": "SENSEX", "Src": "BSE"}, 0, ("bse", "INR", None, "european")),
        ({"symbol": "PETR4", "currency": "BRL"}, 0, ("b3", "BRL", 1, "european")),
    ],
)
def test_a_foreign_chain_has_its_own_markets_terms(columns, hours, expected):
    expiries = {"2024-04-24": 51 + hours / 24}
    assert_flat(imported(chain("2024-03-04", expiries, 400, **columns))[1], 0.2, expiries)
    assert terms() == expected


@pytest.mark.parametrize(
    ("columns", "venue", "expected"),
    [
        ({"currency": "CHF"}, "eurex", ("eurex", "CHF", 100, "american")),
        ({"currency": "GBp"}, None, ("ice", "GBX", None, "american")),
        ({"currency": "GBP"}, "ice", ("ice", "GBX", None, "american")),
        ({"currency": "CAD", "contract": "XYZ   240419C00400000"}, None, ("montreal", "CAD", 100, "american")),
        ({}, "hkfe", ("hkex", "HKD", None, "american")),
    ],
)
def test_a_stocks_money_is_in_the_currency_of_its_prices(columns, venue, expected):
    imported(chain("2024-03-04", {"2024-04-19": 46}, 400, symbol="XYZ", **columns), venue=venue)
    assert terms() == expected


def test_a_symbol_that_is_no_us_ticker_does_not_pass_for_one_in_silence():
    table = chain("2024-03-04", {"2024-04-19": 46}, 400)
    report, _ = imported(table.with_columns(symbol=pl.lit("OMXS30")))
    assert any("OMXS30 is no US ticker" in note for note in report.assumptions)
    with pytest.raises(DataError, match="SAP GY, which is not of the US market"):
        imported(table.with_columns(symbol=pl.lit("SAP GY Equity")), name="sap")


@pytest.mark.parametrize(
    ("form", "exchange"),
    [
        ("BTC_{e:%m%d%y}{r}{k:g}", "OPRA"),
        ("BTC {e:%m/%d/%Y} {k:.2f} {r}", "OPRA"),
        ("BTC {e:%b%d}'{e:%y} {k:g} {word}", None),
        ("BTC-{e:%d%b%y}-{k:g}-{r}-USDT", "BYBIT"),
        ("BTC-{e:%y%m%d}-{k:g}-{r}", "BINANCE"),
        ("BTC-USD-{e:%y%m%d}-{k:g}-{r}", "OKX"),
    ],
)
def test_contract_symbols_of_brokers_and_coin_exchanges(form, exchange):
    table = CHAIN.select("date", "bid", "ask", symbol=pl.Series([spelt(form, row) for row in ROWS]))
    file, quotes = read(table)
    assert (file.exchange, *only(quotes, "root")) == (exchange, "BTC")
    assert quotes_of(table).equals(as_quotes())


def bybit():
    form = "BTC-{e:%d%b%y}-{k:g}-{r}"
    rows = [{"symbol": spelt(form, row), "bid1Price": row["bid"], "ask1Price": row["ask"]} for row in ROWS]
    return {"result": {"list": [row | {"markPrice": 1} for row in rows]}, "time": 1000 * CLOSE}


def alpaca():
    quotes = ({"latestQuote": {"bp": row["bid"], "ap": row["ask"], "t": "2023-08-31T19:59:59Z"}} for row in ROWS)
    return {"snapshots": dict(zip((spelt("X{e:%y%m%d}{r}0{k:g}000", row) for row in ROWS), quotes, strict=True))}


def nasdaq():
    rows = []
    for (expiry,), own in CHAIN.pivot("right", index=["expiry", "strike"], values=["bid", "ask"]).group_by("expiry"):
        sides = {f"{right[0]}_{side}": f"{side}_{right}" for side in ("bid", "ask") for right in ("call", "put")}
        quotes = own.select("strike", expirygroup=pl.lit(""), expiryDate=pl.lit(f"{expiry:%b %d}"), **sides).to_dicts()
        rows += [dict.fromkeys(quotes[0]) | {"expirygroup": f"{expiry:%B %d, %Y}"}, *quotes]
    return {"data": {"table": {"rows": rows}}}


@pytest.mark.parametrize("reply", [bybit, alpaca, nasdaq])
def test_replies(reply, tmp_path):
    (path := tmp_path / "reply.json").write_text(json.dumps(reply()))
    assert quotes_of(path, date=DAY if reply is nasdaq else None).equals(as_quotes())


def test_cme_settlements_flag_calls_with_one():
    is_call = (pl.col("right") == "call").cast(pl.Int8)
    table = CHAIN.select(BizDt="date", StrkPx="strike", MatDt="expiry", PutCall=is_call, SettlePrice="bid")
    _, quotes = read(table.with_columns(BidPrice=1.0))
    assert quotes.select("strike", "is_call", "mid").rows() == as_quotes().select("strike", "is_call", "bid").rows()


def test_taifex_report_without_its_night_session():
    right = pl.col("right").replace({"call": "買權", "put": "賣權"})
    names = {
        "交易日期": "date",
        "契約到期日": "expiry",
        "履約價": "strike",
        "最後最佳買價": "bid",
        "最後最佳賣價": "ask",
    }
    day = CHAIN.select(**names, 買賣權=right, 交易時段=pl.lit("一般"))
    night = day.with_columns(pl.col("最後最佳買價") + 1, 交易時段=pl.lit("盤後"))
    assert quotes_of(pl.concat([night, day])).equals(as_quotes())


def test_binance_summary_is_of_the_end_of_its_hour():
    symbol = pl.Series([spelt("BTC-{e:%y%m%d}-{k:g}-{r}", row) for row in ROWS])
    table = CHAIN.select("date", "bid", "ask", symbol=symbol, strike=symbol.str.slice(4, 11), hour=5, best_buy_iv=0.2)
    assert only(read(table)[1], "hour") == pytest.approx((6,), abs=0.001)
    assert quotes_of(table).equals(as_quotes())


def test_contracts_own_codes_are_not_underlyings():
    assert not read(CHAIN.with_columns(symbol=pl.format("PETRF{}", pl.int_range(pl.len()))))[0].has_names


def test_a_contract_month_needs_its_day():
    table = CHAIN.filter(expiry=dt.date(2023, 9, 15))
    by_month = table.with_columns(expiry=pl.lit("202309"))
    with pytest.raises(DataError, match="holds months, such as 202309"):
        read(by_month)
    assert quotes_of(by_month, expiry=dt.date(2023, 9, 15)).equals(as_quotes(table))


def test_an_evening_snapshot_is_headed_with_its_own_date(cli):
    imported(chain("2024-03-03", {"2024-04-19": 47}, 400, symbol="ES"), venue="cme", date="2024-03-03 18:30")
    assert volcli.fit("latest").date == dt.date(2024, 3, 4)
    assert "ES on 2024-03-03 18:30" in cli("fit", "latest").out


def test_a_screen_lists_no_gap_of_zero_and_keeps_each_row_on_one_line(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    table = black_chain((30,), dt.date(2024, 3, 5), spot=12000.0, vol=lambda *_: 0.2, strikes=range(11000, 13001, 50))
    table = table.with_columns(symbol=pl.lit("MIDCPNIFTY"), lotsize=1200)
    table.write_csv("clean.csv")
    assert "Nothing is cheap or rich" in cli("screen", "clean.csv", "--rate", "5%").out
    table.with_columns(pl.col("bid", "ask") + 20 * (pl.col("strike") == 12200)).write_csv("off.csv")
    assert re.search(r"sell +MIDCPNIFTY \S+ 12200C .* \+24,\d+", cli("screen", "off.csv", "--rate", "5%").out)
