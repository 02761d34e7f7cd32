"""The screen's ranking: its three levels, stale quotes, the evidence, and the spreads that it proposes."""

import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import QuantLib as ql
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, skewed, store
from volcli import PickFilters
from volcli.analysis.screen import batches, evidence, survey
from volcli.store import screens
from volcli.store.catalogue import DERIVED, folder_of
from volcli.store.datasets import Dataset

STRIKES = np.arange(80.0, 121)
TERMS = (18, 32, 46, 74, 109)
DATES = np.busday_offset(DAY, np.arange(12)).tolist()


def stock(symbol, vol=lambda _: 0.3, date=DAY, terms=TERMS, bump=lambda _: 0, spot=100.0):
    """A chain of fixed expiries, with a `vol` for each term and a `bump` for each strike."""
    return pl.concat(
        black_chain(
            ((DAY - date).days + days,), date, spot, 0.0, lambda k, _, days=days: vol(days) + bump(k), 0.02, STRIKES
        )
        for days in terms
    ).with_columns(symbol=pl.lit(symbol))


def forget(pattern="*"):
    """Deletes what earlier screens left in memory and in the store."""
    batches._recent.clear()
    for path in (folder_of("test") / DERIVED).glob(pattern):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def assert_same(first, second):
    for name, value in vars(first).items():
        if isinstance(value, pl.DataFrame):
            assert_frame_equal(value, getattr(second, name), check_exact=True)
        else:
            assert value == getattr(second, name), name


def scaled(chain, factor, strikes, days=32):
    chosen = (
        pl.col("strike").cast(int).is_in(strikes)
        & (pl.col("right") == "put")
        & (pl.col("expiry") == DAY + dt.timedelta(days))
    )
    return chain.with_columns(pl.col("bid", "ask") * pl.when(chosen).then(factor).otherwise(1))


def test_a_day_without_picks_still_has_both_lists_and_no_story_fills_them():
    generator = np.random.default_rng(0)
    store(stock("AAA", bump=lambda strike: generator.normal(0, 0.001, np.shape(strike))), rate=0.0)
    result = volcli.screen(DAY, top=10)
    assert result.picks.is_empty()
    for rows, sign in ((result.cheap, -1), (result.rich, 1)):
        assert rows["expiry"].value_counts()["count"].to_list() == [2] * 5
        assert (sign * rows["left"] > 0).all()
        assert rows["delta"].abs().min() >= 0.05
        assert rows["worth"].is_sorted(descending=True)
        assert rows["cost_money"].to_list() == pytest.approx([2.65] * 10)
        gain = sign * (rows["limit"] - rows["mid"]) + rows["earns"] * rows["gap_money"].abs() / 100
        assert gain.is_between(0.0065, 0.0165).all()
    assert_frame_equal(volcli.screen(DAY, top=3).rich, result.rich.head(3))


PLANTED = [(32, 3), (46, 2), (74, 3), (46, -3), (18, 3), (109, -3)]


# Where vols fall with the term, a first expiry that is a little low is still over the later spans, and is not cheap.
@pytest.mark.parametrize(
    ("days", "points", "slope"),
    [*((*planted, slope) for planted in PLANTED for slope in (-0.01, 0, 0.01)), (18, -3, 0), (18, -3, 0.01)],
)
def test_a_planted_expiry_is_found_at_its_own_level(days, points, slope):
    store(stock("AAA", lambda term: 0.3 + slope * np.log(term / 46) + points / 100 * (term == days)), rate=0.0)
    result = volcli.screen(DAY)
    [found] = result.expiries.filter(pl.col("verdict") != "in line").to_dicts()
    assert (found["expiry"], found["verdict"]) == (DAY + dt.timedelta(days), "rich" if points > 0 else "cheap")
    assert 0.5 < found["gap"] / points < 1.2
    assert result.flagged == 0
    calendar = volcli.propose(result, found["number"], "expiry")
    assert calendar.legs.filter(expiry=found["expiry"])["quantity"].item() == -np.sign(points)
    assert (calendar.kind, calendar.legs["strike"].n_unique(), calendar.fair > calendar.ask) == ("calendar", 1, True)


@pytest.mark.parametrize("events", [(1,), (25,), (40,), (60,), (25, 60), (10, 100), (25, 40), (40, 60), (100,)])
def test_an_event_is_no_mispricing(events):
    store(stock("AAA", lambda days: np.sqrt(0.09 + 0.08**2 * 365 / days * sum(day < days for day in events))), rate=0.0)
    assert set(volcli.screen(DAY).expiries["verdict"]) <= {"in line"}


def test_a_first_expiry_without_a_weekend_is_not_cheap_in_a_flat_chain():
    store(stock("AAA", terms=(4, 11, 18, 32, 46)), rate=0.0)
    assert volcli.screen(DAY).expiries_off == 0


def test_a_planted_underlying_is_found_at_its_own_level_and_filters_apply(cli):
    generator = np.random.default_rng(1)
    levels = {
        (symbol, date): 0.3 + generator.normal(0, 0.004) for symbol in ("AAA", "BBB", "CCC") for date in DATES[:8]
    }
    levels["BBB", DATES[7]] += 0.05
    store(pl.concat(stock(name, lambda _, vol=vol: vol, date) for (name, date), vol in levels.items()), rate=0.0)
    pl.DataFrame({"symbol": "CCC", "date": DAY + dt.timedelta(80)}).write_csv("events.csv")
    result = volcli.screen("latest")
    assert result.surfaces["symbol", "history_verdict"].rows()[0] == ("BBB", "rich")
    assert result.surfaces["history_verdict"].to_list()[1:] == ["in line"] * 2
    printed = [line.split() for line in cli("screen", "latest", "--level", "surface").out.splitlines()]
    rows = [words for words in printed if words[:1] in (["1"], ["2"], ["3"]) and words[1].isupper()]
    assert [(words[0], words[2]) for words in rows] == [("1", "rich"), ("2", "in"), ("3", "in")]
    assert not {"buy", "sell"} & {word for words in rows for word in words}
    assert (result.flagged, set(result.expiries["verdict"]) <= {"in line"}) == (0, True)
    assert set(volcli.screen("latest", filters=PickFilters(symbols="aaa, ccc")).ranking["symbol"]) == {"AAA", "CCC"}
    volcli.load_events("events.csv")
    reporting, quiet = (volcli.screen("latest", filters=PickFilters(events=which)) for which in ("with", "without"))
    assert set(reporting.ranking["symbol", "expiry"].rows()) == {("CCC", DAY + dt.timedelta(109))}
    assert len(reporting.ranking) + len(quiet.ranking) == len(result.ranking)


def test_an_absurd_quote_is_stale_and_a_planted_one_beside_it_is_a_pick():
    store(scaled(scaled(stock("AAA"), 4, [92]), 1.15, [96]), rate=0.0)
    result = volcli.screen(DAY)
    assert (result.chain.filter("is_stale")["strike"].to_list(), result.picks["strike"].to_list()) == ([92], [96])
    assert (result.stale, 92.0 in result.ranking.filter(expiry=DAY + dt.timedelta(32))["strike"]) == (1, False)
    assert [note.facts for note in result.notes if note.kind == "stale quotes"] == [{"quotes": 1}]


@pytest.mark.parametrize(("volume", "picks"), [(1, []), (500, ["BBB"])])
def test_where_a_feed_freezes_quotes_only_one_that_has_traded_is_a_pick(volume, picks, monkeypatch):
    monkeypatch.setattr("volcli.store.pool._PEERS", 1)
    frozen, planted = scaled(stock("AAA"), 2.5, [88, 92, 96]), scaled(stock("BBB"), 1.05, [97])
    store(pl.concat([frozen, planted]).with_columns(volume=volume), rate=0.0)
    result = volcli.screen(DAY)
    assert result.picks["symbol"].to_list() == picks
    for model in (None, "linear"):
        assert volcli.screen(DAY, symbol="BBB", model=model).picks["symbol"].to_list() == picks
    traded = volcli.backtest(symbol="BBB").table.filter(strategy="screen")
    assert traded["symbol"].to_list() == picks
    assert (result.chain.filter(symbol="AAA", expiry=DAY + dt.timedelta(32))["fair_iv"] - 0.3).abs().max() < 1e-3


def test_in_a_frozen_feed_volume_does_not_vouch_for_a_quote_among_stale_ones():
    frozen, planted = scaled(stock("AAA"), 2.5, [88, 92, 96]), scaled(stock("BBB"), 1.05, [94, 97])
    store(pl.concat([frozen, planted]).with_columns(volume=pl.when(strike=97).then(500).otherwise(1)), rate=0.0)
    assert volcli.screen(DAY).flagged == 0


def days_with_bumps(persistence, dates=DATES, terms=(74,)):
    """Two stocks whose strikes are off by bumps, of which a share is left the next day."""
    generator, chains = np.random.default_rng(2), []
    for symbol in ("AAA", "BBB"):
        bumps = generator.normal(0, 0.003, len(STRIKES))
        for date in DATES:
            bumps = persistence * bumps + generator.normal(0, 0.003 * (1 - persistence**2) ** 0.5, len(STRIKES))
            chain = stock(symbol, date=date, terms=terms, bump=lambda k, bumps=bumps: np.interp(k, STRIKES, bumps))
            chains.append(chain.filter(pl.col("date").is_in(dates)))
    return pl.concat(chains)


@pytest.mark.parametrize("persistence", [0, 0.8])
def test_the_evidence_recovers_how_fast_gaps_close(persistence):
    store(days_with_bumps(persistence), rate=0.0)
    found = volcli.screen("latest").evidence.filter(kind="strike").row(0, named=True)
    assert found["closed_next"] == pytest.approx(1 - persistence, abs=0.12)
    assert found["closed_five"] == pytest.approx(1 - persistence**5, abs=0.25)
    assert found["earned_next"] == pytest.approx(1 - persistence, abs=0.2)
    # Two half spreads and fees, over a vega of about 0.13.
    assert found["mid_next"] - found["net_next"] == pytest.approx(0.053 / 0.13, rel=0.3)
    assert not found["has_edge"]
    assert found["closes"] == pytest.approx(1 - persistence, abs=0.15)


def evidence_from(closes, luck=0.0, days=60):
    """The strikes' evidence on random gaps, of which a share `closes` by their traits, give or take each day's luck."""
    generator, count = np.random.default_rng(5), 200 * days
    snapshot, gap = np.repeat(np.arange(days), 200), generator.normal(0, 1, count)
    cases = pl.DataFrame({"snapshot": snapshot, "gap": gap, "usual": 1.0})
    cases = cases.with_columns(tau=generator.exponential(0.4, count), inset=generator.integers(0, 30, count))
    share = evidence.case_traits(cases, "strike") @ closes + generator.normal(0, luck, days)[snapshot]
    later = (1 - share) * gap + generator.normal(0, 0.5, count)
    sums = evidence._moments(cases.with_columns(gap_next=later, steady=later - gap), "strike", days)
    moments, counts = (np.stack([values] * len(evidence.KINDS), axis=1) for values in sums)
    return evidence._coefficients(moments, counts)[0]


def test_the_shares_follow_a_markets_own_traits_however_far_from_the_first_guess():
    truth = np.array([0.5, 0.1, 0.1, -0.5])
    closes, earns = evidence_from(truth, days=250)
    assert closes == pytest.approx(truth, abs=0.06)
    assert earns == pytest.approx(truth, abs=0.06)


def test_the_shares_are_not_taken_from_a_few_days_luck():
    """Eight days' own mean has a standard error of 0.35."""
    guess = evidence._FIRST_GUESSES[0, 0]
    assert evidence_from(guess, luck=1.0, days=8)[0] == pytest.approx(guess, abs=0.1)


def test_a_venues_own_fee_is_in_the_cost_the_limit_and_the_backtest(tmp_path):
    terms = (Path(volcli.__file__).parent / "market/venues/us.toml").read_text().split("[products")[0]
    (venue := tmp_path / "dear.toml").write_text(terms + "fee = 5")
    generator = np.random.default_rng(0)
    chains = (stock("AAA", date=day, bump=lambda k: generator.normal(0, 0.001, np.shape(k))) for day in DATES[:2])
    store(pl.concat(chains), rate=0.0, venue=str(venue))
    rows = volcli.screen(DAY).rich
    assert rows["cost_money"].to_list() == pytest.approx([2 + 5] * len(rows))
    assert (rows["limit"] - rows["mid"] + rows["earns"] * rows["gap_money"] / 100).is_between(0.05, 0.06).all()
    traded = volcli.backtest(volcli.Rules(hold=1), legs="1 atmC")
    assert (traded.rules.fee, traded.totals["legs"]["fees"]) == (5, 10)


def test_a_fee_by_the_underlyings_price_is_capped_by_the_options(tmp_path, cli):
    terms = (Path(volcli.__file__).parent / "market/venues/us.toml").read_text().split("[products")[0]
    (venue := tmp_path / "by_price.toml").write_text(terms + "fee_of_underlying = 0.002\nfee_cap = 0.125")
    generator = np.random.default_rng(0)
    chains = (stock("AAA", date=day, bump=lambda k: generator.normal(0, 0.001, np.shape(k))) for day in DATES[:2])
    store(pl.concat(chains), rate=0.0, venue=str(venue))
    rows = volcli.screen(DAY, top=50).rich
    fees = np.minimum(0.2, rows["mid"].to_numpy() / 8)
    assert fees.min() < fees.max() == 0.2
    assert rows["cost_money"].to_numpy() == pytest.approx(2 + 100 * fees)
    traded = volcli.backtest(volcli.Rules(hold=1), legs="1 atmC, -1 15dP")
    legs = traded.table.drop_nulls("profit")
    prices = legs["entry_price", "exit_price"].to_numpy()
    assert legs["fees"].to_numpy() == pytest.approx(100 * np.minimum(0.2, prices / 8).sum(axis=1))
    assert (traded.rules.fee, len(legs)) == (None, 2)
    assert "venue's fees" in " ".join(cli("backtest", "--legs", "1 atmC", "--hold", "1").out.split())


def test_the_evidence_reads_no_later_day_and_each_day_is_judged_once(monkeypatch):
    store(days_with_bumps(0.5, DATES[:8]), rate=0.0)
    early = volcli.screen(DATES[7])
    store(days_with_bumps(0.5, DATES[8:]), rate=0.0)
    judged, fitted_quotes = [], survey.fitted_quotes

    def counting(catalogue, snapshots, threads):
        judged.extend(snapshots["date"].unique().sort())
        return fitted_quotes(catalogue, snapshots, threads)

    monkeypatch.setattr(survey, "fitted_quotes", counting)
    volcli.screen(DATES[10])
    assert judged == DATES[7:10]
    extended = volcli.screen(DATES[7])
    forget()
    for other in (extended, volcli.screen(DATES[7]), volcli.screen(DATES[7])):
        for name in ("evidence", "surfaces", "expiries", "ranking"):
            assert_frame_equal(getattr(early, name), getattr(other, name))


def test_a_loop_a_stored_screen_and_a_cold_one_agree_to_the_bit(monkeypatch):
    late = pl.concat(stock("CCC", date=date, terms=(74,)) for date in DATES[10:])
    store(pl.concat([days_with_bumps(0.5), late]), rate=0.0)
    surveys, fitted_quotes = [], batches.fitted_quotes
    monkeypatch.setattr(batches, "fitted_quotes", lambda *given: surveys.append(0) or fitted_quotes(*given))
    asked = [(date, symbol) for date in DATES[9:] for symbol in ("AAA", "BBB", "CCC")]
    asked.remove((DATES[9], "CCC"))
    looped = [volcli.screen(date, symbol=symbol) for date, symbol in asked]
    assert len(surveys) < len(asked) / 2
    assert [found.run is None for found in looped].count(True) == 1
    for (date, symbol), found in list(zip(asked, looped, strict=True))[-4:]:
        forget()
        assert_same(found, volcli.screen(date, symbol=symbol))
        batches._recent.clear()
        count = len(surveys)
        assert_same(found, volcli.screen(date, symbol=symbol))
        assert len(surveys) == count


def test_a_stored_screen_gives_way_to_new_quotes_to_a_removed_run_and_when_damaged():
    store(days_with_bumps(0.5, DATES[:3]).filter(symbol="AAA"), rate=0.0)
    first = volcli.screen("latest")
    volcli.remove_runs(first.run)
    assert volcli.screen("latest").run == volcli.show_run(first.run).run
    [path] = (folder_of("test") / DERIVED).glob("screen-*/findings-*")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    batches._recent.clear()
    assert_same(first, volcli.screen("latest"))
    store(stock("AAA", date=DATES[3], terms=(74,)), rate=0.0)
    assert volcli.screen("latest").date == DATES[3]


def test_findings_that_are_larger_than_their_room_are_not_stored(monkeypatch):
    store(days_with_bumps(0.5, DATES[:3]).filter(symbol="AAA"), rate=0.0)
    monkeypatch.setitem(screens._ROOM, "findings", 100)
    assert volcli.screen("latest").date == DATES[2]
    assert not list((folder_of("test") / DERIVED).glob("screen-*/findings-*"))


@pytest.mark.parametrize(("jump", "verdict"), [(0, "in line"), (0.05, "rich"), (-0.05, "cheap")])
def test_any_model_gives_a_verdict_against_the_day_before(jump, verdict):
    levels = 0.3 + 0.004 * (np.arange(9) % 2) * (np.arange(9) < 7) + jump * (np.arange(9) == 8)
    days = (stock("AAA", lambda _, vol=vol: vol, date) for vol, date in zip(levels, DATES, strict=False))
    store(pl.concat(days), rate=0.0)
    result = volcli.screen("latest", model="linear")
    assert (result.verdict, result.surface_gap) == (verdict, pytest.approx(100 * jump, abs=0.05))


@pytest.mark.parametrize("exercise", ["european", "american"])
def test_a_rich_body_does_not_lift_the_fair_value_of_its_wings(exercise):
    chain = stock("AAA", bump=lambda strike: 0.002 * (strike == 95))
    store(chain, rate=0.0, exercise=exercise)
    result = volcli.screen(DAY)
    fly = volcli.propose(result, result.ranking.filter(strike=95, expiry=DAY + dt.timedelta(32))["number"][0])
    true = volcli.option_price(volcli.Contracts(fly.legs["strike"], 32 / 365, "put", 100, rate=0.0), 0.3)
    assert fly.legs["fair_price"].to_list() == pytest.approx(true, abs=3e-4)
    assert fly.fair - fly.mid == pytest.approx(true @ [1, -2, 1] - fly.mid, rel=0.02)


def test_a_calendars_edge_is_its_expirys_gap_once():
    store(stock("AAA", lambda term: 0.3 + 0.03 * (term == 46)), rate=0.0)
    result = volcli.screen(DAY)
    [row] = result.expiries.filter(verdict="rich").to_dicts()
    legs = volcli.propose(result, row["number"], "expiry").legs
    contracts = volcli.Contracts(legs["strike"], np.array([46, 74]) / 365, legs["right"].cast(pl.String), 100, rate=0.0)
    assert legs["fair_price"].to_list() == pytest.approx(
        volcli.option_price(contracts, [row["fair_atm"], 0.3]), abs=2e-3
    )


def test_a_butterfly_holds_the_gap_and_has_its_legs_market_and_greeks(cli):
    store(scaled(stock("AAA", bump=lambda strike: skewed(strike, 100) - skewed(100, 100)), 1.15, [95]), rate=0.0)
    result = volcli.screen(DAY)
    fly = volcli.propose(result, 1)
    low, body, high = fly.legs.to_dicts()
    assert (fly.kind, fly.legs["quantity"].to_list(), low["strike"] + high["strike"]) == ("butterfly", [1, -2, 1], 190)
    assert fly.ask == pytest.approx(low["ask"] - 2 * body["bid"] + high["ask"])
    assert fly.fair - fly.mid == pytest.approx(2 * result.picks["gap_money"][0] / 100, abs=0.005)
    legs = [
        ql.BlackCalculator(ql.PlainVanillaPayoff(ql.Option.Put, leg["strike"]), 100, leg["iv"] * (32 / 365) ** 0.5)
        for leg in (low, body, high)
    ]
    assert fly.delta == pytest.approx(np.dot([1, -2, 1], [leg.delta(100) for leg in legs]), abs=2e-4)
    assert fly.vega == pytest.approx(np.dot([1, -2, 1], [leg.vega(32 / 365) for leg in legs]) / 100, abs=1e-4)
    assert cli("screen", str(DAY), "--pick", "1", "--json").json["proposal"]["ask"] == fly.ask
    text = ", ".join(f"{leg['quantity']:+d} {leg['strike']:g}P" for leg in (low, body, high))
    priced = volcli.price(DAY, legs=text, expiry=body["expiry"], model="linear")
    assert (fly.bid, fly.gamma, fly.theta) == pytest.approx((priced.bid, priced.gamma, priced.theta), rel=1e-3)
    from_file = volcli.screen_file("test.csv", volcli.ImportOptions(exercise="european", rate=0.0))
    assert volcli.propose(from_file, 1).delta == pytest.approx(fly.delta)
    nearest = result.ranking.filter(right="put", expiry=body["expiry"]).sort("strike")["number"][-1]
    assert volcli.propose(result, nearest).kind == "vertical"


@pytest.mark.parametrize("level", ["strike", "expiry", "surface"])
def test_a_universe_fits_a_small_terminal_with_its_numbers(cli, monkeypatch, level):
    store(
        pl.concat(
            [days_with_bumps(0, terms=(32, 74)), stock("CCC", lambda days: 0.3 + 0.03 * (days == 46), DATES[-1])]
        ),
        rate=0.0,
    )
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    lines = cli("screen", "latest", "--level", level).out.splitlines()
    assert len(lines) < 24
    assert any(line.split()[:2] == ["#", "side" if level == "strike" else "symbol"] for line in lines)


def test_the_real_market_offers_no_frozen_quote(real):
    volcli.import_chains(
        real / "universes/us_market_2026-07-10.parquet", volcli.ImportOptions(date="2026-07-10", rate=0.038)
    )
    result = volcli.screen("latest")
    listed = pl.concat([result.cheap, result.rich, result.picks])
    assert result.stale > 5000
    assert result.flagged < 10
    assert (listed["iv"] / listed["fair_iv"]).is_between(0.75, 1.33).all()
    assert result.quotes == Dataset("market", "SPY").catalogue.snapshots()["sound"].sum()


def test_a_screen_fits_only_the_days_that_it_needs_and_agrees_with_the_whole_history():
    generator, dates = np.random.default_rng(4), np.busday_offset(DAY, np.arange(-700, 1, 2)).tolist()
    spots = 100 * np.exp(generator.normal(0, 0.01, len(dates)).cumsum())
    days = [
        black_chain((21, 49), date, spot, 0.0, lambda *_, vol=vol: vol, strikes=np.round(spot) + np.arange(-8.0, 9, 2))
        for date, spot, vol in zip(dates, spots, generator.normal(0.3, 0.01, len(dates)), strict=True)
    ]
    store(pl.concat(days), rate=0.0, exercise="european")
    part = volcli.screen(dates[70], model="linear")
    assert pl.read_parquet(folder_of("test") / DERIVED / "figures-*.parquet")["date"].max() == dates[70]
    fitted = volcli.history(first=dates[70], last=dates[70]).table
    assert part.surfaces["atm_30"].item() == fitted["atm_30"].item()
    forget("screen-*")
    assert part.surfaces["history_gap"].count() == 1
    assert_frame_equal(part.surfaces, volcli.screen(dates[70], model="linear").surfaces)


def test_an_events_own_price_does_not_make_the_surface_rich():
    def chain(date, move):
        years = {days: ((DAY - date).days + days) / 365 for days in TERMS}
        return stock("AAA", lambda days: np.sqrt(0.09 + move**2 / years[days]), date)

    store(pl.concat(chain(date, 0.05 if date == DATES[7] else 0.03) for date in DATES[:8]), rate=0.0)
    pl.DataFrame({"symbol": "AAA", "date": DATES[8], "when": "before open"}).write_csv("events.csv")
    volcli.load_events("events.csv")
    result = volcli.screen("latest")
    distant = result.chain.filter(pl.col("expiry") > DAY + dt.timedelta(60))
    assert result.surface_gap == distant["gap"].median() < result.chain["gap"].median()
    assert (result.surfaces["history_verdict"].item(), result.expiries_off) == ("in line", 0)


def with_event(symbol, days, move=0.08):
    """Six days of a stock whose expiries from so many `days` after the first on hold an event."""

    def vol_on(date):
        return lambda term: np.sqrt(0.3**2 + (term >= days) * move**2 * 365 / (term - (date - DAY).days))

    return pl.concat(stock(symbol, vol_on(date), date) for date in DATES[:6])


def test_an_event_after_the_close_keeps_its_date_and_spares_that_days_expiry():
    store(with_event("AAA", 46), rate=0.0)
    with pytest.raises(volcli.DataError, match="No earnings dates"):
        volcli.screen("latest", model="svi", filters=PickFilters(events="without"))
    date = DAY + dt.timedelta(32)
    pl.DataFrame({"symbol": "AAA", "date": date, "when": "after close"}).write_csv("events.csv")
    volcli.load_events("events.csv")
    result = volcli.screen("latest", model="svi", filters=PickFilters(events="without"))
    assert set(result.chain["event"]) == set(volcli.events().events.filter(name="earnings")["date"]) == {date}
    assert result.chain.join(result.ranking, on="expiry", how="semi")["expiry"].max() == date


def test_a_surface_is_filtered_by_the_events_of_its_30_days_listed_or_not():
    store(pl.concat([with_event("AAA", 32), with_event("BBB", 32), with_event("CCC", 74)]), rate=0.0)
    dates = [DAY + dt.timedelta(days) for days in (24, 60)]
    pl.DataFrame({"symbol": ["AAA", "CCC"], "date": dates}).write_csv("events.csv")
    volcli.load_events("events.csv")
    held, quiet = (volcli.screen("latest", filters=PickFilters(events=which)) for which in ("with", "without"))
    assert (set(held.surfaces["symbol"]), set(quiet.surfaces["symbol"])) == ({"AAA", "BBB"}, {"CCC"})
    assert set(quiet.ranking.filter(symbol="BBB")["expiry"]) == {DAY + dt.timedelta(18)}


def test_slips_with_symbols_are_refused_and_an_empty_file_is_explained(cli):
    store(pl.concat([stock("AAA"), stock("BBB")]), rate=0.0)
    for command in (("screen", "latest"), ("backtest", "--legs", "-1 atmP")):
        assert "--symbols leaves out AAA" in cli(*command, "--symbol", "aaa", "--symbols", "BBB").err
    assert "latest --symbol AAA" in cli("screen", "AAA").err
    assert "There are no picks" in cli("screen", "latest", "-o", "picks.csv").out
