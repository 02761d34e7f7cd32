"""Everything that `import volcli` offers."""

from volcli.analysis.picks import PickFilters
from volcli.analysis.trades import Rules
from volcli.api.backtesting import backtest
from volcli.api.comparing import compare
from volcli.api.contract import price
from volcli.api.correlating import correlate
from volcli.api.coverage import dataset_info
from volcli.api.datasets import list_datasets, quotes, remove_dataset
from volcli.api.evaluation import evaluate
from volcli.api.fetching import fetch_market, fetch_spy
from volcli.api.file_screening import screen_file
from volcli.api.heston_surface import heston_surface
from volcli.api.importing import import_chains, make_demo, write_demo
from volcli.api.market import load_market, market_series, remove_series
from volcli.api.market_timing import timing
from volcli.api.month_ends import screen_month_ends
from volcli.api.predicting import predict
from volcli.api.pricing import Contracts, heston_price, implied_vol, option_price
from volcli.api.raw_screening import screen_raw
from volcli.api.result import to_json
from volcli.api.runs import export_run, import_run, list_runs, remove_runs, show_run, start_job, stop
from volcli.api.screening import screen
from volcli.api.surfaces import fit
from volcli.api.sweeping import Grid, sweep
from volcli.api.training import train
from volcli.api.walking import walk_forward
from volcli.data.importing.options import ImportOptions
from volcli.domain.errors import Cancelled, DataError, FitError, StoreError, UsageError, VolcliError
from volcli.domain.watch import Progress, Watch
from volcli.models.heston import HestonParameters
from volcli.models.interface import ModelOptions
from volcli.models.mlp.spec import TrainSpec
from volcli.runs.jobs import dismiss_jobs
from volcli.storage.export import write_table

__all__ = [
    "Cancelled",
    "Contracts",
    "DataError",
    "FitError",
    "Grid",
    "HestonParameters",
    "ImportOptions",
    "ModelOptions",
    "PickFilters",
    "Progress",
    "Rules",
    "StoreError",
    "TrainSpec",
    "UsageError",
    "VolcliError",
    "Watch",
    "backtest",
    "compare",
    "correlate",
    "dataset_info",
    "dismiss_jobs",
    "evaluate",
    "export_run",
    "fetch_market",
    "fetch_spy",
    "fit",
    "heston_price",
    "heston_surface",
    "implied_vol",
    "import_chains",
    "import_run",
    "list_datasets",
    "list_runs",
    "load_market",
    "make_demo",
    "market_series",
    "option_price",
    "predict",
    "price",
    "quotes",
    "remove_dataset",
    "remove_runs",
    "remove_series",
    "screen",
    "screen_file",
    "screen_month_ends",
    "screen_raw",
    "show_run",
    "start_job",
    "stop",
    "sweep",
    "timing",
    "to_json",
    "train",
    "walk_forward",
    "write_demo",
    "write_table",
]
