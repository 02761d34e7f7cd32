"""Which column of a table holds which field."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from volcli.core.errors import DataError, UsageError
from volcli.ingest.files.table import Table, any_matches, plain
from volcli.ingest.vendors.fields import EXPORTED, HEADED_BUT_ABSENT, MAPPABLE, SIDE_WORDS, SIDED, meanings
from volcli.ingest.vendors.symbols import is_contract
from volcli.ingest.vendors.values import STRIKE_WITH_RIGHT, to_is_call

Layout = dict[str, int]
"""Fields, such as `strike` or `call_bid`, and the positions of their columns."""

_SIDES = ("", "call_", "put_")
_LEAST_CODES = 6
_WHOLE_NUMBER = r"^(\d+([.,]0*)?|[1-9]\d{0,2}([,. ]\d{3})+|\D*)$"


def check_mapping(mapping: Mapping[str, str]) -> None:
    """Refuses a mapping that names an unknown field."""
    for field in mapping:
        if field not in MAPPABLE:
            plain_fields = ", ".join(name for name in MAPPABLE if not name.startswith(("call_", "put_")))
            raise UsageError(
                f"`mapping` has no field {field!r}.",
                f"Its fields are {plain_fields}; for wide rows, call_bid, put_bid and so on.",
            )


def name_of(cell: str) -> str:
    """A header's cell as a plain name. pandas saves a repeated name as "Bid.1", and a note in brackets is a unit."""
    return plain(re.sub(r"\.1$|_duplicated_0$|(?<=\w)\s*[(\[].*[)\]]$", "", cell))


def with_true_header(table: Table) -> Table:
    """The table without a name in its header that its rows have no cell for."""
    names = list(map(plain, table.header))
    if HEADED_BUT_ABSENT not in names or len(table.written(len(names) - 1)):
        return table
    return replace(table, header=[cell for cell in table.header if plain(cell) != HEADED_BUT_ABSENT])


def find_layout(table: Table, mapping: Mapping[str, str]) -> Layout:
    """The columns that the mapping names, and the others by their names and first cells."""
    mapped = {field: _position(table, column) for field, column in mapping.items()}
    layout = {}
    for field, positions in _candidates(table, taken=set(mapped.values())).items():
        if field not in mapped and (position := _best(field, positions, table)) is not None:
            layout[field] = position
    _settle_by_values(layout, mapped, table)
    _drop_contract_codes(layout, mapped, table)
    layout |= mapped
    _drop_empty_prices(layout, table)
    _drop_superseded(layout, mapped)
    if set(table.header) >= EXPORTED:
        layout = {name: table.header.index(name) for name in ("tau", "rate")} | layout
    return layout


def is_wide(layout: Layout) -> bool:
    """Whether each row holds a call and a put."""
    return any(f"{side}_{field}" in layout for side in SIDE_WORDS for field in ("bid", "mid", "iv"))


def has(layout: Layout, field: str) -> bool:
    """Whether every quote has the field."""
    return all(f"{side}_{field}" in layout for side in SIDE_WORDS) if is_wide(layout) else field in layout


def prices_in(layout: Layout) -> str:
    """The prices that the quotes have: "bid and ask", "mid" or "none"."""
    if has(layout, "bid") and has(layout, "ask"):
        return "bid and ask"
    return "mid" if has(layout, "mid") else "none"


def missing_fields(layout: Layout) -> list[str]:
    """The fields of a quote that the columns do not give."""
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


def _position(table: Table, column: str) -> int:
    for names, wanted in ((table.header, column), ([plain(cell) for cell in table.header], plain(column))):
        if wanted and wanted in names:
            return names.index(wanted)
    raise DataError(
        f"{table.name} has no column {column!r}; it has {', '.join(filter(None, table.header[:40]))}.",
        "Correct `mapping`.",
    )


def _candidates(table: Table, taken: set[int]) -> dict[str, list[int]]:
    """The columns whose names can mean each field, the likeliest first."""
    names = list(map(name_of, table.header))
    labels = [*names, *(plain(cell) for row in table.preamble for cell in row)]
    words = [match[1] for label in labels if (match := re.fullmatch(r"(call|put)s?(options?)?", label))]
    sides = ("put", "call") if words[:1] == ["put"] else ("call", "put")
    is_side_by_side = any(names.count(name) == 2 and "bid" in dict(meanings(name)) for name in names)
    ranked: list[tuple[int, int, str]] = []
    for position, name in enumerate(names):
        for field, rank in meanings(name) if position not in taken else []:
            if is_side_by_side and field in SIDED and names.count(name) == 2:
                field = f"{sides[position != names.index(name)]}_{field}"
            elif position != names.index(name) and _is_doubtful(field, table, position, names.index(name)):
                raise DataError(f"{table.name} has two columns named {table.header[position]!r}.", "Rename one.")
            ranked.append((rank, position, field))
    candidates: dict[str, list[int]] = {}
    for _, position, field in sorted(ranked):
        candidates.setdefault(field, []).append(position)
    return candidates


def _is_doubtful(field: str, table: Table, position: int, namesake: int) -> bool:
    """Whether two columns of one name leave a doubt that matters."""
    if not field.endswith(("bid", "ask", "mid", "iv", "spot", "strike", "expiry")):
        return False
    one, other = (table.sample(at).cast(pl.String).str.strip_chars() for at in (position, namesake))
    return bool(((one != other) & one.str.contains(r"\d") & other.str.contains(r"\d")).any())


def _has_dates(cells: pl.Series) -> bool:
    return any(re.search(r"\d{5}|\d\D+\d", re.sub(r"\d\d?:\d\d.*", "", cell)) for cell in cells)


def _has_times(cells: pl.Series) -> bool:
    """Whether the cells may be the quotes' times. Quote pages show the date alone of a trade before today."""
    has_date_alone = any(":" not in cell and re.search(r"\d[-/]\w+[-/]\d", cell) for cell in cells)
    return _has_numbers(cells) and not has_date_alone


def _has_numbers(cells: pl.Series) -> bool:
    return any_matches(cells, "[1-9]")


def _has_names(cells: pl.Series) -> bool:
    return len(cells) > 0 and not is_contract(cells)


_FITS: dict[str, Callable[[pl.Series], bool]] = {
    "date": _has_dates,
    "time": _has_times,
    "right": lambda cells: to_is_call(cells).count() > 0,
    "spot": _has_numbers,
    "multiplier": _has_numbers,
    "root": _has_names,
    "symbol": _has_names,
    **{f"{side}contract": is_contract for side in _SIDES},
}
"""Tests of a column's first cells, for the fields whose names are also used for other things or left empty."""


def _best(field: str, positions: list[int], table: Table) -> int | None:
    """The likeliest of the columns whose cells fit the field."""
    # A column that is named for a needed field stays, so that a message can say what is wrong with its cells.
    is_needed = field in ("right", "spot") or (field == "date" and "date" in plain(table.header[positions[0]]))
    if field not in _FITS or (is_needed and len(positions) == 1):
        return positions[0]
    fitting = (position for position in positions if _FITS[field](table.written(position)))
    return next(fitting, positions[0] if is_needed else None)


def _settle_by_values(layout: Layout, mapped: Layout, table: Table) -> None:
    """Settles the fields whose meaning depends on their cells, or on the other fields."""
    known = layout | mapped
    # Databento's `side` is that of the last trade.
    if "right" in layout and (
        is_wide(known) or ("contract" in known and not _FITS["right"](table.written(layout["right"])))
    ):
        del layout["right"]
    elif "strike" in known and "right" not in known and any_matches(table.written(known["strike"]), STRIKE_WITH_RIGHT):
        layout["right"] = known["strike"]
    if "contract" in known and "strike" in layout and any_matches(table.written(layout["strike"]), r"\d-\d"):
        # Binance joins the expiry to the strike.
        del layout["strike"]
    if "symbol" in layout and any_matches(table.written(layout["symbol"]), r"^\d+[.,]\d+$"):
        layout.setdefault("spot", layout.pop("symbol"))
    if {"symbol", "root", "contract", "call_contract"} & set(layout | mapped):
        layout.pop("security", None)
    if "spot" not in layout or plain(table.header[layout["spot"]]) not in ("stockprice", "stkpx"):
        layout.pop("index_spot", None)
    for side in _SIDES:
        if (position := layout.pop(f"{side}vol", None)) is not None:
            counts = f"{side}iv" in known or table.written(position).str.contains(_WHOLE_NUMBER).all()
            is_grid = "moneyness" in known and "strike" not in known
            layout.setdefault(side + ("volume" if counts and not is_grid else "iv"), position)
    if (position := layout.pop("maturity", None)) is not None and not {"expiry", "tau", "days", "months"} & set(known):
        layout[_maturity_field(table.written(position), table.header[position], table.name)] = position


def _drop_contract_codes(layout: Layout, mapped: Layout, table: Table) -> None:
    """Leaves out a symbol or a root that is each contract's own code, such as PETRF380, which has one strike."""
    if (strike := (layout | mapped).get("strike")) is None:
        return
    for field in {"symbol", "root"} & set(layout):
        names = table.written(layout[field])
        if len(names) >= _LEAST_CODES and names.str.contains(r"\d").all():
            pairs = pl.DataFrame({"name": table.sample(layout[field]), "strike": table.sample(strike)}).drop_nulls()
            if pairs.n_unique() == pairs["name"].n_unique():
                del layout[field]


def _maturity_field(cells: pl.Series, column: str, file: str) -> str:
    if any_matches(cells, r"(?i)^\d+\s*[dwmy]$"):
        return "tau"
    numbers = cells.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if 2 * len(numbers) <= len(cells) or numbers.min() > 20_000:
        return "expiry"
    if (numbers % 1).any() and numbers.max() <= 30:
        return "tau"
    if numbers.max() > 130:
        return "days"
    tau, months, days = (f"`mapping={{{unit!r}: {column!r}}}`" for unit in ("tau", "months", "days"))
    raise DataError(
        f"Column {column!r} of {file} could be in years, months or days.", f"Say which with {tau}, {months} or {days}."
    )


def _drop_empty_prices(layout: Layout, table: Table) -> None:
    """Leaves out price columns that are blank throughout, where the file has other prices or vols."""
    for fields, others in ((("bid", "ask"), ("mid", "iv")), (("mid",), ("iv",))):
        names = [side + field for side in _SIDES for field in fields if side + field in layout]
        if any(has(layout, other) for other in others) and all(_is_blank(table, layout[name]) for name in names):
            for name in names:
                del layout[name]


def _is_blank(table: Table, position: int) -> bool:
    """Whether a whole column has no number. A zero is a price."""
    if any_matches(table.written(position), r"\d"):
        return False
    return not table.distinct(position).cast(pl.String).str.contains(r"\d").any()


def _drop_superseded(layout: Layout, mapped: Layout) -> None:
    """Keeps one of the fields that say the same thing: the mapped one, or else the most exact."""
    if has(layout, "contract") and "moneyness" not in mapped:
        layout.pop("moneyness", None)
    for rivals in (
        ("expiry", "tau", "days", "months"),
        ("strike", "moneyness", "log_moneyness"),
        ("spot", "spot_bid"),
        *((f"{side}bid", f"{side}mid") for side in _SIDES if f"{side}ask" in layout),
    ):
        present = sorted((field for field in rivals if field in layout), key=lambda field: field not in mapped)
        for field in present[1:]:
            del layout[field]
    if "mid" in layout and "ask" not in layout:
        layout.pop("bid", None)
    if layout.get("time") == layout.get("date"):
        layout.pop("time", None)
