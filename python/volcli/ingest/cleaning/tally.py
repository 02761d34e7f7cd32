"""The counts of an import's batches, and the checks that refuse an import which looks misread."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note, counted
from volcli.ingest.cleaning.cleaning import Cleaned
from volcli.ingest.cleaning.intake import Intake
from volcli.ingest.cleaning.reasons import REASONS, check_readable, count_dropped, nothing_usable
from volcli.market.quotes import IS_USABLE

_MOST_FAULTY_SHARE = 0.05
"""The share of an underlying's days that can be the vendor's slips. More mean that the files are misread."""


@dataclass(frozen=True)
class Tally:
    """What is remembered of a cleaned batch, once its quotes are stored."""

    snapshots: pl.DataFrame
    forwards: Counter[str]
    """The expiries, by the source of their forward."""
    lost: Counter[str]
    notes: list[Note]
    faults: list[tuple[str, DataError]]
    """Each implausible snapshot's symbol, with what is wrong."""

    @classmethod
    def of(cls, cleaned: Cleaned) -> "Tally":
        symbols = cleaned.snapshots["symbol"]
        forwards = Counter(dict(cleaned.kept.expiries["forward_source"].value_counts().rows()))
        faults = [(symbols[number], fault) for number, fault in cleaned.faults.items()]
        return cls(cleaned.snapshots, forwards, cleaned.lost, cleaned.notes, faults)

    @classmethod
    def sum(cls, tallies: list["Tally"]) -> "Tally":
        nothing = pl.DataFrame(schema={"symbol": pl.String, "date": pl.Date, "read": pl.UInt32, "sound": pl.UInt32})
        return cls(
            pl.concat([nothing, *(tally.snapshots for tally in tallies)], how="diagonal"),
            sum((tally.forwards for tally in tallies), Counter[str]()),
            sum((tally.lost for tally in tallies), Counter[str]()),
            [note for tally in tallies for note in tally.notes],
            [fault for tally in tallies for fault in tally.faults],
        )

    @property
    def usable(self) -> pl.DataFrame:
        """The snapshots with a sound quote."""
        return self.snapshots.filter(IS_USABLE)

    def dropped(self, intake: Intake) -> dict[str, int]:
        """The quotes that are not kept, by reason."""
        return count_dropped(self.snapshots, intake.dropped + self.lost)

    def read(self, intake: Intake) -> int:
        """The number of quotes in the files."""
        return int(self.snapshots["read"].cast(pl.Int64).sum()) + intake.dropped.total() + self.lost.total()

    def checked(self, intake: Intake) -> list[Note]:
        """Notes on what is left out. An import that leaves too little, or that looks misread, is refused."""
        underlyings, dropped = intake.underlyings, self.dropped(intake)
        is_alone = len(underlyings.venues) + len(underlyings.refused) == 1
        if self.faults and (self.usable.is_empty() or (is_alone and self._is_often_faulty())):
            raise self.faults[0][1]
        if self.usable.is_empty():
            raise next(iter(underlyings.refused.values()), nothing_usable(dropped, underlyings.others))
        check_readable(dropped, self.read(intake))
        if isinstance(intake.options.spot, float | int) and len(self.usable) > 1:
            what = counted(len(self.usable), "day" if is_alone else "chain")
            raise DataError(f"One `spot` cannot hold for {what}.", "Give `spot` a file of daily closes.")
        usable = set(self.usable["symbol"].unique())
        if not (faults := [(symbol, fault) for symbol, fault in self.faults if symbol in usable]):
            return []
        symbol, fault = faults[0]
        about = "" if is_alone else f"{symbol}: "
        words = f"Implausible days are left out: {len(faults):,} in all. {about}{fault}"
        return [Note(words, "implausible days", count=len(faults))]

    def skipped(self, intake: Intake) -> dict[str, str]:
        """The reason for each underlying of which nothing can be used."""
        reasons = [reason for reason in REASONS if reason in self.snapshots]
        unusable = self.snapshots.filter(pl.sum("sound").over("symbol") == 0).group_by("symbol").agg(pl.sum(*reasons))
        errors = {
            row["symbol"]: nothing_usable({reason: row[reason] for reason in reasons if row[reason]})
            for row in unusable.iter_rows(named=True)
        }
        errors |= {symbol: fault for symbol, fault in reversed(self.faults) if symbol in errors}
        causes = {symbol: error.cause for symbol, error in (errors | intake.underlyings.refused).items()}
        causes |= dict.fromkeys(intake.underlyings.unreadable, "No row has a readable date, expiry, strike and right.")
        return dict(sorted(causes.items()))

    def _is_often_faulty(self) -> bool:
        return len(self.faults) > _MOST_FAULTY_SHARE * len(self.snapshots)
