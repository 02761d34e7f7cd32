"""The legs of a spread, as traders type them (`+1 400P, -1 25dP 60d`), and the contracts that stand for them."""

import re
from dataclasses import dataclass

import polars as pl

from volcli.core.errors import UsageError
from volcli.market.greeks import forward_delta

_LEG = re.compile(
    r"(?:(?P<quantity>[-+] ?\d*\.?\d+|\d*\.?\d+)(?: ?x ?| )|(?P<sign>[-+]) ?)?"
    r"(?:(?:(?:(?P<delta>\d*\.?\d+) ?d|(?P<strike>\d*\.?\d+)|atm) ?(?P<right>c|p|calls?|puts?)"
    r"|(?P<future>futures?|fut))(?: (?P<expiry>\S+))?|shares?|stock|underlying)"
)
_DELTA_SHARE, _DELTA_SLACK = 0.4, 0.05
"""A strike stands for a delta if it is within this share of it, or this distance."""


@dataclass(frozen=True)
class Leg:
    """Options at a `strike`, at a `delta`, or with neither, at the money. Without a `right`, it is the underlying."""

    quantity: float
    right: str | None
    strike: float | None
    delta: float | None
    """Black's forward delta, which is negative for a put."""
    expiry: str | None
    """A date or a term, if the leg has its own."""
    is_future: bool = False
    """Whether a leg without a `right` is in futures, each of an option's size, and not in shares."""


def parse_legs(text: str) -> list[Leg]:
    """The legs in a text that has commas between them. At least one must be an option."""
    legs = [_parsed(" ".join(item.split())) for item in text.replace("\u2212", "-").split(",")]
    if not any(leg.right for leg in legs):
        raise UsageError("`legs` has no option.", "Add one, such as '-1 25dC'.")
    return legs


def lack_an_expiry(legs: list[Leg]) -> bool:
    """Whether any option or future among the legs has no expiry of its own."""
    return not all(leg.expiry for leg in legs if leg.right or leg.is_future)


def best_contracts(listed: pl.DataFrame, *leg: str) -> pl.DataFrame:
    """For each `leg`, the best of its expiry's listed contracts, and whether that `stands_for` it.

    Each has its `iv`, whether it `is_own`, of the leg's right, and the leg's `wanted_delta`, or null at the money.
    After a jump, a feed may list one right only at the old strikes. The other right's then show where the new are.
    """
    delta, wanted = forward_delta("iv"), pl.col("wanted_delta")
    size, distance = wanted.abs().fill_null(0.5), (pl.col("strike") - pl.col("forward")).abs()
    is_near = (delta.abs() - size).abs() <= (_DELTA_SHARE * size).clip(_DELTA_SLACK)
    is_central = wanted.is_null() & (distance == distance.min().over(leg))
    listed = listed.with_columns(
        miss=pl.coalesce((delta - wanted).abs(), distance), stands_for=pl.col("is_own") & (is_near | is_central)
    )
    return listed.sort(*leg, ~pl.col("stands_for"), "miss", "strike").unique(leg, keep="first", maintain_order=True)


def _parsed(item: str) -> Leg:
    match = _LEG.fullmatch(item.lower())
    quantity = float((match["quantity"] or f"{match['sign'] or ''}1").replace(" ", "")) if match else 0
    if not match or not quantity or not 0 < float(match["delta"] or 50) < 100:
        raise UsageError(
            f"A leg cannot be {item!r}.", "Write legs such as '+1 400P, -1 25dP, -1 atmC 60d, +100 shares, -1 future'."
        )
    right, delta = match["right"] and ("call" if match["right"][0] == "c" else "put"), None
    if match["delta"]:
        size = float(match["delta"])
        delta = (size if size < 1 else size / 100) * (1 if right == "call" else -1)
    strike = float(match["strike"]) if match["strike"] else None
    return Leg(quantity, right, strike, delta, match["expiry"], bool(match["future"]))
