"""Calendars of events, the session clock, and the variance that term structures imply for events."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, store
from volcli.market.clock import session_years, term_structure
from volcli.market.events import as_calendar, fed_decisions, scheduled_events
from volcli.market.implied_events import STEP, implied_events
from volcli.market.venue_files import shipped_exchanges
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of

US = shipped_exchanges()["us"].venue(None)
TODAY = dt.datetime(2024, 4, 9, 16)
FRIDAYS = [dt.datetime(2024, 4, 12, 16) + dt.timedelta(weeks=weeks) for weeks in (0, 1, 2, 3, 4, 5, 10, 14, 23)]


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / "home"))


def moments(*times):
    return np.array(times, "datetime64[ms]")


def term_of(symbol, move=0.0, at=TODAY, *, vol=0.3, slope=0.0, by_sessions=True):
    """A term structure whose ordinary variance reverts to its mean, with one event."""
    tau = np.array([(end - TODAY) / dt.timedelta(days=365) for end in FRIDAYS])
    years = session_years(US, moments(*[TODAY] * len(tau)), moments(*FRIDAYS)) if by_sessions else tau
    total = vol**2 * (years + slope * (1 - np.exp(-4 * years)) / 4) + move**2 * (np.array(FRIDAYS) > at)
    rows = {"symbol": symbol, "date": TODAY.date(), "time": TODAY, "expiry": [end.date() for end in FRIDAYS]}
    return pl.DataFrame(rows | {"tau": tau, "atm": np.sqrt(total / tau)}).cast({"time": pl.Datetime("ms")})


def calendar_of(symbol, date, when="after close", scheduled=True):
    row = {"symbol": symbol, "date": date, "when": when, "name": "earnings", "scheduled": scheduled}
    return as_calendar(pl.DataFrame([row]))


def test_session_time_is_a_year_over_a_year_and_little_over_a_weekend():
    starts = moments("2024-01-02T16:00", "2024-04-09T16:00", "2024-04-12T16:00", "2024-03-28T16:00")
    ends = moments("2025-01-02T16:00", "2024-04-10T16:00", "2024-04-15T16:00", "2024-04-01T16:00")
    year, day, weekend, easter = session_years(US, starts, ends)
    assert year == pytest.approx(1, abs=0.005)
    assert day < weekend < easter < 2 * day
    assert session_years(US, starts[1:2], ends[1:2])[0] == day
    coin = shipped_exchanges()["deribit"].venue(None)
    assert session_years(coin, starts[2:3], ends[2:3])[0] == pytest.approx(3 / 365)


@pytest.mark.parametrize("slope", [-0.3, 0.0, 0.3])
@pytest.mark.parametrize("days", [1, 8, 15, 29])
@pytest.mark.parametrize("is_listed", [True, False])
def test_a_planted_event_is_recovered_within_3_percent(days, slope, is_listed):
    at = TODAY + dt.timedelta(days=days, hours=1)
    calendar = calendar_of("ACME" if is_listed else "OTHER", at.date())
    implied = implied_events(term_of("ACME", 0.07, at, slope=slope), calendar, {"ACME": US})
    (event,) = implied.events.iter_rows(named=True)
    assert event["move"] == pytest.approx(0.07, rel=0.03)
    assert event["name"] == ("earnings" if is_listed else STEP)
    assert event["after"] <= at + dt.timedelta(days=is_listed) and at <= event["at"]
    assert np.allclose(implied.term["ordinary"], term_of("ACME", slope=slope)["atm"], rtol=0.03)


@pytest.mark.parametrize("by_sessions", [True, False])
@pytest.mark.parametrize(("move", "vol", "slope"), [(0.015, 0.3, 0), (0.02, 0.5, 0), (0.04, 0.3, 0.2)])
@pytest.mark.parametrize("days", [1, 8, 22, 43])
def test_a_small_event_is_recovered_on_either_clock_beside_the_feds(days, move, vol, slope, by_sessions):
    at = TODAY + dt.timedelta(days=days, hours=1)
    term = term_of("ACME", move, at, vol=vol, slope=slope, by_sessions=by_sessions)
    calendar = pl.concat([fed_decisions(), calendar_of("ACME", at.date())])
    events = implied_events(term, calendar, {"ACME": US}).events
    assert events.filter("is_own")["move"].to_list() == pytest.approx([move], rel=0.03)


@pytest.mark.parametrize("slope", [-0.6, 0.0, 1.0, 5.0])
def test_a_smooth_term_structure_shows_no_event(slope):
    assert implied_events(term_of("ACME", slope=slope), fed_decisions().clear(), {"ACME": US}).events.is_empty()


def test_a_fed_decision_is_priced_on_an_index():
    term = term_of("SPX", 0.012, dt.datetime(2024, 5, 1, 14), vol=0.13)
    first = implied_events(term, fed_decisions(), {"SPX": US}).events.row(0, named=True)
    assert (first["event_date"], first["is_own"]) == (dt.date(2024, 5, 1), False)
    assert first["move"] == pytest.approx(0.012, rel=0.03)


@pytest.mark.parametrize(("vol", "move"), [(0.45, 0.12), (1.1, 0.17)])
def test_no_unlisted_report_passes_for_a_fed_decision(vol, move):
    term = term_of("ACME", move, dt.datetime(2024, 5, 2, 17), vol=vol)
    later = move**2 * (pl.col("expiry") > dt.date(2024, 6, 13)) / pl.col("tau")
    term = term.with_columns(atm=(pl.col("atm") ** 2 + later).sqrt())
    events = implied_events(term, fed_decisions(), {"ACME": US}).events
    assert events.filter(name=STEP)["event_date"].to_list() == [dt.date(2024, 5, 3), dt.date(2024, 6, 21)]
    assert events.filter(name=STEP)["move"].to_list() == pytest.approx([move, move], rel=0.03)
    assert events.filter(~pl.col("is_own"))["move"].max() < 0.01


def test_a_step_too_large_for_the_market_is_no_fed_decision_even_among_few_expiries():
    term = term_of("ACME", 0.09, dt.datetime(2024, 5, 2, 17))[[2, 3]]
    assert implied_events(term, fed_decisions(), {"ACME": US}).events["move"].to_list() == [None]


@pytest.mark.usefixtures("own_home")
def test_a_report_that_a_file_lists_on_several_dates_is_loaded_once():
    rows = [("A", 14, "bmo"), ("A", 15, "bmo"), ("A", 105, None), ("B", 23, "bmo"), ("B", 24, None), ("C", 14, None)]
    rows += [("WKLY", day, None) for day in range(0, 40, 7)]
    file = pl.DataFrame([{"symbol": name, "date": DAY + dt.timedelta(days), "when": when} for name, days, when in rows])
    loaded = volcli.load_events(file)
    kept = loaded.table.drop_nulls("symbol").sort("symbol", "date")
    assert [(name, (date - DAY).days) for name, date in kept["symbol", "date"].rows()] == [
        (name, days) for name, days, _ in rows if (name, days) not in (("A", 14), ("B", 24))
    ]
    assert any("several dates for A, B." in note for note in loaded.notes)
    twice = {"symbol": "C", "date": DAY + dt.timedelta(16), "when": ["amc", None], "name": ["Q2 Earnings", "Earnings"]}
    again = volcli.load_events(pl.DataFrame(twice)).table
    assert again.filter(symbol="C")["date", "when"].rows() == [(twice["date"], "after close")]


def test_each_underlying_gets_alone_what_it_gets_in_company():
    at = TODAY + dt.timedelta(days=8, hours=1)
    terms = [term_of("A", 0.04, at), term_of("B", 0.1, at, vol=0.6).head(5), term_of("C").head(1)]
    calendar = pl.concat([fed_decisions(), calendar_of("A", at.date()), calendar_of("C", TODAY.date())])
    together = implied_events(pl.concat(terms), calendar, dict.fromkeys("ABC", US))
    for symbol, term in zip("ABC", terms, strict=True):
        alone = implied_events(term, calendar, {symbol: US})
        assert together.events.filter(symbol=symbol).equals(alone.events)
        assert together.term.filter(symbol=symbol).equals(alone.term)
    assert together.events.filter(symbol="C")["move"].to_list() == [None]
    assert implied_events(terms[0].clear(), calendar, {"A": US}).events.is_empty()


@pytest.mark.parametrize("symbols", ["AB", "BA"])
def test_an_event_holds_on_its_own_venue_beside_another_with_the_same_hours(symbols):
    at = TODAY + dt.timedelta(days=8, hours=1)
    venues = {symbol: US if symbol == "A" else replace(US, name="other") for symbol in symbols}
    calendar = pl.concat(calendar_of(symbol, at.date()) for symbol in symbols).with_columns(venue=pl.lit("us"))
    events = implied_events(pl.concat([term_of("A", 0.07, at), term_of("B")]), calendar, venues).events
    assert events["symbol", "name"].rows() == [("A", "earnings")]


@pytest.mark.usefixtures("own_home")
def test_a_historys_fingerprint_follows_its_events_however_its_symbol_is_spelt():
    store(black_chain(), "brk", symbol="BRK.B")
    before = history_of(Dataset("brk")).fingerprint()
    volcli.load_events(pl.DataFrame({"symbol": ["BRK-B"], "date": [DAY + dt.timedelta(10)]}))
    assert history_of(Dataset("brk")).fingerprint() != before


def test_an_unscheduled_date_is_never_known_in_advance():
    calendar = calendar_of("ACME", dt.date(2024, 4, 17), scheduled=False)
    assert implied_events(term_of("ACME"), calendar, {"ACME": US}).events.is_empty()


def test_news_out_of_hours_reaches_the_next_open():
    rows = [("BRK-B", 12, "after close"), ("BRK-B", 16, "before open"), ("BRK-B", 17, "16:05"), (None, 19, "10:00")]
    calendar = pl.concat(calendar_of(symbol, dt.date(2024, 4, day), when) for symbol, day, when in rows)
    placed = scheduled_events(calendar, US, ["BRK.B"])["at"].dt.round("1s").dt.strftime("%d %H:%M")
    assert placed.to_list() == ["15 09:30", "16 09:30", "18 09:30", "19 10:00"]


def test_the_vol_at_the_money_is_interpolated_at_the_forward():
    quotes = term_of("ACME").head(1).join(pl.DataFrame({"strike": [90.0, 99.0, 102.0]}), how="cross")
    quotes = quotes.with_columns(forward=100.0, iv=0.3 - 0.5 * (pl.col("strike") / 100).log())
    assert term_structure(quotes)["atm"].to_list() == pytest.approx([0.3])


@pytest.mark.usefixtures("own_home")
def test_calendars_are_read_as_people_write_them(tmp_path):
    path = tmp_path / "calendar.csv"
    path.write_text(
        "Ticker,Earnings Date,Time,Scheduled\n"
        "aapl,2024-05-02,AMC,\nKO,2024-04-30,time-pre-market,yes\nXOM,2024-04-26,6:30 am,\nGME,2024-06-07,,false\n"
        "MSFT,2024-04-25 16:05:00-04:00,,\n"
    )
    events = volcli.load_events(path).table.drop_nulls("symbol")
    assert events.select("symbol", "when", "zone", "scheduled").rows() == [
        ("MSFT", "20:05", "UTC", True),
        ("XOM", "06:30", None, True),
        ("KO", "before open", None, True),
        ("AAPL", "after close", None, True),
        ("GME", None, None, False),
    ]
    moved = volcli.load_events(pl.DataFrame({"date": [dt.date(2024, 5, 7)]}), symbol="aapl")
    assert moved.loaded == 5
    assert moved.table.filter(symbol="AAPL")["date"].to_list() == [dt.date(2024, 5, 7)]
    assert volcli.clear_events().table.equals(fed_decisions())


@pytest.mark.usefixtures("own_home")
def test_earnings_hold_on_their_own_venue_and_other_events_on_any():
    def dates_on(venue, symbol):
        calendar = volcli.event_calendar().table
        return scheduled_events(calendar, shipped_exchanges()[venue].venue(symbol), [symbol]).filter(symbol=symbol)[
            "date"
        ]

    days = [dt.date(2024, 4, day) for day in (22, 23, 24, 25)]
    rows = {"symbol": ["CL", "HAL", "CL"], "date": days[:3], "name": ["earnings", "earnings", "OPEC"]}
    assert [note.override for note in volcli.load_events(pl.DataFrame(rows)).notes] == ["venue"]
    volcli.load_events(pl.DataFrame({"symbol": ["HAL"], "date": days[3:]}), venue="nse")
    found = [dates_on(*place).to_list() for place in (("cme", "CL"), ("us", "HAL"), ("nse", "HAL"))]
    assert found == [[days[2]], [days[1]], [days[3]]]


@pytest.mark.usefixtures("own_home")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,when\nA,amc\n", "no date column"),
        ("date,when\n2024-05-02,teatime\n", "teatime"),
        ("date,scheduled\n2024-05-02,maybe\n", "maybe"),
        ("date\n2024-05-02\n2024-05-03\n2024-05-06\n2024-13-45\n", "2024-13-45"),
        ("symbol,date,strike,bid\nA,2024-05-02,100,1.5\n", "has strikes"),
        ("date,close\n" + "".join(f"2024-05-{day},15\n" for day in range(10, 25)), "nearly every day"),
    ],
)
def test_a_bad_calendar_is_refused(tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(volcli.DataError, match=cause):
        volcli.load_events(tmp_path / "bad.csv")
    assert volcli.event_calendar().loaded == 0


def test_an_event_may_have_a_time_on_a_24_hour_clock():
    loaded = volcli.load_events(pl.DataFrame({"date": ["2024-04-25"], "symbol": ["AAA"], "when": ["14:00"]}))
    assert loaded.table.filter(symbol="AAA").select("date", "when").rows() == [(dt.date(2024, 4, 25), "14:00")]
