"""The variance of events, as the at-the-money term structure prices it.

An option's variance is its ordinary variance a year, times the session time left, plus that of each event before
it settles.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from volcli.core.units import Flags, Floats
from volcli.market.clock import SETTLES, hours_of, quoted_at, session_years
from volcli.market.events import scheduled_events
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue

STEP = "step in the term structure"
"""The name of an event that no calendar lists."""
_OWN_EVENT, _MARKET_EVENT = 200.0, 4.0
"""How large an underlying's own event and one of the whole market may be, in sessions of ordinary variance."""
_MOST_OF_THE_MARKET = 2.5 * _MARKET_EVENT
_MARKET_VOL = 0.2
"""The most of an underlying's vol that is put down to the whole market, whose events leave the rest of it alone."""
_BEND_LENGTH, _JITTER, _QUOTE_ERROR = 2.0, 0.1, 0.005
"""How a traded market's ordinary forward variance strays: smoothly over this length in log time, by this share from one
expiry to the next, and by this error of an at-the-money vol."""
_SMOOTH_BEND_LENGTH, _SMOOTH_QUOTE_ERROR, _SMOOTH_LOG_ODDS = 2.8, 0.001, -4.0
"""A smooth term structure's length of bend and error of a quote, and the logarithm of its prior odds."""
_LEAST_STEP, _LEAST_SCORE = 2.0, 3.5
"""What a step needs to count as an event: its size in sessions of ordinary variance, and in standard errors."""
_SPAN_ENDS: dict[str, Literal["forward", "backward"]] = {"after": "forward", "end": "backward"}
"""The ends of a span, each with the direction in which its nearest event is sought."""


@dataclass(frozen=True)
class _Regime:
    """A prior on how a market prices ordinary days."""

    on_sessions: bool
    """Whether variance comes with sessions, or else with the calendar."""
    is_smooth: bool
    """Whether its term structure is as smooth as a model's, from which a small event stands out."""
    bend: float
    """The share by which forward variance strays smoothly from its level."""


_REGIMES = (
    _Regime(on_sessions=True, is_smooth=False, bend=0.4),
    *(_Regime(on_sessions, is_smooth=True, bend=bend) for on_sessions in (True, False) for bend in (0.005, 0.15)),
)
"""The regime of traded markets, and the smooth ones, with a flat or a sloping term structure on either clock."""


@dataclass(frozen=True)
class ImpliedEvents:
    """What term structures say of events."""

    term: pl.DataFrame
    """The rows given, in order of snapshot and `tau`, with `session_years`, `event_variance` (the total variance of
    the events before that expiry) and `ordinary` (the vol without them, over calendar time like `atm`)."""
    events: pl.DataFrame
    """A row for each snapshot (`symbol`, `date`, `time`) and each event before its last expiry, nearest first.

    `event_date`, `when` and `name` are the calendar's, `at` is the moment, and `is_own` is false for the whole
    market's events. `variance` is that of the log return, `error` its standard error, and `move` its root. They are
    null where no expiry tells the event from ordinary days. An event named `STEP` lies between the moments `after` and
    `at`, and its `event_date` is the day on which the first expiry that holds it settles.
    A listed one's `after` is its `at`. `earliest` is `after`, or for one without an hour the open of its day.
    """


def implied_events(
    term: pl.DataFrame, calendar: pl.DataFrame, venues: Mapping[str, Venue], *, as_traded: bool = False
) -> ImpliedEvents:
    """The variance of each event, for any number of underlyings and days, each snapshot from its own rows alone.

    `term` has `symbol`, `date`, `time`, `tau` and `atm`, and `venues` has each symbol's venue. A column `has_step` may
    mark the expiries before which an unlisted event is known to lie. `as_traded` takes every term structure for a
    traded market's, which runs on the clock of sessions, and is several times quicker.
    """
    term = term.with_columns(pl.col("symbol").cast(pl.String)).filter(pl.col("tau") > 0, pl.col("atm") > 0)
    term = term.unique([*SNAPSHOT_KEY, "tau"], keep="first", maintain_order=True)
    groups: dict[tuple[object, ...], list[str]] = {}
    for symbol, venue in venues.items():
        # An event may hold on one venue only, so those with the same hours stay apart.
        groups.setdefault((venue.name, hours_of(venue)), []).append(symbol)
    parts, regimes = [], _REGIMES[:1] if as_traded else _REGIMES
    for symbols in groups.values():
        venue = venues[symbols[0]]
        rows = term.filter(pl.col("symbol").is_in(symbols))
        parts.append(_implied_on(venue, rows, scheduled_events(calendar, venue, symbols), regimes))
    return ImpliedEvents(
        pl.concat(part.term for part in parts).sort(*SNAPSHOT_KEY, "tau"),
        pl.concat(part.events for part in parts).sort(*SNAPSHOT_KEY, "at", "name"),
    )


def _implied_on(venue: Venue, term: pl.DataFrame, scheduled: pl.DataFrame, regimes: Sequence[_Regime]) -> ImpliedEvents:
    """The implied events of underlyings with the same hours. A row's span runs from the expiry before to its own."""
    ended = quoted_at(term, venue)
    rows = term.with_columns(start=ended, end=SETTLES - (pl.col("time") - ended)).sort(*SNAPSHOT_KEY, "tau")
    rows = rows.with_row_index("row").with_columns(
        after=pl.col("end").shift().over(SNAPSHOT_KEY).fill_null(pl.col("start")),
        session_years=session_years(venue, rows["start"].to_numpy(), rows["end"].to_numpy()),
    )
    listed = _in_spans(rows, scheduled)
    row, prior = listed["row"].to_numpy(), listed["prior"].to_numpy()
    priors = np.bincount(row, prior, len(rows)).astype(np.float64)
    is_marked = rows.get_column("has_step", default=pl.repeat(False, len(rows), eager=True)).to_numpy()
    is_marked = is_marked & (priors < _OWN_EVENT**2)
    priors = np.where(is_marked, _OWN_EVENT**2, priors)
    excess, error, is_step = _excess_variances(rows, priors, regimes, 1 / venue.sessions_a_year)
    is_step |= is_marked
    share = prior / priors[row]
    listed = listed.with_columns(variance=share * excess[row], error=np.sqrt(share) * error[row])
    # Beside an event of the underlying's own, those of the whole market are lost in its error.
    listed = listed.filter(pl.col("is_own") | ~is_step[row])
    steps = rows.with_columns(variance=excess, error=error).filter(is_step)
    steps = steps.with_columns(event_date=pl.col("end").dt.date(), name=pl.lit(STEP), at="end", is_own=True)
    # An event without an hour may come from that day's open on.
    opens = pl.Series(venue.open_of(listed["event_date"].to_numpy()))
    earliest = pl.when("is_vague").then(pl.min_horizontal(opens, "at")).otherwise("at")
    listed, steps = listed.with_columns(after="at", earliest=earliest), steps.with_columns(earliest="after")
    events = pl.concat([listed, steps], how="diagonal_relaxed").select(
        *SNAPSHOT_KEY,
        "event_date",
        "when",
        "name",
        "is_own",
        "after",
        "at",
        "earliest",
        pl.col("variance", "error").fill_nan(None),
    )
    total = pl.col("atm") ** 2 * pl.col("tau")
    rows = rows.with_columns(event_variance=np.nan_to_num(excess)).with_columns(
        pl.min_horizontal(pl.col("event_variance").cum_sum().over(SNAPSHOT_KEY), 0.99 * total)
    )
    ordinary = ((total - pl.col("event_variance")) / pl.col("tau")).sqrt()
    return ImpliedEvents(
        rows.select(*term.columns, "session_years", "event_variance", ordinary=ordinary),
        events.with_columns(move=pl.col("variance").sqrt()),
    )


def _in_spans(rows: pl.DataFrame, scheduled: pl.DataFrame) -> pl.DataFrame:
    """The scheduled events in each row's span, with the `prior` variance of their size in sessions."""
    events = scheduled.select("when", "name", "at", "is_vague", owner="symbol", event_date="date")
    spans = rows.select(*SNAPSHOT_KEY, "row", "after", "end")
    found = []
    for is_own in (True, False):
        some = events.filter(pl.col("owner").is_not_null() == is_own).sort("owner", "at").with_row_index("event")
        # Each span holds a run of the sorted events: from the first after its start to the last by its end.
        bounds = spans
        for moment, side in _SPAN_ENDS.items():
            bounds = bounds.sort(moment).join_asof(
                some.select("owner", "at", pl.col("event").alias(side)).sort("at"),
                left_on=moment,
                right_on="at",
                by_left="symbol" if is_own else None,
                by_right="owner" if is_own else None,
                strategy=side,
                allow_exact_matches=side == "backward",
                check_sortedness=False,
            )
            bounds = bounds.drop("at", "owner", strict=False)
        runs = bounds.filter(pl.col("forward") <= pl.col("backward")).select(
            *SNAPSHOT_KEY, "row", event=pl.int_ranges("forward", pl.col("backward") + 1, dtype=pl.UInt32)
        )
        size = _OWN_EVENT if is_own else _MARKET_EVENT
        found.append(runs.explode("event").join(some, on="event").with_columns(is_own=is_own, prior=size**2))
    return pl.concat(found).sort("row", "at", "name")


def _excess_variances(
    rows: pl.DataFrame, priors: Floats, regimes: Sequence[_Regime], one_session: float
) -> tuple[Floats, Floats, Flags]:
    """The variance of each span's events, the standard error of that, and whether it is an unlisted step.

    `one_session` is the length of one, in years.
    """
    sizes = rows.select(pl.len().over(SNAPSHOT_KEY)).to_series().to_numpy()
    years, tau, atm = (rows[name].to_numpy() for name in ("session_years", "tau", "atm"))
    excess, error, is_step = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows), np.bool_)
    for size in np.unique(sizes):
        at = np.flatnonzero(sizes == size).reshape(-1, size)
        excess[at], error[at], is_step[at] = _separate(
            years[at], tau[at], atm[at] ** 2 * tau[at], priors[at], regimes, one_session
        )
    return excess, error, is_step


def _separate(
    years: Floats, tau: Floats, total: Floats, priors: Floats, regimes: Sequence[_Regime], one_session: float
) -> tuple[Floats, Floats, Flags]:
    """Events told from ordinary variance, for snapshots (rows) with equally many expiries (columns).

    Each snapshot is read under the regime that makes its term structure likeliest.
    """
    readings = [
        _read_under(regime, years if regime.on_sessions else tau, tau, total, priors, one_session) for regime in regimes
    ]
    excess, error, is_step, evidence = map(np.array, zip(*readings, strict=True))
    best = evidence.argmax(axis=0), np.arange(len(total))
    return excess[best], error[best], is_step[best]


def _read_under(
    regime: _Regime, years: Floats, tau: Floats, total: Floats, priors: Floats, one_session: float
) -> tuple[Floats, Floats, Flags, Floats]:
    """Events told from ordinary variance under one regime, and the logarithm of the evidence for it.

    Ordinary forward variance is a Gaussian process in log time, and an event is independent noise in one span, so a
    span's excess is its leave-one-out residual (Rasmussen and Williams, 2006, section 5.4.2), shrunk by its prior.
    """
    count = years.shape[1]
    added, spans = np.diff(total, prepend=0), np.diff(years, prepend=0).clip(one_session / 100)
    level = _local_level(added / spans, (total / years).min(axis=1, keepdims=True))
    session, market_session = level * one_session, np.minimum(level, _MARKET_VOL**2) * one_session
    covariance = _ordinary_covariance(regime, years, spans, np.diff(tau, prepend=0), level, total, one_session)

    def residuals(prior: Floats) -> tuple[Floats, Floats]:
        """Each span's variance less what the others lead one to expect, and the variance of that."""
        precision = np.linalg.inv(covariance + np.eye(count) * prior[:, None, :])
        diagonal = np.diagonal(precision, axis1=1, axis2=2)
        return (precision * added[:, None, :]).sum(axis=2) / diagonal, 1 / diagonal

    is_own = priors >= _OWN_EVENT**2
    # In a smooth term structure, an event of the whole market counts only if it shows as a step.
    prior = priors * np.where(is_own, session**2, (1e-4 if regime.is_smooth else 1) * market_session**2)
    residual, spread = residuals(prior)
    scores = np.where(is_own, 0, residual / np.sqrt(np.maximum(spread - prior, 1e-6 * spread)))
    is_best = np.arange(count) == scores.argmax(axis=1)[:, None]
    tried = np.where(is_best, (_OWN_EVENT * session) ** 2, prior)
    left, left_spread = residuals(tried)
    # A ragged term structure, as in a crash or from wide quotes, asks for a larger step.
    raggedness = np.sqrt((left**2 / left_spread).sum(axis=1, keepdims=True) / max(count - 2, 1)).clip(1)
    is_step = is_best & (scores > _LEAST_SCORE * raggedness) & (residual > _LEAST_STEP * session)
    # However ragged, a step that no event of the whole market could make is not one of those.
    is_step |= is_best & (priors > 0) & (residual > _MOST_OF_THE_MARKET * market_session) & (scores > _LEAST_SCORE)
    is_step &= (~is_own).sum(axis=1, keepdims=True) > 2
    has_step = is_step.any(axis=1, keepdims=True)
    prior, spread = np.where(has_step, tried, prior), np.where(has_step, left_spread, spread)
    residual = np.where(has_step, left, residual)
    # A step that is no larger than a listed event of the whole market in its span is that event.
    is_step &= (priors == 0) | (residual > _MARKET_EVENT * market_session)
    share = np.minimum(prior / spread, 1)
    is_identified = (~is_own).any(axis=1, keepdims=True) & (count > 1)
    # A leave-one-out residual over its variance is the precision matrix times the data.
    misfit = (added * residual / spread).sum(axis=1)
    volume = np.linalg.slogdet(covariance + np.eye(count) * prior[:, None, :])[1]
    evidence = (_SMOOTH_LOG_ODDS if regime.is_smooth else 0) - (misfit + volume) / 2
    excess, error = (share * residual).clip(0), np.sqrt(prior * (1 - share))
    # What is too large for the whole market's events, and yet no clear step, leaves their size untold.
    is_too_large = excess > _MOST_OF_THE_MARKET * market_session * np.sqrt(priors) / _MARKET_EVENT
    is_identified = is_identified & (is_own | is_step | ~is_too_large)
    excess, error = np.where(is_identified, excess, np.nan), np.where(is_identified, error, np.nan)
    # A company reports each quarter, so one step is no reason to stop looking.
    if len(again := np.flatnonzero(is_step.any(axis=1))):
        with_steps = np.where(is_step, _OWN_EVENT**2, priors)[again]
        excess[again], error[again], further, evidence[again] = _read_under(
            regime, years[again], tau[again], total[again], with_steps, one_session
        )
        is_step[again] |= further
    return excess, error, is_step, evidence


def _local_level(forward: Floats, lowest: Floats) -> Floats:
    """The size of ordinary variance a year around each span, which one event does not move."""
    if forward.shape[1] == 1:
        return lowest
    padded = np.pad(forward, ((0, 0), (1, 1)), "reflect")
    middle = np.median([padded[:, :-2], forward, padded[:, 2:]], axis=0)
    middle[:, [0, -1]] = np.minimum(middle, forward)[:, [0, -1]]
    return np.maximum(middle, lowest / 4)


def _ordinary_covariance(
    regime: _Regime,
    years: Floats,
    spans: Floats,
    calendar_spans: Floats,
    level: Floats,
    total: Floats,
    one_session: float,
) -> Floats:
    """The covariance of the ordinary variance that each span adds."""

    def outer(values: Floats) -> Floats:
        return values[:, :, None] * values[:, None, :]

    count, usual = years.shape[1], level * spans
    middles = np.log(years - spans / 2 + 2 * one_session)
    distance = np.abs(middles[:, :, None] - middles[:, None, :])
    unknown_level = outer(10 * level.max(axis=1, keepdims=True) * spans)
    # An error in one expiry's vol adds to its span what it takes from the next.
    errors = (np.eye(count) - np.eye(count, k=-1)) * 2 * total[:, None, :]
    errors = errors @ errors.transpose(0, 2, 1)
    if regime.is_smooth:
        bends = outer(regime.bend * usual) * np.exp(-((distance / _SMOOTH_BEND_LENGTH) ** 2) / 2)
        return unknown_level + bends + _SMOOTH_QUOTE_ERROR**2 * errors
    distance = distance * 3**0.5 / _BEND_LENGTH
    bends = outer(regime.bend * usual) * (1 + distance) * np.exp(-distance)
    # Markets differ in what they charge for closed days.
    closed_days = outer(0.4 * level * (calendar_spans - spans))
    jitter = np.eye(count) * outer(_JITTER * level * np.sqrt(spans * 5 * one_session))
    return unknown_level + bends + closed_days + jitter + _QUOTE_ERROR**2 * errors
