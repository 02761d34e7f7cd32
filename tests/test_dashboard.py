"""The dashboard: each view through Textual's pilot, and the real program in tmux."""

import asyncio
import datetime as dt
import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from textual import events

import volcli
from chains import wait_for
from volcli.runs.jobs import JobStatus
from volcli.tui.app import Dashboard
from volcli.tui.when import When


class Driver:
    def __init__(self, pilot):
        self.pilot = pilot

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())

    def burst(self, keys):
        """Keys that arrive together, as over a slow connection."""
        for key in keys.split():
            self.pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def shows(self, *words, after=""):
        """Presses the keys, and waits until the screen has all the words and nothing is being drawn."""
        for key in after.split():
            self.burst(key)
            await self.pilot.pause(0)
            await self.shows()
        deadline = time.monotonic() + 120
        while True:
            is_settled, text = self.pilot.app.stage.is_settled, self.text
            assert "Something went wrong" not in text, text
            if is_settled and all(word in text for word in words):
                return text
            assert time.monotonic() < deadline, f"no {words} in\n{text}"
            await asyncio.sleep(0.01)


def drive(script, size=(80, 24)):
    async def run():
        async with Dashboard().run_test(size=size) as pilot:
            await script(Driver(pilot))

    asyncio.run(run())


def second_run():
    return volcli.train(volcli.TrainSpec(arch="4", act="relu", recipe="classic", split="random", epochs=5))


def test_an_empty_store_offers_the_demo():
    async def script(app):
        await app.shows("No runs yet", "simulated demo", "Help", "Quit")
        await app.shows("no runs yet", "Press n", after="2")
        await app.shows("Switch view", "Esc closes", after="question_mark")

    drive(script)


def test_enter_trains_on_a_single_day():
    volcli.import_chains(Path(__file__).parents[1] / "data/examples/simulated_cboe.json")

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
        first = await app.shows("8x8 tanh on 2021-12-31", "epoch 6/6", "strike %", "vol %", after="3")
        assert await app.shows(after="right") != first
        await app.shows("epoch 5/6", after="comma")
        await app.shows("epoch 6/6", after="space")
        await app.shows("2021-11-30", after="left_curly_bracket")
        await app.shows("days by strike / forward", after="v")
        await app.shows("bid", "ask", "Market less model", after="v")
        await app.shows("8x8 softplus", after="a")
        await app.shows("8x8x8 softplus", after="l")
        await app.shows("mixture on", after="m")

    drive(script, size)


def test_the_screen_draws_and_exports_a_pick(small):
    [pick] = volcli.screen("2021-06-30").picks.to_dicts()

    async def script(app):
        await app.shows("Screen of 2021-12-31", after="5")
        await app.shows(
            "Cheap",
            "Rich",
            f"{pick['expiry']} {pick['strike']:g}",
            after="g " + " ".join("2021-06-30") + " enter",
        )
        await app.shows("error bars", "usual bias", "X pick", after="enter")
        await app.shows("Wrote 1 pick ", after="e enter")
        await app.shows("exists already", after="e enter")

    drive(script)
    assert pl.read_csv("screen-2021-06-30.csv")["strike"].to_list() == [pick["strike"]]


def test_correlation_and_models(small):
    rmse = volcli.fit("latest", "heston").rmse

    async def script(app):
        await app.shows("90 days to 2021-12-31", "+1.00", "Timing illustration", "not a track record", after="6")
        await app.shows("90 days to 2021-11-30", after="comma")
        await app.shows("Market less heston", f"{rmse:.2f}", "butterfly", after="7 down down")
        await app.shows("nine quotes shown", "failed", after="h h h")

    drive(script)


def test_keys_in_a_burst_reach_what_the_keys_before_them_opened(small):
    second_run()

    async def script(app):
        await app.shows("2 runs")
        app.burst("slash t a n x backspace h enter 3 v")
        await app.shows("days by strike / forward")
        await app.shows("1 of 2 runs match 'tanh'", after="1")
        assert "match" not in await app.shows("2 runs", after="escape")

    drive(script)


def test_a_field_is_edited_and_takes_a_paste(small):
    async def script(app):
        await app.shows("Filter runs", after="slash")
        app.pilot.app.post_message(events.Paste("8x8 tenh\n"))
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
    monkeypatch.setattr("volcli.tui.stored.open_jobs", lambda: [JobStatus("job-1", ["sweep"], "running", "", "")])
    monkeypatch.setattr("volcli.api.runs.stop", stopped.append)

    async def script(app):
        await app.shows("job-1 running")
        await app.shows("Stop job-1 (sweep)?", after="x")
        await app.shows("1 run", after="enter")
        assert not stopped
        await app.shows("Asked job-1", after="x y enter")
        assert stopped == ["job-1"]

    drive(script)


def test_helper_runs_are_hidden_and_never_the_default(small):
    volcli.screen("2021-06-30")

    async def script(app):
        assert "16x16x16" not in await app.shows("1 run", "1 helper run hidden")
        await app.shows("2 runs", "16x16x16", after="h")
        await app.shows("8x8 tanh", "pool the members", after="2")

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


def test_a_failure_is_a_message(small, home):
    next(home.glob("runs/*/snapshots.f32")).write_bytes(b"")

    async def script(app):
        await app.shows("damaged", after="3")
        await app.shows("1 run", after="1")

    drive(script)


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
        tmux("send-keys", quit_key)
        assert "Training" not in shows("left with 0")
    finally:
        tmux("kill-server")
