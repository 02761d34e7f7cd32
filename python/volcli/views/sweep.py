"""A sweep, as it runs and when it is done."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.sweep import Sweep
from volcli.charts.palette import TEAL
from volcli.core.notes import counted
from volcli.views.parts import Beside, Column, Rows, heading, line, notes, page


def leaderboard(runs: pl.DataFrame, most: int) -> Rows:
    """The best so far on each split, and whatever is training now."""
    rank = pl.col("validation").rank("ordinal").over("split")
    shown = runs.filter((rank <= max(1, most // max(runs["split"].n_unique(), 1))) | (pl.col("status") == "running"))
    shown = shown.sort("split", "validation", nulls_last=True)
    settings = ("options", "seed") if runs["options"].count() else ("arch", "act", "features", "seed", "epoch")
    names = ("split", *settings, "train", "validation")
    return Rows(shown, list(map(Column, names)), ["dim" if status == "running" else "" for status in shown["status"]])


def _cell(row: dict[str, float | None]) -> str:
    if row["mean"] is None:
        return "diverged"
    spread = f" +-{row['spread']:.2f}" if row["spread"] is not None else ""
    words = f"{row['mean']:5.2f}{spread}"
    if row["best"]:
        words += " *"
    elif row["tied"]:
        words += " ~"
    return f"{words} !" if row["diverged"] else words


def _if_best(text: str) -> str:
    return f"bold {TEAL}" if "*" in text else ""


def sweep_view(result: Sweep) -> RenderableType:
    """A table of shapes by activations for each split and set of inputs, or of another model's options."""
    tables: list[RenderableType] = []
    for (split, features), cells in result.cells.group_by("split", "features", maintain_order=True):
        cells = cells.with_columns(RMSE=pl.Series(map(_cell, cells.to_dicts())))
        grid = cells.pivot("act", index="arch", values="RMSE") if result.recipe else cells["options", "RMSE"]
        rows = Rows(grid, [Column(name, "" if name == "arch" else None, tint=_if_best) for name in grid.columns])
        tables.append(Group(heading(f"{split} split", f"{features} inputs" if features else ""), rows))
    seeds = max(result.cells["seeds"])
    key = (
        f"Validation RMSE in vol points: mean +- deviation over {seeds} seeds.\n* is the best; ~ is within noise of it."
        if seeds > 1
        else "Validation RMSE in vol points. * is the best."
    )
    warnings = []
    if seeds == 1 and result.runs["seed"].count():
        warnings.append("With one seed, a ranking cannot be told from noise: use --seeds 3.")
    if result.cells["diverged"].sum():
        warnings.append("! leaves out seeds that diverged: lower --lr.")
    model = f"{result.recipe} recipe" if result.recipe else result.model
    about = f"on {result.dataset}, {model}" + (f", {result.resumed} already stored" if result.resumed else "")
    return page(
        heading(f"Sweep of {counted(len(result.runs), 'run')}", about, simulated=result.simulated),
        Beside(tables),
        Group(line(key, "dim"), notes(warnings)),
    )
