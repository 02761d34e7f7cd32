"""The default network: through earnings, across underlyings, and day by day."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file

import volcli
from chains import black_chain, store
from volcli import TrainSpec
from volcli.features.chains import naive_vols
from volcli.market.surface import Slices
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run

DAYS = [day for day in pl.date_range(dt.date(2023, 10, 2), dt.date(2023, 11, 3), eager=True) if day.weekday() < 5]
FRIDAYS = [dt.date(2023, 10, 13) + dt.timedelta(weeks=weeks) for weeks in range(9)]
REPORT, MOVE, DAY = DAYS[17], 0.08, DAYS[20]
VOLS = {"AAA": 0.25, "BBB": 0.4, "CCC": 0.55, "TWIN": 0.25, "NEW": 0.3}
KEY = ["date", "expiry", "strike", "right"]


def stocks():
    """Vols that share a daily shock. AAA reports after one close, TWIN follows it, and NEW has a short history."""
    generator, rows = np.random.default_rng(5), []
    common = np.exp(np.cumsum(generator.normal(0, 0.04, len(DAYS))))
    shocks = {symbol: generator.normal(size=len(DAYS)) for symbol in VOLS}
    shocks["TWIN"] = shocks["AAA"]
    for symbol, vol in VOLS.items():
        spots = 100 * np.exp(np.cumsum(shocks[symbol] * vol / 16))
        for day, spot, level in list(zip(DAYS, spots, common, strict=True))[17 if symbol == "NEW" else 0 :]:
            for expiry in (friday for friday in FRIDAYS if 7 <= (friday - day).days <= 45):
                tau, strikes = (expiry - day).days / 365, np.arange(70.0, 135, 2.5)
                ordinary = vol * level * (1 - 0.3 * np.log(strikes / spot))
                has_report = symbol == "AAA" and day <= REPORT < expiry
                vols = np.sqrt(ordinary**2 + has_report * MOVE**2 / tau)
                quotes = {"symbol": symbol, "date": day, "expiry": expiry, "strike": strikes, "spot": spot, "iv": vols}
                rows.append(pl.DataFrame(quotes | {"right": np.where(strikes > spot, "call", "put")}))
    return pl.concat(rows)


def load(quotes):
    store(quotes, iv="vendor")
    volcli.load_events(pl.DataFrame({"symbol": ["AAA"], "date": [REPORT], "when": ["after close"]}))


@pytest.fixture
def pool(shared_store):
    def build():
        load(stocks())
        volcli.walk_forward(first=DAYS[14])

    shared_store("pool", build)


def rmse(table, name):
    return float(np.sqrt(np.mean((table[name] - table["iv"]).to_numpy() ** 2)))


def test_one_network_learns_from_the_other_underlyings_and_knows_when_earnings_have_passed(pool):
    result = volcli.walk_forward(first=DAYS[14])
    assert (result.symbols, result.models) == (5, 2)
    assert result.rmse["model"] < 0.9 * result.rmse["rolled"]
    after = result.table.filter(symbol="AAA", date=DAYS[18])
    assert rmse(after, "model_iv") < 0.2 * rmse(after, "yesterday")
    newcomer = result.table.filter(symbol="NEW").drop_nulls("yesterday")
    assert rmse(newcomer, "model_iv") < 0.9 * rmse(newcomer, "rolled")


def test_screen_and_walk_give_the_same_vols_whether_or_not_the_updates_were_stored(pool):
    walked = volcli.walk_forward(first=DAYS[14]).table.filter(symbol="BBB")
    assert_frame_equal(walked, volcli.walk_forward(first=DAYS[14], symbol="BBB").table, check_exact=True)
    for day in (DAYS[21], DAYS[23], DAYS[23], DAYS[22]):
        screen = volcli.screen(day, symbol="BBB")
        both = screen.chain.join(walked, on=KEY, suffix="_walked")
        assert len(both) == len(walked.filter(date=day))
        assert screen.trained_until == DAYS[DAYS.index(day) - 1]
        for name in ("model_iv", "model_low"):
            assert both[name].equals(both[f"{name}_walked"], check_names=False)


def test_no_forecast_reads_its_own_day_its_twins_or_a_later_one_to_the_bit(pool, monkeypatch, tmp_path):
    plain = volcli.walk_forward(first=DAYS[14]).table
    monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / "other"))
    quotes, date = stocks(), pl.col("date")
    is_changed = (date > DAY) | ((date == DAY) & pl.col("symbol").is_in(["AAA", "TWIN"]))
    factors = pl.Series(np.random.default_rng(0).uniform(1.05, 1.2, len(quotes)))
    load(quotes.with_columns(pl.col("iv") * pl.when(is_changed).then(factors).otherwise(1)))
    changed = volcli.walk_forward(first=DAYS[14]).table
    is_known = (date < DAY) | ((date == DAY) & (pl.col("symbol") == "AAA"))
    assert_frame_equal(*(table.filter(is_known).drop("iv") for table in (plain, changed)), check_exact=True)
    others = [table.filter(date=DAY, symbol="BBB")["model_iv"] for table in (plain, changed)]
    assert (others[0] != others[1]).all()


def test_a_pooled_run_is_trained_scored_and_set_beside_simpler_forecasts(pool):
    run = volcli.train(TrainSpec(epochs=2, members=1))
    assert set(run.baselines) == {"baseline", "rolled", "yesterday"}
    assert "others: short_change" in Run(run.run).load()[1].model.recipe.inputs
    assert run.rmse["train"] < run.baselines["yesterday"], "a first day has no forecast, and is no part of the error"
    assert set(volcli.evaluate(run.run).table["symbol"]) == set(VOLS)
    alone = volcli.evaluate(run.run, symbol="BBB", first=DAYS[-1])
    assert [note.kind for note in alone.notes] == ["test scored before"]


def test_a_stored_run_holds_weights_and_no_quotes(pool):
    run = Run(volcli.train(TrainSpec(epochs=1)).run)
    tensors = load_file(run.folder / "model.safetensors")
    assert sum(tensor.size for tensor in tensors.values()) == 2 * 4 * run.record.parameters


def test_a_walk_gives_the_same_errors_on_one_thread_and_without_its_table(pool):
    whole, bare = (
        volcli.walk_forward(first=DAYS[14], **options) for options in ({}, {"with_table": False, "threads": 1})
    )
    assert (bare.rmse, bare.coverage, len(bare.table)) == (whole.rmse, whole.coverage, 0)
    scored = whole.table.drop_nulls("yesterday")
    assert whole.rmse["model"] == pytest.approx(100 * rmse(scored, "model_iv"))
    assert whole.regions["quotes"].sum() == whole.years["quotes"].sum() == len(scored)


def test_one_underlying_of_a_large_pool_learns_with_some_peers_and_a_run_on_all_still_reads_all(pool, monkeypatch):
    monkeypatch.setattr("volcli.store.pool._PEERS", 2)
    assert Run(volcli.screen(DAYS[-1], symbol="CCC").run).record.pool == ["AAA", "BBB", "CCC", "TWIN"]
    screened = volcli.screen(DAYS[-1], symbol="BBB")
    assert set(volcli.evaluate(screened.run, first=DAYS[-1]).table["symbol"]) == {"AAA", "BBB"}
    whole = volcli.train(volcli.TrainSpec(epochs=1, members=1, until=DAYS[-2])).run
    assert set(volcli.evaluate(whole).table["symbol"]) == set(VOLS)
    assert "changed quotes" not in [note.kind for note in volcli.screen(DAYS[-1], symbol="BBB", run=whole).notes]


def test_a_series_enters_only_the_run_that_names_it(pool):
    volcli.load_market(pl.DataFrame({"date": DAYS, "value": np.arange(len(DAYS), dtype=float)}), name="macro")
    quick = TrainSpec(epochs=1, members=1)
    plain, named = (volcli.train(replace(quick, features=features)) for features in (None, "history,macro"))
    assert ("macro" in plain.reads, "macro" in named.reads) == (False, True)
    with pytest.raises(volcli.UsageError, match="micro"):
        volcli.train(replace(quick, features="micro"))


def test_a_named_series_that_is_too_short_is_refused_and_not_dropped(real_store):
    volcli.load_market(pl.DataFrame({"date": [dt.date(2010, 1, 5)], "value": [1.0]}), name="macro")
    with pytest.raises(volcli.DataError, match="'macro' must cover a quarter"):
        volcli.train(TrainSpec(features="state,macro", since="2010-01-01"), data="spx")


@pytest.mark.parametrize("ratio", [11 / 10, 2])
def test_a_pooled_network_takes_no_split_for_a_return(ratio):
    quotes, is_split = stocks(), (pl.col("symbol") == "BBB") & (pl.col("date") >= DAY)
    load(quotes.with_columns((pl.col("strike", "spot") / pl.when(is_split).then(ratio).otherwise(1)).round(2)))
    assert history_of(Dataset("test", "AAA")).pooled().splits(DAYS[0], DAYS[-1]).rows() == [("BBB", DAY)]


def test_predict_gives_each_point_the_vol_of_its_own_symbol(pool):
    run = volcli.train(TrainSpec(epochs=1, members=1)).run
    scored = volcli.evaluate(run).table.sort("strike", *KEY, "symbol")
    points = scored.select("symbol", "date", "expiry", "strike")
    np.testing.assert_allclose(volcli.predict(run, points)["model_iv"], scored["model_iv"], rtol=1e-5)
    with pytest.raises(volcli.UsageError, match="not of BBB"):
        volcli.predict(run, points, symbol="BBB")


def test_a_networks_surface_says_what_it_had_to_do_without(pool):
    def kinds(result):
        return {note.kind for note in result.notes}

    volcli.load_market(pl.DataFrame({"date": DAYS[:17], "value": np.linspace(15, 20, 17)}), name="vix")
    first_day, lacking = DAYS[17], {"unseen previous day", "stale vix"}
    assert lacking <= kinds(volcli.fit(first_day, "mlp"))
    assert lacking <= kinds(volcli.surface(first_day, model="mlp", symbol="NEW"))
    assert lacking <= kinds(volcli.chain(first_day, model="mlp", symbol="NEW"))
    assert lacking & kinds(volcli.fit(first_day, "mlp", symbol="BBB")) == {"stale vix"}


def test_the_networks_surface_has_no_arbitrage(pool):
    fitted = volcli.fit(DAY, "mlp", symbol="CCC")
    assert (fitted.arbitrage.calendar, fitted.arbitrage.butterfly) == (0, 0)
    near = fitted.table.filter(
        (pl.col("strike") / pl.col("forward")).log().abs() < 3 * pl.col("iv") * pl.col("tau").sqrt()
    )
    raw = volcli.predict(fitted.parameters["run"], near.select("date", "strike", "tau", "iv"), symbol="CCC")
    assert np.median(np.abs(near["model_iv"] / raw["model_iv"] - 1)) < 0.005


@pytest.mark.parametrize(("model", "module"), [("mlp", "mixture"), ("nowcast", "nowcast")])
def test_removing_arbitrage_costs_at_most_3_percent_on_real_chains(real, monkeypatch, model, module):
    start = dt.date(2023, 10, 1)
    earlier = pl.read_parquet(real / "chains/spy_2020_2023.parquet").filter(pl.col("date") < start)
    volcli.load_market(real / "market")
    volcli.import_chains(earlier, volcli.ImportOptions(name="spy", spot=real / "underlying/SPY.csv"))
    volcli.import_chains(real / "chains/spy_2023_10", volcli.ImportOptions(name="spy"))
    days = Dataset("spy").dates(start)
    fits = [volcli.fit(day, model) for day in days]
    assert not any(fit.arbitrage.calendar or fit.arbitrage.butterfly for fit in fits)
    monkeypatch.setattr(f"volcli.models.{module}.without_arbitrage", lambda snapshot, shape, name: shape)
    raw = [volcli.fit(day, model) for day in days]
    assert 0.9 < np.linalg.norm([fit.rmse for fit in fits]) / np.linalg.norm([fit.rmse for fit in raw]) < 1.03


@pytest.mark.parametrize("model", ["mixture", "linear", "svi"])
def test_an_event_enters_a_surface_on_its_day_and_not_evenly_between_expiries(pool, model):
    day = DAYS[5]
    surface = volcli.fit(day, model, symbol="AAA").surface
    taus = surface.years_to([REPORT - dt.timedelta(1), REPORT, REPORT + dt.timedelta(1)])
    quiet, eventful = np.diff(surface.iv(0, taus) ** 2 * taus)
    assert eventful - quiet == pytest.approx(MOVE**2, rel=0.06)
    assert 0 < quiet < 0.1 * MOVE**2


def test_another_models_forecast_drops_an_event_that_has_passed(pool):
    after = volcli.walk_forward(model="linear", symbol="AAA", first=DAYS[18], last=DAYS[18]).table
    assert rmse(after, "model_iv") < 0.2 * rmse(after, "yesterday")


def test_a_flat_surface_stays_flat_between_its_expiries():
    store(black_chain(vol=lambda *_: 0.2))
    surface = volcli.fit("latest", "linear").surface
    assert surface.iv(0, np.linspace(0.01, 0.3, 40)) == pytest.approx(0.2, abs=1e-3)


def test_yesterdays_vols_are_those_of_its_interpolated_surface(pool):
    history = history_of(Dataset("test", "AAA"))
    before, today = (history.quotes(day, day) for day in DAYS[4:6])
    today = pl.concat([today, today.with_columns(pl.col("tau") * 1.7, pl.col("strike") * 0.8)])
    k = (pl.col("strike") / pl.col("spot")).log()
    expected = Slices.through(before.with_columns(k=k))(today.select(k).to_series().to_numpy(), today["tau"].to_numpy())
    assert naive_vols(history, today)["yesterday"].to_numpy() == pytest.approx(expected, rel=1e-5)
