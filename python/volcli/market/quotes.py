"""Quotes: the table that every layer passes around, and the packed form in which they are solved and stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.errors import UsageError
from volcli.core.rows import repeated, rows_between
from volcli.core.units import POINTS, Flags, Floats
from volcli.market.filters import Filters

RIGHT = pl.Enum(["call", "put"])
STATUS = pl.Enum(_core.VERDICTS)
"""`kept`, or the first reason why a quote is left out."""

SEED_KEY = "volcli.simulated.seed"
"""The key in a parquet file's metadata that marks its quotes as simulated, and gives their seed."""

SNAPSHOT_KEY = ["symbol", "date", "time"]
"""What tells snapshots apart. `date` is the trading day, and `time` the instant on the venue's clock."""
CONTRACT = ["expiry", "root", "strike", "right"]
"""What tells two contracts of one underlying apart. SPX and SPXW options of one expiry differ in `root`."""
SLICE_KEY = ["date", "expiry", "root"]

_PRICES = ["strike", "right", "bid", "ask", "mid"]
_VOLS_AND_SIZES = ["iv", "iv_bid", "iv_ask", "volume", "open_interest"]
ALL_COLUMNS = [*SLICE_KEY, *_PRICES, "spot", "forward", "tau", "rate", *_VOLS_AND_SIZES, "multiplier"]
"""The columns of a quote that are read by default. `symbol`, `time` and `forward_error` can be asked for too."""

IS_USABLE = pl.col("sound") > 0
"""Whether a snapshot has a sound quote."""
IS_CALL = pl.col("right") == "call"
FORWARD_MONEYNESS = (pl.col("strike") / pl.col("forward")).log()
SPOT_MONEYNESS = (pl.col("strike") / pl.col("spot")).log()


def checked_root(root: str, listed: pl.Series) -> str:
    """The root in capitals, if it is among those listed."""
    roots = sorted(listed.drop_nulls().unique().cast(pl.String))
    if root.upper() not in roots:
        step = f"Choose from {', '.join(roots)}." if roots else "Leave it out."
        raise UsageError(f"`root` cannot be {root!r}: no such options are quoted.", step)
    return root.upper()


def rmse_of(vols: str) -> pl.Expr:
    """The root mean square error of a column of vols against `iv`, in vol points."""
    return POINTS * ((pl.col(vols) - pl.col("iv")) ** 2).mean().sqrt()


def sound_vols(vols: Floats) -> pl.Series:
    """A model's vols as a column, with null for any that is not a positive number."""
    return pl.Series(np.where(np.isfinite(vols) & (vols > 0), vols, np.nan), nan_to_null=True)


def values_of(quotes: pl.DataFrame, expression: pl.Expr) -> Floats:
    """An expression's value for each quote."""
    return quotes.select(expression).to_series().to_numpy()


@dataclass(frozen=True)
class Verdicts:
    """What a set of filters makes of packed quotes."""

    verdicts: npt.NDArray[np.uint8]
    """Each quote's place in `STATUS`."""
    expiries: pl.DataFrame
    """A row for each expiry: a count for each status, the count that is `sound`, and the `digest` of those kept."""


@dataclass(frozen=True)
class PackedQuotes:
    """Quotes without repetition: what an expiry's quotes share is held once."""

    expiries: pl.DataFrame
    """A row for each snapshot, expiry and root. `size` is its number of rows in `quotes`."""
    quotes: pl.DataFrame
    """`strike`, `is_call`, the prices, vols and sizes that there are, and a `status` that no filter has touched.

    Without that column, every quote is sound.
    """

    def sifted(self, filters: Filters, *, is_grid: bool, threads: int = 1) -> Verdicts:
        """Each quote's verdict under the filters."""
        expiries, quotes = self.expiries, self.quotes
        judged = SimpleNamespace(
            strikes=quotes["strike"].to_numpy(),
            is_call=quotes["is_call"].to_numpy(),
            spreads=(quotes["bid"].to_numpy(), quotes["ask"].to_numpy()) if "ask" in quotes else None,
            vols=quotes["iv"].to_numpy(),
            statuses=quotes["status"].to_numpy() if "status" in quotes else np.zeros(len(quotes), np.uint8),
            slice_sizes=expiries["size"].to_numpy(),
            days=(expiries["expiry"].to_physical() - expiries["date"].to_physical()).to_numpy(),
            taus=expiries["tau"].to_numpy(),
            spots=expiries["spot"].to_numpy(),
            forwards=expiries["forward"].to_numpy(),
        )
        wanted, widest = (
            SimpleNamespace(**vars(limits), against_spot=filters.preset == "classic", is_grid=is_grid)
            for limits in (filters, filters.every_sound_quote())
        )
        verdicts, counts, sound, digests = _core.sift_quotes(judged, wanted, widest, threads)
        tallies = pl.from_numpy(counts.reshape(len(expiries), len(_core.VERDICTS)), _core.VERDICTS, orient="row")
        return Verdicts(verdicts, tallies.with_columns(sound=sound, digest=digests))

    def divided(self, sifted: Verdicts, wanted: Flags) -> tuple["PackedQuotes", "PackedQuotes"]:
        """The quotes that are kept and all the others, of the `wanted` expiries."""
        is_kept, is_wanted = sifted.verdicts == 0, np.repeat(wanted, self.expiries["size"].to_numpy())
        kept = self.expiries.with_columns(size=sifted.expiries["kept"])
        rest = self.expiries.with_columns(size=pl.col("size") - sifted.expiries["kept"])
        return (
            PackedQuotes(kept.filter(wanted), self.quotes.drop("status").filter(is_kept & is_wanted)),
            PackedQuotes(rest.filter(wanted), self.quotes.filter(~is_kept & is_wanted)),
        )

    def only(self, wanted: Flags) -> "PackedQuotes":
        """The same expiries with some of their quotes, which are sound."""
        so_far = np.append(0, np.cumsum(wanted, dtype=np.uint32))
        sizes = np.diff(so_far[np.append(0, self.expiries["size"].cum_sum().to_numpy())]).astype(np.uint32)
        return PackedQuotes(
            self.expiries.with_columns(size=sizes), self.quotes.drop("status", strict=False).filter(wanted)
        )

    def at(self, rows: npt.NDArray[np.int64]) -> "PackedQuotes":
        """The same expiries with the quotes at some sorted positions."""
        ends = np.searchsorted(rows, self.expiries["size"].cum_sum().to_numpy())
        sizes = pl.Series(np.diff(ends, prepend=0), dtype=pl.UInt32)
        return PackedQuotes(self.expiries.with_columns(size=sizes), self.quotes[rows])

    def of_expiries(self, wanted: pl.Series) -> "PackedQuotes":
        """Some of the expiries, with all their quotes."""
        if wanted.all():
            return self
        rows = np.repeat(wanted.to_numpy(), self.expiries["size"].to_numpy())
        return PackedQuotes(self.expiries.filter(wanted), self.quotes.filter(rows))

    def sorted(self) -> "PackedQuotes":
        """The same quotes, with their expiries in order of snapshot, date and root."""
        size = pl.col("size").cast(pl.Int64)
        expiries = self.expiries.with_columns(start=size.cum_sum() - size)
        expiries = expiries.sort(*SNAPSHOT_KEY, "expiry", "root", maintain_order=True)
        starts = expiries["start"].to_numpy()
        rows = rows_between(starts, starts + expiries["size"].to_numpy())
        return PackedQuotes(expiries.drop("start"), self.quotes[rows])

    @classmethod
    def joined(cls, parts: Sequence["PackedQuotes"]) -> "PackedQuotes":
        """The parts in a row. Where only some have a `status`, the quotes of the others are sound."""
        quotes = pl.concat((part.quotes for part in parts), how="diagonal")
        quotes = quotes.with_columns(pl.col("status").fill_null(0)) if "status" in quotes else quotes
        return cls(pl.concat((part.expiries for part in parts), how="diagonal"), quotes)

    def unpacked(self, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """A row for each quote, with null where the quotes have no such thing."""
        if len(self.quotes) != self.expiries["size"].sum():
            raise ValueError("the quotes and their expiries do not match")
        shared = self.expiries.select(name for name in columns if name in self.expiries)
        shared = shared.with_columns(pl.col(pl.String).cast(pl.Categorical))
        own = self.quotes.with_columns(self._column(name) for name in columns if name not in shared)
        return own.with_columns(repeated(shared, self.expiries["size"].to_numpy())).select(columns)

    def with_verdicts(self, filters: Filters, *, is_grid: bool, columns: Sequence[str] = ALL_COLUMNS) -> pl.DataFrame:
        """A row for each quote, with its `status` under the filters."""
        verdicts = self.sifted(filters, is_grid=is_grid).verdicts
        return self.unpacked(columns).with_columns(status=pl.Series(_core.VERDICTS, dtype=STATUS).gather(verdicts))

    def _column(self, name: str) -> pl.Expr:
        if name == "right":
            return pl.when("is_call").then(pl.lit("call", RIGHT)).otherwise(pl.lit("put", RIGHT)).alias(name)
        if name == "mid" and "ask" in self.quotes:
            return ((pl.col("bid").fill_nan(0).fill_null(0) + pl.col("ask").fill_nan(None)) / 2).alias(name)
        values = pl.col(name) if name in self.quotes else pl.lit(None)
        if name in ("volume", "open_interest"):
            return values.cast(pl.Int64, strict=False).alias(name)
        is_whole = name == "strike" or (name == "iv" and "status" not in self.quotes)
        return (values if is_whole else values.cast(pl.Float64).fill_nan(None)).alias(name)


def stored_columns(columns: Sequence[str]) -> set[str]:
    """The packed columns from which these are made."""
    sources = {"right": ["is_call"], "mid": ["bid", "ask", "mid"]}
    return {"strike", *(source for name in columns for source in sources.get(name, [name]))}


def digests_of(expiries: pl.DataFrame, *names: str) -> pl.DataFrame:
    """A row of checksums for each `snapshot`, in order, from those of its expiries, which must stand together.

    Polars' hash would not do: it may change between releases.
    """
    starts = np.flatnonzero(np.diff(expiries["snapshot"].to_numpy(), prepend=-1))
    salt = 2 * (pl.col("expiry").cast(pl.Int64) + (1e4 * pl.col("spot").fill_null(0)).round().cast(pl.Int64)) + 1
    salts = values_of(expiries, salt).view(np.uint64)
    return pl.DataFrame({name: np.add.reduceat(expiries[name].to_numpy() * salts, starts) for name in names})
