"""`history`: the table of figures."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.figures.columns import COLUMNS
from volcli.analysis.figures.table import Figures
from volcli.analysis.moments import NAMED
from volcli.api.data import open_whole
from volcli.api.result import FromData
from volcli.core.checks import DateLike, date_range
from volcli.core.errors import no_quotes_in_range
from volcli.core.machine import thread_count
from volcli.core.rows import first_and_last
from volcli.core.watch import UNWATCHED, Watch


@dataclass(frozen=True)
class VolHistory(FromData):
    """The figures of each underlying and snapshot in a range. Vols are decimals, and ranks run from 0 to 100."""

    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    symbols: int
    """The number of underlyings."""
    table: pl.DataFrame
    """The rows, in order of `symbol`, `date` and `time`. A figure without enough quotes or history is null.

    - `spot`, `quotes`, `is_close`: the snapshot's spot, its number of sound quotes, and whether it is the day's close.
    - `atm_7`, `atm_14`, `atm_30`, `atm_60`, `atm_90`, `atm_180`, `atm_365`: the vol at the forward at so many calendar
      days, linear in total variance between expiries. `atm_error_30` is a standard error.
    - `ex_events_30`, `ex_events_60`, `ex_events_90`: the same without the variance of events.
    - `forward_30_60`, `forward_60_90`: forward vols.
    - `put_30`, `call_30`: the vols at a forward delta of 0.25.
    - `risk_reversal_30`, `butterfly_30`: that call's vol less the put's, and their mean less `atm_30`.
    - `variance_swap_30`: from the fitted smile, which is held flat beyond the quoted strikes.
    - `cboe_30`: Cboe's VIX formula on the raw mids.
    - `borrow_30`: the yield in the forward beyond cash dividends. On an index it holds the dividend yield.
    - `return`, `sessions`: the log return since the close before, net of a split and without dividends, and the
      sessions that it spans. For futures it is that of the nearest one that both days list, so a roll is none.
    - `realized_5`, `realized_10`, `realized_20`, `realized_60`: the sample deviation of the returns within so many
      sessions, as a yearly vol. Their mean is taken out, so a steady trend does not count.
    - `realized_forecast_30`: the forecast of realized vol with events, which needs 40 returns.
    - `variance_premium_30`: the variance swap less that forecast, as vols.
    - `iv_rank`, `iv_percentile`: where `atm_30` lies between its low and high of a year, and the share of its days
      below it. They need a history that began that long ago, and has half of those days.
    - `ex_events_rank`, `ex_events_percentile`: the same without events.
    - `event_date`, `event_days`, `event_name`, `event_move`: the underlying's own next event, or else the market's next
      that is priced. One that no calendar lists may come as soon as in `event_days_least`.
    """


def history(
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> VolHistory:
    """Constant-maturity vols, skew, realized vol, ranks and events, for one underlying or for all.

    The first call after days are added fits their surfaces and stores the figures.
    """
    span, cores = date_range(first, last), thread_count(threads)
    catalogue = open_whole(data, watch)
    key = None if symbol is None else catalogue.underlying(symbol)
    table = Figures(catalogue, key, cores, watch).rows(pl.col("date").is_between(*span), COLUMNS)
    if table.is_empty():
        raise no_quotes_in_range(catalogue.name, *catalogue.span(key))
    (start, end), symbols = first_and_last(table), table["symbol"].n_unique()
    return VolHistory(catalogue.name, catalogue.settings.simulated, start, end, symbols, table.with_columns(NAMED))
