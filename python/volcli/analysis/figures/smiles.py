"""What each expiry of a snapshot says, read from the arbitrage-free fit. Any number of snapshots go in one call."""

import math

import numpy as np
import polars as pl

from volcli.analysis.figures.cboe import cboe_variances
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.quotes import SNAPSHOT_KEY, STATUS, PackedQuotes, Verdicts, stored_columns
from volcli.models.mixture import Fits, fit_chains
from volcli.store.parts import QUOTE_FILES
from volcli.store.universe import Universe

_QUARTER_DELTA = 0.6744897501960817
"""The d1 of a put whose delta is -0.25."""
_SAME_STRIKE = 1e-9
_ATM_REACH, _WING_REACH = 1.0, 0.25
"""The deviations by which the nearest quote may fall short of the forward, and of a 25-delta strike."""
_LEAST_FOR_WINGS = 3
_PRICED_FORWARDS = ["parity", "file"]
_EXPIRY = ["snapshot", "tau"]
_QUOTED = ["strike", "right", "bid", "ask", "mid", "iv", "iv_bid", "iv_ask"]
_STORED = stored_columns([*_QUOTED, "status"])
_READ = [
    *_EXPIRY,
    *_QUOTED,
    "root",
    "spot",
    "implied_spot",
    "forward",
    "forward_error",
    "rate",
    "is_american",
    "on_futures",
    "is_whole",
]
_STRIKES_A_SIDE = 8
_TAU, _MONTH, _IS_DENSE = pl.col("tau"), 30 / DAYS_PER_YEAR, pl.col("sound") >= 4 * _STRIKES_A_SIDE
_IS_WHOLE = (
    ~_IS_DENSE
    | _TAU.eq_missing(pl.when(_IS_DENSE, _TAU <= _MONTH).then(_TAU).max().over("snapshot"))
    | _TAU.eq_missing(pl.when(_IS_DENSE, _TAU > _MONTH).then(_TAU).min().over("snapshot"))
)
"""Whether all of an expiry's quotes are read. Wings count only at 30 days, so of a dense expiry that is not next to
those only the vol at the money is wanted, which `_STRIKES_A_SIDE` give."""


def measure_smiles(universe: Universe, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """A row for each expiry that has quotes near the money, with its snapshot's key, in order of `tau`.

    The vols are `atm` with its `atm_error`, the 25-delta `put` and `call`, the `variance_swap`, and `cboe`, by Cboe's
    formula. `borrow` is a yearly rate, and `quotes` a count. What the quotes do not reach is null, and so
    are the wings of a dense expiry that is not next to 30 days.
    """
    snapshots = snapshots.with_row_index("snapshot")
    files = [universe.catalogue.quotes(snapshots, kind, _STORED) for kind in QUOTE_FILES]
    verdicts = [quotes.sifted(universe.filters, is_grid=universe.settings.is_grid) for quotes in files]
    listed = _with_carry(files[0].expiries, snapshots).with_columns(sound=sum(one.expiries["kept"] for one in verdicts))
    listed = listed.with_columns(is_whole=_IS_WHOLE)
    chain = pl.concat(_needed(listed, *pair) for pair in zip(files, verdicts, strict=True))
    fits = fit_chains(chain, threads, by="snapshot", checked=False)
    listed = listed.unique(_EXPIRY, keep="first", maintain_order=True)
    has_wings = fits.expiries.join(listed, on=_EXPIRY, how="left", maintain_order="left")["is_whole"]
    quoted = _over_the_quotes(fits.quotes.filter(pl.col("iv").is_not_null(), ~pl.col("contradicted")))
    smiles = _fitted_smiles(fits, has_wings, threads).join(quoted, on=_EXPIRY)
    deviation = pl.col("atm") * pl.col("tau").sqrt()
    has_shape = pl.col("quotes") >= _LEAST_FOR_WINGS
    has_put = has_shape & (pl.col("low") <= pl.col("put_k") + _WING_REACH * deviation)
    has_call = has_shape & (pl.col("high") >= pl.col("call_k") - _WING_REACH * deviation)
    smiles = smiles.filter(pl.max_horizontal("low", -pl.col("high")) <= _ATM_REACH * deviation).with_columns(
        put=pl.when(has_put).then("put"),
        call=pl.when(has_call).then("call"),
        variance_swap=pl.when(has_put & has_call).then("variance_swap"),
    )
    cboe = cboe_variances(chain.filter("is_whole", pl.col("status") != "crossed"), [*_EXPIRY, "root"])
    cboe = cboe.sort("root").unique(_EXPIRY, keep="first").with_columns(cboe=pl.col("variance").sqrt())
    table = smiles.join(listed, on=_EXPIRY).join(cboe, on=_EXPIRY, how="left").sort(_EXPIRY)
    vols = pl.col("atm", "atm_error", "put", "call", "variance_swap", "cboe", "borrow").fill_nan(None)
    return table.select(*SNAPSHOT_KEY, "expiry", "tau", "quotes", vols)


def _needed(expiries: pl.DataFrame, stored: PackedQuotes, verdicts: Verdicts) -> pl.DataFrame:
    """Every quote of the expiries that are read whole, and the sound ones nearest the money of the others."""
    sizes = stored.expiries["size"].to_numpy()
    is_needed = np.repeat(expiries["is_whole"].to_numpy(), sizes)
    rows = PackedQuotes(stored.expiries, stored.quotes.select("strike").with_row_index())
    is_needed[rows.only((verdicts.verdicts == 0) & ~is_needed).near_the_money(_STRIKES_A_SIDE).quotes["index"]] = True
    needed = PackedQuotes(expiries.with_columns(size=sizes), stored.quotes).only(is_needed)
    return needed.unpacked(_READ).with_columns(
        status=pl.Series(STATUS.categories, dtype=STATUS).gather(verdicts.verdicts[is_needed])
    )


def _over_the_quotes(quotes: pl.DataFrame) -> pl.DataFrame:
    """Each expiry's number of `quotes`, their `low` and `high` k, and the vol of its `variance_swap`.

    A swap's variance is the mean of the implied variance when -d2 is standard normal (Fukasawa, 2012). It is taken as
    linear between the quoted strikes and flat beyond them, as the fit's far tails rest on no price.
    """
    z, variance = pl.col("z"), pl.col("model_iv") ** 2
    deviation = pl.col("model_iv") * pl.col("tau").sqrt()
    quotes = quotes.with_columns(z=pl.col("k") / deviation + deviation / 2).sort(*_EXPIRY, "z")
    # Each stretch adds its slope times the difference of two ramps, each of which has the mean of (Z - z)+.
    ramp = (-(z**2) / 2).exp() / math.sqrt(math.tau) - z * (z / math.sqrt(2)).erfc() / 2
    is_between = (pl.struct(_EXPIRY).rle_id().diff() == 0) & (z.diff() > _SAME_STRIKE)
    quotes = quotes.with_columns(added=pl.when(is_between).then(-variance.diff() * ramp.diff() / z.diff()))
    return quotes.group_by(_EXPIRY).agg(
        quotes=pl.len(), low=pl.min("k"), high=pl.max("k"), variance_swap=(variance.first() + pl.sum("added")).sqrt()
    )


def _fitted_smiles(fits: Fits, has_wings: pl.Series, threads: int) -> pl.DataFrame:
    """Each fitted expiry's vols. One that `has_wings` has its 25-delta strikes too, as `put_k` and `call_k`."""
    (put_k, call_k), (put, call) = fits.mixtures(has_wings).at_d1([_QUARTER_DELTA, -_QUARTER_DELTA], threads)
    wings = fits.expiries.filter(has_wings).select(*_EXPIRY, put=put, call=call, put_k=put_k, call_k=call_k)
    return fits.expiries.select(*_EXPIRY, "atm", pl.col("atm_error") / POINTS).join(wings, on=_EXPIRY, how="left")


def _with_carry(expiries: pl.DataFrame, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The expiries with their snapshots' carry, and where prices gave the forward, its yield beyond the dividends."""
    carries = snapshots.select(
        *SNAPSHOT_KEY, "snapshot", "implied_spot", "is_american", "on_futures", "^dividend_(times|amounts)$"
    )
    expiries = expiries.join(carries, on=SNAPSHOT_KEY, maintain_order="left").with_row_index()
    time, tau, rate = pl.col("dividend_times"), pl.col("tau"), pl.col("rate")
    paid = (
        expiries.select("index", "tau", "rate", "dividend_times", "dividend_amounts")
        .explode("dividend_times", "dividend_amounts")
        .filter(time <= tau)
        .group_by("index")
        .agg(paid=(pl.col("dividend_amounts") * (-rate * time).exp()).sum())
    )
    escrowed = pl.col("implied_spot") - pl.col("paid").fill_null(0)
    is_priced = pl.col("forward_source").is_in(_PRICED_FORWARDS) & ~pl.col("on_futures")
    borrow = pl.when(is_priced).then(rate + (escrowed / pl.col("forward")).log() / tau)
    expiries = expiries.join(paid, on="index", how="left", maintain_order="left")
    return expiries.with_columns(borrow=borrow).drop("index", "^dividend_(times|amounts)$")
