"""One run: its curves, and its errors by region."""

from collections.abc import Iterable, Sequence

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.runs import RunSummary
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import GREY
from volcli.models.fitting import Epoch
from volcli.models.mlp.recipe import SPLITS
from volcli.views.parts import Beside, Column, Rows, facts, heading, line, page

_MEASURES = {
    "rmse": ("RMSE", "vol points", 2),
    "bias": ("Bias", "model less market, vol points", 2),
    "quotes": ("Quotes", "count", 0),
    "share": ("Share of error", "%", 0),
}
FORECASTS = {
    "baseline": "no network",
    "yesterday": "yesterday",
    "yesterday_vix": "yesterday x VIX",
    "rolled": "rolled",
}
"""The forecasts that a model is set beside, with their labels."""


def region_map(
    regions: pl.DataFrame, measure: str = "rmse", title: str = "by region", limits: tuple[float, float] | None = None
) -> HeatMap:
    rows, columns = (regions[name].unique(maintain_order=True).to_list() for name in ("term", "moneyness"))
    name, unit, digits = _MEASURES[measure]
    values = regions[measure].cast(pl.Float64).to_numpy().reshape(len(rows), len(columns))
    return HeatMap(
        f"{name} {title}",
        unit,
        values,
        rows,
        columns,
        "days to expiry by strike / spot",
        digits=digits,
        signed=measure == "bias",
        limits=limits,
    )


def region_maps(regions: pl.DataFrame, measures: Sequence[str]) -> Beside:
    return Beside(
        [region_map(regions, measure) for measure in measures], 52 if regions["moneyness"].n_unique() < 9 else 100
    )


def baseline_series(epochs: Sequence[Epoch], baselines: Iterable[float]) -> list[Series]:
    """A level line across the epochs for each validation error of a forecast without the network."""
    ends = [epochs[0].number, max(epochs[-1].number, epochs[0].number + 1)]
    errors = {f"{FORECASTS['baseline']} {error:.2f}": error for error in baselines}
    return [Series(label, ends, [error, error], colour=GREY) for label, error in errors.items()]


def loss_chart(
    epochs: Sequence[Epoch], height: int = 10, *, pooled: bool = False, baseline: float | None = None
) -> LineChart:
    """The errors by epoch, with the `baseline` to beat. An ensemble's are `pooled`: they are its members' own."""
    series = [
        Series(
            part,
            [epoch.number for epoch in epochs],
            [getattr(epoch, part) for epoch in epochs],
            "line" if len(epochs) > 1 else "dots",
        )
        for part in ("train", "validation")
    ]
    return LineChart(
        "RMSE by epoch",
        "epoch",
        "vol points, members pooled" if pooled else "vol points",
        [*series, *baseline_series(epochs, [] if baseline is None else [baseline])],
        log_y=True,
        height=height,
    )


def seconds_left(last: Epoch, total: float) -> float:
    return last.seconds / last.number * (total - last.number)


def epoch_line(last: Epoch, total: float) -> str:
    return (
        f"epoch {last.number}/{total:.0f}  train {last.train:.2f}  validation "
        f"{last.validation:.2f}  {seconds_left(last, total):.1f} s left"
    )


def run_view(run: RunSummary) -> RenderableType:
    spec = run.spec
    members = f"{spec.members} x " if run.is_ensemble else ""
    about = {
        "network": f"{spec.arch} {spec.act}, {members}{run.parameters:,} parameters, {spec.recipe} recipe"
        + (f", fitted in {run.fit_seconds:.2f} s" if run.fit_seconds else f", {run.status}"),
        "reads": f"{spec.features}: {run.reads}",
        "split": f"{run.split}: validated on {SPLITS[run.split]}",
    }
    if naive := {name: error for name, error in run.baselines.items() if name != "baseline"}:
        best = min(naive, key=naive.__getitem__)
        about["beside"] = (
            f"{run.baselines['baseline']:.2f} without the network, {naive[best]:.2f} for {FORECASTS[best]}"
        )
    elif run.baselines:
        about["beside"] = f"{run.baselines['baseline']:.2f} without the network"
    parts = pl.DataFrame(
        [
            {"part": name, **vars(span), "rmse": run.rmse.get(name), "mae": run.mae.get(name)}
            for name, span in run.parts.items()
            if span.quotes
        ]
    )
    columns = [
        Column("part", ""),
        *map(Column, ("first", "last", "quotes")),
        Column("rmse", "RMSE"),
        Column("mae", "MAE"),
    ]
    test = (
        f"The test part was scored on {run.test_scored[0][:10]}."
        if run.test_scored
        else f"Score the test part with `volcli evaluate {run.run}`."
    )
    charts: list[RenderableType] = [loss_chart(run.epochs, 9, pooled=run.is_ensemble)] if run.epochs else []
    if run.regions is not None and run.regions_unweighted is not None:
        both = pl.concat([run.regions["rmse"], run.regions_unweighted["rmse"]]).drop_nulls().to_list() or [0.0]
        maps = ((run.regions_unweighted, "before tail weighting"), (run.regions, "after"))
        charts += [region_map(regions, "rmse", title, (min(both), max(both))) for regions, title in maps]
    elif run.regions is not None:
        charts.append(region_map(run.regions, "rmse", "by region, validation"))
    return page(
        Group(heading(f"Run {run.run}", f"on {run.dataset}", simulated=run.simulated), facts(about)),
        Beside(charts),
        Group(
            Rows(parts, columns, ["bold" if name == "validation" else "" for name in parts["part"]]),
            line(
                ("Vol points, on simulated quotes. " if run.simulated else "Vol points. ")
                + (test if run.parts["test"].quotes and run.rmse else ""),
                "dim",
            ),
        ),
    )
