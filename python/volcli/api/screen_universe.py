"""The quotes of many snapshots with their verdicts: those of all underlyings at once, or of earlier days."""

from collections.abc import Callable

import polars as pl

from volcli.analysis.screen import judge
from volcli.api.universe import Market, each_underlying, skipped_notes
from volcli.core.checks import DateLike
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.market.snapshot import CHAIN_COLUMNS, with_noise
from volcli.market.venue import symbols_by_venue
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset, Universe


def judged_alone(catalogue: Catalogue, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The sound quotes of stored snapshots, judged without a model. Those of one venue are judged at once."""
    universe = Universe(catalogue, catalogue.settings.filters.every_sound_quote())
    spots = snapshots.select(pl.col("symbol").cast(pl.Categorical), "time", "implied_spot")
    quotes = universe.kept_quotes(snapshots.sort("date", "symbol", "time"), CHAIN_COLUMNS)
    quotes = quotes.join(spots, on=["symbol", "time"], maintain_order="left")
    return pl.concat(
        judge(with_noise(quotes.filter(is_own), venue.on_futures, threads), venue, threads)
        for venue, is_own in symbols_by_venue(quotes["symbol"], catalogue.venues).items()
    )


def judged_market(
    catalogue: Catalogue,
    when: DateLike,
    with_model: Callable[[Dataset, DateLike], pl.DataFrame] | None,
    threads: int,
    watch: Watch,
) -> tuple[pl.DataFrame, pl.DataFrame, list[Note]]:
    """A snapshot's row for each underlying that has one at that moment, their quotes with verdicts, and notes."""
    market = Market.at(catalogue, when)
    snapshots, notes = market.snapshots, market.notes
    if with_model is None:
        watch.report("Judging quotes")
        return snapshots, judged_alone(catalogue, snapshots, threads), notes
    moments = dict(snapshots["symbol", "time"].rows())

    def judged(dataset: Dataset) -> pl.DataFrame | None:
        return with_model(dataset, moments[dataset.symbol]) if dataset.symbol in moments else None

    chains, skipped = each_underlying(catalogue, None, judged, "Screening underlyings", watch)
    if not (parts := [chain.drop("outside", strict=False) for chain in chains.values() if chain is not None]):
        raise DataError(next(iter(skipped.values())), "Choose another day, or leave out the model.")
    return snapshots, pl.concat(parts, how="diagonal_relaxed"), [*skipped_notes(skipped), *notes]
