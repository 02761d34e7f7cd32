"""Whether the screen's gaps pay out of time: `python -m benchmarks.gaps DATASET FIRST_DAY`.

The network is trained once, on the days before the first, and the days from then on are scored.
"""

import datetime as dt
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from volcli.analysis.evidence import cases_of, gaps_of
from volcli.analysis.figures.table import Figures
from volcli.analysis.levels import FIGURES, expiry_gaps, surface_gaps
from volcli.analysis.screen import band_of, judge, quotes_to_judge, with_network_vols
from volcli.api.screen_context import context_of
from volcli.api.screen_universe import judged_alone
from volcli.core.watch import UNWATCHED
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.models.mlp.training import Mlp
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset, open_catalogue
from volcli.store.series import history_of
from volcli.training.retraining import Trainer

SIZE, SIGN = pl.col("gap").abs() / pl.col("usual"), pl.col("gap").sign()
MOMENTS_TO_CALIBRATE = 40


def with_network(catalogue: Catalogue, first: dt.date) -> pl.DataFrame:
    """Every snapshot from a day on, judged with its underlying's network."""
    judged = []
    for symbol, venue in catalogue.venues.items():
        dataset = Dataset(catalogue, symbol)
        sound = dataset.through(dataset.filters.every_sound_quote())
        snapshots = list(sound.snapshots_at(sound.index.filter(pl.col("date") >= first)))
        history = history_of(dataset, snapshots[0])
        trained = Trainer(history, "screen", 1, UNWATCHED).for_day(Mlp(), first, snapshots[0].date)
        blocks = [(pl.concat(map(quotes_to_judge, snapshots)), history)]
        if any(one.is_intraday for one in snapshots):
            blocks = [(quotes_to_judge(one), history_of(dataset, one).before(one)) for one in snapshots]
        judged += [judge(with_network_vols(rows, trained.network, days, 1), venue, 1) for rows, days in blocks]
    return pl.concat(part.drop("outside") for part in judged)


def scores(cases: pl.DataFrame) -> pl.DataFrame:
    """For each kind: the rank correlation of all gaps with a short's profit, and the profits of those over usual."""
    columns = {"rank": pl.corr("gap", -pl.col("profit_next"), method="spearman"), "all": pl.len()}
    for horizon in ("next", "five"):
        made = (-SIGN * pl.col(f"profit_{horizon}")).filter(SIZE >= 1)
        columns[f"cases_{horizon}"], columns[f"mid_{horizon}"] = made.count(), made.mean()
        columns[f"net_{horizon}"] = (made - pl.col(f"cost_{horizon}").filter(SIZE >= 1)).mean()
    return cases.drop_nulls("profit_next").group_by("kind", maintain_order=True).agg(**columns)


def calibration(catalogue: Catalogue, snapshots: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """The shares that the screen predicted at some moments against those that followed, by quintile of each."""
    times, predicted = snapshots["time"].unique().sort(), []
    with TemporaryDirectory() as folder:
        for time in times.gather_every(max(len(times) // MOMENTS_TO_CALIBRATE, 1)):
            context = context_of(catalogue, None, snapshots.filter(time=time), None, Path(folder), 1, UNWATCHED)
            predicted.append(context.evidence.select("kind", "band", "closes", "earns", time=pl.lit(time, times.dtype)))
    known = cases.drop_nulls(["gap_next", "profit_next"]).with_columns(band=band_of(SIZE).cast(pl.Int64))
    known = known.join(pl.concat(predicted), on=["time", "kind", "band"]).filter(kind="strike")
    gap = pl.col("gap").abs().sum()
    followed = {
        "closes": 1 - (SIGN * pl.col("gap_next")).sum() / gap,
        "earns": (-SIGN * pl.col("profit_next")).sum() / gap,
    }
    return pl.concat(
        known.group_by(quintile=(5 * (pl.col(name).rank("ordinal") - 1)) // pl.len())
        .agg(share=pl.lit(name), predicted=pl.mean(name), followed=share)
        .sort("quintile")
        for name, share in followed.items()
    )


def main(name: str, first: dt.date) -> None:
    """Prints the scores without the network and with it, and the calibration."""
    catalogue = open_catalogue(name)
    snapshots = catalogue.snapshots(None, first).filter(pl.col("sound") > 0)
    surfaces = surface_gaps(Figures(catalogue, None, 1).rows(pl.lit(True), [*SNAPSHOT_KEY, *FIGURES]))
    plain = judged_alone(catalogue, snapshots, 1)
    cases = cases_of(gaps_of(plain, expiry_gaps(plain, catalogue.venues)), surfaces)
    print("Without the network", scores(cases), calibration(catalogue, snapshots, cases), sep="\n", flush=True)
    guided = with_network(catalogue, first)
    whole = guided.group_by(SNAPSHOT_KEY).agg(history_gap=pl.median("gap")).cast({"symbol": pl.String})
    whole = whole.with_columns(history_usual=1e-9, forecast_gap=0.0, forecast_usual=1.0)
    cases = cases_of(gaps_of(guided, expiry_gaps(guided, catalogue.venues)), whole)
    print("With it", scores(cases).with_columns(pl.col("kind").replace("history", "network")), sep="\n")


if __name__ == "__main__":
    pl.Config(
        tbl_rows=20,
        tbl_cols=12,
        float_precision=2,
        tbl_formatting="NOTHING",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        tbl_width_chars=120,
    )
    main(sys.argv[1], dt.date.fromisoformat(sys.argv[2]))
