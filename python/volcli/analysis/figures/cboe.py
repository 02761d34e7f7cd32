"""Cboe's formula for the variance of one expiry, as in its white paper on the VIX. It reads prices, and no fit."""

from types import SimpleNamespace

import numpy as np

from volcli import _core
from volcli.core.units import Floats
from volcli.market.quotes import PackedQuotes


def cboe_variances(packed: PackedQuotes) -> Floats:
    """The yearly variance of each expiry, from its `tau` and `rate`. It is NaN where too few quotes have a bid."""
    expiries, quotes = packed.expiries, packed.quotes
    if "ask" not in quotes:
        return np.full(len(expiries), np.nan)
    bids, asks = quotes["bid"].to_numpy(), quotes["ask"].to_numpy()
    strips = SimpleNamespace(
        sizes=expiries["size"].to_numpy(),
        taus=expiries["tau"].to_numpy(),
        rates=expiries["rate"].to_numpy(),
        strikes=quotes["strike"].to_numpy(),
        is_call=quotes["is_call"].to_numpy(),
        mids=np.where(bids > 0, (bids + asks) / 2, np.nan),
    )
    return _core.cboe_variances(strips)
