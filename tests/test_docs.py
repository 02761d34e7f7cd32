"""The manual: its examples run, what it names exists, and its reference is that of today's code."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import volcli
from chains import ROOT
from docs import reference
from volcli.analysis.figures.columns import COLUMNS
from volcli.ingest.cleaning.reasons import REASONS

MANUAL = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {reference.PAGE})]
PAGES = [*MANUAL, reference.PAGE, ROOT / "CHANGELOG.md", ROOT / "data/README.md"]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.S)


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(text(page)) if kind == language]


def prose(page):
    return BLOCK.sub("", text(page))


@pytest.fixture
def in_a_clone():
    """The sample files, and a folder `chains` of two tickers."""
    Path("data").symlink_to(ROOT / "data")
    Path("chains").mkdir()
    for symbol in ("AAA", "BBB"):
        chain = pl.read_csv("data/examples/simulated_long.csv")
        chain.with_columns(symbol=pl.lit(symbol)).write_csv(f"chains/{symbol}.csv")


@pytest.mark.parametrize("page", [page for page in MANUAL if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_run_in_their_order(in_a_clone, cli, page, request):
    # Only the articles' experiments need all of the demo's years.
    request.getfixturevalue("demo" if page.name == "training.md" else "small")
    for name, table in re.findall(r"`(\w+\.csv)`[^`]*```csv\n(.*?)```", text(page), re.S):
        Path(name).write_text(table)
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line.removeprefix("./run "), comments=True)
        if program != "tests":
            outcome = cli(*arguments)
            assert (program, outcome.code) == ("volcli", 0), (line, outcome.err)


def test_the_python_examples_run(small, capsys):
    """Each stands alone. Two years of the demo serve them as well as fourteen, and sooner."""
    found = {}
    for example in (example for page in MANUAL for example in blocks(page, "python")):
        assert len(example.splitlines()) < 30
        exec(example, names := {})
        found |= names
    assert f"# {capsys.readouterr().out}" in text(ROOT / "docs/python.md")
    scores, walked, screened = found["compared"].models, found["walked"], found["screened"]
    assert scores["svi"].rmse < scores["usualskew"].rmse < 3
    assert walked.rmse["yesterday"] < walked.rmse["model"] < 3
    assert (screened.model, str(screened.trained_until)) == ("usualskew", "2021-05-28")
    assert screened.picks["strike"].to_list() == volcli.screen("2021-06-30").picks["strike"].to_list()


def test_the_commands_and_options_in_the_prose_exist():
    options = {
        name: {spelling for parameter in command.params for spelling in parameter.opts}
        for name, command in reference.commands()
    }
    for page in MANUAL:
        for span in re.findall(r"`([^`]+)`", prose(page)):
            called = [name for name in options if f"{span} ".startswith(f"{name} ")]
            known = options[max(called, key=len)] if called else set().union(*options.values())
            assert set(re.findall(r"--[a-z-]+", span)) <= known, (page.name, span)
            assert called != ["volcli"] or not re.match(r"volcli [a-z]", span), (page.name, span)


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", prose(target), re.M)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchors.count(anchor) == 1, (page.name, path, anchor)


def test_the_manual_is_short():
    assert sum(len(text(page).split()) for page in MANUAL) <= 10_000


def test_the_reference_is_up_to_date():
    is_current = text(reference.PAGE) == reference.reference()
    assert is_current, "docs/reference.md is stale. Remake it with: python docs/reference.py"


def test_the_reference_explains_the_api_the_drop_reasons_and_the_figures():
    assert [name for name in volcli.__all__ if not getattr(volcli, name).__doc__] == []
    page = text(reference.PAGE)
    assert [reason for reason in REASONS if f"`{reason}`" not in page] == []
    figures = page.partition("### class VolHistory")[2].partition("###")[0]
    assert [name for name in COLUMNS if f"`{name}`" not in figures] == []
