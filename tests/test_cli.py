"""The interface that scripts rely on, and messages for bad input."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import volcli
from chains import black_chain, start, store
from volcli.store.series import load_series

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
    "screen 2021-06-30": "trained_until verdict picks",
    "screen 2021-06-30 --pick 1": "picks",
    "screen latest --raw --top 3": "trained_until picks",
    "month-ends --until 2021-09-30": "months years notes picks",
    "backtest --from 2021-11-01": "totals years",
    "correlate 2021-06-30 --monthly --from 2021-05-01": "matrix",
    "timing": "gain caveat",
    "history --from 2021-12-01": "table",
    "today 2021-06-30": "underlyings term cone",
    "events": "events past",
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
        ("sweep --seeds 99 --arch " + ",".join(map(str, range(1, 20))), 2, "limit is 5,000"),
        ("evaluate nothing", 1, "no run"),
        ("screen 2021-07-04", 1, "2021-07-02 and 2021-07-06"),
        ("screen 30/06/2021", 2, "year-month-day"),
        ("screen missing.csv", 1, "no file"),
        ("fit 2020-01-03 --model nowcast", 1, "earlier days"),
        ("price latest --strike 400 --expiry 2020-01-01", 2, "--expiry"),
        ("price latest --legs 400C --expiry 30d --right put", 2, "--right has no effect"),
        ("price latest --legs 400C --expiry 30d --right call", 2, "--right has no effect"),
        ("backtest --legs 400C,future", 2, "only as a hedge"),
        ("chain latest --zoom 2", 2, "Add --charts"),
        ("chain latest --charts --rows 5", 2, "--rows is for the table"),
        ("surface latest --charts --turn 90", 2, "for the solid"),
        ("heston --rho -2", 2, "--rho"),
        ("data import missing.csv", 1, "no file"),
        ("data import missing.csv --rate 5.2", 2, "units"),
        ("data import missing.csv --map colour=red", 2, "no field"),
        ("data market --lag 1", 2, "none was given"),
        ("data fetch market --iv vendor", 2, "data fetch spy"),
        ("data demo --small", 2, "--write"),
        ("data remove small --data other", 2, "Name only one"),
        ("data info small --data other", 2, "Name only one"),
        ("runs --json list", 2, "after the subcommand"),
        ("runs export latest quotes.csv", 2, "End its name with .zip"),
        ("screen latest --plot picks.png", 2, "Add --pick 1"),
        ("screen latest --raw --plot picks.png", 2, "Leave out --plot"),
        ("tui", 2, "needs a terminal"),
    ],
)
def test_bad_input_gets_a_cause_and_a_next_step_and_changes_nothing(small, cli, home, command, code, words):
    def stored():
        return sorted(path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock")

    before, outcome = stored(), cli(*command.split())
    assert (outcome.code, len(outcome.err.splitlines())) == (code, 2)
    assert list(json.loads(outcome.out)) == ["error", "next_step"] if "--json" in command else outcome.out == ""
    assert words in outcome.err
    assert stored() == before


@pytest.mark.parametrize(
    "command",
    [
        "screen files/mine.csv",
        "screen files",
        "screen other.csv --spot files/mine.csv",
        "screen other.csv --dividends files/mine.csv",
        "data market files",
    ],
)
def test_a_table_never_replaces_a_file_that_the_command_reads(cli, tmp_path, command):
    Path("files").mkdir()
    black_chain().write_csv(mine := tmp_path / "files/mine.csv")
    before, outcome = mine.read_bytes(), cli(*command.split(), "-o", mine)
    assert (outcome.code, mine.read_bytes()) == (2, before)
    assert "would overwrite" in outcome.err


def test_a_table_of_real_and_simulated_rows_tells_them_apart(small, cli):
    store(black_chain(), "real")
    volcli.train(volcli.TrainSpec(arch="4", split="random", epochs=1, members=1))
    cli("runs", "-o", "runs.csv")
    assert pl.read_csv("runs.csv").select("dataset", "simulated").rows() == [("small", True), ("real", False)]


def test_a_series_is_replaced_whole_or_not_at_all(cli):
    for name, value in (("old", 1), ("new", 9)):
        Path(f"{name}.csv").write_text("date,value\n" + "".join(f"2023-10-0{day},{value}\n" for day in range(2, 7)))
    replacing = "--as", "spread", "--remove", "spread"
    cli("data", "market", "old.csv", "--as", "spread")
    assert cli("data", "market", "missing.csv", *replacing).code == 1
    assert load_series()["value"].to_list() == [1] * 5
    assert cli("data", "market", "new.csv", *replacing).code == 0
    assert load_series()["value"].to_list() == [9] * 5


@pytest.mark.parametrize(
    ("is_terminal", "flags", "answer", "is_removed"),
    [(True, [], "\n", False), (True, [], "y\n", True), (True, ["--yes"], "", True), (False, [], "", True)],
)
def test_removing_a_data_set_asks_only_on_a_terminal(cli, monkeypatch, is_terminal, flags, answer, is_removed):
    store(black_chain())
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    outcome = cli("data", "remove", "test", *flags)
    assert ("Delete data set test?" in outcome.err) == bool(answer)
    assert (outcome.code, volcli.list_datasets().datasets.is_empty()) == (0 if is_removed else 1, is_removed)


def test_ctrl_c_at_the_question_stops_at_once():
    store(black_chain())
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "volcli", "data", "remove", "test"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            assert b"Delete" in os.read(ours, 100)
            time.sleep(0.1)  # For it to be waiting in the read.
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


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
    heavy = {"numpy", "polars", "rich", "volcli._core"}
    probe = f"import sys, volcli.cli.app as app; app.program(); print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == ""
    assert any(level in start("--version").communicate()[0] for level in ("avx", "sse", "neon"))


def test_a_table_goes_neither_into_the_store_nor_into_a_folder_of_chains(cli, home, tmp_path):
    (folder := tmp_path / "chains").mkdir()
    black_chain().write_csv(folder / "day.csv")
    assert "next time" in cli("screen", str(folder), "-o", str(folder / "picks.csv")).err
    store(black_chain())
    [part] = home.glob("datasets/test/*.snapshots.parquet")
    assert "store" in cli("data", "export", "-o", str(part)).err
    assert len(volcli.quotes().table)
