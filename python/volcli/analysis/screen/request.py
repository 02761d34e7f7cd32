"""What is asked of a screen, and the lists that answer it."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from volcli.analysis.screen.ranking import Ranking, best_of_each_side
from volcli.core.checks import DateLike, check_top, one_of, within
from volcli.core.errors import DataError, UsageError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.quotes import checked_root
from volcli.models.protocol import Model, ModelLike, ModelOptions
from volcli.store.catalogue import Catalogue
from volcli.store.screens import Findings, Question, read_findings, versioned

_SURFACE_TERM = dt.timedelta(days=30)


@dataclass(frozen=True)
class PickFilters:
    """Limits on the picks that are listed. Deltas are absolute, and `min_edge` is in vol points."""

    min_days: int | None = None
    """The fewest days to expiry."""
    max_days: int | None = None
    """The most days to expiry."""
    min_delta: float | None = None
    """The lowest absolute delta."""
    max_delta: float | None = None
    """The highest absolute delta."""
    min_volume: int | None = None
    """The fewest contracts traded that day."""
    min_open_interest: int | None = None
    """The least open interest."""
    max_spread: float | None = None
    """The widest spread, as ask minus bid over the mid."""
    min_edge: float | None = None
    """The least edge, in vol points."""
    side: str | None = None
    """`buy` or `sell`."""
    root: str | None = None
    """The option root, such as SPXW."""
    symbols: str | Sequence[str] | None = None
    """The underlyings to list, as a sequence or with commas between them."""
    events: str | None = None
    """`with` or `without` an event of the underlying's own, such as its earnings, before the expiry.

    For a surface, that is within 30 days. On a stored day, one that the options price and no calendar lists counts too.
    """

    def checked(self) -> "PickFilters":
        """The same filters in one spelling. Any that make no sense are refused."""
        for name, value in vars(self).items():
            if isinstance(value, int | float):
                within(name, value, 0, 1 if "delta" in name else 10**9)
        for name, low, high in (("days", self.min_days, self.max_days), ("delta", self.min_delta, self.max_delta)):
            if low is not None and high is not None and low > high:
                raise UsageError(f"`min_{name}={low:g}` is above `max_{name}={high:g}`.", "Swap the two.")
        symbols = self.symbols.split(",") if isinstance(self.symbols, str) else self.symbols or ()
        return replace(
            self,
            side=self.side and one_of("side", self.side, ("buy", "sell")),
            symbols=tuple(symbol.strip().upper() for symbol in symbols) or None,
            events=self.events and one_of("events", self.events, ("with", "without")),
        )

    def as_stored(self, catalogue: Catalogue, symbol: str | None) -> "PickFilters":
        """The checked filters with their `symbols` as a data set spells them, for a job on one `symbol` or on all."""
        stored = dict.fromkeys(catalogue.underlying(name) for name in self.symbols or ())
        if stored and (key := underlying_asked_for(catalogue, symbol)) is not None and key not in stored:
            raise UsageError(f"`symbols` leaves out {key}, which `symbol` asks for.", "Give one of the two.")
        return replace(self, symbols=tuple(stored) or None)

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows within the limits."""
        if self == PickFilters():
            return rows
        for column, limit in (
            ("volume", self.min_volume),
            ("open_interest", self.min_open_interest),
            ("ask", self.max_spread),
            ("symbol", self.symbols),
            ("event", self.events),
        ):
            if limit and len(rows) and not (column in rows and (column == "event" or rows[column].count())):
                raise DataError(
                    f"These quotes have no {column.replace('_', ' ')} to filter by.", "Leave that filter out."
                )
        days, delta = (pl.col("expiry") - pl.col("date")).dt.total_days(), pl.col("delta").abs()
        lower = [
            (days, self.min_days),
            (delta, self.min_delta),
            (pl.col("volume"), self.min_volume),
            (pl.col("open_interest"), self.min_open_interest),
        ]
        spread = (pl.col("ask") - pl.col("bid")) / pl.col("mid")
        upper = [(days, self.max_days), (delta, self.max_delta), (spread, self.max_spread)]
        tests = [value >= limit for value, limit in lower if limit]
        tests += [value <= limit for value, limit in upper if limit is not None]
        if self.min_edge is not None:
            tests.append(pl.col("edge") >= self.min_edge)
        if self.side:
            tests.append(pl.col("side") == self.side)
        if self.root:
            tests.append(pl.col("root").cast(pl.String) == self.root.upper())
        if self.symbols:
            tests.append(pl.col("symbol").cast(pl.String).is_in(self.symbols))
        if self.events:
            tests.append(self._passes_events(pl.col("expiry")))
        return rows.filter(tests) if tests else rows

    def of_surfaces(self, quotes: pl.DataFrame) -> pl.DataFrame:
        """The quotes that admit their underlying's surface, whose events are those of its own term and not theirs."""
        quotes = replace(self, events=None).apply(quotes)
        return quotes.filter(self._passes_events(pl.col("date") + _SURFACE_TERM)) if self.events else quotes

    def _passes_events(self, end: pl.Expr) -> pl.Expr:
        return (pl.col("event_session") <= end).fill_null(False) == (self.events == "with")


@dataclass(frozen=True)
class Request:
    """What is asked of a screen, wherever its quotes come from."""

    top: int
    run: str | None
    filters: PickFilters
    threads: int
    model: Model | None = None
    """The model that was asked for, in place of the default network."""

    @classmethod
    def checked(
        cls,
        top: int,
        run: str | None,
        filters: PickFilters | None,
        threads: int | None,
        model: ModelLike | None = None,
        options: ModelOptions | None = None,
        watch: Watch = UNWATCHED,
    ) -> "Request":
        """The request that a function's arguments make. Any that make no sense are refused."""
        check_top(top)
        threads, chosen = thread_count(threads), None
        if model is not None or options:
            if run:
                raise UsageError("`run` names a model already.", "Leave out `run`, or `model` and its options.")
            # The default screen need not wait for every model to load.
            from volcli.models.registry import one_model

            chosen = one_model(None, model, options, threads, watch)
        return cls(top, run, (filters or PickFilters()).checked(), threads, chosen)


@dataclass(frozen=True)
class Lists:
    """The best rows of some findings that pass a request's filters. `Screen` has each under the same name."""

    picks: pl.DataFrame
    cheap: pl.DataFrame
    rich: pl.DataFrame
    expiries: pl.DataFrame
    surfaces: pl.DataFrame
    ranking: pl.DataFrame

    @classmethod
    def of(cls, found: Findings, request: Request) -> "Lists":
        """The lists of one moment's findings."""
        filters, top, chain = request.filters, request.top, found.chain
        is_of_one = found.about.get("time") is not None
        if filters.root and is_of_one:
            checked_root(filters.root, chain["root"])
        wanted, expiries, surfaces = filters.apply(chain), found.expiries, found.surfaces
        if wanted is not chain:
            expiries = _among(expiries, wanted, "symbol", "expiry")
            surfaces = _among(surfaces, filters.of_surfaces(chain), "symbol")
        if filters.side:
            expiries, surfaces = expiries.filter(side=filters.side), surfaces.filter(side=filters.side)
        ranking = Ranking.of(wanted, found.evidence, "expiry" if is_of_one else "symbol")
        return cls(
            picks=ranking.picks(top),
            cheap=ranking.best(top, sells=False),
            rich=ranking.best(top, sells=True),
            expiries=best_of_each_side(expiries, top),
            surfaces=best_of_each_side(surfaces, top),
            ranking=ranking.rows,
        )


def _among(rows: pl.DataFrame, quotes: pl.DataFrame, *key: str) -> pl.DataFrame:
    """The rows that share a key with some quote."""
    listed = quotes.select(key).unique().with_columns(pl.col("symbol").cast(pl.String).replace("", None))
    return rows.join(listed, on=key, how="semi", nulls_equal=True, maintain_order="left")


def underlying_asked_for(catalogue: Catalogue, symbol: str | None) -> str | None:
    """The underlying that a job is for, as a data set spells it, or None if it is for several."""
    return None if catalogue.covers_several(symbol) else catalogue.underlying(symbol)


def findings_for(
    catalogue: Catalogue,
    symbol: str | None,
    when: DateLike,
    request: Request,
    watch: Watch,
    *,
    with_network: bool = True,
    with_verdict: bool = True,
) -> Findings:
    """The findings of one underlying or of all. By default one is judged `with_network`, and all without a model."""
    catalogue, version = versioned(catalogue)
    key = underlying_asked_for(catalogue, symbol)
    has_own_model = bool(request.model or request.run)
    question = Question.of(version, key, when, is_guided=with_network and key is not None and not has_own_model)
    # The code that judges quotes takes longer to load than stored findings take to read.
    if (found := read_findings(catalogue, question)) is None:
        from volcli.analysis.screen.batches import answer

        found = answer(catalogue, question, request.threads, watch)
    if has_own_model:
        from volcli.analysis.screen.models import Judge

        judge = Judge(request.model, request.run, request.threads, watch, with_verdict)
        found = judge.again(found, catalogue, key)
    if request.filters.events:
        from volcli.analysis.screen.events import with_unlisted_events

        found = with_unlisted_events(found, catalogue, key, request.threads, watch)
    return found
