"""One run: its curves, and its errors by region."""

from collections.abc import Iterable, Sequence

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.runs import RunSummary
from volcli.charts.heatmap import HeatMap
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import GREY
from volcli.features.splits import SPLITS
from volcli.models.fitting import Epoch
from volcli.models.training_set import options_set
from volcli.views.parts import Beside, Column, Rows, facts, heading, line, page
from volcli.views.screenful import GAP, HALF, Screenful, chart_row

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
_NAIVE = {"yesterday": "yesterday's vols", "yesterday_vix": "yesterday's x VIX", "rolled": "yesterday's, rolled"}
_CURVES_WIDTH, _MAP_WIDTH = 30, 48


def region_map(
    regions: pl.DataFrame, measure: str = "rmse", title: str = "by region", limits: tuple[float, float] | None = None
) -> HeatMap:
    """One measure of the errors, by term and moneyness."""
    rows, columns = (regions[name].unique(maintain_order=True).to_list() for name in ("term", "moneyness"))
    name, unit, digits = _MEASURES[measure]
    values = regions[measure].cast(pl.Float64).to_numpy().reshape(len(rows), len(columns))
    return HeatMap(
        f"{name} {title}",
        unit,
        values,
        rows,
        columns,
        "days to expiry by strike, % of spot",
        digits=digits,
        signed=measure == "bias",
        limits=limits,
    )


def region_maps(regions: pl.DataFrame, measures: Sequence[str]) -> Beside:
    """A map for each measure, side by side where they fit."""
    return Beside([region_map(regions, measure) for measure in measures], 8 + 6 * regions["moneyness"].n_unique())


def epoch_series(label: str, epochs: Sequence[Epoch], part: str, colour: str | None = None) -> Series:
    """The errors of `train` or `validation`, by epoch."""
    numbers, errors = [epoch.number for epoch in epochs], [getattr(epoch, part) for epoch in epochs]
    return Series(label, numbers, errors, "line" if len(epochs) > 1 else "dots", colour)


def baseline_series(epochs: Sequence[Epoch], baselines: Iterable[float]) -> list[Series]:
    """A level line across the epochs for each validation error of a forecast without the network."""
    ends = [epochs[0].number, max(epochs[-1].number, epochs[0].number + 1)]
    errors = {f"{FORECASTS['baseline']} {error:.2f}": error for error in baselines}
    return [Series(label, ends, [error, error], colour=GREY) for label, error in errors.items()]


def loss_chart(
    epochs: Sequence[Epoch], height: int = 10, *, pooled: bool = False, baseline: float | None = None
) -> LineChart:
    """The errors by epoch, with the `baseline` to beat. An ensemble's are `pooled`: they are its members' own."""
    series = [epoch_series(part, epochs, part) for part in ("train", "validation")]
    return LineChart(
        "RMSE by epoch",
        "epoch",
        "vol points, members pooled" if pooled else "vol points",
        [*series, *baseline_series(epochs, [] if baseline is None else [baseline])],
        log_y=True,
        height=height,
    )


def seconds_left(last: Epoch, total: float) -> float:
    """The time that the remaining epochs will take, at the pace so far."""
    return last.seconds / last.number * (total - last.number)


def epoch_line(last: Epoch, total: float) -> str:
    """The progress of training, in one line."""
    return (
        f"epoch {last.number}/{total:.0f}  train {last.train:.2f}  validation "
        f"{last.validation:.2f}  {seconds_left(last, total):.1f} s left"
    )


def run_view(run: RunSummary) -> RenderableType:
    """What the model is, its curves beside its errors by region, and what it had to beat."""
    maps, curves = _error_maps(run), _curves(run)
    # The two maps of a tail-weighted run are its point, so there the curves give way.
    charts, widths = (maps + curves, [HALF] * 3) if len(maps) > 1 else (curves + maps, [_CURVES_WIDTH, _MAP_WIDTH])
    return Screenful(
        _title(run),
        facts(_about(run)),
        GAP,
        chart_row(charts, 8, 20, widths[-len(charts) :]) if charts else None,
        GAP,
        _verdict(run),
    )


def run_details(run: RunSummary) -> RenderableType:
    """Every setting, curve and map of a run."""
    about = _about(run) | {"split": f"{run.split}: validated on {SPLITS[run.split]}"}
    if spec := run.spec:
        about["training"] = (
            f"{spec.epochs} epochs of {spec.optimiser}, batch {spec.batch}, rate {spec.lr}, seed {spec.seed}"
        )
    if run.baselines:
        about["forecasts"] = ", ".join(f"{FORECASTS[name]} {error:.2f}" for name, error in run.baselines.items())
    maps = _error_maps(run)
    if run.regions is not None:
        maps += [region_map(run.regions, measure, "by region, validation") for measure in ("bias", "quotes")]
    return page(Group(_title(run), facts(about)), *_curves(run), Beside(maps) if maps else None, _verdict(run))


def _title(run: RunSummary) -> RenderableType:
    return heading(f"Run {run.run}", f"on {run.dataset}, {run.split} split", simulated=run.simulated)


def _about(run: RunSummary) -> dict[str, str]:
    outcome = f"fitted in {1000 * run.fit_seconds:,.0f} ms" if run.fit_seconds else run.status
    if not (spec := run.spec):
        options = (f"{name} {value}" for name, value in options_set(run.options).items())
        return {"model": ", ".join([run.model, *options, outcome]), "reads": run.reads}
    members = f"{spec.members} x " if run.is_ensemble else ""
    return {
        "network": f"{spec.arch} {spec.act}, {members}{run.parameters:,} parameters, {spec.recipe} recipe, {outcome}",
        "reads": f"{spec.features}: {run.reads}",
    }


def _curves(run: RunSummary) -> list[RenderableType]:
    if not run.epochs:
        return []
    return [loss_chart(run.epochs, 14, pooled=run.is_ensemble, baseline=run.baselines.get("baseline"))]


def _error_maps(run: RunSummary) -> list[RenderableType]:
    if run.regions is None:
        return []
    if run.regions_unweighted is None:
        return [region_map(run.regions, "rmse", "by region, validation")]
    both = pl.concat([run.regions["rmse"], run.regions_unweighted["rmse"]]).drop_nulls().to_list() or [0.0]
    maps = ((run.regions_unweighted, "before tail weighting"), (run.regions, "after"))
    return [region_map(regions, "rmse", title, (min(both), max(both))) for regions, title in maps]


def _verdict(run: RunSummary) -> Group:
    """The errors on each part, those of the forecasts that it had to beat, and the next step."""
    rows = [
        {"part": name, **vars(span), "rmse": run.rmse.get(name), "mae": run.mae.get(name)}
        for name, span in run.parts.items()
        if span.quotes
    ]
    spans = map(Column, ("first", "last", "quotes"))
    columns = [Column("part", "vol points"), *spans, Column("rmse", "RMSE"), Column("mae", "MAE")]
    lines: list[RenderableType] = [
        Rows(pl.DataFrame(rows), columns, ["bold" if row["part"] == "validation" else "" for row in rows])
    ]
    if run.baselines:
        rivals = [f"{run.baselines['baseline']:.2f} without the network"] if "baseline" in run.baselines else []
        if naive := {name: error for name, error in run.baselines.items() if name != "baseline"}:
            best = min(naive, key=naive.__getitem__)
            rivals.append(f"{naive[best]:.2f} for {_NAIVE[best]}")
        lines.append(line(f"To beat on validation: {', '.join(rivals)}."))
    if run.test_scored:
        lines.append(line(f"The test part was scored on {run.test_scored[0][:10]}.", "dim"))
    elif run.parts["test"].quotes and run.rmse:
        lines.append(line(f"Score the test part with `volcli evaluate {run.run}`.", "dim"))
    return Group(*lines)
