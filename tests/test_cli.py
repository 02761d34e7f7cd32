"""The interface that scripts rely on, and messages for bad input."""

import io
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from rich.console import Console

from chains import black_chain, start
from volcli.charts.lines import LineChart, Series

COMMANDS = {
    "train --epochs 3 --members 1": "run parameters rmse fit_seconds",
    "evaluate latest": "rmse mae",
    "sweep --arch 4 --act tanh --seeds 2 --epochs 3": "runs cells",
    "walkforward --epochs 3 --members 1": "rmse years",
    "runs": "runs",
    "runs show latest": "run rmse",
    "fit 2021-06-30": "parameters rmse fit_seconds arbitrage",
    "fit 2021-06-30 --model pca": "parameters",
    "fit 2021-06-30 --model heston-slices --hide half": "parameters",
    "price 2021-06-30 --strike 400 --expiry 2021-09-17 --right put": "iv price delta",
    "compare --models heston,linear --hide nine --from 2021-12-29": "models",
    "heston": "parameters",
    "screen 2021-06-30": "trained_until picks",
    "screen 2021-06-30 --pick 1": "picks",
    "screen latest --raw --top 3": "trained_until picks",
    "month-ends --until 2021-09-30": "months picks",
    "backtest --from 2021-11-01": "totals years",
    "correlate 2021-06-30 --monthly --from 2021-05-01": "matrix",
    "timing": "gain caveat",
    "data list": "datasets",
    "data info": "years gaps",
    "data export --from 2021-12-01": "quotes",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_gives_json_a_table_and_a_view_marked_simulated(small, cli, command):
    result = cli(*command.split(), "--json", "-o", "table.parquet").json
    assert result["simulated"] is True
    assert set(COMMANDS[command].split()) <= set(result)
    assert pl.read_parquet("table.parquet")["simulated"].all()
    shown = cli(*command.split(), "-o", "table.csv")
    assert (shown.code, "simulated" in shown.out, "\x1b" in shown.out + shown.err) == (0, True, False)


def test_table_columns(small, cli):
    for command, columns in (
        ("data export", "date expiry strike right bid ask spot forward tau iv"),
        ("evaluate latest", "date expiry strike right iv model_iv"),
    ):
        cli(*command.split(), "-o", "table.csv")
        table = pl.read_csv("table.csv")
        assert " ".join(table.columns).startswith(columns)
        assert set(table["right"]) == {"call", "put"}


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("train --arch 16xx", 2, "such as 16x16x16"),
        ("train --arch 99999x99999", 2, "too large"),
        ("train --act sigmoid", 2, "relu, tanh, softplus"),
        ("train --epochs 0", 2, "--epochs cannot be 0"),
        ("train --recipe classic --features history", 2, "--recipe anchored"),
        ("train --since 2021-05-01 --until 2021-01-01", 2, "Swap"),
        ("train --since 2030-01-01", 1, "2020-01-02 to 2021-12-31"),
        ("train --since 2021-12-30", 1, "--split random"),
        ("train --data nothing", 1, "Choose from small"),
        ("train --data ../small", 2, "cannot name"),
        ("train -o table.xlsx", 2, ".csv or .parquet"),
        ("sweep --seeds 99 --arch " + ",".join(map(str, range(1, 20))), 2, "number of runs"),
        ("evaluate nothing", 1, "no run"),
        ("screen 2021-07-04", 1, "2021-07-02 and 2021-07-06"),
        ("screen 30/06/2021", 2, "year-month-day"),
        ("screen missing.csv", 1, "no file"),
        ("fit 2020-01-03 --model nowcast", 1, "earlier days"),
        ("price latest --strike 400 --expiry 2020-01-01", 2, "--expiry"),
        ("heston --rho -2", 2, "--rho"),
        ("data import missing.csv", 1, "no file"),
        ("data import missing.csv --rate 5.2", 2, "units"),
        ("data import missing.csv --map colour=red", 2, "no field"),
        ("data market --lag 1", 2, "none was given"),
        ("data fetch market --iv vendor", 2, "data fetch spy"),
        ("data demo --small", 2, "--write"),
        ("tui", 2, "needs a terminal"),
    ],
)
def test_bad_input_gets_a_cause_and_a_next_step_and_changes_nothing(small, cli, home, command, code, words):
    def stored():
        return sorted(path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock")

    before, outcome = stored(), cli(*command.split())
    assert (outcome.code, outcome.out, len(outcome.err.splitlines())) == (code, "", 2)
    assert words in outcome.err
    assert stored() == before


def test_a_table_never_replaces_a_file_that_the_command_reads(cli, tmp_path):
    black_chain().write_csv("mine.csv")
    before = (tmp_path / "mine.csv").read_bytes()
    outcome = cli("screen", "mine.csv", "-o", tmp_path / "mine.csv")
    assert (outcome.code, (tmp_path / "mine.csv").read_bytes()) == (2, before)
    assert "would overwrite" in outcome.err


def test_users_text_stays_text(cli):
    black_chain().with_columns(root=pl.lit("=[bold]\x1b[31m")).write_csv("odd.csv")
    imported = cli("data", "import", "odd.csv", "--name", "odd")
    assert "=[BOLD]\\x1b[31M" in imported.out
    assert "\x1b" not in imported.out + cli("data", "list").out + cli("data", "import", "\x1b[2Jgone.csv").err
    cli("data", "export", "-o", "quotes.csv")
    assert pl.read_csv("quotes.csv")["root"].str.starts_with("'=").all()


@pytest.mark.parametrize(("name", "start"), [("fit.png", b"\x89PNG"), ("fit.svg", b"<?xml")])
def test_charts_can_be_saved(small, cli, name, start):
    assert cli("fit", "latest", "--plot", name).code == cli("evaluate", "latest", "--plot", f"maps-{name}").code == 0
    assert Path(name).read_bytes().startswith(start)
    assert name.endswith("png") or "simulated" in Path(name).read_text()


@pytest.mark.parametrize(
    ("module", "command"),
    [("matplotlib", "heston --plot a.png"), ("distributed", "sweep --scheduler tcp://127.0.0.1:1")],
)
def test_a_missing_extra_says_how_to_get_it(small, cli, monkeypatch, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install ".[' in cli(*command.split()).err


def test_help_loads_nothing_heavy_and_version_names_the_simd_level():
    probe = "import sys; from volcli.cli.app import app; print(*{'numpy', 'polars', 'textual'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == ""
    assert any(level in start("--version").communicate()[0] for level in ("avx", "sse", "neon"))


def test_charts_fall_back_to_ascii_and_put_points_where_they_belong():
    console = Console(file=io.TextIOWrapper(io.BytesIO(), "ascii"), width=40)
    with console.capture() as captured:
        console.print(LineChart("Title", "x", "unit", [Series("rising", [0, 10], [0, 100])], height=10))
    lines = captured.get().splitlines()
    assert captured.get().isascii()
    assert (len(lines), lines[1].rstrip()[-1], lines[6][4]) == (10, "*", "*")
    assert lines[1].startswith("100+")
