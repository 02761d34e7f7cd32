# Everything that `import volcli` offers. `__init__.py` reads this file too.

from .analysis.backtest.trades import Rules
from .analysis.screen.request import PickFilters
from .api.backtest import Backtest, backtest
from .api.chain import Chain, chain
from .api.compare import Comparison, compare
from .api.contracts import Contracts, ImpliedVols, heston_price, implied_vol, option_price
from .api.correlate import Correlations, correlate
from .api.data import Filtered, Listing, Quotes, list_datasets, quotes, remove_dataset, set_filters
from .api.data_events import EventCalendar, clear_events, event_calendar, load_events
from .api.data_fetch import Fetched, FetchedChains, fetch_market, fetch_spy
from .api.data_import import DemoFiles, import_chains, make_demo, read_snapshot, write_demo
from .api.data_info import Info, dataset_info
from .api.data_market import MarketSeries, load_market, market_series, remove_series
from .api.evaluate import Evaluation, evaluate
from .api.events import Events, events
from .api.fit import DayFit, fit
from .api.fit_universe import UniverseFit
from .api.heston import HestonSurface, heston_surface
from .api.history import VolHistory, history
from .api.month_ends import MonthEnds, screen_month_ends
from .api.predict import predict
from .api.price import Price, Prices, Spread, price
from .api.result import to_json
from .api.risk import Risk, risk
from .api.runs import Runs, RunSummary, export_run, import_run, list_runs, remove_runs, show_run, start_job, stop
from .api.screen import Proposal, RawScreen, Screen, propose, screen, screen_file, screen_raw
from .api.surface import SurfaceGrid, surface
from .api.sweep import Sweep, sweep
from .api.timing import Timing, timing
from .api.today import Today, today
from .api.train import train
from .api.walkforward import WalkForward, walk_forward
from .core.errors import Cancelled, DataError, FitError, StoreError, UsageError, VolcliError
from .core.notes import Note
from .core.watch import Progress, Watch
from .features.history import History
from .ingest.cleaning.options import ImportOptions
from .ingest.report import ImportReport
from .market.carry import Carry
from .market.filters import FilterOptions
from .market.greeks import Greeks
from .market.snapshot import Snapshot
from .market.surface import Surface
from .market.venue import Venue
from .models.heston import HestonParameters
from .models.mlp.recipe import TrainSpec
from .models.protocol import Fitted, Model, ModelOptions
from .store.export import write_table
from .store.jobs import JobStatus, dismiss_jobs
from .training.sweep_grid import Grid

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

__version__: str
