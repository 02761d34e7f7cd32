"""Layouts, and files as people really save them."""

import datetime as dt
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import volcli
from chains import EXAMPLES, black_chain, store
from reading import read
from volcli import DataError, ImportOptions

COMPARED = ["date", "expiry", "strike", "right", "bid", "ask", "spot", "tau", "iv"]
DATE_SPELLINGS = [
    "%Y-%m-%d",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d/%m/%y",
    "%Y%m%d",
    "%Y/%m/%d",
    "%d %b %Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%Y-%m-%d 00:00:00",
]


def kept(path, **options):
    report = volcli.import_chains(path, ImportOptions(**{"name": "read", "rate": 0.04} | options))
    assert report.read == report.kept + sum(report.dropped.values())
    table = volcli.quotes().table.select(COMPARED)
    volcli.remove_dataset("read")
    return table


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("optionsdx.csv", {}),
        ("cboe_table.csv", {}),
        ("cboe.json", {}),
        ("optionmetrics.csv", {"spot": EXAMPLES / "simulated_closes.csv"}),
        ("yfinance.csv", {"spot": 100, "date": "2023-03-14"}),
    ],
)
def test_every_layout_gives_the_same_quotes(name, options):
    assert_frame_equal(kept(EXAMPLES / f"simulated_{name}", **options), kept(EXAMPLES / "simulated_long.csv"))


def test_a_grid_keeps_every_point():
    assert len(kept(EXAMPLES / "simulated_grid.csv")) == len(pl.read_csv(EXAMPLES / "simulated_grid.csv"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    separator=st.sampled_from(",;\t|"),
    dates=st.sampled_from(DATE_SPELLINGS),
    case=st.sampled_from([str.upper, str.title, lambda name: f" [{name}]"]),
    title=st.sampled_from(["", "My chain\n\n", "sep=;\n", "\ufeff"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    vols=st.sampled_from(["{}", "percent", "{}%"]),
    comma=st.booleans(),
    shuffled=st.booleans(),
)
def test_ordinary_forms_read_like_the_clean_file(separator, dates, case, title, line_end, vols, comma, shuffled):
    chain = black_chain(days=(18, 46), spot=4500.0).with_columns(pl.col("iv").round(4))
    chain.write_csv("clean.csv")
    percent = (100 * pl.col("iv")).round(2).cast(pl.String) + ("%" if "%" in vols else "")
    saved = chain.with_columns(
        pl.col("date", "expiry").dt.strftime(dates),
        pl.col("right").str.to_uppercase().str.head(1),
        iv=percent if vols != "{}" else "iv",
    )
    numbers = pl.col("strike", "spot", "bid", "ask", "iv").cast(pl.String)
    saved = saved.with_columns(numbers.str.replace(".", ",", literal=True) if comma else numbers).rename(case)
    saved = saved.sample(fraction=1, shuffle=True, seed=1) if shuffled else saved
    Path("saved.csv").write_bytes((title + saved.write_csv(separator=separator)).replace("\n", line_end).encode())
    assert_frame_equal(kept("saved.csv", iv="vendor"), kept("clean.csv", iv="vendor"))


def test_calls_and_puts_in_files_or_lists_of_their_own():
    chain = pl.read_csv(EXAMPLES / "simulated_long.csv")
    with zipfile.ZipFile("a.zip", "w") as archive:
        for right in ("call", "put"):
            archive.writestr(f"{right}s.csv", chain.filter(right=right).write_csv())
    sides = {f"{right}s": chain.filter(right=right).drop("right").to_dicts() for right in ("call", "put")}
    Path("a.json").write_text(json.dumps(sides))
    for name in ("a.zip", "a.json"):
        assert_frame_equal(kept(name), kept(EXAMPLES / "simulated_long.csv"))


def test_an_unknown_layout_names_what_is_missing_and_map_supplies_it():
    pl.read_csv(EXAMPLES / "simulated_long.csv").rename({"strike": "Basispreis", "ask": "Brief"}).write_csv(
        "german.csv"
    )
    with pytest.raises(DataError, match=r"knows as strike, ask.*Basispreis.*mapping=\{'strike'"):
        kept("german.csv")
    assert_frame_equal(
        kept("german.csv", mapping={"strike": "basispreis", "ask": "Brief"}), kept(EXAMPLES / "simulated_long.csv")
    )


@pytest.mark.parametrize(
    ("row", "message", "cure"),
    [
        ("01/02/2024;03/04/2024;100;P;101;0.2", "day or the month first", {"date_order": "mdy"}),
        ("2024-01-02;2024-03-04;100;P;101;3.5", "could be 3.5% or 350%", {"iv_units": "percent"}),
        ("2024-01-02;2024-03-04;1,000;P;1,010;20", "thousands or decimals", None),
        ("2024-01-02;2024-03-04;100,5;P;101.5;20", "both like", None),
        ("2024-01-02;2024-03-04;100;P;101;0.2;extra", "more cells than the header", None),
        ("2024-01-02;soon;100;P;101;0.2", "'soon', which is not a date", None),
    ],
)
def test_doubt_is_a_message_and_never_a_guess(row, message, cure):
    Path("doubt.csv").write_text(f"date;expiry;strike;right;spot;iv\n{row}\n")
    with pytest.raises(DataError, match=message):
        kept("doubt.csv")
    if cure:
        assert kept("doubt.csv", **cure)["date"].to_list() == [dt.date(2024, 1, 2)]


def test_a_file_without_date_or_spot_asks_for_them():
    with pytest.raises(DataError, match="`date`"):
        kept(EXAMPLES / "simulated_yfinance.csv")
    with pytest.raises(DataError, match="`spot`"):
        kept(EXAMPLES / "simulated_yfinance.csv", date="2023-03-14")


def test_a_spot_file_gives_close_and_a_wrong_one_is_refused():
    Path("closes.csv").write_text("Date,Adj Close,Close\n2023-10-02,440,450\n")
    store(black_chain().drop("spot"), spot="closes.csv")
    assert set(volcli.quotes().table["spot"]) == {450}
    with pytest.raises(DataError, match="strikes run from"):
        store(black_chain().drop("spot"), "other", spot=45)


def test_a_folder_of_closes_names_what_else_it_holds():
    Path("closes").mkdir()
    Path("closes/2023.csv").write_text("Date,Close\n2023-10-02,450\n")
    Path("closes/2022.numbers").write_text("")
    assert "2022.numbers" in str(store(black_chain().drop("spot"), spot="closes").assumptions)


def test_every_real_file_imports_or_says_what_it_lacks(real):
    paths = [path for folder in ("layouts", "grids") for path in (real / folder).rglob("*.*")]
    refusals = {}
    for path in paths:
        try:
            assert len(kept(path))
        except DataError as error:
            refusals[path.name] = str(error)
    assert len(refusals) < len(paths) / 2
    causes = ("no quote date", "no price of the underlying", "No usable quotes")
    assert not {name: text for name, text in refusals.items() if not any(cause in text for cause in causes)}


@pytest.mark.parametrize(
    ("folder", "symbol", "date", "spot", "expiries"),
    [
        ("barchart", "SPX", "2022-12-02", 4071.7, 4),
        ("cboe_french", "TSLA", "2023-11-10", 213.88, 2),
        ("thinkorswim", "SPY", "2023-11-07", 436.93, 30),
    ],
)
def test_real_downloads_import_as_saved(real, folder, symbol, date, spot, expiries):
    report = volcli.import_chains(real / "downloads" / folder, ImportOptions(rate=0.05, min_days=1, max_days=1000))
    quotes = volcli.quotes().table
    assert (report.symbol, str(report.first), quotes["expiry"].n_unique()) == (symbol, date, expiries)
    assert quotes["spot"][0] == pytest.approx(spot, rel=0.005)


def test_the_volume_of_real_intervals_is_the_days(real):
    path = next((real / "chains/spy_2023_10").glob("*10-20.csv"))
    quotes = read(path)[1]
    assert quotes.filter(hour=16.25)["volume"].cast(int).sum() == pl.read_csv(path)["trade_volume"].sum()
    volcli.import_chains(path, ImportOptions(rate=0.05))
    stored = volcli.quotes().table.with_columns(is_call=pl.col("right") == "call")
    both = stored.join(quotes.filter(hour=16.25), on=["expiry", "strike", "is_call"])
    assert both["volume"].sum() == both["volume_right"].sum() > 0


def test_a_history_stamped_before_the_open_keeps_its_dates():
    chain = pl.concat(black_chain(days=(30,), date=dt.date(2023, 10, day)) for day in (2, 3))
    chain.with_columns(pl.col("date").dt.strftime("%Y-%m-%d 04:00:00")).write_csv("early.csv")
    assert set(kept("early.csv")["tau"]) == {30 / 365}


def test_other_forms_of_one_chain_give_the_same_quotes():
    chain = black_chain().drop("iv").with_columns(pl.col("date", "expiry").cast(pl.String))
    chain.write_csv("clean.csv")
    sides = [chain.filter(right=right).drop("right") for right in ("put", "call")]
    wide = sides[0].with_columns(sides[1].select(b="bid", a="ask"))
    Path("wide.csv").write_text(",,,,PUT,,CALL,\n" + wide.write_csv().replace(",b,a", ",bid,ask"))
    maps = {
        right: {str(at): [row] for at, row in enumerate(rows.to_dicts())} for (right,), rows in chain.group_by("right")
    }
    Path("maps.json").write_text(json.dumps(maps))
    chain.select(
        "date",
        details=pl.struct(expiration_date="expiry", strike_price="strike", contract_type="right"),
        last_quote=pl.struct("bid", "ask"),
        underlying_asset=pl.struct(price="spot"),
    ).write_json("nested.json")
    chain.rename({"date": "bid_date"}).with_columns(trade_date=pl.lit("2023-09-28")).write_csv("traded.csv")
    chain.with_columns(Time=pl.Series(["10:05 ET", "09/29/23"] * (len(chain) // 2))).write_csv("timed.csv")
    chain.with_columns(date=pl.lit("2\u00a0Oct\u00a02023")).write_csv("spaced.csv")
    for name in ("wide.csv", "maps.json", "nested.json", "traded.csv", "timed.csv", "spaced.csv"):
        assert_frame_equal(kept(name), kept("clean.csv"))


@pytest.mark.parametrize(("written", "symbol"), [("SPX Index", "SPX"), ("I:SPX", "SPX"), ("$SPX.X", "SPX")])
def test_vendors_spellings_of_a_symbol(written, symbol):
    assert store(black_chain().with_columns(symbol=pl.lit(written))).symbol == symbol


def test_a_price_column_is_reported_and_a_spot_may_have_separators():
    report = store(black_chain(spot=1234.5).drop("bid", "spot").rename({"ask": "price"}), spot="1,234.5")
    assert "'price' is taken as the mid" in str(report.assumptions)
    assert set(volcli.quotes().table["spot"]) == {1234.5}


def test_an_expiry_on_only_the_first_row_of_each_block_is_refused():
    with pytest.raises(DataError, match="fill blank cells down"):
        store(black_chain().with_columns(pl.when(pl.col("expiry").is_first_distinct()).then("expiry")))


@pytest.mark.parametrize("order", [1, -1])
def test_yfinances_three_row_header_gives_the_symbols_close(order):
    header = ["Price,Adj Close,Close,Close", "Ticker,SPY,IBM,SPY"][::order]
    Path("closes.csv").write_text("\n".join([*header, "Date,,,", "2023-10-02,440,140,450"]))
    store(black_chain().drop("spot"), spot="closes.csv", symbol="SPY")
    assert set(volcli.quotes().table["spot"]) == {450}


def test_all_that_a_file_lacks_is_named_at_once():
    with pytest.raises(DataError, match=r"'strike': COLUMN.*`date`.*`spot`"):
        store(black_chain().drop("strike", "date", "spot"))


def test_a_corrupt_yield_is_refused_and_a_gap_is_not():
    text = "Date,1 Mo,3 Mo\n2023-01-11,4.4,4.7\n2023-01-12,4.5,4.6\n2023-01-13,{},4.7\n"
    Path("yields.csv").write_text(text.format("about 4.6"))
    with pytest.raises(DataError, match=r"'1 Mo'.*'about 4\.6'"):
        volcli.load_market("yields.csv")
    Path("yields.csv").write_text(text.format("N/A"))
    assert volcli.load_market("yields.csv").series["values"].to_list() == [2, 3]
