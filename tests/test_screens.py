"""What commands print: that it fits a small terminal, that smiles show what trades, and the help."""

import datetime as dt
import re
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from rich.console import Console

import volcli
from chains import DAY, black_chain, store
from docs.reference import commands
from volcli.views.parts import Column, Rows, bid_and_ask, fitting
from volcli.views.screen_row import legs_of, pick_charts
from volcli.views.smiles import SmileWindow, miss_chart, smile_chart, taus_to_draw
from volcli.views.solids import quoted_solid, vol_map
from volcli.views.today import event_line

ONE_SCREEN = [
    "fit latest",
    "fit latest --model heston --by delta --zoom 2",
    "surface latest",
    "surface latest --charts",
    "chain latest",
    "chain latest --charts",
    "price latest --legs +1|25dP,-1|10dP --expiry 30d",
    "train --epochs 3 --members 1",
    "train --recipe classic --epochs 3 --tail-weight 0.5",
    "today",
    "history --from 2021-12-01",
    "compare --models mixture,svi,heston,linear --from 2021-12-29",
    "heston",
    "month-ends --arch 4 --until 2020-12-31",
    "data info",
]


def printed(cli, monkeypatch, arguments, columns=80, rows=24):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("LINES", str(rows))
    outcome = cli(*arguments)
    assert outcome.code == 0, outcome.err
    lines = outcome.out.splitlines()
    assert max(map(len, lines)) <= columns
    return lines


@pytest.mark.parametrize("command", ONE_SCREEN)
def test_a_result_fits_80_by_24_in_ascii_too(small, cli, monkeypatch, command):
    monkeypatch.setenv("VOLCLI_GLYPHS", "ascii")
    lines = printed(cli, monkeypatch, [word.replace("|", " ") for word in command.split()])
    assert len(lines) < 24
    assert "".join(lines).isascii()


def test_a_fit_of_dozens_of_expiries_fits_any_screen_and_details_has_them_all(real, cli, monkeypatch):
    volcli.import_chains([real / "chains/spx_2019/SPX_20190515.csv"])
    listed = {}
    for size in ((80, 24), (160, 48)):
        lines = printed(cli, monkeypatch, ["fit", "latest"], *size)
        assert len(lines) < size[1]
        listed[size] = sum(bool(re.match(r"\d{4}-\d\d-\d\d ", line)) for line in lines)
        assert "lognormals" not in "".join(lines)
    assert 4 <= listed[80, 24] < listed[160, 48] < 40
    details = printed(cli, monkeypatch, ["fit", "latest", "--details"])
    assert sum(bool(re.match(r"\d{4}-\d\d-\d\d +SPX", line)) for line in details) == 40


def test_top_sets_the_expiries_that_one_underlyings_page_lists(small, cli, monkeypatch):
    for top in (1, 3):
        lines = printed(cli, monkeypatch, ["today", "--top", str(top)], 160, 48)
        assert sum(bool(re.match(r"\d{4}-\d\d-\d\d  ", line)) for line in lines) == top


@pytest.mark.parametrize("width", range(12, 110, 7))
def test_no_number_in_a_table_is_folded_or_cut(width):
    figures = {f"move {place}": [-11_179_848.0 / 3**place, 1_713_530.0 + place] for place in range(7)}
    frame = pl.DataFrame({"position": ["NIFTY 2025-02-27 23500 call", "ITC"], **figures})
    console = Console(width=width)
    with console.capture() as printed:
        console.print(Rows(frame, [Column("position"), *(Column(name, form="+,.0f") for name in figures)]))
    expected = {f"{value:+,.0f}" for values in figures.values() for value in values} | {"2025-02-27", "23500"}
    assert expected <= set(printed.get().split())
    assert max(map(len, printed.get().splitlines())) <= width


def test_a_narrow_table_has_both_sides_of_a_market_or_neither():
    frame = pl.DataFrame({"bid": [1.0], "price": [1.1], "ask": [1.2]})
    bid, ask = bid_and_ask(".2f", 1)
    kept = {len(fitting(frame, [bid, Column("price"), ask], width, 2)) for width in range(5, 30)}
    assert kept == {1, 3}


@pytest.mark.filterwarnings("ignore:`sort` has no effect")
def test_a_sort_by_an_empty_column_says_so(small):
    assert [note.kind for note in volcli.today("2020-02-03", sort="iv_rank").notes] == ["nothing to sort by"]
    assert not volcli.today(sort="iv_rank").notes


def test_an_event_that_options_do_not_price_is_not_the_next_one(real):
    volcli.import_chains(real / "chains/spy_2023_10", volcli.ImportOptions(rate="5.4%"))
    for day in volcli.history().table.select("date", "event_name").to_dicts():
        named = event_line(volcli.today(day["date"]))
        assert named.startswith(f"Next event: {day['event_name']}" if day["event_name"] else "No event")


def test_a_fits_skew_is_the_25_delta_risk_reversal(small, cli, monkeypatch):
    lines = printed(cli, monkeypatch, ["fit", "2021-06-30"])
    header = next(line for line in lines if line.startswith("expiry"))
    row = lines[lines.index(header) + 1]
    quotes = volcli.fit("2021-06-30").day.quotes.filter(expiry=dt.date.fromisoformat(row[:10]))
    deviation = quotes["iv"] * quotes["tau"].sqrt()
    d1 = NormalDist().inv_cdf(0.75)
    put, call = np.interp([-d1, d1], quotes["k"] / deviation - deviation / 2, 100 * quotes["iv"])
    assert float(row[: header.index("skew") + 4].split()[-1]) == pytest.approx(call - put, abs=0.3)


@pytest.fixture
def fitted(small):
    result = volcli.fit("2021-06-30")
    return result, taus_to_draw(result.day, None, 1)[0]


def test_a_smile_opens_on_what_trades_with_its_forward_and_zooms_about_it(fitted):
    result, tau = fitted
    quotes = result.day.quotes.filter(tau=tau)
    forward = quotes["forward"][0]
    wide, usual, close = (smile_chart(result.day, result.surface, tau, "", SmileWindow(zoom=x)) for x in (0.01, 1, 3))
    shown = quotes.filter(pl.col("strike").is_between(usual.x_axis.low, usual.x_axis.high))
    assert shown["delta"].abs().min() > 0.02
    assert len(shown) >= (quotes["delta"].abs() > 0.035).sum()
    assert list(usual.guides.values()) == [forward]
    assert wide.x_axis.low < quotes["strike"].min() < quotes["strike"].max() < wide.x_axis.high
    assert np.log(usual.x_axis.low / forward) == pytest.approx(3 * np.log(close.x_axis.low / forward))


def test_a_smile_by_delta_has_each_label_under_its_own_vol(fitted):
    result, tau = fitted
    chart = smile_chart(result.day, result.surface, tau, "", SmileWindow("delta"))
    places = {label: value for value, label in chart.x_axis.ticks(12).items()}
    for label, delta in (("10dP", -0.1), ("25dP", -0.25), ("50d", 0.5), ("25dC", 0.25)):
        drawn = np.interp(places[label], *chart.series[0].numbers())
        assert drawn == pytest.approx(100 * result.surface.iv_at_delta(delta, tau), abs=0.01)
    misses = miss_chart(result.table.filter(tau=tau), "model_iv", "", SmileWindow("delta"))
    assert misses.x_axis.low == pytest.approx(chart.x_axis.low, abs=0.1)


def test_a_solids_marks_are_quotes_that_lie_on_it_and_a_map_has_round_points(fitted):
    result, _ = fitted
    solid = quoted_solid(result.day, result.surface)
    percent, days, vols = solid.points.T
    assert len(vols) > 20
    assert set(vols) <= set(100 * result.day.column("iv"))
    assert np.abs(100 * result.surface.iv_at_moneyness(percent / 100, days / 365) - vols).max() < 1
    chart = vol_map(result.day, result.surface, 8, 8)
    at_the_money = chart.values[
        chart.rows.index("30d"), [name.replace(".0", "") for name in chart.columns].index("100%")
    ]
    assert at_the_money == pytest.approx(100 * result.surface.iv(0, 30 / 365))


def test_a_chain_that_is_thinned_shows_evenly_spaced_strikes(small, cli, monkeypatch):
    lines = printed(cli, monkeypatch, ["chain", "2021-06-30", "--expiry", "90d", "--rows", "7"])
    end = lines[2].index("strike") + len("strike")
    strikes = [float(line[:end].split()[-1]) for line in lines[3:10]]
    assert len(set(np.diff(strikes))) == 1


@pytest.mark.parametrize(
    ("name", "command"), list(commands()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_help_opens_with_examples_and_explains_every_option(cli, monkeypatch, name, command):
    lines = printed(cli, monkeypatch, [*name.split()[1:], "--help"])
    start = lines.index("Examples:")
    assert start <= 3
    assert lines[start + 1].startswith(f"  {name}")
    for parameter in command.params:
        assert parameter.help.endswith(".")
        assert (parameter.metavar if parameter.param_type_name == "argument" else parameter.opts[0]) in "".join(lines)


def test_a_picks_charts_both_hold_the_pick_and_its_neighbours(small):
    result = volcli.screen("2021-06-30")
    for pick in pl.concat([result.cheap, result.rich]).to_dicts():
        smile, close_up = pick_charts(result, pick)
        for chart in (smile, close_up):
            x_axis, y_axis = chart.axes()
            x, y = chart.series[-1].numbers()
            assert x_axis.low < x[0] < x_axis.high
            assert y_axis.low <= y[0] <= y_axis.high
        assert np.isfinite(close_up.series[1].numbers()[0]).all()


def test_a_cheap_option_on_a_large_index_keeps_its_cents(cli):
    store(black_chain((7,), spot=25_000.0, half_spread=0.05, strikes=np.arange(23_000.0, 27_000, 100)))
    bid, ask = volcli.chain(DAY, expiry="7d").table.filter(strike=26_400, right="call").select("bid", "ask").row(0)
    assert 0 < bid < ask < 5
    for command in (("chain", "--rows", 40), ("price", "--legs", "-1 26400C")):
        words = cli(*command, "latest", "--expiry", "7d").out.split()
        assert f"{bid:.2f}" in words and f"{ask:.2f}" in words


def test_a_proposed_calendar_is_spelt_as_price_takes_it(small):
    result = volcli.screen("latest", model="svi")
    proposal = volcli.propose(result, 1, "expiry")
    spread = volcli.price("latest", legs=legs_of(proposal))
    assert (spread.bid, spread.ask) == pytest.approx((proposal.bid, proposal.ask))
