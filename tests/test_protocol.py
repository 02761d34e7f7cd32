"""The model protocol, and surfaces as plain data."""

import datetime as dt
import math
import pickle
import subprocess
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
import QuantLib as ql
from polars.testing import assert_frame_equal

import volcli
from chains import DAY, black_chain, store
from volcli import Carry, DataError, ModelOptions, Surface, UsageError
from volcli.models.built_in import MODELS
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of

JUNE = dt.date(2021, 6, 30)
DECEMBER = {"first": "2021-12-20"}
SEEN = []


@dataclass(frozen=True)
class Average(volcli.Model):
    """A flat surface at the mean vol of its history, which notes all that it is shown."""

    seed: int = 0
    level: float = 0.0

    def train(self, history):
        later = history.between(dt.date.min, dt.date.max)
        ends = [later.quotes()["date"], later.series["public"], later.returns()["date"], later.dates()]
        SEEN.append(("train", max(dates.max() for dates in ends)))
        return replace(self, level=history.quotes()["iv"].mean())

    def following(self, history):
        SEEN.append(("following", history.quotes(history.days_before(history.last, 1))["date"].max()))
        return self

    def calibrate(self, snapshot):
        SEEN.append(("calibrate", snapshot.date))
        return Surface.of(snapshot, lambda k, tau: self.level)

    def save(self, fitted):
        return {"level": np.array([fitted.level])}

    def load(self, saved):
        return replace(self, level=saved["level"].item())


@pytest.fixture
def seen():
    SEEN.clear()
    return SEEN


def test_a_model_is_shown_nothing_of_a_later_day_and_is_trained_once(small, seen):
    first = volcli.fit(JUNE, Average)
    assert seen == [("train", dt.date(2020, 12, 31)), ("following", dt.date(2021, 6, 29)), ("calibrate", JUNE)]
    assert volcli.fit(JUNE, Average()).rmse == first.rmse
    assert [step for step, _ in seen].count("train") == 1
    volcli.fit(JUNE, Average, ModelOptions(seed=1))
    assert [step for step, _ in seen].count("train") == 2


def test_a_damaged_stored_model_is_trained_again(small, home):
    expected = volcli.fit(JUNE, "pca").rmse
    [path] = home.glob("runs/pca-*/model.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    assert volcli.fit(JUNE, "pca").rmse == expected


def test_a_walk_calibrates_on_the_day_before_the_one_that_it_scores(small, seen):
    walked = volcli.walk_forward(Average, first=JUNE, last=JUNE)
    assert seen[-2:] == [("following", dt.date(2021, 6, 28)), ("calibrate", dt.date(2021, 6, 29))]
    assert (walked.model, walked.table["date"].unique().to_list(), walked.coverage) == ("average", [JUNE], None)
    linear = volcli.walk_forward(model="linear", first="2021-07-01")
    assert linear.rmse["model"] == pytest.approx(linear.rmse["yesterday"], rel=0.02)
    assert 0.85 < linear.coverage < 0.95


def test_any_object_that_calibrates_is_a_model(small):
    class Flat:
        def calibrate(self, snapshot):
            return Surface.of(snapshot, lambda k, tau: snapshot.quotes["iv"].median())

    class Careless(volcli.Model):
        def calibrate(self, snapshot):
            return 0.2

    assert list(volcli.compare([Flat, Flat(), "linear", "linear"], **DECEMBER).models) == ["flat", "flat 2", "linear"]
    assert volcli.backtest(model=Flat, **DECEMBER).model == "flat"
    for model, options, words in [
        (Careless, None, "returned a float"),
        (3, None, "not a model"),
        (Flat, ModelOptions(arch="4"), "`arch` has no effect on flat"),
    ]:
        with pytest.raises(UsageError, match=words):
            volcli.fit(JUNE, model, options)


def test_an_option_that_any_call_takes_warns_where_it_has_no_effect(small):
    days = {"first": JUNE, "last": JUNE}
    with pytest.warns(UserWarning, match="`seed` has no effect"):
        volcli.fit(JUNE, "linear", ModelOptions(seed=1), hide="nine")
    with pytest.warns(UserWarning, match="`retrain` has no effect"):
        volcli.compare("linear", retrain="once", **days)
    with warnings.catch_warnings(action="error"):
        errors = {volcli.compare("linear", ModelOptions(seed=seed), **days).models["linear"].rmse for seed in (1, 2)}
        errors |= {volcli.fit(JUNE, "linear", ModelOptions(seed=seed), hide="half").rmse for seed in (1, 2)}
    assert len(errors) == 4


@pytest.mark.parametrize("call", [volcli.train, volcli.walk_forward])
def test_filters_that_keep_nothing_are_named(small, call):
    with pytest.raises(DataError, match="pass the filters"):
        call(filters=volcli.FilterOptions(min_days=9000, max_days=9001))


def test_a_model_owns_its_options(small):
    @dataclass(frozen=True)
    class Level(volcli.Model):
        vol: float = 0.2

        def calibrate(self, snapshot):
            return Surface.of(snapshot, lambda k, tau: self.vol)

    assert volcli.fit(JUNE, Level, ModelOptions(vol=0.31, classic=False)).surface.iv(0, 0.5) == 0.31
    for model, options, words in [
        ("svi", ModelOptions(vol=0.3), "`vol` has no effect on svi"),
        ("pca", ModelOptions(factors=0), "`factors` cannot be 0"),
        ("nowcast", ModelOptions(act="sine"), "`act` cannot be 'sine'"),
        ("snapshot", ModelOptions(arch="4y4"), "`arch` cannot be '4y4'"),
    ]:
        with pytest.raises(UsageError, match=words):
            volcli.fit(JUNE, model, options)
    assert replace(ModelOptions(arch="4", act=None, seed=1), arch="8") == ModelOptions(seed=1, arch="8")


def test_no_quote_has_a_part_in_its_own_model_vol():
    chain, moved = (
        black_chain(strikes=np.arange(410.0, 480, 2)),
        pl.when(strike=440, right="put").then(1.3).otherwise(1),
    )
    options = volcli.ImportOptions(exercise="european", rate=0.05)
    result = volcli.screen_file(chain.with_columns(pl.col("bid", "ask") * moved), options, model="linear")
    assert result.picks.select("strike", "side").rows() == [(440, "sell")] * 2
    assert result.picks["gap"].to_list() == pytest.approx(result.picks["left"].to_list(), abs=0.05)
    with pytest.raises(DataError, match="earlier days"):
        volcli.screen_file(chain, options, model="pca")


def test_the_commands_take_any_model(small, cli):
    assert cli("screen", JUNE, "--model", "pca", "--json").json["trained_until"] == "2021-05-28"
    for command in (["screen", JUNE], ["walkforward", "--from", "2021-12-20"], ["backtest", "--from", "2021-12-20"]):
        assert cli(*command, "--model", "svi").code == 0
    assert "--epochs has no effect on svi" in cli("walkforward", "--model", "svi", "--epochs", "3").err


@pytest.mark.parametrize("name", MODELS)
def test_every_models_surface_is_plain_data(small, name):
    options = ModelOptions(arch="4" if name in ("nowcast", "mlp") else None)
    fit = volcli.fit(JUNE, name, options)
    fit.surface.save("surface")
    strikes, tau = fit.spot * np.array([0.8, 1, 1.1]), np.array([[0.05], [0.4]])
    for copy in (pickle.loads(pickle.dumps(fit.surface)), Surface.load("surface")):
        assert np.array_equal(copy.price(strikes, tau, "put"), fit.surface.price(strikes, tau, "put"))
        assert (copy.venue, copy.instant, copy.parameters) == (fit.day.venue, fit.day.instant, fit.parameters)
    if name in ("nowcast", "pca"):
        assert_frame_equal(volcli.fit(JUNE, name, options).table, fit.table, check_exact=True)


def flat(vol, forwards=(102.0, 104.0), **terms):
    terms = {"dividends": [], "is_american": False, "on_futures": False} | terms
    return Surface(
        lambda k, tau: vol,
        Carry(100.0, np.array([0.2, 1.0]), np.full(2, 0.05), np.array(forwards), np.zeros(2), **terms),
    )


def test_what_is_not_plain_is_neither_saved_nor_loaded():
    with pytest.raises(UsageError, match="not plain"):
        flat(0.2).save("surface")
    Path("other").write_text("date,value")
    with pytest.raises(DataError, match="saved surface"):
        Surface.load("other")


def test_vols_by_delta_strike_and_moneyness_agree():
    surface = replace(flat(0.2), shape=lambda k, tau: 0.25 - 0.1 * np.tanh(3 * k))
    deltas = np.array([-0.1, -0.25, 0.5, 0.25, 0.01])
    strikes, vols = surface.strike_at_delta(deltas, 1.0), surface.iv_at_delta(deltas, 1.0)
    calls = [
        NormalDist().cdf(math.log(104 / strike) / vol + vol / 2) for strike, vol in zip(strikes, vols, strict=True)
    ]
    assert np.where(deltas < 0, np.array(calls) - 1, calls) == pytest.approx(deltas, abs=1e-9)
    assert surface.iv_at_moneyness(strikes / 104, 1.0) == pytest.approx(vols)
    with pytest.raises(UsageError, match="delta"):
        surface.iv_at_delta(25, 1.0)


def quantlib(spot, strike, days, carry, right, is_american, rate=0.05, vol=0.35):
    today, count = ql.Date(2, 10, 2023), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    curves = (ql.YieldTermStructureHandle(ql.FlatForward(today, level, count)) for level in (carry, rate))
    vols = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol, count))
    process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, vols)
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if right == "call" else ql.Option.Put, strike)
    exercise = ql.AmericanExercise(today, today + days) if is_american else ql.EuropeanExercise(today + days)
    option = ql.VanillaOption(payoff, exercise)
    option.setPricingEngine(
        ql.FdBlackScholesVanillaEngine(process, 400, 400) if is_american else ql.AnalyticEuropeanEngine(process)
    )
    return option


@pytest.mark.parametrize("right", ["call", "put"])
def test_greeks_of_arrays_match_quantlib(right):
    strikes, days = np.array([80.0, 100, 125]), np.array([73, 365, 365])
    carries = 0.05 - np.log([1.02, 1.04, 1.04]) / (days / 365)
    greeks = flat(0.35).greeks(strikes, days / 365, right)
    truths = [quantlib(100, *terms, right, False) for terms in zip(strikes, days.tolist(), carries, strict=True)]
    for name, scale, tolerance in (
        ("delta", 1, 1e-6),
        ("gamma", 1, 1e-5),
        ("vega", 100, 1e-6),
        ("rho", 100, 1e-4),
        ("theta", 365, 0.01),
    ):
        expected = [getattr(truth, name)() / scale for truth in truths]
        assert getattr(greeks, name) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("right", ["call", "put"])
def test_american_options_on_futures_are_priced_and_hedged_on_their_own_future(right):
    surface, strikes = flat(0.35, (80.0, 66.0), is_american=True, on_futures=True), np.array([45.0, 66, 90])
    truths, greeks = (
        [quantlib(66, strike, 365, 0.05, right, True) for strike in strikes],
        surface.greeks(strikes, 1, right),
    )
    assert surface.price(strikes, 1, right) == pytest.approx([truth.NPV() for truth in truths], abs=0.004)
    assert greeks.delta == pytest.approx([truth.delta() for truth in truths], abs=0.001)
    assert greeks.gamma == pytest.approx([truth.gamma() for truth in truths], rel=0.03)
    assert greeks.theta == pytest.approx([truth.theta() / 365 for truth in truths], rel=0.03)


def test_price_takes_several_strikes(cli):
    store(black_chain())
    terms = ["price", DAY, "--expiry", DAY + dt.timedelta(30)]
    both = cli(*terms, "--strike", 440, "--strike", 450, "--json").json
    assert both["prices"] == [cli(*terms, "--strike", strike, "--json").json for strike in (440, 450)]
    assert "440" in cli(*terms, "--strike", 440, "--strike", 450, "-o", "prices.csv").out
    assert pl.read_csv("prices.csv")["strike"].to_list() == [440, 450]


def test_the_root_is_named_and_chosen():
    monthly, weekly = (black_chain((18,), vol=lambda *_, vol=vol: vol) for vol in (0.2, 0.21))
    store(pl.concat([weekly.with_columns(root=pl.lit("SPXW")), monthly.with_columns(root=pl.lit("SPX"))]), symbol="SPX")
    default, chosen = (volcli.price(DAY, strike=450, expiry="2023-10-20", root=root) for root in (None, "spxw"))
    assert (default.root, chosen.root, default.notes[0].override) == ("SPX", "SPXW", "root")
    assert 24 * 365 * (chosen.tau - default.tau) == pytest.approx(6.5)
    assert default.bid < default.price < default.ask < chosen.bid < chosen.price < chosen.ask
    assert volcli.fit(DAY).expiries["root"].to_list() == ["SPX", "SPXW"]
    assert volcli.fit(DAY, root="SPXW").table["root"].unique().to_list() == ["SPXW"]
    with pytest.raises(UsageError, match=r"Choose from SPX.*SPXW"):
        volcli.price(DAY, strike=450, expiry="2023-10-20", root="SPY")


@pytest.mark.parametrize("arguments", [["fit", "2021-13-01"], ["fit"], ["price", "latest", "--strike", "x"]])
def test_with_json_a_failure_is_one_object(cli, arguments):
    store(black_chain())
    outcome = cli(*arguments, "--json")
    assert (outcome.code, list(pl.read_json(outcome.out.encode()).columns)) == (2, ["error", "next_step"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_forked_worker_fails_at_once():
    store(black_chain())
    code = "import multiprocessing, volcli; volcli.fit('latest')\n"
    code += "with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(volcli.fit, ['latest'])"
    assert "spawn" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120).stderr


def test_the_network_trains_and_calibrates_without_the_store(small):
    dataset = Dataset("small")
    history, day = history_of(dataset), dataset.snapshot(JUNE)
    fitted = MODELS["mlp"].with_options(arch="4").train(history.between(dt.date(2021, 1, 1), dt.date(2021, 5, 31)))
    vols = fitted.following(history.before(day)).calibrate(day).iv(day.column("k"), day.column("tau"))
    assert 100 * np.median(np.abs(vols - day.column("iv"))) < 0.8
    assert len(volcli.list_runs().runs) == 1


@dataclass(frozen=True)
class Shifted(volcli.Model):
    """The day's own surface, moved by a shift. It has no `save`."""

    shift: float = 0.0
    days: np.ndarray | None = None

    def train(self, history):
        return replace(self, days=history.dates().to_numpy())

    def calibrate(self, snapshot):
        surface = Surface.through(snapshot, snapshot.quotes.with_columns(pl.col("iv") + self.shift))
        return replace(surface, parameters={"last": self.days[-1].item()})


AUTUMN = {"since": "2021-07-01", "until": "2021-10-29"}


@pytest.mark.parametrize("model", ["pca", Average, Shifted(0.01)])
def test_any_model_that_learns_is_trained_into_a_run_and_used_from_it(small, model):
    run = volcli.train(model=model, **AUTUMN)
    validation = run.parts["validation"]
    assert (volcli.show_run("latest").run, run.spec, str(run.trained_until)) == (run.run, None, validation.last)
    again = volcli.evaluate(run.run, first=validation.first, last=validation.last)
    assert again.rmse == pytest.approx(run.rmse["validation"])
    tested = volcli.evaluate(run.run)
    assert (str(tested.first), str(tested.last), tested.days_trained_on) == (run.parts["test"].first, "2021-10-29", 0)
    volcli.export_run(run.run, "run.zip")
    volcli.remove_runs([run.run])
    volcli.import_run("run.zip")
    points = tested.table.sample(9, seed=1)
    predicted = volcli.predict(run.run, points.select("date", "expiry", "strike"))
    assert predicted["model_iv"].to_list() == pytest.approx(points["model_iv"].to_list())
    for screen in (volcli.screen, volcli.screen_raw):
        assert screen("2021-11-15", run=run.run).trained_until == run.trained_until
        with pytest.raises(DataError, match="cannot judge"):
            screen(validation.last, run=run.run)


def test_a_run_is_shown_only_its_training_part(small, seen):
    run = volcli.train(Average, **AUTUMN)
    assert seen[0] == ("train", dt.date.fromisoformat(run.parts["train"].last))
    plain, moved = (volcli.evaluate(volcli.train(Shifted(shift), **AUTUMN).run) for shift in (0, 0.01))
    assert moved.bias - plain.bias == pytest.approx(1, abs=0.02)


def test_a_run_of_a_class_that_is_not_defined_is_shown_but_not_used(small):
    run = volcli.train(Shifted, **AUTUMN).run
    shown, used = (
        subprocess.run([sys.executable, "-m", "volcli", *command, run], capture_output=True, text=True, timeout=120)
        for command in (["runs", "show"], ["evaluate"])
    )
    assert (shown.returncode, used.returncode, "test_protocol:Shifted" in used.stderr) == (0, 1, True)


def test_the_commands_train_and_sweep_any_model_that_learns(small, cli):
    days = ["--since", AUTUMN["since"], "--until", AUTUMN["until"]]
    trained = cli("train", "--model", "pca", "--factors", 4, *days, "--json").json
    swept = cli("sweep", "--model", "pca", "--factors", "2,4", *days, "--json").json
    assert [cell["options"] for cell in swept["cells"]] == ["factors 2", "factors 4"]
    assert swept["cells"][1]["mean"] == trained["rmse"]["validation"]
    for command in (["runs"], ["runs", "show", "latest", "--details"], ["sweep", "--model", "pca", *days]):
        assert "factors" in cli(*command).out
    for command, words in [
        (["train", "--model", "svi"], "svi learns nothing"),
        (["train", "--model", "pca", "--split", "random"], "--split has no effect on pca"),
        (["train", "--factors", 3], "--factors has no effect on mlp"),
        (["sweep", "--model", "pca", "--arch", "4"], "--arch has no effect on pca"),
        (["sweep", "--factors", "3"], "cannot vary --factors"),
    ]:
        assert words in cli(*command).err
