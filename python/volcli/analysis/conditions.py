"""Users' conditions on the rows of a table, such as `iv_rank > 80 and event_days < 10`. They are never run as code."""

from difflib import get_close_matches

import polars as pl

from volcli.core.errors import UsageError

_EXAMPLE = 'Write it as in SQL, such as "iv_rank > 80 and atm_30 < 0.5".'


def check_column(name: str, table: pl.DataFrame) -> None:
    """Refuses a name that is no column of the table."""
    if name not in table.columns:
        near = get_close_matches(name.lower(), table.columns) or table.columns
        raise UsageError(f"There is no column {name!r}.", f"Choose from {', '.join(near)}.")


def condition(text: str, table: pl.DataFrame) -> pl.Expr:
    """The test that the text describes, checked against the table. It is null in a row where it cannot be told."""
    try:
        # Without brackets, a stray word at the end would pass for an alias.
        test = pl.sql_expr(f"({text})")
        for name in test.meta.root_names():
            check_column(name, table)
        kind = table.select(test).dtypes
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"`when` cannot be {text!r}: {str(error).splitlines()[0].rstrip('.')}.", _EXAMPLE) from None
    if kind != [pl.Boolean]:
        raise UsageError(f"`when` cannot be {text!r}, which is neither true nor false.", _EXAMPLE)
    return test
