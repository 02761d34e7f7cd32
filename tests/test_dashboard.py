"""The dashboard's views of runs and models through Textual's pilot, and the real program in tmux."""

import datetime as dt
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rich.console import Console
from textual import events

import volcli
from chains import wait_for
from piloting import drive
from volcli.charts.axes import Axis
from volcli.charts.heatmap import HeatMap
from volcli.models.built_in import MODELS
from volcli.models.slices import Linear
from volcli.store.datasets import Dataset
from volcli.store.jobs import JobStatus
from volcli.tui.launching import _command
from volcli.tui.session import version
from volcli.tui.when import When


def second_run():
    return volcli.train(volcli.TrainSpec(arch="4", act="relu", recipe="classic", split="random", epochs=5))


def import_one_day():
    path = Path(__file__).parents[1] / "data/examples/simulated_cboe.json"
    volcli.import_chains(path, volcli.ImportOptions(name="day"))


def test_an_empty_store_offers_the_demo():
    async def script(app):
        await app.shows("No runs yet", "simulated demo", "Help", "Quit")
        await app.shows("no runs yet", "Press n", after="2")
        await app.shows("Switch view", "Go back to the runs", "Esc closes", after="question_mark")

    drive(script)


def test_enter_trains_on_a_single_day():
    import_one_day()

    async def script(app):
        await app.shows("Press Enter", "random split")
        await app.shows("1 run", "finished", after="enter")

    drive(script)
    wait_for(lambda: not volcli.list_runs().jobs)


def test_runs_sort_filter_and_mark(small):
    run = second_run()

    async def script(app):
        text = await app.shows("2 runs", "simulated", f"{run.rmse['validation']:.2f}")
        assert text.index("relu") < text.index("tanh")
        await app.shows("by newest", after="s")
        assert "relu" not in await app.shows("1 of 2 runs", after="slash t a n h enter")
        await app.shows("2 runs", after="slash ctrl+u enter")
        await app.shows("* ", after="home space")
        await app.shows("Train", "Validation", "4 relu", "8x8 tanh", "random", "5/5", " at ", after="space 2")
        text = await app.shows("RMSE 4 relu", "RMSE 8x8 tanh", "95-105%", after="4")
        await app.shows("Bias 4 relu", after="m")
        await app.shows("epoch 5", after="comma")

    drive(script)


def test_curves_show_the_line_to_beat_before_the_run_is_finished(small, home):
    run = volcli.show_run("latest")
    (home / "runs" / run.run / "outcome.json").unlink()
    drive(lambda app: app.shows("dead", f"no network {run.baselines['baseline']:.2f}", after="2"))


def test_the_form_checks_its_values_and_starts_a_job(small):
    async def script(app):
        await app.shows("New run or sweep", after="n")
        await app.shows("--arch cannot be", after="x enter")
        await app.shows("Started job-", after="ctrl+u 3 enter")
        await app.shows("2 runs", "0 training")

    drive(script)
    wait_for(lambda: not volcli.list_runs().jobs)
    assert volcli.show_run("latest").spec.arch == "3"


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_the_surface_turns_steps_and_varies(small, size):
    async def script(app):
        first = await app.shows("8x8 tanh, 2021-12-31", "epoch 6/6", "strike %", "Implied vol", after="3")
        assert await app.shows(after="right") != first
        assert await app.shows(after="left t") == first
        assert not app.dashboard.current_theme.dark
        app.dashboard.post_message(events.MouseMove(None, 30, 12, 10, 0, 1, False, False, False))
        assert await app.shows() != first
        await app.shows("epoch 5/6", after="comma")
        await app.shows("epoch 6/6", after="space")
        await app.shows("2021-11-30", after="left_curly_bracket")
        await app.shows("days by strike / forward", after="v")
        smile = await app.shows("bid", "ask", "Market less model", "forward", after="v")
        assert await app.shows(after="plus") != smile
        assert await app.shows(after="minus") == smile
        await app.shows("50d", "delta", after="b")
        await app.shows("8x8 softplus", after="a")
        await app.shows("8x8x8 softplus", after="l")
        await app.shows("mixture, 2021", after="m")
        await app.shows("1 run", "2 helper runs hidden", after="1")

    latest = volcli.show_run("latest").run
    drive(script, size)
    assert volcli.show_run("latest").run == latest


def test_the_screen_draws_and_exports_a_pick(small):
    result = volcli.screen("2021-06-30", top=50)
    [pick], listed = result.picks.to_dicts(), pl.concat([result.cheap, result.rich])
    to_the_pick = "down " * listed["number"].sort().index_of(pick["number"])

    async def script(app):
        await app.shows("Screen of 2021-12-31", after="5")
        await app.shows(
            "buy",
            "sell",
            "earlier strike gaps",
            f"{pick['expiry']} {pick['strike']:g}",
            after="g " + " ".join("2021-06-30") + " enter",
        )
        await app.shows("error bars", "usual bias", "X pick", "greeks", after=to_the_pick + "enter")
        await app.shows(f"Wrote {len(listed)} rows ", after="e enter")
        await app.shows("exists already", after="e enter")
        await app.shows("Expiries against", after="escape escape v")
        await app.shows("30-day vol without events, and", "earlier history gaps", after="v")

    drive(script)
    assert pl.read_csv("screen-2021-06-30.csv")["strike"].to_list() == listed["strike"].to_list()


def test_correlation_and_models(small):
    rmse = volcli.fit("latest", "heston").rmse

    async def script(app):
        await app.shows("90 days to 2021-12-31", "+1.00", "Timing illustration", "not a track record", after="6")
        await app.shows("90 days to 2021-11-30", after="comma")
        await app.shows("Market less heston", f"{rmse:.2f}", "butterfly", "is no win", after="7 down down")
        assert "is no win" not in await app.shows("nine quotes shown", "failed", after="h h h")

    drive(script)


def test_keys_in_a_burst_reach_what_the_keys_before_them_opened(small):
    second_run()

    async def script(app):
        await app.shows("2 runs")
        app.burst("slash t a n x backspace h enter 3 v")
        await app.shows("days by strike / forward")
        await app.shows("1 of 2 runs match 'tanh'", "? Help q Quit", after="1")
        assert "match" not in await app.shows("2 runs", after="escape")

    drive(script)


def test_a_field_is_edited_and_takes_a_paste(small):
    async def script(app):
        await app.shows("Filter runs", after="slash")
        await app.types("8x8 tenh\n")
        await app.shows("8x8 tenh")
        await app.shows("1 of 1 runs match '8x8 tanh'", after="left left backspace a enter")
        await app.shows("0 of 1 runs match 'q'", after="slash q enter")
        assert "Filter runs" not in await app.shows("match 'q'", after="slash x escape")

    drive(script)


@pytest.mark.parametrize(
    ("months", "expected"),
    [([1], "02-26"), ([1, 1], "03-02"), ([1, 1, 1], "03-02"), ([-1], "01-29"), ([-1, -1], "01-29"), ([1, -1], "01-29")],
)
def test_steps_by_month_land_on_its_last_day_with_quotes(months, expected):
    dates = [dt.date.fromisoformat(f"2021-{day}") for day in ("01-28", "01-29", "02-01", "02-26", "03-01", "03-02")]
    when = When(dt.date(2021, 2, 10), tuple((0, step) for step in months))
    assert f"{when.among(dates):%m-%d}" == expected


def test_stopping_asks_first_and_names_the_job(small, monkeypatch):
    stopped = []
    monkeypatch.setattr("volcli.tui.following.open_jobs", lambda: [JobStatus("job-1", ["sweep"], "running", "", "")])
    monkeypatch.setattr("volcli.api.runs.stop", stopped.append)

    async def script(app):
        await app.shows("job-1 running")
        await app.shows("Stop job-1?", "volcli sweep", after="x")
        assert "Stop job-1?" not in await app.shows(after="enter")
        assert "Stop job-1?" not in await app.shows(after="x y n enter")
        assert not stopped
        await app.shows("Asked job-1 to stop.", after="x y enter")
        await app.shows("Stop job-1?", after="x")
        await app.clicks("Yes")
        await app.until(lambda _: stopped == ["job-1", "job-1"])

    drive(script)


def test_helper_runs_are_hidden_and_never_the_default(small):
    volcli.screen("2021-06-30")

    async def script(app):
        assert "16x16x16" not in await app.shows("1 run", "1 helper run hidden")
        await app.shows("2 runs", "16x16x16", after="h")
        await app.shows("8x8 tanh", "members pooled", after="2")

    drive(script)


def test_a_damaged_run_is_named_and_hides_no_other(small, home):
    name = second_run().run
    (home / "runs" / name / "run.json").write_text("{")

    async def script(app):
        await app.shows("2 runs")
        await app.shows(f"{name}:", "remove", after="end")
        await app.shows("cannot be drawn", after="enter")
        assert "8x8" not in await app.shows(f"{name}:", after="2")
        await app.shows("RMSE by epoch", "8x8 tanh", f"{name}:", after="escape home space space 2")

    drive(script)


def test_a_run_of_another_model_is_listed_and_has_no_curves(small):
    volcli.train(model="pca", since="2021-10-01")

    async def script(app):
        await app.shows("2 runs", "pca")
        await app.shows("logs no epochs", after="end enter")
        await app.shows("no epochs to replay", after="4")
        await app.shows("no epochs to replay", after="3")

    drive(script)


def test_a_failure_is_a_message(small, home):
    next(home.glob("runs/*/snapshots.f32")).write_bytes(b"")

    async def script(app):
        await app.shows("damaged", after="3")
        await app.shows("1 run", after="1")

    drive(script)


def test_pooled_errors_have_their_own_heading_and_runs_name_their_data(small):
    import_one_day()

    async def script(app):
        assert "pooled valid." not in await app.shows("1 run on small", "valid.", "data: day")
        await app.shows("Training on small   simulated", "pooled valid.", "pooled best", "finished", after="2")
        await app.shows("Validation errors on small   simulated", "members pooled", after="4")
        assert "Choose a later date" not in await app.shows("A map needs", "Press d", after="6")

    drive(script)


def test_the_table_keeps_what_differs_and_its_columns_on_every_page(small, home):
    [first] = (home / "runs").iterdir()
    volcli.train(volcli.TrainSpec(arch="4x4x4x4", act="softplus", features="geometry", split="random", epochs=1))
    for number in range(24):
        shutil.copytree(first, first.with_name(f"8x8-tanh-{number:06}"))

    async def script(app):
        text = await app.shows("26 runs on small   simulated", "by validation error per split", "Row 1 of 26")
        header = text.splitlines()[2]
        assert "features" in header
        assert "data" not in header
        assert "softplus" not in await app.shows(header, "Row 26 of 26", after="end")

    drive(script)


def test_enter_shows_its_run_and_the_errors_say_which_they_show(small, home):
    (home / "runs" / second_run().run / "outcome.json").unlink()
    volcli.train(volcli.TrainSpec(arch="5", epochs=1, features="state"))

    async def script(app):
        await app.shows("3 runs")
        await app.shows("4 relu", "8x8 tanh", "5 tanh", after="space space enter")
        await app.shows("first 2 of 3 marked", "4 relu (dead), random split", "8x8 tanh, time split", after="4")

    drive(script)


def test_a_message_goes_away(small, monkeypatch):
    monkeypatch.setattr("volcli.tui.app._SECONDS_TO_NOTICE", -2)

    async def script(app):
        await app.shows("1 run")
        await app.shows("no job is running", after="x")
        await app.until(lambda text: "no job is running" not in text)

    drive(script)


def test_a_date_without_quotes_is_explained(small):
    async def script(app):
        await app.shows("empty for the latest", after="3 g")
        await app.shows("no quotes on 1999-01-01. Went to 2020-01-02", after=" ".join("1999-01-01") + " enter")

    drive(script)


def test_a_job_shows_its_phase_and_can_be_stopped_before_its_first_epoch(monkeypatch):
    job = JobStatus("job-1", ["train", *["--seed", "1"] * 9], "running", "", "")
    monkeypatch.setattr("volcli.tui.following.open_jobs", lambda: [job])

    async def script(app):
        app.dashboard.session.job = job.job
        assert re.search(r"job-1 running.*\.\.\.\n", await app.shows("job-1 running"))
        await app.shows("preparing the quotes", after="2")
        await app.shows("Stop job-1?", after="x")

    drive(script)


def test_new_market_series_make_old_results_stale(small, tmp_path):
    versions = {version(Dataset("small"))}
    for day in (4, 5):
        (path := tmp_path / "VIX_History.csv").write_text(f"DATE,CLOSE\n2021-01-0{day},20\n")
        volcli.load_market(path)
        versions.add(version(Dataset("small")))
    assert len(versions) == 3


def test_a_model_is_trained_for_each_day_as_in_fit(small, monkeypatch):
    class Learner(volcli.Model):
        def train(self, history):
            asked.append(history.last)
            return Linear()

    asked = []
    monkeypatch.setattr("volcli.tui.views.models.MODELS", {"mlp": Learner})
    monkeypatch.setattr("volcli.models.registry.MODELS", {**MODELS, "mlp": Learner})

    async def script(app):
        await app.shows("2021-12-31", "Market less mlp", after="7")
        await app.shows("2021-12-30", "Market less mlp", after="left_square_bracket")

    drive(script)
    assert [str(last) for last in asked] == ["2020-12-31"] * 2


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (
            {"features": "history,geometry"},
            "sweep --arch 4 --act tanh --features history,geometry --split time --seeds 1",
        ),
        ({"act": "tanh,tanh"}, "train --arch 4 --act tanh --features state --split time"),
        ({"recipe": "classic"}, "train --arch 4 --act tanh --features state --split time --recipe classic"),
    ],
)
def test_the_form_starts_what_was_typed(typed, expected):
    values = {"arch": "4", "act": "tanh", "features": "state", "split": "time", "recipe": "", "seeds": "1"}
    assert " ".join(_command(values | typed)) == expected


def test_the_surface_says_what_the_run_made_of_the_day(small):
    parts = volcli.train(volcli.TrainSpec(arch="4", since="2021-01-01", epochs=1, members=1)).parts

    async def script(app):
        await app.shows("a day it never saw", after="3")
        for day, words in (
            (parts["validation"].first, "a validation day"),
            (parts["train"].last, "a training day"),
            ("2020-06-30", "a day it never saw"),
        ):
            app.dashboard.session.when = When(dt.date.fromisoformat(day))
            assert words in await app.shows(day, after="3")

    drive(script)


def test_too_few_days_for_a_correlation_map_name_the_key_for_other_data():
    import_one_day()
    drive(lambda app: app.shows("A map needs 90 days", "Press d", after="6"))


def test_progress_is_shown_for_just_as_long_as_its_task_lasts(small):
    first_ends, second_ends = threading.Event(), threading.Event()

    async def script(app):
        def first():
            for task in ("Warming up", "Counting"):
                dashboard.background.watch.report(task)
            first_ends.wait()

        dashboard = app.dashboard
        try:
            dashboard.in_background(lambda: second_ends.wait() and "")
            dashboard.in_background(first)
            await app.shows("Counting ...")
            first_ends.set()
            await app.until(lambda text: "Counting" not in text)
        finally:
            first_ends.set()
            second_ends.set()

    drive(script)


def test_a_heat_map_marks_the_end_of_its_scale_that_cells_pass():
    console, chart = Console(width=80), HeatMap("", "", np.array([[9, 31.5]]), "a", "bc", "", 1, limits=(8.5, 30.3))
    with console.capture() as capture:
        console.print(chart)
    assert "30.3 or more" in capture.get()
    assert "or less" not in capture.get()


@pytest.mark.parametrize("most", [2, 3, 5])
def test_an_axis_has_at_least_two_labels(most):
    for low, high in np.random.default_rng(0).uniform(0.01, 1, (200, 2)):
        assert 2 <= len(Axis(-low, high).ticks(most)) <= most


def test_the_dashboard_refuses_a_redirected_stderr(cli, monkeypatch):
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr("volcli.cli.tui.open_dashboard", lambda *_, **__: 0)
    assert "needs a terminal" in cli("tui").err


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
@pytest.mark.parametrize(("settings", "quit_key"), [("", "q"), ("NO_COLOR=1 VOLCLI_GLYPHS=ascii", "C-c")])
def test_the_real_program_in_tmux(small, settings, quit_key):
    def tmux(*arguments):
        return subprocess.check_output(["tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null", *arguments], text=True)

    def shows(words):
        return wait_for(lambda: words in (text := tmux("capture-pane", "-p")) and text, words)

    command = (
        f"{settings} {Path(sys.executable)} -m volcli train --arch 5 --epochs 9 --tui; echo left with $?; sleep 600"
    )
    tmux("new-session", "-d", "-x", "80", "-y", "24", command)
    try:
        shows("RMSE by epoch")
        assert "RMSE by epoch" in shows("9/9")
        tmux("send-keys", "3")
        assert shows("strike %").isascii() == bool(settings)
        assert bool(re.search(r"[34]8;[25];", tmux("capture-pane", "-pe"))) != bool(settings)
        tmux("send-keys", quit_key)
        assert "Training" not in shows("left with 0")
    finally:
        tmux("kill-server")
