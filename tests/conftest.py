import json
import os
import shutil
from dataclasses import dataclass

import pytest
from filelock import FileLock
from hypothesis import settings

import volcli
from benchmarks.measuring import REAL_DATA
from volcli.cli.app import main

# As in the program itself: idle BLAS threads would spin against the core and the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store and a working folder of its own."""
    monkeypatch.setenv("VOLCLI_HOME", str(tmp_path / "home"))
    for name in ("NO_COLOR", "VOLCLI_SIMD", "VOLCLI_GLYPHS", "VOLCLI_MIRROR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """Gives a folder that `build` has filled, once for all tests and workers. It must not be changed."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                build(root / f"{name}-draft")
                (root / f"{name}-draft").rename(root / name)
        return root / name

    return folder


@pytest.fixture
def shared_store(home, built_once, monkeypatch):
    """Fills the test's store with a copy of one that is built once."""

    def use(name, build):
        def in_store(folder):
            with monkeypatch.context() as patch:
                patch.setenv("VOLCLI_HOME", str(folder))
                build()

        shutil.copytree(built_once(name, in_store), home, dirs_exist_ok=True)

    return use


@pytest.fixture
def years(built_once):
    """The simulated market's files, by year."""
    folder = built_once("years", lambda draft: volcli.write_demo(draft, full=False))
    return dict(enumerate(sorted(folder.iterdir()), 2010))


@pytest.fixture
def demo(shared_store):
    shared_store("demo", volcli.make_demo)


@pytest.fixture
def stocks(shared_store):
    """The simulated stocks, with their figures."""

    def build():
        volcli.make_demo(stocks=True)
        volcli.history(data="demo-stocks")

    shared_store("stock-figures", build)
    return "demo-stocks"


@pytest.fixture
def small(shared_store, years):
    """The simulated market's 2020 and 2021, as data set `small`, with one finished run."""

    def build():
        volcli.import_chains([years[2020], years[2021]], volcli.ImportOptions(name="small"))
        volcli.train(volcli.TrainSpec(arch="8x8", act="tanh", epochs=6, members=2))

    shared_store("small", build)


@pytest.fixture
def real():
    if not (REAL_DATA / "chains").is_dir():
        pytest.skip(f"vendors' data is not at {REAL_DATA}; set VOLCLI_TEST_DATA")
    return REAL_DATA


@pytest.fixture
def real_store(real, shared_store):
    """The market series, `spx` and `spy` with vendors' vols, and `october` and `days` with volcli's own."""

    def build():
        volcli.load_market(real / "market")
        classic, closes = {"iv": "vendor", "filters": "classic"}, real / "underlying/SPY.csv"
        volcli.import_chains(real / "chains/spx_2003_2013.parquet", volcli.ImportOptions(name="spx", **classic))
        volcli.import_chains(
            real / "chains/spy_2020_2023.parquet", volcli.ImportOptions(name="spy", spot=closes, **classic)
        )
        volcli.import_chains(real / "chains/spy_days", volcli.ImportOptions(name="days"))
        volcli.import_chains(real / "chains/spy_2023_10", volcli.ImportOptions(name="october"))

    shared_store("real", build)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)

    def call(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        os.environ.pop("POLARS_MAX_THREADS", None)
        return Outcome(ending.value.code, *capsys.readouterr())

    return call
