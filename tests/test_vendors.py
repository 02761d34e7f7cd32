"""Vendors' layouts in their documented forms, and what titles and names say."""

import datetime as dt
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from reading import CHAIN, CLOSE, DAY, QUOTE, as_quotes, only, quotes_of, read
from volcli import DataError, ImportOptions
from volcli.ingest.files import table

LETTER = pl.col("right").str.head(1).str.to_uppercase()
OCC = pl.format(
    "SPXW{}{}{}",
    pl.col("expiry").dt.strftime("%y%m%d"),
    LETTER,
    (1000 * pl.col("strike")).cast(int).cast(str).str.zfill(8),
)
ROWS = CHAIN.with_columns(occ=OCC, letter=LETTER, expiry=pl.col("expiry").cast(str)).to_dicts()
NEAR = CHAIN.filter(expiry=dt.date(2023, 9, 15))
WIDE = CHAIN.with_columns(occ=OCC).pivot("right", index=["expiry", "strike"], values=["bid", "ask", "occ"])


def saved(document, name="reply.json"):
    Path(name).write_text(document if isinstance(document, str) else json.dumps(document))
    return name


def schwab():
    reply = {"symbol": "$SPX", "underlyingPrice": 4500, "volatility": 29.0, "callExpDateMap": {}, "putExpDateMap": {}}
    for row in ROWS:
        quote = {
            "putCall": row["right"].upper(), "symbol": row["occ"], "exchangeName": "OPR", "bid": row["bid"],
            "ask": row["ask"], "mark": 0, "quoteTimeInLong": 1000 * (CLOSE - 6 * 3600), "tradeTimeInLong": 0,
            "optionDeliverablesList": [{"symbol": "$SPX", "assetType": "INDEX", "deliverableUnits": 100}] * 2,
            "strikePrice": row["strike"], "expirationDate": f"{row['expiry']}T20:00:00.000+00:00", "multiplier": 100,
            "settlementType": "A", "optionRoot": "SPXW", "exerciseType": "E", "nonStandard": False,
        }  # fmt: skip
        reply[f"{row['right']}ExpDateMap"].setdefault(row["expiry"], {})[str(row["strike"])] = [quote]
    return reply


def polygon():
    results = [
        {
            "day": {"volume": 1, "last_updated": 10**9 * (CLOSE - 86400)},
            "details": {
                "contract_type": row["right"], "expiration_date": row["expiry"], "strike_price": row["strike"],
                "shares_per_contract": 100, "ticker": f"O:{row['occ']}",
            },
            "last_quote": {"bid": row["bid"], "ask": row["ask"], "last_updated": 10**9 * (CLOSE - 60 * at)},
            "underlying_asset": {"value": 4500, "ticker": "I:SPX"},
        }
        for at, row in enumerate(ROWS)
    ]  # fmt: skip
    return {"results": results, "status": "OK"}


def tradier():
    options = [
        {
            "symbol": row["occ"], "type": "option", "bid": row["bid"], "ask": row["ask"], "underlying": "SPX",
            "strike": row["strike"], "trade_date": 0, "bid_date": 1000 * (CLOSE - 86400 * (at == 3)),
            "expiration_date": row["expiry"], "option_type": row["right"], "root_symbol": "SPXW",
        }
        for at, row in enumerate(ROWS)
    ]  # fmt: skip
    return {"options": {"option": options}}


def theta_v2():
    response = [
        {
            "ticks": [[36_000_000, row["bid"], 50, row["ask"], 20230831]],
            "contract": {
                "root": "SPXW", "expiration": int(row["expiry"].replace("-", "")), "strike": int(1000 * row["strike"]),
                "right": row["letter"],
            },
        }
        for row in ROWS
    ]  # fmt: skip
    header = {"next_page": "null", "format": ["ms_of_day", "bid", "bid_condition", "ask", "date"]}
    return {"header": header, "response": response}


def theta_v3():
    response = [
        {
            "contract": {"symbol": "SPXW", "expiration": row["expiry"], "strike": row["strike"], "right": row["right"]},
            "data": [{"timestamp": "2023-08-31T10:00:00.000", "bid": row["bid"], "ask": row["ask"]}],
        }
        for row in ROWS
    ]
    return {"response": response}


def databento():
    lines = [
        {
            "ts_recv": str(10**9 * CLOSE), "hd": {"rtype": 193}, "side": "N", "price": "9223372036854775807",
            "levels": [{"bid_px": str(round(1e9 * row["bid"])), "ask_px": str(round(1e9 * row["ask"]))}],
            "symbol": row["occ"].replace("W", "W  "),
        }
        for row in ROWS
    ]  # fmt: skip
    return "\n".join(map(json.dumps, lines))


def orats():
    rows = WIDE.select(
        "strike", ticker=pl.lit("SPX"), tradeDate=pl.lit(str(DAY)), expirDate=pl.col("expiry").cast(str),
        stockPrice=4500 + pl.col("expiry").dt.day(), spotPrice=4500, callBidPrice="bid_call", callAskPrice="ask_call",
        putBidPrice="bid_put", putAskPrice="ask_put", quoteDate=pl.lit("2023-08-31T19:46:00Z"), expiryTod=pl.lit("am"),
    )  # fmt: skip
    return {"data": rows.to_dicts()}


def yahoo():
    quotes = CHAIN.select("bid", "ask", contractSymbol=OCC, contractSize=pl.lit("REGULAR"))
    sides = {f"{right}s": quotes.filter(CHAIN["right"] == right).to_dicts() for right in ("call", "put")}
    quote = {"regularMarketPrice": 4500, "regularMarketTime": CLOSE, "bid": 4499, "ask": 4501}
    return {
        "optionChain": {"result": [{"underlyingSymbol": "^SPX", "quote": quote, "options": [sides]}], "error": None}
    }


def marketdata():
    columns = CHAIN.select("bid", "ask", optionSymbol=OCC, updated=CLOSE, underlyingPrice=4500)
    return {"s": "ok", **columns.to_dict(as_series=False)}


IN_UTC = {"hour": 20, "utc_offset": 0}


@pytest.mark.parametrize(
    ("reply", "facts"),
    [
        (schwab, {"hour": 14, "symbol": "SPX", "root": "SPXW", "in_the_morning": True, "is_adjusted": False}),
        (polygon, IN_UTC | {"symbol": "SPX", "root": "SPXW", "spot": 4500, "multiplier": 100}),
        (tradier, IN_UTC | {"symbol": "SPX", "root": "SPXW"}),
        (theta_v2, {"hour": 10, "root": "SPXW"}),
        (theta_v3, {"hour": 10, "symbol": "SPXW"}),
        (databento, IN_UTC | {"root": "SPXW"}),
        (orats, {"utc_offset": 0, "spot": 4500, "in_the_morning": True}),
        (yahoo, IN_UTC | {"symbol": "SPX", "spot": 4500}),
        (marketdata, IN_UTC | {"root": "SPXW", "spot": 4500}),
    ],
)
def test_replies_of_vendors_apis(reply, facts):
    file, quotes = read(saved(reply()))
    if reply is theta_v2:
        # Only the spot shows that strikes are in thousandths.
        quotes = quotes.with_columns(pl.col("strike") / 1000)
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert only(quotes, *facts) == tuple(facts.values())
    assert "expiry_hour" not in quotes
    assert not file.notes


@pytest.mark.parametrize("reply", [polygon, tradier, databento, yahoo, marketdata])
def test_a_reply_imports_with_its_true_vols(reply):
    volcli.import_chains(saved(reply()), ImportOptions(rate=0.05, spot=4500))
    assert volcli.quotes().table["iv"].to_list() == pytest.approx([0.2] * (len(CHAIN) // 2), abs=1e-4)


@pytest.mark.parametrize(("reply", "near"), [(schwab, 15 - 0.5 / 24), (theta_v2, 15.25), (theta_v3, 15.25)])
def test_time_to_expiry_runs_from_the_vendors_stamp_to_its_settlement(reply, near):
    volcli.import_chains(saved(reply()), ImportOptions(rate=0.05, spot=4500))
    assert 365 * volcli.quotes().table["tau"].min() == pytest.approx(near)


def test_schwab_states_the_exercise_and_polygon_a_further_page():
    assert read(saved(schwab()))[0].exercise() == "european"
    assert "next_url" in read(saved(polygon() | {"next_url": "more"}))[0].notes[0]


def test_snapshots_of_several_days_keep_their_own_last_changes():
    days = pl.concat(CHAIN.with_columns(date=DAY - dt.timedelta(back)) for back in (0, 1))
    updated = days.with_columns(updated=pl.col("date").dt.epoch("s") + 72_000).drop("date")
    assert_frame_equal(quotes_of(updated), as_quotes(days))


def test_optionmetrics_with_all_its_columns():
    rows = CHAIN.select(
        "date", secid=108105, symbol=OCC.str.replace("W", "W "), exdate="expiry", cp_flag=LETTER,
        strike_price=1000 * pl.col("strike"), best_bid="bid", best_offer="ask", optionid=1, am_settlement=0,
        contract_size=-99, ss_flag=(pl.col("strike") == 4300).cast(int), root=pl.lit(""), ticker=pl.lit("SPX"),
    )  # fmt: skip
    file, quotes = read(rows)
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert only(quotes, "symbol", "root", "in_the_morning", "multiplier") == ("SPX", "SPXW", False, None)
    assert set(quotes.filter("is_adjusted")["strike"]) == {4300}
    assert file.exchange == "OPRA"


@pytest.mark.parametrize(("spot_px", "spot"), [(4500, 4500), (None, 4510), (0, 4510)])
def test_orats_files_give_the_spot_of_an_index_and_of_a_stock(spot_px, spot):
    rows = WIDE.select(
        "strike", cOpra="occ_call", pOpra="occ_put", stkPx=4510, expirDate="expiry", cBidPx="bid_call", cVolu=7,
        cAskPx="ask_call", pBidPx="bid_put", pAskPx="ask_put", pVolu=7, spot_px=pl.lit(spot_px, int), trade_date=DAY,
    )  # fmt: skip
    quotes = read(rows)[1]
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert only(quotes, "spot", "root", "volume") == (spot, "SPXW", 7)


def test_databentos_undefined_price_is_none():
    fixed = (pl.col("bid", "ask") * 1e9).round().cast(int).name.suffix("_px_00")
    rows = CHAIN.select(fixed, ts_recv=10**9 * CLOSE, symbol=OCC)
    rows[0, "bid_px_00"] = 2**63 - 1
    assert sorted(read(rows)[1]["bid"].drop_nulls()) == sorted(CHAIN["bid"][1:])


@pytest.mark.parametrize("chunk_rows", [7, 1000])
def test_datashops_interval_volumes_add_up_to_the_days(chunk_rows, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", chunk_rows)
    monkeypatch.setattr(table, "SMALL_ROWS", chunk_rows)
    stamps = {"2023-08-30 16:15": 1000, "2023-08-31 10:00": 100, "2023-08-31 16:00": 20, "2023-08-31 16:15": 3}
    pl.concat(
        CHAIN.drop("date").with_columns(quote_datetime=pl.lit(stamp), trade_volume=volume)
        for stamp, volume in stamps.items()
    ).write_csv("intervals.csv")
    volumes = read("intervals.csv")[1].select("date", "hour", "volume").unique().sort("date", "hour")
    assert volumes["volume"].to_list() == [1000, 100, 120, 123]


@pytest.mark.parametrize(
    "form", ["XSP US %m/%d/%y {}{} Index", "XSP %-m/%-d/%y {}{}", ".XSP%y%m%d{}{}", "XSP%Y%m%d{}{}"]
)
def test_forms_of_contract_symbols(form):
    tickers = [
        row["expiry"].strftime(form).format(row["right"][0].upper(), int(row["strike"])) for row in CHAIN.to_dicts()
    ]
    quotes = read(CHAIN.select("date", "bid", "ask", Ticker=pl.Series(tickers)))[1]
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert only(quotes, "root") == ("XSP",)


def test_exchanges_own_files():
    name = pl.format("BTC-{}-{}-{}", pl.col("expiry").dt.strftime("%d%b%y"), pl.col("strike").cast(int), LETTER)
    deribit = CHAIN.select(instrument_name=name, timestamp=1000 * CLOSE, best_bid_price="bid", best_ask_price="ask")
    file, quotes = read(deribit)
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert (file.exchange, only(quotes, "root")) == ("DERIBIT", ("BTC",))

    nse = CHAIN.select(
        TradDt="date", Src=pl.lit("NSE"), TckrSymb=pl.lit("NIFTY"), XpryDt="expiry", StrkPric="strike",
        OptnTp=LETTER + "E", ClsPric=0, SttlmPric="bid", UndrlygPric="spot", NewBrdLotQty=75,
    )  # fmt: skip
    eurex = NEAR.select("strike", callOrPut="right", versionNumber=0, last=0, dSettle="bid")
    for rows, exchange, chain in ((nse, "NSE", CHAIN), (eurex, "EUREX", NEAR)):
        file, quotes = read(rows, date=DAY, expiry=None if rows is nse else NEAR["expiry"][0])
        assert (file.exchange, file.prices, file.is_settlement) == (exchange, "mid", True)
        assert quotes["mid"].to_list() == as_quotes(chain)["bid"].to_list()
    assert only(read(nse)[1], "multiplier", "symbol") == (75, "NIFTY")


@pytest.mark.parametrize(
    "header",
    [
        "TradeDate ExpirationDate Strike CallPut CloseBidPrice CloseAskPrice UnderCloseBidPrice",
        "DATE OPT_EXPIRE_DT OPT_STRIKE_PX OPT_PUT_CALL PX_BID PX_ASK OPT_UNDL_PX",
        "date lastTradeDateOrContractMonth strike right bid ask undPrice",
        "session_date expiry_utc strike type bid ask underlier_price",
        "capturedOn expires_at strike type bid ask stock_px",
        "fetch_date option_expiry_date strike type bid ask underlying_close_price",
    ],
)
def test_other_names_need_no_mapping(header):
    chain = CHAIN.select("date", "expiry", "strike", "right", "bid", "ask", "spot")
    quotes = read(chain.rename(dict(zip(chain.columns, header.split(), strict=True))))[1]
    assert_frame_equal(quotes.select(QUOTE), as_quotes())
    assert only(quotes, "spot") == (4500,)


@pytest.mark.parametrize(("name", "offset"), [("snapshot_utc", 0), ("fetchedAtUtc", 0), ("Quote Time (ET)", -4)])
def test_a_columns_name_may_give_its_zone(name, offset):
    rows = CHAIN.drop("date").with_columns(pl.lit("2023-08-31 15:00").alias(name), session=pl.lit("RTH"))
    assert only(read(rows)[1], "date", "hour", "utc_offset") == (DAY, 15, offset)


def test_a_stamp_beside_the_sessions_date_counts_only_if_it_is_of_that_session():
    def stamp(saved_at):
        rows = CHAIN.rename({"date": "session_date"}).with_columns(snapshot_utc=pl.lit(saved_at))
        return only(read(rows)[1].select(pl.selectors.by_name("date", "hour", require_all=False)), pl.all())

    assert stamp("2023-08-31 19:00") == (DAY, 19)
    assert stamp("2023-09-01 01:00") == (DAY + dt.timedelta(1), 1)
    assert stamp("2023-09-02 14:00") == (DAY,)


@pytest.mark.parametrize(
    ("time", "has_zone"),
    [
        (16.0, False),
        ("4:00 PM", False),
        ("2023-08-31 16:00:00", False),
        (CLOSE, True),
        ("16:00 ET", True),
        ("13:00-07", True),
    ],
)
def test_parquet_is_cut_between_days_unless_a_zone_can_move_them(monkeypatch, time, has_zone):
    monkeypatch.setattr(table, "SMALL_ROWS", len(CHAIN))
    CHAIN.with_columns(time=pl.lit(time)).write_parquet("a.parquet")
    runs = read("a.parquet")[0].runs_of_days()
    assert runs is None if has_zone else runs.rows() == [(DAY, len(CHAIN))]


def test_strikes_with_a_suffix_and_prices_that_are_all_blank():
    suffixed = CHAIN.with_columns(strike=pl.format("{}0{}", "strike", LETTER))
    for rows in (suffixed, suffixed.drop("right")):
        assert_frame_equal(quotes_of(rows), as_quotes())
    file = read(CHAIN.with_columns(bid=pl.lit(""), ask=pl.lit("")))[0]
    assert (file.prices, file.has_vols, file.is_grid) == ("none", True, False)


@pytest.mark.parametrize(
    ("name", "lacks", "hints", "noted"),
    [
        ("acme-options-exp-2023-09-15.csv", ["date", "expiry"], {"date": DAY}, []),
        ("a.csv", ["expiry"], {"expiry": dt.date(2023, 9, 15)}, []),
        ("2023-09-15.csv", ["expiry"], {}, ["expiry"]),
        ("2023-09-15.csv", ["date", "expiry"], {"date": DAY}, ["expiry"]),
        ("2023-09-20.csv", ["expiry"], {"expiry": dt.date(2023, 9, 15)}, []),
        ("spx_20230831.csv", ["date"], {}, ["date"]),
        ("chain.31.08.2023.csv", ["date"], {}, ["date"]),
        ("2023-08-31/spx.csv", ["date"], {}, ["date"]),
        ("2023-08-31/15SEP23.csv", ["date", "expiry"], {}, ["date", "expiry"]),
        ("spx_2023-09-15_2023-08-31.csv", ["date"], {}, ["date"]),
    ],
)
def test_a_files_name_gives_what_its_rows_lack(name, lacks, hints, noted):
    Path(name).parent.mkdir(exist_ok=True)
    NEAR.drop(lacks).write_csv(name)
    file, quotes = read(name, **hints)
    assert_frame_equal(quotes.select(QUOTE), as_quotes(NEAR))
    assert [note.override for note in file.notes] == noted


@pytest.mark.parametrize(
    ("name", "lacks", "message"),
    [
        ("spx_2023-09-15.csv", ["date"], "no quote date"),
        ("spx_2023-08-31.csv", ["expiry"], "no expiry"),
        ("spx_2023-08-31.csv", ["date", "expiry"], "no expiry, and no quote date"),
    ],
)
def test_a_date_in_a_name_is_not_put_to_a_use_that_it_may_not_have(name, lacks, message):
    NEAR.drop(lacks).write_csv(name)
    with pytest.raises(DataError, match=message):
        read(name)


def test_names_give_the_right_and_the_time():
    Path("both").mkdir()
    for (right,), rows in CHAIN.group_by("right"):
        rows.drop("right", "date").write_csv(f"both/spx_{right}s_2023-08-31_1030.csv")
    assert_frame_equal(quotes_of("both"), as_quotes())
    assert only(read("both")[1], "hour") == (10.5,)


@pytest.mark.parametrize(
    "title",
    [
        "Symbol: SPX\nAs of: 31 Aug 2023\nExpiration: 09/15/2023\nUnderlying price: 4500.00\n",
        "Ticker,SPX\nDate,2023-08-31\nSpot,4500\nExpiry,2023-09-15\n\n",
        "Symbol,Date,Last,Expiry\n$SPX,2023-08-31,4500,2023-09-15\n\n",
    ],
)
def test_labelled_facts_above_the_table(title):
    quotes = read(saved(title + NEAR.select("strike", "right", "bid", "ask", "iv").write_csv(), "a.csv"))[1]
    assert_frame_equal(quotes.select(QUOTE), as_quotes(NEAR))
    assert only(quotes, "symbol", "spot") == ("SPX", 4500)


def test_barcharts_download():
    depth = pl.when(pl.col("right") == "call").then(1).otherwise(-1) * (4512.5 - pl.col("strike")) / 45.125
    rows = NEAR.select("strike", pl.format("{}%", depth.round(2)).alias("depth"), "bid", "ask", pl.lit("20%"), "right")
    text = 'Strike,Moneyness,Bid,Ask,"Volume Open Interest Ratio",IV,Type\n' + rows.write_csv(include_header=False)
    text += '"Downloaded from Barchart.com as of 09-01-2023 09:50am CDT"\n'
    quotes = read(saved(text, "$spx-options-exp-2023-09-15-weekly-near-the-money-stacked-09-01-2023.csv"))[1]
    assert_frame_equal(quotes.select(QUOTE[1:]), as_quotes(NEAR).drop("date"))
    assert only(quotes, "date", "utc_offset", "symbol", "iv", "is_weekly") == (
        dt.date(2023, 9, 1),
        -5,
        "SPX",
        0.2,
        True,
    )
    assert only(quotes, "spot")[0] == pytest.approx(4512.5, abs=0.25)


def test_thinkorswims_download():
    lines = [
        "Stock quote and option quote for SPX on 9/1/23 10:30:00",
        "",
        "UNDERLYING",
        "LAST,LX,BID,ASK",
        "4500,P,1,2",
    ]
    for (expiry,), rows in WIDE.group_by("expiry", maintain_order=True):
        written = f"{expiry:%d %b %y}".upper()
        terms = "100 (Weeklys)" if expiry.month == 9 else "100 (US$ 12.5; SPX 100)"
        lines += ["", f"{written}  (14)  {terms}", ",,BID,BX,ASK,AX,Exp,Strike,BID,BX,ASK,AX,,"]
        for strike, *prices in rows.select("strike", "bid_call", "ask_call", "bid_put", "ask_put").rows():
            lines.append(",,{},N,{},Q,{expiry},{strike},{},M,{},B,,".format(*prices, expiry=written, strike=strike))
    quotes = read(saved("\n".join(lines), "a.csv"))[1]
    assert_frame_equal(quotes.select(QUOTE[1:]), as_quotes().drop("date"))
    assert only(quotes, "date", "hour", "symbol", "spot") == (dt.date(2023, 9, 1), 10.5, "SPX", 4500)
    assert quotes.select("is_weekly", "is_adjusted").unique(maintain_order=True).rows() == [
        (True, False),
        (False, True),
    ]
