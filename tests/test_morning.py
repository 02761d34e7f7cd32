"""The table of figures, and `history`, `today` and `events`, which read it."""

import datetime as dt
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, store
from volcli.analysis.figures import updating
from volcli.analysis.figures.cboe import cboe_variances
from volcli.analysis.figures.columns import unnested
from volcli.analysis.figures.reading import read_for_figures
from volcli.analysis.figures.table import Figures
from volcli.analysis.screen.lending import _roll_of
from volcli.core.errors import NoEffect
from volcli.market.filters import Filters
from volcli.market.quotes import SNAPSHOT_KEY, PackedQuotes
from volcli.market.series import as_known_on
from volcli.store.catalogue import open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.figures import read_figures
from volcli.store.histories import history_of
from volcli.store.series import load_series
from volcli.store.universe import Universe
from volcli.views.watch_list import COLUMNS

SESSIONS = np.busday_offset(DAY, np.arange(30)).tolist()
FRIDAYS = [dt.date(2023, 10, 6) + dt.timedelta(weeks=weeks) for weeks in (*range(10), 15, 24)]
STRIKES = np.arange(60.0, 170, 2.5)
REPORT = dt.date(2023, 10, 24)


def chain(date, spot=100.0, vol=0.3, move=0.0, strikes=STRIKES, expiries=FRIDAYS, symbol="ACME"):
    """A flat smile, with a report after the close of `REPORT`."""

    def one(expiry):
        days = (expiry - date).days
        total = np.sqrt(vol**2 + (date <= REPORT < expiry) * move**2 * 365 / days)
        return black_chain((days,), date, spot, 0.05, lambda *_: total, 0.002, strikes)

    return pl.concat(one(expiry) for expiry in expiries if expiry > date).with_columns(symbol=pl.lit(symbol))


def walk(days, **options):
    spots = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, days)))
    days = zip(SESSIONS, spots, strict=False)
    return spots, [chain(date, spot, expiries=FRIDAYS[6::2], **options) for date, spot in days]


@pytest.fixture
def fitted(monkeypatch):
    """The days of the snapshots that are fitted."""
    days, measure = [], updating.measure_smiles

    def counting(universe, snapshots, threads):
        days.extend(snapshots["date"])
        return measure(universe, snapshots, threads)

    monkeypatch.setattr(updating, "measure_smiles", counting)
    return days


def test_a_flat_surface_has_one_vol_and_no_skew():
    store(chain(DAY))
    row = volcli.history().table.row(0, named=True)
    for name in ("atm_30", "atm_90", "ex_events_30", "variance_swap_30", "put_30", "forward_30_60"):
        assert row[name] == pytest.approx(0.3, abs=1e-3), name
    assert row["cboe_30"] == pytest.approx(0.3, abs=3e-3)
    assert (row["risk_reversal_30"], row["butterfly_30"], row["borrow_30"]) == pytest.approx((0, 0, 0), abs=5e-4)
    lacking = ("atm_365", "realized_20", "realized_forecast_30", "iv_rank", "event_move", "return")
    assert [row[name] for name in lacking] == [None] * 6


def test_the_figures_are_those_of_the_fitted_surface():
    def smile(strike, spot):
        return 0.25 - 0.1 * np.tanh(4 * np.log(strike / spot))

    store(black_chain((18, 30, 95), vol=smile, half_spread=0.001, strikes=np.arange(250.0, 650, 5)))
    row, surface, tau = volcli.history().table.row(0, named=True), volcli.fit(DAY).surface, 30 / 365
    put, call = surface.iv_at_delta([-0.25, 0.25], tau)
    assert row["atm_30"] == pytest.approx(surface.iv(0, tau), abs=5e-4)
    assert (row["put_30"], row["call_30"], row["risk_reversal_30"]) == pytest.approx((put, call, call - put), abs=6e-4)
    strikes = np.linspace(200, 700, 2001)
    prices = surface.price(strikes, tau, strikes > surface.carry.forward(tau)) * np.exp(0.05 * tau)
    assert row["variance_swap_30"] == pytest.approx(
        np.sqrt(2 / tau * np.trapezoid(prices / strikes**2, strikes)), abs=6e-4
    )


def test_wings_that_no_quote_reaches_are_null():
    store(chain(DAY, strikes=np.array([99.0, 100.0, 101.0, 102.0])))
    row = volcli.history().table.row(0, named=True)
    assert row["atm_30"] == pytest.approx(0.3, abs=1e-3)
    assert (row["risk_reversal_30"], row["variance_swap_30"], row["cboe_30"]) == (None, None, None)


def test_cboes_formula_gives_the_white_papers_index(real):
    wide = pl.read_csv(real / "chains/vix_white_paper.csv")
    minutes, rates = {"near": 35_924, "next": 46_394}, {"near": 0.000305, "next": 0.000286}
    terms = {"tau": pl.col("term").replace_strict(minutes) / 525_600, "rate": pl.col("term").replace_strict(rates)}
    sides = (
        wide.select(
            pl.col("strike").cast(float), is_call=right == "call", bid=f"{right}_bid", ask=f"{right}_ask", **terms
        )
        for right in ("call", "put")
    )
    quotes = pl.concat(sides).sort("tau")
    expiries = quotes.group_by("tau", "rate", maintain_order=True).len("size")
    tau, variance = expiries["tau"].to_numpy(), cboe_variances(PackedQuotes(expiries, quotes))
    assert 100 * np.sqrt(np.interp(30 / 365, tau, tau * variance) * 365 / 30) == pytest.approx(13.6858, abs=5e-5)


def test_spys_variance_swap_is_near_the_vix(real_store):
    table = volcli.history(data="october").table
    vix = table.select(as_known_on(table["date"], load_series(), ["vix"])).to_series()
    assert (100 * table["variance_swap_30"] - vix).abs().median() < 0.3


def test_the_forecast_beats_trailing_vol_on_yum(real):
    volcli.load_events(real / "events/earnings_yum.csv")
    volcli.import_chains(real / "chains/yum_2017_2018.parquet", volcli.ImportOptions(rate="1.5%"))
    later = (252 * (pl.col("return") ** 2).rolling_mean(21).shift(-21)).sqrt()
    table = volcli.history().table.select(pl.col("realized_forecast_30", "realized_20") - later).drop_nulls()
    forecast, trailing = table.select((pl.all() ** 2).mean().sqrt()).row(0)
    assert forecast < 0.85 * trailing


def test_the_forecast_beats_trailing_vol_on_spx(real):
    volcli.import_chains(real / "chains/spx_2003_2013.parquet", volcli.ImportOptions(rate="2%"))
    later = (252 * (pl.col("return") ** 2).rolling_mean(21).shift(-21)).sqrt()
    table = volcli.history().table.select(pl.col("realized_forecast_30", "realized_20") - later).drop_nulls()
    forecast, trailing = table.select((pl.all() ** 2).mean().sqrt()).row(0)
    assert forecast < 0.98 * trailing


def test_realized_vol_waits_for_twenty_returns_and_passes_over_a_split():
    spots, chains = walk(22)
    chains[-1] = chain(SESSIONS[21], spots[-1] / 1.25, strikes=STRIKES / 1.25, expiries=FRIDAYS[6::2])
    store(pl.concat(chains))
    realized = volcli.history().table["realized_20"]
    assert realized.count() == 2
    assert realized[-1] == pytest.approx(np.diff(np.log(spots))[-20:].std(ddof=1) * 252**0.5, rel=1e-3)


def test_given_closes_fill_the_days_without_quotes():
    spots, chains = walk(25)
    pl.DataFrame({"Date": SESSIONS[:25], "Close": spots}).write_csv("closes.csv")
    store(chains[-1].drop("spot"), spot="closes.csv")
    expected = np.diff(np.log(spots))[-20:].std(ddof=1) * 252**0.5
    assert volcli.history().table["realized_20"].to_list() == pytest.approx([expected])


def test_rank_and_percentile_need_a_year(small):
    table = volcli.history().table
    assert table["iv_rank"][:251].count() == 0
    vols = table["atm_30"].to_numpy()
    for day in (251, 300, len(vols) - 1):
        year = vols[day - 251 : day + 1]
        assert table["iv_rank"][day] == pytest.approx(100 * (year[-1] - year.min()) / np.ptp(year))
        assert table["iv_percentile"][day] == pytest.approx(100 * np.mean(year[:-1] < year[-1]))


def test_only_new_days_are_fitted_and_later_days_change_nothing(fitted):
    _, chains = walk(24)
    store(pl.concat(chains[:22]))
    assert not fitted
    before = volcli.history().table
    volcli.today()
    store(pl.concat(chains[22:]))
    after = volcli.history().table
    assert fitted == SESSIONS[:24]
    assert_frame_equal(before, after.head(22), rel_tol=1e-12)
    store(pl.concat(chains), "whole")
    assert_frame_equal(after, volcli.history().table, rel_tol=1e-9)


def test_a_replaced_day_new_filters_and_new_events_are_taken_in(fitted):
    store(pl.concat(chain(date, move=0.05) for date in SESSIONS[:3]))
    volcli.history()
    store(chain(SESSIONS[1], vol=0.4, move=0.05), replace=True)
    assert volcli.history().table["atm_7"].to_list() == pytest.approx([0.3, 0.4, 0.3], abs=1e-3)
    volcli.load_events(pl.DataFrame({"date": [REPORT], "when": "amc"}), symbol="ACME")
    assert volcli.history().table["event_date"].to_list() == [REPORT] * 3
    assert fitted == [*SESSIONS[:3], SESSIONS[1]]
    quotes = volcli.history().table["quotes"]
    volcli.set_filters(None, volcli.FilterOptions(max_spread=0.01))
    assert (volcli.history().table["quotes"] < quotes).all()


def test_a_map_implies_no_events_and_lends_its_fits_to_the_history(fitted):
    chains = pl.concat(walk(12, move=0.05)[1])
    volcli.load_events(pl.DataFrame({"date": [REPORT], "when": "amc"}), symbol="ACME")
    store(chains)
    features = volcli.correlate(window=5).table
    assert read_figures(open_catalogue("test"))["events"].count() == 0
    with pytest.raises(ValueError, match="without events"):
        Figures(open_catalogue("test"), "ACME", 1, with_events=False).rows(pl.lit(True), ["realized_forecast_30"])
    table = volcli.history().table
    assert fitted == SESSIONS[:12]
    assert table["event_move"].count() == 12
    assert_frame_equal(features, volcli.correlate(window=5).table, check_exact=True)
    store(chains, "other")
    assert_frame_equal(table, volcli.history().table, check_exact=True)


def test_a_days_figures_do_not_depend_on_the_days_beside_it(monkeypatch):
    store(pl.concat(walk(6, strikes=np.arange(70.0, 140))[1]))
    together = volcli.history().table
    shutil.rmtree(open_catalogue("test").folder / "derived")
    for name in ("_FEWEST_QUOTES", "_MOST_QUOTES", "_SNAPSHOTS_AT_ONCE"):
        monkeypatch.setattr(updating, name, 1)
    assert_frame_equal(together, volcli.history().table, rel_tol=1e-12)


def test_of_a_dense_expiry_far_from_30_days_only_the_nearest_strikes_are_read():
    store(black_chain((25, 35, 200, 500), strikes=np.arange(410.0, 510)))
    catalogue = open_catalogue("test")
    reading = read_for_figures(Universe(catalogue, Filters().every_sound_quote()), catalogue.snapshots())
    assert reading.expiries["is_whole"].to_list() == [True, True, False, False]
    assert reading.whole.expiries["size"].to_list() == [200, 200]
    far = reading.sound.unpacked(["tau", "strike", "forward", "is_whole"]).remove("is_whole")
    places = far.group_by("tau").agg(place=(pl.col("strike") - pl.col("forward")).ceil())["place"]
    assert places.to_list() == [list(range(-7, 9))] * 2


def test_the_borrow_rate_is_that_of_each_snapshots_carry(stocks):
    dataset = Dataset(stocks, "SIM.A")
    rows = Figures(dataset.catalogue, None, 1).rows(pl.col("symbol") == "SIM.A", [*SNAPSHOT_KEY, "smiles"])
    smiles, carries = unnested(rows, "smiles").drop_nulls("borrow"), dataset.carries(dt.date.min, dt.date.max)
    assert len(smiles) and any(carry.dividends for carry in carries.values())
    days = smiles.select("date", "tau").rows()
    expected = [np.interp(tau, carries[day].taus, carries[day].borrow_rates()) for day, tau in days]
    assert smiles["borrow"].to_list() == pytest.approx(expected, abs=1e-12)


def test_one_underlying_is_fitted_alone_and_a_damaged_table_is_made_again(fitted, home):
    store(pl.concat([chain(DAY), chain(DAY, vol=0.5, symbol="BETA")]))
    alone = volcli.history(symbol="beta").table
    assert len(fitted) == 1
    assert_frame_equal(volcli.history().table.tail(1), alone)
    assert len(fitted) == 2
    [path] = home.glob("datasets/test/derived/*")
    path.write_bytes(path.read_bytes()[:200])
    assert_frame_equal(volcli.history().table.tail(1), alone)


def test_a_snapshot_within_the_day_reads_no_later_one():
    def at(date, hour, spot):
        return chain(date, spot).with_columns(date=dt.datetime.combine(date, dt.time(hour)))

    store(
        pl.concat([at(DAY, 11, 99.0), at(DAY, 16, 100.0), at(SESSIONS[1], 11, 101.0), at(SESSIONS[1], 16, 98.0)]),
        snapshots="all",
    )
    assert volcli.history().table["return"].to_list() == [None, None, *map(pytest.approx, np.log([1.01, 0.98]))]
    row = volcli.today(f"{SESSIONS[1]} 12:00").underlyings.row(0, named=True)
    assert (row["spot"], row["spot_change"], row["previous"]) == (101, 1, DAY)


@pytest.mark.parametrize("symbol", ["ACME", None, "OTHER"])
def test_a_planted_event_is_recovered_within_3_percent(symbol):
    store(chain(DAY, move=0.06))
    volcli.load_events(pl.DataFrame({"date": [REPORT], "when": "after close"}), symbol=symbol)
    event = volcli.events().events.row(0, named=True)
    assert event["move"] == pytest.approx(0.06, rel=0.03)
    assert event["date"] == (dt.date(2023, 10, 27) if symbol == "OTHER" else REPORT)
    assert volcli.today().underlyings["ex_events_30"][0] == pytest.approx(0.3, abs=0.005)


def test_a_small_event_in_the_first_expiry_is_recovered_from_rounded_prices():
    day = REPORT - dt.timedelta(1)
    store(chain(day, move=0.025, strikes=np.arange(70.0, 140)))
    volcli.load_events(pl.DataFrame({"date": [REPORT], "when": "after close"}), symbol="ACME")
    assert volcli.events().events["move"][0] == pytest.approx(0.025, rel=0.03)


class Interpolation:
    """A user's model, which knows nothing of the clock."""

    def calibrate(self, snapshot):
        return volcli.Surface.through(snapshot, snapshot.quotes)


@pytest.mark.parametrize("model", ["mixture", "svi", "heston-slices", Interpolation])
def test_between_expiries_an_events_variance_comes_on_its_day(model):
    store(chain(DAY, move=0.06, expiries=[*FRIDAYS[:3], *FRIDAYS[5::2]]))
    volcli.load_events(pl.DataFrame({"date": [REPORT], "when": "after close"}), symbol="ACME")
    taus = ((REPORT - DAY).days + np.arange(2)) / 365
    expected = np.sqrt(0.3**2 + np.array([0, 0.06**2]) / taus)
    assert volcli.fit(DAY, model).surface.iv(0, taus) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("when", "realized"), [("after close", 1.1 / 1.01), (None, 1.1)])
def test_a_past_event_has_its_price_and_its_outcome(when, realized):
    days = zip(SESSIONS[15:18], (100.0, 101.0, 110.0), strict=True)
    store(pl.concat(chain(date, spot, move=0.06) for date, spot in days))
    volcli.load_events(
        pl.DataFrame({"date": [REPORT], "when": when}, {"date": pl.Date, "when": pl.String}), symbol="ACME"
    )
    assert volcli.events(REPORT).past.is_empty()
    (past,) = volcli.events().past.filter("is_own").iter_rows(named=True)
    assert (past["move"], past["realized"]) == (pytest.approx(0.06, rel=0.05), pytest.approx(np.log(realized)))


def test_the_demos_earnings_are_recovered(stocks):
    table = volcli.history(data=stocks).table.filter(pl.col("event_days") <= 21, event_name="earnings")
    moves = dict(table.group_by("symbol").agg(pl.median("event_move")).rows())
    assert (moves["SIM.A"], moves["SIM.C"], moves["SIM.G"]) == pytest.approx((0.04, 0.08, 0.11), rel=0.03)


def test_a_watch_list_is_sorted_and_filtered_with_its_own_exit_code(stocks, cli):
    today = ("today", "--data", stocks)
    rows = cli(*today, "--sort", "atm_30", "--json").json["underlyings"]
    assert [row["atm_30"] for row in rows] == sorted((row["atm_30"] for row in rows), reverse=True)
    assert rows[0]["borrow_30"] == pytest.approx(0.18, abs=0.02)
    earlier = volcli.history(data=stocks, symbol=rows[0]["symbol"]).table["atm_30"]
    assert rows[0]["atm_30_change"] == pytest.approx(earlier[-1] - earlier[-2])
    matched = cli(*today, "--when", "borrow_30 > 0.1 and iv_rank >= 0", "--json")
    assert (matched.code, [row["symbol"] for row in json.loads(matched.out)["underlyings"]]) == (3, ["SIM.G"])
    assert cli(*today, "--when", "atm_30 > 5").code == 0
    assert "cannot be told for 8 of 8" in cli(*today, "2023-03-01", "--when", "iv_rank > 80").out


@pytest.mark.parametrize(
    "when", ["iv_rnk > 80", "iv_rank >", "iv_rank", "symbol > 3", "__import__('os')", "", "spot > 1 spot"]
)
def test_a_wrong_condition_is_a_wrong_call(stocks, cli, when):
    assert cli("today", "--data", stocks, "--when", when).code == 2


@pytest.mark.parametrize(
    ("when", "meant"),
    [
        ("atm_30 > 30", "0.3, or 30%"),
        ("iv_rank > 50 AND (40 <= realized_20)", "0.4, or 40%"),
        ("atm_30 - realized_20 > 2", "0.02, or 2%"),
        ("abs(atm_30_change) > 1.5", "0.015, or 1.5%"),
        ("risk_reversal_30 < -3", "-0.03, or -3%"),
        ("atm_30 between 20 and 30", "0.2, or 20%"),
        ("iv_rank > 0.8", "Write 80"),
    ],
)
def test_a_number_in_other_units_is_refused(stocks, when, meant):
    with pytest.raises(volcli.UsageError) as refused:
        volcli.today(data=stocks, when=when)
    assert meant in refused.value.next_step


@pytest.mark.parametrize("when", ["atm_30 > 30%", "100 * atm_30 > 30", "(atm_30 > 30 %) and spot_change < 500"])
def test_a_vol_may_be_written_as_a_percentage(stocks, when):
    assert 0 < volcli.today(data=stocks, when=when).matched == volcli.today(data=stocks, when="atm_30 > 0.3").matched


@pytest.mark.parametrize("command", ["today", "history", "events", "events --past"])
@pytest.mark.parametrize("symbol", [(), ("--symbol", "SIM.A")])
def test_each_view_fits_a_small_screen(stocks, cli, monkeypatch, command, symbol):
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli(*command.split(), "--data", stocks, *symbol, "-o", "table.csv")
    lines = shown.out.splitlines()
    assert (shown.code, "simulated" in lines[0]) == (0, True)
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert pl.read_csv("table.csv").columns[:2] == ["symbol", "date"]


def test_a_stored_table_is_read_without_the_fit_or_a_calendar(stocks):
    code = f"import sys; from volcli.api.today import today; today(data={stocks!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"holidays", "volcli.models.mixture"} & set(loaded)


def test_a_window_is_of_sessions_though_a_day_is_missing():
    spots = 100 * np.exp(np.cumsum([0, 0, 0.1, *np.resize([0.01, 0.01, -0.01, -0.01], 20)]))
    days = [day for day in zip(SESSIONS, spots, strict=False) if day[0] != SESSIONS[10]]
    store(pl.concat(chain(date, spot, expiries=FRIDAYS[8:9]) for date, spot in days))
    realized = volcli.history().table["realized_20"]
    # The two sessions about the missing close cancel, and count in the 20 with no move.
    assert realized[-1] == pytest.approx(np.sqrt(252 * 18 * 0.01**2 / (20 - 22 / 20)))
    assert (realized[-2] > 0.35, realized.count()) == (True, 3)


def test_a_jump_that_the_quotes_foresaw_is_an_event_without_a_calendar():
    dates = np.busday_offset(REPORT, np.arange(-50, 3)).tolist()
    returns = np.resize([0.01, -0.01], len(dates))
    returns[-2] = -0.15
    spots = 100 * np.exp(returns.cumsum())
    pl.DataFrame({"Date": dates, "Close": spots}).write_csv("closes.csv")
    forecasts = []
    for move in (0.08, 0.0):
        chains = pl.concat(chain(date, spot, move=move) for date, spot in zip(dates[-7:], spots[-7:], strict=True))
        store(chains.drop("spot"), spot="closes.csv", name=f"move{100 * move:.0f}")
        forecasts.append(volcli.today().underlyings["realized_forecast_30"].item())
        assert volcli.screen("latest", model="linear").surfaces["realized_forecast_30"].item() == pytest.approx(
            forecasts[-1], abs=0.002
        )
    assert forecasts[0] == pytest.approx(0.01 * 252**0.5, abs=0.005)
    assert forecasts[1] > 0.4


def test_an_alert_finds_those_with_no_event_soon_and_doubts_an_unlisted_one(cli):
    moves = {"FAR": 0.0, "NONE": 0.0, "STEP": 0.06}
    store(pl.concat(chain(DAY, move=move, symbol=name, expiries=FRIDAYS[:8]) for name, move in moves.items()))
    volcli.load_events(pl.DataFrame({"date": [DAY + dt.timedelta(100)], "when": "after close"}), symbol="FAR")
    assert volcli.today().underlyings["event_days_least", "event_days"].rows() == [(100, 100), (None, None), (18, 25)]
    for when, symbols in {
        "event_days > 10": ["FAR", "NONE", "STEP"],
        "event in > 20": ["FAR", "NONE"],
        "event_days < 30": ["STEP"],
        "event_days is null": ["NONE"],
    }.items():
        assert volcli.today(when=when).underlyings["symbol"].to_list() == symbols
    assert "18 to 25" in cli("today").out


def test_the_watch_lists_headings_name_their_columns(stocks):
    for column in COLUMNS:
        assert volcli.today(data=stocks, sort=column.label).sort == column.name
    rows = volcli.today(data=stocks).underlyings
    found = volcli.today(data=stocks, when="30d > 30% and skew < 0 and move > -50% and symbol <> 'rank'")
    assert 0 < found.matched == len(rows.filter(pl.col("atm_30") > 0.3, pl.col("risk_reversal_30") < 0))
    with pytest.raises(volcli.UsageError, match="is a decimal"):
        volcli.today(data=stocks, when="premium > 3")
    for name, meant in (("realized_fore", "realized_forecast_30"), ("zzz", "premium")):
        with pytest.raises(volcli.UsageError) as refused:
            volcli.today(data=stocks, sort=name)
        assert meant in refused.value.next_step and len(refused.value.next_step) < 120


@pytest.mark.parametrize(
    "when", ["skew < -0.5", "0.1 < Change", "30d - realized > 0.5", "30d > 0.3 and premium between 0.2 and 0.8"]
)
def test_a_number_that_a_heading_could_reach_in_two_units_is_refused(stocks, when):
    with pytest.raises(volcli.UsageError, match="could be read two ways"):
        volcli.today(data=stocks, when=when)


def test_a_heading_takes_percentages_and_small_decimals(stocks):
    spellings = ("skew < -0.5%", "skew < -0.005", "risk_reversal_30 < -0.005")
    (matched,) = {volcli.today(data=stocks, when=when).matched for when in spellings}
    assert matched


def test_sorting_one_underlying_is_said_to_have_no_effect(stocks):
    with pytest.warns(NoEffect, match="one underlying"):
        volcli.today(data=stocks, symbol="SIM.D", sort="atm_30")


def test_a_surface_shows_every_tenor_that_was_asked_for(stocks, cli, monkeypatch):
    monkeypatch.setenv("LINES", "24")
    tenors = [str(days) for days in range(5, 80, 5)]
    shown = cli("surface", "latest", "--data", stocks, "--symbol", "SIM.D", "--tenors", ",".join(tenors)).out
    assert set(tenors) <= {line.split()[0] for line in shown.splitlines() if line.strip()}


def test_a_fit_draws_the_expiry_nearest_a_term(stocks, cli):
    day = volcli.today(data=stocks).date
    by_term, by_date, usual = (
        cli("fit", "latest", "--data", stocks, "--symbol", "SIM.D", *expiry).out.splitlines()[1:]
        for expiry in (["--expiry", "90d"], ["--expiry", str(day + dt.timedelta(90))], [])
    )
    assert by_term == by_date != usual


@pytest.mark.parametrize(("days", "count"), [(298, 1), (494, 0)])
def test_a_step_is_an_event_only_within_a_year(days, count):
    def chain(term, jump):
        vol = np.sqrt(0.3**2 + jump**2 * 365 / term)
        return black_chain(days=(term,), vol=lambda *_: vol)

    terms = {32: 0, 60: 0, 123: 0, 214: 0, days: 0, days + 28: 0.25}
    store(pl.concat(chain(term, jump) for term, jump in terms.items()))
    assert len(volcli.events().events.filter(pl.col("move") > 0.2)) == count


def test_a_price_under_exercise_value_at_a_stale_spot_is_explained():
    chain = black_chain(strikes=np.arange(400, 560, 10))
    tau = (chain["expiry"] - DAY).dt.total_days() / 365
    prices = volcli.option_price(
        volcli.Contracts(chain["strike"], tau, chain["right"], 450, rate=0.05, american=True), 0.2
    )
    store(chain.with_columns(bid=(prices - 0.01).clip(0), ask=prices + 0.01, spot=449.5), exercise="american")

    def spots_in(result):
        return [note.as_record()["spot"] for note in result.notes if note.kind == "under exercise value"]

    deep = volcli.price(DAY, strike=550, expiry="30d", right="put")
    assert deep.price == pytest.approx(100, abs=0.03)
    for result in (deep, volcli.price(DAY, legs="+100 shares, +1 550P", expiry="30d"), volcli.chain(DAY)):
        assert spots_in(result) == pytest.approx([450], abs=0.03)
    assert not spots_in(volcli.price(DAY, strike=450, expiry="30d", right="put"))


def test_prices_without_spreads_give_the_same_figures():
    chain = black_chain(days=(20, 45, 100), half_spread=0.0)
    store(chain.with_columns(pl.col("bid") - 0.001, pl.col("ask") + 0.001), "spreads")
    store(chain.rename({"ask": "mid"}).drop("bid"), "mids")
    spreads, mids = (volcli.history(data=name).table["atm_30"].item() for name in ("spreads", "mids"))
    assert mids == pytest.approx(spreads, abs=5e-4)
    assert volcli.screen("latest", data="mids").quotes > 0


def test_the_roll_of_a_future_is_no_return():
    """Futures fall by 4% an expiry, and all move alike. The first expires within the history."""
    moves = np.random.default_rng(0).normal(0, 0.01, 12)
    expiries, parts = [SESSIONS[5], *FRIDAYS[7::2]], []
    for date, level in zip(SESSIONS, np.exp(moves.cumsum()), strict=False):
        for place, expiry in enumerate(expiries):
            if expiry > date:
                future, days = 80 * level * 0.96**place, [(expiry - date).days]
                parts.append(black_chain(days, date, future, 0.0, lambda *_: 0.3).with_columns(symbol=pl.lit("CL")))
    quotes = pl.concat(parts).drop("iv")
    options = {"venue": "cme", "rate": 0.0}
    store(quotes, **options)
    table = volcli.history().table
    assert table["return"][1:].to_numpy() == pytest.approx(moves[1:], abs=1e-5)
    assert table["realized_10"][-1] == pytest.approx(moves[-10:].std(ddof=1) * 252**0.5, abs=1e-4)
    learned_from = history_of(Dataset("test")).returns()["daily_return"]
    assert learned_from[1:].to_numpy() == pytest.approx(moves[1:], abs=1e-5)
    on_the_day = volcli.read_snapshot(quotes.filter(date=SESSIONS[5]), volcli.ImportOptions(**options))
    assert _roll_of(on_the_day, Dataset("test")) == pytest.approx(np.log(0.96), abs=1e-5)
