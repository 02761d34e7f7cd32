"""A walk-forward test."""

from collections.abc import Sequence

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.walkforward import WalkForward
from volcli.charts.lines import LineChart, Series
from volcli.views.parts import Column, Rows, facts, heading, notes, page
from volcli.views.runs import FORECASTS, region_maps


def walk_view(result: WalkForward, measures: Sequence[str]) -> RenderableType:
    labels = {"model": "model"} | {name: label for name, label in FORECASTS.items() if result.rmse[name] is not None}
    total = pl.DataFrame(
        [{"year": "all", "quotes": result.years["quotes"].sum(), **result.rmse, "coverage": result.coverage}]
    )
    years = pl.concat([result.years.with_columns(pl.col("year").cast(pl.String)), total], how="vertical_relaxed")
    columns = [
        Column("year"),
        Column("quotes"),
        *(Column(name, label) for name, label in labels.items()),
        Column("coverage", "in 90% interval", ".0%"),
    ]
    series = [
        Series(label, result.years["year"], result.years[name])
        for name, label in labels.items()
        if result.years[name].count()
    ]
    about = {
        "models": f"{result.models} of {result.model}, each from before the {result.every} that it is scored on",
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
        Rows(years, columns, [""] * len(result.years) + ["bold"]),
        LineChart("RMSE by year", "year", "vol points", series, height=11) if len(result.years) > 3 else None,
        region_maps(result.regions, measures),
        notes(result.notes),
    )
