"""A walk-forward test."""

from collections.abc import Sequence

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.walkforward import WalkForward
from volcli.charts.lines import LineChart, Series
from volcli.views.parts import Column, Rows, facts, heading, line, notes, page
from volcli.views.runs import FORECASTS, region_maps

_KEY = "RMSE in vol points, and the share of quotes inside the model's 90% interval."


def walk_view(result: WalkForward, measures: Sequence[str]) -> RenderableType:
    """Each year's errors beside those of naive forecasts, and maps of where they lie."""
    labels = {"model": "model"} | {name: label for name, label in FORECASTS.items() if result.rmse[name] is not None}
    total = pl.DataFrame(
        [{"year": "all", "quotes": result.years["quotes"].sum(), **result.rmse, "coverage": result.coverage}]
    )
    years = pl.concat([result.years.with_columns(pl.col("year").cast(pl.String)), total], how="vertical_relaxed")
    columns = [
        Column("year"),
        Column("quotes"),
        *(Column(name, label) for name, label in labels.items()),
        Column("coverage", "in 90%", ".0%", 1),
    ]
    series = [
        Series(label, result.years["year"], result.years[name])
        for name, label in labels.items()
        if result.years[name].count()
    ]
    about = {
        "models": f"{result.models} of {result.model}, each trained before the days that it is scored on",
        "reads": result.reads,
    }
    return page(
        Group(
            heading(
                "Walk-forward RMSE",
                f"vol points, {result.split} split, on {result.dataset}",
                simulated=result.simulated,
            ),
            facts(about),
        ),
        LineChart("RMSE by year", "year", "vol points", series, height=11) if len(result.years) > 3 else None,
        region_maps(result.regions, measures),
        Group(Rows(years, columns, [""] * len(result.years) + ["bold"]), line(_KEY, "dim"), notes(result.notes)),
    )
