"""Which column of a table holds which field."""

import re
from collections.abc import Mapping

import polars as pl

from volcli.core.errors import DataError, UsageError
from volcli.ingest.files.table import Table, plain
from volcli.ingest.vendors.fields import EXPORTED, MAPPABLE, MEANINGS, SIDE_WORDS, SIDED
from volcli.ingest.vendors.symbols import is_contract
from volcli.ingest.vendors.values import to_is_call

Layout = dict[str, int]
"""Fields, such as `strike` or `call_bid`, and the positions of their columns."""

_WHOLE_NUMBER = r"^\s*(\d+([.,]0*)?|[1-9]\d{0,2}([,. ]\d{3})+|\D*)\s*$"


def check_mapping(mapping: Mapping[str, str]) -> None:
    for field in mapping:
        if field not in MAPPABLE:
            plain_fields = ", ".join(name for name in MAPPABLE if not name.startswith(("call_", "put_")))
            raise UsageError(
                f"--map has no field {field!r}.",
                f"Write --map FIELD=COLUMN with one of {plain_fields}; for wide rows, call_bid, put_bid and so on.",
            )


def find_layout(table: Table, mapping: Mapping[str, str]) -> Layout:
    mapped = {field: _position(table, column) for field, column in mapping.items()}
    layout = _by_name(table, taken=set(mapped.values()))
    _settle_by_values(layout, table)
    layout |= mapped
    _drop_superseded(layout, mapped)
    if set(table.header) >= EXPORTED:
        layout = {name: table.header.index(name) for name in ("tau", "rate")} | layout
    return layout


def is_wide(layout: Layout) -> bool:
    return any(f"{side}_{field}" in layout for side in SIDE_WORDS for field in ("bid", "mid", "iv"))


def has(layout: Layout, field: str) -> bool:
    return all(f"{side}_{field}" in layout for side in SIDE_WORDS) if is_wide(layout) else field in layout


def prices_in(layout: Layout) -> str:
    return "bid and ask" if has(layout, "bid") and has(layout, "ask") else "mid" if has(layout, "mid") else "none"


def _position(table: Table, column: str) -> int:
    for names, wanted in ((table.header, column), ([plain(cell) for cell in table.header], plain(column))):
        if wanted and wanted in names:
            return names.index(wanted)
    raise DataError(
        f"{table.name} has no column {column!r}; it has {', '.join(filter(None, table.header[:40]))}.", "Correct --map."
    )


def _by_name(table: Table, taken: set[int]) -> Layout:
    # pandas saves a repeated name as "Bid.1", and a note in brackets is a unit.
    names = [plain(re.sub(r"\.1$|\s\(.*\)$", "", cell)) for cell in table.header]
    labels = [*names, *(plain(cell) for row in table.preamble for cell in row)]
    words = [match[1] for label in labels if (match := re.fullmatch(r"(call|put)s?(options?)?", label))]
    sides = ("put", "call") if words[:1] == ["put"] else ("call", "put")
    twice = names.count("bid") == 2
    ranked: list[tuple[int, int, str]] = []
    for position, name in enumerate(names):
        for field, rank in MEANINGS.get(name, []) if position not in taken else []:
            if twice and field in SIDED and names.count(name) == 2:
                field = f"{sides[position != names.index(name)]}_{field}"
            elif names.count(name) > 1 and field not in ("symbol", "strike", "expiry", "date"):
                raise DataError(f"{table.name} has two columns named {table.header[position]!r}.", "Rename one.")
            ranked.append((rank, position, field))
    return {field: position for _, position, field in sorted(ranked, reverse=True)}


def _settle_by_values(layout: Layout, table: Table) -> None:
    def written(position: int) -> pl.Series:
        return table.sample(position).cast(pl.String).drop_nulls()

    for field in [field for field in layout if field.endswith("contract") and not is_contract(written(layout[field]))]:
        del layout[field]
    if "root" in layout and not written(layout["root"]).str.strip_chars().str.len_bytes().sum():
        del layout["root"]
    for field in ("root", "symbol"):
        if field in layout and is_contract(written(layout[field])):
            layout.setdefault("contract", layout.pop(field))
    # Databento's `side` is that of the last trade.
    if {"contract", "right"} <= set(layout) and not to_is_call(table.sample(layout["right"])).count():
        del layout["right"]
    if "symbol" in layout and written(layout["symbol"]).str.contains(r"^\s*\d+[.,]\d+\s*$").any():
        layout.setdefault("spot", layout.pop("symbol"))
    if {"symbol", "root", "contract", "call_contract"} & set(layout):
        layout.pop("security", None)
    if "time" in layout and _is_last_trade(written(layout["time"])):
        del layout["time"]
    for prefix in ("", "call_", "put_"):
        if (position := layout.pop(f"{prefix}vol", None)) is not None:
            counts = f"{prefix}iv" in layout or written(position).str.contains(_WHOLE_NUMBER).all()
            layout.setdefault(prefix + ("volume" if counts and "moneyness" not in layout else "iv"), position)
    if (position := layout.pop("maturity", None)) is not None and not {"expiry", "tau", "days"} & set(layout):
        layout[_maturity_field(written(position), table.header[position], table.name)] = position


def _is_last_trade(cells: pl.Series) -> bool:
    """Quote pages show the time of a trade made today, and the date alone of an older one."""
    return bool((cells.str.contains(r"\d[-/]\w+[-/]\d") & ~cells.str.contains(":", literal=True)).any())


def _maturity_field(cells: pl.Series, column: str, file: str) -> str:
    if cells.str.contains(r"(?i)^\s*\d+\s*[dwmy]\s*$").any():
        return "tau"
    numbers = cells.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if 2 * len(numbers) <= len(cells) or numbers.min() > 20_000:
        return "expiry"
    if (numbers % 1).any() and numbers.max() <= 30:
        return "tau"
    if numbers.max() > 130:
        return "days"
    raise DataError(
        f"Column {column!r} of {file} could be in years, months or days.",
        f"Say which with --map tau={column}, --map months={column} or --map days={column}.",
    )


def _drop_superseded(layout: Layout, mapped: Layout) -> None:
    """Of fields that say the same thing, keeps the mapped one, or else the most exact."""
    for rivals in (
        ("expiry", "tau", "days", "months"),
        ("strike", "moneyness", "log_moneyness"),
        ("spot", "spot_bid"),
        *((f"{prefix}bid", f"{prefix}mid") for prefix in ("", "call_", "put_") if f"{prefix}ask" in layout),
    ):
        present = sorted((field for field in rivals if field in layout), key=lambda field: field not in mapped)
        for field in present[1:]:
            del layout[field]
    if layout.get("time") == layout.get("date"):
        layout.pop("time", None)


def missing_fields(layout: Layout) -> list[str]:
    named = has(layout, "contract")
    needs = {
        "expiry": named or bool({"expiry", "tau", "days", "months"} & set(layout)),
        "strike": named or bool({"strike", "moneyness", "log_moneyness"} & set(layout)),
        "right": named or "right" in layout or is_wide(layout) or (has(layout, "iv") and prices_in(layout) == "none"),
    }
    prefixes = ("call_", "put_") if is_wide(layout) else ("",)
    if prices_in(layout) == "none" and (not has(layout, "iv") or has(layout, "bid") or has(layout, "ask")):
        needs |= {prefix + field: prefix + field in layout for prefix in prefixes for field in ("bid", "ask")}
    return [field for field, found in needs.items() if not found]
