"""The manual's examples run."""

import re
import shlex

import pytest

import volcli
from chains import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.fixture
def in_a_clone(demo, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")


def test_the_walk_through(in_a_clone, cli):
    commands = "".join(blocks("walkthrough.md", "sh")).splitlines()
    assert len(commands) > 10
    for command in commands:
        outcome = cli(*shlex.split(command)[1:])
        assert outcome.code == 0, (command, outcome.err)


def test_the_api_examples(in_a_clone):
    names = {}
    exec("\n".join(blocks("api.md", "python")), names)
    assert names["steps"]


def test_the_model_that_the_manual_adds(small):
    [example], names = blocks("models.md", "python"), {}
    assert len(example.splitlines()) < 30
    exec(example, names)
    scores, walked, screened = names["compared"].models, names["walked"], names["screened"]
    assert scores["svi"].rmse < scores["usualskew"].rmse < 3
    assert walked.rmse["yesterday"] < walked.rmse["model"] < 3
    assert (screened.model, str(screened.trained_until)) == ("usualskew", "2021-05-28")
    assert screened.picks["strike"].to_list() == volcli.screen("2021-06-30").picks["strike"].to_list()


def test_the_api_is_documented():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in volcli.__all__ if not (name in text and getattr(volcli, name).__doc__)] == []


def test_links_lead_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [target for page, target in links if not (page.parent / target).exists()] == []
