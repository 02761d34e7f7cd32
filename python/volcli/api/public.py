"""Everything that `import volcli` offers."""

from volcli.analysis.backtest.trades import Rules
from volcli.analysis.screen.request import PickFilters
from volcli.api.backtest import Backtest, backtest
from volcli.api.chain import Chain, chain
from volcli.api.compare import Comparison, compare
from volcli.api.contracts import Contracts, ImpliedVols, heston_price, implied_vol, option_price
from volcli.api.correlate import Correlations, correlate
from volcli.api.data import Filtered, Listing, Quotes, list_datasets, quotes, remove_dataset, set_filters
from volcli.api.data_events import EventCalendar, clear_events, event_calendar, load_events
from volcli.api.data_fetch import Fetched, FetchedChains, fetch_market, fetch_spy
from volcli.api.data_import import DemoFiles, import_chains, make_demo, read_snapshot, write_demo
from volcli.api.data_info import Info, dataset_info
from volcli.api.data_market import MarketSeries, load_market, market_series, remove_series
from volcli.api.evaluate import Evaluation, evaluate
from volcli.api.events import Events, events
from volcli.api.fit import DayFit, fit
from volcli.api.fit_universe import UniverseFit
from volcli.api.heston import HestonSurface, heston_surface
from volcli.api.history import VolHistory, history
from volcli.api.month_ends import MonthEnds, screen_month_ends
from volcli.api.predict import predict
from volcli.api.price import Price, Prices, Spread, price
from volcli.api.result import to_json
from volcli.api.risk import Risk, risk
from volcli.api.runs import Runs, RunSummary, export_run, import_run, list_runs, remove_runs, show_run, start_job, stop
from volcli.api.screen import Proposal, RawScreen, Screen, propose, screen, screen_file, screen_raw
from volcli.api.surface import SurfaceGrid, surface
from volcli.api.sweep import Sweep, sweep
from volcli.api.timing import Timing, timing
from volcli.api.today import Today, today
from volcli.api.train import train
from volcli.api.walkforward import WalkForward, walk_forward
from volcli.core.errors import Cancelled, DataError, FitError, StoreError, UsageError, VolcliError
from volcli.core.notes import Note
from volcli.core.watch import Progress, Watch
from volcli.features.history import History
from volcli.ingest.cleaning.options import ImportOptions
from volcli.ingest.report import ImportReport
from volcli.market.carry import Carry
from volcli.market.filters import FilterOptions
from volcli.market.greeks import Greeks
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.market.venue import Venue
from volcli.models.heston import HestonParameters
from volcli.models.mlp.recipe import TrainSpec
from volcli.models.protocol import Fitted, Model, ModelOptions
from volcli.store.export import write_table
from volcli.store.jobs import JobStatus, dismiss_jobs
from volcli.training.sweep_grid import Grid

__all__ = [
    "Backtest",
    "Cancelled",
    "Carry",
    "Chain",
    "Comparison",
    "Contracts",
    "Correlations",
    "DataError",
    "DayFit",
    "DemoFiles",
    "Evaluation",
    "EventCalendar",
    "Events",
    "Fetched",
    "FetchedChains",
    "FilterOptions",
    "Filtered",
    "FitError",
    "Fitted",
    "Greeks",
    "Grid",
    "HestonParameters",
    "HestonSurface",
    "History",
    "ImpliedVols",
    "ImportOptions",
    "ImportReport",
    "Info",
    "JobStatus",
    "Listing",
    "MarketSeries",
    "Model",
    "ModelOptions",
    "MonthEnds",
    "Note",
    "PickFilters",
    "Price",
    "Prices",
    "Progress",
    "Proposal",
    "Quotes",
    "RawScreen",
    "Risk",
    "Rules",
    "RunSummary",
    "Runs",
    "Screen",
    "Snapshot",
    "Spread",
    "StoreError",
    "Surface",
    "SurfaceGrid",
    "Sweep",
    "Timing",
    "Today",
    "TrainSpec",
    "UniverseFit",
    "UsageError",
    "Venue",
    "VolHistory",
    "VolcliError",
    "WalkForward",
    "Watch",
    "backtest",
    "chain",
    "clear_events",
    "compare",
    "correlate",
    "dataset_info",
    "dismiss_jobs",
    "evaluate",
    "event_calendar",
    "events",
    "export_run",
    "fetch_market",
    "fetch_spy",
    "fit",
    "heston_price",
    "heston_surface",
    "history",
    "implied_vol",
    "import_chains",
    "import_run",
    "list_datasets",
    "list_runs",
    "load_events",
    "load_market",
    "make_demo",
    "market_series",
    "option_price",
    "predict",
    "price",
    "propose",
    "quotes",
    "read_snapshot",
    "remove_dataset",
    "remove_runs",
    "remove_series",
    "risk",
    "screen",
    "screen_file",
    "screen_month_ends",
    "screen_raw",
    "set_filters",
    "show_run",
    "start_job",
    "stop",
    "surface",
    "sweep",
    "timing",
    "to_json",
    "today",
    "train",
    "walk_forward",
    "write_demo",
    "write_table",
]
