"""What a stored data set lends to the screen of a file."""

from pathlib import Path

import polars as pl

import volcli
from chains import black_chain, dividend_file, store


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
    assert "Import the file" in cli("screen", "chains/BBB.csv", "--rate", "5%", "--level", "surface").out
