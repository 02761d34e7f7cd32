"""`screen` for all the underlyings of a data set, whose picks are ranked together."""

from collections.abc import Callable

import polars as pl

from volcli.analysis.screen import judge
from volcli.api.universe import Market, each_underlying, skipped_notes
from volcli.core.checks import DateLike
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.market.snapshot import with_noise
from volcli.market.venue import symbols_by_venue
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset

_ALONE = Note("Each underlying is judged against its own surface alone. One on its own gets a model too.", "no model")


def judged_market(
    catalogue: Catalogue,
    when: DateLike,
    with_model: Callable[[Dataset, DateLike], pl.DataFrame] | None,
    threads: int,
    watch: Watch,
) -> tuple[Market, pl.DataFrame, list[Note]]:
    """The market, its quotes with their verdicts, and notes. Without a model, those of one venue are judged at once."""
    market = Market.at(catalogue, when, catalogue.settings.filters.every_sound_quote())
    if with_model is None:
        watch.report("Judging quotes")
        quotes = market.chain.filter(status="kept").drop("status", "is_american", "on_futures")
        parts = [
            judge(with_noise(quotes.filter(is_own), venue.on_futures, threads), venue, threads)
            for venue, is_own in symbols_by_venue(quotes["symbol"], catalogue.venues).items()
        ]
        return market, pl.concat(parts), [_ALONE, *market.notes]
    moments = dict(market.snapshots["symbol", "time"].rows())

    def judged(dataset: Dataset) -> pl.DataFrame | None:
        return with_model(dataset, moments[dataset.symbol]) if dataset.symbol in moments else None

    chains, skipped = each_underlying(catalogue, None, judged, "Screening underlyings", watch)
    if not (parts := [chain.drop("outside", strict=False) for chain in chains.values() if chain is not None]):
        raise DataError(next(iter(skipped.values())), "Choose another day, or leave out the model.")
    return market, pl.concat(parts, how="diagonal_relaxed"), [*skipped_notes(skipped), *market.notes]
