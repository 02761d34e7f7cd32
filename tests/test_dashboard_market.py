"""The dashboard's views of the market, and how it follows the store."""

import datetime as dt
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import volcli
from benchmarks.market import simulated_day
from piloting import drive
from volcli.core.errors import NoEffect
from volcli.tui.arrivals import Holdings, Version, vol_moves
from volcli.tui.table import Listing
from volcli.views.parts import Column

FIRST, SECOND, THIRD = (dt.date(2019, 1, day) for day in (8, 9, 10))
TERMS = volcli.ImportOptions(name="few", rate="4%", exercise="european")
EXPIRY = SECOND + dt.timedelta(42)


@pytest.fixture
def few(shared_store):
    """Four underlyings on two days. S0X has the lowest vol, and S3X the highest."""

    def build():
        volcli.import_chains(pl.concat(simulated_day(day, 4) for day in (FIRST, SECOND)), TERMS)
        volcli.today()

    shared_store("few", build)


def listed(text):
    """The symbols of the watch list's rows."""
    return [row.split()[0] for row in text.splitlines() if row.startswith(" S") and "X" in row[:6]]


def raised(day):
    return day.with_columns(pl.col("bid", "ask") + 0.2)


def test_the_watch_list_sorts_and_filters(few):
    figures = volcli.today().underlyings

    async def script(app):
        await app.shows("4 underlyings on 2019-01-09", f"{100 * figures['atm_30'][2]:.2f}")
        assert listed(await app.shows("by symbol, lowest", after="s")) == ["S0X", "S1X", "S2X", "S3X"]
        await app.clicks("30d")
        assert listed(await app.shows("by atm_30, highest")) == ["S3X", "S2X", "S1X", "S0X"]
        assert listed(await app.shows("by atm_30, lowest", after="r")) == ["S0X", "S1X", "S2X", "S3X"]
        await app.shows("Filter underlyings", after="slash tab")
        await app.types("atm30 > 0.32")
        await app.shows("There is no column 'atm30'", after="enter")
        await app.shows(after="home right right right")
        await app.types("_")
        assert listed(await app.shows("2 of 4", after="enter")) == ["S2X", "S3X"]
        assert listed(await app.shows("1 of 4", after="slash s 3 enter")) == ["S3X"]
        assert not listed(await app.shows("0 of 4", after="slash z enter enter"))
        await app.shows("4 underlyings on 2019-01-08", after="escape left_square_bracket")

    drive(script)


def test_a_condition_in_place_of_symbols_is_applied_or_refused(few):
    async def script(app):
        await app.shows("Filter underlyings", after="s slash")
        await app.types("atm30 > 0.32")
        await app.shows("There is no column 'atm30'", after="enter home right right right")
        await app.types("_")
        assert listed(await app.shows("2 of 4", after="enter")) == ["S2X", "S3X"]
        await app.shows("S3X on 2019-01-09", after="end enter")
        await app.shows("No underlying passes the filter", after="escape slash z enter")
        assert len(listed(await app.shows("4 underlyings on", after="backspace"))) == 4
        await app.shows("S3X on 2019-01-09", "Chain", after="end enter")

    drive(script)


def test_a_row_of_the_screen_is_priced_as_the_spread_that_it_proposes(few):
    proposal = volcli.propose(volcli.screen("latest"), 1)

    async def script(app):
        await app.shows("Strikes against their smile", after="5")
        await app.shows("Spread of", f" {proposal.bid:.2f} ", f" {proposal.ask:.2f} ", after="p enter")
        await app.shows("-1 25dP, -1 25dC", after="B")

    drive(script)


def test_legs_with_their_own_expiries_are_not_given_those_that_a_form_fills_in(few, recwarn):
    async def script(app):
        await app.shows("S1X on 2019-01-09", after="s down enter")
        await app.shows("Spread of S1X", after="p a t m c space 6 0 d enter")
        await app.shows("Backtest of", after="B enter")

    drive(script)
    assert not [warning for warning in recwarn if warning.category is NoEffect]


def test_a_spread_is_priced_and_tested_from_the_page_that_it_is_on(few):
    legs = "-1 25dP, -1 25dC"
    spread = volcli.price("latest", legs=legs, expiry=EXPIRY, symbol="S1X")
    trades = volcli.backtest(legs=legs, symbol="S1X").totals["legs"]["trades"]

    async def script(app):
        await app.shows("S1X on 2019-01-09", "p Spread", "B Backtest", after="s down enter")
        await app.shows("Price a spread", str(EXPIRY), "S1X", after="p")
        await app.shows("Spread of S1X", f"{-spread.price:.2f} USD credit", after="enter")
        await app.shows("A leg cannot be 'x'", after="p x enter")
        await app.shows(f"Backtest of {trades} trades", "data: few S1X", after="escape B enter")
        await app.shows("S1X on 2019-01-09", "Chain", after="escape")

    drive(script)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_enter_goes_from_the_list_to_the_quote_and_escape_comes_back(few, size):
    chain = volcli.chain("latest", expiry=EXPIRY, symbol="S1X")
    strikes = chain.table["strike"].unique().sort()
    strike = strikes[(strikes - chain.forward).abs().arg_min() + 1]
    call = chain.table.filter(strike=strike, right="call").row(0, named=True)

    async def script(app):
        await app.shows("4 underlyings", after="s")
        await app.shows("S1X on 2019-01-09", "Term structure", str(EXPIRY), "data: few S1X", after="down enter")
        await app.shows(f"{EXPIRY}, 42.0 days", f"forward {chain.forward:.2f}", f"{call['price']:.2f}", after="enter")
        await app.shows(f"{EXPIRY} {strike:g},", f"{call['vega']:.4f}", f"X {strike:g}", after="down enter")
        await app.shows("50d", after="b")
        await app.shows(f"{SECOND + dt.timedelta(70)} {strike:g},", after="right")
        await app.shows("No runs yet", after="1")
        await app.shows("fair value", after="8")
        await app.shows("this is the nearest", "2019-01-08", after="left_square_bracket")
        await app.shows(f"{EXPIRY}, 42.0 days", after="right_square_bracket escape")
        await app.shows("S1X on 2019-01-09", "Chain", after="escape")
        assert "data: few S1X" not in await app.shows("4 underlyings", after="escape")

    drive(script, size)


def test_an_import_by_another_process_arrives_with_what_changed(few):
    day = simulated_day(THIRD, 4)
    pl.concat([day.filter(pl.col("symbol") != "S2X"), raised(day.filter(symbol="S2X"))]).write_csv("third.csv")
    command = [sys.executable, "-m", "volcli", "data", "import", "third.csv", "--name", "few", "--rate", "4%"]

    async def script(app):
        await app.shows("4 underlyings on 2019-01-09", after="s")
        await app.until(lambda _: app.dashboard.session.stored_data)
        await app.shows("S1X on 2019-01-09", after="down")
        subprocess.run([*command, "--exercise", "european"], check=True, capture_output=True)
        text = await app.shows("4 underlyings on 2019-01-10", "New quotes of 2019-01-10 16:00: 4 underlyings", "4 new")
        change = volcli.today(symbol="S2X").underlyings["atm_30_change"].item()
        assert f"since the snapshot before: S2X {100 * change:+.2f}, " in text
        assert listed(text) == ["S0X*", "S1X*", "S2X*", "S3X*"]
        await app.shows("S1X on 2019-01-10", "Chain", after="enter")

    drive(script)


def test_a_day_that_was_stepped_back_to_stays_when_another_arrives(few):
    async def script(app):
        await app.shows("on 2019-01-09")
        await app.shows("on 2019-01-08", after="left_square_bracket")
        volcli.import_chains(simulated_day(THIRD, 4), TERMS)
        await app.shows("4 underlyings on 2019-01-08", "New quotes of 2019-01-10")

    drive(script)


def test_the_first_import_takes_the_place_of_the_demo_and_a_later_one_is_named():
    async def script(app):
        await app.shows("No runs yet", "data: demo")
        volcli.import_chains(simulated_day(FIRST, 1), TERMS)
        await app.shows("data: few")
        await app.shows("1 underlying on", after="8")
        await app.until(lambda _: app.dashboard.session.stored_data.holdings.version.dataset == "few")
        volcli.import_chains(simulated_day(FIRST, 2), volcli.ImportOptions(name="other", rate="4%"))
        await app.shows("Data set other has new quotes", "data: few")
        await app.shows("2 underlyings on", "data: other", after="enter d")

    drive(script)


def test_arrivals_count_from_each_underlyings_own_last_snapshot(few):
    holdings, day = Holdings.of(Version.of("few")), raised(simulated_day(THIRD, 4))
    for symbol in ("S0X", "S3X"):
        volcli.import_chains(day.filter(symbol=symbol), TERMS)
        holdings = holdings.followed_to(Version.of("few"))
        change = volcli.today(symbol=symbol).underlyings["atm_30_change"].item()
        assert vol_moves(holdings).rows() == [(symbol, pytest.approx(change))]
    volcli.import_chains(simulated_day(dt.date(2019, 1, 3), 4), TERMS)
    assert holdings.followed_to(Version.of("few")).arrived.is_empty()


def test_the_book_is_marked_as_by_risk_and_follows_its_file(few):
    strike = simulated_day(SECOND, 4).filter(symbol="S1X")["strike"].unique().sort()[10]
    book = Path("book.csv")
    book.write_text(f"symbol,expiry,strike,right,quantity\nS1X,{EXPIRY},{strike},call,-10\n")
    marked = volcli.risk(book)

    async def script(app):
        await app.shows("1 position on 2019-01-09", f"Value {marked.value:,.0f} USD", "Profit at once")
        await app.shows(f"S1X {EXPIRY} {strike:g},", "fair value", after="enter")
        await app.shows("Open a book", after="escape o tab")
        await app.types(str(FIRST))
        profit = volcli.risk(book, since=FIRST).explained["profit"]
        await app.shows(f"Profit since {FIRST}: {profit:+,.0f}", after="enter")
        book.write_text(f"{book.read_text()}ZZZ,{EXPIRY},20,put,5\n")
        await app.shows("2 positions", "Incomplete value", "Left out: +5 ZZZ")
        await app.shows("It has no price", after="down enter")
        await app.shows("expiry", after="v")
        book.unlink()
        await app.shows("book.csv", "Check")

    drive(script, book="book.csv")


def test_users_text_is_never_markup(few):
    hostile = "[bold]x[/][@click=app.quit]\x1b[2J"
    Path("[red]b.csv").write_text(
        f"symbol,expiry,strike,right,quantity\n[/b],{EXPIRY},20,put,5\nS0X,{EXPIRY},20,put,1\n"
    )

    async def script(app):
        await app.shows("No book is open", after="9")
        await app.shows("Open a book", after="o")
        await app.types(hostile)
        await app.shows("There is no file '[bold]x[/][@click=app.quit]", after="enter ctrl+u")
        await app.types("[red]b.csv")
        await app.shows("[red]b.csv", "+5 [/b]", after="enter")
        await app.shows("Notes", "+5 [/b]", after="i")
        await app.shows("Underlying", after="escape u")
        await app.types("[/b]")
        await app.shows("no underlying '[/B]'", after="enter")

    drive(script)


def test_the_palette_finds_an_underlying_and_a_view_and_the_mouse_works(few):
    async def script(app):
        await app.shows("4 underlyings")
        await app.until(lambda _: app.dashboard.session.stored_data)
        await app.shows("S2X: its page", after="colon s 2")
        await app.shows("S2X on 2019-01-09", "Chain", after="enter")
        await app.clicks(str(EXPIRY))
        await app.shows("42.0 days", "strike")
        await app.clicks("3 Surface")
        solid = await app.shows("mixture, S2X on 2019-01-09")
        await app.shows("Show Book", after="ctrl+p b o o k")
        await app.shows("No book is open", after="enter")
        assert await app.shows(after="3") == solid

    drive(script)


def test_the_screen_covers_all_underlyings_until_one_is_chosen(few):
    async def script(app):
        await app.shows("Screen of 2019-01-09", "4 underlyings", "No edge is shown", after="5")
        await app.shows("Screen of S3X on 2019-01-09", after="u s 3 x enter")
        await app.shows("Screen of 2019-01-09", after="u backspace enter")

    drive(script)


def test_two_roots_on_one_day_each_open_their_own_chain():
    day = simulated_day(FIRST, 1).with_columns(symbol=pl.lit("SPX"), expiry=pl.col("expiry") + dt.timedelta(3))
    volcli.import_chains(pl.concat(day.with_columns(root=pl.lit(root)) for root in ("SPX", "SPXW")), TERMS)

    async def script(app):
        await app.shows("SPXW", "root", after="8 enter")
        await app.shows("SPX 2019-01-25", after="home enter")
        await app.shows("SPXW 2019-01-25", after="escape down enter")

    drive(script)


def test_columns_close_up_before_one_of_the_first_rank_is_left_out():
    frame = pl.DataFrame({name: [1234.56] for name in "abcd"})
    columns = [Column("a"), Column("b"), Column("c", spare=1), Column("d", spare=2)]
    shown = {width: Listing.of(frame, columns, width, [0]).titles.split() for width in (25, 26, 37)}
    assert shown == {25: ["a", "b"], 26: ["a", "b", "c"], 37: ["a", "b", "c", "d"]}


@pytest.mark.parametrize("width", range(12, 45, 3))
def test_a_narrow_table_never_cuts_a_figure_short(width):
    frame = pl.DataFrame({"a": [1234.56], "b": [-7654.32], "c": [11111.11], "d": [22222.22]})
    listing = Listing.of(frame, [Column(name) for name in frame.columns], width, [0])
    figures = listing.rows[0].text[: width - 1].split()
    assert figures == ["1234.56", "-7654.32", "11111.11", "22222.22"][: len(listing.titles.split())]
