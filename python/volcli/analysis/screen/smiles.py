"""Each quote's fair vol, from a robust curve through the other quotes of its expiry, and which quotes are stale.

No model has a part in which quotes are stale, so every screen of a snapshot sets the same ones aside.
"""

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import Floats
from volcli.market.contradictions import is_grossly_contradicted
from volcli.market.quotes import values_of

_FAR, ABSURD = 1.25, 1.4
"""Ratios of a vol to the fair one: several beyond the first show that a feed freezes quotes, and no live quote is
beyond the second."""
_FEW_FAR, _MANY_CONTRADICTED = (3, 5e-4), (20, 2.5e-3)
"""The number of quotes, and their share of all, that show it: either of these, or of contradicted ones of any size."""
_SPOILT_SHARE = 0.2
"""The share of contradicted quotes beyond which nothing tells the live ones of an expiry from the rest."""
_LIVE_VOLUME = 100
_LEAST_QUOTES = 6
_CURVE = ["fair_iv", "curve_error", "scatter", "loss"]
_VOL, _FAIR = pl.col("iv"), pl.col("fair_iv")
HAS_FAIR_VOL = pl.col("has_neighbours") & _FAIR.is_between(_VOL / 10, _VOL * 10)
"""Whether the curve says anything of a quote."""


def fit_smiles(quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The quotes of numbered `snapshot`s in order, each with its `smile`'s number, `fair_iv` and `is_stale`.

    The snapshots of one `feed` show together whether it `is_frozen`, unless the quotes have that column already.

    One quote that other strikes contradict may be a mispricing, unless it is absurd. Where several are far off, the
    feed keeps old quotes, and that is the likelier cause of any quote's being out of line by more than its spread,
    unless it has traded and nothing else in its expiry looks old.
    """
    quotes = quotes.sort("snapshot", "expiry", "root", "k", maintain_order=True)
    quotes = quotes.with_columns(smile=pl.struct("snapshot", "expiry", "root").rle_id())
    quotes = quotes.with_columns(_curve(quotes, np.ones(len(quotes)), threads))
    contradicted = pl.col("is_contradicted")
    marks = quotes.with_columns(is_contradicted=is_grossly_contradicted(quotes, quotes["smile"], threads))
    marks = marks.with_columns(is_far=_is_beyond(_FAR), is_off=_is_beyond(1))
    if "is_frozen" not in quotes:
        signs = (
            (contradicted & pl.col(sign)).sum().over("feed") >= (share * pl.len().over("feed")).clip(count)
            for sign, (count, share) in (("is_far", _FEW_FAR), ("is_off", _MANY_CONTRADICTED))
        )
        marks = marks.with_columns(is_frozen=pl.any_horizontal(signs))
    has_traded = pl.col("volume").fill_null(0) >= _LIVE_VOLUME
    is_suspect = values_of(marks, contradicted | pl.col("is_far") | (pl.col("is_off") & ~has_traded))
    marks = marks.with_columns(
        spoilt=means_by(marks["smile"], marks["is_contradicted"].to_numpy()),
        is_vouched_for=has_traded & pl.Series(means_by(marks["smile"], is_suspect) == 0),
    )
    is_old = pl.col("is_frozen") & (_is_beyond(_FAR) | (_is_beyond(1) & ~pl.col("is_vouched_for")))
    is_spoilt = pl.col("is_frozen") & (contradicted | (pl.col("spoilt") > _SPOILT_SHARE))
    marks = marks.with_columns(is_stale=(contradicted & _is_beyond(ABSURD)) | is_spoilt | is_old)
    if marks["is_stale"].any():
        # A stale quote can hide another, which stands out only once the curve is drawn without it.
        marks = _drawn_again(marks, threads).with_columns(is_stale=pl.col("is_stale") | is_old)
    return marks.drop("is_contradicted", "is_far", "is_off", "spoilt", "is_vouched_for")


def guided(live: pl.DataFrame, threads: int) -> pl.DataFrame:
    """Fitted quotes that have a model's vols, with a curve through their gaps to those where that predicts better."""
    guide = values_of(live, pl.col("model_iv") + pl.col("usual_bias"))
    is_whole = means_by(live["smile"], np.isnan(guide)) == 0
    curve = _curve(live, np.where(is_whole, guide, 1.0), threads)
    is_better = pl.Series(is_whole) & (curve["loss"] < live["loss"])
    return live.with_columns(curve[name].zip_with(is_better, live[name]) for name in _CURVE)


def means_by(groups: pl.Series, values: np.ndarray) -> Floats:
    """For each row, the mean of the known values of its numbered group, which is added up in the order of its rows."""
    numbers, is_known = groups.to_numpy(), np.isfinite(values)
    sums, counts = np.bincount(numbers, np.where(is_known, values, 0)), np.bincount(numbers, is_known)
    return (sums / counts.clip(1))[numbers]


def _is_beyond(ratio: float) -> pl.Expr:
    """Whether a quote's whole spread is on one side of the fair vol, and its mid further from it than this ratio."""
    is_outside = (pl.coalesce("iv_bid", _VOL) > _FAIR) | (pl.coalesce("iv_ask", _VOL) < _FAIR)
    is_far = (ratio * _FAIR < _VOL) | (ratio * _VOL < _FAIR)
    return (HAS_FAIR_VOL & is_far & is_outside & pl.col("ask").is_not_null()).fill_null(False)


def _drawn_again(quotes: pl.DataFrame, threads: int) -> pl.DataFrame:
    """The quotes, where each smile that has stale ones has a curve through its others."""
    is_stale = quotes["is_stale"].to_numpy()
    rows = np.flatnonzero((means_by(quotes["smile"], is_stale) > 0) & ~is_stale)
    if not len(rows):
        return quotes
    curve = _curve(quotes["smile", "k", "tau", "iv", "noise"][rows], np.ones(len(rows)), threads)
    return quotes.with_columns(quotes[column.name].clone().scatter(rows, column) for column in curve)


def _curve(quotes: pl.DataFrame, base: Floats, threads: int) -> pl.DataFrame:
    """Each quote's fair vol, from a curve through the ratios of its smile's other quotes to `base`, with its errors."""
    vols, noise, k, tau = (quotes[name].to_numpy() for name in ("iv", "noise", "k", "tau"))
    sizes = quotes["smile"].rle().struct.field("len").to_numpy()
    # The expiry's lowest vol sets the scale: unlike the one at the money, a single rich quote cannot move it.
    lowest = np.repeat(np.minimum.reduceat(vols, (sizes.cumsum() - sizes).astype(np.int64)), sizes)
    wings = np.arcsinh(k / (1.3 * lowest * np.sqrt(tau)))
    smoothed = _core.smooth_smiles(sizes, wings, np.log(vols / base), noise / vols, threads)
    expected, error, scatter = smoothed.reshape(-1, 3).T
    fair = base * np.exp(expected.clip(-20, 20))
    loss = means_by(quotes["smile"], np.log1p(((vols - fair) / noise) ** 2))
    curve = pl.DataFrame(dict(zip(_CURVE, (fair, error * fair, scatter, loss), strict=True)))
    return curve.hstack([pl.Series("has_neighbours", np.repeat(sizes >= _LEAST_QUOTES, sizes))])
