"""Three-way splits of a range of days."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import Flags, Ints

SPLITS = {
    "time": "later days than it was trained on",
    "days": "whole days held out between its training days",
    "random": "other quotes of its training days, which measures interpolation only",
}
"""What a model is validated on, under each split."""
HELD_OUT_SHARE = 0.1
"""The share of the days that is held out for validation, and again for the test."""
RANDOM_HELD_OUT = 20_000
LEAST_QUOTES = 12


@dataclass(frozen=True)
class Split:
    """The three parts, as sorted positions among the kept quotes from `first` to `last`."""

    name: str
    first: dt.date
    last: dt.date
    train: Ints
    validation: Ints
    test: Ints


def least_days(with_test: bool) -> int:
    """The days that a split by days needs: one for each part."""
    return 3 if with_test else 2


def make_split(
    name: str,
    counts: pl.DataFrame,
    seed: int,
    most: tuple[int, int],
    *,
    with_test: bool = True,
    most_days: int | None = None,
) -> Split:
    """A split of days with `date` and `kept`. Training and validation are sampled down to `most`; the test never is.

    A split by time trains on no more than its latest `most_days`.
    """
    generator = np.random.default_rng([seed, 1])
    total, held_out_parts = int(counts["kept"].sum()), least_days(with_test) - 1
    if total < LEAST_QUOTES:
        raise DataError(f"There are {total} quotes in that range, too few to split.", "Widen `since` and `until`.")
    if name == "random":
        held = min(RANDOM_HELD_OUT, total // 6)
        drawn = generator.choice(total, min(total, most[0] + held * held_out_parts), replace=False)
        validation, test, train = map(np.sort, np.split(drawn, [held, held * held_out_parts]))
    else:
        if len(counts) < least_days(with_test):
            raise DataError(
                f"A {name} split needs {least_days(with_test)} days, and that range has {len(counts)}.",
                "Widen `since` and `until`, import more days, or use `split='random'`.",
            )
        held = max(1, round(HELD_OUT_SHARE * len(counts)))
        if most_days and not with_test:
            held = min(held, round(HELD_OUT_SHARE * most_days))
        part_of_day = np.repeat(
            np.arange(3, dtype=np.int8), [len(counts) - held * held_out_parts, held, held if with_test else 0]
        )
        if name == "time" and most_days:
            part_of_day[: max(len(counts) - held * held_out_parts - most_days, 0)] = -1
        part = generator.permutation(part_of_day) if name == "days" else part_of_day
        sizes = counts["kept"].to_numpy().astype(np.int64)
        train, validation, test = (
            _positions(sizes, part == index, limit, generator) for index, limit in enumerate((*most, total))
        )
    return Split(name, counts["date"][0], counts["date"][-1], train, validation, test)


def _positions(sizes: Ints, is_chosen: Flags, most: int, generator: np.random.Generator) -> Ints:
    """The positions of the quotes of the chosen days, or of a sample of `most` of them."""
    own = np.where(is_chosen, sizes, 0)
    count, skipped = int(own.sum()), np.cumsum(sizes - own)
    rows = np.arange(count) if count <= most else np.sort(generator.choice(count, most, replace=False))
    return rows + np.repeat(skipped, np.diff(np.searchsorted(rows, np.cumsum(own)), prepend=0))
