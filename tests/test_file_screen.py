"""What a stored data set lends to the screen of a file."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import volcli
from chains import DAY, black_chain, dividend_file, store


def test_the_data_sets_dividends_are_used_unless_others_are_given():
    def forwards(**given):
        options = volcli.ImportOptions(exercise="european", rate=0.05, **given)
        return set(volcli.screen_file("puts.csv", options, data="test").chain["forward"])

    store(black_chain(), dividends=dividend_file([(10, 1.6)]))
    black_chain().filter(right="put").write_csv("puts.csv")
    assert forwards() == forwards(dividends="dividends.csv") != forwards(dividends=dividend_file([(10, 0.8)]))


def test_a_damaged_data_set_is_passed_over(home):
    store(black_chain(), "other")
    (home / "datasets/other/dataset.json").write_text("{")
    for symbol in (None, "XYZ"):
        result = volcli.screen_file("other.csv", volcli.ImportOptions(symbol=symbol, exercise="european", rate=0.05))
        assert any("'other' is passed over" in note for note in result.notes) == bool(symbol)


def test_a_screen_is_named_after_what_was_given_and_not_the_first_file_in_it(cli):
    Path("chains").mkdir()
    for symbol in ("AAA", "BBB"):
        black_chain().with_columns(symbol=pl.lit(symbol)).write_csv(f"chains/{symbol}.csv")
    options = volcli.ImportOptions(symbol="BBB", exercise="european", rate=0.05)
    sources = ("chains", ["chains/AAA.csv", "chains/BBB.csv"], ["chains/BBB.csv"])
    assert [volcli.screen_file(source, options).dataset for source in sources] == ["chains", "2 files", "BBB.csv"]
    assert "Import earlier days" in cli("screen", "chains/BBB.csv", "--rate", "5%", "--level", "surface").out


@pytest.mark.parametrize("symbol", ["BBB", None])
def test_a_file_is_set_against_the_stored_past_as_its_day_would_be_if_imported(symbol, cli):
    days = np.busday_offset(DAY, np.arange(50)).tolist()
    spots = 450 * np.exp(np.random.default_rng(0).normal(0, 0.01, 50).cumsum())
    vols = [*(0.2 + 0.005 * np.sin(np.arange(49))), 0.3]
    chains = [
        black_chain((20, 45), *day[:2], vol=lambda *_, day=day: day[2]) for day in zip(days, spots, vols, strict=True)
    ]
    store(pl.concat(chains[:-1]), symbol="BBB")
    chains[-1].write_csv("today.csv")
    options = volcli.ImportOptions(symbol=symbol, exercise="european", rate=0.05)
    [lent] = volcli.screen_file("today.csv", options, data="test", model="linear").surfaces.to_dicts()
    page = cli("screen", "today.csv", "--symbol", "BBB", "--rate", "5%", "--model", "linear").out
    store(chains[-1], symbol="BBB")
    [stored] = volcli.screen("latest", model="linear").surfaces.to_dicts()
    assert lent["history_verdict"] == lent["forecast_verdict"] == "rich"
    assert "rich: 30-day vol without events" in page
    for name in ("level", "usual_level", "premium", "usual_premium", "size"):
        assert lent[name] == pytest.approx(stored[name], rel=1e-3)


@pytest.mark.parametrize(
    ("spot", "vol", "is_lent"), [(400, 0.2, True), (340, 0.2, False), (340, 2, True), (225, 3, False)]
)
def test_a_data_set_lends_nothing_across_a_move_that_its_vol_cannot_explain(spot, vol, is_lent):
    store(black_chain(), symbol="BBB")
    chain = black_chain(date=DAY + dt.timedelta(1), spot=float(spot), vol=lambda *_: vol)
    notes = volcli.screen_file(chain, volcli.ImportOptions(symbol="BBB", exercise="european", rate=0.05)).notes
    assert ("other underlying" not in {note.kind for note in notes}) == is_lent
